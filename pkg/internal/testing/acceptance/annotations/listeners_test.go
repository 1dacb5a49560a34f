package annotations

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// listenerWrites lists the creations and deletions of CLB listeners since the last update, as "+80" and "-443".
func (r *subject) listenerWrites() []string {
	var steps []string
	for _, call := range r.CloudWrites() {
		switch sign := map[byte]string{'C': "+", 'D': "-"}[call.Action[0]]; {
		case call.Code != "" && call.Code != "ServiceIsConfiguring":
			r.T.Fatalf("the cloud refused %s", call)
		case call.Code == "" && sign != "" && strings.HasSuffix(call.Action, "Listener"):
			steps = append(steps, sign+call.Params["ListenerPort"])
		}
	}
	return steps
}

func TestRedirectsChangeInOrder(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(rig.TCPPorts(80, 443, 8080, 8443), r.with("cert-id", "{cert1}"))
		for _, step := range []struct {
			protocols, forward, ports string
			// Each chain lists steps that must come in that order. No other listener is touched.
			chains []string
		}{
			{"http:80,https:443,http:8080", "80:443", "http:8080 http:80>443 https:443 tcp:8443",
				[]string{"-443 +443 -80 +80", "-8080 +8080"}},
			{"http:80,https:443,http:8080", "80:443,8080:443", "http:8080>443 http:80>443 https:443 tcp:8443", []string{"-8080 +8080"}},
			{"http:80,https:8443,http:8080", "80:8443", "http:8080 http:80>8443 https:8443 tcp:443",
				[]string{"-8443 +8443 -80 +80", "-80 -443 +443", "-8080 +8080", "-8080 -443"}},
			{"https:80,http:8443,http:8080", "8443:80", "http:8080 http:8443>80 https:80 tcp:443", []string{"-80 +80 -8443 +8443"}},
			{"", "", "tcp:443 tcp:80 tcp:8080 tcp:8443", []string{"-8443 -80 +80", "-8443 +8443", "-8080 +8080"}},
		} {
			r.annotate("protocol-port", step.protocols, "forward-port", step.forward)
			r.expectReady()
			r.Equal("the listeners", r.ports(), step.ports)
			done := r.listenerWrites()
			r.Equal("the steps", slices.Sorted(slices.Values(done)),
				slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(step.chains, " ")))))
			for _, chain := range step.chains {
				order := strings.Fields(chain)
				r.Equal("the order of steps", slices.DeleteFunc(slices.Clone(done),
					func(step string) bool { return !slices.Contains(order, step) }), order)
			}
			r.expectQuietAudit()
		}
	})
}

func TestRedirectNeedsItsTarget(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(rig.TCPPorts(80, 443), r.with("protocol-port", "http:80,https:443", "cert-id", "{cert1}"))
		r.annotate("forward-port", "80:444")
		r.expectRefusal("PortUnsupported", "port 444, which has no HTTPS listener")
		r.expectWrites()

		r.annotate("forward-port", "80:443")
		r.expectWell()
		r.Equal("the groups, one for the redirect too", len(r.CLB(r.Web).Groups), 2)
		r.annotate("idle-timeout", "30")
		r.expectWrites("SetLoadBalancerHTTPSListenerAttribute")

		for _, drop := range []struct {
			edit   rig.Edit
			writes []string
		}{
			{r.with("protocol-port", "http:80"), nil},
			// The listener must stay, but its node port is free for another Service.
			{rig.TCPPorts(80), []string{"RemoveVServerGroupBackendServers"}},
		} {
			r.update(r.with("protocol-port", "http:80,https:443"), drop.edit)
			r.expectRefusal("InvalidAnnotation", "forward-port", "change or remove the redirect")
			r.expectWrites(drop.writes...)
			r.Equal("the listeners", r.ports(), "http:80>443 https:443")
		}
	})
}

func TestProtocolChangeIsCheckedBeforeTheOldListenerGoes(t *testing.T) {
	t.Parallel()
	bothKindsBothWays(t, func(r *subject) {
		r.create()
		secure := r.Pick("https:80", "tcpssl:80")
		r.annotate("protocol-port", secure)
		r.expectRefusal("InvalidCertificate", "needs a certificate", "cert-id")
		r.Equal("the listeners without a certificate", r.ports(), "tcp:80")

		r.annotate("cert-id", "1234567-cn-hangzhou")
		r.Equal("the listeners with a certificate that does not exist", r.ports(), "tcp:80")
		r.expectFailure("InvalidCertificate", "cert-id: ", "1234567-cn-hangzhou does not exist")

		r.annotate("cert-id", "{cert1}")
		r.expectWell()
		r.Equal("the listeners", r.ports(), secure)
		r.Equal("the backends", r.members(r.firstGroup()), "node-1,node-2")
		r.Equal("the groups", len(r.Cloud.NLBGroups())+len(slices.Concat(r.Cloud.CLBs(), []sim.CLB{{}})[0].Groups), 1)
	})
}

