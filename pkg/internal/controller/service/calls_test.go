package service_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

type callCounts = map[string]int

// expectCalls compares the calls since the last check. Polls are left out, as their number depends on timing.
func expectCalls(t *testing.T, r *rig.Rig, what string, want callCounts) {
	t.Helper()
	got := r.Cloud.CountByAction(sim.Match{Where: func(c sim.Call) bool {
		return c.Action != "ListAsynJobs" && c.Params["LoadBalancerIds.1"] == ""
	}})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("calls to %s (-want +got):\n%s", what, diff)
	}
	r.Cloud.ResetCalls()
}

func TestCallsOfOneService(t *testing.T) {
	t.Parallel()
	for kind, want := range map[alibaba.Kind]struct{ create, add, remove callCounts }{
		alibaba.CLB: {
			create: callCounts{"slb DescribeLoadBalancers": 2, "ecs DescribeNetworkInterfaces": 1, "slb CreateLoadBalancer": 1,
				"slb CreateVServerGroup": 2, "slb CreateLoadBalancerTCPListener": 2, "slb StartLoadBalancerListener": 2},
			add:    callCounts{"ecs DescribeNetworkInterfaces": 1, "slb AddVServerGroupBackendServers": 2},
			remove: callCounts{"slb RemoveVServerGroupBackendServers": 2},
		},
		alibaba.NLB: {
			create: callCounts{"nlb ListLoadBalancers": 2, "nlb ListServerGroups": 1, "ecs DescribeNetworkInterfaces": 1,
				"nlb CreateLoadBalancer": 1,
				"nlb CreateServerGroup":  2, "nlb AddServersToServerGroup": 2, "nlb CreateListener": 2},
			add:    callCounts{"ecs DescribeNetworkInterfaces": 1, "nlb AddServersToServerGroup": 2},
			remove: callCounts{"nlb RemoveServersFromServerGroup": 2},
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			rig.Bubble(t, rig.Options{Nodes: 2}, func(t *testing.T, r *rig.Rig) {
				secure := rig.TCP(443)
				secure.TargetPort.IntVal = 8443
				web := rig.Service(kind, "web", rig.ENI, rig.Ports(rig.TCP(80), secure))
				if kind == alibaba.NLB {
					rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+","+sim.ZoneI+":"+sim.VSwitchI)(web)
				}
				first, second := r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2")
				r.SetEndpoints(web, first)
				r.Expect(r.Create(web), service.Ready, metav1.ConditionTrue, "Ready")
				expectCalls(t, r, "create", want.create)

				written := r.Writes("services")
				r.Client.ClearActions()
				r.SetEndpoints(web, first, second)
				expectCalls(t, r, "add a pod", want.add)
				r.SetEndpoints(web, second)
				expectCalls(t, r, "remove a pod", want.remove)
				if requests := r.Client.Actions(); len(requests) != 2 || r.Writes("services") != written {
					t.Errorf("pod changes made Kubernetes requests beside the test's own two: %v", requests)
				}

				if held := r.Delete(web); held != nil || len(r.Cloud.Leftovers()) > 0 {
					t.Errorf("left after the deletion: %v %v", held, r.Cloud.Leftovers())
				}
			})
		})
	}
}

func TestListenersAreReadBeyondTheFirstPage(t *testing.T) {
	t.Parallel()
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		rig.Bubble(t, rig.Options{Nodes: 1, Cloud: sim.Options{LiftQuotas: true}}, func(t *testing.T, r *rig.Rig) {
			web := rig.Service(kind, "web", rig.ENI)
			for port := range int32(100) {
				web.Spec.Ports = append(web.Spec.Ports, rig.TCP(1000+port))
			}
			r.Create(web)
			r.Converge()
			r.Cloud.ResetCalls()

			r.Start() // It remembers nothing, so it knows only what it reads.
			pages := r.Cloud.Count(sim.Match{Action: "DescribeLoadBalancerListeners"}) + r.Cloud.Count(sim.Match{Action: "ListListeners"})
			if writes := r.Cloud.Calls(sim.Match{Writes: true}); pages != 2 || len(writes) > 0 {
				t.Errorf("%s: 101 listeners took %d pages and the writes %v; want 2 and none", kind, pages, writes)
			}
		})
	}
}
