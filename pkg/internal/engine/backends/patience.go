package backends

import (
	"maps"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// This file holds back the removal of members whose successors do not serve yet.

const (
	// checkMargin allows for kube-proxy and the balancer to learn of a change later than we do.
	checkMargin = time.Second
	// blindWait bounds the wait where the balancer does not notice by itself that a node's pods are ending.
	// It is enough for a CLB's default check, and leaves time to act within a preStop sleep of 10 seconds.
	blindWait = 7 * time.Second
	// rolloutPause is how long a group must have had no new member for a rollout to count as over.
	rolloutPause = 2 * time.Minute
	// raisedMemory is longer than the slowest health check takes.
	raisedMemory = time.Hour
)

// AwaitChecks lets the nodes whose pods are ending keep their traffic until a new node has had time to pass
// its health checks, and returns the wait until then. A readiness gate cannot do that for nodes.
// The same goes for the members that hand their traffic over. The wait is shorter if a removal that was deferred is due before.
func (m *Memory) AwaitChecks(d *model.Balancer, observed *model.Observed) (wait time.Duration) {
	wait = m.awaitRollouts(d, observed)
	for i := range d.Sets {
		wanted := &d.Sets[i]
		wanted.AwaitsChecks = false
		if !awaitsChecks(*wanted) {
			continue
		}
		group := m.traits.GroupOf(d.Owner, *wanted, observed)
		if group == nil {
			continue
		}
		var left time.Duration
		if wanted.FollowsPods {
			left = m.untilChecked(*wanted, group, checkTime(group, observed, blindWait))
		}
		if wanted.HandsOver {
			left = Sooner(left, m.untilHandedOver(d, *wanted, group, checkTime(group, observed, raisedMemory)))
		}
		wanted.AwaitsChecks = left > 0
		wait = Sooner(wait, left)
	}
	return wait
}

func awaitsChecks(set model.BackendSet) bool { return set.FollowsPods || set.HandsOver }

// checkTime is how long a new member of a group may take to get traffic from every listener.
// limit bounds that for the checks that do not ask nodes for their pods.
func checkTime(group *model.Group, observed *model.Observed, limit time.Duration) (longest time.Duration) {
	for _, listener := range observed.ListenersOf(group.ID) {
		switch path := (model.Path{Listener: listener, Group: group}); {
		case path.ChecksNodes():
			longest = max(longest, path.CheckTime()+checkMargin)
		case path.Checks():
			longest = max(longest, min(path.CheckTime()+checkMargin, limit))
		}
	}
	return longest
}

// untilChecked is the wait until the first of a group's active nodes can take over from those that drain.
// It is 0 if there is none to wait for.
func (m *Memory) untilChecked(wanted model.BackendSet, group *model.Group, takes time.Duration) time.Duration {
	weights := make(map[model.Target]int, len(group.Members))
	for _, member := range group.Members {
		weights[member.Target] = member.Weight
	}
	var active, draining []time.Time
	for _, backend := range wanted.Backends {
		target := backend.Target(group.ByAddress())
		since := m.raised[target.In(group.ID)]
		switch {
		case backend.Draining && backend.Ending && weights[target] > 0:
			draining = append(draining, since)
		case backend.Draining:
		case weights[target] > 0:
			active = append(active, since)
		case backend.Weight > 0:
			active = append(active, time.Now())
		}
	}
	if len(active) == 0 || len(draining) == 0 {
		return 0
	}
	first := slices.MinFunc(active, time.Time.Compare)
	if !slices.MinFunc(draining, time.Time.Compare).Before(first) {
		return 0 // Those that drain have been checked no longer.
	}
	return max(0, takes-time.Since(first))
}

// untilHandedOver is the wait until the first of the backends that are to have a group's traffic can take it from members that are well.
// A member of weight 0 counts as unchecked, as the vendor does not say whether those are checked.
func (m *Memory) untilHandedOver(d *model.Balancer, wanted model.BackendSet, group *model.Group, takes time.Duration) time.Duration {
	carriers := make(map[model.Target]bool, len(group.Members))
	for _, member := range group.Members {
		if member.Weight > 0 {
			carriers[member.Target] = true
		}
	}
	var successors []time.Time
	relieved := false
	for _, backend := range wanted.Backends {
		target := backend.Target(group.ByAddress())
		switch {
		case backend.Draining:
		case wanted.Idles(backend):
			relieved = relieved || carriers[target]
		case carriers[target]:
			successors = append(successors, m.raised[target.In(group.ID)])
		default:
			successors = append(successors, time.Now())
		}
		delete(carriers, target)
	}
	if len(successors) == 0 || !relieved && !slices.ContainsFunc(slices.Collect(maps.Keys(carriers)), d.Within(wanted).IsLive) {
		return 0
	}
	return max(0, takes-time.Since(slices.MinFunc(successors, time.Time.Compare)))
}

// awaitRollouts marks the draining groups that had a new member lately, and returns the wait until a removal is due.
func (m *Memory) awaitRollouts(d *model.Balancer, observed *model.Observed) (wait time.Duration) {
	for i := range d.Sets {
		set := &d.Sets[i]
		group := m.traits.GroupOf(d.Owner, *set, observed)
		if group == nil || !group.Drains() {
			continue
		}
		var left time.Duration
		for _, member := range group.Members {
			if at, known := m.raised[member.In(group.ID)]; known {
				left = max(left, rolloutPause-time.Since(at))
			}
		}
		// A removal right behind a member that had to wait would make the next one wait as long.
		if m.awaitsMember(*set, *group) {
			left = rolloutPause
		}
		// The pause may have ended since the plan was made.
		deferred := set.Rolling || left > 0
		set.Rolling = left > 0
		if deferred && slices.ContainsFunc(group.Members, func(member model.Member) bool { return member.Weight == 0 }) {
			wait = Sooner(wait, max(left, time.Millisecond))
		}
	}
	return wait
}

// awaitsMember reports whether a backend that counts as new is still to get into its group.
func (m *Memory) awaitsMember(set model.BackendSet, group model.Group) bool {
	return slices.ContainsFunc(set.Backends, func(backend model.Backend) bool {
		target := backend.Target(group.ByAddress())
		_, isNew := m.raised[target.In(group.ID)]
		return isNew && !backend.Draining && !backend.Spare && !group.Has(target)
	})
}

// Ended remembers when members began to get traffic. before is the state that the write was planned from.
func (m *Memory) Ended(d *model.Balancer, before *model.Observed, write *op.WriteMembers, err error) {
	maps.DeleteFunc(m.raised, func(_ model.Slot, at time.Time) bool { return time.Since(at) > raisedMemory })
	group := before.Group(write.Group.ID)
	if group == nil || !slices.ContainsFunc(d.Sets, awaitsChecks) && !slices.ContainsFunc(before.Groups, model.Group.Drains) {
		return
	}
	turnedAway := err != nil && write.Does == op.VerbAddMembers && group.Drains()
	for _, member := range write.Members {
		slot := member.In(group.ID)
		served := slices.ContainsFunc(group.Members, func(old model.Member) bool { return old.Target == member.Target && old.Weight > 0 })
		switch {
		case turnedAway && openapi.IsRetryable(err):
			// A draining group could not take it for the moment, so it counts as new.
			m.raised[slot] = time.Now()
		case turnedAway:
			// Any other refusal must hold up no removal, which may be what makes room for it.
			delete(m.raised, slot)
		case err != nil:
		case write.Does == op.VerbRemoveMembers || member.Weight == 0:
			delete(m.raised, slot)
		case !served:
			m.raised[slot] = time.Now()
		}
	}
}
