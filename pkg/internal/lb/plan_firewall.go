package lb

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// AccessListQuota is the documented limit on the entries of an access control list. An account may have a higher one.
const AccessListQuota = 300

func (f Firewall) exceedsQuota() bool { return len(f.Rules) > AccessListQuota }

func accessListWarning() problem.Problem {
	return problem.New(problem.Warns, problem.LimitExceeded, SourceRangesField,
		"has more than the %d ranges that an access control list holds by default; have that quota raised, merge ranges, or use an NLB",
		AccessListQuota)
}

// withdrawQuotaWarning drops the plan's warning about the quota of an access control list, once the cloud has taken more.
func (r *Result) withdrawQuotaWarning() {
	if slices.ContainsFunc(r.Observed.Firewalls, Firewall.exceedsQuota) {
		r.Problems = without(r.Problems, func(p problem.Problem) bool { return p == accessListWarning() })
	}
}

func (p *planner) planFirewall() {
	sources := p.admitted()
	wanted, err := p.rulesFor(sources)
	if err != nil {
		p.firewall = placeholder("firewall")
		p.guards = append(p.guards, p.fail(SourceRangesField, err))
		return
	}
	if len(wanted) == 0 {
		if err := p.observed.FirewallErr; err != nil && p.desired.Record.Firewall && !p.keepsFirewall() {
			p.fail(SourceRangesField, err) // A restriction that should go may still be in force.
		}
		return
	}
	p.firewall = placeholder("firewall")
	if err := p.observed.FirewallErr; err != nil {
		p.guards = append(p.guards, p.fail(SourceRangesField, err))
		return
	}
	var firewall Firewall
	var created *Step
	if own := without(p.observed.Firewalls, func(f Firewall) bool { return f.inherited }); len(own) > 0 {
		firewall = own[max(0, slices.IndexFunc(own, p.attached))]
		p.firewall = firewall.ID
	} else {
		created = p.add(&Step{Op: CreateFirewall, makes: p.firewall, Wanted: p.instanceSettings(), Changes: missing("firewall", "one for the source ranges")}).need(p.created)
		// It has to go with the security groups that the instance is to have.
		created.Settings = setting.Settings{setting.SecurityGroupIDs: setting.Set(p.peoplesGroups())}
	}
	inForce := p.attached(firewall)
	if p.limited() && inForce {
		wanted = p.narrower(firewall.Rules, wanted)
	}
	// Only the cloud knows whether the quota was raised, so the entries are tried all the same.
	if p.FirewallOn == setting.Listener && len(wanted) > AccessListQuota && !firewall.exceedsQuota() {
		p.plan.Problems.Append(accessListWarning())
	}

	// What admits no wanted client goes first, which makes room in the quota. One rule stays, as an empty allow list admits everyone.
	var early, late, drops []SourceRule
	for _, rule := range lacking(firewall.Rules, wanted) {
		switch {
		case rule.Foreign && !rule.Accept: // Someone has shut a client out, and may have a reason that cannot wait.
			p.plan.Foreign = append(p.plan.Foreign, Change{Resource: firewall.ID, Field: "source range", Found: rule.String()})
		case !rule.Accept:
			drops = append(drops, rule)
		case !slices.ContainsFunc(sources, rule.Source.Overlaps) && len(early)+1 < len(firewall.Rules):
			early = append(early, rule)
		default:
			late = append(late, rule)
		}
	}
	additions := lacking(wanted, firewall.Rules)
	removed := p.changeSources(RemoveSources, early, surplus)
	added := p.changeSources(AddSources, additions, missing, created, removed)
	lifted := p.changeSources(RemoveSources, drops, surplus, added)
	trimmed := p.changeSources(RemoveSources, late, surplus, added)
	if trimmed != nil && !slices.ContainsFunc(wanted, func(r SourceRule) bool { return r.Accept }) {
		// While an old "drop" is in force, it takes an old "accept" to let the wanted clients in.
		trimmed.need(lifted)
	}
	p.guards = appendSteps(p.guards, []*Step{removed, added, trimmed})
	p.widenings = appendSteps(p.widenings, []*Step{lifted})
	if inForce && slices.ContainsFunc(additions, func(rule SourceRule) bool { return p.widens(firewall.Rules, rule) }) {
		p.widenings = append(p.widenings, added)
	}
}

