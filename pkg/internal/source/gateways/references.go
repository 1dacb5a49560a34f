package gateways

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file follows the references of listeners to Secrets, and those of routes to Services.

// Backends knows Services and their pods. What it returns is only read.
type Backends interface {
	// Service returns nil for one that does not exist.
	Service(name cache.ObjectName) *v1.Service
	SlicesOf(service *v1.Service) []*discoveryv1.EndpointSlice
}

// Certificates reads TLS Secrets.
type Certificates interface {
	KeyPair(namespace, name string) (*model.KeyPair, error)
}

// permits reports whether objects of a kind in a namespace may refer to a Service or a Secret.
func permits(objects *gatewayview.Objects, fromKind, fromNamespace, toKind string, to cache.ObjectName) bool {
	isFrom := func(from gatewayv1.ReferenceGrantFrom) bool {
		return from.Group == gatewayv1.GroupName && string(from.Kind) == fromKind && string(from.Namespace) == fromNamespace
	}
	isTo := func(stated gatewayv1.ReferenceGrantTo) bool {
		return stated.Group == "" && string(stated.Kind) == toKind && (stated.Name == nil || string(*stated.Name) == to.Name)
	}
	return fromNamespace == to.Namespace || slices.ContainsFunc(objects.Grants(to.Namespace), func(grant *gatewayv1.ReferenceGrant) bool {
		return slices.ContainsFunc(grant.Spec.From, isFrom) && slices.ContainsFunc(grant.Spec.To, isTo)
	})
}

