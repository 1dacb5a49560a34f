package rollouts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// The states in these tests are those that OpenKruise 1.9 leaves a pod in. Package test/kruise has it do so.

const (
	stateLabel = "lifecycle.apps.kruise.io/state"

	ownHook     = `{"labelsHandler": {"` + marker + `": "true"}}`
	markingHook = `{"labelsHandler": {"` + marker + `": "true"}, "markPodNotReady": true}`
	sharedHook  = `{"labelsHandler": {"` + marker + `": "true"}, "finalizersHandler": ["example.com/other"], "markPodNotReady": true}`
)

// workloadOf is a workload that wants two pods of the revision r1 and has so many, with one hook for updates and deletions.
func workloadOf(hook, policy string, pods int) string {
	return fmt.Sprintf(`{"spec": {"replicas": 2, "podManagementPolicy": %q, "lifecycle": {"inPlaceUpdate": %[2]s, "preDelete": %[2]s}},
		"status": {"replicas": %d, "updateRevision": "r1"}}`, policy, hook, pods)
}

// startOf runs a pod of the revision r1 in a kind of workload, and one that stays.
func startOf(r *rig.Rig, kind, workload string) (pod, other string) {
	r.T.Helper()
	r.Workload.Set(workload)
	other = startPod(r, "node-2", "10.1.0.2", ungated)
	pod = startPod(r, "node-1", "10.1.0.1", state("Normal"), label("controller-revision-hash", "r1"),
		func(p *v1.Pod) { p.OwnerReferences[0].Kind = kind })
	awaitMarker(r, pod, true)
	return admit(r, pod), other
}

func label(key, value string) rig.PodEdit { return func(pod *v1.Pod) { pod.Labels[key] = value } }

// notReadyFor does what markPodNotReady does.
func notReadyFor(hookKey string) rig.PodEdit {
	return func(pod *v1.Pod) {
		rig.SetCondition(v1.PodReady, no)(pod)
		rig.SetCondition("KruisePodReady", no)(pod)
		pod.Status.Conditions[len(pod.Status.Conditions)-1].Message = `[{"userAgent":"Lifecycle","key":"` + hookKey + `"}]`
	}
}

func stateOf(r *rig.Rig, name string) string { return r.GetPod(name).Labels[stateLabel] }

func stallsOf(r *rig.Rig, name string) []rig.Event {
	return r.Events(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}, "PodStalled")
}

// expectStall waits for one warning on a pod, which has the remedy and all the texts.
func expectStall(r *rig.Rig, name string, texts ...string) {
	r.T.Helper()
	time.Sleep(5 * time.Minute)
	events := stallsOf(r, name)
	if len(events) != 1 || events[0].Type != v1.EventTypeWarning {
		r.T.Fatalf("want one warning on %s, got %v", name, events)
	}
	for _, text := range append(texts, "kubectl delete pod -n default "+name) {
		if !strings.Contains(events[0].Message, text) {
			r.T.Errorf("%q lacks %q", events[0].Message, text)
		}
	}
}

func expectNoStall(r *rig.Rig, name string) {
	r.T.Helper()
	time.Sleep(5 * time.Minute)
	if events := stallsOf(r, name); len(events) > 0 {
		r.T.Errorf("needless warnings: %v", events)
	}
}

func TestEndedPodIsReleasedAtOnce(t *testing.T) {
	t.Parallel()
	for _, phase := range []v1.PodPhase{v1.PodFailed, v1.PodSucceeded} {
		for _, inState := range []string{"Normal", "PreparingUpdate", "PreparingDelete"} {
			t.Run(string(phase)+"/"+inState, func(t *testing.T) {
				rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
					serveWeb(r, rig.ENI, drainTime("3600"))
					pod, _ := startOf(r, "StatefulSet", workloadOf(ownHook, "Parallel", 2))
					r.UpdatePod(pod, label(stateLabel, inState), rig.SetCondition(v1.PodReady, no),
						func(p *v1.Pod) { p.Status.Phase = phase })
					time.Sleep(time.Second)
					r.Keeps("the pod is released", func() bool { return !marked(r, pod) && stateOf(r, pod) == inState })
				})
			})
		}
	}
}

func TestPodServesAgainWhenItsDeletionIsCalledOff(t *testing.T) {
	for _, policy := range []string{"Parallel", "OrderedReady"} {
		t.Run(policy, func(t *testing.T) {
			rig.RunBoth(t, gated(), func(r *rig.Rig) {
				serveWeb(r, rig.ENI, weighted, drainTime("5"))
				pod, other := startOf(r, "StatefulSet", workloadOf(ownHook, policy, 2))
				r.UpdatePod(pod, label(stateLabel, "PreparingDelete"))
				awaitPod(r, pod, rig.Gate, no, "ServerWithheld")
				r.UpdatePod(pod, rig.SetCondition(v1.PodReady, no))
				awaitMarker(r, pod, false)

				admit(r, pod)
				r.ExpectWeights(80, members{pod: 100, other: 100})
				if !marked(r, pod) || stateOf(r, pod) != "Normal" {
					r.T.Errorf("the next deletion would not wait for a drain: %v", r.GetPod(pod).Labels)
				}
				expectNoStall(r, pod)
			})
		})
	}
}

