package moves

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const since = "ccm_service_move_start_timestamp_seconds"

func TestMoveFromStartToFinish(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		stop := r.NeverDark(m.old.ID, 80)
		began := time.Now().Unix()
		m.reach("Switched")
		m.await("Switched", m.old.ID, m.old.Address, m.fresh.ID, m.fresh.Address, rig.Retire+"="+m.old.ID)
		m.expectPublished(m.fresh)
		r.ExpectAllTrue(m.web)
		r.ExpectTrue(m.web, rig.NewReady, "NewLoadBalancerServing", "NewLoadBalancerBackendsSynced", "NewLoadBalancerSettingsEffective")
		r.Equal("the start of the move", r.Metric(since, "phase=Switched"), float64(began))
		r.Equal("events of the switch", len(r.Events(m.web, "MoveSwitched")), 1)

		r.Rest()
		writes := r.Writes("services")
		r.ExpectNoWrite(r.Restart)
		r.ExpectNoWrite(r.AuditAndRest)
		r.Equal("writes of the Service at rest", r.Writes("services"), writes)
		r.Equal("the start of the move after a restart", r.Metric(since), float64(began))

		stop()
		stop = r.NeverDark(m.fresh.ID, 80)
		m.finish()
		m.expectBalancers(m.fresh)
		m.expectOnly(m.fresh)
		r.ExpectAllTrue(m.web)
		r.Equal("the gauge of moves", r.Metric(since), 0.0)

		// What is left in Git does nothing.
		r.ExpectNoWrite(r.Restart)
		r.ExpectNoWrite(func() { r.Replace(m.web); r.AuditAndRest() })
		r.ExpectNoWrite(func() { r.Apply(m.web, rig.Unannotate(rig.MoveTo, rig.Retire, "alicloud-ccm.io/kind")) })
		m.await("")
		m.expectOnly(m.fresh)
		stop()
		r.RemoveAll(m.web)
	})
}

func TestSwitchWaitsUntilEveryPortServes(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI, rig.TCPPorts(80, 81))
		refused := r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Writes: true, Where: func(c sim.Call) bool {
			return c.Params["ListenerPort"] == "81"
		}}})
		m.edit(rig.Move(m.to()), rig.Annotate(rig.Retire, m.old.ID))
		m.await("Building", rig.NewReady, "RAM")
		r.Rest()
		m.fresh = r.NewBalancer(m.web)
		m.expectPublished(m.old)

		r.Cloud.SetHealth("10.1.0.1", false)
		refused.Remove()
		m.await("Building", "NewLoadBalancerServing", "health check")
		m.expectPublished(m.old)

		r.Cloud.SetHealth("10.1.0.1", true)
		m.await("Switched", "does not count")
		r.AuditAndRest()
		m.expectBalancers(m.old, m.fresh)
		m.edit(rig.Unannotate(rig.Retire))
		m.finish()
	})
}

func TestPublishHoldsTheSwitchBack(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Held", m.hold())
		m.edit(rig.Annotate(rig.Retire, m.old.ID))
		r.AuditAndRest()
		m.expectPublished(m.old)
		m.expectBalancers(m.old, m.fresh)

		m.edit(rig.Unannotate(rig.Retire), rig.Annotate(rig.Publish, "lb-mistyped"))
		m.await("Held", "names neither")
		m.edit(rig.Annotate("alicloud-ccm.io/publsh", m.old.ID), rig.Unannotate(rig.Publish))
		r.Rest()
		m.expectPublished(m.old)

		m.edit(rig.Annotate(rig.Publish, m.fresh.ID), rig.Unannotate("alicloud-ccm.io/publsh"))
		m.await("Switched")
		m.expectPublished(m.fresh)
		m.edit(m.hold())
		m.await("Held")
		m.expectPublished(m.old)

		// It has been published, so it is not deleted unasked.
		m.edit(rig.Unannotate(rig.MoveTo))
		m.await("Returned")
		r.Rest()
		m.expectBalancers(m.old, m.fresh)
	})
}

