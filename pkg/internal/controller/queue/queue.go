// Package queue decides when the syncs of objects run. All objects run side by side, and there is no pool of workers
// for slow work to fill: the budget of cloud calls is the one limit, and it goes by priority.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

const (
	// maxAudits bounds the memory and the connections of an audit of a large fleet.
	maxAudits = 256
	// nodeSpacing is the least time between an object's jobs for nodes, while an earlier one still runs. Every node concerns
	// every object, so a pool that is being replaced would otherwise keep the processor busy with plans for writes that wait.
	nodeSpacing = 2 * time.Second
)

var errInterrupted = fmt.Errorf("more urgent work arrived: %w", context.Canceled)

// Scope is how much of an object a job syncs.
type Scope int

const (
	// Members makes the members of existing groups follow pods and nodes.
	Members Scope = iota
	// Full syncs everything.
	Full
	scopes
)

// Job is one run of an object's sync.
type Job struct {
	Name     cache.ObjectName
	Scope    Scope
	Priority openapi.Priority
	// Since is when the oldest change that the job covers was seen.
	Since time.Time
	// Share lets the next job of members start before this one has ended.
	Share func()
}

// Verdict is what a job asks for when it ends.
type Verdict struct {
	// Failed asks for a retry with backoff, and After for one at a set time.
	Failed bool
	After  time.Duration
	// Obstacles are the operations that failed, where it came to any.
	Obstacles []string
	// Outage is the action whose failure is likely to hold up other objects too, if any.
	Outage openapi.Action
	// Due is a part of After that holds even during an outage. Progressed says that a write has succeeded.
	Due        time.Duration
	Progressed bool
	// Postponed says that what failed before may not have been tried this time, so the backoff does not start anew.
	Postponed bool
}

// Options configure a Queue.
type Options struct {
	Run func(context.Context, Job) Verdict
	// Serves reports whether an object carries traffic. Only then do its jobs of members run beside a full one.
	Serves func(cache.ObjectName) bool
	// Rank orders the audits of objects.
	Rank func(cache.ObjectName) openapi.Rank
	// Backoff is the first wait after a failure.
	Backoff time.Duration
	// Depth counts the jobs that wait or run, by priority.
	Depth *prometheus.GaugeVec
}

// Queue runs, for each object, one full job at a time and jobs of members beside it. What arrives meanwhile is merged.
type Queue struct {
	options Options
	audits  waves

	mu      sync.Mutex
	ctx     context.Context // Jobs are added by informers, which have none.
	entries map[cache.ObjectName]*entry
	outages map[openapi.Action]*outage
	running sync.WaitGroup
}

type entry struct {
	pending  [scopes]*Job
	running  [scopes][]*running
	retries  [scopes]*retry
	failures [scopes]failures
	stalls   [scopes]stall
	// last is the scope of the latest job to start.
	last Scope
	// membersStartedAt is when the latest job of members started. spacer dispatches one that has had to wait after that.
	membersStartedAt time.Time
	spacer           *time.Timer
}

type running struct {
	Job
	interrupt context.CancelCauseFunc
	ended     chan struct{}
	// shared is set once a job of members lets another start. alone is set on a job that lets none of the other scope run.
	shared, alone bool
}

type retry struct {
	*time.Timer
	job Job
	due time.Time
}

// New returns a queue that runs nothing until it is served.
func New(options Options) *Queue {
	for priority := openapi.PriorityUrgent; priority <= openapi.PriorityAudit; priority++ {
		options.Depth.WithLabelValues(priority.String())
	}
	return &Queue{options: options, audits: waves{limit: maxAudits}, entries: map[cache.ObjectName]*entry{},
		outages: map[openapi.Action]*outage{}}
}

// Serve runs jobs until ctx ends, and returns when the last has.
func (q *Queue) Serve(ctx context.Context) {
	q.mu.Lock()
	q.ctx = ctx
	// The first wave is chosen from all the audits that are waiting.
	q.audits.together(func() {
		for name, e := range q.entries {
			q.dispatch(name, e)
		}
	})
	q.mu.Unlock()
	<-ctx.Done()

	q.mu.Lock()
	for _, e := range q.entries {
		e.stopRetry(Members)
		e.stopRetry(Full)
	}
	for _, o := range q.outages {
		o.probe.Stop()
	}
	q.mu.Unlock()
	q.running.Wait()
}

