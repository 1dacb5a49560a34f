package gateways

import (
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file judges listeners by the Gateway's spec alone.

// Listener is one of a Gateway's, with what is known of it.
type Listener struct {
	gatewayv1.Listener
	// Only a listener that is accepted gets a port on the NLB. Distinct fails while it conflicts with another.
	Accepted, Distinct, ResolvedRefs Verdict
	// kind is that of the routes which it takes. It is empty if it takes none.
	kind string

	// Resolve fills in the rest.

	// Routes are those that are attached, the oldest first. That one gets the traffic.
	Routes []*gatewayview.Route
	// closed says why the port must not be open although the listener is accepted.
	closed string
}

// ServedPort is the listener's port as clients reach it.
func (l *Listener) ServedPort() model.Port {
	if l.Protocol == gatewayv1.UDPProtocolType {
		return model.Port{Protocol: setting.UDP, Number: l.Port}
	}
	return model.Port{Protocol: setting.TCP, Number: l.Port}
}

func (l *Listener) endsTLS() bool {
	return l.Protocol == gatewayv1.TLSProtocolType && l.TLS != nil &&
		ptr.Deref(l.TLS.Mode, gatewayv1.TLSModeTerminate) == gatewayv1.TLSModeTerminate
}

func routeKind(protocol gatewayv1.ProtocolType) string {
	switch protocol {
	case gatewayv1.TCPProtocolType:
		return gatewayview.TCPRoute
	case gatewayv1.UDPProtocolType:
		return gatewayview.UDPRoute
	case gatewayv1.TLSProtocolType:
		return gatewayview.TLSRoute
	default:
		return ""
	}
}

func listenersOf(spec gatewayv1.GatewaySpec) []*Listener {
	listeners := make([]*Listener, len(spec.Listeners))
	for i, stated := range spec.Listeners {
		listeners[i] = &Listener{Listener: stated, kind: routeKind(stated.Protocol),
			Accepted:     holds(gatewayv1.ListenerReasonAccepted, ""),
			Distinct:     holds(gatewayv1.ListenerReasonNoConflicts, ""),
			ResolvedRefs: holds(gatewayv1.ListenerReasonResolvedRefs, "")}
	}
	for _, l := range listeners {
		l.checkProtocol(spec)
		l.checkPort(listeners)
		l.checkKinds()
	}
	return listeners
}

func (l *Listener) checkProtocol(spec gatewayv1.GatewaySpec) {
	switch {
	case routeKind(l.Protocol) == "":
		l.Accepted = fails(gatewayv1.ListenerReasonUnsupportedProtocol,
			"an NLB does not speak %s; use TCP, UDP or TLS, and leave HTTP to the backends", l.Protocol)
	case l.endsTLS() && asksForClientCertificates(spec, l.Port):
		l.Accepted = fails(gatewayv1.ListenerReasonUnsupportedValue,
			"an NLB takes the authority of clients' certificates by its id, not from spec.tls.frontend; remove that, and set %s and %s",
			annotation.OfPort(l.Port, setting.CACert), annotation.OfPort(l.Port, setting.CACertID))
	}
}

func asksForClientCertificates(spec gatewayv1.GatewaySpec, port gatewayv1.PortNumber) bool {
	if spec.TLS == nil || spec.TLS.Frontend == nil {
		return false
	}
	for _, own := range spec.TLS.Frontend.PerPort {
		if own.Port == port {
			return own.TLS.Validation != nil
		}
	}
	return spec.TLS.Frontend.Default.Validation != nil
}

// checkPort refuses all listeners that share a port, as the Gateway API lets none of them win.
func (l *Listener) checkPort(all []*Listener) {
	others := lists.Only(all, func(other *Listener) bool { return other != l && other.ServedPort() == l.ServedPort() })
	if len(others) == 0 || routeKind(l.Protocol) == "" {
		return
	}
	differs := func(other *Listener) bool { return other.Protocol != l.Protocol || other.endsTLS() != l.endsTLS() }
	sameHost := func(other *Listener) bool { return ptr.Equal(other.Hostname, l.Hostname) }
	const shares = "shares the port %s with the listener %s, and "
	switch port := l.ServedPort(); {
	case slices.ContainsFunc(others, differs):
		other := others[slices.IndexFunc(others, differs)]
		l.Distinct = fails(gatewayv1.ListenerReasonProtocolConflict, shares+"a port has one protocol and one TLS mode", port, other.Name)
		l.Accepted = l.Distinct
	case slices.ContainsFunc(others, sameHost):
		l.Distinct = fails(gatewayv1.ListenerReasonHostnameConflict, shares+"nothing tells the two apart", port, others[0].Name)
		l.Accepted = l.Distinct
	default:
		l.Accepted = fails(gatewayv1.ListenerReasonUnsupportedValue,
			shares+"an NLB cannot route by server name; give each a port of its own, or make one listener of them", port, others[0].Name)
	}
}

func (l *Listener) checkKinds() {
	if l.AllowedRoutes == nil || len(l.AllowedRoutes.Kinds) == 0 {
		return
	}
	suited := l.kind
	l.kind = ""
	for _, stated := range l.AllowedRoutes.Kinds {
		if ptr.Deref(stated.Group, gatewayv1.GroupName) == gatewayv1.GroupName && string(stated.Kind) == suited {
			l.kind = suited
			continue
		}
		l.ResolvedRefs = l.ResolvedRefs.and(fails(gatewayv1.ListenerReasonInvalidRouteKinds,
			"allowedRoutes.kinds: a %s listener of an NLB takes no %s", l.Protocol, stated.Kind))
	}
}

func isAccepted(l *Listener) bool { return l.Accepted.Holds }
