package queue

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// MaxBackoff is the longest wait after a failure.
const MaxBackoff = 5 * time.Minute

// backoffJitter is the part by which a wait may be longer.
const backoffJitter = 0.2

// Doubling returns waits that double from the first up to the longest.
func Doubling(first, longest time.Duration) *wait.Backoff {
	return &wait.Backoff{Duration: first, Factor: 2, Cap: longest, Steps: math.MaxInt}
}

// failures has a backoff for each obstacle since the last good job. A job that gets further
// is so retried soon, whatever held it up before. One that writes and fails in a circle still slows down.
type failures map[string]*wait.Backoff

// backOff counts one more failed job and returns the wait before the next. The newest obstacle sets it.
func (f failures) backOff(first time.Duration, obstacles []string) time.Duration {
	if len(obstacles) == 0 {
		obstacles = []string{""}
	}
	delay := MaxBackoff
	for _, obstacle := range obstacles {
		if f[obstacle] == nil {
			f[obstacle] = Doubling(first, MaxBackoff)
		}
		delay = min(delay, f[obstacle].Step())
	}
	return wait.Jitter(delay, backoffJitter)
}
