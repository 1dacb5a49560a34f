package gateways_test

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestAGateWaitsForEachGatewayThatLeadsToItsService(t *testing.T) {
	run(t, func(r *rig.Rig) {
		web := r.Backend("web", nil)
		g := edge(rig.Infrastructure("alicloud-ccm.io/paused", "true"))
		route := rig.Put(r, rig.TCPRoute("main", rig.On(g, 80), rig.To("web", 1)))
		rig.Put(r, g)
		first, second := r.GatedPod("node-1", "10.1.0.1"), r.GatedPod("node-2", "10.1.0.2")
		r.SetEndpoints(web, first, second)
		r.Rest()
		if gate := r.GateOf(first); gate.Status != v1.ConditionFalse || !rig.Mentions(gate.Message, "Gateway default/edge", "is paused") {
			r.T.Fatalf("the gate is %+v while the Gateway is paused", gate)
		}

		edit(r, g, rig.Infrastructure())
		r.Rest()
		r.Equal("the gate", r.GateOf(first).Reason, "ServerRegistered")

		edit(r, g, rig.Infrastructure("alicloud-ccm.io/paused", "true"))
		third := r.GatedPod("node-2", "10.1.0.3")
		r.SetEndpoints(web, first, second, third)
		r.Rest()
		r.Equal("the gate of a pod that cannot be registered", r.GateOf(third).Status, v1.ConditionFalse)
		r.Drop(route)
		r.Rest()
		r.Equal("that gate without the route", r.GateOf(third).Reason, "NoLoadBalancer")
	})
}

func TestTheGateOfAnIdleBackendOpens(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("blue", r.PodsOn("node-1"))
		web := r.Backend("web", nil)
		serve(r, edge(), rig.To("blue", 1), rig.To("web", 0))
		pod := r.GatedPod("node-2", "10.1.0.9")
		r.SetEndpoints(web, pod)
		r.Rest()
		r.Equal("the gate", r.GateOf(pod).Status, v1.ConditionTrue)
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.9": 0})
	})
}

func TestACompanionOpensTheGateOfARouteThatWentBeforeItsPodWasReady(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.StartWith(func(s *rig.Settings) { s.Companion = true })
		r.Backend("web", nil)
		r.Drop(serve(r, edge(), rig.To("web", 1)))
		pod := r.GatedPod("node-1", "10.1.0.1")
		r.Rest()
		r.Equal("the gate", r.GateOf(pod).Reason, "NoLoadBalancer")
	})
}

func TestNoGateWaitsForAGatewayThatAMistakeKeepsFromBeingMade(t *testing.T) {
	run(t, func(r *rig.Rig) {
		web := r.Backend("web", nil)
		g := rig.Put(r, edge(rig.Infrastructure(prefix+"address-type", "private")))
		rig.Put(r, rig.TCPRoute("main", rig.On(g, 80), rig.To("web", 1)))
		pod := r.GatedPod("node-1", "10.1.0.1")
		r.SetEndpoints(web, pod)
		r.Rest()
		r.Equal("the gate", r.GateOf(pod).Reason, "NoLoadBalancer")
	})
}
