package rollouts

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestPodThatAShortenedHealthListOmitsIsNotHealthy(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		serveWeb(r, rig.ENI)
		first, second := startIll(r, "node-1", "10.1.0.1"), startIll(r, "node-1", "10.1.0.2")
		omitted := startIll(r, "node-1", "10.1.0.3")
		awaitPod(r, omitted, rig.Gate, no, "ServerHealthUnknown", "does not list them all")
		r.Keeps("the gate is shut", func() bool { return !isOpen(r, omitted) })

		r.Cloud.SetHealth(first, true)
		r.Cloud.SetHealth(second, true)
		admit(r, first)
		awaitPod(r, omitted, rig.Gate, no, "ServerUnhealthy")
	})
}

func TestPodThatALaggingHealthListOmitsIsNotHealthy(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI)
		r.OutlastLag()
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.ReadLag = 20 * time.Second })
		pod := startIll(r, "node-1", "10.1.0.1")
		r.Keeps("the gate is shut", func() bool { return !isOpen(r, pod) })
		awaitPod(r, pod, rig.Gate, no, "ServerUnhealthy")
	})
}
