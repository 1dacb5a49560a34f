package service

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file takes the changes of Gateways, whose stand-ins are synced as Services are.

// StandInChanged implements gateway.Balancers.
func (c *Controller) StandInChanged(old, current *v1.Service) {
	// A stand-in also changes with the Gateway's class, and then keeps its version.
	if current != nil {
		c.mu.Lock()
		t := c.tracked[cache.MetaObjectToName(current)]
		if t != nil && t.written != nil && !newer(t.written, current) && applied.Edited(t.written, current) {
			t.written = nil
		}
		c.mu.Unlock()
	}
	c.serviceChanged(old, current)
	// The cache can miss an edit that was taken back. Clients still wait for conditions of the new generation.
	if old != nil && current != nil && old.Generation != current.Generation && !applied.Edited(old, current) {
		c.Rerouted(cache.MetaObjectToName(current), true)
	}
}

// withdrawAddress does for a Gateway that goes to another controller what the API server does for a Service whose type changes.
// Without it, one that comes back during the release would take its balancer for lost.
func (r *run) withdrawAddress(ctx context.Context) error {
	if !standin.Is(r.Service) || r.Service.Spec.Type == v1.ServiceTypeLoadBalancer {
		return nil
	}
	return r.write(func() error {
		withdrawn := r.Latest.DeepCopy()
		withdrawn.Status.LoadBalancer = v1.LoadBalancerStatus{}
		return r.Patch(ctx, withdrawn, "status")
	})
}

// Rerouted implements gateway.Balancers.
func (c *Controller) Rerouted(standIn cache.ObjectName, full bool) {
	c.mu.Lock()
	_, ours := c.tracked[standIn]
	c.mu.Unlock()
	if !ours {
		return
	}
	c.queue.Urge(standIn, queue.Members, openapi.PriorityUrgent)
	if full {
		c.queue.Add(standIn, queue.Full, openapi.PriorityConfig)
	}
}
