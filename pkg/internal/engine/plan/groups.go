package plan

import (
	"slices"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// plannedGroup is what listeners need to know of a wanted group.
type plannedGroup struct {
	// id is the name in the plan for a new group, and empty if the group cannot be had.
	id      string
	created *Step
	adds    []*Step
	// checkMoved changes the type of an existing group's health check.
	checkMoved *Step
	// active holds the members that should get traffic.
	active map[model.Target]bool
}

func (p *planner) planGroups() {
	d := p.desired
	p.groups = make([]plannedGroup, len(d.Sets))
	p.plan.GroupIDs = make([]string, len(d.Sets))
	if d.FrozenBackends {
		return
	}
	var creations []*Step
	for i, wanted := range d.Sets {
		group := p.traits.GroupOf(d.Owner, wanted, p.observed)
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
		for _, step := range appendSteps(slices.Clone(group.adds), group.created) {
			step.follow(p.evictions...)
		}
	}
	if !p.traits.StandaloneGroups {
		// Where the backend quota is tight, every group gets its first members before any gets more.
		for _, group := range p.groups {
			if group.created != nil && len(group.adds) > 0 {
				group.adds[0].follow(creations...)
			}
		}
	}
}

// changeGroupsOnceLeft keeps the settings of a group as they are for a port that is about to move to a group of its own.
func (p *planner) changeGroupsOnceLeft() {
	for _, step := range p.plan.Steps {
		update, ok := step.Op.(*op.UpdateGroup)
		if !ok || step.forMembers {
			continue
		}
		step.need(lists.Only(p.releases[update.Group.ID], func(release *Step) bool {
			wanted := p.wantedOn(release.Listener().Port)
			return wanted != nil && len(p.desired.Sets[wanted.Set].Own) > 0 && !release.dependsOn(step)
		})...)
	}
}

// needsGroup reports whether a group that does not exist yet would be used.
func (p *planner) needsGroup(index int) bool {
	if !p.desired.OwnsListeners {
		return !p.limited()
	}
	return slices.ContainsFunc(p.desired.Listeners, func(wanted model.WantedListener) bool {
		if wanted.Set != index {
			return false
		}
		existing := p.observed.Listener(wanted.Port)
		return p.opens(wanted) || existing != nil && (p.mine(existing.Description) || !p.reused()) && p.mayPoint(wanted, *existing)
	})
}

// twin finds the group that has the same backends as a wanted one, under the other protocol, and returns what is wanted of it.
// It serves the port while its protocol is unreadable, or the new listener is refused.
func (p *planner) twin(wanted model.BackendSet) (*model.Group, model.BackendSet) {
	other := wanted
	other.Name = wanted.TwinName
	if other.Name == "" || wanted.SharedID != "" || wanted.NeedsTLS {
		return nil, wanted
	}
	group := p.traits.GroupOf(p.desired.Owner, other, p.observed)
	if group == nil || slices.Contains(p.plan.GroupIDs, group.ID) {
		return nil, wanted
	}
	other.Backends = slices.Clone(wanted.Backends)
	for i := range other.Backends {
		other.Backends[i].Description = other.Name
	}
	return group, other
}

func (p *planner) admitShared(wanted model.BackendSet, group *model.Group) bool {
	refuse := func(format string, args ...any) bool {
		p.report(problem.Blocks, problem.ReuseRefused, problem.SharedGroup, format, args...)
		return false
	}
	if group == nil {
		return refuse("the server group %s does not exist, or belongs to another instance", wanted.SharedID)
	}
	if _, named := p.owner().Naming.Parse(group.Name); named {
		return refuse("the server group %s was made for a {owner} (%s); name one that you created yourself", group.ID, group.Name)
	}
	if asked := wanted.Settings[setting.ServerGroupType]; asked != "" && asked != group.Settings[setting.ServerGroupType] {
		return refuse("the server group %s is of type %s, but %s says %s", group.ID, group.Settings[setting.ServerGroupType],
			setting.ServerGroupType, asked)
	}
	return true
}

// carriedOver returns the values that the settings which wait have in the group that a new one replaces.
func (p *planner) carriedOver(index int) setting.Settings {
	carried := setting.Settings{}
	for _, wanted := range p.desired.Listeners {
		if wanted.Set != index {
			continue
		}
		listener := p.observed.Listener(wanted.Port)
		if listener == nil || !p.leadsToUs(*listener) {
			continue
		}
		for key, value := range p.observed.Group(listener.GroupID).Settings {
			if p.desired.Sets[index].Withholds(key) {
				carried[key] = value
			}
		}
	}
	return carried
}

func (p *planner) planNewGroup(wanted model.BackendSet, carried setting.Settings, header bool) plannedGroup {
	settings := withoutNodeCheck(p.initial(wanted.Settings, setting.Group, wanted.Protocol, wanted, wanted.Waiting), wanted, header)
	settings, _ = p.splitLater(settings.With(carried), setting.Group, wanted.Protocol)
	settings = p.fitUDPCheck(comparison{protocol: wanted.Protocol, wanted: wanted.Settings, Particulars: wanted.Particulars}, settings)
	p.explainVainCheck(wanted, settings)
	group := model.Group{ID: "(new server group " + wanted.Name + ")", Name: wanted.Name, Protocol: wanted.Protocol,
		AnyPort: wanted.AnyPort, DualStack: wanted.DualStack, Affinity: wanted.Affinity, Settings: settings}
	instance := p.instanceSettings().With(p.desired.Defaults, p.desired.Instance)
	creation := &op.CreateGroup{Group: group, ResourceGroupID: instance[setting.ResourceGroupID]}
	created := p.add(&Step{Op: creation, Resource: wanted.Name, Makes: group.ID,
		Changes: append(missing("server group", wanted.Name), describe(settings)...)})
	created.need(p.created)
	// A standalone group needs only the VPC, so it is made while the instance provisions.
	if p.traits.StandaloneGroups {
		creation.Group.Tags = p.owner().Tags()
	} else {
		created.need(p.ready)
	}
	return p.planMembers(wanted, group, created)
}

// planGroupSettings returns the step that changes the type of the health check, if there is one.
func (p *planner) planGroupSettings(wanted model.BackendSet, group model.Group) (checkMoved *Step) {
	c := comparison{scope: setting.Group, protocol: wanted.Protocol, wanted: wanted.Settings.With(), found: group.Settings,
		Particulars: wanted.Particulars, retired: wanted.Retired, unused: len(p.observed.ListenersOf(group.ID)) == 0}
	group.Members = nil
	affinityDiffers := wanted.DualStack && wanted.Affinity != group.Affinity && !p.limited()
	if affinityDiffers {
		group.Affinity = wanted.Affinity
	}
	changed := p.differences(c)
	p.mendUDPCheck(wanted, c, changed)
	p.explainVainCheck(wanted, c.found.With(changed))
	update := func(u op.Update) op.Op { return &op.UpdateGroup{Group: group, Update: u} }
	steps := p.settingSteps(group.Name, c, p.fitUDPCheck(c, changed), update)
	if affinityDiffers {
		if len(steps) == 0 {
			steps = append(steps, &Step{Op: update(c.update("")), Resource: group.Name})
		}
		steps[0].Changes = append(steps[0].Changes, model.Change{
			Field: "address family affinity", Found: strconv.FormatBool(!group.Affinity), Wanted: strconv.FormatBool(group.Affinity)})
	}
	p.plan.Steps = append(p.plan.Steps, steps...)
	if p.traits.StandaloneGroups && !p.limited() && !p.lacksTags(group) {
		if step := tagStep(group.Name, p.owner().Tags(), group.Tags, onGroup(group.ID)); step != nil {
			p.add(step)
		}
	}
	if len(steps) > 0 && steps[0].Written().Has(setting.HealthCheckType) {
		return steps[0]
	}
	return nil
}
