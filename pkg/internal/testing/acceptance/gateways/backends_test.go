package gateways_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func nodePort(s *v1.Service) { s.Spec.Type = v1.ServiceTypeNodePort }

func TestSharesHoldAsPodsComeAndGo(t *testing.T) {
	run(t, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-2", "node-1")
		stable, canary := r.Backend("stable", pods[:1]), r.Backend("canary", pods[2:])
		g := edge()
		serve(r, g, rig.To("stable", 90), rig.To("canary", 10))
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.3": 11})

		r.SetEndpoints(stable, pods[:2]...)
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.2": 100, "10.1.0.3": 22})

		writes := r.WritesDuring(func() { r.SetEndpoints(stable, pods[0], rig.Terminating(pods[1])) })
		r.Equal("the writes for a pod that ends", writes, []string{r.ReweighAction()})
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.2": 0, "10.1.0.3": 11})

		// The canary's last pod is no last resort while the others have pods.
		r.SetEndpoints(canary, rig.Terminating(pods[2]))
		r.ExpectServing(80, "10.1.0.1")
		r.SetEndpoints(canary)
		r.ExpectCondition(conditionsOf(r, g), rig.BackendsSynced, false, "NoBackends", "Service default/canary port 80 has no ready pod")
	})
}

func TestAPodsChangeCostsOneWriteForEachOfItsGroups(t *testing.T) {
	run(t, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-2", "node-1")
		web := r.Backend("web", pods[:2])
		r.Backend("other", pods[2:])
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(udp, 80), rig.Listen(tcp, 81))
		rig.Put(r, rig.UDPRoute("web", rig.On(g, 80), rig.To("web", 1)))
		rig.Put(r, rig.TCPRoute("other", rig.On(g, 81), rig.To("other", 1)))
		serve(r, g, rig.To("web", 1))

		r.Cloud.ResetCalls()
		r.SetEndpoints(web, pods[0], rig.Terminating(pods[1]))
		r.Equal("the writes", r.WriteCounts(), map[string]int{r.ReweighAction(): 2})
		waits := r.Cloud.Count(sim.Match{Action: "ListAsynJobs"}) + r.Cloud.Count(sim.Match{Action: "GetJobStatus"})
		r.Equal("the calls, apart from waits for jobs", r.Cloud.Count(sim.Match{})-waits, 2)
	})
}

func TestTheOldBackendsCarryOnUntilTheNewHavePassedTheirChecks(t *testing.T) {
	for name, keepsOld := range map[string]bool{"at weight 0": true, "dropped": false} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig.Rig) {
				r.Backend("blue", r.PodsOn("node-1"))
				r.Backend("green", r.PodsOn("node-2"))
				route := serve(r, edge(), rig.To("blue", 1))

				want := map[string]int{"10.1.0.2": 100}
				if keepsOld {
					reroute(r, route, rig.To("blue", 0), rig.To("green", 1))
					want["10.1.0.1"] = 0
				} else {
					reroute(r, route, rig.To("green", 1))
				}
				r.Wait(5 * time.Second)
				r.ExpectServing(80, "10.1.0.1", "10.1.0.2")
				r.Rest()
				r.ExpectWeights(80, want)
			})
		})
	}
}

func TestACanaryIsTakenBackAtOnce(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("stable", r.PodsOn("node-1"))
		r.Backend("canary", r.PodsOn("node-2"))
		route := serve(r, edge(), rig.To("stable", 50), rig.To("canary", 50))
		writes := r.WritesDuring(func() { reroute(r, route, rig.To("stable", 100), rig.To("canary", 0)) })
		r.Equal("the writes", writes, []string{r.ReweighAction()})
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100, "10.1.0.2": 0})
	})
}

func TestASchedulerWithoutWeightsGetsNoIdleBackend(t *testing.T) {
	run(t, func(r *rig.Rig) {
		r.Backend("stable", r.PodsOn("node-1"))
		r.Backend("canary", r.PodsOn("node-2"))
		g := edge(rig.Infrastructure(prefix+"scheduler", "sch"))
		route := serve(r, g, rig.To("stable", 100), rig.To("canary", 0))
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100})

		reroute(r, route, rig.To("stable", 90), rig.To("canary", 10))
		r.ExpectCondition(conditionsOf(r, g), rig.BackendsSynced, false, "WeightNotMet", "TCPRoute default/main", "ignores weights")
		r.ExpectWeights(80, map[string]int{"10.1.0.1": 100})
		reroute(r, route, rig.To("stable", 100), rig.To("canary", 0))
		r.ExpectCondition(conditionsOf(r, g), rig.BackendsSynced, true, "")
	})
}

func TestNodePortsLeadOnlyToPodsWithoutAVPCAddress(t *testing.T) {
	run(t, func(r *rig.Rig) {
		overlay := r.PodsOn("node-1")
		overlay[0].Addresses = []string{"172.20.0.5"}
		r.Backend("direct", r.PodsOn("node-1"), nodePort)
		r.Backend("overlay", overlay, nodePort)
		r.Backend("local", overlay, nodePort, rig.Local)
		r.Backend("unreachable", overlay)
		g := edge()
		route := serve(r, g, rig.To("direct", 1))
		r.ExpectServing(80, "10.1.0.2")

		reroute(r, route, rig.To("overlay", 1))
		r.Rest()
		r.ExpectServing(80, "node-1", "node-2")
		reroute(r, route, rig.To("local", 1))
		r.Rest()
		r.ExpectServing(80, "node-1")
		reroute(r, route, rig.To("unreachable", 1))
		r.Wait(3 * time.Minute)
		r.ExpectCondition(conditionsOf(r, g), rig.BackendsSynced, false, "BackendOutsideVPC", "the type NodePort")
		r.ExpectServing(80)
	})
}

func TestPodsAreFollowedAfterACRDHasGone(t *testing.T) {
	run(t, func(r *rig.Rig) {
		web := r.Backend("web", r.PodsOn("node-1"))
		serve(r, edge(), rig.To("web", 1))
		r.GatewayClient.PrependReactor("list", "udproutes", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewNotFound(gatewayv1.Resource("udproutes"), "")
		})
		r.SetEndpoints(web)
		r.ExpectWeights(80, map[string]int{})
	})
}
