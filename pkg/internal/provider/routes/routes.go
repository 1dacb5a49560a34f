// Package routes implements cloudprovider.Routes on VPC route tables.
//
// The stock route controller deletes every listed route that has no listed
// node, and logs a line for each node on each poll. So it is shown only what
// needs work: ListRoutes begins a pass, and Nodes returns the nodes of that pass.
// While nothing changes, a poll costs no call and shows nothing.
package routes

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

// Reasons of the events on Nodes.
const (
	reasonCreated      = "CreatedRoute"
	reasonCreateFailed = "CreateRouteFailed"
	reasonDeleted      = "DeletedRoute"
	reasonDeleteFailed = "DeleteRouteFailed"
	reasonSyncFailed   = "SyncRouteFailed"
	reasonOverlap      = "RouteOverlap"
	reasonOutside      = "PodCIDROutsideClusterCIDR"
)

// Options configure Routes.
type Options struct {
	VPC      *vpc.Client
	ECS      *ecs.Client
	Nodes    corelisters.NodeLister
	Recorder record.EventRecorder
	Metrics  *metrics.Metrics

	// ClusterID marks new routes as this cluster's. Leave it empty unless it is unique to the cluster.
	ClusterID    string
	ClusterCIDRs []netip.Prefix
	// TableIDs, if set, replace the tables that the nodes' vSwitches use.
	TableIDs []string
	// Period is how often the tables are read in full.
	Period time.Duration
	// BatchSize is the most routes in one write.
	BatchSize int
}

// Routes serves one route controller, whose passes do not overlap.
type Routes struct {
	options  Options
	owner    owner
	unrouted prometheus.Gauge

	// Set by node events.
	dirty atomic.Bool

	// Used by ListRoutes and Nodes alone.
	tables   tables
	wakeAt   time.Time
	shown    []*v1.Node
	quiet    map[types.UID]time.Time
	reported map[report]time.Time

	// Shared with the goroutines of a pass.
	mu       sync.Mutex
	scope    scope
	work     *work
	failures map[change]failure
	departed map[link]departure
	created  map[link]time.Time // for cacheLag
}

var _ cloudprovider.Routes = (*Routes)(nil)

// link is a pod range and the instance that it leads to.
type link struct {
	destination netip.Prefix
	instanceID  string
}

// change is a link to create in every wanted table or, if removeFrom is set, to delete from that one.
type change struct {
	link
	removeFrom string
}

// departure remembers a deleted node. Its route is stale if the node was managed, and protected if not.
type departure struct {
	node    *v1.ObjectReference
	managed bool
	at      time.Time
}

// New makes no call. Register EventHandler with the node informer.
func New(options Options) *Routes {
	return &Routes{
		options:  options,
		owner:    newOwner(options.ClusterID, options.ClusterCIDRs),
		tables:   tables{options: options},
		quiet:    map[types.UID]time.Time{},
		reported: map[report]time.Time{},
		scope:    scope{whole: true, names: map[string]bool{}},
		work:     newWork(),
		failures: map[change]failure{},
		departed: map[link]departure{},
		created:  map[link]time.Time{},
		unrouted: options.Metrics.NewGaugeVec("ccm_nodes_unrouted",
			"Nodes that should have a VPC route to their pods, and lack one in some route table.").WithLabelValues(),
	}
}

// EventHandler makes the next poll a pass whenever a node changes in a way that matters to routes.
func (r *Routes) EventHandler() cache.ResourceEventHandler {
	return cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) {
			if node, ok := object.(*v1.Node); ok {
				r.include(node.Name)
				r.dirty.Store(true)
			}
		},
		UpdateFunc: func(oldObject, newObject any) {
			before, wasNode := oldObject.(*v1.Node)
			after, isNode := newObject.(*v1.Node)
			switch {
			case !wasNode || !isNode:
			case before.UID != after.UID:
				r.depart(before)
			case mayFreeRoute(before, after):
				r.includeAll()
				r.dirty.Store(true)
			case relevantChange(before, after):
				r.include(after.Name)
				r.dirty.Store(true)
			}
		},
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if node, ok := object.(*v1.Node); ok {
				r.depart(node)
			}
		},
	}
}

