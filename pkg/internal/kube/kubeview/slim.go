package kubeview

import (
	"context"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
)

// newPodInformer lists in pages, and slims each page at once. An API server that cannot stream the first list
// would otherwise send all pods in one answer, and that moment would set the memory that the controller needs.
func newPodInformer(client kubernetes.Interface, resync time.Duration) cache.SharedIndexInformer {
	pods := client.CoreV1().Pods(metav1.NamespaceAll)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			if options.ResourceVersion == "0" { // With it, the server ignores the page size.
				options.ResourceVersion = ""
			}
			page, err := pods.List(ctx, options)
			if err != nil {
				return nil, err
			}
			slim := &metainternalversion.List{ListMeta: page.ListMeta}
			for i := range page.Items {
				slim.Items = append(slim.Items, cached(&page.Items[i]))
			}
			return slim, nil
		},
		WatchFuncWithContext: pods.Watch,
	}
	return cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(source, client), &v1.Pod{}, resync, cache.Indexers{})
}

func slimPod(object any) (any, error) {
	if pod, ok := object.(*v1.Pod); ok {
		return cached(pod), nil
	}
	return object, nil
}

// cached keeps what decides a pod's traffic. Whole pods would be most of the controller's memory,
// and even an empty Pod takes more than a kilobyte, so of an ordinary one only the name is kept.
func cached(pod *v1.Pod) runtime.Object {
	if !podinfo.Ordinary(pod) {
		return essentials(pod)
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		Name: pod.Name, Namespace: pod.Namespace, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp,
	}}
}

func essentials(pod *v1.Pod) *v1.Pod {
	slim := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
			Labels: pod.Labels, Finalizers: pod.Finalizers, OwnerReferences: pod.OwnerReferences},
		Spec:   v1.PodSpec{NodeName: pod.Spec.NodeName, ReadinessGates: pod.Spec.ReadinessGates},
		Status: v1.PodStatus{Phase: pod.Status.Phase, PodIP: pod.Status.PodIP, PodIPs: pod.Status.PodIPs},
	}
	// Slices carry the ports of ordinary containers.
	for _, container := range pod.Spec.InitContainers {
		if podinfo.IsSidecarWithPorts(container) {
			sidecar := v1.Container{Ports: container.Ports, RestartPolicy: container.RestartPolicy}
			slim.Spec.InitContainers = append(slim.Spec.InitContainers, sidecar)
		}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type != v1.PodScheduled && c.Type != v1.PodInitialized && c.Type != v1.PodReadyToStartContainers {
			slim.Status.Conditions = append(slim.Status.Conditions, c)
		}
	}
	return slim
}

func slimSlice(object any) (any, error) {
	if slice, ok := object.(*discoveryv1.EndpointSlice); ok {
		slice.ManagedFields = latestWrite(slice.ManagedFields)
		slice.Annotations, slice.OwnerReferences = nil, nil
		slice.Endpoints = slimEndpoints(slice.Endpoints)
	}
	return object, nil
}

// slimEndpoints returns the essential fields in a list without spare room. Equal values are kept once.
func slimEndpoints(endpoints []discoveryv1.Endpoint) []discoveryv1.Endpoint {
	texts, flags := pool[string]{}, pool[bool]{}
	slim := make([]discoveryv1.Endpoint, len(endpoints))
	for i, e := range endpoints {
		slim[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Hostname: e.Hostname, NodeName: texts.share(e.NodeName)}
		slim[i].Conditions = discoveryv1.EndpointConditions{
			Ready: flags.share(e.Conditions.Ready), Serving: flags.share(e.Conditions.Serving),
			Terminating: flags.share(e.Conditions.Terminating),
		}
		if ref := e.TargetRef; ref != nil {
			slim[i].TargetRef = &v1.ObjectReference{
				Kind: *texts.share(new(ref.Kind)), Namespace: *texts.share(new(ref.Namespace)), Name: ref.Name, UID: ref.UID,
			}
		}
	}
	return slim
}

// pool holds one pointer for each value.
type pool[T comparable] map[T]*T

func (p pool[T]) share(value *T) *T {
	if value == nil {
		return nil
	}
	if p[*value] == nil {
		p[*value] = value
	}
	return p[*value]
}

// latestWrite keeps of the managed fields only when the object was last written.
func latestWrite(entries []metav1.ManagedFieldsEntry) (latest []metav1.ManagedFieldsEntry) {
	for _, entry := range entries {
		if entry.Time != nil && (latest == nil || latest[0].Time.Before(entry.Time)) {
			latest = []metav1.ManagedFieldsEntry{{Time: entry.Time}}
		}
	}
	return latest
}
