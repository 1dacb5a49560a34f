// Package instances implements cloudprovider.InstancesV2 on ECS. The stock
// controllers ask about one node at a time; here their questions become bulk calls.
package instances

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/cache"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/batch"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

// Reasons of the events on Nodes.
const (
	reasonSyncFailed      = "SyncNodeFailed"
	reasonDeleteFailed    = "DeleteNodeFailed"
	reasonDeletionHalted  = "NodeDeletionHalted"
	reasonSourceDestCheck = "SourceDestCheckNotDisabled"
)

// statusLifetime lets InstanceShutdown use what InstanceExists has just read.
const statusLifetime = 30 * time.Second

// Options configure Instances.
type Options struct {
	ECS      *ecs.Client
	Client   typedcore.NodeInterface
	Nodes    corelisters.NodeLister
	Recorder record.EventRecorder
	Metrics  *metrics.Metrics

	// ClusterTag, if set, is a tag key that an instance needs to be matched by address or name.
	ClusterTag string
	// IPv6 reports IPv6 addresses on every node, not only on those that use the family.
	IPv6 bool
	// CloudRoutes makes a new node NetworkUnavailable, until it has its route.
	CloudRoutes bool
	// KeepSourceDestCheck leaves the primary interface of new nodes alone.
	KeepSourceDestCheck bool
	// BatchSize is the most instances in one lookup.
	BatchSize int
	// Aggregation is how far apart lookups are kept while nodes keep arriving, unless a batch is full.
	Aggregation time.Duration
}

// Instances is safe for concurrent use.
type Instances struct {
	options       Options
	byID          *batch.Batcher[nodeinfo.ProviderID, outcome[ecs.Instance]]
	byAddress     *batch.Batcher[netip.Addr, []ecs.Instance]
	byHostName    *batch.Batcher[string, []ecs.Instance]
	checks        *batch.Batcher[primaryInterface, outcome[bool]]
	stopped       *cache.Expiring // by provider ID
	brake         *brake
	uninitialized prometheus.Gauge
}

var _ cloudprovider.InstancesV2 = (*Instances)(nil)

// New makes no call and starts nothing.
func New(options Options) *Instances {
	i := &Instances{
		options: options,
		stopped: cache.NewExpiring(),
		brake:   newBrake(options),
		uninitialized: options.Metrics.NewGaugeVec("ccm_nodes_uninitialized",
			"Nodes that wait to be initialised: they have the cloud provider's taint and are not left alone on purpose.").WithLabelValues(),
	}
	i.byID = pacedBatcher(options, i.readByID)
	i.checks = pacedBatcher(options, i.readChecks)
	i.byAddress = pacedBatcher(options, func(ctx context.Context, addresses []netip.Addr) (map[netip.Addr][]ecs.Instance, error) {
		return options.ECS.InstancesByAddress(ctx, addresses, options.ClusterTag)
	})
	i.byHostName = pacedBatcher(options, func(ctx context.Context, names []string) (map[string][]ecs.Instance, error) {
		return options.ECS.InstancesByHostName(ctx, names, options.ClusterTag)
	})
	return i
}

// Serves reports whether InstanceMetadata has anything to say of the node.
// An excluded node is initialised once, since it would otherwise never run a pod.
func Serves(node *v1.Node) bool {
	if nodeinfo.IsUninitialized(node) {
		return !nodeinfo.IsVirtual(node) && !nodeinfo.IsHybrid(node) && !nodeinfo.IsTianwen(node)
	}
	_, managed := nodeinfo.ManagedInstance(node)
	return managed
}

// InstanceMetadata describes a node's instance, and does what the stock node
// controller omits: it readies a new node for the removal of its taint, and
// keeps the labels of the others current. It writes the addresses itself and
// returns none, because that controller would write them after the taint has
// gone, out of order, and again on every refresh.
func (i *Instances) InstanceMetadata(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	// The caller's copy is filtered; this one has all its annotations.
	if whole, err := i.options.Nodes.Get(node.Name); err == nil && whole.UID == node.UID {
		node = whole
	}
	if !Serves(node) || nodeinfo.IsLingjun(node) {
		return &cloudprovider.InstanceMetadata{}, nil
	}
	start := time.Now()
	metadata, err := i.sync(ctx, node)
	i.options.Metrics.NodeLatency.WithLabelValues(metrics.VerbReconcile).Observe(metrics.Milliseconds(time.Since(start)))
	// If the instance of an initialised node is gone, the lifecycle controller reports that.
	leaving := apierrors.IsNotFound(err) || errors.Is(err, cloudprovider.InstanceNotFound) && !nodeinfo.IsUninitialized(node)
	if err != nil && ctx.Err() == nil && !leaving {
		i.options.Recorder.Event(node, v1.EventTypeWarning, reasonSyncFailed, err.Error())
	}
	return metadata, err
}

