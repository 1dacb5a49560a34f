package service

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
)

const (
	// A full sync that has given way maxInterruptions times without a single write gets a turn: for that
	// time it runs at the urgency of what interrupts it. The turn doubles until it is enough for a write.
	maxInterruptions = 5
	firstTurn        = time.Second
	// maxAudits bounds the memory and the connections of an audit of a large fleet.
	maxAudits = 256
)

var errInterrupted = fmt.Errorf("more urgent work arrived: %w", context.Canceled)

// scope is how much of a Service a job syncs.
type scope int

const (
	backends scope = iota
	full
	scopes
)

// job is one run of a Service's sync.
type job struct {
	name     cache.ObjectName
	scope    scope
	priority openapi.Priority
	// since is when the oldest change that the job covers was seen.
	since time.Time
}

// verdict is what a job asks for when it ends.
type verdict struct {
	// failed asks for a retry with backoff, and after for one at a set time.
	failed bool
	after  time.Duration
	// obstacles are the operations that failed, where it came to any.
	obstacles []lb.Op
	// postponed says that what failed before may not have been tried this time, so the backoff does not start anew.
	postponed bool
	// progressed says that something was written.
	progressed bool
}

// queue runs each Service's jobs one after the other, and all Services side by side. It has no
// pool of workers for slow work to fill: the client's budget is the one limit, and it goes by priority.
type queue struct {
	run     func(context.Context, job) verdict
	backoff time.Duration
	depth   *prometheus.GaugeVec
	audits  waves

	mu      sync.Mutex
	ctx     context.Context // Jobs are added by informers, which have none.
	entries map[cache.ObjectName]*entry
	running sync.WaitGroup
}

type entry struct {
	pending  [scopes]*job
	retries  [scopes]*time.Timer
	failures [scopes]failures

	active bool
	// current is the running job, and interrupt ends its waiting, though not before its turn is over.
	current       job
	turnEnds      time.Time
	interrupt     context.CancelCauseFunc
	interruptions int
}

func newQueue(run func(context.Context, job) verdict, backoff time.Duration, depth *prometheus.GaugeVec) *queue {
	for priority := openapi.PriorityUrgent; priority <= openapi.PriorityAudit; priority++ {
		depth.WithLabelValues(priority.String())
	}
	return &queue{run: run, backoff: backoff, depth: depth, audits: waves{limit: maxAudits}, entries: map[cache.ObjectName]*entry{}}
}

// serve runs jobs until ctx ends, and returns when the last has.
func (q *queue) serve(ctx context.Context) {
	q.mu.Lock()
	q.ctx = ctx
	for name, e := range q.entries {
		q.activate(name, e)
	}
	q.mu.Unlock()
	<-ctx.Done()

	q.mu.Lock()
	for _, e := range q.entries {
		e.stopRetry(backends)
		e.stopRetry(full)
	}
	q.mu.Unlock()
	q.running.Wait()
}

// add queues a job. With interrupt, a less urgent one that is running gives way: its calls on the
// wire finish, and the rest is planned again afterwards.
func (q *queue) add(name cache.ObjectName, scope scope, priority openapi.Priority, interrupt bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[name]
	if e == nil {
		e = &entry{}
		q.entries[name] = e
	}
	q.merge(e, job{name: name, scope: scope, priority: priority, since: time.Now()})
	if cancel := e.interrupt; interrupt && cancel != nil && priority < e.current.priority {
		if wait := time.Until(e.turnEnds); wait > 0 {
			time.AfterFunc(wait, func() { cancel(errInterrupted) })
		} else {
			cancel(errInterrupted)
		}
	}
	q.activate(name, e)
}

// restart interrupts a Service's running job, however urgent it is.
func (q *queue) restart(name cache.ObjectName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.entries[name]; e != nil && e.interrupt != nil {
		e.interrupt(errInterrupted)
	}
}

func (q *queue) idle() (idle, retrying bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.active {
			return false, false
		}
	}
	return q.ctx != nil, len(q.entries) > 0
}

