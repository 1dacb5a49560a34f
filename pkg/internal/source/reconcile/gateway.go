package reconcile

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file has the steps of a sync that only a Gateway's stand-in needs.

// withVPCRanges builds a state again if its choice between pods and node ports depends on ranges that had not been read.
// Only a full sync renews them, so that a pod's change costs no read.
func (r *Reconciler) withVPCRanges(ctx context.Context, d *services.State, service *v1.Service, full bool) (*services.State, error) {
	finder := r.engines[alibaba.NLB].Finder()
	if !d.NeedsVPCRanges || d.Paused || !full && len(d.VPCRanges) > 0 {
		return d, nil
	}
	ranges, err := finder.Ranges(ctx)
	if err != nil && len(d.VPCRanges) == 0 {
		return d, fmt.Errorf("read the VPC's ranges, which decide between pods and node ports: %w", err)
	}
	// After a failure, those of the last read will do.
	if err == nil && !slices.Equal(ranges, d.VPCRanges) {
		d = r.Desired(d.Kind, service)
	}
	return d, nil
}

// freshlyRouted is a view in which a stand-in has a given routing.
type freshlyRouted struct {
	*kubeview.View
	routing standin.Routing
}

func (f freshlyRouted) Routing(*v1.Service) standin.Routing { return f.routing }

// freshCluster has the routes as the API server has them, and so too the backends of the ports that would have none.
func (h hooks) freshCluster(ctx context.Context, planned *model.Balancer) (services.Cluster, error) {
	if !standin.Is(h.request.Service) {
		return h.view, nil
	}
	var emptied []model.Port
	for _, listener := range planned.Listeners {
		if !planned.Sets[listener.Set].Serves() {
			emptied = append(emptied, listener.Serves)
		}
	}
	routing, err := h.view.Gateways.FreshRouting(ctx, h.request.Service, emptied)
	return freshlyRouted{h.view, routing}, err
}

// showAskedAddresses adds those of a Gateway's spec that the instance has, and that the status lacks.
func (b *Balancer) showAskedAddresses(instance *model.Instance) {
	zones := setting.Zones(instance.Settings[setting.ZoneMaps])
	for _, address := range b.Desired.AskedAddresses() {
		private := slices.ContainsFunc(zones, func(zone setting.Zone) bool { return zone.PrivateIP == address })
		shown := slices.ContainsFunc(b.Status.Ingress, func(ingress v1.LoadBalancerIngress) bool { return ingress.IP == address })
		if !shown && (private || slices.Contains(instance.PublicIPs, address)) {
			b.Status.Ingress = append(b.Status.Ingress, v1.LoadBalancerIngress{IP: address})
		}
	}
}
