package service

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/queue"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// This file wakes the Services that wait for something which no change of their own objects announces.

const (
	// Someone outside the cluster may free a port or an address at any time.
	firstLook, slowestLook = 5 * time.Second, time.Minute
	// lookWithoutAudits stands in for the audit, which otherwise tries everything else again.
	lookWithoutAudits = 10 * time.Minute
)

// lookAgain queues a full sync after a wait, unless one is set for an earlier time.
func (c *Controller) lookAgain(name cache.ObjectName, wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, due := c.tracked[name], time.Now().Add(wait)
	if t == nil || t.lookDue.After(time.Now()) && t.lookDue.Before(due) {
		return
	}
	t.stopLooking()
	t.lookDue = due
	t.look = time.AfterFunc(wait, func() { c.queue.Add(name, queue.Full, openapi.PriorityConfig) })
}

func (t *tracked) stopLooking() {
	if t.look != nil {
		t.look.Stop()
	}
	t.look = nil
	t.lookDue = time.Time{}
}

// noteWaits sets what wakes a Service after a full sync.
func (r *run) noteWaits() {
	has := func(problems problem.List, reasons ...problem.Reason) bool {
		return slices.ContainsFunc(problems, func(p problem.Problem) bool { return slices.Contains(reasons, p.Reason) })
	}
	var problems, taken problem.List
	var waitsOn []string
	for _, b := range r.report {
		problems = append(problems, b.Problems...)
		if b.Result != nil {
			taken = append(taken, b.Result.Problems.Errors()...)
		}
		if b.Desired.Reused() && has(b.Problems, problem.PortConflict, problem.SettingConflict) {
			waitsOn = append(waitsOn, b.Desired.ReuseID)
		}
	}
	var wait time.Duration
	r.remember(func(t *tracked) {
		t.stopLooking()
		t.waitsOn = waitsOn
		switch now := time.Now(); {
		case now.Before(t.contest.until):
			wait = t.contest.until.Sub(now)
		case t.contest.lasting(now):
			wait = truce + time.Second // The warning goes if the marks have stayed.
		case has(taken, problem.PortConflict, problem.AddressUnavailable, problem.ReclaimRefused):
			t.lookWaits = cmp.Or(t.lookWaits, queue.Doubling(firstLook, slowestLook))
			wait = t.lookWaits.Step()
		case r.DriftPeriod == 0 && (len(problems.Errors()) > 0 || has(problems, problem.QuotaExceeded)):
			wait = lookWithoutAudits
		default:
			t.lookWaits = nil
		}
	})
	if wait > 0 {
		r.lookAgain(r.job.Name, wait)
	}
}

// wakeNeighbours syncs the Services that wait for a port or a setting of some instances.
func (c *Controller) wakeNeighbours(of cache.ObjectName, instances ...string) {
	for _, name := range c.names(func(name cache.ObjectName, t *tracked) bool {
		return name != of && slices.ContainsFunc(instances, func(id string) bool { return slices.Contains(t.waitsOn, id) })
	}) {
		c.queue.Add(name, queue.Full, openapi.PriorityConfig)
	}
}
