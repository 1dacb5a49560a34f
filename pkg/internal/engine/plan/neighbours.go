package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file keeps an owner from harming the others on its instance. It never exposes their listeners or takes
// away a protection that it did not set, unless all of them ask the same. In any other conflict the older owner wins.

func (p *planner) neighbours() []model.Neighbour {
	if !p.reused() || p.desired.Neighbours == nil {
		return nil
	}
	return p.desired.Neighbours()
}

func asks(n model.Neighbour, key setting.Key) (string, bool) {
	settings, _ := n.Asks()
	value, asked := settings[key]
	return value, asked
}

// neighbourOn finds the owner that a listener belongs to.
func (p *planner) neighbourOn(listener model.Listener) (model.Neighbour, bool) {
	neighbours := p.neighbours()
	i := slices.IndexFunc(neighbours, func(n model.Neighbour) bool { return n.Owns(listener.Description) })
	if i < 0 {
		return model.Neighbour{}, false
	}
	return neighbours[i], true
}

// abandoned reports whether a listener was left by an owner of this cluster that no longer uses the instance.
func (p *planner) abandoned(listener model.Listener) bool {
	d := p.desired
	owner, named := p.owner().Naming.Parse(listener.Description)
	if !named || owner.ClusterID != d.Owner.ClusterID || p.mine(listener.Description) || d.Sees == nil || !d.Sees(owner.Namespace) {
		return false
	}
	_, used := p.neighbourOn(listener)
	return p.reused() && !used
}

// leadsToUs reports whether a listener forwards to a group of the owner's own.
func (p *planner) leadsToUs(listener model.Listener) bool {
	group := p.observed.Group(listener.GroupID)
	return group != nil && p.owner().OwnsGroup(*group)
}

// othersListeners lists the listeners that neither serve this owner nor are taken over by it.
func (p *planner) othersListeners() []model.Listener {
	return lists.Without(p.observed.Listeners, func(l model.Listener) bool {
		if p.mine(l.Description) || p.leadsToUs(l) {
			return true
		}
		_, named := p.owner().Naming.Parse(l.Description)
		samePort := slices.ContainsFunc(p.desired.Listeners, func(w model.WantedListener) bool { return w.Port == l.Port })
		return p.desired.OwnsListeners && (samePort && (!named || !p.reused()) || p.desired.Wants(l.Port) && p.abandoned(l))
	})
}

// dissenter names a listener or an owner that does not ask for the same value of a setting.
// An owner counts before it has a listener, as it may be creating one at this moment.
func (p *planner) dissenter(key setting.Key, value string) (string, bool) {
	for _, neighbour := range p.neighbours() {
		if theirs, asked := asks(neighbour, key); !asked || theirs != value {
			return "the " + neighbour.String(), true
		}
	}
	return p.stranger()
}

// stranger names a listener that belongs to no owner of this cluster.
func (p *planner) stranger() (string, bool) {
	for _, listener := range p.othersListeners() {
		if _, known := p.neighbourOn(listener); !known {
			return "the listener " + listener.String() + p.worded(", which is not this {owner}'s"), true
		}
	}
	return "", false
}

// elder finds an older owner that asks for another value of a setting.
func (p *planner) elder(key setting.Key, value string) (model.Neighbour, bool) {
	for _, neighbour := range p.neighbours() {
		if !neighbour.Older {
			continue
		}
		if theirs, asked := asks(neighbour, key); asked && theirs != value {
			return neighbour, true
		}
	}
	return model.Neighbour{}, false
}

// protects reports whether a value of a setting protects the instance against people's mistakes.
func protects(key setting.Key, value string) bool {
	return key == setting.DeleteProtection && value == setting.On || key == setting.ModificationProtection && value == "ConsoleProtection"
}

// spareNeighbours takes out of the changes to an instance those that are not this owner's to make.
func (p *planner) spareNeighbours(c comparison, changed setting.Settings) {
	for _, key := range changed.Keys() {
		value, present := changed[key], c.found[key]
		if key == setting.SecurityGroupIDs {
			continue
		}
		isAddress := key == setting.AddressType || key == setting.IPv6AddressType
		hides := isAddress && strings.EqualFold(value, "intranet")
		unprotects := p.reused() && protects(key, present) && p.desired.History.Protections[key] != present
		refuse := func(format string, args ...any) {
			effect := problem.Warns
			if hides {
				// The owner's ports would be public.
				effect, p.closed = p.mistake(), true
			} else if isAddress {
				effect = problem.Waits
			}
			p.report(effect, problem.SettingConflict, problem.Setting(key), "stays %s, as "+format,
				append([]any{setting.Show(present)}, args...)...)
			delete(changed, key)
			delete(c.wanted, key)
		}
		elder, overruled := p.elder(key, value)
		other, opposed := p.dissenter(key, value)
		switch {
		case overruled:
			theirs, _ := asks(elder, key)
			refuse("the %s is older and asks for %s; make the two agree", elder, setting.Show(theirs))
		case hides:
			if served, found := p.elderServing(key, value); found {
				refuse("the %s is older and would lose its public address; make the two agree, or use another instance", served)
			} else if stranger, found := p.stranger(); found && p.reused() {
				refuse("the change would take the public address from %s; change the instance yourself if that is meant", stranger)
			}
		case opposed && (isAddress || unprotects):
			refuse("the change would also affect %s; change the instance yourself if that is meant", other)
		}
	}
}

