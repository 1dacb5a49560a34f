package plan

import (
	"cmp"
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file puts a firewall in force: on the instance or on each listener, as the kind of balancer demands.

func (p *planner) attached(firewall model.Firewall) bool {
	return slices.Contains(p.instanceSettings().List(setting.SecurityGroupIDs), firewall.ID) ||
		slices.ContainsFunc(p.observed.Listeners, func(l model.Listener) bool { return restrictedBy(l.Settings, firewall.ID) })
}

func restrictedBy(settings setting.Settings, id string) bool {
	return settings.IsOn(setting.ACLStatus) && slices.Contains(settings.List(setting.ACLID), id)
}

func (p *planner) ownFirewall(id string) bool {
	return p.observed.Firewall(id) != nil
}

// accountsFor reports whether a security group is the owner's firewall, or one that it names or has named.
func (p *planner) accountsFor(id string) bool {
	const key = setting.SecurityGroupIDs
	named := slices.Concat(p.desired.Instance.List(key), p.desired.History.Protections.List(key))
	return p.ownFirewall(id) || slices.Contains(named, id)
}

// unreadFirewalls returns those of some security groups that must stay, as a read has failed that might show them to be firewalls.
func (p *planner) unreadFirewalls(leaving []string) []string {
	mayBeOwn := func(id string) bool { return p.observed.FirewallErr != nil && p.keepsFirewall() && !p.accountsFor(id) }
	unread := lists.Only(leaving, func(id string) bool { return mayBeOwn(id) || p.mayBeNeighboursFirewall(id) })
	if len(unread) > 0 {
		p.fail(problem.Setting(setting.SecurityGroupIDs), cmp.Or(p.observed.FirewallErr, p.observed.FirewallOwnersErr))
	}
	return unread
}

// attachToInstance sets the wanted security groups: those that the owner names or must leave alone, and its firewall.
func (p *planner) attachToInstance(wanted, found setting.Settings) {
	if p.traits.FirewallOn != setting.Instance {
		return
	}
	const key = setting.SecurityGroupIDs
	attached := found.List(key)
	groups := lists.Without(attached, p.ownFirewall)
	switch {
	case p.limited() && (!p.only.edited && !p.only.Awaited || len(groups) > 0):
		// Leaving a group can let more clients in, and so can joining a second.
		p.closed = p.closed || slices.ContainsFunc(wanted.List(key), func(id string) bool { return !slices.Contains(groups, id) })
	case wanted.Has(key) && p.reused():
		groups = p.shareSecurityGroups(wanted.List(key), groups)
	case wanted.Has(key) || p.firewall != "" && !p.reused():
		// Any other group could admit more than the firewall, so only those that the owner names stay.
		groups = wanted.List(key)
	}
	if p.firewall != "" {
		groups = append(groups, p.firewall)
	} else if p.keepsFirewall() {
		groups = append(groups, lists.Without(attached, func(id string) bool { return !p.ownFirewall(id) })...)
	}
	groups = append(groups, p.unreadFirewalls(lists.Missing(attached, groups))...)
	if wanted.Has(key) || setting.Set(groups) != setting.Set(attached) {
		wanted[key] = setting.Set(groups)
	}
}

// attachToListener adds to the wanted settings of a listener what attaches our firewall, or detaches one that is no longer wanted.
func (p *planner) attachToListener(port model.Port, wanted, found setting.Settings) {
	attached := found.IsOn(setting.ACLStatus) && p.ownFirewall(found[setting.ACLID])
	switch {
	case p.traits.FirewallOn != setting.Listener:
	case p.firewall != "":
		maps.Copy(wanted, setting.Settings{setting.ACLStatus: setting.On, setting.ACLType: "white", setting.ACLID: p.firewall})
		if p.limited() && !attached && found.IsOn(setting.ACLStatus) && p.observed.FirewallErr == nil {
			p.plan.Problems.Add(problem.Fails, problem.SourceRangesUnmet, "port "+port.String(),
				"keeps its access list %s, which may shut out clients that the source ranges admit; "+
					"take it off the listener to have the ranges enforced", found[setting.ACLID])
		}
	case attached && p.keepsFirewall():
		maps.Copy(wanted, found.Access())
	case attached && !wanted.Has(setting.ACLStatus):
		wanted[setting.ACLStatus] = setting.Off
	}
}
