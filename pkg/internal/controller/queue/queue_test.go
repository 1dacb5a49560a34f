package queue

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// queueTest is a queue that is being served, and the starts of its jobs.
type queueTest struct {
	*Queue
	t    *testing.T
	stop func()

	logMu  sync.Mutex
	starts []string
	times  []time.Duration
}

func withQueue(t *testing.T, run func(context.Context, Job) Verdict, test func(*queueTest)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		q, began := &queueTest{t: t}, time.Now()
		q.Queue = New(Options{Serves: serves, Rank: rankByName, Run: func(ctx context.Context, j Job) Verdict {
			q.logMu.Lock()
			q.starts = append(q.starts, fmt.Sprint(j.Name.Name, " ", []string{"backends", "full"}[j.Scope], " ", openapi.PriorityOf(ctx)))
			q.times = append(q.times, time.Since(began))
			q.logMu.Unlock()
			return run(ctx, j)
		}, Backoff: time.Second, Depth: prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "depth"}, []string{"priority"})})
		ctx, cancel := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { q.Serve(ctx) })
		q.stop = func() { cancel(); serving.Wait() }
		defer q.stop()
		test(q)
	})
}

func (q *queueTest) ask(name string, scope Scope, priority openapi.Priority) {
	q.Urge(cache.ObjectName{Name: name}, scope, priority)
	synctest.Wait()
}

// after lets time pass, and returns the jobs that have started so far.
func (q *queueTest) after(d time.Duration) ([]string, []time.Duration) {
	time.Sleep(d)
	synctest.Wait()
	q.logMu.Lock()
	defer q.logMu.Unlock()
	return slices.Clone(q.starts), slices.Clone(q.times)
}

func (q *queueTest) expectAfter(d time.Duration, want ...string) {
	q.t.Helper()
	if got, _ := q.after(d); !slices.Equal(got, want) {
		q.t.Fatalf("started %q, want %q", got, want)
	}
}

func (q *queueTest) expectWait(times []time.Duration, run, seconds int) {
	q.t.Helper()
	if wait, least := times[run]-times[run-1], time.Duration(seconds)*time.Second; wait < least || wait > least*12/10 {
		q.t.Errorf("the wait before run %d was %s, want %s and up to a fifth more", run, wait, least)
	}
}

func (q *queueTest) depthOf(priority openapi.Priority) float64 {
	return testutil.ToFloat64(q.options.Depth.WithLabelValues(priority.String()))
}

// work takes a time, and fails if it is interrupted.
func work(ctx context.Context, d time.Duration) Verdict {
	select {
	case <-time.After(d):
		return Verdict{}
	case <-ctx.Done():
		return Verdict{Failed: true}
	}
}

func oneSecond(ctx context.Context, _ Job) Verdict { return work(ctx, time.Second) }

func TestQueueMergesWhatArrivesDuringAJob(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		q.ask("a", Members, openapi.PriorityUrgent)
		for _, priority := range []openapi.Priority{openapi.PriorityNodeAddition, openapi.PriorityUrgent, openapi.PriorityNodeRemoval} {
			q.ask("a", Members, priority)
		}
		q.ask("b", Full, openapi.PriorityConfig)
		q.expectAfter(0, "a backends urgent", "b full config")
		if urgent, config := q.depthOf(openapi.PriorityUrgent), q.depthOf(openapi.PriorityConfig); urgent != 2 || config != 1 {
			q.t.Errorf("the depths are %v urgent and %v config, want 2 and 1", urgent, config)
		}
		q.expectAfter(time.Hour, "a backends urgent", "b full config", "a backends urgent")
		if idle, retrying := q.Idle(); !idle || retrying || q.depthOf(openapi.PriorityUrgent)+q.depthOf(openapi.PriorityNodeAddition) != 0 {
			q.t.Error("the queue is not empty")
		}
	})
}

