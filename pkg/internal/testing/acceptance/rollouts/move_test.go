package rollouts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// serveMovable is serveWeb with pod backends, for a Service whose class does not pin its kind.
func serveMovable(r *rig.Rig) {
	r.T.Helper()
	serveWeb(r, rig.ENI, weighted, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word()), func(s *v1.Service) { s.Spec.LoadBalancerClass = nil })
}

// on narrows a match to the calls for one kind.
func on(kind rig.Kind, match sim.Match) sim.Match {
	match.Product = rig.Pick(kind, sim.ProductSLB, sim.ProductNLB)
	return match
}

func getsTraffic(r *rig.Rig, balancer rig.Balancer, pod string) bool {
	backends := r.Balancer(balancer.ID).GroupBehind(80).Backends
	return rig.HasWeight(rig.Find(backends, func(b sim.Backend) bool { return b.IP == pod }))
}

func TestGatesAndHooksWaitForBothBalancersOfAMove(t *testing.T) {
	for name, slow := range map[string]func(rig.Kind) rig.Kind{"the old": func(k rig.Kind) rig.Kind { return k }, "the new": rig.Kind.Other} {
		rig.CaseBoth(t, name+" is slow", gated(), func(r *rig.Rig) {
			serveMovable(r)
			leaving := startHooked(r, "node-1", "10.1.0.1")
			r.Update(r.Web, rig.Move(r.Kind.Other()))
			r.AwaitPhase(r.Web, "Switched")

			refusal := r.Cloud.Inject(sim.Fault{Match: on(slow(r.Kind), additions), Code: "QuotaExceeded.Count"})
			pod := startPod(r, "node-2", "10.1.0.2")
			awaitPod(r, pod, rig.Gate, no, "ServerNotRegistered", "QuotaExceeded.Count")
			r.Keeps("the gate is closed", func() bool { return !isOpen(r, pod) })
			refusal.Remove()
			admit(r, pod)

			refusal = r.Cloud.Inject(sim.Fault{Match: on(slow(r.Kind), withdrawals), Code: "QuotaExceeded.Count"})
			r.UpdatePod(leaving, state("PreparingDelete"))
			awaitPod(r, leaving, draining, no, "InRotation", "QuotaExceeded.Count")
			r.Wait(time.Minute)
			r.Equal("the pod is held", marked(r, leaving), true)
			refusal.Remove()
			awaitMarker(r, leaving, false)
		})
	}
}

func TestNeitherBalancerOfAMoveDelaysTheOthersWithdrawal(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveMovable(r)
		old := r.BalancerOf(r.Web)
		first, second := admit(r, startPod(r, "node-1", "10.1.0.1")), admit(r, startPod(r, "node-1", "10.1.0.2"))
		admit(r, startPod(r, "node-2", "10.1.0.3"))
		r.Update(r.Web, rig.Move(r.Kind.Other()))
		r.AwaitPhase(r.Web, "Switched")
		fresh := r.NewBalancer(r.Web)
		r.Rest()

		for pod, balancers := range map[string][2]rig.Balancer{first: {old, fresh}, second: {fresh, old}} {
			stuck, prompt := balancers[0], balancers[1]
			hang := r.Cloud.Inject(sim.Fault{Match: on(stuck.Kind, withdrawals), Hang: true})
			r.Hurry(func() { r.UpdatePod(pod, terminating) })
			time.Sleep(3 * time.Second)
			r.Equal("traffic through the balancer that answers", getsTraffic(r, prompt, pod), false)
			hang.Remove()
			r.Rest()
			r.Equal("traffic through the other", getsTraffic(r, stuck, pod), false)
		}
	})
}

func TestRolloutDoesNotWaitForABalancerThatIsBeingBuilt(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveMovable(r)
		old := r.BalancerOf(r.Web)
		leaving := admit(r, startPod(r, "node-1", "10.1.0.1"))
		// Health can take longer to show than a call may last.
		r.Apply(r.Web, rig.Annotate("alicloud-ccm.io/readiness-gate", "registered"))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Delay: 12 * time.Second, Times: 1})
		var pod string
		r.Hurry(func() {
			r.Update(r.Web, rig.Move(r.Kind.Other()))
			time.Sleep(time.Second)
			pod = admit(r, startPod(r, "node-2", "10.1.0.2"))
			r.UpdatePod(leaving, terminating)
			time.Sleep(2 * time.Second)
		})
		r.Equal("balancers so far", len(rig.Balancers(r.Cloud.Snapshot())), 1)
		r.Equal("traffic to the pod that leaves", getsTraffic(r, old, leaving), false)

		r.AwaitPhase(r.Web, "Switched")
		fresh := r.NewBalancer(r.Web)
		r.Equal("traffic through the new balancer", []bool{getsTraffic(r, fresh, leaving), getsTraffic(r, fresh, pod)}, []bool{false, true})
	})
}
