package lb

import (
	"context"
	"errors"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// breakDeadlock helps where the old backends wait for new ones, and those for the quota that the old ones fill.
// Some old ones give way, and the plan is tried again. That happens once for a set of wanted backends,
// so that a quota which removals do not ease cannot wear a group down.
func (e *Engine) breakDeadlock(ctx context.Context, state *serviceState, request Request, result *Result) {
	d := request.Desired
	room := newPlanner(e.traits, d, state.observed).planRoom(result.Steps)
	if len(room.Steps) == 0 || state.stale || state.evictedFor == d.BackendsHash() {
		return
	}
	state.evictedFor = d.BackendsHash()
	first := *result
	result.Steps = e.execute(ctx, state, d, room)
	if len(result.Failures()) > 0 {
		result.Steps = slices.Concat(first.Steps, result.Steps)
		return
	}
	result.Steps = append(result.Steps, e.execute(ctx, state, d, e.choose(state, request, result))...)
	result.Plan, result.Drift = first.Plan, first.Drift
}

// planRoom takes out at most half of the members that wait to be replaced by ones which a quota has refused.
func (p *planner) planRoom(steps []StepResult) *Plan {
	eased := map[string]bool{}
	for _, waiting := range steps {
		if waiting.whenFilled == nil || !errors.Is(waiting.Err, ErrSkipped) || !slices.ContainsFunc(steps, func(s StepResult) bool {
			return s.Op == AddMembers && s.Group.ID == waiting.Group.ID && openapi.IsQuota(s.Err)
		}) {
			continue
		}
		group := p.observed.Group(waiting.Group.ID)
		// The groups of an instance share its quota, so the room is in the group that the listener still uses.
		if listener := p.observed.Listener(waiting.Listener.Port); listener != nil && !p.StandaloneGroups {
			group = p.observed.Group(listener.GroupID)
		}
		if group == nil || eased[group.ID] {
			continue
		}
		eased[group.ID] = true
		old := without(group.Members, func(m Member) bool { return !p.mine(m.Description) || waiting.whenFilled[m.Target] })
		p.memberSteps(RemoveMembers, *group, !p.OwnsGroup(p.desired.Owner, *group), old[:min(len(old)/2, len(waiting.whenFilled), p.BatchSize)])
	}
	return p.plan
}