// Add queues a job.
func (q *Queue) Add(name cache.ObjectName, scope Scope, priority openapi.Priority) {
	q.add(name, scope, priority, false)
}

// Urge is Add, but a less urgent job of the same scope gives way: its calls on the wire finish, and the rest is planned again.
func (q *Queue) Urge(name cache.ObjectName, scope Scope, priority openapi.Priority) {
	q.add(name, scope, priority, true)
}

func (q *Queue) add(name cache.ObjectName, scope Scope, priority openapi.Priority, interrupt bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.entries[name]
	if e == nil {
		e = &entry{failures: [scopes]failures{{}, {}}, last: Full}
		q.entries[name] = e
	}
	q.merge(e, Job{Name: name, Scope: scope, Priority: priority, Since: time.Now()})
	for _, other := range e.running[scope] {
		if interrupt && priority < other.Priority {
			other.interrupt(errInterrupted)
		}
	}
	q.dispatch(name, e)
}

// AddBesideFull queues a job of members only if a full job is running, for what cannot wait until that has ended.
func (q *Queue) AddBesideFull(name cache.ObjectName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.entries[name]; e != nil && len(e.running[Full]) > 0 {
		q.merge(e, Job{Name: name, Scope: Members, Priority: openapi.PriorityUrgent, Since: time.Now()})
		q.dispatch(name, e)
	}
}

// Restart interrupts an object's running jobs, however urgent they are.
func (q *Queue) Restart(name cache.ObjectName) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if e := q.entries[name]; e != nil {
		for _, job := range slices.Concat(e.running[:]...) {
			job.interrupt(errInterrupted)
		}
	}
}

// Isolate is for an object's running full job. It ends the jobs of members, and lets none start until that job has ended.
func (q *Queue) Isolate(name cache.ObjectName) {
	q.mu.Lock()
	e := q.entries[name]
	e.running[Full][0].alone = true
	others := slices.Clone(e.running[Members])
	q.mu.Unlock()
	for _, job := range others {
		job.interrupt(errInterrupted)
	}
	for _, job := range others {
		<-job.ended
	}
}

// AwaitMembers returns once the object's running jobs of members have ended, or ctx has. Others may start meanwhile.
func (q *Queue) AwaitMembers(ctx context.Context, name cache.ObjectName) {
	q.mu.Lock()
	others := slices.Clone(q.entries[name].running[Members])
	q.mu.Unlock()
	for _, job := range others {
		select {
		case <-job.ended:
		case <-ctx.Done():
		}
	}
}

// Idle reports whether no job is waiting or running, and whether any is set to be tried again later.
func (q *Queue) Idle() (idle, retrying bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		if e.active() {
			return false, false
		}
	}
	return q.ctx != nil, len(q.entries) > 0
}

func (e *entry) active() bool { return len(e.running[Members])+len(e.running[Full]) > 0 }

func (q *Queue) depth(j Job) prometheus.Gauge {
	return q.options.Depth.WithLabelValues(j.Priority.String())
}

func (q *Queue) merge(e *entry, j Job) {
	if old := e.pending[j.Scope]; old != nil {
		q.depth(*old).Dec()
		j.Priority = min(j.Priority, old.Priority)
		j.Since = slices.MinFunc([]time.Time{j.Since, old.Since}, time.Time.Compare)
	}
	e.pending[j.Scope] = &j
	q.depth(j).Inc()
}