// elderServing finds an older owner that has a listener, and does not ask for a value.
func (p *planner) elderServing(key setting.Key, value string) (model.Neighbour, bool) {
	for _, listener := range p.othersListeners() {
		if neighbour, known := p.neighbourOn(listener); known && neighbour.Older {
			if theirs, _ := asks(neighbour, key); theirs != value {
				return neighbour, true
			}
		}
	}
	return model.Neighbour{}, false
}

// neighboursFirewall reports whether a security group enforces another owner's source ranges on that owner's ports.
func (p *planner) neighboursFirewall(id string) bool {
	if !p.reused() {
		return false
	}
	owner := p.observed.Instance.FirewallOwners[id]
	return owner != "" && slices.ContainsFunc(p.neighbours(), func(n model.Neighbour) bool { return n.DefaultName == owner })
}

// mayBeNeighboursFirewall reports whether no owner accounts for a security group, and the read that would tell has failed.
func (p *planner) mayBeNeighboursFirewall(id string) bool {
	return p.observed.FirewallOwnersErr != nil && len(p.neighbours()) > 0 && !p.accountsFor(id) && !p.neighbourNames(id)
}

// peoplesGroups lists the security groups that an instance has or is asked to join, apart from the owners' firewalls.
func (p *planner) peoplesGroups() []string {
	groups := lists.Union(p.instanceSettings().List(setting.SecurityGroupIDs), p.desired.Instance.List(setting.SecurityGroupIDs))
	for _, neighbour := range p.neighbours() {
		theirs, _ := asks(neighbour, setting.SecurityGroupIDs)
		groups = append(groups, setting.Items(theirs)...)
	}
	return lists.Without(groups, func(id string) bool { return p.ownFirewall(id) || p.neighboursFirewall(id) })
}

// shareSecurityGroups returns the groups that a reused instance is to have, given those that the owner names and those that are attached.
func (p *planner) shareSecurityGroups(asked, attached []string) []string {
	const key = setting.SecurityGroupIDs
	firewalls := lists.Without(attached, func(id string) bool { return !p.neighboursFirewall(id) })
	present := lists.Without(attached, p.neighboursFirewall)
	value := setting.Set(asked)
	if value == setting.Set(present) {
		return attached
	}
	groups, why := asked, ""
	elder, overruled := p.elder(key, value)
	other, opposed := p.dissenter(key, value)
	switch {
	case overruled:
		groups = present
		why = "the " + elder.String() + " is older and asks for others; make the two agree"
	case opposed:
		// Only what this owner joined, and no other asks for, may go.
		joined := p.desired.History.Protections.List(key)
		groups = lists.Without(present, func(id string) bool {
			return slices.Contains(joined, id) && !slices.Contains(asked, id) && !p.neighbourNames(id)
		})
		// Beside a group that others rely on, one more could admit what that keeps out.
		reliedOn := slices.ContainsFunc(groups, func(id string) bool {
			return !slices.Contains(joined, id) || p.neighbourNames(id) && !slices.Contains(asked, id)
		})
		if !reliedOn && len(firewalls) == 0 {
			groups = lists.Union(groups, asked)
		} else if len(asked) > 0 && !slices.ContainsFunc(asked, func(id string) bool { return slices.Contains(groups, id) }) {
			groups = present
		}
		why = "the change could expose " + other + "; change the instance yourself if that is meant"
	}
	if setting.Set(groups) != value {
		effect := problem.Warns
		if slices.ContainsFunc(asked, func(id string) bool { return !slices.Contains(groups, id) }) {
			// The owner's ports would lack their restriction.
			effect, p.closed = p.mistake(), true
		}
		p.report(effect, problem.SettingConflict, problem.Setting(key),
			"the instance has the groups %s, as %s", setting.Show(setting.Set(groups)), why)
	}
	return lists.Union(groups, firewalls)
}

func (p *planner) neighbourNames(securityGroup string) bool {
	return slices.ContainsFunc(p.neighbours(), func(n model.Neighbour) bool {
		theirs, _ := asks(n, setting.SecurityGroupIDs)
		return slices.Contains(setting.Items(theirs), securityGroup)
	})
}

// yieldTags leaves a tag as it is if an older owner gives it another value.
func (p *planner) yieldTags(wanted, found map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(p.desired.Tags)) {
		if present, tagged := found[key]; tagged && present == wanted[key] {
			continue
		}
		for _, neighbour := range p.neighbours() {
			_, tags := neighbour.Asks()
			if theirs, asked := tags[key]; asked && neighbour.Older && theirs != p.desired.Tags[key] {
				p.report(problem.Warns, problem.SettingConflict, problem.Tags,
					"the tag %s is %s, as the %s is older and asks for that; make the two agree", key, setting.Show(theirs), neighbour)
				delete(wanted, key)
				break
			}
		}
	}
}

// neighbourTags reports whether another owner asks for a tag.
func (p *planner) neighbourTags(key string) bool {
	return slices.ContainsFunc(p.neighbours(), func(n model.Neighbour) bool {
		_, tags := n.Asks()
		_, asked := tags[key]
		return asked
	})
}
