package gateway

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestListenersOfOtherProtocolsAreRefused(t *testing.T) {
	w, pod := start(t)
	refused := func(name gatewayv1.SectionName) listenerStatus {
		return listenerStatus{name: name, conditions: []world.Condition{isNot("Accepted", "UnsupportedProtocol"), isNot("Programmed", "")}}
	}
	createCertificate(w, "default", "site")
	https := world.TerminatingListener(443, "site")
	https.Name, https.Protocol = "https-443", gatewayv1.HTTPSProtocolType
	gateway := w.CreateGateway(world.Gateway("edge", world.Listener("HTTP", 80), https, world.Listener("SCTP", 90)))
	w.WaitGatewayCondition(gateway, isNot("Accepted", "ListenersNotValid"))
	waitListeners(w, gateway, refused("http-80"), refused("https-443"), refused("sctp-90"))
	if ordered := w.Cloud.NLBs(); len(ordered) > 0 {
		t.Errorf("a Gateway with nothing to serve got the NLB %s", ordered[0].ID)
	}

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Spec.Listeners = append(g.Spec.Listeners, world.Listener("TCP", 81)) })
	w.ApplyRoute(route(world.TCPRoute, "web", world.Parents(gateway)))
	w.WaitGatewayCondition(gateway, is("Accepted", "ListenersNotValid"))
	w.WaitServedBy(w.GatewayTarget(gateway, 81), pod)

	for _, stray := range []world.Route{
		route(world.TCPRoute, "to-http", world.Parents(gateway, "http-80")),
		route(world.TLSRoute, "to-other-protocols", world.Parents(gateway, "http-80", "https-443", "tcp-81")),
	} {
		w.WaitRouteCondition(w.ApplyRoute(stray), isNot("Accepted", "NotAllowedByListeners"))
	}
	lost := w.ApplyRoute(route(world.TLSRoute, "to-no-listener", world.Parents(gateway, "absent")))
	w.WaitRouteCondition(lost, isNot("Accepted", "NoMatchingParent"))
	waitListeners(w, gateway, refused("http-80"), refused("https-443"), refused("sctp-90"), working("tcp-81", world.TCPRoute, 1))
	waitPorts(w, gateway, 81)
}

func TestListenerKeepsOnlyTheRouteKindsThatSuitIt(t *testing.T) {
	w, pod := start(t)
	allowing := func(port int, kinds ...gatewayv1.Kind) gatewayv1.Listener {
		listener := world.Listener("TCP", port)
		listener.AllowedRoutes = &gatewayv1.AllowedRoutes{}
		for _, kind := range kinds {
			listener.AllowedRoutes.Kinds = append(listener.AllowedRoutes.Kinds, gatewayv1.RouteGroupKind{Kind: kind})
		}
		return listener
	}
	gateway := w.CreateGateway(world.Gateway("edge",
		allowing(80, "PigeonRoute"), allowing(81, world.UDPRoute), allowing(82, "PigeonRoute", world.TCPRoute)))
	w.ApplyRoute(route(world.TCPRoute, "web", world.Parents(gateway)))

	invalid := []world.Condition{isNot("ResolvedRefs", "InvalidRouteKinds")}
	waitListeners(w, gateway,
		listenerStatus{name: "tcp-80", conditions: invalid},
		listenerStatus{name: "tcp-81", conditions: invalid},
		listenerStatus{name: "tcp-82", kinds: []gatewayv1.Kind{world.TCPRoute}, routes: 1, conditions: invalid})
	w.WaitServedBy(w.GatewayTarget(gateway, 82), pod)
	w.WaitRefused(w.GatewayTarget(gateway, 80))
	w.WaitRefused(w.GatewayTarget(gateway, 81))
}

func TestStatusAndTrafficFollowEachChangeOfListeners(t *testing.T) {
	w, pod := start(t)
	trusting := createCertificate(w, "default", "site")
	gateway := w.CreateGateway(world.Gateway("edge", world.Listener("TCP", 80)))
	w.ApplyRoute(route(world.TCPRoute, "plain", world.Parents(gateway)))
	w.ApplyRoute(route(world.TLSRoute, "secure", world.Parents(gateway)))
	waitListeners(w, gateway, working("tcp-80", world.TCPRoute, 1))
	plain, secure := w.GatewayTarget(gateway, 80), w.GatewayTarget(gateway, 443).TLS(trusting)
	w.WaitServedBy(plain, pod)

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) {
		g.Spec.Listeners = append(g.Spec.Listeners, world.TerminatingListener(443, "site"))
	})
	waitListeners(w, gateway, working("tcp-80", world.TCPRoute, 1), working("tls-443", world.TLSRoute, 1))
	w.WaitServedBy(secure, pod)
	w.WaitServedBy(plain, pod)

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Spec.Listeners = slices.Delete(g.Spec.Listeners, 0, 1) })
	waitListeners(w, gateway, working("tls-443", world.TLSRoute, 1))
	waitPorts(w, gateway, 443)
	w.WaitRefused(plain)
	w.WaitServedBy(secure, pod)

	if generation := w.WaitProgrammed(gateway).Generation; generation != 3 {
		t.Errorf("after two changes the generation is %d; want 3", generation)
	}
	w.DeleteGateway(gateway)
	waitCloudEmpty(w)
}