// dispatch starts the pending jobs whose turn has come, and drops an entry that has nothing left.
func (q *Queue) dispatch(name cache.ObjectName, e *entry) {
	if q.ctx == nil || q.ctx.Err() != nil {
		return
	}
	alone := func(job *running) bool { return job.alone }
	unshared := func(job *running) bool { return !job.shared }
	if e.pending[Members] != nil && !slices.ContainsFunc(e.running[Members], unshared) && !q.space(name, e) {
		beside := q.options.Serves(name) && !slices.ContainsFunc(e.running[Full], alone)
		// Otherwise the two scopes take turns.
		itsTurn := len(e.running[Full]) == 0 && (e.pending[Full] == nil || e.last == Full)
		if beside || itsTurn {
			e.membersStartedAt = time.Now()
			q.start(e, Members, !beside)
		}
	}
	if e.pending[Full] != nil && len(e.running[Full]) == 0 && !slices.ContainsFunc(e.running[Members], alone) {
		q.start(e, Full, false)
	}
	if !e.active() && e.retries == [scopes]*retry{} {
		delete(q.entries, name)
	}
}

// space reports whether the pending job of members must wait for nodeSpacing, and then dispatches it later.
func (q *Queue) space(name cache.ObjectName, e *entry) bool {
	if e.spacer != nil {
		e.spacer.Stop()
	}
	wait := nodeSpacing - time.Since(e.membersStartedAt)
	if wait <= 0 || len(e.running[Members]) == 0 || e.pending[Members].Priority == openapi.PriorityUrgent {
		return false
	}
	e.spacer = time.AfterFunc(wait, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.entries[name] == e {
			q.dispatch(name, e)
		}
	})
	return true
}

func (q *Queue) start(e *entry, scope Scope, alone bool) {
	job := &running{Job: *e.pending[scope], ended: make(chan struct{}), alone: alone}
	e.pending[scope] = nil
	e.last = scope
	e.running[scope] = append(e.running[scope], job)
	e.stopRetry(scope)
	e.stopRetry(Members) // A full job covers the members too.
	ctx := openapi.WithPriority(q.ctx, job.Priority)
	var place *ticket
	if job.Priority == openapi.PriorityAudit {
		place = q.audits.join(q.options.Rank(job.Name))
		ctx = openapi.WithRank(ctx, job.Priority, place.rank)
	}
	ctx, job.interrupt = context.WithCancelCause(ctx)
	job.Share = func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		// Another job may call this just as this one ends.
		if slices.Contains(e.running[scope], job) {
			job.shared = true
			q.dispatch(job.Name, e)
		}
	}
	q.running.Go(func() {
		defer close(job.ended)
		defer job.interrupt(nil)
		verdict := q.perform(ctx, job.Job, place)

		q.mu.Lock()
		defer q.mu.Unlock()
		q.depth(job.Job).Dec()
		e.running[scope] = lists.Missing(e.running[scope], []*running{job})
		if verdict.Failed && errors.Is(context.Cause(ctx), errInterrupted) {
			q.merge(e, job.Job)
		} else {
			q.schedule(e, job.Job, verdict)
		}
		q.dispatch(job.Name, e)
	})
}

func (q *Queue) perform(ctx context.Context, j Job, place *ticket) Verdict {
	if place != nil {
		if !q.audits.enter(ctx, place) {
			return Verdict{Failed: true}
		}
		defer q.audits.leave()
	}
	return q.options.Run(ctx, j)
}

func (q *Queue) schedule(e *entry, j Job, verdict Verdict) {
	delay := verdict.After
	crowded := q.followOutage(e, j.Scope, verdict)
	switch {
	case crowded:
		delay = cmp.Or(min(verdict.Due, MaxBackoff), wait.Jitter(MaxBackoff, backoffJitter))
	case verdict.Failed:
		backoff := e.failures[j.Scope].backOff(q.options.Backoff, verdict.Obstacles)
		delay = min(backoff, cmp.Or(delay, backoff))
	case !verdict.Postponed:
		clear(e.failures[j.Scope])
	}
	due, earlier := time.Now().Add(delay), e.retries[j.Scope]
	if delay <= 0 || q.ctx.Err() != nil || earlier != nil && earlier.due.Before(due) {
		return
	}
	e.stopRetry(j.Scope)
	timer := time.AfterFunc(delay, func() { q.Add(j.Name, j.Scope, j.Priority) })
	e.retries[j.Scope] = &retry{Timer: timer, job: j, due: due}
}

func (e *entry) stopRetry(scope Scope) {
	if pending := e.retries[scope]; pending != nil {
		pending.Stop()
		e.retries[scope] = nil
	}
}
