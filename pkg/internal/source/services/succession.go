package services

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file keeps a move from losing a restriction or changing a protocol. It goes by what the cloud holds for the old
// balancer, as that may have been set by hand, or by an annotation that is long gone.

// Succession compares the two balancers of a move.
type Succession struct {
	Old, New *State
	// Observed is what the cloud holds for the old one.
	Observed *model.Observed
	// Reused is the instance that the new one is to reuse, if that exists.
	Reused *model.Instance
}

// Private reports whether the old balancer's own address is private. If it is lost, what it published must tell.
func (s Succession) Private() bool {
	if instance := s.Observed.Instance; instance != nil {
		return strings.EqualFold(instance.Settings[setting.AddressType], "intranet")
	}
	isPublic := func(published string) bool {
		address, err := netip.ParseAddr(published)
		return err == nil && !address.IsPrivate()
	}
	return !slices.ContainsFunc(s.Old.Published, isPublic) && !strings.EqualFold(s.Old.Values[setting.AddressType], "internet")
}

// KeepPrivate makes a new instance private if the old one is, whatever the default.
func (s Succession) KeepPrivate(product Product) {
	if s.Private() {
		s.New.Defaults[setting.AddressType], _ = product.Get(setting.AddressType).Type.Parse("intranet") // Both kinds have it.
	}
}

// Obstacles lists why the move must not go ahead. Each blocks the new balancer.
func (s Succession) Obstacles(product Product) problem.List {
	o := &obstacles{Succession: s, product: product}
	o.checkAddress()
	o.checkSourceRanges()
	// Without this annotation, no listener of the new balancer is known.
	if _, stated := s.New.Governed.Annotations[annotation.Of(annotation.ProtocolPort)]; !stated || s.New.Values.Has(annotation.ProtocolPort) {
		o.checkListeners()
	} else if !s.New.reading.States(annotation.ProtocolPort, 0) {
		o.refuse(annotation.Of(annotation.ProtocolPort), "names protocols that only the %s has; state those of the %s in %s",
			s.Old.Kind, s.New.Kind, o.own(annotation.ProtocolPort))
	}
	return o.found
}

type obstacles struct {
	Succession
	product Product
	found   problem.List
}

func (o *obstacles) refuse(field, format string, args ...any) {
	o.found.Add(problem.Blocks, problem.MoveRefused, field, format, args...)
}

// own is the annotation that states a key for the new balancer alone.
func (o *obstacles) own(key setting.Key) string {
	return annotation.OfKind(o.New.Kind, annotation.Subject{Key: key})
}

func (o *obstacles) checkAddress() {
	if !o.Private() {
		return
	}
	if instance := o.Observed.Instance; instance != nil && instance.IsPublic() {
		if !o.New.reading.States(setting.AddressType, 0) {
			o.refuse("", "the %s is private but has a public address too, which does not carry over; set %s to intranet or internet",
				o.Old.Kind, o.own(setting.AddressType))
		}
		return
	}
	asked := model.Instance{Settings: o.New.Instance}
	if asked.IsPublic() || o.New.Address != "" {
		o.refuse("", "the %s is private, and the %s would be public; set %s: intranet", o.Old.Kind, o.New.Kind, o.own(setting.AddressType))
	}
	if o.Reused != nil && o.Reused.IsPublic() {
		o.refuse("", "the %s is private, and the instance %s is public; reuse a private one", o.Old.Kind, o.Reused.ID)
	}
}

// checkSourceRanges matters where a policy or a mistake gives the two balancers different ranges.
func (o *obstacles) checkSourceRanges() {
	restricted := len(o.Old.SourceRanges) > 0 || len(o.Observed.Firewalls) > 0 && o.Old.KeepFirewall
	admitted := func(source netip.Prefix) bool {
		covers := func(old netip.Prefix) bool { return old.Bits() <= source.Bits() && old.Contains(source.Addr()) }
		return len(o.Old.SourceRanges) == 0 || slices.ContainsFunc(o.Old.SourceRanges, covers)
	}
	if restricted && (len(o.New.SourceRanges) == 0 || len(lists.Without(o.New.SourceRanges, admitted)) > 0) {
		o.refuse(sourceRangesField, "the %s would admit clients that the source ranges of the %s keep out; state those ranges here",
			o.New.Kind, o.Old.Kind)
	}
}

func (o *obstacles) checkListeners() {
	for _, wanted := range o.Old.Listeners {
		i := slices.IndexFunc(o.New.Listeners, func(l model.WantedListener) bool { return l.Serves == wanted.Serves })
		if i < 0 {
			o.refuse("port "+wanted.Serves.String(), "the %s would not serve it", o.New.Kind)
			continue
		}
		for _, old := range o.Fronts(wanted) {
			o.checkProtocol(old, o.New.Listeners[i])
			o.checkAccess(old, o.New.Listeners[i])
			o.checkTLS(old, o.New.Listeners[i])
		}
	}
}

// Fronts lists the listeners through which the old balancer serves a port. One that is missing counts as the Service asks for it.
func (s Succession) Fronts(wanted model.WantedListener) []model.Listener {
	set := s.Old.Sets[wanted.Set]
	fronts := lists.Only(s.Observed.Listeners, func(l model.Listener) bool {
		if s.Old.OwnsListeners {
			return l.Overlaps(wanted.Port)
		}
		group := s.Observed.Group(l.GroupID)
		if group == nil || group.ID != set.SharedID && (set.SharedID != "" || !s.Old.Owner.OwnsGroup(*group)) {
			return false
		}
		// A user's listener on another of the Service's ports is compared with that port.
		return l.Overlaps(wanted.Port) || !s.Old.Wants(l.Port)
	})
	if len(fronts) == 0 {
		return []model.Listener{{Port: wanted.Port, RedirectTo: wanted.RedirectTo, Settings: wanted.Settings}}
	}
	return fronts
}

