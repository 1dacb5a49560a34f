{{- if include "ccm.gatewayAPI" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "ccm.role" . }}:gateway-api
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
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
{{ include "ccm.clusterRoleBinding" (list . ":gateway-api") }}
{{- end }}
{{- /* Without its CRD, the class would fail the whole installation. NOTES.txt says how to add it later. */}}
{{- if and (include "ccm.gatewayClass" .) (not (include "ccm.lacksGatewayKind" (list . "GatewayClass"))) }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ include "ccm.gatewayClass" . | toYaml }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
  annotations:
    # Gateways hold their class with a finalizer. A deletion would wait for all of them, and could not be taken back.
    helm.sh/resource-policy: keep
spec:
  controllerName: alicloud-ccm.io/nlb
  description: One Alibaba Cloud NLB for each Gateway
{{- end }}
