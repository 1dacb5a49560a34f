package network

import (
	"crypto/tls"
	"crypto/x509"
	"net/netip"
	"time"
)

// Protocol is what a listener speaks. Sockets, node ports and health checks use a subset.
type Protocol string

// The protocols of CLB and NLB listeners.
const (
	TCP    Protocol = "TCP"
	UDP    Protocol = "UDP"
	HTTP   Protocol = "HTTP"
	HTTPS  Protocol = "HTTPS"
	TCPSSL Protocol = "TCPSSL"
)

// transport is the protocol on the wire: TCP or UDP.
func (p Protocol) transport() Protocol {
	if p == UDP {
		return UDP
	}
	return TCP
}

// Scheduler chooses the backend of a new connection.
type Scheduler string

// The schedulers. The zero value means WeightedRoundRobin. All but RoundRobin pass over backends of weight 0.
const (
	RoundRobin         Scheduler = "rr"
	WeightedRoundRobin Scheduler = "wrr"
	LeastConnections   Scheduler = "wlc"
	SourceHash         Scheduler = "sch"
	TupleHash          Scheduler = "tch"
	QUICHash           Scheduler = "qch" // treated as TupleHash: QUIC is not parsed
)

// Listener describes one running listener. Leave a stopped listener out.
// The Network keeps the value, so do not change its slices afterwards.
type Listener struct {
	// ID is unique within the balancer. Health and open connections last as long as it stays the same.
	ID string
	// Addresses come from AllocateIP. Any other address (IPv6, say) is not bound, and only Dial reaches it.
	Addresses []netip.Addr
	Protocol  Protocol
	// Port is the only port, or the first one of a range that ends with EndPort.
	Port, EndPort int

	Scheduler Scheduler
	// Persistence keeps a source address on its backend until it has been away for this long.
	Persistence time.Duration
	// Sticky keeps an HTTP or HTTPS client on its backend by cookie.
	Sticky   *Sticky
	Backends []Backend

	// HealthCheck is nil when checks are off: every backend then gets traffic at once.
	HealthCheck *HealthCheck
	// FailOpen sends traffic to all backends when none is healthy.
	FailOpen bool
	Access   Access
	// Drain is how long open connections outlive their backend's removal. Zero cuts them at once.
	Drain time.Duration

	// PreserveClientIP lets the pod see the client's address, unless a node port hides it.
	PreserveClientIP bool
	// ProxyProtocol starts each TCP or TCPSSL backend connection with a PROXY v2 header.
	ProxyProtocol bool
	// ProxyHeaderOnProbes starts HTTP probes so too. Pods here take the header, and kube-proxy's own ports do not.
	ProxyHeaderOnProbes bool
	// ZeroWeightStopsRoundRobin makes RoundRobin pass over a backend of weight 0, as the other schedulers do.
	ZeroWeightStopsRoundRobin bool
	// TLS is required for HTTPS and TCPSSL.
	TLS *TLS
	// RedirectPort makes an HTTP listener answer every request with a redirect to HTTPS on that port.
	RedirectPort int
	Headers      ForwardedHeaders
}

func (l *Listener) lastPort() int { return max(l.Port, l.EndPort) }

// Backend is a member of a listener's server group: a pod address, or a node address with a node port.
type Backend struct {
	IP netip.Addr
	// Port 0 means the port that the client called, as in port ranges.
	Port   int
	Weight int
}

func (b Backend) key() netip.AddrPort { return addrPort(b.IP, b.Port) }

// Sticky is session stickiness by cookie.
type Sticky struct {
	// Cookie names the application's cookie, which is rewritten. If empty, the balancer inserts SERVERID.
	Cookie string
	// Timeout is the life of an inserted cookie.
	Timeout time.Duration
}

// HealthCheck describes the probes of a listener.
type HealthCheck struct {
	// Protocol is TCP, UDP or HTTP.
	Protocol Protocol
	// Port 0 means each backend's own port.
	Port int
	// Method, Host and Path make the HTTP request. They default to GET, the backend's address and "/".
	Method, Host, Path string
	// StatusClasses are the first digits of the HTTP codes that pass; 2 if empty.
	StatusClasses []int
	// The thresholds count consecutive results.
	HealthyThreshold, UnhealthyThreshold int
	// Interval is the cloud's figure; Options.HealthTimeScale shortens it.
	Interval time.Duration
	// ByClock counts the interval on Options.Clock, so that the stalls of a busy machine bring no verdict nearer.
	ByClock bool
}

// Health is what a listener's checks know about a backend.
type Health string

// The states of a backend. Only Healthy and CheckOff backends get traffic.
const (
	Unchecked Health = "unchecked" // no threshold reached yet
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
	CheckOff  Health = "off"
)

// BackendStatus is a backend with its live state.
type BackendStatus struct {
	Backend
	Health Health
}

// Access filters clients by source address. The first matching rule decides. The zero value admits everybody.
type Access struct {
	Rules []Rule
	// DefaultDeny refuses clients that match no rule.
	DefaultDeny bool
}

// Rule admits or refuses a range of sources.
type Rule struct {
	Source netip.Prefix
	Deny   bool
	// FromPort and ToPort limit the rule to some of the listener's ports. Zero means all.
	FromPort, ToPort int
}

func (a Access) admits(source netip.Addr, port int) bool {
	for _, rule := range a.Rules {
		if rule.Source.Contains(source) && (rule.ToPort == 0 || rule.FromPort <= port && port <= rule.ToPort) {
			return !rule.Deny
		}
	}
	return !a.DefaultDeny
}

// TLS is how a listener ends TLS. Network.IssueCertificate makes certificates that the Network's clients trust.
type TLS struct {
	// Certificate is served when no entry of ByDomain matches.
	Certificate tls.Certificate
	// ByDomain chooses by SNI. A key is a name, or a wildcard such as *.example.com.
	ByDomain map[string]tls.Certificate
	// ClientCAs, if set, demands a client certificate.
	ClientCAs *x509.CertPool
	// MinVersion and MaxVersion are as in tls.Config.
	MinVersion, MaxVersion uint16
	// ALPN lists the protocols on offer. With "h2", an HTTPS listener speaks HTTP/2.
	ALPN []string
}

// ForwardedHeaders selects what an HTTP or HTTPS listener adds to requests.
type ForwardedHeaders struct {
	For        bool // X-Forwarded-For
	Proto      bool // X-Forwarded-Proto
	Port       bool // X-Forwarded-Port
	ClientPort bool // X-Forwarded-Client-srcport
	BalancerID bool // SLB-ID
	BalancerIP bool // SLB-IP
}

func addrPort(ip netip.Addr, port int) netip.AddrPort {
	return netip.AddrPortFrom(ip, uint16(port))
}
