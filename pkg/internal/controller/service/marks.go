package service

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file keeps our marks on a Service: the record, the labels and the finalizer.

const (
	// freeRemovals is how often in a row the marks are put back at once.
	freeRemovals = 3
	// truce is how long the marks must stay for a removal to count as the first again.
	truce = 30 * time.Second
)

// contest counts how often someone has taken the marks off right after they were put back.
type contest struct {
	removals int
	waits    *wait.Backoff
	// until is when they are put back next.
	until time.Time
}

// removed counts a removal, and returns the wait before the marks are put back.
func (c *contest) removed(now time.Time) time.Duration {
	if now.Before(c.until) {
		return c.until.Sub(now)
	}
	if now.Sub(c.until) > truce {
		c.removals = 0
	}
	c.removals++
	c.until = now
	if c.removals <= freeRemovals {
		c.waits = queue.Doubling(2*time.Second, queue.MaxBackoff)
	} else {
		c.until = now.Add(c.waits.Step())
	}
	return c.until.Sub(now)
}

// lasting reports whether the marks are being fought over.
func (c contest) lasting(now time.Time) bool {
	return c.removals > freeRemovals && now.Sub(c.until) <= truce
}

// lostAnyMarks reports whether something that we stored on a Service was taken off it, or a saved manifest has brought stale marks.
func lostAnyMarks(old, current *v1.Service) bool {
	if _, moving := applied.ReadMove(current); moving {
		return lostMarks(old, current) || lostMarks(applied.New.View(old), applied.New.View(current))
	}
	stale := !slices.Equal(old.Finalizers, current.Finalizers) && !slices.Equal(current.Finalizers, applied.Restored(current).Finalizers)
	return stale || lostMarks(old, current)
}

// lostMarks is that for one balancer.
func lostMarks(old, current *v1.Service) bool {
	lost := func(label string) bool { return old.Labels[label] != "" && current.Labels[label] == "" }
	marks := applied.MarksOf(old)
	return lost(marks.HashLabel()) || lost(marks.InstanceLabel()) || len(marks.Kinds(current)) < len(marks.Kinds(old)) ||
		marks != applied.MarksOf(current) ||
		old.Annotations[annotation.Record] != "" && current.Annotations[annotation.Record] == "" ||
		len(old.Status.LoadBalancer.Ingress) > 0 && len(current.Status.LoadBalancer.Ingress) == 0
}

// hasLeftovers reports whether a Service has no balancer for us to serve or release, but still shows our conditions or own marks.
func (c *Controller) hasLeftovers(service *v1.Service) bool {
	marked := slices.ContainsFunc(service.Status.Conditions, applied.IsOurs) || len(applied.Own.Kinds(service)) > 0
	return marked && !c.Balancers.Select(service).Ours()
}

// marksRemoved has the marks put back: at once, or ever later if someone keeps taking them off.
func (c *Controller) marksRemoved(service *v1.Service) {
	name := cache.MetaObjectToName(service)
	c.mu.Lock()
	var wait time.Duration
	if t := c.tracked[name]; t != nil {
		wait = t.contest.removed(time.Now())
	}
	c.mu.Unlock()
	if wait > 0 {
		c.lookAgain(name, wait)
		return
	}
	c.hurryMarks(name)
	c.queue.Urge(name, queue.Full, openapi.PriorityConfig)
}

// hurryMarks keeps the marks from waiting for a running full sync, during which a deletion would find no finalizer.
// Any sync begins by putting them back, and one of members can start at once.
func (c *Controller) hurryMarks(name cache.ObjectName) { c.queue.AddBesideFull(name) }

// recallLastWish notes whether a Service wanted its balancer preserved just before it gave it up.
// No sync need have seen that version, and the edit may have dropped the annotation.
func (r *run) recallLastWish() {
	var last *v1.Service
	r.remember(func(t *tracked) { last = t.lastBalanced })
	wasBalanced := last != nil && last.UID == r.Service.UID && last.Spec.Type == v1.ServiceTypeLoadBalancer
	if !wasBalanced || r.Service.Spec.Type == v1.ServiceTypeLoadBalancer {
		return
	}
	for _, balancer := range r.Balancers.Select(last) {
		view := balancer.Side.View(r.Service).DeepCopy()
		record, found, _ := applied.Read(view)
		if !found || balancer.Role == services.Leaving || !slices.Contains(applied.Kinds(view), balancer.Kind) {
			continue
		}
		// It counts too if the Service only seems to ask that the balancer outlive it.
		d := r.Balancers.DesiredAlone(balancer.Kind, last)
		preserves := d.Preserve || d.Undeletable != nil
		if record.Notes.Preserve != preserves || !record.Notes.Found {
			record.Notes.Preserve = preserves
			applied.Store(view, balancer.Kind, record)
			r.Service = balancer.Side.Merge(r.Service, view)
		}
	}
}

// restoreMarks comes before any cloud call, as without the finalizer a deletion would not wait for us.
func (r *run) restoreMarks(ctx context.Context) {
	if r.Service == r.Latest || !applied.HasCopy(r.Service) {
		return
	}
	// The sync's own write tries again, and reports a failure.
	_ = r.write(func() error {
		marked := r.Marked()
		// The copy may have the Service's last wish.
		if r.Latest.ResourceVersion == r.Service.ResourceVersion {
			marked.Status.Conditions = slices.Clone(r.Service.Status.Conditions)
		}
		return r.Patch(ctx, marked, "status")
	})
}

// withContest adds a warning to a report while the marks are fought over. It names those who write the Service.
func (r *run) withContest(ctx context.Context, report *reconcile.Balancer) *reconcile.Balancer {
	lasting := false
	r.remember(func(t *tracked) { lasting = t.contest.lasting(time.Now()) })
	if !lasting {
		return report
	}
	var writers []string
	// The cache has no managed fields. Without them, the message only lacks the names.
	if service, _, _ := r.View.Fresh(ctx, r.Service, false); service != nil {
		for _, entry := range service.ManagedFields {
			if entry.Subresource != "status" {
				writers = append(writers, entry.Manager)
			}
		}
	}
	who := "something"
	if len(writers) > 0 {
		who = "one of the Service's writers (" + lists.Some(writers) + ")"
	}
	// The observer may still read the report.
	warned := *report
	warned.Problems = slices.Clone(report.Problems)
	warned.Problems.Add(problem.Warns, problem.MarksRemoved, "",
		"%s keeps removing the controller's labels, annotation or finalizer, so they are put back ever later; "+
			"have it leave those alone", who)
	return &warned
}
