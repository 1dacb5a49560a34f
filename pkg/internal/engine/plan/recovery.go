package plan

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file has the rules for a plan that could not be carried out as it stood.

// Room helps where old members wait for new ones, and those for the quota that the old ones fill.
// It takes out at most half of the members that wait to be replaced in the groups whose additions the quota has refused.
func (full *Plan) Room(refused func(groupID string) bool) *Plan {
	p := newPlanner(full.input)
	eased := map[string]bool{}
	for _, waiting := range full.Steps {
		filling := waiting.WhenFilled
		if filling == nil || !refused(filling.GroupID) || filling.MetIn(p.observed) {
			continue
		}
		group := p.observed.Group(filling.GroupID)
		// The groups of an instance share its quota, so the room is in the group that the listener still uses.
		if listener := p.observed.Listener(waiting.Listener().Port); listener != nil && !p.traits.StandaloneGroups {
			group = p.observed.Group(listener.GroupID)
		}
		if group == nil || eased[group.ID] {
			continue
		}
		eased[group.ID] = true
		old := lists.Only(group.Members, func(m model.Member) bool { return p.mine(m.Description) && !filling.Active[m.Target] })
		count := min(len(old)/2, len(filling.Active), p.traits.BatchSize)
		p.memberSteps(op.VerbRemoveMembers, *group, !p.owner().OwnsGroup(*group), old[:count])
	}
	return p.plan
}

// MetIn reports whether the group has a member that serves.
func (f *Filling) MetIn(observed *model.Observed) bool {
	group := observed.Group(f.GroupID)
	return group != nil && slices.ContainsFunc(group.Members, func(m model.Member) bool { return f.Active[m.Target] })
}

// Displaced lists the listeners that made way for others and whose ports are closed, though the owner asks for them.
func Displaced(desired *model.Balancer, observed *model.Observed) []model.Listener {
	if !desired.OwnsListeners || observed.Instance == nil || observed.Unclaimed(desired.Owner) {
		return nil
	}
	return lists.Only(desired.History.Displaced, func(l model.Listener) bool {
		restorable := l.RedirectTo != 0 || observed.Group(l.GroupID) != nil
		return restorable && desired.Wants(l.Port) && !observed.ListensOn(l.Port)
	})
}

// Restoration puts displaced listeners back. A port takes one listener,
// so only the attempt itself shows for certain that the cloud takes the new one.
func (full *Plan) Restoration() *Plan {
	p := newPlanner(full.input)
	displaced := Displaced(p.desired, p.observed)
	// A redirect needs its target, so it comes last.
	slices.SortStableFunc(displaced, func(a, b model.Listener) int { return cmp.Compare(a.RedirectTo, b.RedirectTo) })
	for _, old := range displaced {
		var access setting.Settings
		for _, step := range full.Steps {
			if step.Is(op.VerbCreateListener) && step.Listener().Overlaps(old.Port) {
				access = step.Written().Access()
			}
		}
		p.restore(old, access)
	}
	return p.plan
}

// restore creates a listener as it was. It admits no client that the access of its successor would keep out.
func (p *planner) restore(old model.Listener, access setting.Settings) {
	if p.plan.Has(func(s *Step) bool { return s.Listener().Overlaps(old.Port) }) {
		return
	}
	settings := p.traits.Complete(old.Settings, setting.Listener, old.Protocol)
	if access.IsOn(setting.ACLStatus) {
		settings = settings.With(access)
	}
	if settings[setting.ACLID] == newFirewall {
		if len(p.observed.Firewalls) == 0 {
			return
		}
		settings[setting.ACLID] = p.observed.Firewalls[0].ID
	}
	earlier := slices.Clone(p.plan.Steps)
	creation := p.createListener(old, settings, true)
	if old.RedirectTo != 0 {
		creation.follow(earlier...)
	}
}

// Freed takes our members off the node ports that the owner has given up. It follows a plan
// that failed or must wait, whose listeners may still lead to groups which were about to be deleted.
func (full *Plan) Freed() *Plan {
	p := newPlanner(full.input)
	if p.unclaimed() {
		return p.plan
	}
	for _, group := range p.observed.Groups {
		freed := func(m model.Member) bool { return p.mine(m.Description) && p.desired.IsFreed(m.Target) }
		if !p.owner().OwnsGroup(group) || !slices.ContainsFunc(group.Members, freed) || len(p.observed.ListenersOf(group.ID)) == 0 {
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
