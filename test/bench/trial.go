package main

import (
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// trial is one run of a scenario by one contender.
type trial struct {
	*bench
	*world.World
	scenario  scenario
	contender contender
	run       int
	turn      turn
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
	// A bug in one scenario must not end the others.
	defer func() {
		if cause := recover(); cause != nil {
			t.Must(fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
		}
	}()
	factory := informers.NewSharedInformerFactory(w.Client, 0)
	t.services, t.nodes = factory.Core().V1().Services().Lister().Services(namespace), factory.Core().V1().Nodes().Lister()
	stop := make(chan struct{})
	factory.Start(stop)
	defer factory.Shutdown()
	defer close(stop)
	factory.WaitForCacheSync(w.Context().Done())
	t.scenario.play(t)
}

// start launches the contender.
func (t *trial) start(flags ...string) {
	options := t.contender.options()
	options.Flags, options.Config = append(options.Flags, flags...), t.config
	t.LaunchController(options)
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
	t.turn.giveWay()
	t.awaitQuiet(2 * time.Second)
}

// window is the span of one row, from its first cause until no more calls come.
type window struct {
	*trial
	began time.Time
	// zero is when the row's time starts to count.
	zero   time.Time
	load   float64
	cutoff *cutoff
	figures
}

// begin waits for the trial's turn, and opens a window.
func (t *trial) begin() *window {
	t.turn.takeFor(t.hold())
	return t.open()
}

// open forgets the calls so far, and fills the cloud's rate buckets.
func (t *trial) open() *window {
	var rates float64
	t.Cloud.Configure(func(o *sim.Options) { rates, o.RateLimits = o.RateLimits, 0 })
	t.Cloud.Configure(func(o *sim.Options) { o.RateLimits = rates })
	t.Cloud.ResetCalls()
	now := time.Now()
	return &window{trial: t, began: now, zero: now, load: loadAverage(), figures: figures{}}
}

// took is the time from the window's zero until the last of the goals.
func (w *window) took(goals ...*goal) float64 {
	return slices.MaxFunc(goals, func(a, b *goal) int { return a.reached.Compare(b.reached) }).reached.Sub(w.zero).Seconds()
}

// reach waits for goals, and takes their time as the row's.
func (w *window) reach(goals ...*goal) *window {
	w.await(goals...)
	w.figures[seconds] = w.took(goals...)
	return w
}

// race is reach for a row that may be cut off: it times how long all items take to pass a check.
func race[T any](w *window, items []T, check func(T) error) *window {
	all := every("the row's end", items, check)
	if w.awaitUntil(w.zero.Add(w.limit), all) == nil {
		w.figures[seconds] = w.took(all)
		return w
	}
	w.figures[seconds], w.cutoff = w.limit.Seconds(), &cutoff{Of: len(items)}
	for _, item := range items {
		if check(item) == nil {
			w.cutoff.Right++
		}
	}
	return w
}

// finish counts the calls once they have stopped, and records the row.
func (w *window) finish(row row) {
	w.linger()
	w.count(row)
}

// linger waits for the row's late calls. A controller that was cut off is still at work, so there is no end to wait for.
func (w *window) linger() {
	if w.cutoff == nil {
		w.settle()
	}
}

func (w *window) count(row row) { w.record(w.tally(row)) }

// countWithUse adds what the controller has used since its start.
func (w *window) countWithUse(row row) {
	w.figures[cpuSeconds], w.figures[peakMiB] = w.cpuTime().Seconds(), w.peakMemory()
	w.count(row)
}

// tally adds the calls so far to the figures.
func (w *window) tally(row row) sample {
	f, detail := w.figures, map[string]int{}
	for _, name := range []figure{reads, writes, throttled, kubeReads, kubeWrites, serviceWrites} {
		f[name] = 0
	}
	log := w.Cloud.Calls(sim.BesidesHealth())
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
	// Health is read at a pace of its own, long after a row's work is done. So it has its own figure, and prolongs no row.
	for action, count := range w.Cloud.CountByAction(sim.HealthReads()) {
		detail[action] = count
	}
	f[healthReads] = float64(w.Cloud.Count(sim.HealthReads()))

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
	return sample{Row: row, Load: w.load, Figures: f, Calls: detail, Cutoff: w.cutoff}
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
	log := w.Cloud.Calls(sim.BesidesHealth())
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
	if s.Cutoff != nil {
		parts = append(parts, "cut off with "+s.Cutoff.String())
	}
	t.progress("%s: %s", s.Row, strings.Join(parts, ", "))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.results.Samples = append(t.results.Samples, s)
	// The file is kept current, in case the run is killed.
	t.Must(t.results.save(t.output))
}
