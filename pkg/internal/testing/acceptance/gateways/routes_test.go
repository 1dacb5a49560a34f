package gateways_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestTheOldestRouteHasTheListenerUntilItGoes(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("shop/web", r.PodsOn("node-1"))
		r.Backend("chat/web", r.PodsOn("node-2"))
		g := edge()
		older := rig.Put(r, rig.TCPRoute("shop/z", rig.On(g, 80), rig.To("shop/web", 1)))
		r.Open(g)
		younger := rig.Put(r, rig.TCPRoute("chat/a", rig.On(g, 80), rig.To("chat/web", 1)))
		r.Rest()
		r.ExpectServing(80, "10.1.0.1")
		r.Equal("the attached routes", listenerOf(r, g, "tcp-80").AttachedRoutes, int32(2))
		r.ExpectCondition(verdictsOn(r, younger), "Accepted", true, "Accepted", "no traffic", "TCPRoute shop/z")

		r.Drop(older)
		r.Rest()
		r.ExpectServing(80, "10.1.0.2")
		r.Drop(younger)
		r.Rest()
		r.ExpectWeights(80, map[string]int{})
		r.ExpectCondition(conditionsOf(r, g), rig.Serving, false, "NoEndpoints", "no route")
	})
}

func TestAccessEndsWithItsGrantOrItsLabel(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("data/db", r.PodsOn("node-1"))
		r.SetNamespace("shop", map[string]string{"edge": "yes"})
		g := edge(rig.Infrastructure(rig.DriftPolicy, "report"))
		g.Spec.Listeners[0].AllowedRoutes.Namespaces = &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromSelector),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"edge": "yes"}}}
		route := rig.Put(r, rig.TCPRoute("shop/db", rig.On(g, 80), rig.To("data/db", 1)))
		rig.Put(r, rig.Grant("data/wrong-kind", "UDPRoute", "shop", "Service"))
		r.Open(g)
		r.ExpectServing(80)
		r.ExpectCondition(verdictsOn(r, route), "ResolvedRefs", false, "RefNotPermitted")

		grant := rig.Put(r, rig.Grant("data/shop", "TCPRoute", "shop", "Service"))
		r.ExpectServing(80, "10.1.0.1")
		r.Drop(grant)
		r.ExpectServing(80)

		rig.Put(r, grant)
		r.ExpectServing(80, "10.1.0.1")
		r.SetNamespace("shop", nil)
		r.ExpectServing(80)
		r.ExpectCondition(verdictsOn(r, route), "Accepted", false, "NotAllowedByListeners", "the namespace shop")
	})
}

func TestWhatNeedsServerNamesIsRefused(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		g := r.Open(rig.Gateway("edge", rig.Listen(tls, 443)))
		rig.Put(r, rig.TLSRoute("wide", "*.example.com", rig.On(g, 443), rig.To("web", 1)))
		r.Wait(time.Second)
		same := rig.Put(r, rig.TLSRoute("same", "*.example.com", rig.On(g, 443), rig.To("web", 1)))
		narrow := rig.Put(r, rig.TLSRoute("narrow", "shop.example.com", rig.On(g, 443), rig.To("web", 1)))
		r.ExpectCondition(verdictsOn(r, same), "Accepted", true, "Accepted", "no traffic")
		r.ExpectCondition(verdictsOn(r, narrow), "Accepted", false, "UnsupportedValue", "server name", "shop.example.com")

		edit(r, g, func(g *gatewayv1.Gateway) {
			for _, name := range []string{"a", "b"} {
				listener := rig.Listen(tls, 8443)
				listener.Name, listener.Hostname = gatewayv1.SectionName(name), new(gatewayv1.Hostname(name+".example.com"))
				g.Spec.Listeners = append(g.Spec.Listeners, listener)
			}
			g.Spec.Listeners = append(g.Spec.Listeners, rig.Listen(gatewayv1.HTTPProtocolType, 80), rig.Listen(tcp, 90), rig.Listen(tls, 90))
		})
		r.ExpectOpen(insider, 443)
		r.ExpectCondition(listenerOf(r, g, "a").Conditions, "Accepted", false, "UnsupportedValue", "server name")
		r.ExpectCondition(listenerOf(r, g, "http-80").Conditions, "Accepted", false, "UnsupportedProtocol")
		r.ExpectCondition(listenerOf(r, g, "tcp-90").Conditions, "Conflicted", true, "ProtocolConflict")
		r.ExpectCondition(conditionsOf(r, g), "Accepted", true, "ListenersNotValid", "a, b, http-80, tcp-90, tls-90")
	})
}

func TestEachInvalidBackendIsNamed(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		wrongPort, wrongKind := rig.To("web", 1), rig.To("bucket", 1)
		wrongPort.Port, wrongKind.Kind = new(int32(rig.PodPort)), new(gatewayv1.Kind("Bucket"))
		route := serve(r, edge(), rig.To("web", 1), rig.To("late", 1), wrongPort, wrongKind, rig.To("default/gateway/edge", 1))
		r.ExpectServing(80, "10.1.0.1")
		r.ExpectCondition(verdictsOn(r, route), "ResolvedRefs", false, "BackendNotFound", "Service default/late does not exist",
			"not a target port", "default/bucket is no Service", "default/gateway/edge does not exist", "the other backends get it")

		r.Backend("late", r.PodsOn("node-2"))
		r.ExpectServing(80, "10.1.0.1", "10.1.0.2")
	})
}
