package rollouts

import (
	"errors"
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	marker                       = "alicloud-ccm.io/load-balancer"
	draining v1.PodConditionType = "alicloud-ccm.io/draining"
	hooked                       = `{"spec": {"lifecycle": {"inPlaceUpdate": {"labelsHandler": {"` + marker + `": "true", "example.com/other": "x"}}}}}`
)

func state(name string) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Labels["lifecycle.apps.kruise.io/state"] = name
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1alpha1", Kind: "CloneSet", Name: "web", UID: "clones", Controller: new(true)}}
	}
}

func drainTime(seconds string) rig.Edit { return rig.Annotate("alicloud-ccm.io/drain-time", seconds) }

func (s *stage) marked(name string) bool { return s.pod(name).Labels[marker] == "true" }

func (s *stage) awaitMarker(name string, present bool) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("the marker of %s to be present: %t", name, present), func() bool { return s.marked(name) == present })
}

// startHooked runs a ready pod of a workload that names the marker.
func (s *stage) startHooked(node, address string, edits ...func(*v1.Pod)) string {
	s.t.Helper()
	s.workload.Store(hooked)
	pod := s.start(node, address, append(edits, state("Normal"))...)
	if s.awaitMarker(pod, true); len(s.pod(pod).Spec.ReadinessGates) > 0 {
		s.admit(pod)
	}
	return pod
}

func TestInPlaceUpdateOfADirectBackend(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, weighted, drainTime("45"))
		s.workload.Store(hooked)
		other := s.start("node-2", "10.1.0.2", ungated)
		pod := s.startIll("node-1", "10.1.0.1", state("PreparingNormal"), func(p *v1.Pod) { p.Labels["example.com/other"] = "x" })
		enter := func() {
			s.await(pod, gate, no, "ServerUnhealthy")
			s.keeps("an unhealthy pod has no marker", func() bool { return !s.marked(pod) })
			s.Cloud.SetHealth(pod, true)
			s.awaitMarker(pod, true)
			s.edit(s.admit(pod), state("Normal"))
			s.expectMembers(members{pod: 100, other: 100})
		}
		enter()

		refusal := s.Cloud.Inject(sim.Fault{Match: withdrawals, Code: "QuotaExceeded.Count"})
		s.edit(pod, state("PreparingUpdate"))
		s.await(pod, draining, no, "InRotation", "web", "QuotaExceeded.Count")
		s.keeps("a pod in rotation is held and ready", func() bool { return s.marked(pod) && s.isOpen(pod) })
		allowed := time.Now()
		refusal.Remove()
		s.await(pod, gate, no, "ServerWithheld")
		s.expectMembers(members{pod: 0, other: 100})
		s.awaitMarker(pod, false)
		if took := time.Since(allowed); took < 45*time.Second || s.pod(pod).Labels["example.com/other"] != "x" {
			s.t.Errorf("released after %s, with the labels %v", took, s.pod(pod).Labels)
		}

		s.edit(pod, state("Updating"), set(v1.PodReady, no))
		s.Start()
		s.keeps("an updating pod stays out", func() bool { return !s.marked(pod) && !s.isOpen(pod) && s.weights()[pod] == 0 })
		s.Cloud.SetHealth(pod, false)
		s.edit(pod, state("Updated"))
		enter()
		s.await(pod, draining, no, "NotHeld")
	})
}

func TestRestartResumesTheDrain(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI)
		pod := s.startHooked("node-1", "10.1.0.1", ungated)
		s.edit(pod, state("PreparingDelete"))
		s.await(pod, draining, yes, "OutOfRotation")
		out := time.Now()
		time.Sleep(20 * time.Second)
		s.Start()
		s.awaitMarker(pod, false)
		if took := time.Since(out).Round(time.Second); took < 29*time.Second || took > 31*time.Second {
			s.t.Errorf("released after %s, not the default of 30 s", took)
		}
	})
}

