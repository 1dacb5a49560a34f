package lb

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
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
		if refused := s.replacements[step.Listener.Port]; step.Op == CreateListener && len(step.replaces) > 0 && time.Now().Before(refused.until) {
			failures, held = append(failures, refused.failure), append(append(held, step), step.replaces...)
		}
	}
	if len(held) == 0 {
		return plan, nil
	}
	return plan.Only(func(step *Step) bool { return !slices.Contains(held, step) }), failures
}

// restoreReplaced puts back the listeners that made way for ones which could not be created. A port takes
// one listener, so only the attempt itself shows for certain that the cloud takes the new one.
func (e *Engine) restoreReplaced(ctx context.Context, state *serviceState, request Request, result *Result) {
	if request.Mode == Backends {
		return
	}
	d := request.Desired
	displaced := fromNotes(d.Record.Notes.Displaced)
	for _, step := range result.Steps {
		if step.successor != nil && step.Err == nil {
			displaced = append([]Listener{step.Listener}, displaced...)
		}
	}
	result.Steps = append(result.Steps, result.held...)
	successorOf := func(old Listener) StepResult {
		i := slices.IndexFunc(result.Steps, func(s StepResult) bool { return s.Op == CreateListener && s.Listener.Overlaps(old.Port) })
		if i < 0 {
			return StepResult{Step: &Step{}}
		}
		return result.Steps[i]
	}
	p := newPlanner(e.traits, d, state.observed)
	displaced = p.stillDisplaced(displaced)
	// A redirect needs its target, so it comes last.
	slices.SortStableFunc(displaced, func(a, b Listener) int { return cmp.Compare(a.RedirectTo, b.RedirectTo) })
	for _, old := range displaced {
		p.planRestoration(old, successorOf(old).Settings)
	}
	restorations := e.execute(ctx, state, d, p.plan)

	for _, old := range displaced {
		failure := successorOf(old)
		refused := openapi.IsDefinite(failure.Err) || errors.Is(failure.Err, ErrJobFailed)
		if failure.Err != nil && !errors.Is(failure.Err, ErrSkipped) && (refused || state.observed.listensOn(old.Port)) {
			port := failure.Listener.Port
			hold := min(max(state.replacements[port].hold*holdGrowth, e.options.Recheck), maxHold)
			state.replacements[port] = refusedReplacement{failure: failure, configuration: d.Hash(), forced: request.Forced, hold: hold, until: time.Now().Add(hold)}
		}
	}
	result.Steps = append(result.Steps, restorations...)
	result.Displaced = toNotes(newPlanner(e.traits, d, state.observed).stillDisplaced(displaced))
}

// stillDisplaced keeps the listeners whose port is closed, though the Service asks for it.
func (p *planner) stillDisplaced(listeners []Listener) []Listener {
	return without(listeners, func(l Listener) bool {
		restorable := p.observed.Instance != nil && (l.RedirectTo != 0 || p.observed.Group(l.GroupID) != nil)
		return !restorable || !p.desired.OwnsListeners || p.observed.listensOn(l.Port) || !p.wanted(l.Port)
	})
}

// displaces lists the listeners that a plan deletes to make way for others.
func (p *Plan) displaces() []Listener {
	var listeners []Listener
	for _, step := range p.Steps {
		if step.successor != nil {
			listeners = append(listeners, step.Listener)
		}
	}
	return listeners
}

func toNotes(listeners []Listener) []applied.Listener {
	var notes []applied.Listener
	for _, l := range listeners {
		notes = append(notes, applied.Listener{Protocol: l.Protocol, Port: l.Number, End: l.End,
			Description: l.Description, Group: l.GroupID, RedirectTo: l.RedirectTo, Settings: l.Settings})
	}
	return notes
}

func fromNotes(notes []applied.Listener) []Listener {
	var listeners []Listener
	for _, n := range notes {
		listeners = append(listeners, Listener{Port: Port{Protocol: n.Protocol, Number: n.Port, End: n.End},
			Description: n.Description, GroupID: n.Group, RedirectTo: n.RedirectTo, Settings: n.Settings})
	}
	return listeners
}

// planRestoration creates a listener as it was. It admits no client that its successor would keep out.
func (p *planner) planRestoration(old Listener, successor setting.Settings) {
	if p.plan.has(func(s *Step) bool { return s.Listener.Overlaps(old.Port) }) {
		return
	}
	settings := p.Complete(old.Settings, setting.Listener, old.Protocol)
	if successor.IsOn(setting.ACLStatus) {
		access := successor.With()
		maps.DeleteFunc(access, func(key setting.Key, _ string) bool { return !isAccessKey(key) })
		if settings = settings.With(access); settings[setting.ACLID] == placeholder("firewall") {
			if len(p.observed.Firewalls) == 0 {
				return
			}
			settings[setting.ACLID] = p.observed.Firewalls[0].ID
		}
	}
	earlier := slices.Clone(p.plan.Steps)
	if step := p.createListener(old, settings, true); old.RedirectTo != 0 {
		step.follow(earlier...)
	}
}
