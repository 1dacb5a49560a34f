package openapi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

const (
	write Action = "slb:RemoveVServerGroupBackendServers"
	read  Action = "slb:DescribeLoadBalancers"
)

// testProducts have the documented rates of the actions that these tests call.
func testProducts() map[string]Product {
	return map[string]Product{
		"slb": {Name: "slb", Host: RegionalHosts("slb"), ReadRate: PerMinute(3000), WriteRate: PerMinute(90),
			Details: map[Action]Detail{"slb:CreateLoadBalancer": {Rate: PerMinute(60)}, "slb:AddTags": {Rate: PerMinute(180)}}},
		"nlb": {Name: "nlb", Host: RegionalHosts("nlb"), ReadRate: PerSecond(20), WriteRate: PerMinute(200),
			Details: map[Action]Detail{"nlb:CreateLoadBalancer": {Rate: PerMinute(100)}}},
	}
}

func testCredential() Credential {
	return Credential{AccessKeyID: "the-key-id", AccessKeySecret: "the-key-secret", SecurityToken: "the+token/1"}
}

func newClient(t *testing.T, options Options) *Client {
	t.Helper()
	options.Products = slices.Collect(maps.Values(testProducts()))
	options.Region = "cn-hangzhou"
	if options.Credentials == nil {
		options.Credentials = testCredential()
	}
	g, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// inBubble runs a test on a fake clock.
func inBubble(t *testing.T, name string, options Options, test func(*testing.T, *Client)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newClient(t, options)) }) })
}

func refusal(code string) error { return &Error{Code: code, Status: 400} }

func succeed(context.Context) error { return nil }

func taking(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error {
		time.Sleep(d)
		return ctx.Err()
	}
}

func TestRetries(t *testing.T) {
	lost, unreachable := &Error{Message: "EOF"}, &Error{Message: "refused", unsent: true}
	for name, c := range map[string]struct {
		call            Call
		answers         []error // the last one repeats
		sends           int
		failed, unknown bool
	}{
		"busy, then done":             {Call{Action: write}, []error{refusal("ServiceIsConfiguring"), nil}, 2, false, false},
		"busy for ever":               {Call{Action: write}, []error{refusal("SystemBusy")}, busyAttempts, true, false},
		"throttled for ever":          {Call{Action: write}, []error{refusal("Throttling.User")}, 3, true, false},
		"refused":                     {Call{Action: write}, []error{refusal("InvalidParameter")}, 1, true, false},
		"write with a lost reply":     {Call{Action: write}, []error{lost}, 1, true, true},
		"write with a server error":   {Call{Action: write}, []error{&Error{Code: "InternalError", Status: 500}}, 1, true, true},
		"write that never left":       {Call{Action: write}, []error{unreachable, nil}, 2, false, false},
		"idempotent write":            {Call{Action: write, Idempotent: true}, []error{lost, nil}, 2, false, false},
		"lost reply, then a refusal":  {Call{Action: write, Idempotent: true}, []error{lost, refusal("InvalidParameter")}, 2, true, true},
		"read that keeps getting cut": {Call{Action: read}, []error{lost}, failureAttempts, true, false},
	} {
		inBubble(t, name, Options{ThrottleAttempts: 3}, func(t *testing.T, g *Client) {
			sends := 0
			err := g.Do(t.Context(), c.call, func(context.Context) error {
				sends++
				return c.answers[min(sends, len(c.answers))-1]
			})
			if sends != c.sends || (err != nil) != c.failed || OutcomeUnknown(err) != c.unknown || c.unknown && IsUserFault(err) {
				t.Errorf("%d sends, outcome unknown %v, error %v", sends, OutcomeUnknown(err), err)
			}
		})
	}
}

func TestCancellation(t *testing.T) {
	cancelledSoon := func(t *testing.T) context.Context {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(10*time.Millisecond, cancel)
		return ctx
	}
	endsAtOnce := func(t *testing.T, g *Client, call Call, send func(context.Context) error, unknown bool) {
		start := time.Now()
		err := g.Do(cancelledSoon(t), call, send)
		if !errors.Is(err, context.Canceled) || NotSent(err) == unknown || OutcomeUnknown(err) != unknown || time.Since(start) != 10*time.Millisecond {
			t.Errorf("after %v: %v (not sent %v, unknown %v)", time.Since(start), err, NotSent(err), OutcomeUnknown(err))
		}
	}
	inBubble(t, "waiting for budget", Options{FixedRates: FixedRates{"slb:*": {1, time.Minute}}}, func(t *testing.T, g *Client) {
		mustDo(t, g, Call{Action: write}, succeed)
		endsAtOnce(t, g, Call{Action: write}, succeed, false)
	})
	inBubble(t, "waiting for the lock", Options{}, func(t *testing.T, g *Client) {
		call := Call{Action: write, Resource: "lb-1"}
		go mustDo(t, g, call, taking(time.Second))
		synctest.Wait()
		endsAtOnce(t, g, call, succeed, false)
		mustDo(t, g, call, succeed)
		if len(g.locks.taken) != 0 {
			t.Errorf("locks left behind: %v", g.locks.taken)
		}
	})
	inBubble(t, "backing off after a lost reply", Options{}, func(t *testing.T, g *Client) {
		endsAtOnce(t, g, Call{Action: write, Idempotent: true}, func(context.Context) error { return errors.New("EOF") }, true)
	})
	inBubble(t, "a request on the wire and its job finish", Options{}, func(t *testing.T, g *Client) {
		if err := g.Do(cancelledSoon(t), Call{Action: write, Settle: taking(time.Second)}, taking(time.Second)); err != nil {
			t.Error(err)
		}
	})
}

