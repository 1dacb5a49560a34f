package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// podChanges is how many changes are made for the cost of one. Their median leaves out periodic work.
const podChanges = 40

// size is a cluster that exists before the controller starts.
type size struct {
	nodes, services int
	shape
}

// dimension is something that grows, with the smaller of its two counts.
type dimension struct {
	name  string
	small int
	size  func(count int) size
	// peakMiB, if set, is the target for memory at the larger count.
	peakMiB float64
}

func dimensions() []dimension {
	return []dimension{
		{name: "services", small: fleetSize, size: func(n int) size {
			return size{usualNodes, n, shape{ports: []int{80, 443}, pods: 3, bare: true}}
		}},
		{name: "nodes", small: manyNodes, size: func(n int) size { return size{nodes: n} }},
		{name: "endpoints", small: 10_000, peakMiB: 200, size: func(n int) size {
			return size{usualNodes, fleetSize, shape{ports: []int{80}, pods: n / fleetSize, bare: true, modes: []world.ServiceOption{world.ENI}}}
		}},
	}
}

func (d dimension) counts() []int { return []int{d.small, 10 * d.small} }

// rows names what is measured at one count.
func (d dimension) rows(count int) (start, change, restart row) {
	name := row(fmt.Sprintf("%d %s: ", count, d.name))
	return name + "start", name + "one pod's change", name + "restart"
}

func scaleScenarios() []scenario {
	var all []scenario
	for _, d := range dimensions() {
		for _, count := range d.counts() {
			all = append(all, scenario{
				name: fmt.Sprintf("scale/%s/%d", d.name, count), about: "ours alone, without rate limits: a start, pod changes, a restart",
				cloud: quickAt(0), play: func(t *trial) { playScale(t, d, count) }, stage: large,
			})
		}
	}
	return all
}

func (t *trial) populate(s size) []*app {
	t.register(t.boot(s.nodes))
	apps := t.apps("web", s.services, s.shape)
	t.expose(apps...)
	return apps
}

// coldStart measures a controller from its start until all is in place and the calls have stopped.
func (t *trial) coldStart(row row, apps []*app, flags ...string) {
	w := t.begin()
	profiling, saveProfiles := t.profiler(row)
	t.start(append(profiling, flags...)...)
	goals := []*goal{t.routed(t.machines), t.converged(apps...)}
	if t.contender == ours { // The official controller is spared this, since its last nodes can take many minutes.
		goals = append(goals, t.initialized(t.machines))
	}
	saveProfiles(func() { w.reach(goals...) })
	t.settle()
	w.countWithUse(row)
}

func playMemory(t *trial) {
	pods := shape{ports: []int{80}, pods: 100, modes: []world.ServiceOption{world.ENI, world.Local}}
	t.coldStart(rowMemory, t.populate(size{manyNodes, fleetSize, pods}))
}

func playScale(t *trial, d dimension, count int) {
	lifted := unlimited()
	t.config = lifted.Config
	start, change, restart := d.rows(count)
	apps := t.populate(d.size(count))
	// Two CLBs, so that both ways from a pod to a backend are taken.
	probes := slices.DeleteFunc(t.apps("probe", 4, usual(world.ENI, world.Local)), (*app).isNLB)
	t.expose(probes...)
	t.coldStart(start, append(apps, probes...), lifted.Flags...)

	spares := []pod{t.sparePod(probes[0]), t.sparePod(probes[1])}
	w := t.begin()
	var costs spread
	for i := range podChanges / 2 {
		a := probes[i%2]
		for _, pods := range [][]pod{append(slices.Clone(a.pods), spares[i%2]), a.pods} {
			before := t.cpuTime()
			t.setPods(a, pods)
			t.await(t.converged(a))
			time.Sleep(50 * time.Millisecond) // The sync ends after the cloud has changed.
			costs = append(costs, (t.cpuTime()-before).Seconds()*1000)
		}
	}
	t.awaitQuiet(time.Second)
	slices.Sort(costs)
	t.record(sample{Row: change, Load: w.load, Figures: figures{
		cpuMillis:   costs.median(),
		calls:       float64(t.Cloud.Count(sim.BesidesHealth())) / podChanges,
		healthReads: float64(t.Cloud.Count(sim.HealthReads())) / podChanges,
	}})

	w = t.begin()
	t.Controller.Stop()
	profiling, saveProfiles := t.profiler(restart)
	t.start(append(profiling, lifted.Flags...)...)
	saveProfiles(func() {
		t.await(t.firstCall())
		t.settle()
	})
	w.countWithUse(restart)
}
