package openapi

import (
	"context"
	"sync"
)

// locks serialises the writes to each cloud resource.
type locks struct {
	mu sync.Mutex
	// taken has the waiters for each resource that is locked.
	taken map[string]*queue
}

func (l *locks) lock(ctx context.Context, resource string) error {
	if resource == "" {
		return nil
	}
	l.mu.Lock()
	q, taken := l.taken[resource]
	if !taken {
		l.taken[resource] = &queue{}
		l.mu.Unlock()
		return nil
	}
	w := q.add(ctx)
	l.mu.Unlock()
	return q.wait(ctx, w, &l.mu, func() { l.handOver(resource) })
}

func (l *locks) unlock(resource string) {
	if resource == "" {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.handOver(resource)
}

func (l *locks) handOver(resource string) {
	if q := l.taken[resource]; !q.empty() {
		q.grant()
		return
	}
	delete(l.taken, resource)
}