func mustDo(t *testing.T, g *Client, call Call, send func(context.Context) error) {
	t.Helper()
	if err := g.Do(t.Context(), call, send); err != nil {
		t.Error(err)
	}
}

func TestResourceLock(t *testing.T) {
	inBubble(t, "held through the job, and given to the most urgent", Options{}, func(t *testing.T, g *Client) {
		var order []string
		var callers sync.WaitGroup
		for _, p := range []Priority{PriorityAudit, PriorityConfig, PriorityNodeAddition, PriorityUrgent} {
			callers.Go(func() {
				note := func(context.Context) error { order = append(order, p.String()); return nil }
				settle := func(ctx context.Context) error { time.Sleep(time.Minute); return note(ctx) }
				if err := g.Do(WithPriority(t.Context(), p), Call{Action: write, Resource: "lb-1", Settle: settle}, note); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		start := time.Now()
		mustDo(t, g, Call{Action: write, Resource: "lb-2"}, succeed)
		if time.Since(start) != 0 {
			t.Error("another resource had to wait")
		}
		callers.Wait()
		if want := []string{"audit", "audit", "urgent", "urgent", "node_addition", "node_addition", "config", "config"}; !slices.Equal(order, want) {
			t.Errorf("order = %v, want %v", order, want)
		}
	})
	inBubble(t, "not held while waiting for budget or backing off", Options{FixedRates: FixedRates{string(write): {1, time.Minute}}}, func(t *testing.T, g *Client) {
		var callers sync.WaitGroup
		callers.Go(func() {
			if err := g.Do(t.Context(), Call{Action: write, Resource: "lb-1"}, func(context.Context) error { return refusal("SystemBusy") }); !IsRetryable(err) {
				t.Errorf("err = %v", err)
			}
		})
		for range 2 {
			time.Sleep(100 * time.Millisecond)
			start := time.Now()
			mustDo(t, g, Call{Action: "slb:AddTags", Resource: "lb-1"}, succeed)
			if waited := time.Since(start); waited != 0 {
				t.Errorf("waited %v", waited)
			}
			time.Sleep(time.Second)
		}
		callers.Wait()
	})
}

func TestFailedSettleIsNotRetriedAndLeavesTheOutcomeUnknown(t *testing.T) {
	g, sends, jobFailed := newClient(t, Options{}), 0, errors.New("job failed")
	err := g.Do(t.Context(), Call{Action: write, Idempotent: true, Settle: func(context.Context) error { return jobFailed }},
		func(context.Context) error { sends++; return nil })
	if sends != 1 || !OutcomeUnknown(fmt.Errorf("wrapped: %w", err)) || !errors.Is(err, jobFailed) {
		t.Errorf("%d sends: %v", sends, err)
	}
}

func TestRefusedWrites(t *testing.T) {
	onlyReads := func(t *testing.T, g *Client, want error) {
		err := g.Do(t.Context(), Call{Action: write}, func(context.Context) error { t.Error("the write was sent"); return nil })
		if !errors.Is(err, want) || !NotSent(err) || IsRetryable(err) {
			t.Errorf("err = %v, want %v", err, want)
		}
		mustDo(t, g, Call{Action: read}, succeed)
	}
	inBubble(t, "read-only", Options{ReadOnly: true}, func(t *testing.T, g *Client) { onlyReads(t, g, ErrReadOnly) })
	inBubble(t, "lease ran out", Options{}, func(t *testing.T, g *Client) {
		g.AllowWritesUntil(time.Now().Add(time.Second))
		mustDo(t, g, Call{Action: write}, taking(time.Second))
		onlyReads(t, g, ErrNotLeader)
	})
}

func TestClose(t *testing.T) {
	inBubble(t, "waits for the wire only", Options{}, func(t *testing.T, g *Client) {
		call := Call{Action: write, Resource: "lb-1"}
		refused := func() {
			if err := g.Do(t.Context(), call, succeed); !errors.Is(err, ErrClosed) || !errors.Is(err, context.Canceled) {
				t.Errorf("err = %v", err)
			}
		}
		go mustDo(t, g, call, taking(3*time.Second))
		synctest.Wait()
		go refused()
		synctest.Wait()

		start := time.Now()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := g.Close(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Close with a request on the wire = %v", err)
		}
		refused()
		if err := g.Close(t.Context()); err != nil || time.Since(start) != 3*time.Second {
			t.Errorf("Close = %v after %v", err, time.Since(start))
		}
	})
}

type rotatingSource struct{ rejections atomic.Int32 }

func (*rotatingSource) Credential(context.Context) (Credential, error) { return testCredential(), nil }
func (s *rotatingSource) Rejected(time.Time)                           { s.rejections.Add(1) }

func TestRejectedCredential(t *testing.T) {
	source := &rotatingSource{}
	inBubble(t, "is refreshed, and unhealthy while that does not help", Options{Credentials: source}, func(t *testing.T, g *Client) {
		acceptedAfter := func(rejections int32) func(context.Context) error {
			return func(context.Context) error {
				if source.rejections.Load() < rejections {
					return refusal("InvalidSecurityToken.Expired")
				}
				return nil
			}
		}
		mustDo(t, g, Call{Action: write}, acceptedAfter(1))
		if err := g.Do(t.Context(), Call{Action: write}, acceptedAfter(100)); !IsAuthentication(err) || !IsAuthentication(g.Health()) {
			t.Errorf("err = %v, health = %v", err, g.Health())
		}
		mustDo(t, g, Call{Action: read}, succeed)
		if err := g.Health(); err != nil {
			t.Errorf("health after a success = %v", err)
		}
	})
}
