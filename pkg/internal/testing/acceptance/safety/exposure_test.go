package safety

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func neverPublic(r *rig.Rig) {
	r.Never("an instance was public", func(s sim.Snapshot) bool {
		return slices.ContainsFunc(rig.Balancers(s), func(i rig.Balancer) bool { return i.Public })
	})
}

// protect puts an NLB into a security group of its owner's.
func protect(r *rig.Rig, instance string, rules ...sim.SecurityRule) string {
	r.T.Helper()
	group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{Name: "by-hand", Rules: rules})
	r.Do("LoadBalancerJoinSecurityGroup", "LoadBalancerId", instance, "SecurityGroupIds.1", group.ID)
	return group.ID
}

func accept(source string, priority int) sim.SecurityRule {
	return sim.SecurityRule{Policy: "Accept", Source: source, Priority: priority}
}

func drop(source string, priority int) sim.SecurityRule {
	return sim.SecurityRule{Policy: "Drop", Source: source, Priority: priority}
}

const everyone = "0.0.0.0/0"

func TestNeighbourCannotMakeASharedNLBPublic(t *testing.T) {
	firstUsers := map[string]func(*rig.Rig, string){
		"a Service that says nothing": func(r *rig.Rig, id string) { r.Serve("older", rig.Reuse(id)) },
		"a Service that says intranet": func(r *rig.Rig, id string) {
			r.Serve("older", rig.Reuse(id), rig.Annotate("address-type", "intranet"))
		},
		"a listener made by hand": func(r *rig.Rig, id string) { makePort(r, id, 80, "by-hand") },
	}
	rig.Each(t, map[string]string{"IPv4": "address-type", "IPv6": "ipv6-address-type"}, func(t *testing.T, key string) {
		rig.Each(t, firstUsers, func(t *testing.T, use func(*rig.Rig, string)) {
			rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
				shared := r.MakePrivateBalancer("AddressIpVersion", "DualStack")
				use(r, shared)
				neverPublic(r)

				newer := r.Deploy("newer", rig.Reuse(shared), rig.TCPPorts(81), rig.Annotate("ip-version", "DualStack", key, "internet"))
				r.ExpectFalse(newer, rig.SettingsEffective, "SettingConflict", key)
				r.ExpectNoWrite(func() {
					r.AuditAndRest()
					r.Restart()
				})
			})
		})
	})
}

func TestOnlyUserOfAReusedNLBMayMakeItPublic(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		web := r.Serve("web", rig.Reuse(shared))
		r.Apply(web, rig.Annotate("address-type", "internet"))
		r.Equal("public", r.Balancer(shared).Public, true)
		r.ExpectTrue(web, rig.Ready, rig.SettingsEffective)
	})
}

func TestPrivateServiceOpensNoPortOnAnNLBThatAnOlderOneKeepsPublic(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		older := r.Serve("older", rig.Reuse(shared), rig.Annotate("address-type", "internet"))
		r.Never("the older Service lost its public address", func(s sim.Snapshot) bool { return !rig.BalancerIn(s, shared).Public })
		r.NeverOpen(stranger, 81)

		newer := r.Deploy("newer", rig.Reuse(shared), rig.TCPPorts(81), rig.Annotate("address-type", "intranet"))
		r.AuditAndRest()
		r.Restart()
		r.ExpectFalse(newer, rig.SettingsEffective, "SettingConflict", "address-type")
		r.ExpectFalse(newer, rig.Ready, "")
		r.ExpectTrue(older, rig.Ready)
	})
}

func TestNeighbourCannotStripTheOwnersSecurityGroup(t *testing.T) {
	lists := map[string]func(*rig.Rig) string{
		"none":    func(*rig.Rig) string { return "" },
		"another": func(r *rig.Rig) string { return r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID },
		"one that admits everyone": func(r *rig.Rig) string {
			return r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}}).ID
		},
	}
	rig.Each(t, lists, func(t *testing.T, list func(*rig.Rig) string) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			protect(r, shared, accept(office, 1), drop(everyone, 100))
			makePort(r, shared, 22, "by-hand")
			r.NeverOpen(stranger, 22)
			r.NeverShut(employee, 22)

			web := r.Deploy("web", rig.Reuse(shared), rig.Annotate("security-group-ids", list(r)))
			r.AuditAndRest()
			r.ExpectFalse(web, rig.SettingsEffective, "SettingConflict", "security-group-ids")
			r.RemoveAll(web)
		})
	})
}

