package readiness

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/podinfo"
)

// hookRecheck is how often the workload of a pod without our marker is read again.
const hookRecheck = time.Minute

// Workloads reads the OpenKruise workload that owns a pod, as JSON.
type Workloads func(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]byte, error)

// WorkloadsFrom reads workloads from the API server.
func WorkloadsFrom(client rest.Interface) Workloads {
	return func(ctx context.Context, namespace string, owner metav1.OwnerReference) ([]byte, error) {
		return client.Get().AbsPath("/apis", owner.APIVersion).Namespace(namespace).Resource(strings.ToLower(owner.Kind)+"s").Name(owner.Name).
			SetHeader("Accept", "application/json").DoRaw(ctx)
	}
}

// kruiseOwner returns the pod's controller if that is a workload with lifecycle hooks.
func kruiseOwner(pod *v1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind != "CloneSet" && owner.Kind != "StatefulSet" && owner.Kind != "DaemonSet" {
		return nil
	}
	// Whoever creates a pod writes this reference, and it becomes part of a path.
	if version, ok := strings.CutPrefix(owner.APIVersion, "apps.kruise.io/"); !ok || len(validation.IsDNS1035Label(version))+len(validation.IsDNS1123Subdomain(owner.Name)) > 0 {
		return nil
	}
	return owner
}

// hookCache remembers for a while which workloads name our marker, so that one read serves all their pods.
type hookCache struct {
	read    Workloads
	reading singleflight.Group
	denied  sync.Once

	mu      sync.Mutex
	entries map[hookKey]hookEntry
}

type hookKey struct {
	namespace string
	uid       types.UID
}

type hookEntry struct {
	declared bool
	readAt   time.Time
}

func newHookCache(read Workloads) *hookCache {
	return &hookCache{read: read, entries: map[hookKey]hookEntry{}}
}

func (h *hookCache) expire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.entries, func(_ hookKey, e hookEntry) bool { return time.Since(e.readAt) > hookRecheck/2 })
}

func (h *hookCache) declared(ctx context.Context, namespace string, owner metav1.OwnerReference) (bool, error) {
	key := hookKey{namespace, owner.UID}
	found, err, _ := h.reading.Do(namespace+"/"+string(owner.UID), func() (any, error) {
		h.mu.Lock()
		entry, known := h.entries[key]
		h.mu.Unlock()
		if known {
			return entry.declared, nil
		}
		declared, err := h.fetch(ctx, namespace, owner)
		if err == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.entries[key] = hookEntry{declared, time.Now()}
		}
		return declared, err
	})
	declared, _ := found.(bool)
	return declared, err
}

func (h *hookCache) fetch(ctx context.Context, namespace string, owner metav1.OwnerReference) (bool, error) {
	body, err := h.read(ctx, namespace, owner)
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case apierrors.IsForbidden(err):
		h.denied.Do(func() {
			klog.FromContext(ctx).Error(err, "OpenKruise lifecycle hooks are not served without get on clonesets, statefulsets and daemonsets of apps.kruise.io")
		})
		return false, nil
	case err != nil:
		return false, fmt.Errorf("read the %s %s: %w", owner.Kind, owner.Name, err)
	}
	type hook struct{ LabelsHandler map[string]string }
	var workload struct {
		Spec struct {
			Lifecycle struct{ PreNormal, InPlaceUpdate, PreDelete hook }
		}
	}
	if err := json.Unmarshal(body, &workload); err != nil {
		return false, fmt.Errorf("decode the %s %s: %w", owner.Kind, owner.Name, err)
	}
	hooks := workload.Spec.Lifecycle
	names := func(h hook) bool { return h.LabelsHandler[podinfo.KruiseMarkerLabel] == markerValue }
	return names(hooks.PreNormal) || names(hooks.InPlaceUpdate) || names(hooks.PreDelete), nil
}
