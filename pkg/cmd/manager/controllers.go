package manager

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/gateway"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
)

// startFunc starts a controller, and returns at once. Its context ends with the leadership.
type startFunc func(context.Context) error

// wiring is what the manager runs.
type wiring struct {
	// parts become the cloud provider.
	parts provider.Parts
	// controllers are started in the leader, before the shared informers.
	controllers map[string]startFunc
	// view and gateways are shared by controllers. Each is nil until one needs it.
	view     *kubeview.View
	gateways *gateway.Controller
}

// wire builds what m.flags.selected asks for. It runs in every replica before
// the election, so it must not write to the cluster or the cloud.
func (m *manager) wire(ctx context.Context, w *wiring) error {
	for _, add := range []func(context.Context, *wiring) error{m.wireNodes, m.wireRoutes, m.wireServices, m.wireDNS} {
		if err := add(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

func (m *manager) sharedView(w *wiring) (*kubeview.View, error) {
	if w.view != nil {
		return w.view, nil
	}
	client, err := m.kube.client("service-controller")
	if err != nil {
		return nil, err
	}
	w.view, err = kubeview.New(client, m.kube.informers, m.extras())
	return w.view, err
}

// startControllers starts the controllers, and then their informers, which wait for an API server that is away.
func (m *manager) startControllers(ctx context.Context, w *wiring) error {
	for name, start := range w.controllers {
		if err := start(ctx); err != nil {
			return fmt.Errorf("starting %s: %w", name, err)
		}
		klog.InfoS("Started a controller", "name", name)
	}
	m.kube.informers.Start(ctx.Done())
	return nil
}
