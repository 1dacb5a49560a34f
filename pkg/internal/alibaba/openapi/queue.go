package openapi

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// A waiter this old is owed a share of the turns, whatever its priority.
	agedAfter = 20 * time.Second
	// An aged waiter gets a turn after being overtaken this many times in a row.
	maxOvertakes = 4
	// It goes before an urgent waiter only after this many urgent overtakes in
	// a row, so that a lone pod change is first however old the backlog is.
	maxUrgentOvertakes = 9
)

type waiter struct {
	priority Priority
	rank     Rank
	since    time.Time
	turn     chan struct{}
}

func (w *waiter) precedes(other *waiter) bool {
	return w.priority < other.priority || w.priority == other.priority && w.rank < other.rank
}

// queue orders the waiters for one budget or lock. Its owner's mutex guards it.
type queue struct {
	waiters         []*waiter // oldest first
	overtakes       int
	urgentOvertakes int
}

func (q *queue) empty() bool { return len(q.waiters) == 0 }

func (q *queue) add(ctx context.Context) *waiter {
	w := &waiter{priority: PriorityOf(ctx), rank: rankOf(ctx), since: time.Now(), turn: make(chan struct{})}
	q.waiters = append(q.waiters, w)
	return w
}

// grant gives the turn to the most urgent waiter, or to the oldest when that is owed one.
func (q *queue) grant() {
	next := 0
	for i, w := range q.waiters {
		if w.precedes(q.waiters[next]) {
			next = i
		}
	}
	urgent := q.waiters[next].priority == PriorityUrgent
	switch {
	case next == 0 || time.Since(q.waiters[0].since) < agedAfter:
		q.overtakes, q.urgentOvertakes = 0, 0
	case urgent && q.urgentOvertakes >= maxUrgentOvertakes, !urgent && q.overtakes >= maxOvertakes:
		next = 0
		q.overtakes, q.urgentOvertakes = 0, 0
	case urgent:
		q.overtakes++
		q.urgentOvertakes++
	default:
		q.overtakes++
		q.urgentOvertakes = 0
	}
	close(q.waiters[next].turn)
	q.waiters = slices.Delete(q.waiters, next, next+1)
}

// wait blocks, without mu, until w has its turn or ctx ends. If both happen at
// once, it calls giveBack with mu locked so that the turn is not lost.
func (q *queue) wait(ctx context.Context, w *waiter, mu *sync.Mutex, giveBack func()) error {
	select {
	case <-w.turn:
		return nil
	case <-ctx.Done():
	}
	mu.Lock()
	defer mu.Unlock()
	if i := slices.Index(q.waiters, w); i >= 0 {
		q.waiters = slices.Delete(q.waiters, i, i+1)
	} else {
		giveBack()
	}
	return ctx.Err()
}
