package annotations

import (
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func ofCLB(field func(sim.CLB) string) probe {
	return one(func(r *subject) string { return field(r.CLB(r.Web)) })
}

// chargeTypeTomorrow is a probe for the charge type, of which a change waits for the next day.
func chargeTypeTomorrow() probe {
	return one(func(r *subject) string {
		r.Cloud.StartBillingDay()
		return r.CLB(r.Web).InternetChargeType
	}).editedBy(func(r *subject, cloudValue string) {
		r.console("ModifyLoadBalancerInternetSpec", "LoadBalancerId", r.BalancerID(r.Web), "InternetChargeType", cloudValue)
		r.Cloud.StartBillingDay()
	})
}

// onListeners is a probe for the listeners of some protocols.
func onListeners(on string, read func(*subject, sim.Listener) string, edit func(*subject, sim.Listener, string)) probe {
	p := probe{on: on, read: func(r *subject) map[string]string {
		found := map[string]string{}
		for _, l := range r.BalancerOf(r.Web).Listeners {
			found[strings.ToLower(l.Protocol)] = read(r, l)
		}
		return found
	}}
	if edit == nil {
		return p
	}
	return p.editedBy(func(r *subject, cloudValue string) {
		for _, l := range r.BalancerOf(r.Web).Listeners {
			if slices.Contains(strings.Fields(on), strings.ToLower(l.Protocol)) {
				edit(r, l, cloudValue)
			}
		}
	})
}

func attribute(name string) func(*subject, sim.Listener) string {
	return func(_ *subject, l sim.Listener) string { return l.Attributes[name] }
}

func setCLBListener(param string, more ...string) func(*subject, sim.Listener, string) {
	return func(r *subject, l sim.Listener, cloudValue string) {
		r.console("SetLoadBalancer"+strings.ToUpper(l.Protocol)+"ListenerAttribute",
			append([]string{"LoadBalancerId", l.LoadBalancerID, "ListenerPort", strconv.Itoa(l.Port), param, cloudValue}, more...)...)
	}
}

// published tells where the address in the status comes from.
func published(r *subject) string {
	ingress := r.Get(r.Web).Status.LoadBalancer.Ingress
	r.Equal("the number of status entries", len(ingress), 1)
	if ingress[0].IP == r.CLB(r.Web).Address {
		return "the instance's address"
	}
	if slices.ContainsFunc(r.Cloud.EIPs(), func(eip sim.EIP) bool { return eip.Address == ingress[0].IP }) {
		return "an elastic IP"
	}
	return ingress[0].IP + ingress[0].Hostname
}

func clbInstanceCells() []cell {
	private := []string{"address-type", "intranet"}
	return []cell{
		{key: "address-type", probe: ofCLB(func(lb sim.CLB) string { return lb.AddressType }),
			first: same("intranet"), second: same("internet"), change: refused, removal: kept()},
		{key: "network-type", probe: ofCLB(func(lb sim.CLB) string { return lb.AddressType + " in [" + lb.VSwitchID + "]" }),
			with: private, first: value{"classic", "intranet in []"}, second: same("vpc"), change: refused},
		{key: "vswitch-id", probe: ofCLB(func(lb sim.CLB) string { return lb.VSwitchID }), with: private,
			first: same("{vswitch}"), second: same(sim.VSwitchH), change: ignored},
		{key: "ip", probe: ofCLB(func(lb sim.CLB) string { return lb.Address }),
			with:  append([]string{"vswitch-id", sim.VSwitchH}, private...),
			first: same("10.2.3.4"), second: same("10.2.3.5"), change: refused},
		{key: "ip-version", probe: ofCLB(func(lb sim.CLB) string { return lb.IPVersion }), first: same("ipv6"),
			second: same("ipv4"), change: refused, removal: kept()},
		{key: "master-zoneid", probe: ofCLB(func(lb sim.CLB) string { return lb.MasterZone }),
			first: same("cn-hangzhou-j"), second: same("cn-hangzhou-k"), change: refused},
		{key: "slave-zoneid", probe: ofCLB(func(lb sim.CLB) string { return lb.SlaveZone }),
			first: same("cn-hangzhou-j"), second: same("cn-hangzhou-k"), change: refused},
		{key: "resource-group-id", probe: ofCLB(func(lb sim.CLB) string { return lb.ResourceGroupID }),
			first: same("rg-shop"), second: same("rg-other"), change: refused},
		{key: "name", probe: ofCLB(func(lb sim.CLB) string { return nameOf(lb.Name, lb.Tags) }).setBy("SetLoadBalancerName",
			"LoadBalancerName"),
			first: same("Shop_1"), second: same("商店.2"), removal: resetTo("the default name")},
		{key: "instance-charge-type", probe: ofCLB(func(lb sim.CLB) string { return lb.InstanceChargeType }).
			setBy("ModifyLoadBalancerInstanceChargeType", "InstanceChargeType"),
			prepare: (*subject).sellSpecs, first: same("PayBySpec"), second: same("PayByCLCU"), removal: kept()},
		{key: "spec", probe: ofCLB(func(lb sim.CLB) string { return lb.Spec }).setBy("ModifyLoadBalancerInstanceSpec", "LoadBalancerSpec"),
			prepare: (*subject).sellSpecs, with: []string{"instance-charge-type", "PayBySpec"},
			first: same("slb.s2.small"), second: same("slb.s3.large"), removal: kept()},
		{key: "charge-type", probe: chargeTypeTomorrow(),
			with: []string{"bandwidth", "45"}, idles: true, first: same("paybybandwidth"), second: same("paybytraffic"), removal: kept()},
		{key: "bandwidth", probe: ofCLB(func(lb sim.CLB) string { return strconv.Itoa(lb.Bandwidth) }).
			setBy("ModifyLoadBalancerInternetSpec", "Bandwidth"),
			with: []string{"charge-type", "paybybandwidth"}, first: same("45"), second: same("100"), removal: kept()},
		{key: "delete-protection", probe: ofCLB(func(lb sim.CLB) string {
			return map[bool]string{true: "on", false: "off"}[lb.DeleteProtection]
		}).
			setBy("SetLoadBalancerDeleteProtection", "DeleteProtection"), first: same("off"), second: same("on"), removal: resetTo("on")},
		{key: "modification-protection", probe: ofCLB(func(lb sim.CLB) string { return lb.ModificationProtection }).
			setBy("SetLoadBalancerModificationProtection", "ModificationProtectionStatus"),
			first: same("NonProtection"), second: same("ConsoleProtection"), removal: resetTo("ConsoleProtection")},
		{key: "hostname", probe: one(published), first: same("shop.example.com"), second: same("www.example.com"),
			removal: resetTo("the instance's address")},
		{key: "external-ip-type", probe: one(published), first: value{"eip", "an elastic IP"},
			second: value{"", "the instance's address"}, removal: resetTo("the instance's address"),
			prepare: func(r *subject, web *v1.Service) {
				id := r.console("CreateLoadBalancer", "AddressType", "intranet", "VSwitchId", sim.VSwitchH).Text("LoadBalancerId")
				r.bindEIP(id)
				rig.Annotate("id", id, "force-override-listeners", "true")(web)
			}},
		{key: "alicloud-ccm.io/ip-mode", probe: one(func(r *subject) string {
			return string(*r.Get(r.Web).Status.LoadBalancer.Ingress[0].IPMode)
		}),
			first: same("Proxy"), second: same("VIP"), removal: resetTo("VIP")},
	}
}

func (r *subject) bindEIP(instanceID string) string {
	eip := r.Cloud.AddEIP(sim.EIP{})
	r.Console(sim.ProductVPC, "AssociateEipAddress", "AllocationId", eip.ID, "InstanceId", instanceID, "InstanceType", "SlbInstance")
	return eip.Address
}

func nameOf(name string, tags map[string]string) string {
	if name == tags["kubernetes.do.not.delete"] {
		return "the default name"
	}
	return name
}

func domainsOf(_ *subject, l sim.Listener) string {
	var items []string
	for _, d := range l.DomainExtensions {
		items = append(items, d.Domain+":"+d.CertificateID)
	}
	return sorted(items...)
}

func clbListenerCells() []cell {
	const all, layer4, layer7, checksHTTP = "tcp udp http https", "tcp udp", "http https", "tcp http https"
	plain := func(key, on, param, first, second string, r removal, with ...string) cell {
		return cell{key: key, probe: onListeners(on, attribute(param), setCLBListener(param)), first: same(first),
			second: same(second), removal: r, with: with}
	}
	acl := []string{"acl-status", "on", "acl-id", "{acl1}", "acl-type", "white"}
	inserted := []string{"sticky-session", "on", "sticky-session-type", "insert", "cookie-timeout", "60"}
	checked := []string{"health-check-flag", "on", "health-check-type", "http"}

	// A switch that is off leaves the settings behind it without effect, which is reported.
	aclStatus := plain("acl-status", all, "AclStatus", "on", "off", kept(), acl...)
	sticky := plain("sticky-session", layer7, "StickySession", "on", "off", resetTo("off"), inserted...)
	stickyType := plain("sticky-session-type", layer7, "StickySessionType", "insert", "server", required(),
		append([]string{"cookie", "session"}, inserted...)...)
	stickyType.edit = onListeners(layer7, nil, setCLBListener("StickySessionType", "Cookie", "other")).edit
	aclStatus.idles, sticky.idles, stickyType.idles = true, true, true

	// The port of a node backend is the node port, which differs from listener to listener.
	checkPort := plain("health-check-connect-port", all, "HealthCheckConnectPort", "9000", "9001",
		resetTo("the backend's port"), checked...)
	checkPort.read = onListeners(all, func(r *subject, l sim.Listener) string {
		if port := l.Attributes["HealthCheckConnectPort"]; port != strconv.Itoa(r.Group(l.GroupID).Backends[0].Port) {
			return port
		}
		return "the backend's port"
	}, nil).read
	ports := func(_ *subject, web *v1.Service) { rig.TCPPorts(80, 443, 8443)(web) }

	return []cell{
		{key: "protocol-port", probe: one((*subject).ports), first: same("http:80"), second: value{"tcp:80", "tcp:80"},
			removal: resetTo("tcp:80")},
		{key: "forward-port", probe: one((*subject).ports),
			with: []string{"protocol-port", "http:80,https:443,https:8443", "cert-id", "{cert1}"}, prepare: ports,
			first: value{"80:443", "http:80>443 https:443 https:8443"}, second: value{"80:8443", "http:80>8443 https:443 https:8443"},
			removal: resetTo("http:80 https:443 https:8443")},
		plain("scheduler", all, "Scheduler", "rr", "wlc", resetTo("wrr")),
		aclStatus,
		plain("acl-id", all, "AclId", "{acl1}", "{acl2}", required(), acl...),
		plain("acl-type", all, "AclType", "white", "black", required(), acl...),
		plain("persistence-timeout", "tcp", "PersistenceTimeout", "1800", "0", resetTo("0")),
		plain("established-timeout", "tcp", "EstablishedTimeout", "10", "600", resetTo("900")),
		{key: "proxy-protocol", probe: onListeners(layer4, attribute("ProxyProtocolV2Enabled"), setCLBListener("ProxyProtocolV2Enabled")),
			first: value{"on", "true"}, second: value{"off", "false"}, removal: resetTo("false")},
		plain("connection-drain", layer4, "ConnectionDrain", "on", "off", resetTo("off"), "scheduler", "wrr"),
		plain("connection-drain-timeout", layer4, "ConnectionDrainTimeout", "30", "10", resetTo("900"), "connection-drain", "on"),
		plain("idle-timeout", layer7, "IdleTimeout", "60", "1", resetTo("15")),
		plain("request-timeout", layer7, "RequestTimeout", "180", "1", resetTo("60")),
		sticky, stickyType,
		plain("cookie-timeout", layer7, "CookieTimeout", "86400", "1", required(), inserted...),
		plain("cookie", layer7, "Cookie", "JSESSIONID", "sid", required(), "sticky-session", "on", "sticky-session-type", "server"),
		plain("xforwardedfor-proto", layer7, "XForwardedFor_proto", "on", "off", resetTo("off")),
		plain("xforwardedfor-slbport", layer7, "XForwardedFor_SLBPORT", "on", "off", resetTo("off")),
		plain("xforwardedfor-clientsrcport", layer7, "XForwardedFor_ClientSrcPort", "on", "off", resetTo("off")),
		plain("cert-id", "https", "ServerCertificateId", "{cert1}", "{cert2}", kept()),
		{key: "domain-extensions", first: same("a.example.com:{cert2}"), second: same("a.example.com:{cert3}"), removal: kept(),
			probe: onListeners("https", domainsOf, func(r *subject, l sim.Listener, cloudValue string) {
				_, id, _ := strings.Cut(cloudValue, ":")
				r.console("SetDomainExtensionAttribute", "DomainExtensionId", l.DomainExtensions[0].ID, "ServerCertificateId", id)
			})},
		plain("http2-enabled", "https", "EnableHttp2", "off", "on", resetTo("on")),
		plain("tls-cipher-policy", "https", "TLSCipherPolicy", "tls_cipher_policy_1_2_strict_with_1_3", "tls_cipher_policy_1_1", kept()),
		{key: "health-check-switch", probe: onListeners(layer4, attribute("HealthCheck"), setCLBListener("HealthCheckSwitch")),
			first: same("off"), second: same("on"), removal: resetTo("on")},
		plain("health-check-flag", layer7, "HealthCheck", "on", "off", resetTo("off")),
		plain("health-check-type", "tcp", "HealthCheckType", "http", "tcp", resetTo("tcp")),
		checkPort,
		plain("healthy-threshold", all, "HealthyThreshold", "10", "2", resetTo("3"), checked...),
		plain("unhealthy-threshold", all, "UnhealthyThreshold", "2", "10", resetTo("3"), checked...),
		plain("health-check-interval", all, "HealthCheckInterval", "50", "1", resetTo("2"), checked...),
		plain("health-check-connect-timeout", layer4, "HealthCheckConnectTimeout", "300", "1", resetTo("5")),
		plain("health-check-timeout", layer7, "HealthCheckTimeout", "300", "1", resetTo("5"), checked...),
		plain("health-check-uri", checksHTTP, "HealthCheckURI", "/Healthz?full=1", "/ready", kept(), checked...),
		plain("health-check-domain", checksHTTP, "HealthCheckDomain", "shop.example.com", "example.org", resetTo("$_ip"), checked...),
		plain("health-check-httpcode", checksHTTP, "HealthCheckHttpCode", "http_2xx,http_3xx", "http_4xx", resetTo("http_2xx"), checked...),
		plain("health-check-method", layer7, "HealthCheckMethod", "get", "head", kept(), checked...),
	}
}
