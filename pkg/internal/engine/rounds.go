package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// A sync is a loop of rounds. Each plans from the state that the last one left, picks steps by a tactic, and applies them.

// maxRepeats bounds the rounds that go on with the plan. It is enough to make room in a quota,
// fill the documented one, probe for a raised one, fill that, and even out the shares.
const maxRepeats = 8

// tactic picks the steps of a round.
type tactic struct {
	pick func(*round) *plan.Plan
	// probe plans for more members than the quota is known to take.
	probe bool
	// reopens is set if the steps end the interruption of a port. That was claimed when it began, and nothing may stop it.
	reopens bool
}

// progress is what the rounds of a sync have done so far.
type progress struct {
	repeats int
	// Each of these tactics has one turn.
	probed, restored, freed bool
	// unreplaced are the displaced listeners that had to be put back, by the steps in restorations.
	unreplaced   []model.Listener
	restorations []*plan.Step
	// lesson is what the outcomes of the last round have taught.
	lesson lesson
}

// lesson has the reasons for which a plan may now get further than it did.
type lesson struct {
	// eased says that removals have made room in a quota, and quota that its limit is now known.
	eased, quota bool
	// uploadErr is the failure of a certificate's upload. The rest of the listeners' changes need not wait for that.
	uploadErr error
}

// rounds runs until no tactic has anything to do.
func (r *run) rounds(ctx context.Context) error {
	r.progress = progress{}
	var err error
	for next := (&tactic{pick: r.opening}); next != nil; {
		err = cmp.Or(err, r.play(ctx, *next))
		if err != nil && len(r.result.Outcomes) == 0 {
			break
		}
		r.locked(func() { next = r.nextTactic(err == nil && ctx.Err() == nil) })
	}
	return err
}

// nextTactic has the tactics in their order. Once a sync is interrupted, it only reopens ports.
func (r *run) nextTactic(going bool) *tactic {
	going = going && !r.outdated()
	mayRepeat := going && r.repeats < maxRepeats && !r.restored
	switch {
	case mayRepeat && r.isDeadlocked():
		r.repeats++
		return &tactic{pick: r.room}
	case mayRepeat && r.learn():
		r.repeats++
		return &tactic{pick: r.remainder}
	case mayRepeat && !r.probed && r.last.spare > 0 && !r.backends.QuotaIsCertain() && !r.membersFailed():
		r.probed = true
		return &tactic{pick: r.probe, probe: true}
	case r.full() && !r.restored && len(plan.Displaced(r.current(), r.cache.Observed())) > 0:
		r.restored = true
		return &tactic{pick: r.restoration, reopens: true}
	case going && r.full() && !r.freed && (len(r.result.Failures())+len(r.delayed) > 0 || r.result.Postponed):
		r.freed = true
		r.repeats = maxRepeats
		return &tactic{pick: func(next *round) *plan.Plan { return next.whole.Freed() }}
	}
	return nil
}

// opening is the tactic of the first round: all that the guards allow.
func (r *run) opening(next *round) *plan.Plan {
	r.weighHandover(next.whole)
	allowed := r.guarded(next)
	if !r.full() {
		next.updateLanes(allowed)
	}
	r.first = next
	r.result.Plan = next.whole
	r.result.Problems = slices.Clone(allowed.Problems)
	if r.Permit.Audit {
		r.result.Drift = next.whole.Drift(next.membersDrifted)
	}
	return allowed.Without(r.wasTried)
}

// withdrawals is the tactic that goes before a read or a lookup, neither of which a leaving member needs.
func (r *run) withdrawals(next *round) *plan.Plan {
	if r.fresh || r.cache.KnowsMembers(r.Balancer) {
		return r.opening(next).Withdrawals()
	}
	r.first = next
	r.result.Plan = next.whole
	return &plan.Plan{}
}

// isDeadlocked reports whether old members wait for new ones, and those for the quota that the old ones fill.
// Room is made once for a set of backends, so that a quota which removals do not ease cannot wear a group down.
func (r *run) isDeadlocked() bool {
	last := r.last
	if r.evictedFor == last.digest || r.cache.Stale() || len(r.lanes) > 0 || !slices.ContainsFunc(last.outcomes, lacksRoom) {
		return false
	}
	waited := slices.ContainsFunc(last.outcomes, func(o apply.Outcome) bool {
		return errors.Is(o.Err, apply.ErrSkipped) && o.WhenFilled != nil
	})
	return waited && len(plan.New(r.traits, last.asked, r.cache.Observed()).Room(r.quotaRefused).Steps) > 0
}

