// Package loadbalancer implements cloudprovider.LoadBalancer for both kinds. It joins a Service's
// desired state to the engine of its kind, and keeps the Service's record.
package loadbalancer

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"time"

	v1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/desired"
)

// Options configure a Provider. API and View are required.
type Options struct {
	API      *openapi.Client
	View     *kubeview.View
	Settings config.Settings
	// These are the cluster's defaults for the annotations of the same meaning.
	CompleteAdoption, ReportDrift, GateOnRegistration bool
	// BatchSize is the most backends in one CLB call, and FirstPoll the first wait for an NLB job.
	BatchSize int
	FirstPoll time.Duration
	Engine    lb.Options
}

// Provider serves Services with CLBs and NLBs. Calls for one Service must not overlap.
// It reads nodes from its own view, so the nodes that a caller passes play no part.
type Provider struct {
	view    *kubeview.View
	policy  desired.Policy
	engines map[alibaba.Kind]*lb.Engine
}

var _ cloudprovider.LoadBalancer = (*Provider)(nil)

// New returns a provider. It makes no call.
func New(options Options) (*Provider, error) {
	settings, api := options.Settings, options.API
	compute, computeErr := ecs.New(api, settings.VPCID)
	network, networkErr := vpc.New(api, settings.VPCID)
	if err := errors.Join(computeErr, networkErr); err != nil {
		return nil, err
	}
	table, lookups := annotation.NewTable(), vpcLookups{compute, network}
	clbTraits, nlbTraits := clb.Traits(table, cmp.Or(options.BatchSize, clb.DefaultBatchSize)), nlb.Traits(table)
	clbDriver := clb.New(api, network, clbTraits, clb.Options{VPCID: settings.VPCID, VSwitchIDs: settings.VSwitchIDs})
	nlbDriver := nlb.New(api, compute, network, nlbTraits, nlb.Options{ClusterID: settings.ClusterID, VPCID: settings.VPCID,
		VSwitchIDs: settings.VSwitchIDs, NodeZones: options.View.NodeZones, FirstPoll: options.FirstPoll})

	policy := PolicyOf(settings)
	policy.CompleteAdoption, policy.ReportDrift, policy.GateOnRegistration = options.CompleteAdoption, options.ReportDrift, options.GateOnRegistration
	return &Provider{view: options.View, policy: policy, engines: map[alibaba.Kind]*lb.Engine{
		alibaba.CLB: lb.NewEngine(clbTraits, clbDriver, lookups, options.Engine),
		alibaba.NLB: lb.NewEngine(nlbTraits, nlbDriver, lookups, options.Engine),
	}}, nil
}

// PolicyOf is what a cloud config decides for Services.
func PolicyOf(settings config.Settings) desired.Policy {
	policy := desired.Policy{
		ClusterID: settings.ClusterID, ResourceGroupID: settings.ResourceGroupID, DefaultKind: alibaba.CLB,
		PodBackends: settings.PodBackends, ForbidPublic: settings.DisablePublicSLB, MayReuse: settings.MayReuse,
		TypeAnnotation: settings.Features.LoadBalancerTypeAnnotation, IPv6: settings.Features.IPv6DualStack,
	}
	if settings.DefaultLoadBalancerKind == config.KindNLB {
		policy.DefaultKind = alibaba.NLB
	}
	return policy
}

// Select says which kind serves a Service, and which must be released.
func (p *Provider) Select(service *v1.Service) desired.Selection { return p.policy.Select(service) }

// Engine returns the engine of a kind.
func (p *Provider) Engine(kind alibaba.Kind) *lb.Engine { return p.engines[kind] }

// Desired builds what a Service asks of a kind, from the caches.
func (p *Provider) Desired(kind alibaba.Kind, service *v1.Service) *desired.State {
	return p.policy.Build(p.engines[kind].Traits(), service, p.view.SlicesOf(service), p.view)
}

// Preserves reports whether a Service asks, or seems to ask, that its balancer outlive it.
func (p *Provider) Preserves(service *v1.Service) bool {
	kind := p.Select(service).Kind
	if kind == "" {
		return false
	}
	d := p.policy.Build(p.engines[kind].Traits(), service, nil, desired.EmptyCluster{})
	return d.Preserve || d.Undeletable != nil
}

// Forget drops what is remembered of a Service that is gone.
func (p *Provider) Forget(service *v1.Service) {
	for _, engine := range p.engines {
		engine.Forget(p.GetLoadBalancerName(context.Background(), "", service))
	}
}

// GetLoadBalancerName returns the default name of a Service's instance.
func (p *Provider) GetLoadBalancerName(_ context.Context, _ string, service *v1.Service) string {
	return cloudprovider.DefaultLoadBalancerName(service)
}

// GetLoadBalancer reads a Service's balancer afresh.
func (p *Provider) GetLoadBalancer(ctx context.Context, _ string, service *v1.Service) (*v1.LoadBalancerStatus, bool, error) {
	reports, err := p.Preview(ctx, service)
	for _, report := range reports {
		if report.Result.Observed.Instance != nil {
			return report.Status, true, err
		}
	}
	return nil, false, err
}

// EnsureLoadBalancer is the full sync. It applies the configuration if that was edited, and otherwise audits it.
// The context must carry a Reporter.
func (p *Provider) EnsureLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) (*v1.LoadBalancerStatus, error) {
	report, err := p.sync(ctx, service, true)
	if report == nil {
		return nil, err
	}
	return report.Status, err
}

// UpdateLoadBalancer is the backend sync. The context must carry a Reporter.
func (p *Provider) UpdateLoadBalancer(ctx context.Context, _ string, service *v1.Service, _ []*v1.Node) error {
	_, err := p.sync(ctx, service, false)
	return err
}

// vpcLookups implements lb.Network.
type vpcLookups struct {
	*ecs.Client
	vpc *vpc.Client
}

func (l vpcLookups) CIDRs(ctx context.Context) ([]netip.Prefix, error) { return l.vpc.CIDRs(ctx) }

func (l vpcLookups) ElasticIP(ctx context.Context, address string) (lb.ElasticIP, bool, error) {
	eip, found, err := l.vpc.EIPByAddress(ctx, address)
	return lb.ElasticIP{ID: eip.ID, Address: eip.Address, BoundTo: eip.InstanceID}, found, err
}
