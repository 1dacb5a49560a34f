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
	onInstance := b.traits.FirewallOn == annotation.Instance
	officialDid := onInstance && b.ReuseID == "" && field == lb.SourceRangesField
	// A restriction that the Service states is enforced at the takeover, unless the Service itself asks to wait.
	conservative := word(b.service, annotation.Adoption.Annotation()) == "conservative"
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
		refuse(problem.SourceRangesUnmet, "cannot be enforced beside %s, as the listeners of a shared group serve others too; remove the ranges, and use %s", annotation.VGroupPort, annotation.SecurityGroupIDs)
	case !onInstance && !b.OwnsListeners:
		refuse(problem.SourceRangesUnmet, "cannot be enforced on listeners that this Service does not manage; set %s, or remove the ranges", annotation.ForceOverrideListeners)
	case b.Values.IsOn(annotation.ACLStatus):
		refuse(problem.SourceRangesUnmet, "cannot be enforced beside %s: on, as a listener has one access control setting; keep one of the two", annotation.ACLStatus)
	}
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		source, err := netip.ParsePrefix(text)
		if err != nil {
			refuse(problem.SourceRangesUnmet, "%s is not a range such as 203.0.113.0/24", annotation.Show(text))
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
	inZone := func(z annotation.Zone) bool { return z.PrivateIP == text }
	switch {
	case err != nil:
		refuse("%s is not an IP address", annotation.Show(text))
	case !addr.IsPrivate():
		if b.Address = addr.String(); b.traits.BindsAddress {
			b.Defaults[annotation.AddressType] = "intranet"
		}
	case b.traits.Get(annotation.IP) == nil:
		if !slices.ContainsFunc(annotation.Zones(b.Values[annotation.ZoneMaps]), inZone) {
			refuse("a %s has a private address in each zone; name it in %s as zone:vSwitch:%s", b.traits.Kind, annotation.ZoneMaps, text)
		}
	case b.Instance.Has(annotation.IP) && b.Instance[annotation.IP] != text:
		refuse("contradicts the annotation %s; keep one", annotation.IP)
	case !b.Instance.Has(annotation.VSwitchID) && len(b.Published) == 0:
		refuse("a private address needs the annotation %s", annotation.VSwitchID)
	default:
		b.Instance[annotation.IP], b.Defaults[annotation.AddressType] = text, "intranet"
	}
}

// implied returns the settings that the Service's fields ask of a port. An annotation wins over them.
// The retired ones are those that only the first release implied.
func (b *builder) implied(protocol annotation.Protocol) (implied, retired annotation.Settings) {
	implied, retired = annotation.Settings{}, annotation.Settings{}
	b.implyAffinity(protocol, implied)
	b.implyNodeCheck(protocol, implied)
	b.implyDraining(protocol, implied, retired)
	return implied, retired
}