func TestQueueInterruptsLessUrgentWorkAndResumesIt(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		q.ask("a", Members, openapi.PriorityNodeAddition)
		q.ask("a", Members, openapi.PriorityUrgent)
		q.expectAfter(0, "a backends node_addition", "a backends urgent")
		q.after(time.Hour)
		q.ask("a", Full, openapi.PriorityAudit)
		q.ask("a", Full, openapi.PriorityConfig)
		q.Restart(cache.ObjectName{Name: "a"})
		q.expectAfter(time.Hour, "a backends node_addition", "a backends urgent", "a full audit", "a full config", "a full config")
	})
}

func TestMembersChangeBesideAFullJobWithoutInterruptingIt(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		q.ask("a", Full, openapi.PriorityConfig)
		q.ask("a", Members, openapi.PriorityUrgent)
		q.expectAfter(0, "a full config", "a backends urgent")
		q.expectAfter(time.Hour, "a full config", "a backends urgent")
	})
}

func TestJobsTakeTurnsUntilTheObjectServes(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		q.ask("new", Members, openapi.PriorityUrgent)
		q.ask("new", Full, openapi.PriorityConfig)
		q.ask("new", Members, openapi.PriorityUrgent)
		q.expectAfter(time.Second-1, "new backends urgent")
		q.expectAfter(time.Second, "new backends urgent", "new full config")
		q.expectAfter(time.Hour, "new backends urgent", "new full config", "new backends urgent")
	})
}

func TestJobOfMembersLetsTheNextStartOnceItShares(t *testing.T) {
	withQueue(t, func(ctx context.Context, j Job) Verdict {
		time.Sleep(time.Second)
		j.Share()
		return work(ctx, time.Minute)
	}, func(q *queueTest) {
		q.ask("a", Members, openapi.PriorityUrgent)
		q.ask("a", Members, openapi.PriorityUrgent)
		q.expectAfter(time.Second-1, "a backends urgent")
		q.expectAfter(1, "a backends urgent", "a backends urgent")
		q.after(time.Hour)
	})
}

func TestIsolatedJobRunsAlone(t *testing.T) {
	var isolate func(cache.ObjectName)
	var running atomic.Int32
	withQueue(t, func(ctx context.Context, j Job) Verdict {
		if j.Scope == Members {
			running.Add(1)
			defer running.Add(-1)
			return work(ctx, time.Minute)
		}
		isolate(j.Name)
		time.Sleep(time.Second)
		if running.Load() > 0 {
			t.Error("a job of members runs beside an isolated one")
		}
		return Verdict{}
	}, func(q *queueTest) {
		isolate = q.Isolate
		q.ask("a", Members, openapi.PriorityUrgent)
		q.ask("a", Full, openapi.PriorityConfig)
		q.expectAfter(time.Second-1, "a backends urgent", "a full config")
		q.expectAfter(1, "a backends urgent", "a full config", "a backends urgent")
	})
}

func TestQueueStarvesNeitherSideOfAChurningService(t *testing.T) {
	// The full sync needs 3 s before each of its 10 writes, and pods change faster than either job runs.
	for _, backendsTake := range []time.Duration{10 * time.Millisecond, time.Second} {
		left := 10
		withQueue(t, func(ctx context.Context, j Job) Verdict {
			if j.Scope == Members {
				return work(ctx, backendsTake)
			}
			for ; left > 0; left-- {
				if work(ctx, 3*time.Second).Failed {
					return Verdict{Failed: true}
				}
			}
			return Verdict{}
		}, func(q *queueTest) {
			q.ask("a", Full, openapi.PriorityConfig)
			for range 2000 {
				q.ask("a", Members, openapi.PriorityUrgent)
				time.Sleep(100 * time.Millisecond)
			}
			_, times := q.after(0)
			q.stop()
			if left > 0 {
				q.t.Errorf("%d writes of the full sync are left", left)
			}
			for i := 1; i < len(times); i++ {
				if gap := times[i] - times[i-1]; gap > 5*time.Second {
					q.t.Fatalf("a job kept the pods waiting for %s", gap)
				}
			}
		})
	}
}

