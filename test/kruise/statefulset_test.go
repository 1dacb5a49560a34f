//go:build kruise

package kruise

import (
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
)

func (l *workload) awaitReplaced(old corev1.Pod) {
	l.t.Helper()
	l.w.Eventually(old.Name+" to be replaced", func() error {
		if slices.ContainsFunc(l.w.Pods(name), func(pod corev1.Pod) bool { return pod.UID == old.UID }) {
			return errors.New("it is still there")
		}
		return nil
	})
}

func TestStatefulSetReplacesAnEvictedPod(t *testing.T) {
	w := withKruise(t)
	l := workload{head: statefulSet, lifecycle: hooks, replicas: 4, preStop: 10 * time.Second}.start(t, w)
	first := w.Pods(name)

	// A node's own eviction shows in the API only once the containers have stopped. So all that can warn of it is a failing probe.
	w.SetBehaviour(first[0], cluster.Unready)
	l.awaitServedBy(first[1:])
	pods := l.losesNothing("eviction by the node, of a pod that fails its probe", func() {
		w.SetBehaviour(first[0], cluster.Evicted)
		l.awaitReplaced(first[0])
	})
	l.expectKept(first, pods, 3, 0)

	pods = l.losesNothing("eviction through the API", func() {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: first[1].Name, Namespace: first[1].Namespace}}
		w.Must(w.Client.CoreV1().Pods(eviction.Namespace).EvictV1(w.Context(), eviction))
		l.awaitReplaced(first[1])
	})
	l.expectKept(first, pods, 2, 0)

	// This is a crash to the balancers, and loses what they send until they hear of it. The workload must still recover.
	l.traffic("eviction by the node, without warning", func() {
		w.SetBehaviour(first[2], cluster.Evicted)
		l.awaitReplaced(first[2])
		pods = l.awaitFullStrength()
	})
	l.awaitServedBy(pods)
	l.expectKept(first, pods, 1, 0)
}

func TestStatefulSetLosesNoRequest(t *testing.T) {
	l := workload{head: statefulSet, lifecycle: hooks, replicas: 5, viaNodes: true}.start(t, withKruise(t))
	first := l.w.Pods(name)
	l.updateAndScaleIn(first)

	l.setDrainTime("3600")
	pods := l.losesNothing("scale-in that is called off", func() {
		l.scale(2)
		l.awaitDraining("PreparingDelete", 2)
		l.scale(4)
		l.setDrainTime("5")
	})
	l.expectKept(first, pods, 4, 1)

	pods = l.losesNothing("scale-in of the pods that came back", func() {
		l.scale(2)
	})
	l.expectKept(first, pods, 2, 1)
}

// With the policy OrderedReady, OpenKruise waits for the very pod that it has made unavailable.
func TestOrderedStatefulSetStallsWithAWarningWhoseRemedyWorks(t *testing.T) {
	w := withKruise(t)
	l := workload{head: orderedStatefulSet, lifecycle: hooks, replicas: 2}.start(t, w)
	first := w.Pods(name)
	l.losesNothing("update of an ordered StatefulSet", func() {
		l.setImage("app:2")
		for _, pod := range slices.Backward(first) {
			w.WaitEvent(&pod, "PodStalled", "podManagementPolicy: Parallel", "kubectl delete pod -n default "+pod.Name)
			w.DeletePod(pod)
		}
	})
}
