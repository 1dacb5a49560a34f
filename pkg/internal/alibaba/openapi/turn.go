package openapi

import (
	"context"
	"sync/atomic"
	"time"
)

// turn is the right to send one request: a token of its action's budget, and the lock of its resource.
type turn struct {
	action   Action
	resource string
	granted  time.Time
	low      bool
	used     atomic.Bool
}

type turnKey struct{}

// Reserve waits for a call's turn, so that its parameters can be chosen after the wait. The first such call under the
// returned context is sent at once. release must follow, and gives the turn back if it was not used.
func (c *Client) Reserve(ctx context.Context, call Call) (reserved context.Context, release func(), err error) {
	budget, err := c.enter(call.Action)
	if err != nil {
		return nil, nil, err
	}
	defer c.running.Done()
	waiting, stop := c.untilClosed(ctx)
	defer stop()
	t, failure := c.awaitTurn(waiting, call, budget)
	if failure != nil {
		return nil, nil, failure
	}
	release = func() {
		if t.use(call) {
			budget.refund()
			c.locks.unlock(call.Resource)
		}
	}
	return context.WithValue(ctx, turnKey{}, t), release, nil
}

// RunsLow reports whether more than half of the budget was spent when a reserved turn was granted.
func RunsLow(reserved context.Context) bool {
	t, ok := reserved.Value(turnKey{}).(*turn)
	return ok && t.low
}

// use reports whether the turn is for a call, and was still to be had.
func (t *turn) use(call Call) bool {
	return t.action == call.Action && t.resource == call.Resource && !t.used.Swap(true)
}

// awaitTurn takes the token before the lock, so that no call holds a lock while it waits for budget.
func (c *Client) awaitTurn(ctx context.Context, call Call, budget *budget) (*turn, *Error) {
	if reserved, ok := ctx.Value(turnKey{}).(*turn); ok && reserved.use(call) {
		return reserved, nil
	}
	if ctx.Err() != nil || c.takeToken(ctx, call.Action, budget) != nil {
		return nil, c.interrupted(ctx, call.Action)
	}
	t := &turn{action: call.Action, resource: call.Resource, granted: time.Now(), low: budget.runsLow()}
	if c.locks.lock(ctx, call.Resource) != nil {
		budget.refund()
		return nil, c.interrupted(ctx, call.Action)
	}
	return t, nil
}

func (c *Client) takeToken(ctx context.Context, action Action, budget *budget) error {
	priority := PriorityOf(ctx).String()
	start := time.Now()
	waiting := c.metrics.CloudBudgetQueue.WithLabelValues(action.Product(), priority)
	waiting.Inc()
	err := budget.take(ctx)
	waiting.Dec()
	c.metrics.CloudBudgetWait.WithLabelValues(action.Product(), priority).Observe(time.Since(start).Seconds())
	c.metrics.CloudRate.WithLabelValues(action.Product(), action.Name()).Set(budget.currentRate())
	return err
}
