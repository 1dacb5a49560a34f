package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
)

const (
	firstPoll = 250 * time.Millisecond
	lastPoll  = 2 * time.Second
	// settleTimeout is how long a route may stay in a passing state.
	settleTimeout = time.Minute
	// signTimeout is how long reads may show no sign of a change. Until they do, no read of that route can be believed.
	signTimeout = observe.ReadLag
)

var (
	errNotStale = errors.New("the route is in use after all")
	errUndone   = errors.New("the cloud began the change, and then undid it")
)

// write carries out a batch of changes, each table in a goroutine of its own.
func (r *Routes) write(ctx context.Context, changes []change) map[change]error {
	slices.SortFunc(changes, func(a, b change) int {
		return cmp.Or(a.destination.Compare(b.destination), cmp.Compare(a.instanceID, b.instanceID))
	})
	var writers []*writer
	var running sync.WaitGroup
	for _, t := range r.tables.all {
		w := &writer{Routes: r, table: t, errs: map[change]error{}}
		writers = append(writers, w)
		running.Go(func() {
			w.run(ctx, slices.DeleteFunc(slices.Clone(changes), func(c change) bool {
				concernsTable := c.removeFrom == t.ID || c.removeFrom == "" && t.wanted
				return !concernsTable
			}))
		})
	}
	running.Wait()
	errs := map[change]error{}
	for _, w := range writers {
		maps.Copy(errs, w.errs)
	}
	return errs
}

// writer changes one table, and keeps its cache true. A table refuses writes
// while any of its routes is pending, so each call is waited out before the next.
type writer struct {
	*Routes
	table *table
	errs  map[change]error
}

func (w *writer) run(ctx context.Context, changes []change) {
	if w.table.routes == nil {
		w.fail(w.table.read.err, changes...)
		return
	}
	// A creation can run into a route that the cache lacked. The second round deals with that.
	for range 2 {
		changes = w.unfinished(changes)
		// The cache may be stale, so each route that stands in the way is read again first.
		w.await(ctx, slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return !w.occupied(c) }), 0,
			func(_ change, route vpc.Route, found bool) bool { return !found || route.Available() })
		w.clear(ctx, w.unfinished(changes))
		w.create(ctx, slices.DeleteFunc(w.unfinished(changes), func(c change) bool { return c.removeFrom != "" || w.occupied(c) }))
	}
	for _, c := range w.unfinished(changes) {
		if c.removeFrom == "" {
			w.fail(fmt.Errorf("the range has a route to %s", w.table.routes[c.destination].NextHops), c)
		}
	}
}

func (w *writer) occupied(c change) bool {
	_, ok := w.table.routes[c.destination]
	return ok
}

// unfinished returns the changes that have neither failed nor come about.
func (w *writer) unfinished(changes []change) []change {
	return slices.DeleteFunc(slices.Clone(changes), func(c change) bool {
		if c.removeFrom != "" {
			return w.errs[c] != nil || w.table.routes[c.destination].InstanceID != c.instanceID
		}
		return w.errs[c] != nil || w.table.has(c.link)
	})
}

func (w *writer) fail(err error, changes ...change) {
	if openapi.OutcomeUnknown(err) {
		w.table.doubt()
	}
	for _, c := range changes {
		w.errs[c] = fmt.Errorf("route table %s: %w", w.table.ID, err)
	}
}

// settledBy reports whether a read shows the end of a change.
type settledBy func(c change, route vpc.Route, found bool) bool

// await reads the changes' destinations until each is settled, and caches what it found.
// It returns how long after its start the last read began.
func (w *writer) await(ctx context.Context, changes []change, delay time.Duration, settled settledBy) (waited time.Duration) {
	changes = slices.Clone(changes)
	begun := map[change]bool{}
	polls := wait.Backoff{Duration: max(firstPoll, min(delay, firstPoll)*5/4), Factor: 1.25, Cap: lastPoll, Steps: math.MaxInt}
	for start := time.Now(); len(changes) > 0; delay = polls.Step() {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
		waited = time.Since(start)
		fresh, err := w.readFresh(ctx, changes)
		if err != nil {
			w.table.doubt()
			w.fail(err, changes...)
			return waited
		}
		changes = slices.DeleteFunc(changes, func(c change) bool {
			route, found := fresh[c.destination]
			done := settled(c, route, found)
			if found {
				w.table.routes[c.destination] = route
			} else if done {
				delete(w.table.routes, c.destination)
			}
			passing := found && !route.Available()
			begun[c] = begun[c] || passing
			switch {
			case done:
			case passing && waited > settleTimeout:
				w.fail(fmt.Errorf("the route is still %s after %s", route.Status, settleTimeout), c)
			case !passing && begun[c]:
				w.fail(errUndone, c)
			case !passing && waited > signTimeout:
				w.fail(fmt.Errorf("the cloud accepted the change, but does not show it after %s", signTimeout), c)
			default:
				return false
			}
			return true
		})
	}
	return waited
}

