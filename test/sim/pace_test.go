package sim_test

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestANewNLBHasATimeOfItsOwn(t *testing.T) {
	c := start(t, sim.Options{ProvisionTime: forever})
	lb := " LoadBalancerId=" + at(c.ok(createNLB), "LoadbalancerId")
	c.ok(createGroup)
	eventually(t, "the later job ends", func() bool { return c.NLBGroups()[0].Status == "Available" })
	c.reads("nlb GetLoadBalancerAttribute"+lb, "LoadBalancerStatus=Provisioning")
}

func TestAFaultLengthensOneJob(t *testing.T) {
	c := start(t, sim.Options{})
	held, other, node := c.newNLBGroup(), c.newNLBGroup(), c.AddInstance(sim.Instance{})
	c.Inject(sim.Fault{Times: 1, JobTime: forever})
	job := at(c.ok("nlb AddServersToServerGroup"+held+nlbServer(node.ID)), "JobId")
	c.ok("nlb AddServersToServerGroup" + other + nlbServer(node.ID))
	eventually(t, "the later job ends", func() bool { return len(c.NLBGroups()[1].Backends) == 1 })
	c.reads("nlb GetJobStatus JobId="+job, "Status=Processing")
}

func TestCallsAndJobsTakeTheTimeOfTheProfile(t *testing.T) {
	for name, pace := range map[string]struct {
		options   sim.Options
		call, job time.Duration
	}{
		"quick": {sim.Quick(), 50 * time.Millisecond, time.Second},
		"slow":  {sim.Slow(), 400 * time.Millisecond, 4 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, pace.options)
			began := time.Now()
			c.ok(createGroup)
			equal(t, "the call took its time", time.Since(began) >= pace.call, true)
			eventually(t, "the job ends", c.Idle)
			equal(t, "the job took its time", time.Since(began) >= pace.call+pace.job, true)
		})
	}
}
