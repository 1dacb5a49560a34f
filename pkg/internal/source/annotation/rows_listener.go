package annotation

// The keys of listeners and server groups that code refers to.
const (
	ProtocolPort           Key = "protocol-port"
	ListenerPortRange      Key = "listener-port-range"
	ForwardPort            Key = "forward-port"
	Scheduler              Key = "scheduler"
	ACLStatus              Key = "acl-status"
	ACLID                  Key = "acl-id"
	ACLType                Key = "acl-type"
	PersistenceTimeout     Key = "persistence-timeout"
	ProxyProtocol          Key = "proxy-protocol"
	ConnectionDrain        Key = "connection-drain"
	ConnectionDrainTimeout Key = "connection-drain-timeout"
	PreserveClientIP       Key = "preserve-client-ip"
	StickySession          Key = "sticky-session"
	StickySessionType      Key = "sticky-session-type"
	ForwardedProto         Key = "xforwardedfor-proto"
	CertID                 Key = "cert-id"
	DomainExtensions       Key = "domain-extensions"
	AdditionalCertIDs      Key = "additional-cert-ids"
	CACert                 Key = "cacert"
	CACertID               Key = "cacert-id"
)

func layer4() []Protocol { return []Protocol{TCP, UDP} }
func layer7() []Protocol { return []Protocol{HTTP, HTTPS} }

