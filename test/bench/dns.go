package main

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	// onlyNames keeps the calls and the memory of the other controllers out of these rows.
	onlyNames  = "--controllers=pvtz"
	manyNames  = 1000
	recordPage = 100
	// recordsPerSecond is the documented rate of additions.
	recordsPerSecond = 20
	// A Service with one port has an A and an SRV record. So has the API server's own.
	recordsPerService = 2
	startRecords      = recordsPerService * (manyNames + 1)
	// An endpoint has an A record at its Service's name, one at its own, and an SRV record.
	recordsPerEndpoint = 3
	// endpointChanges is how many endpoints come, and leave again, one after another.
	endpointChanges = 10
)

// zoneSize is a headless Service's endpoints, and the other Services beside it.
type zoneSize struct {
	name                string
	endpoints, services int
}

func zoneSizes() (few, many zoneSize) { return zoneSize{"few", 3, 0}, zoneSize{"many", 250, manyNames} }

func (s zoneSize) rows() (add, remove row) {
	name := row(fmt.Sprintf("PrivateZone, %d endpoints beside %d Services: ", s.endpoints, s.services))
	return name + "one is added", name + "one leaves"
}

func dnsScenarios() []scenario {
	all := []scenario{{
		name: "dns/start", about: "ours alone: a start with 1,000 Services on an empty private zone, and on one that is right",
		cloud: sim.Quick(), play: playZoneStart, stage: large,
	}}
	few, many := zoneSizes()
	for _, s := range []zoneSize{few, many} {
		all = append(all, scenario{
			name: "dns/endpoint/" + s.name, about: "ours alone: endpoints of a headless Service come and go in a private zone",
			cloud: sim.Quick(), play: func(t *trial) { playEndpoint(t, s) }, stage: calm,
		})
	}
	return all
}

// exposeInside creates Services without a balancer.
func (t *trial) exposeInside(prefix string, count, endpoints int, mode world.ServiceOption) []*app {
	apps := t.apps(prefix, count, shape{ports: []int{80}, pods: endpoints, bare: true, modes: []world.ServiceOption{mode}})
	t.expose(apps...)
	return apps
}

func (t *trial) startNaming() {
	t.config = world.WithPrivateZone(world.ControllerOptions{}).Config
	t.start(onlyNames)
}

func playZoneStart(t *trial) {
	t.boot(usualNodes)
	apps := t.exposeInside("web", manyNames, 3, clusterIP)

	w := t.begin()
	t.startNaming()
	w.reach(t.resolving(apps), t.zoneHolds(startRecords))
	w.figures[floorSeconds] = float64(startRecords-recordsPerSecond) / recordsPerSecond
	w.linger()
	w.figures[unthrottledWrites] = float64(t.Cloud.Count(sim.Match{Writes: true, Where: func(c sim.Call) bool { return !c.Throttled }}))
	w.countWithUse(rowZoneEmpty)

	t.Controller.Stop()
	w = t.begin()
	t.startNaming()
	t.await(t.firstCall())
	w.linger()
	_, last := w.callTimes()
	w.figures[seconds] = last.Sub(w.zero).Seconds()
	w.countWithUse(rowZoneRight)
	// Without this, a controller that had given up would pass for one that found nothing to write.
	if known := t.Controller.Metrics().Sum("ccm_private_zone_records"); known != startRecords {
		t.Must(fmt.Errorf("the controller knows %v of %d records", known, startRecords))
	}
}

func playEndpoint(t *trial, s zoneSize) {
	t.boot(usualNodes)
	t.exposeInside("web", s.services, 3, clusterIP)
	db := t.exposeInside("db", 1, s.endpoints, headless)[0]
	t.setPace(sim.Options{})
	builder := unlimited()
	builder.Flags = append(builder.Flags, onlyNames)
	t.LaunchController(world.WithPrivateZone(builder))
	t.await(t.zoneHolds(recordsPerService*(s.services+1) + recordsPerEndpoint*s.endpoints))
	t.Controller.Stop()
	t.setPace(t.scenario.cloud)
	t.Cloud.ResetCalls()
	t.startNaming()
	t.await(t.firstCall())
	t.settle()

	add, remove := s.rows()
	t.changeEndpoints(add, db, func() pod {
		db.pods = append(db.pods, t.placePod(db))
		return db.pods[len(db.pods)-1]
	})
	t.changeEndpoints(remove, db, func() pod {
		last := db.pods[len(db.pods)-1]
		db.pods = db.pods[:len(db.pods)-1]
		return last
	})
}

// changeEndpoints records the cost of one change in an app's last slice: the median of the times, and the mean of the calls.
func (t *trial) changeEndpoints(row row, a *app, change func() pod) {
	w := t.begin()
	var times, costs spread
	for range endpointChanges {
		done := t.published(a, change())
		all := a.slices()
		began, before := time.Now(), t.cpuTime()
		_, err := t.Client.DiscoveryV1().EndpointSlices(namespace).Update(t.Context(), all[len(all)-1], metav1.UpdateOptions{})
		t.Must(err)
		t.await(done)
		t.awaitQuiet(500 * time.Millisecond) // The sync ends after the cloud has changed.
		times, costs = append(times, done.reached.Sub(began).Seconds()), append(costs, (t.cpuTime()-before).Seconds()*1000)
	}
	w.linger()
	s := w.tally(row)
	s.Figures.perChange(times, costs)
	t.record(s)
}
