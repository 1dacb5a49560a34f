{{- if include "ccm.webhooks" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "ccm.name" . }}-webhook
  namespace: {{ include "ccm.quotedNamespace" . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "ccm.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# No data: the controller writes its certificate here, and an upgrade must leave that alone.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "ccm.name" . }}-webhook
  namespace: {{ include "ccm.quotedNamespace" . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
type: Opaque
{{- if .Values.gateInjection.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "ccm.app" . }}-readiness-gates
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
webhooks:
  - name: readiness-gates.alicloud-ccm.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # A controller that is down must not stop pods from being created.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.gateInjection.timeoutSeconds }}
    # No caBundle: the controller writes it, and an upgrade must leave it alone.
    clientConfig:
      service:
        namespace: {{ include "ccm.quotedNamespace" . }}
        name: {{ include "ccm.name" . }}-webhook
        path: /inject-readiness-gates
    namespaceSelector:
      matchLabels:
        k8s.alibabacloud.com/pod-readiness-gate-inject: enabled
    # The controller's own pods do not even wait for the timeout.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [{{ include "ccm.app" . }}]}
    # A later webhook may add the labels that a Service selects.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
{{- end }}
{{- if include "ccm.admission" . }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "ccm.app" . }}-services
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
webhooks:
  - name: services.alicloud-ccm.io
    admissionReviewVersions: [v1]
    sideEffects: None
    # A controller that is down must not stop Services from being changed. It enforces the policies itself.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.admission.timeoutSeconds | default 3 }}
    # No caBundle: the controller writes it, and an upgrade must leave it alone.
    clientConfig:
      service:
        namespace: {{ include "ccm.quotedNamespace" . }}
        name: {{ include "ccm.name" . }}-webhook
        path: /validate-services
    {{- if semverCompare ">=1.28.0-0" .Capabilities.KubeVersion.Version }}
    # The webhook would allow the rest anyway. This way they do not even wait for the timeout.
    matchConditions:
      - name: load-balancers
        expression: object.spec.type == 'LoadBalancer'{{ if include "ccm.companion" . }} && has(object.spec.loadBalancerClass){{ end }}
          {{- if include "ccm.privateZone" . }} || has(object.metadata.annotations) && 'alicloud-ccm.io/private-dns-names' in object.metadata.annotations{{ end }}
      - name: not-the-controller
        expression: request.userInfo.username != 'system:serviceaccount:{{ include "ccm.namespace" . }}:{{ include "ccm.name" . }}'
    {{- end }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services]
        operations: [CREATE, UPDATE]
        scope: Namespaced
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "ccm.name" . }}-webhook
  namespace: {{ include "ccm.quotedNamespace" . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "ccm.name" . }}-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "ccm.name" . }}-webhook
  namespace: {{ include "ccm.quotedNamespace" . }}
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "ccm.name" . }}-webhook
subjects:
  - kind: ServiceAccount
    name: {{ include "ccm.name" . }}
    namespace: {{ include "ccm.quotedNamespace" . }}
{{- end }}
