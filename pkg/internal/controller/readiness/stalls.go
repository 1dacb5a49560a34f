package readiness

import (
	"context"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// OpenKruise's states have dead ends, in which a pod would stay out of its balancers for good.
// This file leads a pod out of one where that is safe, and else tells the user what to do.

const (
	stalledEvent = "PodStalled"
	// stallPatience is how long OpenKruise gets to act on a released pod. It usually needs a fraction of a second.
	stallPatience = 10 * time.Second
	// A warning is repeated before the last one expires.
	warnAfter, warnEvery = time.Minute, 30 * time.Minute

	specifiedDeleteLabel = "apps.kruise.io/specified-delete"
)

// stalls remembers since when pods have waited for OpenKruise. A restart only makes them wait anew.
type stalls struct {
	mu   sync.Mutex
	pods map[cache.ObjectName]*stall
}

// stall is used by one worker at a time, as its pod is.
type stall struct {
	uid           types.UID
	state         string
	since, warnAt time.Time
}

func (s *stalls) of(pod *v1.Pod) *stall {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := cache.MetaObjectToName(pod)
	state := pod.Labels[podinfo.KruiseStateLabel]
	known := s.pods[name]
	if known == nil || known.uid != pod.UID || known.state != state {
		s.pods[name] = &stall{uid: pod.UID, state: state, since: time.Now(), warnAt: time.Now().Add(warnAfter)}
	}
	return s.pods[name]
}

func (s *stalls) forget(name cache.ObjectName) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pods, name)
}

// strandedByRollback reports whether a rollback has left the pod unready, and a release would mend that.
func (s *podSync) strandedByRollback(ctx context.Context) (bool, error) {
	if !marked(s.pod) || !podinfo.KeepsUpdateMark(s.pod) {
		return false, nil
	}
	owner, err := s.workloads.of(ctx, s.pod)
	hook := owner.Spec.Lifecycle.InPlaceUpdate
	return hook.oursAlone() && hook.MarkPodNotReady, err
}

// watchStall looks after a pod that is out of its balancers, although OpenKruise no longer waits for us.
func (s *podSync) watchStall(ctx context.Context, feeds []feed) error {
	s.stalling = len(feeds) > 0 && (awaitsHooks(s.pod) || podinfo.KeepsUpdateMark(s.pod) || podinfo.UpdatingWithoutRestart(s.pod))
	if !s.stalling {
		return nil
	}
	stall := s.stalls.of(s.pod)
	s.again = time.Until(stall.since.Add(stallPatience))
	if s.again > 0 {
		return nil
	}
	s.again = hookRecheck // Workloads are not watched.
	owner, err := s.workloads.of(ctx, s.pod)
	if err != nil {
		return err
	}
	if owner.keeps(s.pod) {
		// Should OpenKruise want the pod gone after all, the marker makes it ask again.
		return s.setMarkerAndState(ctx, true, podinfo.KruiseNormal)
	}
	cause := owner.causeOfStall(s.pod)
	if cause != "" && !time.Now().Before(stall.warnAt) {
		stall.warnAt = time.Now().Add(warnEvery)
		s.Recorders[feeds[0].desired.Kind].Event(s.pod, v1.EventTypeWarning, stalledEvent, fmt.Sprintf(
			"The pod gets no traffic from its load balancers. %s. To have it replaced: kubectl delete pod -n %s %s",
			cause, s.pod.Namespace, s.pod.Name))
	}
	return nil
}

// keeps reports whether a released pod's deletion was called off, and the pod is fit to serve again.
// A CloneSet takes such a pod back by itself, but an Advanced StatefulSet never does.
func (w workload) keeps(pod *v1.Pod) bool {
	if !w.isStatefulSet() || pod.Labels[podinfo.KruiseStateLabel] != podinfo.KruisePreparingDelete {
		return false
	}
	// Another party to the hook may have taken the pod apart already.
	fit := w.Spec.Lifecycle.PreDelete.oursAlone() && !podinfo.KeptUnready(pod)
	unwanted := w.Status.Replicas > w.Spec.Replicas || pod.Labels[specifiedDeleteLabel] != ""
	// An ordered workload would only ask for an outdated pod again, and stall again.
	outdated := w.ordered() && pod.Labels[appsv1.ControllerRevisionHashLabelKey] != w.Status.UpdateRevision
	return fit && !unwanted && !outdated
}

// causeOfStall is empty while another controller makes OpenKruise wait, or may do so.
func (w workload) causeOfStall(pod *v1.Pod) string {
	deleting := pod.Labels[podinfo.KruiseStateLabel] == podinfo.KruisePreparingDelete
	hook := w.Spec.Lifecycle.InPlaceUpdate
	if deleting {
		hook = w.Spec.Lifecycle.PreDelete
	}
	switch {
	case podinfo.KeepsUpdateMark(pod):
		return "Its update was called off, but OpenKruise has not undone markPodNotReady"
	case podinfo.UpdatingWithoutRestart(pod):
		return "It was drained for a resize that has not finished; its node may lack the room"
	case w.kind == "" || hook.delays(pod):
		return ""
	case w.ordered():
		return "No hook holds it, but its StatefulSet does not go on; lifecycle hooks need podManagementPolicy: Parallel"
	case deleting:
		return "No hook holds it, but OpenKruise has not deleted it, and may never take it back"
	default:
		return "No hook holds it, but OpenKruise has not updated it; the rollout may be paused"
	}
}
