{{- /* Not empty for a companion. */ -}}
{{- define "ccm.companion" -}}
{{ if eq (.Values.mode | default "full") "companion" }}true{{ end }}
{{- end }}

{{- /* A full installation has the official controller's names, so that it can take its place. A companion has none of them. */ -}}
{{- define "ccm.name" -}}
{{ if include "ccm.companion" . }}alicloud-ccm-companion{{ else }}cloud-controller-manager{{ end }}
{{- end }}

{{- define "ccm.namespace" -}}
{{ if include "ccm.companion" . }}{{ .Release.Namespace }}{{ else }}kube-system{{ end }}
{{- end }}

{{- /* A release's namespace may look like a number or a boolean. */ -}}
{{- define "ccm.quotedNamespace" -}}
{{ include "ccm.namespace" . | toYaml }}
{{- end }}

{{- define "ccm.role" -}}
{{ if include "ccm.companion" . }}alicloud-ccm-companion{{ else }}system:cloud-controller-manager{{ end }}
{{- end }}

{{- /* It labels the pods, and starts the names of the webhook configurations. */ -}}
{{- define "ccm.app" -}}
{{ if include "ccm.companion" . }}alicloud-ccm-companion{{ else }}alicloud-ccm{{ end }}
{{- end }}

{{- /* Not empty if the validating webhook is on. Values that are reused from an earlier release lack the key. */ -}}
{{- define "ccm.admission" -}}
{{ if (.Values.admission).enabled }}true{{ end }}
{{- end }}

{{- /* Not empty if Gateways are served. Values that are reused from an earlier release lack the key. */ -}}
{{- define "ccm.gatewayAPI" -}}
{{ if (.Values.gatewayAPI).enabled }}true{{ end }}
{{- end }}

{{- /* The name of the GatewayClass that is asked for, if any. */ -}}
{{- define "ccm.gatewayClass" -}}
{{ if include "ccm.gatewayAPI" . }}{{ dig "className" "alicloud-nlb" .Values.gatewayAPI }}{{ end }}
{{- end }}

{{- /*
Takes the root and a kind of the Gateway API. Not empty if the cluster is known to lack that kind.
Helm knows of kinds, even of Service, only if it has asked a cluster. A plain "helm template" has not.
*/ -}}
{{- define "ccm.lacksGatewayKind" -}}
{{- $known := (first .).Capabilities.APIVersions -}}
{{ if and ($known.Has "v1/Service") (not ($known.Has (print "gateway.networking.k8s.io/v1/" (last .)))) }}true{{ end }}
{{- end }}

{{- /* Not empty if any webhook is on. */ -}}
{{- define "ccm.webhooks" -}}
{{ if or .Values.gateInjection.enabled (include "ccm.admission" .) }}true{{ end }}
{{- end }}

{{- /* Not empty if a policy selects namespaces by label, or may: the chart cannot see into an existing ConfigMap. */ -}}
{{- define "ccm.readsNamespaces" -}}
{{ if .Values.existingConfigMap }}true{{ end }}
{{- range .Values.policies }}{{ if hasKey . "namespaceSelector" }}true{{ end }}{{ end }}
{{- end }}

{{- define "ccm.selector" -}}
app.kubernetes.io/name: {{ include "ccm.app" . }}
{{- end }}

{{- define "ccm.labels" -}}
{{ include "ccm.selector" . }}
{{- if include "ccm.companion" . }}
app.kubernetes.io/part-of: alicloud-ccm
{{- else }}
app.kubernetes.io/component: cloud-controller-manager
{{- end }}
{{- end }}

{{- /* Takes the root and a suffix, and binds the controller's ClusterRole with that suffix. */ -}}
{{- define "ccm.clusterRoleBinding" -}}
{{- $root := first . -}}
{{- $name := print (include "ccm.role" $root) (last .) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "ccm.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ccm.name" $root }}
    namespace: {{ include "ccm.quotedNamespace" $root }}
{{- end }}

