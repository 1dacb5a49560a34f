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

func (b bench) neverPublic() {
	b.never("an instance was public", func(s sim.Snapshot) bool {
		return slices.ContainsFunc(balancers(s), func(i balancer) bool { return i.Public })
	})
}

// protect puts an NLB into a security group of its owner's.
func (b bench) protect(instance string, rules ...sim.SecurityRule) string {
	b.t.Helper()
	group := b.Cloud.AddSecurityGroup(sim.SecurityGroup{Name: "by-hand", Rules: rules})
	b.console("LoadBalancerJoinSecurityGroup", "LoadBalancerId", instance, "SecurityGroupIds.1", group.ID)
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
	firstUsers := map[string]func(bench, string){
		"a Service that says nothing":  func(b bench, id string) { b.serve("older", reuse(id)) },
		"a Service that says intranet": func(b bench, id string) { b.serve("older", reuse(id), rig.Annotate("address-type", "intranet")) },
		"a listener made by hand":      func(b bench, id string) { b.makePort(id, 80, "by-hand") },
	}
	eachCase(t, map[string]string{"IPv4": "address-type", "IPv6": "ipv6-address-type"}, func(t *testing.T, key string) {
		eachCase(t, firstUsers, func(t *testing.T, use func(bench, string)) {
			run(t, nlb, func(b bench) {
				shared := b.makeInstance("AddressIpVersion", "DualStack")
				use(b, shared)
				b.neverPublic()

				newer := b.create("newer", reuse(shared), tcpPorts(81), rig.Annotate("ip-version", "DualStack", key, "internet"))
				b.expectFalse(newer, effective, "SettingConflict", key)
				b.expectNoWrite("an audit and a restart", func() {
					b.audit()
					b.restart()
				})
			})
		})
	})
}

func TestOnlyUserOfAReusedNLBMayMakeItPublic(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		web := b.serve("web", reuse(shared))
		b.apply(web, rig.Annotate("address-type", "internet"))
		b.equal("public", b.balancer(shared).Public, true)
		b.expectTrue(web, ready, effective)
	})
}

func TestPrivateServiceOpensNoPortOnAnNLBThatAnOlderOneKeepsPublic(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		older := b.serve("older", reuse(shared), rig.Annotate("address-type", "internet"))
		b.never("the older Service lost its public address", func(s sim.Snapshot) bool { return !balancerIn(s, shared).Public })
		b.neverOpen(stranger, 81)

		newer := b.create("newer", reuse(shared), tcpPorts(81), rig.Annotate("address-type", "intranet"))
		b.audit()
		b.restart()
		b.expectFalse(newer, effective, "SettingConflict", "address-type")
		b.expectFalse(newer, ready, "")
		b.expectTrue(older, ready)
	})
}

func TestNeighbourCannotStripTheOwnersSecurityGroup(t *testing.T) {
	lists := map[string]func(bench) string{
		"none":    func(bench) string { return "" },
		"another": func(b bench) string { return b.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID },
		"one that admits everyone": func(b bench) string {
			return b.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}}).ID
		},
	}
	eachCase(t, lists, func(t *testing.T, list func(bench) string) {
		run(t, nlb, func(b bench) {
			shared := b.makeInstance()
			b.protect(shared, accept(office, 1), drop(everyone, 100))
			b.makePort(shared, 22, "by-hand")
			b.neverOpen(stranger, 22)
			b.neverShut(employee, 22)

			web := b.create("web", reuse(shared), rig.Annotate("security-group-ids", list(b)))
			b.audit()
			b.expectFalse(web, effective, "SettingConflict", "security-group-ids")
			b.removeAll(web)
		})
	})
}

func TestNeighbourCannotLiftTheOwnersDeleteProtection(t *testing.T) {
	run(t, clb, func(b bench) {
		shared := b.makeInstance("DeleteProtection", "on")
		b.makePort(shared, 22, "by-hand")
		b.never("the instance was unprotected", func(s sim.Snapshot) bool { return !s.CLBs[0].DeleteProtection })

		web := b.create("web", reuse(shared), rig.Annotate("delete-protection", "off"))
		b.expectFalse(web, effective, "SettingConflict", "delete-protection")
		b.expectOpen(stranger, 22, 80)
	})
}

