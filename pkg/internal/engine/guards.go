package engine

import (
	"cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
)

// guarded returns the part of a round's plan that may be carried out now.
func (r *run) guarded(next *round) *plan.Plan {
	allowed := next.whole.Under(r.Permit, next.membersDrifted)
	if r.full() {
		allowed = r.despiteDoubts(allowed)
	}
	// A leader records an instance before it writes to it.
	instance := next.before.Instance
	inherited := instance != nil && instance.ID == r.Balancer.History.InstanceID
	if inherited && r.cache.Wait(observe.PredecessorConfiguration) > 0 && allowed.Has(next.whole.StakesPort) {
		// The full sync is repeated anyway, once a read can be trusted.
		allowed = allowed.Without(next.whole.StakesPort)
		r.result.Postponed = r.full()
	}
	if r.full() {
		allowed = r.withoutRefusedReplacements(allowed)
	}
	return r.backends.SkipRefused(next.asked, allowed)
}

// despiteDoubts allows for a read that may have missed our own writes. What it has missed
// must not be created twice nor lose its restriction, and must go if it is no longer wanted.
func (r *run) despiteDoubts(allowed *plan.Plan) *plan.Plan {
	wait := cmp.Or(r.cache.Wait(observe.UnseenResource), r.cache.Wait(observe.UnseenSetting))
	if wait == 0 {
		return allowed
	}
	r.result.Provisional = true
	r.result.RetryAfter = wait
	allowed = allowed.Without(func(s *plan.Step) bool { return s.Tidies })
	waits := func(s *plan.Step) bool { return s.Verb().MayDuplicate() || allowed.LiftsRestriction(s) }
	if r.cache.Wait(observe.UnseenResource) == 0 || !allowed.Has(waits) {
		return allowed
	}
	r.result.Postponed = true
	return allowed.Without(waits)
}

// weighHandover deals with a read that may have missed how the previous leader configured the balancer.
// An edit goes ahead with care. What looks like drift or a loss must wait, and only members are synced.
func (r *run) weighHandover(whole *plan.Plan) {
	wait := r.cache.Wait(observe.PredecessorConfiguration)
	lost := !whole.Admitted && r.cache.Observed().Instance == nil
	switch {
	case wait == 0 || !r.full():
	case lost, r.Permit.Audit && whole.Configures():
		r.Permit = plan.Permit{Writes: plan.Members, KeepsDrift: r.Permit.KeepsDrift}
		r.result.Deferred = true
		r.result.RetryAfter = wait
	case r.Permit.Audit && (r.Balancer.Problems.Blocked() || whole.Problems.Blocked()):
		// A plan that is held up lacks steps whatever the read has shown, so the doubt stays.
	case r.Permit.Audit:
		r.cache.CaughtUp()
	default:
		r.cache.MayLackInherited()
	}
}
