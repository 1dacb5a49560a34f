package injector

import (
	"context"
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Gateways is the way to the Gateway API.
type Gateways struct {
	Clients gatewayview.Clients
	// Permitted returns a gatewayview.Unavailable if the role lacks a permission.
	Permitted func(context.Context) error
}

// routed returns those of a pod's Services through which the pod is, or may become, a direct backend of one of our Gateways.
// There are none while CRDs or permissions are missing. The leader logs those.
func (i *Injector) routed(ctx context.Context, pod *v1.Pod, candidates []*v1.Service) ([]string, error) {
	names, err := i.lookUpRouted(ctx, pod, candidates)
	if err == nil && len(names) > 0 {
		err = i.checkGatewaysServed(ctx)
	}
	_, unavailable := errors.AsType[gatewayview.Unavailable](err)
	switch {
	case unavailable || apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return names, nil
}

func (i *Injector) lookUpRouted(ctx context.Context, pod *v1.Pod, candidates []*v1.Service) (names []string, err error) {
	var wanted []string
	for _, service := range candidates {
		wanted = append(wanted, service.Name)
	}
	objects, err := gatewayview.Around(ctx, i.options.Gateways.Clients, pod.Namespace, wanted)
	if err != nil {
		return nil, err
	}
	feeds, err := i.feeds(ctx, objects, candidates)
	if err != nil {
		return nil, err
	}
	for _, feed := range feeds {
		if feed.Mode == "" || slices.Contains(names, feed.Service.Name) {
			continue
		}
		direct, err := i.mayBeDirect(ctx, pod, feed.Mode)
		if err != nil {
			return nil, err
		}
		if direct {
			names = append(names, feed.Service.Name)
		}
	}
	slices.Sort(names)
	return names, nil
}

// feeds says how our Gateways lead to some Services. The new pod has no address yet, so a Service counts as reached by its
// node ports only if the settings say so.
func (i *Injector) feeds(ctx context.Context, objects *gatewayview.Objects, backends onlyServices) (feeds []services.Feed, err error) {
	for _, gateway := range objects.Gateways() {
		standIn := gateways.StandIn(gateway, objects.Class(gateway.Spec.GatewayClassName))
		if i.options.Policy.Select(standIn).Serving() == "" {
			continue
		}
		policy, err := reconcile.WithFreshNamespace(ctx, i.options.Client, i.options.Policy, gateway.Namespace)
		if err != nil {
			return nil, err
		}
		routing := gateways.Resolve(standIn, objects).Routing(backends)
		feeds = append(feeds, policy.BuildRouted(i.options.Kinds[alibaba.NLB], standIn, routing).Feeds...)
	}
	return feeds, nil
}

// checkGatewaysServed asks what the leader waits for: until that is there, a companion would leave the gate closed.
// As for the leader, one good answer is enough.
func (i *Injector) checkGatewaysServed(ctx context.Context) error {
	if i.gatewaysServed.Load() {
		return nil
	}
	if err := errors.Join(gatewayview.Probe(ctx, i.options.Gateways.Clients), i.options.Gateways.Permitted(ctx)); err != nil {
		return err
	}
	i.gatewaysServed.Store(true)
	return nil
}

// onlyServices implements gateways.Backends with some Services, and without their pods.
type onlyServices []*v1.Service

func (o onlyServices) Service(name cache.ObjectName) *v1.Service {
	for _, service := range o {
		if cache.MetaObjectToName(service) == name {
			return service
		}
	}
	return nil
}

func (onlyServices) SlicesOf(*v1.Service) []*discoveryv1.EndpointSlice { return nil }