func TestQueueBacksOffUpToALimitAndStartsOverAfterSuccess(t *testing.T) {
	runs := 0
	withQueue(t, func(context.Context, Job) Verdict {
		runs++
		return Verdict{Failed: runs <= 12 || runs == 14}
	}, func(q *queueTest) {
		q.ask("a", Full, openapi.PriorityConfig)
		if _, retrying := q.Idle(); !retrying {
			q.t.Error("no retry is set")
		}
		q.after(time.Hour)
		q.ask("a", Full, openapi.PriorityConfig)
		_, times := q.after(time.Hour)
		if len(times) != 15 {
			q.t.Fatalf("%d runs, want 15", len(times))
		}
		for i, seconds := range map[int]int{1: 1, 2: 2, 3: 4, 9: 256, 10: 300, 12: 300, 14: 1} {
			q.expectWait(times, i, seconds)
		}
	})
}

func TestQueueBacksOffForEachObstacleAlone(t *testing.T) {
	add, remove, both := []string{"add"}, []string{"remove"}, []string{"add", "remove"}
	for name, test := range map[string]struct {
		obstacles [][]string
		seconds   []int
	}{
		"the sync gets further":   {[][]string{add, add, add, remove, remove}, []int{1, 2, 4, 1, 2}},
		"a new one joins the old": {[][]string{add, add, both, both, add}, []int{1, 2, 1, 2, 16}},
		"two take turns":          {[][]string{add, remove, add, remove, add, remove}, []int{1, 1, 2, 2, 4, 4}},
		"the cloud is read again": {[][]string{nil, nil, nil, add}, []int{1, 2, 4, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			runs := 0
			withQueue(t, func(context.Context, Job) Verdict {
				runs++
				if runs > len(test.obstacles) {
					return Verdict{}
				}
				return Verdict{Failed: true, Obstacles: test.obstacles[runs-1]}
			}, func(q *queueTest) {
				q.ask("a", Full, openapi.PriorityConfig)
				_, times := q.after(time.Hour)
				for i, seconds := range test.seconds {
					q.expectWait(times, i+1, seconds)
				}
			})
		})
	}
}

func TestQueueRetriesAtTheAskedTimeUnlessAJobComesFirst(t *testing.T) {
	withQueue(t, func(_ context.Context, j Job) Verdict {
		if j.Scope == Members {
			return Verdict{After: time.Minute}
		}
		return Verdict{}
	}, func(q *queueTest) {
		q.ask("a", Members, openapi.PriorityUrgent)
		q.expectAfter(time.Minute-1, "a backends urgent")
		q.expectAfter(1, "a backends urgent", "a backends urgent")
		q.ask("a", Full, openapi.PriorityConfig)
		q.expectAfter(time.Hour, "a backends urgent", "a backends urgent", "a full config")
	})
}

func TestQueueBoundsAuditsButNoOtherWork(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		for i := range maxAudits + 1 {
			q.ask(strconv.Itoa(i), Full, openapi.PriorityAudit)
		}
		waiting := strconv.Itoa(maxAudits)
		q.ask(waiting, Members, openapi.PriorityUrgent)
		if starts, _ := q.after(0); len(starts) != maxAudits+1 || starts[maxAudits] != waiting+" backends urgent" {
			q.t.Fatalf("%d jobs started, and last %q", len(starts), starts[len(starts)-1])
		}
		if starts, _ := q.after(time.Hour); starts[len(starts)-1] != waiting+" full audit" {
			q.t.Errorf("the last job was %q, want the audit that waited", starts[len(starts)-1])
		}
	})
}

func TestQueueStartsNothingOnceStopped(t *testing.T) {
	withQueue(t, oneSecond, func(q *queueTest) {
		q.ask("a", Members, openapi.PriorityUrgent)
		q.ask("a", Full, openapi.PriorityConfig)
		q.ask("a", Members, openapi.PriorityUrgent)
		q.stop()
		q.ask("b", Full, openapi.PriorityConfig)
		q.expectAfter(time.Hour, "a backends urgent", "a full config")
	})
}

func serves(name cache.ObjectName) bool { return name.Name != "new" }

// rankByName ranks the objects that are named by a number.
func rankByName(name cache.ObjectName) openapi.Rank {
	number, _ := strconv.Atoi(name.Name)
	return openapi.Rank(number)
}
