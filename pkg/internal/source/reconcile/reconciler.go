// Package reconcile joins a Service to the engines of its balancers, and reports what came of that.
package reconcile

import (
	"context"
	"errors"
	"net/netip"
	"sync/atomic"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Options configure a Reconciler. API and View are required.
type Options struct {
	API      *openapi.Client
	View     *kubeview.View
	Settings config.Settings
	// Defaults add to the cluster's layer of settings what the cloud config has no key for.
	Defaults setting.Settings
	// BatchSize is the most backends in one CLB call.
	BatchSize int
	Engine    engine.Options
	// Off is to previews what that of a Request is to syncs.
	Off []alibaba.Kind
}

// Reconciler serves Services with CLBs and NLBs. Of the calls for one Service, those for members may overlap
// each other and one full sync, unless a balancer is leaving.
type Reconciler struct {
	view     *kubeview.View
	policy   services.Policy
	products map[alibaba.Kind]services.Product
	engines  map[alibaba.Kind]*engine.Engine
	off      []alibaba.Kind
	serial   atomic.Int64
	// counting is taken by a creation that a count of balancers must allow.
	counting chan struct{}
}

// New returns a reconciler. It makes no call.
func New(options Options) (*Reconciler, error) {
	settings, api := options.Settings, options.API
	compute, computeErr := ecs.New(api, settings.VPCID)
	network, networkErr := vpc.New(api, settings.VPCID)
	if err := errors.Join(computeErr, networkErr); err != nil {
		return nil, err
	}
	r := &Reconciler{view: options.View, policy: services.PolicyOf(settings), products: services.Products(options.BatchSize),
		engines: map[alibaba.Kind]*engine.Engine{}, counting: make(chan struct{}, 1), off: options.Off}
	r.policy.Namespaces = options.View
	r.policy.Defaults = r.policy.Defaults.With(options.Defaults)
	for kind, product := range map[alibaba.Kind]driver.Driver{
		alibaba.CLB: clb.New(api, network, r.products[alibaba.CLB].Traits,
			clb.Options{VPCID: settings.VPCID, VSwitchIDs: settings.VSwitchIDs}),
		alibaba.NLB: nlb.New(api, compute, network, r.products[alibaba.NLB].Traits, nlb.Options{ClusterID: settings.ClusterID,
			VPCID: settings.VPCID, VSwitchIDs: settings.VSwitchIDs, NodeZones: options.View.NodeZones}),
	} {
		r.engines[kind] = engine.New(r.products[kind].Traits, product, vpcLookups{compute, network}, options.Engine)
	}
	r.policy.VPCRanges = r.engines[alibaba.NLB].Finder().KnownRanges
	return r, nil
}

// Policy is what the operator has decided.
func (r *Reconciler) Policy() services.Policy { return r.policy }

// Select lists the balancers of a Service.
func (r *Reconciler) Select(service *v1.Service) services.Selection { return r.policy.Select(service) }

// FollowsPods is a quick guess at whether a Service's backends change with its pods.
func (r *Reconciler) FollowsPods(service *v1.Service) bool {
	return r.policy.FollowsPods(service) || r.view.HasVirtualNodes()
}

// Engine returns the engine of a kind.
func (r *Reconciler) Engine(kind alibaba.Kind) *engine.Engine { return r.engines[kind] }

// Desired builds what a Service asks of a kind, from the caches.
func (r *Reconciler) Desired(kind alibaba.Kind, service *v1.Service) *services.State {
	return r.policy.Build(r.products[kind], service, r.view.SlicesOf(service), r.view)
}

// DesiredAlone is Desired without the Secrets, nodes and pods around the Service.
func (r *Reconciler) DesiredAlone(kind alibaba.Kind, service *v1.Service) *services.State {
	return r.policy.BuildAlone(r.products[kind], service)
}

// Forget drops what is remembered of a Service that is gone.
func (r *Reconciler) Forget(service *v1.Service) {
	for _, e := range r.engines {
		e.Forget(services.DefaultName(service))
	}
}

// vpcLookups implements driver.Network.
type vpcLookups struct {
	*ecs.Client
	vpc *vpc.Client
}

func (l vpcLookups) CIDRs(ctx context.Context) ([]netip.Prefix, error) { return l.vpc.CIDRs(ctx) }

func (l vpcLookups) ElasticIP(ctx context.Context, address string) (model.ElasticIP, bool, error) {
	eip, found, err := l.vpc.EIPByAddress(ctx, address)
	return model.ElasticIP{ID: eip.ID, Address: eip.Address, BoundTo: eip.InstanceID}, found, err
}
