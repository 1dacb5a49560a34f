package desired

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file maps the standard fields of a Service to settings.

// MaxSourceRanges is the most source ranges of one Service.
const MaxSourceRanges = 1000

// IsSourceRanges reports whether a field is one of the two that state source ranges.
func IsSourceRanges(field string) bool {
	return field == lb.SourceRangesField || field == v1.AnnotationLoadBalancerSourceRangesKey
}

func (b *builder) buildSourceRanges() {
	field, texts := lb.SourceRangesField, b.service.Spec.LoadBalancerSourceRanges
	if text := strings.TrimSpace(b.service.Annotations[v1.AnnotationLoadBalancerSourceRangesKey]); len(texts) == 0 && text != "" {
		field, texts = v1.AnnotationLoadBalancerSourceRangesKey, strings.Split(text, ",")
	}
	if len(texts) == 0 {
		return
	}
	onInstance := b.traits.FirewallOn == setting.Instance
	officialDid := onInstance && b.ReuseID == "" && field == lb.SourceRangesField
	// A restriction that the Service states is enforced at the takeover, unless the Service itself asks to wait.
	conservative := word(b.service, annotation.Of(annotation.Adoption)) == "conservative"
	if !officialDid && conservative && b.held(field, strings.Join(texts, ","), "is not enforced, so the ports are open to everyone") {
		b.KeepFirewall = true
		return
	}
	_, wasHeld := b.Record.Held[field]
	b.RangesDue = b.TakingOver || wasHeld || !b.Record.Firewall || b.Record.Hash == ""

	refuse := func(reason problem.Reason, format string, args ...any) {
		b.Problems.Add(problem.Waits, reason, field, format, args...)
		b.KeepFirewall, b.closed = true, true
	}
	switch {
	case len(texts) > MaxSourceRanges:
		refuse(problem.LimitExceeded, "there are %d ranges; the limit is %d", len(texts), MaxSourceRanges)
		return
	case onInstance && b.Values.Has(annotation.VGroupPort):
		refuse(problem.SourceRangesUnmet, "cannot be enforced beside %s, as the listeners of a shared group serve others too; remove the ranges, and use %s", annotation.VGroupPort, setting.SecurityGroupIDs)
	case !onInstance && !b.OwnsListeners:
		refuse(problem.SourceRangesUnmet, "cannot be enforced on listeners that this Service does not manage; set %s, or remove the ranges", annotation.ForceOverrideListeners)
	case b.Values.IsOn(setting.ACLStatus):
		refuse(problem.SourceRangesUnmet, "cannot be enforced beside %s: on, as a listener has one access control setting; keep one of the two", setting.ACLStatus)
	}
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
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
		b.SourceRanges, b.RangesDue = nil, false
	}
}

func (b *builder) buildAddress() {
	text := strings.TrimSpace(b.service.Spec.LoadBalancerIP)
	if text == "" {
		return
	}
	addr, err := netip.ParseAddr(text)
	// An address that the Service has already needs no holding back.
	if !slices.Contains(b.Published, text) && b.held(lb.AddressField, text, "is ignored") {
		return
	}
	refuse := func(format string, args ...any) {
		b.Problems.Add(problem.Blocks, problem.AddressUnavailable, lb.AddressField, format, args...)
	}
	inZone := func(z setting.Zone) bool { return z.PrivateIP == text }
	switch {
	case err != nil:
		refuse("%s is not an IP address", setting.Show(text))
	case !addr.IsPrivate():
		if b.Address = addr.String(); b.traits.BindsAddress {
			b.Defaults[setting.AddressType] = "intranet"
		}
	case b.traits.Get(setting.IP) == nil:
		if !slices.ContainsFunc(setting.Zones(b.Values[setting.ZoneMaps]), inZone) {
			refuse("a %s has a private address in each zone; name it in %s as zone:vSwitch:%s", b.traits.Kind, setting.ZoneMaps, text)
		}
	case b.Instance.Has(setting.IP) && b.Instance[setting.IP] != text:
		refuse("contradicts the annotation %s; keep one", setting.IP)
	case !b.Instance.Has(setting.VSwitchID) && len(b.Published) == 0:
		refuse("a private address needs the annotation %s", setting.VSwitchID)
	default:
		b.Instance[setting.IP], b.Defaults[setting.AddressType] = text, "intranet"
	}
}

// implied returns the settings that the Service's fields ask of a port. An annotation wins over them.
// The retired ones are those that only the first release implied.
func (b *builder) implied(protocol setting.Protocol) (implied, retired setting.Settings) {
	implied, retired = setting.Settings{}, setting.Settings{}
	b.implyAffinity(protocol, implied)
	b.implyNodeCheck(protocol, implied)
	b.implyDraining(protocol, implied, retired)
	return implied, retired
}

