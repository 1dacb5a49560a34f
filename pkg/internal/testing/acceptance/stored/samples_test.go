package stored

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	clb = rig.CLB
	nlb = rig.NLB

	backendType = "service.beta.kubernetes.io/backend-type"
	office      = "203.0.113.0/24"
	partner     = "198.51.100.0/24"
)

// sample is one Service, alone in a cluster of two nodes.
type sample struct {
	name string
	kind rig.Kind
	// edits make the Service. For an adopted one they state only what the official controller acted on.
	edits []rig.Edit
	// inherited, if set, turns the Service into what its user wrote, which is then taken over.
	inherited []rig.Edit
	// holds are the fields that the takeover holds. In heldRangesSamples they are those that outlast the upgrade.
	holds []string
	// nlbByDefault sets defaultLoadBalancerKind.
	nlbByDefault bool
	// phase is where the move of one of the movingSamples stands.
	phase string
}

func samples() []sample { return slices.Concat(steadySamples(), heldRangesSamples()) }

// steadySamples are those for which an upgrade changes nothing.
func steadySamples() []sample {
	return slices.Concat(sharedSamples(clb), sharedSamples(nlb), clbSamples(), nlbSamples(), adoptedSamples())
}

func with(edits ...rig.Edit) []rig.Edit { return edits }

func affinity(s *v1.Service) {
	s.Spec.SessionAffinity = v1.ServiceAffinityClientIP
	s.Spec.SessionAffinityConfig = &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: new(int32(600))}}
}

func classless(s *v1.Service) { s.Spec.LoadBalancerClass = nil }

func elasticAddress(s *v1.Service) { s.Spec.LoadBalancerIP = eipAddress }

func families(list ...v1.IPFamily) rig.Edit {
	return func(s *v1.Service) { s.Spec.IPFamilies = list }
}

func annotatedRanges() rig.Edit {
	return rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office+","+partner)
}

func reuse(kind rig.Kind) rig.Edit { return rig.Annotate("id", rig.Pick(kind, usersCLB, usersNLB)) }

func override() rig.Edit { return rig.Annotate("force-override-listeners", "true") }

// sharedSamples are the same for both kinds.
func sharedSamples(kind rig.Kind) []sample {
	prefix := rig.Pick(kind, "clb-", "nlb-")
	return []sample{
		{name: prefix + "plain", kind: kind, edits: with(rig.Ports(rig.TCP(80), rig.UDP(53)))},
		{name: prefix + "local", kind: kind, edits: with(rig.Local, affinity, rig.SourceRanges(office, partner))},
		{name: prefix + "pods-secret", kind: kind, edits: with(rig.ENI, annotatedRanges(), rig.Ports(rig.TCP(443)), rig.Annotate(
			"protocol-port", rig.Pick(kind, "https:443", "tcpssl:443"),
			"alicloud-ccm.io/tls-secret", secretName))},
		{name: prefix + "reused", kind: kind, edits: with(reuse(kind), override())},
		{name: prefix + "reused-groups-only", kind: kind, edits: with(reuse(kind))},
		{name: prefix + "shared-group", kind: kind, edits: with(reuse(kind), rig.Annotate(
			"vgroup-port", rig.Pick(kind, usersCLBGroup, usersNLBGroup)+":80",
			"weight", "60"))},
		{name: prefix + "graceful", kind: kind, edits: with(rig.ENI, rig.Annotate("graceful-shutdown", "true", "scheduler", "wrr"))},
		{name: prefix + "preserved", kind: kind, edits: with(rig.Annotate("preserve-lb-on-delete", "true"))},
		{name: prefix + "moved", kind: kind, edits: with(classless, rig.Move(kind), rig.ForKind(kind, "healthy-threshold", "4"),
			rig.Annotate("scheduler", "wrr", rig.Publish, "lb-former", rig.Retire, "lb-former"))},
		{name: prefix + "recreated", kind: kind, edits: with(rig.Annotate(
			"scheduler", "wrr",
			"alicloud-ccm.io/reclaim", rig.Pick(kind, "lb-lost", "nlb-lost"),
			"alicloud-ccm.io/recreate", rig.Pick(kind, "lb-lost", "nlb-lost")))},
		{name: prefix + "steered", kind: kind, edits: with(classless, rig.Annotate(
			"alicloud-ccm.io/kind", rig.Pick(kind, "clb", "nlb"),
			"alicloud-ccm.io/drift-policy", "report",
			"alicloud-ccm.io/readiness-gate", "registered",
			"alicloud-ccm.io/drain-time", "120",
			"alicloud-ccm.io/paused", "off",
			"alicloud-ccm.io/adoption", "complete",
			"alicloud-ccm.io/recreate", "lb-lost",
			backendType, "ecs",
			"backend-label", "pool=web",
			"remove-unscheduled-backend", "on",
			"default-weight", "40",
			"ignore-weight-update", "on"))},
	}
}

