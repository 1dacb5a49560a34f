// Package node runs the stock node, node lifecycle and route controllers of
// k8s.io/cloud-provider. Each sees only the nodes that concern it, and acts
// through a client that makes its writes safe.
package node

import (
	"context"
	"fmt"
	"maps"
	"net"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	cloudprovider "k8s.io/cloud-provider"
	cloudapi "k8s.io/cloud-provider/api"
	stocknode "k8s.io/cloud-provider/controllers/node"
	stocklifecycle "k8s.io/cloud-provider/controllers/nodelifecycle"
	stockroute "k8s.io/cloud-provider/controllers/route"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	_ "k8s.io/controller-manager/pkg/features/register" // The stock route controller reads a feature gate.
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/instances"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/routes"
)

// These polls read only memory, unless a node has changed.
const (
	routePoll     = 200 * time.Millisecond
	lifecyclePoll = 500 * time.Millisecond
	gaugePoll     = time.Second
)

// Options are what the three controllers share.
type Options struct {
	Cloud        cloudprovider.Interface
	Client       kubernetes.Interface
	Nodes        coreinformers.NodeInformer
	Recorder     record.EventRecorder
	Metrics      *metrics.Metrics
	StockMetrics *controllermetrics.ControllerManagerMetrics

	// Workers is how many nodes are handled at once, which bounds the size of a batch.
	Workers int
	// RefreshPeriod is how often addresses and labels are compared with the cloud.
	RefreshPeriod time.Duration
	// MonitorPeriod is the longest time between two looks at the instance of a node that is not ready or not initialised.
	MonitorPeriod time.Duration
}

// Runner runs a controller until the context ends.
type Runner func(context.Context)

// NewInitializer returns the controller that initialises nodes and refreshes
// them. The provider must be the cloud's InstancesV2.
func NewInitializer(options Options, provider *instances.Instances) (Runner, error) {
	view := filteredView(resyncing{options.Nodes, options.MonitorPeriod}, func(node *v1.Node) *v1.Node {
		if !instances.Serves(node) {
			return nil
		}
		if _, ok := node.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr]; !ok {
			return node
		}
		// The provider honours --node-ip. The stock controller would look for it among addresses that it is not given.
		shown := *node
		shown.Annotations = maps.Clone(node.Annotations)
		delete(shown.Annotations, cloudapi.AnnotationAlphaProvidedIPAddr)
		return &shown
	})
	workers := int32(options.Workers) // A worker count is small.
	stock, err := stocknode.NewCloudNodeController(view, guard(options, limits{}), options.Cloud, options.RefreshPeriod, workers, workers)
	if err != nil {
		return nil, fmt.Errorf("creating the node controller: %w", err)
	}
	uninitialized, err := subset(options.Nodes, "uninitialized", instances.Waits)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) {
		go wait.UntilWithContext(ctx, func(context.Context) { provider.SetWaiting(len(uninitialized())) }, gaugePoll)
		stock.RunWithContext(ctx, options.StockMetrics)
	}, nil
}

// NewLifecycle returns the controller that taints the nodes of stopped
// instances and deletes those of released ones.
func NewLifecycle(options Options, provider *instances.Instances) (Runner, error) {
	list, err := subset(options.Nodes, "suspect", isSuspect)
	if err != nil {
		return nil, err
	}
	watch := &suspects{list: list, longest: options.MonitorPeriod, halted: provider.DeletionHalted}
	stock, err := stocklifecycle.NewCloudNodeLifecycleController(
		listView(options.Nodes, watch.due), guard(options, limits{deletable: watch}), options.Cloud, lifecyclePoll, maxSuspects)
	if err != nil {
		return nil, fmt.Errorf("creating the node lifecycle controller: %w", err)
	}
	synced := options.Nodes.Informer().HasSynced
	return func(ctx context.Context) {
		// The brake judges by the whole fleet, and the stock controller does not wait for it.
		if cache.WaitForCacheSync(ctx.Done(), synced) {
			go keepGauge(ctx, provider.CountHalted)
			stock.Run(ctx, options.StockMetrics)
		}
	}, nil
}

func keepGauge(ctx context.Context, count func() error) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := count(); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot count nodes")
		}
	}, gaugePoll)
}

// NewRouter returns the route controller. The provider must be the cloud's Routes.
func NewRouter(options Options, provider *routes.Routes) (Runner, error) {
	registration, err := options.Nodes.Informer().AddEventHandler(provider.EventHandler())
	if err != nil {
		return nil, fmt.Errorf("watching nodes: %w", err)
	}
	// The provider decides which routes are ours, and some lie outside the cluster's ranges.
	everywhere := []*net.IPNet{
		{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 8*net.IPv4len)},
		{IP: net.IPv6zero, Mask: net.CIDRMask(0, 8*net.IPv6len)},
	}
	view := listView(options.Nodes, func() ([]*v1.Node, error) { return provider.Nodes(), nil })
	stock, err := stockroute.New(provider, guard(options, limits{keepsStatus: provider.KeepsCondition}), view, "", everywhere)
	if err != nil {
		return nil, fmt.Errorf("creating the route controller: %w", err)
	}
	return func(ctx context.Context) {
		if cache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
			stock.Run(ctx, routePoll, options.StockMetrics)
		}
	}, nil
}
