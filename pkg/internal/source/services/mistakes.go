package services

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// This file decides how much a mistake in an annotation holds up. The parser has every one of them block.

// unreadable reports whether a key seems to be meant, but its name or its value is wrong.
func (b *builder) unreadable(key setting.Key) bool { return b.parsed.Unreadable(key) }

const doesNothingAnyway = "; it would do nothing here in any case"

// weighMistakes needs the listeners, as a value that reaches none does no harm.
func (b *builder) weighMistakes() {
	for _, key := range b.parsed.Misspelt {
		b.FrozenBackends = b.FrozenBackends || choosesBackends(key) && b.hasEffect(key)
	}
	var ofInstance bool
	for _, key := range b.parsed.Invalid {
		switch rule := b.traits.Get(key); {
		case !b.hasEffect(key):
			b.regrade(b.parsed.Field(key), problem.Warns, doesNothingAnyway)
		case choosesBackends(key):
			b.FrozenBackends = true
		case shapesAccess(key):
		default:
			b.regrade(b.parsed.Field(key), problem.Waits, "")
			b.Waiting = append(b.Waiting, key)
			ofStatus := key == annotation.Hostname || key == annotation.ExternalIPType || key == annotation.IPMode
			b.StatusWaits = b.StatusWaits || ofStatus
			ofKind := key == annotation.KindKey || key == annotation.MoveTo
			ofInstance = ofInstance || rule.Scope == setting.Instance || key == annotation.Tags || ofKind || ofStatus
		}
	}
	b.ModeUnknown = b.unreadable(annotation.BackendType)
	for i := range b.Listeners {
		b.weighListener(&b.Listeners[i])
	}
	b.Waiting = b.spreadWaiting(b.Waiting, b.parsed)
	weightsWait := slices.Contains(b.Waiting, annotation.DefaultWeight) || slices.Contains(b.Waiting, annotation.IgnoreWeightUpdate)
	for i := range b.Sets {
		b.Sets[i].KeepWeights = b.Sets[i].KeepWeights || weightsWait
	}

	opens := false
	for _, listener := range b.Listeners {
		opens = opens || !listener.Waits && !listener.Closed
		// Otherwise only the cloud shows whether the port is new, so the planner reports it.
		if len(b.Published) == 0 {
			b.Problems.Append(listener.Lacks...)
		}
	}
	// No balancer is made that would be wrong from the start, or would have no port.
	if len(b.Published) == 0 && (ofInstance || !opens) {
		for i := range b.Problems {
			if b.Problems[i].Effect == problem.Waits {
				b.Problems[i].Effect = problem.Blocks
			}
		}
	}
}

// weighListener works out what waits on a listener and its group, and whether its port may open.
func (b *builder) weighListener(listener *model.WantedListener) {
	port, group := listener.Serves.Number, &b.Sets[listener.Set]
	b.weighOwnValues(listener)
	b.weighOwnAccess(listener)
	ofService := lists.Without(b.Waiting, b.parsed.Own(port).Values.Has)
	if b.parsed.Own(port).Values.Has(setting.CertID) {
		ofService = lists.Missing(ofService, []setting.Key{annotation.TLSSecret})
	}
	listener.Waiting = b.spreadWaiting(lists.Union(listener.Waiting, ofService), b.parsed.For(port))
	group.Waiting = b.spreadWaiting(lists.Union(group.Waiting, listener.Waiting), b.parsed.For(port))

	listener.Served = b.listens(*listener)
	listener.Lacks = b.lackingRestriction(*listener)
	listener.Closed = listener.Closed || b.closed || len(listener.Lacks) > 0
	listener.Waits = slices.ContainsFunc(listener.Waiting, func(key setting.Key) bool { return b.reaches(b.traits.Get(key), *listener) })
}

// regrade gives the parser's problem with a value another effect.
func (b *builder) regrade(field string, effect problem.Effect, remark string) {
	for i := range b.Problems {
		if found := &b.Problems[i]; found.Effect == problem.Blocks && found.Field == field {
			found.Effect = effect
			found.Message += remark
		}
	}
}

// choosesBackends reports whether, without a key, the wrong backends could get traffic.
func choosesBackends(key setting.Key) bool {
	return slices.Contains([]setting.Key{annotation.BackendType, setting.ServerGroupType, annotation.ListenerPortRange,
		annotation.BackendLabel, annotation.BackendIPVersion, annotation.VGroupPort, annotation.Weight}, key)
}

// shapesAccess reports whether a key decides which instance and listeners there are, or who reaches them.
func shapesAccess(key setting.Key) bool {
	return key.IsAccess() || slices.Contains([]setting.Key{
		annotation.ID, annotation.TypeKey, annotation.ForceOverrideListeners, annotation.PreserveOnDelete, annotation.Paused,
		annotation.Reclaim,
		annotation.ProtocolPort, setting.ForwardPort, setting.CACert, setting.CACertID,
		setting.AddressType, setting.IPVersion, setting.IPv6AddressType, setting.SecurityGroupIDs,
	}, key)
}

