package gateways_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These tests keep the namespaces that share a Gateway apart.

// behindNodePort creates a Service whose one pod, on node-1, has no address of the VPC.
func behindNodePort(r *rig.Rig, name string) {
	pods := r.PodsOn("node-1")
	pods[0].Addresses = []string{"172.20.0.5"}
	r.Backend(name, pods, nodePort, rig.Local)
}

func TestABackendWithoutAGrantCarriesNothingForItsSuccessor(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("data/db", r.PodsOn("node-1"))
		r.Backend("green", r.PodsOn("node-2"))
		grant := rig.Put(r, rig.Grant("data/default", "TCPRoute", "default", "Service"))
		route := serve(r, edge(), rig.To("data/db", 1))
		reroute(r, route, rig.To("green", 1))
		r.ExpectServing(80, "10.1.0.1", "10.1.0.2")
		r.Drop(grant)
		r.ExpectServing(80, "10.1.0.2")
	})
}

func TestAPortThatGoesToAnotherNamespaceLeavesTheOldOneAtOnce(t *testing.T) {
	for name, viaNodes := range map[string]bool{"pods": false, "node ports": true} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig.Rig) {
				if viaNodes {
					behindNodePort(r, "shop/web")
				} else {
					r.Backend("shop/web", r.PodsOn("node-1"))
				}
				r.Backend("chat/web", r.PodsOn("node-2"))
				// The old Service stays a backend of another port.
				g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tcp, 81))
				rig.Put(r, rig.TCPRoute("shop/other", rig.On(g, 81), rig.To("shop/web", 1)))
				older := rig.Put(r, rig.TCPRoute("shop/web", rig.On(g, 80), rig.To("shop/web", 1)))
				r.Open(g)
				rig.Put(r, rig.TCPRoute("chat/web", rig.On(g, 80), rig.To("chat/web", 1)))
				r.Rest()

				r.Drop(older)
				r.ExpectServing(80, "10.1.0.2")
			})
		})
	}
}

func TestAnAddressThatGoesToAnotherNamespaceLeavesItsGroup(t *testing.T) {
	run(t, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-2")
		shop, chat := r.Backend("web", pods[:1]), r.Backend("chat/web", nil)
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tcp, 81))
		rig.Put(r, rig.TCPRoute("chat/web", rig.On(g, 81), rig.To("chat/web", 1)))
		serve(r, g, rig.To("web", 1))

		r.Stop()
		heir := pods[0]
		heir.TargetRef = &v1.ObjectReference{Kind: "Pod", Name: "heir", UID: "heir"}
		r.SetEndpoints(shop, pods[1])
		r.SetEndpoints(chat, heir)
		r.Start()
		r.Wait(2 * time.Second)
		r.ExpectServing(80, "10.1.0.2")
	})
}

func TestAPlainListenerNeverLeadsToTheBackendsOfOneThatIsToEndTLS(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		r.Backend("shop/web", r.PodsOn("node-2"))
		g := edge()
		serve(r, g, rig.To("web", 1))
		rig.Put(r, rig.TLSRoute("shop/web", "shop.example.com", rig.On(g, 80), rig.To("shop/web", 1)))
		r.Never("plain TCP led to the shop", func(s sim.Snapshot) bool {
			isShop := func(b sim.Backend) bool { return b.IP == "10.1.0.2" }
			return rig.ListenerOn(s, 80).Protocol == "TCP" && slices.ContainsFunc(rig.GroupBehind(s, 80).Backends, isShop)
		})

		edit(r, g, func(g *gatewayv1.Gateway) { g.Spec.Listeners[0] = rig.Listen(tls, 80, "late") })
		r.ExpectServing(80)
		issue(r, "default", "late")
		r.AwaitProgrammed(g)
		r.ExpectServing(80, "10.1.0.2")
	})
}

func TestRangesThatMayNotBeReadHoldUpNoOtherRoute(t *testing.T) {
	run(t, func(r *rig.Rig) {
		behindNodePort(r, "chat/web")
		pods := r.PodsOn("node-1", "node-2")
		web := r.Backend("web", pods)
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tcp, 81))
		rig.Put(r, rig.TCPRoute("chat/web", rig.On(g, 81), rig.To("chat/web", 1)))
		serve(r, g, rig.To("web", 1))

		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeVpcAttribute"}, Code: "Forbidden.RAM"})
		r.Restart()
		r.SetEndpoints(web, pods[0])
		r.Wait(5 * time.Minute)
		r.ExpectServing(80, "10.1.0.2")
		r.ExpectServing(81, "node-1")
		r.ExpectCondition(conditionsOf(r, g), rig.BackendsSynced, false, "", "vpc:DescribeVpcAttribute")
	})
}

func TestTheEndOfAGrantClosesAPortBesideItsUDPTwinDespiteAMistake(t *testing.T) {
	run(t, func(r *rig.Rig) {
		issue(r, "shop", "tls")
		grant := rig.Put(r, rig.Grant("shop/edge", "Gateway", "default", "Secret"))
		g := r.Open(rig.Gateway("edge", rig.Listen(udp, 443), rig.Listen(tls, 443, "shop/tls")))
		edit(r, g, rig.Infrastructure(prefix+"id", "nlb-1"))

		r.Drop(grant)
		r.Rest()
		var protocols []string
		for _, listener := range rig.Listeners(r.Cloud.Snapshot()) {
			protocols = append(protocols, listener.Protocol)
		}
		r.Equal("the listeners", protocols, []string{"UDP"})
	})
}

func TestSourceRangesOfOneListenerAreNeverIgnored(t *testing.T) {
	run(t, func(r *rig.Rig) {
		listener := rig.Listen(tls, 443)
		listener.TLS.Options = map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{ranges: insider + "/32"}
		g := rig.Put(r, rig.Gateway("edge", listener))
		r.Rest()
		r.ExpectOpen(outsider)
		r.ExpectCondition(conditionsOf(r, g), "Programmed", false, "Invalid", "tls.options", "spec.infrastructure.annotations")
	})
}
