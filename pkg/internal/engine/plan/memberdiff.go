package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// memberDiff sorts the members of one group by what must happen to them.
type memberDiff struct {
	add, update, drain []model.Member
	// dead members have no node or pod, leaving ones are on their way out, and unwanted ones could still serve.
	dead, leaving, unwanted []model.Member
	// evicted members give their room in the quota to other groups.
	evicted []model.Member
	// parked members get the weight 0 in place of their removal, which comes later.
	parked []model.Member
	// lingering members should drain, but keep their weight until others have passed their health checks.
	lingering []model.Member
	active    map[model.Target]bool
	// serving is set if one of the active members is in the group already.
	serving bool
	// carriers counts the active members that get traffic already.
	carriers int
	// weighted is set if the weight 0 keeps new connections from a member.
	weighted bool
}

// carries reports whether a member gets new connections.
func (d *memberDiff) carries(member model.Member) bool { return member.Weight > 0 || !d.weighted }

func (p *planner) diffMembers(wanted model.BackendSet, group model.Group) memberDiff {
	existing := make(map[model.Target]model.Member, len(group.Members))
	// A pod whose interface could not be looked up keeps the entry that it has.
	byAddress := map[model.Target]model.Target{}
	for _, member := range group.Members {
		existing[member.Target] = member
		if member.Type == model.InterfaceMember {
			byAddress[model.Target{Type: model.InterfaceMember, IP: member.IP, Port: member.Port}] = member.Target
		}
	}
	// Weight 0 keeps open connections whatever the drain settings. It is no use where weights are
	// ignored, and could not be undone where they are the user's.
	weighted := p.usesWeights(group)
	drainsByWeight := weighted && !wanted.KeepWeights
	excluded := p.traits.Excludes(wanted, group, p.observed)
	awaitsPods := wanted.NodeCheck && !wanted.KeepWeights && p.checksNodes(group)
	handingOver := wanted.HandsOver && wanted.AwaitsChecks

	diff := memberDiff{active: map[model.Target]bool{}, weighted: weighted}
	var starting []model.Member
	for _, backend := range wanted.Backends {
		target := backend.Target(group.ByAddress())
		isNew := target.ID == "" && wanted.Located
		if known, ok := byAddress[target]; ok {
			target = known
		}
		member := model.Member{Target: target, Weight: backend.Weight, Description: backend.Description}
		present, registered := existing[target]
		delete(existing, target)
		if registered && present.Description == p.owner().Naming.Shorten(member.Description, p.traits.MaxDescriptionLength) {
			member.Description = present.Description
		}
		idle := wanted.Idles(backend)
		staysOut := excluded || idle && !weighted
		belongs := !backend.Draining && !backend.Spare && !staysOut
		if belongs && !idle {
			diff.active[target] = true
			diff.serving = diff.serving || registered
			if registered && !isNew && diff.carries(present) {
				diff.carriers++
			}
		}
		early := backend.Starting && awaitsPods && !backend.Spare
		switch {
		case !registered && early:
			starting = append(starting, member)
		case !registered:
			if belongs && target.ID != "" {
				diff.add = append(diff.add, member)
			}
		case !wanted.Manages(p.owner(), present):
		case backend.Spare:
			diff.evicted = append(diff.evicted, present)
		case backend.Draining && backend.Ending && wanted.AwaitsChecks:
			diff.lingering = append(diff.lingering, present)
		case handingOver && idle:
		case backend.Starting && slices.ContainsFunc(wanted.Stranded, func(other model.Backend) bool { return other.Name == backend.Name }):
			// Its pod may only have been called not ready along with the node, which is back.
		case staysOut || backend.Draining && !drainsByWeight && !early:
			diff.leaving = append(diff.leaving, present)
		case backend.Draining:
			member.Weight = 0
			if present.Weight > 0 {
				diff.drain = append(diff.drain, member)
			} else if present != member {
				diff.update = append(diff.update, member)
			}
		case present.Description != member.Description || present.Weight != member.Weight && !wanted.KeepWeights:
			diff.update = append(diff.update, member)
		}
	}
	p.sortSurplus(wanted, group, existing, &diff)
	diff.add = slices.Concat(diff.add, starting, p.lastResort(wanted, group, diff))
	return diff
}

// sortSurplus decides about the members that no wanted backend accounts for.
func (p *planner) sortSurplus(wanted model.BackendSet, group model.Group, surplus map[model.Target]model.Member, diff *memberDiff) {
	if len(surplus) == 0 {
		return
	}
	stranded := map[model.Target]model.Backend{}
	for _, backend := range wanted.Stranded {
		stranded[backend.Target(group.ByAddress()).Place()] = backend
	}
	added := map[model.Target]bool{}
	for _, member := range diff.add {
		added[member.Place()] = true
	}
	liveness, givingWay := p.desired.Within(wanted), wanted.GivingWay
	for _, member := range group.Members {
		backend, isStranded := stranded[member.Place()]
		switch _, left := surplus[member.Target]; {
		case !left:
		case !p.mine(member.Description):
			if wanted.SharedID == "" {
				p.plan.Foreign = append(p.plan.Foreign, model.Change{Resource: group.Name, Field: "backend", Found: member.String()})
			}
		case liveness.IsFreed(member.Target):
			diff.dead = append(diff.dead, member)
		case isStranded && (!backend.Overdue || len(diff.active) == 0):
		case added[member.Place()]: // Its address has moved to another interface.
			diff.dead = append(diff.dead, member)
		case wanted.HandsOver && wanted.AwaitsChecks && !isStranded && liveness.IsLive(member.Target):
			if givingWay > 0 {
				givingWay--
				diff.evicted = append(diff.evicted, member)
			}
		case isStranded || liveness.IsLive(member.Target):
			diff.unwanted = append(diff.unwanted, member)
		default:
			diff.dead = append(diff.dead, member)
		}
	}
}

// lastResort fills a group that would be empty with stranded backends, if there are no others.
// A listener that moves to it would otherwise lose those that it has.
func (p *planner) lastResort(wanted model.BackendSet, group model.Group, diff memberDiff) []model.Member {
	if len(diff.active) > 0 || wanted.SharedID != "" {
		return nil
	}
	ours := lists.Without(group.Members, func(m model.Member) bool { return !p.mine(m.Description) })
	if len(ours) > len(diff.dead)+len(diff.leaving)+len(diff.unwanted) {
		return nil
	}
	var members []model.Member
	for _, backend := range wanted.Stranded {
		target := backend.Target(group.ByAddress())
		if target.ID != "" && !group.Has(target) && !backend.NodeReady && len(members) < p.traits.BatchSize {
			members = append(members, model.Member{Target: target, Weight: backend.Weight, Description: backend.Description})
		}
	}
	return members
}

// checksNodes reports whether everything that forwards to a group asks the nodes for their pods already.
func (p *planner) checksNodes(group model.Group) bool {
	listeners := p.observed.ListenersOf(group.ID)
	return len(listeners) > 0 && !group.UsedElsewhere && !slices.ContainsFunc(listeners, func(l model.Listener) bool {
		return !model.Path{Listener: l, Group: &group}.ChecksNodes()
	})
}
