// Package readiness paces rollouts by what the balancers really do. It opens a pod's readiness gates once
// the pod gets traffic, and delays an OpenKruise update or deletion until the pod gets none.
//
// Every decision follows from the pod, the last sync of its Services and the balancers' health
// checks, so a restart loses nothing.
package readiness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

const (
	workers = 8
	// byClosedGate indexes pods by each Service whose gate is not open. byKruise indexes OpenKruise's pods by namespace.
	byClosedGate = "closedGate"
	byKruise     = "kruise"
)

// Options configure a Controller.
type Options struct {
	View *kubeview.View
	// Client writes pods. It is not the Service controller's, which a large rollout would slow down.
	Client    kubernetes.Interface
	Workloads Workloads
	Balancers *reconcile.Reconciler
	// Recorders has the event source of each kind that is served.
	Recorders map[alibaba.Kind]record.EventRecorder
	Metrics   *metrics.Metrics
}

// Controller writes the gates, and the marks for OpenKruise. It is the Service controller's Observer.
type Controller struct {
	Options
	pods      workqueue.TypedRateLimitingInterface[cache.ObjectName]
	health    *healthWatch
	workloads *workloadCache
	stalls    stalls
	gauges    *gauges

	mu        sync.Mutex
	balancers map[reconcile.BalancerName]*balancer
	// wiped keeps a pod as it was before an open gate vanished from its status.
	wiped map[cache.ObjectName]*v1.Pod
}

// New returns a controller, with its handlers added to the view's informers.
func New(options Options) (*Controller, error) {
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, 30*time.Second)
	c := &Controller{
		Options:   options,
		pods:      workqueue.NewTypedRateLimitingQueue(retries),
		workloads: newWorkloadCache(options.Workloads),
		stalls:    stalls{pods: map[cache.ObjectName]*stall{}},
		gauges:    newGauges(options.Metrics),
		balancers: map[reconcile.BalancerName]*balancer{},
		wiped:     map[cache.ObjectName]*v1.Pod{},
	}
	c.health = newHealthWatch(c, c.pods.Add)

	indexErr := c.View.PodCache.AddIndexers(cache.Indexers{
		byClosedGate: kubeview.Index(closedGateKeys),
		byKruise:     kubeview.Index(kruiseKeys),
	})
	_, podErr := c.View.PodCache.AddEventHandlerWithResyncPeriod(kubeview.Handler(true, c.podChanged), 0)
	_, serviceErr := c.View.Services.AddEventHandlerWithResyncPeriod(kubeview.Handler(false, c.serviceChanged), 0)
	if err := errors.Join(indexErr, podErr, serviceErr); err != nil {
		return nil, fmt.Errorf("watch pods for readiness gates: %w", err)
	}
	return c, nil
}

func closedGateKeys(pod *v1.Pod) (keys []string) {
	for _, service := range podinfo.GatedBy(pod) {
		if !ended(pod) && !podinfo.IsTrue(pod, podinfo.Gate(service)) {
			keys = append(keys, cache.NewObjectName(pod.Namespace, service).String())
		}
	}
	return keys
}

func kruiseKeys(pod *v1.Pod) []string {
	if ended(pod) || !ofKruise(pod) {
		return nil
	}
	return []string{pod.Namespace}
}

// ended pods get no traffic, and need no gate.
func ended(pod *v1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == v1.PodSucceeded || pod.Status.Phase == v1.PodFailed
}

// Run works until ctx ends, and returns when nothing is running.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer c.pods.ShutDown()
	defer c.health.queue.ShutDown()
	if !c.View.Wait(ctx) {
		return
	}
	if err := c.View.Denied(c.View.PodCache); err != nil {
		klog.FromContext(ctx).Error(err, "No readiness gate opens without list and watch on pods")
	}
	c.awaitGateways(ctx)
	for range workers {
		running.Go(func() { serve(ctx, c.pods, c.syncPod) })
		running.Go(func() { serve(ctx, c.health.queue, c.health.poll) })
	}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			c.measure()
			c.workloads.expire()
		}
	}
}

