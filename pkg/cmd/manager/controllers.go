package manager

import (
	"context"
	"fmt"

	"k8s.io/klog/v2"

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
	// dryRun runs in place of the controllers under --dry-run, without a lease.
	dryRun func(context.Context) error
}

// wire builds what m.flags.selected asks for. It runs in every replica before
// the election, so it must not write to the cluster or the cloud.
func (m *manager) wire(ctx context.Context, w *wiring) error {
	for _, add := range []func(context.Context, *wiring) error{m.wireNodes, m.wireRoutes, m.wireServices} {
		if err := add(ctx, w); err != nil {
			return err
		}
	}
	return nil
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
