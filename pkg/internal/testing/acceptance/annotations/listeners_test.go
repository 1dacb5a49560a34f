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
func (s *scene) listenerWrites() []string {
	var steps []string
	for _, call := range s.Cloud.Calls(sim.Match{Writes: true}) {
		switch sign := map[byte]string{'C': "+", 'D': "-"}[call.Action[0]]; {
		case call.Code != "" && call.Code != "ServiceIsConfiguring":
			s.t.Fatalf("the cloud refused %s", call)
		case call.Code == "" && sign != "" && strings.HasSuffix(call.Action, "Listener"):
			steps = append(steps, sign+call.Params["ListenerPort"])
		}
	}
	return steps
}

func TestRedirectsChangeInOrder(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(rig.Ports(rig.TCP(80), rig.TCP(443), rig.TCP(8080), rig.TCP(8443)), s.with("cert-id", "{cert1}"))
		for _, step := range []struct {
			protocols, forward, ports string
			// Each chain lists steps that must come in that order. No other listener is touched.
			chains []string
		}{
			{"http:80,https:443,http:8080", "80:443", "http:8080 http:80>443 https:443 tcp:8443", []string{"-443 +443 -80 +80", "-8080 +8080"}},
			{"http:80,https:443,http:8080", "80:443,8080:443", "http:8080>443 http:80>443 https:443 tcp:8443", []string{"-8080 +8080"}},
			{"http:80,https:8443,http:8080", "80:8443", "http:8080 http:80>8443 https:8443 tcp:443", []string{"-8443 +8443 -80 +80", "-80 -443 +443", "-8080 +8080", "-8080 -443"}},
			{"https:80,http:8443,http:8080", "8443:80", "http:8080 http:8443>80 https:80 tcp:443", []string{"-80 +80 -8443 +8443"}},
			{"", "", "tcp:443 tcp:80 tcp:8080 tcp:8443", []string{"-8443 -80 +80", "-8443 +8443", "-8080 +8080"}},
		} {
			s.annotate("protocol-port", step.protocols, "forward-port", step.forward)
			s.wantReady()
			equal(t, "the listeners", step.ports, s.ports())
			done := s.listenerWrites()
			equal(t, "the steps", slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(step.chains, " ")))), slices.Sorted(slices.Values(done)))
			for _, chain := range step.chains {
				order := strings.Fields(chain)
				equal(t, "the order of steps", order, slices.DeleteFunc(slices.Clone(done), func(step string) bool { return !slices.Contains(order, step) }))
			}
			s.wantQuietAudit()
		}
	})
}

func TestRedirectNeedsItsTarget(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(rig.Ports(rig.TCP(80), rig.TCP(443)), s.with("protocol-port", "http:80,https:443", "cert-id", "{cert1}"))
		s.annotate("forward-port", "80:444")
		s.wantRefusal("PortUnsupported", "port 444, which has no HTTPS listener")
		s.wantWrites()

		s.annotate("forward-port", "80:443")
		s.wantWell()
		equal(t, "the groups, one for the redirect too", 2, len(s.CLB(s.web).Groups))
		s.annotate("idle-timeout", "30")
		s.wantWrites("SetLoadBalancerHTTPSListenerAttribute")

		for _, drop := range []struct {
			edit   rig.Edit
			writes []string
		}{
			{s.with("protocol-port", "http:80"), nil},
			// The listener must stay, but its node port is free for another Service.
			{rig.Ports(rig.TCP(80)), []string{"RemoveVServerGroupBackendServers"}},
		} {
			s.update(s.with("protocol-port", "http:80,https:443"), drop.edit)
			s.wantRefusal("InvalidAnnotation", "forward-port", "change or remove the redirect")
			s.wantWrites(drop.writes...)
			equal(t, "the listeners", "http:80>443 https:443", s.ports())
		}
	})
}

func TestProtocolChangeIsCheckedBeforeTheOldListenerGoes(t *testing.T) {
	t.Parallel()
	forKindsBothWays(t, func(t *testing.T, s *scene) {
		s.create()
		secure := s.pick("https:80", "tcpssl:80")
		s.annotate("protocol-port", secure)
		s.wantRefusal("InvalidCertificate", "needs a certificate", "cert-id")
		equal(t, "the listeners without a certificate", "tcp:80", s.ports())

		s.annotate("cert-id", "1234567-cn-hangzhou")
		equal(t, "the listeners with a certificate that does not exist", "tcp:80", s.ports())
		s.wantFailure("InvalidCertificate", "cert-id: ", "1234567-cn-hangzhou does not exist")

		s.annotate("cert-id", "{cert1}")
		s.wantWell()
		equal(t, "the listeners", secure, s.ports())
		equal(t, "the backends", "node-1,node-2", s.members(s.firstGroup()))
		equal(t, "the groups", 1, len(s.Cloud.NLBGroups())+len(slices.Concat(s.Cloud.CLBs(), []sim.CLB{{}})[0].Groups))
	})
}