func serve[Name comparable](ctx context.Context, queue workqueue.TypedInterface[Name], work func(context.Context, Name)) {
	for {
		name, closed := queue.Get()
		if closed {
			return
		}
		if ctx.Err() == nil {
			work(ctx, name)
		}
		queue.Done(name)
	}
}

func (c *Controller) podChanged(old, current *v1.Pod) {
	concerns := func(pod *v1.Pod) bool { return pod != nil && (len(podinfo.GatedBy(pod)) > 0 || ofKruise(pod)) }
	if !concerns(old) && !concerns(current) {
		return
	}
	name := cache.MetaObjectToName(cmp.Or(current, old))
	if old != nil && current != nil && lostOpenGate(old, current) {
		c.mu.Lock()
		c.wiped[name] = old
		c.mu.Unlock()
	}
	c.pods.Add(name)
}

func (c *Controller) serviceChanged(old, current *v1.Service) {
	if old != nil {
		c.wake(old)
	}
	if current != nil {
		c.wake(current)
	}
}

// wake queues the pods that may be waiting for a Service.
func (c *Controller) wake(service *v1.Service) {
	for _, pod := range kubeview.Indexed[v1.Pod](c.View.PodCache, byClosedGate, cache.MetaObjectToName(service).String()) {
		c.pods.Add(cache.MetaObjectToName(pod))
	}
	for _, pod := range kubeview.Indexed[v1.Pod](c.View.PodCache, byKruise, service.Namespace) {
		if podinfo.Selects(service, pod) {
			c.pods.Add(cache.MetaObjectToName(pod))
		}
	}
}

// Synced implements service.Observer. Syncs of one Service can overlap, so the one that ends last need not be the newest.
func (c *Controller) Synced(service *v1.Service, report *reconcile.Balancer) {
	name := report.Name()
	c.mu.Lock()
	b, last := newBalancer(service, report.Desired), c.balancers[name]
	b.serial, b.trouble = report.Serial, standin.Worded(service, troubleOf(report))
	if last != nil && last.serial > b.serial {
		*b = *last
	}
	b.States = c.Balancers.Engine(b.desired.Kind).States(&b.desired.Balancer)
	c.balancers[name] = b
	if _, moving := applied.ReadMove(service); !moving && report.Side == applied.Old {
		delete(c.balancers, reconcile.BalancerName{ObjectName: name.ObjectName, Kind: name.Kind.Other()})
	}
	c.mu.Unlock()
	c.wake(service)
	c.wakeBackends(last, b)
}

// Gone implements service.Observer. The Service's own change has woken its pods.
func (c *Controller) Gone(service cache.ObjectName) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range reconcile.BalancerNames(service) {
		c.wakeBackends(c.balancers[name])
		delete(c.balancers, name)
	}
}

// balancersOf lists the balancers of ours that serve a Service. The new one of a move counts once it has an address:
// until then no client calls it, and a rollout must not wait for one that cannot be built.
func (c *Controller) balancersOf(service *v1.Service) []*balancer {
	var serving []*balancer
	for _, a := range c.Balancers.Select(service) {
		unbuilt := a.Side == applied.New && len(a.Side.View(service).Status.LoadBalancer.Ingress) == 0
		if a.Role != services.Leaving && !unbuilt && c.Recorders[a.Kind] != nil {
			serving = append(serving, c.balancerOf(service, a.Kind))
		}
	}
	return append(serving, c.gatewaysOf(service)...)
}

// balancerOf knows only the desired state until the balancer's first sync.
func (c *Controller) balancerOf(service *v1.Service, kind alibaba.Kind) *balancer {
	name := reconcile.BalancerName{ObjectName: cache.MetaObjectToName(service), Kind: kind}
	c.mu.Lock()
	known := c.balancers[name]
	c.mu.Unlock()
	if known != nil && known.owner.UID == service.UID {
		return known
	}
	wished := newBalancer(service, c.Balancers.Desired(kind, service))
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.balancers[name] == known && c.View.Service(name.ObjectName) == service {
		c.balancers[name] = wished
	}
	return wished
}
