package service

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
)

const (
	maxBackoff   = 5 * time.Minute
	maxDoublings = 20
)

// failures counts the failed syncs since the last good one, by the operation that failed. A sync that gets
// further is so retried soon, whatever held it up before. One that writes and fails in a circle still slows down.
type failures map[lb.Op]int

// backOff counts one more failed sync and returns the wait before the next. The newest obstacle sets it.
func (f *failures) backOff(first time.Duration, obstacles []lb.Op) time.Duration {
	if *f == nil {
		*f = failures{}
	}
	if len(obstacles) == 0 {
		obstacles = []lb.Op{""}
	}
	doublings := maxDoublings
	for _, op := range obstacles {
		doublings = min(doublings, (*f)[op])
		(*f)[op]++
	}
	return wait.Jitter(min(first<<doublings, maxBackoff), 0.2)
}

// obstaclesOf lists the operations that failed, each once.
func obstaclesOf(reports []*loadbalancer.Report) []lb.Op {
	ops := sets.New[lb.Op]()
	for _, report := range reports {
		if report.Result == nil {
			continue
		}
		for _, failure := range report.Result.Failures() {
			ops.Insert(failure.Op)
		}
	}
	return sets.List(ops)
}
