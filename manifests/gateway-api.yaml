# Generated from manifests/chart by "make generate". DO NOT EDIT.
# What Gateways need beside cloud-controller-manager.yaml. Install the Gateway API's CRDs first,
# and give the controller the flag --enable-gateway-api: see docs/install.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:cloud-controller-manager:gateway-api
  labels:
    app.kubernetes.io/name: alicloud-ccm
    app.kubernetes.io/component: cloud-controller-manager
rules:
  # Patches set finalizers, and a Gateway's labels and record.
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses, gateways]
    verbs: [get, list, watch, patch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [referencegrants, tcproutes, udproutes, tlsroutes]
    verbs: [get, list, watch]
  - apiGroups: [gateway.networking.k8s.io]
    resources: [gatewayclasses/status, gateways/status, tcproutes/status, udproutes/status, tlsroutes/status]
    verbs: [update]
  # A listener may choose the namespaces of its routes by label.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # For certificateRefs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: system:cloud-controller-manager:gateway-api
  labels:
    app.kubernetes.io/name: alicloud-ccm
    app.kubernetes.io/component: cloud-controller-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:cloud-controller-manager:gateway-api
subjects:
  - kind: ServiceAccount
    name: cloud-controller-manager
    namespace: kube-system
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: alicloud-nlb
  labels:
    app.kubernetes.io/name: alicloud-ccm
    app.kubernetes.io/component: cloud-controller-manager
  annotations:
    # Gateways hold their class with a finalizer. A deletion would wait for all of them, and could not be taken back.
    helm.sh/resource-policy: keep
spec:
  controllerName: alicloud-ccm.io/nlb
  description: One Alibaba Cloud NLB for each Gateway
