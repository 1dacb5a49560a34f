package reconcile

import (
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// maxFreshNodes is enough of a sample to notice that a group's nodes are not ready.
const maxFreshNodes = 3

// hooks implements engine.Hooks for one sync of one balancer.
type hooks struct {
	*Reconciler
	request  Request
	balancer *Balancer
}

func (h hooks) Claim(ctx context.Context, intent plan.Intent) (string, error) {
	b := h.balancer
	before := b.Record
	b.inherited = intent.Reclaims || intent.Disowned && !b.Desired.Reused() && before.Instance == "" && before.Creating == ""
	token := b.Claim(b.Desired, intent)
	err := h.withinLimits(ctx, intent, func() error { return h.request.Store.Claim(ctx, b) })
	if err != nil {
		b.Record = before
	}
	return token, err
}

func (h hooks) Confirm(ctx context.Context, planned *model.Balancer) error {
	cached, leaving := h.request.Service, h.balancer.Role == services.Leaving
	service, endpointSlices, err := h.view.Fresh(ctx, cached, !leaving)
	switch {
	case err != nil:
		return err
	case leaving && cached.DeletionTimestamp != nil && (service == nil || service.UID != cached.UID):
		return nil // It went without waiting for a finalizer.
	case service == nil || applied.Edited(cached, service):
		return engine.ErrOutdated
	case leaving:
		return nil
	}
	cluster, err := h.freshCluster(ctx, planned)
	if err != nil {
		return err
	}
	fresh := h.policy.Build(h.products[h.balancer.Kind], cached, endpointSlices, cluster)
	agrees := func(planned, fresh model.BackendSet) bool { return planned.Serves() || !fresh.Serves() }
	if !slices.EqualFunc(planned.Sets, fresh.Sets, agrees) {
		return engine.ErrOutdated
	}
	return h.confirmNodes(ctx, lists.Without(fresh.Sets, model.BackendSet.Serves))
}

// confirmNodes allows for pods that were called not ready with their node, before the cache shows that of the node.
func (h hooks) confirmNodes(ctx context.Context, emptied []model.BackendSet) error {
	var names []string
	for _, set := range emptied {
		for _, backend := range set.Stranded {
			if backend.NodeReady {
				names = append(names, backend.Node)
			}
		}
	}
	names = lists.Union(names)
	for _, name := range names[:min(len(names), maxFreshNodes)] {
		node, err := h.view.FreshNode(ctx, name)
		if err != nil {
			return err
		}
		if node != nil && nodeinfo.FactsOf(node).NotReady {
			return engine.ErrOutdated
		}
	}
	return nil
}
