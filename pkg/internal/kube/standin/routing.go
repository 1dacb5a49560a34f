package standin

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// Routing is what a Gateway and its routes ask for beyond the stand-in.
type Routing struct {
	// Ports go by the stand-in's ports.
	Ports     map[model.Port]Port
	Addresses []string
	// Problems are those that the Gateway has apart from its settings.
	Problems problem.List
}

// Port is one listener of a Gateway.
type Port struct {
	Listener string
	// Secrets hold its certificates.
	Secrets []cache.ObjectName
	// Closed says why the port must not be open, if it must not.
	Closed string
	// Route is the kind and name of the route that gets its traffic. It is empty if there is none.
	Route   string
	Targets []Target
	// Former targets were the port's until lately. They can carry its traffic until the new ones are ready to.
	Former []Target
	// Invalid says what is wrong with each backend of the route that is no target.
	Invalid []string
}

// Target is a port of a Service that a route sends traffic to.
type Target struct {
	Service *v1.Service
	Port    v1.ServicePort
	Slices  []*discoveryv1.EndpointSlice
	Weight  int
}

// Leads reports whether some port has a Service as a target.
func (r Routing) Leads(service cache.ObjectName) bool {
	for _, port := range r.Ports {
		if slices.ContainsFunc(port.Targets, func(t Target) bool { return cache.MetaObjectToName(t.Service) == service }) {
			return true
		}
	}
	return false
}
