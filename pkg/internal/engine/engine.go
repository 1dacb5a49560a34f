// Package engine brings the cloud to what a model.Balancer asks for: it observes, plans and applies, in rounds.
// One engine serves all balancers of one kind. It knows no Kubernetes object, no annotation and no product.
package engine

import (
	"cmp"
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

const (
	// recheck is the time until a backend that could not be registered is first tried again.
	recheck = 10 * time.Second
	// grace is how long a backend stays after its node has stopped being ready.
	grace = 30 * time.Second
)

// Options tune an engine. Zero means the default.
type Options struct {
	// Concurrency is the most calls at once in one sync.
	Concurrency int
	// MaxAge is how long an observed state is trusted.
	MaxAge time.Duration
}

// Engine is safe for concurrent use. Of the calls for one balancer, syncs of members may overlap each other and one full sync.
// A deletion must overlap nothing.
type Engine struct {
	traits  model.Traits
	driver  driver.Driver
	options Options
	reader  *observe.Reader
	finder  *backends.Finder
	seed    maphash.Seed

	mu sync.Mutex
	// started is the time of the first sync, which follows the election.
	started time.Time
	// balancers are keyed by their owner's default name.
	balancers map[string]*balancer
}

// balancer is what the engine remembers of one. All of it can be lost.
type balancer struct {
	refusals apply.Memory
	// reading is set while a sync of members reads afresh.
	reading atomic.Bool

	// lock guards the rest. Nothing waits while it is taken.
	lock     sync.Mutex
	cache    *observe.Cache
	backends *backends.Memory
	lanes    map[string]*lane
	lookups  []*lookup
	// latest is what the newest sync asks for. serial is that sync's, and latestAt when it began.
	latest   *model.Balancer
	serial   int64
	latestAt time.Time
	// groupIDs are those that the last plan chose for the sets of a revision.
	groupIDs         []string
	groupIDsRevision string
	// running counts the syncs that are under way.
	running int
	// urgency is the priority of the most urgent change among the syncs that have overlapped.
	urgency openapi.Priority
	// synced stands for the backends at the last sync that registered them all. It is 0 if they have changed since.
	synced uint64
	// setbacks counts the syncs that have ended without that.
	setbacks int
	// evictedFor stands for the backends at the last time that serving members gave way under a full quota.
	evictedFor   uint64
	replacements map[model.Port]*refusedReplacement
	secondLook   secondLook
}

// New returns an engine that has read nothing yet.
func New(traits model.Traits, product driver.Driver, network driver.Network, options Options) *Engine {
	options.Concurrency = cmp.Or(options.Concurrency, 10)
	options.MaxAge = cmp.Or(options.MaxAge, 10*time.Minute)
	journal := observe.NewJournal(observe.ReadLag)
	return &Engine{
		traits: traits, driver: product, options: options, seed: maphash.MakeSeed(),
		reader:    &observe.Reader{Traits: traits, Driver: product, Network: network, Journal: journal, Concurrency: options.Concurrency},
		finder:    &backends.Finder{Network: network, MaxAge: options.MaxAge},
		balancers: map[string]*balancer{},
	}
}

// Traits returns the traits of the engine's kind.
func (e *Engine) Traits() model.Traits { return e.traits }

// Driver returns the driver of the engine's kind.
func (e *Engine) Driver() driver.Driver { return e.driver }

// Finder returns what asks the VPC about addresses.
func (e *Engine) Finder() *backends.Finder { return e.finder }

// Forget drops what is remembered of a balancer, given its owner's default name.
func (e *Engine) Forget(defaultName string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.balancers, defaultName)
}

// States tells how far the backend sets of a balancer have got. It makes no call.
func (e *Engine) States(d *model.Balancer) backends.States {
	e.mu.Lock()
	b := e.balancers[d.Owner.DefaultName]
	e.mu.Unlock()
	if b == nil {
		return backends.States{}
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	var groupIDs []string
	if b.groupIDsRevision == d.Revision {
		groupIDs = b.groupIDs
	}
	return b.backends.States(d, b.cache.Observed(), groupIDs)
}

// Observe reads a balancer afresh. It plans nothing, and leaves what the engine remembers as it is.
func (e *Engine) Observe(ctx context.Context, d *model.Balancer) (*model.Observed, error) {
	b := e.newBalancer()
	if err := e.read(ctx, b, d); err != nil {
		return nil, err
	}
	return b.observed(), nil
}

func (e *Engine) newBalancer() *balancer {
	timing := backends.Timing{Lag: observe.ReadLag, Recheck: recheck, Grace: grace}
	return &balancer{cache: e.reader.NewCache(), backends: backends.NewMemory(e.traits, timing),
		lanes: map[string]*lane{}, replacements: map[model.Port]*refusedReplacement{}}
}

func (e *Engine) balancerOf(d *model.Balancer) *balancer {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.started.IsZero() {
		e.started = time.Now()
	}
	b := e.balancers[d.Owner.DefaultName]
	if b == nil {
		b = e.newBalancer()
		b.cache.Inherit(d.History, e.started)
		e.balancers[d.Owner.DefaultName] = b
	}
	return b
}

func (b *balancer) locked(work func()) {
	b.lock.Lock()
	defer b.lock.Unlock()
	work()
}

func (b *balancer) observed() *model.Observed {
	b.lock.Lock()
	defer b.lock.Unlock()
	return b.cache.Observed()
}

// read brings all that the cloud holds for a balancer into its cache.
func (e *Engine) read(ctx context.Context, b *balancer, d *model.Balancer) error {
	var ticket observe.Ticket
	b.locked(func() { ticket = b.cache.Begin() })
	observed, err := e.reader.Read(ctx, d, ticket)
	if err != nil {
		return err
	}
	b.locked(func() { b.cache.Take(d, ticket, observed) })
	return nil
}
