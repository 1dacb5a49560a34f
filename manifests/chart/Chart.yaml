apiVersion: v2
name: alicloud-ccm
description: Kubernetes cloud-controller-manager for Alibaba Cloud (CLB and NLB Services, node identity, VPC routes)
type: application
# "make dist" replaces both versions with the release's.
version: 0.0.0-dev
appVersion: v0.0.0-dev
# discovery.k8s.io/v1 EndpointSlices and policy/v1 budgets. The "-0" admits vendors' builds, such as 1.34.1-aliyun.1.
kubeVersion: ">=1.21.0-0"
keywords:
  - alibaba-cloud
  - cloud-controller-manager
  - load-balancer
