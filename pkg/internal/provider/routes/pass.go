package routes

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

const (
	// passSize bounds the nodes, and the deletions, of one pass. The stock
	// controller writes conditions only when a whole pass has ended.
	passSize = 200
	// cacheLag is how long a condition that was just written gets to reach the node cache.
	cacheLag = 5 * time.Second
	// reportPeriod repeats a lasting warning before its event expires.
	reportPeriod = 30 * time.Minute
	// maxTableReports bounds the nodes that are told of a problem that all share.
	maxTableReports = 10
)

// report identifies a warning that is not to be repeated on every pass.
type report struct {
	node    types.UID
	subject string
}

// pass works out, from the caches, what the stock controller is to do next.
type pass struct {
	*Routes
	claims
	whole   bool // see scope
	now     time.Time
	listed  []*cloudprovider.Route
	failing map[change]failure // the earlier failures
	wanted  map[change]bool
	planned *work
}

// ListRoutes begins a pass. It returns the routes that the nodes of the pass
// have, and stale routes as black holes. Nobody else's route is ever listed.
func (r *Routes) ListRoutes(ctx context.Context, _ string) ([]*cloudprovider.Route, error) {
	start := time.Now()
	for _, node := range r.shown {
		r.quiet[node.UID] = start.Add(cacheLag)
	}
	r.shown = nil
	if !r.dirty.Swap(false) && start.Before(r.wakeAt) {
		return nil, nil
	}
	defer func() {
		r.options.Metrics.RouteLatency.WithLabelValues(metrics.VerbReconcile).Observe(metrics.Milliseconds(time.Since(start)))
	}()

	ctx = openapi.WithPriority(ctx, openapi.PriorityUrgent)
	scope := r.takeScope()
	nodes, err := r.nodesIn(scope)
	if err != nil {
		return nil, err
	}
	changed, failed := r.tables.refresh(ctx, nodes, scope.whole)
	if !scope.whole && (changed || failed != nil) {
		scope.whole = true
		nodes, err = r.nodesIn(scope)
		if err != nil {
			return nil, err
		}
	}
	r.wakeAt = r.tables.next()
	p := &pass{Routes: r, claims: r.claimsOf(nodes), whole: scope.whole, now: time.Now(), wanted: map[change]bool{}, planned: newWork()}
	maps.DeleteFunc(r.quiet, func(_ types.UID, until time.Time) bool { return p.now.After(until) })
	maps.DeleteFunc(r.reported, func(_ report, at time.Time) bool { return p.now.Sub(at) > reportPeriod })
	if failed != nil {
		waiting := waitingNodes(nodes)
		r.unrouted.Set(float64(len(waiting)))
		p.reportTable(ctx, nodes, "discovery", failed)
		return nil, failed
	}
	p.plan(ctx, nodes)
	return p.listed, nil
}

func (p *pass) plan(ctx context.Context, nodes []*v1.Node) {
	p.mu.Lock()
	p.failing = maps.Clone(p.failures)
	p.mu.Unlock()

	for _, t := range p.tables.all {
		if t.read.err != nil && t.wanted {
			p.reportTable(ctx, nodes, t.ID, t.read.err)
		}
	}
	if p.whole {
		p.planRemovals(ctx)
	}
	p.reportOverlaps()
	unrouted := 0
	for _, node := range nodes {
		if routable(node) && !p.planNode(node) {
			unrouted++
		}
	}
	p.unrouted.Set(float64(unrouted))
	if len(p.shown)+len(p.listed) > 0 {
		p.dirty.Store(true) // The next pass checks the result, and goes on with the rest.
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.work = p.planned
	maps.DeleteFunc(p.created, func(_ link, at time.Time) bool { return p.now.Sub(at) > cacheLag })
	maps.DeleteFunc(p.failures, func(c change, _ failure) bool { return !p.wanted[c] })
	maps.DeleteFunc(p.Routes.departed, func(l link, left departure) bool {
		// The node's route may exist unseen until every table has been read since the node went.
		return p.now.Sub(left.at) > 2*p.options.Period && !slices.ContainsFunc(p.tables.all, func(t *table) bool {
			return t.read.err != nil || t.routes[l.destination].InstanceID == l.instanceID
		})
	})
}

// planNode shows a node to the controller if it lacks a route or has the wrong condition.
func (p *pass) planNode(node *v1.Node) (routed bool) {
	id, _ := nodeinfo.ManagedInstance(node)
	unavailable := nodeinfo.Condition(node, v1.NodeNetworkUnavailable)
	ranges := p.rangesToRoute(node)
	if len(nodeinfo.PodCIDRs(node)) == 0 {
		return true
	}
	if len(ranges) == 0 {
		p.include(node.Name) // Each pass counts it as unrouted.
		return false
	}

	var have []netip.Prefix
	var attempts, postponed []change
	for _, podRange := range ranges {
		wanted := change{link: link{podRange, id.InstanceID}}
		lacking := slices.ContainsFunc(p.tables.all, func(t *table) bool {
			// A node that had its route keeps its condition while a table cannot be read.
			return t.wanted && !t.has(wanted.link) && (t.routes != nil || unavailable != v1.ConditionFalse)
		})
		switch {
		case !lacking:
			have = append(have, podRange)
		case p.due(wanted):
			attempts = append(attempts, wanted)
		default:
			postponed = append(postponed, wanted)
		}
	}
	routed = len(have) == len(ranges)
	correct := routed && unavailable == v1.ConditionFalse || !routed && (unavailable == v1.ConditionTrue || !p.cutOff(node))
	if !routed || !correct {
		p.include(node.Name)
	}
	if len(attempts) == 0 && (correct || p.waitUntil(p.quiet[node.UID])) || len(p.shown) == passSize {
		return routed
	}

	shown := *node
	shown.Spec.PodCIDRs = nil
	for _, podRange := range ranges {
		shown.Spec.PodCIDRs = append(shown.Spec.PodCIDRs, podRange.String())
	}
	p.shown = append(p.shown, &shown)
	p.planned.nodes[node.Name] = &shown
	for _, c := range attempts {
		p.planned.changes[c] = true
	}
	for _, c := range postponed {
		p.planned.postponed[c] = p.failing[c].err
	}
	for _, podRange := range have {
		route := &cloudprovider.Route{Name: node.Name, TargetNode: types.NodeName(node.Name), DestinationCIDR: podRange.String()}
		p.listed = append(p.listed, route)
	}
	return routed
}

func (p *pass) rangesToRoute(node *v1.Node) []netip.Prefix {
	all := nodeinfo.PodCIDRs(node)
	ranges := slices.DeleteFunc(slices.Clone(all), func(podRange netip.Prefix) bool { return !p.routesFamilyOf(podRange) })
	if len(ranges) == 0 && len(all) > 0 {
		p.warn(node, reasonOutside, "family", "The pod range %s gets no route, because --cluster-cidr has no IPv6 range", all[0])
	}
	for _, podRange := range ranges {
		if !p.covers(podRange) {
			p.warn(node, reasonOutside, podRange.String(),
				"The pod range %s lies outside --cluster-cidr %v. It is routed, but conflicting and stale routes there may be left",
				podRange, p.ranges)
		}
	}
	return ranges
}

// planRemovals lists the stale routes, and notes those that stay although they may take traffic from a node.
func (p *pass) planRemovals(ctx context.Context) {
	var doubtful []change
	var nextHops []string
	for _, t := range p.tables.all {
		t.strays = nil
		for _, route := range t.routes {
			removal := change{link: linkOf(route), removeFrom: t.ID}
			switch p.judge(route, t.wanted) {
			case stale:
				p.listRemoval(removal)
			case staleIfInstanceGone:
				doubtful = append(doubtful, removal)
				nextHops = append(nextHops, route.InstanceID)
				t.strays = append(t.strays, route)
			case keep:
				if p.holder(route) == nil || len(p.around(route.Destination)) > 0 {
					t.strays = append(t.strays, route)
				}
			}
		}
	}
	if err := p.tables.lookUpNextHops(ctx, nextHops); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot tell whether routes without a node are stale; they stay")
	}
	for _, removal := range doubtful {
		if p.tables.gone[removal.instanceID] {
			p.listRemoval(removal)
		}
	}
}