func TestNeighbourCannotLiftTheOwnersDeleteProtection(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer("DeleteProtection", "on")
		makePort(r, shared, 22, "by-hand")
		r.Never("the instance was unprotected", func(s sim.Snapshot) bool { return !s.CLBs[0].DeleteProtection })

		web := r.Deploy("web", rig.Reuse(shared), rig.Annotate("delete-protection", "off"))
		r.ExpectFalse(web, rig.SettingsEffective, "SettingConflict", "delete-protection")
		r.ExpectOpen(stranger, 22, 80)
	})
}

func TestOlderServiceWinsAnInstanceSetting(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		// The newer Service comes first by name, so that order cannot pass for age.
		older := r.Serve("older", rig.Reuse(shared), rig.Annotate("name", "first"))
		stop := r.Never("the older Service's setting was overwritten", func(s sim.Snapshot) bool {
			return rig.BalancerIn(s, shared).Name != "first"
		})

		newer := r.Deploy("newer", rig.Reuse(shared), rig.TCPPorts(81), rig.Annotate("name", "second"))
		r.AuditAndRest()
		r.Restart()
		r.ExpectFalse(newer, rig.SettingsEffective, "SettingConflict", "name")
		r.ExpectOpen(stranger, 80, 81)

		stop()
		r.Remove(older)
		r.AuditAndRest()
		r.Equal("the name once the older Service has gone", r.Balancer(shared).Name, "second")
		r.ExpectAllTrue(newer)
	})
}

func TestPreservedBalancerLosesOnlyOurBackends(t *testing.T) {
	rig.Each(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			edits := []rig.Edit{rig.TCPPorts(80, 81), rig.Annotate(rig.Preserve, "true")}
			if reused {
				edits = append(edits, rig.Reuse(r.MakePrivateBalancer()))
			}
			web := r.Serve("web", edits...)
			addLegacyBackend(r, r.GroupBehind(81).ID)
			before := r.Balancer(web.Labels[rig.BalancerLabel])

			r.Remove(web)
			after := r.Balancer(before.ID)
			r.Equal("the address", after.Address, before.Address)
			r.Equal("the listeners", after.Listeners, before.Listeners)
			r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), 2)
			r.Equal("the backends of port 80", r.Weights(80), map[string]int{})
			r.Equal("the backends of port 81", r.Weights(81), map[string]int{"legacy": 100})
		})
	})
}

func TestPreservedBalancerStaysRestricted(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		r.NeverOpen(stranger, 80)
		r.Remove(r.Serve("web", rig.SourceRanges(office), rig.Annotate(rig.Preserve, "true")))
		r.ExpectOpen(employee, 80)
	})
}

// partnerList makes an allow list by hand, and names it without turning it on.
func partnerList(r *rig.Rig) rig.Edit {
	r.T.Helper()
	id := r.Do("CreateAccessControlList", "AclName", "partners").Text("AclId")
	r.Do("AddAccessControlListEntry", "AclId", id, "AclEntrys", fmt.Sprintf(`[{"entry":%q}]`, partner))
	return rig.Annotate("acl-id", id, "acl-type", "white")
}

func TestAccessListWithoutItsSwitchOpensNoPort(t *testing.T) {
	rig.Each(t, map[string]string{"then on": "on", "then off": "off"}, func(t *testing.T, status string) {
		rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
			stop := r.NeverOpen(stranger, 80)
			web := r.Deploy("web", partnerList(r))
			r.ExpectFalse(web, rig.Ready, "", "acl-status")

			stop()
			r.Apply(web, rig.Annotate("acl-status", status))
			r.ExpectTrue(web, rig.Ready)
			r.ExpectOpen(customer, 80)
			r.Equal("open to a stranger", len(rig.OpenTo(r.Cloud.Snapshot(), stranger)) > 0, status == "off")
		})
	})
}

