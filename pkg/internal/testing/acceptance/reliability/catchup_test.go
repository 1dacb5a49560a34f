package reliability

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// podFleet is Services that have the same two pods.
type podFleet struct {
	*rig.Rig
	services []*v1.Service
	pods     []discoveryv1.Endpoint
}

func servePodFleet(r *rig.Rig, size int) podFleet {
	f := podFleet{Rig: r, pods: r.PodsOn("node-1", "node-1")}
	r.Hurry(func() {
		for i := range size {
			f.services = append(f.services, r.CreateWithPods(fmt.Sprint("web-", i), f.pods, rig.ENI))
			time.Sleep(time.Millisecond)
		}
	})
	r.Converge()
	r.Wait(3 * time.Minute)
	r.Cloud.ResetCalls()
	return f
}

func (f podFleet) losePod(services ...*v1.Service) {
	f.Hurry(func() {
		for _, service := range services {
			f.SetEndpoints(service, f.pods[1])
		}
	})
}

func (f podFleet) removals() int {
	return f.Cloud.Count(sim.Match{Action: f.RemoveAction(), Where: func(call sim.Call) bool { return call.Code == "" }})
}

func documentedRates() rig.Options {
	options := rig.Options{Nodes: 1, DocumentedRates: true, Cloud: sim.Quick()}
	options.Cloud.LiftQuotas = true
	return options
}

// The clock is simulated, so the times say how the retries are set, and nothing of the machine.
func TestFleetCatchesUpOnceTheCloudIsBack(t *testing.T) {
	const size = 40
	for name, c := range map[string]struct {
		fault sim.Fault
		lasts time.Duration
	}{
		"throttled":       {sim.Fault{Code: "Throttling.User"}, 30 * time.Second},
		"down":            {sim.Fault{Code: "ServiceUnavailable"}, 100 * time.Second},
		"down for writes": {sim.Fault{Code: "InternalError", Match: sim.Match{Writes: true}}, 100 * time.Second},
		"down for long":   {sim.Fault{Code: "ServiceUnavailable"}, 20 * time.Minute},
	} {
		rig.CaseBoth(t, name, documentedRates(), func(r *rig.Rig) {
			f := servePodFleet(r, size)
			fault := r.Cloud.Inject(c.fault)
			f.losePod(f.services...)
			time.Sleep(c.lasts - 10*time.Second)
			r.Cloud.ResetCalls()
			time.Sleep(10 * time.Second)
			if writes := len(r.CloudWrites()); writes > 5 {
				r.T.Errorf("%d writes were tried in the last ten seconds of the fault", writes)
			}
			fault.Remove()
			r.Cloud.ResetCalls()
			time.Sleep(20 * time.Second)
			r.Equal("the removals", f.removals(), size)
			r.Equal("the writes", len(r.CloudWrites()), size)
		})
	}
}

func TestNewLeaderFirstReadsTheGroupsWhosePodsChanged(t *testing.T) {
	// More than one wave of audits, and more than one page of groups.
	const size, changed = 300, 5
	// With lagging reads, the simulator would take a minute to build so many.
	cloud := sim.Options{Latency: latency, LiftQuotas: true, Answers: sim.Answers{AnyTagMatches: true}}
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1, Cloud: cloud}, func(r *rig.Rig) {
		f := servePodFleet(r, size)
		r.Stop()
		var groups []string
		for i := range changed {
			service := f.services[i*size/changed]
			f.losePod(service)
			groups = append(groups, r.GroupOf(service).ID)
		}
		const readMembers = "ListServerGroupServers"
		r.StartWithClient(func(o *openapi.Options) {
			o.FixedRates = openapi.FixedRates{"nlb:" + readMembers: openapi.PerSecond(1)}
		})
		r.Equal("the removals", f.removals(), changed)
		// A few others may get their turn before the reads that these wait for have ended.
		first := r.Cloud.Calls(sim.Match{Action: readMembers})[:3*changed]
		for _, id := range groups {
			if !slices.ContainsFunc(first, func(call sim.Call) bool { return call.Params[r.GroupParam()] == id }) {
				r.T.Errorf("the group %s was not among the first %d to be read", id, len(first))
			}
		}

		r.T.Log("an audit lists all groups once, and still finds one that no listener uses")
		r.Converge()
		r.Wait(10 * time.Minute)
		last := f.services[size-1]
		group := r.GroupOf(last)
		params := []string{"VpcId", sim.VPCID, "ServerGroupName", strings.Replace(group.Name, ".8080.", ".9090.", 1)}
		for i, key := range slices.Sorted(maps.Keys(group.Tags)) {
			params = append(params, fmt.Sprintf("Tag.%d.Key", i+1), key, fmt.Sprintf("Tag.%d.Value", i+1), group.Tags[key])
		}
		r.Do("CreateServerGroup", params...)
		r.Cloud.ResetCalls()
		r.Audit()
		r.Equal("the deletions of groups", r.Calls("DeleteServerGroup"), 1)
		wholeLists := sim.Match{Action: "ListServerGroups", Params: map[string]string{"Tag.1.Value": rig.ClusterID}}
		r.Equal("the pages of all groups", r.Cloud.Count(wholeLists), size/100+1)
	})
}

