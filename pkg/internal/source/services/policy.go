package services

import (
	"cmp"
	"net/netip"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// Policy is what the operator has decided for the whole cluster.
type Policy struct {
	ClusterID string
	// Defaults is the cluster's layer of settings, by the keys of their annotations.
	Defaults setting.Settings
	// Policies decide for each namespace. Namespaces may be nil unless they have a selector or a count.
	Policies   config.Policies
	Namespaces Namespaces
	// TypeAnnotation and IPv6 are the feature gates LoadBalancerTypeAnnotation and IPv6DualStack.
	TypeAnnotation, IPv6 bool
	// Companion leaves every Service alone that is not of our own classes.
	Companion bool
	// NoPrivateZone is set if the controller is known to publish no names.
	NoPrivateZone bool
	// VPCRanges returns those that have been read. It may be nil.
	VPCRanges func() []netip.Prefix

	// ungoverned also leaves out what earlier policies have given a Service.
	ungoverned bool
}

// PolicyOf is what a cloud config decides for Services.
func PolicyOf(settings config.Settings) Policy {
	defaults := setting.Settings{}
	if settings.DefaultLoadBalancerKind == config.KindNLB {
		defaults[annotation.KindKey] = "nlb"
	}
	if settings.PodBackends {
		defaults[annotation.BackendType] = "eni"
	}
	if settings.ResourceGroupID != "" {
		defaults[setting.ResourceGroupID] = settings.ResourceGroupID
	}
	return Policy{ClusterID: settings.ClusterID, Defaults: defaults, Policies: settings.AllPolicies(),
		TypeAnnotation: settings.Features.LoadBalancerTypeAnnotation, IPv6: settings.Features.IPv6DualStack, Companion: settings.Companion,
		NoPrivateZone: settings.PrivateZone.Off || settings.Companion}
}

// Product is one kind of balancer, as a Service sees it.
type Product struct {
	Kind alibaba.Kind
	model.Traits
	Annotations *annotation.Parser
}

// Products describes every kind. batchSize is the most backends in one CLB call, and 0 for the default.
func Products(batchSize int) map[alibaba.Kind]Product {
	table := annotation.NewTable()
	classic, network := table.Parser(alibaba.CLB), table.Parser(alibaba.NLB)
	return map[alibaba.Kind]Product{
		alibaba.CLB: {alibaba.CLB, clb.Traits(classic.Rules, cmp.Or(batchSize, clb.DefaultBatchSize)), classic},
		alibaba.NLB: {alibaba.NLB, nlb.Traits(network.Rules), network},
	}
}

// Cluster is a view of the objects around a Service. What it returns is only read.
type Cluster interface {
	endpoints.Cluster
	// ServicesOn lists the Services that use an instance, or ask to. Sees says whether that covers a namespace.
	ServicesOn(instanceID string) []*v1.Service
	Sees(namespace string) bool
	// KeyPair reads a TLS Secret. Its error is shown on the Service.
	KeyPair(namespace, name string) (*model.KeyPair, error)
	// Routing is asked only about a stand-in.
	Routing(standIn *v1.Service) standin.Routing
}

// emptyCluster has no nodes or pods, and takes every Secret for good.
type emptyCluster struct{}

func (emptyCluster) Nodes() []*v1.Node               { return nil }
func (emptyCluster) NodesAt(string) []*v1.Node       { return nil }
func (emptyCluster) Node(string) *v1.Node            { return nil }
func (emptyCluster) Pod(_, _ string) *v1.Pod         { return nil }
func (emptyCluster) HasVirtualNodes() bool           { return false }
func (emptyCluster) ServicesOn(string) []*v1.Service { return nil }
func (emptyCluster) Sees(string) bool                { return false }

func (emptyCluster) Routing(*v1.Service) standin.Routing { return standin.Routing{} }

func (emptyCluster) KeyPair(_, _ string) (*model.KeyPair, error) {
	return &model.KeyPair{Fingerprint: "unknown"}, nil
}
