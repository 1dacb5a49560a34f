package reconcile

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file says what syncs would do, and writes nothing.

// Preview reports what full syncs of a Service would do to each of its balancers. A result's Plan holds the steps.
func (r *Reconciler) Preview(ctx context.Context, service *v1.Service) (Report, error) {
	selection := r.Select(service)
	var report Report
	for _, assignment := range selection {
		if assignment.Role != services.Leaving && len(selection.Leaving()) > 0 {
			service = applied.Released(service, selection.Leaving()...)
		}
		b, err := r.open(ctx, assignment, service, true)
		isNew := b.Side == applied.New && b.Role != services.Leaving
		if isNew && slices.Contains(r.off, b.Kind) {
			b.block(services.TurnedOff(b.Kind))
			b.Result = &engine.Result{Plan: &plan.Plan{}, Observed: &model.Observed{}}
			report = append(report, b)
			continue
		}
		if err == nil && isNew && !report[0].Retired {
			err = r.succeed(ctx, b, report[0], service)
		}
		if err != nil {
			return nil, err
		}
		preview := r.engines[b.Kind].Preview
		if b.Role == services.Leaving {
			preview = r.engines[b.Kind].PreviewDeletion
		}
		result, err := r.seeking(ctx, b, service, func() (*engine.Result, error) {
			return preview(ctx, engine.Request{Balancer: &b.Desired.Balancer, Permit: b.Permit})
		})
		if err != nil {
			return nil, err
		}
		b.absorb(result)
		b.wordPlan()
		if b.Role != services.Leaving {
			b.describe(b.Service)
			r.noteViolations(b)
		}
		report = append(report, b)
	}
	return report, nil
}

// Advanced returns a Service with the steps of its move that its annotations make due: a switch, a return or a retirement.
// Any other Service is returned as it is.
func (r *Reconciler) Advanced(service *v1.Service) *v1.Service {
	selection, restored := r.Select(service), applied.Restored(service)
	if _, moving := applied.ReadMove(restored); !moving || !selection.Ours() || len(selection.Leaving()) > 0 {
		return service
	}
	advanced := restored.DeepCopy()
	services.Advance(advanced)
	kind := applied.NewKind(advanced)
	if kind == "" || len(r.Desired(kind, advanced).Problems.Errors()) > 0 {
		return advanced
	}
	// A switch waits until the last edit has been applied to the new balancer, which the hash label then says.
	synced := advanced.DeepCopy()
	metav1.SetMetaDataLabel(&synced.ObjectMeta, applied.New.HashLabel(synced), applied.Hash(applied.New.View(synced)))
	services.Advance(synced)
	advanced.Status = synced.Status
	return advanced
}