func TestOlderServiceWinsAnInstanceSetting(t *testing.T) {
	runBoth(t, func(b bench) {
		shared := b.makeInstance()
		// The newer Service comes first by name, so that order cannot pass for age.
		older := b.serve("older", reuse(shared), rig.Annotate("name", "first"))
		stop := b.never("the older Service's setting was overwritten", func(s sim.Snapshot) bool {
			return balancerIn(s, shared).Name != "first"
		})

		newer := b.create("newer", reuse(shared), tcpPorts(81), rig.Annotate("name", "second"))
		b.audit()
		b.restart()
		b.expectFalse(newer, effective, "SettingConflict", "name")
		b.expectOpen(stranger, 80, 81)

		stop()
		b.remove(older)
		b.audit()
		b.equal("the name once the older Service has gone", b.balancer(shared).Name, "second")
		b.expectAllTrue(newer)
	})
}

func TestPreservedBalancerLosesOnlyOurBackends(t *testing.T) {
	eachCase(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		runBoth(t, func(b bench) {
			edits := []rig.Edit{tcpPorts(80, 81), rig.Annotate(preserve, "true")}
			if reused {
				edits = append(edits, reuse(b.makeInstance()))
			}
			web := b.serve("web", edits...)
			b.addLegacyBackend(b.group(81).ID)
			before := b.balancer(web.Labels[idLabel])

			b.remove(web)
			after := b.balancer(before.ID)
			b.equal("the address", after.Address, before.Address)
			b.equal("the listeners", after.Listeners, before.Listeners)
			b.equal("the groups", len(rig.Groups(b.Cloud.Snapshot())), 2)
			b.equal("the backends of port 80", b.weights(80), map[string]int{})
			b.equal("the backends of port 81", b.weights(81), map[string]int{"legacy": 100})
		})
	})
}

func TestPreservedBalancerStaysRestricted(t *testing.T) {
	runBoth(t, func(b bench) {
		b.neverOpen(stranger, 80)
		b.remove(b.serve("web", rig.SourceRanges(office), rig.Annotate(preserve, "true")))
		b.expectOpen(employee, 80)
	})
}

// partnerList makes an allow list by hand, and names it without turning it on.
func (b bench) partnerList() rig.Edit {
	b.t.Helper()
	id := b.console("CreateAccessControlList", "AclName", "partners").Text("AclId")
	b.console("AddAccessControlListEntry", "AclId", id, "AclEntrys", fmt.Sprintf(`[{"entry":%q}]`, partner))
	return rig.Annotate("acl-id", id, "acl-type", "white")
}

func TestAccessListWithoutItsSwitchOpensNoPort(t *testing.T) {
	eachCase(t, map[string]string{"then on": "on", "then off": "off"}, func(t *testing.T, status string) {
		run(t, clb, func(b bench) {
			stop := b.neverOpen(stranger, 80)
			web := b.create("web", b.partnerList())
			b.expectFalse(web, ready, "", "acl-status")

			stop()
			b.apply(web, rig.Annotate("acl-status", status))
			b.expectTrue(web, ready)
			b.expectOpen(customer, 80)
			b.equal("open to a stranger", len(openTo(b.Cloud.Snapshot(), stranger)) > 0, status == "off")
		})
	})
}

func TestAccessListWithoutItsSwitchHoldsOnlyNewPorts(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web")
		b.neverDark(80)
		b.neverOpen(stranger, 81)

		b.apply(web, b.partnerList(), tcpPorts(80, 81))
		b.expectFalse(web, ready, "", "acl-status")
		b.AddNode("node-3")
		b.rest()
		b.expectServing(80, "node-1", "node-2", "node-3")
	})
}

func TestCertificateWithoutATLSPortWarns(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", tcpPorts(443), b.certificate())
		b.expectFalse(web, effective, "", "cert-id", "protocol-port")
		b.expectOpen(stranger, 443)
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
	eachCase(t, marks, func(t *testing.T, mark rig.Edit) {
		runBoth(t, func(b bench) {
			b.neverPublic()
			web := b.create("web", mark)
			b.expectNothingLeft()
			b.expectFalse(web, ready, "", "address-type")

			b.apply(web, rig.Annotate("address-type", "intranet"))
			b.expectAllTrue(web)
		})
	})
}

func TestAnotherCloudsAnnotationHoldsUpNothingElse(t *testing.T) {
	const azure = "service.beta.kubernetes.io/azure-load-balancer-internal"
	runBoth(t, func(b bench) {
		b.serve("stated", tcpPorts(81), rig.Annotate(azure, "true", "address-type", "internet"))
		b.serve("denied", tcpPorts(82), rig.Annotate(azure, "false"))
		b.serve("facing", tcpPorts(83), rig.Annotate("service.beta.kubernetes.io/aws-load-balancer-scheme", "internet-facing"))
		existing := b.serve("existing", tcpPorts(84))
		b.apply(existing, rig.Annotate(azure, "true"))
		b.expectTrue(existing, ready)
		b.expectOpen(stranger, 81, 82, 83, 84)
	})
}

