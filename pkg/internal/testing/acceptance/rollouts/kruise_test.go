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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	marker                       = "alicloud-ccm.io/load-balancer"
	draining v1.PodConditionType = "alicloud-ccm.io/draining"

	hooked = `{"spec": {"lifecycle": {"inPlaceUpdate": {"labelsHandler": {"` + marker + `": "true", "example.com/other": "x"}}}}}`
)

func state(name string) rig.PodEdit {
	return func(pod *v1.Pod) {
		pod.Labels["lifecycle.apps.kruise.io/state"] = name
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps.kruise.io/v1alpha1", Kind: "CloneSet",
			Name: "web", UID: "clones", Controller: new(true)}}
	}
}

func drainTime(seconds string) rig.Edit { return rig.Annotate("alicloud-ccm.io/drain-time", seconds) }

func marked(r *rig.Rig, name string) bool { return r.GetPod(name).Labels[marker] == "true" }

func awaitMarker(r *rig.Rig, name string, present bool) {
	r.T.Helper()
	r.Eventually(fmt.Sprintf("the marker of %s to be present: %t", name, present), func() bool { return marked(r, name) == present })
}

// startHooked runs a ready pod of a workload that names the marker.
func startHooked(r *rig.Rig, node, address string, edits ...rig.PodEdit) string {
	r.T.Helper()
	r.Workload.Set(hooked)
	pod := startPod(r, node, address, append(edits, state("Normal"))...)
	awaitMarker(r, pod, true)
	if len(r.GetPod(pod).Spec.ReadinessGates) > 0 {
		admit(r, pod)
	}
	return pod
}

func TestInPlaceUpdateOfADirectBackend(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, weighted, drainTime("45"))
		r.Workload.Set(hooked)
		other := startPod(r, "node-2", "10.1.0.2", ungated)
		pod := startIll(r, "node-1", "10.1.0.1", state("PreparingNormal"), func(p *v1.Pod) { p.Labels["example.com/other"] = "x" })
		enter := func() {
			awaitPod(r, pod, rig.Gate, no, "ServerUnhealthy")
			r.Keeps("an unhealthy pod has no marker", func() bool { return !marked(r, pod) })
			r.Cloud.SetHealth(pod, true)
			awaitMarker(r, pod, true)
			r.UpdatePod(admit(r, pod), state("Normal"))
			r.ExpectWeights(80, members{pod: 100, other: 100})
		}
		enter()

		refusal := r.Cloud.Inject(sim.Fault{Match: withdrawals, Code: "QuotaExceeded.Count"})
		r.UpdatePod(pod, state("PreparingUpdate"))
		awaitPod(r, pod, draining, no, "InRotation", "web", "QuotaExceeded.Count")
		r.Keeps("a pod in rotation is held and ready", func() bool { return marked(r, pod) && isOpen(r, pod) })
		allowed := time.Now()
		refusal.Remove()
		awaitPod(r, pod, rig.Gate, no, "ServerWithheld")
		r.ExpectWeights(80, members{pod: 0, other: 100})
		awaitMarker(r, pod, false)
		if took := time.Since(allowed); took < 45*time.Second || r.GetPod(pod).Labels["example.com/other"] != "x" {
			r.T.Errorf("released after %s, with the labels %v", took, r.GetPod(pod).Labels)
		}

		r.UpdatePod(pod, state("Updating"), rig.SetCondition(v1.PodReady, no))
		r.Start()
		r.Keeps("an updating pod stays out", func() bool { return !marked(r, pod) && !isOpen(r, pod) && r.Weights(80)[pod] == 0 })
		r.Cloud.SetHealth(pod, false)
		r.UpdatePod(pod, state("Updated"))
		enter()
		awaitPod(r, pod, draining, no, "NotHeld")
	})
}

func TestRestartResumesTheDrain(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI)
		pod := startHooked(r, "node-1", "10.1.0.1", ungated)
		r.UpdatePod(pod, state("PreparingDelete"))
		awaitPod(r, pod, draining, yes, "OutOfRotation")
		out := time.Now()
		time.Sleep(20 * time.Second)
		r.Start()
		awaitMarker(r, pod, false)
		if took := time.Since(out).Round(time.Second); took < 29*time.Second || took > 31*time.Second {
			r.T.Errorf("released after %s, not the default of 30 s", took)
		}
	})
}

