package lb

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// plannedGroup is what listeners need to know of a wanted group.
type plannedGroup struct {
	// id is a placeholder for a new group, and empty if the group cannot be had.
	id      string
	created *Step
	adds    []*Step
	// active holds the members that should get traffic.
	active map[Target]bool
}

// MatchGroup finds the existing group for a wanted one. Of several, that in use wins.
func (t Traits) MatchGroup(owner Owner, wanted WantedGroup, observed *Observed) *Group {
	if wanted.SharedID != "" {
		return observed.Group(wanted.SharedID)
	}
	var match *Group
	for i := range observed.Groups {
		group := &observed.Groups[i]
		fits := group.Name == wanted.Name && t.OwnsGroup(owner, *group) && group.AnyPort == wanted.AnyPort &&
			(group.DualStack || !wanted.DualStack) && group.ByAddress() == (Group{Settings: wanted.Settings}).ByAddress()
		if fits && (match == nil || len(observed.ListenersOf(group.ID)) > 0) {
			match = group
		}
	}
	return match
}

func (p *planner) planGroups() {
	d := p.desired
	p.groups, p.plan.GroupIDs = make([]plannedGroup, len(d.Groups)), make([]string, len(d.Groups))
	if d.FrozenBackends {
		return
	}
	var creations []*Step
	for i, wanted := range d.Groups {
		group := p.MatchGroup(d.Owner, wanted, p.observed)
		if group == nil && p.blocked() {
			if group = p.matchDespiteProtocol(wanted); group != nil {
				wanted.Backends = slices.Clone(wanted.Backends)
				for j := range wanted.Backends {
					wanted.Backends[j].Description = group.Name
				}
			}
		}
		switch {
		case wanted.SharedID != "" && !p.admitShared(wanted, group):
		case group != nil:
			p.plan.GroupIDs[i] = group.ID
			p.groups[i] = p.planMembers(wanted, *group, nil)
			if wanted.SharedID == "" {
				p.planGroupSettings(wanted, *group)
			}
		case len(wanted.Name) > p.MaxNameLength:
			p.report(problem.Fails, problem.LimitExceeded, "", "the server group name %s has %d characters, and the cloud allows %d; use a shorter name for the Service or its namespace",
				wanted.Name, len(wanted.Name), p.MaxNameLength)
		default:
			p.groups[i] = p.planNewGroup(wanted)
			creations = append(creations, p.groups[i].created)
		}
	}
	if !p.StandaloneGroups {
		// Where the backend quota is tight, every group gets its first members before any gets more.
		for _, group := range p.groups {
			if group.created != nil && len(group.adds) > 0 {
				group.adds[0].follow(creations...)
			}
		}
	}
}

// matchDespiteProtocol lets a group follow pods while protocol-port, which its name depends on, is unreadable.
func (p *planner) matchDespiteProtocol(wanted WantedGroup) *Group {
	plain, secure := p.Separator+string(annotation.TCP)+p.Separator, p.Separator+string(p.TLSProtocol)+p.Separator
	wanted.Name = strings.NewReplacer(plain, secure, secure, plain).Replace(wanted.Name)
	if group := p.MatchGroup(p.desired.Owner, wanted, p.observed); group != nil && !slices.Contains(p.plan.GroupIDs, group.ID) {
		return group
	}
	return nil
}

func (p *planner) admitShared(wanted WantedGroup, group *Group) bool {
	refuse := func(format string, args ...any) bool {
		p.report(problem.Blocks, problem.ReuseRefused, annotation.VGroupPort, format, args...)
		return false
	}
	if group == nil {
		return refuse("the server group %s does not exist, or belongs to another instance", wanted.SharedID)
	}
	if _, named := p.Named(group.Name); named {
		return refuse("the server group %s was made for a Service (%s); name one that you created yourself", group.ID, group.Name)
	}
	if asked := wanted.Settings[annotation.ServerGroupType]; asked != "" && asked != group.Settings[annotation.ServerGroupType] {
		return refuse("the server group %s is of type %s, but %s says %s", group.ID, group.Settings[annotation.ServerGroupType], annotation.ServerGroupType, asked)
	}
	return true
}

