package lb

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

// SourceRangesField is the field of a Service that restricts its clients.
const SourceRangesField = "spec.loadBalancerSourceRanges"

// The priorities of a security group's rules; a lower one wins.
const (
	acceptPriority = 1
	dropPriority   = 100
)

// wantedSources returns the rules for the instance's address families, and none if everyone is admitted.
func (p *planner) wantedSources() []SourceRule {
	if len(p.desired.SourceRanges) == 0 {
		return nil
	}
	version := p.instanceSettings()[annotation.IPVersion]
	var rules []SourceRule
	for _, source := range p.desired.SourceRanges {
		if source.Addr().Is4() && version != "ipv6" || source.Addr().Is6() && (version == "ipv6" || version == "DualStack") {
			rules = append(rules, SourceRule{Source: source, Accept: true})
		}
	}
	if len(rules) == 0 {
		// An empty allow list would admit everyone.
		p.plan.Problems.Add(problem.Blocks, problem.SourceRangesUnmet, SourceRangesField, "no range is of the balancer's address family; add one that is")
		return nil
	}
	if p.FirewallOn == annotation.Listener {
		if slices.ContainsFunc(rules, func(r SourceRule) bool { return r.Source.Bits() == 0 }) {
			return nil
		}
		return rules
	}
	for i := range rules {
		rules[i].Priority = acceptPriority
	}
	rules = append(rules, SourceRule{Source: netip.PrefixFrom(netip.IPv4Unspecified(), 0), Priority: dropPriority})
	if version == "DualStack" {
		rules = append(rules, SourceRule{Source: netip.PrefixFrom(netip.IPv6Unspecified(), 0), Priority: dropPriority})
	}
	return rules
}

