// Package service is the controller for LoadBalancer Services of both kinds. It decides when
// a Service is synced and how urgently, and writes the outcome back: finalizer, status, conditions and events.
package service

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// Balancers is the cloud provider's LoadBalancer, and the questions that its interface lacks.
type Balancers interface {
	cloudprovider.LoadBalancer
	Select(*v1.Service) desired.Selection
	Preserves(*v1.Service) bool
	Forget(*v1.Service)
}

// Observer learns what became of Services. Its methods must return quickly.
type Observer interface {
	// Synced follows every sync. The report is shared, and must not be changed.
	Synced(*v1.Service, *loadbalancer.Report)
	// Gone says that no balancer of ours serves the Service any more.
	Gone(cache.ObjectName)
}

// Options configure a Controller.
type Options struct {
	View      *kubeview.View
	Balancers Balancers
	// Recorders holds the event source of each kind that is served. Services of another kind are left alone.
	Recorders map[alibaba.Kind]record.EventRecorder
	Metrics   *metrics.Metrics
	// Observer may be nil.
	Observer Observer
	// DriftPeriod is the time between audits; 0 turns them off. Backoff is the first wait after a failure.
	DriftPeriod, Backoff time.Duration
}

// Controller syncs Services.
type Controller struct {
	Options
	queue   *queue
	measure *measures

	mu      sync.Mutex
	tracked map[cache.ObjectName]*tracked
}

// tracked is what the controller remembers of one of its Services.
type tracked struct {
	// written is the Service as our last write returned it, which can be ahead of the cache.
	written *v1.Service
	// These are from the last sync, and tell which changes concern the Service. Before the first, all do.
	mode   desired.Mode
	nodes  desired.NodeFilter
	secret string
	// unsettled is set if the last full sync left something unapplied. All changes then concern the Service.
	unsettled bool

	contest contest
	// lastBalanced is the Service as it was just before its type stopped being LoadBalancer.
	lastBalanced *v1.Service
	// gone holds the former Services of this name, until they are released or forgotten.
	gone []*v1.Service
	// waitsOn is the instance on which the Service waits for a neighbour to give way.
	waitsOn string
	// look queues a full sync at lookDue. lookWait grows while what the Service waits for stays taken.
	look     *time.Timer
	lookDue  time.Time
	lookWait time.Duration
}

// New returns a controller, with its handlers added to the view's informers.
func New(options Options) (*Controller, error) {
	c := &Controller{Options: options, measure: newMeasures(options.Metrics), tracked: map[cache.ObjectName]*tracked{}}
	c.queue = newQueue(c.sync, cmp.Or(options.Backoff, time.Second), c.measure.queueDepth)
	return c, c.watch()
}

// Run syncs until ctx ends, and returns when no sync is running.
func (c *Controller) Run(ctx context.Context) {
	if !c.View.Wait(ctx) {
		return
	}
	var auditing sync.WaitGroup
	if c.DriftPeriod > 0 {
		auditing.Go(func() { c.auditRegularly(ctx) })
	}
	c.queue.serve(ctx)
	auditing.Wait()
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
		c.queue.add(name, full, openapi.PriorityAudit, false)
	}
}

// Idle reports whether no sync is waiting or running, and whether any is set to be tried again later.
func (c *Controller) Idle() (idle, retrying bool) { return c.queue.idle() }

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

// selection is the provider's, less what the operator has turned off.
func (c *Controller) selection(service *v1.Service) desired.Selection {
	selection := c.Balancers.Select(service)
	off := func(kind alibaba.Kind) bool { return c.Recorders[kind] == nil }
	if slices.ContainsFunc(selection.Release, off) {
		return desired.Selection{}
	}
	if off(selection.Kind) {
		selection.Kind = ""
	}
	return selection
}
