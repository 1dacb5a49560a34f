package readiness

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// A Gateway that leads to a Service is one more balancer of that Service, and has a say in its gate.

const (
	// gatewayPatience bounds how long the pods of Services wait for a Gateway API that does not answer.
	gatewayPatience = 30 * time.Second
	// routeRecheck is how often a pod that waits for a Gateway looks whether its route is gone. No sync need tell of that.
	routeRecheck = 10 * time.Second
)

// awaitGateways keeps a new leader from opening gates before it knows the Gateways.
func (c *Controller) awaitGateways(ctx context.Context) {
	if c.View.Gateways == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, gatewayPatience)
	defer cancel()
	cache.WaitForCacheSync(ctx.Done(), c.View.Gateways.Settled)
}

// gatewaysOf lists the balancers of the Gateways that lead to a Service, as that Service sees them.
func (c *Controller) gatewaysOf(service *v1.Service) []*balancer {
	name := cache.MetaObjectToName(service)
	var leading []*balancer
	for _, standIn := range c.View.GatewaysNaming(name) {
		if c.Balancers.Select(standIn).Serving() == "" || !c.View.Routing(standIn).Leads(name) {
			continue
		}
		// A rollout must not wait for a Gateway that a mistake keeps from getting an address. No client calls that.
		if b := c.balancerOf(standIn, alibaba.NLB); len(b.desired.Published) > 0 || !b.desired.Problems.Blocked() {
			leading = append(leading, b.feeding(service))
		}
	}
	return leading
}

// feeding returns a Gateway's balancer with one of its Services, narrowed to the ports that it leads to.
func (b balancer) feeding(service *v1.Service) *balancer {
	narrowed := *service
	narrowed.Spec.Ports = nil
	b.service = &narrowed
	b.mode = ""
	fed := false
	for _, feed := range b.desired.Feeds {
		if cache.MetaObjectToName(feed.Service) != cache.MetaObjectToName(service) {
			continue
		}
		fed = true
		if feed.Mode != "" {
			b.mode = feed.Mode
			narrowed.Spec.Ports = append(narrowed.Spec.Ports, feed.Port)
		}
	}
	// The route is newer than the last sync, so its pods must wait for the next.
	if !fed {
		b.service = service
		b.mode = endpoints.PodMode
	}
	return &b
}

// wakeBackends queues the pods that may be waiting for some balancers.
func (c *Controller) wakeBackends(balancers ...*balancer) {
	var woken []cache.ObjectName
	for _, b := range balancers {
		if b == nil {
			continue
		}
		for _, feed := range b.desired.Feeds {
			if name := cache.MetaObjectToName(feed.Service); !slices.Contains(woken, name) {
				woken = append(woken, name)
				c.wake(feed.Service)
			}
		}
	}
}
