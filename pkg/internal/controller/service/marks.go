package service

import (
	"context"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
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
	var wait time.Duration
	if c.removals > freeRemovals {
		wait = min(time.Second<<min(c.removals-freeRemovals, maxDoublings), maxBackoff)
	}
	c.until = now.Add(wait)
	return wait
}

// lasting reports whether the marks are being fought over.
func (c contest) lasting(now time.Time) bool {
	return c.removals > freeRemovals && now.Sub(c.until) <= truce
}

// lostMarks reports whether something that we stored on a Service was taken off it.
func lostMarks(old, current *v1.Service) bool {
	lost := func(label string) bool { return old.Labels[label] != "" && current.Labels[label] == "" }
	return lost(applied.HashLabel) || lost(applied.InstanceLabel) || len(applied.Kinds(current)) < len(applied.Kinds(old)) ||
		old.Annotations[annotation.Record] != "" && current.Annotations[annotation.Record] == "" ||
		len(old.Status.LoadBalancer.Ingress) > 0 && len(current.Status.LoadBalancer.Ingress) == 0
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
	c.queue.add(name, full, openapi.PriorityConfig, true)
}

// marked returns a copy of the latest Service with all its marks.
func (r *run) marked() *v1.Service {
	marked := applied.Restored(r.latest).DeepCopy()
	if marked.DeletionTimestamp != nil {
		marked.Finalizers = r.latest.Finalizers // The API server takes no new one.
	}
	return marked
}

// recallLastWish notes whether a Service wanted its balancer preserved just before it gave it up.
// No sync need have seen that version, and the edit may have dropped the annotation.
func (r *run) recallLastWish() {
	var last *v1.Service
	r.remember(func(t *tracked) { last = t.lastBalanced })
	if last == nil || last.UID != r.service.UID || last.Spec.Type != v1.ServiceTypeLoadBalancer || r.service.Spec.Type == v1.ServiceTypeLoadBalancer {
		return
	}
	record, found, _ := applied.Read(r.service)
	preserves, kinds := r.Balancers.Preserves(last), applied.Kinds(r.service)
	if found && len(kinds) > 0 && (record.Notes.Preserve != preserves || !record.Notes.Found) {
		record.Notes.Preserve = preserves
		r.service = r.service.DeepCopy()
		applied.Store(r.service, kinds[0], record)
	}
}

// restoreMarks comes before any cloud call, as without the finalizer a deletion would not wait for us.
func (r *run) restoreMarks(ctx context.Context) {
	if r.service == r.latest || !applied.HasCopy(r.service) {
		return
	}
	// The sync's own write tries again, and reports a failure.
	marked := r.marked()
	marked.Status.Conditions = slices.Clone(r.service.Status.Conditions)
	_ = r.patch(ctx, marked, "status")
}

// withContest adds a warning to a report while the marks are fought over. It names those who write the Service.
func (r *run) withContest(ctx context.Context, report *loadbalancer.Report) *loadbalancer.Report {
	lasting := false
	r.remember(func(t *tracked) { lasting = t.contest.lasting(time.Now()) })
	if !lasting {
		return report
	}
	var writers []string
	// The cache has no managed fields. Without them, the message only lacks the names.
	if service, _, _ := r.View.Fresh(ctx, r.service, false); service != nil {
		others := slices.DeleteFunc(service.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
		for _, entry := range others {
			writers = append(writers, entry.Manager)
		}
	}
	who := "something"
	if len(writers) > 0 {
		who = "one of the Service's writers (" + lb.Some(writers) + ")"
	}
	// The observer may still read the report.
	warned := *report
	warned.Problems = slices.Clone(report.Problems)
	warned.Problems.Add(problem.Warns, problem.MarksRemoved, "",
		"%s keeps removing the controller's labels, annotation or finalizer, so they are put back ever later; have it leave those alone", who)
	return &warned
}
