package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// While an action of the cloud fails for everyone, the jobs that need it back off, and soon none would notice its return.
// So one of them is tried every few seconds, and its success wakes the others.

const (
	// minProbeWait is the time between those tries at first.
	minProbeWait = 5 * time.Second
	// After briskPeriod it grows by a part of the time since, as the failure may be that of a few objects, and last for ever.
	briskPeriod  = 2 * time.Minute
	probeDivisor = 5
	// crowd is how many objects must be held up for those tries to stand in for their own retries, which would use up the budget.
	crowd = 10
)

// outage is that of one action.
type outage struct {
	// since is when a job first failed for it, and failedAt when one last did.
	since, failedAt time.Time
	// waiting counts the objects that were held up at the last failure.
	waiting int
	probe   *time.Timer
}

// probeWait is the shorter the more jobs wait, since the cloud is then the likelier cause.
func (o *outage) probeWait() time.Duration {
	growth := max(0, time.Since(o.since)-briskPeriod) / time.Duration(probeDivisor*max(1, o.waiting))
	return min(minProbeWait+growth, MaxBackoff)
}

// stall is an object's part in an outage.
type stall struct {
	action openapi.Action
	// failures counts its jobs that have failed in a row.
	failures int
}

// followOutage draws the conclusions from a job's end. It reports whether the job's retry can be left to the probes.
func (q *Queue) followOutage(e *entry, scope Scope, verdict Verdict) (crowded bool) {
	before := e.stalls[scope]
	switch {
	case verdict.Failed:
		e.stalls[scope] = stall{action: verdict.Outage, failures: before.failures + 1}
	case verdict.Postponed:
		return false
	default:
		e.stalls[scope] = stall{}
	}
	passed := !verdict.Failed || verdict.Progressed && verdict.Outage != before.action
	if before.action != "" && passed {
		q.endOutage(before.action)
	}
	return verdict.Failed && verdict.Outage != "" && q.ctx.Err() == nil && q.noteOutage(verdict.Outage)
}

func (q *Queue) noteOutage(action openapi.Action) (crowded bool) {
	if q.outages[action] == nil {
		q.outages[action] = &outage{since: time.Now(), probe: time.AfterFunc(minProbeWait, func() { q.probe(action) })}
	}
	o := q.outages[action]
	o.failedAt = time.Now()
	wasCrowded := o.waiting > crowd
	o.waiting = 0
	for _, e := range q.entries {
		if e.stalls[Members].action == action || e.stalls[Full].action == action {
			o.waiting++
		}
	}
	switch {
	case o.waiting == 1:
		o.probe.Reset(o.probeWait()) // Its own retries are probes too.
	case o.waiting > crowd && !wasCrowded:
		// What a few objects have long suffered from may not be the cause of this.
		o.since = time.Now()
		o.probe.Reset(minProbeWait)
	}
	return o.waiting > crowd
}

func (q *Queue) endOutage(action openapi.Action) {
	if o := q.outages[action]; o != nil {
		o.probe.Stop()
		delete(q.outages, action)
	}
	for _, waiting := range q.waitingFor(action) {
		q.hasten(waiting)
	}
}

// probe tries the most urgent of the jobs that wait, and of those the one that has failed least often.
func (q *Queue) probe(action openapi.Action) {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := q.outages[action]
	if o == nil || q.ctx.Err() != nil {
		return
	}
	waiting := q.waitingFor(action)
	if len(waiting) > 0 {
		q.hasten(slices.MinFunc(waiting, func(a, b *retry) int {
			return cmp.Or(cmp.Compare(a.job.Priority, b.job.Priority), cmp.Compare(q.failuresOf(a.job), q.failuresOf(b.job)))
		}))
	} else if time.Since(o.failedAt) > MaxBackoff {
		delete(q.outages, action)
		return
	}
	o.probe.Reset(o.probeWait())
}

func (q *Queue) failuresOf(j Job) int { return q.entries[j.Name].stalls[j.Scope].failures }

func (q *Queue) waitingFor(action openapi.Action) (waiting []*retry) {
	for _, e := range q.entries {
		for scope, pending := range e.retries {
			if pending != nil && e.stalls[scope].action == action {
				waiting = append(waiting, pending)
			}
		}
	}
	return waiting
}

// hasten runs a retry ahead of its time.
func (q *Queue) hasten(pending *retry) {
	j := pending.job
	j.Since = time.Now()
	e := q.entries[j.Name]
	q.merge(e, j)
	q.dispatch(j.Name, e)
}
