package moves

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const paused = "alicloud-ccm.io/paused"

// expectFollowed moves the Service to another pod, and names the balancers that must follow.
func (m *move) expectFollowed(address string, balancers ...rig.Balancer) {
	m.T.Helper()
	m.SetEndpoints(m.web, m.Pod("node-2", address))
	m.Rest()
	for _, balancer := range balancers {
		m.Equal("the pods behind the "+string(balancer.Kind), m.serving(balancer), []string{address})
	}
}

func TestMoveLeavesTheDriftOfTheOldBalancerAlone(t *testing.T) {
	reporting := func(m *move) { m.Apply(m.web, rig.Annotate(rig.DriftPolicy, "report")) }
	adopted := func(m *move) {
		m.Inherit(m.web)
		m.Restart()
		m.ExpectFalse(m.web, rig.FullyManaged, "Adopted")
	}
	for name, prepare := range map[string]func(*move){"drift is only reported": reporting, "adopted": adopted} {
		rig.CaseBoth(t, name, cluster(), func(r *rig.Rig) {
			m := serve(r, rig.ENI, rig.TCPPorts(80, 81))
			r.Rest()
			prepare(m)
			r.StopListener(m.old.Listener(81))
			r.AuditAndRest()
			r.Cloud.ResetCalls()
			m.reach("Switched")
			r.AuditAndRest()
			r.Equal("writes to the old balancer", r.Cloud.Count(sim.Match{Writes: true, Product: r.Pick(sim.ProductSLB, sim.ProductNLB)}), 0)
			m.expectFollowed("10.1.0.9", m.old, m.fresh)
			m.finish()
			m.expectOnly(m.fresh)
			r.ExpectAllTrue(m.web)
			r.Equal("whether the new balancer counts as adopted", r.Condition(m.web, rig.FullyManaged) != nil, false)
			r.RemoveAll(m.web)
		})
	}
}

func TestPauseStopsAMove(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		whilePaused := func(edit rig.Edit, then string) {
			r.Rest()
			published := r.Published(m.web)
			r.ExpectNoWrite(func() {
				r.Apply(m.web, rig.Annotate(paused, "true"), edit)
				r.Restart()
			})
			r.Equal("the address", r.Published(m.web), published)
			m.edit(rig.Unannotate(paused))
			m.await(then)
		}
		m.edit(m.hold())
		whilePaused(rig.Move(m.to()), "Held")
		whilePaused(rig.Unannotate(rig.MoveTo), "")
		whilePaused(rig.Move(m.to()), "Held")
		whilePaused(rig.Unannotate(rig.Publish), "Switched")
		whilePaused(rig.Annotate(rig.Retire, m.old.ID), "Finished")
		r.RemoveAll(m.web)
	})
}

func TestMoveGoesOnWhileSomeoneKeepsRemovingTheMarks(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI, rig.SourceRanges(insider+"/32"))
		r.NeverOpen(outsider, 80)
		fight := func(phase string, edits ...rig.Edit) {
			r.Hurry(func() {
				r.Replace(m.web, edits...)
				for range 240 {
					time.Sleep(500 * time.Millisecond)
					if len(r.Get(m.web).Finalizers) > 0 {
						r.Replace(m.web)
					}
				}
			})
			r.Expect(m.web, rig.Moved, map[bool]metav1.ConditionStatus{true: "True", false: "False"}[phase == "Finished"], phase)
		}
		fight("Switched", rig.Move(m.to()))
		m.fresh = rig.Find(rig.Balancers(r.Cloud.Snapshot()), func(b rig.Balancer) bool { return b.Kind == m.to() })
		m.expectBalancers(m.old, m.fresh)
		m.expectPublished(m.fresh)
		fight("Finished", rig.Annotate(rig.Retire, m.old.ID))
		m.expectBalancers(m.fresh)
		r.Wait(10 * time.Minute)
		m.expectOnly(m.fresh)
		r.RemoveAll(m.web)
	})
}

func (m *move) turnOff(kind rig.Kind) {
	m.Options.Off = kind
	m.Restart()
}

func TestKindThatIsTurnedOffStopsOnlyItsOwnBalancer(t *testing.T) {
	expectNoCall := func(m *move, kind rig.Kind) {
		m.Equal("calls for the "+string(kind), m.Cloud.Calls(sim.Match{Product: rig.Pick(kind, sim.ProductSLB, sim.ProductNLB)}), []sim.Call{})
	}
	rig.CaseBoth(t, "the new one, from the start", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.turnOff(m.to())
		m.expectRefusal("turned off")
		m.expectFollowed("10.1.0.9", m.old)
		expectNoCall(m, m.to())
	})
	rig.CaseBoth(t, "the new one, and the move is taken back", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Held", m.hold())
		m.turnOff(m.to())
		r.Cloud.ResetCalls()
		m.edit(rig.Unannotate(rig.MoveTo))
		m.expectFollowed("10.1.0.9", m.old)
		m.await("Retiring", "turned off")
		expectNoCall(m, m.to())
		m.turnOff("")
		m.await("")
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "the old one, after the switch", cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI)
		m.reach("Switched")
		m.turnOff(r.Kind)
		r.Cloud.ResetCalls()
		m.expectFollowed("10.1.0.8", m.fresh)
		m.edit(rig.Annotate(rig.Retire, m.old.ID))
		m.expectFollowed("10.1.0.9", m.fresh)
		m.await("Retiring", "turned off")
		expectNoCall(m, r.Kind)
		m.turnOff("")
		m.await("Finished")
		r.RemoveAll(m.web)
	})
}

func TestMoveBackFindsThePreservedBalancer(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ENI, rig.SourceRanges(insider+"/32"), rig.ForKind(r.Kind, rig.Preserve, "true"))
		r.NeverOpen(outsider, 80)
		m.reach("Switched")
		m.finish()
		r.Rest()
		m.edit(rig.Move(r.Kind), rig.ForKind(r.Kind, rig.Preserve, ""), rig.Annotate(rig.Publish, m.fresh.ID), rig.Unannotate(rig.Retire))
		m.await("Held", m.old.ID)
		m.expectFollowed("10.1.0.9", m.fresh, m.old)

		// This move has not published it, but clients may know its address.
		r.Apply(m.web, rig.Unannotate(rig.MoveTo, "alicloud-ccm.io/kind"))
		m.await("Returned")
		m.expectBalancers(m.old, m.fresh)
		r.RemoveAll(m.web)
	})
}
