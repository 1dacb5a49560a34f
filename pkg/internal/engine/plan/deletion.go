package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Deletion works out the steps that release what an owner has in the cloud.
// It checks no setting, so that no mistake can keep the owner from going.
func Deletion(traits model.Traits, desired *model.Balancer, observed *model.Observed) *Plan {
	p := newPlanner(input{traits, desired, observed})
	if desired.Preserve {
		p.planPreservation()
	} else {
		p.planDeletion()
	}
	return p.plan.finish()
}

// planPreservation takes our marks off the balancer, and our backends out of it: their
// node ports and addresses will soon be someone else's. Everything else stays.
func (p *planner) planPreservation() {
	var earlier []*Step
	for _, group := range p.observed.Groups {
		own := p.owner().OwnsGroup(group)
		removals := p.removeMembers(group, !own, func(m model.Member) bool { return p.mine(m.Description) })
		earlier = append(earlier, removals...)
		if !own {
			continue
		}
		if step := p.disown(group.Name, group.Tags, onGroup(group.ID)); step != nil {
			earlier = append(earlier, step.need(removals...))
		}
	}
	instance := p.observed.Instance
	if instance == nil || p.reused() {
		return
	}
	if instance.DeleteProtected || instance.EditProtected {
		earlier = append(earlier, p.add(&Step{Op: &op.UnprotectInstance{Edits: true}, Resource: instance.ID}))
	}
	earlier = appendSteps(earlier, p.noteMaker(instance))
	// The owner tag goes last: without it, a retry may not find the instance.
	if step := p.disown(instance.ID, instance.Tags, onInstance); step != nil {
		step.need(earlier...)
	}
}

// disown removes our tags from a resource. It is nil if they are gone.
func (p *planner) disown(resource string, tags map[string]string, untag func(op.Retag) op.Op) *Step {
	retag, changes := removal(tags, model.OwnerTag, model.ClusterTag, model.ClassTag, model.PreserveTag, model.ReclaimTag)
	if len(changes) == 0 {
		return nil
	}
	return p.add(&Step{Op: untag(retag), Resource: resource, Changes: changes})
}

func (p *planner) planDeletion() {
	d, instance := p.desired, p.observed.Instance
	// closing holds the steps after which nothing of ours listens, and left the listeners that remain.
	var closing []*Step
	var left []model.Listener
	var detached *Step
	switch {
	case instance == nil:
	case !p.reused() && !p.inherits():
		closing = append(closing, p.deleteInstance(instance))
	default:
		l := listenerPlan{planner: p, deleted: map[model.Port]*Step{}}
		for _, listener := range p.observed.Listeners {
			if p.inherits() || d.OwnsListeners && p.mine(listener.Description) && instance.ClusterMark() == "" {
				closing = append(closing, l.delete(listener))
			} else {
				left = append(left, listener)
			}
		}
		l.deleteRedirectsFirst()
		detached = p.detach(instance, closing)
	}
	goesWithInstance := !p.traits.StandaloneGroups && !p.reused()
	refused := p.reused() && instance != nil && instance.ClusterMark() != ""
	for _, group := range p.observed.Groups {
		if !goesWithInstance && (!refused || group.Tags[model.OwnerTag] == d.Owner.DefaultName) {
			p.releaseGroup(group, slices.ContainsFunc(left, func(l model.Listener) bool { return l.GroupID == group.ID }), closing)
		}
	}
	if detached != nil {
		// A listener that stays is safe without the firewall only once it leads to none of our backends.
		detached.need(lists.Only(p.plan.Steps, func(s *Step) bool { return s.Is(op.VerbRemoveMembers) })...)
	}
	for _, firewall := range p.observed.Firewalls {
		if !slices.ContainsFunc(left, func(l model.Listener) bool { return restrictedBy(l.Settings, firewall.ID) }) {
			p.deleteFirewall(firewall).need(closing...).need(detached)
		}
	}
	for _, certificate := range p.observed.Certificates {
		if !slices.ContainsFunc(left, func(l model.Listener) bool { return l.Presents(certificate.ID) }) {
			p.deleteCertificate(certificate).need(closing...)
		}
	}
	// What could not be read may exist, so the deletion must not count as done.
	if d.History.Firewall && p.observed.FirewallErr != nil {
		p.fail(problem.SourceRanges, p.observed.FirewallErr)
	}
	if d.History.Certificates && p.observed.CertificateErr != nil {
		p.fail(problem.Secret, p.observed.CertificateErr)
	}
	if p.inherits() {
		// Only the instance leads to what its former owners have left, so it goes last.
		earlier := slices.Clone(p.plan.Steps)
		p.deleteInstance(instance).need(earlier...)
	}
}

// detach takes our firewall off a reused instance, once its ports are closed. It is nil if none is attached.
func (p *planner) detach(instance *model.Instance, closing []*Step) *Step {
	attached := instance.Settings.List(setting.SecurityGroupIDs)
	others := lists.Without(attached, p.ownFirewall)
	if len(others) == len(attached) {
		return nil
	}
	c := comparison{scope: setting.Instance, found: instance.Settings}
	steps := p.settingSteps(instance.ID, c, setting.Settings{setting.SecurityGroupIDs: setting.Set(others)}, updateInstance)
	return p.add(steps[0].need(closing...))
}

func (p *planner) deleteInstance(instance *model.Instance) *Step {
	for _, listener := range p.observed.Listeners {
		if !p.mine(listener.Description) {
			p.report(problem.Warns, problem.ForeignListenerLost, "",
				"the listener %s was not made by this {owner}, and is deleted with the instance %s", listener.Port, instance.ID)
		}
	}
	var ready, unprotected *Step
	if instance.Provisioning {
		ready = p.add(&Step{Op: &op.AwaitInstance{}, Resource: instance.ID})
	}
	if instance.DeleteProtected {
		unprotected = p.add(&Step{Op: &op.UnprotectInstance{}, Resource: instance.ID}).follow(ready)
	}
	unbound := p.planUnbind("")
	return p.add(&Step{Op: &op.DeleteInstance{}, Resource: instance.ID, Disruptive: true}).need(unprotected, unbound).follow(ready)
}

// releaseGroup deletes a group of ours. One that is shared, in use or holds foreign members only loses ours.
func (p *planner) releaseGroup(group model.Group, listenedTo bool, closing []*Step) {
	own := p.owner().OwnsGroup(group)
	if own && !listenedTo && !group.UsedElsewhere && !p.hasForeignMember(group) {
		p.deleteGroup(group).need(closing...)
		return
	}
	removals := p.removeMembers(group, !own, func(m model.Member) bool { return p.mine(m.Description) })
	for _, step := range removals {
		step.follow(closing...)
	}
	if !own {
		return
	}
	p.report(problem.Warns, problem.ResourceLeft, "",
		"the server group %s stays, without this {owner}'s backends, because someone else's listener or backend uses it", group.ID)
	if step := p.disown(group.Name, group.Tags, onGroup(group.ID)); step != nil {
		step.need(removals...)
	}
}
