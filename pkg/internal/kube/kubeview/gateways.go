package kubeview

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// Gateways adds the stand-ins of our Gateways to a view. It has none while the Gateway API is not available.
type Gateways interface {
	// Settled reports whether the stand-ins are all there, or are known not to be had for now.
	Settled() bool
	// StandIn returns nil for a Gateway that does not exist, or is none of ours.
	StandIn(name cache.ObjectName) *v1.Service
	StandInsIn(namespace string) []*v1.Service
	// Naming lists the stand-ins of the Gateways that have a route which names a Service, whether or not that gets traffic.
	Naming(service cache.ObjectName) []*v1.Service
	Routing(standIn *v1.Service) standin.Routing

	// These read from the API server. FreshRouting does so for the Services and slices of only some ports.
	Fresh(ctx context.Context, standIn *v1.Service) (*v1.Service, error)
	FreshIn(ctx context.Context, namespace string) ([]*v1.Service, error)
	FreshRouting(ctx context.Context, standIn *v1.Service, ports []model.Port) (standin.Routing, error)

	// Write stores on a Gateway what has changed in the marks and the status of its stand-in, and returns the new one.
	Write(ctx context.Context, old, changed *v1.Service) (*v1.Service, error)
}

// Routing is that of a stand-in.
func (v *View) Routing(standIn *v1.Service) standin.Routing { return v.Gateways.Routing(standIn) }

// GatewaysNaming is Gateways.Naming for a view that may have no Gateways.
func (v *View) GatewaysNaming(service cache.ObjectName) []*v1.Service {
	if v.Gateways == nil {
		return nil
	}
	return v.Gateways.Naming(service)
}