func TestReplacedNodesAreWrittenInFullBatches(t *testing.T) {
	const services, nodes, batch = 20, 60, 20
	rig.Run(t, rig.CLB, rig.Options{Nodes: nodes, Cloud: sim.Options{Latency: latency, LiftQuotas: true}}, func(r *rig.Rig) {
		fleet := createFleet(r, services)
		expectReady(r, fleet)
		r.Wait(3 * time.Minute)
		r.StartWithClient(func(o *openapi.Options) { o.FixedRates = openapi.FixedRates{"slb:write": openapi.PerMinute(services)} })
		r.Cloud.ResetCalls()
		var names []string
		r.Hurry(func() {
			for i := range nodes {
				names = append(names, r.AddNode(fmt.Sprint("new-", i)).ID)
				r.DeleteNode(fmt.Sprint("node-", i+1))
				time.Sleep(time.Second)
			}
		})
		expectReady(r, fleet)
		for _, service := range fleet {
			var found []string
			for _, backend := range r.GroupOf(service).Backends {
				found = append(found, backend.ServerID)
			}
			r.Equal("the backends of "+service.Name, slices.Sorted(slices.Values(found)), slices.Sorted(slices.Values(names)))
		}
		// The first node goes at once, since nothing says that more will follow.
		for _, action := range []string{r.AddAction(), r.RemoveAction()} {
			if calls, most := r.Calls(action), services*(1+nodes/batch); calls > most {
				r.T.Errorf("%s was called %d times, want at most %d", action, calls, most)
			}
		}
	})
}

func TestOneServicesOldFailureDoesNotSlowTheFleetsRecovery(t *testing.T) {
	rig.Run(t, rig.CLB, documentedRates(), func(r *rig.Rig) {
		f := servePodFleet(r, 16)
		ofFirst := sim.Match{Action: r.RemoveAction(), Params: map[string]string{r.GroupParam(): r.GroupOf(f.services[0]).ID}}
		lasting := r.Cloud.Inject(sim.Fault{Match: ofFirst, Code: "InternalError"})
		f.losePod(f.services[0])
		time.Sleep(time.Hour)
		tries := lasting.Hits()
		r.Eventually("its next try", func() bool { return lasting.Hits() > tries })

		outage := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.RemoveAction()}, Code: "InternalError"})
		f.losePod(f.services[1:]...)
		time.Sleep(100 * time.Second)
		outage.Remove()
		time.Sleep(30 * time.Second)
		r.Equal("the removals", f.removals(), 15)
	})
}

func TestRemovalsCatchUpWhileLookupsGoOnFailing(t *testing.T) {
	const size = 30
	rig.Run(t, rig.CLB, documentedRates(), func(r *rig.Rig) {
		f := servePodFleet(r, size)
		successor := r.PodsOn("node-1")[0]
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductECS}, Code: "ServiceUnavailable"})
		outage := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.RemoveAction()}, Code: "ServiceUnavailable"})
		r.Hurry(func() {
			for _, service := range f.services {
				r.SetEndpoints(service, f.pods[1], successor)
			}
		})
		time.Sleep(100 * time.Second)
		outage.Remove()
		time.Sleep(20 * time.Second)
		r.Equal("the removals", f.removals(), size)
	})
}

func TestNodeThatIsNotReadyLeavesOnTimeWhileAdditionsFail(t *testing.T) {
	const size = 30
	options := documentedRates()
	options.Nodes = 3
	rig.Run(t, rig.CLB, options, func(r *rig.Rig) {
		expectReady(r, createFleet(r, size))
		r.Wait(3 * time.Minute)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Code: "ServiceUnavailable"})
		r.Hurry(func() {
			r.AddNode("new")
			r.UpdateNode("node-1", func(node *v1.Node) { node.Status.Conditions[0].Status = v1.ConditionUnknown })
		})
		time.Sleep(90 * time.Second)
		r.Equal("the removals", r.Calls(r.RemoveAction()), size)
	})
}

// refusing is a network that connects to the cloud until it is cut. It counts the tries after that.
type refusing struct {
	cloud http.RoundTripper
	cut   atomic.Bool
	tries atomic.Int64
}

func (n *refusing) RoundTrip(request *http.Request) (*http.Response, error) {
	if !n.cut.Load() {
		return n.cloud.RoundTrip(request)
	}
	n.tries.Add(1)
	// The client then knows that nothing was sent, and charges its budget nothing.
	httptrace.ContextClientTrace(request.Context()).GetConn(request.Host)
	return nil, syscall.ECONNREFUSED
}

// A new leader wants a second read of the members, and that is overdue for as long as none succeeds.
func TestNewLeaderBacksOffWhileTheCloudCannotBeReached(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		pods := r.PodsOn("node-1", "node-1", "node-1")
		web := r.CreateWithPods("web", pods, rig.ENI)
		r.Wait(2 * time.Minute)
		r.SetEndpoints(web, pods[1:]...)
		network := &refusing{}
		r.StartWithClient(func(o *openapi.Options) {
			network.cloud = o.Transport
			o.Transport = network
		})
		network.cut.Store(true)
		r.Hurry(func() { r.SetEndpoints(web, pods[2]) })
		time.Sleep(2 * time.Minute)
		if tries := network.tries.Load(); tries > 120 {
			r.T.Errorf("%d connections were tried in two minutes", tries)
		}
		network.cut.Store(false)
		r.Converge()
		r.Equal("the backends", len(r.GroupOf(web).Backends), 1)
	})
}
