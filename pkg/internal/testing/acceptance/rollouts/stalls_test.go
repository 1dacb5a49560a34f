package rollouts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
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
func (s *stage) startOf(kind, workload string) (pod, other string) {
	s.t.Helper()
	s.workload.Store(workload)
	other = s.start("node-2", "10.1.0.2", ungated)
	pod = s.start("node-1", "10.1.0.1", state("Normal"), label("controller-revision-hash", "r1"),
		func(p *v1.Pod) { p.OwnerReferences[0].Kind = kind })
	s.awaitMarker(pod, true)
	return s.admit(pod), other
}

func label(key, value string) func(*v1.Pod) { return func(pod *v1.Pod) { pod.Labels[key] = value } }

// notReadyFor does what markPodNotReady does.
func notReadyFor(hookKey string) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		set(v1.PodReady, no)(pod)
		set("KruisePodReady", no)(pod)
		pod.Status.Conditions[len(pod.Status.Conditions)-1].Message = `[{"userAgent":"Lifecycle","key":"` + hookKey + `"}]`
	}
}

func (s *stage) stateOf(name string) string { return s.pod(name).Labels[stateLabel] }

func (s *stage) stalls(name string) []rig.Event {
	return s.Events(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}, "PodStalled")
}

// expectStall waits for one warning on a pod, which has the remedy and all the texts.
func (s *stage) expectStall(name string, texts ...string) {
	s.t.Helper()
	time.Sleep(5 * time.Minute)
	events := s.stalls(name)
	if len(events) != 1 || events[0].Type != v1.EventTypeWarning {
		s.t.Fatalf("want one warning on %s, got %v", name, events)
	}
	for _, text := range append(texts, "kubectl delete pod -n default "+name) {
		if !strings.Contains(events[0].Message, text) {
			s.t.Errorf("%q lacks %q", events[0].Message, text)
		}
	}
}

func (s *stage) expectNoStall(name string) {
	s.t.Helper()
	time.Sleep(5 * time.Minute)
	if events := s.stalls(name); len(events) > 0 {
		s.t.Errorf("needless warnings: %v", events)
	}
}

func TestEndedPodIsReleasedAtOnce(t *testing.T) {
	t.Parallel()
	for _, phase := range []v1.PodPhase{v1.PodFailed, v1.PodSucceeded} {
		for _, inState := range []string{"Normal", "PreparingUpdate", "PreparingDelete"} {
			t.Run(string(phase)+"/"+inState, func(t *testing.T) {
				onStage(t, alibaba.CLB, func(s *stage) {
					s.serve(rig.ENI, drainTime("3600"))
					pod, _ := s.startOf("StatefulSet", workloadOf(ownHook, "Parallel", 2))
					s.edit(pod, label(stateLabel, inState), set(v1.PodReady, no), func(p *v1.Pod) { p.Status.Phase = phase })
					time.Sleep(time.Second)
					s.keeps("the pod is released", func() bool { return !s.marked(pod) && s.stateOf(pod) == inState })
				})
			})
		}
	}
}

func TestPodServesAgainWhenItsDeletionIsCalledOff(t *testing.T) {
	for _, policy := range []string{"Parallel", "OrderedReady"} {
		t.Run(policy, func(t *testing.T) {
			bothKinds(t, func(s *stage) {
				s.serve(rig.ENI, weighted, drainTime("5"))
				pod, other := s.startOf("StatefulSet", workloadOf(ownHook, policy, 2))
				s.edit(pod, label(stateLabel, "PreparingDelete"))
				s.await(pod, gate, no, "ServerWithheld")
				s.edit(pod, set(v1.PodReady, no))
				s.awaitMarker(pod, false)

				s.admit(pod)
				s.expectMembers(members{pod: 100, other: 100})
				if !s.marked(pod) || s.stateOf(pod) != "Normal" {
					s.t.Errorf("the next deletion would not wait for a drain: %v", s.pod(pod).Labels)
				}
				s.expectNoStall(pod)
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
		"made unready":          {"StatefulSet", workloadOf(markingHook, parallel, 2), "PreparingDelete", notReadyFor("preDeleteHook"), "not deleted"},
		"another took part":     {"StatefulSet", workloadOf(sharedHook, parallel, 2), "PreparingDelete", none, "not deleted"},
		"surplus":               {"StatefulSet", workloadOf(ownHook, ordered, 4), "PreparingDelete", none, "Parallel"},
		"outdated":              {"StatefulSet", workloadOf(ownHook, ordered, 2), "PreparingDelete", label("controller-revision-hash", "r0"), "Parallel"},
		"singled out":           {"StatefulSet", workloadOf(ownHook, ordered, 2), "PreparingDelete", label("apps.kruise.io/specified-delete", "true"), "Parallel"},
		"of a CloneSet":         {"CloneSet", workloadOf(ownHook, "", 2), "PreparingDelete", none, "not deleted"},
		"update does not start": {"CloneSet", workloadOf(ownHook, "", 2), "PreparingUpdate", none, "paused"},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, alibaba.CLB, func(s *stage) {
				s.serve(rig.ENI, drainTime("5"))
				pod, other := s.startOf(c.kind, c.workload)
				s.edit(pod, label(stateLabel, c.state), c.edit)
				s.expectStall(pod, c.says)
				s.expectMembers(members{pod: 0, other: 100})
				if s.marked(pod) || s.stateOf(pod) != c.state {
					s.t.Errorf("the labels are %v", s.pod(pod).Labels)
				}
			})
		})
	}
}

func TestPodThatAnotherHookHoldsIsNotStalled(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI, drainTime("5"))
		pod, other := s.startOf("StatefulSet", workloadOf(sharedHook, "Parallel", 2))
		s.edit(pod, label(stateLabel, "PreparingDelete"), func(p *v1.Pod) { p.Finalizers = []string{"example.com/other"} })
		s.expectNoStall(pod)
		s.expectMembers(members{pod: 0, other: 100})
	})
}