func (q *queue) merge(e *entry, j job) {
	if old := q.take(e, j.scope); old != nil {
		j = j.absorb(*old)
	}
	e.pending[j.scope] = &j
	q.depth.WithLabelValues(j.priority.String()).Inc()
}

func (j job) absorb(other job) job {
	if j.priority = min(j.priority, other.priority); other.since.Before(j.since) {
		j.since = other.since
	}
	return j
}

func (q *queue) take(e *entry, scope scope) *job {
	j := e.pending[scope]
	if j != nil {
		e.pending[scope] = nil
		q.depth.WithLabelValues(j.priority.String()).Dec()
	}
	return j
}

func (q *queue) activate(name cache.ObjectName, e *entry) {
	if q.ctx != nil && q.ctx.Err() == nil && !e.active {
		e.active = true
		q.running.Go(func() {
			for q.runNext(name, e) {
			}
		})
	}
}

// next picks the more urgent job. A full sync covers the backends too, and so may come with their job.
func (q *queue) next(e *entry) (picked, covered *job) {
	members, all := e.pending[backends], e.pending[full]
	if all == nil {
		return q.take(e, backends), nil
	}
	if members != nil && members.priority < all.priority && e.interruptions < maxInterruptions {
		e.interruptions++
		return q.take(e, backends), nil
	}
	return q.take(e, full), q.take(e, backends)
}

func (q *queue) runNext(name cache.ObjectName, e *entry) bool {
	q.mu.Lock()
	next, covered := q.next(e)
	if next == nil || q.ctx.Err() != nil {
		if e.active = false; e.retries == [scopes]*time.Timer{} {
			delete(q.entries, name)
		}
		q.mu.Unlock()
		return false
	}
	j := *next
	e.current, e.turnEnds = j, time.Time{}
	if covered != nil {
		j = j.absorb(*covered)
	}
	if j.scope == full && e.interruptions >= maxInterruptions {
		e.turnEnds = time.Now().Add(firstTurn << min(e.interruptions-maxInterruptions, 10))
		e.interruptions++
	}
	ctx, cancel := context.WithCancelCause(openapi.WithPriority(q.ctx, j.priority))
	defer cancel(nil)
	e.interrupt = cancel
	e.stopRetry(j.scope)
	e.stopRetry(backends)
	q.mu.Unlock()

	depth := q.depth.WithLabelValues(j.priority.String())
	depth.Inc()
	outcome := q.perform(ctx, j)
	depth.Dec()

	q.mu.Lock()
	defer q.mu.Unlock()
	e.interrupt = nil
	interrupted := outcome.failed && errors.Is(context.Cause(ctx), errInterrupted)
	if j.scope == full && (outcome.progressed || !interrupted) {
		e.interruptions = 0
	}
	if !interrupted {
		j.priority = next.priority
		q.schedule(e, j, outcome)
		return true
	}
	if q.merge(e, *next); covered != nil {
		q.merge(e, *covered)
	}
	return true
}

func (q *queue) perform(ctx context.Context, j job) verdict {
	if j.priority == openapi.PriorityAudit {
		if !q.audits.enter(ctx) {
			return verdict{failed: true}
		}
		defer q.audits.leave()
	}
	return q.run(ctx, j)
}

func (q *queue) schedule(e *entry, j job, outcome verdict) {
	delay := outcome.after
	if outcome.failed {
		delay = e.failures[j.scope].backOff(q.backoff, outcome.obstacles)
		if outcome.after > 0 {
			delay = min(delay, outcome.after)
		}
	} else if !outcome.postponed {
		e.failures[j.scope] = nil
	}
	if delay > 0 && q.ctx.Err() == nil {
		e.retries[j.scope] = time.AfterFunc(delay, func() { q.add(j.name, j.scope, j.priority, false) })
	}
}

func (e *entry) stopRetry(scope scope) {
	if timer := e.retries[scope]; timer != nil {
		timer.Stop()
		e.retries[scope] = nil
	}
}
