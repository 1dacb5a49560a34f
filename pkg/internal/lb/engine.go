package lb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// Options tune an engine. Zero means the default.
type Options struct {
	// Concurrency is the most calls at once for one Service.
	Concurrency int
	// MaxAge is how long an observed state is trusted.
	MaxAge time.Duration
	// VisibilityLag is how long reads may not show a write.
	VisibilityLag time.Duration
	// Recheck is the time until a backend that could not be registered is first tried again.
	Recheck time.Duration
	// Grace is how long a backend stays after its node has stopped being ready.
	Grace time.Duration
}

// Engine syncs the balancers of one kind. Calls for different Services may overlap, but not those for one.
type Engine struct {
	traits  Traits
	driver  Driver
	network Network
	options Options
	journal *journal

	mu sync.Mutex
	// started is the time of the first sync, which follows the election.
	started     time.Time
	services    map[string]*serviceState
	cidrs       []netip.Prefix
	cidrsReadAt time.Time
}

// serviceState is what the engine remembers of a Service. All of it can be lost.
type serviceState struct {
	// observed is kept up to date by each write. It is stale after one with an unknown effect.
	observed *Observed
	reuseID  string
	readAt   time.Time
	stale    bool
	// Until doubtUntil, a resource may exist, or a rule be gone, and no read show it. Until unsureUntil, a setting may have a value that none shows.
	doubtUntil, unsureUntil time.Time
	// Until partialUntil, a firewall may have rules that no read shows, from the first calls of a step that failed.
	partialUntil time.Time
	// missesGroup is set if the last read lacked a group that a listener of ours leads to.
	missesGroup bool
	// vouchedUntil is when a read can tell whether what we wrote, and the last read did not show, is still there.
	vouchedUntil time.Time
	recent       recentWrites
	// inherited is when the writes of the previous leader are all visible, if it knew the Service.
	inherited time.Time
	// handedOver is the same for those of its writes that changed more than members.
	handedOver time.Time

	secondLook   secondLook
	interfaces   map[podAddress]string
	refused      map[Target]refusal
	firstRefused map[Target]firstRefusal
	suspects     suspects
	replacements map[Port]refusedReplacement
	// backendsHash stands for the wanted backends at the last sync that registered them all.
	backendsHash string
	// evictedFor is the same for the last time that serving members gave way under a full quota.
	evictedFor string
	room       room
	// doubts holds the members whose nodes are not ready, and raised when members began to get traffic.
	doubts map[Target]doubt
	raised map[groupMember]time.Time
	// shortens is set once the cloud has refused an official name for its length.
	shortens bool
}

func newServiceState() *serviceState {
	return &serviceState{refused: map[Target]refusal{}, firstRefused: map[Target]firstRefusal{}, replacements: map[Port]refusedReplacement{},
		suspects: suspects{}, recent: recentWrites{}, raised: map[groupMember]time.Time{}}
}

// NewEngine returns an engine that has read nothing yet.
func NewEngine(traits Traits, driver Driver, network Network, options Options) *Engine {
	options.Concurrency = cmp.Or(options.Concurrency, 10)
	options.MaxAge = cmp.Or(options.MaxAge, 10*time.Minute)
	options.VisibilityLag = cmp.Or(options.VisibilityLag, ReadLag)
	options.Recheck = cmp.Or(options.Recheck, 10*time.Second)
	options.Grace = cmp.Or(options.Grace, 30*time.Second)
	return &Engine{traits: traits, driver: driver, network: network, options: options,
		journal: newJournal(options.VisibilityLag), services: map[string]*serviceState{}}
}

// Traits returns the traits of the engine's kind.
func (e *Engine) Traits() Traits { return e.traits }

// Driver returns the driver of the engine's kind.
func (e *Engine) Driver() Driver { return e.driver }

// Forget drops what is remembered of a Service, given its default name.
func (e *Engine) Forget(defaultName string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.services, defaultName)
}

func (e *Engine) state(d *Desired) *serviceState {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.started.IsZero() {
		e.started = time.Now()
	}
	state := e.services[d.Owner.DefaultName]
	if state == nil {
		state = newServiceState()
		if d.Record.Creating != "" || d.Record.Instance != "" {
			state.inherited = e.started.Add(e.options.VisibilityLag)
		}
		// The note has whole seconds, and comes from another machine's clock.
		configured := time.Unix(d.Record.Notes.ConfiguredAt+1, 0)
		state.handedOver = slices.MinFunc([]time.Time{configured.Add(e.options.VisibilityLag), state.inherited}, time.Time.Compare)
		// The previous leader was in the middle of a creation or an edit.
		if d.Record.Hash == "" {
			state.doubtUntil, state.handedOver = state.inherited, state.inherited
		}
		e.services[d.Owner.DefaultName] = state
	}
	return state
}

