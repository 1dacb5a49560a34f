package manager

import (
	"cmp"
	"context"
	"os"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
)

// dryRun runs in place of the controllers, without a lease. Like the official controller's, it succeeds whatever it finds.
func (m *manager) dryRun(ctx context.Context) error {
	if len(m.flags.selected.kinds()) > 0 {
		if err := m.previewBalancers(ctx); err != nil {
			return err
		}
	}
	if m.flags.selected.pvtz {
		return m.previewZone(ctx)
	}
	return nil
}

// previewZone prints the changes of records. They stay out of the pre-check Event, which is about balancers.
func (m *manager) previewZone(ctx context.Context) error {
	clients, err := m.kube.gatewayClients("service-controller")
	if err != nil {
		return err
	}
	if !m.flags.services.gatewayAPI {
		clients.Gateway = nil
	}
	survey, err := preview.SurveyZone(ctx, m.api, clients, m.dnsOptions())
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	survey.Zone(nil, func(string) bool { return true }).Print(os.Stdout, false)
	return nil
}

// previewBalancers prints their plan, and writes the pre-check Event.
func (m *manager) previewBalancers(ctx context.Context) error {
	client, err := m.kube.client("service-controller")
	if err != nil {
		return err
	}
	view, err := preview.Snapshot(ctx, client, "", m.extras())
	if err != nil {
		return err
	}
	balancers, err := m.newBalancers(view)
	if err != nil {
		return err
	}
	services, err := m.previewGateways(ctx, view)
	if err != nil {
		return err
	}
	for _, service := range view.AllServices() {
		services = append(services, manifest.Stored{Service: service})
	}
	services = slices.DeleteFunc(services, func(service manifest.Stored) bool {
		return !slices.Contains(m.flags.selected.kinds(), preview.KindOf(balancers, service.Service))
	})
	plan := preview.Build(ctx, balancers, services, func() {})
	if err := ctx.Err(); err != nil {
		return err
	}
	plan.Print(os.Stdout, false)
	return plan.Precheck().Publish(ctx, client)
}

// previewGateways adds Gateways to the view of a dry run, and returns their stand-ins. Services do not wait for CRDs or permissions.
func (m *manager) previewGateways(ctx context.Context, view *kubeview.View) ([]manifest.Stored, error) {
	if !m.flags.services.gatewayAPI {
		return nil, nil
	}
	clients, err := m.kube.gatewayClients("gateway-controller")
	if err != nil {
		return nil, err
	}
	gateways, err := preview.ReadGateways(ctx, clients)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		klog.FromContext(ctx).Error(cmp.Or(gatewayview.Probe(ctx, clients), err), "The dry run leaves Gateways out")
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	gateways.Join(view)
	return gateways.Stored(view, gateways.OursIn(metav1.NamespaceAll)), nil
}
