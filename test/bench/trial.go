package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// patience limits each wait.
const patience = 11 * time.Minute

// trial is one run of a scenario by one contender.
type trial struct {
	*bench
	*world.World
	scenario  scenario
	contender contender
	run       int
	// sleeps says that the controller mostly waits, so that others may work meanwhile. working is set during its turn.
	sleeps, working bool
	// config changes the cloud config.
	config map[string]any

	services corelisters.ServiceNamespaceLister
	nodes    corelisters.NodeLister
	machines []machine
	pods     int
	// balancers maps addresses to ids.
	balancers map[string]string
}

func (t *trial) perform(w *world.World) {
	t.World, t.balancers = w, map[string]string{}
	factory := informers.NewSharedInformerFactory(w.Client, 0)
	t.services, t.nodes = factory.Core().V1().Services().Lister().Services(namespace), factory.Core().V1().Nodes().Lister()
	stop := make(chan struct{})
	factory.Start(stop)
	defer factory.Shutdown()
	defer close(stop)
	factory.WaitForCacheSync(w.Context().Done())
	t.scenario.play(t)
}

// start launches the contender. From here on, a trial that sleeps leaves the machine to others.
func (t *trial) start(flags ...string) {
	options := t.contender.options()
	options.Flags, options.Config = append(options.Flags, flags...), t.config
	if t.LaunchController(options); t.sleeps {
		t.giveWay()
	}
}

// startAndLead also waits until the controller has its lease and its caches.
func (t *trial) startAndLead() {
	t.start()
	t.Eventually("a leader", func() error {
		if t.LeaseHolder() == "" {
			return fmt.Errorf("nobody holds the lease: %s", t.Controller.Tail(3))
		}
		return nil
	})
	t.Settle(2 * time.Second)
}

// window is the span of one row, from its first cause until no more calls come.
type window struct {
	*trial
	began time.Time
	load  float64
	figures
}

// begin forgets the calls so far, and fills the cloud's rate buckets.
func (t *trial) begin() *window {
	var rates float64
	t.Cloud.Configure(func(o *sim.Options) { rates, o.RateLimits = o.RateLimits, 0 })
	t.Cloud.Configure(func(o *sim.Options) { o.RateLimits = rates })
	t.Cloud.ResetCalls()
	return &window{trial: t, began: time.Now(), load: loadAverage(), figures: figures{}}
}

// goal is a state to wait for. Its check may remember what it has seen.
type goal struct {
	what    string
	check   func() error
	reached time.Time
}

// await notes when each goal is reached. It looks often enough for an error of about 1%, or 2 ms.
func (t *trial) await(goals ...*goal) {
	began := time.Now()
	if t.working {
		defer t.takeTurn()
	}
	for reported := began; ; {
		looked := time.Now()
		var open error
		for _, g := range goals {
			if !g.reached.IsZero() {
				continue
			}
			if err := g.check(); err != nil {
				open = fmt.Errorf("%s: %w", g.what, err)
			} else {
				g.reached = time.Now()
			}
		}
		switch {
		case open == nil:
			return
		case t.Controller.State() != nil:
			t.Must(fmt.Errorf("the controller ended (%s) while waiting for %w", t.Controller.State(), open))
		case time.Since(began) > patience:
			t.Must(fmt.Errorf("gave up waiting for %w", open))
		case time.Since(reported) > time.Minute:
			reported = time.Now()
			t.progress("waiting for %v", open)
			if t.contender != ours { // By now it sleeps between retries, and must not hold up the others.
				t.giveWay()
			}
		}
		t.Must(t.Context().Err())
		time.Sleep(max(2*time.Millisecond, time.Since(began)/100, min(5*time.Since(looked), time.Second)))
	}
}

// took is the time from the window's start until the last of the goals.
func (w *window) took(goals ...*goal) float64 {
	return slices.MaxFunc(goals, func(a, b *goal) int { return a.reached.Compare(b.reached) }).reached.Sub(w.began).Seconds()
}

// reach waits for goals, and takes their time as the row's.
func (w *window) reach(goals ...*goal) *window {
	w.await(goals...)
	w.figures[seconds] = w.took(goals...)
	return w
}

// settle waits until the calls have stopped, so that work which was merely postponed counts too.
func (t *trial) settle() {
	brief := min(time.Second, t.quiet)
	t.Settle(brief)
	before := t.Cloud.Count()
	t.aside(func() {
		if t.Settle(t.quiet - brief); t.Cloud.Count() != before {
			t.Settle(brief)
		}
	})
}

// finish counts the calls once they have stopped, and records the row.
func (w *window) finish(row row) {
	w.settle()
	w.count(row)
}

func (w *window) count(row row) {
	f, detail := w.figures, map[string]int{}
	for _, name := range []figure{reads, writes, throttled, kubeReads, kubeWrites, serviceWrites} {
		f[name] = 0
	}
	log := w.Cloud.Calls()
	for _, call := range log {
		detail[strings.TrimSpace(call.Product+" "+call.Action+" "+call.Code)]++
		if call.Write {
			f[writes]++
		} else {
			f[reads]++
		}
		if call.Throttled {
			f[throttled]++
		}
	}
	f[calls], f[throttledShare] = float64(len(log)), percentThrottled(log)

	requests, err := w.Cluster.Requests()
	w.Must(err)
	for _, r := range requests {
		// The lease and open watches go on whatever happens.
		if r.Time.Before(w.began) || r.Resource == "leases" || r.Verb == "watch" {
			continue
		}
		if detail["kubernetes "+r.Verb+" "+r.Resource]++; !r.IsWrite() {
			f[kubeReads]++
		} else if f[kubeWrites]++; strings.HasPrefix(r.Resource, "services") {
			f[serviceWrites]++
		}
	}
	w.record(sample{Row: row, Load: w.load, Figures: f, Calls: detail})
}

func percentThrottled(log []sim.Call) float64 {
	refused := 0
	for _, call := range log {
		if call.Throttled {
			refused++
		}
	}
	return 100 * float64(refused) / float64(max(1, len(log)))
}

// callTimes gives the arrival of the first and the last call.
func (w *window) callTimes() (first, last time.Time) {
	log := w.Cloud.Calls()
	byTime := func(a, b sim.Call) int { return a.Time.Compare(b.Time) }
	return slices.MinFunc(log, byTime).Time, slices.MaxFunc(log, byTime).Time
}

func (t *trial) record(s sample) {
	s.Contender = t.contender
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Figures)) {
		if value := s.Figures[name]; value != 0 {
			parts = append(parts, fmt.Sprintf("%s %s", name, number(value)))
		}
	}
	t.progress("%s: %s", s.Row, strings.Join(parts, ", "))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.results.Samples = append(t.results.Samples, s)
}
