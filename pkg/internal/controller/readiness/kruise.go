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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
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
		for _, b := range s.balancersOf(service) {
			if route := s.routeOf(b); route != unrouted {
				feeds = append(feeds, feed{b, route})
			}
		}
	}
	slices.SortStableFunc(feeds, func(a, b feed) int { return strings.Compare(a.service.Name, b.service.Name) })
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
	// Every balancer is asked, even after one says no, so that their health checks are watched side by side.
	if awaited && len(lists.Without(feeds, s.fedBy)) > 0 {
		return nil
	}
	return s.setMarker(ctx, true)
}

func (s *podSync) fedBy(f feed) bool {
	ready := podinfo.IsTrue(s.pod, v1.PodReady)
	switch f.route {
	case direct:
		return podinfo.ContainersReady(s.pod) && s.serving(f.balancer, string(s.pod.UID)).open
	case viaOwnNode:
		return ready && s.serving(f.balancer, s.pod.Spec.NodeName).open
	default:
		return ready
	}
}

// leave takes a pod that OpenKruise wants to change out of the balancers, then out of kube-proxy.
// After the drain time, it lets OpenKruise go on.
func (s *podSync) leave(ctx context.Context) error {
	feeds := s.feeds()
	ready := podinfo.IsTrue(s.pod, v1.PodReady)
	rolledBack, err := s.strandedByRollback(ctx)
	if err != nil {
		return err
	}
	awaitsUs := rolledBack || marked(s.pod) && awaitsHooks(s.pod)
	if awaitsUs && len(feeds) == 0 {
		return s.release(ctx)
	}
	// Closed gates make the pod unready now, and after its update until it is back in rotation.
	verdicts := map[v1.PodConditionType]verdict{}
	for _, f := range feeds {
		if podinfo.HasGate(s.pod, f.service.Name) {
			verdicts[podinfo.Gate(f.service.Name)] = verdict{reason: reasonWithheld, message: "OpenKruise is holding the pod back"}
		}
	}
	if !awaitsUs {
		if ready {
			return s.watchStall(ctx, feeds)
		}
		return errors.Join(s.setConditions(ctx, verdicts), s.watchStall(ctx, feeds))
	}
	// After a restart, a drain that is under way keeps its start until the cloud says otherwise.
	unread := func(f feed) bool { return f.route != viaAnyNode && f.Observed == nil }
	if podinfo.IsTrue(s.pod, podinfo.DrainingCondition) && slices.ContainsFunc(feeds, unread) {
		return nil
	}
	if i := slices.IndexFunc(feeds, func(f feed) bool { return s.reachedBy(f, ready) }); i >= 0 {
		const format = "The load balancer of the %s %s still sends it new connections"
		owner := feeds[i].desired.Owner
		return s.setDraining(ctx, feeds[i].unserved(reasonInRotation, format, owner.Kind, owner.Name))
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
	drained := verdict{open: true, reason: "OutOfRotation", message: "It gets no new connections, and open ones have the drain time to end"}
	if proxied {
		drained = verdict{open: true, reason: notDrainedEvent, message: "It stays ready, so kube-proxy goes on sending it new connections"}
	}
	verdicts[podinfo.DrainingCondition] = drained
	if err := s.setConditions(ctx, verdicts); err != nil {
		return err
	}
	// The condition's time was rounded down to the second.
	since := podinfo.Condition(s.pod, podinfo.DrainingCondition).LastTransitionTime.Add(time.Second)
	s.again = time.Until(since.Add(drainTime(feeds)))
	if s.again > 0 {
		return nil
	}
	if proxied {
		s.warn(notDrainedEvent, fmt.Sprintf(
			"The pod %s is released to OpenKruise while kube-proxy still sends it connections; give it the Service's readiness gate",
			s.pod.Name))
	}
	return s.release(ctx)
}

// release lets OpenKruise go on with a pod that it has kept waiting for us.
func (s *podSync) release(ctx context.Context) error {
	if awaitsHooks(s.pod) {
		return s.setMarker(ctx, false)
	}
	// A rollback has stranded the pod. From PreparingUpdate, OpenKruise takes it to Updated and lifts its own mark.
	return s.setMarkerAndState(ctx, false, podinfo.KruisePreparingUpdate)
}

// releaseEnded lets go of a pod whose containers will not run again.
// A StatefulSet or DaemonSet replaces it only through the preDelete hook.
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
	return slices.ContainsFunc(s.readyEndpoints(f.service), s.isEndpoint)
}

func (s *podSync) readyEndpoints(service *v1.Service) (ready []discoveryv1.Endpoint) {
	for _, slice := range s.View.SlicesOf(service) {
		for _, e := range slice.Endpoints {
			if ptr.Deref(e.Conditions.Ready, true) {
				ready = append(ready, e)
			}
		}
	}
	return ready
}

// hasStayingNeighbour reports whether another ready pod of the Service stays on the pod's node.
func (s *podSync) hasStayingNeighbour(service *v1.Service) bool {
	return slices.ContainsFunc(s.readyEndpoints(service), func(e discoveryv1.Endpoint) bool {
		if e.NodeName == nil || *e.NodeName != s.pod.Spec.NodeName || e.TargetRef == nil {
			return false
		}
		neighbour := s.View.Pod(s.pod.Namespace, e.TargetRef.Name)
		if neighbour == nil {
			return s.View.OrdinaryPodStays(s.pod.Namespace, e.TargetRef.Name)
		}
		return neighbour.UID != s.pod.UID && !ended(neighbour) && !podinfo.Withheld(neighbour)
	})
}

// drainTime is the longest that one of the pod's Services asks for.
func drainTime(feeds []feed) (longest time.Duration) {
	for _, f := range feeds {
		longest = max(longest, f.desired.DrainTime)
	}
	return longest
}
