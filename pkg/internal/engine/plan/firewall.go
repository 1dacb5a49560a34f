package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// WarnsOfAccessList reports whether a problem is the warning that an access control list may not hold all ranges.
// It is void once the cloud has taken them.
func WarnsOfAccessList(p problem.Problem) bool {
	return p.Effect == problem.Warns && p.Reason == problem.LimitExceeded && p.Path == problem.SourceRanges
}

func (p *planner) planFirewall() {
	sources := p.admitted()
	wanted, err := p.rulesFor(sources)
	if err != nil {
		p.firewall = newFirewall
		p.restrictions = append(p.restrictions, p.fail(problem.SourceRanges, err))
		return
	}
	if len(wanted) == 0 {
		if err := p.observed.FirewallErr; err != nil && p.desired.History.Firewall && !p.keepsFirewall() {
			p.fail(problem.SourceRanges, err) // A restriction that should go may still be in force.
		}
		return
	}
	p.firewall = newFirewall
	if err := p.observed.FirewallErr; err != nil {
		p.restrictions = append(p.restrictions, p.fail(problem.SourceRanges, err))
		return
	}
	var firewall model.Firewall
	var created *Step
	own := lists.Without(p.observed.Firewalls, func(f model.Firewall) bool { return f.Inherited })
	if kept, found := p.keptFirewall(); found {
		own = []model.Firewall{kept}
	}
	if len(own) > 0 {
		firewall = own[max(0, slices.IndexFunc(own, p.attached))]
		p.firewall = firewall.ID
	} else {
		instance := p.instanceSettings()
		creation := &op.CreateFirewall{IPVersion: instance[setting.IPVersion], ResourceGroupID: instance[setting.ResourceGroupID],
			Beside: lists.Union(p.peoplesGroups())}
		created = p.add(&Step{Op: creation, Makes: newFirewall, Changes: missing("firewall", "one for the source ranges")}).need(p.created)
	}
	inForce := p.attached(firewall)
	if p.limited() && inForce {
		wanted = p.narrower(firewall.Rules, wanted)
	}
	// Only the cloud knows whether the quota was raised, so the entries are tried all the same.
	if p.traits.FirewallOn == setting.Listener && len(wanted) > model.AccessListQuota && !firewall.ExceedsQuota() {
		p.advise(problem.UseFewerRanges, problem.Warns, problem.LimitExceeded, problem.SourceRanges,
			"has more than the %d ranges that an access control list holds by default", model.AccessListQuota)
	}

	// What admits no wanted client goes first, which makes room in the quota. One rule stays, as an empty allow list admits everyone.
	var early, late, drops []model.SourceRule
	for _, rule := range model.RulesNotIn(firewall.Rules, wanted) {
		switch {
		case rule.Foreign && !rule.Accept: // Someone has shut a client out, and may have a reason that cannot wait.
			p.plan.Foreign = append(p.plan.Foreign, model.Change{Resource: firewall.ID, Field: "source range", Found: rule.String()})
		case !rule.Accept:
			drops = append(drops, rule)
		case !slices.ContainsFunc(sources, rule.Source.Overlaps) && len(early)+1 < len(firewall.Rules):
			early = append(early, rule)
		default:
			late = append(late, rule)
		}
	}
	additions := model.RulesNotIn(wanted, firewall.Rules)
	removed := p.changeSources(op.VerbRemoveSources, early)
	added := p.changeSources(op.VerbAddSources, additions, created, removed)
	lifted := p.changeSources(op.VerbRemoveSources, drops, added)
	trimmed := p.changeSources(op.VerbRemoveSources, late, added)
	if trimmed != nil && !slices.ContainsFunc(wanted, func(r model.SourceRule) bool { return r.Accept }) {
		// While an old "drop" is in force, it takes an old "accept" to let the wanted clients in.
		trimmed.need(lifted)
	}
	p.restrictions = appendSteps(p.restrictions, removed, added, trimmed)
	p.widenings = appendSteps(p.widenings, lifted)
	if inForce && slices.ContainsFunc(additions, func(rule model.SourceRule) bool { return p.widens(firewall.Rules, rule) }) {
		p.widenings = append(p.widenings, added)
	}
}

