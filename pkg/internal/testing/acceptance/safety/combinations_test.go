package safety

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These cases each combine two features that work well alone.

// neverServes fails the test if a client could at any time reach one of the nodes through a port.
func (b bench) neverServes(client string, port int) {
	node := b.InstanceID("node-1")
	b.never(fmt.Sprintf("port %d led %s to a node", port, client), func(s sim.Snapshot) bool {
		registered := slices.ContainsFunc(groupBehind(s, port).Backends, func(backend sim.Backend) bool { return backend.ServerID == node })
		return registered && reaches(s, client, listenerOn(s, port))
	})
}

func TestPortThatWaitsForPrivacyStaysShutUnderEitherDriftPolicy(t *testing.T) {
	eachCase(t, map[string]string{"repair": "repair", "report": "report"}, func(t *testing.T, policy string) {
		run(t, clb, func(b bench) {
			web := b.serve("web", rig.Annotate(driftPolicy, policy))
			b.neverOpen(stranger, 81)
			b.apply(web, tcpPorts(80, 81), rig.Annotate("address-type", "intranet"))
			b.audit()
		})
	})
}

func TestPortThatWaitsForASecurityGroupStaysShutUnderEitherDriftPolicy(t *testing.T) {
	eachCase(t, map[string]string{"repair": "repair", "report": "report"}, func(t *testing.T, policy string) {
		run(t, nlb, func(b bench) {
			shared := b.makeInstance()
			b.protect(shared, drop(customer+"/32", 1))
			b.makePort(shared, 22, "by-hand")
			web := b.serve("web", reuse(shared), rig.Annotate(driftPolicy, policy))
			group := b.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(office, 1), drop(everyone, 100)}})
			b.neverOpen(stranger, 81)
			b.apply(web, tcpPorts(80, 81), rig.Annotate("security-group-ids", group.ID))
			b.audit()
		})
	})
}

func TestNewServiceJoinsNoSharedGroupThatLacksItsRestriction(t *testing.T) {
	runBoth(t, func(b bench) {
		shared := b.joinRoundRobinGroup()
		b.neverServes(stranger, 80)
		b.expectFalse(b.create("web", shared, rig.SourceRanges(office)), ready, "")
	})
}

func TestServiceThatComesBackIsRestrictedBeforeItServes(t *testing.T) {
	obstacles := map[string]func(bench) []rig.Edit{
		"none":           func(bench) []rig.Edit { return nil },
		"a misspelt key": func(bench) []rig.Edit { return []rig.Edit{rig.Annotate("adress-type", "internet")} },
		"no firewall can be made": func(b bench) []rig.Edit {
			b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: pick(b, "CreateAccessControlList", "CreateSecurityGroup")}})
			return nil
		},
	}
	eachCase(t, obstacles, func(t *testing.T, obstruct func(bench) []rig.Edit) {
		runBoth(t, func(b bench) {
			first := b.serve("web", nodePort(32000), rig.Annotate(preserve, "true"))
			b.remove(first)
			b.neverServes(stranger, 80)
			b.create("web", append(obstruct(b), nodePort(32000), reuse(first.Labels[idLabel]), rig.SourceRanges(office))...)
		})
	})
}

func TestFullListenerQuotaTakesNoBackendAway(t *testing.T) {
	runWith(t, nlb, rig.Options{Nodes: 20}, func(b bench) {
		b.Cloud.SetQuota(sim.QuotaNLBBackends, 2000)
		web := b.serve("web", manyPorts(50))
		b.equal("the backends of a port", len(b.weights(firstPort)), 20)

		b.Cloud.ResetCalls()
		b.apply(web, manyPorts(51))
		b.equal("the calls that removed backends", b.Cloud.Count(sim.Match{Action: "RemoveServersFromServerGroup"}), 0)
	})
}

func TestSourceRangesHoldAtTakeoverBesideAGroupThatAdmitsEveryone(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.serve("web")
		b.inherit(web, rangeForms()["annotation"])
		b.protect(web.Labels[idLabel], accept(everyone, 1))
		b.restart()
		b.expectTrue(web, ready)
		b.expectOpen(stranger)
	})
}

func TestSavedManifestLiftsTheRangesThatCameAfterIt(t *testing.T) {
	runBoth(t, func(b bench) {
		saved := b.serve("web")
		b.apply(saved, rig.SourceRanges(office))

		b.replace(saved, func(s *v1.Service) {
			s.Annotations, s.Labels, s.Finalizers, s.Spec = saved.Annotations, saved.Labels, saved.Finalizers, saved.Spec
		})
		b.audit()
		b.expectAllTrue(saved)
		b.expectOpen(stranger, 80)
		b.removeAll(saved)
	})
}