func clbSamples() []sample {
	return []sample{
		{name: "clb-annotated", kind: clb, edits: with(rig.Ports(rig.TCP(22), rig.UDP(53), rig.TCP(80), rig.TCP(443)), rig.Annotate(
			"name", "shop",
			"address-type", "internet",
			"master-zoneid", sim.ZoneH,
			"slave-zoneid", sim.ZoneI,
			"resource-group-id", "rg-shop",
			"instance-charge-type", "PayBySpec",
			"spec", "slb.s2.small",
			"charge-type", "paybybandwidth",
			"bandwidth", "45",
			"delete-protection", "off",
			"modification-protection", "NonProtection",
			"additional-resource-tags", "team=shop,stage=live",
			"hostname", "shop.example.com",
			"alicloud-ccm.io/ip-mode", "VIP",
			"protocol-port", "http:80,https:443",
			"forward-port", "80:443",
			"scheduler", "wlc",
			"persistence-timeout", "1800",
			"established-timeout", "600",
			"idle-timeout", "30",
			"request-timeout", "90",
			"proxy-protocol", "on",
			"connection-drain", "on",
			"connection-drain-timeout", "30",
			"sticky-session", "on",
			"sticky-session-type", "insert",
			"cookie-timeout", "60",
			"xforwardedfor-proto", "on",
			"xforwardedfor-slbport", "on",
			"xforwardedfor-clientsrcport", "on",
			"cert-id", clbCertificate,
			"domain-extensions", "shop.example.com:"+clbCertificate,
			"tls-cipher-policy", "tls_cipher_policy_1_2_strict",
			"http2-enabled", "off",
			"health-check-switch", "on",
			"health-check-timeout", "7",
			"health-check-method", "get"), httpCheck())},
		{name: "clb-private", kind: clb, edits: with(rig.Ports(rig.TCP(443)), rig.Annotate(
			"type", "",
			"address-type", "intranet",
			"network-type", "vpc",
			"vswitch-id", sim.VSwitchI,
			"ip", "10.16.3.4",
			"protocol-port", "https:443",
			"cert-id", clbCertificate,
			"acl-status", "on",
			"acl-id", usersACL,
			"acl-type", "white",
			"sticky-session", "on",
			"sticky-session-type", "server",
			"cookie", "sid"))},
		{name: "clb-elastic-ip", kind: clb, edits: with(elasticAddress)},
		{name: "clb-reused-elastic-ip", kind: clb, edits: with(reuse(clb), override(), rig.Annotate("external-ip-type", "eip"))},
		{name: "clb-ipv6", kind: clb, edits: with(rig.ENI, rig.Annotate("ip-version", "ipv6", "backend-ip-version", "ipv6"))},
	}
}

func nlbSamples() []sample {
	return []sample{
		{name: "nlb-annotated", kind: nlb, edits: with(rig.Ports(rig.TCP(80), rig.TCP(443)), rig.Annotate(
			"name", "shop",
			"address-type", "internet",
			"zone-maps", sim.ZoneH+":"+sim.VSwitchH+","+sim.ZoneI+":"+sim.VSwitchI,
			"resource-group-id", "rg-shop",
			"bandwidth-package-id", usersPackage,
			"security-group-ids", usersSecurityGroup,
			"cross-zone-enabled", "off",
			"additional-resource-tags", "team=shop,stage=live",
			"protocol-port", "tcpssl:443",
			"scheduler", "wlc",
			"idle-timeout", "30",
			"cps", "1000",
			"proxy-protocol", "on",
			"ppv2-pvl-ep-id-enabled", "on",
			"ppv2-pvl-eps-id-enabled", "on",
			"ppv2-pvl-vpc-id-enabled", "on",
			"connection-drain", "on",
			"connection-drain-timeout", "30",
			"preserve-client-ip", "off",
			"cert-id", nlbCertificate,
			"additional-cert-ids", nlbOtherCertificate,
			"cacert", "on",
			"cacert-id", nlbAuthority,
			"tls-cipher-policy", "tls_cipher_policy_1_2_strict",
			"alpn", "on",
			"alpn-policy", "HTTP2Preferred",
			"health-check-method", "head"), httpCheck())},
		{name: "nlb-port-range", kind: nlb, edits: with(rig.ENI, rig.Annotate("listener-port-range", "1000-2000:80",
			"server-group-type", "Ip"))},
		{name: "nlb-dual-stack", kind: nlb, edits: with(rig.ENI, rig.Annotate(
			"ip-version", "DualStack",
			"ipv6-address-type", "Internet",
			"backend-ip-version", "DualStack"))},
		{name: "nlb-ip-families", kind: nlb, edits: with(families(v1.IPv4Protocol, v1.IPv6Protocol))},
		{name: "nlb-by-default", kind: nlb, edits: with(classless), nlbByDefault: true},
		{name: "nlb-by-type", kind: nlb, edits: with(classless, rig.Annotate("type", "nlb"))},
	}
}

func conservative() rig.Edit { return rig.Annotate("alicloud-ccm.io/adoption", "conservative") }

