apiVersion: v1
kind: ServiceAccount
metadata:
  name: cloud-controller-manager
  namespace: kube-system
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: system:cloud-controller-manager
  labels:
    {{- include "ccm.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, update, delete]
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [nodes/status, services/status, pods/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # To read the lifecycle hooks of OpenKruise workloads.
  - apiGroups: [apps.kruise.io]
    resources: [clonesets, statefulsets, daemonsets]
    verbs: [get]
---
{{ include "ccm.clusterRoleBinding" "system:cloud-controller-manager" }}
