package safety

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// promptly is a few jobs' time, and far less than the wait for a job that is never found.
const promptly = 30 * time.Second

func (b bench) answer(change func(*sim.Answers)) {
	b.Cloud.Configure(func(o *sim.Options) { change(&o.Answers) })
}

// servePromptly makes Services with a port each, from 80 up, and adds a node to them.
func (b bench) servePromptly(count int) (services []*v1.Service) {
	b.t.Helper()
	b.Hurry(func() {
		for i := range count {
			services = append(services, b.Create(rig.Service(b.kind, fmt.Sprintf("web-%d", i), tcpPorts(int32(80+i)))))
		}
	})
	time.Sleep(promptly)
	b.Hurry(func() { b.AddNode("node-3") })
	time.Sleep(promptly)
	for i, service := range services {
		b.expectServing(80+i, "node-1", "node-2", "node-3")
		b.expectTrue(service, ready, synced)
	}
	return services
}

func TestRoleThatCannotListJobsAsksAboutEach(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.Cloud.Deny("nlb:ListAsynJobs")
		services := b.servePromptly(1)
		b.equal("the lists that were tried", b.Cloud.Count(sim.Match{Action: "ListAsynJobs"}), 1)
		b.removeAll(services...)
	})
}

func TestRoleThatCanOnlyListJobsIsServed(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.answer(func(a *sim.Answers) { a.UnlistedJobs = false })
		b.Cloud.Deny("nlb:GetJobStatus")
		b.removeAll(b.servePromptly(1)...)
	})
}

func TestRoleThatCannotFollowJobsIsServedAndToldSo(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.Cloud.Deny("nlb:ListAsynJobs", "nlb:GetJobStatus")
		web := b.create("web")
		b.Converge()
		b.expectServing(80, "node-1", "node-2")
		if failures := fmt.Sprint(b.Events(web, "SyncLoadBalancerFailed")); !strings.Contains(failures, "lacks the RAM permission nlb:GetJobStatus") {
			b.t.Errorf("no event names the permission: %s", failures)
		}
	})
}

func TestJobThatTheListOmitsIsFollowed(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.answer(func(a *sim.Answers) { a.UnlistedJobs = true })
		b.removeAll(b.servePromptly(3)...)
	})
}

func TestUnknownJobFailsNoOtherWait(t *testing.T) {
	run(t, nlb, func(b bench) {
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "ListAsynJobs"}, Code: "ResourceNotFound.JobId"})
		for _, service := range b.servePromptly(3) {
			b.equal("the failures of "+service.Name, b.Events(service, "SyncLoadBalancerFailed"), []rig.Event{})
		}
	})
}
