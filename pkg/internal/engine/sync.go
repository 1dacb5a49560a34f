package engine

import (
	"context"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// lookupPatience is how long the members wait for the lookup of new pods, before they go on without those.
const lookupPatience = 2 * time.Second

// run is one sync. Its methods that take no context need the balancer's lock.
type run struct {
	*Engine
	Request
	*balancer
	result *Result

	// fresh is set if the sync has read everything, and reread holds the groups that it has read otherwise.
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
	r.locked(r.begin)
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
		r.Lanes.behind()
	}
	return r.result, nil
}

// work reads, looks up new pods and plays the rounds. A sync of members does not wait long for the lookup.
func (r *run) work(ctx context.Context) error {
	if r.fresh {
		if err := r.read(ctx, r.balancer, r.Balancer); err != nil {
			return err
		}
	}
	lookedUp := r.lookUp(ctx, false)
	var err error
	if !r.full() {
		select {
		case <-lookedUp:
		case <-time.After(lookupPatience):
			r.lookupWasLate = true
			r.Lanes.free()
			err = r.rounds(ctx)
		}
	}
	<-lookedUp
	if err != nil {
		return err
	}
	return r.rounds(ctx)
}

// Preview reads afresh and plans what the first round of a sync would do. It writes nothing.
func (e *Engine) Preview(ctx context.Context, request Request) (*Result, error) {
	r := e.newRun(e.newBalancer(), request)
	r.locked(r.begin)
	if err := e.read(ctx, r.balancer, r.Balancer); err != nil {
		return nil, err
	}
	<-r.lookUp(ctx, true)
	if r.found.Err != nil {
		return nil, r.found.Err
	}
	r.backends.IgnoreQuota()
	r.result.Plan = r.opening(r.newRound(false))
	r.result.Observed = r.cache.Observed()
	r.result.Problems.Append(r.found.Problems...)
	return r.result, nil
}

func (r *run) full() bool { return r.Permit.Writes != plan.Members }

func (r *run) begin() {
	r.running++
	r.earlierSetbacks = r.setbacks
	if r.Serial >= r.serial {
		r.latest = r.Balancer
		r.serial = r.Serial
	}
	visibleAt, mayMiss := r.cache.MayMissTakenBack(r.Balancer)
	due := r.cache.Age() > r.options.MaxAge || mayMiss && !time.Now().Before(visibleAt)
	r.fresh = r.full() || due || !r.cache.Serves(r.Balancer)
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

// lookUp starts to look for the interfaces of new pods. The channel closes once they are known.
func (r *run) lookUp(ctx context.Context, thorough bool) <-chan struct{} {
	var pods []backends.Pod
	// A full sync may make groups and listeners for the pods, so it cannot leave them to another.
	r.locked(func() { pods, r.leftWork = r.backends.BeginLookup(r.current(), r.cache.Observed(), r.full()) })
	done := make(chan struct{})
	if len(pods) == 0 {
		close(done)
		return done
	}
	go func() {
		defer close(done)
		r.found = r.finder.Find(ctx, pods, thorough)
		r.locked(func() { r.backends.EndLookup(pods, r.found) })
	}()
	return done
}
