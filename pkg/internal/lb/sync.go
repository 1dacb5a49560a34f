package lb

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// Mode is how much a sync does.
type Mode int

const (
	// Backends syncs the members of existing groups, from the cached state if there is one.
	Backends Mode = iota
	// Apply reads afresh and applies every difference.
	Apply
	// Audit reads afresh. The configuration was applied before, so a difference is drift.
	Audit
)

// ErrOutdated says that the Service or its endpoints have changed since the desired state was built.
var ErrOutdated = errors.New("the cached Service or its endpoints are out of date")

// Hooks connect a sync to the Service that it is for.
type Hooks interface {
	// Claim records on the Service what is about to be written. If the plan creates
	// an instance, which params stands for, it returns a token that outlives a crash.
	Claim(ctx context.Context, intent Intent) (token string, err error)
	// Confirm checks the desired state against the API server before something is lost for good.
	Confirm(ctx context.Context) error
}

// Intent is what a plan is about to do.
type Intent struct {
	// Instance is the existing instance. Params stands for the parameters of a new one.
	Instance, Params string
	// Creates is set if any resource is created, and Firewall and Certificate if one of those is.
	Creates, Firewall, Certificate bool
	// Binds is set if an elastic IP is bound.
	Binds bool
	// Configures is set if more than members is written.
	Configures bool
	// Protections are those that are put on the instance, and Displaced the listeners that make way for others.
	Protections setting.Settings
	Displaced   []applied.Listener
}

// Request is one sync.
type Request struct {
	Desired *Desired
	Mode    Mode
	// ReportOnly leaves drift as it is. Backends still follow pods.
	ReportOnly bool
	// Essentials are applied by an audit that otherwise only reports.
	Essentials Essentials
	// Forced is set while the Service lacks the label that the user deletes to ask for another attempt.
	Forced bool
	Hooks  Hooks
}

// Preview reads afresh and plans, and writes nothing.
func (e *Engine) Preview(ctx context.Context, request Request, deletion bool) (*Result, error) {
	d, state := request.Desired, newServiceState()
	if err := e.read(ctx, state, d); err != nil {
		return nil, err
	}
	if deletion {
		return e.previewDeletion(ctx, d, state.observed)
	}
	problems, _, err := e.resolveInterfaces(ctx, state, d, e.network.InterfacesByAddress)
	if err != nil {
		return nil, err
	}
	result := &Result{Observed: state.observed}
	// A preview cannot probe the quota, and what it shows must not depend on it.
	state.room.limit = math.MaxInt
	e.weighDoubts(state, d)
	result.Plan = e.choose(state, request, result)
	result.Problems = slices.Concat(result.Plan.Problems, problems)
	return result, nil
}

