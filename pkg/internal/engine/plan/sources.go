package plan

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file turns source ranges into the rules of a firewall.

// The priorities of a security group's rules. A lower one wins, and of two equal ones that which drops.
const (
	firstPriority    = 1
	portDropPriority = 2
	lastPriority     = 100
)

// admitted returns the ranges of the instance's address families, and none if everyone is admitted.
func (p *planner) admitted() []netip.Prefix {
	if len(p.desired.SourceRanges) == 0 {
		return nil
	}
	families := p.everyone()
	sources := lists.Only(p.desired.SourceRanges, func(source netip.Prefix) bool { return slices.ContainsFunc(families, source.Overlaps) })
	if len(sources) == 0 {
		// An empty allow list would admit everyone.
		p.report(problem.Blocks, problem.SourceRangesUnmet, problem.SourceRanges,
			"no range is of the balancer's address family; add one that is")
	}
	return sources
}

// everyone has one range for each address family of the instance.
func (p *planner) everyone() []netip.Prefix {
	ipv4, ipv6 := netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	switch p.instanceSettings()[setting.IPVersion] {
	case "ipv6":
		return []netip.Prefix{ipv6}
	case "DualStack":
		return []netip.Prefix{ipv4, ipv6}
	}
	return []netip.Prefix{ipv4}
}

// maxPortRules is the most rules that the security groups of an instance may have together.
const maxPortRules = 1000

// rulesFor returns the rules that admit only some ranges. There are none if no firewall is needed.
func (p *planner) rulesFor(sources []netip.Prefix) ([]model.SourceRule, error) {
	if len(sources) == 0 {
		return nil, nil
	}
	accepts := withSources(model.SourceRule{Accept: true, Priority: firstPriority}, sources)
	// Beside someone's security group, our "accept" could overrule their "drop", and theirs ours.
	// Rules that only drop, at the first priority, do neither.
	onlyDrops := withSources(model.SourceRule{Priority: firstPriority}, p.outside(sources))
	switch {
	case len(onlyDrops) == 0 && (p.reused() || p.traits.FirewallOn == setting.Listener):
		return nil, nil
	case p.traits.FirewallOn == setting.Listener:
		return withSources(model.SourceRule{Accept: true}, sources), nil
	case p.reused():
		return p.rulesBesideOthers(accepts, onlyDrops)
	}
	rules := append(accepts, withSources(model.SourceRule{Priority: lastPriority}, p.everyone())...)
	// A full plan leaves the groups that the owner does not name. A limited one cannot.
	unnamed := func(id string) bool {
		return !slices.Contains(p.desired.Instance.List(setting.SecurityGroupIDs), id)
	}
	if !p.limited() || slices.ContainsFunc(p.observed.Firewalls, p.attached) || !slices.ContainsFunc(p.peoplesGroups(), unnamed) {
		return rules, nil
	}
	extra, err := p.onOwnPorts(onlyDrops)
	return append(rules, extra...), err
}

// rulesBesideOthers returns the rules for a reused instance. They only drop if it has a security group of someone's.
func (p *planner) rulesBesideOthers(accepts, onlyDrops []model.SourceRule) ([]model.SourceRule, error) {
	plain, plainErr := p.onOwnPorts(append(accepts, withSources(model.SourceRule{Priority: portDropPriority}, p.everyone())...))
	hasPlain := func(f model.Firewall) bool { return plainErr == nil && len(model.RulesNotIn(plain, f.Rules)) == 0 }
	peoples := p.peoplesGroups()
	if slices.ContainsFunc(p.observed.Firewalls, hasPlain) {
		// A failed read is no reason to rewrite rules that are in force.
		peoples = lists.Without(peoples, p.mayBeNeighboursFirewall)
	}
	if len(peoples) > 0 {
		return p.onOwnPorts(onlyDrops)
	}
	// Rules that only drop are right in every case, so they stay when the other group goes, for as long as they fit.
	if rules, err := p.onOwnPorts(onlyDrops); err == nil && slices.ContainsFunc(p.observed.Firewalls, dropsOnly) {
		return rules, nil
	}
	return plain, plainErr
}

func dropsOnly(firewall model.Firewall) bool {
	ours := lists.Without(firewall.Rules, func(r model.SourceRule) bool { return r.Foreign })
	return !firewall.Inherited && slices.ContainsFunc(ours, func(r model.SourceRule) bool {
		return !r.Accept && r.Priority == firstPriority
	})
}

// onOwnPorts repeats rules for the ports of this owner alone.
func (p *planner) onOwnPorts(rules []model.SourceRule) ([]model.SourceRule, error) {
	ports := p.ownPorts()
	if count := len(ports) * len(rules); count > maxPortRules {
		return nil, problem.At(problem.Fails, problem.LimitExceeded, problem.SourceRanges,
			"would take %d security group rules, %d for each of %d runs of ports, and an instance has room for %d; "+
				"use fewer and wider ranges, adjacent ports, or an instance without other security groups", count, len(rules),
			len(ports), maxPortRules)
	}
	var all []model.SourceRule
	for _, port := range ports {
		for _, rule := range rules {
			rule.Ports = port
			all = append(all, rule)
		}
	}
	return all, nil
}

