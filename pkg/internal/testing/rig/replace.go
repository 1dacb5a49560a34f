package rig

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// What the controller stores on a Service. The names are spelt out because no release may change them.
const (
	recordAnnotation   = "alicloud-ccm.io/applied"
	hashLabel          = "service.beta.kubernetes.io/hash"
	securityGroupLabel = "service.k8s.alibaba/security-group-id"
	clbFinalizer       = "service.k8s.alibaba/resources"
	nlbFinalizer       = "service.k8s.alibaba/nlb"
)

// Replace is Update as "kubectl replace" does it, with a freshly built object. The controller's record, labels
// and finalizers are dropped. The status, the UID, the creation time and the allocated node ports stay.
func (r *Rig) Replace(service *v1.Service, edits ...Edit) *v1.Service {
	r.t.Helper()
	return r.Update(service, func(fresh *v1.Service) {
		old := fresh.DeepCopy()
		dropStored(fresh)
		for _, edit := range edits {
			edit(fresh)
		}
		keepServerFields(old, fresh)
	})
}

// dropStored removes what the controller has added to a Service, which no manifest holds.
func dropStored(service *v1.Service) {
	delete(service.Annotations, recordAnnotation)
	delete(service.Labels, hashLabel)
	delete(service.Labels, instanceLabel)
	delete(service.Labels, securityGroupLabel)
	service.Finalizers = slices.DeleteFunc(service.Finalizers, func(finalizer string) bool {
		return finalizer == clbFinalizer || finalizer == nlbFinalizer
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
	for i := range fresh.Spec.Ports {
		port := &fresh.Spec.Ports[i]
		if port.NodePort == 0 {
			port.NodePort = Find(old.Spec.Ports, func(p v1.ServicePort) bool { return p.Name == port.Name }).NodePort
		}
	}
}
