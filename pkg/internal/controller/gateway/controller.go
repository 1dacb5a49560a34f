// Package gateway follows the objects of the Gateway API. It hands Gateways to the Service controller as stand-ins,
// and writes the statuses that need no cloud call: those of classes and routes, and what a Gateway's says of its routes.
package gateway

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

const (
	// probePeriod is the time between two looks at a Gateway API that is not available.
	probePeriod = 10 * time.Second
	workers     = 4
)

// Balancers syncs the balancers of stand-ins. Its methods must return quickly.
type Balancers interface {
	// StandInChanged takes nil for a stand-in that has come or gone.
	StandInChanged(old, current *v1.Service)
	// Rerouted says that the backends of a stand-in may have changed, and with full its listeners too.
	Rerouted(standIn cache.ObjectName, full bool)
}

// Options configure a Controller.
type Options struct {
	View    *kubeview.View
	Clients gatewayview.Clients
	// Permitted returns a gatewayview.Unavailable if the role lacks a permission.
	Permitted func(context.Context) error
	Metrics   *metrics.Metrics
}

// Controller follows Gateways.
type Controller struct {
	Options
	Caches *gatewayview.Caches
	// Observer may be set before Run. It hears of each change of a stand-in, and must return quickly.
	Observer func(old, current *v1.Service)

	serving   atomic.Bool
	source    *gateways.Source
	balancers Balancers
	available *prometheus.GaugeVec
	// statuses has the names of Gateways, and without a namespace those of classes.
	statuses workqueue.TypedRateLimitingInterface[cache.ObjectName]
	// writing counts the statuses that are being written, and retrying holds those that have failed.
	writing  atomic.Int32
	retrying sync.Map

	// following keeps the changes of stand-ins in order, as those of classes and of Gateways have handlers of their own.
	following sync.Mutex
	// gateways has the versions that the handler has seen. The cache can be ahead of those.
	gateways map[cache.ObjectName]*gatewayv1.Gateway
}

// New returns a controller whose stand-ins are part of the view from now on. It makes no request.
func New(options Options) (*Controller, error) {
	caches, err := gatewayview.NewCaches(options.Clients)
	if err != nil {
		return nil, err
	}
	retries := workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](100*time.Millisecond, 30*time.Second)
	return &Controller{Options: options, Caches: caches, statuses: workqueue.NewTypedRateLimitingQueue(retries),
		gateways: map[cache.ObjectName]*gatewayv1.Gateway{},
		source:   gateways.NewSource(caches.Objects, options.View, options.Clients.Gateway),
		available: options.Metrics.NewGaugeVec("ccm_gateway_api_available",
			"1 once the leader serves Gateways, and 0 while it waits for CRDs or permissions. "+
				"Absent in a standby, and without --enable-gateway-api.",
			"controller"),
	}, nil
}

// Run waits until the Gateway API is available, and then works until ctx ends.
func (c *Controller) Run(ctx context.Context, balancers Balancers) {
	c.balancers = balancers
	available := c.available.WithLabelValues(gateways.ControllerName)
	var running sync.WaitGroup
	defer running.Wait()
	defer c.statuses.ShutDown()
	if !c.awaitAPI(ctx) {
		return
	}
	running.Go(func() { c.Caches.Run(ctx) })
	// With a cache that is still filling, a route would seem to have no backends.
	if !c.View.Wait(ctx) || !cache.WaitForCacheSync(ctx.Done(), c.Caches.Synced) {
		return
	}
	seen, err := c.watch()
	if err != nil || !cache.WaitForCacheSync(ctx.Done(), seen...) {
		return // Only a cache that has stopped refuses a handler.
	}
	c.serving.Store(true)
	c.source.Settle(true)
	available.Set(1)
	klog.FromContext(ctx).Info("Serving Gateways", "controllerName", gateways.ControllerName)
	for range workers {
		running.Go(func() { c.writeStatuses(ctx) })
	}
	<-ctx.Done()
}

// Serving reports whether every Gateway of ours has its stand-in.
func (c *Controller) Serving() bool { return c.serving.Load() }

// awaitAPI logs each new cause of its wait. It returns false if ctx ends first.
func (c *Controller) awaitAPI(ctx context.Context) bool {
	var logged string
	for {
		err := errors.Join(gatewayview.Probe(ctx, c.Clients), c.Permitted(ctx))
		_, unavailable := errors.AsType[gatewayview.Unavailable](err)
		c.source.Settle(unavailable)
		if err == nil {
			return true
		}
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			klog.FromContext(ctx).Error(err, "No Gateway is served until this is put right; Services are not affected")
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(probePeriod):
		}
	}
}

// Idle reports whether no status is waiting or being written, and whether any is set to be tried again later.
func (c *Controller) Idle() (idle, retrying bool) {
	for range c.retrying.Range {
		retrying = true
	}
	return c.source.Settled() && c.statuses.Len() == 0 && c.writing.Load() == 0, retrying
}