func TestGoingBack(t *testing.T) {
	rig.CaseBoth(t, "before the switch", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.SourceRanges(insider+"/32"))
		m.reach("Held", m.hold())
		m.edit(rig.Unannotate(rig.MoveTo))
		m.await("")
		m.expectBalancers(m.old)
		m.expectOnly(m.old)
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "after the switch", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		stop := r.NeverDark(m.old.ID, 80)
		m.reach("Switched")
		for _, slip := range []rig.Edit{rig.Annotate(rig.MoveTo, "nbl"), rig.Annotate(rig.MoveTo, "", "alicloud-ccm.io/moveto", "nlb")} {
			r.Apply(m.web, slip)
			m.await("Switched", "cannot be read")
		}
		m.edit(rig.Unannotate(rig.MoveTo, "alicloud-ccm.io/moveto"), rig.Annotate(rig.Retire, m.old.ID))
		m.await("Returned", rig.Retire+"="+m.fresh.ID, "names another")
		m.expectPublished(m.old)

		r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.9"))
		r.Rest()
		r.Equal("the pods behind the new balancer", m.serving(m.fresh), []string{"10.1.0.9"})

		m.edit(rig.Annotate(rig.Retire, m.fresh.ID))
		m.await("")
		m.expectBalancers(m.old)
		m.expectOnly(m.old)
		stop()
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "to a balancer that is lost", cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Switched")
		r.DeleteBalancer(m.old.ID)
		r.AuditAndRest()
		r.Apply(m.web, rig.Unannotate(rig.MoveTo), rig.Annotate(rig.Retire, m.fresh.ID))
		m.await("Switched", "returns once it serves")
		m.expectPublished(m.fresh)
		m.finish(rig.Move(m.to()))
		r.RemoveAll(m.web)
	})
}

func TestRetirementCannotBeTakenBack(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		denied := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteLoadBalancer"}, Code: "Forbidden.RAM"})
		m.edit(rig.Annotate(rig.Retire, m.old.ID))
		m.await("Retiring", "RAM")
		m.edit(rig.Unannotate(rig.MoveTo, rig.Retire, "alicloud-ccm.io/kind"))
		r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.9"))
		r.Rest()
		m.expectPublished(m.fresh)
		r.Equal("the pods behind the new balancer", m.serving(m.fresh), []string{"10.1.0.9"})
		denied.Remove()
		m.await("")
		m.expectOnly(m.fresh)
		r.RemoveAll(m.web)
	})
}

func TestMoveThereAndBackAgain(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Switched")
		m.finish()
		m.edit(rig.Move(r.Kind))
		m.await("Switched", "names another")
		third := r.NewBalancer(m.web)
		m.edit(rig.Annotate(rig.Retire, m.fresh.ID))
		m.await("Finished")
		m.expectBalancers(third)
		m.expectOnly(third)
	})
}

func TestOldBalancerIsReleasedIfItIsNotTheServicesToDelete(t *testing.T) {
	rig.CaseBoth(t, "reused", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Reuse(r.MakeBalancer()))
		m.reach("Switched")
		r.ExpectTrue(m.web, "NewLoadBalancerSettingsEffective")
		m.finish()
		m.expectBalancers(m.old, m.fresh)
		r.Equal("the ports of the reused balancer", r.Balancer(m.old.ID).Ports(), []int{})
		r.ExpectAllTrue(m.web)
		r.Remove(m.web)
		m.expectBalancers(m.old)
	})
	rig.CaseBoth(t, "reused, to one that is reused", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Reuse(r.MakeBalancer()))
		theirs := r.AdminFor(m.to()).MakeBalancer()
		m.reach("Switched", rig.ForKind(m.to(), "id", theirs))
		r.Equal("the new balancer", m.fresh.ID, theirs)
		m.finish()
		r.ExpectAllTrue(m.web)
		r.Remove(m.web)
		m.expectBalancers(m.old, m.fresh)
		r.Equal("listeners", len(rig.Listeners(r.Cloud.Snapshot())), 0)
	})
	rig.CaseBoth(t, "preserved until the edit that retires it", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ForKind(r.Kind, rig.Preserve, "true"))
		m.reach("Switched")
		m.finish(rig.Unannotate("alicloud-ccm.io/" + r.Kind.Word() + "." + rig.Preserve))
		r.Equal("the owner of the old balancer", r.Balancer(m.old.ID).Tags[rig.OwnerTag], "")
		r.Remove(m.web)
		m.expectBalancers(m.old)
	})
}

func TestNewServiceHasNothingToMove(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		web := r.Create(rig.Service(rig.CLB, "web", rig.Annotate("alicloud-ccm.io/kind", r.Kind.Other().Word(), rig.Retire, "lb-gone"),
			rig.Move(r.Kind)))
		r.AwaitPhase(web, "Finished")
		r.BalancerOf(web)
		r.Equal("creations", r.Calls("CreateLoadBalancer"), 1)
	})
}
