{{- /*
Each option has a role of its own. The main role may have been taken over from another tool, which
then still shares its rules, so an upgrade that changed them would fail on a field conflict.
*/ -}}
{{- if .Values.tlsSecrets.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:cloud-controller-manager:tls-secrets
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
---
{{ include "ccm.clusterRoleBinding" "system:cloud-controller-manager:tls-secrets" }}
{{- end }}
{{- if .Values.gateInjection.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:cloud-controller-manager:webhook
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
rules:
  # The controller writes its own CA into the webhook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [alicloud-ccm-readiness-gates]
    verbs: [get, patch]
---
{{ include "ccm.clusterRoleBinding" "system:cloud-controller-manager:webhook" }}
{{- end }}