func (o *obstacles) checkProtocol(old model.Listener, wanted model.WantedListener) {
	field := "listener " + old.Port.String()
	stated := o.New.reading.States(annotation.ProtocolPort, 0)
	switch {
	case old.Port.Transport() != wanted.Port.Transport() && old.Number == wanted.Port.Number && old.End == wanted.Port.End:
		o.refuse(field, "would become %s", wanted.Port)
	case old.Port.Transport() != wanted.Port.Transport():
		o.refuse(field, "leads to the Service's backends, and the %s would listen on %s; list its port in the Service first",
			o.New.Kind, wanted.Port)
	case old.RedirectTo != 0:
		o.refuse(field, "redirects to HTTPS, and the %s would pass plain requests on; let the backends redirect, and remove %s first",
			o.New.Kind, setting.ForwardPort)
	case old.Protocol.EndsTLS() && !wanted.Port.Protocol.EndsTLS():
		o.refuse(field, "ends TLS, and the %s would not; set %s to %s:%d", o.New.Kind, o.own(annotation.ProtocolPort),
			strings.ToLower(string(o.product.TLSProtocol)), old.Number)
	case !old.Protocol.EndsTLS() && wanted.Port.Protocol.EndsTLS():
		o.refuse(field, "would become %s, which its clients do not speak", wanted.Port.Protocol)
	case old.Protocol != wanted.Port.Protocol && !stated:
		o.refuse(field, "would become %s; if the backends can take that, say so in %s", wanted.Port.Protocol, o.own(annotation.ProtocolPort))
	}
	if header := old.Settings.IsOn(setting.ProxyProtocol); header != wanted.Settings.IsOn(setting.ProxyProtocol) && o.New.OwnsListeners {
		o.refuse(field, "has the PROXY protocol %s, and the backends would get something else from the %s; set %s to the same",
			cmp.Or(old.Settings[setting.ProxyProtocol], setting.Off), o.New.Kind, o.own(setting.ProxyProtocol))
	}
}

// Guards lists the access control lists or security groups of an old listener, apart from the one for source ranges.
func (s Succession) Guards(old model.Listener) []string {
	var guards []string
	if old.Settings.IsOn(setting.ACLStatus) {
		guards = old.Settings.List(setting.ACLID)
	}
	if instance := s.Observed.Instance; instance != nil {
		guards = append(guards, usersGroups(instance)...)
	} else {
		guards = append(guards, s.Old.Values.List(setting.SecurityGroupIDs)...)
	}
	return lists.Without(guards, func(id string) bool { return s.Observed.Firewall(id) != nil })
}

// usersGroups leaves out the security groups for source ranges, each of which concerns only the ports of one Service.
func usersGroups(instance *model.Instance) []string {
	return lists.Only(instance.Settings.List(setting.SecurityGroupIDs), func(id string) bool { return instance.FirewallOwners[id] == "" })
}

// checkAccess asks for a restriction of the new kind. Whether that admits the same clients is for the user to see to.
func (o *obstacles) checkAccess(old model.Listener, wanted model.WantedListener) {
	guards := o.Guards(old)
	joined := o.New.Instance[setting.SecurityGroupIDs] != "" || o.Reused != nil && len(usersGroups(o.Reused)) > 0
	// Source ranges stand in for a guard only if they are not in force beside it already.
	ranged := len(o.New.SourceRanges) > 0 && len(o.Old.SourceRanges) == 0
	if len(guards) == 0 || joined || ranged || wanted.Settings.IsOn(setting.ACLStatus) {
		return
	}
	remedy := "name a security group with the same rules in " + o.own(setting.SecurityGroupIDs)
	if o.New.Kind == alibaba.CLB {
		remedy = "name a list with the same entries in " + o.own(setting.ACLID) + ", with acl-status and acl-type beside it"
	}
	o.refuse("", "%s restricts access to the %s, and does not carry over; %s", lists.Some(guards), o.Old.Kind, remedy)
}

func (o *obstacles) checkTLS(old model.Listener, wanted model.WantedListener) {
	if !old.Protocol.EndsTLS() || !wanted.Port.Protocol.EndsTLS() || !o.New.OwnsListeners {
		return
	}
	field, port := "listener "+old.Port.String(), wanted.Serves.Number
	if old.Settings.IsOn(setting.CACert) || old.Settings[setting.CACertID] != "" && !old.Settings.Has(setting.CACert) {
		if !wanted.Settings.IsOn(setting.CACert) {
			o.refuse(field, "demands a certificate from clients, and the %s would not", o.New.Kind)
		}
	}
	if id := wanted.Settings[setting.CertID]; id != "" && id == old.Settings[setting.CertID] && !o.New.reading.States(setting.CertID, port) {
		o.refuse(field, "each kind has its own store of certificates; name one for the %s in %s, or use %s",
			o.New.Kind, o.own(setting.CertID), annotation.TLSSecret)
	}
	const cipherPolicy setting.Key = "tls-cipher-policy"
	byDefault := o.product.Get(cipherPolicy).Default
	policy, asked := old.Settings[cipherPolicy], cmp.Or(wanted.Settings[cipherPolicy], byDefault)
	// The names of the standard policies sort from the laxest to the strictest.
	isStandard := func(name string) bool { return strings.HasPrefix(name, "tls_cipher_policy_") }
	keeps := policy == "" || isStandard(policy) && isStandard(asked) && asked >= policy
	if !keeps && !o.New.reading.States(cipherPolicy, port) {
		o.refuse(field, "has the TLS policy %s, which does not carry over; state that of the %s in %s", policy, o.New.Kind, o.own(cipherPolicy))
	}
}
