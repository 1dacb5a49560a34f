package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/clock"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	kruiseState  = "lifecycle.apps.kruise.io/state"
	kruiseMarker = "alicloud-ccm.io/load-balancer"
	inPlaceGate  = "InPlaceUpdateReady"

	// inPlaceDrain is the drain time of the Services whose pods are updated in place.
	inPlaceDrain = 5 * time.Second

	// kruiseDefinition takes a kind and its plural.
	kruiseDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.apps.kruise.io}
spec:
  group: apps.kruise.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`
)

// kruiseStandIn is not OpenKruise. It plays OpenKruise's side of the lifecycle state table for the pods of one workload.
// Package test/kruise runs the real one.
type kruiseStandIn struct {
	pods  typedcore.PodInterface
	clock *clock.Clock
	name  string
	// hooked says that the workload names the controller's marker in its hooks.
	hooked         bool
	maxUnavailable int
	// drains holds the current or next drain of each pod, by name.
	drains map[string]drain
}

// drain is a pod's stay in the state PreparingUpdate.
type drain struct {
	// stalledBefore is how long the world had been stalled when it began.
	stalledBefore time.Duration
	// end is set once the controller has released the pod.
	end time.Time
}

// newKruiseStandIn creates a CloneSet and its pods, spread over some nodes.
func newKruiseStandIn(w *world.World, workload world.Workload, hooked bool, nodes []world.Node) *kruiseStandIn {
	return newKruiseStandInOf(w, "CloneSet", workload, hooked, nodes)
}

func newKruiseStandInOf(w *world.World, kind string, workload world.Workload, hooked bool, nodes []world.Node) *kruiseStandIn {
	k := &kruiseStandIn{
		pods:           w.Client.CoreV1().Pods("default"),
		clock:          w.Clock,
		name:           workload.Name,
		hooked:         hooked,
		maxUnavailable: workload.Replicas / 2,
		drains:         map[string]drain{},
	}
	lifecycle := "{}"
	if hooked {
		lifecycle = fmt.Sprintf(`{"preNormal": %[1]s, "inPlaceUpdate": %[1]s, "preDelete": %[1]s}`, `{"labelsHandler": {"`+kruiseMarker+`": "true"}}`)
	}
	plural := strings.ToLower(kind) + "s"
	w.Apply(fmt.Sprintf(kruiseDefinition, kind, plural))
	var owner metav1.PartialObjectMetadata
	w.Eventually(plural+" to be served", func() error {
		body, err := w.Client.Discovery().RESTClient().Post().AbsPath("/apis/apps.kruise.io/v1alpha1/namespaces/default", plural).
			SetHeader("Content-Type", "application/json").SetHeader("Accept", "application/json").
			Body(fmt.Appendf(nil, `{"apiVersion": "apps.kruise.io/v1alpha1", "kind": %q, "metadata": {"name": %q}, "spec": {"lifecycle": %s}}`, kind, k.name, lifecycle)).
			DoRaw(w.Context())
		if err != nil {
			return err
		}
		return json.Unmarshal(body, &owner)
	})
	for i := range workload.Replicas {
		template := workload.Deployment().Spec.Template
		pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pod.Name, pod.Labels[kruiseState], pod.Spec.NodeName = fmt.Sprintf("%s-%d", k.name, i), "PreparingNormal", nodes[i%len(nodes)].Name
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&owner, owner.GroupVersionKind())}
		pod.Spec.ReadinessGates = append(pod.Spec.ReadinessGates, corev1.PodReadinessGate{ConditionType: inPlaceGate})
		_, err := k.pods.Create(w.Context(), pod, metav1.CreateOptions{})
		w.Must(err)
	}
	return k
}

// update returns once every pod runs an image and is available.
func (k *kruiseStandIn) update(ctx context.Context, image string) error {
	ctx, cancel := k.clock.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	var waiting []string
	err := wait.PollUntilContextCancel(ctx, 300*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		list, err := k.pods.List(ctx, metav1.ListOptions{LabelSelector: "app=" + k.name})
		if err != nil {
			return false, err
		}
		available := func(pod corev1.Pod) bool {
			return pod.Labels[kruiseState] == "Normal" && cluster.PodConditionTrue(&pod, corev1.PodReady)
		}
		budget := k.maxUnavailable - len(slices.DeleteFunc(slices.Clone(list.Items), available))
		waiting = nil
		var steps errgroup.Group
		for _, pod := range list.Items {
			due := available(pod) && pod.Spec.Containers[0].Image != image
			if due || !available(pod) {
				waiting = append(waiting, fmt.Sprint(pod.Name, pod.Labels, pod.Status.Conditions))
			}
			if due {
				budget--
			}
			if k.makesUpForStalls(&pod) {
				continue
			}
			start := due && budget >= 0
			steps.Go(func() error {
				if err := k.step(ctx, &pod, image, start); !apierrors.IsConflict(err) {
					return err
				}
				return nil
			})
		}
		return len(waiting) == 0, steps.Wait()
	})
	if err != nil {
		return fmt.Errorf("update %s to %s in place: %w; waiting for %v", k.name, image, err, waiting)
	}
	return nil
}

// makesUpForStalls reports whether a released pod must wait a little longer. The controller times a drain by the wall
// clock, so stalls use it up while kube-proxy cannot act. The pod gets back the whole seconds that were lost, and no more.
func (k *kruiseStandIn) makesUpForStalls(pod *corev1.Pod) bool {
	if pod.Labels[kruiseState] != "PreparingUpdate" {
		k.drains[pod.Name] = drain{stalledBefore: k.clock.Stalled()}
		return false
	}
	if pod.Labels[kruiseMarker] == "true" {
		return false
	}
	d := k.drains[pod.Name]
	if d.end.IsZero() {
		lost := (k.clock.Stalled() - d.stalledBefore).Truncate(time.Second)
		d.end = k.clock.Now().Add(min(lost, inPlaceDrain))
		k.drains[pod.Name] = d
	}
	return k.clock.Now().Before(d.end)
}

// step takes a pod through one row of the state table.
func (k *kruiseStandIn) step(ctx context.Context, pod *corev1.Pod, image string, due bool) (err error) {
	state, marked := pod.Labels[kruiseState], pod.Labels[kruiseMarker] == "true"
	held, complete := k.hooked && marked, !k.hooked || marked
	setGate := func(status corev1.ConditionStatus) {
		pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == inPlaceGate })
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: inPlaceGate, Status: status, LastTransitionTime: metav1.Now()})
		pod, err = k.pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	}
	restarted := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Image == image && pod.Status.ContainerStatuses[0].State.Running != nil
	var next string
	switch {
	case due && !held, state == "PreparingUpdate" && !held:
		// The gate closes first. Then one write has the state and the image.
		if setGate(corev1.ConditionFalse); err != nil {
			return err
		}
		next, pod.Spec.Containers[0].Image = "Updating", image
	case state == "Updating" && !restarted:
		return nil
	case state == "PreparingDelete":
		// An Advanced StatefulSet never takes a pod back from this state.
		return nil
	case !cluster.PodConditionTrue(pod, inPlaceGate):
		setGate(corev1.ConditionTrue)
		return err
	case due:
		next = "PreparingUpdate"
	case state == "Updating" && !complete:
		next = "Updated"
	case state != "Normal" && state != "PreparingUpdate" && complete:
		next = "Normal"
	default:
		return nil
	}
	pod.Labels[kruiseState] = next
	_, err = k.pods.Update(ctx, pod, metav1.UpdateOptions{})
	return err
}

// askToDelete is one try at deleting a pod. An Advanced StatefulSet asks the preDelete hook even about a pod that has ended.
func (k *kruiseStandIn) askToDelete(ctx context.Context, name string) (deleted bool, err error) {
	pod, err := k.pods.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	if !k.hooked || pod.Labels[kruiseMarker] != "true" {
		return true, k.pods.Delete(ctx, name, metav1.DeleteOptions{})
	}
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "PreparingDelete"}}}`, kruiseState)
	_, err = k.pods.Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{})
	return false, err
}
