package lb

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// NewDeletionPlan works out the steps that release what a Service has in the cloud.
// It checks no setting, so that no mistake in an annotation can hold a finalizer.
func NewDeletionPlan(traits Traits, desired *Desired, observed *Observed) *Plan {
	p := newPlanner(traits, desired, observed)
	if desired.Preserve {
		p.planPreservation()
	} else {
		p.planDeletion()
	}
	p.plan.Steps = sortSteps(p.plan.Steps)
	return p.plan
}

// planPreservation takes our marks off the balancer, and our backends out of it: their
// node ports and addresses will soon be someone else's. Everything else stays.
func (p *planner) planPreservation() {
	var earlier []*Step
	for _, group := range p.observed.Groups {
		own := p.OwnsGroup(p.desired.Owner, group)
		removals := p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) })
		earlier = append(earlier, removals...)
		if !own {
			continue
		}
		if step := p.disown(UntagGroup, group.Name, group, group.Tags); step != nil {
			earlier = append(earlier, step.need(removals...))
		}
	}
	instance := p.observed.Instance
	if instance == nil || p.reused() {
		return
	}
	if instance.DeleteProtected || instance.EditProtected {
		earlier = append(earlier, p.add(&Step{Op: UnprotectInstance, Resource: instance.ID, All: true}))
	}
	// The owner tag goes last: without it, a retry may not find the instance.
	if step := p.disown(UntagInstance, instance.ID, Group{}, instance.Tags); step != nil {
		step.need(earlier...)
	}
}

// disown removes our tags. It is nil if they are gone.
func (p *planner) disown(op Op, resource string, group Group, tags map[string]string) *Step {
	group.Members = nil
	step := &Step{Op: op, Resource: resource, Group: group, Tags: map[string]string{}}
	for _, key := range []string{model.OwnerTag, model.ClusterTag, model.PreserveTag} {
		if value, ok := tags[key]; ok {
			step.Tags[key] = value
			step.Changes = append(step.Changes, surplus("tag "+key, value)...)
		}
	}
	if len(step.Tags) == 0 {
		return nil
	}
	return p.add(step)
}

func (p *planner) planDeletion() {
	d, instance := p.desired, p.observed.Instance
	// closing holds the steps after which nothing of ours listens, and left the listeners that remain.
	var closing []*Step
	var left []Listener
	var detached *Step
	switch {
	case instance == nil:
	case !p.reused():
		closing = append(closing, p.deleteInstance(instance))
	default:
		l := listenerPlan{planner: p, deleted: map[Port]*Step{}}
		for _, listener := range p.observed.Listeners {
			if d.OwnsListeners && p.mine(listener.Description) && madeForKubernetes(instance) == "" {
				closing = append(closing, l.delete(listener))
			} else {
				left = append(left, listener)
			}
		}
		l.deleteRedirectsFirst()
		detached = p.detach(instance, closing)
	}
	goesWithInstance := !p.StandaloneGroups && !p.reused()
	refused := p.reused() && instance != nil && madeForKubernetes(instance) != ""
	for _, group := range p.observed.Groups {
		if !goesWithInstance && (!refused || group.Tags[model.OwnerTag] == d.Owner.DefaultName) {
			p.releaseGroup(group, slices.ContainsFunc(left, func(l Listener) bool { return l.GroupID == group.ID }), closing)
		}
	}
	if detached != nil {
		// A listener that stays is safe without the firewall only once it leads to none of our backends.
		detached.need(without(p.plan.Steps, func(s *Step) bool { return s.Op != RemoveMembers })...)
	}
	for _, firewall := range p.observed.Firewalls {
		if !slices.ContainsFunc(left, func(l Listener) bool { return restrictedBy(l.Settings, firewall.ID) }) {
			p.deleteFirewall(firewall).need(closing...).need(detached)
		}
	}
	for _, certificate := range p.observed.Certificates {
		if !slices.ContainsFunc(left, func(l Listener) bool { return l.Settings[setting.CertID] == certificate.ID }) {
			p.deleteCertificate(certificate).need(closing...)
		}
	}
	// What could not be read may exist, so the finalizer must stay.
	if d.Record.Firewall && p.observed.FirewallErr != nil {
		p.fail(SourceRangesField, p.observed.FirewallErr)
	}
	if d.Record.Certificates && p.observed.CertificateErr != nil {
		p.fail(string(annotation.TLSSecret), p.observed.CertificateErr)
	}
}

// detach takes our firewall off a reused instance, once its ports are closed. It is nil if none is attached.
func (p *planner) detach(instance *Instance, closing []*Step) *Step {
	attached := instance.Settings.List(setting.SecurityGroupIDs)
	others := without(attached, p.ownFirewall)
	if len(others) == len(attached) {
		return nil
	}
	c := comparison{scope: setting.Instance, found: instance.Settings}
	steps := p.settingSteps(Step{Op: UpdateInstance, Resource: instance.ID}, c, setting.Settings{setting.SecurityGroupIDs: setting.Set(others)})
	return p.add(steps[0].need(closing...))
}

func (p *planner) deleteInstance(instance *Instance) *Step {
	for _, listener := range p.observed.Listeners {
		if !p.mine(listener.Description) {
			p.report(problem.Warns, problem.ForeignListenerLost, "", "the listener %s was not made by this Service, and is deleted with the instance %s", listener.Port, instance.ID)
		}
	}
	var ready, unprotected *Step
	if instance.Provisioning {
		ready = p.add(&Step{Op: AwaitInstance, Resource: instance.ID})
	}
	if instance.DeleteProtected {
		unprotected = p.add(&Step{Op: UnprotectInstance, Resource: instance.ID}).follow(ready)
	}
	unbound := p.planUnbind("")
	return p.add(&Step{Op: DeleteInstance, Resource: instance.ID, Disruptive: true}).need(unprotected, unbound).follow(ready)
}

// releaseGroup deletes a group of ours. One that is shared, in use or holds foreign members only loses ours.
func (p *planner) releaseGroup(group Group, listenedTo bool, closing []*Step) {
	own := p.OwnsGroup(p.desired.Owner, group)
	if own && !listenedTo && !group.UsedElsewhere && !p.hasForeignMember(group) {
		p.deleteGroup(group).need(closing...)
		return
	}
	removals := p.removeMembers(group, !own, func(m Member) bool { return p.mine(m.Description) })
	for _, step := range removals {
		step.follow(closing...)
	}
	if !own {
		return
	}
	p.report(problem.Warns, problem.ResourceLeft, "", "the server group %s stays, without this Service's backends, because someone else's listener or backend uses it", group.ID)
	if step := p.disown(UntagGroup, group.Name, group, group.Tags); step != nil {
		step.need(removals...)
	}
}
