package service

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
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
	t.look = time.AfterFunc(wait, func() { c.queue.add(name, full, openapi.PriorityConfig, false) })
}

func (t *tracked) stopLooking() {
	if t.look != nil {
		t.look.Stop()
	}
	t.look, t.lookDue = nil, time.Time{}
}

// noteWaits sets what wakes a Service after a full sync.
func (r *run) noteWaits(report *loadbalancer.Report) {
	has := func(problems problem.List, reasons ...problem.Reason) bool {
		return slices.ContainsFunc(problems, func(p problem.Problem) bool { return slices.Contains(reasons, p.Reason) })
	}
	var taken problem.List
	if report.Result != nil {
		taken = report.Result.Problems.Errors()
	}
	var wait time.Duration
	r.remember(func(t *tracked) {
		t.stopLooking()
		t.waitsOn = ""
		if has(report.Problems, problem.PortConflict, problem.SettingConflict) {
			t.waitsOn = report.Desired.ReuseID
		}
		switch now := time.Now(); {
		case now.Before(t.contest.until):
			wait = t.contest.until.Sub(now)
		case t.contest.lasting(now):
			wait = truce + time.Second // The warning goes if the marks have stayed.
		case has(taken, problem.PortConflict, problem.AddressUnavailable):
			t.lookWait = min(cmp.Or(2*t.lookWait, firstLook), slowestLook)
			wait = t.lookWait
		case r.DriftPeriod == 0 && (len(report.Problems.Errors()) > 0 || has(report.Problems, problem.QuotaExceeded)):
			wait = lookWithoutAudits
		default:
			t.lookWait = 0
		}
	})
	if wait > 0 {
		r.lookAgain(r.job.name, wait)
	}
}

// wakeNeighbours syncs the Services that wait for a port or a setting of an instance.
func (c *Controller) wakeNeighbours(of cache.ObjectName, instance string) {
	for _, name := range c.names(func(name cache.ObjectName, t *tracked) bool {
		return name != of && t.waitsOn != "" && t.waitsOn == instance
	}) {
		c.queue.add(name, full, openapi.PriorityConfig, false)
	}
}

// frees reports whether a sync has given up a port.
func frees(report *loadbalancer.Report) bool {
	return report.Result != nil && slices.ContainsFunc(report.Result.Steps, func(s lb.StepResult) bool { return s.Op == lb.DeleteListener && s.Err == nil })
}