// secretsOf names what a listener's certificateRefs point to, each once.
func secretsOf(l *Listener, namespace string) (names []cache.ObjectName) {
	if !l.endsTLS() {
		return nil
	}
	for _, ref := range l.TLS.CertificateRefs {
		name := cache.NewObjectName(string(ptr.Deref(ref.Namespace, gatewayv1.Namespace(namespace))), string(ref.Name))
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// Secrets lists those that the listeners of a stand-in's Gateway name, whether or not they may.
func Secrets(standIn *v1.Service) (names []cache.ObjectName) {
	for _, l := range listenersOf(originOf(standIn).Spec) {
		names = append(names, secretsOf(l, standIn.Namespace)...)
	}
	return names
}

// checkCertificateRefs closes a listener that has no right to a certificate. A grant that ends must end its use too.
func (r *Resolution) checkCertificateRefs(l *Listener) {
	if !l.endsTLS() {
		return
	}
	verdict := holds(gatewayv1.ListenerReasonResolvedRefs, "")
	for _, ref := range l.TLS.CertificateRefs {
		if ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Secret") != "Secret" {
			verdict = verdict.and(fails(gatewayv1.ListenerReasonInvalidCertificateRef, "its certificateRef %s is no Secret", ref.Name))
		}
	}
	for _, name := range secretsOf(l, r.Gateway.Namespace) {
		if verdict.Holds && !permits(r.objects, standin.Kind, r.Gateway.Namespace, "Secret", name) {
			verdict = fails(gatewayv1.ListenerReasonRefNotPermitted,
				"no ReferenceGrant in %s lets Gateways of %s use the Secret %s", name.Namespace, r.Gateway.Namespace, name.Name)
		}
	}
	l.closed = verdict.Message
	l.ResolvedRefs = verdict.and(l.ResolvedRefs)
}

// CheckCertificates adds what is wrong in the Secrets that the listeners may use.
func (r *Resolution) CheckCertificates(certificates Certificates) {
	for _, l := range r.Listeners {
		if l.closed != "" {
			continue
		}
		for _, name := range secretsOf(l, r.Gateway.Namespace) {
			if _, err := certificates.KeyPair(name.Namespace, name.Name); err != nil {
				l.ResolvedRefs = l.ResolvedRefs.and(fails(gatewayv1.ListenerReasonInvalidCertificateRef, "%v", err))
			}
		}
	}
}

// ResolvedRefs is the verdict on the backends of a route.
func (r *Resolution) ResolvedRefs(route *gatewayview.Route, backends Backends) Verdict {
	verdict := holds(gatewayv1.RouteReasonResolvedRefs, "")
	targets, invalid := r.targetsOf(route, backends)
	for _, failure := range invalid {
		verdict = verdict.and(failure)
	}
	if len(invalid) > 0 && slices.ContainsFunc(targets, func(t standin.Target) bool { return t.Weight > 0 }) {
		verdict.Message += "; an NLB cannot refuse a share of the connections, so the other backends get it"
	}
	return verdict
}

func (r *Resolution) targetsOf(route *gatewayview.Route, backends Backends) (targets []standin.Target, invalid []Verdict) {
	for _, ref := range slices.Concat(route.Rules...) {
		target, verdict := r.targetOf(route, ref, backends)
		if verdict.Holds {
			targets = append(targets, target)
		} else {
			invalid = append(invalid, verdict)
		}
	}
	return targets, invalid
}

func (r *Resolution) targetOf(route *gatewayview.Route, ref gatewayv1.BackendRef, backends Backends) (standin.Target, Verdict) {
	refuse := func(reason gatewayv1.RouteConditionReason, format string, args ...any) (standin.Target, Verdict) {
		return standin.Target{}, fails(reason, format, args...)
	}
	name, isService := route.ServiceOf(ref)
	if !isService {
		return refuse(gatewayv1.RouteReasonInvalidKind, "the backend %s is no Service, and an NLB takes nothing else", name)
	}
	if !permits(r.objects, route.Kind, route.Namespace, "Service", name) {
		return refuse(gatewayv1.RouteReasonRefNotPermitted,
			"no ReferenceGrant in %s lets %ss of %s use Service %s", name.Namespace, route.Kind, route.Namespace, name)
	}
	var service *v1.Service
	if !standin.IsName(name) {
		service = backends.Service(name)
	}
	if service == nil {
		return refuse(gatewayv1.RouteReasonBackendNotFound, "Service %s does not exist", name)
	}
	if service.Spec.Type == v1.ServiceTypeExternalName {
		return refuse(gatewayv1.RouteReasonInvalidKind, "Service %s is of the type ExternalName, and an NLB cannot forward to a name", name)
	}
	protocol, number := v1.ProtocolTCP, ptr.Deref(ref.Port, 0)
	if route.Kind == gatewayview.UDPRoute {
		protocol = v1.ProtocolUDP
	}
	for _, port := range service.Spec.Ports {
		if services.PortOf(port.Protocol, port.Port) == services.PortOf(protocol, number) {
			target := standin.Target{Service: service, Port: services.WithDefaults(port), Slices: backends.SlicesOf(service),
				Weight: int(ptr.Deref(ref.Weight, 1))}
			return target, holds(gatewayv1.RouteReasonResolvedRefs, "")
		}
	}
	if slices.ContainsFunc(service.Spec.Ports, func(port v1.ServicePort) bool { return port.Port == number }) {
		return refuse(gatewayv1.RouteReasonUnsupportedProtocol, "the port %d of Service %s is not for %s", number, name, protocol)
	}
	return refuse(gatewayv1.RouteReasonBackendNotFound, "Service %s has no port %d; name one of its ports, not a target port", name, number)
}

// Routing says where each port of the stand-in leads.
func (r *Resolution) Routing(backends Backends) standin.Routing {
	routing := standin.Routing{Ports: map[model.Port]standin.Port{}, Problems: r.origin.Problems}
	for _, address := range r.origin.Spec.Addresses {
		if address.Value != "" && ptr.Deref(address.Type, gatewayv1.IPAddressType) == gatewayv1.IPAddressType {
			routing.Addresses = append(routing.Addresses, address.Value)
		}
	}
	for _, l := range r.Listeners {
		if !l.Accepted.Holds {
			continue
		}
		port := standin.Port{Listener: string(l.Name), Secrets: secretsOf(l, r.Gateway.Namespace), Closed: l.closed}
		if len(l.Routes) > 0 && l.closed == "" {
			targets, invalid := r.targetsOf(l.Routes[0], backends)
			port.Route, port.Targets = l.Routes[0].String(), targets
			for _, failure := range invalid {
				port.Invalid = append(port.Invalid, failure.Message)
			}
		}
		routing.Ports[l.ServedPort()] = port
	}
	return routing
}
