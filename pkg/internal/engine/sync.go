package engine

import (
	"context"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// run is one sync. Its methods that take no context need the balancer's lock.
type run struct {
	*Engine
	Request
	*balancer
	result *Result

	mustRead bool
	// fresh is set once the sync has read everything, and reread holds the groups that it has read otherwise.
	fresh  bool
	reread map[string]bool
	found  backends.Found
	// displaced lists the listeners that have made way for others, in this sync or before.
	displaced []model.Listener
	// delayed are the earlier failures of replacements that are not tried again yet.
	delayed []apply.Outcome
	// first and last are the rounds that were planned.
	first, last *round
	// leftWork is set once a lane or a lookup was left to another sync.
	leftWork bool
	// lookupWasLate is set if the members have gone on without the new pods.
	lookupWasLate bool
	// earlierSetbacks is the balancer's count when the sync began.
	earlierSetbacks int
	progress
}

func (e *Engine) newRun(b *balancer, request Request) *run {
	return &run{Engine: e, Request: request, balancer: b, result: &Result{},
		reread: map[string]bool{}, displaced: request.Balancer.History.Displaced}
}

// Sync brings the cloud to what is asked. An error means that nothing was written; failed steps are in the result.
func (e *Engine) Sync(ctx context.Context, request Request) (*Result, error) {
	r := e.newRun(e.balancerOf(request.Balancer), request)
	r.locked(func() { r.begin(openapi.PriorityOf(ctx)) })
	err := r.work(ctx)
	if err != nil && len(r.result.Outcomes) == 0 {
		r.locked(r.abandon)
		return nil, err
	}
	var followUp bool
	r.locked(func() {
		r.finish(err)
		followUp = r.end()
	})
	if followUp {
		r.askForSync()
	}
	return r.result, nil
}

// work reads, looks up new pods and plays the rounds.
func (r *run) work(ctx context.Context) error {
	if r.mustRead {
		if read, err := r.withdrawAndRead(ctx); !read {
			return err
		}
	}
	own, awaited := r.lookUp(ctx, false)
	var err error
	switch {
	case len(awaited) == 0:
	case r.full():
		r.delegateWithdrawals()
	default:
		err = r.withdrawBeside(ctx, awaited)
		r.lookupWasLate = own != nil && !own.hasEnded()
		if err == nil && r.lookupWasLate {
			err = r.rounds(ctx)
		}
	}
	if own != nil {
		<-own.done
	}
	if err != nil {
		return err
	}
	return r.rounds(ctx)
}

// withdrawAndRead lets no pod wait for a read that only the cache's age or the rest of the balancer calls for.
// It reports false if another sync of members is reading already, which then goes on with the newest backends.
func (r *run) withdrawAndRead(ctx context.Context) (read bool, err error) {
	if !r.full() && r.observed() != nil {
		if err := r.play(ctx, tactic{pick: r.withdrawals}); err != nil {
			return false, err
		}
		if r.reading.Swap(true) {
			r.leftWork = true
			return false, nil
		}
		defer r.reading.Store(false)
	}
	err = r.readUnlessOutdated(ctx)
	r.fresh = err == nil
	return r.fresh, err
}

// readUnlessOutdated drops its read if a newer sync has another configuration.
// That sync would plan from it, though it lacks what only the new configuration asks about.
func (r *run) readUnlessOutdated(ctx context.Context) error {
	var ticket observe.Ticket
	r.locked(func() { ticket = r.cache.Begin() })
	observed, err := r.reader.Read(ctx, r.Balancer, ticket)
	if err != nil {
		return err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.outdated() {
		return ErrOutdated
	}
	r.cache.Take(r.Balancer, ticket, observed)
	return nil
}

// Preview reads afresh and plans what the first round of a sync would do. It writes nothing.
func (e *Engine) Preview(ctx context.Context, request Request) (*Result, error) {
	r := e.newRun(e.newBalancer(), request)
	r.locked(func() { r.begin(openapi.PriorityOf(ctx)) })
	if err := e.read(ctx, r.balancer, r.Balancer); err != nil {
		return nil, err
	}
	if own, _ := r.lookUp(ctx, true); own != nil {
		<-own.done
	}
	if r.found.Err != nil {
		return nil, r.found.Err
	}
	r.backends.IgnoreQuota()
	r.result.Plan = r.opening(r.newRound(false))
	r.result.Observed = r.cache.Observed()
	if !r.result.Plan.Admitted {
		r.result.Observed = r.result.Observed.Owned(r.Balancer.Owner)
	}
	r.result.Problems.Append(r.found.Problems...)
	return r.result, nil
}

func (r *run) full() bool { return r.Permit.Writes != plan.Members }

func (r *run) begin(priority openapi.Priority) {
	if r.running == 0 {
		r.urgency = openapi.PriorityNodeAddition
	}
	r.urgency = min(r.urgency, priority)
	r.running++
	r.earlierSetbacks = r.setbacks
	if r.Serial >= r.serial {
		r.latest = r.Balancer
		r.serial = r.Serial
		r.latestAt = time.Now()
	}
	visibleAt, mayMiss := r.cache.MayMissTakenBack(r.Balancer)
	due := r.cache.Age() > r.options.MaxAge || mayMiss && !time.Now().Before(visibleAt)
	r.mustRead = r.full() || due || !r.cache.Serves(r.Balancer)
	if r.full() {
		r.backends.RecheckQuota()
	}
}

// abandon ends a sync that has written nothing. Its caller tries again.
func (r *run) abandon() { r.running-- }

// end reports whether the members need one more sync, because no other is sure to have the last word on them.
func (r *run) end() bool {
	r.running--
	// The sync that overtook this one did not know the groups or the interfaces that are there now.
	knowsMore := r.full() || r.lookupWasLate && r.found.Err == nil && !r.found.Again
	// Each of two syncs can leave a group to the other. One that has failed is repeated anyway.
	last := r.running == 0 && len(r.result.Failures()) == 0
	return r.result.Partial && (knowsMore || last)
}

// outdated reports whether a newer sync has another configuration.
func (r *run) outdated() bool {
	own, latest := r.Balancer, r.latest
	return own.Revision != latest.Revision || own.FrozenBackends != latest.FrozenBackends
}

// current is what the sync asks for, with the newest backends that any sync has brought.
func (r *run) current() *model.Balancer {
	d := *r.Balancer
	d.History.Displaced = r.displaced
	if !r.outdated() {
		d.Backends = r.latest.Backends
	}
	return &d
}
