package lb

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
)

// Each attempt at a replacement interrupts the port, so the waits between them grow fast.
const (
	holdGrowth = 6
	maxHold    = 24 * time.Hour
)

// refusedReplacement is a listener that the cloud would not create, after the one in its place was deleted.
type refusedReplacement struct {
	failure StepResult
	// configuration and forced are from the request. Once either differs, the next attempt is made at once.
	configuration string
	forced        bool
	hold          time.Duration
	until         time.Time
}

// holdBack takes the replacements that were refused a short while ago out of a plan, and returns how they failed.
func (s *serviceState) holdBack(request Request, plan *Plan) (*Plan, []StepResult) {
	maps.DeleteFunc(s.replacements, func(_ Port, r refusedReplacement) bool {
		return r.configuration != request.Desired.Hash() || r.forced != request.Forced
	})
	var failures []StepResult
	var held []*Step
	for _, step := range plan.Steps {
		if refused := s.replacements[step.Listener.Port]; step.Op == CreateListener && time.Now().Before(refused.until) {
			failures, held = append(failures, refused.failure), append(append(held, step), step.replaces...)
		}
	}
	if len(held) == 0 {
		return plan, nil
	}
	return plan.Only(func(step *Step) bool { return !slices.Contains(held, step) }), failures
}

// restoreReplaced puts back the listeners whose successors were refused. A port takes one listener, so only
// the attempt itself shows for certain that the cloud takes the new one.
func (e *Engine) restoreReplaced(ctx context.Context, state *serviceState, request Request, result *Result) {
	d, refusals := request.Desired, result.held
	for _, step := range result.Steps {
		if step.Op == CreateListener && len(step.replaces) > 0 && openapi.IsDefinite(step.Err) {
			hold := min(max(state.replacements[step.Listener.Port].hold*holdGrowth, e.options.Recheck), maxHold)
			state.replacements[step.Listener.Port] = refusedReplacement{failure: step, configuration: d.Hash(), forced: request.Forced, hold: hold, until: time.Now().Add(hold)}
			refusals = append(refusals, step)
		}
	}
	p := newPlanner(e.traits, d, state.observed)
	for _, refused := range refusals {
		for _, deletion := range refused.replaces {
			p.planRestoration(deletion.Listener, refused.Settings)
		}
	}
	result.Steps = slices.Concat(result.Steps, result.held, e.execute(ctx, state, d, p.plan))
}

// planRestoration creates a listener as it was, unless its port is taken. It admits no client that its successor would keep out.
func (p *planner) planRestoration(old Listener, successor annotation.Settings) {
	if slices.ContainsFunc(p.observed.Listeners, func(l Listener) bool { return l.Overlaps(old.Port) }) ||
		p.plan.has(func(s *Step) bool { return s.Listener.Port == old.Port }) {
		return
	}
	settings := p.Complete(old.Settings, annotation.Listener, old.Protocol)
	if successor.IsOn(annotation.ACLStatus) {
		access := successor.With()
		maps.DeleteFunc(access, func(key annotation.Key, _ string) bool { return !isAccessKey(key) })
		if settings = settings.With(access); settings[annotation.ACLID] == placeholder("firewall") {
			if len(p.observed.Firewalls) == 0 {
				return
			}
			settings[annotation.ACLID] = p.observed.Firewalls[0].ID
		}
	}
	p.createListener(old, settings)
}
