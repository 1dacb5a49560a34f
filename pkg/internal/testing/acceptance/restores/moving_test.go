package restores

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// lostInAMove is lost for a Service that has published its new balancer.
func lostInAMove(r *rig.Rig, withStatus bool) (saved *v1.Service, old, fresh rig.Balancer) {
	classless := func(s *v1.Service) { s.Spec.LoadBalancerClass = nil }
	web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), classless, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word()),
		rig.SourceRanges("203.0.113.0/24")))
	old = r.BalancerOf(web)
	r.Update(web, rig.Move(r.Kind.Other()))
	r.Eventually("the switch", func() bool { return r.Published(web) != old.Address })
	r.Rest()
	saved, fresh = r.Export(web), r.NewBalancer(web)
	if withStatus {
		saved.Status = r.Get(web).Status
	}
	r.Lose(web)
	return saved, old, fresh
}

func TestAServiceIsRestoredInTheMiddleOfAMove(t *testing.T) {
	for name, withStatus := range map[string]bool{"from a backup": false, "with the status": true} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			saved, old, fresh := lostInAMove(r, withStatus)
			r.NeverOpen(outsider, 80)
			stopOld, stopFresh := r.NeverDark(old.ID, 80), r.NeverDark(fresh.ID, 80)
			r.ExpectNoWrite(func() { r.ExpectFalse(r.Restore(saved), rig.Ready, "Restored", old.ID) })
			if !withStatus {
				r.AwaitPhase(saved, "Building", "the status has no address", reclaimKey+"="+old.ID)
			}
			r.Apply(saved, reclaim(old.ID))
			r.ExpectTrue(saved, rig.Ready)
			r.ExpectFalse(saved, rig.NewReady, "Restored", reclaimKey+"="+fresh.ID)
			r.Equal("the number of balancers", len(rig.Balancers(r.Cloud.Snapshot())), 2)

			r.Apply(saved, reclaim(old.ID+","+fresh.ID))
			r.Rest()
			r.Equal("the address", r.Published(saved), fresh.Address)
			stopOld()
			r.Apply(saved, rig.Annotate(rig.Retire, old.ID))
			r.AwaitPhase(saved, "Finished")
			r.Kind = fresh.Kind
			expectOwn(r, saved, fresh)
			r.ExpectAllTrue(saved)
			stopFresh()
			r.RemoveAll(saved)
		})
	}
}

func TestAReclaimedBalancerCanMove(t *testing.T) {
	rig.Run(t, rig.CLB, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		r.SetEndpoints(saved, r.PodsOn("node-1")...)
		web := r.Restore(saved, reclaim(before.ID))
		r.Update(web, rig.Move(rig.NLB))
		r.Eventually("the switch", func() bool { return r.Published(web) != before.Address })
		r.Apply(web, rig.Annotate(rig.Retire, before.ID))
		r.AwaitPhase(web, "Finished")
		r.ExpectAllTrue(web)
		r.RemoveAll(web)
	})
}