func TestRollbackBeforeTheRelease(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI, drainTime("3600"))
		pod := s.startHooked("node-1", "10.1.0.1")
		s.edit(pod, state("PreparingUpdate"))
		s.await(pod, gate, no, "ServerWithheld")
		s.edit(pod, set(v1.PodReady, no), state("Normal"))
		s.admit(pod)
		s.await(pod, draining, no, "NotHeld")
		if s.expectMembers(members{pod: 100}); !s.marked(pod) {
			s.t.Error("the marker is gone")
		}
	})
}

func TestEveryServiceMustLetGo(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI, drainTime("0"))
		second := s.Create(s.service("second", rig.ENI, drainTime("0"), func(w *v1.Service) { w.Spec.Selector["app"] = "web" }))
		pod := s.startHooked("node-1", "10.1.0.1", ungated)
		s.Update(second, rig.Annotate("alicloud-ccm.io/paused", "on"))
		s.edit(pod, state("PreparingDelete"))
		s.await(pod, draining, no, "InRotation", "second", "paused")
		s.Update(second, rig.Unannotate("alicloud-ccm.io/paused"))
		s.awaitMarker(pod, false)
	})
}

func TestLocalNodeLeavesBeforeItsLastPodTurnsUnready(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.Local, weighted, drainTime("0"))
		s.start("node-2", "10.1.0.9", ungated)
		first, last := s.startHooked("node-1", "10.1.0.1"), s.startHooked("node-1", "10.1.0.2")
		s.expectMembers(members{"node-1": 2, "node-2": 1})
		refusal := s.Cloud.Inject(sim.Fault{Match: withdrawals, Code: "QuotaExceeded.Count"})
		s.edit(first, state("PreparingUpdate"))
		s.await(first, gate, no, "ServerWithheld")
		s.await(first, draining, no, "InRotation", "kube-proxy")
		s.edit(first, set(v1.PodReady, no))
		s.awaitMarker(first, false)

		s.edit(last, state("PreparingUpdate"))
		s.await(last, draining, no, "InRotation", "load balancer")
		s.keeps("the last pod stays ready", func() bool { return s.isOpen(last) })
		refusal.Remove()
		s.await(last, gate, no, "ServerWithheld")
		s.expectMembers(members{"node-1": 0, "node-2": 1})
		s.edit(last, set(v1.PodReady, no))
		s.awaitMarker(last, false)

		// The gate opens at once, and the marker waits for the node.
		s.Cloud.SetHealth(s.InstanceID("node-1"), false)
		s.edit(last, state("Updated"))
		s.admit(last)
		s.keeps("the marker waits", func() bool { return !s.marked(last) })
		s.Cloud.SetHealth(s.InstanceID("node-1"), true)
		s.awaitMarker(last, true)
	})
}

func ofDeployment(pod *v1.Pod) {
	ungated(pod)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web", UID: "replicas", Controller: new(true)}}
}

func TestLocalNodeStaysForAPodOfADeployment(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.Local, weighted, drainTime("0"))
		s.start("node-1", "10.1.0.9", ofDeployment)
		held := s.startHooked("node-1", "10.1.0.1")
		s.edit(held, state("PreparingUpdate"))
		s.await(held, gate, no, "ServerWithheld")
		s.edit(held, set(v1.PodReady, no))
		s.awaitMarker(held, false)
		s.expectMembers(members{"node-1": 1})
	})
}

func TestPodOfADeploymentLeavesAndReturnsWithItsHold(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI, weighted)
		staying, held := s.start("node-1", "10.1.0.1", ofDeployment), s.start("node-1", "10.1.0.2", ofDeployment)
		s.edit(held, set("KruisePodReady", no))
		s.expectMembers(members{staying: 100, held: 0})
		s.edit(held, set("KruisePodReady", yes))
		s.expectMembers(members{staying: 100, held: 100})
	})
}