func TestProtocolChangeKeepsAPortRestricted(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(r.with("acl-status", "on", "acl-type", "white", "acl-id", "{acl2},{acl1}"))
		r.annotate("acl-id", "{acl1}, {acl2},")
		r.expectWrites()

		r.annotate("protocol-port", "http:80", "acl-id", "acl-missing")
		r.expectFailure("InvalidAnnotation", "acl-missing does not exist")
		r.expectWrites()

		// Only the old listener knows of the lists now, and a sync can end between its deletion and its successor.
		r.update(rig.Unannotate("acl-status", "acl-type", "acl-id"))
		r.expectRefusal("PortConflict", "which the Service does not name")
		r.expectWrites()

		r.annotate("acl-status", "on", "acl-type", "white", "acl-id", "{acl1},{acl2}")
		listener := r.BalancerOf(r.Web).Listeners[0]
		r.Equal("the listener",
			[]string{listener.Protocol, listener.Attributes["AclStatus"], listener.Attributes["AclType"], listener.Attributes["AclId"]},
			[]string{"http", "on", "white", sorted(r.expand("{acl1}"), r.expand("{acl2}"))})
		r.expectQuietAudit()
	})
}

func TestEveryCertificateIsCheckedBeforeUse(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(rig.TCPPorts(80, 443), r.with("protocol-port", "https:443", "cert-id", "{expired}"))
		r.expectFailure("InvalidCertificate", "{expired} expired on 1999-02-03")
		r.Equal("the listeners", r.ports(), "tcp:80")

		r.annotate("cert-id", "{cert1}")
		r.expectWell()
		for _, mistake := range [][]string{
			{"cert-id", "{expired}", "expired on"}, {"cert-id", "gone", "does not exist"},
			{"domain-extensions", "a.example.com:{expired}", "expired on"}, {"domain-extensions", "a.example.com:gone", "does not exist"},
		} {
			r.annotate("cert-id", "{cert1}", mistake[0], mistake[1])
			r.expectFailure("InvalidCertificate", mistake[0], mistake[2])
			r.expectWrites()
		}
	})
}

func TestExtraDomains(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create(rig.TCPPorts(443), r.with("protocol-port", "https:443", "cert-id", "{cert1}",
			"domain-extensions", "a.example.com:{cert2}, *.example.org:{cert2}"))
		r.expectWrites("CreateLoadBalancer", "CreateVServerGroup", "CreateLoadBalancerHTTPSListener",
			"CreateDomainExtension", "CreateDomainExtension", "StartLoadBalancerListener")
		r.CatchUp() // A domain is changed by an id that only a read gives.
		r.annotate("domain-extensions", "a.example.com:{cert3},*.example.org:{cert2}")
		r.expectWrites("SetDomainExtensionAttribute")

		// The list is the whole truth, and a full listener can swap a domain.
		r.console("CreateDomainExtension", "LoadBalancerId", r.BalancerID(r.Web), "ListenerPort", "443",
			"Domain", "by.hand.example.com", "ServerCertificateId", "{cert1}")
		r.annotate("domain-extensions", "a.example.com:{cert3},*.example.org:{cert2},b.example.com:{cert2}")
		r.expectWell()
		r.Equal("the domains", domainsOf(r, r.BalancerOf(r.Web).Listeners[0]),
			r.expand("*.example.org:{cert2},a.example.com:{cert3},b.example.com:{cert2}"))

		r.annotate("domain-extensions", "")
		r.expectWell()
		r.Equal("the domains", domainsOf(r, r.BalancerOf(r.Web).Listeners[0]), "")
	})
}

func TestAdditionalCertificatesGoInBatches(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		r.create(r.with("protocol-port", "TCPSSL:80", "cert-id", "{cert1}"))
		var ids []string
		for range 16 {
			ids = append(ids, r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS}).ID)
		}
		r.annotate("additional-cert-ids", strings.Join(ids, ","))
		r.expectWrites("AssociateAdditionalCertificatesWithListener", "AssociateAdditionalCertificatesWithListener")
		r.Equal("the certificates", sorted(r.BalancerOf(r.Web).Listeners[0].AdditionalCertificates...), sorted(ids...))
		r.annotate("additional-cert-ids", "")
		r.expectWell()
		r.Equal("the certificates", sorted(r.BalancerOf(r.Web).Listeners[0].AdditionalCertificates...), "")
	})
}