{{- /* A companion has no reason to prefer the control plane. */ -}}
{{- define "ccm.nodeAffinity" -}}
{{- $affinity := deepCopy (.Values.nodeAffinity | default dict) -}}
{{- if include "ccm.companion" . -}}
{{- $key := "preferredDuringSchedulingIgnoredDuringExecution" -}}
{{- $builtIn := dict "matchExpressions" (list (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists")) -}}
{{- $terms := list -}}
{{- range get $affinity $key | default list -}}
{{- if not (deepEqual .preference $builtIn) }}{{ $terms = append $terms . }}{{ end -}}
{{- end -}}
{{- $affinity = omit $affinity $key -}}
{{- if $terms }}{{ $_ := set $affinity $key $terms }}{{ end -}}
{{- end -}}
{{- with $affinity }}{{ toYaml . }}{{ end -}}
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
{{- $global := set (deepCopy .Values.cloudConfig) "clusterID" $id -}}
{{- with .Values.policies }}{{ $_ := set $global "policies" . }}{{ end -}}
{{- if include "ccm.privateZone" . -}}
{{- $_ := set $global "privateZoneId" .Values.privateZone.id -}}
{{- with .Values.privateZone.recordTTL }}{{ $_ := set $global "privateZoneRecordTTL" . }}{{ end -}}
{{- end -}}
{{- toYaml (dict "Global" $global) -}}
{{- end }}

{{- /*
The id that the controller has recorded, or else that of the cloud config which it runs with.
This only spares a failed rollout: where Helm cannot look into the cluster, the controller refuses to start.
*/ -}}
{{- define "ccm.installedClusterID" -}}
{{- $recorded := lookup "coordination.k8s.io/v1" "Lease" "kube-system" (print (include "ccm.app" .) "-cluster-id") | dig "metadata" "annotations" "alicloud-ccm.io/cluster-id" "" -}}
{{- $name := include "ccm.name" . -}}
{{- $namespace := include "ccm.namespace" . -}}
{{- range lookup "apps/v1" "Deployment" $namespace $name | dig "spec" "template" "spec" "volumes" list -}}
{{- if eq .name "cloud-config" -}}
{{- $name = dig "configMap" "name" $name . -}}
{{- end -}}
{{- end -}}
{{- $configured := lookup "v1" "ConfigMap" $namespace $name | dig "data" "cloud-config.conf" "" | fromYaml | dig "Global" "clusterID" "" -}}
{{- $recorded | default $configured -}}
{{- end }}

{{- define "ccm.args" -}}
- --cloud-config=/etc/kubernetes/config/cloud-config.conf
{{- if include "ccm.companion" . }}
- --companion
{{- else }}
- --configure-cloud-routes={{ .Values.routes.enabled }}
{{- if .Values.routes.enabled }}
- --cluster-cidr={{ required "routes.clusterCIDR is required: set the cluster's pod range, or routes.enabled=false if pods need no VPC routes" .Values.routes.clusterCIDR }}
{{- end }}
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
{{- if include "ccm.gatewayAPI" . }}
- --enable-gateway-api
{{- end }}
{{- if include "ccm.privateZone" . }}
- --controllers={{ include "ccm.privateZoneControllers" . }}
{{- end }}
{{- if .Values.gateInjection.enabled }}
- --gate-webhook-bind-addr=:{{ .Values.ports.webhook }}
{{- end }}
{{- if include "ccm.admission" . }}
- --admission-webhook-bind-addr=:{{ .Values.ports.webhook }}
{{- end }}
{{- if include "ccm.webhooks" . }}
- --gate-webhook-service={{ include "ccm.namespace" . }}/{{ include "ccm.name" . }}-webhook
{{- end }}
{{- with .Values.extraArgs }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "ccm.env" -}}
{{- $credentials := .Values.credentials -}}
{{- if and (include "ccm.companion" .) (not $credentials.mode) }}
{{- fail "credentials.mode is required for a companion, whose pods are not on the host's network: choose rrsa or accessKey, or instanceRole if pods can reach instance metadata" }}
{{- end }}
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
