package services

import (
	"cmp"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file compares each listener of a move's old balancer with the one that is to take its place.

// succeeding is such a pair. The new one is as the Service asks for it, unless it is the user's.
type succeeding struct {
	old, next model.Listener
	// port is the Service's.
	port int32
}

func (s succeeding) field() string { return "listener " + s.old.String() }

func (o *obstacles) checkPorts() {
	_, typed := o.New.Governed.Annotations[annotation.Of(annotation.ProtocolPort)]
	if typed && o.Old.Values.Has(annotation.ProtocolPort) && !o.New.Values.Has(annotation.ProtocolPort) &&
		!o.New.reading.States(annotation.ProtocolPort, 0) {
		// Nothing is known of the new listeners then.
		o.refuse(annotation.Of(annotation.ProtocolPort), "names protocols that only the %s has; state those of the %s in %s",
			o.Old.Kind, o.New.Kind, o.own(annotation.ProtocolPort))
		return
	}
	for _, old := range o.Old.Listeners {
		i := slices.IndexFunc(o.New.Listeners, func(l model.WantedListener) bool { return l.Serves == old.Serves })
		if i < 0 {
			o.refuse("port "+old.Serves.String(), "the %s would not serve it", o.New.Kind)
			continue
		}
		next := o.New.Listeners[i]
		for _, front := range o.Fronts(old) {
			o.checkDormant(old, front, next)
			for _, successor := range o.successors(next) {
				pair := succeeding{front, successor, old.Serves.Number}
				o.checkProtocol(pair)
				o.checkAccess(pair)
				o.checkTLS(pair)
			}
		}
	}
}

// Fronts lists the listeners through which the old balancer serves a port. One that is missing counts as the Service asks for it.
func (s Succession) Fronts(wanted model.WantedListener) []model.Listener {
	if fronts := frontsOf(s.Old, s.Observed, wanted); len(fronts) > 0 {
		return fronts
	}
	return []model.Listener{asAsked(wanted)}
}

// successors is Fronts for the new balancer. The user's listeners can be made only once our groups exist, so there may be none yet.
func (o *obstacles) successors(wanted model.WantedListener) []model.Listener {
	switch {
	case o.New.OwnsListeners:
		return []model.Listener{asAsked(wanted)}
	case o.Reused == nil:
		return nil
	}
	return frontsOf(o.New, o.Reused, wanted)
}

func asAsked(wanted model.WantedListener) model.Listener {
	return model.Listener{Port: wanted.Port, RedirectTo: wanted.RedirectTo, Settings: wanted.Settings}
}

func frontsOf(s *State, observed *model.Observed, wanted model.WantedListener) []model.Listener {
	set := s.Sets[wanted.Set]
	return lists.Only(observed.Listeners, func(l model.Listener) bool {
		if s.OwnsListeners {
			return l.Overlaps(wanted.Port)
		}
		group := observed.Group(l.GroupID)
		leadsToUs := group != nil && (group.ID == set.SharedID || set.SharedID == "" && s.Owner.OwnsGroup(*group))
		// A user's listener on another of the Service's ports is compared with that port.
		return leadsToUs && (l.Overlaps(wanted.Port) || !s.Wants(l.Port))
	})
}

func (o *obstacles) checkProtocol(pair succeeding) {
	old, next, field := pair.old, pair.next, pair.field()
	names := func(entry annotation.PortValue) bool { return entry.Port == pair.port }
	stated := o.New.reading.States(annotation.ProtocolPort, 0) &&
		slices.ContainsFunc(annotation.PerPort(o.New.Values, annotation.ProtocolPort), names)
	// Whoever has made the new listener by hand has chosen its port and protocol.
	byHand := !o.New.OwnsListeners
	switch {
	case old.Protocol.Transport() != next.Protocol.Transport() || old.End != next.End:
		o.refuse(field, "would become %s", next.Port)
	case old.Number != next.Number && !byHand:
		o.refuse(field, "leads to the Service's backends, and the %s would listen on %s; list its port in the Service first",
			o.New.Kind, next.Port)
	case old.Number != next.Number:
		return
	case old.RedirectTo != 0:
		o.refuse(field, "redirects to HTTPS, and the %s would pass plain requests on; let the backends redirect, and remove %s first",
			o.New.Kind, setting.ForwardPort)
	case old.Protocol.EndsTLS() && !next.Protocol.EndsTLS() && byHand:
		o.refuse(field, "ends TLS, and your listener on the %s does not", o.New.Kind)
	case old.Protocol.EndsTLS() && !next.Protocol.EndsTLS():
		o.refuse(field, "ends TLS, and the %s would not; set %s to %s:%d", o.New.Kind, o.own(annotation.ProtocolPort),
			strings.ToLower(string(o.product.TLSProtocol)), old.Number)
	case !old.Protocol.EndsTLS() && next.Protocol.EndsTLS():
		o.refuse(field, "would become %s, which its clients do not speak", next.Protocol)
	case old.Protocol != next.Protocol && !stated && !byHand:
		o.refuse(field, "would become %s; if the backends can take that, add %s:%d to %s", next.Protocol,
			strings.ToLower(string(next.Protocol)), pair.port, o.own(annotation.ProtocolPort))
	}
	if old.Settings.IsOn(setting.ProxyProtocol) != next.Settings.IsOn(setting.ProxyProtocol) {
		o.refuse(field, "has the PROXY protocol %s, and the backends would get something else from the %s; set %s to the same",
			cmp.Or(old.Settings[setting.ProxyProtocol], setting.Off), o.New.Kind, o.own(setting.ProxyProtocol))
	}
}

// Guards lists the access control lists or security groups of an old listener, apart from those for source ranges.
func (s Succession) Guards(old model.Listener) []string {
	var guards []string
	if old.Settings.IsOn(setting.ACLStatus) {
		guards = old.Settings.List(setting.ACLID)
	}
	if instance := s.Observed.Instance; instance != nil {
		// On a shared instance, the group for a neighbour's source ranges concerns only the neighbour's ports.
		isUsers := func(id string) bool { return instance.FirewallOwners[id] == "" }
		guards = append(guards, lists.Only(instance.Settings.List(setting.SecurityGroupIDs), isUsers)...)
	} else {
		guards = append(guards, s.Old.Values.List(setting.SecurityGroupIDs)...)
	}
	return lists.Without(guards, func(id string) bool { return s.Observed.Firewall(id) != nil })
}

// checkAccess asks for a restriction of the new kind. Whether that admits the same clients is for the user to see to.
func (o *obstacles) checkAccess(pair succeeding) {
	guards := o.Guards(pair.old)
	if len(guards) == 0 || o.New.Instance[setting.SecurityGroupIDs] != "" || pair.next.Settings.IsOn(setting.ACLStatus) {
		return
	}
	var remedy string
	switch {
	case o.New.Kind == alibaba.NLB:
		remedy = "name a security group with the same rules in " + o.own(setting.SecurityGroupIDs)
	case !o.New.OwnsListeners:
		remedy = "give your listener on the CLB a list with the same entries"
	case len(o.Old.SourceRanges) > 0:
		remedy = "a CLB cannot have a list beside source ranges, so first restrict the NLB by only one of the two"
	default:
		remedy = "name a list with the same entries in " + o.own(setting.ACLID) + ", with acl-status and acl-type beside it"
	}
	o.refuse("", "%s restricts access to the %s, and does not carry over; %s", lists.Some(guards), o.Old.Kind, remedy)
}

func demandsCertificate(listener model.Listener) bool {
	return listener.ChecksClients || listener.Settings.IsOn(setting.CACert)
}

func (o *obstacles) checkTLS(pair succeeding) {
	old, next, field := pair.old, pair.next, pair.field()
	if !old.Protocol.EndsTLS() || !next.Protocol.EndsTLS() {
		return
	}
	if demandsCertificate(old) && !demandsCertificate(next) {
		remedy := "the controller cannot ask that of a CLB"
		if o.product.Get(setting.CACert) != nil {
			remedy = "state " + o.own(setting.CACert) + " and " + o.own(setting.CACertID)
		}
		o.refuse(field, "demands a certificate from clients, and the %s would not; %s", o.New.Kind, remedy)
	}
	if !o.New.OwnsListeners {
		return
	}
	states := func(key setting.Key) bool { return o.New.reading.States(key, pair.port) }
	if id := next.Settings[setting.CertID]; id != "" && id == old.Settings[setting.CertID] && !states(setting.CertID) {
		o.refuse(field, "each kind has its own store of certificates; name one for the %s in %s, or use %s",
			o.New.Kind, o.own(setting.CertID), annotation.TLSSecret)
	}
	hasFurther := func(key setting.Key) bool { return old.Settings[key] != "" }
	if slices.ContainsFunc(model.FurtherKeys(), hasFurther) && len(o.New.FurtherSecrets) == 0 {
		for _, key := range model.FurtherKeys() {
			if o.product.Get(key) != nil && !next.Settings.Has(key) {
				o.refuse(field, "has further certificates, which do not carry over; name those of the %s in %s", o.New.Kind, o.own(key))
			}
		}
	}
	const cipherPolicy setting.Key = "tls-cipher-policy"
	policy, asked := old.Settings[cipherPolicy], cmp.Or(next.Settings[cipherPolicy], o.product.Get(cipherPolicy).Default)
	// The names of the standard policies sort from the laxest to the strictest.
	isStandard := func(name string) bool { return strings.HasPrefix(name, "tls_cipher_policy_") }
	keeps := policy == "" || isStandard(policy) && isStandard(asked) && asked >= policy
	if !keeps && !states(cipherPolicy) {
		o.refuse(field, "has the TLS policy %s, which does not carry over; state that of the %s in %s", policy, o.New.Kind, o.own(cipherPolicy))
	}
}

// checkDormant finds the annotations that have done nothing for a port, such as an idle-timeout on a CLB's TCP listener,
// and would now change it.
func (o *obstacles) checkDormant(old model.WantedListener, front model.Listener, next model.WantedListener) {
	applied := old.Settings.With(o.Old.Sets[old.Set].Settings)
	asked := next.Settings.With(o.New.Sets[next.Set].Settings)
	for _, key := range asked.Keys() {
		value := asked[key]
		_, fromPolicy := o.New.given(annotation.Of(key))
		annotatedForBoth := o.Old.Values.Has(key) && o.New.Values.Has(key) && !fromPolicy && !o.New.reading.States(key, next.Serves.Number)
		same := func(other string) bool { return strings.EqualFold(value, other) }
		changes := !same(o.product.Get(key).DefaultOn(next.Port.Protocol)) &&
			!same(front.Settings[key]) && !same(front.Settings[annotation.Counterpart(key)])
		if annotatedForBoth && !applied.Has(key) && changes {
			o.refuse(annotation.Of(key), "does nothing for %s on the %s, and would on the %s; state it in %s, or set that empty",
				old.Serves, o.Old.Kind, o.New.Kind, o.own(key))
		}
	}
}
