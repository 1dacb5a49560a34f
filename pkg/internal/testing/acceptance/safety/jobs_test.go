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

func setAnswers(r *rig.Rig, change func(*sim.Answers)) {
	r.Cloud.Configure(func(o *sim.Options) { change(&o.Answers) })
}

// servePromptly makes Services with a port each, from 80 up, and adds a node to them.
func servePromptly(r *rig.Rig, count int) (services []*v1.Service) {
	r.T.Helper()
	r.Hurry(func() {
		for i := range count {
			services = append(services, r.Create(rig.Service(r.Kind, fmt.Sprintf("web-%d", i), rig.TCPPorts(int32(80+i)))))
		}
	})
	time.Sleep(promptly)
	r.Hurry(func() { r.AddNode("node-3") })
	time.Sleep(promptly)
	for i, service := range services {
		r.ExpectServing(80+i, "node-1", "node-2", "node-3")
		r.ExpectTrue(service, rig.Ready, rig.BackendsSynced)
	}
	return services
}

func TestRoleThatCannotListJobsAsksAboutEach(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		r.Cloud.Deny("nlb:ListAsynJobs")
		services := servePromptly(r, 1)
		r.Equal("the lists that were tried", r.Calls("ListAsynJobs"), 1)
		r.RemoveAll(services...)
	})
}

func TestRoleThatCanOnlyListJobsIsServed(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		setAnswers(r, func(a *sim.Answers) { a.UnlistedJobs = false })
		r.Cloud.Deny("nlb:GetJobStatus")
		r.RemoveAll(servePromptly(r, 1)...)
	})
}

func TestRoleThatCannotFollowJobsIsServedAndToldSo(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		r.Cloud.Deny("nlb:ListAsynJobs", "nlb:GetJobStatus")
		web := r.Deploy("web")
		r.Converge()
		r.ExpectServing(80, "node-1", "node-2")
		failures := fmt.Sprint(r.Events(web, "SyncLoadBalancerFailed"))
		if !strings.Contains(failures, "lacks the RAM permission nlb:GetJobStatus") {
			r.T.Errorf("no event names the permission: %s", failures)
		}
	})
}

func TestJobThatTheListOmitsIsFollowed(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		setAnswers(r, func(a *sim.Answers) { a.UnlistedJobs = true })
		r.RemoveAll(servePromptly(r, 3)...)
	})
}

func TestUnknownJobFailsNoOtherWait(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "ListAsynJobs"}, Code: "ResourceNotFound.JobId"})
		for _, service := range servePromptly(r, 3) {
			r.Equal("the failures of "+service.Name, r.Events(service, "SyncLoadBalancerFailed"), []rig.Event{})
		}
	})
}
