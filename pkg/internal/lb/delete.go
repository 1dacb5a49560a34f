package lb

import (
	"context"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// Delete releases what a Service has in the cloud. The result says whether that is finished.
func (e *Engine) Delete(ctx context.Context, d *Desired, hooks Hooks) (*Result, error) {
	if err := hooks.Confirm(ctx); err != nil {
		return nil, err
	}
	state, result := e.state(d), &Result{}
	release := func(state *serviceState, d *Desired) {
		result.Plan = NewDeletionPlan(e.traits, d, state.observed)
		if wait := e.untilCertain(state, d); wait > 0 {
			result.Postponed, result.RetryAfter = true, wait
			// An instance that goes takes all its ports with it, and may be the only trace of its firewall.
			if !result.Plan.has(func(s *Step) bool { return s.Op == DeleteInstance }) {
				result.Plan = result.Plan.Only(func(s *Step) bool { return !e.traits.liftsRestriction(state.observed, s) })
			}
			if e.keepsGroup(state, d) {
				// Without its tags, a group could not be found again to take out a member that the read has missed.
				result.Plan = result.Plan.MembersOnly()
			}
		}
		result.Steps = append(result.Steps, e.execute(ctx, state, d, result.Plan)...)
		result.Problems, result.Observed = append(result.Problems, result.Plan.Problems...), state.observed
	}
	own, ownState, err := e.readOwn(ctx, d)
	if err != nil {
		return nil, err
	}
	if own != nil {
		id := ownState.observed.Instance.ID
		if release(ownState, own); id == d.ReuseID || len(result.Failures()) > 0 {
			return result, nil
		}
	}
	if err := e.read(ctx, state, d); err != nil {
		return nil, err
	}
	release(state, d)
	if wait := e.untilCertain(state, d); wait > 0 {
		result.Postponed, result.RetryAfter = true, wait
	}
	return result, nil
}

// untilCertain is the wait until a read is sure to show all that has been written for a Service.
func (e *Engine) untilCertain(s *serviceState, d *Desired) time.Duration {
	wait := max(s.doubtUntil.Sub(s.readAt), s.handedOver.Sub(s.readAt), s.recent.untilSeen(s.observed))
	if len(d.Record.SharedGroups) > 0 || e.keepsGroup(s, d) {
		// Such a group stays, and with it any member that the previous leader has just added.
		wait = max(wait, s.inherited.Sub(s.readAt))
	}
	return wait
}

// keepsGroup reports whether a group of the Service's own may outlive it: on request, or for the sake of someone's member.
func (e *Engine) keepsGroup(state *serviceState, d *Desired) bool {
	foreign := func(m Member) bool { return !e.traits.Mine(d.Owner, m.Description) }
	return d.Preserve || slices.ContainsFunc(state.observed.Groups, func(g Group) bool {
		return e.traits.OwnsGroup(d.Owner, g) && slices.ContainsFunc(g.Members, foreign)
	})
}

// readOwn finds the instance that was made for a Service before it named one to reuse, whatever the record says. It returns nil if there is none.
func (e *Engine) readOwn(ctx context.Context, d *Desired) (*Desired, *serviceState, error) {
	if d.ReuseID == "" {
		return nil, nil, nil
	}
	own, state := *d, newServiceState()
	own.ReuseID = ""
	if err := e.read(ctx, state, &own); err != nil {
		return nil, nil, err
	}
	instance := state.observed.Instance
	if instance == nil || instance.Tags[model.OwnerTag] != d.Owner.DefaultName {
		return nil, nil, nil
	}
	// Whoever names the Service's own instance as one to reuse does not expect to lose it.
	own.Preserve = d.Preserve || instance.ID == d.ReuseID
	return &own, state, nil
}

// previewDeletion plans what Delete would do.
func (e *Engine) previewDeletion(ctx context.Context, d *Desired, observed *Observed) (*Result, error) {
	own, ownState, err := e.readOwn(ctx, d)
	if err != nil {
		return nil, err
	}
	plan := NewDeletionPlan(e.traits, d, observed)
	if own != nil {
		rest := plan
		if plan, observed = NewDeletionPlan(e.traits, own, ownState.observed), ownState.observed; observed.Instance.ID != d.ReuseID {
			// Both reads show the groups, firewalls and certificates that stand alone.
			plan.Steps = append(plan.Steps, without(rest.Steps, func(s *Step) bool {
				return plan.has(func(first *Step) bool { return s.Group.ID+s.ID != "" && first.Group.ID+first.ID == s.Group.ID+s.ID })
			})...)
		}
	}
	return &Result{Observed: observed, Plan: plan, Problems: plan.Problems}, nil
}