// lacking returns the rules that others has no equal of.
func lacking(rules, others []SourceRule) []SourceRule {
	return without(rules, func(r SourceRule) bool { return slices.ContainsFunc(others, r.sameAs) })
}

// keepsFirewall reports whether a firewall that is not wanted must stay all the same.
func (p *planner) keepsFirewall() bool { return p.desired.KeepFirewall || p.limited() }

// guardFirstMembers covers the ports that open without a new listener: one leads to the group already,
// so the Service's first backends there must wait for its restrictions.
func (p *planner) guardFirstMembers() {
	for _, wanted := range p.desired.Listeners {
		planned := p.groups[wanted.Group]
		group := p.observed.Group(planned.id)
		if wanted.Served || group == nil || slices.ContainsFunc(group.Members, func(m Member) bool { return p.mine(m.Description) }) {
			continue
		}
		if !group.UsedElsewhere && len(p.observed.ListenersOf(group.ID)) == 0 {
			continue
		}
		guards := slices.Concat(p.guards, p.privacy, without(p.listenerSteps, func(s *Step) bool {
			present := p.observed.Listener(s.Listener.Port)
			return present.GroupID != group.ID || !slices.ContainsFunc(s.Settings.Keys(), isAccessKey)
		}))
		for _, step := range planned.adds {
			step.need(guards...)
			step.withheld = step.withheld || p.closed || wanted.Closed
		}
		if p.closed || wanted.Closed {
			p.plan.FailedPorts[wanted.Port] = problem.SourceRangesUnmet
		} else if len(guards) > 0 {
			p.plan.Guarded = append(p.plan.Guarded, wanted.Port)
		}
	}
}

// widenAfterClosing keeps a port that the Service has dropped from the clients that it now admits.
func (p *planner) widenAfterClosing() {
	for _, closing := range p.listenerSteps {
		if closing.Op != DeleteListener || closing.successor != nil {
			continue
		}
		for _, widening := range p.widenings {
			// A redirect to the port must go first. Its own port is open already, so its replacement need not wait for the new ranges.
			waits := func(step *Step) bool { return step.dependsOn(widening) }
			for _, redirect := range closing.needs {
				redirect.needs, redirect.after = without(redirect.needs, waits), without(redirect.after, waits)
				if next := redirect.successor; next != nil {
					next.needs = without(next.needs, func(need *Step) bool { return slices.Contains(p.guards, need) && waits(need) })
				}
			}
			widening.need(closing)
		}
	}
}

// changeSources plans a change of the firewall's rules. It is nil without rules.
func (p *planner) changeSources(op Op, rules []SourceRule, change func(what, name string) []Change, needs ...*Step) *Step {
	if len(rules) == 0 {
		return nil
	}
	step := p.add(&Step{Op: op, Resource: p.firewall, ID: p.firewall, Sources: rules}).need(needs...)
	for _, rule := range rules {
		step.Changes = append(step.Changes, change("source range", rule.String())...)
	}
	return step
}

func (p *planner) attached(firewall Firewall) bool {
	return slices.Contains(p.instanceSettings().List(setting.SecurityGroupIDs), firewall.ID) ||
		slices.ContainsFunc(p.observed.Listeners, func(l Listener) bool { return restrictedBy(l.Settings, firewall.ID) })
}

func restrictedBy(settings setting.Settings, id string) bool {
	return settings.IsOn(setting.ACLStatus) && slices.Contains(settings.List(setting.ACLID), id)
}

func (p *planner) ownFirewall(id string) bool {
	return slices.ContainsFunc(p.observed.Firewalls, func(f Firewall) bool { return f.ID == id })
}

