package plan

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// One write makes an instance an owner's own: it sets the owner's tags, and notes the former owners in another.
// Nothing is touched before it. From then on, all that those have left counts as the owner's, and is carried over
// by the ordinary steps. The note comes off last.

func (p *planner) unclaimed() bool { return p.observed.Unclaimed(p.owner()) }

func (p *planner) inherits() bool { return p.desired.Inherits(p.observed) }

// admitReclaimed keeps an owner from getting an instance that it could not have created.
func (p *planner) admitReclaimed() bool {
	if noRoom := p.desired.Limits.NoRoom; noRoom != "" {
		p.report(problem.Blocks, problem.Forbidden, "", "%s", noRoom)
	}
	return p.admitExisting(problem.Reclaim, p.desired.Limits.NoPublic)
}

// planInheritance puts the steps that take an instance and its groups over before all others, and ends an inheritance after them.
func (p *planner) planInheritance() {
	if p.inherits() {
		p.planProtection()
	}
	later := slices.Clone(p.plan.Steps)
	claimed := p.planClaim()
	// A group that its listener has left could not be found again without our tags.
	var tagged []*Step
	for _, group := range lists.Only(p.observed.Groups, p.lacksTags) {
		tagged = appendSteps(tagged, p.add(tagStep(group.Name, p.owner().Tags(), group.Tags, onGroup(group.ID))).need(claimed))
	}
	for _, step := range later {
		step.need(claimed)
		if step.Listener().Port != (model.Port{}) || step.Is(op.VerbDeleteGroup) {
			step.need(tagged...)
		}
	}
	if p.inherits() {
		p.planEndOfInheritance()
	}
}

// lacksTags reports whether a standalone group comes from a former owner, and is not marked as this one's yet.
func (p *planner) lacksTags(group model.Group) bool {
	handedOn := group.Inherited || p.inherits() && p.owner().OwnsGroup(group)
	return p.traits.StandaloneGroups && handedOn && group.Tags[model.OwnerTag] != p.owner().DefaultName
}

// planClaim is nil if the instance is the owner's already.
func (p *planner) planClaim() *Step {
	if !p.unclaimed() {
		return nil
	}
	p.refuseHarm()
	instance, reclaim := p.observed.Instance, p.desired.Reclaim
	tags := p.owner().Tags()
	tags[model.ReclaimTag] = reclaim.Stamp
	tags[model.FormerTag] = model.FormersValue(slices.Concat(reclaim.Formers[:1], p.observed.Formers))
	return p.add(tagStep(instance.ID, tags, instance.Tags, onInstance))
}

// refuseHarm keeps a reclaim from closing a port that serves, lifting the restriction of one, or changing the address.
// A backup may be older than the balancer. Once the instance is its own, the owner can do either by an edit.
func (p *planner) refuseHarm() {
	id := p.observed.Instance.ID
	refuse := func(format string, args ...any) {
		p.report(problem.Blocks, problem.ReclaimRefused, problem.Reclaim, format, args...)
	}
	isPrivate := func(settings setting.Settings) bool {
		return strings.EqualFold(settings[setting.AddressType], "intranet")
	}
	if isPrivate(p.desired.Defaults) && !p.desired.Instance.Has(setting.AddressType) && !isPrivate(p.observed.Instance.Settings) &&
		p.desired.Address == "" {
		refuse("%s is public, and a new instance would be private; set %s to internet if that is meant", id, setting.AddressType)
	}
	for _, key := range []setting.Key{setting.AddressType, setting.IPv6AddressType} {
		found := p.observed.Instance.Settings[key]
		if found != "" && p.plan.Has(func(s *Step) bool { return s.Written().Has(key) }) {
			refuse("%s has %s: %s, and a change would alter who reaches it; state that value, and change it after the reclaim",
				id, key, strings.ToLower(found))
		}
	}
	if len(p.desired.SourceRanges) == 0 && !p.keepsFirewall() && slices.ContainsFunc(p.observed.Firewalls, p.attached) {
		refuse("%s admits only some clients, and the {owner} has no source ranges; state them, or 0.0.0.0/0 to admit everyone", id)
	}
	for _, listener := range lists.Only(p.observed.Listeners, p.serves) {
		wanted := p.wantedOn(listener.Port)
		closes := p.plan.Has(func(s *Step) bool { return s.Is(op.VerbDeleteListener) && s.Listener().Port == listener.Port })
		switch {
		case closes:
			refuse("the listener %s of %s serves, and would be deleted; "+
				"give the {owner} that port with the same protocol, or delete the listener yourself", listener.Port, id)
		case wanted != nil && p.isPersons(listener):
			refuse("the listener %s of %s leads to backends that no {owner} has added, and would be taken over; "+
				"give the {owner} another port, or stop the listener yourself", listener.Port, id)
		case wanted != nil && listener.RedirectTo == 0 && !p.desired.Sets[wanted.Set].Serves():
			refuse("the listener %s of %s would lose its backends, and the {owner} has none that is ready; "+
				"the reclaim goes on once it has", listener.Port, id)
		}
	}
}

