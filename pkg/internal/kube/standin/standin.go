// Package standin says how a Gateway is handed to the code that serves Services: as a Service that exists only in memory.
// That stand-in has the Gateway's settings, ports and marks. What a Service has no field for is in its Routing.
package standin

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// Kind and APIVersion are those of a Gateway.
const (
	Kind       = "Gateway"
	APIVersion = "gateway.networking.k8s.io/v1"
)

// prefix starts the name of a stand-in. No Service has a slash in its name, and kubectl takes the whole for the Gateway's.
const prefix = "gateway/"

// EndsTLS is the application protocol of a stand-in's port on which the balancer ends TLS.
const EndsTLS = "tls"

// Name is that of a Gateway's stand-in.
func Name(gateway cache.ObjectName) cache.ObjectName {
	return cache.NewObjectName(gateway.Namespace, prefix+gateway.Name)
}

// IsName reports whether a name is a stand-in's.
func IsName(name cache.ObjectName) bool { return strings.HasPrefix(name.Name, prefix) }

// Is reports whether a Service is a stand-in.
func Is(service *v1.Service) bool { return strings.HasPrefix(service.Name, prefix) }

// GatewayName undoes Name.
func GatewayName(standIn cache.ObjectName) cache.ObjectName {
	return cache.NewObjectName(standIn.Namespace, strings.TrimPrefix(standIn.Name, prefix))
}

// GatewayOf names the Gateway of a stand-in.
func GatewayOf(standIn *v1.Service) cache.ObjectName {
	return GatewayName(cache.MetaObjectToName(standIn))
}

// Subject is the object that gets the events of a Service or a stand-in.
func Subject(service *v1.Service) runtime.Object {
	if !Is(service) {
		return service
	}
	return &v1.ObjectReference{APIVersion: APIVersion, Kind: Kind, Namespace: service.Namespace, Name: GatewayOf(service).Name,
		UID: service.UID, ResourceVersion: service.ResourceVersion}
}

// Worded returns a message about a Service as it is, and one about a stand-in in the words of a Gateway.
// So messages call a Gateway's backends "Service <namespace>/<name>", without an article.
func Worded(service *v1.Service, message string) string {
	if !Is(service) {
		return message
	}
	return strings.NewReplacer(
		"the Service", "the Gateway", "The Service", "The Gateway", "this Service", "this Gateway", "a new Service", "a new Gateway",
		"the whole Service", "the whole Gateway",
		"spec.loadBalancerIP", "spec.addresses", "spec.ports", "spec.listeners",
		"spec.loadBalancerSourceRanges", v1.AnnotationLoadBalancerSourceRangesKey,
		"use node backends", "give their Services the type NodePort",
		"LoadBalancerReady", "Programmed",
		"externalTrafficPolicy: Local, backend-label, pod backends or fewer ports", "fewer backends, or a second Gateway",
	).Replace(message)
}
