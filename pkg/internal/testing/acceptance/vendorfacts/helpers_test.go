package vendorfacts

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// pastLag is when reads have caught up under any profile, and the first retries are over.
const pastLag = 3 * time.Minute

func gated() rig.Options { return rig.Options{Nodes: 2, Readiness: true} }

// endsReady checks that a Service comes to serve as it asks.
func endsReady(r *rig.Rig, s *v1.Service) *v1.Service {
	r.T.Helper()
	r.Wait(pastLag)
	r.ExpectTrue(s, rig.Ready)
	return s
}

// endsRefused checks that a Service comes to say why it cannot.
func endsRefused(r *rig.Rig, s *v1.Service, reason string, texts ...string) *v1.Service {
	r.T.Helper()
	r.Wait(pastLag)
	r.ExpectFalse(s, rig.Ready, reason, texts...)
	return s
}

// expectWarned checks that the events of failed syncs have all the texts.
func expectWarned(r *rig.Rig, s *v1.Service, texts ...string) {
	r.T.Helper()
	events := r.Events(s, "SyncLoadBalancerFailed")
	if !rig.Mentions(fmt.Sprint(events), texts...) {
		r.T.Fatalf("the events do not say all of %q: %v", texts, events)
	}
}

// serveWeb creates Web with one pod.
func serveWeb(r *rig.Rig, edits ...rig.Edit) {
	r.T.Helper()
	r.Web = r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), edits...))
}

func editWeb(r *rig.Rig, edits ...rig.Edit) {
	r.T.Helper()
	r.Update(r.Web, edits...)
	r.Converge()
}

// upgradeFrom stops the controller, lets the cloud be set as another controller left it, and starts afresh.
func upgradeFrom(r *rig.Rig, leave func()) {
	r.T.Helper()
	r.Stop()
	leave()
	time.Sleep(time.Minute)
	r.Cloud.ResetCalls()
	r.Start()
	r.Converge()
}

// takeOver is upgradeFrom for a Service that the official controller has served.
func takeOver(r *rig.Rig, leave func()) {
	r.T.Helper()
	upgradeFrom(r, func() {
		leave()
		r.Update(r.Web, rig.LeftByOfficial)
	})
	r.ExpectFalse(r.Web, rig.FullyManaged, "Adopted")
}

// expectSteady fails if an audit finds anything to write or to report.
func expectSteady(r *rig.Rig) {
	r.T.Helper()
	time.Sleep(time.Minute)
	r.Cloud.ResetCalls()
	r.Audit()
	r.Converge()
	r.Equal("the writes of an audit", r.WriteCounts(), map[string]int{})
	r.ExpectTrue(r.Web, rig.InSync)
}

// setGroup edits the NLB group of a port in the console.
func setGroup(r *rig.Rig, port int, pairs ...string) {
	r.T.Helper()
	r.Do("UpdateServerGroupAttribute", append(pairs, "ServerGroupId", r.GroupBehind(port).ID)...)
}

func underBothDriftPolicies(test func(policy string, stated rig.Edit)) {
	for _, policy := range []string{"repair", "report"} {
		test(policy, rig.Annotate(rig.DriftPolicy, policy))
	}
}
