package readiness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

const (
	markerValue = "true"
	// sliceRecheck is how often a pod looks at EndpointSlices that are behind. Their changes do not always wake it.
	sliceRecheck = time.Second

	reasonInRotation = "InRotation"
	notDrainedEvent  = "PodNotDrained"
)

func marked(pod *v1.Pod) bool { return pod.Labels[podinfo.KruiseMarkerLabel] == markerValue }

func ofKruise(pod *v1.Pod) bool { return marked(pod) || kruiseOwner(pod) != nil }

// awaitsHooks reports whether OpenKruise wants to update or delete a pod, and does so once no marker is left.
func awaitsHooks(pod *v1.Pod) bool {
	state := pod.Labels[podinfo.KruiseStateLabel]
	return state == podinfo.KruisePreparingUpdate || state == podinfo.KruisePreparingDelete
}

// feed is a balancer that sends traffic to the pod.
type feed struct {
	*balancer
	route route
}

func (s *podSync) feeds() []feed {
	var feeds []feed
	for _, service := range s.View.Selecting(s.pod) {
		if b := s.balancerOf(service); b != nil {
			if route := s.routeOf(service, b); route != unrouted {
				feeds = append(feeds, feed{b, route})
			}
		}
	}
	slices.SortFunc(feeds, func(a, b feed) int { return strings.Compare(a.service.Name, b.service.Name) })
	return feeds
}

// hook puts the marker on a pod whose workload asks for it. OpenKruise counts a new or updated pod
// as unavailable until then, so the marker waits until every balancer sends the pod traffic.
func (s *podSync) hook(ctx context.Context) error {
	draining := podinfo.Status(s.pod, podinfo.DrainingCondition)
	if draining == v1.ConditionTrue || podinfo.Condition(s.pod, podinfo.DrainingCondition).Reason == reasonInRotation {
		if err := s.setDraining(ctx, verdict{reason: "NotHeld", message: "No update or deletion is waiting"}); err != nil {
			return err
		}
	}
	state := s.pod.Labels[podinfo.KruiseStateLabel]
	// With the marker on at the end of an update, OpenKruise would skip the state Updated.
	if marked(s.pod) || kruiseOwner(s.pod) == nil || state == podinfo.KruiseUpdating {
		return nil
	}
	feeds := s.feeds()
	awaited := state == podinfo.KruisePreparingNormal || state == podinfo.KruiseUpdated
	if !awaited && len(feeds) == 0 {
		return nil
	}
	// A marker that we took off must go back, even if the workload cannot be read now.
	if state != podinfo.KruiseUpdated || draining == "" {
		owner, err := s.workloads.of(ctx, s.pod)
		if !owner.namesMarker() {
			s.again = hookRecheck // The workload may ask for it later.
			return err
		}
	}
	// Each is asked, so that their health checks are watched side by side.
	if waiting := slices.DeleteFunc(feeds, func(f feed) bool { return !awaited || s.fedBy(f) }); len(waiting) > 0 {
		return nil
	}
	return s.setMarker(ctx, true)
}

func (s *podSync) fedBy(f feed) bool {
	ready := podinfo.Status(s.pod, v1.PodReady) == v1.ConditionTrue
	switch f.route {
	case direct:
		return podinfo.ContainersReady(s.pod) && s.serving(f.balancer, string(s.pod.UID)).open
	case viaOwnNode:
		return ready && s.serving(f.balancer, s.pod.Spec.NodeName).open
	default:
		return ready
	}
}