func (w *writer) readFresh(ctx context.Context, changes []change) (map[netip.Prefix]vpc.Route, error) {
	var destinations []netip.Prefix
	for _, c := range changes {
		destinations = append(destinations, c.destination)
	}
	routes, err := w.options.VPC.RoutesAmong(ctx, w.table.ID, len(w.table.routes), slices.Compact(destinations))
	fresh := make(map[netip.Prefix]vpc.Route, len(routes))
	for _, route := range routes {
		fresh[route.Destination] = route
	}
	return fresh, err
}

// clear deletes the stale routes, and the conflicts that stand in the way of a creation.
func (w *writer) clear(ctx context.Context, changes []change) {
	changes = slices.DeleteFunc(changes, func(c change) bool { return !w.occupied(c) })
	if len(changes) == 0 {
		return
	}
	nodes, err := w.nodesIn(scope{whole: true})
	if err != nil {
		w.fail(err, changes...)
		return
	}
	claims := w.claimsOf(nodes)
	for chunk := range slices.Chunk(w.deletable(ctx, claims, changes), w.options.BatchSize) {
		doomed := make([]vpc.Route, len(chunk))
		for i, c := range chunk {
			doomed[i] = w.table.routes[c.destination]
		}
		w.delete(ctx, chunk, doomed)
		for i, c := range chunk {
			w.reportDeletion(ctx, claims, c, doomed[i])
		}
	}
}

// deletable judges the routes again, by the nodes as they are now.
func (w *writer) deletable(ctx context.Context, claims claims, changes []change) []change {
	var certain, doubtful []change
	var nextHops []string
	for _, c := range changes {
		route := w.table.routes[c.destination]
		if c.removeFrom == "" {
			if err := claims.protection(route); err != nil {
				w.fail(err, c)
			} else {
				certain = append(certain, c)
			}
			continue
		}
		switch claims.judge(route, w.table.wanted) {
		case stale:
			certain = append(certain, c)
		case staleIfInstanceGone:
			doubtful = append(doubtful, c)
			nextHops = append(nextHops, c.instanceID)
		case keep:
			w.fail(errNotStale, c)
		}
	}
	absent, err := w.options.ECS.AbsentInstances(ctx, nextHops)
	for _, c := range doubtful {
		if absent[c.instanceID] {
			certain = append(certain, c)
		} else {
			w.fail(cmp.Or(err, errNotStale), c)
		}
	}
	return certain
}

func (w *writer) delete(ctx context.Context, changes []change, doomed []vpc.Route) {
	refused, err := w.options.VPC.DeleteRoutes(ctx, w.table.ID, doomed)
	if openapi.IsPermission(err) {
		refused = w.deleteSingly(ctx, doomed)
		err = nil
	}
	var accepted []change
	nextHops := map[change]string{}
	for i, c := range changes {
		if failed := cmp.Or(err, refused[c.destination]); failed != nil && !alreadyUnderWay(failed) {
			w.fail(failed, c)
		} else {
			accepted = append(accepted, c)
			nextHops[c] = doomed[i].InstanceID
		}
	}
	w.await(ctx, accepted, firstPoll, func(c change, route vpc.Route, _ bool) bool { return route.InstanceID != nextHops[c] })
}

// alreadyUnderWay recognises the answers to a deletion that is repeated because its first answer was lost.
func alreadyUnderWay(err error) bool {
	return openapi.HasCode(err, "VPC_ROUTER_ENTRY_NOT_EXIST", "InvalidRouteEntry.NotFound", "VPC_ROUTE_ENTRY_STATUS_ERROR")
}

func (w *writer) reportDeletion(ctx context.Context, claims claims, c change, route vpc.Route) {
	why := "no node uses it"
	subject := claims.departed[linkOf(route)].node
	if users := claims.byRange[c.destination]; len(users) > 0 {
		why = "the range belongs to node " + users[0].Name
		subject = referenceTo(users[0])
	}
	if subject == nil {
		// The node went while nobody was watching, so its name is lost.
		subject = &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: route.InstanceID}
	}
	if err := w.errs[c]; err != nil {
		if ctx.Err() == nil {
			w.options.Recorder.Eventf(subject, v1.EventTypeWarning, reasonDeleteFailed,
				"Cannot delete the route from %s to %s: %v", c.destination, route.InstanceID, err)
		}
		return
	}
	klog.FromContext(ctx).Info("Deleted a route",
		"table", w.table.ID, "destination", c.destination, "nextHop", route.InstanceID, "why", why)
	w.options.Recorder.Eventf(subject, v1.EventTypeNormal, reasonDeleted,
		"Deleted the route from %s to %s in %s, because %s", c.destination, route.InstanceID, w.table.ID, why)
	w.retryQuotaFailures()
}

// retryQuotaFailures ends the backoff of the nodes for which a deletion has made room.
func (r *Routes) retryQuotaFailures() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.failures, func(_ change, failed failure) bool { return openapi.IsQuota(failed.err) })
}
