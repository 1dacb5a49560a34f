// Package kubeview is the cached view of the objects that a Service's balancer depends on.
package kubeview

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

const (
	byService  = "service"
	byVirtual  = "virtual"
	byMachine  = "machine"
	byInstance = "instance"
)

// View reads from informers. What it returns is shared, and must not be changed.
type View struct {
	Client                                kubernetes.Interface
	Services, Slices, NodeCache, PodCache cache.SharedIndexInformer
	// These are nil unless the Extras ask for them.
	Secrets, Namespaces cache.SharedIndexInformer
	// Gateways is nil unless the Gateway API is turned on.
	Gateways Gateways
	// Namespace is set if the informers see only that one.
	Namespace string

	mu sync.Mutex
	// denied has the API server's refusal to list a resource.
	denied   map[cache.SharedIndexInformer]error
	watching atomic.Bool
}

// Extras are the objects that only some features need.
type Extras struct{ Secrets, Namespaces bool }

// New requests its informers from a factory, which the caller starts.
func New(client kubernetes.Interface, factory informers.SharedInformerFactory, extras Extras) (*View, error) {
	v := &View{
		Client:    client,
		Services:  factory.Core().V1().Services().Informer(),
		Slices:    factory.Discovery().V1().EndpointSlices().Informer(),
		NodeCache: factory.Core().V1().Nodes().Informer(),
		PodCache:  factory.InformerFor(&v1.Pod{}, newPodInformer),
		denied:    map[cache.SharedIndexInformer]error{},
	}
	serviceKeys := func(slice *discoveryv1.EndpointSlice) []string { return []string{ServiceOf(slice).String()} }
	errs := []error{
		v.Slices.AddIndexers(cache.Indexers{byService: Index(serviceKeys)}),
		v.NodeCache.AddIndexers(cache.Indexers{byMachine: Index(machineKeys), byVirtual: Index(virtualKeys)}),
		v.Services.AddIndexers(cache.Indexers{byInstance: Index(applied.InstancesOf)}),
		v.PodCache.SetTransform(slimPod),
		v.Slices.SetTransform(slimSlice),
		v.watchDenials(v.Slices),
		v.watchDenials(v.PodCache),
	}
	if extras.Namespaces {
		v.Namespaces = factory.Core().V1().Namespaces().Informer()
		errs = append(errs, v.Namespaces.SetTransform(slimNamespace), v.watchDenials(v.Namespaces))
	}
	if extras.Secrets {
		v.Secrets = factory.InformerFor(&v1.Secret{}, newSecretInformer)
		errs = append(errs, v.watchDenials(v.Secrets))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("set up the informers: %w", err)
	}
	return v, nil
}

func (v *View) watchDenials(informer cache.SharedIndexInformer) error {
	return informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, r *cache.Reflector, err error) {
		v.mu.Lock()
		_, known := v.denied[informer]
		forbidden := apierrors.IsForbidden(err)
		if forbidden {
			v.denied[informer] = err
		}
		v.mu.Unlock()
		if !forbidden || !known {
			cache.DefaultWatchErrorHandler(ctx, r, err)
		}
	})
}

// Denied returns the refusal that keeps an informer from reading anything.
func (v *View) Denied(informer cache.SharedIndexInformer) error {
	if informer.HasSynced() {
		return nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.denied[informer]
}

// Wait blocks until the caches are filled. Backends do without pods and the extras, so a refusal to list those ends the wait too.
func (v *View) Wait(ctx context.Context) bool {
	v.watching.Store(true)
	optional := func(informer cache.SharedIndexInformer) cache.InformerSynced {
		return func() bool { return informer == nil || informer.HasSynced() || v.Denied(informer) != nil }
	}
	return cache.WaitForCacheSync(ctx.Done(), v.Services.HasSynced, v.Slices.HasSynced, v.NodeCache.HasSynced,
		optional(v.PodCache), optional(v.Secrets), optional(v.Namespaces))
}

// Ready fails while EndpointSlices may not be read. A standby, which has no caches, asks the API server.
func (v *View) Ready(ctx context.Context) error {
	err := v.Denied(v.Slices)
	if !v.watching.Load() {
		_, err = v.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{Limit: 1})
	}
	if err != nil {
		return fmt.Errorf("no Service is synced without get, list and watch on endpointslices.discovery.k8s.io: %w", err)
	}
	return nil
}

// ServiceOf names the Service of a slice.
func ServiceOf(slice *discoveryv1.EndpointSlice) cache.ObjectName {
	return cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName])
}

func get[T any](informer cache.SharedIndexInformer, key string) *T {
	return Get[T](informer.GetStore(), key)
}

// Get returns nil unless a store has an object of the type under a key.
func Get[T any](store cache.Store, key string) *T {
	object, _, _ := store.GetByKey(key) // A store in memory does not fail.
	found, _ := object.(*T)
	return found
}

// Typed keeps the objects of one type.
func Typed[T any](objects []any) []*T {
	items := make([]*T, 0, len(objects))
	for _, object := range objects {
		if item, ok := object.(*T); ok {
			items = append(items, item)
		}
	}
	return items
}

// Index makes an index function for the objects of one type. Other objects are left out of the index.
func Index[T any](keys func(*T) []string) cache.IndexFunc {
	return func(object any) ([]string, error) {
		if item, ok := object.(*T); ok {
			return keys(item), nil
		}
		return nil, nil
	}
}

// Indexed lists the objects that an index has under a key.
func Indexed[T any](informer cache.SharedIndexInformer, index, key string) []*T {
	objects, _ := informer.GetIndexer().ByIndex(index, key) // It fails only for an index that was never added.
	return Typed[T](objects)
}

