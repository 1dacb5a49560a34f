package moves

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// during holds the reply to the next call that matches, until something else has happened.
func (m *move) during(match sim.Match, cause, meanwhile func()) {
	reached, resume := make(chan struct{}), make(chan struct{})
	m.Cloud.Inject(sim.Fault{Match: match, Times: 1, After: func(sim.Call) {
		close(reached)
		<-resume
	}})
	m.Hurry(func() {
		cause()
		<-reached
		meanwhile()
		time.Sleep(time.Second)
	})
	close(resume)
	m.Rest()
}

// overtakeNextWrite has an edit reach the API server just before the controller's next write.
func (m *move) overtakeNextWrite(edits ...rig.Edit) {
	var once sync.Once
	m.InterceptPatches(func(patch rig.Patch) error {
		once.Do(func() { m.Overtake(m.web, edits...) })
		_, err := patch()
		return err
	})
}

func TestNoStepIsTakenThatAnEditHasJustWithdrawn(t *testing.T) {
	rig.CaseBoth(t, "the way back", cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Held", m.hold())
		r.Rest()
		m.overtakeNextWrite(rig.Move(m.to()))
		r.Apply(m.web, rig.Unannotate(rig.MoveTo))
		m.await("Held", m.fresh.ID)
		r.Equal("warnings", r.Events(m.web, "FailedUpdateStatus"), []rig.Event{})
	})
	rig.CaseBoth(t, "the retirement", cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Switched")
		r.Rest()
		m.overtakeNextWrite(rig.Unannotate(rig.Retire))
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID))
		m.await("Switched")
		m.expectBalancers(m.old, m.fresh)
	})
}

func TestReplaceJustBeforeTheEndOfAMove(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		before := r.Get(m.web)
		m.reach("Switched")
		r.Rest()
		m.during(sim.Match{Action: "DeleteLoadBalancer"}, func() { m.edit(rig.Annotate(rig.Retire, m.old.ID)) },
			func() { m.overtakeNextWrite(savedManifest(before)) })
		m.await("Finished")
		m.expectOnly(m.fresh)
		r.RemoveAll(m.web)
	})
}

func TestPodsChangeWhileTheOldBalancerIsDeleted(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		r.Rest()
		stop := r.NeverDark(m.fresh.ID, 80)
		m.during(sim.Match{Action: "DeleteLoadBalancer"}, func() { m.edit(rig.Annotate(rig.Retire, m.old.ID)) }, func() {
			r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.9"))
			time.Sleep(5 * time.Second)
			r.Equal("the pods meanwhile", m.serving(m.fresh), []string{"10.1.0.9"})
			// The end of the move interrupts the sync for this one.
			r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.10"))
		})
		m.await("Finished")
		r.Equal("the pods", m.serving(m.fresh), []string{"10.1.0.10"})
		m.expectOnly(m.fresh)
		r.ExpectTrue(m.web, rig.Serving)
		stop()
		r.RemoveAll(m.web)
	})
}

func TestNothingIsRetiredForABalancerThatIsGone(t *testing.T) {
	// No audit has run, so the conditions still say that all is well.
	rig.CaseBoth(t, "the new one", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		r.Rest()
		r.AdminFor(m.to()).DeleteBalancer(m.fresh.ID)
		r.OutlastLag()
		stop := r.NeverDark(m.old.ID, 80)
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID))
		m.await("Building", "NewLoadBalancerReady", "is gone")
		m.expectPublished(m.old)
		r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.9"))
		r.Rest()
		r.Equal("the pods behind the old balancer", m.serving(m.old), []string{"10.1.0.9"})

		m.edit(rig.Unannotate(rig.MoveTo), rig.Annotate(rig.Retire, m.fresh.ID))
		m.await("")
		m.expectOnly(m.old)
		stop()
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "and is made again, with another address", cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Switched")
		r.Rest()
		r.AdminFor(m.to()).DeleteBalancer(m.fresh.ID)
		r.OutlastLag()
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID))
		m.reach("Switched", rig.Annotate("alicloud-ccm.io/recreate", m.fresh.ID))
		r.Rest()
		m.await("Switched", "does not count")
		m.expectBalancers(m.old, m.fresh)
	})
	rig.CaseBoth(t, "the old one", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		r.Rest()
		r.DeleteBalancer(m.old.ID)
		r.OutlastLag()
		stop := r.NeverDark(m.fresh.ID, 80)
		r.Apply(m.web, rig.Unannotate(rig.MoveTo), rig.Annotate(rig.Retire, m.fresh.ID))
		r.Rest()
		m.expectPublished(m.fresh)
		m.finish(rig.Move(m.to()))
		stop()
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "or may be", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		r.Rest()
		unread := r.Cloud.Inject(sim.Fault{Code: "InternalError",
			Match: sim.Match{Reads: true, Product: rig.Pick(m.to(), sim.ProductSLB, sim.ProductNLB)}})
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID))
		m.await("Retiring", "cannot be read")
		m.expectBalancers(m.old, m.fresh)
		unread.Remove()
		m.await("Finished")
	})
}

func TestMoveIsNotFooledByReadsThatShowAReleasedBalancer(t *testing.T) {
	ends := map[string]func(*move) rig.Balancer{
		"retired": func(m *move) rig.Balancer {
			m.edit(rig.Unannotate(rig.Publish))
			m.await("Switched")
			m.edit(rig.Annotate(rig.Retire, m.old.ID))
			m.await("Finished")
			return m.fresh
		},
		"taken back": func(m *move) rig.Balancer {
			m.edit(rig.Unannotate(rig.MoveTo, rig.Publish))
			m.await("")
			return m.old
		},
	}
	for name, end := range ends {
		for _, restarts := range []bool{false, true} {
			rig.CaseBoth(t, fmt.Sprint(name, ", restart ", restarts), cluster(), func(r *rig.Rig) {
				m := serve(r, rig.ENI)
				m.reach("Held", m.hold())
				r.Rest()
				late := r.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Invisible: rig.ReadLag - time.Second})
				stays := end(m)
				late.Remove()
				if restarts {
					r.Start()
				}
				m.edit(rig.Move(stays.Kind.Other()))
				m.await("Switched")
				third := r.NewBalancer(m.web)
				m.expectBalancers(stays, third)
				m.expectPublished(third)
				r.Equal("refusals", r.Events(m.web, "MoveRefused"), []rig.Event{})
				r.RemoveAll(m.web)
			})
		}
	}
}

func TestNewLeaderReleasesWhatItsReadsDoNotShowYet(t *testing.T) {
	rig.Run(t, rig.CLB, cluster(), func(r *rig.Rig) {
		theirs := r.AdminFor(rig.NLB).MakeBalancer()
		m := serve(r, rig.ForKind(rig.NLB, "id", theirs, rig.Override, "true"))
		list := accessList(r)
		r.Rest()
		late := r.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Invisible: rig.ReadLag - time.Second})
		m.reach("Held", m.hold())
		late.Remove()
		// This blocks the new leader's first audit, whose plan is then empty whatever it has read.
		r.EditListener(m.old.Listener(80), "AclStatus", "on", "AclType", "white", "AclId", list)
		r.Start()
		m.edit(rig.Unannotate(rig.MoveTo))
		m.await("")
		r.Equal("the ports of the reused NLB", r.Balancer(theirs).Ports(), []int{})
		r.RemoveAll(m.web)
	})
}