func TestSavedManifestEndsTheNodeCheckThatCameAfterIt(t *testing.T) {
	runBoth(t, func(b bench) {
		saved := b.serve("web")
		b.apply(saved, rig.Local)

		b.replace(saved, func(s *v1.Service) {
			s.Annotations, s.Labels, s.Finalizers, s.Spec = saved.Annotations, saved.Labels, saved.Finalizers, saved.Spec
		})
		b.audit()
		b.expectAllTrue(saved)
		b.equal("the type of the check", b.attribute(80, "HealthCheckType"), "tcp")
	})
}

func TestDepartedServiceLeavesASharedInstanceThoughItsNameIsTakenAgain(t *testing.T) {
	runBoth(t, func(b bench) {
		shared := b.makeInstance()
		web := b.serve("web", reuse(shared))
		refusal := b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: b.deleteListenerAction()}})
		b.replaceAndDelete(web)
		b.serve("web", tcpPorts(81))

		refusal.Remove()
		b.Converge()
		b.audit()
		b.equal("the listeners of the shared instance", len(b.balancer(shared).Listeners), 0)
	})
}

func TestPortThatABlockedNeighbourDroppedLosesItsRestriction(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		admin := b.serve("admin", reuse(shared), tcpPorts(22, 80), rig.SourceRanges(office))
		b.apply(admin, tcpPorts(22), rig.Annotate("adress-type", "intranet"))

		b.expectAllTrue(b.serve("web", reuse(shared)))
		b.expectOpen(stranger, 80)
	})
}

func TestRangesOfAServiceThatComesBackReplaceThoseThatItLeft(t *testing.T) {
	eachCase(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		runBoth(t, func(b bench) {
			edits := []rig.Edit{rig.SourceRanges(office), rig.Annotate(preserve, "true")}
			if reused {
				edits = append(edits, reuse(b.makeInstance()))
			}
			first := b.serve("web", edits...)
			b.remove(first)

			second := b.serve("web", reuse(first.Labels[idLabel]), rig.SourceRanges(partner))
			b.expectAllTrue(second)
			b.expectOpen(customer, 80)
			b.equal("the firewalls", len(b.Cloud.ACLs())+len(b.Cloud.SecurityGroups()), 1)
		})
	})
}

func TestInheritedRangesStillChangeOnceANeighbourHasCome(t *testing.T) {
	runBoth(t, func(b bench) {
		first := b.serve("web", rig.SourceRanges(office), rig.Annotate(preserve, "true"))
		id := first.Labels[idLabel]
		b.remove(first)
		web := b.serve("web", reuse(id), rig.SourceRanges(office))
		b.serve("api", reuse(id), tcpPorts(81))

		b.apply(web, rig.SourceRanges(partner))
		b.expectAllTrue(web)
		b.expectOpen(customer, 80, 81)
		b.equal("the firewalls", len(b.Cloud.ACLs())+len(b.Cloud.SecurityGroups()), 1)
	})
}

func TestBadCheckSwitchLeavesNoCheckOnAReleasedPort(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.Local)
		b.apply(web, rig.Annotate(pick(b, "health-check-switch", "health-check-flag"), "onn"),
			func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		released := strconv.Itoa(int(web.Spec.HealthCheckNodePort))
		b.equal("the check is on the released port", b.attribute(80, "HealthCheckConnectPort") == released, false)
	})
}

func TestNeighbourCannotTakeThePublicAddressOfAListenerMadeByHand(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		b.console("UpdateLoadBalancerAddressTypeConfig", "LoadBalancerId", shared, "AddressType", "Internet")
		b.rest()
		b.makePort(shared, 22, "by-hand")
		b.equal("public at first", b.balancer(shared).Public, true)

		b.create("web", reuse(shared), rig.Annotate("address-type", "intranet"))
		b.equal("public", b.balancer(shared).Public, true)
	})
}

func TestServiceThatIsRefusedAnInstanceHasNoSayInIt(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		older := b.serve("older", tcpPorts(81), rig.Annotate("name", "first"))
		b.apply(older, reuse(shared))
		b.expectFalse(older, ready, "ImmutableSetting")

		b.serve("web", reuse(shared), rig.Annotate("name", "second"))
		b.equal("the name", b.balancer(shared).Name, "second")
	})
}

