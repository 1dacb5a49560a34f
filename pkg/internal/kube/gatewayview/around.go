package gatewayview

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Around is a snapshot of only what can lead to some Services of a namespace, so its cost does not grow with the cluster.
// A route elsewhere needs a grant in that namespace, which tells where to look. Other routes of the same Gateways may be missing.
func Around(ctx context.Context, clients Clients, namespace string, services []string) (*Objects, error) {
	s := surroundings{Clients: clients, Objects: NewObjects()}
	if err := s.putAll(clients.Gateway.ReferenceGrants(namespace).List(ctx, metav1.ListOptions{})); err != nil {
		return nil, fmt.Errorf("list the %s of %s: %w", grants, namespace, err)
	}
	places := s.routePlaces(namespace, services)
	for _, place := range places {
		if err := s.putAll(s.listRoutes(ctx, place)); err != nil {
			return nil, fmt.Errorf("list the %ss of %s: %w", place.kind, place.namespace, err)
		}
	}
	for _, service := range services {
		for _, route := range s.RoutesTo(cache.NewObjectName(namespace, service)) {
			for _, gateway := range route.Gateways() {
				if err := s.readGateway(ctx, gateway); err != nil {
					return nil, fmt.Errorf("read the Gateway %s, or its class: %w", gateway, err)
				}
			}
		}
	}
	if s.selectsNamespaces() {
		for _, place := range places {
			if err := s.readNamespace(ctx, place.namespace); err != nil {
				return nil, fmt.Errorf("read the namespace %s: %w", place.namespace, err)
			}
		}
	}
	return s.Objects, nil
}

type surroundings struct {
	Clients
	*Objects
}

// routePlace holds the routes of one kind in one namespace.
type routePlace struct{ kind, namespace string }

func (s surroundings) routePlaces(namespace string, services []string) []routePlace {
	places := []routePlace{{TCPRoute, namespace}, {UDPRoute, namespace}, {TLSRoute, namespace}}
	opensOne := func(to gatewayv1.ReferenceGrantTo) bool {
		return to.Kind == "Service" && (to.Name == nil || slices.Contains(services, string(*to.Name)))
	}
	for _, grant := range s.Grants(namespace) {
		if !slices.ContainsFunc(grant.Spec.To, opensOne) {
			continue
		}
		for _, from := range grant.Spec.From {
			place := routePlace{string(from.Kind), string(from.Namespace)}
			if _, isRoute := s.routes[place.kind]; isRoute && !slices.Contains(places, place) {
				places = append(places, place)
			}
		}
	}
	return places
}

func (s surroundings) listRoutes(ctx context.Context, place routePlace) (runtime.Object, error) {
	switch client := s.Clients.Gateway; place.kind {
	case TCPRoute:
		return client.TCPRoutes(place.namespace).List(ctx, metav1.ListOptions{})
	case UDPRoute:
		return client.UDPRoutes(place.namespace).List(ctx, metav1.ListOptions{})
	default:
		return client.TLSRoutes(place.namespace).List(ctx, metav1.ListOptions{})
	}
}

// readGateway adds a Gateway and its class, as far as they exist.
func (s surroundings) readGateway(ctx context.Context, name cache.ObjectName) error {
	// The schema lets a route name a Gateway that no request could.
	if s.Objects.Gateway(name) != nil || len(rest.IsValidPathSegmentName(name.Name)) > 0 {
		return nil
	}
	gateway, err := s.Clients.Gateway.Gateways(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return unlessNotFound(err)
	}
	s.Put(gateway)
	className := gateway.Spec.GatewayClassName
	if s.Class(className) != nil || len(rest.IsValidPathSegmentName(string(className))) > 0 {
		return nil
	}
	class, err := s.Clients.Gateway.GatewayClasses().Get(ctx, string(className), metav1.GetOptions{})
	if err != nil {
		return unlessNotFound(err)
	}
	s.Put(class)
	return nil
}

// readNamespace uses a list, which needs no permission beyond those of the caches.
func (s surroundings) readNamespace(ctx context.Context, name string) error {
	if s.Namespace(name) != nil {
		return nil
	}
	named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
	return s.putAll(s.Core.CoreV1().Namespaces().List(ctx, named))
}

func unlessNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// putAll takes the results of a list call.
func (o *Objects) putAll(list runtime.Object, err error) error {
	if err != nil {
		return err
	}
	return meta.EachListItem(list, func(object runtime.Object) error {
		o.Put(object)
		return nil
	})
}
