package gateway

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// watch turns changes into syncs and statuses. The Service controller itself sees those of pods and nodes.
// The result tells when the handlers have seen what exists.
func (c *Controller) watch() (seen []cache.InformerSynced, err error) {
	add := func(informer cache.SharedIndexInformer, handler cache.ResourceEventHandler) {
		if informer == nil {
			return
		}
		registration, addErr := informer.AddEventHandler(handler)
		err = errors.Join(err, addErr)
		// A cache that may not be read never fills.
		if addErr == nil && informer.HasSynced() {
			seen = append(seen, registration.HasSynced)
		}
	}
	for _, routes := range c.Caches.RouteCaches {
		add(routes, kubeview.Handler(false, c.routeChanged))
	}
	add(c.Caches.GrantCache, kubeview.Handler(false, c.grantChanged))
	add(c.Caches.NamespaceCache, kubeview.Handler(false, c.namespaceChanged))
	add(c.View.Services, kubeview.Handler(false, c.serviceChanged))
	// The permission to list Secrets may come late.
	add(c.View.Secrets, kubeview.Handler(c.View.Secrets != nil && !c.View.Secrets.HasSynced(), c.secretChanged))
	// These come last, so that no change falls between a Gateway's first sync and the handlers above.
	add(c.Caches.ClassCache, kubeview.Handler(true, c.classChanged))
	add(c.Caches.GatewayCache, kubeview.Handler(true, c.gatewayChanged))
	// A route may still speak of a Gateway that went while no controller ran.
	for _, routes := range c.Caches.RouteCaches {
		for _, route := range kubeview.Typed[gatewayview.Route](routes.GetStore().List()) {
			for _, name := range route.Gateways() {
				c.statuses.Add(name)
			}
		}
	}
	return seen, err
}

func (c *Controller) gatewayChanged(old, current *gatewayv1.Gateway) {
	c.following.Lock()
	defer c.following.Unlock()
	c.follow(cache.MetaObjectToName(cmp.Or(current, old)), current)
	for _, gateway := range []*gatewayv1.Gateway{old, current} {
		if gateway != nil {
			c.statuses.Add(cache.NewObjectName("", string(gateway.Spec.GatewayClassName)))
		}
	}
}

// follow needs the lock.
func (c *Controller) follow(name cache.ObjectName, gateway *gatewayv1.Gateway) {
	delete(c.gateways, name)
	if gateway != nil {
		c.gateways[name] = gateway
	}
	if old, current := c.source.Follow(name, gateway); old != nil || current != nil {
		c.balancers.StandInChanged(old, current)
		c.statuses.Add(name)
		if c.Observer != nil {
			c.Observer(old, current)
		}
	}
}

func (c *Controller) classChanged(old, current *gatewayv1.GatewayClass) {
	class := cmp.Or(current, old)
	c.statuses.Add(cache.MetaObjectToName(class))
	if old != nil && current != nil && old.UID == current.UID && old.Generation == current.Generation {
		return
	}
	c.following.Lock()
	defer c.following.Unlock()
	for name, gateway := range maps.Clone(c.gateways) {
		if string(gateway.Spec.GatewayClassName) == class.Name {
			c.follow(name, gateway)
		}
	}
}

// reroute costs no cloud call unless the members must change, or full is set.
func (c *Controller) reroute(gateway cache.ObjectName, full bool) {
	c.balancers.Rerouted(standin.Name(gateway), full)
	c.statuses.Add(gateway)
}

func (c *Controller) routeChanged(old, current *gatewayview.Route) {
	onlyStatus := old != nil && current != nil && old.UID == current.UID && old.Generation == current.Generation
	for _, route := range []*gatewayview.Route{old, current} {
		if route == nil {
			continue
		}
		for _, gateway := range route.Gateways() {
			if onlyStatus {
				c.statuses.Add(gateway)
			} else {
				c.reroute(gateway, false)
			}
		}
	}
}

func (c *Controller) grantChanged(old, current *gatewayv1.ReferenceGrant) {
	namespace := cmp.Or(current, old).Namespace
	for _, standIn := range c.source.StandIns() {
		usesSecret := slices.ContainsFunc(gateways.Secrets(standIn), func(name cache.ObjectName) bool { return name.Namespace == namespace })
		c.reroute(standin.GatewayOf(standIn), usesSecret && standIn.Namespace != namespace)
	}
}

func (c *Controller) namespaceChanged(old, current *v1.Namespace) {
	if old != nil && current != nil && maps.Equal(old.Labels, current.Labels) {
		return
	}
	for _, standIn := range c.source.StandIns() {
		c.reroute(standin.GatewayOf(standIn), false)
	}
}

func (c *Controller) serviceChanged(old, current *v1.Service) {
	if old != nil && current != nil && equality.Semantic.DeepEqual(old.Spec, current.Spec) {
		return
	}
	for _, standIn := range c.source.Naming(cache.MetaObjectToName(cmp.Or(current, old))) {
		c.reroute(standin.GatewayOf(standIn), false)
	}
}

func (c *Controller) secretChanged(old, current *v1.Secret) {
	if old != nil && current != nil && equality.Semantic.DeepEqual(old.Data, current.Data) {
		return
	}
	for _, standIn := range c.source.StandIns() {
		if slices.Contains(gateways.Secrets(standIn), cache.MetaObjectToName(cmp.Or(current, old))) {
			c.reroute(standin.GatewayOf(standIn), true)
		}
	}
}
