package service

import (
	"context"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file takes a Service through a move to the other kind of balancer. services.Advance decides the steps.

// advance takes the steps that an edit allows before any sync applies that edit.
// So the edit that retires a balancer can also drop its annotations, and nothing is done to it for that.
func (r *run) advance(ctx context.Context) error {
	return r.write(func() error {
		err := r.Save(ctx, applied.Old, r.Viewed(applied.Old))
		r.Service = applied.Restored(r.Latest)
		return err
	})
}

// moved follows every write. It announces a new phase, and queues the sync that the write has made due.
func (r *run) moved(before, after *v1.Service) {
	r.measure.setMove(r.job.Name, before, after)
	// A move that was asked for early has waited for the first address.
	gotAddress := len(before.Status.LoadBalancer.Ingress) == 0 && len(after.Status.LoadBalancer.Ingress) > 0
	if gotAddress && r.selection(after).Moving() {
		r.queue.Add(r.job.Name, queue.Full, openapi.PriorityConfig)
	}
	was := meta.FindStatusCondition(before.Status.Conditions, applied.MovedCondition)
	is := meta.FindStatusCondition(after.Status.Conditions, applied.MovedCondition)
	if is == nil || was != nil && was.Reason == is.Reason {
		return
	}
	// The balancer whose retirement is called off must be served again.
	if was != nil && was.Reason == string(services.MoveRetiring) {
		r.queue.Add(r.job.Name, queue.Full, openapi.PriorityConfig)
	}
	kind := r.selection(after).Serving()
	switch services.MovePhase(is.Reason) {
	case services.MoveRefused:
		r.warn(kind, "Move"+is.Reason, is.Message)
		return
	case services.MoveRetiring:
		r.queue.Add(r.job.Name, queue.Full, openapi.PriorityConfig)
	}
	r.inform(kind, "Move"+is.Reason, is.Message)
}

// stopFollowing lets no sync of members overlap the release of a retired balancer. Those that start later leave it out.
func (r *run) stopFollowing(ctx context.Context, retired services.Assignment) {
	r.queue.AwaitMembers(ctx, r.job.Name)
	r.health.ForgetBalancer(reconcile.BalancerName{ObjectName: r.job.Name, Kind: retired.Kind})
	r.measure.removals.abandon(r.job.Name, retired.Kind)
}

// retire ends a move once its retired balancer is gone, and else says why that is not.
func (r *run) retire(ctx context.Context, b *reconcile.Balancer) error {
	if !b.Complete {
		r.announceRelease(b, false)
		if b.Err != nil {
			r.measure.release(r, b, true)
		}
		return r.publish(ctx, b)
	}
	// A sync of members that began before would store its outcome under names that are then wrong.
	r.queue.Isolate(r.job.Name)
	err := r.write(func() error { return r.EndMove(ctx, b) })
	if err != nil {
		r.warn(b.Kind, "FailedUpdateStatus", err.Error())
	}
	r.announceRelease(b, err == nil)
	r.measure.release(r, b, err != nil)
	// The Service may already ask for the next move.
	r.queue.Add(r.job.Name, queue.Full, r.job.Priority)
	return err
}

// catchUp makes up for the syncs of members that have left out a new balancer while it was being created.
func (r *run) catchUp(b *reconcile.Balancer) {
	before, _, _ := applied.Read(b.Service)
	if b.Side == applied.New && before.Instance == "" && b.Record.Instance != "" {
		r.queue.Add(r.job.Name, queue.Members, openapi.PriorityUrgent)
	}
}
