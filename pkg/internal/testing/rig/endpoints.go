package rig

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pod is a ready endpoint on a node. Its address is put on one of the node's interfaces.
func (r *Rig) Pod(node, address string) discoveryv1.Endpoint {
	r.Cloud.AddPodAddress(r.InstanceID(node), address)
	name := "pod-" + strings.NewReplacer(".", "-", ":", "-").Replace(address)
	return discoveryv1.Endpoint{
		Addresses:  []string{address},
		NodeName:   &node,
		TargetRef:  &v1.ObjectReference{Kind: "Pod", Name: name, UID: types.UID(name + "-" + node)},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true), Terminating: new(false)},
	}
}

// PodsOn makes a Pod on each node. Their addresses count up from 10.1.0.1, over all calls.
func (r *Rig) PodsOn(nodes ...string) (pods []discoveryv1.Endpoint) {
	for _, node := range nodes {
		r.pods++
		pods = append(pods, r.Pod(node, fmt.Sprintf("10.1.%d.%d", r.pods/250, r.pods%250)))
	}
	return pods
}

// Terminating is an endpoint whose pod is being deleted, and still serves.
func Terminating(e discoveryv1.Endpoint) discoveryv1.Endpoint {
	e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
	return e
}

// Unready is an endpoint whose pod is starting, or has stopped being ready.
func Unready(e discoveryv1.Endpoint) discoveryv1.Endpoint {
	e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false), Terminating: new(false)}
	return e
}

// SetEndpoints gives a Service, which need not exist yet, one IPv4 slice with its ports at PodPort.
func (r *Rig) SetEndpoints(service *v1.Service, endpoints ...discoveryv1.Endpoint) {
	r.T.Helper()
	r.SetSlice(Slice(service, "main", endpoints...))
}

// Slice builds one of a Service's slices.
func Slice(service *v1.Service, suffix string, endpoints ...discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace,
			Name:      service.Name + "-" + suffix,
			Labels:    map[string]string{discoveryv1.LabelServiceName: service.Name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   endpoints,
	}
	for _, port := range service.Spec.Ports {
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(int32(PodPort))})
	}
	return slice
}

// SetSlice creates or replaces a slice.
func (r *Rig) SetSlice(slice *discoveryv1.EndpointSlice) {
	r.T.Helper()
	client := r.Client.DiscoveryV1().EndpointSlices(slice.Namespace)
	_, err := client.Update(r.T.Context(), slice, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = client.Create(r.T.Context(), slice, metav1.CreateOptions{})
	}
	r.Must(err)
	r.Settle()
}