func TestPodThatCannotServeAgainGetsAWarning(t *testing.T) {
	t.Parallel()
	const parallel, ordered = "Parallel", "OrderedReady"
	none := func(*v1.Pod) {}
	for name, c := range map[string]struct {
		kind, workload, state string
		edit                  func(*v1.Pod)
		says                  string
	}{
		"made unready": {"StatefulSet", workloadOf(markingHook, parallel, 2), "PreparingDelete",
			notReadyFor("preDeleteHook"), "not deleted"},
		"another took part": {"StatefulSet", workloadOf(sharedHook, parallel, 2), "PreparingDelete", none, "not deleted"},
		"surplus":           {"StatefulSet", workloadOf(ownHook, ordered, 4), "PreparingDelete", none, "Parallel"},
		"outdated": {"StatefulSet", workloadOf(ownHook, ordered, 2), "PreparingDelete",
			label("controller-revision-hash", "r0"), "Parallel"},
		"singled out": {"StatefulSet", workloadOf(ownHook, ordered, 2), "PreparingDelete",
			label("apps.kruise.io/specified-delete", "true"), "Parallel"},
		"of a CloneSet":         {"CloneSet", workloadOf(ownHook, "", 2), "PreparingDelete", none, "not deleted"},
		"update does not start": {"CloneSet", workloadOf(ownHook, "", 2), "PreparingUpdate", none, "paused"},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
				serveWeb(r, rig.ENI, drainTime("5"))
				pod, other := startOf(r, c.kind, c.workload)
				r.UpdatePod(pod, label(stateLabel, c.state), c.edit)
				expectStall(r, pod, c.says)
				r.ExpectWeights(80, members{pod: 0, other: 100})
				if marked(r, pod) || stateOf(r, pod) != c.state {
					r.T.Errorf("the labels are %v", r.GetPod(pod).Labels)
				}
			})
		})
	}
}

func TestPodThatAnotherHookHoldsIsNotStalled(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, drainTime("5"))
		pod, other := startOf(r, "StatefulSet", workloadOf(sharedHook, "Parallel", 2))
		r.UpdatePod(pod, label(stateLabel, "PreparingDelete"), func(p *v1.Pod) { p.Finalizers = []string{"example.com/other"} })
		expectNoStall(r, pod)
		r.ExpectWeights(80, members{pod: 0, other: 100})
	})
}

func TestRollbackLetsOpenKruiseLiftItsMark(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, weighted, drainTime("200"))
		pod, other := startOf(r, "CloneSet", workloadOf(markingHook, "", 2))
		r.UpdatePod(pod, label(stateLabel, "PreparingUpdate"), notReadyFor("preUpdateHook"))
		awaitPod(r, pod, draining, yes, "OutOfRotation")
		out := time.Now()
		r.UpdatePod(pod, label(stateLabel, "Normal"))

		// From there OpenKruise goes to Updated, the one step that lifts the mark. It could also start an update.
		r.Eventually("a release in PreparingUpdate", func() bool { return !marked(r, pod) && stateOf(r, pod) == "PreparingUpdate" })
		if took := time.Since(out); took < 199*time.Second {
			r.T.Errorf("released after %s, before the drain was over", took)
		}
		r.UpdatePod(pod, label(stateLabel, "Updated"), rig.SetCondition("KruisePodReady", yes))
		awaitMarker(r, admit(r, pod), true)
		r.ExpectWeights(80, members{pod: 100, other: 100})
		expectNoStall(r, pod)
	})
}

func TestMarkThatOutlivesARollback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		hook, key string
		warns     bool
	}{
		"the hook is shared":        {sharedHook, "preUpdateHook", true},
		"the hook no longer marks":  {ownHook, "preUpdateHook", true},
		"the mark is someone elses": {markingHook, "restart", false},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
				serveWeb(r, rig.ENI, drainTime("5"))
				pod, other := startOf(r, "CloneSet", workloadOf(c.hook, "", 2))
				r.UpdatePod(pod, notReadyFor(c.key))
				if c.warns {
					expectStall(r, pod, "markPodNotReady")
				} else {
					expectNoStall(r, pod)
				}
				r.ExpectWeights(80, members{pod: 0, other: 100})
				if !marked(r, pod) || stateOf(r, pod) != "Normal" {
					r.T.Errorf("the labels are %v", r.GetPod(pod).Labels)
				}
			})
		})
	}
}

func TestResizeWithoutARestartKeepsServing(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, weighted)
		other := startPod(r, "node-2", "10.1.0.2", ungated)
		pod := admit(r, startPod(r, "node-1", "10.1.0.1", state("Normal"), rig.SetCondition("InPlaceUpdateReady", yes)))
		r.UpdatePod(pod, state("Updating"))
		r.Keeps("the pod serves", func() bool { return isOpen(r, pod) && r.Weights(80)[pod] == 100 })
		if calls := r.Cloud.Count(withdrawals); calls != 0 {
			r.T.Errorf("%d calls took a backend out", calls)
		}

		// A marker that came now would make OpenKruise skip the state Updated.
		r.Workload.Set(hooked)
		time.Sleep(2 * time.Minute)
		r.Keeps("the marker stays off", func() bool { return !marked(r, pod) })
		r.UpdatePod(pod, rig.SetCondition("InPlaceUpdateReady", no), rig.SetCondition(v1.PodReady, no))
		r.ExpectWeights(80, members{pod: 0, other: 100})
	})
}

// From Updating, OpenKruise starts a further update without asking the hooks again.
func TestPodThatWasDrainedForAResizeStaysOutUntilItEnds(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, drainTime("5"))
		pod, other := startOf(r, "CloneSet", workloadOf(ownHook, "", 2))
		r.UpdatePod(pod, state("PreparingUpdate"), rig.SetCondition("InPlaceUpdateReady", yes))
		awaitMarker(r, pod, false)
		r.UpdatePod(pod, state("Updating"), rig.SetCondition(v1.PodReady, no))
		expectStall(r, pod, "resize")
		r.ExpectWeights(80, members{pod: 0, other: 100})
		r.UpdatePod(pod, state("Updated"))
		awaitMarker(r, admit(r, pod), true)
		r.ExpectWeights(80, members{pod: 100, other: 100})
	})
}
