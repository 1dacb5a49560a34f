package rig

import (
	"errors"
	"strconv"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
)

// store adds to the fake client's tracker what the controller relies on an API server for:
// UIDs, resource versions, finalizers, the defaults and node ports of a Service, and the time of a slice's last write.
type store struct {
	clienttesting.ObjectTracker

	mu       sync.Mutex
	version  int
	nodePort int32
	// writes counts the changes of each resource, which is the number of watch events.
	writes map[string]int
}

func newClient() (*fake.Clientset, *store) {
	client := fake.NewSimpleClientset() // The other constructor tracks managed fields, at many times the cost.
	s := &store{ObjectTracker: client.Tracker(), nodePort: 30000, writes: map[string]int{}}
	react := clienttesting.ObjectReaction(s)
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		handled, object, err := react(action)
		service, isService := object.(*v1.Service)
		if err == nil && isService && service.DeletionTimestamp != nil && len(service.Finalizers) == 0 {
			err = s.remove(action.GetResource(), service.Namespace, service.Name)
		}
		return handled, object, err
	})
	client.PrependReactor("*", "services", s.dryRun)
	return client, s
}

func (s *store) stamp(resource schema.GroupVersionResource, object runtime.Object) metav1.Object {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.version++
	s.writes[resource.Resource]++
	meta, _ := object.(metav1.Object)
	meta.SetResourceVersion(strconv.Itoa(s.version))
	switch object := object.(type) {
	case *v1.Service:
		s.defaultService(object)
	case *discoveryv1.EndpointSlice:
		object.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(metav1.Now().Rfc3339Copy())}}
	}
	return meta
}

func (s *store) defaultService(service *v1.Service) {
	spec := &service.Spec
	balanced := spec.Type == v1.ServiceTypeLoadBalancer
	exposed := balanced || spec.Type == v1.ServiceTypeNodePort
	if !balanced {
		service.Status.LoadBalancer, spec.LoadBalancerClass = v1.LoadBalancerStatus{}, nil
	}
	if !exposed {
		spec.ExternalTrafficPolicy = ""
	} else if spec.ExternalTrafficPolicy == "" {
		spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
	}
	if !balanced || spec.ExternalTrafficPolicy != v1.ServiceExternalTrafficPolicyLocal {
		spec.HealthCheckNodePort = 0
	} else if spec.HealthCheckNodePort == 0 {
		s.nodePort++
		spec.HealthCheckNodePort = s.nodePort
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.Protocol == "" {
			port.Protocol = v1.ProtocolTCP
		}
		if port.TargetPort == (intstr.IntOrString{}) {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
		if !exposed {
			port.NodePort = 0
		} else if port.NodePort == 0 && (spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts) {
			s.nodePort++
			port.NodePort = s.nodePort
		}
	}
}

func (s *store) Create(
	resource schema.GroupVersionResource, object runtime.Object, namespace string, options ...metav1.CreateOptions,
) error {
	object = object.DeepCopyObject()
	meta := s.stamp(resource, object)
	if meta.GetUID() == "" {
		meta.SetUID(uuid.NewUUID())
	}
	meta.SetCreationTimestamp(metav1.Now())
	return s.ObjectTracker.Create(resource, object, namespace, options...)
}

func (s *store) Update(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.UpdateOptions) error {
	_, err := s.update(resource, object, namespace)
	return err
}

func (s *store) update(resource schema.GroupVersionResource, object runtime.Object, namespace string) (version string, err error) {
	meta, _ := object.(metav1.Object)
	stored, err := s.Get(resource, namespace, meta.GetName())
	if err != nil {
		return "", err
	}
	old, _ := stored.(metav1.Object)
	stale := meta.GetResourceVersion() != "" && meta.GetResourceVersion() != old.GetResourceVersion()
	replaced := meta.GetUID() != "" && meta.GetUID() != old.GetUID()
	if stale || replaced {
		return "", apierrors.NewConflict(resource.GroupResource(), meta.GetName(), errors.New("the object has been modified"))
	}
	object = object.DeepCopyObject()
	meta = s.stamp(resource, object)
	meta.SetUID(old.GetUID())
	return meta.GetResourceVersion(), s.ObjectTracker.Update(resource, object, namespace)
}

func (s *store) Patch(resource schema.GroupVersionResource, object runtime.Object, namespace string, _ ...metav1.PatchOptions) error {
	meta, _ := object.(metav1.Object)
	version, err := s.update(resource, object, namespace)
	// The fake client answers with this very object.
	meta.SetResourceVersion(version)
	return err
}

func (s *store) Delete(resource schema.GroupVersionResource, namespace, name string, _ ...metav1.DeleteOptions) error {
	object, err := s.Get(resource, namespace, name)
	if err != nil {
		return err
	}
	meta, _ := object.(metav1.Object)
	if len(meta.GetFinalizers()) > 0 && meta.GetDeletionTimestamp() != nil {
		return nil
	}
	if len(meta.GetFinalizers()) == 0 {
		return s.remove(resource, namespace, name)
	}
	meta.SetDeletionTimestamp(new(metav1.Now()))
	return s.Update(resource, object, namespace)
}

func (s *store) remove(resource schema.GroupVersionResource, namespace, name string) error {
	s.count(resource)
	return s.ObjectTracker.Delete(resource, namespace, name)
}

func (s *store) count(resource schema.GroupVersionResource) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes[resource.Resource]++
}

func (s *store) written(resource string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writes[resource]
}