func (p *planner) planFirewall() {
	wanted := p.wantedSources()
	if len(wanted) == 0 {
		if err := p.observed.FirewallErr; err != nil && p.desired.Record.Firewall && !p.desired.KeepFirewall {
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
	if len(p.observed.Firewalls) > 0 {
		firewall = p.observed.Firewalls[max(0, slices.IndexFunc(p.observed.Firewalls, p.attached))]
		p.firewall = firewall.ID
	} else {
		created = p.add(&Step{Op: CreateFirewall, makes: p.firewall, Wanted: p.instanceSettings(), Changes: missing("firewall", "one for the source ranges")}).need(p.created)
	}
	lacking := func(rules, from []SourceRule) []SourceRule {
		return slices.DeleteFunc(slices.Clone(rules), func(r SourceRule) bool { return slices.ContainsFunc(from, r.sameAs) })
	}
	// What admits no wanted client goes first, which makes room in the quota. One rule stays, as an empty allow list admits everyone.
	var early, late []SourceRule
	for _, rule := range lacking(firewall.Rules, wanted) {
		overlaps := func(r SourceRule) bool { return r.Accept && r.Source.Overlaps(rule.Source) }
		switch {
		case rule.Foreign:
			p.plan.Foreign = append(p.plan.Foreign, Change{Resource: firewall.ID, Field: "source range", Found: rule.String()})
		case rule.Accept && !slices.ContainsFunc(wanted, overlaps) && len(early)+1 < len(firewall.Rules):
			early = append(early, rule)
		default:
			late = append(late, rule)
		}
	}
	removed := p.changeSources(RemoveSources, early, surplus)
	added := p.changeSources(AddSources, lacking(wanted, firewall.Rules), missing, created, removed)
	p.changeSources(RemoveSources, late, surplus, added)
	if added != nil && p.attached(firewall) && widens(firewall.Rules, added.Sources) {
		p.widening = added
	}
}

// widens reports whether adding rules lets in a client that the present ones keep out.
func widens(present, added []SourceRule) bool {
	if len(present) == 0 || slices.ContainsFunc(added, func(r SourceRule) bool { return !r.Accept }) {
		return false // Until now, everyone is let in.
	}
	return slices.ContainsFunc(added, func(rule SourceRule) bool {
		return !slices.ContainsFunc(present, func(r SourceRule) bool {
			return r.Accept && r.Source.Bits() <= rule.Source.Bits() && r.Source.Overlaps(rule.Source)
		})
	})
}

// widenAfterClosing keeps a port that the Service has dropped from the clients that it now admits.
func (p *planner) widenAfterClosing() {
	// A replacement waits for the ranges, and so does the target of a redirect that is replaced.
	replaced := func(step *Step) bool { return step.successor != nil }
	for _, step := range p.listenerSteps {
		if p.widening != nil && step.Op == DeleteListener && !replaced(step) && !slices.ContainsFunc(step.needs, replaced) {
			p.widening.need(step)
		}
	}
}

// changeSources plans a step that guards the ports. It is nil without rules.
func (p *planner) changeSources(op Op, rules []SourceRule, change func(what, name string) []Change, needs ...*Step) *Step {
	if len(rules) == 0 {
		return nil
	}
	step := p.add(&Step{Op: op, Resource: p.firewall, ID: p.firewall, Sources: rules}).need(needs...)
	for _, rule := range rules {
		step.Changes = append(step.Changes, change("source range", rule.String())...)
	}
	p.guards = append(p.guards, step)
	return step
}

// restrict attaches the firewall to a listener of ours that otherwise stays as it is.
func (p *planner) restrict(listener Listener) {
	if p.firewall == "" || p.FirewallOn != annotation.Listener {
		return
	}
	c := comparison{scope: annotation.Listener, protocol: listener.Protocol, wanted: annotation.Settings{}, found: listener.Settings}
	p.attachFirewall(c.wanted, c.found, annotation.Listener)
	changed := c.wanted.With()
	maps.DeleteFunc(changed, func(key annotation.Key, value string) bool { return c.found[key] == value })
	for _, step := range p.settingSteps(Step{Op: UpdateListener, Resource: listener.String(), Listener: listener}, c, changed) {
		p.listenerSteps = append(p.listenerSteps, p.add(step.need(p.ready).need(p.guards...)))
	}
}

func (p *planner) attached(firewall Firewall) bool {
	return slices.Contains(p.instanceSettings().List(annotation.SecurityGroupIDs), firewall.ID) ||
		slices.ContainsFunc(p.observed.Listeners, func(l Listener) bool { return restrictedBy(l.Settings, firewall.ID) })
}

func restrictedBy(settings annotation.Settings, id string) bool {
	return settings.IsOn(annotation.ACLStatus) && slices.Contains(settings.List(annotation.ACLID), id)
}

func (p *planner) ownFirewall(id string) bool {
	return slices.ContainsFunc(p.observed.Firewalls, func(f Firewall) bool { return f.ID == id })
}

// attachFirewall adds to the wanted settings of a resource what attaches our firewall, or detaches one that is no longer wanted.
func (p *planner) attachFirewall(wanted, found annotation.Settings, scope annotation.Scope) {
	if scope != p.FirewallOn || p.desired.KeepFirewall {
		return
	}
	switch {
	case scope == annotation.Instance && p.firewall != "":
		// Any other group could admit more, so only those that the Service names stay.
		wanted[annotation.SecurityGroupIDs] = annotation.Set(append(wanted.List(annotation.SecurityGroupIDs), p.firewall))
	case scope == annotation.Instance:
		if groups := found.List(annotation.SecurityGroupIDs); !wanted.Has(annotation.SecurityGroupIDs) && slices.ContainsFunc(groups, p.ownFirewall) {
			wanted[annotation.SecurityGroupIDs] = annotation.Set(slices.DeleteFunc(groups, p.ownFirewall))
		}
	case p.firewall != "":
		wanted[annotation.ACLStatus], wanted[annotation.ACLType], wanted[annotation.ACLID] = annotation.On, "white", p.firewall
	case !wanted.Has(annotation.ACLStatus) && found.IsOn(annotation.ACLStatus) && p.ownFirewall(found[annotation.ACLID]):
		wanted[annotation.ACLStatus] = annotation.Off
	}
}

func (p *planner) planStaleFirewalls() {
	if p.desired.KeepFirewall {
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
