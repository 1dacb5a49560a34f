package service

import (
	"cmp"
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// A Service that is deleted right after a replace has no finalizer, and goes at once. Its balancer is released all the same.

// departed returns what to release for a Service that is gone, or nil if its deletion needs nothing more of us.
func departed(last *v1.Service) *v1.Service {
	// A replace also ends a deletion that is under way, by dropping the finalizer.
	cutShort := last.DeletionTimestamp != nil && applied.HasCopy(last)
	// Whoever removes only the finalizer before deleting means to skip the release, and leaves the record.
	replaced := last.Annotations[annotation.Record] == "" && len(applied.Kinds(last)) == 0
	restored := applied.Restored(last).DeepCopy()
	if !cutShort && !replaced || len(applied.Kinds(restored)) == 0 {
		return nil
	}
	restored.DeletionTimestamp = cmp.Or(last.DeletionTimestamp, new(metav1.Now()))
	return restored
}

// seeOff ends our dealings with the former Services of a name, and reports whether to try again.
func (c *Controller) seeOff(ctx context.Context, j queue.Job) (again bool) {
	c.mu.Lock()
	var gone []*v1.Service
	if t := c.tracked[j.Name]; t != nil {
		gone = slices.Clone(t.gone)
	}
	c.mu.Unlock()
	for _, last := range gone {
		c.queue.Isolate(j.Name)
		r := &run{Controller: c, job: j, Writer: &reconcile.Writer{Service: departed(last)}}
		if r.Service != nil && c.selection(r.Service).Ours() && !r.releaseDeparted(ctx) {
			again = true
			continue
		}
		c.Balancers.Forget(last)
		r.remember(func(t *tracked) {
			t.gone = slices.DeleteFunc(t.gone, func(other *v1.Service) bool { return other == last })
		})
		c.wakeNeighbours(j.Name, applied.InstancesOf(last)...)
	}
	return again
}

// releaseDeparted reports whether nothing more is to be done.
func (r *run) releaseDeparted(ctx context.Context) bool {
	r.reconcile(ctx)
	if r.report.Complete() || ctx.Err() != nil {
		return r.report.Complete()
	}
	if err := r.report.Err(); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot release the balancer of a Service that is gone")
	}
	return slices.ContainsFunc(r.report, func(report *reconcile.Balancer) bool {
		d := report.Desired
		// On a reused instance, a new Service of the same name takes over what is left.
		successor := r.View.Service(r.job.Name)
		inherited := d.ReuseID != "" && successor != nil && slices.Contains(applied.InstancesOf(successor), d.ReuseID)
		// Nobody is left to resume a paused one, or to correct its annotations.
		return inherited || report.Phase != services.Releasing
	})
}
