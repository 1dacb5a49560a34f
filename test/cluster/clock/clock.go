// Package clock tells the time as it would be on an idle machine.
//
// A test that gives the controller ten seconds means ten seconds in which it can run. A busy machine keeps programs
// waiting for a processor, and a paused one runs nothing. A [Clock] leaves those stalls out. Time that a program
// spends working or sleeping counts in full, so a slow controller fails as it would by the wall clock.
package clock

import (
	"context"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// interval is how often stalls are measured.
	interval = 500 * time.Millisecond
	// leastProgress counts of each interval whatever the stalls, so that every wait ends.
	leastProgress = interval / 10
)

// Clock never runs faster than the wall clock. Its times compare only with each other.
type Clock struct {
	stop context.CancelFunc

	mu   sync.Mutex
	pids []int
	// reading is what the Clock showed at the last measurement, and measured is when that was by the wall clock.
	reading, measured time.Time
}

// Start returns a Clock that leaves out the stalls of this process. Call Stop after use.
func Start() *Clock {
	ctx, stop := context.WithCancel(context.Background())
	now := time.Now()
	c := &Clock{stop: stop, pids: []int{os.Getpid()}, reading: now, measured: now}
	go c.run(ctx)
	return c
}

// Stop ends the measuring, and with it the Clock's progress.
func (c *Clock) Stop() { c.stop() }

// Watch leaves out the stalls of more processes.
func (c *Clock) Watch(pids ...int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pids = append(c.pids, pids...)
}

// Now is the Clock's time. A measurement may set it back by a moment.
func (c *Clock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.reading.Add(min(time.Since(c.measured), interval))
}

// Since is the time that has passed since an earlier Now.
func (c *Clock) Since(start time.Time) time.Duration { return c.Now().Sub(start) }

// Stalled is all the time that has been left out.
func (c *Clock) Stalled() time.Duration { return time.Since(c.Now()) }

// Sleep waits for a duration, or until the context ends.
func (c *Clock) Sleep(ctx context.Context, duration time.Duration) {
	start := c.Now()
	for left := duration; left > 0; left = duration - c.Since(start) {
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return
		}
	}
}

// WithTimeout is context.WithTimeout by this Clock. The context's cause tells a timeout from a cancellation.
func (c *Clock) WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	go func() {
		c.Sleep(ctx, timeout)
		cancel(context.DeadlineExceeded)
	}()
	return ctx, func() { cancel(nil) }
}

func (c *Clock) run(ctx context.Context) {
	before := readWaits(c.watched())
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		after := readWaits(c.watched())
		c.advance(after.longestSince(before))
		before = after
	}
}

func (c *Clock) watched() []int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.pids)
}

// advance counts one interval at most. If more has passed, this goroutine was stalled itself, as by a paused machine.
func (c *Clock) advance(stall time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	progress := now.Sub(c.measured) - stall
	c.reading = c.reading.Add(min(max(progress, leastProgress), interval))
	c.measured = now
}