func TestRemovingAFeatureWholeResetsIt(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		feature := []string{"sticky-session", "on", "sticky-session-type", "insert", "cookie-timeout",
			"60", "health-check-flag", "on", "health-check-uri", "/ok", "healthy-threshold", "9"}
		r.create(r.with("protocol-port", "http:80"), r.with(feature...))
		r.console("SetLoadBalancerHTTPListenerAttribute", "LoadBalancerId", r.BalancerID(r.Web), "ListenerPort", "80", "IdleTimeout", "44")
		r.CatchUp()
		r.update(rig.Unannotate(feature...))
		r.expectWell()
		a := r.BalancerOf(r.Web).Listeners[0].Attributes
		r.Equal("stickiness, the check and a timeout that was never annotated",
			[]string{a["StickySession"], a["HealthCheck"], a["IdleTimeout"]}, []string{"off", "off", "44"})

		// What was set behind the switch does not come back with it.
		r.annotate("health-check-flag", "on")
		r.Equal("the threshold", r.BalancerOf(r.Web).Listeners[0].Attributes["HealthyThreshold"], "3")
	})
}

func TestTCPAndUDPShareAPort(t *testing.T) {
	t.Parallel()
	bothKindsBothWays(t, func(r *subject) {
		secure := r.Pick("https:443", "tcpssl:443")
		r.create(rig.Ports(rig.TCP(443), rig.UDP(443)), r.with("protocol-port", secure, "cert-id", "{cert1}", "scheduler", "qch"))
		r.expectWell()
		r.Equal("the listeners", r.ports(), secure+" udp:443")
		r.update(rig.Ports(rig.UDP(443), v1.ServicePort{Name: "sctp", Protocol: v1.ProtocolSCTP, Port: 9}), rig.Unannotate("protocol-port"))
		r.expectRefusal("PortUnsupported", "does not serve SCTP")
		r.Equal("the listeners", r.ports(), "udp:443")
	})
}

func TestFirstProtocolOfAPortWins(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		r.create(r.with("protocol-port", "http:80,tcp:80,http:81"))
		r.expectWarning("NoEffect", "the first, HTTP, is used", "names the port 81, which the Service does not have")
		r.Equal("the listeners", r.ports(), "http:80")
	})
}

func TestNewTargetPortMovesTheListenerWithoutAGap(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create()
		r.update(rig.ENI)
		r.expectWrites("CreateVServerGroup", "SetLoadBalancerTCPListenerAttribute", "DeleteVServerGroup")
		r.Equal("the backends", r.members(r.firstGroup()), "10.1.0.1")
	})
}

func TestRefusedSchedulerDoesNotHoldUpOtherChanges(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.CLB, func(r *subject) {
		r.create()
		r.update(rig.ENI, r.with("scheduler", "sch", "established-timeout", "60"))
		r.expectFailure("CloudRefused", "Scheduler", "request id")
		r.Equal("the timeout", r.BalancerOf(r.Web).Listeners[0].Attributes["EstablishedTimeout"], "60")
		r.Equal("the backends", r.members(r.firstGroup()), "10.1.0.1")
	})
}

func TestPortRanges(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		named := rig.TCP(80)
		named.TargetPort = intstr.FromString("http")
		r.create(rig.ENI, rig.Ports(named, rig.TCP(443)),
			r.with("listener-port-range", "1000-2000:80", "health-check-connect-port", "9000"))
		r.update(rig.Unannotate("health-check-connect-port"))
		r.expectWell()
		r.Equal("the listeners", r.ports(), "tcp:1000-2000 tcp:443")
		ranged, _ := r.NLB(r.Web).Listener("TCP", 0)
		group, name := r.Group(ranged.GroupID), "k8s.1000_2000.TCP.web.default."+rig.ClusterID
		r.Equal("the range",
			[]any{ranged.Description, group.Name, group.Attributes["AnyPortEnabled"],
				group.Attributes["HealthCheckConnectPort"], group.Backends[0].Port}, []any{name, name, "true", "8080", 0})

		for _, mistake := range [][]string{
			{"listener-port-range", "400-500:80", "PortConflict", "overlap"},
			{"listener-port-range", "500-400:80", "InvalidAnnotation", "start < end"},
			{backendType, "ecs", "InvalidAnnotation", "needs pods as backends"},
		} {
			r.annotate("listener-port-range", "1000-2000:80", mistake[0], mistake[1])
			r.expectRefusal(mistake[2], mistake[3])
			r.expectWrites()
		}
	})
}

func TestTLSSettingsReachOnlyTCPSSL(t *testing.T) {
	t.Parallel()
	bothWays(t, rig.NLB, func(r *subject) {
		r.create(r.with("cert-id", "{cert1}", "alpn", "on", "alpn-policy", "HTTP2Only", "tls-cipher-policy", "tls_cipher_policy_1_2"))
		r.expectWarning("NoEffect", "cert-id", "alpn:", "tls-cipher-policy", "does nothing on TCP listeners",
			"name the TLS ports in protocol-port")
		r.annotate("protocol-port", "tcpssl:80", "preserve-client-ip", "on")
		r.expectWarning("NoEffect", `preserve-client-ip: "on" does nothing on TCPSSL listeners`)
		r.Equal("the group's name", strings.Contains(r.firstGroup().Name, ".TCPSSL."), true)
		r.Equal("the policy", r.BalancerOf(r.Web).Listeners[0].Attributes["AlpnPolicy"], "HTTP2Only")
	})
}
