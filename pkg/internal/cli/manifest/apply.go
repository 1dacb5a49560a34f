package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	applycore "k8s.io/client-go/applyconfigurations/core/v1"
)

// standInUID is the UID of a Service that does not exist yet, and standInName the default name that follows from it.
const (
	standInUID  = "00000000-0000-0000-0000-000000000000"
	standInName = "a0000000000000000000000000000000"
)

// Stored is a Service as an API server would store it. What the server chooses freely has stand-in values.
type Stored struct {
	*v1.Service
	standInPorts []string
}

var words = regexp.MustCompile(`[0-9a-zA-Z]+`)

// Mask replaces the stand-in values in a text by placeholders.
func (s Stored) Mask(text string) string {
	return words.ReplaceAllStringFunc(text, func(word string) string {
		if word == standInName {
			return "<name-from-uid>"
		} else if slices.Contains(s.standInPorts, word) {
			return "<node-port>"
		}
		return word
	})
}

// AsWritten returns the Service with an API server's defaults. One that was exported keeps its identity and status.
func (s *Service) AsWritten() Stored {
	service := s.DeepCopy()
	service.UID, service.DeletionTimestamp = cmp.Or(service.UID, standInUID), nil
	return store(service, &v1.Service{})
}

// Apply returns what "kubectl apply" would make of the live Service, which is nil if there is none.
func (s *Service) Apply(live *v1.Service) (Stored, error) {
	modified, err := s.configuration()
	if err != nil {
		return Stored{}, err
	}
	if live == nil {
		service := s.DeepCopy()
		service.UID, service.DeletionTimestamp, service.Status = standInUID, nil, v1.ServiceStatus{}
		return store(service, &v1.Service{}), nil
	}
	service, err := merge(live, modified)
	if err != nil {
		return Stored{}, fmt.Errorf("merge the manifest into the live Service: %w", err)
	}
	service.UID, service.DeletionTimestamp, service.Status = live.UID, live.DeletionTimestamp, *live.Status.DeepCopy()
	// This annotation is part of the official hash.
	metav1.SetMetaDataAnnotation(&service.ObjectMeta, v1.LastAppliedConfigAnnotation, string(modified)+"\n")
	if service.Spec.Type == v1.ServiceTypeLoadBalancer && live.Spec.Type == v1.ServiceTypeLoadBalancer &&
		!equality.Semantic.DeepEqual(service.Spec.LoadBalancerClass, live.Spec.LoadBalancerClass) {
		return Stored{}, errors.New("spec.loadBalancerClass: the API server will refuse to change it; restore it, or create a new Service")
	}
	return store(service, live), nil
}

// configuration is the manifest as kubectl records it.
func (s *Service) configuration() ([]byte, error) {
	fields, metadata, annotations := maps.Clone(s.fields), map[string]any{}, map[string]any{}
	if written, ok := fields["metadata"].(map[string]any); ok {
		maps.Copy(metadata, written)
	}
	if written, ok := metadata["annotations"].(map[string]any); ok {
		maps.Copy(annotations, written)
	}
	delete(annotations, v1.LastAppliedConfigAnnotation)
	fields["metadata"], metadata["namespace"], metadata["annotations"] = metadata, s.Namespace, annotations
	return json.Marshal(fields)
}

func merge(live *v1.Service, modified []byte) (*v1.Service, error) {
	original, originalErr := lastApplied(live)
	current, currentErr := json.Marshal(live)
	schema, schemaErr := strategicpatch.NewPatchMetaFromStruct(live)
	if err := errors.Join(originalErr, currentErr, schemaErr); err != nil {
		return nil, err
	}
	patch, err := strategicpatch.CreateThreeWayMergePatch(original, modified, current, schema, true)
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch, schema)
	if err != nil {
		return nil, err
	}
	service := &v1.Service{}
	return service, json.Unmarshal(merged, service)
}

// lastApplied returns the fields that an earlier manifest set, and that go if the new one lacks them.
// Server-side apply and Helm leave no annotation, but are known from the managed fields.
func lastApplied(live *v1.Service) ([]byte, error) {
	if recorded := live.Annotations[v1.LastAppliedConfigAnnotation]; recorded != "" {
		return []byte(recorded), nil
	}
	for _, entry := range live.ManagedFields {
		if entry.Subresource != "" || entry.Operation != metav1.ManagedFieldsOperationApply && entry.Manager != "helm" {
			continue
		}
		entry.Operation = metav1.ManagedFieldsOperationApply
		owned := live.DeepCopy()
		owned.ManagedFields = []metav1.ManagedFieldsEntry{entry}
		extracted, err := applycore.ExtractService(owned, entry.Manager)
		if err != nil {
			return nil, err
		}
		if extracted.Spec != nil && len(extracted.Spec.Ports) > 0 {
			return json.Marshal(extracted)
		}
	}
	return nil, nil
}

// store fills in the defaults and node ports. Those of the old version stay with the ports of the same name.
func store(service, old *v1.Service) Stored {
	stored, spec := Stored{Service: service}, &service.Spec
	if spec.Type != v1.ServiceTypeLoadBalancer {
		spec.LoadBalancerClass, service.Status.LoadBalancer = nil, v1.LoadBalancerStatus{}
		return stored
	}
	spec.ExternalTrafficPolicy = cmp.Or(spec.ExternalTrafficPolicy, v1.ServiceExternalTrafficPolicyCluster)
	if spec.SessionAffinity = cmp.Or(spec.SessionAffinity, v1.ServiceAffinityNone); spec.SessionAffinity == v1.ServiceAffinityNone {
		spec.SessionAffinityConfig = nil
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = old.Spec.IPFamilies
	}
	if policy := spec.IPFamilyPolicy; len(spec.IPFamilies) == 0 && policy != nil && *policy == v1.IPFamilyPolicyRequireDualStack {
		spec.IPFamilies = []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
	}

	// A stand-in has as many digits as a real node port, and is no number that the Service has anywhere.
	written, _ := json.Marshal(service) // A Service always encodes.
	next := int32(61000)
	allocate := func() int32 {
		for next++; bytes.Contains(written, []byte(strconv.Itoa(int(next)))); {
			next++
		}
		stored.standInPorts = append(stored.standInPorts, strconv.Itoa(int(next)))
		return next
	}
	allocated := map[int32]int32{} // A TCP and a UDP port of one number share their node port.
	for i := range spec.Ports {
		port := &spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		if port.TargetPort == (intstr.IntOrString{}) || port.TargetPort == intstr.FromString("") {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
		if j := slices.IndexFunc(old.Spec.Ports, func(p v1.ServicePort) bool { return p.Name == port.Name }); j >= 0 && port.NodePort == 0 &&
			!slices.ContainsFunc(spec.Ports, func(p v1.ServicePort) bool { return p.NodePort == old.Spec.Ports[j].NodePort }) {
			port.NodePort = old.Spec.Ports[j].NodePort
		}
		if port.NodePort == 0 && (spec.AllocateLoadBalancerNodePorts == nil || *spec.AllocateLoadBalancerNodePorts) {
			if allocated[port.Port] == 0 || old.UID != "" {
				allocated[port.Port] = allocate()
			}
			port.NodePort = allocated[port.Port]
		}
	}
	if spec.ExternalTrafficPolicy != v1.ServiceExternalTrafficPolicyLocal {
		spec.HealthCheckNodePort = 0
	} else if spec.HealthCheckNodePort = cmp.Or(spec.HealthCheckNodePort, old.Spec.HealthCheckNodePort); spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = allocate()
	}
	return stored
}