func TestListenersCountTheRoutesThatAttach(t *testing.T) {
	w, pod := start(t)
	invited := map[string]string{"edge": "invited"}
	createNamespace(w, "guest", invited)
	createNamespace(w, "stranger", nil)
	guestPod := deploy(w, "guest/web")

	byLabel, named := world.Listener("TCP", 8080), world.Listener("TLS", 443)
	byLabel.AllowedRoutes = &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{
		From: new(gatewayv1.NamespacesFromSelector), Selector: &metav1.LabelSelector{MatchLabels: invited},
	}}
	named.Hostname = new(gatewayv1.Hostname("other.test"))
	gateway := w.CreateGateway(world.Gateway("edge",
		world.Listener("TCP", 80), world.Listener("TCP", 81), byLabel, named, world.TerminatingListener(8443, "absent")))
	expect := func(onPort80 int32) {
		waitListeners(w, gateway, working("tcp-80", world.TCPRoute, onPort80), working("tcp-81", world.TCPRoute, 0),
			working("tcp-8080", world.TCPRoute, 1), working("tls-443", world.TLSRoute, 0),
			unresolved("tls-8443", "InvalidCertificateRef", 1))
	}

	w.ApplyRoute(route(world.TCPRoute, "first", world.Parents(gateway, "tcp-80")))
	second := w.ApplyRoute(route(world.TCPRoute, "second", world.Parents(gateway, "tcp-80")))
	w.WaitRouteCondition(second, is("Accepted", "Accepted"))
	w.WaitRouteCondition(w.ApplyRoute(route(world.TCPRoute, "guest/web", world.Parents(gateway))), is("Accepted", "Accepted"))
	stranger := w.ApplyRoute(route(world.TCPRoute, "stranger/web", world.Parents(gateway)))
	w.WaitRouteCondition(stranger, isNot("Accepted", "NotAllowedByListeners"))
	misnamed := w.ApplyRoute(route(world.TLSRoute, "misnamed", world.Parents(gateway, "tls-443")))
	w.WaitRouteCondition(misnamed, isNot("Accepted", "NoMatchingListenerHostname"))
	// A route counts even when neither its own references nor its listener's resolve.
	broken := route(world.TLSRoute, "broken", world.Parents(gateway, "tls-8443"))
	broken.Backends = world.To("absent")
	w.WaitRouteCondition(w.ApplyRoute(broken), isNot("ResolvedRefs", "BackendNotFound"))
	expect(2)
	w.WaitServedBy(w.GatewayTarget(gateway, 80), pod)
	w.WaitServedBy(w.GatewayTarget(gateway, 8080), guestPod)

	w.DeleteRoute(second)
	expect(1)
}

func TestRoutingByHostNameIsRefused(t *testing.T) {
	w, pod := start(t)
	deploy(w, "other")
	named := func(name gatewayv1.SectionName, host gatewayv1.Hostname) gatewayv1.Listener {
		listener := world.Listener("TLS", 8443)
		listener.Name, listener.Hostname = name, &host
		return listener
	}
	gateway := w.CreateGateway(world.Gateway("edge", world.Listener("TLS", 443), named("a", "a.test"), named("b", "b.test")))
	unsupported := isNot("Accepted", "UnsupportedValue")
	unsupported.Says = "cannot route by server name"
	refused := func(name gatewayv1.SectionName) listenerStatus {
		return listenerStatus{name: name, conditions: []world.Condition{unsupported, isNot("Programmed", "")}}
	}
	// The first is older, or else wins by its name.
	first := w.ApplyRoute(route(world.TLSRoute, "first", world.Parents(gateway, "tls-443")))
	second := route(world.TLSRoute, "second", world.Parents(gateway, "tls-443"))
	second.Hostnames, second.Backends = []gatewayv1.Hostname{"other.test"}, world.To("other")
	w.WaitRouteCondition(w.ApplyRoute(second), unsupported)
	w.WaitRouteCondition(first, is("Accepted", "Accepted"))
	waitListeners(w, gateway, working("tls-443", world.TLSRoute, 1), refused("a"), refused("b"))
	waitPorts(w, gateway, 443)
	// The NLB does not look into the stream, so plain text shows where it leads.
	w.WaitServedBy(w.GatewayTarget(gateway, 443), pod)
}
