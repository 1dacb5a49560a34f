package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/clock"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

const (
	// proxyLag is how long node ports trail their EndpointSlices. Changes within it go together.
	proxyLag = 100 * time.Millisecond

	podWorkers = 8
	byNode     = "node"
	byService  = "service"
)

// Addresses gives pods their IPs, as a network plugin does.
type Addresses interface {
	// Assign returns the addresses for a pod that starts on a node.
	Assign(pod *corev1.Pod, node *corev1.Node) ([]netip.Addr, error)
	// Release takes them back when the pod has ended.
	Release(addresses []netip.Addr)
}

// KubeletOptions configure a Kubelet.
type KubeletOptions struct {
	// Network is where pods and node ports are reached. Required.
	Network *network.Network
	// Addresses is required.
	Addresses Addresses
	// Clock times readiness probes, preStop sleeps and grace periods, which the controller races against. Required.
	Clock *clock.Clock
	// Programs is optional.
	Programs Programs
}

// Kubelet plays the kubelet and kube-proxy of every node, and the scheduler.
type Kubelet struct {
	KubeletOptions
	client kubernetes.Interface
	stop   context.CancelFunc
	work   sync.WaitGroup

	factory                informers.SharedInformerFactory
	pods, slices           cache.Indexer
	nodes                  corelisters.NodeLister
	services               corelisters.ServiceLister
	podQueue, serviceQueue queue

	mu       sync.Mutex
	machines map[string]*machine
	running  map[string]*sandbox
	placed   placements
	lastErr  error
}

type queue = workqueue.TypedRateLimitingInterface[string]

// StartKubelet starts a Kubelet. The context only bounds the start. Call Stop after use.
func StartKubelet(ctx context.Context, client kubernetes.Interface, options KubeletOptions) (*Kubelet, error) {
	newQueue := func() queue {
		return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](20*time.Millisecond, time.Second))
	}
	k := &Kubelet{
		KubeletOptions: options,
		client:         client,
		factory:        informers.NewSharedInformerFactory(client, 0),
		podQueue:       newQueue(),
		serviceQueue:   newQueue(),
		machines:       map[string]*machine{},
		running:        map[string]*sandbox{},
		placed:         placements{byPod: map[types.UID]placement{}, counts: map[placement]int{}},
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	k.stop = stop
	err := k.watch()
	k.factory.Start(background.Done())
	for kind, synced := range k.factory.WaitForCacheSync(ctx.Done()) {
		if !synced {
			err = fmt.Errorf("list %s: %w", kind, ctx.Err())
		}
	}
	if err != nil {
		k.Stop()
		return nil, err
	}
	for range podWorkers {
		k.work.Go(func() { k.drain(background, k.podQueue, k.syncPod) })
	}
	k.work.Go(func() { k.drain(background, k.serviceQueue, k.syncService) })
	return k, nil
}

// Stop kills every pod, and leaves the API objects as they are.
func (k *Kubelet) Stop() {
	k.stop()
	k.podQueue.ShutDown()
	k.serviceQueue.ShutDown()
	k.work.Wait()
	k.factory.Shutdown()
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, s := range k.running {
		s.kill()
	}
	clear(k.running)
}

// LastError is the latest failure to run a pod, which explains one that stays Pending. The Kubelet keeps trying.
func (k *Kubelet) LastError() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.lastErr
}

func (k *Kubelet) watch() error {
	core := k.factory.Core().V1()
	pods, slices := core.Pods().Informer(), k.factory.Discovery().V1().EndpointSlices().Informer()
	k.pods, k.slices, k.nodes, k.services = pods.GetIndexer(), slices.GetIndexer(), core.Nodes().Lister(), core.Services().Lister()
	serviceOf := func(slice *discoveryv1.EndpointSlice) string {
		return slice.Namespace + "/" + slice.Labels[discoveryv1.LabelServiceName]
	}
	return errors.Join(
		index(pods, byNode, func(pod *corev1.Pod) string { return pod.Spec.NodeName }),
		index(slices, byService, serviceOf),
		onChange(pods, k.podChanged),
		onChange(core.Nodes().Informer(), k.nodeChanged),
		onChange(core.Services().Informer(), func(service *corev1.Service, _ bool) { k.serviceQueue.AddAfter(keyOf(service), proxyLag) }),
		onChange(slices, func(slice *discoveryv1.EndpointSlice, _ bool) { k.serviceQueue.AddAfter(serviceOf(slice), proxyLag) }),
	)
}

func (k *Kubelet) drain(ctx context.Context, q queue, handle func(context.Context, string) error) {
	for {
		key, shutdown := q.Get()
		if shutdown || ctx.Err() != nil {
			return
		}
		if err := handle(ctx, key); err == nil {
			q.Forget(key)
		} else {
			q.AddRateLimited(key)
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				k.mu.Lock()
				k.lastErr = fmt.Errorf("%s: %w", key, err)
				k.mu.Unlock()
			}
		}
		q.Done(key)
	}
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func index[T any](informer cache.SharedIndexInformer, name string, key func(T) string) error {
	return informer.AddIndexers(cache.Indexers{name: func(object any) ([]string, error) { return []string{key(object.(T))}, nil }})
}

func onChange[T any](informer cache.SharedIndexInformer, handle func(object T, deleted bool)) error {
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(object.(T), false) },
		UpdateFunc: func(_, object any) { handle(object.(T), false) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			handle(object.(T), true)
		},
	})
	return err
}