// Result is how a sync went.
type Result struct {
	// Observed is the state after the sync, and Plan what was planned before any filter.
	Observed *Observed
	Plan     *Plan
	Steps    []StepResult
	// Problems are those of the plan and of the backends, not those of the desired state.
	Problems problem.List
	// Drift lists what an audit found changed from outside.
	Drift []Change
	// Postponed is set if steps must wait. RetryAfter asks for another sync.
	Postponed  bool
	RetryAfter time.Duration
	// Provisional is set if something that we wrote may be missing from Observed.
	Provisional bool
	// Deferred is set if a full sync has only synced backends, as it is too early to believe what it read.
	Deferred bool
	// LookupErr is why pods could not be looked up. The rest was synced without them.
	LookupErr error
	// Displaced lists the listeners that made way for others, and whose ports are still closed.
	Displaced []applied.Listener

	// held are the earlier failures of steps that were not tried again.
	held []StepResult
}

// retryIn asks for another sync after a wait, or sooner if one is asked for already.
func (r *Result) retryIn(wait time.Duration) {
	if wait > 0 && (r.RetryAfter == 0 || wait < r.RetryAfter) {
		r.RetryAfter = wait
	}
}

// Failures lists the steps that were tried and failed.
func (r *Result) Failures() []StepResult {
	return without(r.Steps, func(s StepResult) bool { return s.Err == nil || errors.Is(s.Err, ErrSkipped) })
}

// Configured reports whether more than members was changed.
func (r *Result) Configured() bool { return slices.ContainsFunc(r.Steps, configured) }

// Done reports whether all planned steps of a sort succeeded.
func (r *Result) Done(sort func(Op) bool) bool {
	for _, step := range r.Steps {
		if step.Err != nil && sort(step.Op) {
			return false
		}
	}
	return !r.Postponed
}

// execute applies a plan, and keeps what is remembered true whatever happens.
func (e *Engine) execute(ctx context.Context, state *serviceState, d *Desired, plan *Plan) []StepResult {
	if len(plan.Steps) == 0 {
		return nil
	}
	x := &execution{driver: e.driver, traits: e.traits, owner: d.Owner, slots: make(chan struct{}, e.options.Concurrency),
		observed: state.observed.clone(), ids: map[string]string{}, refused: map[Target]error{}, shortens: state.shortens,
		suspects: state.suspects, taken: map[*Step][]Member{}, tokenMayBeUsed: state.tokenMayBeUsed()}
	results := x.run(ctx, plan)
	now := time.Now()
	state.noteRaised(d, results, now)
	state.observed, state.shortens = x.observed, x.shortens
	state.recent.forgetSeen(now)
	state.recent.note(results, now.Add(e.options.VisibilityLag))
	e.journal.add(d, x.writes)
	e.noteRefusals(state, d, x.refused, now)
	for target := range x.refused {
		maps.DeleteFunc(state.recent, func(key groupMember, _ memberWrite) bool { return key.target == target })
		// The pod may have moved to another interface.
		for key := range state.interfaces {
			if key.ip == target.IP {
				delete(state.interfaces, key)
			}
		}
	}
	for _, result := range results {
		e.correctJournal(d, x.resolve(result.Step).Group.ID, result)
		if (result.Op == AddSources || result.Op == RemoveSources) && result.Err != nil && !errors.Is(result.Err, ErrSkipped) {
			state.partialUntil = now.Add(e.options.VisibilityLag)
		}
		switch err := result.Err; {
		case err == nil || !result.Op.Writes() || errors.Is(err, ErrSkipped):
		case mayHaveApplied(err):
			state.stale = true
			if !result.Op.OnMembers() {
				state.unsureUntil = now.Add(e.options.VisibilityLag)
			}
			// A listener cannot be made twice, but one that no read shows yet could outlast the wish for it.
			// After a removal of rules, it is not known which of them are left to guard the ports.
			if result.Op.creates() || result.Op == CreateListener || result.Op == RemoveSources {
				state.doubtUntil = now.Add(e.options.VisibilityLag)
			}
		case result.Op.OnMembers() && (errors.Is(err, context.Canceled) || openapi.IsThrottled(err) || openapi.IsQuota(err) || openapi.NotSent(err)):
			// Nothing changed. Other steps can be several calls, of which some may have been made.
		default:
			state.stale = true
		}
	}
	return results
}

// correctJournal drops the earlier writes that a failed step has put in doubt, so that reads decide.
func (e *Engine) correctJournal(d *Desired, groupID string, result StepResult) {
	switch err := result.Err; {
	case result.Op == AddMembers && mayHaveApplied(err):
		// An earlier removal stands. A read from before it would show the member, and others would make way for it.
	case result.Op.OnMembers() && leavesMembersUnknown(err):
		e.journal.forgetMembers(d, groupID, result.Members)
	case result.Op == CreateListener && (mayHaveApplied(err) || openapi.IsConflict(err)):
		e.journal.forgetDeletion(d, result.Listener.Port)
	}
}

// mayHaveApplied reports whether a step that failed may have changed the cloud all the same.
func mayHaveApplied(err error) bool {
	return openapi.OutcomeUnknown(err) || errors.Is(err, ErrUnsettled)
}