// room is the tactic that takes some old members out.
func (r *run) room(next *round) *plan.Plan {
	r.evictedFor = next.digest
	return r.guarded(next).Room(r.quotaRefused)
}

func (r *run) quotaRefused(groupID string) bool {
	return slices.ContainsFunc(r.last.outcomes, func(o apply.Outcome) bool {
		return lacksRoom(o) && r.last.idOf(o.Lane()) == groupID
	})
}

func lacksRoom(o apply.Outcome) bool { return o.Is(op.VerbAddMembers) && openapi.IsQuota(o.Err) }

// learn draws the lesson of the last round, and reports whether the plan is worth making again.
func (r *run) learn() bool {
	last := r.last
	madeRoom := did(last.outcomes, func(v op.Verb) bool { return v == op.VerbRemoveMembers || v == op.VerbDeleteGroup })
	r.lesson = lesson{eased: madeRoom && !r.cache.Stale() && slices.ContainsFunc(r.result.Outcomes, lacksRoom)}
	for _, o := range last.outcomes {
		if openapi.IsQuota(o.Err) && !r.lesson.eased && !r.lesson.quota {
			r.lesson.quota = r.backends.LearnQuota(last.asked, r.cache.Observed(), o.Op, last.probe)
		}
		if o.Is(op.VerbUploadCertificate) && o.Failed() {
			r.lesson.uploadErr = o.Err
		}
	}
	switch {
	case r.lesson != lesson{}:
		return true
	case last.spare > 0:
		return len(last.outcomes) > 0 && !r.membersFailed()
	}
	// A change of configuration can call for more: under another scheduler, for one, a member of weight 0 gets traffic again.
	return len(r.result.Failures()) == 0 && (did(last.outcomes, op.Verb.Configures) || last.probe)
}

func (r *run) membersFailed() bool {
	return slices.ContainsFunc(r.result.Outcomes, func(o apply.Outcome) bool { return o.Err != nil && o.Verb().OnMembers() })
}

// remainder is the tactic that goes on with the plan. What has failed is tried again only if its cause has gone.
func (r *run) remainder(next *round) *plan.Plan {
	result := r.result
	rationed := r.lesson.quota && r.last.spare+next.spare > 0
	result.Outcomes = lists.Without(result.Outcomes, func(o apply.Outcome) bool {
		return r.lesson.eased && lacksRoom(o) || rationed && openapi.IsQuota(o.Err)
	})
	picked := r.guarded(next)
	switch {
	case len(result.Failures()) == 0 || r.lesson.eased || r.lesson.quota:
	case r.lesson.uploadErr != nil:
		picked = picked.Only(func(s *plan.Step) bool { return s.Is(op.VerbUpdateListener) || s.Is(op.VerbVerifyListener) })
	default:
		picked = picked.MembersOnly()
	}
	picked = picked.Without(r.wasTried)
	// A step that was skipped gets a new outcome, or is no longer needed.
	result.Outcomes = lists.Without(result.Outcomes, func(o apply.Outcome) bool {
		return errors.Is(o.Err, apply.ErrSkipped) && (picked.Has(o.IsLike) || !next.whole.Has(o.IsLike))
	})
	return picked
}

// probe is the tactic that makes one call beyond the known quota.
func (r *run) probe(next *round) *plan.Plan {
	picked := r.guarded(next).MembersOnly()
	picked.Steps = picked.Steps[:min(1, len(picked.Steps))]
	return picked
}

// restoration is the tactic that puts back the listeners whose successors could not be made.
func (r *run) restoration(next *round) *plan.Plan {
	picked := next.whole.Restoration()
	r.unreplaced = plan.Displaced(next.asked, next.before)
	r.restorations = picked.Steps
	return picked
}

// wasTried reports whether this sync has failed at such a step, or has made that very write.
func (r *run) wasTried(step *plan.Step) bool {
	return slices.ContainsFunc(r.result.Outcomes, func(o apply.Outcome) bool {
		written := o.Err == nil && o.Verb().Configures() && slices.Equal(o.Changes, step.Changes)
		return o.IsLike(step) && (o.Failed() || written)
	})
}
