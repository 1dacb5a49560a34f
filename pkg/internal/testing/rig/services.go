package rig

import (
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Get reads a Service afresh. It is nil if the Service is gone.
func (r *Rig) Get(service *v1.Service) *v1.Service {
	r.T.Helper()
	found, err := r.Client.CoreV1().Services(service.Namespace).Get(r.T.Context(), service.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	r.Must(err)
	return found
}

// Create creates a Service, and returns it as the controller has left it.
func (r *Rig) Create(service *v1.Service) *v1.Service {
	r.T.Helper()
	_, err := r.Client.CoreV1().Services(service.Namespace).Create(r.T.Context(), service, metav1.CreateOptions{})
	r.Must(err)
	r.Settle()
	return r.Get(service)
}

// CreateWeb creates the Service "web" of the rig's kind.
func (r *Rig) CreateWeb(edits ...Edit) *v1.Service {
	r.T.Helper()
	return r.Create(Service(r.Kind, "web", edits...))
}

// CreateWithPods creates a Service of the rig's kind, whose slice is there already.
func (r *Rig) CreateWithPods(name string, pods []discoveryv1.Endpoint, edits ...Edit) *v1.Service {
	r.T.Helper()
	service := Service(r.Kind, name, edits...)
	r.SetEndpoints(service, pods...)
	return r.Create(service)
}

// Update changes a Service, and returns it as the controller has left it.
func (r *Rig) Update(service *v1.Service, edits ...Edit) *v1.Service {
	r.T.Helper()
	r.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		changed := r.Get(service)
		applyEdits(changed, edits)
		_, err := r.Client.CoreV1().Services(service.Namespace).Update(r.T.Context(), changed, metav1.UpdateOptions{})
		return err
	}))
	r.Settle()
	return r.Get(service)
}

// Delete deletes a Service, and returns it if a finalizer still holds it.
func (r *Rig) Delete(service *v1.Service) *v1.Service {
	r.T.Helper()
	r.Must(r.Client.CoreV1().Services(service.Namespace).Delete(r.T.Context(), service.Name, metav1.DeleteOptions{}))
	r.Settle()
	return r.Get(service)
}

// DeleteAndWait deletes Services one by one, and waits for each to go.
func (r *Rig) DeleteAndWait(services ...*v1.Service) {
	r.T.Helper()
	for _, service := range services {
		r.Delete(service)
		r.Eventually(service.Name+" to go", func() bool { return r.Get(service) == nil })
	}
}

// Inherit stops the controller, and leaves a Service as the official one would after edits that it ignores.
func (r *Rig) Inherit(service *v1.Service, ignored ...Edit) {
	r.T.Helper()
	r.Stop()
	r.Update(service, ignored...)
	r.Update(service, LeftByOfficial)
}

// The helpers from here on are those of a patient user, who rests after each act.

// Deploy creates a Service of the rig's kind and rests, so each Service is older than the next by whole seconds.
func (r *Rig) Deploy(name string, edits ...Edit) *v1.Service {
	r.T.Helper()
	service := r.Create(Service(r.Kind, name, edits...))
	r.Rest()
	return r.Get(service)
}

// Serve is Deploy for a Service that must become ready.
func (r *Rig) Serve(name string, edits ...Edit) *v1.Service {
	r.T.Helper()
	service := r.Deploy(name, edits...)
	r.ExpectTrue(service, Ready)
	return service
}

// Apply is Update, and then Rest.
func (r *Rig) Apply(service *v1.Service, edits ...Edit) {
	r.T.Helper()
	r.Update(service, edits...)
	r.Rest()
}

// Remove deletes a Service, which must be gone after a Rest.
func (r *Rig) Remove(service *v1.Service) {
	r.T.Helper()
	r.Delete(service)
	r.Rest()
	r.ExpectGone(service)
}

// RemoveAll removes Services, after which nothing that the controller made may be left.
func (r *Rig) RemoveAll(services ...*v1.Service) {
	r.T.Helper()
	for _, service := range services {
		r.Remove(service)
	}
	r.ExpectNothingLeft()
}
