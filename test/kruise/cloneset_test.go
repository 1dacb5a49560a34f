//go:build kruise

package kruise

import (
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestCloneSetLosesNoRequest(t *testing.T) {
	l := workload{head: cloneSet, lifecycle: hooks, replicas: 6, viaNodes: true}.start(t, withKruise(t))
	first := l.w.Pods(name)
	l.updateAndScaleIn(first)

	pods := l.losesNothing("rollback of a finished update", func() {
		l.setImage("app:1")
	})
	l.expectKept(first, pods, 4, 2)

	l.setDrainTime("3600")
	pods = l.losesNothing("rollback during the drain", func() {
		l.setImage("app:3")
		l.awaitDraining("PreparingUpdate", 2)
		l.setImage("app:1")
	})
	l.expectKept(first, pods, 4, 2)

	pods = l.losesNothing("scale-in that is called off", func() {
		l.scale(3)
		l.awaitDraining("PreparingDelete", 1)
		l.scale(4)
	})
	l.expectKept(first, pods, 4, 2)
}

// This is the control: it shows that the hooks are what saves the traffic in the other tests.
func TestCloneSetWithoutHooksLosesRequests(t *testing.T) {
	l := workload{head: cloneSet, replicas: 4}.start(t, withKruise(t))
	tallies := l.traffic("in-place update without hooks", func() {
		l.setImage("app:2")
		l.awaitFullStrength()
	})
	// A CLB acts so quickly that it may get away without a loss.
	if !slices.ContainsFunc(tallies, func(tally world.Tally) bool { return tally.FirstLoss != nil }) {
		t.Error("nothing was lost, so the other tests prove nothing")
	}
}

func TestRollbackLeavesNoPodMarkedNotReady(t *testing.T) {
	l := workload{head: cloneSet, lifecycle: markingHooks, replicas: 4}.start(t, withKruise(t))
	first := l.w.Pods(name)
	l.setDrainTime("3600")
	pods := l.losesNothing("rollback under markPodNotReady", func() {
		l.setImage("app:2")
		held := l.awaitDraining("PreparingUpdate", 2)
		l.setImage("app:1")
		for _, pod := range held {
			l.awaitState(pod, "Normal")
		}
		l.setDrainTime("5")
	})
	l.expectKept(first, pods, 4, 0)
}

func TestResizeTakesNoPodOut(t *testing.T) {
	w := withKruise(t, "InPlaceWorkloadVerticalScaling=true")
	l := workload{head: cloneSet, replicas: 4}.start(t, w)
	withdrawals := sim.Match{Where: func(c sim.Call) bool {
		return slices.Contains([]string{"SetVServerGroupAttribute", "RemoveVServerGroupBackendServers",
			"UpdateServerGroupServersAttribute", "RemoveServersFromServerGroup"}, c.Action)
	}}
	first, before := w.Pods(name), w.Cloud.Count(withdrawals)
	pods := l.losesNothing("resize", func() {
		l.cpu = "200m"
		l.apply()
	})
	l.expectKept(first, pods, 4, 0)
	if calls := w.Cloud.Count(withdrawals) - before; calls != 0 {
		t.Errorf("%d calls took a backend out or put it back", calls)
	}
}
