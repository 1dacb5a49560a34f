package rig

import (
	"encoding/json"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/utils/ptr"
)

// dryRun answers the dry run of a Service's creation or patch, which the fake client would carry out.
func (s *store) dryRun(action clienttesting.Action) (handled bool, result runtime.Object, err error) {
	var service *v1.Service
	if create, ok := action.(clienttesting.CreateActionImpl); ok && len(create.CreateOptions.DryRun) > 0 {
		service, _ = create.Object.DeepCopyObject().(*v1.Service)
	} else if patch, ok := action.(clienttesting.PatchActionImpl); ok && len(patch.PatchOptions.DryRun) > 0 {
		service, err = s.patched(patch)
	} else {
		return false, nil, nil
	}
	if err != nil {
		return true, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.defaultService(service)
	return true, service, nil
}

func (s *store) patched(patch clienttesting.PatchActionImpl) (*v1.Service, error) {
	stored, err := s.Get(patch.Resource, patch.Namespace, patch.Name)
	if err != nil {
		return nil, err
	}
	old, _ := stored.(*v1.Service)
	encoded, _ := json.Marshal(old) // A Service always encodes.
	merged, err := strategicpatch.StrategicMergePatch(encoded, patch.Patch, old)
	if err != nil {
		return nil, err
	}
	service := &v1.Service{}
	if err := json.Unmarshal(merged, service); err != nil {
		return nil, err
	}
	staysBalanced := old.Spec.Type == v1.ServiceTypeLoadBalancer && service.Spec.Type == v1.ServiceTypeLoadBalancer
	if class := service.Spec.LoadBalancerClass; staysBalanced && !ptr.Equal(class, old.Spec.LoadBalancerClass) {
		invalid := field.Invalid(field.NewPath("spec", "loadBalancerClass"), class, "may not change once set")
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Service"}, old.Name, field.ErrorList{invalid})
	}
	return service, nil
}
