package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// A Service that names an instance is first synced without the right to create one. Most have their own, and that is the end of it.
// For the others, this file looks at what they name, and syncs them again under the ruling.

// seeking makes an attempt, which is a sync or a preview of a balancer as it then stands, and another if the first has found no instance.
func (r *Reconciler) seeking(
	ctx context.Context, b *Balancer, service *v1.Service, attempt func() (*engine.Result, error),
) (*engine.Result, error) {
	result, err := attempt()
	seeks := b.Desired.Undecided && b.Role != services.Leaving && b.Phase != services.Following
	if err != nil || !seeks || result.Deferred || result.Observed.Instance != nil {
		return result, err
	}
	first := b.Desired
	b.sightings = map[string]*model.Observed{}
	for _, id := range first.Seeking.IDs() {
		if b.sightings[id], err = r.engines[b.Kind].Sight(ctx, &first.Balancer, id); err != nil {
			return nil, err
		}
	}
	ruling, err := r.rule(ctx, b, false)
	if err != nil {
		return nil, err
	}
	record := b.Record
	if ruling.Restored {
		record = first.Awaiting(first.Seeking.Named)
	}
	switch {
	case ruling.Reclaim != nil:
		err = r.reopen(ctx, b, service, first.Reclaiming(r.products[b.Kind], ruling.Reclaim, b.sightings[ruling.Reclaim.ID]))
	case ruling.Restored:
		err = r.reopen(ctx, b, service, record)
	}
	if err != nil {
		return nil, err
	}
	// The engine may still be using the first state.
	b.Desired = new(*b.Desired)
	b.Desired.Seeking.Offer = ruling.Offer
	b.Desired.Reclaim = ruling.Reclaim
	switch {
	case len(ruling.Problems) > 0:
		result.Problems = ruling.Problems
		// The Service that it was made from may have been deleted a moment ago, with an instance that reads still show.
		if ruling.Restored && (!first.Record.Notes.Unclaimed || time.Since(service.CreationTimestamp.Time) < observe.ReadLag) {
			result.RetryAfter = observe.ReadLag
		}
		return result, nil
	case ruling.Reclaim == nil && len(result.Problems) > 0:
		return result, nil // The instance is lost.
	}
	b.Desired.Undecided = ruling.Reclaim != nil
	result, err = attempt()
	if err == nil && ruling.Reclaim != nil && b.Record.Notes.Unclaimed && !result.Plan.Admitted {
		b.Record = record // The reclaim has not begun.
		if len(result.Problems)+len(b.Problems.Errors()) == 0 {
			return nil, engine.ErrOutdated // The instance has changed hands since it was judged.
		}
	}
	return result, err
}

// reopen builds a balancer again, as if the Service had another record.
func (r *Reconciler) reopen(ctx context.Context, b *Balancer, service *v1.Service, record applied.Record) error {
	service = applied.Restored(service)
	recorded := b.Side.View(service).DeepCopy()
	applied.Store(recorded, b.Kind, record)
	reopened, err := r.open(ctx, b.Assignment, b.Side.Merge(service, recorded), true)
	// What the old balancer of a move has decided for the new one still holds.
	reopened.block(lists.Only(b.Problems, func(p problem.Problem) bool { return p.Reason == problem.MoveRefused })...)
	b.Decision, b.Desired, b.Problems = reopened.Decision, reopened.Desired, reopened.Problems
	return err
}

// rule judges the instances that a balancer has sighted. Unless fresh, the cache will do for the other Services.
func (r *Reconciler) rule(ctx context.Context, b *Balancer, fresh bool) (services.Ruling, error) {
	namespace := b.Desired.Owner.Namespace
	if slices.ContainsFunc(slices.Collect(maps.Values(b.sightings)), b.Desired.NeedsAllServices) {
		namespace = metav1.NamespaceAll
	}
	var others []*v1.Service
	switch {
	case fresh || !r.view.Sees(namespace):
		list, err := r.view.Client.CoreV1().Services(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return services.Ruling{}, fmt.Errorf("look for the Services that have the instance: %w", err)
		}
		for i := range list.Items {
			others = append(others, &list.Items[i])
		}
	case namespace == metav1.NamespaceAll:
		others = r.view.AllServices()
	default:
		others = r.view.ServicesIn(namespace)
	}
	return b.Desired.Rule(b.sightings, others), nil
}

// confirmReclaim judges the instance again by what the API server has: the Service still asks for it, and no other has it.
func (h hooks) confirmReclaim(ctx context.Context) error {
	service, _, err := h.view.Fresh(ctx, h.request.Service, false)
	if err != nil {
		return err
	}
	if service == nil || applied.Edited(h.request.Service, service) {
		return engine.ErrOutdated
	}
	ruling, err := h.rule(ctx, h.balancer, true)
	if err == nil && ruling.Reclaim == nil {
		return engine.ErrOutdated
	}
	return err
}
