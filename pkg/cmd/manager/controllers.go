package manager

import (
	"context"

	"k8s.io/cloud-provider/app"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
)

// wiring is what the manager runs.
type wiring struct {
	// parts become the cloud provider.
	parts provider.Parts
	// controllers are started in the leader, before the shared informers. Each
	// must return at once; its context ends with the leadership.
	controllers map[string]app.InitFunc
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