// Sync brings the cloud to the desired state. An error means that nothing was written; failed steps are in the result.
func (e *Engine) Sync(ctx context.Context, request Request) (*Result, error) {
	d, state := request.Desired, e.state(request.Desired)
	fresh := request.Mode != Backends || state.observed == nil || state.stale || state.reuseID != d.ReuseID || time.Since(state.readAt) > e.options.MaxAge
	fresh = fresh || e.mayMissTakenBack(state, d) && !time.Now().Before(state.inherited)
	if fresh {
		if err := e.read(ctx, state, d); err != nil {
			return nil, err
		}
	}
	result := &Result{}
	lookups, again, err := e.resolveInterfaces(ctx, state, d, e.network.InterfacesAtHand)
	result.LookupErr = err
	e.assumeRemoved(state, d)
	doubtsEnd := e.weighDoubts(state, d)
	if request.Mode != Backends {
		state.room.certain = false // The quota may have been raised.
	}

	if wait := e.weighHandover(state, request); wait > 0 {
		request.Mode, result.Deferred, result.RetryAfter = Backends, true, wait
	}
	plan := e.choose(state, request, result)
	if risky := func(s *Step) bool { return s.empties || s.shared }; !fresh && plan.has(risky) {
		if err := e.rereadMembers(ctx, state, d, func(g Group) bool {
			return plan.has(func(s *Step) bool { return risky(s) && s.Group.ID == g.ID })
		}); err != nil {
			return nil, err
		}
		plan = e.choose(state, request, result)
	}
	if err := e.prepare(ctx, request.Hooks, state, plan); err != nil {
		return nil, err
	}
	result.Steps = e.execute(ctx, state, d, plan)
	e.breakDeadlock(ctx, state, request, result)
	if madeRoom(result.Steps) && !state.stale {
		first := *result
		result.Steps = e.execute(ctx, state, d, e.choose(state, request, result).Only(func(s *Step) bool { return s.Op == AddMembers }))
		result.Steps = append(without(first.Steps, func(s StepResult) bool { return s.Op == AddMembers }), result.Steps...)
		result.Plan, result.Drift = first.Plan, first.Drift
		if !result.Done(func(Op) bool { return true }) { // What was skipped for want of these members is still to do.
			result.RetryAfter = max(result.RetryAfter, e.options.Recheck)
		}
	}
	e.shareQuota(ctx, state, request, result)
	if rescheduled(result) {
		// A member that drains at weight 0 gets traffic again under a scheduler that ignores weights, and a new check lets nodes in early.
		leaving := e.choose(state, request, &Result{}).Only(func(s *Step) bool { return s.Op.OnMembers() && !s.shared })
		if err := e.prepare(ctx, request.Hooks, state, leaving); err != nil {
			result.RetryAfter = e.options.Recheck
		} else {
			result.Steps = append(result.Steps, e.execute(ctx, state, d, leaving)...)
		}
	}

	e.updateDespiteUpload(ctx, state, request, result)
	e.restoreReplaced(ctx, state, request, result)
	unfinished := len(result.Failures()) > 0 || result.Postponed
	if request.Mode != Backends && unfinished && ctx.Err() == nil {
		freed := newPlanner(e.traits, d, state.observed).planFreed()
		if e.prepare(ctx, request.Hooks, state, freed) == nil {
			result.Steps = append(result.Steps, e.execute(ctx, state, d, freed)...)
		}
	}

	e.noteExpiry(state, d.Owner)
	result.Observed = state.observed
	result.Problems = slices.Concat(result.Plan.Problems, result.Problems, lookups, state.refusals(), e.explainRefusedPrefixes(state))
	result.withdrawQuotaWarning()
	if request.Mode == Audit && request.ReportOnly && result.Configured() {
		// The essentials were no drift.
		result.Drift = NewPlan(e.traits, d, state.observed).Drift(false)
	}
	if again || result.Plan.unfinished && request.Mode != Backends && len(result.Displaced) == 0 {
		result.RetryAfter = max(result.RetryAfter, e.options.Recheck)
	}
	if wait := state.recent.untilSeen(state.observed); wait > 0 {
		state.stale, result.RetryAfter = true, max(result.RetryAfter, wait)
	}
	// If members were changing when the previous leader went, the read may have missed its last writes.
	changing := slices.ContainsFunc(state.observed.Groups, func(g Group) bool { return g.Changing }) ||
		fresh && request.Mode == Audit && plan.has(func(s *Step) bool { return s.Op.OnMembers() })
	if wait := state.inherited.Sub(state.readAt); wait > 0 && changing {
		state.stale = true
		result.retryIn(wait)
	}
	if e.mayMissTakenBack(state, d) {
		result.retryIn(max(time.Until(state.inherited), time.Millisecond))
		result.Provisional = result.Provisional || d.leavesSharedGroup()
	}
	// A sync that has failed is repeated anyway, at the pace of its backoff.
	if wait := state.partialUntil.Sub(state.readAt); wait > 0 && request.Mode != Backends && len(result.Failures()) == 0 {
		result.Provisional = true
		result.retryIn(wait)
	}
	if request.Mode != Backends {
		result.retryIn(e.untilSecondLook(state, d, result))
	}
	result.retryIn(doubtsEnd)
	state.retryRefused(result)
	kept := slices.ContainsFunc(d.Groups, func(g WantedGroup) bool { return g.keepsDraining })
	if wait := e.awaitChecks(state, d); wait > 0 || kept {
		result.retryIn(max(wait, time.Millisecond))
	}
	state.backendsHash = ""
	if result.RetryAfter == 0 && result.LookupErr == nil && result.Done(func(Op) bool { return true }) && !result.Problems.Blocked() && !d.Problems.Blocked() {
		state.backendsHash = d.BackendsHash()
	}
	// This retry leaves the hash as it is. Our writes have succeeded, so what its read lacks is drift.
	if wait := state.vouchedUntil.Sub(state.readAt); wait > 0 && request.Mode != Backends {
		result.retryIn(wait)
	}
	return result, nil
}

