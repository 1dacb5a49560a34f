package main

import "time"

// turn is one trial's claim on the machine. A trial has it while it sets up and when a row starts, and gives way while
// it only waits.
type turn struct {
	// machine is shared by all trials, and is full while one has its turn.
	machine chan struct{}
	// since is zero unless the trial has the turn.
	since time.Time
	ends  time.Time
	total time.Duration
}

// take waits for the turn, and keeps it until giveWay.
func (t *turn) take() { t.takeFor(patience) }

// takeFor waits for the turn, and lets it lapse after a while.
func (t *turn) takeFor(hold time.Duration) {
	if t.since.IsZero() {
		t.machine <- struct{}{}
		t.since = time.Now()
	}
	t.ends = time.Now().Add(hold)
}

func (t *turn) giveWay() {
	if !t.since.IsZero() {
		<-t.machine
		t.total += time.Since(t.since)
		t.since = time.Time{}
	}
}

// lapseBy gives way if the turn will be over at that time.
func (t *turn) lapseBy(at time.Time) {
	if at.After(t.ends) {
		t.giveWay()
	}
}
