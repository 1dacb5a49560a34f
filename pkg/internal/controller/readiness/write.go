package readiness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// failedUpdateEvent is the official controller's event for a gate that could not be written.
const failedUpdateEvent = "FailedUpdateReadinessGate"

// podPatch applies only to the very version of the pod that it was decided on. On a stale one,
// it could close a gate that we have just opened, or hook a pod that OpenKruise is updating.
type podPatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
	} `json:"metadata"`
	Status struct {
		Conditions []v1.PodCondition `json:"conditions"`
	} `json:"status,omitzero"`
}

func (s *podSync) patch(ctx context.Context, patch podPatch, subresources ...string) error {
	patch.Metadata.UID, patch.Metadata.ResourceVersion = s.pod.UID, s.pod.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	pods := s.Client.CoreV1().Pods(s.pod.Namespace)
	pod, err := pods.Patch(ctx, s.pod.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, subresources...)
	if err == nil {
		s.pod = pod
		return nil
	}
	if !superseded(err) && ctx.Err() == nil {
		s.warn(failedUpdateEvent, fmt.Sprintf("Cannot update the pod %s: %v", s.pod.Name, err))
	}
	return fmt.Errorf("patch the pod: %w", err)
}

// warn puts an event on the pod's Services.
func (s *podSync) warn(reason, message string) {
	services := s.View.Selecting(s.pod)
	for _, name := range podinfo.GatedBy(s.pod) {
		service := s.View.Service(cache.NewObjectName(s.pod.Namespace, name))
		if service != nil && !slices.Contains(services, service) {
			services = append(services, service)
		}
	}
	for _, service := range services {
		kind := s.Balancers.Select(service).Serving()
		if kind == "" && len(s.gatewaysOf(service)) > 0 {
			kind = alibaba.NLB
		}
		if recorder := s.Recorders[kind]; recorder != nil {
			recorder.Event(service, v1.EventTypeWarning, reason, message)
		}
	}
}

// setConditions writes those of the verdicts that differ from the pod's conditions, in one request.
func (s *podSync) setConditions(ctx context.Context, verdicts map[v1.PodConditionType]verdict) error {
	var patch podPatch
	for _, conditionType := range slices.Sorted(maps.Keys(verdicts)) {
		v := verdicts[conditionType]
		old := podinfo.Condition(s.pod, conditionType)
		condition := v1.PodCondition{
			Type: conditionType, Status: v1.ConditionFalse, Reason: v.reason, Message: v.message, LastTransitionTime: metav1.Now(),
		}
		if v.open {
			condition.Status = v1.ConditionTrue
		}
		if old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		changed := old.Status != condition.Status || old.Reason != v.reason || old.Message != v.message
		if changed && !v.fleeting {
			patch.Status.Conditions = append(patch.Status.Conditions, condition)
		}
	}
	if len(patch.Status.Conditions) == 0 {
		return nil
	}
	return s.patch(ctx, patch, "status")
}

func (s *podSync) setDraining(ctx context.Context, v verdict) error {
	return s.setConditions(ctx, map[v1.PodConditionType]verdict{podinfo.DrainingCondition: v})
}

// setMarker adds or removes our marker, and touches no one else's.
func (s *podSync) setMarker(ctx context.Context, present bool) error {
	return s.patch(ctx, markerPatch(present))
}

// setMarkerAndState also moves the pod to another of OpenKruise's states. It is only for their dead ends: see stalls.go.
func (s *podSync) setMarkerAndState(ctx context.Context, present bool, state string) error {
	patch := markerPatch(present)
	patch.Metadata.Labels[podinfo.KruiseStateLabel] = &state
	if err := s.patch(ctx, patch); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Moved a pod that OpenKruise had left behind", "pod", klog.KObj(s.pod), "state", state)
	return nil
}

func markerPatch(present bool) (patch podPatch) {
	patch.Metadata.Labels = map[string]*string{podinfo.KruiseMarkerLabel: nil}
	if present {
		patch.Metadata.Labels[podinfo.KruiseMarkerLabel] = new(markerValue)
	}
	return patch
}
