// Package dns keeps the names of Services and Gateways in a private zone. It reads their status, and knows no balancer.
package dns

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// Source is the component in the controller's events.
const Source = "pvtz-controller"

const (
	// workers are enough to use the budget for writes, as each waits for one call at a time.
	workers    = 8
	firstRetry = time.Second
	lastRetry  = 5 * time.Minute
)

// Options configure a Controller.
type Options struct {
	dnsnames.Options
	API      *openapi.Client
	View     *kubeview.View
	Recorder record.EventRecorder
	Metrics  *metrics.Metrics
	// DriftPeriod is the time between two audits. With 0, there are audits only while something is wrong.
	DriftPeriod time.Duration
	// GatewaysKnown reports whether all Gateways have been passed to OwnerChanged. It is nil if they are turned off.
	GatewaysKnown func() bool
	// LastLed returns when another leader last ran, which is zero if that is not known.
	LastLed func() time.Time
	// ReadLag is how long reads may not show a write. It has a default.
	ReadLag time.Duration
}

// Controller publishes names.
type Controller struct {
	Options
	zone     *pvtz.Client
	handlers []cache.InformerSynced
	// stems are synced by one worker at a time each.
	stems workqueue.TypedRateLimitingInterface[string]
	// audits asks for a read of the whole zone.
	audits   chan struct{}
	reporter *reporter
	// caughtUp is when reads show all writes of the previous leader. secondLook may ask for an audit then. Only audits use these.
	caughtUp   time.Time
	secondLook <-chan time.Time

	mu      sync.Mutex
	book    *dnsnames.Book
	journal journal
	doubts  doubts
	// usable says that the zone has been read, and has not been found missing since.
	usable bool
	// zoneName is the last that was read, even of a zone that is not usable.
	zoneName string
	// keepsTTLs says that the role was refused a change of TTL since the last audit.
	keepsTTLs bool
	// zoneProblem is that of the last audit, or nil.
	zoneProblem *problem.Problem
	// backlog has the stems that the last audit has yet to queue. They go in one by one, so that no change waits behind them all.
	backlog []string
	// audited says that an audit has ended and no other is under way. syncing counts the stems that workers have in hand.
	audited bool
	syncing int
	// failed has the stems whose last sync has failed.
	failed map[string]bool
}

// New returns a controller that follows the view's informers. It makes no request.
func New(options Options) (*Controller, error) {
	options.ReadLag = cmp.Or(options.ReadLag, observe.ReadLag)
	c := &Controller{
		Options:  options,
		zone:     pvtz.New(options.API, options.Settings.PrivateZone.ID),
		stems:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry)),
		audits:   make(chan struct{}, 1),
		reporter: newReporter(options.Recorder),
		book:     dnsnames.NewBook(options.Options, options.View.SlicesOf),
		journal:  journal{lag: options.ReadLag},
		doubts:   doubts{},
		failed:   map[string]bool{},
	}
	services, servicesErr := c.View.Services.AddEventHandlerWithResyncPeriod(kubeview.Handler(true, c.OwnerChanged), 0)
	_, slicesErr := c.View.Slices.AddEventHandlerWithResyncPeriod(kubeview.Handler(false, c.sliceChanged), 0)
	if err := errors.Join(servicesErr, slicesErr); err != nil {
		return nil, err
	}
	// A name must not be swept, or given to a claimant, before all owners are known.
	c.handlers = []cache.InformerSynced{services.HasSynced, c.View.Slices.HasSynced}
	if c.GatewaysKnown != nil {
		c.handlers = append(c.handlers, func() bool { return c.View.Gateways.Settled() })
	}
	return c, nil
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	defer c.stems.ShutDown()
	c.publishMetrics()
	if !cache.WaitForCacheSync(ctx.Done(), c.handlers...) {
		return
	}
	for range workers {
		running.Go(func() { c.work(ctx) })
	}
	c.keepAuditing(ctx)
}

func (c *Controller) work(ctx context.Context) {
	for {
		stem, stopped := c.stems.Get()
		if stopped || ctx.Err() != nil {
			return
		}
		c.begin()
		c.feed()
		c.end(stem, c.sync(ctx, stem))
	}
}

func (c *Controller) begin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.syncing++
}

func (c *Controller) end(stem string, succeeded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if succeeded {
		delete(c.failed, stem)
		c.stems.Forget(stem)
	} else {
		c.failed[stem] = true
		c.stems.AddRateLimited(stem)
	}
	c.stems.Done(stem)
	c.syncing--
}

// Idle reports whether no audit or sync is waiting or running, and whether a failure or a doubt has set a later one.
func (c *Controller) Idle() (idle, retrying bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	unread := c.zoneProblem != nil && c.zoneProblem.Effect != problem.Warns
	asked := len(c.audits) > 0 && !unread
	idle = c.audited && !asked && c.syncing == 0 && c.stems.Len() == 0 && len(c.backlog) == 0
	return idle, unread || len(c.failed) > 0 || len(c.doubts) > 0
}

// feed keeps one stem of the backlog waiting in the queue.
func (c *Controller) feed() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.backlog) > 0 && c.stems.Len() == 0 {
		c.stems.Add(c.backlog[0])
		c.backlog = c.backlog[1:]
	}
}