func (i *Instances) sync(ctx context.Context, node *v1.Node) (*cloudprovider.InstanceMetadata, error) {
	priority := openapi.PriorityAudit
	if nodeinfo.IsUninitialized(node) {
		priority = openapi.PriorityNodeAddition
	}
	ctx = openapi.WithPriority(ctx, priority)
	instance, err := i.find(ctx, node)
	if err != nil {
		return nil, err
	}
	metadata, err := describe(node, instance, i.options.IPv6)
	if err != nil {
		return nil, err
	}
	if nodeinfo.IsUninitialized(node) {
		err = i.prepare(ctx, node, instance, metadata)
	} else {
		err = i.refresh(ctx, node, instance, metadata)
	}
	if err != nil {
		return nil, err
	}
	metadata.NodeAddresses = nil
	return metadata, nil
}

// InstanceExists says no only for a node that has stopped reporting, whose
// instance is definitely gone, and whose deletion the brake allows.
func (i *Instances) InstanceExists(ctx context.Context, node *v1.Node) (bool, error) {
	id, managed := nodeinfo.ManagedInstance(node)
	if !managed {
		return true, nil
	}
	ctx = openapi.WithPriority(ctx, openapi.PriorityNodeRemoval)
	_, found, err := i.readStatus(ctx, id)
	switch {
	case err != nil:
		return true, err
	case found || nodeinfo.Condition(node, v1.NodeReady) != v1.ConditionUnknown:
		i.brake.forget(node)
		return true, nil
	case id.Region != i.options.ECS.Region():
		i.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonDeleteFailed,
			"Instance %s was not found, but the node is kept: it names region %s, and the controller runs in %s",
			id.InstanceID, id.Region, i.options.ECS.Region())
		return true, nil
	}
	gone, err := i.brake.confirm(ctx, node)
	if err != nil && ctx.Err() == nil {
		i.options.Recorder.Eventf(node, v1.EventTypeWarning, reasonDeleteFailed,
			"Instance %s was not found, but the node is kept, since that could not be confirmed: %v", id.InstanceID, err)
	}
	return !gone, err
}

// InstanceShutdown reports whether the node's instance is stopped.
func (i *Instances) InstanceShutdown(ctx context.Context, node *v1.Node) (bool, error) {
	id, managed := nodeinfo.ManagedInstance(node)
	if !managed {
		return false, nil
	}
	if stopped, ok := i.stopped.Get(id); ok {
		return stopped.(bool), nil
	}
	stopped, _, err := i.readStatus(openapi.WithPriority(ctx, openapi.PriorityNodeRemoval), id)
	return stopped, err
}

func (i *Instances) readStatus(ctx context.Context, id nodeinfo.ProviderID) (stopped, found bool, err error) {
	instance, found, err := get(ctx, i.byID, id)
	if err != nil {
		return false, false, err
	}
	i.stopped.Set(id, instance.Stopped(), statusLifetime)
	return instance.Stopped(), found, nil
}

// Waits reports whether a node is still to be initialised.
func Waits(node *v1.Node) bool { return nodeinfo.IsUninitialized(node) && Serves(node) }

// SetWaiting updates the gauge of such nodes.
func (i *Instances) SetWaiting(count int) { i.uninitialized.Set(float64(count)) }

// CountHalted updates the gauge of the nodes that the brake keeps, from the cache alone.
func (i *Instances) CountHalted() error {
	if !i.brake.keepsSome() {
		i.brake.gauge.Set(0)
		return nil
	}
	nodes, err := i.options.Nodes.List(labels.Everything())
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	i.brake.updateGauge(nodes)
	return nil
}

// DeletionHalted reports whether the brake keeps some node.
func (i *Instances) DeletionHalted() bool { return i.brake.keepsSome() }
