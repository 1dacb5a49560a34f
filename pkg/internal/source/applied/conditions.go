package applied

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The conditions that describe one balancer.
const (
	// ReadyCondition tells a Service that we have served from one that we have not.
	ReadyCondition = "LoadBalancerReady"
	// BackendsCondition is set from when the Service has an instance.
	BackendsCondition = "LoadBalancerBackendsSynced"
	// FullyManagedCondition is present while a Service keeps behaviour of the official controller.
	FullyManagedCondition = "LoadBalancerFullyManaged"
	// SettingsCondition names the fields that have no effect.
	SettingsCondition = "LoadBalancerSettingsEffective"
	// InSyncCondition has what the last audit found.
	InSyncCondition = "LoadBalancerInSync"
	// ServingCondition says whether every port can carry traffic.
	ServingCondition = "LoadBalancerServing"
	// CompliantCondition is present, and False, only while a Service has or asks for what the operator forbids.
	CompliantCondition = "LoadBalancerCompliant"
)

// IsOurs reports whether the controller writes a condition.
func IsOurs(condition metav1.Condition) bool {
	return isOfMove(condition) || slices.Contains([]string{ReadyCondition, BackendsCondition, FullyManagedCondition, SettingsCondition,
		InSyncCondition, ServingCondition, CompliantCondition, CopyCondition}, condition.Type)
}