func TestRollbackBeforeTheRelease(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, drainTime("3600"))
		pod := startHooked(r, "node-1", "10.1.0.1")
		r.UpdatePod(pod, state("PreparingUpdate"))
		awaitPod(r, pod, rig.Gate, no, "ServerWithheld")
		r.UpdatePod(pod, rig.SetCondition(v1.PodReady, no), state("Normal"))
		admit(r, pod)
		awaitPod(r, pod, draining, no, "NotHeld")
		r.ExpectWeights(80, members{pod: 100})
		if !marked(r, pod) {
			r.T.Error("the marker is gone")
		}
	})
}

func TestEveryServiceMustLetGo(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, drainTime("0"))
		second := r.Create(quickService(r, "second", rig.ENI, drainTime("0"), func(w *v1.Service) { w.Spec.Selector["app"] = "web" }))
		pod := startHooked(r, "node-1", "10.1.0.1", ungated)
		r.Update(second, rig.Annotate("alicloud-ccm.io/paused", "on"))
		r.UpdatePod(pod, state("PreparingDelete"))
		awaitPod(r, pod, draining, no, "InRotation", "second", "paused")
		r.Update(second, rig.Unannotate("alicloud-ccm.io/paused"))
		awaitMarker(r, pod, false)
	})
}

func TestLocalNodeLeavesBeforeItsLastPodTurnsUnready(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Local, weighted, drainTime("0"))
		startPod(r, "node-2", "10.1.0.9", ungated)
		first, last := startHooked(r, "node-1", "10.1.0.1"), startHooked(r, "node-1", "10.1.0.2")
		r.ExpectWeights(80, members{"node-1": 2, "node-2": 1})
		refusal := r.Cloud.Inject(sim.Fault{Match: withdrawals, Code: "QuotaExceeded.Count"})
		r.UpdatePod(first, state("PreparingUpdate"))
		awaitPod(r, first, rig.Gate, no, "ServerWithheld")
		awaitPod(r, first, draining, no, "InRotation", "kube-proxy")
		r.UpdatePod(first, rig.SetCondition(v1.PodReady, no))
		awaitMarker(r, first, false)

		r.UpdatePod(last, state("PreparingUpdate"))
		awaitPod(r, last, draining, no, "InRotation", "load balancer")
		r.Keeps("the last pod stays ready", func() bool { return isOpen(r, last) })
		refusal.Remove()
		awaitPod(r, last, rig.Gate, no, "ServerWithheld")
		r.ExpectWeights(80, members{"node-1": 0, "node-2": 1})
		r.UpdatePod(last, rig.SetCondition(v1.PodReady, no))
		awaitMarker(r, last, false)

		// The gate opens at once, and the marker waits for the node.
		r.Cloud.SetHealth(r.InstanceID("node-1"), false)
		r.UpdatePod(last, state("Updated"))
		admit(r, last)
		r.Keeps("the marker waits", func() bool { return !marked(r, last) })
		r.Cloud.SetHealth(r.InstanceID("node-1"), true)
		awaitMarker(r, last, true)
	})
}

func ofDeployment(pod *v1.Pod) {
	ungated(pod)
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web",
		UID: "replicas", Controller: new(true)}}
}

func TestLocalNodeStaysForAPodOfADeployment(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Local, weighted, drainTime("0"))
		startPod(r, "node-1", "10.1.0.9", ofDeployment)
		held := startHooked(r, "node-1", "10.1.0.1")
		r.UpdatePod(held, state("PreparingUpdate"))
		awaitPod(r, held, rig.Gate, no, "ServerWithheld")
		r.UpdatePod(held, rig.SetCondition(v1.PodReady, no))
		awaitMarker(r, held, false)
		r.ExpectWeights(80, members{"node-1": 1})
	})
}

func TestPodOfADeploymentLeavesAndReturnsWithItsHold(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, weighted)
		staying, held := startPod(r, "node-1", "10.1.0.1", ofDeployment), startPod(r, "node-1", "10.1.0.2", ofDeployment)
		r.UpdatePod(held, rig.SetCondition("KruisePodReady", no))
		r.ExpectWeights(80, members{staying: 100, held: 0})
		r.UpdatePod(held, rig.SetCondition("KruisePodReady", yes))
		r.ExpectWeights(80, members{staying: 100, held: 100})
	})
}

