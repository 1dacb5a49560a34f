package sim

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// Where addresses come from when there is no Network and no vSwitch.
const (
	publicRange     = "198.18.0.0/15"
	publicIPv6Range = "2001:db8:ffff::/64"
	classicRange    = "100.127.0.0/16"
)

// traffic keeps the Network in step with the account.
type traffic struct {
	network *network.Network
	touched map[string]bool // balancers whose listeners may have changed
	health  map[string]bool // what tests have said about servers and addresses
	err     error
}

func newTraffic(options Options) traffic {
	return traffic{network: options.Network, touched: map[string]bool{}, health: map[string]bool{}}
}

// Resolve returns the addresses behind an NLB's DNS name, IPv4 first, or nil if no NLB has the name.
func (c *Cloud) Resolve(dnsName string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	id, _, _ := strings.Cut(dnsName, ".")
	if lb := c.nlbs.get(id); lb != nil && lb.DNSName == dnsName {
		return lb.published()
	}
	return nil
}

func (lb *NLB) published() []string {
	return nonEmpty(slices.Concat(
		each(lb.Zones, func(z NLBZone) string { return cmp.Or(z.PublicIP, z.PrivateIP) }),
		each(lb.Zones, func(z NLBZone) string { return z.IPv6 }))...)
}

// takeAddress gives a balancer or an EIP the address it asks for, else one of the Network, else one of the range.
func (c *Cloud) takeAddress(address, cidr, owner string) string {
	if address == "" && c.traffic.network != nil && !isIPv6(cidr) {
		local, err := c.traffic.network.AllocateIP()
		if err == nil {
			address = local.String()
		}
		c.traffic.fail(owner, err)
	}
	if address == "" {
		address = c.nextAddress(cidr)
	}
	c.addressOwners[address] = owner
	return address
}

func (t *traffic) fail(id string, err error) {
	if err != nil {
		t.err = errors.Join(t.err, fmt.Errorf("forward the traffic of %s: %w", id, err))
	}
}

// touch marks balancers for the next syncTraffic.
func (c *Cloud) touch(ids ...string) {
	for _, id := range ids {
		c.traffic.touched[id] = true
	}
}

func (c *Cloud) touchAll() {
	if c.traffic.network != nil {
		c.touch(each(c.clbs.all(), func(lb *CLB) string { return lb.ID })...)
		c.touch(each(c.nlbs.all(), func(lb *NLB) string { return lb.ID })...)
	}
}

func (c *Cloud) syncTraffic() {
	defer clear(c.traffic.touched)
	if c.traffic.network == nil || c.isClosed() {
		return
	}
	for id := range c.traffic.touched {
		var listeners []network.Listener
		var published []string
		if lb := c.clbs.get(id); lb != nil {
			running := c.clbListenersWhere(id, func(l *Listener) bool { return l.Status == "running" })
			listeners = each(running, func(l *Listener) network.Listener { return c.clbTraffic(lb, l) })
		}
		if lb := c.nlbs.get(id); lb != nil && lb.DNSName != "" {
			listeners = each(where(c.nlbListeners.children(id), c.forwards), func(l *Listener) network.Listener { return c.nlbTraffic(lb, l) })
			published = lb.published()
		}
		for i := range listeners {
			listeners[i].ProxyHeaderOnProbes = listeners[i].ProxyProtocol && c.options.Answers.ProxyHeaderOnProbes
			listeners[i].ZeroWeightStopsRoundRobin = c.options.Answers.ZeroWeightStopsRoundRobin
		}
		c.traffic.network.SetHost(nlbDNSName(id), parseAddresses(published)...)
		c.traffic.fail(id, c.traffic.network.SetBalancer(id, listeners))
	}
}

func (c *Cloud) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// forwards reports whether an NLB listener carries traffic, which a running job does not change.
func (c *Cloud) forwards(l *Listener) bool {
	return cmp.Or(c.settledStatus[l.ID], l.Status) == "Running"
}

func parseAddresses(addresses []string) []netip.Addr {
	return each(nonEmpty(addresses...), netip.MustParseAddr)
}

func seconds(value string) time.Duration { return time.Duration(atoi(value)) * time.Second }

func (b Backend) forNetwork() network.Backend {
	return network.Backend{IP: netip.MustParseAddr(b.IP), Port: b.Port, Weight: b.Weight}
}

// reachable leaves out the backends whose server is stopped or gone.
func (c *Cloud) reachable(backends []Backend) []network.Backend {
	return each(where(backends, func(b Backend) bool { return c.serverOf(b).running }), Backend.forNetwork)
}

