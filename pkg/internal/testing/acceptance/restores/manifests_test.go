package restores

import (
	"maps"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These tests are about what people and their tools do with an export, beyond restoring it once as it is.

// appliedAgain brings back the labels and the record of an export.
func appliedAgain(saved *v1.Service) rig.Edit {
	return func(s *v1.Service) {
		maps.Copy(s.Annotations, saved.Annotations)
		maps.Copy(s.Labels, saved.Labels)
	}
}

func TestAnExportMayBeAppliedAgain(t *testing.T) {
	rig.Each(t, map[string]func(r *rig.Rig) (saved *v1.Service){
		"after a reclaim": func(r *rig.Rig) *v1.Service {
			saved, before := lost(r, guarded(r))
			r.Restore(saved, reclaim(before.ID))
			return saved
		},
		"after a deletion": func(r *rig.Rig) *v1.Service {
			web := r.Serve("web", guarded(r))
			saved := r.Export(web)
			r.Remove(web)
			r.Restore(saved)
			return saved
		},
	}, func(t *testing.T, restore func(*rig.Rig) *v1.Service) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved := restore(r)
			r.Rest()
			id := r.BalancerID(saved)
			r.Apply(saved, appliedAgain(saved), rig.SourceRanges())
			r.ExpectAllTrue(saved)
			r.Equal("the instance", r.BalancerID(saved), id)
			r.ExpectOpen(outsider, 80, 443)
			r.RemoveAll(saved)
		})
	})
}

func TestACopyOfAServiceThatHasReclaimedGetsItsOwnBalancer(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		web := r.Restore(saved, reclaim(before.ID))
		copied := r.Restore(r.Export(web, named("copy")))
		r.ExpectTrue(copied, rig.Ready)
		r.Equal("whether it has the original's instance", r.BalancerID(copied) == before.ID, false)
		r.Remove(copied)
		expectOwn(r, web, before)

		// With the stamp, the annotation is meant for the copy.
		stamp := r.Balancer(before.ID).Tags[reclaimTag][:8]
		heir := r.Export(web, named("heir"), reclaim(before.ID+"@"+stamp))
		r.ExpectNoWrite(func() { r.ExpectFalse(r.Restore(heir), rig.Ready, "ReclaimRefused", "default/web, which exists") })
	})
}

func TestAnExportWaitsUnderOurOwnClassToo(t *testing.T) {
	rig.Each(t, map[string]rig.Edit{
		"from a backup":         func(*v1.Service) {},
		"with the label alone":  rig.Unannotate(rig.RecordAnnotation),
		"with the record alone": func(s *v1.Service) { s.Labels = nil },
	}, func(t *testing.T, edit rig.Edit) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved, before := lost(r)
			r.ExpectNoWrite(func() {
				r.ExpectFalse(r.Restore(saved, edit, rig.OwnClass(r.Kind)), rig.Ready, "Restored", before.ID)
			})
			r.Apply(saved, reclaim(before.ID))
			expectOwn(r, saved, before)
			r.RemoveAll(saved)
		})
	})
}

func TestAnExportWaitsBeforeItsMoveBegins(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		saved.Finalizers, saved.Spec.LoadBalancerClass = nil, nil
		rig.Move(r.Kind.Other())(saved)
		expectRefused(r, saved, "Restored", before.ID)
	})
}

func TestAStatusThatIsRestoredLaterChangesNothing(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.Serve("web")
		saved, status, before := r.Export(web), r.Get(web).Status, r.BalancerOf(web)
		r.Lose(web)
		r.Apply(r.Restore(saved), func(s *v1.Service) { s.Status = status })
		r.AuditAndRest()
		r.ExpectFalse(web, rig.Ready, "Restored", reclaimKey+"="+before.ID+";")
		r.Apply(web, reclaim(before.ID))
		expectOwn(r, web, before)
	})
}

func TestRecreateTakesTheAddressThatIsOffered(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		r.Apply(r.Restore(saved), recreate(before.Address))
		r.ExpectAllTrue(saved)
		r.Equal("whether it has the old instance", r.BalancerID(saved) == before.ID, false)
	})
}

func TestTheOfferHasTheAddressThatClientsKnow(t *testing.T) {
	rig.Run(t, rig.CLB, options(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		saved, _ := lost(r, func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
		expectRefused(r, saved, "Restored", "with the address "+eip.Address)
	})
}

func TestNamingALostInstanceForReusePointsToAReclaim(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		rig.Reuse(before.ID)(saved)
		expectRefused(r, saved, "ReuseRefused", reclaimKey)
	})
}

func TestASecretMayBeRestoredAfterItsService(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r))
		stop := watchPorts(r, before.ID, true)
		presented := r.Presented(443)
		web := r.Restore(saved, reclaim(before.ID), rig.Annotate(rig.TLSSecret, "late"))
		r.AuditAndRest()
		r.Equal("the certificate", r.Presented(443), presented)
		r.SetSecret(web.Namespace, "late", r.NewKeyPair("late.example.com", 90*24*time.Hour))
		r.Rest()
		r.Converge()
		expectOwn(r, web, before)
		stop()
		r.RemoveAll(web)
	})
}