// keepsFirewall reports whether a firewall that is not wanted must stay all the same.
func (p *planner) keepsFirewall() bool { return p.desired.KeepFirewall || p.limited() }

// restrictFirstMembers covers the ports that open without a new listener: one leads to the group already,
// so the owner's first backends there must wait for its restrictions.
func (p *planner) restrictFirstMembers() {
	for _, wanted := range p.desired.Listeners {
		planned := p.groups[wanted.Set]
		group := p.observed.Group(planned.id)
		if wanted.Served || group == nil || slices.ContainsFunc(group.Members, func(m model.Member) bool { return p.mine(m.Description) }) {
			continue
		}
		if !group.UsedElsewhere && len(p.observed.ListenersOf(group.ID)) == 0 {
			continue
		}
		restrictions := slices.Concat(p.restrictions, p.privacy, lists.Without(p.listenerSteps, func(s *Step) bool {
			present := p.observed.Listener(s.Listener().Port)
			return present.GroupID != group.ID || !s.changesAccess()
		}))
		for _, step := range planned.adds {
			step.need(restrictions...)
			step.withheld = step.withheld || p.closed || wanted.Closed
		}
		if p.closed || wanted.Closed {
			p.plan.FailedPorts[wanted.Port] = problem.SourceRangesUnmet
		} else if len(restrictions) > 0 {
			p.plan.Restricted = append(p.plan.Restricted, wanted.Port)
		}
	}
}

// widenAfterClosing keeps a port that the owner has dropped from the clients that it now admits.
func (p *planner) widenAfterClosing() {
	for _, closing := range p.listenerSteps {
		if !closing.Is(op.VerbDeleteListener) || closing.MakesWay() {
			continue
		}
		for _, widening := range p.widenings {
			// A redirect to the port must go first. Its own port is open already, so its replacement need not wait for the new ranges.
			waits := func(step *Step) bool { return step.dependsOn(widening) }
			for _, redirect := range closing.Needs {
				redirect.Needs = lists.Without(redirect.Needs, waits)
				redirect.After = lists.Without(redirect.After, waits)
				if next := redirect.successor; next != nil {
					next.Needs = lists.Without(next.Needs, func(need *Step) bool {
						return slices.Contains(p.restrictions, need) && waits(need)
					})
				}
			}
			widening.need(closing)
		}
	}
}

// changeSources plans the addition or removal of some of the firewall's rules. It is nil without rules.
func (p *planner) changeSources(verb op.Verb, rules []model.SourceRule, needs ...*Step) *Step {
	if len(rules) == 0 {
		return nil
	}
	write := &op.WriteSources{FirewallID: p.firewall, Rules: rules, Remove: verb == op.VerbRemoveSources}
	change := missing
	if write.Remove {
		change = surplus
	}
	step := p.add(&Step{Op: write, Resource: p.firewall}).need(needs...)
	for _, rule := range rules {
		step.Changes = append(step.Changes, change("source range", rule.String())...)
	}
	return step
}

func (p *planner) planStaleFirewalls() {
	if p.keepsFirewall() {
		return
	}
	for _, firewall := range p.observed.Firewalls {
		// A listener that we leave alone keeps its restriction.
		kept := slices.ContainsFunc(p.observed.Listeners, func(l model.Listener) bool {
			changed := slices.ContainsFunc(p.listenerSteps, func(s *Step) bool { return s.Listener().Port == l.Port })
			return restrictedBy(l.Settings, firewall.ID) && !changed
		})
		if firewall.ID != p.firewall && !kept {
			p.deleteFirewall(firewall).need(p.detached).need(p.listenerSteps...).need(successors(p.listenerSteps)...)
		}
	}
}

func (p *planner) deleteFirewall(firewall model.Firewall) *Step {
	return p.add(&Step{Op: &op.DeleteFirewall{ID: firewall.ID}, Resource: firewall.ID, Changes: surplus("firewall", firewall.ID)})
}
