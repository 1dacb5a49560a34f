package plan

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Writes is how much of a plan may be carried out.
type Writes int

// The amounts, least first.
const (
	Nothing Writes = iota
	// Members are those of existing groups.
	Members
	// Essential writes are members, and what the permit's Essentials name.
	Essential
	Everything
)

// Permit says what a sync may write, and why the cloud may differ from what is asked.
type Permit struct {
	Writes     Writes
	Essentials Essentials
	// Audit is set if the configuration was applied before, so that a difference is drift.
	Audit bool
	// KeepsDrift leaves members as they are where someone has changed them from outside.
	KeepsDrift bool
}

// Under returns the part of a plan that a permit allows. membersDrifted says that pods and nodes
// are as they were at the last sync, so that any difference in the members has come from outside.
func (full *Plan) Under(permit Permit, membersDrifted bool) *Plan {
	allowed := full
	switch {
	case permit.Writes == Nothing:
		return full.Only(func(*Step) bool { return false })
	case permit.Writes == Everything:
		return full
	case permit.Writes == Essential && permit.Essentials != Essentials{} && full.Admitted:
		allowed = full.limitedTo(permit.Essentials)
	default:
		allowed = full.MembersOnly()
	}
	if !permit.KeepsDrift || !membersDrifted {
		return allowed
	}
	return allowed.Without(func(s *Step) bool { return s.Verb().OnMembers() && full.observed.Group(s.Lane()) != nil })
}

// Essentials are the changes that go through while the rest of a balancer must stay as it is: because the
// owner has a mistake that blocks, or because drift is only reported. Members always follow pods and nodes.
type Essentials struct {
	// Access lets a restriction take effect, but never lifts one.
	Access bool
	// Certificate replaces one that we uploaded with the Secret's present one.
	Certificate bool
	// Check moves a health check to where the backends now answer it.
	Check bool
	// NodeCheck takes a health check off kube-proxy, where the PROXY header may fail it.
	NodeCheck bool
	// Awaited opens the ports that could not be had when they were asked for.
	Awaited bool
	// Tags sets those of the operator.
	Tags bool

	// edited is set if the differences come from the user. Ports then follow their node ports, and dropped ones close.
	edited bool
}

func despiteMistakes() Essentials {
	return Essentials{Access: true, Certificate: true, Check: true, Tags: true, edited: true}
}

// limitedTo returns a plan that reports the same, and whose steps are only the essential ones.
func (full *Plan) limitedTo(only Essentials) *Plan {
	desired := full.desired
	// An owner that has never got to use an instance has nothing there to keep in order.
	instance := full.observed.Instance
	if instance == nil || instance.Provisioning || len(desired.Published) == 0 && desired.History.InstanceID != instance.ID {
		only = Essentials{}
	}
	p := newPlanner(full.input)
	p.only = &only
	p.closed = full.closed
	if only.Access {
		p.planFirewall()
		p.planInstance()
	}
	if only.Tags {
		p.planOperatorsTags()
	}
	if only.Certificate {
		p.planUploads()
	}
	p.planGroups()
	if desired.OwnsListeners && only != (Essentials{Tags: only.Tags}) {
		p.planListeners()
	}
	p.restrictFirstMembers()
	p.widenAfterClosing()
	p.planStaleGroups()
	if only.Certificate && desired.HasKeyPair() {
		p.planStaleCertificates()
	}

	isUnmetRanges := func(found problem.Problem) bool { return found.Reason == problem.SourceRangesUnmet }
	limited := *full
	limited.Steps = p.plan.finish().Steps
	limited.GroupIDs = p.plan.GroupIDs
	limited.Problems = slices.Clone(full.Problems)
	limited.Problems.Append(lists.Only(p.plan.Problems, isUnmetRanges)...)
	return &limited
}

// limited reports whether only essentials are planned.
func (p *planner) limited() bool { return p.only != nil }

// reroutes reports whether listeners may be pointed at other groups, or closed.
func (p *planner) reroutes() bool { return p.only == nil || p.only.edited }

// opens reports whether a listener may be created.
func (p *planner) opens(wanted model.WantedListener) bool {
	// A port that has served comes back with defaults in place of the settings that wait.
	waits := wanted.Waits && (!wanted.Served || p.observed.ListensOn(wanted.Port))
	return !waits && !wanted.Closed && !p.closed && (p.only == nil || p.only.Awaited && wanted.Awaited)
}

// essential reports whether a limited plan may give a setting of an existing resource a new value.
func (p *planner) essential(c comparison, key setting.Key, value string) bool {
	only := p.only
	switch key {
	case setting.HealthCheckType, setting.HealthCheckPort, setting.HealthCheckURI:
		return only.Check || only.NodeCheck && mendsNodeCheck(c, key)
	case setting.CertID:
		renewed := p.observed.Certificate(c.found[key]) != nil
		return only.Certificate && (only.edited || renewed && p.secrets.isDefault(value))
	case setting.DomainExtensions, setting.AdditionalCertIDs:
		return only.edited && value != ""
	case setting.ACLStatus, setting.ACLID, setting.ACLType:
		return only.Access && getsAccessList(c) && (only.edited || c.wanted[setting.ACLID] == p.firewall)
	case setting.CACert, setting.CACertID:
		return only.edited && getsClientCheck(c)
	case setting.SecurityGroupIDs:
		return only.Access // attachToInstance leaves no group.
	case setting.AddressType, setting.IPv6AddressType:
		return (only.edited || only.Awaited) && strings.EqualFold(value, "intranet")
	}
	return false
}

// mayClose reports whether a listener of ours that is not wanted may be deleted.
func (p *planner) mayClose(listener model.Listener) bool {
	return !p.limited() || p.reroutes() && p.dropped(listener)
}

// dropped reports whether the owner certainly no longer has a listener's port, even if its settings cannot be read.
func (p *planner) dropped(listener model.Listener) bool {
	if p.desired.ExactListeners {
		return p.wantedOn(listener.Port) == nil
	}
	redirectedTo := slices.ContainsFunc(p.observed.Listeners, func(other model.Listener) bool {
		return other.RedirectTo == listener.Number && slices.Contains(p.desired.Ports, other.Number)
	})
	return listener.End == 0 && !redirectedTo && !slices.Contains(p.desired.Ports, listener.Number)
}
