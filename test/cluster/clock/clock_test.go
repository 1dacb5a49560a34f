package clock

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// unmeasured returns a Clock that moves only when the test calls advance.
func unmeasured() *Clock { return &Clock{reading: time.Now(), measured: time.Now()} }

func TestStallsAreLeftOut(t *testing.T) {
	for name, test := range map[string]struct{ passed, stall, want time.Duration }{
		"an idle machine":             {interval, 0, interval},
		"a busy machine":              {interval, interval / 4, interval * 3 / 4},
		"a paused machine":            {time.Minute, 0, interval},
		"a stall that made it late":   {2 * interval, interval, interval},
		"a machine that never yields": {interval, time.Minute, leastProgress},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := unmeasured()
			start := c.Now()
			time.Sleep(test.passed)
			c.advance(test.stall)
			if got := c.Since(start); got != test.want {
				t.Errorf("%s: %s passed, want %s", name, got, test.want)
			}
			if got := c.Stalled(); got != test.passed-test.want {
				t.Errorf("%s: %s was left out, want %s", name, got, test.passed-test.want)
			}
		})
	}
}

func TestTimeoutOutlastsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := unmeasured()
		ctx, cancel := c.WithTimeout(t.Context(), 2*interval)
		defer cancel()
		time.Sleep(time.Minute)
		c.advance(0)
		synctest.Wait()
		if ctx.Err() != nil {
			t.Fatal("the pause used up the time")
		}
		time.Sleep(2 * interval)
		synctest.Wait()
		if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
			t.Errorf("after the time was up, the cause is %v", cause)
		}
	})
}

func TestThreadsThatWaitSideBySideCountOnce(t *testing.T) {
	before := waits{"1": 10, "2": 10, "ended": 10}
	after := waits{"1": 13, "2": 15, "new": 100}
	if got := after.longestSince(before); got != 5 {
		t.Errorf("the stall is %d, want 5", got)
	}
}

func TestWaitsAreReadFromTheKernel(t *testing.T) {
	_, err := os.Stat("/proc/self/schedstat")
	if err != nil {
		t.Skip("this kernel keeps no account of waits, so a Clock leaves out only the pauses of its own process")
	}
	if len(readWaits([]int{os.Getpid()})) == 0 {
		t.Error("found no thread of this process")
	}
}