func TestClusterPolicyNeedsThePodUnready(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(drainTime("0"))
		gated, plain := s.startHooked("node-1", "10.1.0.1"), s.startHooked("node-1", "10.1.0.2", ungated)
		s.edit(gated, state("PreparingUpdate"))
		s.edit(plain, state("PreparingUpdate"))
		s.await(gated, gate, no, "ServerWithheld")
		s.awaitMarker(plain, false)
		if events := s.Events(s.web, "PodNotDrained"); len(events) == 0 || !s.marked(gated) {
			s.t.Errorf("events %v; the pod that is still ready is held: %t", events, s.marked(gated))
		}
		s.edit(gated, set(v1.PodReady, no))
		s.awaitMarker(gated, false)
	})
}

func TestDrainWaitsForSlicesThatAreBehind(t *testing.T) {
	t.Parallel()
	for name, publishesUnready := range map[string]bool{"they catch up": false, "they never will": true} {
		t.Run(name, func(t *testing.T) {
			onStage(t, alibaba.CLB, func(s *stage) {
				s.serve(drainTime("5"), func(service *v1.Service) { service.Spec.PublishNotReadyAddresses = publishesUnready })
				pod := s.startHooked("node-1", "10.1.0.1")
				s.edit(pod, state("PreparingUpdate"))
				s.await(pod, gate, no, "ServerWithheld")

				unready := s.pod(pod)
				set(v1.PodReady, no)(unready)
				_, err := s.Client.CoreV1().Pods("default").Update(s.t.Context(), unready, metav1.UpdateOptions{})
				s.Must(err)
				if !publishesUnready {
					time.Sleep(time.Minute)
					s.keeps("the pod is held while kube-proxy uses it", func() bool { return s.marked(pod) })
					s.publish()
					time.Sleep(4 * time.Second)
					if !s.marked(pod) {
						s.t.Error("the pod was released before the drain time had passed")
					}
				}
				s.awaitMarker(pod, false)
			})
		})
	}
}

func TestPodWithoutABalancerIsNotHeld(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.workload.Store(hooked)
		pod := s.start("node-1", "10.1.0.1", ungated, notServing, state("PreparingNormal"))
		s.awaitMarker(pod, true)

		s.serve(rig.ENI, drainTime("3600"))
		s.edit(pod, state("PreparingUpdate"))
		s.await(pod, draining, yes, "OutOfRotation")
		s.Delete(s.web)
		s.keeps("the pod is released", func() bool { return !s.marked(pod) })
	})
}

func TestWorkloadMustAskForTheMarker(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI)
		s.workloadErr.Store(new(error(apierrors.NewForbidden(schema.GroupResource{Resource: "clonesets"}, "web", errors.New("no rule")))))
		pod := s.admit(s.start("node-1", "10.1.0.1", state("Normal")))
		s.workloadErr.Store(nil)
		reads := s.workloadReads.Load()
		s.Eventually("another read of the workload", func() bool { return s.workloadReads.Load() > reads })
		s.keeps("the pod has no marker", func() bool { return !s.marked(pod) })
		s.workload.Store(hooked)
		s.awaitMarker(pod, true)
	})
}

func TestPodHeldByAKruiseGateIsOutOfRotation(t *testing.T) {
	t.Parallel()
	for _, held := range []v1.PodConditionType{"InPlaceUpdateReady", "KruisePodReady"} {
		t.Run(string(held), func(t *testing.T) {
			onStage(t, alibaba.CLB, func(s *stage) {
				s.serve(rig.ENI)
				pod, other := s.admit(s.start("node-1", "10.1.0.1", state("Normal"))), s.start("node-2", "10.1.0.2", ungated)
				s.edit(pod, set(held, no), set(v1.PodReady, no))
				s.expectMembers(members{pod: 0, other: 100})
				s.await(pod, gate, no, "ServerWithheld")
				s.edit(pod, set(held, yes))
				s.admit(pod)
				s.expectMembers(members{pod: 100, other: 100})
			})
		})
	}
}