func listenerRows() []Row {
	withACL := []Need{{Key: ACLStatus, Value: On}}
	sticky := Need{Key: StickySession, Value: On}
	draining := []Need{{Key: ConnectionDrain, Value: On}}
	header := func(key Key, param, what string) Row {
		return Row{Key: key, Help: "Sends " + what + " to the backend in a header.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: layer7(), Default: Off, Removal: Reset, Param: param}}
	}
	proxyField := func(key Key, param, what string) Row {
		return Row{Key: key, Help: "Adds " + what + " to the PROXY header.",
			NLB: &Rule{Scope: Listener, Type: boolean(), Param: "ProxyProtocolV2Config." + param, Needs: []Need{{Key: ProxyProtocol, Value: On}}, official: onlyOn()}}
	}
	return []Row{
		{Key: ProtocolPort, Help: "The listener protocol of Service ports. By default the port's own.", Guards: true,
			CLB: &Rule{Scope: Service, Type: perPort("protocol:port (tcp, udp, http, https)", oneOf("TCP", "UDP", "HTTP", "HTTPS")), Change: Replaces, Removal: Reset},
			NLB: &Rule{Scope: Service, Type: perPort("protocol:port (tcp, udp, tcpssl)", oneOf("TCP", "UDP", "TCPSSL")), Change: Replaces, Removal: Reset}},
		{Key: ListenerPortRange, Help: "Makes a Service port listen on a range of ports, each forwarded to the same port of the pod. Needs pod backends.", Guards: true,
			NLB: &Rule{Scope: Service, Type: perPort("start-end:port", portRange()), Change: Replaces, Removal: Reset}},
		{Key: ForwardPort, Help: "Redirects an HTTP port to an HTTPS port.", Guards: true,
			CLB: &Rule{Scope: Service, Type: perPort("httpPort:httpsPort", port()), Change: Replaces, Removal: Reset}},
		{Key: Scheduler, Help: "How a backend is chosen. Only wrr and wlc use weights. An existing listener keeps its own. A CLB cannot switch to or between sch, tch and qch in place.",
			CLB: &Rule{Scope: Listener, Type: oneOf("rr", "wrr", "wlc", "sch", "tch", "qch"), Default: "wrr", Former: "rr", Sent: true, Removal: Reset, Param: "Scheduler",
				ValueProtocols: map[string][]Protocol{"sch": layer4(), "tch": layer4(), "qch": {UDP}}},
			NLB: &Rule{Scope: Group, Type: oneOf("wrr", "wlc", "rr", "sch", "tch", "qch"), Default: "wrr", Removal: Reset, Param: "Scheduler",
				ValueProtocols: map[string][]Protocol{"qch": {UDP}}}},
		{Key: ACLStatus, Help: "Turns access control on.", Guards: true,
			CLB: &Rule{Scope: Listener, Type: onOff(), Default: Off, Param: "AclStatus", Requires: map[string][]Key{On: {ACLID, ACLType}}}},
		{Key: ACLID, Help: "The access control lists. No new port opens until acl-status is stated too. An empty allow list admits everyone.", Guards: true,
			CLB: &Rule{Scope: Listener, Type: setOf(id("acl")), Param: "AclId", Needs: withACL}},
		{Key: ACLType, Help: "Whether the lists allow (white) or deny (black).", Guards: true,
			CLB: &Rule{Scope: Listener, Type: oneOf("white", "black"), Param: "AclType", Needs: withACL}},
		{Key: PersistenceTimeout, Help: "How long a client address stays with one backend. 0 turns that off.",
			CLB: &Rule{Scope: Listener, Type: seconds(0, 3600), Protocols: []Protocol{TCP}, Default: "0", Removal: Reset, Param: "PersistenceTimeout"}},
		{Key: "established-timeout", Help: "How long an idle TCP connection is kept.",
			CLB: &Rule{Scope: Listener, Type: seconds(10, 900), Protocols: []Protocol{TCP}, Default: "900", Removal: Reset, Param: "EstablishedTimeout"}},
		{Key: "idle-timeout", Help: "How long an idle connection is kept. An NLB allows less for UDP.",
			CLB: &Rule{Scope: Listener, Type: seconds(1, 60), Protocols: layer7(), Default: "15", Removal: Reset, Param: "IdleTimeout"},
			NLB: &Rule{Scope: Listener, Type: seconds(10, 900), Default: "900", DefaultFor: map[Protocol]string{UDP: "20"}, Removal: Reset, Param: "IdleTimeout"}},
		{Key: "request-timeout", Help: "How long a backend may take to answer.",
			CLB: &Rule{Scope: Listener, Type: seconds(1, 180), Protocols: layer7(), Default: "60", Removal: Reset, Param: "RequestTimeout"}},
		{Key: "cps", Help: "New connections per second and zone. 0 is unlimited.",
			NLB: &Rule{Scope: Listener, Type: number(0, 1000000, ""), Param: "Cps", official: zeroIsUnset}},
		{Key: ProxyProtocol, Help: "Sends a PROXY protocol v2 header to the backend. Switching interrupts traffic.",
			CLB: &Rule{Scope: Listener, Type: boolean(), Protocols: layer4(), Default: Off, Removal: Reset, Param: "ProxyProtocolV2Enabled", Disruptive: true, official: exactly(On, On, Off)},
			NLB: &Rule{Scope: Listener, Type: boolean(), Default: Off, Removal: Reset, Param: "ProxyProtocolEnabled", Disruptive: true, official: onlyOn()}},
		proxyField("ppv2-pvl-ep-id-enabled", "Ppv2PrivateLinkEpIdEnabled", "the PrivateLink endpoint id"),
		proxyField("ppv2-pvl-eps-id-enabled", "Ppv2PrivateLinkEpsIdEnabled", "the PrivateLink service id"),
		proxyField("ppv2-pvl-vpc-id-enabled", "Ppv2VpcIdEnabled", "the VPC id"),
		{Key: ConnectionDrain, Help: "Gives the open connections of a removed backend a time to finish. On by default on a CLB's TCP listeners, unless the scheduler is known to use weights. Without it, an NLB leaves them open.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: layer4(), Default: Off, Removal: Reset, Param: "ConnectionDrain"},
			NLB: &Rule{Scope: Group, Type: boolean(), Default: Off, Removal: Reset, Param: "ConnectionDrainEnabled", official: onlyOn()}},
		{Key: ConnectionDrainTimeout, Help: "How long those connections may last.",
			CLB: &Rule{Scope: Listener, Type: seconds(10, 900), Protocols: layer4(), Default: "900", Sent: true, Removal: Reset, Param: "ConnectionDrainTimeout", Needs: draining},
			NLB: &Rule{Scope: Group, Type: seconds(0, 900), Default: "10", Removal: Reset, Param: "ConnectionDrainTimeout", Needs: draining, official: zeroIsUnset}},
		{Key: PreserveClientIP, Help: "Lets the backend see the client's address.",
			NLB: &Rule{Scope: Group, Type: boolean(), ValueProtocols: map[string][]Protocol{On: layer4()}, Param: "PreserveClientIpEnabled", official: onlyOn()}},
		{Key: StickySession, Help: "Keeps a client with one backend by a cookie.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: layer7(), Default: Off, Sent: true, Removal: Reset, Param: "StickySession", Requires: map[string][]Key{On: {StickySessionType}}}},
		{Key: StickySessionType, Help: "Whether the balancer inserts the cookie or rewrites the server's.",
			CLB: &Rule{Scope: Listener, Type: oneOf("insert", "server"), Protocols: layer7(), Param: "StickySessionType", Needs: []Need{sticky},
				Requires: map[string][]Key{"insert": {"cookie-timeout"}, "server": {"cookie"}}}},
		{Key: "cookie-timeout", Help: "The lifetime of an inserted cookie.",
			CLB: &Rule{Scope: Listener, Type: seconds(1, 86400), Protocols: layer7(), Param: "CookieTimeout", Needs: []Need{sticky, {Key: StickySessionType, Value: "insert"}}}},
		{Key: "cookie", Help: "The name of the server's cookie.",
			CLB: &Rule{Scope: Listener, Type: matching("1 to 200 ASCII letters, digits, '_' or '-'", `[A-Za-z0-9_-]{1,200}`), Protocols: layer7(), Param: "Cookie", Needs: []Need{sticky, {Key: StickySessionType, Value: "server"}}}},
		header(ForwardedProto, "XForwardedFor_proto", "the listener's protocol"),
		header("xforwardedfor-slbport", "XForwardedFor_SLBPORT", "the listener's port"),
		header("xforwardedfor-clientsrcport", "XForwardedFor_ClientSrcPort", "the client's port"),
	}
}

func tlsRows() []Row {
	https, tcpssl := []Protocol{HTTPS}, []Protocol{TCPSSL}
	const policy = "tls_cipher_policy_1_"
	policies := oneOf(policy+"0", policy+"1", policy+"2", policy+"2_strict", policy+"2_strict_with_1_3")
	return []Row{
		{Key: CertID, Help: "The server certificate. On a CLB a missing or expired one is refused before it is used.",
			CLB: &Rule{Scope: Listener, Type: certificateID(), Protocols: https, Param: "ServerCertificateId"},
			NLB: &Rule{Scope: Listener, Type: indexed(certificateID()), Protocols: tcpssl, Param: "CertificateIds"}},
		{Key: DomainExtensions, Help: "All further certificates, chosen by server name. Empty removes them.",
			CLB: &Rule{Scope: Listener, Type: keyedBy(":", tuple("domain:certificateId", 2, domainName(), certificateID())), Protocols: https,
				Update: "CreateDomainExtension", Later: true, EmptyIsValue: true}},
		{Key: AdditionalCertIDs, Help: "All further certificates, chosen by server name. Empty removes them.",
			NLB: &Rule{Scope: Listener, Type: setOf(certificateID()), Protocols: tcpssl, Update: "AssociateAdditionalCertificatesWithListener", Later: true, EmptyIsValue: true}},
		{Key: CACert, Help: "Demands a certificate from clients.", Guards: true,
			NLB: &Rule{Scope: Listener, Type: boolean(), Protocols: tcpssl, Default: Off, Param: "CaEnabled", Requires: map[string][]Key{On: {CACertID}}, official: onlyOn()}},
		{Key: CACertID, Help: "The authority that signs the clients' certificates.", Guards: true,
			NLB: &Rule{Scope: Listener, Type: indexed(certificateID()), Protocols: tcpssl, Param: "CaCertificateIds", Needs: []Need{{Key: CACert, Value: On}}}},
		{Key: "tls-cipher-policy", Help: "The TLS versions and ciphers that are accepted. An existing listener keeps its own.", Guards: true,
			CLB: &Rule{Scope: Listener, Type: either(policies, id("tls")), Protocols: https, Default: policy + "2", Former: policy + "0", Initial: true, Param: "TLSCipherPolicy"},
			NLB: &Rule{Scope: Listener, Type: either(policies, lowerCase(matching("the id of a custom policy", `[a-z]+-[a-z0-9-]+`))), Protocols: tcpssl, Default: policy + "2", Former: policy + "0", Initial: true, Param: "SecurityPolicyId"}},
		{Key: "http2-enabled", Help: "Offers HTTP/2 to clients.",
			CLB: &Rule{Scope: Listener, Type: onOff(), Protocols: https, Default: On, Removal: Reset, Param: "EnableHttp2"}},
		{Key: "alpn", Help: "Negotiates the application protocol.",
			NLB: &Rule{Scope: Listener, Type: boolean(), Protocols: tcpssl, Default: Off, Param: "AlpnEnabled", Requires: map[string][]Key{On: {"alpn-policy"}}, official: onlyOn()}},
		{Key: "alpn-policy", Help: "The application protocols that are offered.",
			NLB: &Rule{Scope: Listener, Type: oneOf("HTTP1Only", "HTTP2Only", "HTTP2Optional", "HTTP2Preferred"), Protocols: tcpssl, Param: "AlpnPolicy", Needs: []Need{{Key: "alpn", Value: On}}}},
	}
}
