// Package service is the controller for LoadBalancer Services of both kinds. It decides when
// a Service is synced and how urgently, and writes the outcome back: finalizer, status, conditions and events.
package service

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/health"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Observer learns what became of Services. Its methods must return quickly.
type Observer interface {
	// Synced follows every sync of a balancer, with its view of the Service. The report is shared, and must not be changed.
	Synced(*v1.Service, *reconcile.Balancer)
	// Gone says that no balancer of ours serves the Service any more.
	Gone(cache.ObjectName)
}

// Options configure a Controller.
type Options struct {
	View      *kubeview.View
	Balancers *reconcile.Reconciler
	// Recorders holds the event source of each kind that is served. Services of another kind are left alone.
	Recorders map[alibaba.Kind]record.EventRecorder
	Metrics   *metrics.Metrics
	// Observer may be nil.
	Observer Observer
	// DriftPeriod is the time between audits; 0 turns them off.
	DriftPeriod time.Duration
}

// Controller syncs Services.
type Controller struct {
	Options
	queue         *queue.Queue
	measure       *measures
	health        *health.Watcher
	servicesSeen  cache.InformerSynced
	creationRooms map[alibaba.Kind]*semaphore.Weighted

	mu      sync.Mutex
	tracked map[cache.ObjectName]*tracked
}

// tracked is what the controller remembers of one of its Services.
type tracked struct {
	// written is the Service as our last write returned it, which can be ahead of the cache.
	written *v1.Service
	// turn is taken for each write of the Service.
	turn chan struct{}
	// interests are from the sync with the highest serial so far.
	interests
	serial int64
	// unsettled is set until a full sync has left nothing unapplied. All changes concern the Service meanwhile.
	unsettled bool

	contest contest
	// lastBalanced is the Service as it was just before its type stopped being LoadBalancer.
	lastBalanced *v1.Service
	// renamedFrom holds the Service as it was before each edit of its private names, until a sync has seen those.
	renamedFrom []*v1.Service
	// gone holds the former Services of this name, until they are released or forgotten.
	gone []*v1.Service
	// waitsOn lists the instances on which the Service waits for a neighbour to give way.
	waitsOn []string
	// look queues a full sync at lookDue. lookWaits grow while what the Service waits for stays taken.
	look      *time.Timer
	lookDue   time.Time
	lookWaits *wait.Backoff
}

// interests tell which changes concern a Service.
type interests struct {
	mode  endpoints.Mode
	nodes nodeinfo.Filter
	// secret is the annotation's value, which lists Secrets with commas between them.
	secret string
}

// feedsOn is the mode of the Service's backends, and empty if any may be in use.
func (t *tracked) feedsOn() endpoints.Mode {
	if t.unsettled || t.mode == endpoints.RoutedMode {
		return ""
	}
	return t.mode
}

// New returns a controller, with its handlers added to the view's informers.
func New(options Options) (*Controller, error) {
	c := &Controller{Options: options, measure: newMeasures(options.Metrics), tracked: map[cache.ObjectName]*tracked{},
		creationRooms: newCreationRooms()}
	c.queue = queue.New(queue.Options{Run: c.sync, Serves: c.serves, Rank: c.rank, Backoff: time.Second, Depth: c.measure.queueDepth})
	var err error
	c.health, err = health.New(health.Options{View: c.View, Balancers: c.Balancers, Metrics: c.Metrics, Publish: c.publishServing})
	if err != nil {
		return nil, err
	}
	return c, c.watch()
}

// Run syncs until ctx ends, and returns when no sync is running.
func (c *Controller) Run(ctx context.Context) {
	var beside sync.WaitGroup
	beside.Go(func() { c.health.Run(ctx) })
	defer beside.Wait()
	// The audits are put in order once all Services are queued.
	if !c.View.Wait(ctx) || !cache.WaitForCacheSync(ctx.Done(), c.servicesSeen) {
		return
	}
	if c.DriftPeriod > 0 {
		beside.Go(func() { c.auditRegularly(ctx) })
	}
	c.queue.Serve(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tracked {
		t.stopLooking()
	}
}

// auditRegularly audits the whole fleet at once, so that its reads merge into bulk calls.
func (c *Controller) auditRegularly(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait.Jitter(c.DriftPeriod*9/10, 0.11)):
			c.Audit()
		}
	}
}

// Audit queues a full sync of every Service, at the lowest priority.
func (c *Controller) Audit() {
	for _, name := range c.names(func(cache.ObjectName, *tracked) bool { return true }) {
		c.queue.Add(name, queue.Full, openapi.PriorityAudit)
	}
}

// Idle reports whether no sync is waiting or running, and whether any is set to be tried again later.
func (c *Controller) Idle() (idle, retrying bool) { return c.queue.Idle() }

func (c *Controller) names(matches func(cache.ObjectName, *tracked) bool) []cache.ObjectName {
	c.mu.Lock()
	defer c.mu.Unlock()
	var names []cache.ObjectName
	for name, t := range c.tracked {
		if matches(name, t) {
			names = append(names, name)
		}
	}
	return names
}

// selection is the reconciler's, less what the operator has turned off.
func (c *Controller) selection(service *v1.Service) services.Selection {
	selection := c.Balancers.Select(service)
	if slices.ContainsFunc(selection.Leaving(), c.isOff) {
		return nil
	}
	// Of two balancers, the one whose kind is on is served.
	if selection.Moving() && applied.NewKind(service) != "" {
		return selection
	}
	// A move to a kind that is turned off stays in the selection, so that its refusal is reported.
	return lists.Without(selection, func(a services.Assignment) bool { return a.Role != services.Leaving && c.isOff(selection.Serving()) })
}

func (c *Controller) isOff(kind alibaba.Kind) bool { return c.Recorders[kind] == nil }

// serves reports whether a Service carries traffic. One that is being created or deleted has nothing to be urgent about.
func (c *Controller) serves(name cache.ObjectName) bool {
	service := c.View.Service(name)
	return service != nil && service.DeletionTimestamp == nil && len(service.Status.LoadBalancer.Ingress) > 0
}