// choose plans, and returns the part of the plan that this sync may carry out.
func (e *Engine) choose(state *serviceState, request Request, result *Result) *Plan {
	d := request.Desired
	e.awaitChecks(state, d)
	e.ration(state, d)
	plan := NewPlan(e.traits, d, state.observed)
	result.Plan, result.Drift = plan, nil
	// If pods and nodes are as they were at the last sync, a difference in the members came from outside.
	membersDrifted := (request.Mode == Audit || request.ReportOnly) && state.backendsHash == d.BackendsHash()
	if request.Mode == Audit {
		result.Drift = plan.Drift(membersDrifted)
	}
	switch {
	case request.Mode == Audit && request.ReportOnly && request.Essentials != Essentials{} && plan.Admitted:
		plan = plan.limitedTo(e.traits, d, state.observed, request.Essentials)
		result.Plan.Problems = plan.Problems
	case request.Mode == Backends || request.Mode == Audit && request.ReportOnly:
		plan = plan.MembersOnly()
	}
	if request.Mode != Apply && request.ReportOnly && membersDrifted {
		plan = plan.Only(func(s *Step) bool { return !s.Op.OnMembers() || isPlaceholder(s.Group.ID) })
	}
	if wait := state.unsureUntil.Sub(state.readAt); wait > 0 && request.Mode != Backends {
		result.Provisional, result.RetryAfter = true, wait
	}
	if wait := state.doubtUntil.Sub(state.readAt); wait > 0 && request.Mode != Backends {
		// What the read has missed must not be created twice nor lose its restriction, and must go if it is no longer wanted.
		result.Provisional, result.RetryAfter = true, wait
		waits := func(s *Step) bool { return s.Op.creates() || e.traits.liftsRestriction(state.observed, s) }
		if plan.has(waits) {
			plan, result.Postponed = plan.Only(func(s *Step) bool { return !waits(s) }), true
		}
	}
	stakes := func(s *Step) bool { return e.traits.stakesPort(d, state.observed, s) }
	if state.mayMissPredecessor(d) && plan.has(stakes) {
		// The full sync is repeated anyway, once a read can be trusted.
		plan, result.Postponed = plan.Only(func(s *Step) bool { return !stakes(s) }), request.Mode != Backends
	}
	plan, result.held = state.holdBack(request, plan)
	return state.skipRefused(d, plan)
}

// Drift lists the differences of a plan whose configuration was applied before.
func (p *Plan) Drift(withMembers bool) []Change {
	var changes []Change
	var awaited []Port
	for _, step := range p.Steps {
		if step.awaited {
			awaited = append(awaited, step.Listener.Port)
		}
	}
	for _, step := range p.Writes() {
		if step.Op.OnMembers() && !withMembers || slices.ContainsFunc(awaited, step.Listener.Overlaps) {
			continue
		}
		for i, change := range step.Changes {
			// Of something that is missing, only that fact counts, not each of its settings.
			if change.Resource = step.Resource; i == 0 || step.makes == "" {
				changes = append(changes, change)
			}
		}
	}
	return changes
}

// prepare does what must come before the first write.
func (e *Engine) prepare(ctx context.Context, hooks Hooks, state *serviceState, plan *Plan) error {
	if len(plan.Writes()) == 0 {
		return nil
	}
	if plan.has(func(s *Step) bool { return s.empties || s.Op.deletes() }) {
		if err := hooks.Confirm(ctx); err != nil {
			return err
		}
	}
	does := func(op Op) bool { return plan.has(func(s *Step) bool { return s.Op == op }) }
	intent := Intent{Firewall: does(CreateFirewall), Certificate: does(UploadCertificate), Binds: does(BindAddress)}
	intent.Creates = does(CreateListener) || plan.has(func(s *Step) bool { return s.Op.creates() })
	intent.Configures = plan.has(func(s *Step) bool { return s.Op.Writes() && !s.Op.OnMembers() })
	intent.Protections, intent.Displaced = plan.protections(), toNotes(plan.displaces())
	if instance := state.observed.Instance; instance != nil {
		intent.Instance = instance.ID
	}
	creation := slices.IndexFunc(plan.Steps, func(s *Step) bool { return s.Op == CreateInstance })
	if creation >= 0 {
		intent.Params = digest(plan.Steps[creation].Changes)
	}
	token, err := hooks.Claim(ctx, intent)
	if creation >= 0 {
		plan.Steps[creation].Token = token
	}
	return err
}

// configured reports whether a step has changed more than members.
func configured(step StepResult) bool {
	return step.Err == nil && step.Op.Writes() && !step.Op.OnMembers()
}

// rescheduled reports whether all went well, and a group may now be under another scheduler.
func rescheduled(result *Result) bool {
	return result.Done(func(Op) bool { return true }) && slices.ContainsFunc(result.Steps, func(s StepResult) bool {
		return s.Op == UpdateGroup || s.Op == UpdateListener || s.Op == CreateListener
	})
}

// madeRoom reports whether backends were refused for a quota that later steps have eased.
func madeRoom(steps []StepResult) bool {
	return slices.ContainsFunc(steps, func(s StepResult) bool { return s.Op == AddMembers && openapi.IsQuota(s.Err) }) &&
		slices.ContainsFunc(steps, func(s StepResult) bool { return s.Err == nil && (s.Op == RemoveMembers || s.Op == DeleteGroup) })
}

func (s *serviceState) refusals() problem.List {
	if len(s.refused) == 0 {
		return nil
	}
	byName := map[string]error{}
	for target, refused := range s.refused {
		byName[target.String()] = refused.err
	}
	names := slices.Sorted(maps.Keys(byName))
	return problem.List{problem.New(problem.Degrades, problem.BackendSkipped, "", "the cloud does not take %s: %v", Some(names), byName[names[0]])}
}
