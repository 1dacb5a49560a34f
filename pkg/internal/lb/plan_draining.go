package lb

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Where a group drains connections, the job that removes a member may last for the whole drain timeout.
// The group takes no other change meanwhile. This file keeps such jobs out of the way of pods that come and go.

// rolloutPause is how long a group must have had no new member for a rollout to count as over.
const rolloutPause = 2 * time.Minute

// Drains reports whether a group drains connections, so that a removal may keep it busy for long.
func (g Group) Drains() bool {
	return g.Settings.IsOn(setting.ConnectionDrain) && g.Settings[setting.ConnectionDrainTimeout] != "0"
}

// hasAll reports whether a resource has each of some values, of which there is at least one.
func hasAll(found, values setting.Settings) bool {
	return len(values) > 0 && !slices.ContainsFunc(values.Keys(), func(key setting.Key) bool { return found[key] != values[key] })
}

// drainsUnasked reports whether a group of ours drains only because an earlier release implied that.
func (p *planner) drainsUnasked(group Group) bool {
	d := p.desired
	mayBeMeant := d.SuspendResets || slices.Contains(d.Waiting, setting.ConnectionDrain)
	return !mayBeMeant && p.OwnsGroup(d.Owner, group) &&
		slices.ContainsFunc(d.Groups, func(wanted WantedGroup) bool { return hasAll(group.Settings, wanted.Retired) })
}

// endUnaskedDraining returns the step that must come before a removal from a group, or nil.
// The setting does nothing until a member leaves, so an upgrade itself need not write.
func (p *planner) endUnaskedDraining(group Group) *Step {
	if !p.drainsUnasked(group) {
		return nil
	}
	if i := slices.IndexFunc(p.plan.Steps, func(s *Step) bool { return s.forMembers && s.Group.ID == group.ID }); i >= 0 {
		return p.plan.Steps[i]
	}
	return p.add(&Step{Op: UpdateGroup, Resource: group.Name, Group: group, forMembers: true,
		Settings: setting.Settings{setting.ConnectionDrain: setting.Off},
		Changes:  []Change{{Field: string(setting.ConnectionDrain), Found: setting.On, Wanted: setting.Off}}})
}

// deferRemovals makes one removal of all that leave a draining group, behind every other change.
// During a rollout they stay at weight 0 instead, if that stops their traffic and the quota has room.
func (p *planner) deferRemovals(wanted WantedGroup, group Group, diff *memberDiff) {
	if !group.Drains() || !diff.serving || p.drainsUnasked(group) {
		return
	}
	going := slices.Concat(diff.dead, diff.leaving, diff.unwanted)
	diff.dead, diff.leaving, diff.unwanted = nil, nil, nil
	hasRoom := len(group.Members)+len(diff.add) <= p.BackendQuota/len(p.desired.Groups)
	if !wanted.rolling || !hasRoom || !p.usesWeights(group) || wanted.KeepWeights || diff.succeedsAny(going) {
		diff.unwanted = going
		return
	}
	for _, member := range going {
		if member.Weight > 0 {
			member.Weight = 0
			diff.parked = append(diff.parked, member)
		}
	}
}

// succeedsAny reports whether the address of one of some members has moved to another interface.
// The old entry cannot stay: the cloud may refuse the new one beside it, and their health cannot be told apart.
func (d *memberDiff) succeedsAny(members []Member) bool {
	places := map[Target]bool{}
	for target := range d.active {
		places[target.place()] = true
	}
	return slices.ContainsFunc(members, func(m Member) bool { return places[m.place()] })
}

// awaitRollouts marks the draining groups that had a new member lately, and returns the wait until a removal is due.
func (e *Engine) awaitRollouts(state *serviceState, d *Desired) (wait time.Duration) {
	for i := range d.Groups {
		wanted := &d.Groups[i]
		group := e.traits.MatchGroup(d.Owner, *wanted, state.observed)
		if group == nil || !group.Drains() {
			continue
		}
		var left time.Duration
		for _, member := range group.Members {
			if at, known := state.raised[groupMember{group.ID, member.Target}]; known {
				left = max(left, rolloutPause-time.Since(at))
			}
		}
		// A removal right behind a member that had to wait would make the next one wait as long.
		if state.awaitsMember(*wanted, *group) {
			left = rolloutPause
		}
		// The pause may have ended since the plan was made.
		deferred := wanted.rolling || left > 0
		wanted.rolling = left > 0
		if deferred && slices.ContainsFunc(group.Members, func(m Member) bool { return m.Weight == 0 }) {
			wait = sooner(wait, max(left, time.Millisecond))
		}
	}
	return wait
}

// noteTurnedAway counts members as new that a draining group could not take for the moment.
// Any other refusal must hold up no removal, which may be what makes room for them.
func (s *serviceState) noteTurnedAway(addition StepResult, now time.Time) {
	for _, member := range addition.Members {
		key := groupMember{addition.Group.ID, member.Target}
		if openapi.IsRetryable(addition.Err) {
			s.raised[key] = now
		} else {
			delete(s.raised, key)
		}
	}
}

// awaitsMember reports whether a backend that counts as new is still to get into its group.
func (s *serviceState) awaitsMember(wanted WantedGroup, group Group) bool {
	return slices.ContainsFunc(wanted.Backends, func(backend Backend) bool {
		target := backend.Target(group.ByAddress())
		_, isNew := s.raised[groupMember{group.ID, target}]
		return isNew && !backend.Draining && !backend.spare && !slices.ContainsFunc(group.Members, func(m Member) bool { return m.Target == target })
	})
}

// sooner returns the shorter of two waits, of which 0 means none.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}