func rangeForms() map[string]rig.Edit {
	return map[string]rig.Edit{
		"field":      rig.SourceRanges(office),
		"annotation": rig.Annotate(v1.AnnotationLoadBalancerSourceRangesKey, office),
	}
}

func TestSourceRangesAreEnforcedAtTakeover(t *testing.T) {
	eachCase(t, rangeForms(), func(t *testing.T, ranges rig.Edit) {
		runBoth(t, func(b bench) {
			key, attribute := b.timeout()
			web := b.serve("web", rig.Annotate(key, "300"))
			b.inherit(web, ranges)
			b.editListener(80, attribute, "500")
			stop := b.neverShut(employee, 80)

			b.restart()
			b.expectOpen(stranger)
			b.equal("a timeout that was set by hand", b.attribute(80, attribute), "500")
			b.expectTrue(web, ready)
			stop()
			b.removeAll(web)
		})
	})
}

func TestPlanShowsTheSourceRangesThatATakeoverEnforces(t *testing.T) {
	eachCase(t, rangeForms(), func(t *testing.T, ranges rig.Edit) {
		runBoth(t, func(b bench) {
			official := b.serve("web")
			ranges(official)
			leftByOfficial(official)

			var text strings.Builder
			b.expectNoWrite("the plan", func() {
				plan := preview.Build(b.t.Context(), b.Provider, []manifest.Stored{{Service: official}}, func() {})
				for _, step := range plan.Services[0].Steps {
					fmt.Fprintln(&text, step, step.Changes)
				}
			})
			if !strings.Contains(text.String(), office) {
				b.t.Fatalf("no step names %s:\n%s", office, &text)
			}
		})
	})
}

func TestConservativeAdoptionHoldsSourceRanges(t *testing.T) {
	const adoption = "alicloud-ccm.io/adoption"
	runBoth(t, func(b bench) {
		web := b.serve("web")
		b.inherit(web, rangeForms()["annotation"], rig.Annotate(adoption, "conservative"))
		b.expectNoWrite("the takeover", b.restart)
		b.expectFalse(web, fullyManaged, "Adopted", v1.AnnotationLoadBalancerSourceRangesKey)

		b.apply(web, rig.Unannotate(adoption))
		b.expectOpen(stranger)
		b.expectOpen(employee, 80)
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
		"no group":             {nil, clients},
		"admits everyone":      {[]sim.SecurityRule{accept(everyone, 1)}, clients},
		"admits a wider set":   {[]sim.SecurityRule{accept(office, 1), accept(partner, 1), drop(everyone, 100)}, []string{employee, intern, customer}},
		"admits a part":        {[]sim.SecurityRule{accept("198.51.100.0/25", 50), drop(everyone, 100)}, []string{employee}},
		"admits only others":   {[]sim.SecurityRule{accept(partner, 1), drop(everyone, 2)}, []string{customer}},
		"drops a host at last": {[]sim.SecurityRule{drop(intern+"/32", 100)}, []string{employee, customer, stranger}},
	}
	eachCase(t, owners, func(t *testing.T, owner ownerRules) {
		run(t, nlb, func(b bench) {
			shared := b.makeInstance()
			if owner.rules != nil {
				b.protect(shared, owner.rules...)
			}
			b.makePort(shared, 81, "by-hand")
			before := b.Cloud.SecurityGroups()
			var allowed []string
			for _, client := range clients {
				admitted := slices.Contains(owner.admits, client)
				if admitted {
					b.neverShut(client, 81)
				} else {
					b.neverOpen(client, 81)
				}
				if admitted && netip.MustParsePrefix(office).Contains(netip.MustParseAddr(client)) {
					allowed = append(allowed, client)
				} else {
					b.neverOpen(client, 80)
					b.neverOpen(client, 82)
				}
			}

			web := b.serve("web", reuse(shared), rig.SourceRanges(office))
			b.apply(web, tcpPorts(80, 82))
			for _, client := range allowed {
				b.expectOpen(client, 80, 81, 82)
			}
			b.expectNoWrite("an audit", b.audit)
			b.removeAll(web)
			b.equal("the owner's security groups", b.Cloud.SecurityGroups(), before)
		})
	})
}

func TestSourceRangesComeAndGoOnASharedNLB(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		web := b.serve("web", reuse(shared))
		b.apply(web, rig.SourceRanges(office))
		b.expectOpen(stranger)

		b.neverOpen(stranger, 81)
		api := b.serve("api", reuse(shared), tcpPorts(81), rig.SourceRanges(partner))
		b.expectOpen(employee, 80)
		b.expectOpen(customer, 81)

		b.apply(web, rig.SourceRanges())
		b.expectOpen(stranger, 80)
		b.equal("the security groups", len(b.Cloud.SecurityGroups()), 1)
		b.removeAll(web, api)
	})
}

