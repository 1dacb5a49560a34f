package queue

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// waves bounds how many jobs run. Once full, it admits none until half have ended, and then many
// together, by rank: jobs that trickled in one by one could not share their reads.
type waves struct {
	limit int

	mu      sync.Mutex
	running int
	// closed is set while no job is admitted.
	closed  bool
	waiting []*ticket
}

// ticket is a job's place among those that wait.
type ticket struct {
	rank     openapi.Rank
	admitted chan struct{}
}

// together admits none of the jobs that join meanwhile before all have. No job may be running.
func (w *waves) together(joinAll func()) {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	joinAll()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = false
	w.admit()
}

// join queues a job. enter must follow.
func (w *waves) join(rank openapi.Rank) *ticket {
	w.mu.Lock()
	defer w.mu.Unlock()
	t := &ticket{rank: rank, admitted: make(chan struct{})}
	w.waiting = append(w.waiting, t)
	w.admit()
	return t
}

// enter waits for admission, after which leave must follow. It reports false if ctx ended first.
func (w *waves) enter(ctx context.Context, t *ticket) bool {
	select {
	case <-t.admitted:
		return true
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	i := slices.Index(w.waiting, t)
	if i >= 0 {
		w.waiting = slices.Delete(w.waiting, i, i+1)
	}
	return i < 0
}

func (w *waves) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
	w.closed = w.closed && w.running > w.limit/2
	w.admit()
}

func (w *waves) admit() {
	if w.closed {
		return
	}
	slices.SortStableFunc(w.waiting, func(a, b *ticket) int { return cmp.Compare(a.rank, b.rank) })
	count := min(len(w.waiting), w.limit-w.running)
	for _, t := range w.waiting[:count] {
		close(t.admitted)
	}
	w.waiting = slices.Delete(w.waiting, 0, count)
	w.running += count
	w.closed = w.running == w.limit
}
