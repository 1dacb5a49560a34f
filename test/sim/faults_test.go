package sim_test

import (
	"sync"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const createCLB = "slb CreateLoadBalancer"

func TestFaultsStrikeTheChosenCalls(t *testing.T) {
	c := start(t, sim.Options{})
	fault := c.Inject(sim.Fault{Match: sim.Match{Writes: true}, Nth: 2, Times: 2, Code: "SystemBusy"})
	for _, code := range []string{"", "SystemBusy", "SystemBusy", ""} {
		c.ok(listCLBs)
		c.refused(code, createCLB)
	}
	equal(t, "hits", fault.Hits(), 2)
	equal(t, "balancers", len(c.CLBs()), 2)

	c.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"LoadBalancerName": "bad"}}, Code: "OverQuota"})
	c.ok(createCLB + " LoadBalancerName=good")
	c.refused("OverQuota", createCLB+" LoadBalancerName=bad")
	c.ClearFaults()
	c.ok(createCLB + " LoadBalancerName=bad")

	c.SetOutage(true)
	c.refused("ServiceUnavailable", listCLBs)
	c.console(createCLB)
}

func TestALostReplyIsAppliedAndAHangIsNot(t *testing.T) {
	c := start(t, sim.Options{})
	seen := make(chan int, 1)
	c.Inject(sim.Fault{Times: 1, LoseReply: true, After: func(sim.Call) { seen <- len(c.CLBs()) }})
	c.refused(cut, createCLB)
	equal(t, "balancers before the reply", <-seen, 1)

	hang := c.Inject(sim.Fault{Hang: true})
	outcome := make(chan string)
	go func() {
		_, code := c.try(createCLB)
		outcome <- code
	}()
	eventually(t, "the call hangs", func() bool { return hang.Hits() == 1 })
	hang.Remove()
	equal(t, "outcome", <-outcome, cut)
	equal(t, "balancers", len(c.CLBs()), 1)
}

func TestAFailedJobChangesNothing(t *testing.T) {
	c := start(t, sim.Options{})
	group, node := c.newNLBGroup(), c.AddInstance(sim.Instance{})
	c.Inject(sim.Fault{FailJob: true})
	job := at(c.done("nlb AddServersToServerGroup"+group+nlbServer(node.ID)), "JobId")
	c.reads("nlb GetJobStatus JobId="+job, "Status=Failed")
	c.reads("nlb ListServerGroups", "ServerGroups.0.ServerGroupStatus=Available", "ServerGroups.0.ServerCount=0")
	c.reads("nlb GetLoadBalancerAttribute"+c.newNLB(), "LoadBalancerStatus=CreateFailed")
}

func TestInvisibleWritesLeaveReadsBehind(t *testing.T) {
	c := start(t, sim.Options{})
	renamed, deleted := c.newCLB("LoadBalancerName=before"), c.newCLB()
	fault := c.Inject(sim.Fault{Invisible: forever})
	created := c.newCLB()
	c.ok("slb SetLoadBalancerName LoadBalancerName=after" + renamed)
	c.ok("slb DeleteLoadBalancer" + deleted)
	fault.Remove()
	visible := c.newCLB()

	c.reads(listCLBs, "TotalCount=3", "LoadBalancers.LoadBalancer.0.LoadBalancerName=before",
		"LoadBalancers.LoadBalancer.1.LoadBalancerId="+id(deleted), "LoadBalancers.LoadBalancer.2.LoadBalancerId="+id(visible))
	c.refused("InvalidLoadBalancerId.NotFound", "slb DescribeLoadBalancerAttribute"+created)
	equal(t, "the true name", c.CLBs()[0].Name, "after")

	c.Inject(sim.Fault{Invisible: 20 * time.Millisecond})
	c.newCLB()
	eventually(t, "reads catch up", func() bool { return at(c.ok(listCLBs), "TotalCount") == "4" })
}

func TestVisibilityDelaySparesReadsByID(t *testing.T) {
	c := start(t, sim.Options{VisibilityDelay: forever})
	lb := c.newCLB("Tag.1.Key=owner")
	c.reads(listCLBs+" Tag.1.Key=owner", "TotalCount=0")
	c.reads("slb ListTagResources ResourceType=instance Tag.1.Key=owner", "TagResources.TagResource.#=0")
	c.reads(listCLBs+lb, "TotalCount=1")
}

func TestOverlappingWritesToOneInstanceAreRefused(t *testing.T) {
	c := start(t, sim.Options{})
	held, other := c.newCLB(), c.newCLB()
	const rename = "slb SetLoadBalancerName LoadBalancerName=renamed"
	var slow sync.WaitGroup
	// The quick call can overtake the slow one on its way to the lock, hence the retries.
	eventually(t, "a second write is refused", func() bool {
		c.Configure(func(o *sim.Options) { o.Latency = forever })
		arrival := c.Inject(sim.Fault{Times: 1})
		slow.Go(func() { c.refused(cut, rename+held) })
		eventually(t, "the slow call arrives", func() bool { return arrival.Hits() == 1 })
		c.Configure(func(o *sim.Options) { o.Latency = 0 })
		_, code := c.try(rename + held)
		return code == "ServiceIsConfiguring"
	})
	c.ok("slb DescribeLoadBalancerAttribute" + held)
	c.ok(rename + other)
	equal(t, "closing", c.Close(), nil)
	slow.Wait()
}

func TestObserversSeeEveryStateAndSnapshotsAreCopies(t *testing.T) {
	c := start(t, sim.Options{})
	var statuses []string
	stop := c.OnChange(func(s sim.Snapshot) { statuses = append(statuses, s.NLBs[0].Status) })
	c.console(createNLB + " Tag.1.Key=owner Tag.1.Value=me")
	stop()
	equal(t, "statuses", statuses, []string{"Provisioning", "Active"})

	c.Snapshot().NLBs[0].Tags["owner"] = "changed"
	equal(t, "tags", c.NLBs()[0].Tags, map[string]string{"owner": "me"})
	equal(t, "calls and leftovers of the console", c.Count()+len(c.Leftovers()), 0)
}
