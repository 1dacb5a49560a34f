package lb

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// plannedGroup is what listeners need to know of a wanted group.
type plannedGroup struct {
	// id is a placeholder for a new group, and empty if the group cannot be had.
	id      string
	created *Step
	adds    []*Step
	// checkMoved changes the type of an existing group's health check.
	checkMoved *Step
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
		fits := t.isName(group.Name, wanted.Name) && t.OwnsGroup(owner, *group) && group.AnyPort == wanted.AnyPort &&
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
		if group == nil && p.limited() {
			group, wanted = p.twin(wanted)
		}
		switch {
		case wanted.SharedID != "" && !p.admitShared(wanted, group):
		case group != nil:
			p.plan.GroupIDs[i] = group.ID
			p.groups[i] = p.planMembers(wanted, *group, nil)
			if wanted.SharedID == "" && (!p.limited() || p.only.Check || p.only.NodeCheck) {
				wanted.Settings = withoutNodeCheck(wanted.Settings, wanted, p.getsHeader(i, group.ID))
				p.groups[i].checkMoved = p.planGroupSettings(wanted, *group)
			} else {
				p.explainVainCheck(wanted, group.Settings)
			}
		case !p.needsGroup(i):
		default:
			p.groups[i] = p.planNewGroup(wanted, p.carriedOver(i), p.getsHeader(i, ""))
			creations = append(creations, p.groups[i].created)
		}
		p.explainWeights(i, group)
	}
	for _, group := range p.groups {
		for _, step := range appendSteps(slices.Clone(group.adds), []*Step{group.created}) {
			step.follow(p.evictions...)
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

// needsGroup reports whether a group that does not exist yet would be used.
func (p *planner) needsGroup(index int) bool {
	if !p.desired.OwnsListeners {
		return !p.limited()
	}
	return slices.ContainsFunc(p.desired.Listeners, func(wanted WantedListener) bool {
		if wanted.Group != index {
			return false
		}
		existing := p.observed.Listener(wanted.Port)
		return p.opens(wanted) || existing != nil && (p.mine(existing.Description) || !p.reused()) && p.mayPoint(wanted, *existing)
	})
}

// twin finds the group that has the same backends as a wanted one, under the other protocol, and returns what is wanted of it.
// It serves the port while protocol-port is unreadable, or the new listener is refused.
func (p *planner) twin(wanted WantedGroup) (*Group, WantedGroup) {
	plain, secure := p.Separator+string(setting.TCP)+p.Separator, p.Separator+string(p.TLSProtocol)+p.Separator
	other := wanted
	other.Name = strings.NewReplacer(plain, secure, secure, plain).Replace(wanted.Name)
	if other.Name == wanted.Name || wanted.SharedID != "" {
		return nil, wanted
	}
	group := p.MatchGroup(p.desired.Owner, other, p.observed)
	if group == nil || slices.Contains(p.plan.GroupIDs, group.ID) {
		return nil, wanted
	}
	other.Backends = slices.Clone(wanted.Backends)
	for i := range other.Backends {
		other.Backends[i].Description = other.Name
	}
	return group, other
}

// standIn returns what is wanted of a group that is no longer needed, but that a listener of ours still leads to
// in place of the wanted one. Unless the listener is stuck there, no member moves to another node port.
func (p *planner) standIn(group Group, stuck bool) (WantedGroup, bool) {
	d := p.desired
	if d.FrozenBackends || !p.OwnsGroup(d.Owner, group) {
		return WantedGroup{}, false
	}
	for _, listener := range p.observed.ListenersOf(group.ID) {
		i := slices.IndexFunc(d.Listeners, func(w WantedListener) bool { return w.Port.Overlaps(listener.Port) })
		if i < 0 || !p.mine(listener.Description) {
			continue
		}
		wanted := d.Groups[d.Listeners[i].Group]
		if twin, follows := p.twin(wanted); twin != nil && twin.ID == group.ID {
			return follows, true
		}
		wantsNodes := slices.ContainsFunc(wanted.Backends, func(b Backend) bool { return b.InstanceID != "" })
		hasNodes := slices.ContainsFunc(group.Members, func(m Member) bool { return m.Type == InstanceMember })
		moves := slices.ContainsFunc(group.Members, func(m Member) bool { return d.IsFreed(m.Target) })
		if wanted.SharedID == "" && wantsNodes && hasNodes && (stuck || !moves) {
			return wanted, true
		}
	}
	return WantedGroup{}, false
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
	if asked := wanted.Settings[setting.ServerGroupType]; asked != "" && asked != group.Settings[setting.ServerGroupType] {
		return refuse("the server group %s is of type %s, but %s says %s", group.ID, group.Settings[setting.ServerGroupType], setting.ServerGroupType, asked)
	}
	return true
}

// carriedOver returns the values that the settings which wait have in the group that a new one replaces.
func (p *planner) carriedOver(index int) setting.Settings {
	carried := setting.Settings{}
	for _, wanted := range p.desired.Listeners {
		if wanted.Group != index {
			continue
		}
		listener := p.observed.Listener(wanted.Port)
		if listener == nil || !p.leadsToUs(*listener) {
			continue
		}
		for key, value := range p.observed.Group(listener.GroupID).Settings {
			if slices.Contains(p.desired.Waiting, key) {
				carried[key] = value
			}
		}
	}
	return carried
}

func (p *planner) planNewGroup(wanted WantedGroup, carried setting.Settings, header bool) plannedGroup {
	settings := withoutNodeCheck(p.initial(wanted.Settings, setting.Group, wanted.Protocol, wanted), wanted, header)
	settings, _ = p.splitLater(settings.With(carried), setting.Group, wanted.Protocol)
	settings = p.fitUDPCheck(comparison{protocol: wanted.Protocol, wanted: wanted.Settings}, settings)
	p.explainVainCheck(wanted, settings)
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

// planGroupSettings returns the step that changes the type of the health check, if there is one.
func (p *planner) planGroupSettings(wanted WantedGroup, group Group) (checkMoved *Step) {
	c := comparison{scope: setting.Group, protocol: wanted.Protocol, wanted: wanted.Settings.With(), found: group.Settings, retired: wanted.Retired}
	group.Members = nil
	affinityDiffers := wanted.DualStack && wanted.Affinity != group.Affinity && !p.limited()
	if affinityDiffers {
		group.Affinity = wanted.Affinity
	}
	base := Step{Op: UpdateGroup, Resource: group.Name, Group: group, Found: c.found, Wanted: c.wanted}
	changed := p.differences(c)
	p.mendUDPCheck(wanted, c, changed)
	p.explainVainCheck(wanted, c.found.With(changed))
	steps := p.settingSteps(base, c, p.fitUDPCheck(c, changed))
	if affinityDiffers {
		if len(steps) == 0 {
			steps = append(steps, &base)
		}
		steps[0].Changes = append(steps[0].Changes, Change{Field: "address family affinity", Found: strconv.FormatBool(!group.Affinity), Wanted: strconv.FormatBool(group.Affinity)})
	}
	p.plan.Steps = append(p.plan.Steps, steps...)
	if p.StandaloneGroups && !p.limited() {
		if step := tagStep(TagGroup, group.Name, p.desired.Owner.Tags(), group.Tags); step != nil {
			step.Group = group
			p.add(step)
		}
	}
	if len(steps) > 0 && steps[0].Settings.Has(setting.HealthCheckType) {
		return steps[0]
	}
	return nil
}

// planStaleGroups deletes our groups that are no longer wanted, once no listener uses them, and leaves shared ones.
func (p *planner) planStaleGroups() {
	d := p.desired
	shared := Union(d.Record.SharedGroups, d.SharedGroups())
	stale := without(p.observed.Groups, func(group Group) bool {
		return slices.Contains(p.plan.GroupIDs, group.ID) || !p.OwnsGroup(d.Owner, group) && !slices.Contains(shared, group.ID)
	})
	for _, group := range stale {
		own, releases := p.OwnsGroup(d.Owner, group), p.releases[group.ID]
		inUse := group.UsedElsewhere || len(p.observed.ListenersOf(group.ID)) > len(releases)
		// A port that cannot be served as asked keeps what it has.
		untouched := p.limited() && (len(releases) == 0 || inUse || !own) || inUse && len(p.plan.FailedPorts)+len(d.SkippedPorts) > 0
		stays := untouched || own && inUse

		// Until the group goes, and that may be never, it must not send traffic to what is gone or is now someone else's.
		gone := func(m Member) bool { return !d.IsLive(m.Target) || stays && d.IsFreed(m.Target) }
		first := len(p.plan.Steps)
		if follows, serves := p.standIn(group, stays); serves {
			p.planMembers(follows, group, nil)
		} else {
			p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) && gone(m) })
		}
		pruned := slices.Clone(p.plan.Steps[first:])

		switch {
		case untouched:
		case own && inUse:
			p.report(problem.Warns, problem.ResourceLeft, "", "the server group %s is no longer needed, but a listener that this Service does not manage uses it; point that listener at the new group", group.ID)
		case own && !p.hasForeignMember(group):
			p.deleteGroup(group).need(releases...).need(successors(releases)...).follow(pruned...)
		default:
			for _, step := range p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) && !gone(m) }) {
				step.need(releases...).need(successors(releases)...).follow(pruned...)
				step.abandons = own
			}
			if own {
				p.report(problem.Warns, problem.ResourceLeft, "", "the server group %s is no longer needed, but holds a backend that someone else added; delete it by hand", group.ID)
			}
		}
	}
}

// planFreed takes our members off the node ports that the Service has given up. It follows a plan
// that failed or must wait, whose listeners may still lead to groups which were about to be deleted.
func (p *planner) planFreed() *Plan {
	for _, group := range p.observed.Groups {
		freed := func(m Member) bool { return p.mine(m.Description) && p.desired.IsFreed(m.Target) }
		if !p.OwnsGroup(p.desired.Owner, group) || !slices.ContainsFunc(group.Members, freed) || len(p.observed.ListenersOf(group.ID)) == 0 {
			continue
		}
		if follows, serves := p.standIn(group, true); serves {
			p.planMembers(follows, group, nil)
		} else {
			p.removeMembers(group, false, freed)
		}
	}
	return p.plan
}

func (p *planner) hasForeignMember(group Group) bool {
	return slices.ContainsFunc(group.Members, func(m Member) bool { return !p.mine(m.Description) })
}

func (p *planner) deleteGroup(group Group) *Step {
	group.Members = nil
	return p.add(&Step{Op: DeleteGroup, Resource: cmp.Or(group.Name, group.ID), Group: group, Changes: surplus("server group", group.Name)})
}
