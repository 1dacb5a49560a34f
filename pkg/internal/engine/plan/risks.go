package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// A read can be behind the cloud. This file tells which steps would then do harm.

// LiftsRestriction reports whether a step takes away what may be all that restricts a port, if the read is behind.
func (p *Plan) LiftsRestriction(step *Step) bool {
	if p.traits.FirewallOn == setting.Listener {
		// Such a port keeps its own attachment, and the cloud deletes no list that is attached.
		// But the entry that is meant to stay may be gone already, and an empty list admits everyone.
		return step.Is(op.VerbRemoveSources)
	}
	switch o := step.Op.(type) {
	case *op.DeleteFirewall:
		return true
	case *op.WriteSources:
		return o.Remove && slices.ContainsFunc(o.Rules, func(rule model.SourceRule) bool { return !rule.Accept })
	case *op.UpdateInstance:
		const key = setting.SecurityGroupIDs
		detached := func(f model.Firewall) bool { return !slices.Contains(o.Settings.List(key), f.ID) }
		return o.Settings.Has(key) && slices.ContainsFunc(p.observed.Firewalls, detached)
	}
	return false
}

// StakesPort reports whether a step can darken or expose a port, if the read misses
// that the previous leader has emptied a group, led a port to one, or revoked a rule.
func (p *Plan) StakesPort(step *Step) bool {
	// The port of a displaced listener may be closed already. It was in use until then, so it has its rules.
	port := step.Listener().Port
	displaced := slices.ContainsFunc(p.desired.History.Displaced, func(old model.Listener) bool { return old.Overlaps(port) })
	switch o := step.Op.(type) {
	case *op.WriteMembers:
		return step.Abandons && !step.Shared
	case *op.UpdateListener:
		// An update may carry the group, whatever else it changes.
		return !p.makes(o.Listener.ID) && !p.movesCheck(o)
	case *op.DeleteListener:
		return step.MakesWay() && !displaced
	case *op.CreateListener:
		return p.traits.FirewallOn == setting.Instance && len(p.observed.Firewalls) > 0 && !displaced
	}
	return false
}

// movesCheck reports whether an update gives a listener's present backends another health check.
// That cannot wait, as they may all fail the old one.
func (p *Plan) movesCheck(update *op.UpdateListener) bool {
	present := p.observed.Listener(update.Listener.Port)
	keepsGroup := present != nil && present.GroupID == update.Listener.GroupID
	return keepsGroup && (update.Settings.Has(setting.HealthCheckPort) || update.Settings.Has(setting.HealthCheckType))
}
