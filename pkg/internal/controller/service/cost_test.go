package service_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These tests run on a simulated clock with the benchmark's timings, so job polls and batches are exact too.

func benchmarkCloud() rig.Options {
	return rig.Options{Nodes: 2, Cloud: sim.Options{Latency: 50 * time.Millisecond, JobTime: time.Second, RateLimits: 1, LiftQuotas: true}}
}

func twoPorts(kind alibaba.Kind, name string) *v1.Service {
	web := rig.Service(kind, name, rig.Ports(rig.TCP(80), rig.TCP(443)))
	if kind == alibaba.NLB {
		rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+","+sim.ZoneI+":"+sim.VSwitchI)(web)
	}
	return web
}

func expectCost(t *testing.T, r *rig.Rig, what string, want callCounts, act func()) {
	t.Helper()
	r.Cloud.ResetCalls()
	act()
	r.Converge()
	if diff := cmp.Diff(want, r.Cloud.CountByAction()); diff != "" {
		t.Errorf("calls to %s (-want +got):\n%s", what, diff)
	}
}

func TestCostOfCreationAndDeletion(t *testing.T) {
	t.Parallel()
	for kind, want := range map[alibaba.Kind]struct{ create, remove callCounts }{
		alibaba.CLB: {
			create: callCounts{"slb DescribeLoadBalancers": 2, "slb CreateLoadBalancer": 1, "slb CreateVServerGroup": 2,
				"slb CreateLoadBalancerTCPListener": 2, "slb StartLoadBalancerListener": 2},
			remove: callCounts{"slb DescribeLoadBalancers": 1, "slb DescribeLoadBalancerListeners": 1, "slb DescribeVServerGroups": 1,
				"slb DescribeVServerGroupAttribute": 2, "slb SetLoadBalancerDeleteProtection": 1, "slb DeleteLoadBalancer": 1},
		},
		alibaba.NLB: {
			create: callCounts{"nlb ListLoadBalancers": 3, "nlb ListServerGroups": 1, "nlb ListAsynJobs": 6, "nlb CreateLoadBalancer": 1,
				"nlb CreateServerGroup": 2, "nlb AddServersToServerGroup": 2, "nlb CreateListener": 2},
			remove: callCounts{"nlb ListLoadBalancers": 1, "nlb ListListeners": 1, "nlb ListServerGroups": 1,
				"nlb ListServerGroupServers": 2,
				"nlb ListAsynJobs":           2, "nlb UpdateLoadBalancerProtection": 1, "nlb DeleteLoadBalancer": 1,
				"nlb DeleteServerGroup": 2},
		},
	} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			rig.Bubble(t, benchmarkCloud(), func(t *testing.T, r *rig.Rig) {
				web := twoPorts(kind, "web")
				expectCost(t, r, "create", want.create, func() { web = r.Create(web) })
				time.Sleep(time.Minute)
				expectCost(t, r, "delete", want.remove, func() { r.Delete(web) })
			})
		})
	}
}

func TestCostOfAFleet(t *testing.T) {
	t.Parallel()
	rig.Bubble(t, benchmarkCloud(), func(t *testing.T, r *rig.Rig) {
		for i := range 10 {
			r.Create(twoPorts([]alibaba.Kind{alibaba.CLB, alibaba.NLB}[i%2], fmt.Sprintf("web-%d", i)))
		}
		time.Sleep(time.Minute)
		written := r.Writes("services")

		// Only members, and the groups of a CLB, have no bulk read.
		everything := callCounts{
			"slb DescribeLoadBalancers": 1, "slb DescribeLoadBalancerListeners": 1, "slb DescribeVServerGroups": 5,
			"slb DescribeVServerGroupAttribute": 10,
			"nlb ListLoadBalancers":             1, "nlb ListListeners": 1, "nlb ListServerGroups": 1, "nlb ListServerGroupServers": 10,
		}
		expectCost(t, r, "audit", everything, r.Audit)
		expectCost(t, r, "restart", everything, func() { r.Stop(); r.Start() })
		expectCost(t, r, "add a node", callCounts{"slb AddVServerGroupBackendServers": 10,
			"nlb AddServersToServerGroup": 10, "nlb ListAsynJobs": 3},
			func() { r.AddNode("newcomer") })
		if more := r.Writes("services") - written; more != 0 {
			t.Errorf("Services were written %d times, want never", more)
		}
	})
}
