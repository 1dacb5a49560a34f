package plan

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

// planStaleGroups deletes our groups that are no longer wanted, once no listener uses them, and leaves shared ones.
func (p *planner) planStaleGroups() {
	d := p.desired
	shared := lists.Union(d.History.SharedGroups, d.SharedGroups())
	stale := lists.Without(p.observed.Groups, func(group model.Group) bool {
		return slices.Contains(p.plan.GroupIDs, group.ID) || !d.Owner.OwnsGroup(group) && !slices.Contains(shared, group.ID)
	})
	for _, group := range stale {
		own, releases := d.Owner.OwnsGroup(group), p.releases[group.ID]
		inUse := group.UsedElsewhere || len(p.observed.ListenersOf(group.ID)) > len(releases)
		// A port that cannot be served as asked keeps what it has.
		untouched := p.limited() && (len(releases) == 0 || inUse || !own) || inUse && len(p.plan.FailedPorts)+len(d.SkippedPorts) > 0
		stays := untouched || own && inUse

		// Until the group goes, and that may be never, it must not send traffic to what is gone or is now someone else's.
		gone := func(m model.Member) bool { return !d.IsLive(m.Target) || stays && d.IsFreed(m.Target) }
		first := len(p.plan.Steps)
		if follows, serves := p.standIn(group, stays); serves {
			p.planMembers(follows, group, nil)
		} else {
			p.removeMembers(group, !own, func(m model.Member) bool { return p.mine(m.Description) && gone(m) })
		}
		pruned := slices.Clone(p.plan.Steps[first:])

		switch {
		case untouched:
		case own && inUse:
			p.report(problem.Warns, problem.ResourceLeft, "",
				"the server group %s is no longer needed, but a listener that this {owner} does not manage uses it; "+
					"point that listener at the new group", group.ID)
		case own && !p.hasForeignMember(group):
			p.deleteGroup(group).need(releases...).need(successors(releases)...).follow(pruned...)
		default:
			for _, step := range p.removeMembers(group, !own, func(m model.Member) bool { return p.mine(m.Description) && !gone(m) }) {
				step.need(releases...).need(successors(releases)...).follow(pruned...)
				step.Abandons = true
			}
			if own {
				p.report(problem.Warns, problem.ResourceLeft, "",
					"the server group %s is no longer needed, but holds a backend that someone else added; delete it by hand", group.ID)
			}
		}
	}
}

// standIn returns what is wanted of a group that is no longer needed, but that a listener of ours still leads to
// in place of the wanted one. Unless the listener is stuck there, no member moves to another node port.
func (p *planner) standIn(group model.Group, stuck bool) (model.BackendSet, bool) {
	d := p.desired
	if d.FrozenBackends || !d.Owner.OwnsGroup(group) {
		return model.BackendSet{}, false
	}
	for _, listener := range p.observed.ListenersOf(group.ID) {
		i := slices.IndexFunc(d.Listeners, func(w model.WantedListener) bool { return w.Port.Overlaps(listener.Port) })
		if i < 0 || !p.mine(listener.Description) {
			continue
		}
		wanted := d.Sets[d.Listeners[i].Set]
		if wanted.NeedsTLS && !listener.Protocol.EndsTLS() {
			continue
		}
		if twin, follows := p.twin(wanted); twin != nil && twin.ID == group.ID {
			return follows, true
		}
		wantsNodes := slices.ContainsFunc(wanted.Backends, func(b model.Backend) bool { return b.InstanceID != "" })
		hasNodes := slices.ContainsFunc(group.Members, func(m model.Member) bool { return m.Type == model.InstanceMember })
		moves := slices.ContainsFunc(group.Members, func(m model.Member) bool { return d.IsFreed(m.Target) })
		if wanted.SharedID == "" && wantsNodes && hasNodes && (stuck || !moves) {
			return wanted, true
		}
	}
	return model.BackendSet{}, false
}

func (p *planner) hasForeignMember(group model.Group) bool {
	return slices.ContainsFunc(group.Members, func(m model.Member) bool { return !p.mine(m.Description) })
}

func (p *planner) deleteGroup(group model.Group) *Step {
	return p.add(&Step{Op: &op.DeleteGroup{ID: group.ID}, Resource: cmp.Or(group.Name, group.ID),
		Changes: surplus("server group", group.Name)})
}