func TestSourceRangesOnASharedNLBTellTCPFromUDP(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		b.makePort(shared, 53, "by-hand")
		b.serve("dns", reuse(shared), rig.Ports(rig.UDP(53)), rig.SourceRanges(office))
		snapshot := b.Cloud.Snapshot()
		b.expectOpen(employee, 53, 53)
		for _, listener := range listeners(snapshot) {
			b.equal("a stranger reaches "+listener.Protocol, reaches(snapshot, stranger, listener), listener.Protocol == "TCP")
		}
	})
}

// addRule adds a rule for TCP port 80 to the only security group.
func (b bench) addRule(policy, client string) {
	b.t.Helper()
	b.Console(sim.ProductECS, "AuthorizeSecurityGroup", "SecurityGroupId", b.Cloud.SecurityGroups()[0].ID,
		"IpProtocol", "TCP", "PortRange", "80/80", "SourceCidrIp", client+"/32", "Policy", policy, "Priority", "1")
}

// letStrangerIn widens the only access list or security group.
func (b bench) letStrangerIn() {
	b.t.Helper()
	if b.kind == clb {
		b.console("AddAccessControlListEntry", "AclId", b.Cloud.ACLs()[0].ID, "AclEntrys", fmt.Sprintf(`[{"entry":"%s/32"}]`, stranger))
	} else {
		b.addRule("Accept", stranger)
	}
	b.expectOpen(stranger, 80)
}

func TestAccessAddedByHandIsRemovedUnderRepair(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.SourceRanges(office))
		b.neverShut(employee, 80)
		b.letStrangerIn()

		b.audit()
		b.expectOpen(stranger)
		b.expectTrue(web, inSync)
		b.equal("the events about a repair", len(b.Events(web, "DriftRepaired")), 1)
	})
}

func TestAccessAddedByHandStaysUnderReport(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.SourceRanges(office), rig.Annotate(driftPolicy, "report"))
		b.letStrangerIn()
		b.expectNoWrite("an audit", b.audit)
		b.expectFalse(web, inSync, "DriftDetected")
	})
}

func TestDropRuleAddedByHandStays(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.serve("web", rig.SourceRanges(office))
		b.addRule("Drop", employee)
		b.audit()
		b.expectOpen(employee)
		b.expectFalse(web, inSync, "DriftDetected")
	})
}

func TestPortBehindARedirectClosesBeforeAccessWidens(t *testing.T) {
	eachCase(t, map[string][]string{"widened": {office, partner}, "lifted": nil}, func(t *testing.T, ranges []string) {
		run(t, clb, func(b bench) {
			web := b.serve("web", rig.SourceRanges(office), tcpPorts(80, 443), b.certificate(),
				rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443"))
			b.neverOpen(customer, 443)
			refusal := b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM",
				Match: sim.Match{Action: b.deleteListenerAction(), Params: map[string]string{"ListenerPort": "443"}}})

			b.apply(web, rig.SourceRanges(ranges...), tcpPorts(80),
				rig.Annotate("protocol-port", "http:80"), rig.Unannotate("cert-id", "forward-port"))
			refusal.Remove()
			b.Converge()
			b.expectOpen(customer, 80)
			b.expectTrue(web, ready)
		})
	})
}

func TestOnlyNewListenersGetTLS12(t *testing.T) {
	const old, current = "tls_cipher_policy_1_0", "tls_cipher_policy_1_2"
	runBoth(t, func(b bench) {
		attribute := pick(b, "TLSCipherPolicy", "SecurityPolicyId")
		web := b.serve("web", tcpPorts(443), b.endsTLS(443), b.certificate())
		b.equal("the policy of a new listener", b.attribute(443, attribute), current)

		b.editListener(443, attribute, old)
		both := pick(b, "https:443,https:8443", "tcpssl:443,tcpssl:8443")
		b.apply(web, tcpPorts(443, 8443), rig.Annotate("protocol-port", both))
		b.restart()
		b.equal("the policy of the existing listener", b.attribute(443, attribute), old)
		b.equal("the policy of the added listener", b.attribute(8443, attribute), current)

		b.serve("asked", tcpPorts(444), b.endsTLS(444), b.certificate(), rig.Annotate("tls-cipher-policy", old))
		b.equal("the policy that was asked for", b.attribute(444, attribute), old)
	})
}
