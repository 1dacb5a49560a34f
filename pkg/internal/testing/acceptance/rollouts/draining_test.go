package rollouts

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

type members = map[string]int

var weighted = rig.Annotate("scheduler", "wrr")

func notServing(pod *v1.Pod) {
	rig.SetCondition(v1.ContainersReady, no)(pod)
	rig.SetCondition(v1.PodReady, no)(pod)
}

func TestNewPodIsAddedBeforeAnOldOneLeaves(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI)
		old := startPod(r, "node-1", "10.1.0.1", ungated)
		r.Stop()
		startPod(r, "node-2", "10.1.0.2", ungated)
		r.UpdatePod(old, terminating)
		refusal := r.Cloud.Inject(sim.Fault{Match: additions, Code: "QuotaExceeded.ServerNum"})
		r.Start()
		r.ExpectWeights(80, members{old: 100})

		r.Cloud.ResetCalls()
		refusal.Remove()
		r.Converge()
		writes := r.CloudWrites()
		last := len(writes) - 1
		if slices.IndexFunc(writes, withdrawals.Where) != last || r.Weights(80)[old] != 0 || r.Weights(80)["10.1.0.2"] != 100 {
			r.T.Errorf("writes %v, members %v", writes, r.Weights(80))
		}
	})
}

func TestTerminatingPodDrainsByWeight(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, weighted)
		a, b := startPod(r, "node-1", "10.1.0.1", ungated), startPod(r, "node-2", "10.1.0.2", ungated)
		r.UpdatePod(a, terminating)
		r.ExpectWeights(80, members{a: 0, b: 100})
		r.UpdatePod(b, terminating)
		r.ExpectWeights(80, members{a: 100, b: 100})

		// A pod behind its gate is no reason yet to turn the last serving ones away.
		c := startIll(r, "node-1", "10.1.0.3")
		r.ExpectWeights(80, members{a: 100, b: 100, c: 100})
		r.Cloud.SetHealth(c, true)
		admit(r, c)
		r.ExpectWeights(80, members{a: 0, b: 0, c: 100})
		r.UpdatePod(a, notServing)
		r.ExpectWeights(80, members{b: 0, c: 100})
	})
}

func TestTerminatingPodIsRemovedWhereWeightsDoNotCount(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Annotate("scheduler", "rr"))
		a, b := startPod(r, "node-1", "10.1.0.1", ungated), startPod(r, "node-2", "10.1.0.2", ungated)
		r.UpdatePod(a, terminating)
		r.ExpectWeights(80, members{b: 100})
		outlast := false
		if r.Kind == rig.CLB {
			outlast = r.CLB(r.Web).Listeners[0].Attributes["ConnectionDrain"] == "on"
		} else {
			group, _ := r.Cloud.NLBGroup(r.NLB(r.Web).Listeners[0].GroupID)
			outlast = group.Attributes["ConnectionDrainEnabled"] == "false" // An NLB then leaves them open.
		}
		if !outlast {
			r.T.Error("the removal cuts the pod's connections")
		}
	})
}

func TestPodWithoutAnInterfaceHoldsNothingUp(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI)
		kept, dead := admit(r, startPod(r, "node-1", "10.1.0.1")), startPod(r, "node-2", "10.1.0.2", ungated)
		r.CatchUp()
		r.Cloud.Deny("ecs:DescribeNetworkInterfaces")
		r.Start()
		fresh := startPod(r, "node-2", "10.1.0.3")
		r.UpdatePod(dead, notServing)
		r.ExpectWeights(80, members{kept: 100})
		awaitPod(r, fresh, rig.Gate, no, "ServerNotRegistered", "PermissionDenied")
		r.Keeps("the ready pod's gate is open", func() bool { return isOpen(r, kept) })
	})
}

func TestNodeMarkedByTheAutoscalerDrains(t *testing.T) {
	mark := func(node *v1.Node) {
		node.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler", Effect: v1.TaintEffectNoSchedule}}
	}
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, weighted)
		r.UpdateNode("node-1", mark)
		r.ExpectWeights(80, members{"node-1": 0, "node-2": 100})
		r.UpdateNode("node-1", func(node *v1.Node) { node.Spec.Taints = nil })
		r.ExpectWeights(80, members{"node-1": 100, "node-2": 100})

		startPod(r, "node-1", "10.1.0.1", ungated)
		startPod(r, "node-2", "10.1.0.2", ungated)
		r.Update(r.Web, rig.Local)
		r.UpdateNode("node-2", mark)
		r.ExpectWeights(80, members{"node-1": 1, "node-2": 0})
	})
}
