package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// ErrOutdated says that the owner or its endpoints have changed since the balancer was built from them.
var ErrOutdated = errors.New("what the sync was built from is out of date")

// Request is one sync.
type Request struct {
	Balancer *model.Balancer
	// Serial orders the syncs of a balancer. It must be drawn before the objects are read that Balancer is built from.
	Serial int64
	// A permit for members alone is served from the cache, if that is good. Any other makes a full sync, which reads afresh.
	Permit plan.Permit
	// Forced is set while the user asks for another attempt at what was refused.
	Forced bool
	Hooks  Hooks
	Lanes  Lanes
	// Removals may be nil.
	Removals Removals
}

// Hooks connect a sync to the owner.
type Hooks interface {
	// Claim stores what is about to be written. For the creation of an instance it returns a token that outlives a crash.
	Claim(ctx context.Context, intent plan.Intent) (token string, err error)
	// Confirm checks a balancer against the API server before something is lost for good.
	Confirm(ctx context.Context, d *model.Balancer) error
}

// Result is how a sync went.
type Result struct {
	// Observed is the state after the sync, and Plan what was first planned, before any guard.
	Observed *model.Observed
	Plan     *plan.Plan
	Outcomes []apply.Outcome
	// Problems are those of the plan and of the backends, not those that the source has found.
	Problems problem.List
	// LookupErr is why pods could not be looked up. The rest was synced without them.
	LookupErr error
	// Drift lists what an audit found changed from outside.
	Drift []model.Change
	// Displaced lists the listeners that made way for others, and whose ports are still closed.
	Displaced []model.Listener

	// RetryAfter asks for another sync. Postponed is set if steps must wait for it.
	RetryAfter time.Duration
	Postponed  bool
	// MembersDue is the part of RetryAfter that is the wait until a member has had its time.
	MembersDue time.Duration
	// Provisional is set if something that we wrote may be missing from Observed.
	Provisional bool
	// Deferred is set if a full sync has only synced members, as it is too early to believe what it read.
	Deferred bool
	// Partial is set if another sync has the last word on the members.
	Partial bool
}

// retryIn asks for another sync after a wait, or sooner if one is asked for already.
func (r *Result) retryIn(wait time.Duration) { r.RetryAfter = backends.Sooner(r.RetryAfter, wait) }

// retryNotBefore asks for another sync, which is no use before a wait is over.
func (r *Result) retryNotBefore(wait time.Duration) { r.RetryAfter = max(r.RetryAfter, wait) }

// Failures lists the steps that were tried and failed.
func (r *Result) Failures() []apply.Outcome { return lists.Only(r.Outcomes, apply.Outcome.Failed) }

// Did reports whether a step of some sort has succeeded.
func (r *Result) Did(sort func(op.Verb) bool) bool { return did(r.Outcomes, sort) }

func did(outcomes []apply.Outcome, sort func(op.Verb) bool) bool {
	return slices.ContainsFunc(outcomes, func(o apply.Outcome) bool { return o.Err == nil && sort(o.Verb()) })
}

// Done reports whether all planned steps have succeeded.
func (r *Result) Done() bool {
	return !r.Postponed && !slices.ContainsFunc(r.Outcomes, func(o apply.Outcome) bool { return o.Err != nil })
}

// Configured is Done for all but the steps on members.
func (r *Result) Configured() bool {
	return !r.Postponed && !slices.ContainsFunc(r.Outcomes, func(o apply.Outcome) bool { return o.Err != nil && !o.Verb().OnMembers() })
}
