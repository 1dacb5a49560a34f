package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	manyRoutes = 50
	// firstListener is the port of a Gateway's first route.
	firstListener = 1000
	canaryPercent = 10
	// gatewayChanges is how many pods come, or leave, one after another in a row.
	gatewayChanges = 10
)

// gatewayRows names what is measured with some number of routes.
type gatewayRows struct{ create, add, remove, addSplit, removeSplit row }

func gatewayRowsOf(routes int) gatewayRows {
	name := row(fmt.Sprintf("Gateway, %d routes: ", routes))
	if routes == 1 {
		name = "Gateway, 1 route: "
	}
	return gatewayRows{
		create: name + "create", add: name + "a pod is added", remove: name + "a pod leaves",
		addSplit: name + "a pod is added to a split", removeSplit: name + "a pod leaves a split",
	}
}

func (r gatewayRows) changes() []row { return []row{r.add, r.remove, r.addSplit, r.removeSplit} }

func gatewayScenarios() (all []scenario) {
	for _, routes := range []int{1, manyRoutes} {
		all = append(all, scenario{
			name: fmt.Sprint("gateway/", routes), about: "ours alone: a Gateway with so many routes is created, and pods come and go",
			cloud: sim.Quick(), play: func(t *trial) { playGateway(t, routes) }, stage: calm, gateways: true,
		})
	}
	return all
}

// gatewayRoute is a route, and what its listener's group is to hold.
type gatewayRoute struct {
	listener gatewayv1.Listener
	app      *app
	// canary, if set, gets canaryPercent of the traffic.
	canary *app
	// group is known once the listener runs.
	group string
}

func (r *gatewayRoute) object(gateway *gatewayv1.Gateway) world.Route {
	backends := world.To(r.app.Name)
	if r.canary != nil {
		backends = []gatewayv1.BackendRef{world.Weighted(r.app.Name, 100-canaryPercent), world.Weighted(r.canary.Name, canaryPercent)}
	}
	return world.Route{Kind: world.TCPRoute, Name: r.app.Name, Parents: world.Parents(gateway, r.listener.Name), Backends: backends}
}

func playGateway(t *trial, count int) {
	rows := gatewayRowsOf(count)
	machines := t.boot(usualNodes)
	apps := t.apps("web", count+1, shape{ports: []int{80}, pods: 3, modes: []world.ServiceOption{clusterIP}})
	t.expose(apps...)
	gateway := world.Gateway("edge")
	var routes []*gatewayRoute
	for i, a := range apps[:count] {
		r := &gatewayRoute{listener: world.Listener(gatewayv1.TCPProtocolType, firstListener+i), app: a}
		gateway.Spec.Listeners = append(gateway.Spec.Listeners, r.listener)
		t.ApplyRoute(r.object(gateway))
		routes = append(routes, r)
	}
	t.startAndLead()
	t.register(machines)
	t.await(t.routed(machines), t.initialized(machines))
	t.settle()

	w := t.begin()
	t.CreateGateway(gateway)
	w.reach(t.carrying(routes...), t.hasVerdict(gateway, "Programmed")).finish(rows.create)
	// A first verdict on its health is a write that belongs to the creation.
	t.await(t.hasVerdict(gateway, "LoadBalancerServing"))

	first := routes[0]
	t.comeAndGo(first, rows.add, rows.remove)
	first.canary = apps[count]
	t.ApplyRoute(first.object(gateway))
	t.await(t.carrying(first))
	t.settle()
	t.comeAndGo(first, rows.addSplit, rows.removeSplit)
	t.await(t.carrying(routes...))
}

// comeAndGo adds new pods to a route's Service, and then takes them away.
func (t *trial) comeAndGo(r *gatewayRoute, add, remove row) {
	var spares []pod
	for range gatewayChanges {
		spares = append(spares, t.sparePod(r.app))
	}
	t.changeOften(add, r, func(i int) []pod { return append(slices.Clone(r.app.pods), spares[i]) })
	t.changeOften(remove, r, func(int) []pod { return r.app.pods[:len(r.app.pods)-1] })
}

// changeOften records the cost of one change: the median of the times, and the mean of the calls.
func (t *trial) changeOften(row row, r *gatewayRoute, next func(i int) []pod) {
	w := t.begin()
	var times, costs spread
	for i := range gatewayChanges {
		began, before, done := time.Now(), t.cpuTime(), t.carrying(r)
		t.setPods(r.app, next(i))
		t.await(done)
		t.awaitQuiet(500 * time.Millisecond) // The sync ends after the cloud has changed.
		times, costs = append(times, done.reached.Sub(began).Seconds()), append(costs, (t.cpuTime()-before).Seconds()*1000)
	}
	w.linger()
	s := w.tally(row)
	f := s.Figures
	f[jobPolls] = float64(t.Cloud.Count(sim.Match{Action: "ListAsynJobs"}) + t.Cloud.Count(sim.Match{Action: "GetJobStatus"}))
	f[lookups] = float64(t.Cloud.Count(sim.Match{Action: "DescribeNetworkInterfaces"}))
	// The route controller reads its table at times of its own.
	ofRoutes := float64(t.Cloud.Count(sim.Match{Action: "DescribeRouteEntryList"}))
	f[otherReads] = f[reads] - f[jobPolls] - f[lookups] - ofRoutes
	f.perChange(times, costs)
	t.record(s)
}

func (t *trial) hasVerdict(gateway *gatewayv1.Gateway, condition string) *goal {
	return &goal{what: condition, check: func() error {
		if !meta.IsStatusConditionTrue(t.GetGateway(gateway).Status.Conditions, condition) {
			return errors.New("it is not True")
		}
		return nil
	}}
}

// carrying is reached when each route's listener runs with exactly the right pods, and a canary has its share within two points.
func (t *trial) carrying(routes ...*gatewayRoute) *goal {
	return every("the routes", routes, func(r *gatewayRoute) error {
		if r.group == "" {
			for _, lb := range t.Cloud.NLBs() {
				if listener, _ := lb.Listener("TCP", int(r.listener.Port)); listener.Status == "Running" {
					r.group = listener.GroupID
				}
			}
		}
		group, found := t.Cloud.NLBGroup(r.group)
		if !found {
			return fmt.Errorf("no listener runs on port %d", r.listener.Port)
		}
		return r.check(group.Backends)
	})
}

func (r *gatewayRoute) check(backends []sim.Backend) error {
	var canaries []pod
	var wantedShare float64
	if r.canary != nil {
		canaries, wantedShare = r.canary.pods, canaryPercent
	}
	pods := slices.Concat(r.app.pods, canaries)
	if len(backends) != len(pods) {
		return fmt.Errorf("%s has %d backends in place of %d", r.app.Name, len(backends), len(pods))
	}
	var total, ofCanary float64
	for _, p := range pods {
		i := slices.IndexFunc(backends, func(b sim.Backend) bool { return b.IP == p.ip && b.Port == 80+portOffset && b.Weight > 0 })
		if i < 0 {
			return fmt.Errorf("the pod %s gets no traffic", p.name)
		}
		total += float64(backends[i].Weight)
		if slices.ContainsFunc(canaries, func(c pod) bool { return c.name == p.name }) {
			ofCanary += float64(backends[i].Weight)
		}
	}
	if share := 100 * ofCanary / total; math.Abs(share-wantedShare) > 2 {
		return fmt.Errorf("the canary of %s has %.1f%%", r.app.Name, share)
	}
	return nil
}
