package service

import (
	"context"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// publishServing writes the health watcher's verdict, in a turn of its own between the writes of syncs.
func (c *Controller) publishServing(ctx context.Context, service *v1.Service, kind alibaba.Kind, verdict metav1.Condition) error {
	name := cache.MetaObjectToName(service)
	r := c.newRun(queue.Job{Name: name})
	if r == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := r.write(func() error {
		selection := c.selection(r.Latest)
		balancer := selection.Of(kind)
		if r.Latest.UID != service.UID || balancer.Role == 0 || balancer.Retired || len(selection.Leaving()) > 0 {
			return nil
		}
		old := meta.FindStatusCondition(r.Latest.Status.Conditions, balancer.Side.Condition(Serving))
		changed := r.Viewed(balancer.Side)
		conditions{service: changed}.setStatus(Serving, verdict.Status, problem.Reason(verdict.Reason), verdict.Message)
		if err := r.Save(ctx, balancer.Side, changed); err != nil {
			return err
		}
		if verdict.Status == metav1.ConditionFalse && (old == nil || old.Reason != verdict.Reason) {
			cause := verdict.Reason
			if selection.Moving() {
				cause += " on the " + string(kind)
			}
			r.warn(kind, "NotServing", cause+": "+verdict.Message)
		}
		return nil
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	// The Service may have gone during the write, which has then brought back its series.
	if c.tracked[name] == nil {
		c.measure.forget(name)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
