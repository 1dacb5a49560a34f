package moves

import (
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// callsDuring lists the calls from one rest to the next, sorted. It leaves out the polls of jobs, whose number the cloud's speed decides.
func (m *move) callsDuring(act func()) (calls []string) {
	m.Rest()
	m.Rest()
	m.Cloud.ResetCalls()
	act()
	m.Rest()
	for _, call := range m.Cloud.Calls(sim.Match{}, sim.Whole()) {
		if call.Action != "ListAsynJobs" && call.Action != "GetJobStatus" {
			calls = append(calls, call.Product+" "+call.Action)
		}
	}
	return slices.Sorted(slices.Values(calls))
}

func TestCallsDuringAMove(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		r.Rest()
		writes := r.Writes("services")
		first, second := r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2")
		expect := func(what string, act func(), calls ...string) {
			r.T.Helper()
			health := []string{"nlb GetListenerHealthStatus", "slb DescribeHealthStatus"}
			r.Equal("the calls for "+what, m.callsDuring(act), slices.Sorted(slices.Values(append(calls, health...))))
		}
		expect("a new pod", func() { r.SetEndpoints(m.web, first, second) },
			"ecs DescribeNetworkInterfaces", "ecs DescribeNetworkInterfaces", "nlb AddServersToServerGroup", "slb AddVServerGroupBackendServers")
		expect("a terminating pod", func() { r.SetEndpoints(m.web, rig.Terminating(first), second) },
			"nlb UpdateServerGroupServersAttribute", "slb SetVServerGroupAttribute")
		expect("a pod that is gone", func() { r.SetEndpoints(m.web, second) },
			"nlb RemoveServersFromServerGroup", "slb RemoveVServerGroupBackendServers")
		expect("an audit", r.Audit, "nlb ListListeners", "nlb ListLoadBalancers", "nlb ListServerGroupServers", "nlb ListServerGroups",
			"slb DescribeLoadBalancerListeners", "slb DescribeLoadBalancers", "slb DescribeVServerGroupAttribute", "slb DescribeVServerGroups")
		r.Equal("writes of the Service", r.Writes("services"), writes)
	})
}
