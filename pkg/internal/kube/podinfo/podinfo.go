// Package podinfo answers the questions about a Pod that decide whether it gets traffic.
package podinfo

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// GatePrefix, followed by a Service's name, is that Service's readiness gate.
const GatePrefix = "service.readiness.alibabacloud.com/"

// KruiseMarkerLabel, with the value "true", is what a workload names in its lifecycle hooks.
// While a pod has it, OpenKruise leaves the pod as it is.
const KruiseMarkerLabel = annotation.OwnPrefix + "load-balancer"

// DrainingCondition turns True when a pod that OpenKruise is about to change gets no more new connections.
// The drain time counts from then, even if the controller restarts.
const DrainingCondition v1.PodConditionType = annotation.OwnPrefix + "draining"

// What OpenKruise shows on a pod.
const (
	KruiseStateLabel = "lifecycle.apps.kruise.io/state"

	KruisePreparingNormal = "PreparingNormal"
	KruiseNormal          = "Normal"
	KruiseUpdated         = "Updated"
	KruisePreparingUpdate = "PreparingUpdate"
	KruiseUpdating        = "Updating"
	KruisePreparingDelete = "PreparingDelete"

	kruiseInPlaceGate v1.PodConditionType = "InPlaceUpdateReady"
	kruisePodGate     v1.PodConditionType = "KruisePodReady"
)

// Selects reports whether a Service has a selector that matches a pod.
func Selects(service *v1.Service, pod *v1.Pod) bool {
	return len(service.Spec.Selector) > 0 && labels.SelectorFromValidatedSet(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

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

// IsTrue reports whether a pod has a condition with the status True.
func IsTrue(pod *v1.Pod, conditionType v1.PodConditionType) bool {
	return Status(pod, conditionType) == v1.ConditionTrue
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
func ContainersReady(pod *v1.Pod) bool { return IsTrue(pod, v1.ContainersReady) }

// Withheld reports whether OpenKruise is about to change or delete a pod, whose containers may well be ready still.
func Withheld(pod *v1.Pod) bool {
	switch pod.Labels[KruiseStateLabel] {
	case KruisePreparingUpdate, KruisePreparingDelete:
		return true
	case KruiseUpdating:
		// A pod that was drained stays out: from this state, a further update starts without asking the hooks.
		if !UpdatingWithoutRestart(pod) || IsTrue(pod, DrainingCondition) {
			return true
		}
	}
	return KeptUnready(pod)
}

// KeptUnready reports whether one of OpenKruise's gates keeps a pod from being ready.
func KeptUnready(pod *v1.Pod) bool {
	return Status(pod, kruiseInPlaceGate) == v1.ConditionFalse || Status(pod, kruisePodGate) == v1.ConditionFalse
}

// UpdatingWithoutRestart reports whether a pod's containers run on through its update, as in a resize.
// Before a restart, OpenKruise closes its gate first and changes the state second.
func UpdatingWithoutRestart(pod *v1.Pod) bool {
	return pod.Labels[KruiseStateLabel] == KruiseUpdating && IsTrue(pod, kruiseInPlaceGate)
}

// KeepsUpdateMark reports whether a pod is still unready for an update that is no longer under way.
// OpenKruise lifts the mark of markPodNotReady only on entering Updated, and a rollback can skip that state.
func KeepsUpdateMark(pod *v1.Pod) bool {
	state := pod.Labels[KruiseStateLabel]
	gate := Condition(pod, kruisePodGate)
	// The message is a JSON list of those who keep the gate closed.
	closedForUpdate := gate.Status == v1.ConditionFalse && strings.Contains(gate.Message, `"preUpdateHook"`)
	return closedForUpdate && (state == KruiseNormal || state == KruiseUpdated)
}

// Ordinary reports whether EndpointSlices say all that matters of a pod: it belongs to one of
// Kubernetes' own workloads, and has no gate, no sidecar's port and no sign of OpenKruise.
func Ordinary(pod *v1.Pod) bool {
	foreign := func(owner metav1.OwnerReference) bool {
		return owner.APIVersion != "apps/v1" && owner.APIVersion != "batch/v1"
	}
	builtIn := len(pod.OwnerReferences) > 0 && !slices.ContainsFunc(pod.OwnerReferences, foreign)
	ofKruise := pod.Labels[KruiseMarkerLabel] != "" || Withheld(pod)
	return builtIn && !ofKruise && len(pod.Spec.ReadinessGates) == 0 && !slices.ContainsFunc(pod.Spec.InitContainers, IsSidecarWithPorts)
}

// IsSidecarWithPorts reports whether an init container keeps running, and declares a port.
func IsSidecarWithPorts(c v1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == v1.ContainerRestartPolicyAlways && len(c.Ports) > 0
}

// Port resolves a port's name. EndpointSlices before Kubernetes 1.33 miss those of native sidecars.
func Port(pod *v1.Pod, name string, protocol v1.Protocol) int32 {
	sidecars := lists.Only(pod.Spec.InitContainers, IsSidecarWithPorts)
	for _, container := range slices.Concat(pod.Spec.Containers, sidecars) {
		for _, port := range container.Ports {
			if port.Name == name && port.Protocol == protocol {
				return port.ContainerPort
			}
		}
	}
	return 0
}
