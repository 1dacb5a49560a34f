package queue

import (
	"context"
	"sync"
)

// waves bounds how many jobs run. Once full, it admits none until half have ended, and then many
// together: jobs that trickled in one by one could not share their reads.
type waves struct {
	limit int

	mu      sync.Mutex
	running int
	// reopened is set while no job is admitted.
	reopened chan struct{}
}

// enter waits for admission. It reports false if ctx ended first.
func (w *waves) enter(ctx context.Context) bool {
	for {
		w.mu.Lock()
		reopened := w.reopened
		if reopened == nil {
			if w.running++; w.running == w.limit {
				w.reopened = make(chan struct{})
			}
			w.mu.Unlock()
			return true
		}
		w.mu.Unlock()
		select {
		case <-reopened:
		case <-ctx.Done():
			return false
		}
	}
}

func (w *waves) leave() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running--; w.reopened != nil && w.running <= w.limit/2 {
		close(w.reopened)
		w.reopened = nil
	}
}
