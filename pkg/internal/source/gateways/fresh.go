package gateways

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// This file asks the API server before a step that cannot be taken back. The caches of different kinds lag by different amounts.

// Fresh implements kubeview.Gateways. It returns nil for a Gateway that is gone.
func (s *Source) Fresh(ctx context.Context, standIn *v1.Service) (*v1.Service, error) {
	name := standin.GatewayOf(standIn)
	gateway, err := s.Client.Gateways(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the Gateway: %w", err)
	}
	class, err := s.Client.GatewayClasses().Get(ctx, string(gateway.Spec.GatewayClassName), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return StandIn(gateway, nil), nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the GatewayClass: %w", err)
	}
	return StandIn(gateway, class), nil
}

// FreshIn implements kubeview.Gateways. Services must not wait for a Gateway API that is not available, so then there are none.
func (s *Source) FreshIn(ctx context.Context, namespace string) (standIns []*v1.Service, err error) {
	list, err := s.Client.Gateways(namespace).List(ctx, metav1.ListOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("count the Gateways of %s: %w", namespace, err)
	}
	for i := range list.Items {
		gateway := &list.Items[i]
		standIns = append(standIns, StandIn(gateway, s.Objects.Class(gateway.Spec.GatewayClassName)))
	}
	return standIns, nil
}

// FreshRouting implements kubeview.Gateways.
func (s *Source) FreshRouting(ctx context.Context, standIn *v1.Service, ports []model.Port) (standin.Routing, error) {
	objects, err := gatewayview.Snapshot(ctx, gatewayview.Clients{Core: s.View.Client, Gateway: s.Client})
	// A CRD or a permission that has gone does not come back by itself, and the pods of all routes would wait for it.
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		objects, err = s.Objects, nil
	}
	if err != nil {
		return standin.Routing{}, err
	}
	resolution := Resolve(standIn, objects)
	backends := freshBackends{cached: s.View, read: map[cache.ObjectName]freshService{}}
	for _, l := range resolution.Listeners {
		if len(l.Routes) == 0 || !slices.Contains(ports, l.ServedPort()) {
			continue
		}
		for _, name := range l.Routes[0].Services() {
			if _, read := backends.read[name]; read || len(validation.IsDNS1123Label(name.Name)) > 0 {
				continue
			}
			named := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
			service, endpointSlices, err := s.View.Fresh(ctx, named, true)
			if err != nil {
				return standin.Routing{}, err
			}
			backends.read[name] = freshService{service, endpointSlices}
		}
	}
	return resolution.Routing(backends), nil
}

// freshBackends implements Backends with some Services as they were just read.
type freshBackends struct {
	cached Backends
	read   map[cache.ObjectName]freshService
}

type freshService struct {
	service *v1.Service
	slices  []*discoveryv1.EndpointSlice
}

func (f freshBackends) Service(name cache.ObjectName) *v1.Service {
	if fresh, read := f.read[name]; read {
		return fresh.service
	}
	return f.cached.Service(name)
}

func (f freshBackends) SlicesOf(service *v1.Service) []*discoveryv1.EndpointSlice {
	if fresh, read := f.read[cache.MetaObjectToName(service)]; read {
		return fresh.slices
	}
	return f.cached.SlicesOf(service)
}