// isPersons reports whether someone uses a listener for their own backends.
// One that bears a lost owner's name may only have been kept serving by hand, until the owner is back.
func (p *planner) isPersons(listener model.Listener) bool {
	preserved := p.observed.Instance.ClusterMark() == ""
	return listener.RedirectTo == 0 && !p.leadsToUs(listener) && (preserved || !p.mine(listener.Description))
}

// serves reports whether a listener runs, and may lead to a member that gets traffic. Only the members of our groups are read.
func (p *planner) serves(listener model.Listener) bool {
	if target := p.observed.Listener(model.Port{Protocol: setting.HTTPS, Number: listener.RedirectTo}); target != nil {
		listener.GroupID = target.GroupID
	}
	if !p.leadsToUs(listener) {
		return !listener.Stopped
	}
	group := p.observed.Group(listener.GroupID)
	return !listener.Stopped && slices.ContainsFunc(group.Members, model.Path{Listener: listener, Group: group}.Reaches)
}

// planProtection gives a preserved instance back the protections of a new one, apart from those that the owner decides on.
func (p *planner) planProtection() {
	instance, stated := p.observed.Instance, p.desired.Instance
	protection := &op.ProtectInstance{
		Deletion: !instance.DeleteProtected && !stated.Has(setting.DeleteProtection),
		Edits:    !instance.EditProtected && !stated.Has(setting.ModificationProtection),
	}
	if protection.Deletion || protection.Edits {
		p.add(&Step{Op: protection, Resource: instance.ID, Changes: missing("protection", setting.On)}).need(p.ready)
	}
}

// hasFormersName reports whether an instance is still called after a former owner's UID.
func (p *planner) hasFormersName(instance *model.Instance) bool {
	name := instance.Settings[setting.Name]
	return p.inherits() && p.owner().Naming.IsDefaultName(name) && name != p.owner().DefaultName
}

// formersTags are those that a former owner may have left on the instance, and that say nothing of this one.
func (p *planner) formersTags() []string {
	if !p.inherits() {
		return nil
	}
	return []string{model.PreserveTag, model.ClassTag, model.ReuseTag}
}

// keptFirewall is the former owner's firewall, if that must go on serving: a redirect cannot get another without closing its port.
func (p *planner) keptFirewall() (model.Firewall, bool) {
	for _, firewall := range p.observed.Firewalls {
		restrictsRedirect := slices.ContainsFunc(p.observed.Listeners, func(l model.Listener) bool {
			return l.RedirectTo != 0 && restrictedBy(l.Settings, firewall.ID)
		})
		if firewall.Inherited && restrictsRedirect && p.inherits() {
			// Its rules bear the marks of two owners by now.
			firewall.Rules = slices.Clone(firewall.Rules)
			for i := range firewall.Rules {
				firewall.Rules[i].Foreign = false
			}
			return firewall, true
		}
	}
	return model.Firewall{}, false
}

// planEndOfInheritance takes the note of the former owners off, if the other steps leave nothing of theirs.
func (p *planner) planEndOfInheritance() {
	after := p.observed.Clone()
	steps := lists.Without(sortSteps(p.plan.Steps), func(s *Step) bool { return s.Verb().OnMembers() })
	for _, step := range steps {
		step.Note(after, p.traits, op.Result{ID: step.Makes, Instance: after.Instance})
	}
	isFormers := func(text string) bool { return p.mine(text) && !p.owner().Owns(text) }
	left := after.HasInherited() || after.CertificateErr != nil ||
		slices.ContainsFunc(after.Listeners, func(l model.Listener) bool { return isFormers(l.Description) }) ||
		slices.ContainsFunc(after.Groups, func(g model.Group) bool { return isFormers(g.Name) })
	if !left {
		retag, changes := removal(after.Instance.Tags, model.FormerTag)
		p.add(&Step{Op: onInstance(retag), Resource: after.Instance.ID, Changes: changes, Tidies: true}).need(steps...)
	}
}

// noteMaker leaves the owner's default name on an instance that is preserved, unless its name has that. It is nil in that case.
// Nothing else would tell it from one that a person made, or lead to its firewall and uploads.
func (p *planner) noteMaker(instance *model.Instance) *Step {
	own := p.owner().DefaultName
	noted := instance.Tags[model.FormerTag] != ""
	if instance.Settings[setting.Name] == own && !noted || instance.Tags[model.OwnerTag] == "" {
		return nil
	}
	names := slices.Concat([]string{own}, model.FormersIn(instance.Tags))
	step := tagStep(instance.ID, map[string]string{model.FormerTag: model.FormersValue(names)}, instance.Tags, onInstance)
	if step == nil || len(instance.Tags) >= maxTags && !noted {
		return nil
	}
	return p.add(step)
}