func (c *Cloud) clbBackends(lb *CLB, l *Listener) []Backend {
	if g := c.clbGroups.get(l.GroupID); g != nil {
		return g.Backends
	}
	if l.Attributes["BackendServerPort"] == "" {
		return nil
	}
	return each(lb.DefaultBackends, func(b Backend) Backend {
		b.Port = atoi(l.Attributes["BackendServerPort"])
		return b
	})
}

// drainTime is how long connections outlive their backend's removal. Draining ends them at its timeout; without it,
// the cloud lets them run until they time out by themselves.
func drainTime(draining bool, drainTimeout, idleTimeout string) time.Duration {
	if draining {
		return seconds(drainTimeout)
	}
	return seconds(cmp.Or(idleTimeout, udpIdleTimeout))
}

func healthCheck(a map[string]string, protocol, method, domain, path string) *network.HealthCheck {
	if strings.HasPrefix(domain, "$") { // the backend's own address
		domain = ""
	}
	return &network.HealthCheck{
		Protocol: network.Protocol(strings.ToUpper(protocol)), Port: max(0, atoi(a["HealthCheckConnectPort"])),
		Method: strings.ToUpper(method), Host: domain, Path: path,
		StatusClasses:    each(splitCSV(a["HealthCheckHttpCode"]), func(code string) int { return atoi(strings.Trim(code, "htp_x")) }),
		HealthyThreshold: atoi(a["HealthyThreshold"]), UnhealthyThreshold: atoi(a["UnhealthyThreshold"]), Interval: seconds(a["HealthCheckInterval"]),
	}
}

func (c *Cloud) clbTraffic(lb *CLB, l *Listener) network.Listener {
	a := l.Attributes
	on := func(name string) bool { return a[name] == "on" }
	layer4 := l.Protocol == "tcp" || l.Protocol == "udp"
	out := network.Listener{
		ID: l.ID, Protocol: network.Protocol(strings.ToUpper(l.Protocol)), Port: l.Port,
		Addresses: parseAddresses(append(each(c.eipsOf(lb.ID), func(e *EIP) string { return e.Address }), lb.Address)),
		Scheduler: network.Scheduler(a["Scheduler"]), Persistence: seconds(a["PersistenceTimeout"]),
		Backends: c.reachable(c.clbBackends(lb, l)), Access: c.aclAccess(l),
		Drain:            drainTime(on("ConnectionDrain"), a["ConnectionDrainTimeout"], cmp.Or(a["EstablishedTimeout"], a["RequestTimeout"])),
		PreserveClientIP: layer4, ProxyProtocol: l.Protocol == "tcp" && a["ProxyProtocolV2Enabled"] == "true", RedirectPort: l.redirectPort(),
		Headers: network.ForwardedHeaders{
			For: on("XForwardedFor"), Proto: on("XForwardedFor_proto"), Port: on("XForwardedFor_SLBPORT"),
			ClientPort: on("XForwardedFor_ClientSrcPort"), BalancerID: on("XForwardedFor_SLBID"), BalancerIP: on("XForwardedFor_SLBIP"),
		},
	}
	if on("HealthCheck") {
		protocol := cmp.Or(a["HealthCheckType"], strings.TrimSuffix(l.Protocol, "s"))
		out.HealthCheck = healthCheck(a, protocol, a["HealthCheckMethod"], a["HealthCheckDomain"], a["HealthCheckURI"])
		// The controller times an NLB's checks and those of a node's health port by the wall clock. These it only reads.
		out.HealthCheck.ByClock = out.HealthCheck.Port == 0
	}
	if on("StickySession") {
		out.Sticky = &network.Sticky{Timeout: seconds(a["CookieTimeout"])}
		if a["StickySessionType"] == "server" {
			out.Sticky = &network.Sticky{Cookie: a["Cookie"]}
		}
	}
	if l.Protocol == "https" {
		out.TLS = c.tlsOf(a["ServerCertificateId"], a["CACertificateId"], a["TLSCipherPolicy"])
		for _, d := range l.DomainExtensions {
			out.TLS.ByDomain[d.Domain] = c.keyPairOf(d.CertificateID)
		}
		if out.TLS.ALPN = []string{"http/1.1"}; on("EnableHttp2") {
			out.TLS.ALPN = []string{"h2", "http/1.1"}
		}
	}
	return out
}

