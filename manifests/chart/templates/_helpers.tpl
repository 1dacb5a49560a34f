{{- define "ccm.selector" -}}
app.kubernetes.io/name: alicloud-ccm
{{- end }}

{{- define "ccm.labels" -}}
{{ include "ccm.selector" . }}
app.kubernetes.io/component: cloud-controller-manager
{{- end }}

{{- /* Binds the ClusterRole of the given name to the controller. */ -}}
{{- define "ccm.clusterRoleBinding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ . }}
subjects:
  - kind: ServiceAccount
    name: cloud-controller-manager
    namespace: kube-system
{{- end }}

{{- define "ccm.image" -}}
{{- $repository := required "image.repository is required: no image is published, so build the Dockerfile and push it to your registry" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{- define "ccm.cloudConfig" -}}
{{- $id := required "clusterID is required: it marks this cluster's cloud resources, so make it unique in the account, or keep the one that the official controller used" .Values.clusterID -}}
{{- range $key, $_ := .Values.cloudConfig -}}
{{- /* The controller reads keys in any letter case. */ -}}
{{- if has (lower $key) (list "accesskeyid" "accesskeysecret") -}}
{{- fail (printf "cloudConfig.%s would be stored in a ConfigMap: put the AccessKey in a Secret and set credentials.mode=accessKey" $key) -}}
{{- else if eq (lower $key) "clusterid" -}}
{{- fail (printf "cloudConfig.%s is not allowed: set the value clusterID" $key) -}}
{{- end -}}
{{- end -}}
{{- toYaml (dict "Global" (set (deepCopy .Values.cloudConfig) "clusterID" $id)) -}}
{{- end }}

{{- /*
The id that the controller has recorded, or else that of the cloud config which it runs with.
This only spares a failed rollout: where Helm cannot look into the cluster, the controller refuses to start.
*/ -}}
{{- define "ccm.installedClusterID" -}}
{{- $recorded := lookup "coordination.k8s.io/v1" "Lease" "kube-system" "alicloud-ccm-cluster-id" | dig "metadata" "annotations" "alicloud-ccm.io/cluster-id" "" -}}
{{- $name := "cloud-controller-manager" -}}
{{- range lookup "apps/v1" "Deployment" "kube-system" "cloud-controller-manager" | dig "spec" "template" "spec" "volumes" list -}}
{{- if eq .name "cloud-config" -}}
{{- $name = dig "configMap" "name" $name . -}}
{{- end -}}
{{- end -}}
{{- $configured := lookup "v1" "ConfigMap" "kube-system" $name | dig "data" "cloud-config.conf" "" | fromYaml | dig "Global" "clusterID" "" -}}
{{- $recorded | default $configured -}}
{{- end }}

{{- define "ccm.args" -}}
- --cloud-config=/etc/kubernetes/config/cloud-config.conf
- --configure-cloud-routes={{ .Values.routes.enabled }}
{{- if .Values.routes.enabled }}
- --cluster-cidr={{ required "routes.clusterCIDR is required: set the cluster's pod range, or routes.enabled=false if pods need no VPC routes" .Values.routes.clusterCIDR }}
{{- end }}
- --health-probe-bind-addr=:{{ .Values.ports.health }}
- --metrics-bind-addr=:{{ .Values.ports.metrics }}
{{- with .Values.drift.period }}
- --drift-period={{ . }}
{{- end }}
{{- with .Values.drift.policy }}
- --drift-policy={{ . }}
{{- end }}
{{- if .Values.tlsSecrets.enabled }}
- --enable-tls-secrets
{{- end }}
{{- if .Values.gateInjection.enabled }}
- --gate-webhook-bind-addr=:{{ .Values.ports.webhook }}
- --gate-webhook-service=kube-system/cloud-controller-manager-webhook
{{- end }}
{{- with .Values.extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "ccm.env" -}}
{{- $credentials := .Values.credentials -}}
{{- if has $credentials.mode (list "accessKey" "assumeRole") }}
{{- $secret := required (printf "credentials.accessKey.secretName is required in mode %s" $credentials.mode) $credentials.accessKey.secretName }}
- name: ACCESS_KEY_ID
  valueFrom:
    secretKeyRef:
      name: {{ quote $secret }}
      key: {{ quote $credentials.accessKey.idKey }}
- name: ACCESS_KEY_SECRET
  valueFrom:
    secretKeyRef:
      name: {{ quote $secret }}
      key: {{ quote $credentials.accessKey.secretKey }}
{{- end }}
{{- if eq $credentials.mode "assumeRole" }}
- name: ALIBABA_CLOUD_ROLE_ARN
  value: {{ required "credentials.assumeRole.roleARN is required in mode assumeRole" $credentials.assumeRole.roleARN | quote }}
{{- end }}
{{- if eq $credentials.mode "rrsa" }}
- name: ALIBABA_CLOUD_ROLE_ARN
  value: {{ required "credentials.rrsa.roleARN is required in mode rrsa" $credentials.rrsa.roleARN | quote }}
- name: ALIBABA_CLOUD_OIDC_PROVIDER_ARN
  value: {{ required "credentials.rrsa.oidcProviderARN is required in mode rrsa" $credentials.rrsa.oidcProviderARN | quote }}
- name: ALIBABA_CLOUD_OIDC_TOKEN_FILE
  value: /var/run/secrets/alibabacloud/token
{{- end }}
{{- if .Values.apiServer.host }}
- name: KUBERNETES_SERVICE_HOST
  value: {{ quote .Values.apiServer.host }}
- name: KUBERNETES_SERVICE_PORT
  value: {{ quote .Values.apiServer.port }}
{{- end }}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}
