# full: the cluster's cloud-controller-manager. Every object goes into kube-system.
# companion: runs beside another one, in the release's namespace, and serves only the classes alicloud-ccm.io/clb and
# alicloud-ccm.io/nlb. See docs/companion.md.
# Objects have fixed names, whatever the release is called.
mode: full

# Required. It marks this cluster's resources in the cloud, so it must be unique in the account and never change.
# When replacing the official controller, keep its clusterID ("clusterid" if it had none).
clusterID: ""

# Other keys of the cloud config's Global section, such as region, vpcid, vswitchid, routeTableIDs or resourceGroupID.
# The restrictions disablePublicSLB and reuseNamespaces go here too; a near miss of either stops the installation.
# They are all stored in a ConfigMap, so AccessKeys are refused here: see credentials.
cloudConfig: {}

# Defaults and limits by namespace; later entries win. See docs/policies.md. For example:
#   - namespaceSelector: {matchLabels: {tier: internal}}
#     allowPublic: false
#     maxBalancers: 2
policies: []

# A ConfigMap in the controller's namespace whose key cloud-config.conf holds the whole cloud config, cluster id included.
# It stands in for clusterID, cloudConfig and policies.
existingConfigMap: ""

image:
  # Required. No image is published: build the Dockerfile and push it to a registry that the nodes can reach.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:... Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# A companion keeps no routes, whatever these say.
routes:
  # Give each node's pod range a VPC route. Turn it off with Terway or an overlay network.
  enabled: true
  # Required with routes: the range that holds all pod ranges, or an IPv4 and an IPv6 range with a comma between them.
  clusterCIDR: ""

credentials:
  # instanceRole, accessKey, addonToken, assumeRole or rrsa.
  # Empty means instanceRole, but a companion must choose: its pods may not reach instance metadata.
  mode: ""
  # For the modes accessKey and assumeRole: a Secret in the controller's namespace that holds the AccessKey as plain text.
  accessKey:
    secretName: ""
    idKey: access-key-id
    secretKey: access-key-secret
  # A Secret in the controller's namespace that holds an Addon Token.
  addonToken:
    secretName: ""
    key: addon.token.config
  assumeRole:
    roleARN: ""
  rrsa:
    roleARN: ""
    oidcProviderARN: ""

# Where the API server listens. Set it if kube-proxy cannot run before nodes are initialised, or there is none:
# the default address, that of the Service default/kubernetes, is then unreachable.
apiServer:
  host: ""
  port: 6443

drift:
  # How often balancers are compared with their Services, such as 30m. Empty: the controller's default, 10m.
  period: ""
  # repair or report. Empty: the controller's default, repair.
  policy: ""

# Let Services take certificates from TLS Secrets. This lets the controller read every Secret in the cluster.
tlsSecrets:
  enabled: false

# Serve Gateways with TCP, UDP and TLS routes, each on an NLB. See docs/gateway-api.md.
# The Gateway API's CRDs are not part of this chart. This includes tlsSecrets, so the controller can read every Secret.
gatewayAPI:
  enabled: false
  # The GatewayClass to install; empty installs none. Helm never deletes it, since Gateways may still use it.
  className: alicloud-nlb

# Give every Service the name <service>.<namespace>.svc in a PrivateZone. Not for a companion. See docs/private-zone.md.
# This adds pvtz to --controllers, also to a list in extraArgs.
# With existingConfigMap, set only enabled, and write privateZoneId and privateZoneRecordTTL into that ConfigMap.
privateZone:
  enabled: false
  # Required: the id of a zone that is bound to the cluster's VPC. Quote it, or YAML may read it as a number.
  id: ""
  # In seconds, from 5 to 86400. Null: the controller's default, 60.
  recordTTL: null

# Add readiness gates to new pods in namespaces labelled k8s.alibabacloud.com/pod-readiness-gate-inject=enabled.
gateInjection:
  enabled: false
  timeoutSeconds: 3

# Refuse a new mistake in a Service when it is applied, and warn of the rest. See docs/admission.md.
admission:
  enabled: false
  timeoutSeconds: 3

# These two need the Prometheus Operator's CRDs. The labels are those that your Prometheus selects.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # AlicloudCCMPodRemovalSlow fires when a balancer keeps a leaving pod for longer than this.
  # Keep it 5 s below your pods' preStop sleep; see docs/rollouts.md.
  podRemovalSeconds: 10

# In mode full, the pods use the host's network, since pod networking needs their routes. These ports must then be free on the node.
ports:
  health: 10258
  metrics: 8080
  webhook: 9443

# In mode full, each replica needs a node of its own. Use 1 in a cluster with one node.
replicas: 2

podDisruptionBudget:
  enabled: true

priorityClassName: system-cluster-critical

# No memory limit by default: use grows with the number of pods, and a killed controller leaves backends stale.
resources:
  requests:
    cpu: 100m
    memory: 200Mi

nodeSelector:
  kubernetes.io/os: linux

nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          # Virtual nodes have no host network.
          - {key: type, operator: NotIn, values: [virtual-kubelet]}
  # A companion leaves this preference out.
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      preference:
        matchExpressions:
          - {key: node-role.kubernetes.io/control-plane, operator: Exists}

# Added to the built-in tolerations, which cover control-plane nodes and nodes that wait for this controller.
# A companion has none of those.
extraTolerations: []

podAnnotations: {}
podLabels: {}

# More flags, such as --v=2.
extraArgs: []
# More environment variables, as in a container's env, such as HTTPS_PROXY.
extraEnv: []