// implyDraining lets connections outlast the removal of a backend, where the weight 0 cannot take its traffic away.
func (b *builder) implyDraining(protocol setting.Protocol, implied, retired setting.Settings) {
	values, rule := implied.With(b.Values), b.traits.Get(setting.Scheduler)
	// Where none is stated, an older listener may have the former default.
	scheduler := cmp.Or(b.traits.Pick(values, rule.Scope, protocol)[setting.Scheduler], rule.Former, rule.Default)
	removes := !lb.UsesWeights(scheduler) || values.IsOn(annotation.IgnoreWeightUpdate)
	if !removes || !b.traits.Get(setting.ConnectionDrain).AppliesTo(protocol) || values.Has(setting.ConnectionDrain) {
		return
	}
	field := annotation.Of(setting.ConnectionDrain)
	draining := setting.Settings{setting.ConnectionDrain: setting.On, setting.ConnectionDrainTimeout: "900"}
	// An NLB leaves the connections open unless it drains, and the API of a CLB's UDP listeners has no such setting.
	helps := b.traits.Kind == alibaba.CLB && protocol == setting.TCP
	asked := values.Has(setting.ConnectionDrainTimeout) || slices.Contains(b.parsed.Invalid, setting.ConnectionDrainTimeout)
	if helps || asked {
		if !b.held(field, scheduler, "is not turned on, so the connections of a backend that leaves may be cut") {
			maps.Copy(implied, draining)
		}
		return
	}
	// This hold withholds nothing any more. It stays in the record, as its end would look like an edit.
	if !b.hold(field, scheduler) {
		maps.Copy(retired, draining)
	}
}

func (b *builder) implyAffinity(protocol setting.Protocol, implied setting.Settings) {
	const field, longest = "spec.sessionAffinity", 3600
	spec := b.service.Spec
	if spec.SessionAffinity != v1.ServiceAffinityClientIP {
		return
	}
	seconds := int(v1.DefaultClientIPServiceAffinitySeconds)
	if config := spec.SessionAffinityConfig; config != nil && config.ClientIP != nil && config.ClientIP.TimeoutSeconds != nil {
		seconds = int(*config.ClientIP.TimeoutSeconds)
	}
	if b.held(field, strconv.Itoa(seconds), "is not passed on to the balancer") {
		return
	}
	hashed := strings.HasSuffix(b.Values[setting.Scheduler], "ch")
	switch persistence := b.traits.Get(setting.PersistenceTimeout); {
	case persistence == nil && (hashed || !b.Values.Has(setting.Scheduler)):
		implied[setting.Scheduler] = "sch"
	case persistence != nil && persistence.AppliesTo(protocol):
		implied[setting.PersistenceTimeout] = strconv.Itoa(min(seconds, longest))
	case protocol != protocol.Transport() && persistence != nil:
		if !b.Values.IsOn(setting.StickySession) {
			b.Problems.Add(problem.Warns, problem.NoEffect, field, "does nothing on an %s listener; use %s", protocol, setting.StickySession)
		}
	case !hashed:
		b.Problems.Add(problem.Warns, problem.NoEffect, field, "does nothing on this %s listener without %s: sch", protocol, setting.Scheduler)
	}
}

// implyNodeCheck has the balancer ask kube-proxy whether a node has a ready pod.
func (b *builder) implyNodeCheck(protocol setting.Protocol, implied setting.Settings) {
	port, values := b.service.Spec.HealthCheckNodePort, b.Values
	rule := b.traits.Get(setting.HealthCheckType)
	_, off := b.traits.Unmet(rule, protocol, values, nil)
	if b.Mode != LocalMode || port == 0 || protocol == setting.UDP || !rule.AppliesTo(protocol) || off ||
		values.Has(setting.HealthCheckType) || values.Has(setting.HealthCheckPort) || values.Has(setting.HealthCheckURI) {
		return
	}
	// A pod on a virtual node would share the group's check, and has no kube-proxy to answer it.
	if b.held("spec.healthCheckNodePort", strconv.Itoa(int(port)), "is not used for health checks") || b.cluster.HasVirtualNodes() {
		return
	}
	implied[setting.HealthCheckType], _ = rule.Type.Parse("http") // Both kinds have it, in their own case.
	implied[setting.HealthCheckPort], implied[setting.HealthCheckURI] = strconv.Itoa(int(port)), lb.NodeCheckPath
}

// chooseIPMode sends calls from inside the cluster through the balancer where skipping it would change them.
func (b *builder) chooseIPMode() {
	if b.traits.Get(annotation.IPMode) == nil {
		return
	}
	var rewrites, addsHeader bool
	for _, listener := range b.Listeners {
		rewrites = rewrites || b.OwnsListeners && listener.Port.Protocol != listener.Port.Protocol.Transport()
		addsHeader = addsHeader || listener.Settings.IsOn(setting.ProxyProtocol)
	}
	b.IPMode = v1.LoadBalancerIPModeVIP
	ingress := b.service.Status.LoadBalancer.Ingress
	if asked := b.Values[annotation.IPMode]; asked != "" {
		b.IPMode = v1.LoadBalancerIPMode(asked)
	} else if b.unreadable(setting.ProxyProtocol) && !rewrites && len(ingress) > 0 && ingress[0].IPMode != nil {
		b.IPMode = *ingress[0].IPMode // The listeners keep their header, or their lack of one.
	} else if (rewrites || addsHeader) && !b.held("status.loadBalancer.ingress.ipMode", b.Values[annotation.ProtocolPort]+b.Values[setting.ProxyProtocol],
		"stays VIP, so calls from inside the cluster skip the balancer's TLS, headers and PROXY protocol") {
		b.IPMode = v1.LoadBalancerIPModeProxy
	}
}
