package engine

import (
	"context"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// A new pod cannot be added before its network interface is known. This file says what a sync does meanwhile.
// That must not depend on which sync asks the cloud, or the order of writes would be left to chance.

// lookupPatience is how long the members wait for the lookup of new pods, before they go on without those.
const lookupPatience = 2 * time.Second

// lookup is one that is under way. done closes once its result is in the balancer's memory.
type lookup struct {
	began time.Time
	done  chan struct{}
}

func (l *lookup) patienceLeft() time.Duration { return lookupPatience - time.Since(l.began) }

func (l *lookup) hasEnded() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// lookUp starts to look for the interfaces of new pods. own is nil if there are none, or if other syncs are asking about them all.
// awaited are the lookups that are still worth waiting for, with the sync's own among them.
func (r *run) lookUp(ctx context.Context, thorough bool) (own *lookup, awaited []*lookup) {
	r.lock.Lock()
	defer r.lock.Unlock()
	// A full sync may make groups and listeners for the pods, so it cannot leave them to another.
	pods, leftOut := r.backends.BeginLookup(r.current(), r.cache.Observed(), r.full())
	if leftOut {
		r.leftWork = true
		awaited = lists.Only(r.lookups, func(l *lookup) bool { return l.patienceLeft() > 0 })
	}
	if len(pods) == 0 {
		return nil, awaited
	}
	own = &lookup{began: time.Now(), done: make(chan struct{})}
	r.lookups = append(r.lookups, own)
	go r.find(ctx, own, pods, thorough)
	return own, append(awaited, own)
}

func (r *run) find(ctx context.Context, own *lookup, pods []backends.Pod, thorough bool) {
	defer close(own.done)
	r.found = r.finder.Find(ctx, pods, thorough)
	r.lock.Lock()
	defer r.lock.Unlock()
	r.backends.EndLookup(pods, r.found)
	r.lookups = slices.DeleteFunc(r.lookups, func(l *lookup) bool { return l == own })
}

// delegateWithdrawals leaves the pods that a full sync finds leaving to a sync of members, which withdraws them at once.
func (r *run) delegateWithdrawals() {
	var found bool
	r.locked(func() { found = plan.HasLeaving(r.traits, r.backends.Located(r.current()), r.cache.Observed()) })
	if found && r.Lanes.Behind != nil {
		r.Lanes.Behind(openapi.PriorityUrgent)
	}
}

// withdrawBeside withdraws members at once. The other changes wait a little for the new pods, so that one write can hold them all.
func (r *run) withdrawBeside(ctx context.Context, awaited []*lookup) error {
	withdrawn := make(chan error, 1)
	go func() { withdrawn <- r.play(ctx, tactic{pick: r.withdrawals}) }()
	for _, l := range awaited {
		select {
		case <-l.done:
		case <-time.After(l.patienceLeft()):
		case <-ctx.Done():
		}
	}
	select {
	case err := <-withdrawn:
		return err
	case <-time.After(lookupPatience):
		// Groups that are free need not wait for one that is slow.
		r.askForSync()
		return <-withdrawn
	}
}
