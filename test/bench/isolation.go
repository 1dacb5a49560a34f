package main

import (
	"errors"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	longJob = 40 * time.Second
	// hangLimit cuts off a controller that waits for ECS, which it may do for ever.
	hangLimit = 2 * time.Minute
)

// playIsolation times removals beside trouble that need not concern them, and the same removals without it.
func playIsolation(t *trial) {
	apps := t.prepare(size{usualNodes, 4, shape{ports: []int{80, 443}, pods: 4, modes: []world.ServiceOption{world.ENI}}})
	clb, nlb, otherNLB := apps[0], apps[1], apps[3]
	t.besideHangingECS([]*app{clb, nlb}, []row{rowHangCLB, rowHangNLB})
	t.rest(clb, nlb)
	// This comes last, since a controller that has seen a long job may poll the next ones later.
	t.besideLongJob(otherNLB)
}

// rest lets a controller finish what a row has left over.
func (t *trial) rest(apps ...*app) {
	t.turn.giveWay()
	t.await(t.converged(apps...))
	t.settle()
}

// besideLongJob has a new pod start the long job on the second port. The figure is about the first port alone.
func (t *trial) besideLongJob(a *app) {
	leave := func() *window {
		w := t.begin()
		d := t.drop(a)
		d.ports = d.ports[:1]
		return race(w, []departure{d}, t.isOut)
	}
	idle := leave()
	t.rest(a)

	otherPort := int(a.Spec.Ports[1].Port)
	_, other, err := t.groupOf(a, otherPort)
	t.Must(err)
	onOther := sim.Match{Writes: true, Params: map[string]string{"ServerGroupId": other.ID}}
	// The turn is kept from here, so that the pod leaves early in the long job.
	t.turn.take()
	fault := t.Cloud.Inject(sim.Fault{Match: onOther, Times: 1, JobTime: longJob})
	t.setPods(a, append(a.pods, t.sparePod(a)))
	t.await(struck(fault))
	// The first port's own job for the new pod ends meanwhile, and a poll sees that.
	t.sleepUntil(time.Now().Add(3 * t.scenario.cloud.JobTime))
	if other, _ = t.Cloud.NLBGroup(other.ID); other.Status != "Configuring" {
		t.Must(errors.New("no job runs on the other port's group"))
	}
	w := leave()
	w.figures[idleSeconds] = idle.figures[seconds]
	t.record(sample{Row: rowOtherPort, Load: w.load, Figures: w.figures, Cutoff: w.cutoff})
}

// besideHangingECS replaces a pod of each app at the same moment, so that a stuck controller is waited for only once.
func (t *trial) besideHangingECS(apps []*app, rows []row) {
	idle := t.replacePods(apps)
	t.rest(apps...)

	t.turn.take()
	fault := t.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductECS}, Hang: true})
	defer fault.Remove()
	samples := t.replacePods(apps)
	t.await(struck(fault))
	for i, s := range samples {
		s.Row, s.Figures[idleSeconds] = rows[i], idle[i].Figures[seconds]
		t.record(s)
	}
}

// replacePods times, for each app, how long a pod takes to get out while a new one comes.
func (t *trial) replacePods(apps []*app) []sample {
	var newcomers []pod
	for _, a := range apps {
		newcomers = append(newcomers, t.sparePod(a))
	}
	w := t.begin()
	var left []time.Time
	var out []*goal
	for i, a := range apps {
		left = append(left, time.Now())
		out = append(out, every("a removal", []departure{t.drop(a, newcomers[i])}, t.isOut))
	}
	limit := min(t.limit, hangLimit)
	_ = t.awaitUntil(time.Now().Add(limit), out...) // Each goal tells whether it was reached.
	var samples []sample
	for i, g := range out {
		s := sample{Load: w.load, Figures: figures{seconds: g.reached.Sub(left[i]).Seconds()}}
		if g.reached.IsZero() {
			s.Figures[seconds], s.Cutoff = limit.Seconds(), &cutoff{Of: 1}
		}
		samples = append(samples, s)
	}
	return samples
}
