package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const ipMode = "alicloud-ccm.io/ip-mode"

func TestIPMode(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{}).ID
		for name, tc := range map[string]struct {
			edits   []rig.Edit
			want    v1.LoadBalancerIPMode
			hairpin bool
		}{
			"plain":       {want: "VIP"},
			"ranges":      {edits: []rig.Edit{rig.SourceRanges(office)}, want: "VIP"},
			"local":       {edits: []rig.Edit{rig.Local, rig.Annotate("scheduler", "wrr")}, want: "VIP"},
			"local-asked": {edits: []rig.Edit{rig.Local, rig.Annotate("scheduler", "wrr", ipMode, "proxy")}, want: "Proxy"},
			"http":        {edits: []rig.Edit{rig.Annotate("protocol-port", "http:80")}, want: "Proxy"},
			"https-private": {edits: []rig.Edit{rig.Annotate("protocol-port", "https:80", "cert-id", certificate,
				"address-type", "intranet")}, want: "Proxy"},
			"http-overridden": {edits: []rig.Edit{rig.Annotate("protocol-port", "http:80", ipMode, "VIP")}, want: "VIP"},
			"header":          {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on")}, want: "Proxy"},
			"header-private": {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on", "address-type", "intranet")},
				want: "Proxy", hairpin: true},
			"header-elastic": {edits: []rig.Edit{rig.Annotate("proxy-protocol", "on"), address(r.Cloud.AddEIP(sim.EIP{}).Address)},
				want: "Proxy"},
		} {
			s := r.AwaitReady(r.Create(rig.Service(rig.CLB, name, tc.edits...)))
			r.Equal(name, ingressOf(r, s).IPMode, &tc.want)
			if tc.hairpin {
				r.ExpectFalse(s, rig.SettingsEffective, "HairpinLimit")
			} else {
				r.ExpectTrue(s, rig.SettingsEffective)
			}
		}
		web := r.AwaitReady(r.CreateWeb())
		r.Equal("after an edit", *ingressOf(r, r.Update(web, rig.Annotate(ipMode, "Proxy"))).IPMode, v1.LoadBalancerIPModeProxy)
		named := ingressOf(r, r.Update(web, rig.Annotate("hostname", "web.example.com")))
		r.Equal("beside a host name", named, v1.LoadBalancerIngress{Hostname: "web.example.com",
			Ports: []v1.PortStatus{{Port: 80, Protocol: "TCP"}}})
	})
}

func TestHairpinOfAPrivateNLB(t *testing.T) {
	rig.Run(t, rig.NLB, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(rig.Annotate("address-type", "intranet", "proxy-protocol", "on", "preserve-client-ip", "on")))
		r.Equal("the mode", ingressOf(r, web).IPMode, (*v1.LoadBalancerIPMode)(nil))
		r.ExpectFalse(web, rig.SettingsEffective, "HairpinLimit", "preserve-client-ip")
		r.ExpectTrue(r.Update(web, rig.Annotate("preserve-client-ip", "off")), rig.SettingsEffective)
	})
}

func TestStatusListsEveryPort(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		sctp := rig.TCP(9000)
		sctp.Protocol = v1.ProtocolSCTP
		web := r.CreateWeb(rig.Ports(rig.TCP(53), rig.UDP(53), sctp, rig.TCP(443)),
			rig.Annotate("protocol-port", r.Pick("https:443", "tcpssl:443")))
		r.Equal("ports", ingressOf(r, web).Ports, []v1.PortStatus{{Port: 53, Protocol: "TCP"}, {Port: 53, Protocol: "UDP"},
			{Port: 9000, Protocol: "SCTP", Error: new("alicloud-ccm.io/PortUnsupported")},
			{Port: 443, Protocol: "TCP", Error: new("alicloud-ccm.io/InvalidCertificate")}})

		r.Cloud.SetQuota(rig.Pick(r.Kind, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 2)
		r.Update(web, rig.Ports(rig.TCP(53), rig.UDP(53), rig.TCP(443)), rig.Unannotate("protocol-port"))
		r.Equal("over a quota", ingressOf(r, web).Ports[2].Error, new("alicloud-ccm.io/ListenerDown"))
		r.Cloud.SetQuota(rig.Pick(r.Kind, sim.QuotaCLBListeners, sim.QuotaNLBListeners), 3)
		r.Equal("healed", ingressOf(r, r.AwaitReady(web)).Ports[2], v1.PortStatus{Port: 443, Protocol: "TCP"})
	})
}

func TestStatusSurvivesAFailedLookup(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		web := r.AwaitReady(r.CreateWeb(rig.Annotate("address-type", "intranet")))
		r.Console("vpc", "AssociateEipAddress", "AllocationId", eip.ID, "InstanceId", r.CLB(web).ID, "InstanceType", "SlbInstance")
		r.CatchUp()
		r.Equal("the address", ingressOf(r, r.Update(web, rig.Annotate("external-ip-type", "eip"))).IP, eip.Address)
		r.Cloud.Deny("vpc:DescribeEipAddresses")
		r.Equal("the address", ingressOf(r, r.Update(web, rig.Annotate("scheduler", "wrr"))).IP, eip.Address)
	})
}
