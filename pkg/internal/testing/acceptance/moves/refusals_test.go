package moves

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// accessList admits only the insider to a CLB.
func accessList(r *rig.Rig) string {
	id := r.Console(sim.ProductSLB, "CreateAccessControlList", "AclName", "office").Text("AclId")
	r.Console(sim.ProductSLB, "AddAccessControlListEntry", "AclId", id, "AclEntrys", `[{"entry":"`+insider+`/32"}]`)
	return id
}

// securityGroup admits only the insider to an NLB.
func securityGroup(r *rig.Rig) string {
	return r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{
		{Policy: "Accept", Priority: 1, Protocol: "ALL", PortRange: "-1/-1", Source: insider + "/32"},
		{Policy: "Drop", Priority: 100, Protocol: "ALL", PortRange: "-1/-1", Source: "0.0.0.0/0"},
	}}).ID
}

// restriction returns the keys and values by which a kind admits only the insider.
func restriction(r *rig.Rig, kind rig.Kind) []string {
	if kind == rig.CLB {
		return []string{"acl-status", "on", "acl-type", "white", "acl-id", accessList(r)}
	}
	return []string{"security-group-ids", securityGroup(r)}
}

func TestRestrictionMustBeStatedForTheNewKind(t *testing.T) {
	// Neither annotation lifts its restriction when it is removed, so only the cloud shows that one.
	for name, since := range map[string]rig.Edit{
		"annotated":      func(*v1.Service) {},
		"once annotated": rig.Unannotate("acl-status", "acl-type", "acl-id", "security-group-ids"),
	} {
		rig.CaseBoth(t, name, cluster(), func(r *rig.Rig) {
			old := restriction(r, r.Kind)
			m := serve(r, rig.Annotate(old...))
			r.Apply(m.web, since)
			r.NeverOpen(outsider, 80)
			m.expectRefusal(old[len(old)-1], "does not carry over")
			m.reach("Switched", rig.ForKind(m.to(), restriction(r, m.to())...))
			r.ExpectOpen(insider, 80, 80)
			m.finish()
			r.ExpectTrue(m.web, rig.Ready)
			r.ExpectOpen(insider, 80)
		})
	}
}

func TestSourceRangesCoverBoth(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		const former = "192.0.2.7"
		m := serve(r, rig.SourceRanges(insider+"/32", former+"/32"))
		r.NeverOpen(outsider, 80)
		m.reach("Switched")
		r.ExpectOpen(former, 80, 80)
		r.Apply(m.web, rig.SourceRanges(insider+"/32"))
		r.ExpectOpen(former)
		r.ExpectOpen(insider, 80, 80)
		m.finish()
		r.RemoveAll(m.web)
	})
}

func TestRangesOfAnEarlierPolicyAreNotLost(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		file, err := config.Parse([]byte(`Global: {policies: [{defaults: {"` + v1.AnnotationLoadBalancerSourceRangesKey + `": "` + insider + `/32"}}]}`))
		r.Must(err)
		r.StartWith(func(s *rig.Settings) { s.Policies = file.Policies })
		m := serve(r)
		r.NeverOpen(outsider, 80)
		r.StartWith(func(*rig.Settings) {})
		m.expectRefusal("source ranges")
		m.reach("Switched", rig.SourceRanges(insider+"/32"))
	})
}

func TestPrivateBalancerStaysPrivate(t *testing.T) {
	neverPublic := func(r *rig.Rig) {
		r.Never("a public balancer", func(s sim.Snapshot) bool {
			return rig.Find(rig.Balancers(s), func(b rig.Balancer) bool { return b.Public && len(b.Listeners) > 0 }).Public
		})
	}
	rig.CaseBoth(t, "though no annotation says so", cluster(), func(r *rig.Rig) {
		neverPublic(r)
		m := serve(r, rig.Reuse(r.MakePrivateBalancer()))
		m.expectRefusal("is private", "would be public")
		m.reach("Switched", rig.ForKind(m.to(), "address-type", "intranet"))
		m.finish()
		r.AuditAndRest()
		r.ExpectTrue(m.web, rig.Ready, rig.InSync)
		r.Remove(m.web)
		r.Serve("again", classless, rig.Reuse(m.old.ID), rig.Move(m.to()), rig.Annotate(rig.Retire, m.old.ID),
			rig.ForKind(m.to(), "address-type", "intranet"))
	})
	rig.Case(t, "unless it has an elastic IP that was bound by hand", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Annotate("address-type", "intranet"))
		r.Console(sim.ProductVPC, "AssociateEipAddress", "AllocationId", r.Cloud.AddEIP(sim.EIP{}).ID,
			"InstanceId", m.old.ID, "InstanceType", "SlbInstance")
		r.OutlastLag()
		m.expectRefusal("has a public address too")
	})
	rig.CaseBoth(t, "though one says otherwise", cluster(), func(r *rig.Rig) {
		neverPublic(r)
		m := serve(r, rig.Annotate("address-type", "intranet"), rig.ForKind(r.Kind.Other(), "address-type", "internet"))
		m.expectRefusal("is private", "would be public")
	})
	rig.CaseBoth(t, "and joins no public instance", cluster(), func(r *rig.Rig) {
		neverPublic(r)
		m := serve(r, rig.Reuse(r.MakePrivateBalancer()), rig.ForKind(r.Kind.Other(), "id", r.AdminFor(r.Kind.Other()).MakeBalancer()))
		m.edit(rig.Move(m.to()))
		m.await("Refused", "reuse a private one")
	})
}

