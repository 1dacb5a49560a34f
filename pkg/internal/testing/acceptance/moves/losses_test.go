package moves

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func listByHand(m *move) {
	m.EditListener(m.old.Listener(80), "AclStatus", "on", "AclType", "white", "AclId", accessList(m.Rig))
	m.OutlastLag()
}

func TestWhatOnlyTheOldBalancerHasStopsAMove(t *testing.T) {
	rig.Case(t, "client certificates, demanded by hand", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, r.EndTLS(80), rig.Annotate("cert-id", r.MakeCertificate().ID),
			rig.ForKind(rig.NLB, "protocol-port", "tcpssl:80", "cert-id", r.AdminFor(rig.NLB).MakeCertificate().ID))
		r.EditListener(m.old.Listener(80), "CACertificateId", r.MakeCertificate().ID)
		r.OutlastLag()
		m.expectRefusal("demands a certificate from clients", "alicloud-ccm.io/nlb.cacert")
	})
	rig.CaseBoth(t, "further certificates, once annotated", cluster(), func(r *rig.Rig) {
		key, to := r.Pick("domain-extensions", "additional-cert-ids"), r.AdminFor(r.Kind.Other())
		m := serve(r, r.EndTLS(80), rig.Annotate("cert-id", r.MakeCertificate().ID, key, r.Pick("a.example.com:", "")+r.MakeCertificate().ID),
			rig.ForKind(to.Kind, "protocol-port", to.Pick("https:80", "tcpssl:80"), "cert-id", to.MakeCertificate().ID))
		r.Apply(m.web, rig.Unannotate(key))
		m.expectRefusal("further certificates")
	})
	rig.Case(t, "a list, beside ranges that admit everyone", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r)
		listByHand(m)
		r.Inherit(m.web, rig.SourceRanges("0.0.0.0/0"), rig.Annotate(rig.Adoption, "conservative"))
		r.Restart()
		m.expectRefusal("restricts access to the CLB")
	})
	rig.Case(t, "a public IPv6 address", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Annotate("ip-version", "ipv6"), rig.ForKind(rig.NLB, "ip-version", "DualStack"))
		m.expectRefusal("alicloud-ccm.io/nlb.ipv6-address-type")
	})
	rig.Case(t, "a second address family", rig.NLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.DualStack(v1.IPFamilyPolicyRequireDualStack))
		m.expectRefusal("alicloud-ccm.io/clb.ip-version")
		m.reach("Switched", rig.ForKind(rig.CLB, "ip-version", "ipv4"))
	})
	rig.CaseBoth(t, "a shared group", cluster(), func(r *rig.Rig) {
		theirs := r.MakeBalancer()
		group := r.MakeGroup(theirs, "shared")
		r.MakeListener(theirs, 80, group, "theirs")
		m := serve(r, rig.Annotate("id", theirs, "vgroup-port", group+":80", "weight", "0"))
		m.expectRefusal(group, "only this Service's backends")
	})
	rig.Case(t, "an id that is now the new kind's", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Reuse(r.MakeBalancer()))
		next := r.AdminFor(rig.NLB).MakeBalancer()
		m.edit(rig.Annotate("id", next), rig.Move(rig.NLB))
		m.await("Refused", "is wrong for the CLB")
		r.Equal("the ports of the NLB", r.Balancer(next).Ports(), []int{})
	})
}

func TestIdleAnnotationDoesNotWakeUpUnasked(t *testing.T) {
	rig.Each(t, map[string][]string{
		"checks off":         {"health-check-flag", "off"},
		"a short idle time":  {"idle-timeout", "15"},
		"a TCP check of UDP": {"health-check-type", "tcp"},
	}, func(t *testing.T, pair []string) {
		rig.Run(t, rig.CLB, cluster(), func(r *rig.Rig) {
			m := serve(r, rig.Ports(rig.TCP(80), rig.UDP(53)), rig.Annotate(pair...))
			m.expectRefusal(pair[0], "does nothing for")
			m.reach("Switched", rig.ForKind(rig.NLB, pair[0], ""))
		})
	})
	rig.Case(t, "but usual ones pass", rig.CLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Local, rig.Annotate("spec", "slb.s2.small", "health-check-flag", "on", "health-check-type", "tcp",
			"health-check-interval", "3", "scheduler", "wrr", "connection-drain", "on", "connection-drain-timeout", "30"))
		m.reach("Switched")
	})
}

func TestListenerOfTheUsersOnTheNewBalancerIsCompared(t *testing.T) {
	rig.Run(t, rig.NLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Annotate(restriction(r, rig.NLB)...))
		classic := r.AdminFor(rig.CLB)
		theirs := classic.MakeBalancer()
		m.reach("Building", rig.ForKind(rig.CLB, "id", theirs, "security-group-ids", ""))
		r.Rest()
		classic.MakeListener(theirs, 80, r.Balancer(theirs).Groups[0].ID, "theirs")
		r.AuditAndRest()
		m.await("Building", "give your listener on the CLB a list")
		classic.EditListener(r.Balancer(theirs).Listener(80), "AclStatus", "on", "AclType", "white", "AclId", accessList(r))
		r.AuditAndRest()
		m.await("Switched")
	})
}

