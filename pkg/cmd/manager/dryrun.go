package manager

import (
	"context"
	"os"

	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
)

// dryRun prints the plan, and writes the pre-check Event. Like the official controller's, it succeeds whatever it finds.
func (m *manager) dryRun(ctx context.Context, client kubernetes.Interface) error {
	view, err := preview.Snapshot(ctx, client, "", m.flags.services.tlsSecrets)
	if err != nil {
		return err
	}
	balancers, err := m.newBalancers(view)
	if err != nil {
		return err
	}
	selected := map[alibaba.Kind]bool{alibaba.CLB: m.flags.selected.clb, alibaba.NLB: m.flags.selected.nlb}
	var services []manifest.Stored
	for _, service := range view.AllServices() {
		if selected[preview.KindOf(balancers, service)] {
			services = append(services, manifest.Stored{Service: service})
		}
	}
	plan := preview.Build(ctx, balancers, services, func() {})
	if err := ctx.Err(); err != nil {
		return err
	}
	plan.Print(os.Stdout, false)
	return plan.Precheck().Publish(ctx, client)
}