// mayFreeRoute reports whether a change can make a route stale.
func mayFreeRoute(before, after *v1.Node) bool {
	return routable(before) && !routable(after) || nodeinfo.IsExcluded(before) != nodeinfo.IsExcluded(after) ||
		len(before.Spec.PodCIDRs) > 0 && !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs)
}

func relevantChange(before, after *v1.Node) bool {
	return routable(before) != routable(after) || !slices.Equal(before.Spec.PodCIDRs, after.Spec.PodCIDRs) ||
		nodeinfo.Condition(before, v1.NodeNetworkUnavailable) != nodeinfo.Condition(after, v1.NodeNetworkUnavailable)
}

func (r *Routes) depart(node *v1.Node) {
	defer r.dirty.Store(true)
	defer r.includeAll()
	id, err := nodeinfo.ParseProviderID(node.Spec.ProviderID)
	if err != nil {
		return
	}
	_, managed := nodeinfo.ManagedInstance(node)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, podRange := range nodeinfo.PodCIDRs(node) {
		r.departed[link{podRange, id.InstanceID}] = departure{node: referenceTo(node), managed: managed, at: time.Now()}
	}
}

func referenceTo(node *v1.Node) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}

// Nodes returns the nodes of the pass that ListRoutes began, with only the pod ranges that are to be routed.
func (r *Routes) Nodes() []*v1.Node { return r.shown }

// CreateRoute returns when every wanted table has an available route from the
// range to the node's instance. It replaces a conflicting route.
func (r *Routes) CreateRoute(ctx context.Context, _, _ string, route *cloudprovider.Route) error {
	destination, err := netip.ParsePrefix(route.DestinationCIDR)
	if err != nil {
		return fmt.Errorf("reading the route's destination: %w", err)
	}
	work := r.currentWork()
	node := work.nodes[string(route.TargetNode)]
	if node == nil {
		return fmt.Errorf("node %s is not among those to be routed", route.TargetNode)
	}
	id, _ := nodeinfo.ManagedInstance(node)
	wanted := change{link: link{destination, id.InstanceID}}
	if err := work.postponed[wanted]; err != nil {
		r.noteFailure(work, node, ctx.Err() != nil)
		return err // The node is shown only to have its condition corrected.
	}

	start := time.Now()
	err = r.apply(ctx, work, wanted)
	r.options.Metrics.RouteLatency.WithLabelValues(metrics.VerbCreate).Observe(metrics.Milliseconds(time.Since(start)))
	if err != nil {
		r.noteFailure(work, node, ctx.Err() != nil)
	}
	switch {
	case errors.Is(err, context.Canceled):
	case openapi.IsQuota(err):
		r.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonCreateFailed,
			"No route from %s to %s, because the quota of custom routes is used up; raise it or remove unused routes: %v",
			destination, id.InstanceID, err)
	case err != nil:
		r.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonCreateFailed,
			"No route from %s to %s: %v", destination, id.InstanceID, err)
	case r.noteCreated(wanted.link) || nodeinfo.Condition(node, v1.NodeNetworkUnavailable) == v1.ConditionFalse:
		// For a new node, the change of its condition says the same.
		r.options.Recorder.Eventf(node, v1.EventTypeNormal, reasonCreated,
			"Created the missing route from %s to %s", destination, id.InstanceID)
	}
	return err
}

// noteCreated reports whether the link was created before, so lately that the cached node may not show it as routed.
func (r *Routes) noteCreated(l link) (again bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, again = r.created[l]
	r.created[l] = time.Now()
	return again
}

// DeleteRoute deletes a route that ListRoutes gave as stale, if fresh reads show that it still is.
func (r *Routes) DeleteRoute(ctx context.Context, _ string, route *cloudprovider.Route) error {
	stale, err := parseRemoval(route)
	if err != nil {
		return err
	}
	return r.apply(ctx, r.currentWork(), stale)
}

const (
	firstRetry = time.Second
	lastRetry  = 2 * time.Minute
)

// failure is the latest of a run of errors, and when to try again.
type failure struct {
	err     error
	backoff wait.Backoff
	retryAt time.Time
}

func (f failure) again(err error) failure {
	if f.err == nil {
		f.backoff = wait.Backoff{Duration: firstRetry, Factor: 2, Cap: lastRetry, Steps: math.MaxInt}
	}
	f.err = err
	f.retryAt = time.Now().Add(f.backoff.Step())
	return f
}
