package services

import (
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file keeps a move from losing a restriction or changing a protocol; successor.go does so for each port.
// It goes by what the cloud holds for the old balancer, as that may have been set by hand, or by an annotation that is long gone.

// Succession compares the two balancers of a move.
type Succession struct {
	Old, New *State
	// Observed is what the cloud holds for the old one.
	Observed *model.Observed
	// Reused is what it holds for the new one, if that is to reuse an instance which exists. Otherwise it is nil.
	Reused *model.Observed
}

// AwaitsSwitch reports whether a Service's new balancer must still be fit to follow on from the old one.
// Once it is published, or the Service has gone back from it, users may wind either down as they like.
func AwaitsSwitch(service *v1.Service, next *State) bool {
	move, _ := applied.ReadMove(service)
	return !move.Switched && (moveTarget(service) == next.Kind || len(next.Published) == 0)
}

// Private reports whether the old balancer's own address is private. If it is lost, the Service must tell.
func (s Succession) Private() bool {
	if instance := s.Observed.Instance; instance != nil {
		return isIntranet(instance.Settings)
	}
	isPrivate := func(published string) bool {
		address, err := netip.ParseAddr(published)
		return err == nil && address.IsPrivate()
	}
	unknown := s.Old.Reused() && !s.New.Instance.Has(setting.AddressType)
	return unknown || isIntranet(s.Old.Instance) || slices.ContainsFunc(s.Old.Published, isPrivate)
}

func isIntranet(settings setting.Settings) bool {
	return strings.EqualFold(settings[setting.AddressType], "intranet")
}

// Obstacles lists why the move must not go ahead. Each blocks the new balancer.
func (s Succession) Obstacles(product Product) problem.List {
	o := &obstacles{Succession: s, product: product}
	// A mistake that blocks both is reported for both already.
	for _, mistake := range lists.Missing(s.Old.Problems.With(problem.Blocks), s.New.Problems) {
		o.refuse(mistake.Field, "is wrong for the %s, so correct that first: %s", s.Old.Kind, mistake.Message)
	}
	o.checkAddress()
	o.checkIPv6()
	o.checkSourceRanges()
	o.checkSharedGroups()
	o.checkPorts()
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

// checkAddress wants it in writing that the new balancer is private, so that the manifest never yields a public one later.
func (o *obstacles) checkAddress() {
	asked := model.Instance{Settings: o.New.Instance}
	switch instance := o.Observed.Instance; {
	case !o.Private():
	case instance != nil && instance.IsPublic():
		if !o.New.reading.States(setting.AddressType, 0) {
			o.refuse("", "the %s is private but has a public address too, which does not carry over; set %s to intranet or internet",
				o.Old.Kind, o.own(setting.AddressType))
		}
	case o.Reused != nil && o.Reused.Instance.IsPublic():
		o.refuse("", "the %s is private, and the instance %s is public; reuse a private one", o.Old.Kind, o.Reused.Instance.ID)
	case asked.IsPublic() || !o.New.Reused() && !isIntranet(asked.Settings):
		o.refuse("", "the %s is private, and the %s would be public; set %s: intranet", o.Old.Kind, o.New.Kind, o.own(setting.AddressType))
	}
}

// checkIPv6 keeps the clients that come by IPv6.
func (o *obstacles) checkIPv6() {
	hasIPv6 := func(settings setting.Settings) bool {
		return settings[setting.IPVersion] != "" && settings[setting.IPVersion] != "ipv4"
	}
	old, next := o.Observed.Instance, o.New.Defaults.With(o.New.Instance)
	switch {
	case old == nil || !hasIPv6(old.Settings) || o.New.Reused():
	case o.product.Get(setting.IPv6AddressType) == nil || !hasIPv6(next):
		if next[setting.IPVersion] != old.Settings[setting.IPVersion] && !o.New.reading.States(setting.IPVersion, 0) {
			o.refuse("", "the %s has the IP version %s, which does not carry over; state that of the %s in %s",
				o.Old.Kind, old.Settings[setting.IPVersion], o.New.Kind, o.own(setting.IPVersion))
		}
	case !o.Private() && !next.Has(setting.IPv6AddressType):
		o.refuse("", "the IPv6 address of the %s is public, and that of the %s would be private; state it in %s",
			o.Old.Kind, o.New.Kind, o.own(setting.IPv6AddressType))
	}
}

// checkSourceRanges matters where a policy or a mistake gives the two balancers different ranges.
func (o *obstacles) checkSourceRanges() {
	restricted := len(o.Old.SourceRanges) > 0 || len(o.Observed.Firewalls) > 0 && o.Old.KeepFirewall
	admitted := func(source netip.Prefix) bool {
		covers := func(old netip.Prefix) bool { return old.Bits() <= source.Bits() && old.Contains(source.Addr()) }
		return len(o.Old.SourceRanges) == 0 || slices.ContainsFunc(o.Old.SourceRanges, covers)
	}
	wider := len(o.New.SourceRanges) == 0 || len(lists.Without(o.New.SourceRanges, admitted)) > 0
	// Ranges that the new balancer cannot enforce have a problem of their own, and keep its ports closed.
	if restricted && wider && !o.New.KeepFirewall {
		o.refuse(sourceRangesField, "the %s would admit clients that the source ranges of the %s keep out; state those ranges here",
			o.New.Kind, o.Old.Kind)
	}
}

// checkSharedGroups keeps a Service that gets a share of the traffic, or none, from getting all of it unasked.
func (o *obstacles) checkSharedGroups() {
	shared := o.Old.SharedGroups()
	if len(shared) > 0 && len(o.New.SharedGroups()) == 0 && !o.New.reading.States(annotation.VGroupPort, 0) {
		o.refuse("", "the %s would have only this Service's backends, and not the others in %s; name its shared groups in %s, or set that empty",
			o.New.Kind, lists.Some(shared), o.own(annotation.VGroupPort))
	}
}
