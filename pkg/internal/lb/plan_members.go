package lb

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
)

// memberDiff sorts the members of one group by what must happen to them.
type memberDiff struct {
	add, update, drain []Member
	// dead members have no node or pod, leaving ones are on their way out, and unwanted ones could still serve.
	dead, leaving, unwanted []Member
	active                  map[Target]bool
	// serving is set if one of the active members is in the group already.
	serving bool
}

// UsesWeights reports whether a scheduler sends nothing to a backend of weight 0.
func UsesWeights(scheduler string) bool { return scheduler == "wrr" || scheduler == "wlc" }

// usesWeights reports whether everything that forwards to a group honours weights.
func (p *planner) usesWeights(group Group) bool {
	if p.Get(annotation.Scheduler).Scope == annotation.Group {
		return UsesWeights(group.Settings[annotation.Scheduler])
	}
	listeners := p.observed.ListenersOf(group.ID)
	return len(listeners) > 0 && !group.UsedElsewhere &&
		!slices.ContainsFunc(listeners, func(l Listener) bool { return !UsesWeights(l.Settings[annotation.Scheduler]) })
}

func (p *planner) diffMembers(wanted WantedGroup, group Group) memberDiff {
	existing := make(map[Target]Member, len(group.Members))
	// A pod whose interface could not be looked up keeps the entry that it has.
	byAddress := map[Target]Target{}
	for _, member := range group.Members {
		existing[member.Target] = member
		if member.Type == InterfaceMember {
			byAddress[Target{Type: InterfaceMember, IP: member.IP, Port: member.Port}] = member.Target
		}
	}
	// Weight 0 keeps open connections whatever the drain settings. It is no use where weights are
	// ignored, and could not be undone where they are the user's.
	drainsByWeight := p.usesWeights(group) && !wanted.KeepWeights

	diff := memberDiff{active: map[Target]bool{}}
	for _, backend := range wanted.Backends {
		target := backend.Target(group.ByAddress())
		if known, ok := byAddress[target]; ok {
			target = known
		}
		member := Member{Target: target, Weight: backend.Weight, Description: backend.Description}
		present, registered := existing[target]
		delete(existing, target)
		if !backend.Draining {
			diff.active[target] = true
			diff.serving = diff.serving || registered
		}
		undescribed := wanted.SharedID == "" && (present.Description == "" || present.Description == "-")
		switch {
		case !registered:
			if !backend.Draining && target.ID != "" {
				diff.add = append(diff.add, member)
			}
		case !undescribed && !p.mine(present.Description):
		case backend.Draining && !drainsByWeight:
			diff.leaving = append(diff.leaving, present)
		case backend.Draining:
			if member.Weight = 0; present != member {
				diff.drain = append(diff.drain, member)
			}
		case present.Description != member.Description || present.Weight != member.Weight && !wanted.KeepWeights:
			diff.update = append(diff.update, member)
		}
	}
	for _, member := range group.Members {
		switch _, left := existing[member.Target]; {
		case !left:
		case !p.mine(member.Description):
			if wanted.SharedID == "" {
				p.plan.Foreign = append(p.plan.Foreign, Change{Resource: group.Name, Field: "backend", Found: member.String()})
			}
		case p.desired.IsLive(member.Target):
			diff.unwanted = append(diff.unwanted, member)
		default:
			diff.dead = append(diff.dead, member)
		}
	}
	return diff
}

// planMembers adds before it takes out. Yet what is on its way out waits for one batch of additions only.
func (p *planner) planMembers(wanted WantedGroup, group Group, created *Step) plannedGroup {
	diff := p.diffMembers(wanted, group)
	planned := plannedGroup{id: group.ID, created: created, active: diff.active}
	if created != nil && !p.StandaloneGroups {
		first := min(len(diff.add), p.BatchSize)
		created.Members, diff.add = diff.add[:first], diff.add[first:]
		created.Changes = append(created.Changes, memberChanges(AddMembers, created.Members, group)...)
	}

	var previous *Step
	chain := func(op Op, members []Member, mayEmpty, guarded bool) []*Step {
		steps := p.memberSteps(op, group, wanted.SharedID != "", members)
		for _, step := range steps {
			step.empties = mayEmpty && len(diff.active) == 0
			if guarded && !diff.serving && len(diff.active) > 0 {
				step.whenFilled = diff.active
			}
			previous = step.need(created).follow(previous)
		}
		return steps
	}
	first := min(len(diff.add), p.BatchSize)
	planned.adds = chain(AddMembers, diff.add[:first], false, false)
	if diff.serving || len(diff.active) == 0 {
		chain(RemoveMembers, slices.Concat(diff.dead, diff.leaving), true, false)
	} else {
		chain(RemoveMembers, diff.dead, true, false)
		chain(RemoveMembers, diff.leaving, true, true)
	}
	chain(UpdateMembers, slices.Concat(diff.update, diff.drain), len(diff.drain) > 0, len(diff.drain) > 0)
	planned.adds = append(planned.adds, chain(AddMembers, diff.add[first:], false, false)...)
	chain(RemoveMembers, diff.unwanted, true, true)
	return planned
}

// removeMembers takes the matching members out of a group that is no longer wanted.
func (p *planner) removeMembers(group Group, shared bool, matches func(Member) bool) []*Step {
	members := slices.DeleteFunc(slices.Clone(group.Members), func(m Member) bool { return !matches(m) })
	steps := p.memberSteps(RemoveMembers, group, shared, members)
	for _, step := range steps {
		step.empties = len(members) == len(group.Members)
	}
	return steps
}

func (p *planner) memberSteps(op Op, group Group, shared bool, members []Member) []*Step {
	bare := group
	bare.Members = nil
	var steps []*Step
	for batch := range slices.Chunk(members, p.BatchSize) {
		steps = append(steps, p.add(&Step{Op: op, Resource: cmp.Or(group.Name, group.ID), Group: bare, Members: batch,
			shared: shared, Changes: memberChanges(op, batch, group)}))
	}
	return steps
}

func memberChanges(op Op, members []Member, group Group) []Change {
	show := func(m Member) string { return fmt.Sprintf("%s (weight %d)", m.Target, m.Weight) }
	changes := make([]Change, len(members))
	for i, member := range members {
		changes[i].Field = "backend"
		if op == RemoveMembers {
			changes[i].Found = show(member)
			continue
		}
		changes[i].Wanted = show(member)
		if op == UpdateMembers {
			present := group.Members[slices.IndexFunc(group.Members, func(m Member) bool { return m.Target == member.Target })]
			if changes[i].Found = show(present); present.Weight == member.Weight {
				changes[i] = Change{Field: "backend description", Found: present.Description, Wanted: member.Description}
			}
		}
	}
	return changes
}
