package openapi

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
)

// limitedCloud throttles each action with a bucket of one window's calls, at a multiple of the documented rate.
type limitedCloud struct {
	factor float64

	mu        sync.Mutex
	random    *rand.Rand
	buckets   map[Action]*rate.Limiter
	throttled []bool // by call, in order
}

func newLimitedCloud(factor float64) *limitedCloud {
	return &limitedCloud{factor: factor, random: rand.New(rand.NewPCG(1, 2)), buckets: map[Action]*rate.Limiter{}}
}

func (c *limitedCloud) send(action Action) func(context.Context) error {
	return func(context.Context) error {
		c.mu.Lock()
		way := time.Duration(10+c.random.IntN(80)) * time.Millisecond
		c.mu.Unlock()
		time.Sleep(way)
		defer time.Sleep(way)

		c.mu.Lock()
		defer c.mu.Unlock()
		if c.buckets[action] == nil {
			limit := testProducts()[action.Product()].Rate(action)
			c.buckets[action] = rate.NewLimiter(rate.Limit(limit.callsPerSecond()*c.factor), int(float64(limit.Calls)*c.factor))
		}
		allowed := c.buckets[action].Allow()
		c.throttled = append(c.throttled, !allowed)
		if !allowed {
			return refusal("Throttling.User")
		}
		return nil
	}
}

func share(throttled []bool) float64 {
	n := 0
	for _, was := range throttled {
		if was {
			n++
		}
	}
	return float64(n) / float64(len(throttled))
}

// burst makes the calls of 50 CLB and 50 NLB Services with two ports each, all at once.
func burst(t *testing.T, g *Client, cloud *limitedCloud) time.Duration {
	clb := []Action{"slb:CreateVServerGroup", "slb:CreateLoadBalancerTCPListener", "slb:StartLoadBalancerListener"}
	nlb := []Action{"nlb:CreateServerGroup", "nlb:ListAsynJobs", "nlb:AddServersToServerGroup", "nlb:ListAsynJobs", "nlb:CreateListener", "nlb:ListAsynJobs"}
	start := time.Now()
	var services sync.WaitGroup
	for range 50 {
		for _, sequence := range [][]Action{
			append(append([]Action{"slb:DescribeLoadBalancers", "slb:CreateLoadBalancer"}, clb...), clb...),
			append(append([]Action{"nlb:ListLoadBalancers", "nlb:CreateLoadBalancer"}, nlb...), nlb...),
		} {
			services.Go(func() {
				for _, action := range sequence {
					mustDo(t, g, Call{Action: action}, cloud.send(action))
				}
			})
		}
	}
	services.Wait()
	return time.Since(start)
}

// backlog makes n calls of one action, 20 at a time.
func backlog(t *testing.T, g *Client, cloud *limitedCloud, n int) time.Duration {
	start := time.Now()
	var workers sync.WaitGroup
	for range 20 {
		workers.Go(func() {
			for range n / 20 {
				mustDo(t, g, Call{Action: write}, cloud.send(write))
			}
		})
	}
	workers.Wait()
	return time.Since(start)
}

func TestBudgetFollowsTheCloud(t *testing.T) {
	hundredServices := func(t *testing.T, g *Client, c *limitedCloud) time.Duration { return burst(t, g, c) }
	longBacklog := func(t *testing.T, g *Client, c *limitedCloud) time.Duration { return backlog(t, g, c, 2000) }
	// The longest times are on the fake clock, so they are a property of the algorithm and not of the machine.
	for name, c := range map[string]struct {
		load           func(*testing.T, *Client, *limitedCloud) time.Duration
		factor         float64
		fixed          FixedRates
		all, lastThird float64
		longest        time.Duration
	}{
		"100 Services at the documented rates": {hundredServices, 1, nil, 0.02, 0.02, 30 * time.Second},
		"100 Services at a fifth":              {hundredServices, 0.2, nil, 0.25, 0.05, 8 * time.Minute},
		"100 Services at a fifth, announced": {hundredServices, 0.2, FixedRates{
			"slb:write": {18, time.Minute}, "slb:CreateLoadBalancer": {12, time.Minute},
			"nlb:write": {40, time.Minute}, "nlb:CreateLoadBalancer": {20, time.Minute}, "nlb:read": {4, time.Second},
		}, 0.001, 0.001, 6 * time.Minute},
		"backlog at the documented rate": {longBacklog, 1, nil, 0.02, 0.02, 23 * time.Minute}, // 21 at best
		"backlog at a fifth":             {longBacklog, 0.2, nil, 0.05, 0.05, 130 * time.Minute},
		"backlog at three times":         {longBacklog, 3, nil, 0.02, 0.02, 12 * time.Minute},
	} {
		inBubble(t, name, Options{FixedRates: c.fixed}, func(t *testing.T, g *Client) {
			cloud := newLimitedCloud(c.factor)
			took := c.load(t, g, cloud)
			all, lastThird := share(cloud.throttled), share(cloud.throttled[len(cloud.throttled)*2/3:])
			t.Logf("%d calls in %v; %.2f%% throttled, %.2f%% in the last third", len(cloud.throttled), took.Round(time.Second), 100*all, 100*lastThird)
			if all >= c.all || lastThird >= c.lastThird || took > c.longest {
				t.Errorf("want under %v, under %v in the last third, within %v", c.all, c.lastThird, c.longest)
			}
		})
	}
}

