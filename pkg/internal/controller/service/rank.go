package service

import (
	"math"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
)

// rank puts those audits first whose groups are the likeliest to differ from their endpoints. A new leader cannot know
// that without reading them all, which takes minutes in a large fleet. So it goes by how lately the pods have changed.
func (c *Controller) rank(name cache.ObjectName) openapi.Rank {
	// Gateways are few, and each has many Services behind it.
	if standin.IsName(name) {
		return openapi.RankFirst
	}
	rank := openapi.Rank(math.MaxInt32)
	service := c.View.Service(name)
	if service == nil || !c.Balancers.FollowsPods(service) {
		return rank
	}
	terminates := func(e discoveryv1.Endpoint) bool { return e.Conditions.Terminating != nil && *e.Conditions.Terminating }
	for _, slice := range c.View.SlicesOf(service) {
		if slices.ContainsFunc(slice.Endpoints, terminates) {
			return openapi.RankFirst
		}
		for _, write := range slice.ManagedFields {
			if write.Time != nil {
				rank = min(rank, openapi.Rank(max(0, time.Since(write.Time.Time)/time.Second)))
			}
		}
	}
	return rank
}
