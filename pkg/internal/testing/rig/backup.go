package rig

import (
	"maps"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Export is a Service as a backup has it: with all its metadata, and without its UID, status and node ports.
func (r *Rig) Export(service *v1.Service, edits ...Edit) *v1.Service {
	r.T.Helper()
	live := r.Get(service).DeepCopy()
	saved := &v1.Service{Spec: live.Spec, ObjectMeta: metav1.ObjectMeta{Namespace: live.Namespace, Name: live.Name,
		Labels: maps.Clone(live.Labels), Annotations: maps.Clone(live.Annotations), Finalizers: live.Finalizers}}
	saved.Spec.HealthCheckNodePort = 0
	for i := range saved.Spec.Ports {
		saved.Spec.Ports[i].NodePort = 0
	}
	applyEdits(saved, edits)
	return saved
}

// Lose takes Services away without a release of their balancers, as the loss of a cluster does. It restarts the controller.
func (r *Rig) Lose(services ...*v1.Service) {
	r.T.Helper()
	r.Stop()
	for _, service := range services {
		r.Update(service, func(s *v1.Service) { s.Finalizers = nil })
		r.Delete(service)
	}
	r.Restart()
}

// Restore creates a Service from an export and rests. The export stays as it is.
func (r *Rig) Restore(saved *v1.Service, edits ...Edit) *v1.Service {
	r.T.Helper()
	service := saved.DeepCopy()
	applyEdits(service, edits)
	r.Create(service)
	r.Rest()
	return r.Get(service)
}