func TestProtocolChangeKeepsAPortRestricted(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("acl-status", "on", "acl-type", "white", "acl-id", "{acl2},{acl1}"))
		s.annotate("acl-id", "{acl1}, {acl2},")
		s.wantWrites()

		s.annotate("protocol-port", "http:80", "acl-id", "acl-missing")
		s.wantFailure("InvalidAnnotation", "acl-missing does not exist")
		s.wantWrites()

		// Only the old listener knows of the lists now, and a sync can end between its deletion and its successor.
		s.update(rig.Unannotate("acl-status", "acl-type", "acl-id"))
		s.wantRefusal("PortConflict", "which the Service does not name")
		s.wantWrites()

		s.annotate("acl-status", "on", "acl-type", "white", "acl-id", "{acl1},{acl2}")
		listener := s.listeners()[0]
		equal(t, "the listener", []string{"http", "on", "white", sorted(s.expand("{acl1}"), s.expand("{acl2}"))},
			[]string{listener.Protocol, listener.Attributes["AclStatus"], listener.Attributes["AclType"], listener.Attributes["AclId"]})
		s.wantQuietAudit()
	})
}

func TestEveryCertificateIsCheckedBeforeUse(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(rig.Ports(rig.TCP(80), rig.TCP(443)), s.with("protocol-port", "https:443", "cert-id", "{expired}"))
		s.wantFailure("InvalidCertificate", "{expired} expired on 1999-02-03")
		equal(t, "the listeners", "tcp:80", s.ports())

		s.annotate("cert-id", "{cert1}")
		s.wantWell()
		for _, mistake := range [][]string{
			{"cert-id", "{expired}", "expired on"}, {"cert-id", "gone", "does not exist"},
			{"domain-extensions", "a.example.com:{expired}", "expired on"}, {"domain-extensions", "a.example.com:gone", "does not exist"},
		} {
			s.annotate("cert-id", "{cert1}", mistake[0], mistake[1])
			s.wantFailure("InvalidCertificate", mistake[0], mistake[2])
			s.wantWrites()
		}
	})
}

func TestExtraDomains(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create(rig.Ports(rig.TCP(443)), s.with("protocol-port", "https:443", "cert-id", "{cert1}", "domain-extensions", "a.example.com:{cert2}, *.example.org:{cert2}"))
		s.wantWrites("CreateLoadBalancer", "CreateVServerGroup", "CreateLoadBalancerHTTPSListener", "CreateDomainExtension", "CreateDomainExtension", "StartLoadBalancerListener")
		s.CatchUp() // A domain is changed by an id that only a read gives.
		s.annotate("domain-extensions", "a.example.com:{cert3},*.example.org:{cert2}")
		s.wantWrites("SetDomainExtensionAttribute")

		// The list is the whole truth, and a full listener can swap a domain.
		s.console("CreateDomainExtension", "LoadBalancerId", s.instanceID(), "ListenerPort", "443", "Domain", "by.hand.example.com", "ServerCertificateId", "{cert1}")
		s.annotate("domain-extensions", "a.example.com:{cert3},*.example.org:{cert2},b.example.com:{cert2}")
		s.wantWell()
		equal(t, "the domains", s.expand("*.example.org:{cert2},a.example.com:{cert3},b.example.com:{cert2}"), domainsOf(s, s.listeners()[0]))

		s.annotate("domain-extensions", "")
		s.wantWell()
		equal(t, "the domains", "", domainsOf(s, s.listeners()[0]))
	})
}

func TestAdditionalCertificatesGoInBatches(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		s.create(s.with("protocol-port", "TCPSSL:80", "cert-id", "{cert1}"))
		var ids []string
		for range 16 {
			ids = append(ids, s.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS}).ID)
		}
		s.annotate("additional-cert-ids", strings.Join(ids, ","))
		s.wantWrites("AssociateAdditionalCertificatesWithListener", "AssociateAdditionalCertificatesWithListener")
		equal(t, "the certificates", sorted(ids...), sorted(s.listeners()[0].AdditionalCertificates...))
		s.annotate("additional-cert-ids", "")
		s.wantWell()
		equal(t, "the certificates", "", sorted(s.listeners()[0].AdditionalCertificates...))
	})
}

func TestRemovingAFeatureWholeResetsIt(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		feature := []string{"sticky-session", "on", "sticky-session-type", "insert", "cookie-timeout", "60", "health-check-flag", "on", "health-check-uri", "/ok", "healthy-threshold", "9"}
		s.create(s.with("protocol-port", "http:80"), s.with(feature...))
		s.console("SetLoadBalancerHTTPListenerAttribute", "LoadBalancerId", s.instanceID(), "ListenerPort", "80", "IdleTimeout", "44")
		s.CatchUp()
		s.update(rig.Unannotate(feature...))
		s.wantWell()
		a := s.listeners()[0].Attributes
		equal(t, "stickiness, the check and a timeout that was never annotated", []string{"off", "off", "44"}, []string{a["StickySession"], a["HealthCheck"], a["IdleTimeout"]})

		// What was set behind the switch does not come back with it.
		s.annotate("health-check-flag", "on")
		equal(t, "the threshold", "3", s.listeners()[0].Attributes["HealthyThreshold"])
	})
}

