package engine

import (
	"reflect"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// finish completes the result, and says when the next sync is due. cutShort is why a later round could not be played.
func (r *run) finish(cutShort error) {
	result, observed := r.result, r.cache.Observed()
	observed = observed.Owned(r.Balancer.Owner)
	result.Observed = observed
	result.LookupErr = r.found.Err
	if r.full() {
		r.noteRefusedReplacements()
		result.Outcomes = append(result.Outcomes, r.delayed...)
		result.Displaced = plan.Displaced(r.current(), observed)
	}
	if r.Permit.Writes == plan.Essential && result.Did(op.Verb.Configures) {
		// The essentials were no drift.
		result.Drift = plan.New(r.traits, r.last.asked, observed).Drift(false)
	}
	untilRefused := r.explain()

	unfinished := r.full() && r.last.whole.Unfinished && len(result.Displaced) == 0
	// What was skipped for want of members that have come since is still to do.
	skipped := !result.Done() && !result.Postponed && len(result.Failures()) == 0 && (r.leftWork || r.repeats > 0)
	if cutShort != nil || r.found.Again || unfinished || skipped {
		result.retryNotBefore(recheck)
	}
	// These stay overdue until a read succeeds. A sync whose read has failed, or was left to another, would be repeated without a pause.
	if r.fresh || !r.mustRead {
		r.retryForReads()
		result.retryIn(untilRefused)
	}
	// The configuration can change without an edit, and then nothing else brings another full sync.
	if r.full() && r.outdated() {
		result.retryIn(time.Millisecond)
	}
	r.retryForBackends()
	r.settleMembers()
	// This retry does not unsettle the members. Our writes have succeeded, so what its read lacks is drift.
	if r.full() {
		result.retryIn(r.cache.Wait(observe.UndoneWrite))
	}
}

// explain adds the problems of the backends, and returns the wait until a refused one is tried again.
func (r *run) explain() time.Duration {
	result := r.result
	if r.last.spare > 0 {
		full := problem.New(problem.Degrades, problem.QuotaExceeded, "",
			"the instance's quota of backends is full, so each port has an equal share of it and some backends are left out")
		result.Problems.Append(full.With(problem.UseFewerBackends))
	}
	refusals, wait := r.backends.Refusals(r.finder.Network)
	result.Problems.Append(slices.Concat(r.found.Problems, refusals)...)
	if slices.ContainsFunc(result.Observed.Firewalls, model.Firewall.ExceedsQuota) {
		result.Problems = lists.Without(result.Problems, plan.WarnsOfAccessList)
	}
	return wait
}

// retryForReads asks for another sync where the last read is not the last word.
func (r *run) retryForReads() {
	result := r.result
	if wait := r.cache.UntilMembersSeen(); wait > 0 {
		r.cache.Spoil()
		result.retryNotBefore(wait)
	}
	// If members were changing when the previous leader went, the read may have missed its last writes.
	changing := slices.ContainsFunc(result.Observed.Groups, func(g model.Group) bool { return g.Changing }) ||
		r.Permit.Audit && slices.ContainsFunc(r.first.outcomes, func(o apply.Outcome) bool { return o.Verb().OnMembers() })
	if wait := r.cache.Wait(observe.PredecessorMembers); wait > 0 && changing {
		r.cache.Spoil()
		result.retryIn(wait)
	}
	if visibleAt, mayMiss := r.cache.MayMissTakenBack(r.last.asked); mayMiss {
		result.retryIn(max(time.Until(visibleAt), time.Millisecond))
		result.Provisional = result.Provisional || r.Balancer.LeavesSharedGroup()
	}
	if !r.full() {
		return
	}
	// A sync that has failed is repeated anyway, at the pace of its backoff.
	if wait := r.cache.Wait(observe.UnseenRules); wait > 0 && len(result.Failures()) == 0 {
		result.Provisional = true
		result.retryIn(wait)
	}
	result.retryIn(r.untilSecondLook())
}

// retryForBackends asks for another sync when a member that was kept has had its time.
func (r *run) retryForBackends() {
	due := r.last.graceLeft
	kept := slices.ContainsFunc(r.last.asked.Sets, func(set model.BackendSet) bool { return set.AwaitsChecks })
	if wait := r.backends.AwaitChecks(r.last.asked, r.result.Observed); wait > 0 || kept {
		due = backends.Sooner(due, max(wait, time.Millisecond))
	}
	r.result.MembersDue = due
	r.result.retryIn(due)
}

// settleMembers notes whether the members are now as asked. From then on, a difference is drift.
func (r *run) settleMembers() {
	result := r.result
	overtaken := r.latest != r.Balancer && !reflect.DeepEqual(r.latest.Sets, r.Balancer.Sets)
	result.Partial = r.leftWork || overtaken
	blocked := result.Problems.Blocked() || r.Balancer.Problems.Blocked()
	switch {
	case result.RetryAfter > 0 || result.LookupErr != nil || !result.Done() || blocked:
		r.synced = 0
		r.setbacks++
	case !result.Partial && len(r.lanes) == 0 && r.setbacks == r.earlierSetbacks:
		r.synced = r.last.digest
	}
}

// secondLook is the one further read that a refusal gets. What an owner names may have been made,
// or freed, a moment before the owner was, so that the first read did not show it yet.
type secondLook struct {
	// revision is the configuration that was refused.
	revision string
	due      time.Time
}

// untilSecondLook is the wait before a full sync whose plan has a refusal is repeated, and 0 if it need not be.
func (r *run) untilSecondLook() time.Duration {
	if len(r.result.Problems.Errors()) == 0 {
		r.secondLook = secondLook{}
		return 0
	}
	if r.secondLook.revision != r.Balancer.Revision {
		r.secondLook = secondLook{revision: r.Balancer.Revision, due: r.cache.ReadAt().Add(observe.ReadLag)}
	}
	return max(0, r.secondLook.due.Sub(r.cache.ReadAt()))
}
