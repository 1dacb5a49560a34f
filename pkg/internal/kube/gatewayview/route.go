package gatewayview

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
)

// The kinds of routes.
const (
	TCPRoute = "TCPRoute"
	UDPRoute = "UDPRoute"
	TLSRoute = "TLSRoute"
)

// Route is a route of any of those kinds.
type Route struct {
	metav1.ObjectMeta
	Kind      string
	Parents   []gatewayv1.ParentReference
	Hostnames []gatewayv1.Hostname
	// Rules has the backends of each rule.
	Rules  [][]gatewayv1.BackendRef
	Status gatewayv1.RouteStatus

	original runtime.Object
}

// RouteOf returns nil for an object that is no route.
func RouteOf(object any) *Route {
	var route *Route
	switch o := object.(type) {
	case *Route:
		return o
	case *gatewayv1.TCPRoute:
		route = &Route{ObjectMeta: o.ObjectMeta, Kind: TCPRoute, Parents: o.Spec.ParentRefs, Status: o.Status.RouteStatus, original: o}
		for _, rule := range o.Spec.Rules {
			route.Rules = append(route.Rules, rule.BackendRefs)
		}
	case *gatewayv1.UDPRoute:
		route = &Route{ObjectMeta: o.ObjectMeta, Kind: UDPRoute, Parents: o.Spec.ParentRefs, Status: o.Status.RouteStatus, original: o}
		for _, rule := range o.Spec.Rules {
			route.Rules = append(route.Rules, rule.BackendRefs)
		}
	case *gatewayv1.TLSRoute:
		route = &Route{ObjectMeta: o.ObjectMeta, Kind: TLSRoute, Parents: o.Spec.ParentRefs, Status: o.Status.RouteStatus, original: o}
		route.Hostnames = o.Spec.Hostnames
		for _, rule := range o.Spec.Rules {
			route.Rules = append(route.Rules, rule.BackendRefs)
		}
	}
	return route
}

func (r *Route) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// GatewayOf names the Gateway that a parent reference of the route means. It reports false for another kind of parent.
func (r *Route) GatewayOf(parent gatewayv1.ParentReference) (cache.ObjectName, bool) {
	isGateway := ptr.Deref(parent.Group, gatewayv1.GroupName) == gatewayv1.GroupName && ptr.Deref(parent.Kind, standin.Kind) == standin.Kind
	return r.resolve(parent.Namespace, parent.Name), isGateway
}

// ServiceOf is GatewayOf for a backend.
func (r *Route) ServiceOf(backend gatewayv1.BackendRef) (cache.ObjectName, bool) {
	return r.resolve(backend.Namespace, backend.Name), ptr.Deref(backend.Group, "") == "" && ptr.Deref(backend.Kind, "Service") == "Service"
}

func (r *Route) resolve(namespace *gatewayv1.Namespace, name gatewayv1.ObjectName) cache.ObjectName {
	return cache.NewObjectName(string(ptr.Deref(namespace, gatewayv1.Namespace(r.Namespace))), string(name))
}

// Gateways lists those that the route names, and those that its status still speaks of.
func (r *Route) Gateways() []cache.ObjectName {
	parents := append([]gatewayv1.ParentReference{}, r.Parents...)
	for _, status := range r.Status.Parents {
		parents = append(parents, status.ParentRef)
	}
	var names []cache.ObjectName
	for _, parent := range parents {
		if name, isGateway := r.GatewayOf(parent); isGateway {
			names = append(names, name)
		}
	}
	return names
}

// Services lists the backends that are Services.
func (r *Route) Services() []cache.ObjectName {
	var names []cache.ObjectName
	for _, rule := range r.Rules {
		for _, backend := range rule {
			if name, isService := r.ServiceOf(backend); isService {
				names = append(names, name)
			}
		}
	}
	return names
}

// WriteStatus replaces the status of this very version of the route.
func (r *Route) WriteStatus(ctx context.Context, client Client, status gatewayv1.RouteStatus) (err error) {
	switch o := r.original.DeepCopyObject().(type) {
	case *gatewayv1.TCPRoute:
		o.Status.RouteStatus = status
		_, err = client.TCPRoutes(o.Namespace).UpdateStatus(ctx, o, metav1.UpdateOptions{})
	case *gatewayv1.UDPRoute:
		o.Status.RouteStatus = status
		_, err = client.UDPRoutes(o.Namespace).UpdateStatus(ctx, o, metav1.UpdateOptions{})
	case *gatewayv1.TLSRoute:
		o.Status.RouteStatus = status
		_, err = client.TLSRoutes(o.Namespace).UpdateStatus(ctx, o, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the status of the %s: %w", r, err)
	}
	return nil
}
