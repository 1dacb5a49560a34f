package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const ipMode = "alicloud-ccm.io/ip-mode"

func TestIPMode(t *testing.T) {
	run(t, clb, func(b bench) {
		certificate := b.Cloud.AddCertificate(sim.Certificate{}).ID
		for name, tc := range map[string]struct {
			edits   []rig.Edit
			want    v1.LoadBalancerIPMode
			hairpin bool
		}{
			"plain":           {want: "VIP"},
			"ranges":          {edits: []rig.Edit{rig.SourceRanges(office)}, want: "VIP"},
			"local":           {edits: []rig.Edit{rig.Local, rig.Annotate("scheduler", "wrr")}, want: "VIP"},
			"local-asked":     {edits: []rig.Edit{rig.Local, rig.Annotate("scheduler", "wrr", ipMode, "proxy")}, want: "Proxy"},
			"http":            {edits: []rig.Edit{rig.Annotate("protocol-port", "http:80")}, want: "Proxy"},
			"https-private":   {edits: []rig.Edit{rig.Annotate("protocol-port", "https:80", "cert-id", certificate, "address-type", "intranet")}, want: "Proxy"},
			"http-overridden": {edits: []rig.Edit{rig.Annotate("protocol-port", "http:80", ipMode, "VIP")}, want: "VIP"},
			"header":          {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on")}, want: "Proxy"},
			"header-private":  {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on", "address-type", "intranet")}, want: "Proxy", hairpin: true},
			"header-elastic":  {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on"), address(b.Cloud.AddEIP(sim.EIP{}).Address)}, want: "Proxy"},
		} {
			s := b.ready(b.Create(rig.Service(clb, name, tc.edits...)))
			b.equal(name, b.ingress(s).IPMode, &tc.want)
			if tc.hairpin {
				b.warned(s, "HairpinLimit")
			} else {
				b.unwarned(s)
			}
		}
		web := b.ready(b.web())
		b.equal("after an edit", *b.ingress(b.Update(web, rig.Annotate(ipMode, "Proxy"))).IPMode, v1.LoadBalancerIPModeProxy)
		named := b.ingress(b.Update(web, rig.Annotate("hostname", "web.example.com")))
		b.equal("beside a host name", named, v1.LoadBalancerIngress{Hostname: "web.example.com", Ports: []v1.PortStatus{{Port: 80, Protocol: "TCP"}}})
	})
}

func TestHairpinOfAPrivateNLB(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.ready(b.web(rig.Annotate("address-type", "intranet", "proxy-protocol", "on", "preserve-client-ip", "on")))
		b.equal("the mode", b.ingress(web).IPMode, (*v1.LoadBalancerIPMode)(nil))
		b.warned(web, "HairpinLimit", "preserve-client-ip")
		b.unwarned(b.Update(web, rig.Annotate("preserve-client-ip", "off")))
	})
}

func TestStatusListsEveryPort(t *testing.T) {
	runBoth(t, func(b bench) {
		sctp := rig.TCP(9000)
		sctp.Protocol = v1.ProtocolSCTP
		web := b.web(rig.Ports(rig.TCP(53), rig.UDP(53), sctp, rig.TCP(443)), rig.Annotate("protocol-port", pick(b, "https:443", "tcpssl:443")))
		b.equal("ports", b.ingress(web).Ports, []v1.PortStatus{{Port: 53, Protocol: "TCP"}, {Port: 53, Protocol: "UDP"},
			{Port: 9000, Protocol: "SCTP", Error: new("alicloud-ccm.io/PortUnsupported")}, {Port: 443, Protocol: "TCP", Error: new("alicloud-ccm.io/InvalidCertificate")}})

		b.Cloud.SetQuota(pick(b, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 2)
		b.Update(web, rig.Ports(rig.TCP(53), rig.UDP(53), rig.TCP(443)), rig.Unannotate("protocol-port"))
		b.equal("over a quota", b.ingress(web).Ports[2].Error, new("alicloud-ccm.io/ListenerDown"))
		b.Cloud.SetQuota(pick(b, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 3)
		b.equal("healed", b.ingress(b.ready(web)).Ports[2], v1.PortStatus{Port: 443, Protocol: "TCP"})
	})
}

func TestStatusSurvivesAFailedLookup(t *testing.T) {
	run(t, clb, func(b bench) {
		eip := b.Cloud.AddEIP(sim.EIP{})
		web := b.ready(b.web(rig.Annotate("address-type", "intranet")))
		b.Console("vpc", "AssociateEipAddress", "AllocationId", eip.ID, "InstanceId", b.CLB(web).ID, "InstanceType", "SlbInstance")
		b.CatchUp()
		b.equal("the address", b.ingress(b.Update(web, rig.Annotate("external-ip-type", "eip"))).IP, eip.Address)
		b.Cloud.Deny("vpc:DescribeEipAddresses")
		b.equal("the address", b.ingress(b.Update(web, rig.Annotate("scheduler", "wrr"))).IP, eip.Address)
	})
}
