// Package podinfo answers the questions about a Pod that decide whether it gets traffic.
package podinfo

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
)

// GatePrefix, followed by a Service's name, is that Service's readiness gate.
const GatePrefix = "service.readiness.alibabacloud.com/"

// KruiseMarkerLabel, with the value "true", is what a workload names in its lifecycle hooks. While a pod has it, OpenKruise leaves the pod as it is.
const KruiseMarkerLabel = annotation.OwnPrefix + "load-balancer"

// What OpenKruise shows on a pod.
const (
	KruiseStateLabel = "lifecycle.apps.kruise.io/state"

	KruisePreparingNormal = "PreparingNormal"
	KruiseUpdated         = "Updated"
	KruisePreparingUpdate = "PreparingUpdate"
	KruiseUpdating        = "Updating"
	KruisePreparingDelete = "PreparingDelete"

	kruiseInPlaceGate v1.PodConditionType = "InPlaceUpdateReady"
	kruisePodGate     v1.PodConditionType = "KruisePodReady"
)

// Gate is the condition type of a Service's readiness gate.
func Gate(service string) v1.PodConditionType { return v1.PodConditionType(GatePrefix + service) }

// HasGate reports whether a pod waits for a Service's balancer before it is ready.
func HasGate(pod *v1.Pod, service string) bool {
	return slices.Contains(pod.Spec.ReadinessGates, v1.PodReadinessGate{ConditionType: Gate(service)})
}

// GatedBy names the Services whose gates a pod has.
func GatedBy(pod *v1.Pod) []string {
	var services []string
	for _, gate := range pod.Spec.ReadinessGates {
		if service, ok := strings.CutPrefix(string(gate.ConditionType), GatePrefix); ok {
			services = append(services, service)
		}
	}
	return services
}

// Status returns the status of one of a pod's conditions, or "" if it has none of that type.
func Status(pod *v1.Pod, conditionType v1.PodConditionType) v1.ConditionStatus {
	return Condition(pod, conditionType).Status
}

// Condition returns one of a pod's conditions, or the zero value.
func Condition(pod *v1.Pod, conditionType v1.PodConditionType) v1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == conditionType {
			return condition
		}
	}
	return v1.PodCondition{}
}

// ContainersReady reports whether a pod could serve, whatever its gates say.
func ContainersReady(pod *v1.Pod) bool { return Status(pod, v1.ContainersReady) == v1.ConditionTrue }

// Withheld reports whether OpenKruise is about to change or delete a pod, whose containers may well be ready still.
func Withheld(pod *v1.Pod) bool {
	switch pod.Labels[KruiseStateLabel] {
	case KruisePreparingUpdate, KruiseUpdating, KruisePreparingDelete:
		return true
	}
	return Status(pod, kruiseInPlaceGate) == v1.ConditionFalse || Status(pod, kruisePodGate) == v1.ConditionFalse
}

// Ordinary reports whether EndpointSlices say all that matters of a pod: it belongs to one of
// Kubernetes' own workloads, and has no gate, no sidecar's port and no sign of OpenKruise.
func Ordinary(pod *v1.Pod) bool {
	foreign := func(owner metav1.OwnerReference) bool {
		return owner.APIVersion != "apps/v1" && owner.APIVersion != "batch/v1"
	}
	return len(pod.OwnerReferences) > 0 && !slices.ContainsFunc(pod.OwnerReferences, foreign) &&
		len(pod.Spec.ReadinessGates) == 0 && !slices.ContainsFunc(pod.Spec.InitContainers, IsSidecarWithPorts) &&
		pod.Labels[KruiseMarkerLabel] == "" && !Withheld(pod)
}

// IsSidecarWithPorts reports whether an init container keeps running, and declares a port.
func IsSidecarWithPorts(c v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways && len(c.Ports) > 0
}

// Port resolves a port's name. EndpointSlices before Kubernetes 1.33 miss those of native sidecars.
func Port(pod *v1.Pod, name string, protocol v1.Protocol) int32 {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c v1.Container) bool { return !IsSidecarWithPorts(c) })
	for _, container := range slices.Concat(pod.Spec.Containers, sidecars) {
		for _, port := range container.Ports {
			if port.Name == name && port.Protocol == protocol {
				return port.ContainerPort
			}
		}
	}
	return 0
}