func TestAccessListWithoutItsSwitchHoldsOnlyNewPorts(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.NeverDark(r.Listener(80).LoadBalancerID, 80)
		r.NeverOpen(stranger, 81)

		r.Apply(web, partnerList(r), rig.TCPPorts(80, 81))
		r.ExpectFalse(web, rig.Ready, "", "acl-status")
		r.AddNode("node-3")
		r.Rest()
		r.ExpectServing(80, "node-1", "node-2", "node-3")
	})
}

func TestCertificateWithoutATLSPortWarns(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.TCPPorts(443), withCertificate(r))
		r.ExpectFalse(web, rig.SettingsEffective, "", "cert-id", "protocol-port")
		r.ExpectOpen(stranger, 443)
	})
}

func TestAnotherCloudsInternalAnnotationMakesNoPublicBalancer(t *testing.T) {
	marks := map[string]rig.Edit{
		"AWS":        rig.Annotate("service.beta.kubernetes.io/aws-load-balancer-internal", "true"),
		"AWS range":  rig.Annotate("service.beta.kubernetes.io/aws-load-balancer-internal", everyone),
		"AWS scheme": rig.Annotate("service.beta.kubernetes.io/aws-load-balancer-scheme", "internal"),
		"Azure":      rig.Annotate("service.beta.kubernetes.io/azure-load-balancer-internal", "true"),
		"GCP":        rig.Annotate("networking.gke.io/load-balancer-type", "Internal"),
		"GCP, older": rig.Annotate("cloud.google.com/load-balancer-type", "Internal"),
		"Tencent":    rig.Annotate("service.kubernetes.io/qcloud-loadbalancer-internal-subnetid", "subnet-12345678"),
		"Huawei":     rig.Annotate("kubernetes.io/elb.autocreate", `{"type": "inner", "name": "web"}`),
	}
	rig.Each(t, marks, func(t *testing.T, mark rig.Edit) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			neverPublic(r)
			web := r.Deploy("web", mark)
			r.ExpectNothingLeft()
			r.ExpectFalse(web, rig.Ready, "", "address-type")

			r.Apply(web, rig.Annotate("address-type", "intranet"))
			r.ExpectAllTrue(web)
		})
	})
}

func TestAnotherCloudsAnnotationHoldsUpNothingElse(t *testing.T) {
	const azure = "service.beta.kubernetes.io/azure-load-balancer-internal"
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		r.Serve("stated", rig.TCPPorts(81), rig.Annotate(azure, "true", "address-type", "internet"))
		r.Serve("denied", rig.TCPPorts(82), rig.Annotate(azure, "false"))
		r.Serve("facing", rig.TCPPorts(83), rig.Annotate("service.beta.kubernetes.io/aws-load-balancer-scheme", "internet-facing"))
		existing := r.Serve("existing", rig.TCPPorts(84))
		r.Apply(existing, rig.Annotate(azure, "true"))
		r.ExpectTrue(existing, rig.Ready)
		r.ExpectOpen(stranger, 81, 82, 83, 84)
	})
}

func rangeForms() map[string]rig.Edit {
	return map[string]rig.Edit{
		"field":      rig.SourceRanges(office),
		"annotation": rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office),
	}
}

func TestSourceRangesAreEnforcedAtTakeover(t *testing.T) {
	rig.Each(t, rangeForms(), func(t *testing.T, ranges rig.Edit) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			key, attribute := timeoutSetting(r)
			web := r.Serve("web", rig.Annotate(key, "300"))
			r.Inherit(web, ranges)
			r.EditListener(r.Listener(80), attribute, "500")
			stop := r.NeverShut(employee, 80)

			r.Restart()
			r.ExpectOpen(stranger)
			r.Equal("a timeout that was set by hand", r.Attribute(80, attribute), "500")
			r.ExpectTrue(web, rig.Ready)
			stop()
			r.RemoveAll(web)
		})
	})
}

func TestPlanShowsTheSourceRangesThatATakeoverEnforces(t *testing.T) {
	rig.Each(t, rangeForms(), func(t *testing.T, ranges rig.Edit) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			official := r.Serve("web")
			ranges(official)
			rig.LeftByOfficial(official)

			var text strings.Builder
			r.ExpectNoWrite(func() {
				plan := preview.Build(r.T.Context(), r.Reconciler, []manifest.Stored{{Service: official}}, func() {})
				for _, step := range plan.Services[0].Steps {
					fmt.Fprintln(&text, step, step.Changes)
				}
			})
			if !strings.Contains(text.String(), office) {
				r.T.Fatalf("no step names %s:\n%s", office, &text)
			}
		})
	})
}