func TestTCPAndUDPShareAPort(t *testing.T) {
	t.Parallel()
	forKindsBothWays(t, func(t *testing.T, s *scene) {
		secure := s.pick("https:443", "tcpssl:443")
		s.create(rig.Ports(rig.TCP(443), rig.UDP(443)), s.with("protocol-port", secure, "cert-id", "{cert1}", "scheduler", "qch"))
		s.wantWell()
		equal(t, "the listeners", secure+" udp:443", s.ports())
		s.update(rig.Ports(rig.UDP(443), v1.ServicePort{Name: "sctp", Protocol: v1.ProtocolSCTP, Port: 9}), rig.Unannotate("protocol-port"))
		s.wantRefusal("PortUnsupported", "does not serve SCTP")
		equal(t, "the listeners", "udp:443", s.ports())
	})
}

func TestFirstProtocolOfAPortWins(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("protocol-port", "http:80,tcp:80,http:81"))
		s.wantWarning("NoEffect", "the first, HTTP, is used", "names the port 81, which the Service does not have")
		equal(t, "the listeners", "http:80", s.ports())
	})
}

func TestNewTargetPortMovesTheListenerWithoutAGap(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create()
		s.update(rig.ENI)
		s.wantWrites("CreateVServerGroup", "SetLoadBalancerTCPListenerAttribute", "DeleteVServerGroup")
		equal(t, "the backends", "10.1.0.1", s.members(s.firstGroup()))
	})
}

func TestRefusedSchedulerDoesNotHoldUpOtherChanges(t *testing.T) {
	t.Parallel()
	bothWays(t, clb, func(t *testing.T, s *scene) {
		s.create()
		s.update(rig.ENI, s.with("scheduler", "sch", "established-timeout", "60"))
		s.wantFailure("CloudRefused", "Scheduler", "request id")
		equal(t, "the timeout", "60", s.listeners()[0].Attributes["EstablishedTimeout"])
		equal(t, "the backends", "10.1.0.1", s.members(s.firstGroup()))
	})
}

func TestPortRanges(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		named := rig.TCP(80)
		named.TargetPort = intstr.FromString("http")
		s.create(rig.ENI, rig.Ports(named, rig.TCP(443)), s.with("listener-port-range", "1000-2000:80", "health-check-connect-port", "9000"))
		s.update(rig.Unannotate("health-check-connect-port"))
		s.wantWell()
		equal(t, "the listeners", "tcp:1000-2000 tcp:443", s.ports())
		ranged, _ := s.NLB(s.web).Listener("TCP", 0)
		group, name := s.group(ranged.GroupID), "k8s.1000_2000.TCP.web.default."+rig.ClusterID
		equal(t, "the range", []any{name, name, "true", "8080", 0},
			[]any{ranged.Description, group.Name, group.Attributes["AnyPortEnabled"], group.Attributes["HealthCheckConnectPort"], group.Backends[0].Port})

		for _, mistake := range [][]string{
			{"listener-port-range", "400-500:80", "PortConflict", "overlap"},
			{"listener-port-range", "500-400:80", "InvalidAnnotation", "start < end"},
			{backendType, "ecs", "InvalidAnnotation", "needs pods as backends"},
		} {
			s.annotate("listener-port-range", "1000-2000:80", mistake[0], mistake[1])
			s.wantRefusal(mistake[2], mistake[3])
			s.wantWrites()
		}
	})
}

func TestTLSSettingsReachOnlyTCPSSL(t *testing.T) {
	t.Parallel()
	bothWays(t, nlb, func(t *testing.T, s *scene) {
		s.create(s.with("cert-id", "{cert1}", "alpn", "on", "alpn-policy", "HTTP2Only", "tls-cipher-policy", "tls_cipher_policy_1_2"))
		s.wantWarning("NoEffect", "cert-id", "alpn:", "tls-cipher-policy", "does nothing on TCP listeners", "name the TLS ports in protocol-port")
		s.annotate("protocol-port", "tcpssl:80", "preserve-client-ip", "on")
		s.wantWarning("NoEffect", `preserve-client-ip: "on" does nothing on TCPSSL listeners`)
		equal(t, "the group's name", true, strings.Contains(s.firstGroup().Name, ".TCPSSL."))
		equal(t, "the policy", "HTTP2Only", s.listeners()[0].Attributes["AlpnPolicy"])
	})
}
