package rig

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Replace is Update as "kubectl replace" does it, with a freshly built object. The controller's record, labels
// and finalizers are dropped. The status, the UID, the creation time and the allocated node ports stay.
func (r *Rig) Replace(service *v1.Service, edits ...Edit) *v1.Service {
	r.T.Helper()
	return r.Update(service, func(fresh *v1.Service) {
		old := fresh.DeepCopy()
		dropStored(fresh)
		applyEdits(fresh, edits)
		keepServerFields(old, fresh)
	})
}

// dropStored removes what the controller has added to a Service, which no manifest holds.
func dropStored(service *v1.Service) {
	delete(service.Annotations, RecordAnnotation)
	for _, label := range []string{HashLabel, BalancerLabel, securityGroupLabel, OwnHashLabel, OwnBalancerLabel, OwnSecurityGroupLabel} {
		delete(service.Labels, label)
	}
	// The same goes for what it has added for the new balancer of a move.
	ofNew := func(key, _ string) bool { return strings.HasPrefix(key, "alicloud-ccm.io/new-") }
	maps.DeleteFunc(service.Annotations, ofNew)
	maps.DeleteFunc(service.Labels, ofNew)
	service.Finalizers = slices.DeleteFunc(service.Finalizers, func(finalizer string) bool {
		return ofNew(finalizer, "") || slices.Contains([]string{CLBFinalizer, NLBFinalizer, OwnClassOf(CLB), OwnClassOf(NLB)}, finalizer)
	})
}

// keepServerFields carries over what an API server keeps when a manifest does not state it.
func keepServerFields(old, fresh *v1.Service) {
	fresh.UID = old.UID
	fresh.CreationTimestamp = old.CreationTimestamp
	fresh.Status = old.Status
	// The store releases this port again unless the policy is still Local.
	if fresh.Spec.HealthCheckNodePort == 0 {
		fresh.Spec.HealthCheckNodePort = old.Spec.HealthCheckNodePort
	}
	keepNodePorts(old.Spec.Ports, fresh.Spec.Ports)
}
