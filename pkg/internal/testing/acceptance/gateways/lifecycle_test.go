package gateways_test

import (
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const (
	tcp = gatewayv1.TCPProtocolType
	udp = gatewayv1.UDPProtocolType
	tls = gatewayv1.TLSProtocolType
)

func run(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Run(t, rig.NLB, rig.Options{Nodes: 2, Gateways: true, Readiness: true}, test)
}

func TestAGatewayGetsAnNLBAndGivesItBack(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1", "node-2"))
		r.IssueSecret(24 * time.Hour)
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(udp, 53), rig.Listen(tls, 443, "web-tls"))
		route := rig.Put(r, rig.TCPRoute("web", rig.On(g, 80), rig.To("web", 1)))
		rig.Put(r, rig.UDPRoute("web", rig.On(g, 53), rig.To("web", 1)))
		rig.Put(r, rig.TLSRoute("web", "example.com", rig.On(g, 443), rig.To("web", 1)))
		r.Open(g)
		r.Rest()

		g = rig.Latest(r, g)
		for _, port := range []int{80, 53, 443} {
			r.ExpectServing(port, "10.1.0.1", "10.1.0.2")
		}
		for _, name := range []string{"Accepted", "Programmed", rig.SettingsEffective, rig.BackendsSynced, rig.InSync, rig.Serving} {
			r.ExpectCondition(g.Status.Conditions, name, true, "")
		}
		for _, listener := range g.Status.Listeners {
			r.Equal("the routes of "+string(listener.Name), listener.AttachedRoutes, int32(1))
			r.ExpectCondition(listener.Conditions, "Programmed", true, "Programmed")
		}
		nlb := r.Cloud.Snapshot().NLBs[0]
		r.Equal("the addresses", g.Status.Addresses, []gatewayv1.GatewayStatusAddress{{Type: new(gatewayv1.HostnameAddressType), Value: nlb.DNSName}})
		r.Equal("the finalizers", g.Finalizers, []string{"alicloud-ccm.io/gateway"})
		r.Equal("the group", r.GroupBehind(80).Name, "k8s.80.TCP.gateway_edge.default."+rig.ClusterID)
		r.ExpectCondition(rig.Latest(r, route).Status.Parents[0].Conditions, "Accepted", true, "Accepted")

		writes := r.GatewayWrites("gateways")
		r.ExpectNoWrite(func() {
			r.Audit()
			r.Start()
			r.Rest()
		})
		r.Equal("the writes of an audit and a restart", r.GatewayWrites("gateways"), writes)

		r.Drop(g)
		r.Eventually("the Gateway to go", func() bool { return !r.Exists(g) })
		r.Rest()
		r.ExpectNothingLeft()
		r.Equal("the route's parents", len(rig.Latest(r, route).Status.Parents), 0)
		r.Equal("the class's finalizers", len(rig.Latest(r, rig.Class(rig.ClassName)).Finalizers), 0)
	})
}