func TestRangesThatTakeTooManyRulesAreExplainedAndOpenNoPort(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		b.protect(shared, accept(everyone, 1))
		var hosts []string
		for i := range 14 {
			hosts = append(hosts, fmt.Sprintf("%d.0.2.7/32", 11+15*i))
		}
		web := b.Create(rig.Service(b.kind, "web", reuse(shared), tcpPorts(22, 80, 443), rig.SourceRanges(hosts...)))
		b.Expect(web, "LoadBalancerReady", metav1.ConditionFalse, "LimitExceeded", "1176 security group rules", "use fewer and wider ranges")
		b.expectOpen(stranger)

		b.apply(web, tcpPorts(80, 443))
		b.expectOpen(stranger)
		b.expectOpen("11.0.2.7", 80, 443)
	})
}

func TestBadValueKeepsItsSettingWhenANodePortChanges(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.serve("web", rig.Annotate("health-check-interval", "7"))
		b.apply(web, rig.Annotate("health-check-interval", "7s!"), nodePort(32000))
		b.equal("the interval", b.attribute(80, "HealthCheckInterval"), "7")
	})
}

func TestBadValueDoesNotKeepADeletedListenerAway(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web")
		b.apply(web, rig.Annotate("health-check-interval", "soon"))
		b.onListener(b.deleteListenerAction(), 80)
		b.rest()
		b.audit()
		b.expectOpen(stranger, 80)
	})
}

func TestPortKeepsBackendsWhenItsNewProtocolIsRefusedBesideANewNodePort(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", tcpPorts(443))
		b.apply(web, b.endsTLS(443), nodePort(32000))
		b.expectFalse(web, ready, "InvalidCertificate")
		b.equal("the port of the backends", backendPorts(b.group(443)), []int{32000})
	})
}

func TestNarrowerRangesGoThroughWhileAnotherPortCannotClose(t *testing.T) {
	run(t, nlb, func(b bench) {
		const intern = "198.51.100.200"
		web := b.serve("web", reuse(b.makeInstance()), tcpPorts(22, 80), rig.SourceRanges(office))
		b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: b.deleteListenerAction()}})
		b.apply(web, tcpPorts(80), rig.SourceRanges("198.51.100.0/25"))
		b.equal("a client who was struck off reaches port 80", slices.Contains(openTo(b.Cloud.Snapshot(), intern), 80), false)
	})
}

func TestNeighboursThatComeTogetherDoNotExposeEachOther(t *testing.T) {
	type pair struct{ older, newer []rig.Edit }
	pairs := map[string]func(bench) pair{
		"address": func(bench) pair { return pair{nil, []rig.Edit{rig.Annotate("address-type", "internet")}} },
		"security group": func(b bench) pair {
			group := b.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}})
			return pair{[]rig.Edit{rig.SourceRanges(office)}, []rig.Edit{rig.Annotate("security-group-ids", group.ID)}}
		},
	}
	eachCase(t, pairs, func(t *testing.T, build func(bench) pair) {
		run(t, nlb, func(b bench) {
			shared, p := b.makeInstance(), build(b)
			b.neverPublic()
			b.Stop()
			older := b.create("older", append(p.older, reuse(shared))...)
			b.create("newer", append(p.newer, reuse(shared), tcpPorts(81))...)
			b.restart()
			b.expectTrue(older, ready)
			if len(older.Spec.LoadBalancerSourceRanges) > 0 {
				b.equal("a stranger reaches port 80", slices.Contains(openTo(b.Cloud.Snapshot(), stranger), 80), false)
			}
		})
	})
}

func TestServingServiceJoinsNoSharedGroupThatLacksItsRestriction(t *testing.T) {
	run(t, nlb, func(b bench) {
		shared := b.makeInstance()
		group := b.makePort(shared, 81, "by-hand")
		web := b.serve("web", rig.Annotate("id", shared), rig.SourceRanges(office))
		b.neverServes(stranger, 81)
		b.apply(web, tcpPorts(80, 81), rig.Annotate("vgroup-port", group+":81"))
	})
}

func TestAdoptedServiceWithAnIdleAccessListStaysReadyThroughAnEdit(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web")
		b.inherit(web, b.partnerList())
		b.restart()
		b.expectTrue(web, ready)
		b.apply(web, rig.Annotate("established-timeout", "300"))
		b.expectTrue(web, ready)
	})
}

