package engine

import (
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
)

// Removals learns how long pods take to leave a balancer. Its methods must return quickly.
type Removals interface {
	// Waiting gives the time since which a leaving pod has been getting new connections. It is zero if none does.
	Waiting(since time.Time)
	// Ended says how long it took for one pod in one group.
	Ended(took time.Duration)
}

// timeLeaving starts the clock for the pods that a round is the first to find leaving.
func (r *run) timeLeaving(next *round) {
	if r.outdated() {
		return
	}
	leaving := next.whole.Leaving
	if next.membersDrifted {
		leaving = nil // No pod has changed; someone has put a member back.
	}
	r.backends.Leaving(leaving, r.latestAt)
	if r.Removals != nil {
		r.Removals.Waiting(r.backends.LeavingSince())
	}
}

// timeWrite stops it for those that a write of members has withdrawn.
func (r *run) timeWrite(o apply.Outcome) {
	if o.Err != nil {
		return
	}
	times := r.backends.Written(o.Step)
	if r.Removals == nil || len(times) == 0 {
		return
	}
	for _, took := range times {
		r.Removals.Ended(took)
	}
	r.Removals.Waiting(r.backends.LeavingSince())
}