func (c *Cloud) nlbTraffic(lb *NLB, l *Listener) network.Listener {
	group := c.nlbGroups.get(l.GroupID)
	a, g := l.Attributes, group.Attributes
	out := network.Listener{
		ID: l.ID, Protocol: network.Protocol(l.Protocol), Port: l.Port,
		Addresses: parseAddresses(slices.Concat(each(lb.Zones, func(z NLBZone) []string { return []string{z.PublicIP, z.PrivateIP, z.IPv6} })...)),
		Scheduler: network.Scheduler(strings.ToLower(g["Scheduler"])), Backends: c.reachable(group.Backends),
		FailOpen: !c.options.Answers.FailClosed,
		Access:   c.securityGroupAccess(lb, l), Drain: drainTime(g["ConnectionDrainEnabled"] == "true", g["ConnectionDrainTimeout"], a["IdleTimeout"]),
		PreserveClientIP: g["PreserveClientIpEnabled"] == "true", ProxyProtocol: !l.isUDP() && a["ProxyProtocolEnabled"] == "true",
	}
	if l.Port == 0 {
		out.Port, out.EndPort = l.ports()
	}
	if g["HealthCheckEnabled"] == "true" {
		out.HealthCheck = healthCheck(g, g["HealthCheckType"], g["HttpCheckMethod"], g["HealthCheckDomain"], g["HealthCheckUrl"])
	}
	if l.Protocol != "TCPSSL" {
		return out
	}
	authority := ""
	if a["CaEnabled"] == "true" {
		authority = a["CaCertificateIds"]
	}
	out.TLS = c.tlsOf(a["CertificateIds"], authority, a["SecurityPolicyId"])
	for _, id := range l.AdditionalCertificates {
		for _, domain := range cmp.Or(c.certificates.get(id), &Certificate{}).Domains {
			out.TLS.ByDomain[domain] = c.keyPairOf(id)
		}
	}
	if a["AlpnEnabled"] == "true" {
		out.TLS.ALPN = map[string][]string{
			"HTTP1Only": {"http/1.1"}, "HTTP2Only": {"h2"}, "HTTP2Preferred": {"h2", "http/1.1"}, "HTTP2Optional": {"http/1.1", "h2"},
		}[a["AlpnPolicy"]]
	}
	return out
}

// keyPairOf is empty, which fails every handshake, if the certificate was deleted while a job was attaching it.
func (c *Cloud) keyPairOf(id string) tls.Certificate {
	cert := c.certificates.get(id)
	if cert == nil {
		return tls.Certificate{}
	}
	pair, err := cert.keyPair()
	c.traffic.fail(id, err)
	return pair
}

func (c *Cloud) tlsOf(certificateID, authorityID, policy string) *network.TLS {
	out := &network.TLS{
		Certificate: c.keyPairOf(certificateID), ByDomain: map[string]tls.Certificate{},
		MinVersion: cmp.Or(map[string]uint16{tlsPolicies[0]: tls.VersionTLS10, tlsPolicies[1]: tls.VersionTLS11}[policy], tls.VersionTLS12),
		MaxVersion: tls.VersionTLS12,
	}
	if strings.HasSuffix(policy, "with_1_3") || c.securityPolicies[policy] {
		out.MaxVersion = tls.VersionTLS13
	}
	if authority := c.certificates.get(authorityID); authority != nil {
		out.ClientCAs = x509.NewCertPool()
		out.ClientCAs.AppendCertsFromPEM([]byte(authority.CertPEM))
	}
	return out
}

// aclAccess applies a CLB listener's lists. An empty white list admits everybody.
func (c *Cloud) aclAccess(l *Listener) network.Access {
	var access network.Access
	white := l.Attributes["AclType"] == "white"
	for _, id := range l.activeACLs() {
		for _, e := range c.acls.get(id).Entries {
			access.Rules = append(access.Rules, network.Rule{Source: netip.MustParsePrefix(e.CIDR), Deny: !white})
		}
	}
	access.DefaultDeny = white && len(access.Rules) > 0
	return access
}

// securityGroupAccess applies an NLB's groups: by priority, Drop before Accept. What no rule matches is admitted.
func (c *Cloud) securityGroupAccess(lb *NLB, l *Listener) network.Access {
	var rules []SecurityRule
	for _, id := range lb.SecurityGroupIDs {
		rules = append(rules, where(c.securityGroups.get(id).Rules, func(rule SecurityRule) bool {
			return rule.Protocol == "ALL" || rule.Protocol == strings.TrimSuffix(l.Protocol, "SSL")
		})...)
	}
	slices.SortStableFunc(rules, func(a, b SecurityRule) int {
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(b.Policy, a.Policy))
	})
	return network.Access{Rules: each(rules, func(rule SecurityRule) network.Rule {
		source, _ := parseRange(rule.Source)
		from, to := rule.ports()
		return network.Rule{Source: source, Deny: rule.Policy == "Drop", FromPort: max(0, from), ToPort: max(0, to)}
	})}
}