func TestEvictedPodsOfSilentNodesKeepServing(t *testing.T) {
	eachCase(t, modes(), func(t *testing.T, m mode) {
		runBoth(t, func(b bench) {
			web, first, second := b.serveOnSilentNodes(m)
			b.wait(5 * time.Minute)

			first, second = unready(first), unready(second)
			first.Conditions.Terminating, second.Conditions.Terminating = new(true), new(true)
			b.SetEndpoints(web, first, second)
			b.rest()
		})
	})
}

func TestNodePortsChangeOnAFullBalancer(t *testing.T) {
	eachCase(t, map[string]int{"over half": 6, "full": 10, "over": 12}, func(t *testing.T, count int) {
		runBothWith(t, rig.Options{Nodes: 20}, func(b bench) {
			ports := pick(b, count, 2*count)
			web := b.create("web", manyPorts(ports))
			b.apply(web, func(s *v1.Service) {
				for i := range s.Spec.Ports {
					s.Spec.Ports[i].NodePort = 32000 + int32(i)
				}
			})
			b.rest()
			_, limit := b.backendQuota()
			for i := range ports {
				b.equal("the port of the backends", backendPorts(b.group(firstPort+i)), []int{32000 + i})
				b.equal("the port has its share", len(b.weights(firstPort+i)) >= min(20, limit/ports), true)
			}
		})
	})
}

func TestFullBalancerMovesToPodsWithoutADarkPort(t *testing.T) {
	runBothWith(t, rig.Options{Nodes: 20}, func(b bench) {
		ports := pick(b, 10, 20)
		web := b.serve("web", manyPorts(ports))
		slice := rig.Slice(web, "main", b.Pod("node-1", "10.1.0.1"), b.Pod("node-2", "10.1.0.2"))
		for i := range slice.Ports {
			slice.Ports[i].Port = new(web.Spec.Ports[i].TargetPort.IntVal)
		}
		b.SetSlice(slice)
		for i := range ports {
			b.neverDark(firstPort + i)
		}
		b.apply(web, rig.ENI)
		b.rest()
		for i := range ports {
			b.expectServing(firstPort+i, "10.1.0.1", "10.1.0.2")
		}
	})
}

func TestReplaceDuringADeletionLeaksNothing(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web")
		refusal := b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: "DeleteLoadBalancer"}})
		b.Delete(web)
		b.Replace(web)
		b.equal("whether the Service is gone", b.Get(web) == nil, true)

		refusal.Remove()
		b.Converge()
		b.equal("the leftovers", b.Cloud.Leftovers(), []string{})
	})
}

func TestLaggingReadBringsBackNoRemovedSetting(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web", rig.Annotate("proxy-protocol", "on"))
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Times: 1, Invisible: 9 * time.Second})
		b.Update(web, rig.Unannotate("proxy-protocol"), rig.Annotate("established-timeout", "300"))
		b.Start()
		b.rest()
		b.equal("the PROXY protocol", b.CLB(web).Listeners[0].Attributes["ProxyProtocolV2Enabled"], "false")
	})
}

func TestUnseenListenerGoesWithItsPort(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", rig.ENI)
		creation := sim.Match{Where: func(call sim.Call) bool { return strings.HasPrefix(call.Action, "Create") }}
		b.Cloud.Inject(sim.Fault{Match: creation, Times: 4, LoseReply: true, Invisible: 9 * time.Second})
		// Both ports share one group, so the listener is all that is created.
		b.Update(web, tcpPorts(80, 81))
		b.Update(web, tcpPorts(80))
		b.rest()
		b.equal("the listeners", len(balancers(b.Cloud.Snapshot())[0].Listeners), 1)
	})
}

func TestNewLeaderWaitsForTheJobOfTheLastOne(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.serve("web", rig.Local)
		first, second := b.Pod("node-1", "10.1.0.1"), b.Pod("node-1", "10.1.0.2")
		b.SetEndpoints(web, first)
		b.rest()

		b.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Times: 1, After: func(sim.Call) { b.Crash() }})
		b.Hurry(func() { b.SetEndpoints(web, first, second) })
		b.Eventually("the kill", b.Crashed)
		b.Stop()
		b.SetEndpoints(web, first)
		b.Start()
		b.rest()
		b.equal("the node's weight", b.NLB(web).Groups[0].Backends[0].Weight, 1)
	})
}
