package readiness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// hookRecheck is how often the workload of a pod that is stalled, or without our marker, is read again.
const hookRecheck = time.Minute

// Workloads reads the OpenKruise workload that owns a pod, as JSON.
type Workloads func(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]byte, error)

// WorkloadsFrom reads workloads from the API server.
func WorkloadsFrom(client rest.Interface) Workloads {
	return func(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]byte, error) {
		resource := strings.ToLower(owner.Kind) + "s"
		request := client.Get().AbsPath("/apis", owner.APIVersion).Namespace(namespace).Resource(resource).Name(owner.Name)
		return request.SetHeader("Accept", "application/json").DoRaw(ctx)
	}
}

// kruiseOwner returns the pod's controller if that is a workload with lifecycle hooks.
func kruiseOwner(pod *v1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || !slices.Contains([]string{"CloneSet", "StatefulSet", "DaemonSet"}, owner.Kind) {
		return nil
	}
	// Whoever creates a pod writes this reference, and it becomes part of a path.
	version, isKruise := strings.CutPrefix(owner.APIVersion, "apps.kruise.io/")
	wellFormed := len(validation.IsDNS1035Label(version)) == 0 && len(validation.IsDNS1123Subdomain(owner.Name)) == 0
	if !isKruise || !wellFormed {
		return nil
	}
	return owner
}

// workload is what matters of a CloneSet, an Advanced StatefulSet or an Advanced DaemonSet.
type workload struct {
	// kind is empty if the workload is gone or may not be read.
	kind string
	Spec struct {
		Replicas            int
		PodManagementPolicy string
		Lifecycle           struct{ PreNormal, InPlaceUpdate, PreDelete lifecycleHook }
	}
	Status struct {
		Replicas       int
		UpdateRevision string
	}
}

func (w workload) namesMarker() bool {
	hooks := w.Spec.Lifecycle
	return hooks.PreNormal.namesMarker() || hooks.InPlaceUpdate.namesMarker() || hooks.PreDelete.namesMarker()
}

func (w workload) isStatefulSet() bool { return w.kind == "StatefulSet" }

// ordered workloads do nothing while one of their pods is unavailable, even if it only waits for a hook.
func (w workload) ordered() bool {
	return w.isStatefulSet() && w.Spec.PodManagementPolicy != "Parallel"
}

// lifecycleHook lists the markers that make OpenKruise wait.
type lifecycleHook struct {
	LabelsHandler     map[string]string
	FinalizersHandler []string
	MarkPodNotReady   bool
}

func (h lifecycleHook) namesMarker() bool {
	return h.LabelsHandler[podinfo.KruiseMarkerLabel] == markerValue
}

// oursAlone reports whether no other controller takes part in the hook.
func (h lifecycleHook) oursAlone() bool {
	return h.namesMarker() && len(h.LabelsHandler) == 1 && len(h.FinalizersHandler) == 0
}

// delays reports whether the pod has any of the markers.
func (h lifecycleHook) delays(pod *v1.Pod) bool {
	for key, value := range h.LabelsHandler {
		if pod.Labels[key] == value {
			return true
		}
	}
	return slices.ContainsFunc(h.FinalizersHandler, func(name string) bool { return slices.Contains(pod.Finalizers, name) })
}

// workloadCache remembers workloads for a while, so that one read serves all their pods.
type workloadCache struct {
	read    Workloads
	reading singleflight.Group
	denied  sync.Once

	mu      sync.Mutex
	entries map[workloadKey]workloadEntry
}

type workloadKey struct {
	namespace string
	uid       types.UID
}

type workloadEntry struct {
	workload workload
	readAt   time.Time
}

func newWorkloadCache(read Workloads) *workloadCache {
	return &workloadCache{read: read, entries: map[workloadKey]workloadEntry{}}
}

func (c *workloadCache) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ workloadKey, e workloadEntry) bool { return time.Since(e.readAt) > hookRecheck/2 })
}

// of returns a pod's workload, or the zero value.
func (c *workloadCache) of(ctx context.Context, pod *v1.Pod) (workload, error) {
	owner := kruiseOwner(pod)
	if owner == nil {
		return workload{}, nil
	}
	key := workloadKey{pod.Namespace, owner.UID}
	result, err, _ := c.reading.Do(pod.Namespace+"/"+string(owner.UID), func() (any, error) {
		c.mu.Lock()
		entry, known := c.entries[key]
		c.mu.Unlock()
		if known {
			return entry.workload, nil
		}
		fetched, err := c.fetch(ctx, pod.Namespace, *owner)
		if err == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.entries[key] = workloadEntry{fetched, time.Now()}
		}
		return fetched, err
	})
	found, _ := result.(workload)
	return found, err
}

func (c *workloadCache) fetch(ctx context.Context, namespace string, owner metav1.OwnerReference) (workload, error) {
	body, err := c.read(ctx, namespace, owner)
	switch {
	case apierrors.IsNotFound(err):
		return workload{}, nil
	case apierrors.IsForbidden(err):
		c.denied.Do(func() {
			klog.FromContext(ctx).Error(err,
				"OpenKruise lifecycle hooks are not served without get on clonesets, statefulsets and daemonsets of apps.kruise.io")
		})
		return workload{}, nil
	case err != nil:
		return workload{}, fmt.Errorf("read the %s %s: %w", owner.Kind, owner.Name, err)
	}
	found := workload{kind: owner.Kind}
	if err := json.Unmarshal(body, &found); err != nil {
		return workload{}, fmt.Errorf("decode the %s %s: %w", owner.Kind, owner.Name, err)
	}
	return found, nil
}