// Service returns nil for a Service or stand-in that does not exist.
func (v *View) Service(name cache.ObjectName) *v1.Service {
	if v.Gateways != nil && standin.IsName(name) {
		return v.Gateways.StandIn(name)
	}
	return get[v1.Service](v.Services, name.String())
}

// AllServices lists the Services of all namespaces.
func (v *View) AllServices() []*v1.Service { return Typed[v1.Service](v.Services.GetStore().List()) }

// ServicesIn lists the Services and stand-ins of a namespace.
func (v *View) ServicesIn(namespace string) []*v1.Service {
	services := Indexed[v1.Service](v.Services, cache.NamespaceIndex, namespace)
	if v.Gateways != nil {
		services = append(services, v.Gateways.StandInsIn(namespace)...)
	}
	return services
}

// ServicesOn lists the Services that use an instance, or ask to.
func (v *View) ServicesOn(instanceID string) []*v1.Service {
	return Indexed[v1.Service](v.Services, byInstance, instanceID)
}

// Sees reports whether the view has the Services of a namespace.
func (v *View) Sees(namespace string) bool { return v.Namespace == "" || v.Namespace == namespace }

// Selecting lists the Services whose selector matches a pod.
func (v *View) Selecting(pod *v1.Pod) []*v1.Service {
	return slices.DeleteFunc(v.ServicesIn(pod.Namespace), func(service *v1.Service) bool { return !podinfo.Selects(service, pod) })
}

// SlicesOf lists the EndpointSlices of a Service.
func (v *View) SlicesOf(service *v1.Service) []*discoveryv1.EndpointSlice {
	return Indexed[discoveryv1.EndpointSlice](v.Slices, byService, cache.MetaObjectToName(service).String())
}

// Nodes lists all nodes.
func (v *View) Nodes() []*v1.Node { return Typed[v1.Node](v.NodeCache.GetStore().List()) }

// NodesAt lists the nodes with an instance id or internal IPv4 address.
func (v *View) NodesAt(idOrAddress string) []*v1.Node {
	return Indexed[v1.Node](v.NodeCache, byMachine, idOrAddress)
}

func machineKeys(node *v1.Node) []string {
	facts := nodeinfo.FactsOf(node)
	return nonEmpty(facts.InstanceID, facts.IP)
}

func virtualKeys(node *v1.Node) []string {
	if nodeinfo.IsVirtual(node) {
		return []string{byVirtual}
	}
	return nil
}

func nonEmpty(keys ...string) []string { return lists.Missing(keys, []string{""}) }

// Node returns nil for a node that does not exist.
func (v *View) Node(name string) *v1.Node { return get[v1.Node](v.NodeCache, name) }

// HasVirtualNodes reports whether any node is virtual.
func (v *View) HasVirtualNodes() bool {
	keys, _ := v.NodeCache.GetIndexer().IndexKeys(byVirtual, byVirtual) // The index exists.
	return len(keys) > 0
}

// NodeZones lists the zones of the ordinary nodes.
func (v *View) NodeZones() []string {
	var zones []string
	for _, node := range v.Nodes() {
		zone := node.Labels[v1.LabelTopologyZone]
		if zone != "" && !nodeinfo.IsVirtual(node) && !slices.Contains(zones, zone) {
			zones = append(zones, zone)
		}
	}
	return zones
}

// Pod returns nil for a pod that does not exist, or is ordinary: see podinfo.Ordinary. Only the essential fields are set.
func (v *View) Pod(namespace, name string) *v1.Pod {
	return get[v1.Pod](v.PodCache, namespace+"/"+name)
}

// OrdinaryPodStays reports whether an ordinary pod exists and is not being deleted.
func (v *View) OrdinaryPodStays(namespace, name string) bool {
	pod := get[metav1.PartialObjectMetadata](v.PodCache, namespace+"/"+name)
	return pod != nil && pod.DeletionTimestamp == nil
}

// Fresh reads a Service and its slices from the API server, as a cache can be stale. The Service is nil if it is gone.
func (v *View) Fresh(ctx context.Context, service *v1.Service, withSlices bool) (*v1.Service, []*discoveryv1.EndpointSlice, error) {
	if standin.Is(service) {
		fresh, err := v.Gateways.Fresh(ctx, service)
		return fresh, nil, err
	}
	fresh, err := v.Client.CoreV1().Services(service.Namespace).Get(ctx, service.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("read the Service: %w", err)
	case !withSlices:
		return fresh, nil, nil
	}
	ofService := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + service.Name}
	list, err := v.Client.DiscoveryV1().EndpointSlices(service.Namespace).List(ctx, ofService)
	if err != nil {
		return nil, nil, fmt.Errorf("read the EndpointSlices: %w", err)
	}
	found := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		found[i] = &list.Items[i]
	}
	return fresh, found, nil
}

// FreshNode reads a node from the API server. It is nil if the node is gone.
func (v *View) FreshNode(ctx context.Context, name string) (*v1.Node, error) {
	node, err := v.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the node %s: %w", name, err)
	}
	return node, nil
}

// Handler calls changed with the old and the new object, of which one is nil for an addition or a deletion.
// An object of another type, such as an ordinary pod's name, counts as absent.
// Objects that exist at the start are passed on only with initial set.
func Handler[T any](initial bool, changed func(old, current *T)) cache.ResourceEventHandler {
	as := func(object any) *T {
		if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
			object = tombstone.Obj
		}
		item, _ := object.(*T)
		return item
	}
	pass := func(old, current any) {
		if old, current := as(old), as(current); old != nil || current != nil {
			changed(old, current)
		}
	}
	return cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, inInitialList bool) {
			if initial || !inInitialList {
				pass(nil, object)
			}
		},
		UpdateFunc: pass,
		DeleteFunc: func(object any) { pass(object, nil) },
	}
}