// hasEffect reports whether a valid value of a key could change anything for this Service.
func (b *builder) hasEffect(key setting.Key) bool {
	rule := b.traits.Get(key)
	if rule == nil {
		return false
	}
	switch key {
	case annotation.GracefulShutdown:
		return false
	case annotation.Reclaim:
		return len(b.Published) == 0
	case annotation.BackendLabel, annotation.RemoveUnscheduled:
		return b.Mode != endpoints.PodMode
	case annotation.DefaultWeight:
		return b.Mode != endpoints.LocalMode
	case annotation.BackendIPVersion:
		return b.policy.IPv6
	case annotation.TLSSecret:
		return b.takesCertificate()
	case setting.CertID:
		return b.takesCertificate() && !b.UsesSecret
	case setting.ForwardPort:
		return b.OwnsListeners && slices.ContainsFunc(b.Listeners, func(l model.WantedListener) bool {
			return l.Port.Protocol == setting.HTTP
		})
	case setting.CACert, setting.ACLStatus:
		return b.OwnsListeners
	}
	if rule.Scope == setting.Listener || rule.Scope == setting.Group {
		return slices.ContainsFunc(b.Listeners, func(l model.WantedListener) bool {
			return !b.parsed.Own(l.Serves.Number).States(key) && b.reaches(rule, l)
		})
	}
	need, idle := b.traits.Unmet(rule, "", b.Values, b.Defaults)
	// An existing instance may meet the need without an annotation.
	exists := rule.Scope == setting.Instance && (len(b.Published) > 0 || b.ReuseID != "")
	if exists && rule.Change == setting.CreateOnlyIgnored {
		return false
	}
	return !idle || need.Strict || b.unreadable(need.Key) || exists && !need.Explicit
}

// reaches reports whether a setting would apply to a listener or to its group.
func (b *builder) reaches(rule *setting.Rule, listener model.WantedListener) bool {
	group, protocol := b.Sets[listener.Set], listener.Port.Protocol
	settings := listener.Settings
	switch {
	case rule == nil || !rule.AppliesTo(protocol):
		return false
	case rule.Scope == setting.Group:
		settings = group.Settings
		if group.SharedID != "" {
			return rule.Key == setting.ServerGroupType
		}
	case rule.Scope != setting.Listener || !b.OwnsListeners || listener.RedirectTo != 0 && !shapesAccess(rule.Key):
		return false
	}
	stated := b.parsed.For(listener.Serves.Number)
	need, idle := b.traits.Unmet(rule, protocol, stated.Values.With(settings), nil)
	return !idle || stated.Unreadable(need.Key)
}

// spreadWaiting adds the settings that make sense only together with one that waits.
func (b *builder) spreadWaiting(waiting []setting.Key, stated *annotation.Parsed) []setting.Key {
	if len(waiting) == 0 {
		return nil
	}
	waits := func(key setting.Key) bool { return slices.Contains(waiting, key) }
	if waits(setting.Scheduler) && !stated.Values.Has(setting.ConnectionDrain) {
		waiting = append(waiting, setting.ConnectionDrain) // Its default follows from the scheduler.
	}
	if waits(annotation.TLSSecret) {
		waiting = append(waiting, setting.CertID)
	}
	check := setting.CheckTarget()
	if b.Mode == endpoints.LocalMode && slices.ContainsFunc(check, waits) {
		waiting = append(waiting, check...)
	}
	rules := slices.Concat(b.traits.All(setting.Instance), b.traits.All(setting.Listener), b.traits.All(setting.Group))
	for count := 0; count != len(waiting); {
		count = len(waiting)
		for _, rule := range rules {
			needs := slices.ContainsFunc(rule.Needs, func(need setting.Need) bool { return waits(need.Key) })
			// A check that nobody has annotated must follow the Service's ports, whatever else waits.
			annotated := slices.ContainsFunc(check, stated.Values.Has) || slices.ContainsFunc(check, stated.Unreadable)
			implied := slices.Contains(check, rule.Key) && !annotated
			if !waits(rule.Key) && !implied && (needs || slices.ContainsFunc(rule.Requires[stated.Values[rule.Key]], waits)) {
				waiting = append(waiting, rule.Key)
			}
		}
	}
	return waiting
}

// lackingRestriction returns a problem if the Service names the means to restrict a port, but does not say whether to use them.
// A port that is open already stays so, as under the official controller.
func (b *builder) lackingRestriction(listener model.WantedListener) problem.List {
	if !b.OwnsListeners || listener.Served {
		return nil
	}
	port := listener.Serves.Number
	stated, own := b.parsed.For(port), b.parsed.Own(port)
	named := func(key setting.Key) bool { return stated.Values.Has(key) || stated.Unreadable(key) }
	lacks := func(key setting.Key, format string, args ...any) problem.List {
		return problem.List{problem.New(problem.Waits, problem.NoEffect, stated.Field(key), format, args...)}
	}
	lacksACL := named(setting.ACLID) && !named(setting.ACLStatus) && len(b.SourceRanges) == 0
	lacksCA := named(setting.CACertID) && !named(setting.CACert) && endsTLS(listener)
	const ofPort = "restricts nothing without %s; the port does not open until that is on or off"
	switch {
	case lacksACL && own.States(setting.ACLID):
		return lacks(setting.ACLID, ofPort, annotation.OfPort(port, setting.ACLStatus))
	case lacksCA && own.States(setting.CACertID):
		return lacks(setting.CACertID, ofPort, annotation.OfPort(port, setting.CACert))
	case own.Values.IsOn(setting.CACert) && !slices.ContainsFunc(b.listenersOf(port), endsTLS):
		return lacks(setting.CACert,
			"restricts nothing, as the port does not end TLS; it does not open until %s names it, or this is off", annotation.ProtocolPort)
	case lacksACL:
		return lacks(setting.ACLID,
			"restricts nothing without %s; no new port opens until that is on or off", annotation.Of(setting.ACLStatus))
	case lacksCA:
		return lacks(setting.CACertID,
			"restricts nothing without %s; no new TLS port opens until that is on or off", annotation.Of(setting.CACert))
	case stated.Values.IsOn(setting.CACert) && !b.endsTLS():
		return lacks(setting.CACert,
			"restricts nothing, as no listener ends TLS; no new port opens until %s names one, or this is off", annotation.ProtocolPort)
	}
	return nil
}
