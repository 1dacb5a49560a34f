# Only clusterID is needed on an ECS instance that has a RAM role with ram-policy.json.
# docs/configuration.md describes every key.
Global:
  # Unique in the account. Never change it: the cluster's cloud resources are marked with it.
  clusterID: production-1

  # Without these, they are those of the instance that the controller runs on.
  region: cn-hangzhou
  vpcid: vpc-example
  vswitchid: [vsw-example1, vsw-example2]

  # What a new Service without a loadBalancerClass gets.
  defaultLoadBalancerKind: clb
  # Only Services in these namespaces may claim an existing load balancer.
  reuseNamespaces: [ingress]
