package openapi

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const (
	busyAttempts    = 10
	failureAttempts = 4
	firstBackoff    = 250 * time.Millisecond
	maxBackoff      = 8 * time.Second
	settleTimeout   = 5 * time.Minute
)

// Call describes one operation to the client.
type Call struct {
	Action Action
	// Resource, if set, names the cloud resource whose writes must not overlap.
	Resource string
	// Idempotent says that sending the call twice is as good as once, so it
	// may be repeated when its outcome is unknown.
	Idempotent bool
	// Settle, if set, runs after success with the resource still locked, to
	// wait for the cloud's job. It counts as part of the request: the caller's
	// cancellation does not end it; five minutes or closing the client do. Calls
	// made in it must not name the same Resource.
	Settle func(context.Context) error
}

// Do runs send, which must make one request, under the client's rules: it takes
// a token, then the resource's lock, and retries what is safe to retry. A
// failure is an *Error.
//
// Cancelling ctx ends any wait at once, but a request that was sent runs to
// its end and its result is returned, so the caller knows what it changed.
func (c *Client) Do(ctx context.Context, call Call, send func(context.Context) error) error {
	budget, err := c.enter(call.Action)
	if err != nil {
		return err
	}
	defer c.running.Done()
	ctx, release := c.untilClosed(ctx)
	defer release()

	retries := map[class]*retry{}
	maybeApplied := false
	for {
		failure, final := c.attempt(ctx, call, budget, send)
		if failure == nil {
			return nil
		}
		class := failure.class()
		maybeApplied = maybeApplied || failure.maybeApplied || class == classUnknown && !call.Action.IsRead()
		failure.maybeApplied = maybeApplied
		if retries[class] == nil {
			retries[class] = newRetry()
		}
		retries[class].attempts++
		if final || retries[class].attempts >= c.attemptLimit(call, class) {
			return failure
		}
		delay := retries[class].delay(failure.retryAfter)
		klog.FromContext(ctx).V(3).Info("Retrying a cloud call", "after", delay, "err", failure)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			cancelled := c.interrupted(ctx, call.Action)
			cancelled.Message += ", after " + cmp.Or(failure.Code, failure.Message)
			cancelled.maybeApplied = maybeApplied
			return cancelled
		}
	}
}

// enter registers a call, unless the client refuses it, and returns its action's budget.
func (c *Client) enter(action Action) (*budget, error) {
	if c.products[action.Product()] == nil {
		return nil, unknownProduct(action)
	}
	if c.options.ReadOnly && !action.IsRead() {
		return nil, withheld(action, ErrReadOnly)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open.Err() != nil {
		return nil, withheld(action, ErrClosed)
	}
	c.running.Add(1)
	if c.budgets[action] == nil {
		rate, fixed := c.options.FixedRates.of(action)
		if !fixed {
			rate = c.products[action.Product()].Rate(action)
		}
		c.budgets[action] = newBudget(rate, fixed)
		// increase() misses the first event of a series that does not start at zero.
		c.metrics.CloudThrottled.WithLabelValues(action.Product(), action.Name())
		c.metrics.CloudCalls.WithLabelValues(action.Product(), action.Name(), classQuota.label())
	}
	return c.budgets[action], nil
}

func (c *Client) untilClosed(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.open, cancel)
	return ctx, func() { stop(); cancel() }
}

// attempt sends the call once. A final failure is not to be retried, whatever its class.
func (c *Client) attempt(ctx context.Context, call Call, budget *budget, send func(context.Context) error) (failure *Error, final bool) {
	turn, failure := c.awaitTurn(ctx, call, budget)
	if failure != nil {
		return failure, true
	}
	defer c.locks.unlock(call.Resource)
	if ctx.Err() != nil || c.open.Err() != nil {
		budget.refund()
		return c.interrupted(ctx, call.Action), true
	}
	if !call.Action.IsRead() && c.fenced() {
		budget.refund()
		return withheld(call.Action, ErrNotLeader), true
	}

	sent := time.Now()
	failure = c.send(ctx, call.Action, send)
	if failure == nil {
		budget.served()
		return c.settle(ctx, call), true
	}
	class := failure.class()
	switch {
	case failure.unsent:
		budget.refund()
	case class == classThrottled:
		budget.throttled(turn.granted)
		c.metrics.CloudThrottled.WithLabelValues(call.Action.Product(), call.Action.Name()).Inc()
		c.metrics.CloudRate.WithLabelValues(call.Action.Product(), call.Action.Name()).Set(budget.currentRate())
	case class == classAuthentication:
		c.options.Credentials.Rejected(sent)
	case class != classUnknown:
		budget.served()
	}
	if !class.unanswered() {
		return failure, false
	}
	budget.failed()
	return failure, budget.isDown()
}

func (c *Client) send(ctx context.Context, action Action, send func(context.Context) error) *Error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.options.Timeout)
	defer cancel()
	start := time.Now()
	failure := translate(action, send(ctx))
	took := time.Since(start)
	outcome := classSuccess
	if failure != nil {
		outcome = failure.class()
		failure.permission = c.Permission(action)
	}
	c.metrics.CloudCalls.WithLabelValues(action.Product(), action.Name(), outcome.label()).Inc()
	c.metrics.CloudLatency.WithLabelValues(action.Product(), action.Name()).Observe(took.Seconds())
	klog.FromContext(ctx).V(4).Info("Cloud call", "action", action, "outcome", outcome, "took", took)
	if !c.products[action.Product()].Optional {
		c.recordHealth(outcome, failure)
	}
	return failure
}

func (c *Client) settle(ctx context.Context, call Call) *Error {
	if call.Settle == nil {
		return nil
	}
	ctx, release := c.untilClosed(context.WithoutCancel(ctx))
	defer release()
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if err := call.Settle(ctx); err != nil {
		return &Error{Action: call.Action, Message: "accepted, but not seen to finish: " + err.Error(), cause: err, maybeApplied: true}
	}
	return nil
}

func (c *Client) attemptLimit(call Call, kind class) int {
	switch {
	case kind == classThrottled:
		return c.options.ThrottleAttempts
	case kind == classBusy:
		return busyAttempts
	case kind == classUnreachable, kind == classAuthentication:
		return failureAttempts
	case kind == classUnknown && (call.Idempotent || call.Action.IsRead()):
		return failureAttempts
	}
	return 1
}

// retry follows a call's failures of one class.
type retry struct {
	attempts int
	backoff  wait.Backoff
}

func newRetry() *retry {
	return &retry{backoff: wait.Backoff{Duration: firstBackoff, Factor: 2, Cap: maxBackoff, Steps: math.MaxInt}}
}

// delay is the next step of the backoff, give or take a quarter. The cloud's own hint is a lower bound, within reason.
func (r *retry) delay(hint time.Duration) time.Duration {
	step := r.backoff.Step()
	return max(step*3/4, min(hint, 4*maxBackoff)) + rand.N(step/2)
}

func (c *Client) interrupted(ctx context.Context, action Action) *Error {
	if c.open.Err() != nil {
		return withheld(action, ErrClosed)
	}
	return withheld(action, ctx.Err())
}

func unknownProduct(action Action) error { return fmt.Errorf("%s: unknown product", action) }

func withheld(action Action, cause error) *Error {
	return &Error{Action: action, Message: "not sent: " + cause.Error(), cause: cause, unsent: true}
}