func withSources(rule model.SourceRule, sources []netip.Prefix) []model.SourceRule {
	rules := make([]model.SourceRule, len(sources))
	for i, source := range sources {
		rule.Source = source
		rules[i] = rule
	}
	return rules
}

// outside returns the fewest ranges that cover every client who is in none of the sources.
func (p *planner) outside(sources []netip.Prefix) []netip.Prefix {
	var rest []netip.Prefix
	for _, family := range p.everyone() {
		rest = append(rest, subtract(family, sources)...)
	}
	return rest
}

func subtract(whole netip.Prefix, parts []netip.Prefix) []netip.Prefix {
	parts = lists.Without(parts, func(part netip.Prefix) bool { return !part.Overlaps(whole) })
	if len(parts) == 0 {
		return []netip.Prefix{whole}
	}
	if slices.ContainsFunc(parts, func(part netip.Prefix) bool { return covers(part, whole) }) {
		return nil
	}
	bits := whole.Bits()
	bytes := whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	middle, _ := netip.AddrFromSlice(bytes) // It has the length of an address.
	return append(subtract(netip.PrefixFrom(whole.Addr(), bits+1), parts), subtract(netip.PrefixFrom(middle, bits+1), parts)...)
}

func covers(outer, inner netip.Prefix) bool {
	return outer.Bits() <= inner.Bits() && outer.Overlaps(inner)
}

// ownPorts lists the ports of a reused instance on which the owner is reached or will be, with neighbouring ones joined.
func (p *planner) ownPorts() []model.Port {
	others := p.othersListeners()
	var ports []model.Port
	for _, wanted := range p.desired.Listeners {
		if !slices.ContainsFunc(others, func(l model.Listener) bool { return l.Overlaps(wanted.Port) }) {
			ports = append(ports, wanted.Port.Transport())
		}
	}
	for _, listener := range p.observed.Listeners {
		unwanted := !p.skipped(listener.Port) && !p.desired.Wants(listener.Port)
		closes := p.desired.OwnsListeners && p.mine(listener.Description) && unwanted && p.mayClose(listener)
		if !closes && (p.mine(listener.Description) || p.leadsToUs(listener)) {
			ports = append(ports, listener.Transport())
		}
	}
	slices.SortFunc(ports, func(a, b model.Port) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Number, b.Number))
	})
	var joined []model.Port
	for _, port := range ports {
		last := len(joined) - 1
		if last < 0 || joined[last].Protocol != port.Protocol || max(joined[last].Number, joined[last].End)+1 < port.Number {
			joined = append(joined, port)
		} else if end := max(joined[last].End, port.Number, port.End); end > joined[last].Number {
			joined[last].End = end
		}
	}
	return joined
}

// widens reports whether a rule lets in a client that the present ones keep out.
func (p *planner) widens(present []model.SourceRule, rule model.SourceRule) bool {
	concerns := func(r model.SourceRule) bool {
		return r.Source.Overlaps(rule.Source) && (r.Ports == model.Port{} || rule.Ports == model.Port{} || r.Ports.Overlaps(rule.Ports))
	}
	restricted := slices.ContainsFunc(present, func(r model.SourceRule) bool {
		return p.traits.FirewallOn == setting.Listener || !r.Accept && concerns(r)
	})
	admitted := slices.ContainsFunc(present, func(r model.SourceRule) bool {
		return r.Accept && concerns(r) && covers(r.Source, rule.Source)
	})
	return rule.Accept && restricted && !admitted
}

// onPresentPorts moves our rules to the ports that the owner has now.
func (p *planner) onPresentPorts(rules []model.SourceRule) []model.SourceRule {
	ports := p.ownPorts()
	var moved []model.SourceRule
	for _, rule := range rules {
		if rule.Foreign || rule.Ports == (model.Port{}) {
			moved = append(moved, rule)
			continue
		}
		for _, port := range lists.Without(ports, func(port model.Port) bool { return !port.Overlaps(rule.Ports) }) {
			moved = append(moved, model.SourceRule{Source: rule.Source, Accept: rule.Accept, Priority: rule.Priority, Ports: port})
		}
	}
	return moved
}

// narrower returns the rules nearest to the wanted ones that admit no new client and undo nobody's additions.
// If no client would be left, it returns the wanted ones, as those who were struck off must not stay.
func (p *planner) narrower(present, wanted []model.SourceRule) []model.SourceRule {
	rules := lists.Without(wanted, func(r model.SourceRule) bool { return p.widens(present, r) })
	for _, rule := range p.onPresentPorts(present) {
		stillWanted := slices.ContainsFunc(wanted, func(w model.SourceRule) bool { return w.Accept && covers(w.Source, rule.Source) })
		if (!rule.Accept || rule.Foreign || stillWanted) && !slices.ContainsFunc(rules, rule.SameAs) {
			rules = append(rules, rule)
		}
	}
	accepts := func(r model.SourceRule) bool { return r.Accept && !r.Foreign }
	if slices.ContainsFunc(wanted, accepts) && !slices.ContainsFunc(rules, accepts) {
		return append(rules, lists.Without(wanted, func(r model.SourceRule) bool { return !r.Accept })...)
	}
	return rules
}
