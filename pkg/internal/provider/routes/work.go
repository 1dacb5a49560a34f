package routes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// work is what one pass changes. The stock controller asks for each change in a
// goroutine of its own. The first to ask has them all written, so how many calls
// that takes does not depend on when the others get to run.
type work struct {
	nodes   map[string]*v1.Node
	changes map[change]bool
	// postponed holds the last error of each change that is backing off.
	postponed map[change]error

	// written is closed when errs is set. Waiting for a sync.Once would stop the simulated clock of a test.
	begun   atomic.Bool
	written chan struct{}
	errs    map[change]error

	// The lock of Routes guards these. failed holds the names of the nodes that did not get all their routes.
	failed      map[string]bool
	interrupted bool
}

func newWork() *work {
	return &work{
		nodes: map[string]*v1.Node{}, changes: map[change]bool{}, postponed: map[change]error{},
		written: make(chan struct{}), failed: map[string]bool{},
	}
}

func (r *Routes) currentWork() *work {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.work
}

// apply returns the outcome of one change of the work.
func (r *Routes) apply(ctx context.Context, w *work, c change) error {
	if !w.changes[c] {
		return fmt.Errorf("no change to the route from %s to %s was planned", c.destination, c.instanceID)
	}
	if w.begun.CompareAndSwap(false, true) {
		w.errs = r.write(openapi.WithPriority(ctx, openapi.PriorityUrgent), slices.Collect(maps.Keys(w.changes)))
		close(w.written)
	}
	<-w.written
	err := w.errs[c]
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.failures, c)
	} else {
		r.failures[c] = r.failures[c].again(err)
	}
	return err
}
