package lb

import (
	"context"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
)

// Delete releases what a Service has in the cloud. The result says whether that is finished.
func (e *Engine) Delete(ctx context.Context, d *Desired, hooks Hooks) (*Result, error) {
	if err := hooks.Confirm(ctx); err != nil {
		return nil, err
	}
	state, result := e.state(d), &Result{}
	release := func(state *serviceState, d *Desired) {
		result.Plan = NewDeletionPlan(e.traits, d, state.observed)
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
	wait := max(state.doubtUntil.Sub(state.readAt), state.recent.untilSeen(state.observed))
	if len(d.Record.SharedGroups) > 0 {
		// Such a group stays, and with it any member that the previous leader has just added.
		wait = max(wait, state.inherited.Sub(state.readAt))
	}
	if wait > 0 {
		result.Postponed, result.RetryAfter = true, wait
	}
	return result, nil
}

// readOwn finds the instance that was made for a Service before it named one to reuse, whatever the record says. It returns nil if there is none.
func (e *Engine) readOwn(ctx context.Context, d *Desired) (*Desired, *serviceState, error) {
	if d.ReuseID == "" {
		return nil, nil, nil
	}
	own, state := *d, &serviceState{born: map[string]time.Time{}, recent: recentWrites{}}
	own.ReuseID = ""
	if err := e.read(ctx, state, &own); err != nil {
		return nil, nil, err
	}
	instance := state.observed.Instance
	if instance == nil || instance.Tags[annotation.OwnerTag] != d.Owner.DefaultName {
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
