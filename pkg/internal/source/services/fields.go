package services

import (
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file reads the standard fields that concern a Service's address and who may reach it.

// MaxSourceRanges is the most source ranges of one Service.
const MaxSourceRanges = 1000

// isSourceRanges reports whether a field is one of the two that state source ranges.
func isSourceRanges(field string) bool {
	return field == sourceRangesField || field == v1.AnnotationLoadBalancerSourceRangesKey
}

func (b *builder) buildSourceRanges() {
	field, texts := sourceRangesField, b.Governed.SourceRanges
	if text := strings.TrimSpace(b.Governed.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]); len(texts) == 0 && text != "" {
		field, texts = v1.AnnotationLoadBalancerSourceRangesKey, strings.Split(text, ",")
	}
	if len(texts) == 0 {
		return
	}
	onInstance := b.traits.FirewallOn == setting.Instance
	officialDid := onInstance && b.ReuseID == "" && field == sourceRangesField
	// A restriction that the Service states is enforced at the takeover, unless the Service itself asks to wait.
	conservative := b.word(annotation.Adoption) == "conservative"
	_, fromPolicy := b.given(field)
	if !officialDid && conservative && !fromPolicy &&
		b.held(field, strings.Join(texts, ","), "is not enforced, so the ports are open to everyone") {
		b.KeepFirewall = true
		return
	}
	_, wasHeld := b.Record.Held[field]
	b.RangesDue = b.TakingOver || wasHeld || !b.Record.Firewall || b.Record.Hash == ""

	refuse := func(reason problem.Reason, format string, args ...any) {
		b.Problems.Add(problem.Waits, reason, field, format, args...)
		b.KeepFirewall = true
		b.closed = true
	}
	switch {
	case len(texts) > MaxSourceRanges:
		refuse(problem.LimitExceeded, "there are %d ranges; the limit is %d", len(texts), MaxSourceRanges)
		return
	case onInstance && b.Values.Has(annotation.VGroupPort):
		refuse(problem.SourceRangesUnmet,
			"cannot be enforced beside %s, as the listeners of a shared group serve others too; remove the ranges, and use %s",
			annotation.VGroupPort, setting.SecurityGroupIDs)
	case !onInstance && !b.OwnsListeners:
		refuse(problem.SourceRangesUnmet,
			"cannot be enforced on listeners that this Service does not manage; set %s, or remove the ranges",
			annotation.ForceOverrideListeners)
	case b.Values.IsOn(setting.ACLStatus):
		refuse(problem.SourceRangesUnmet,
			"cannot be enforced beside %s: on, as a listener has one access control setting; keep one of the two", setting.ACLStatus)
	}
	for _, text := range texts {
		text = strings.TrimSpace(text)
		if text == "" {
			continue
		}
		source, err := netip.ParsePrefix(text)
		if err != nil {
			refuse(problem.SourceRangesUnmet, "%s is not a range such as 203.0.113.0/24", setting.Show(text))
		} else {
			b.SourceRanges = append(b.SourceRanges, source.Masked())
		}
	}
	slices.SortFunc(b.SourceRanges, netip.Prefix.Compare)
	b.SourceRanges = slices.Compact(b.SourceRanges)
	if b.closed {
		b.SourceRanges = nil
		b.RangesDue = false
	}
}

func (b *builder) buildAddress() {
	if b.isGateway {
		b.buildAddresses()
		return
	}
	text := strings.TrimSpace(b.service.Spec.LoadBalancerIP)
	if text == "" {
		return
	}
	if b.Side == applied.New || text == b.Record.Notes.FormerAddress {
		b.FormerAddress = text
		if b.Side == applied.Old {
			b.Problems.Add(problem.Warns, problem.NoEffect, addressField, "was the address of the balancer before the move; remove it")
		}
		return
	}
	addr, err := netip.ParseAddr(text)
	// An address that the Service has already needs no holding back.
	if !slices.Contains(b.Published, text) && b.held(addressField, text, "is ignored") {
		return
	}
	switch {
	case err != nil:
		b.refuseAddress("%s is not an IP address", setting.Show(text))
	case !addr.IsPrivate():
		b.Address = addr.String()
		if b.traits.BindsAddress {
			b.Defaults[setting.AddressType] = "intranet"
		}
	case b.traits.Get(setting.IP) == nil:
		b.checkZoneAddress(text)
	case b.Instance.Has(setting.IP) && b.Instance[setting.IP] != text:
		b.refuseAddress("contradicts the annotation %s; keep one", setting.IP)
	case !b.Instance.Has(setting.VSwitchID) && len(b.Published) == 0:
		b.refuseAddress("a private address needs the annotation %s", setting.VSwitchID)
	default:
		b.Instance[setting.IP] = text
		b.Defaults[setting.AddressType] = "intranet"
	}
}

func (b *builder) refuseAddress(format string, args ...any) {
	b.Problems.Add(problem.Blocks, problem.AddressUnavailable, addressField, format, args...)
}

// checkZoneAddress refuses a private address that no zone is to have.
func (b *builder) checkZoneAddress(address string) {
	if !slices.ContainsFunc(setting.Zones(b.Values[setting.ZoneMaps]), func(z setting.Zone) bool { return z.PrivateIP == address }) {
		b.refuseAddress("a %s has a private address in each zone; name it in %s as zone:vSwitch:%s", b.traits.Kind, setting.ZoneMaps, address)
	}
}

// chooseIPMode sends calls from inside the cluster through the balancer where skipping it would change them.
func (b *builder) chooseIPMode() {
	if b.traits.Get(annotation.IPMode) == nil {
		return
	}
	var rewrites, addsHeader, headerWaits bool
	causes := b.Values[annotation.ProtocolPort] + b.Values[setting.ProxyProtocol]
	for _, listener := range b.Listeners {
		rewrites = rewrites || b.OwnsListeners && listener.Port.Protocol != listener.Port.Protocol.Transport()
		addsHeader = addsHeader || listener.Settings.IsOn(setting.ProxyProtocol)
		port := listener.Serves.Number
		headerWaits = headerWaits || b.parsed.For(port).Unreadable(setting.ProxyProtocol) || listener.Withholds(setting.ProxyProtocol)
		if b.parsed.Own(port).Values.IsOn(setting.ProxyProtocol) {
			causes += "," + listener.Serves.String()
		}
	}
	b.IPMode = v1.LoadBalancerIPModeVIP
	ingress := b.service.Status.LoadBalancer.Ingress
	if asked := b.Values[annotation.IPMode]; asked != "" {
		b.IPMode = v1.LoadBalancerIPMode(asked)
	} else if headerWaits && !rewrites && !addsHeader && len(ingress) > 0 && ingress[0].IPMode != nil {
		b.IPMode = *ingress[0].IPMode // The listeners keep their header, or their lack of one.
	} else if (rewrites || addsHeader) && !b.held("status.loadBalancer.ingress.ipMode", causes,
		"stays VIP, so calls from inside the cluster skip the balancer's TLS, headers and PROXY protocol") {
		b.IPMode = v1.LoadBalancerIPModeProxy
	}
}