// attachToInstance sets the wanted security groups: those that the Service names or must leave alone, and its firewall.
func (p *planner) attachToInstance(wanted, found setting.Settings) {
	if p.FirewallOn != setting.Instance {
		return
	}
	const key = setting.SecurityGroupIDs
	attached := found.List(key)
	groups := without(attached, p.ownFirewall)
	switch {
	case p.limited() && (!p.only.edited && !p.only.Awaited || len(groups) > 0):
		// Leaving a group can let more clients in, and so can joining a second.
		p.closed = p.closed || slices.ContainsFunc(wanted.List(key), func(id string) bool { return !slices.Contains(groups, id) })
	case wanted.Has(key) && p.reused():
		groups = p.shareSecurityGroups(wanted.List(key), groups)
	case wanted.Has(key) || p.firewall != "" && !p.reused():
		// Any other group could admit more than the firewall, so only those that the Service names stay.
		groups = wanted.List(key)
	}
	if p.firewall != "" {
		groups = append(groups, p.firewall)
	} else if p.keepsFirewall() {
		groups = append(groups, without(attached, func(id string) bool { return !p.ownFirewall(id) })...)
	}
	if wanted.Has(key) || setting.Set(groups) != setting.Set(attached) {
		wanted[key] = setting.Set(groups)
	}
}

// attachToListener adds to the wanted settings of a listener what attaches our firewall, or detaches one that is no longer wanted.
func (p *planner) attachToListener(port Port, wanted, found setting.Settings) {
	attached := found.IsOn(setting.ACLStatus) && p.ownFirewall(found[setting.ACLID])
	switch {
	case p.FirewallOn != setting.Listener:
	case p.firewall != "":
		wanted[setting.ACLStatus], wanted[setting.ACLType], wanted[setting.ACLID] = setting.On, "white", p.firewall
		if p.limited() && !attached && found.IsOn(setting.ACLStatus) && p.observed.FirewallErr == nil {
			p.plan.Problems.Add(problem.Fails, problem.SourceRangesUnmet, "port "+port.String(),
				"keeps its access list %s, which may shut out clients that the source ranges admit; take it off the listener to have the ranges enforced", found[setting.ACLID])
		}
	case attached && p.keepsFirewall():
		wanted[setting.ACLStatus], wanted[setting.ACLType], wanted[setting.ACLID] = setting.On, found[setting.ACLType], found[setting.ACLID]
	case attached && !wanted.Has(setting.ACLStatus):
		wanted[setting.ACLStatus] = setting.Off
	}
}

func (p *planner) planStaleFirewalls() {
	if p.keepsFirewall() {
		return
	}
	for _, firewall := range p.observed.Firewalls {
		// A listener that we leave alone keeps its restriction.
		kept := slices.ContainsFunc(p.observed.Listeners, func(l Listener) bool {
			return restrictedBy(l.Settings, firewall.ID) && !slices.ContainsFunc(p.listenerSteps, func(s *Step) bool { return s.Listener.Port == l.Port })
		})
		if firewall.ID != p.firewall && !kept {
			p.deleteFirewall(firewall).need(p.detached).need(p.listenerSteps...).need(successors(p.listenerSteps)...)
		}
	}
}

func (p *planner) deleteFirewall(firewall Firewall) *Step {
	return p.add(&Step{Op: DeleteFirewall, Resource: firewall.ID, ID: firewall.ID, Changes: surplus("firewall", firewall.ID)})
}

// liftsRestriction reports whether a step takes away what may be all that guards a port, if the last read is behind.
func (t Traits) liftsRestriction(observed *Observed, step *Step) bool {
	if t.FirewallOn == setting.Listener {
		// Such a port keeps its own attachment, and the cloud deletes no list that is attached.
		// But the entry that is meant to stay may be gone already, and an empty list admits everyone.
		return step.Op == RemoveSources
	}
	const key = setting.SecurityGroupIDs
	switch step.Op {
	case DeleteFirewall:
		return true
	case RemoveSources:
		return slices.ContainsFunc(step.Sources, func(rule SourceRule) bool { return !rule.Accept })
	case UpdateInstance:
		return step.Settings.Has(key) && slices.ContainsFunc(observed.Firewalls, func(f Firewall) bool {
			return !slices.Contains(step.Settings.List(key), f.ID)
		})
	}
	return false
}
