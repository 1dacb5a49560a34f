// Package batch merges concurrent requests for single items into bulk cloud calls.
package batch

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// Options configure a Batcher.
type Options struct {
	// MaxSize is the most keys in one call; 0 means no limit.
	MaxSize int
	// Window is how long a key waits for others to join its batch.
	Window time.Duration
}

// Batcher merges the keys of concurrent callers. A batch starts when it is
// full, or when its window has passed and no call at least as urgent is under
// way; so the slower the calls, the larger the batches. It has no goroutine while idle.
type Batcher[K comparable, V any] struct {
	options Options
	call    func(context.Context, []K) (map[K]V, error)

	mu      sync.Mutex
	pending []*request[K, V] // oldest first
	keys    map[K]int        // how many pending requests ask for each key
	running []*flight
	timer   *time.Timer
}

type request[K comparable, V any] struct {
	ctx      context.Context
	key      K
	priority openapi.Priority
	since    time.Time
	flight   *flight // nil while pending

	done  chan struct{}
	value V
	found bool
	err   error
}

// flight is a call under way.
type flight struct {
	priority openapi.Priority
	members  int
	cancel   context.CancelFunc
}

// New returns a Batcher over call, which gets distinct keys and leaves out of
// its result those that it does not find. Its error goes to every caller in the batch.
func New[K comparable, V any](options Options, call func(context.Context, []K) (map[K]V, error)) *Batcher[K, V] {
	return &Batcher[K, V]{options: options, call: call, keys: map[K]int{}}
}

// Get returns the value of key, and whether there is one, from a call that
// started after Get did. That call has the priority of its most urgent member,
// and is cancelled only when all its members have left.
func (b *Batcher[K, V]) Get(ctx context.Context, key K) (V, bool, error) {
	var none V
	if err := ctx.Err(); err != nil {
		return none, false, err
	}
	r := &request[K, V]{ctx: ctx, key: key, priority: openapi.PriorityOf(ctx), since: time.Now(), done: make(chan struct{})}
	b.mu.Lock()
	b.pending = append(b.pending, r)
	b.keys[key]++
	b.dispatch()
	b.mu.Unlock()

	select {
	case <-r.done:
		return r.value, r.found, r.err
	case <-ctx.Done():
		b.leave(r)
		return none, false, ctx.Err()
	}
}

func (b *Batcher[K, V]) leave(r *request[K, V]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if r.flight == nil {
		b.pending = slices.DeleteFunc(b.pending, func(other *request[K, V]) bool { return other == r })
		b.keys[r.key]--
		if b.keys[r.key] == 0 {
			delete(b.keys, r.key)
		}
	} else {
		r.flight.members--
		if r.flight.members == 0 {
			r.flight.cancel()
		}
	}
	b.dispatch()
}

// dispatch starts the pending batch if it is due, or sets the timer for when it will be.
func (b *Batcher[K, V]) dispatch() {
	if b.timer != nil {
		b.timer.Stop()
	}
	if len(b.pending) == 0 {
		return
	}
	lead := b.pending[0]
	for _, r := range b.pending {
		if r.priority < lead.priority {
			lead = r
		}
	}
	full := b.options.MaxSize > 0 && len(b.keys) >= b.options.MaxSize
	if !full {
		if slices.ContainsFunc(b.running, func(f *flight) bool { return f.members > 0 && f.priority <= lead.priority }) {
			return // The end of that call dispatches again.
		}
		if wait := b.options.Window - time.Since(b.pending[0].since); wait > 0 {
			b.timer = time.AfterFunc(wait, func() {
				b.mu.Lock()
				defer b.mu.Unlock()
				b.dispatch()
			})
			return
		}
	}
	b.start(lead)
}

// start sends all pending requests, under the logger and priority of lead.
func (b *Batcher[K, V]) start(lead *request[K, V]) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(lead.ctx))
	members := b.pending
	f := &flight{priority: lead.priority, members: len(members), cancel: cancel}
	keys := make([]K, 0, len(b.keys))
	for _, r := range members {
		r.flight = f
		if b.keys[r.key] > 0 {
			keys = append(keys, r.key)
			delete(b.keys, r.key)
		}
	}
	b.pending = nil
	b.running = append(b.running, f)

	go func() {
		defer cancel()
		values, err := b.call(ctx, keys)
		for _, r := range members {
			r.err = err
			if err == nil {
				r.value, r.found = values[r.key]
			}
			close(r.done)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.running = slices.DeleteFunc(b.running, func(other *flight) bool { return other == f })
		b.dispatch()
	}()
}