func TestProtocolChangesOnlyAsStated(t *testing.T) {
	secrets := rig.Options{Nodes: 2, TLSSecrets: true}
	rig.Case(t, "HTTP", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Annotate("protocol-port", "http:80"))
		m.expectRefusal("alicloud-ccm.io/nlb.protocol-port")
		m.edit(rig.ForKind(rig.NLB, "protocol-port", "tcp:81"))
		m.await("Refused", "add tcp:80")
		m.reach("Switched", rig.ForKind(rig.NLB, "protocol-port", "tcp:80"))
	})
	rig.CaseBoth(t, "TLS", secrets, func(r *rig.Rig) {
		r.IssueSecret(90 * 24 * time.Hour)
		m := serve(r, r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		m.expectRefusal("protocol-port")
		m.edit(rig.ForKind(m.to(), "protocol-port", "tcp:80"))
		m.await("Refused", "ends TLS")
		m.reach("Switched", rig.ForKind(m.to(), "protocol-port", r.Pick("tcpssl:80", "https:80")))

		renewed := r.IssueSecret(91 * 24 * time.Hour)
		r.Rest()
		for _, balancer := range []rig.Balancer{m.old, m.fresh} {
			presented := rig.CertificateOf(r.Cloud.Snapshot(), r.Balancer(balancer.ID).Listener(80))
			r.Equal("the certificate of "+balancer.ID, presented.CertPEM, renewed.Chain)
		}
		m.finish()
		r.RemoveAll(m.web)
	})
	rig.CaseBoth(t, "a certificate of the old kind", cluster(), func(r *rig.Rig) {
		m := serve(r, r.EndTLS(80), rig.Annotate("cert-id", r.MakeCertificate().ID),
			rig.ForKind(r.Kind.Other(), "protocol-port", r.Pick("tcpssl:80", "https:80")))
		m.expectRefusal("own store of certificates")
		m.reach("Switched", rig.ForKind(m.to(), "cert-id", r.AdminFor(m.to()).MakeCertificate().ID))
	})
	rig.Case(t, "a redirect", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.TCPPorts(80, 443), rig.ForKind(rig.NLB, "protocol-port", "tcpssl:443"),
			rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443", "cert-id", r.MakeCertificate().ID))
		m.expectRefusal("redirects to HTTPS")
	})
	rig.Case(t, "client certificates", rig.NLB, cluster(), func(r *rig.Rig) {
		m := serve(r, r.EndTLS(80), rig.ForKind(rig.CLB, "protocol-port", "https:80", "cacert", "off", "cert-id", "any"),
			rig.Annotate("cert-id", r.MakeCertificate().ID, "cacert", "on", "cacert-id", r.MakeCertificate().ID))
		m.expectRefusal("demands a certificate from clients")
	})
	rig.Case(t, "a range of ports", rig.NLB, cluster(), func(r *rig.Rig) {
		serve(r, rig.ENI, rig.Annotate("listener-port-range", "80-90:80")).expectRefusal("80-90/TCP")
	})
	rig.CaseBoth(t, "the PROXY protocol", cluster(), func(r *rig.Rig) {
		serve(r, rig.ForKind(r.Kind, "proxy-protocol", "on")).expectRefusal("PROXY protocol on")
	})
	rig.Case(t, "a listener of the user's", rig.CLB, cluster(), func(r *rig.Rig) {
		theirs := r.MakeBalancer()
		m := serve(r, rig.Annotate("id", theirs))
		r.MakeListener(theirs, 8000, r.Balancer(theirs).Groups[0].ID, "by-hand")
		m.expectRefusal("listener 8000/TCP")
	})
}

func TestElasticIPStaysWithTheOldBalancer(t *testing.T) {
	rig.Run(t, rig.CLB, cluster(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		m := serve(r, func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
		m.expectRefusal("alicloud-ccm.io/nlb.address-type")
		m.reach("Held", m.hold(), rig.ForKind(rig.NLB, "address-type", "internet"))
		r.Equal("the published address", r.Published(m.web), eip.Address)
		m.reach("Switched", rig.Unannotate(rig.Publish))
		m.finish()
		r.ExpectNoWrite(r.Restart)
		m.expectOnly(m.fresh)
		r.ExpectFalse(m.web, rig.SettingsEffective, "NoEffect", "spec.loadBalancerIP", "before the move")
	})
}

func TestClassPinsTheKind(t *testing.T) {
	for name, class := range map[string]rig.Edit{"the official class": func(*v1.Service) {}, "our own": rig.OwnClass(rig.NLB)} {
		rig.Case(t, name, rig.NLB, cluster(), func(r *rig.Rig) {
			web := r.AwaitReady(r.CreateWeb(class))
			m := &move{Rig: r, web: web, old: r.BalancerOf(web)}
			m.expectRefusal("spec.loadBalancerClass", "create a second Service")
			m.edit(rig.Unannotate(rig.MoveTo))
			m.await("")
		})
	}
}

func TestRefusedMoveLeavesNoTrace(t *testing.T) {
	rig.Run(t, rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.ForKind(rig.NLB, "idle-timeout", "5"))
		m.expectRefusal("alicloud-ccm.io/nlb.idle-timeout")
		r.Equal("the gauge of moves", r.Metric(since), 0.0)
		m.edit(rig.Unannotate(rig.MoveTo))
		m.await("")
		m.expectOnly(m.old)
	})
}

func TestNothingIsBuiltWhileTheOldBalancerCannotBeRead(t *testing.T) {
	rig.Run(t, rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r)
		denied := r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductSLB}, Code: "Forbidden.RAM"})
		m.expectRefusal("could not be read")
		denied.Remove()
		m.await("Switched")
	})
}