func TestOneEpisodeHalvesTheRateOnceAndItRecovers(t *testing.T) {
	inBubble(t, "twenty refusals at once", Options{ThrottleAttempts: 1}, func(t *testing.T, g *Client) {
		var callers sync.WaitGroup
		for range 20 {
			callers.Go(func() {
				err := g.Do(t.Context(), Call{Action: write}, func(context.Context) error { time.Sleep(time.Second); return refusal("Throttling") })
				if !IsThrottled(err) {
					t.Errorf("err = %v", err)
				}
			})
		}
		callers.Wait()
		if got := g.budgets[write].currentRate(); got != 0.75 {
			t.Errorf("rate = %v, want half of 1.5", got)
		}
		time.Sleep(time.Hour)
		mustDo(t, g, Call{Action: write}, succeed)
		if got := g.budgets[write].currentRate(); got != 1.5 {
			t.Errorf("rate after an idle hour = %v, want the documented 1.5", got)
		}
	})
}

func TestPriorities(t *testing.T) {
	oneASecond := Options{FixedRates: FixedRates{"slb:*": {1, time.Second}}}
	// flood keeps n calls of a priority waiting until the test ends.
	flood := func(t *testing.T, g *Client, p Priority, n int) {
		for range n {
			go func() {
				for g.Do(WithPriority(t.Context(), p), Call{Action: write}, succeed) == nil {
					continue
				}
			}()
		}
	}
	waitOf := func(t *testing.T, g *Client, p Priority) time.Duration {
		start := time.Now()
		if err := g.Do(WithPriority(t.Context(), p), Call{Action: write}, succeed); err != nil {
			t.Error(err)
		}
		return time.Since(start)
	}
	inBubble(t, "a pod's removal is next behind a backlog that is minutes old", oneASecond, func(t *testing.T, g *Client) {
		flood(t, g, PriorityAudit, 300)
		flood(t, g, PriorityConfig, 300)
		time.Sleep(3 * time.Minute)
		for i := range 30 {
			time.Sleep(1500*time.Millisecond + time.Duration(i%7)*time.Second)
			if waited := waitOf(t, g, PriorityUrgent); waited > time.Second {
				t.Errorf("removal %d waited %v", i, waited)
			}
		}
	})
	for _, p := range []Priority{PriorityUrgent, PriorityConfig} {
		inBubble(t, "an audit does not starve under "+p.String(), oneASecond, func(t *testing.T, g *Client) {
			flood(t, g, p, 5)
			time.Sleep(time.Minute)
			if waited := waitOf(t, g, PriorityAudit); waited < agedAfter || waited > agedAfter+11*time.Second {
				t.Errorf("waited %v", waited)
			}
		})
	}
}

func TestParseRate(t *testing.T) {
	for text, want := range map[string]Rate{
		"90/m": {90, time.Minute}, "20 / s": {20, time.Second}, "30/10s": {30, 10 * time.Second},
		"90": {}, "0/s": {}, "-1/s": {}, "1/0s": {}, "1.5/s": {},
	} {
		if got, err := ParseRate(text); got != want || (err == nil) != (want != Rate{}) {
			t.Errorf("ParseRate(%q) = %v, %v", text, got, err)
		}
	}
}

func TestServedCallsRestoreTheBudgetAfterASpellOfThrottling(t *testing.T) {
	const waiting = 60
	// spell has calls throttled for half a minute, and then counts those that are sent in ten seconds.
	spell := func(t *testing.T, g *Client, afterwards func(context.Context) error) int {
		var sent atomic.Int32
		ends := time.Now().Add(30 * time.Second)
		send := func(ctx context.Context) error {
			time.Sleep(50 * time.Millisecond)
			if time.Now().Before(ends) {
				return refusal("Throttling.User")
			}
			sent.Add(1)
			return afterwards(ctx)
		}
		var calls sync.WaitGroup
		defer calls.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range waiting {
			calls.Go(func() { _ = g.Do(ctx, Call{Action: write}, send) }) // Those that still wait at the end are cancelled.
		}
		time.Sleep(40 * time.Second)
		return int(sent.Load())
	}
	inBubble(t, "the limit is as before", Options{}, func(t *testing.T, g *Client) {
		if sent, rate := spell(t, g, succeed), g.budgets[write].currentRate(); sent != waiting || rate != 1.5 {
			t.Errorf("%d of %d calls were sent, and the rate is %v", sent, waiting, rate)
		}
	})
	inBubble(t, "the cloud takes one call only", Options{}, func(t *testing.T, g *Client) {
		var served atomic.Bool
		sent := spell(t, g, func(context.Context) error {
			if served.Swap(true) {
				return refusal("Throttling.User")
			}
			return nil
		})
		if rate := g.budgets[write].currentRate(); sent > 3 || rate > 0.2 {
			t.Errorf("%d calls were sent, and the rate is %v", sent, rate)
		}
	})
	inBubble(t, "a fixed rate is not exceeded", Options{FixedRates: FixedRates{"slb:*": PerMinute(60)}}, func(t *testing.T, g *Client) {
		// The first attempts have spent the burst, so at most forty tokens have come since.
		if sent := spell(t, g, succeed); sent < 10 || sent > 40 {
			t.Errorf("%d calls were sent", sent)
		}
	})
}

func TestTurnThatIsNotUsedIsGivenBack(t *testing.T) {
	inBubble(t, "one call a minute", Options{FixedRates: FixedRates{"slb:*": PerMinute(1)}}, func(t *testing.T, g *Client) {
		call, began := Call{Action: write, Resource: "lb-1"}, time.Now()
		for _, used := range []bool{false, true} {
			ctx, release, err := g.Reserve(t.Context(), call)
			if err != nil {
				t.Fatal(err)
			}
			if used {
				if err := g.Do(ctx, call, succeed); err != nil {
					t.Fatal(err)
				}
			}
			release()
		}
		if waited := time.Since(began); waited > 0 {
			t.Errorf("one call waited %v", waited)
		}
		mustDo(t, g, call, succeed)
		if waited := time.Since(began); waited < time.Minute {
			t.Errorf("two calls took only %v", waited)
		}
	})
}
