// Package gatewayview holds the objects of the Gateway API: as caches that follow the cluster, or as a snapshot.
package gatewayview

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
)

const (
	byGateway = "gateway"
	byService = "service"
)

// Objects answers questions about them. What it returns is shared, and must not be changed.
type Objects struct {
	classes, gateways, grants, namespaces cache.Indexer
	// routes go by their kind.
	routes map[string]cache.Indexer
}

func indexers() cache.Indexers {
	keys := func(names func(*Route) []cache.ObjectName) cache.IndexFunc {
		return kubeview.Index(func(route *Route) (keys []string) {
			for _, name := range names(route) {
				keys = append(keys, name.String())
			}
			return keys
		})
	}
	return cache.Indexers{
		cache.NamespaceIndex: cache.MetaNamespaceIndexFunc, byGateway: keys((*Route).Gateways), byService: keys((*Route).Services),
	}
}

// NewObjects returns an empty snapshot.
func NewObjects() *Objects {
	empty := func() cache.Indexer { return cache.NewIndexer(cache.MetaNamespaceKeyFunc, indexers()) }
	return &Objects{classes: empty(), gateways: empty(), grants: empty(), namespaces: empty(),
		routes: map[string]cache.Indexer{TCPRoute: empty(), UDPRoute: empty(), TLSRoute: empty()}}
}

// Put adds an object to a snapshot, in the place of one of its name. It ignores other kinds than those that are held.
func (o *Objects) Put(object any) {
	var store cache.Indexer
	object = slim(object)
	switch typed := object.(type) {
	case *gatewayv1.GatewayClass:
		store = o.classes
	case *gatewayv1.Gateway:
		store = o.gateways
	case *gatewayv1.ReferenceGrant:
		store = o.grants
	case *v1.Namespace:
		store = o.namespaces
	case *Route:
		store = o.routes[typed.Kind]
	default:
		return
	}
	_ = store.Update(object) // Each of these has a name.
}

// slim gives an object the form in which it is held. An update without managed fields leaves those as they are.
func slim(object any) any {
	if namespace, ok := object.(*v1.Namespace); ok {
		return kubeview.SlimNamespace(namespace)
	}
	if meta, ok := object.(metav1.Object); ok && meta.GetManagedFields() != nil {
		meta.SetManagedFields(nil)
	}
	if route := RouteOf(object); route != nil {
		return route
	}
	return object
}

// Class returns nil for one that does not exist.
func (o *Objects) Class(name gatewayv1.ObjectName) *gatewayv1.GatewayClass {
	return kubeview.Get[gatewayv1.GatewayClass](o.classes, string(name))
}

// Classes lists those of all controllers.
func (o *Objects) Classes() []*gatewayv1.GatewayClass {
	return kubeview.Typed[gatewayv1.GatewayClass](o.classes.List())
}

// Gateway returns nil for one that does not exist.
func (o *Objects) Gateway(name cache.ObjectName) *gatewayv1.Gateway {
	return kubeview.Get[gatewayv1.Gateway](o.gateways, name.String())
}

// Gateways lists those of all classes.
func (o *Objects) Gateways() []*gatewayv1.Gateway {
	return kubeview.Typed[gatewayv1.Gateway](o.gateways.List())
}

// Grants lists those that open objects of a namespace to others.
func (o *Objects) Grants(namespace string) []*gatewayv1.ReferenceGrant {
	found, _ := o.grants.ByIndex(cache.NamespaceIndex, namespace) // The index exists.
	return kubeview.Typed[gatewayv1.ReferenceGrant](found)
}

// Namespace returns nil for one that is not known. Only its name and labels are set.
func (o *Objects) Namespace(name string) *v1.Namespace {
	return kubeview.Get[v1.Namespace](o.namespaces, name)
}

// RoutesOf lists the routes that name a Gateway in their spec or status, the oldest first.
func (o *Objects) RoutesOf(gateway cache.ObjectName) []*Route { return o.routesBy(byGateway, gateway) }

// RoutesTo lists the routes that have a Service among their backends.
func (o *Objects) RoutesTo(service cache.ObjectName) []*Route { return o.routesBy(byService, service) }

func (o *Objects) routesBy(index string, name cache.ObjectName) []*Route {
	var routes []*Route
	for _, store := range o.routes {
		found, _ := store.ByIndex(index, name.String()) // The index exists.
		routes = append(routes, kubeview.Typed[Route](found)...)
	}
	slices.SortFunc(routes, byAge)
	return routes
}

// byAge is the Gateway API's order of precedence. A route that is only being previewed has no creation time, and comes last.
func byAge(a, b *Route) int {
	age := a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	if a.CreationTimestamp.IsZero() != b.CreationTimestamp.IsZero() {
		age = -age
	}
	return cmp.Or(age, cmp.Compare(a.Namespace+"/"+a.Name, b.Namespace+"/"+b.Name), cmp.Compare(a.Kind, b.Kind))
}
