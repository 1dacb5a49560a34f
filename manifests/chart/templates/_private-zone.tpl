{{- /* Not empty if Services get names in a PrivateZone. Values that are reused from an earlier release lack the key. */ -}}
{{- define "ccm.privateZone" -}}
{{ if (.Values.privateZone).enabled }}true{{ end }}
{{- end }}

{{- define "ccm.checkPrivateZone" -}}
{{- $zone := .Values.privateZone -}}
{{- if include "ccm.companion" . -}}
{{- fail "privateZone.enabled needs mode=full: the zone gets a name for every Service, and a companion serves only its own classes" -}}
{{- end -}}
{{- range $key, $_ := .Values.cloudConfig -}}
{{- /* The controller reads keys in any letter case. */ -}}
{{- with get (dict "privatezoneid" "id" "privatezonerecordttl" "recordTTL") (lower (trim $key)) -}}
{{- fail (printf "cloudConfig.%s is not allowed with privateZone.enabled: set the value privateZone.%s" $key .) -}}
{{- end -}}
{{- end -}}
{{- if and .Values.existingConfigMap (or $zone.id $zone.recordTTL) -}}
{{- fail "existingConfigMap holds the whole cloud config, so privateZone.id and privateZone.recordTTL would be ignored: write privateZoneId and privateZoneRecordTTL into that ConfigMap, under Global" -}}
{{- end -}}
{{- if not (or .Values.existingConfigMap $zone.id) -}}
{{- fail "privateZone.id is required: set the id of a zone that is bound to the cluster's VPC" -}}
{{- end -}}
{{- /* A name that is left out stays out, wherever else it is named. */ -}}
{{- if regexMatch `(^|[=,\s])-pvtz($|[,\s])` (join " " .Values.extraArgs) -}}
{{- fail "extraArgs has -pvtz in --controllers, so privateZone.enabled would have no effect: remove one or the other" -}}
{{- end -}}
{{- end }}

{{- /* Several --controllers add up, but the first takes the place of the default. So "*" is needed, unless the user has a list. */ -}}
{{- define "ccm.privateZoneControllers" -}}
{{ if regexMatch `(^| )--controllers[= ]` (join " " .Values.extraArgs) }}pvtz{{ else }}*,pvtz{{ end }}
{{- end }}
