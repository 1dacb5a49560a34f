package openapi

import "time"

// This file restores a budget after a spell in which the cloud served no call of its action. Such a spell says
// nothing about the limit, and the cloud's own bucket may be full. So each call that is served lets two more go,
// until one is throttled or a whole burst has been made up for.

const (
	// spellCuts is how often the rate must be cut in a row. After one cut, a lower limit is the likelier cause.
	spellCuts = 2
	// spellFailures is how many requests must fail in a row: all attempts of two calls.
	spellFailures = 2 * failureAttempts
	// downAfter is how long they must have failed for the action to count as down.
	downAfter = 5 * time.Second
	// downMemory is the pause after which a failure may have a new cause.
	downMemory = 30 * time.Second
	// proofCalls is how many calls in quick succession show that the base rate holds again.
	proofCalls = 4
)

// recovery is the part of a budget that follows such spells.
type recovery struct {
	// cuts and failures are counted since the last call that was served.
	cuts, failures         int
	failingSince, failedAt time.Time
	// credit is the tokens that are still to be made up for, and proof the calls that were served on it.
	credit float64
	proof  int
}

// failed notes a request that got no usable answer.
func (b *budget) failed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures == 0 || time.Since(b.failedAt) > downMemory {
		b.failingSince = time.Now()
	}
	b.failedAt = time.Now()
	b.failures++
}

// isDown reports whether the action has failed for so long that the quick retries of one call are of no use.
func (b *budget) isDown() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures >= spellFailures && time.Since(b.failingSince) > downAfter
}

// served notes a request that the cloud has dealt with, whatever its answer.
func (b *budget) served() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance()
	// The first step is of one token, so that a limit which is still there costs one refusal.
	step := 2.0
	if b.cuts >= spellCuts || b.failures >= spellFailures {
		b.recovery = recovery{credit: b.burstAt(b.base)}
		step = 1
	}
	b.cuts, b.failures = 0, 0
	step = min(step, b.credit)
	if b.fixed {
		step = min(step, b.unspent-b.tokens)
	}
	if step <= 0 {
		return
	}
	b.proof++
	b.credit -= step
	if b.proof == proofCalls || b.credit == 0 {
		b.rate = max(b.rate, b.base)
	}
	b.tokens += step
	b.dispatch()
}
