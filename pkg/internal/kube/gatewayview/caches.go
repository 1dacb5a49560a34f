package gatewayview

import (
	"context"
	"errors"
	"fmt"
	"sync"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"
)

// Client is that of the Gateway API's version v1. The module's whole clientset and informer factory would link its other versions too.
type Client = gatewayclient.GatewayV1Interface

// Clients reach the API server.
type Clients struct {
	Core    kubernetes.Interface
	Gateway Client
}

// resource is one kind of the objects, in all namespaces.
type resource struct {
	name    string
	example runtime.Object
	source  *cache.ListWatch
}

type listWatcher[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

func resourceOf[List runtime.Object](name string, example runtime.Object, client listWatcher[List]) resource {
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	return resource{name, example, &cache.ListWatch{ListWithContextFunc: list, WatchFuncWithContext: client.Watch}}
}

const (
	classes    = "gatewayclasses"
	gateways   = "gateways"
	grants     = "referencegrants"
	tcpRoutes  = "tcproutes"
	udpRoutes  = "udproutes"
	tlsRoutes  = "tlsroutes"
	namespaces = "namespaces"
)

func (c Clients) resources() []resource {
	const all = metav1.NamespaceAll
	return []resource{
		resourceOf(classes, &gatewayv1.GatewayClass{}, c.Gateway.GatewayClasses()),
		resourceOf(gateways, &gatewayv1.Gateway{}, c.Gateway.Gateways(all)),
		resourceOf(grants, &gatewayv1.ReferenceGrant{}, c.Gateway.ReferenceGrants(all)),
		resourceOf(tcpRoutes, &gatewayv1.TCPRoute{}, c.Gateway.TCPRoutes(all)),
		resourceOf(udpRoutes, &gatewayv1.UDPRoute{}, c.Gateway.UDPRoutes(all)),
		resourceOf(tlsRoutes, &gatewayv1.TLSRoute{}, c.Gateway.TLSRoutes(all)),
		resourceOf(namespaces, &v1.Namespace{}, c.Core.CoreV1().Namespaces()),
	}
}

// Snapshot reads all objects from the API server. Namespaces are read only if a listener selects by their labels.
func Snapshot(ctx context.Context, clients Clients) (*Objects, error) {
	objects := NewObjects()
	for _, r := range clients.resources() {
		if r.name == namespaces && !objects.selectsNamespaces() {
			continue
		}
		if err := objects.putAll(r.source.ListWithContext(ctx, metav1.ListOptions{})); err != nil {
			return nil, fmt.Errorf("list the %s: %w", r.name, err)
		}
	}
	return objects, nil
}

func (o *Objects) selectsNamespaces() bool {
	for _, gateway := range o.Gateways() {
		for _, listener := range gateway.Spec.Listeners {
			if allowed := listener.AllowedRoutes; allowed != nil && allowed.Namespaces != nil && allowed.Namespaces.Selector != nil {
				return true
			}
		}
	}
	return false
}

// Caches are Objects that follow the cluster once they run.
type Caches struct {
	*Objects
	ClassCache, GatewayCache, GrantCache, NamespaceCache cache.SharedIndexInformer
	RouteCaches                                          []cache.SharedIndexInformer

	all []cache.SharedIndexInformer
}

// NewCaches makes no request.
func NewCaches(clients Clients) (*Caches, error) {
	c := &Caches{}
	of := map[string]cache.SharedIndexInformer{}
	var errs []error
	for _, r := range clients.resources() {
		// Whether a list can be streamed is asked of the core client, as the Gateway API's does not tell.
		informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(r.source, clients.Core), r.example, 0, indexers())
		errs = append(errs, informer.SetTransform(func(object any) (any, error) { return slim(object), nil }))
		of[r.name] = informer
		c.all = append(c.all, informer)
	}
	c.ClassCache, c.GatewayCache, c.GrantCache, c.NamespaceCache = of[classes], of[gateways], of[grants], of[namespaces]
	c.RouteCaches = []cache.SharedIndexInformer{of[tcpRoutes], of[udpRoutes], of[tlsRoutes]}
	c.Objects = &Objects{
		classes: of[classes].GetIndexer(), gateways: of[gateways].GetIndexer(),
		grants: of[grants].GetIndexer(), namespaces: of[namespaces].GetIndexer(),
		routes: map[string]cache.Indexer{
			TCPRoute: of[tcpRoutes].GetIndexer(), UDPRoute: of[udpRoutes].GetIndexer(), TLSRoute: of[tlsRoutes].GetIndexer()},
	}
	return c, errors.Join(errs...)
}

// Run follows the cluster until ctx ends.
func (c *Caches) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range c.all {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Synced reports whether all caches are filled.
func (c *Caches) Synced() bool {
	for _, informer := range c.all {
		if !informer.HasSynced() {
			return false
		}
	}
	return true
}
