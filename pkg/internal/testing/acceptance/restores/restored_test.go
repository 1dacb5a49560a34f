package restores

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestARestoredServiceWaitsForAChoice(t *testing.T) {
	rig.Each(t, map[string]func(live, saved *v1.Service){
		"from a backup":          func(_, _ *v1.Service) {},
		"with the record alone":  func(_, s *v1.Service) { s.Labels, s.Finalizers = nil, nil },
		"with the label alone":   func(_, s *v1.Service) { s.Annotations, s.Finalizers = nil, nil },
		"with the status":        func(live, s *v1.Service) { s.Status = live.Status },
		"official, with address": func(live, s *v1.Service) { s.Status = live.DeepCopy().Status; rig.LeftByOfficial(s) },
	}, func(t *testing.T, export func(live, saved *v1.Service)) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			web := r.Serve("web")
			saved, before := r.Export(web), r.BalancerOf(web)
			export(web, saved)
			r.Lose(web)
			waits := func() {
				r.ExpectFalse(web, rig.Ready, "Restored", before.Address, reclaimKey+"="+before.ID+";", recreateKey+"="+before.ID)
			}
			r.ExpectNoWrite(func() {
				r.Restore(saved)
				waits()
				r.Replace(web)
				r.AddNode("node-3")
				r.Restart()
				r.AuditAndRest()
				waits()
			})
			r.Apply(web, reclaim(before.ID))
			expectOwn(r, web, before)
			r.RemoveAll(web)
		})
	})
}

func TestTheDeletionOfAWaitingServiceLeavesTheBalancer(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r))
		expectRefused(r, saved, "Restored")
		r.Equal("the event", r.Events(saved, "CleanLoadBalancer")[0].Message,
			"Left the "+string(r.Kind)+" "+before.ID+" as it is, as it is not this Service's")
	})
}

func TestRecreateLeavesTheOldBalancerAlone(t *testing.T) {
	for name, waits := range map[string]bool{"after the offer": true, "at once": false} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			saved, before := lost(r, guarded(r))
			cloud := r.Cloud.Snapshot()
			choice := recreate("lb-other,nlb-other," + before.ID)
			if waits {
				r.Apply(r.Restore(saved), choice)
			} else {
				r.Restore(saved, choice)
			}
			r.ExpectAllTrue(saved)
			r.Equal("whether it has the old instance", r.BalancerID(saved) == before.ID, false)
			r.Remove(saved)
			r.Equal("the cloud", r.Cloud.Snapshot(), cloud)
		})
	}
}

func TestACopyGetsItsOwnBalancer(t *testing.T) {
	rig.Each(t, map[string]func(r *rig.Rig, web *v1.Service) (*rig.Rig, *v1.Service){
		"beside its original":  func(r *rig.Rig, web *v1.Service) (*rig.Rig, *v1.Service) { return r, r.Export(web, named("copy")) },
		"in another namespace": func(r *rig.Rig, web *v1.Service) (*rig.Rig, *v1.Service) { return r, r.Export(web, in("test")) },
		"in another cluster":   func(r *rig.Rig, web *v1.Service) (*rig.Rig, *v1.Service) { return r.Neighbour(), r.Export(web) },
		"whose instance is gone": func(r *rig.Rig, web *v1.Service) (*rig.Rig, *v1.Service) {
			defer r.Remove(web)
			return r, r.Export(web)
		},
	}, func(t *testing.T, export func(*rig.Rig, *v1.Service) (*rig.Rig, *v1.Service)) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			web := r.Serve("web")
			id := r.BalancerID(web)
			there, saved := export(r, web)
			before := r.Balancer(id)
			there.ExpectAllTrue(there.Restore(saved))
			r.Equal("whether it has the old instance", there.BalancerID(saved) == id, false)
			r.Equal("the old instance", r.Balancer(id), before)
		})
	})
}

func TestAServiceThatNamesAPreservedInstanceWaits(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := preserved(r)
		other := r.Neighbour()
		expectRefused(other, saved, "Restored", reclaimKey+"="+before.ID)

		// It may also be reused, as before there was a reclaim.
		web := r.Restore(saved)
		r.Apply(web, rig.Reuse(before.ID))
		r.ExpectAllTrue(web)
		r.Equal("the instance and its owner", []string{r.BalancerID(web), r.BalancerOf(web).Tags[rig.OwnerTag]}, []string{before.ID, ""})
	})
}

func TestARestoreIntoAnotherNamespaceCanOnlyRecreate(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		in("test")(saved)
		expectRefused(r, saved, "Restored", "it cannot be reclaimed", "the namespace test", recreateKey+"="+before.ID)
	})
}

func TestAWaitingServiceTakesNoPlace(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		govern(r, "{maxBalancers: 1}")
		web := r.Restore(saved)
		other := r.Serve("other")
		r.ExpectNoWrite(func() { r.Apply(web, reclaim(before.ID)) })
		r.ExpectFalse(web, rig.Ready, "ForbiddenByOperator", "maxBalancers")
		r.Remove(other)
		expectOwn(r, web, before)
	})
}

func TestAPreviewShowsWhatTheSyncDoes(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r))
		web := r.Restore(saved)
		r.Cloud.ResetCalls()
		report, err := r.Reconciler.Preview(r.T.Context(), web)
		r.Must(err)
		r.Equal("the problems", report[0].Problems.String(), r.Condition(web, rig.Ready).Message)
		r.Equal("the steps", len(report[0].Result.Plan.Steps), 0)

		reclaim(before.ID)(web)
		report, err = r.Reconciler.Preview(r.T.Context(), web)
		r.Must(err)
		r.Equal("the cloud writes", len(r.CloudWrites()), 0)
		r.Forget()
		r.Update(web, reclaim(before.ID))
		planned := map[string]int{}
		for _, step := range report[0].Result.Plan.Writes() {
			planned[string(step.Verb())]++
		}
		r.Equal("the steps", planned, appliedSteps(r))
	})
}

func TestAnInstanceThatWasJustDeletedIsNotWaitedFor(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.Serve("web")
		saved := r.Export(web)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteLoadBalancer"}, Invisible: lag})
		r.DeleteAndWait(web)
		r.Restore(saved)
		r.Rest()
		r.ExpectAllTrue(web)
	})
}

func TestAServiceThatOnlyAsksForAnInstanceDoesNotEndTheWait(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := preserved(r)
		govern(r, "{namespaces: [other], reuse: []}")
		asking := r.Deploy("asking", in("other"), rig.Reuse(before.ID))
		r.ExpectNoWrite(func() { r.ExpectFalse(r.Restore(saved), rig.Ready, "Restored", "other/asking") })
		r.Remove(asking)
		r.Apply(saved, reclaim(before.ID))
		expectOwn(r, saved, before)
	})
}
