package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// planMembers brings a group to its backend set. chain.go has the order of the steps.
func (p *planner) planMembers(wanted model.BackendSet, group model.Group, created *Step) plannedGroup {
	diff := p.diffMembers(wanted, group)
	forPods := p.noteLeaving(wanted, group, diff)
	p.deferRemovals(wanted, group, &diff)
	if created != nil && !p.traits.StandaloneGroups {
		first := take(&diff.add, p.traits.BatchSize)
		created.Op.(*op.CreateGroup).Members = first
		created.Changes = append(created.Changes, memberChanges(op.VerbAddMembers, first, group)...)
	}
	c := &chain{planner: p, memberDiff: diff, wanted: wanted, group: group, created: created, forPods: forPods}
	if diff.carriers > 0 {
		c.withdrawFirst()
	} else {
		c.fillFirst()
	}
	return plannedGroup{id: group.ID, created: created, active: diff.active, adds: c.adds}
}

// HasLeaving reports whether a plan would have anything in Leaving, at a fraction of its cost.
func HasLeaving(traits model.Traits, desired *model.Balancer, observed *model.Observed) bool {
	p := newPlanner(input{traits, desired, observed})
	return !desired.FrozenBackends && slices.ContainsFunc(desired.Sets, func(wanted model.BackendSet) bool {
		group := traits.GroupOf(desired.Owner, wanted, observed)
		return group != nil && p.noteLeaving(wanted, *group, p.diffMembers(wanted, *group))
	})
}

// noteLeaving lists the pods that are on their way out of a group, or their nodes, and reports whether there are any.
func (p *planner) noteLeaving(wanted model.BackendSet, group model.Group, diff memberDiff) bool {
	leaving := slices.Concat(diff.drain, lists.Only(slices.Concat(diff.dead, diff.leaving, diff.lingering), diff.carries))
	if len(leaving) > 0 && !wanted.FollowsPods {
		hasNodes := slices.ContainsFunc(wanted.Backends, func(b model.Backend) bool { return b.InstanceID != "" })
		leaving = lists.Without(leaving, func(m model.Member) bool {
			return m.Type == model.InstanceMember || m.Type == model.AddressMember && hasNodes
		})
	}
	for _, member := range leaving {
		p.plan.Leaving = append(p.plan.Leaving, member.In(group.ID))
	}
	return len(leaving) > 0
}

// lacksRoom reports whether more members would take a group past its share of the documented quota.
func (p *planner) lacksRoom(group model.Group, more int) bool {
	return len(group.Members)+more > p.traits.BackendQuota/len(p.desired.Sets)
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