func TestRevertLeavesTheNewBalancerAsItsClientsKnowIt(t *testing.T) {
	revert := func(m *move) {
		m.ExpectNoWrite(func() {
			m.Replace(m.web, func(s *v1.Service) { s.Annotations = m.web.DeepCopy().Annotations }, rig.Unannotate(rig.RecordAnnotation))
			m.await("Returned")
			m.AuditAndRest()
			m.Restart()
		})
		m.ExpectTrue(m.web, rig.NewReady)
	}
	rig.Case(t, "public", rig.CLB, cluster(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		m := serve(r, rig.Annotate("address-type", "intranet"), func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
		m.reach("Switched", rig.ForKind(rig.NLB, "address-type", "internet"), rig.Annotate("preserve-client-ip", "off"))
		r.Rest()
		revert(m)
	})
	rig.Case(t, "in a shared group", rig.CLB, cluster(), func(r *rig.Rig) {
		network := r.AdminFor(rig.NLB)
		theirs := network.MakeBalancer()
		group := network.MakeGroup(theirs, "shared")
		network.MakeListener(theirs, 80, group, "theirs")
		m := serve(r, rig.ENI)
		m.reach("Switched", rig.ForKind(rig.NLB, "id", theirs, "vgroup-port", group+":80"))
		r.Rest()
		revert(m)
		r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.9"))
		r.Rest()
		r.Equal("the pods in the shared group", m.serving(m.fresh), []string{"10.1.0.9"})
	})
}

func TestNoSwitchDeletesTheBalancerThatItLeaves(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Held", m.hold())
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID), rig.Unannotate(rig.Publish))
		m.await("Switched", "does not count")
		r.Apply(m.web, rig.Annotate(rig.Retire, m.fresh.ID))
		r.Apply(m.web, rig.Unannotate(rig.MoveTo))
		m.await("Returned", "does not count")
		m.expectBalancers(m.old, m.fresh)
	})
}

func TestOnlyRestrictedBalancerIsNotRetired(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		m.reach("Switched")
		r.Apply(m.web, rig.Annotate(restriction(r, r.Kind)...))
		r.Apply(m.web, rig.Annotate(rig.Retire, m.old.ID))
		m.await("Switched", rig.NewReady)
		m.expectBalancers(m.old, m.fresh)
		m.edit(rig.ForKind(m.to(), restriction(r, m.to())...))
		m.await("Finished")
		r.ExpectOpen(outsider)
	})
}

func TestManifestForTheOtherKindOpensNothing(t *testing.T) {
	for name, restricts := range map[string]func(*rig.Rig) []string{
		"restricted": func(r *rig.Rig) []string { return restriction(r, r.Kind.Other()) },
		"private":    func(*rig.Rig) []string { return []string{"address-type", "intranet"} },
	} {
		rig.CaseBoth(t, name, cluster(), func(r *rig.Rig) {
			other := r.Kind.Other()
			web := r.Deploy("web", classless, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word()), rig.ForKind(other, restricts(r)...))
			r.ExpectFalse(web, rig.Ready, "NoEffect", "restricts only the kind "+string(other))
			r.Equal("balancers", len(rig.Balancers(r.Cloud.Snapshot())), 0)
			r.AwaitReady(r.Update(web, rig.Annotate("alicloud-ccm.io/kind", other.Word())))
		})
	}
}

func TestSlipInTheKindsPrefixIsNoRemoval(t *testing.T) {
	const own, official = "alicloud-ccm.io/", "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	for _, typed := range []string{own + "NLB.security-group-ids", own + "nlb-security-group-ids", official + "nlb.security-group-ids",
		"alicloud-ccm/nlb.security-group-ids", own + "nlb.security-groups-ids", own + "nlb.load-balancer-source-ranges", own + "nlb_id"} {
		rig.Case(t, typed, rig.CLB, cluster(), func(r *rig.Rig) {
			m := serve(r)
			m.edit(rig.Move(rig.NLB), rig.Annotate(typed, "sg-1"))
			m.await("Refused", typed)
			m.expectBalancers(m.old)
		})
	}
	for _, prefix := range []string{"CLB.", "clb-", "slb."} {
		rig.Case(t, prefix+rig.Preserve, rig.CLB, cluster(), func(r *rig.Rig) {
			m := serve(r)
			m.reach("Switched")
			r.Apply(m.web, rig.Annotate(own+prefix+rig.Preserve, "true", rig.Retire, m.old.ID))
			m.await("Retiring", rig.Preserve)
			m.expectBalancers(m.old, m.fresh)
		})
	}
}

func TestRestrictionIsFoundInEverySpelling(t *testing.T) {
	rig.Case(t, "for one port", rig.NLB, cluster(), func(r *rig.Rig) {
		m := serve(r, rig.Annotate(restriction(r, rig.NLB)...))
		r.NeverOpen(outsider, 80)
		m.reach("Switched", rig.ForKind(rig.CLB, "port.80.acl-status", "on", "port.80.acl-type", "white", "port.80.acl-id", accessList(r)))
	})
	rig.Case(t, "under the legacy prefix", rig.CLB, cluster(), func(r *rig.Rig) {
		const legacy = "service.beta.kubernetes.io/alicloud-loadbalancer-"
		m := serve(r, rig.Annotate(legacy+"acl-status", "on", legacy+"acl-type", "white", legacy+"acl-id", accessList(r)))
		r.NeverOpen(outsider, 80)
		m.reach("Switched", rig.Annotate(restriction(r, rig.NLB)...))
		r.ExpectTrue(m.web, rig.Ready)
	})
}
