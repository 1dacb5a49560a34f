package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// writeStatus reports a pod's state. The resource version guards the conditions that others write.
func (k *Kubelet) writeStatus(ctx context.Context, old *corev1.Pod, s *sandbox) error {
	pod := old.DeepCopy()
	status := &pod.Status
	status.Phase = corev1.PodRunning
	switch {
	case s.app == nil && evicted(pod):
		status.Phase, status.Reason = corev1.PodFailed, "Evicted"
	case s.app == nil && pod.DeletionTimestamp != nil:
		status.Phase = corev1.PodSucceeded
	}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
		if node, err := k.nodes.Get(pod.Spec.NodeName); err == nil && len(internalIPs(node)) > 0 {
			status.HostIP = internalIPs(node)[0].String()
		}
	}
	status.PodIPs = nil
	for _, ip := range s.ips {
		status.PodIP = s.ips[0].String()
		status.PodIPs = append(status.PodIPs, corev1.PodIP{IP: ip.String()})
	}

	warmUp := s.warmAt.Sub(k.Clock.Now())
	if warmUp > 0 {
		k.podQueue.AddAfter(keyOf(pod), warmUp)
	} else {
		s.warmAt = time.Time{} // The Clock may step back, and the pod must stay ready.
	}
	ready := s.app != nil && warmUp <= 0 && s.behaviour.Load() != Unready
	if evicted(pod) && !PodConditionTrue(old, corev1.ContainersReady) {
		ready = false // an eviction cures no failing probe
	}
	status.InitContainerStatuses, status.ContainerStatuses = s.containerStatuses(pod, ready)
	gatesOpen := !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return !PodConditionTrue(pod, gate.ConditionType)
	})
	setCondition(status, corev1.PodScheduled, true)
	setCondition(status, corev1.PodInitialized, true)
	setCondition(status, corev1.ContainersReady, ready)
	setCondition(status, corev1.PodReady, ready && gatesOpen)
	if equality.Semantic.DeepEqual(old.Status, pod.Status) {
		return nil
	}
	_, err := k.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

func (s *sandbox) containerStatuses(pod *corev1.Pod, ready bool) (initial, regular []corev1.ContainerStatus) {
	completed := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}
	state := completed
	if s.app != nil {
		state = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.startAt).Rfc3339Copy()}}
	} else if !stopping(pod) {
		state = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	}
	images := s.images // those that run, which trail the spec during a restart
	next := func(c corev1.Container) corev1.ContainerStatus {
		if len(images) > 0 {
			c.Image, images = images[0], images[1:]
		}
		status := corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image, ContainerID: fmt.Sprintf("local://%s-%s-%d", s.uid, c.Name, s.restarts),
			State: state, Ready: ready, Started: new(s.app != nil), RestartCount: s.restarts,
		}
		if resources, ok := s.resources[c.Name]; ok {
			status.Resources = &resources
		}
		return status
	}
	for _, c := range pod.Spec.InitContainers {
		if isSidecar(c) {
			initial = append(initial, next(c))
		} else {
			initial = append(initial, corev1.ContainerStatus{Name: c.Name, Image: c.Image, State: completed, Ready: true})
		}
	}
	for _, c := range pod.Spec.Containers {
		regular = append(regular, next(c))
	}
	return initial, regular
}

func probeDelay(pod *corev1.Pod) (longest time.Duration) {
	for _, container := range longLived(pod) {
		if probe := container.ReadinessProbe; probe != nil {
			longest = max(longest, time.Duration(probe.InitialDelaySeconds)*time.Second)
		}
	}
	return longest
}

// PodConditionTrue reports whether a pod has a condition, such as Ready or a gate, with status True.
func PodConditionTrue(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue
	})
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now()}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i < 0 {
		status.Conditions = append(status.Conditions, condition)
	} else if status.Conditions[i].Status != condition.Status {
		status.Conditions[i] = condition
	}
}
