package routes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

// table is the cached content of a route table. Between two calls of
// ListRoutes, only the one goroutine that writes to the table touches it.
type table struct {
	vpc.RouteTable
	// wanted says that every node needs a route here.
	wanted bool
	// routes is nil until the table has been read.
	routes map[netip.Prefix]vpc.Route
	read   schedule
	// doubtUntil is when reads are sure to show every write so far.
	doubtUntil time.Time
	// creationTime is how long the last new routes took to be seen available. A full read forgets it, in case the cloud has got faster.
	creationTime time.Duration
	// strays are the routes that may lie inside a node's range, as of the last whole pass.
	strays []vpc.Route
}

// has reports whether the link carries traffic.
func (t *table) has(l link) bool {
	route := t.routes[l.destination]
	return route.InstanceID == l.instanceID && route.Available()
}

// doubt has the table read again as soon as reads are sure to show a write whose outcome is unknown.
func (t *table) doubt() {
	t.doubtUntil = time.Now().Add(observe.ReadLag)
	t.read.advanceTo(t.doubtUntil)
}

// schedule times a read that is repeated every period, and sooner when it fails.
type schedule struct {
	failure
	next time.Time
}

func (s *schedule) due() bool { return !time.Now().Before(s.next) }

func (s *schedule) advanceTo(at time.Time) {
	if at.Before(s.next) {
		s.next = at
	}
}

func (s *schedule) record(err error, period time.Duration) {
	if err == nil {
		*s = schedule{next: time.Now().Add(period)}
		return
	}
	s.failure = s.again(err)
	s.next = s.retryAt
}

// tables keeps the cache of all tables current.
type tables struct {
	options   Options
	all       []*table
	discovery schedule
	// nodes are those that refresh has seen.
	nodes map[types.UID]bool
	// vSwitches maps nodes' instances to their vSwitches, or to "" if ECS does not list them.
	vSwitches map[string]string
	// used holds those vSwitches, and unlocated the nodes' instances that ECS has not been asked about.
	used, unlocated map[string]bool
	// gone has each next hop that was looked up in this period, and is true if that instance no longer exists.
	gone map[string]bool
}

// refresh reads what is due, given all nodes if whole is set, and otherwise those that have changed.
// It reports whether a table was read, or other tables are wanted now. A table that cannot be read keeps its last
// content, and an error in its schedule. The error returned means that it is unknown which tables are wanted.
func (ts *tables) refresh(ctx context.Context, nodes []*v1.Node, whole bool) (changed bool, err error) {
	wanted := ts.wantedIDs()
	rediscover := whole && ts.discovery.due()
	if rediscover {
		ts.gone = map[string]bool{}
		maps.DeleteFunc(ts.vSwitches, func(_, vSwitch string) bool { return vSwitch == "" })
	}
	nodeJoined := ts.noteNodes(nodes, whole)
	if rediscover {
		ts.discovery.record(ts.discover(ctx, true), ts.options.Period)
	} else if ts.discovery.err == nil {
		// A new node may be in a new vSwitch, with a new table.
		if err := ts.discover(ctx, nodeJoined); err != nil {
			ts.discovery.record(err, ts.options.Period)
		}
	}
	if ts.discovery.err != nil {
		return false, ts.discovery.err
	}
	changed = !slices.Equal(wanted, ts.wantedIDs())
	for _, t := range ts.all {
		if !t.read.due() {
			continue
		}
		changed = true
		if err := ts.refreshTable(ctx, t); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot read a route table")
		}
	}
	return changed, nil
}

func (ts *tables) wantedIDs() []string {
	var ids []string
	for _, t := range ts.all {
		if t.wanted {
			ids = append(ids, t.ID)
		}
	}
	return ids
}

// failing reports whether the last attempt to find the tables, or to read one, has failed.
func (ts *tables) failing() bool {
	return ts.discovery.err != nil || slices.ContainsFunc(ts.all, func(t *table) bool { return t.read.err != nil })
}

// refreshTable reads a table, and schedules its next read.
func (ts *tables) refreshTable(ctx context.Context, t *table) error {
	if t.doubtUntil.IsZero() {
		// The first read may miss the last writes of the previous leader.
		t.doubt()
	}
	early := time.Now().Before(t.doubtUntil)
	err := ts.read(ctx, t)
	t.read.record(err, ts.options.Period)
	if early {
		t.read.advanceTo(t.doubtUntil)
	}
	return err
}