func TestConservativeAdoptionHoldsSourceRanges(t *testing.T) {
	const adoption = "alicloud-ccm.io/adoption"
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Inherit(web, rangeForms()["annotation"], rig.Annotate(adoption, "conservative"))
		r.ExpectNoWrite(r.Restart)
		r.ExpectFalse(web, rig.FullyManaged, "Adopted", v1.AnnotationLoadBalancerSourceRangesKey)

		r.Apply(web, rig.Unannotate(adoption))
		r.ExpectOpen(stranger)
		r.ExpectOpen(employee, 80)
	})
}

// ownerRules are the rules of a reused NLB's own security group, and the clients that they admit.
type ownerRules struct {
	rules  []sim.SecurityRule
	admits []string
}

func TestSourceRangesOnAReusedNLBNarrowOnlyItsOwnPorts(t *testing.T) {
	const intern = "198.51.100.200"
	clients := []string{employee, intern, customer, stranger}
	owners := map[string]ownerRules{
		"no group":        {nil, clients},
		"admits everyone": {[]sim.SecurityRule{accept(everyone, 1)}, clients},
		"admits a wider set": {[]sim.SecurityRule{accept(office, 1), accept(partner, 1), drop(everyone, 100)},
			[]string{employee, intern, customer}},
		"admits a part":        {[]sim.SecurityRule{accept("198.51.100.0/25", 50), drop(everyone, 100)}, []string{employee}},
		"admits only others":   {[]sim.SecurityRule{accept(partner, 1), drop(everyone, 2)}, []string{customer}},
		"drops a host at last": {[]sim.SecurityRule{drop(intern+"/32", 100)}, []string{employee, customer, stranger}},
	}
	rig.Each(t, owners, func(t *testing.T, owner ownerRules) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			if owner.rules != nil {
				protect(r, shared, owner.rules...)
			}
			makePort(r, shared, 81, "by-hand")
			before := r.Cloud.SecurityGroups()
			var allowed []string
			for _, client := range clients {
				admitted := slices.Contains(owner.admits, client)
				if admitted {
					r.NeverShut(client, 81)
				} else {
					r.NeverOpen(client, 81)
				}
				if admitted && netip.MustParsePrefix(office).Contains(netip.MustParseAddr(client)) {
					allowed = append(allowed, client)
				} else {
					r.NeverOpen(client, 80)
					r.NeverOpen(client, 82)
				}
			}

			web := r.Serve("web", rig.Reuse(shared), rig.SourceRanges(office))
			r.Apply(web, rig.TCPPorts(80, 82))
			for _, client := range allowed {
				r.ExpectOpen(client, 80, 81, 82)
			}
			r.ExpectNoWrite(r.AuditAndRest)
			r.RemoveAll(web)
			r.Equal("the owner's security groups", r.Cloud.SecurityGroups(), before)
		})
	})
}

func TestSourceRangesComeAndGoOnASharedNLB(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		web := r.Serve("web", rig.Reuse(shared))
		r.Apply(web, rig.SourceRanges(office))
		r.ExpectOpen(stranger)

		r.NeverOpen(stranger, 81)
		api := r.Serve("api", rig.Reuse(shared), rig.TCPPorts(81), rig.SourceRanges(partner))
		r.ExpectOpen(employee, 80)
		r.ExpectOpen(customer, 81)

		r.Apply(web, rig.SourceRanges())
		r.ExpectOpen(stranger, 80)
		r.Equal("the security groups", len(r.Cloud.SecurityGroups()), 1)
		r.RemoveAll(web, api)
	})
}

func TestSourceRangesOnASharedNLBTellTCPFromUDP(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		makePort(r, shared, 53, "by-hand")
		r.Serve("dns", rig.Reuse(shared), rig.Ports(rig.UDP(53)), rig.SourceRanges(office))
		snapshot := r.Cloud.Snapshot()
		r.ExpectOpen(employee, 53, 53)
		for _, listener := range rig.Listeners(snapshot) {
			r.Equal("a stranger reaches "+listener.Protocol, rig.Reaches(snapshot, listener, stranger), listener.Protocol == "TCP")
		}
	})
}

