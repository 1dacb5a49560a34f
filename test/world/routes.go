package world

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The kinds of routes.
const (
	TCPRoute gatewayv1.Kind = "TCPRoute"
	UDPRoute gatewayv1.Kind = "UDPRoute"
	TLSRoute gatewayv1.Kind = "TLSRoute"
)

// Route describes a route of any of the three kinds, which have one shape.
type Route struct {
	Kind gatewayv1.Kind
	// Name is "name" or "namespace/name".
	Name    string
	Parents []gatewayv1.ParentReference
	// Hostnames are for a TLSRoute, which needs at least one.
	Hostnames []gatewayv1.Hostname
	Backends  []gatewayv1.BackendRef
}

// Parents refers to the named listeners of a Gateway, or with no name to all of them.
func Parents(gateway *gatewayv1.Gateway, listeners ...gatewayv1.SectionName) (parents []gatewayv1.ParentReference) {
	whole := gatewayv1.ParentReference{Namespace: new(gatewayv1.Namespace(gateway.Namespace)), Name: gatewayv1.ObjectName(gateway.Name)}
	if len(listeners) == 0 {
		return []gatewayv1.ParentReference{whole}
	}
	for _, name := range listeners {
		parent := whole
		parent.SectionName = &name
		parents = append(parents, parent)
	}
	return parents
}

// To refers to port 80 of Services, with equal weights. A name without a namespace is in that of the route.
func To(services ...string) (backends []gatewayv1.BackendRef) {
	for _, service := range services {
		backends = append(backends, Weighted(service, 1))
	}
	return backends
}

// Weighted refers to port 80 of a Service, named as for To.
func Weighted(service string, weight int32) gatewayv1.BackendRef {
	namespace, name := splitReference(service)
	return gatewayv1.BackendRef{
		BackendObjectReference: gatewayv1.BackendObjectReference{Namespace: namespace, Name: name, Port: new(gatewayv1.PortNumber(80))},
		Weight:                 &weight,
	}
}

// ApplyRoute creates or changes a route, and does not wait.
func (w *World) ApplyRoute(route Route) Route {
	w.t.Helper()
	namespace, name := splitName(route.Name)
	// A TLSRoute without host names has the fields of the other kinds.
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&gatewayv1.TLSRoute{
		TypeMeta:   metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: string(route.Kind)},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: gatewayv1.TLSRouteSpec{
			CommonRouteSpec: gatewayv1.CommonRouteSpec{ParentRefs: route.Parents},
			Hostnames:       route.Hostnames,
			Rules:           []gatewayv1.TLSRouteRule{{BackendRefs: route.Backends}},
		},
	})
	w.Must(err)
	delete(fields, "status")
	w.Must(w.Cluster.Apply(w.Context(), &unstructured.Unstructured{Object: fields}))
	return route
}

// DeleteRoute deletes a route, and does not wait for the effect.
func (w *World) DeleteRoute(route Route) {
	w.t.Helper()
	client, name := w.routeClient(route)
	w.Must(client.Delete(w.Context(), name, metav1.DeleteOptions{}))
}

// WaitRouteCondition waits until each parent of a route has a condition about the route's present generation.
func (w *World) WaitRouteCondition(route Route, want Condition) {
	w.t.Helper()
	client, name := w.routeClient(route)
	w.Eventually(fmt.Sprintf("%s %s: %s", route.Kind, route.Name, want), func() error {
		object, err := client.Get(w.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		var fresh gatewayv1.TLSRoute
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &fresh); err != nil {
			return err
		}
		if len(fresh.Status.Parents) != len(fresh.Spec.ParentRefs) {
			return fmt.Errorf("its status has %d parents, not %d", len(fresh.Status.Parents), len(fresh.Spec.ParentRefs))
		}
		for _, parent := range fresh.Status.Parents {
			if err := want.Check(parent.Conditions, fresh.Generation); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *World) routeClient(route Route) (client dynamic.ResourceInterface, name string) {
	namespace, name := splitName(route.Name)
	resource := schema.GroupVersion(gatewayv1.GroupVersion).WithResource(strings.ToLower(string(route.Kind)) + "s")
	return w.Cluster.Dynamic.Resource(resource).Namespace(namespace), name
}
