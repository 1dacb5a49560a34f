package engine

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Delete releases what an owner has in the cloud. The result says whether that is finished.
func (e *Engine) Delete(ctx context.Context, d *model.Balancer, hooks Hooks) (*Result, error) {
	if err := hooks.Confirm(ctx, d); err != nil {
		return nil, err
	}
	b, result := e.balancerOf(d), &Result{}
	own, err := e.readOwn(ctx, d)
	if err != nil {
		return nil, err
	}
	if own != nil {
		named := own.observed().Instance.ID == d.ReuseID
		own.release(ctx, result)
		if named || len(result.Failures()) > 0 {
			return result, nil
		}
	}
	if err := e.read(ctx, b, d); err != nil {
		return nil, err
	}
	r := e.newRun(b, Request{Balancer: d})
	r.release(ctx, result)
	r.locked(r.postponeUnlessCertain)
	return result, nil
}

// release applies the deletion plan, and adds how that went to a result.
func (r *run) release(ctx context.Context, result *Result) {
	r.result = result
	next := &round{run: r, asked: r.Balancer, turns: map[*plan.Step]*turn{}}
	r.locked(func() {
		next.source = r.latest
		next.before = r.cache.Observed()
		result.Plan = r.deletionPlan()
	})
	next.apply(ctx, result.Plan)
	result.Problems.Append(result.Plan.Problems...)
	result.Observed = r.observed()
}

// deletionPlan leaves out what could do harm while the read may be behind.
func (r *run) deletionPlan() *plan.Plan {
	deletion := plan.Deletion(r.traits, r.Balancer, r.cache.Observed())
	if r.untilCertain() == 0 {
		return deletion
	}
	r.postponeUnlessCertain()
	// An instance that goes takes all its ports with it, and may be the only trace of its firewall.
	if deletion.Find(op.VerbDeleteInstance) == nil {
		deletion = deletion.Without(deletion.LiftsRestriction)
	}
	if r.keepsGroup() {
		// Without its tags, a group could not be found again to take out a member that the read has missed.
		deletion = deletion.MembersOnly()
	}
	return deletion
}

func (r *run) postponeUnlessCertain() {
	if wait := r.untilCertain(); wait > 0 {
		r.result.Postponed = true
		r.result.RetryAfter = wait
	}
}

// untilCertain is the wait until a read is sure to show all that has been written for the owner.
func (r *run) untilCertain() time.Duration {
	wait := max(r.cache.Wait(observe.UnseenResource), r.cache.Wait(observe.PredecessorConfiguration), r.cache.UntilMembersSeen())
	if len(r.Balancer.History.SharedGroups) > 0 || r.keepsGroup() {
		// Such a group stays, and with it any member that the previous leader has just added.
		wait = max(wait, r.cache.Wait(observe.PredecessorMembers))
	}
	return wait
}

// keepsGroup reports whether a group of the owner's may outlive it: on request, or for the sake of someone's member.
func (r *run) keepsGroup() bool {
	owner := r.Balancer.Owner
	return r.Balancer.Preserve || slices.ContainsFunc(r.cache.Observed().Groups, func(g model.Group) bool {
		return owner.OwnsGroup(g) && len(lists.Without(g.Members, owner.OwnsMember)) > 0
	})
}

// readOwn finds the instance that was made for an owner before it named one to reuse, whatever the history says.
// It returns nil if there is none.
func (e *Engine) readOwn(ctx context.Context, d *model.Balancer) (*run, error) {
	if !d.Reused() {
		return nil, nil
	}
	own := *d
	own.ReuseID = ""
	r := e.newRun(e.newBalancer(), Request{Balancer: &own})
	if err := e.read(ctx, r.balancer, &own); err != nil {
		return nil, err
	}
	instance := r.observed().Instance
	if instance == nil || instance.Tags[model.OwnerTag] != d.Owner.DefaultName {
		return nil, nil
	}
	// Whoever names the owner's own instance as one to reuse does not expect to lose it.
	own.Preserve = d.Preserve || instance.ID == d.ReuseID
	return r, nil
}

// PreviewDeletion plans what Delete would do. It writes nothing.
func (e *Engine) PreviewDeletion(ctx context.Context, request Request) (*Result, error) {
	d, b := request.Balancer, e.newBalancer()
	if err := e.read(ctx, b, d); err != nil {
		return nil, err
	}
	own, err := e.readOwn(ctx, d)
	if err != nil {
		return nil, err
	}
	observed := b.observed()
	deletion := plan.Deletion(e.traits, d, observed)
	if own != nil {
		rest := deletion
		observed = own.observed()
		deletion = plan.Deletion(e.traits, own.Balancer, observed)
		// Both reads show the groups, firewalls and certificates that stand alone.
		planned := func(s *plan.Step) bool {
			return deletion.Has(func(first *plan.Step) bool { return reflect.DeepEqual(first.Op, s.Op) && first.IsLike(s) })
		}
		if observed.Instance.ID != d.ReuseID {
			deletion.Steps = append(deletion.Steps, lists.Without(rest.Steps, planned)...)
		}
	}
	return &Result{Observed: observed, Plan: deletion.Under(request.Permit, false), Problems: deletion.Problems}, nil
}
