package openapi

import (
	"context"
	"math"
	"sync"
	"time"
)

const (
	// The rate stays between these multiples of the base rate.
	floorFactor   = 0.1
	ceilingFactor = 4

	// Throttling this recent suggests that the real limit is near, so the rate
	// recovers slowly and does not pass the base rate. Later it recovers fast.
	cautionPeriod = 3 * time.Minute
	slowDoubling  = 3 * time.Minute
	fastDoubling  = 45 * time.Second

	// Once work has waited this long, the rate creeps above the base rate,
	// because many limits are unconfirmed and accounts differ.
	probeAfter    = 30 * time.Second
	probeDoubling = 5 * time.Minute

	// Requests overtake each other on the way. Leaving this much of the burst
	// unused keeps one that arrives early from finding the cloud's bucket empty.
	jitterAllowance = 250 * time.Millisecond
)

// budget is the token bucket of one action. It follows the limit that the cloud really applies.
type budget struct {
	base, ceiling float64 // calls per second
	window        time.Duration
	// fixed is set if the operator has stated the base rate, which is then never exceeded.
	fixed bool

	mu           sync.Mutex
	rate, tokens float64
	// unspent is what tokens would be had the rate never been cut.
	unspent      float64
	updated      time.Time
	throttledAt  time.Time
	waitingSince time.Time
	queue        queue
	timer        *time.Timer
	recovery
}

func newBudget(limit Rate, fixed bool) *budget {
	b := &budget{base: limit.callsPerSecond(), window: limit.Window, fixed: fixed, updated: time.Now()}
	b.rate = b.base
	b.ceiling = b.base * ceilingFactor
	if fixed {
		b.ceiling = b.base
	}
	b.tokens = b.burstAt(b.base)
	b.unspent = b.tokens
	return b
}

func (b *budget) burstAt(rate float64) float64 {
	return max(1, rate*b.window.Seconds()-max(1, rate*jitterAllowance.Seconds()))
}

// take waits for one token.
func (b *budget) take(ctx context.Context) error {
	b.mu.Lock()
	b.advance()
	if b.queue.empty() {
		b.waitingSince = b.updated
	}
	w := b.queue.add(ctx)
	b.dispatch()
	b.mu.Unlock()
	return b.queue.wait(ctx, w, &b.mu, b.restore)
}

// refund returns a token that was taken but not used.
func (b *budget) refund() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.restore()
}

func (b *budget) restore() {
	b.tokens++
	b.unspent++
	b.advance()
	b.dispatch()
}

// throttled slows down after the refusal of a call that got its token at the given time.
func (b *budget) throttled(granted time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance()
	b.tokens = min(b.tokens, 0)
	b.credit = 0
	// Calls that were already under way at the last cut belong to the same episode.
	if granted.After(b.throttledAt) {
		b.throttledAt = b.updated
		b.cuts++
		if b.rate > b.base {
			// Only the trial of a higher rate has failed, so the rate falls no lower than the base rate.
			b.rate = max(b.rate/2, b.base)
			b.tokens = -max(1, b.base*jitterAllowance.Seconds())
		} else {
			b.rate = max(b.rate/2, b.base*floorFactor)
		}
	}
	b.dispatch()
}

func (b *budget) runsLow() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.tokens < b.burstAt(b.base)/2
}

func (b *budget) currentRate() float64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rate
}

// advance adds the tokens and the rate gained since the last update.
func (b *budget) advance() {
	now := time.Now()
	elapsed := now.Sub(b.updated)
	b.updated = now
	earned := b.rate * elapsed.Seconds()

	calm := min(elapsed, max(0, now.Sub(b.throttledAt.Add(cautionPeriod))))
	switch {
	case b.rate < b.base:
		doublings := (elapsed-calm).Seconds()/slowDoubling.Seconds() + calm.Seconds()/fastDoubling.Seconds()
		b.rate = min(b.base, b.rate*math.Exp2(doublings))
	case !b.queue.empty() && now.Sub(b.waitingSince) > probeAfter:
		b.rate = min(b.ceiling, b.rate*math.Exp2(calm.Seconds()/probeDoubling.Seconds()))
	}
	b.tokens = min(b.burstAt(min(b.rate, b.base)), b.tokens+earned)
	b.unspent = min(b.burstAt(b.base), b.unspent+b.base*elapsed.Seconds())
}

// dispatch hands out the tokens at hand and sets the timer for the next one.
func (b *budget) dispatch() {
	for !b.queue.empty() && b.tokens >= 1 {
		b.tokens--
		b.unspent--
		b.queue.grant()
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	if b.queue.empty() {
		return
	}
	wait := time.Duration((1-b.tokens)/b.rate*float64(time.Second)) + time.Microsecond
	b.timer = time.AfterFunc(wait, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.advance()
		b.dispatch()
	})
}
