package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

type call struct {
	At       time.Duration
	Priority openapi.Priority
	Keys     []int
}

// cloud takes a second to answer with the time at which it was asked. It does not know negative keys.
type cloud struct {
	start time.Time
	mu    sync.Mutex
	calls []call
}

func (c *cloud) lookup(ctx context.Context, keys []int) (map[int]time.Time, error) {
	c.mu.Lock()
	c.calls = append(c.calls, call{time.Since(c.start), openapi.PriorityOf(ctx), slices.Sorted(slices.Values(keys))})
	c.mu.Unlock()
	found := map[int]time.Time{}
	for _, key := range keys {
		if key >= 0 {
			found[key] = time.Now()
		}
	}
	time.Sleep(time.Second)
	return found, nil
}

func TestBatches(t *testing.T) {
	const ms = time.Millisecond
	const urgent, config, audit = openapi.PriorityUrgent, openapi.PriorityConfig, openapi.PriorityAudit
	for name, c := range map[string]struct{ asks, want []call }{
		"callers within the window merge, and equal keys share": {
			[]call{{0, config, []int{1, 1, 1, 1}}, {50 * ms, config, []int{-2}}},
			[]call{{100 * ms, config, []int{-2, 1}}}},
		"a full batch waits for nothing": {
			[]call{{0, config, []int{1}}, {110 * ms, config, []int{2, 3, 4}}},
			[]call{{100 * ms, config, []int{1}}, {110 * ms, config, []int{2, 3, 4}}}},
		"callers merge while a call runs, and do not get its result": {
			[]call{{0, config, []int{1}}, {200 * ms, config, []int{1}}, {900 * ms, audit, []int{2}}},
			[]call{{100 * ms, config, []int{1}}, {1100 * ms, config, []int{1, 2}}}},
		"an urgent caller does not wait for an audit, and lends its priority": {
			[]call{{0, audit, []int{1}}, {200 * ms, audit, []int{2}}, {400 * ms, urgent, []int{3}}},
			[]call{{100 * ms, audit, []int{1}}, {400 * ms, urgent, []int{2, 3}}}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cloud := &cloud{start: time.Now()}
				b := New(Options{MaxSize: 3, Window: 100 * ms}, cloud.lookup)
				var callers sync.WaitGroup
				for _, ask := range c.asks {
					for _, key := range ask.Keys {
						callers.Go(func() {
							time.Sleep(ask.At)
							asked := time.Now()
							read, found, err := b.Get(openapi.WithPriority(t.Context(), ask.Priority), key)
							if err != nil || found != (key >= 0) || found && read.Before(asked) {
								t.Errorf("key %d, asked at %v: read at %v, found %v, %v", key, asked, read, found, err)
							}
						})
					}
				}
				callers.Wait()
				if diff := cmp.Diff(c.want, cloud.calls); diff != "" {
					t.Error(diff)
				}
			})
		})
	}
}

func TestCallIsCancelledOnlyWhenAllMembersLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, ended := time.Now(), make(chan time.Duration)
		b := New(Options{Window: time.Second}, func(ctx context.Context, keys []int) (map[int]int, error) {
			if len(keys) != 2 {
				t.Errorf("keys = %v; want those of the two callers that outlast the window", keys)
			}
			<-ctx.Done()
			ended <- time.Since(start)
			return nil, ctx.Err()
		})
		for key, patience := range []time.Duration{time.Millisecond, 2 * time.Second, 5 * time.Second} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if _, _, err := b.Get(ctx, key); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != patience {
					t.Errorf("caller %d: %v after %v", key, err, time.Since(start))
				}
			}()
		}
		if got := <-ended; got != 5*time.Second {
			t.Errorf("the call ended after %v, want 5s", got)
		}
		synctest.Wait()
	})
}

func TestErrorReachesTheCaller(t *testing.T) {
	failure := errors.New("refused")
	b := New(Options{}, func(context.Context, []int) (map[int]int, error) { return map[int]int{1: 1}, failure })
	if _, found, err := b.Get(t.Context(), 1); found || !errors.Is(err, failure) {
		t.Errorf("Get = %v, %v", found, err)
	}
}