// addRule adds a rule for TCP port 80 to the only security group.
func addRule(r *rig.Rig, policy, client string) {
	r.T.Helper()
	r.Console(sim.ProductECS, "AuthorizeSecurityGroup", "SecurityGroupId", r.Cloud.SecurityGroups()[0].ID,
		"IpProtocol", "TCP", "PortRange", "80/80", "SourceCidrIp", client+"/32", "Policy", policy, "Priority", "1")
}

// letStrangerIn widens the only access list or security group.
func letStrangerIn(r *rig.Rig) {
	r.T.Helper()
	if r.Kind == rig.CLB {
		r.Do("AddAccessControlListEntry", "AclId", r.Cloud.ACLs()[0].ID, "AclEntrys", fmt.Sprintf(`[{"entry":"%s/32"}]`, stranger))
	} else {
		addRule(r, "Accept", stranger)
	}
	r.ExpectOpen(stranger, 80)
}

func TestAccessAddedByHandIsRemovedUnderRepair(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges(office))
		r.NeverShut(employee, 80)
		letStrangerIn(r)

		r.AuditAndRest()
		r.ExpectOpen(stranger)
		r.ExpectTrue(web, rig.InSync)
		r.Equal("the events about a repair", len(r.Events(web, "DriftRepaired")), 1)
	})
}

func TestAccessAddedByHandStaysUnderReport(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges(office), rig.Annotate(rig.DriftPolicy, "report"))
		letStrangerIn(r)
		r.ExpectNoWrite(r.AuditAndRest)
		r.ExpectFalse(web, rig.InSync, "DriftDetected")
	})
}

func TestDropRuleAddedByHandStays(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges(office))
		addRule(r, "Drop", employee)
		r.AuditAndRest()
		r.ExpectOpen(employee)
		r.ExpectFalse(web, rig.InSync, "DriftDetected")
	})
}

func TestPortBehindARedirectClosesBeforeAccessWidens(t *testing.T) {
	rig.Each(t, map[string][]string{"widened": {office, partner}, "lifted": nil}, func(t *testing.T, ranges []string) {
		rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
			web := r.Serve("web", rig.SourceRanges(office), rig.TCPPorts(80, 443), withCertificate(r),
				rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443"))
			r.NeverOpen(customer, 443)
			refusal := r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM",
				Match: sim.Match{Action: r.DeleteListenerAction(), Params: map[string]string{"ListenerPort": "443"}}})

			r.Apply(web, rig.SourceRanges(ranges...), rig.TCPPorts(80),
				rig.Annotate("protocol-port", "http:80"), rig.Unannotate("cert-id", "forward-port"))
			refusal.Remove()
			r.Converge()
			r.ExpectOpen(customer, 80)
			r.ExpectTrue(web, rig.Ready)
		})
	})
}

func TestOnlyNewListenersGetTLS12(t *testing.T) {
	const old, current = "tls_cipher_policy_1_0", "tls_cipher_policy_1_2"
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		attribute := r.Pick("TLSCipherPolicy", "SecurityPolicyId")
		web := r.Serve("web", rig.TCPPorts(443), r.EndTLS(443), withCertificate(r))
		r.Equal("the policy of a new listener", r.Attribute(443, attribute), current)

		r.EditListener(r.Listener(443), attribute, old)
		both := r.Pick("https:443,https:8443", "tcpssl:443,tcpssl:8443")
		r.Apply(web, rig.TCPPorts(443, 8443), rig.Annotate("protocol-port", both))
		r.Restart()
		r.Equal("the policy of the existing listener", r.Attribute(443, attribute), old)
		r.Equal("the policy of the added listener", r.Attribute(8443, attribute), current)

		r.Serve("asked", rig.TCPPorts(444), r.EndTLS(444), withCertificate(r), rig.Annotate("tls-cipher-policy", old))
		r.Equal("the policy that was asked for", r.Attribute(444, attribute), old)
	})
}
