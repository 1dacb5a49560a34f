package manager

import (
	"context"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/cloud-provider/names"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/node"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/instances"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/routes"
)

// wireNodes adds the node and node lifecycle controllers.
func (m *manager) wireNodes(ctx context.Context, w *wiring) error {
	f := m.flags
	if !f.selected.node && !f.selected.nodeLifecycle || f.dryRun {
		return nil
	}
	machines, err := ecs.New(m.api, m.settings.VPCID)
	if err != nil {
		return err
	}
	shared, err := m.nodeOptions(ctx, "node-controller")
	if err != nil {
		return err
	}
	routesIPv6 := slices.ContainsFunc(f.clusterCIDRs, func(p netip.Prefix) bool { return p.Addr().Is6() })
	options := instances.Options{
		ECS: machines, Client: shared.Client.CoreV1().Nodes(), Nodes: shared.Nodes.Lister(), Recorder: shared.Recorder, Metrics: m.metrics,
		IPv6:        m.settings.Features.IPv6DualStack || routesIPv6,
		CloudRoutes: f.configureRoutes, KeepSourceDestCheck: f.skipDisableSourceDestCheck,
		BatchSize: f.nodeBatchSize, Aggregation: f.aggregationWait,
	}
	// Only ACK sets the default tag, and an address is unique in a VPC without it.
	if m.settings.ClusterTagKey != config.DefaultClusterTagKey {
		options.ClusterTag = m.settings.ClusterTagKey
	}
	known := instances.New(options)
	w.parts.Instances = known
	if f.selected.node {
		w.controllers[names.CloudNodeController] = starter(w, shared, func(o node.Options) (node.Runner, error) {
			return node.NewInitializer(o, known)
		})
	}
	if f.selected.nodeLifecycle {
		w.controllers[names.CloudNodeLifecycleController] = starter(w, shared, func(o node.Options) (node.Runner, error) {
			return node.NewLifecycle(o, known)
		})
	}
	return nil
}

// wireRoutes adds the route controller.
func (m *manager) wireRoutes(ctx context.Context, w *wiring) error {
	f := m.flags
	if !f.selected.route || f.dryRun {
		return nil
	}
	machines, err := ecs.New(m.api, m.settings.VPCID)
	if err != nil {
		return err
	}
	network, err := vpc.New(m.api, m.settings.VPCID)
	if err != nil {
		return err
	}
	shared, err := m.nodeOptions(ctx, "route-controller")
	if err != nil {
		return err
	}
	options := routes.Options{
		VPC: network, ECS: machines, Nodes: shared.Nodes.Lister(), Recorder: shared.Recorder, Metrics: m.metrics,
		ClusterCIDRs: f.clusterCIDRs, TableIDs: m.settings.RouteTableIDs, Period: f.routePeriod, BatchSize: f.routeBatchSize,
	}
	// Clusters that share the default ID would take each other's routes for their own.
	if m.settings.ClusterID != config.DefaultClusterID {
		options.ClusterID = m.settings.ClusterID
	}
	tables := routes.New(options)
	w.parts.Routes = tables
	w.controllers[names.NodeRouteController] = starter(w, shared, func(o node.Options) (node.Runner, error) {
		return node.NewRouter(o, tables)
	})
	return nil
}

func (m *manager) nodeOptions(ctx context.Context, component string) (node.Options, error) {
	client, err := m.kube.client(component)
	if err != nil {
		return node.Options{}, err
	}
	events := record.NewBroadcaster(record.WithContext(ctx))
	events.StartStructuredLogging(2)
	events.StartRecordingToSink(&typedcore.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return node.Options{
		Client: client, Nodes: m.kube.informers.Core().V1().Nodes(), Metrics: m.metrics,
		Recorder: events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: component}),
		Workers:  m.flags.nodeWorkers, RefreshPeriod: m.flags.nodeStatusPeriod, MonitorPeriod: m.flags.nodeMonitorPeriod,
	}, nil
}

// starter builds a controller in the leader, when the cloud provider has all its parts.
func starter(w *wiring, options node.Options, build func(node.Options) (node.Runner, error)) startFunc {
	return func(ctx context.Context) error {
		options.Cloud = provider.New(w.parts)
		options.StockMetrics = controllermetrics.NewControllerManagerMetrics(programName)
		controllermetrics.Register()
		run, err := build(options)
		if err != nil {
			return err
		}
		go run(ctx)
		return nil
	}
}
