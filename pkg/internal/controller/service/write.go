package service

import (
	"context"
	"errors"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

const (
	writeTimeout = 30 * time.Second
	// maxOvertaken is how often a write is made again at once because someone else's came first.
	maxOvertaken = 5
)

// write makes changes to the Service in this sync's turn, starting from what the last write has left.
func (r *run) write(changes func() error) error {
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	r.remember(func(t *tracked) {
		if t.written != nil && t.written.UID == r.Latest.UID && newer(t.written, r.Latest) {
			r.Latest = t.written
		}
	})
	before := r.Latest
	err := changes()
	for tries := 0; errors.Is(err, reconcile.ErrOvertaken) && tries < maxOvertaken; tries++ {
		err = changes()
	}
	r.remember(func(t *tracked) {
		if r.Latest != before && (t.written == nil || !newer(t.written, r.Latest)) {
			t.written = r.Latest
		}
	})
	r.measure.setConditions(r.job.Name, slices.Concat(r.Service.Status.Conditions, before.Status.Conditions), r.Latest.Status.Conditions)
	r.moved(before, r.Latest)
	return err
}

// Claim implements reconcile.Store.
func (r *run) Claim(ctx context.Context, b *reconcile.Balancer) error {
	err := r.write(func() error { return r.Writer.Claim(ctx, b) })
	if err != nil && ctx.Err() == nil {
		r.warn(b.Kind, "FailedAddFinalizer", err.Error())
	}
	return err
}

// publish writes the outcome of a sync in one patch.
func (r *run) publish(ctx context.Context, b *reconcile.Balancer) error {
	return r.write(func() error {
		before, changed := b.Side.View(r.Latest), r.Outcome(b)
		setConditions(changed, b, r.View.Denied(r.View.PodCache))
		err := r.Save(ctx, b.Side, changed)
		if err == nil {
			if !b.Retired {
				r.announce(before, changed, b)
			}
			return nil
		}
		if errors.Is(err, reconcile.ErrOvertaken) || errors.Is(err, engine.ErrOutdated) {
			return err
		}
		if applied.LabelledHash(before) != applied.LabelledHash(changed) {
			r.warn(b.Kind, "FailedAddHash", err.Error())
		}
		r.warn(b.Kind, "FailedUpdateStatus", err.Error())
		return err
	})
}

func (r *run) publishConditions(ctx context.Context, b *reconcile.Balancer) error {
	return r.write(func() error {
		changed := b.Side.View(r.Latest).DeepCopy()
		setConditions(changed, b, nil)
		return r.Patch(ctx, b.Side.Merge(r.Latest, changed), "status")
	})
}

// ownsAddress reports whether the address of a Service is that of a balancer under some marks.
// Under a class that does not go with them, it is another controller's.
func ownsAddress(marks applied.Marks, service *v1.Service) bool {
	if marks == applied.Own {
		return applied.MarksFor(service) == applied.Own
	}
	class := service.Spec.LoadBalancerClass
	return class == nil || *class == services.NLBClass
}

// letGo removes labels, record and status, and the finalizers last.
func (r *run) letGo(ctx context.Context, kinds []alibaba.Kind) error {
	kind := append(slices.Clone(kinds), alibaba.CLB)[0]
	marks := applied.MarksOf(r.Service)
	if r.Balancers.Companion() {
		marks = applied.Own
	}
	hadBalancer := len(kinds) > 0
	if !hadBalancer && marks == applied.Own {
		kinds = marks.Kinds(r.Latest) // The balancer is handed over.
	}
	return r.write(func() error {
		cleared := marks.Released(r.Latest)
		cleared.Status.Conditions = slices.DeleteFunc(cleared.Status.Conditions, applied.IsOurs)
		if hadBalancer && ownsAddress(marks, cleared) {
			cleared.Status.LoadBalancer = v1.LoadBalancerStatus{}
		}
		if err := r.Patch(ctx, cleared, "status"); err != nil && !apierrors.IsNotFound(err) {
			r.warn(kind, "FailedRemoveHash", err.Error())
			return err
		}
		if err := r.Patch(ctx, marks.Released(r.Latest, kinds...)); err != nil && !apierrors.IsNotFound(err) {
			r.warn(kind, "FailedRemoveFinalizer", err.Error())
			return err
		}
		return nil
	})
}
