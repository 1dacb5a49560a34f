package nlb

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
)

// The bounds on waiting for the cloud.
const (
	minPoll     = 20 * time.Millisecond
	maxPoll     = 5 * time.Second
	waitTimeout = 5 * time.Minute
	// firstPoll is the wait before the first look at a job, until the driver has learnt how long jobs take.
	firstPoll = 500 * time.Millisecond
	// A leaving pod may be waiting for a job on members, so those are looked at more often.
	memberGuess = 2 * time.Second
	memberPoll  = 500 * time.Millisecond
)

// pace learns how long each action's job takes, so that most need one look and none is noticed much too late.
type pace struct {
	mu sync.Mutex
	// latest serves for an action that has not been seen yet.
	latest   time.Duration
	expected map[openapi.Action]time.Duration
}

func newPace() *pace {
	return &pace{latest: firstPoll, expected: map[openapi.Action]time.Duration{}}
}

func (p *pace) poll(ctx context.Context, action openapi.Action, done func(context.Context) (bool, error)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, waitTimeout, fmt.Errorf("%s did not finish within %s", action, waitTimeout))
	defer cancel()
	driver.Idle(ctx)
	started := time.Now()
	wait, divisor := p.first(action)
	// slept leaves out the time spent waiting for budget, which says nothing about the job.
	for slept := wait; ; slept += wait {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
		asked := time.Since(started)
		finished, err := done(ctx)
		if err != nil {
			return err
		}
		if finished {
			if slept == wait {
				asked = wait * 9 / 10 // It may have been done earlier.
			}
			p.learn(action, min(asked, 2*slept))
			return nil
		}
		wait = min(max(time.Since(started)/time.Duration(divisor), minPoll), maxPoll)
		if onMembers(action) {
			wait = min(wait, max(memberPoll, time.Since(started)/10))
		}
	}
}

func onMembers(action openapi.Action) bool {
	return action == addMembers || action == updateMembers || action == RemoveMembers
}

// first gives the wait before the first look. Each further wait is the time so far divided by the divisor.
// A mere guess can be far out, so the waits that follow one grow faster.
func (p *pace) first(action openapi.Action) (wait time.Duration, divisor int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if expected, ok := p.expected[action]; ok {
		return expected, 4
	}
	if action == createLoadBalancer { // Provisioning is the slowest of all.
		return min(2*p.latest, maxPoll), 2
	}
	if onMembers(action) {
		return min(p.latest, memberGuess), 2
	}
	return p.latest, 2
}

func (p *pace) learn(action openapi.Action, took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if before, known := p.expected[action]; known && onMembers(action) {
		took = min(took, before+memberPoll) // One slow job must not make the next ones be noticed late.
	}
	p.expected[action] = min(max(took, minPoll), maxPoll)
	if action != createLoadBalancer && action != deleteLoadBalancer {
		p.latest = p.expected[action]
	}
}