// leave sees out a pod that OpenKruise holds: first from the balancers, then from kube-proxy, and after the drain time it lets go.
func (s *podSync) leave(ctx context.Context) error {
	feeds := s.feeds()
	ready := podinfo.Status(s.pod, v1.PodReady) == v1.ConditionTrue
	rolledBack, err := s.strandedByRollback(ctx)
	if err != nil {
		return err
	}
	holding := rolledBack || marked(s.pod) && awaitsHooks(s.pod)
	if holding && len(feeds) == 0 {
		return s.release(ctx)
	}
	// Closed gates make the pod unready now, and after its update until it is back in rotation.
	verdicts := map[v1.PodConditionType]verdict{}
	for _, f := range feeds {
		if podinfo.HasGate(s.pod, f.service.Name) {
			verdicts[podinfo.Gate(f.service.Name)] = verdict{reason: reasonWithheld, message: "OpenKruise is holding the pod back"}
		}
	}
	if !holding {
		if ready {
			return s.watchStall(ctx, feeds)
		}
		return errors.Join(s.setConditions(ctx, verdicts), s.watchStall(ctx, feeds))
	}
	// After a restart, a drain that is under way keeps its start until the cloud says otherwise.
	unread := func(f feed) bool { return f.route != viaAnyNode && f.Observed == nil }
	if podinfo.Status(s.pod, podinfo.DrainingCondition) == v1.ConditionTrue && slices.ContainsFunc(feeds, unread) {
		return nil
	}
	if i := slices.IndexFunc(feeds, func(f feed) bool { return s.reachedBy(f, ready) }); i >= 0 {
		waiting := feeds[i].unserved(reasonInRotation, "The load balancer of the Service %s still sends it new connections", feeds[i].service.Name)
		return s.setDraining(ctx, waiting)
	}
	proxied := ready && slices.ContainsFunc(feeds, func(f feed) bool { return f.route != direct })
	lagging := !ready && slices.ContainsFunc(feeds, s.stillListedBy)
	if lagging {
		s.again = sliceRecheck
	}
	if lagging || proxied && len(verdicts) > 0 {
		verdicts[podinfo.DrainingCondition] = verdict{reason: reasonInRotation,
			message: "kube-proxy sends it new connections until it is not ready, and its EndpointSlices say so"}
		return s.setConditions(ctx, verdicts)
	}
	verdicts[podinfo.DrainingCondition] = verdict{open: true, reason: "OutOfRotation", message: "It gets no new connections, and open ones have the drain time to end"}
	if proxied {
		verdicts[podinfo.DrainingCondition] = verdict{open: true, reason: notDrainedEvent, message: "It stays ready, so kube-proxy goes on sending it new connections"}
	}
	if err := s.setConditions(ctx, verdicts); err != nil {
		return err
	}
	// The condition's time was rounded down to the second.
	since := podinfo.Condition(s.pod, podinfo.DrainingCondition).LastTransitionTime.Add(time.Second)
	if s.again = time.Until(since.Add(drainTime(feeds))); s.again > 0 {
		return nil
	}
	if proxied {
		s.warn(notDrainedEvent, fmt.Sprintf("The pod %s is released to OpenKruise while kube-proxy still sends it connections; give it the Service's readiness gate", s.pod.Name))
	}
	return s.release(ctx)
}

// release lets OpenKruise go on with a pod that we have held.
func (s *podSync) release(ctx context.Context) error {
	if awaitsHooks(s.pod) {
		return s.setMarker(ctx, false)
	}
	// A rollback has stranded the pod. From PreparingUpdate, OpenKruise takes it to Updated and lifts its own mark.
	return s.setMarkerAndState(ctx, false, podinfo.KruisePreparingUpdate)
}

// releaseEnded lets go of a pod whose containers will not run again. A StatefulSet or DaemonSet replaces it only through the preDelete hook.
func (s *podSync) releaseEnded(ctx context.Context) error {
	if !marked(s.pod) || s.pod.DeletionTimestamp != nil {
		return nil
	}
	return s.setMarker(ctx, false)
}

// reachedBy reports whether a balancer has yet to act before the pod may turn unready.
func (s *podSync) reachedBy(f feed, ready bool) bool {
	switch f.route {
	case direct:
		addresses := []string{s.pod.Status.PodIP}
		for _, ip := range s.pod.Status.PodIPs {
			addresses = append(addresses, ip.IP)
		}
		return f.reaches(addresses...)
	case viaOwnNode:
		// Without a ready pod, the node would drop what it is still sent.
		node := s.View.Node(s.pod.Spec.NodeName)
		if node == nil || !ready || s.hasStayingNeighbour(f.service) {
			return false
		}
		facts := nodeinfo.FactsOf(node)
		return f.reaches(facts.InstanceID, facts.IP)
	default:
		return false
	}
}

// stillListedBy reports whether kube-proxy takes the pod for ready. In a busy cluster, EndpointSlices trail their pods by many seconds.
func (s *podSync) stillListedBy(f feed) bool {
	if f.route == direct || f.service.Spec.PublishNotReadyAddresses {
		return false
	}
	return slices.ContainsFunc(s.View.SlicesOf(f.service), func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			return e.TargetRef != nil && e.TargetRef.UID == s.pod.UID && ptr.Deref(e.Conditions.Ready, true)
		})
	})
}

func (s *podSync) hasStayingNeighbour(service *v1.Service) bool {
	return slices.ContainsFunc(s.View.SlicesOf(service), func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
			if e.NodeName == nil || *e.NodeName != s.pod.Spec.NodeName || e.TargetRef == nil || e.Conditions.Ready != nil && !*e.Conditions.Ready {
				return false
			}
			neighbour := s.View.Pod(s.pod.Namespace, e.TargetRef.Name)
			if neighbour == nil {
				return s.View.OrdinaryPodStays(s.pod.Namespace, e.TargetRef.Name)
			}
			return neighbour.UID != s.pod.UID && !ended(neighbour) && !podinfo.Withheld(neighbour)
		})
	})
}

// drainTime is the longest that one of the pod's Services asks for.
func drainTime(feeds []feed) (longest time.Duration) {
	for _, f := range feeds {
		longest = max(longest, f.desired.DrainTime)
	}
	return longest
}
