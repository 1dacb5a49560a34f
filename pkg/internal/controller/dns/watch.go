package dns

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// OwnerChanged takes the versions of a Service or a stand-in, of which one is nil if it has come or gone.
func (c *Controller) OwnerChanged(old, current *v1.Service) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if current == nil {
		c.enqueue(c.book.DropOwner(old))
		return
	}
	concerned, begun := c.book.SetOwner(current)
	// Someone else may have taken a name since the last audit.
	for _, stem := range begun {
		c.doubts.add(stem, stem, time.Now())
	}
	c.enqueue(concerned)
}

func (c *Controller) sliceChanged(old, current *discoveryv1.EndpointSlice) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A slice can be relabelled from one Service to another.
	for _, slice := range []*discoveryv1.EndpointSlice{cmp.Or(old, current), cmp.Or(current, old)} {
		stem := dnsnames.StemOf(kubeview.ServiceOf(slice))
		if service := c.book.Owner(stem); service != nil && dnsnames.IsHeadless(service) {
			c.enqueue(c.book.StemsOf(stem))
		}
	}
}

// enqueue needs the lock. Until the first audit ends there is nothing to do, as that takes up all stems.
func (c *Controller) enqueue(stems []string) {
	if !c.usable && c.zoneProblem == nil {
		return
	}
	for _, stem := range stems {
		c.stems.Add(stem)
	}
}