func TestRollbackLetsOpenKruiseLiftItsMark(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, weighted, drainTime("200"))
		pod, other := s.startOf("CloneSet", workloadOf(markingHook, "", 2))
		s.edit(pod, label(stateLabel, "PreparingUpdate"), notReadyFor("preUpdateHook"))
		s.await(pod, draining, yes, "OutOfRotation")
		out := time.Now()
		s.edit(pod, label(stateLabel, "Normal"))

		// From there OpenKruise goes to Updated, the one step that lifts the mark. It could also start an update.
		s.Eventually("a release in PreparingUpdate", func() bool { return !s.marked(pod) && s.stateOf(pod) == "PreparingUpdate" })
		if took := time.Since(out); took < 199*time.Second {
			s.t.Errorf("released after %s, before the drain was over", took)
		}
		s.edit(pod, label(stateLabel, "Updated"), set("KruisePodReady", yes))
		s.awaitMarker(s.admit(pod), true)
		s.expectMembers(members{pod: 100, other: 100})
		s.expectNoStall(pod)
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
			onStage(t, alibaba.CLB, func(s *stage) {
				s.serve(rig.ENI, drainTime("5"))
				pod, other := s.startOf("CloneSet", workloadOf(c.hook, "", 2))
				s.edit(pod, notReadyFor(c.key))
				if c.warns {
					s.expectStall(pod, "markPodNotReady")
				} else {
					s.expectNoStall(pod)
				}
				s.expectMembers(members{pod: 0, other: 100})
				if !s.marked(pod) || s.stateOf(pod) != "Normal" {
					s.t.Errorf("the labels are %v", s.pod(pod).Labels)
				}
			})
		})
	}
}

func TestResizeWithoutARestartKeepsServing(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, weighted)
		other := s.start("node-2", "10.1.0.2", ungated)
		pod := s.admit(s.start("node-1", "10.1.0.1", state("Normal"), set("InPlaceUpdateReady", yes)))
		s.edit(pod, state("Updating"))
		s.keeps("the pod serves", func() bool { return s.isOpen(pod) && s.weights()[pod] == 100 })
		if calls := s.Cloud.Count(withdrawals); calls != 0 {
			s.t.Errorf("%d calls took a backend out", calls)
		}

		// A marker that came now would make OpenKruise skip the state Updated.
		s.workload.Store(hooked)
		time.Sleep(2 * time.Minute)
		s.keeps("the marker stays off", func() bool { return !s.marked(pod) })
		s.edit(pod, set("InPlaceUpdateReady", no), set(v1.PodReady, no))
		s.expectMembers(members{pod: 0, other: 100})
	})
}

// From Updating, OpenKruise starts a further update without asking the hooks again.
func TestPodThatWasDrainedForAResizeStaysOutUntilItEnds(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI, drainTime("5"))
		pod, other := s.startOf("CloneSet", workloadOf(ownHook, "", 2))
		s.edit(pod, state("PreparingUpdate"), set("InPlaceUpdateReady", yes))
		s.awaitMarker(pod, false)
		s.edit(pod, state("Updating"), set(v1.PodReady, no))
		s.expectStall(pod, "resize")
		s.expectMembers(members{pod: 0, other: 100})
		s.edit(pod, state("Updated"))
		s.awaitMarker(s.admit(pod), true)
		s.expectMembers(members{pod: 100, other: 100})
	})
}