// adoptedSamples have every sort of hold between them.
func adoptedSamples() []sample {
	const drain = annotation.Prefix + "connection-drain"
	const camelCase = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-HealthyThreshold"
	return []sample{
		{name: "clb-adopted-fields", kind: clb,
			edits:     with(rig.Ports(rig.TCP(22), rig.TCP(80)), rig.Annotate("address-type", "intranet", "protocol-port", "http:80")),
			inherited: with(rig.Local, affinity, elasticAddress, rig.SourceRanges(office), conservative()),
			holds: []string{drain, "spec.healthCheckNodePort", "spec.sessionAffinity", "spec.loadBalancerIP",
				"spec.loadBalancerSourceRanges", "status.loadBalancer.ingress.ipMode"}},
		{name: "clb-adopted-readings", kind: clb,
			edits: with(rig.Ports(rig.TCP(22), rig.TCP(443)), rig.Annotate(
				"protocol-port", "https:443",
				"cert-id", clbCertificate,
				"additional-resource-tags", "team=a")),
			inherited: with(rig.Annotate(
				"additional-resource-tags", "team=a=b",
				"proxy-protocol", "true",
				"domain-extensions", "",
				backendType, "ENI",
				camelCase, "4")),
			holds: []string{drain, "status.loadBalancer.ingress.ipMode", annotation.Prefix + "additional-resource-tags",
				annotation.Prefix + "proxy-protocol", annotation.Prefix + "domain-extensions", backendType, camelCase}},
		{name: "clb-adopted-pods", kind: clb,
			edits:     with(rig.ENI, rig.Annotate("ip-version", "ipv6")),
			inherited: with(families(v1.IPv6Protocol), rig.Annotate("preserve-lb-on-delete", "true")),
			holds:     []string{drain, "spec.ipFamilies", "alicloud-ccm.io/readiness-gate", "tag alicloud-ccm.io/preserve"}},
		{name: "clb-adopted-twin-ports", kind: clb,
			edits:     with(reuse(clb), rig.Annotate("vgroup-port", usersCLBGroup+":80")),
			inherited: with(rig.Ports(rig.TCP(80), rig.UDP(80)), rig.Annotate("force-override-listeners", "True")),
			holds:     []string{annotation.Prefix + "vgroup-port", annotation.Prefix + "force-override-listeners"}},
		{name: "nlb-adopted-fields", kind: nlb,
			edits: with(rig.Ports(rig.TCP(443)), rig.Annotate("protocol-port", "tcpssl:443", "cert-id", nlbCertificate)),
			inherited: with(rig.Local, affinity, annotatedRanges(), conservative(), rig.Annotate(
				"healthy-threshold", "4",
				"cps", "0",
				"acl-status", "on")),
			holds: []string{"spec.healthCheckNodePort", "spec.sessionAffinity", v1.AnnotationLoadBalancerSourceRangesKey,
				annotation.Prefix + "healthy-threshold", annotation.Prefix + "cps", annotation.Prefix + "acl-status"}},
		{name: "nlb-adopted-reused", kind: nlb,
			edits:     with(reuse(nlb), override()),
			inherited: with(rig.SourceRanges(office), conservative()),
			holds:     []string{"spec.loadBalancerSourceRanges"}},
		// The official controller does enforce these ranges, so nothing is held.
		{name: "nlb-adopted-restricted", kind: nlb, edits: with(rig.SourceRanges(office)), inherited: with(func(*v1.Service) {})},
	}
}

// heldRangesSamples have source ranges that the first release held although nobody asked for that.
// A takeover enforces them now, so these samples cannot be built again and have no golden file.
func heldRangesSamples() []sample {
	const drain = annotation.Prefix + "connection-drain"
	inSpec := with(affinity, rig.SourceRanges(office, partner))
	inAnnotation := with(affinity, annotatedRanges())
	return []sample{
		{name: "clb-held-ranges", kind: clb, inherited: inSpec, holds: []string{"spec.sessionAffinity", drain}},
		{name: "clb-held-annotated-ranges", kind: clb, inherited: inAnnotation, holds: []string{"spec.sessionAffinity", drain}},
		{name: "nlb-held-annotated-ranges", kind: nlb, inherited: inAnnotation, holds: []string{"spec.sessionAffinity"}},
		{name: "nlb-reused-held-ranges", kind: nlb, edits: with(reuse(nlb), override()), inherited: inSpec,
			holds: []string{"spec.sessionAffinity"}},
	}
}

// httpCheck has the settings of a health check that both kinds take.
func httpCheck() rig.Edit {
	return rig.Annotate(
		"health-check-flag", "on",
		"health-check-type", "http",
		"health-check-connect-port", "9000",
		"healthy-threshold", "4",
		"unhealthy-threshold", "5",
		"health-check-interval", "10",
		"health-check-connect-timeout", "6",
		"health-check-uri", "/ready",
		"health-check-domain", "shop.example.com",
		"health-check-httpcode", "http_2xx,http_3xx")
}
