package manifest

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
)

// This file has those rules of the Gateway API's CRDs that the controller takes for granted, or that people often break.

const (
	maxListeners   = 64
	maxAnnotations = 16
	maxBackends    = 16
	maxWeight      = 1_000_000
)

func (c *converter) validateGatewayObject(object Object) {
	c.validateMetadata(object, validation.IsDNS1123Subdomain)
	switch typed := object.(type) {
	case *gatewayv1.GatewayClass:
		c.require("spec.controllerName", typed.Spec.ControllerName != "")
	case *gatewayv1.Gateway:
		c.validateGateway(typed.Spec)
	case *gatewayv1.ReferenceGrant:
		c.validateGrant(typed.Spec)
	default:
		c.validateRoute(gatewayview.RouteOf(object))
	}
}

func (c *converter) require(path string, present bool) {
	if !present {
		c.mistake(path, "is missing, and the API server requires it")
	}
}

func (c *converter) atMost(path string, count, limit int) {
	if count > limit {
		c.mistake(path, "has %d entries, and the API server will refuse more than %d", count, limit)
	}
}

func (c *converter) validateGateway(spec gatewayv1.GatewaySpec) {
	c.require("spec.gatewayClassName", spec.GatewayClassName != "")
	c.require("spec.listeners", len(spec.Listeners) > 0)
	c.atMost("spec.listeners", len(spec.Listeners), maxListeners)
	for i, listener := range spec.Listeners {
		path := fmt.Sprintf("spec.listeners[%d]", i)
		if listener.Name != "" && slices.ContainsFunc(spec.Listeners[:i], func(l gatewayv1.Listener) bool { return l.Name == listener.Name }) {
			c.mistake(path+".name", "repeats the name %q, which the API server will refuse; give each listener its own", listener.Name)
		}
		c.validateListener(path, listener)
	}
	if spec.Infrastructure != nil {
		annotations := spec.Infrastructure.Annotations
		c.atMost("spec.infrastructure.annotations", len(annotations), maxAnnotations)
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			c.refuse(InfrastructurePath+string(key), string(key), validation.IsQualifiedName(string(key)))
		}
	}
}

func (c *converter) validateListener(path string, l gatewayv1.Listener) {
	c.require(path+".name", l.Name != "")
	c.require(path+".protocol", l.Protocol != "")
	c.portNumber(path+".port", l.Port)
	if l.Name != "" {
		c.refuse(path+".name", string(l.Name), validation.IsDNS1123Subdomain(string(l.Name)))
	}
	if allowed := l.AllowedRoutes; allowed != nil && allowed.Namespaces != nil {
		c.oneOf(path+".allowedRoutes.namespaces.from", string(ptr.Deref(allowed.Namespaces.From, "")), "Same", "Selector", "All")
	}
	plain := l.Protocol == gatewayv1.TCPProtocolType || l.Protocol == gatewayv1.UDPProtocolType
	if plain && l.Hostname != nil {
		c.mistake(path+".hostname", "the API server will refuse it on a %s listener; remove it", l.Protocol)
	}
	switch {
	case l.TLS == nil:
		c.require(path+".tls", l.Protocol != gatewayv1.TLSProtocolType)
	case plain:
		c.mistake(path+".tls", "the API server will refuse it on a %s listener; remove it, or make the protocol TLS", l.Protocol)
	case ptr.Deref(l.TLS.Mode, gatewayv1.TLSModeTerminate) == gatewayv1.TLSModeTerminate:
		c.require(path+".tls.certificateRefs", len(l.TLS.CertificateRefs)+len(l.TLS.Options) > 0)
	default:
		c.oneOf(path+".tls.mode", string(*l.TLS.Mode), "Terminate", "Passthrough")
	}
}

// validateGrant goes by what is written where a field must be there, and may be empty.
func (c *converter) validateGrant(spec gatewayv1.ReferenceGrantSpec) {
	c.require("spec.from", len(spec.From) > 0)
	c.require("spec.to", len(spec.To) > 0)
	for i, from := range spec.From {
		path := fmt.Sprintf("spec.from[%d]", i)
		c.require(path+".group", from.Group != "" || c.Has(path+".group"))
		c.require(path+".kind", from.Kind != "")
		c.require(path+".namespace", from.Namespace != "")
	}
	for i, to := range spec.To {
		path := fmt.Sprintf("spec.to[%d]", i)
		if !c.Has(path + ".group") {
			c.mistake(path+".group", `is missing, and the API server requires it; for a Service or a Secret write ""`)
		}
		c.require(path+".kind", to.Kind != "")
	}
}

func (c *converter) validateRoute(route *gatewayview.Route) {
	for i, parent := range route.Parents {
		c.require(fmt.Sprintf("spec.parentRefs[%d].name", i), parent.Name != "")
	}
	c.require("spec.hostnames", route.Kind != gatewayview.TLSRoute || len(route.Hostnames) > 0)
	c.require("spec.rules", len(route.Rules) > 0)
	c.atMost("spec.rules", len(route.Rules), 1)
	for i, backends := range route.Rules {
		list := fmt.Sprintf("spec.rules[%d].backendRefs", i)
		c.require(list, len(backends) > 0)
		c.atMost(list, len(backends), maxBackends)
		for j, backend := range backends {
			path := fmt.Sprintf("%s[%d]", list, j)
			_, isService := route.ServiceOf(backend)
			c.require(path+".name", backend.Name != "")
			c.require(path+".port", backend.Port != nil || !isService)
			c.portNumber(path+".port", ptr.Deref(backend.Port, 1))
			if weight := ptr.Deref(backend.Weight, 1); weight < 0 || weight > maxWeight {
				c.mistake(path+".weight", "must be from 0 to %d, not %d", maxWeight, weight)
			}
		}
	}
}
