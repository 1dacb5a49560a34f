{{- include "ccm.checkRestrictions" . }}
{{- if include "ccm.privateZone" . }}
{{- include "ccm.checkPrivateZone" . }}
{{- end }}
{{- if .Values.existingConfigMap }}
{{- if or .Values.clusterID .Values.cloudConfig }}
{{- fail "existingConfigMap holds the whole cloud config, so clusterID and cloudConfig would be ignored: set one or the other" }}
{{- end }}
{{- if .Values.policies }}
{{- fail "existingConfigMap holds the whole cloud config, so policies would restrict nothing: write them into that ConfigMap, under Global" }}
{{- end }}
{{- else }}
{{- $config := include "ccm.cloudConfig" . }}
{{- $installed := include "ccm.installedClusterID" . }}
{{- if and $installed (ne $installed .Values.clusterID) }}
{{- fail (printf "clusterID is %q in this cluster and must not change to %q, since its cloud resources are marked with it: set clusterID=%s, or see \"Change the cluster id\" in docs/install.md" $installed .Values.clusterID $installed) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "ccm.name" . }}
  namespace: {{ include "ccm.quotedNamespace" . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
data:
  cloud-config.conf: |
    {{- $config | nindent 4 }}
{{- end }}
