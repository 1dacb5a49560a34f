package gateways_test

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These tests are about idle backends: those that are registered with the weight 0, and so can stand in for no other.

// many names the nodes of so many pods.
func many(count int) []string { return slices.Repeat([]string{"node-1"}, count) }

// endsOfBlue has what a route may keep of the Service blue when its traffic moves.
func endsOfBlue() map[string][]gatewayv1.BackendRef {
	return map[string][]gatewayv1.BackendRef{"dropped": nil, "at weight 0": {rig.To("blue", 0)}}
}

func countServing(r *rig.Rig, port int) int {
	return len(lists.Only(r.GroupBehind(port).Backends, rig.HasWeight))
}

func TestTheLastPodStaysOnASilentNodeBesideIdleOnes(t *testing.T) {
	run(t, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-2")
		blue := r.Backend("blue", pods[:1])
		r.Backend("green", pods[1:])
		serve(r, edge(), rig.To("blue", 1), rig.To("green", 0))

		r.UpdateNode("node-1", func(node *v1.Node) {
			node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionUnknown, LastTransitionTime: metav1.Now()}}
		})
		r.SetEndpoints(blue, rig.Unready(pods[0]))
		r.Wait(5 * time.Minute)
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.2": 0})
	})
}

func TestAnIdleBackendIsNoSuccessor(t *testing.T) {
	rig.Each(t, endsOfBlue(), testIdleSuccessor)
}

func testIdleSuccessor(t *testing.T, old []gatewayv1.BackendRef) {
	run(t, func(r *rig.Rig) {
		r.Backend("blue", r.PodsOn("node-1"))
		r.Backend("idle", r.PodsOn("node-1"))
		r.Backend("green", r.PodsOn("node-2"))
		route := serve(r, edge(rig.Infrastructure(prefix+"health-check-flag", "off")), rig.To("blue", 1), rig.To("idle", 0))

		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Code: "Forbidden.NoPermission"})
		reroute(r, route, append(old, rig.To("green", 1), rig.To("idle", 0))...)
		r.ExpectServing(80, "10.1.0.1")
		r.Cloud.ClearFaults()
		r.Wait(10 * time.Minute)
		r.ExpectServing(80, "10.1.0.3")
	})
}

func TestIdleBackendsGiveWayInTheQuota(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("blue", r.PodsOn(many(150)...))
		r.Backend("green", r.PodsOn(many(150)...))
		pods := r.PodsOn(many(245)...)
		chat := r.Backend("chat/web", pods[:240])
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tcp, 81))
		rig.Put(r, rig.TCPRoute("chat/web", rig.On(g, 81), rig.To("chat/web", 1)))
		route := serve(r, g, rig.To("blue", 1))

		reroute(r, route, rig.To("blue", 1), rig.To("green", 0))
		r.Wait(10 * time.Minute)
		r.Equal("the backends that serve", []int{countServing(r, 80), countServing(r, 81)}, []int{150, 240})

		stop := r.NeverDark(r.Cloud.Snapshot().NLBs[0].ID, 80)
		reroute(r, route, rig.To("blue", 0), rig.To("green", 1))
		r.Wait(10 * time.Minute)
		stop()
		r.Equal("those after the switch", []int{countServing(r, 80), countServing(r, 81)}, []int{150, 240})
		r.Equal("the weight of a blue pod", r.Weights(80)["10.1.0.1"], 0)
		r.Equal("that of a green one", r.Weights(80)["10.1.0.151"], 100)

		r.Audit()
		r.SetEndpoints(chat, pods...)
		r.Rest()
		r.Equal("those once the other port has more", []int{countServing(r, 80), countServing(r, 81)}, []int{150, 245})
	})
}

func TestAnIdleBackendStaysOutWhileTheGroupIgnoresWeights(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("blue", r.PodsOn("node-1"))
		web := r.Backend("web", r.PodsOn("node-2"))
		g := edge(rig.Infrastructure(prefix+"scheduler", "sch"))
		serve(r, g, rig.To("blue", 1), rig.To("web", 0))

		// The group keeps its scheduler while the new one cannot be read.
		edit(r, g, rig.Infrastructure(prefix+"scheduler", "wr"))
		pod := r.GatedPod("node-2", "10.1.0.9")
		r.SetEndpoints(web, pod)
		r.Rest()
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100})
		r.Equal("the gate", r.GateOf(pod).Status, v1.ConditionTrue)

		edit(r, g, rig.Infrastructure(prefix+"scheduler", "wrr"))
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.9": 0})
	})
}

func TestASwitchGoesThroughWhileTheOldBackendsFillTheQuota(t *testing.T) {
	rig.Each(t, endsOfBlue(), testSwitchInAFullQuota)
}

func testSwitchInAFullQuota(t *testing.T, old []gatewayv1.BackendRef) {
	run(t, func(r *rig.Rig) {
		r.Backend("blue", r.PodsOn(many(400)...))
		r.Backend("green", r.PodsOn(many(400)...))
		route := serve(r, edge(), rig.To("blue", 1), rig.To("green", 0))
		r.Equal("the backends that serve", countServing(r, 80), 400)

		r.Never("fewer than half as many backends served", func(s sim.Snapshot) bool {
			return len(lists.Only(rig.GroupBehind(s, 80).Backends, rig.HasWeight)) < 200
		})
		reroute(r, route, append(old, rig.To("green", 1))...)
		r.Wait(3 * time.Minute)
		r.Equal("those after the switch", countServing(r, 80), 400)
		r.Equal("the weights of a blue and a green pod", []int{r.Weights(80)["10.1.0.1"], r.Weights(80)["10.1.2.1"]}, []int{0, 100})
	})
}
