package rollouts

import (
	"maps"
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

type members = map[string]int

var weighted = rig.Annotate("scheduler", "wrr")

func (s *stage) expectMembers(want members) {
	s.t.Helper()
	if got := s.weights(); !maps.Equal(got, want) {
		s.t.Fatalf("members: want %v, got %v", want, got)
	}
}

func notServing(pod *v1.Pod) {
	set(v1.ContainersReady, no)(pod)
	set(v1.PodReady, no)(pod)
}

func TestNewPodIsAddedBeforeAnOldOneLeaves(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		old := s.start("node-1", "10.1.0.1", ungated)
		s.Stop()
		s.start("node-2", "10.1.0.2", ungated)
		s.edit(old, terminating)
		refusal := s.Cloud.Inject(sim.Fault{Match: additions, Code: "QuotaExceeded.ServerNum"})
		s.Start()
		s.expectMembers(members{old: 100})

		s.Cloud.ResetCalls()
		refusal.Remove()
		s.Converge()
		writes := s.Cloud.Calls(sim.Match{Writes: true})
		if last := len(writes) - 1; slices.IndexFunc(writes, withdrawals.Where) != last || s.weights()[old] != 0 || s.weights()["10.1.0.2"] != 100 {
			s.t.Errorf("writes %v, members %v", writes, s.weights())
		}
	})
}

func TestTerminatingPodDrainsByWeight(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, weighted)
		a, b := s.start("node-1", "10.1.0.1", ungated), s.start("node-2", "10.1.0.2", ungated)
		s.edit(a, terminating)
		s.expectMembers(members{a: 0, b: 100})
		s.edit(b, terminating)
		s.expectMembers(members{a: 100, b: 100})

		// A pod behind its gate is no reason yet to turn the last serving ones away.
		c := s.startIll("node-1", "10.1.0.3")
		s.expectMembers(members{a: 100, b: 100, c: 100})
		s.Cloud.SetHealth(c, true)
		s.admit(c)
		s.expectMembers(members{a: 0, b: 0, c: 100})
		s.edit(a, notServing)
		s.expectMembers(members{b: 0, c: 100})
	})
}

func TestTerminatingPodIsRemovedWhereWeightsDoNotCount(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, rig.Annotate("scheduler", "rr"))
		a, b := s.start("node-1", "10.1.0.1", ungated), s.start("node-2", "10.1.0.2", ungated)
		s.edit(a, terminating)
		s.expectMembers(members{b: 100})
		outlast := false
		if s.kind == alibaba.CLB {
			outlast = s.CLB(s.web).Listeners[0].Attributes["ConnectionDrain"] == "on"
		} else {
			group, _ := s.Cloud.NLBGroup(s.NLB(s.web).Listeners[0].GroupID)
			outlast = group.Attributes["ConnectionDrainEnabled"] == "false" // An NLB then leaves them open.
		}
		if !outlast {
			s.t.Error("the removal cuts the pod's connections")
		}
	})
}

func TestPodWithoutAnInterfaceHoldsNothingUp(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		kept, dead := s.admit(s.start("node-1", "10.1.0.1")), s.start("node-2", "10.1.0.2", ungated)
		s.CatchUp()
		s.Cloud.Deny("ecs:DescribeNetworkInterfaces")
		s.Start()
		fresh := s.start("node-2", "10.1.0.3")
		s.edit(dead, notServing)
		s.expectMembers(members{kept: 100})
		s.await(fresh, gate, no, "ServerNotRegistered", "PermissionDenied")
		s.keeps("the ready pod's gate is open", func() bool { return s.isOpen(kept) })
	})
}

func TestNodeMarkedByTheAutoscalerDrains(t *testing.T) {
	mark := func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: v1.TaintEffectNoSchedule}}
	}
	bothKinds(t, func(s *stage) {
		s.serve(weighted)
		s.UpdateNode("node-1", mark)
		s.expectMembers(members{"node-1": 0, "node-2": 100})
		s.UpdateNode("node-1", func(node *v1.Node) { node.Spec.Taints = nil })
		s.expectMembers(members{"node-1": 100, "node-2": 100})

		s.start("node-1", "10.1.0.1", ungated)
		s.start("node-2", "10.1.0.2", ungated)
		s.Update(s.web, rig.Local)
		s.UpdateNode("node-2", mark)
		s.expectMembers(members{"node-1": 1, "node-2": 0})
	})
}