// noteNodes reports whether one of the nodes is new. Node events cannot tell, since they arrive after the cache has changed.
// Given all nodes, it forgets the others.
func (ts *tables) noteNodes(nodes []*v1.Node, whole bool) (joined bool) {
	known, located := ts.nodes, ts.vSwitches
	if whole {
		ts.nodes = make(map[types.UID]bool, len(nodes))
		ts.vSwitches = map[string]string{}
		ts.used = map[string]bool{}
		ts.unlocated = map[string]bool{}
	}
	for _, node := range nodes {
		joined = joined || !known[node.UID]
		ts.nodes[node.UID] = true
		id, managed := nodeinfo.ManagedInstance(node)
		if !managed {
			continue
		}
		if vSwitch, asked := located[id.InstanceID]; asked {
			ts.locate(id.InstanceID, vSwitch)
		} else {
			ts.unlocated[id.InstanceID] = true
		}
	}
	return joined
}

func (ts *tables) locate(instanceID, vSwitch string) {
	delete(ts.unlocated, instanceID)
	ts.vSwitches[instanceID] = vSwitch
	if vSwitch != "" {
		ts.used[vSwitch] = true
	}
}

// next is when refresh has something to read again.
func (ts *tables) next() time.Time {
	next := ts.discovery.next
	for _, t := range ts.all {
		if ts.discovery.err == nil && t.read.next.Before(next) {
			next = t.read.next
		}
	}
	return next
}

func (ts *tables) read(ctx context.Context, t *table) error {
	routes, err := ts.options.VPC.Routes(ctx, t.ID)
	if err != nil {
		return fmt.Errorf("reading route table %s: %w", t.ID, err)
	}
	t.creationTime = 0
	t.routes = make(map[netip.Prefix]vpc.Route, len(routes))
	for _, route := range routes {
		t.routes[route.Destination] = route
	}
	return nil
}

func (ts *tables) discover(ctx context.Context, list bool) error {
	if len(ts.options.TableIDs) > 0 {
		if ts.all == nil {
			for _, id := range slices.Compact(slices.Sorted(slices.Values(ts.options.TableIDs))) {
				ts.all = append(ts.all, &table{RouteTable: vpc.RouteTable{ID: id}, wanted: true})
			}
		}
		return nil
	}
	var err error
	if list {
		err = ts.list(ctx)
	}
	if err == nil {
		err = ts.choose(ctx)
	}
	if err != nil {
		return fmt.Errorf("finding the route tables, which routeTableIDs in the cloud config can name instead: %w", err)
	}
	return nil
}

func (ts *tables) list(ctx context.Context) error {
	found, err := ts.options.VPC.RouteTables(ctx)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return errors.New("the cloud lists none for the VPC; check vpcid and the credential's account")
	}
	all := make([]*table, len(found))
	for i, info := range found {
		all[i] = &table{}
		if at := slices.IndexFunc(ts.all, func(t *table) bool { return t.ID == info.ID }); at >= 0 {
			all[i] = ts.all[at]
		}
		all[i].RouteTable = info
	}
	ts.all = all
	return nil
}

// choose marks the tables that the nodes' vSwitches use.
func (ts *tables) choose(ctx context.Context) error {
	if len(ts.all) == 1 {
		ts.all[0].wanted = true
		return nil
	}
	used, err := ts.usedVSwitches(ctx)
	if err != nil {
		return err
	}
	needSystem := len(used) == 0
	for _, t := range ts.all {
		t.wanted = false
		for _, vSwitch := range t.VSwitchIDs {
			t.wanted = t.wanted || used[vSwitch]
			delete(used, vSwitch)
		}
	}
	for _, t := range ts.all {
		t.wanted = t.wanted || t.System && (needSystem || len(used) > 0)
	}
	return nil
}

// usedVSwitches looks up the instances whose vSwitch is unknown, and returns a set of the caller's own.
func (ts *tables) usedVSwitches(ctx context.Context) (map[string]bool, error) {
	unknown := slices.Sorted(maps.Keys(ts.unlocated))
	found, err := ts.options.ECS.Instances(ctx, ts.options.ECS.Region(), unknown)
	if err != nil {
		return nil, err
	}
	for _, id := range unknown {
		ts.locate(id, found[id].VSwitchID)
	}
	return maps.Clone(ts.used), nil
}

// lookUpNextHops fills in gone. Each instance is asked about once a period, even if that fails.
func (ts *tables) lookUpNextHops(ctx context.Context, ids []string) error {
	slices.Sort(ids)
	ids = slices.DeleteFunc(slices.Compact(ids), func(id string) bool {
		_, asked := ts.gone[id]
		return asked
	})
	absent, err := ts.options.ECS.AbsentInstances(ctx, ids)
	for _, id := range ids {
		ts.gone[id] = absent[id]
	}
	return err
}
