package annotations

import (
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func ofNLB(field func(sim.NLB) string) probe {
	return one(func(r *subject) string { return field(r.NLB(r.Web)) })
}

func zonesOf(lb sim.NLB) string {
	var zones []string
	for _, zone := range lb.Zones {
		zones = append(zones, zone.Zone+":"+zone.VSwitchID)
	}
	return sorted(zones...)
}

func nlbInstanceCells() []cell {
	zones := ofNLB(zonesOf).editedBy(func(r *subject, cloudValue string) {
		r.console("UpdateLoadBalancerZones", append(zoneParams(cloudValue), "LoadBalancerId", r.BalancerID(r.Web))...)
	})
	zones.drifted = "zone-maps: wanted " + threeZones + ", found " + zoneH + ":10."
	return []cell{
		{key: "address-type", probe: ofNLB(func(lb sim.NLB) string { return lb.AddressType }).setBy("UpdateLoadBalancerAddressTypeConfig",
			"AddressType"),
			first: same("Intranet"), second: same("Internet"), removal: kept()},
		{key: "zone-maps", probe: zones, first: same(threeZones), second: same(twoZones), removal: kept()},
		{key: "ip-version", with: []string{"address-type", "intranet"}, probe: ofNLB(func(lb sim.NLB) string { return lb.IPVersion }),
			first: same("DualStack"), second: same("ipv4"), change: refused, removal: kept()},
		{key: "ipv6-address-type", with: []string{"ip-version", "DualStack"}, first: same("Internet"),
			second: same("Intranet"), removal: kept(),
			probe: ofNLB(func(lb sim.NLB) string { return lb.IPv6AddressType }).editedBy(func(r *subject, _ string) {
				r.console("DisableLoadBalancerIpv6Internet", "LoadBalancerId", r.BalancerID(r.Web))
			})},
		{key: "name", probe: ofNLB(func(lb sim.NLB) string { return nameOf(lb.Name, lb.Tags) }).setBy("UpdateLoadBalancerAttribute",
			"LoadBalancerName"),
			first: same("Shop_1"), second: same("shop.2"), removal: resetTo("the default name")},
		{key: "resource-group-id", probe: ofNLB(func(lb sim.NLB) string {
			return lb.ResourceGroupID + " " + lb.Groups[0].Attributes["ResourceGroupId"]
		}),
			first: value{"rg-shop", "rg-shop rg-shop"}, second: same("rg-other"), change: refused},
		{key: "security-group-ids", first: same("{sg1}"), second: same("{sg2}"), removal: kept(),
			probe: ofNLB(func(lb sim.NLB) string { return sorted(lb.SecurityGroupIDs...) }).editedBy(func(r *subject, id string) {
				r.console("LoadBalancerJoinSecurityGroup", "LoadBalancerId", r.BalancerID(r.Web), "SecurityGroupIds.1", id)
				r.console("LoadBalancerLeaveSecurityGroup", "LoadBalancerId", r.BalancerID(r.Web), "SecurityGroupIds.1", "{sg1}")
			})},
		{key: "bandwidth-package-id", first: same("{package1}"), second: same("{package2}"), removal: kept(),
			probe: ofNLB(func(lb sim.NLB) string { return lb.BandwidthPackageID }).editedBy(func(r *subject, id string) {
				r.console("DetachCommonBandwidthPackageFromLoadBalancer", "LoadBalancerId", r.BalancerID(r.Web),
					"BandwidthPackageId", "{package1}")
				r.console("AttachCommonBandwidthPackageToLoadBalancer", "LoadBalancerId", r.BalancerID(r.Web), "BandwidthPackageId", id)
			})},
		{key: "cross-zone-enabled", probe: ofNLB(func(lb sim.NLB) string { return strconv.FormatBool(lb.CrossZone) }).
			setBy("UpdateLoadBalancerAttribute", "CrossZoneEnabled"),
			first: value{"off", "false"}, second: value{"on", "true"}, removal: kept()},
	}
}

// nlbValue spells a switch as the NLB's API does.
func nlbValue(typed string) value {
	if typed == "on" || typed == "off" {
		return value{typed, strconv.FormatBool(typed == "on")}
	}
	return same(typed)
}

func nlbListenerCells() []cell {
	const all = "tcp udp tcpssl"
	// format makes the parameter from the cloud's value.
	edited := func(key, on, field, param, format, first, second string, r removal, with ...string) cell {
		return cell{key: key, first: nlbValue(first), second: nlbValue(second), removal: r, with: with,
			probe: onListeners(on, attribute(field), func(r *subject, l sim.Listener, cloudValue string) {
				r.console("UpdateListenerAttribute", "ListenerId", l.ID, param, strings.Replace(format, "%s", cloudValue, 1))
			})}
	}
	plain := func(key, on, param, first, second string, r removal, with ...string) cell {
		return edited(key, on, param, param, "%s", first, second, r, with...)
	}
	inHeader := func(key, field string) cell {
		return edited(key, all, field, "ProxyProtocolV2Config", `{"`+field+`":%s}`, "on", "off", kept(), "proxy-protocol", "on")
	}
	mutual, alpn := []string{"cacert", "on", "cacert-id", "{cert2}"}, []string{"alpn", "on", "alpn-policy", "HTTP2Preferred"}
	caSwitch := plain("cacert", "tcpssl", "CaEnabled", "on", "off", kept(), mutual...)
	alpnSwitch := plain("alpn", "tcpssl", "AlpnEnabled", "on", "off", kept(), alpn...)
	caSwitch.idles, alpnSwitch.idles = true, true

	idle := plain("idle-timeout", all, "IdleTimeout", "15", "10", resetTo("the longest"))
	idle.read = onListeners(all, func(_ *subject, l sim.Listener) string {
		if seconds := l.Attributes["IdleTimeout"]; seconds != map[string]string{"TCP": "900", "TCPSSL": "900", "UDP": "20"}[l.Protocol] {
			return seconds
		}
		return "the longest"
	}, nil).read

	return []cell{
		{key: "protocol-port", probe: one((*subject).ports), with: []string{"cert-id", "{cert1}"}, idles: true,
			first: same("tcpssl:80"), second: same("tcp:80"), removal: resetTo("tcp:80")},
		{key: "listener-port-range", probe: one((*subject).ports), with: []string{backendType, "eni"},
			first: value{"1000-2000:80", "tcp:1000-2000"}, second: value{"1500-2500:80", "tcp:1500-2500"}, removal: resetTo("tcp:80")},
		idle,
		plain("cps", all, "Cps", "1000000", "0", kept()),
		plain("proxy-protocol", all, "ProxyProtocolEnabled", "on", "off", resetTo("false")),
		inHeader("ppv2-pvl-ep-id-enabled", "Ppv2PrivateLinkEpIdEnabled"),
		inHeader("ppv2-pvl-eps-id-enabled", "Ppv2PrivateLinkEpsIdEnabled"),
		inHeader("ppv2-pvl-vpc-id-enabled", "Ppv2VpcIdEnabled"),
		edited("cert-id", "tcpssl", "CertificateIds", "CertificateIds.1", "%s", "{cert1}", "{cert2}", kept()),
		{key: "additional-cert-ids", first: same("{cert2}"), second: same("{cert3}"), removal: kept(),
			probe: onListeners("tcpssl", func(_ *subject, l sim.Listener) string {
				return sorted(l.AdditionalCertificates...)
			}, func(r *subject, l sim.Listener, id string) {
				r.console("AssociateAdditionalCertificatesWithListener", "ListenerId", l.ID, "AdditionalCertificateIds.1", id)
				r.console("DisassociateAdditionalCertificatesWithListener", "ListenerId", l.ID, "AdditionalCertificateIds.1", "{cert2}")
			})},
		caSwitch,
		edited("cacert-id", "tcpssl", "CaCertificateIds", "CaCertificateIds.1", "%s", "{cert2}", "{cert3}", required(), mutual...),
		plain("tls-cipher-policy", "tcpssl", "SecurityPolicyId", "tls_cipher_policy_1_2_strict", "{policy}", kept()),
		alpnSwitch,
		plain("alpn-policy", "tcpssl", "AlpnPolicy", "HTTP2Only", "HTTP1Only", required(), alpn...),
	}
}

func nlbGroupCells() []cell {
	const all = "tcp udp tcpssl"
	// param is "Name" or "HealthCheckConfig.Name", with ".1" for a list.
	plain := func(key, on, param, first, second string, r removal, with ...string) cell {
		field := strings.TrimSuffix(strings.TrimPrefix(param, "HealthCheckConfig."), ".1")
		return cell{key: key, first: nlbValue(first), second: nlbValue(second), removal: r, with: with,
			probe: onListeners(on, func(r *subject, l sim.Listener) string { return r.Group(l.GroupID).Attributes[field] },
				func(r *subject, l sim.Listener, cloudValue string) {
					r.console("UpdateServerGroupAttribute", "ServerGroupId", l.GroupID, param, cloudValue)
				})}
	}
	check := func(key, param, first, second string, r removal, with ...string) cell {
		c := plain(key, all, "HealthCheckConfig."+param, first, second, r, with...)
		// An HTTP check cannot pass on the UDP port.
		c.idles = c.idles || first == "HTTP" || slices.Contains(with, "http")
		return c
	}
	http := []string{"health-check-type", "http"}
	checkType := check("health-check-type", "HealthCheckType", "HTTP", "TCP", resetTo("the port's own"))
	checkType.second.cloud, checkType.drifted = "the port's own", "health-check-type: wanted HTTP, found "
	checkType.read = onListeners(all, func(r *subject, l sim.Listener) string {
		if found := r.Group(l.GroupID).Attributes["HealthCheckType"]; found != strings.TrimSuffix(l.Protocol, "SSL") {
			return found
		}
		return "the port's own"
	}, nil).read
	checkType.second.typed = "" // No one other value suits both TCP and UDP.
	checkType.edit = onListeners(all, nil, func(r *subject, l sim.Listener, _ string) {
		r.console("UpdateServerGroupAttribute", "ServerGroupId", l.GroupID,
			"HealthCheckConfig.HealthCheckType", strings.TrimSuffix(l.Protocol, "SSL"))
	}).edit

	return []cell{
		{key: "server-group-type", first: value{"Ip", "Ip Ip"}, second: value{"Instance", "Instance Ecs"}, removal: resetTo("Instance Ecs"),
			probe: onListeners(all, func(r *subject, l sim.Listener) string {
				group := r.Group(l.GroupID)
				r.Equal("the number of groups", len(r.Cloud.NLBGroups()), 3)
				return group.Attributes["ServerGroupType"] + " " + group.Backends[0].Type
			}, nil)},
		plain("scheduler", all, "Scheduler", "sch", "wlc", resetTo("wrr")),
		plain("connection-drain", all, "ConnectionDrainEnabled", "on", "off", resetTo("false")),
		plain("connection-drain-timeout", all, "ConnectionDrainTimeout", "900", "0", resetTo("10"), "connection-drain", "on"),
		// The cloud refuses it behind a TCPSSL listener, so that one goes without.
		plain("preserve-client-ip", "tcp udp", "PreserveClientIpEnabled", "off", "on", kept()),
		check("health-check-flag", "HealthCheckEnabled", "off", "on", resetTo("true")),
		checkType,
		check("health-check-connect-port", "HealthCheckConnectPort", "9000", "0", resetTo("0")),
		check("health-check-connect-timeout", "HealthCheckConnectTimeout", "300", "1", resetTo("5")),
		check("health-check-interval", "HealthCheckInterval", "50", "1", resetTo("5"), "health-check-connect-timeout", "1"),
		check("healthy-threshold", "HealthyThreshold", "10", "3", resetTo("2")),
		check("unhealthy-threshold", "UnhealthyThreshold", "3", "10", resetTo("2")),
		check("health-check-domain", "HealthCheckDomain", "shop.example.com", "$SERVER_IP", kept(), http...),
		check("health-check-uri", "HealthCheckUrl", "/Healthz", "/ready", kept(), http...),
		check("health-check-method", "HttpCheckMethod", "HEAD", "GET", resetTo("GET"), http...),
		check("health-check-httpcode", "HealthCheckHttpCode.1", "http_3xx,http_4xx", "http_5xx", resetTo("http_2xx"), http...),
	}
}