// reportOverlaps warns of routes that take a part of a node's range elsewhere.
func (p *pass) reportOverlaps() {
	for _, t := range p.tables.all {
		for _, route := range t.strays {
			if p.judge(route, t.wanted) != keep {
				continue
			}
			for _, node := range p.around(route.Destination) {
				if id, managed := nodeinfo.ManagedInstance(node); managed && t.wanted && id.InstanceID != route.InstanceID {
					p.warn(node, reasonOverlap, t.ID+route.Destination.String(),
						"Route table %s sends %s, a part of this node's pod range, to %s. That route is left alone",
						t.ID, route.Destination, route.NextHops)
				}
			}
		}
	}
}

func (p *pass) listRemoval(removal change) {
	p.includeAll() // Only a whole pass follows up a removal.
	if p.due(removal) && len(p.listed) < passSize {
		p.planned.changes[removal] = true
		p.listed = append(p.listed, &cloudprovider.Route{
			Name: removal.removeFrom + "/" + removal.instanceID, DestinationCIDR: removal.destination.String(), Blackhole: true,
		})
	}
}

func parseRemoval(route *cloudprovider.Route) (change, error) {
	tableID, instanceID, named := strings.Cut(route.Name, "/")
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil || !named || tableID == "" {
		return change{}, fmt.Errorf("route %q to %q was not listed as stale", route.Name, route.DestinationCIDR)
	}
	return change{link: link{destination, instanceID}, removeFrom: tableID}, nil
}

// due notes that a change is needed, and reports whether it may be tried now.
func (p *pass) due(c change) bool {
	p.wanted[c] = true
	return !p.waitUntil(p.failing[c].retryAt)
}

// waitUntil reports whether a time is still to come, and if so arranges a pass by then.
func (p *pass) waitUntil(at time.Time) bool {
	if !at.After(p.now) {
		return false
	}
	if at.Before(p.wakeAt) {
		p.wakeAt = at
	}
	return true
}

func (p *pass) warn(node *v1.Node, reason, subject, format string, args ...any) {
	key := report{node.UID, reason + " " + subject}
	if _, done := p.reported[key]; !done {
		p.reported[key] = p.now
		p.options.Recorder.Eventf(node, v1.EventTypeWarning, reason, format, args...)
	}
}

// reportTable puts a problem of the tables where an operator will look: on the
// nodes that wait for a route, or else on the oldest node.
func (p *pass) reportTable(ctx context.Context, nodes []*v1.Node, subject string, err error) {
	if ctx.Err() != nil {
		return
	}
	told := waitingNodes(nodes)
	if oldest := slices.IndexFunc(nodes, routable); len(told) == 0 && oldest >= 0 {
		told = nodes[oldest : oldest+1]
	}
	for _, node := range told[:min(len(told), maxTableReports)] {
		p.warn(node, reasonSyncFailed, subject, "%v", err)
	}
}

func waitingNodes(nodes []*v1.Node) []*v1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
		routed := nodeinfo.Condition(node, v1.NodeNetworkUnavailable) == v1.ConditionFalse
		return routed || !routable(node) || len(nodeinfo.PodCIDRs(node)) == 0
	})
}
