package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// planMembers adds before it takes out. Yet what is on its way out waits for one batch of additions only.
func (p *planner) planMembers(wanted model.BackendSet, group model.Group, created *Step) plannedGroup {
	diff := p.diffMembers(wanted, group)
	p.deferRemovals(wanted, group, &diff)
	planned := plannedGroup{id: group.ID, created: created, active: diff.active}
	if created != nil && !p.traits.StandaloneGroups {
		first := min(len(diff.add), p.traits.BatchSize)
		created.Op.(*op.CreateGroup).Members = diff.add[:first]
		created.Changes = append(created.Changes, memberChanges(op.VerbAddMembers, diff.add[:first], group)...)
		diff.add = diff.add[first:]
	}

	var previous *Step
	chain := func(verb op.Verb, members []model.Member, mayEmpty, whenFilled bool) []*Step {
		steps := p.memberSteps(verb, group, wanted.SharedID != "", members)
		for _, step := range steps {
			step.Empties = mayEmpty && len(diff.active) == 0
			if whenFilled && !diff.serving && len(diff.active) > 0 {
				step.WhenFilled = &Filling{GroupID: group.ID, Active: diff.active}
			}
			previous = step.need(created).follow(previous)
		}
		return steps
	}
	p.evictions = append(p.evictions, chain(op.VerbRemoveMembers, diff.evicted, false, false)...)
	first := min(len(diff.add), p.traits.BatchSize)
	planned.adds = chain(op.VerbAddMembers, diff.add[:first], false, false)
	if diff.serving || len(diff.active) == 0 {
		chain(op.VerbRemoveMembers, slices.Concat(diff.dead, diff.leaving), true, false)
	} else {
		chain(op.VerbRemoveMembers, diff.dead, true, false)
		chain(op.VerbRemoveMembers, diff.leaving, true, true)
	}
	chain(op.VerbUpdateMembers, slices.Concat(diff.update, diff.drain), len(diff.drain) > 0, len(diff.drain) > 0)
	chain(op.VerbUpdateMembers, diff.parked, false, false)
	planned.adds = append(planned.adds, chain(op.VerbAddMembers, diff.add[first:], false, false)...)
	chain(op.VerbRemoveMembers, diff.unwanted, true, true)
	return planned
}

// removeMembers takes the matching members out of a group that is no longer wanted.
func (p *planner) removeMembers(group model.Group, shared bool, matches func(model.Member) bool) []*Step {
	members := lists.Only(group.Members, matches)
	steps := p.memberSteps(op.VerbRemoveMembers, group, shared, members)
	for _, step := range steps {
		step.Empties = len(members) == len(group.Members)
	}
	return steps
}

func (p *planner) memberSteps(verb op.Verb, group model.Group, shared bool, members []model.Member) []*Step {
	bare := group
	bare.Members = nil
	var first *Step
	if verb == op.VerbRemoveMembers && len(members) > 0 {
		first = p.endUnaskedDraining(bare)
	}
	var steps []*Step
	for batch := range slices.Chunk(members, p.traits.BatchSize) {
		write := &op.WriteMembers{Does: verb, Group: bare, Members: batch}
		step := &Step{Op: write, Resource: cmp.Or(group.Name, group.ID), Shared: shared, Changes: memberChanges(verb, batch, group)}
		steps = append(steps, p.add(step).follow(first))
	}
	return steps
}

func memberChanges(verb op.Verb, members []model.Member, group model.Group) []model.Change {
	show := func(m model.Member) string { return fmt.Sprintf("%s (weight %d)", m.Target, m.Weight) }
	changes := make([]model.Change, len(members))
	for i, member := range members {
		changes[i].Field = "backend"
		if verb == op.VerbRemoveMembers {
			changes[i].Found = show(member)
			continue
		}
		changes[i].Wanted = show(member)
		if verb == op.VerbUpdateMembers {
			present := group.Members[slices.IndexFunc(group.Members, func(m model.Member) bool { return m.Target == member.Target })]
			changes[i].Found = show(present)
			if present.Weight == member.Weight {
				changes[i] = model.Change{Field: "backend description", Found: present.Description, Wanted: member.Description}
			}
		}
	}
	return changes
}