// implyDraining lets connections outlast the removal of a backend, where the weight 0 cannot take its traffic away.
func (b *builder) implyDraining(protocol annotation.Protocol, implied, retired annotation.Settings) {
	values, rule := implied.With(b.Values), b.traits.Get(annotation.Scheduler)
	// Where none is stated, an older listener may have the former default.
	scheduler := cmp.Or(b.traits.Pick(values, rule.Scope, protocol)[annotation.Scheduler], rule.Former, rule.Default)
	removes := !lb.UsesWeights(scheduler) || values.IsOn(annotation.IgnoreWeightUpdate)
	if !removes || !b.traits.Get(annotation.ConnectionDrain).AppliesTo(protocol) || values.Has(annotation.ConnectionDrain) {
		return
	}
	field := annotation.ConnectionDrain.Annotation()
	draining := annotation.Settings{annotation.ConnectionDrain: annotation.On, annotation.ConnectionDrainTimeout: "900"}
	// An NLB leaves the connections open unless it drains, and the API of a CLB's UDP listeners has no such setting.
	helps := b.traits.Kind == alibaba.CLB && protocol == annotation.TCP
	asked := values.Has(annotation.ConnectionDrainTimeout) || slices.Contains(b.parsed.Invalid, annotation.ConnectionDrainTimeout)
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

func (b *builder) implyAffinity(protocol annotation.Protocol, implied annotation.Settings) {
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
	hashed := strings.HasSuffix(b.Values[annotation.Scheduler], "ch")
	switch persistence := b.traits.Get(annotation.PersistenceTimeout); {
	case persistence == nil && (hashed || !b.Values.Has(annotation.Scheduler)):
		implied[annotation.Scheduler] = "sch"
	case persistence != nil && persistence.AppliesTo(protocol):
		implied[annotation.PersistenceTimeout] = strconv.Itoa(min(seconds, longest))
	case protocol != protocol.Transport() && persistence != nil:
		if !b.Values.IsOn(annotation.StickySession) {
			b.Problems.Add(problem.Warns, problem.NoEffect, field, "does nothing on an %s listener; use %s", protocol, annotation.StickySession)
		}
	case !hashed:
		b.Problems.Add(problem.Warns, problem.NoEffect, field, "does nothing on this %s listener without %s: sch", protocol, annotation.Scheduler)
	}
}

// implyNodeCheck has the balancer ask kube-proxy whether a node has a ready pod.
func (b *builder) implyNodeCheck(protocol annotation.Protocol, implied annotation.Settings) {
	port, values := b.service.Spec.HealthCheckNodePort, b.Values
	rule := b.traits.Get(annotation.HealthCheckType)
	_, off := b.traits.Unmet(rule, protocol, values, nil)
	if b.Mode != LocalMode || port == 0 || protocol == annotation.UDP || !rule.AppliesTo(protocol) || off ||
		values.Has(annotation.HealthCheckType) || values.Has(annotation.HealthCheckPort) || values.Has(annotation.HealthCheckURI) {
		return
	}
	// A pod on a virtual node would share the group's check, and has no kube-proxy to answer it.
	if b.held("spec.healthCheckNodePort", strconv.Itoa(int(port)), "is not used for health checks") || b.cluster.HasVirtualNodes() {
		return
	}
	implied[annotation.HealthCheckType], _ = rule.Type.Parse("http") // Both kinds have it, in their own case.
	implied[annotation.HealthCheckPort], implied[annotation.HealthCheckURI] = strconv.Itoa(int(port)), lb.NodeCheckPath
}

// chooseIPMode sends calls from inside the cluster through the balancer where skipping it would change them.
func (b *builder) chooseIPMode() {
	if b.traits.Get(annotation.IPMode) == nil {
		return
	}
	var rewrites, addsHeader bool
	for _, listener := range b.Listeners {
		rewrites = rewrites || b.OwnsListeners && listener.Port.Protocol != listener.Port.Protocol.Transport()
		addsHeader = addsHeader || listener.Settings.IsOn(annotation.ProxyProtocol)
	}
	b.IPMode = v1.LoadBalancerIPModeVIP
	ingress := b.service.Status.LoadBalancer.Ingress
	if asked := b.Values[annotation.IPMode]; asked != "" {
		b.IPMode = v1.LoadBalancerIPMode(asked)
	} else if b.unreadable(annotation.ProxyProtocol) && !rewrites && len(ingress) > 0 && ingress[0].IPMode != nil {
		b.IPMode = *ingress[0].IPMode // The listeners keep their header, or their lack of one.
	} else if (rewrites || addsHeader) && !b.held("status.loadBalancer.ingress.ipMode", b.Values[annotation.ProtocolPort]+b.Values[annotation.ProxyProtocol],
		"stays VIP, so calls from inside the cluster skip the balancer's TLS, headers and PROXY protocol") {
		b.IPMode = v1.LoadBalancerIPModeProxy
	}
}
