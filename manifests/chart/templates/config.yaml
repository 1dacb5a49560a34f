{{- include "ccm.checkRestrictions" . }}
{{- if .Values.existingConfigMap }}
{{- if or .Values.clusterID .Values.cloudConfig }}
{{- fail "existingConfigMap holds the whole cloud config, so clusterID and cloudConfig would be ignored: set one or the other" }}
{{- end }}
{{- else }}
{{- $config := include "ccm.cloudConfig" . }}
{{- $installed := lookup "v1" "ConfigMap" "kube-system" "cloud-controller-manager" | dig "data" "cloud-config.conf" "" | fromYaml | dig "Global" "clusterID" "" }}
{{- if and $installed (ne $installed .Values.clusterID) }}
{{- fail (printf "clusterID is %q in this cluster and must not change, since its cloud resources are marked with it; if it has none yet, delete the ConfigMap kube-system/cloud-controller-manager first" $installed) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud-controller-manager
  namespace: kube-system
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
data:
  cloud-config.conf: |
    {{- $config | nindent 4 }}
{{- end }}
