package gateways_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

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

func TestAServiceOfTheSameNameHasResourcesOfItsOwn(t *testing.T) {
	run(t, func(r *rig.Rig) {
		service := r.Serve("edge", rig.ENI)
		g := edge()
		serve(r, g, rig.To("edge", 1))
		groups := rig.Groups(r.Cloud.Snapshot())
		r.Equal("the groups", len(groups), 2)

		r.Drop(g)
		r.Rest()
		r.Equal("the groups that are left", len(rig.Groups(r.Cloud.Snapshot())), 1)
		r.ExpectNoWrite(r.Audit)
		r.ExpectTrue(service, rig.Ready)
	})
}

func TestNoServiceGetsIntoAGatewaysNLB(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		serve(r, edge(), rig.To("web", 1))
		nlb, group := r.Cloud.Snapshot().NLBs[0].ID, r.GroupBehind(80).ID
		own := r.MakeBalancer()
		r.OutlastLag()
		for name, annotations := range map[string][]string{
			"reuses": {"id", nlb}, "reclaims": {"alicloud-ccm.io/reclaim", nlb}, "joins": {"id", own, "vgroup-port", group + ":80"},
		} {
			service := r.Create(rig.Service(rig.NLB, name, rig.Annotate(annotations...)))
			r.Rest()
			r.ExpectFalse(service, rig.Ready, "")
		}
		r.ExpectServing(80, "10.1.0.1")
	})
}

func TestALongNameWithDotsIsKnownAgain(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		g := rig.Gateway(strings.Repeat("a.b-", 60)+"z", rig.Listen(tcp, 80))
		rig.Infrastructure(ranges, insider+"/32")(g)
		serve(r, g, rig.To("web", 1))
		r.ExpectServing(80, "10.1.0.1")
		r.ExpectNoWrite(r.Start)
		r.Drop(g)
		r.Rest()
		r.ExpectNothingLeft()
	})
}

func TestAMissingClassKeepsTheNLBAndAnotherControllersEndsIt(t *testing.T) {
	run(t, func(r *rig.Rig) {
		web, g := r.Backend("web", r.PodsOn("node-1")), edge()
		route := serve(r, g, rig.To("web", 1))

		edit(r, g, func(g *gatewayv1.Gateway) { g.Spec.GatewayClassName = "other" })
		r.SetEndpoints(web, r.PodsOn("node-2")...)
		r.ExpectServing(80, "10.1.0.2")
		r.ExpectCondition(conditionsOf(r, g), rig.SettingsEffective, false, "NoEffect", "no GatewayClass other")

		other := rig.Class("other")
		other.Spec.ControllerName = "example.com/other"
		rig.Put(r, other)
		r.Rest()
		r.ExpectNothingLeft()
		g = rig.Latest(r, g)
		r.Equal("what is left on the Gateway", len(g.Finalizers)+len(g.Labels)+len(g.Annotations)+len(g.Status.Conditions), 0)
		r.Equal("its addresses", len(g.Status.Addresses), 0)
		r.Equal("the route's parents", len(rig.Latest(r, route).Status.Parents), 0)
		r.Equal("the other class's conditions", len(rig.Latest(r, other).Status.Conditions), 0)
	})
}

func TestAReplaceLosesNothing(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		g := edge()
		serve(r, g, rig.To("web", 1))
		before := rig.Latest(r, g)
		r.ExpectNoWrite(func() {
			rig.ChangeMetadata(r, g, func(g *gatewayv1.Gateway) { g.Labels, g.Annotations, g.Finalizers = nil, nil, nil })
			r.Rest()
		})
		g = rig.Latest(r, g)
		r.Equal("the marks", []any{g.Labels, g.Annotations, g.Finalizers}, []any{before.Labels, before.Annotations, before.Finalizers})
	})
}

func TestDriftIsRepairedUnlessTheGatewayIsPaused(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		g := edge()
		serve(r, g, rig.To("web", 1))
		rig.ChangeMetadata(r, g, func(g *gatewayv1.Gateway) { g.Annotations["alicloud-ccm.io/paused"] = "true" })
		r.StopListener(r.Listener(80))
		r.OutlastLag()
		r.ExpectNoWrite(r.Audit)
		r.ExpectCondition(conditionsOf(r, g), rig.InSync, false, "Paused", "for this Gateway")
		r.Equal("the metric", r.Metric("ccm_service_condition_failing", "service=gateway/edge", "reason=Paused"), 1.0)

		rig.ChangeMetadata(r, g, func(g *gatewayv1.Gateway) { delete(g.Annotations, "alicloud-ccm.io/paused") })
		r.Rest()
		r.ExpectOpen(insider, 80)
		r.Equal("the events", len(r.EventsOf("default/gateway/edge", "DriftRepaired")), 1)
	})
}

func TestConditionsOfOthersStay(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("web", r.PodsOn("node-1"))
		g := edge()
		for _, name := range []string{"example.com/A", "example.com/B", "example.com/C"} {
			g.Status.Conditions = append(g.Status.Conditions, metav1.Condition{Type: name, Status: metav1.ConditionTrue})
		}
		serve(r, g, rig.To("web", 1))
		conditions := conditionsOf(r, g)
		r.Equal("the conditions, of which the schema allows eight", len(conditions), 8)
		r.ExpectCondition(conditions, "example.com/C", true, "")
		writes := r.GatewayWrites("gateways")
		r.AuditAndRest()
		r.Equal("the writes of an audit", r.GatewayWrites("gateways"), writes)
	})
}
