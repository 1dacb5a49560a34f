package manifest

import (
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// ChartClass is the name of the GatewayClass that the chart and the plain YAML install.
const ChartClass = "alicloud-nlb"

// Concerns reports whether the object bears on a Gateway, given the routes around that.
// Any other object may be for another controller, with other CRDs, so it is neither judged nor tried out.
func (o *GatewayObject) Concerns(gateway *gatewayv1.Gateway, around *gatewayview.Objects) bool {
	name := cache.MetaObjectToName(gateway)
	switch o.Object.(type) {
	case *gatewayv1.GatewayClass:
		return o.GetName() == string(gateway.Spec.GatewayClassName)
	case *gatewayv1.Gateway:
		return cache.MetaObjectToName(o) == name
	case *gatewayv1.ReferenceGrant:
		return slices.Contains(grantingNamespaces(gateway, around), o.GetNamespace())
	}
	route := o.Route()
	// The version that this one replaces may name the Gateway.
	isEarlier := func(other *gatewayview.Route) bool { return !o.ForHTTP && other.String() == route.String() }
	return slices.Contains(route.Gateways(), name) || slices.ContainsFunc(around.RoutesOf(name), isEarlier)
}

// grantingNamespaces lists those that a Gateway or its routes reach into.
func grantingNamespaces(gateway *gatewayv1.Gateway, around *gatewayview.Objects) (namespaces []string) {
	for _, listener := range gateway.Spec.Listeners {
		if listener.TLS == nil {
			continue
		}
		for _, ref := range listener.TLS.CertificateRefs {
			if ref.Namespace != nil && string(*ref.Namespace) != gateway.Namespace {
				namespaces = append(namespaces, string(*ref.Namespace))
			}
		}
	}
	for _, route := range around.RoutesOf(cache.MetaObjectToName(gateway)) {
		for _, service := range route.Services() {
			if service.Namespace != route.Namespace {
				namespaces = append(namespaces, service.Namespace)
			}
		}
	}
	return lists.Union(namespaces)
}

// IsAdrift reports whether a Gateway names no class, or a route no parent. It is then nobody's, which is likely a slip.
func (o *GatewayObject) IsAdrift() bool {
	if gateway, ok := o.Object.(*gatewayv1.Gateway); ok {
		return gateway.Spec.GatewayClassName == ""
	}
	route := o.Route()
	return route != nil && !o.ForHTTP && !slices.ContainsFunc(route.Parents, func(p gatewayv1.ParentReference) bool { return p.Name != "" })
}

// Namespace has the labels that one would have once the manifests are applied. live is nil if it does not exist, or is not known.
func (s *Set) Namespace(name string, live *v1.Namespace) *v1.Namespace {
	labels := map[string]string{}
	if live != nil {
		maps.Copy(labels, live.Labels)
	}
	maps.Copy(labels, s.Namespaces[name])
	labels[v1.LabelMetadataName] = name
	return &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
}
