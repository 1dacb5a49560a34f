{{- if .Values.gateInjection.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: cloud-controller-manager-webhook
  namespace: kube-system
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
  name: cloud-controller-manager-webhook
  namespace: kube-system
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
type: Opaque
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: alicloud-ccm-readiness-gates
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
        namespace: kube-system
        name: cloud-controller-manager-webhook
        path: /inject-readiness-gates
    namespaceSelector:
      matchLabels:
        k8s.alibabacloud.com/pod-readiness-gate-inject: enabled
    # The controller's own pods do not even wait for the timeout.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [alicloud-ccm]}
    # A later webhook may add the labels that a Service selects.
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cloud-controller-manager-webhook
  namespace: kube-system
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cloud-controller-manager-webhook]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cloud-controller-manager-webhook
  namespace: kube-system
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cloud-controller-manager-webhook
subjects:
  - kind: ServiceAccount
    name: cloud-controller-manager
    namespace: kube-system
{{- end }}