func TestClusterPolicyNeedsThePodUnready(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, drainTime("0"))
		gated, plain := startHooked(r, "node-1", "10.1.0.1"), startHooked(r, "node-1", "10.1.0.2", ungated)
		r.UpdatePod(gated, state("PreparingUpdate"))
		r.UpdatePod(plain, state("PreparingUpdate"))
		awaitPod(r, gated, rig.Gate, no, "ServerWithheld")
		awaitMarker(r, plain, false)
		if events := r.Events(r.Web, "PodNotDrained"); len(events) == 0 || !marked(r, gated) {
			r.T.Errorf("events %v; the pod that is still ready is held: %t", events, marked(r, gated))
		}
		r.UpdatePod(gated, rig.SetCondition(v1.PodReady, no))
		awaitMarker(r, gated, false)
	})
}

func TestDrainWaitsForSlicesThatAreBehind(t *testing.T) {
	t.Parallel()
	for name, publishesUnready := range map[string]bool{"they catch up": false, "they never will": true} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
				serveWeb(r, drainTime("5"), func(service *v1.Service) { service.Spec.PublishNotReadyAddresses = publishesUnready })
				pod := startHooked(r, "node-1", "10.1.0.1")
				r.UpdatePod(pod, state("PreparingUpdate"))
				awaitPod(r, pod, rig.Gate, no, "ServerWithheld")

				unready := r.GetPod(pod)
				rig.SetCondition(v1.PodReady, no)(unready)
				_, err := r.Client.CoreV1().Pods("default").Update(r.T.Context(), unready, metav1.UpdateOptions{})
				r.Must(err)
				if !publishesUnready {
					time.Sleep(time.Minute)
					r.Keeps("the pod is held while kube-proxy uses it", func() bool { return marked(r, pod) })
					r.PublishPods()
					time.Sleep(4 * time.Second)
					if !marked(r, pod) {
						r.T.Error("the pod was released before the drain time had passed")
					}
				}
				awaitMarker(r, pod, false)
			})
		})
	}
}

func TestPodWithoutABalancerIsNotHeld(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		r.Workload.Set(hooked)
		pod := startPod(r, "node-1", "10.1.0.1", ungated, notServing, state("PreparingNormal"))
		awaitMarker(r, pod, true)

		serveWeb(r, rig.ENI, drainTime("3600"))
		r.UpdatePod(pod, state("PreparingUpdate"))
		awaitPod(r, pod, draining, yes, "OutOfRotation")
		r.Delete(r.Web)
		r.Keeps("the pod is released", func() bool { return !marked(r, pod) })
	})
}

func TestWorkloadMustAskForTheMarker(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI)
		r.Workload.Fail(apierrors.NewForbidden(schema.GroupResource{Resource: "clonesets"}, "web", errors.New("no rule")))
		pod := admit(r, startPod(r, "node-1", "10.1.0.1", state("Normal")))
		r.Workload.Fail(nil)
		reads := r.Workload.Reads()
		r.Eventually("another read of the workload", func() bool { return r.Workload.Reads() > reads })
		r.Keeps("the pod has no marker", func() bool { return !marked(r, pod) })
		r.Workload.Set(hooked)
		awaitMarker(r, pod, true)
	})
}

func TestPodHeldByAKruiseGateIsOutOfRotation(t *testing.T) {
	t.Parallel()
	for _, held := range []v1.PodConditionType{"InPlaceUpdateReady", "KruisePodReady"} {
		t.Run(string(held), func(t *testing.T) {
			rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
				serveWeb(r, rig.ENI)
				pod, other := admit(r, startPod(r, "node-1", "10.1.0.1", state("Normal"))), startPod(r, "node-2", "10.1.0.2", ungated)
				r.UpdatePod(pod, rig.SetCondition(held, no), rig.SetCondition(v1.PodReady, no))
				r.ExpectWeights(80, members{pod: 0, other: 100})
				awaitPod(r, pod, rig.Gate, no, "ServerWithheld")
				r.UpdatePod(pod, rig.SetCondition(held, yes))
				admit(r, pod)
				r.ExpectWeights(80, members{pod: 100, other: 100})
			})
		})
	}
}