func (p *planner) planNewGroup(wanted WantedGroup) plannedGroup {
	settings, _ := p.splitLater(wanted.Settings, annotation.Group, wanted.Protocol)
	settings = p.fitUDPCheck(comparison{protocol: wanted.Protocol, wanted: wanted.Settings}, settings)
	group := Group{ID: placeholder("server group " + wanted.Name), Name: wanted.Name, Protocol: wanted.Protocol,
		AnyPort: wanted.AnyPort, DualStack: wanted.DualStack, Affinity: wanted.Affinity, Settings: settings}
	created := p.add(&Step{Op: CreateGroup, Resource: wanted.Name, Group: group, makes: group.ID,
		Wanted:  p.instanceSettings().With(p.desired.Defaults, p.desired.Instance),
		Changes: append(missing("server group", wanted.Name), describe(settings)...)})
	// A standalone group needs only the VPC, so it is made while the instance provisions.
	if created.need(p.created); p.StandaloneGroups {
		created.Group.Tags = p.desired.Owner.Tags()
	} else {
		created.need(p.ready)
	}
	return p.planMembers(wanted, group, created)
}

func (p *planner) planGroupSettings(wanted WantedGroup, group Group) {
	c := comparison{scope: annotation.Group, protocol: wanted.Protocol, wanted: wanted.Settings, found: group.Settings}
	group.Members = nil
	affinityDiffers := wanted.DualStack && wanted.Affinity != group.Affinity
	if affinityDiffers {
		group.Affinity = wanted.Affinity
	}
	base := Step{Op: UpdateGroup, Resource: group.Name, Group: group, Found: c.found, Wanted: c.wanted}
	steps := p.settingSteps(base, c, p.fitUDPCheck(c, p.differences(c)))
	if affinityDiffers {
		if len(steps) == 0 {
			steps = append(steps, &base)
		}
		steps[0].Changes = append(steps[0].Changes, Change{Field: "address family affinity", Found: strconv.FormatBool(!group.Affinity), Wanted: strconv.FormatBool(group.Affinity)})
	}
	p.plan.Steps = append(p.plan.Steps, steps...)
	if p.StandaloneGroups {
		if step := tagStep(TagGroup, group.Name, p.desired.Owner.Tags(), group.Tags); step != nil {
			step.Group = group
			p.add(step)
		}
	}
}

// planStaleGroups deletes our groups that are no longer wanted, once no listener uses them, and leaves shared ones.
func (p *planner) planStaleGroups() {
	d := p.desired
	for _, group := range p.observed.Groups {
		own := p.OwnsGroup(d.Owner, group)
		if slices.Contains(p.plan.GroupIDs, group.ID) || !own && !slices.Contains(d.Record.SharedGroups, group.ID) && !slices.Contains(d.SharedGroups(), group.ID) {
			continue
		}
		// Until the group goes, and that may be never, it must not send traffic to what is gone.
		pruned := p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) && !d.IsLive(m.Target) })
		if p.blocked() {
			continue
		}
		releases := p.releases[group.ID]
		inUse := group.UsedElsewhere || len(p.observed.ListenersOf(group.ID)) > len(releases)
		switch {
		case inUse && len(p.plan.FailedPorts)+len(d.SkippedPorts) > 0:
			// A port that cannot be served as asked keeps what it has.
		case own && inUse:
			p.report(problem.Warns, problem.ResourceLeft, "", "the server group %s is no longer needed, but a listener that this Service does not manage uses it; point that listener at the new group", group.ID)
		case own && !p.hasForeignMember(group):
			p.deleteGroup(group).need(releases...).need(successors(releases)...).follow(pruned...)
		default:
			for _, step := range p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) && d.IsLive(m.Target) }) {
				step.need(releases...).need(successors(releases)...)
			}
			if own {
				p.report(problem.Warns, problem.ResourceLeft, "", "the server group %s is no longer needed, but holds a backend that someone else added; delete it by hand", group.ID)
			}
		}
	}
}

func (p *planner) hasForeignMember(group Group) bool {
	return slices.ContainsFunc(group.Members, func(m Member) bool { return !p.mine(m.Description) })
}

func (p *planner) deleteGroup(group Group) *Step {
	group.Members = nil
	return p.add(&Step{Op: DeleteGroup, Resource: cmp.Or(group.Name, group.ID), Group: group, Changes: surplus("server group", group.Name)})
}
