package safety

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These cases each combine two features that work well alone.

// neverServes fails the test if a client could at any time reach one of the nodes through a port.
func neverServes(r *rig.Rig, client string, port int) {
	node := r.InstanceID("node-1")
	r.Never(fmt.Sprintf("port %d led %s to a node", port, client), func(s sim.Snapshot) bool {
		registered := slices.ContainsFunc(rig.GroupBehind(s, port).Backends,
			func(backend sim.Backend) bool { return backend.ServerID == node })
		return registered && rig.Reaches(s, rig.ListenerOn(s, port), client)
	})
}

func TestPortThatWaitsForPrivacyStaysShutUnderEitherDriftPolicy(t *testing.T) {
	rig.Each(t, map[string]string{"repair": "repair", "report": "report"}, func(t *testing.T, policy string) {
		rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
			web := r.Serve("web", rig.Annotate(rig.DriftPolicy, policy))
			r.NeverOpen(stranger, 81)
			r.Apply(web, rig.TCPPorts(80, 81), rig.Annotate("address-type", "intranet"))
			r.AuditAndRest()
		})
	})
}

func TestPortThatWaitsForASecurityGroupStaysShutUnderEitherDriftPolicy(t *testing.T) {
	rig.Each(t, map[string]string{"repair": "repair", "report": "report"}, func(t *testing.T, policy string) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared := r.MakePrivateBalancer()
			protect(r, shared, drop(customer+"/32", 1))
			makePort(r, shared, 22, "by-hand")
			web := r.Serve("web", rig.Reuse(shared), rig.Annotate(rig.DriftPolicy, policy))
			group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(office, 1), drop(everyone, 100)}})
			r.NeverOpen(stranger, 81)
			r.Apply(web, rig.TCPPorts(80, 81), rig.Annotate("security-group-ids", group.ID))
			r.AuditAndRest()
		})
	})
}

func TestNewServiceJoinsNoSharedGroupThatLacksItsRestriction(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		shared := joinRoundRobinGroup(r)
		neverServes(r, stranger, 80)
		r.ExpectFalse(r.Deploy("web", shared, rig.SourceRanges(office)), rig.Ready, "")
	})
}

func TestServiceThatComesBackIsRestrictedBeforeItServes(t *testing.T) {
	obstacles := map[string]func(*rig.Rig) []rig.Edit{
		"none":           func(*rig.Rig) []rig.Edit { return nil },
		"a misspelt key": func(*rig.Rig) []rig.Edit { return []rig.Edit{rig.Annotate("adress-type", "internet")} },
		"no firewall can be made": func(r *rig.Rig) []rig.Edit {
			r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM",
				Match: sim.Match{Action: r.Pick("CreateAccessControlList", "CreateSecurityGroup")}})
			return nil
		},
	}
	rig.Each(t, obstacles, func(t *testing.T, obstruct func(*rig.Rig) []rig.Edit) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			first := r.Serve("web", nodePort(32000), rig.Annotate(rig.Preserve, "true"))
			r.Remove(first)
			neverServes(r, stranger, 80)
			r.Deploy("web", append(obstruct(r), nodePort(32000), rig.Reuse(first.Labels[rig.BalancerLabel]), rig.SourceRanges(office))...)
		})
	})
}

func TestFullListenerQuotaTakesNoBackendAway(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Run(t, rig.NLB, rig.Options{Nodes: 20}, func(r *rig.Rig) {
		r.Cloud.SetQuota(sim.QuotaNLBBackends, 2000)
		web := r.Serve("web", manyPorts(50))
		r.Equal("the backends of a port", len(r.Weights(firstPort)), 20)

		r.Cloud.ResetCalls()
		r.Apply(web, manyPorts(51))
		r.Equal("the calls that removed backends", r.Calls("RemoveServersFromServerGroup"), 0)
	})
}

func TestSourceRangesHoldAtTakeoverBesideAGroupThatAdmitsEveryone(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Inherit(web, rangeForms()["annotation"])
		protect(r, web.Labels[rig.BalancerLabel], accept(everyone, 1))
		r.Restart()
		r.ExpectTrue(web, rig.Ready)
		r.ExpectOpen(stranger)
	})
}

func TestSavedManifestLiftsTheRangesThatCameAfterIt(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		saved := r.Serve("web")
		r.Apply(saved, rig.SourceRanges(office))

		replace(r, saved, func(s *v1.Service) {
			s.Annotations, s.Labels, s.Finalizers, s.Spec = saved.Annotations, saved.Labels, saved.Finalizers, saved.Spec
		})
		r.AuditAndRest()
		r.ExpectAllTrue(saved)
		r.ExpectOpen(stranger, 80)
		r.RemoveAll(saved)
	})
}

func TestSavedManifestEndsTheNodeCheckThatCameAfterIt(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		saved := r.Serve("web")
		r.Apply(saved, rig.Local)

		replace(r, saved, func(s *v1.Service) {
			s.Annotations, s.Labels, s.Finalizers, s.Spec = saved.Annotations, saved.Labels, saved.Finalizers, saved.Spec
		})
		r.AuditAndRest()
		r.ExpectAllTrue(saved)
		r.Equal("the type of the check", strings.ToLower(r.Attribute(80, "HealthCheckType")), "tcp")
	})
}

func TestDepartedServiceLeavesASharedInstanceThoughItsNameIsTakenAgain(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		web := r.Serve("web", rig.Reuse(shared))
		refusal := r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: r.DeleteListenerAction()}})
		replaceAndDelete(r, web)
		r.Serve("web", rig.TCPPorts(81))

		refusal.Remove()
		r.Converge()
		r.AuditAndRest()
		r.Equal("the listeners of the shared instance", len(r.Balancer(shared).Listeners), 0)
	})
}

func TestPortThatABlockedNeighbourDroppedLosesItsRestriction(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		admin := r.Serve("admin", rig.Reuse(shared), rig.TCPPorts(22, 80), rig.SourceRanges(office))
		r.Apply(admin, rig.TCPPorts(22), rig.Annotate("adress-type", "intranet"))

		r.ExpectAllTrue(r.Serve("web", rig.Reuse(shared)))
		r.ExpectOpen(stranger, 80)
	})
}

func TestRangesOfAServiceThatComesBackReplaceThoseThatItLeft(t *testing.T) {
	rig.Each(t, map[string]bool{"own instance": false, "reused instance": true}, func(t *testing.T, reused bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			edits := []rig.Edit{rig.SourceRanges(office), rig.Annotate(rig.Preserve, "true")}
			if reused {
				edits = append(edits, rig.Reuse(r.MakePrivateBalancer()))
			}
			first := r.Serve("web", edits...)
			r.Remove(first)

			second := r.Serve("web", rig.Reuse(first.Labels[rig.BalancerLabel]), rig.SourceRanges(partner))
			r.ExpectAllTrue(second)
			r.ExpectOpen(customer, 80)
			r.Equal("the firewalls", len(r.Cloud.ACLs())+len(r.Cloud.SecurityGroups()), 1)
		})
	})
}

func TestInheritedRangesStillChangeOnceANeighbourHasCome(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		first := r.Serve("web", rig.SourceRanges(office), rig.Annotate(rig.Preserve, "true"))
		id := first.Labels[rig.BalancerLabel]
		r.Remove(first)
		web := r.Serve("web", rig.Reuse(id), rig.SourceRanges(office))
		r.Serve("api", rig.Reuse(id), rig.TCPPorts(81))

		r.Apply(web, rig.SourceRanges(partner))
		r.ExpectAllTrue(web)
		r.ExpectOpen(customer, 80, 81)
		r.Equal("the firewalls", len(r.Cloud.ACLs())+len(r.Cloud.SecurityGroups()), 1)
	})
}

func TestBadCheckSwitchLeavesNoCheckOnAReleasedPort(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Local)
		r.Apply(web, rig.Annotate(r.Pick("health-check-switch", "health-check-flag"), "onn"),
			func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		released := strconv.Itoa(int(web.Spec.HealthCheckNodePort))
		r.Equal("the check is on the released port", r.Attribute(80, "HealthCheckConnectPort") == released, false)
	})
}

func TestNeighbourCannotTakeThePublicAddressOfAListenerMadeByHand(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		r.Do("UpdateLoadBalancerAddressTypeConfig", "LoadBalancerId", shared, "AddressType", "Internet")
		r.Rest()
		makePort(r, shared, 22, "by-hand")
		r.Equal("public at first", r.Balancer(shared).Public, true)

		r.Deploy("web", rig.Reuse(shared), rig.Annotate("address-type", "intranet"))
		r.Equal("public", r.Balancer(shared).Public, true)
	})
}

func TestServiceThatIsRefusedAnInstanceHasNoSayInIt(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		older := r.Serve("older", rig.TCPPorts(81), rig.Annotate("name", "first"))
		r.Apply(older, rig.Reuse(shared))
		r.ExpectFalse(older, rig.Ready, "ImmutableSetting")

		r.Serve("web", rig.Reuse(shared), rig.Annotate("name", "second"))
		r.Equal("the name", r.Balancer(shared).Name, "second")
	})
}

func TestRangesThatTakeTooManyRulesAreExplainedAndOpenNoPort(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		protect(r, shared, accept(everyone, 1))
		var hosts []string
		for i := range 14 {
			hosts = append(hosts, fmt.Sprintf("%d.0.2.7/32", 11+15*i))
		}
		web := r.CreateWeb(rig.Reuse(shared), rig.TCPPorts(22, 80, 443), rig.SourceRanges(hosts...))
		r.ExpectFalse(web, rig.Ready, "LimitExceeded", "1176 security group rules", "use fewer and wider ranges")
		r.ExpectOpen(stranger)

		r.Apply(web, rig.TCPPorts(80, 443))
		r.ExpectOpen(stranger)
		r.ExpectOpen("11.0.2.7", 80, 443)
	})
}

func TestBadValueKeepsItsSettingWhenANodePortChanges(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Annotate("health-check-interval", "7"))
		r.Apply(web, rig.Annotate("health-check-interval", "7s!"), nodePort(32000))
		r.Equal("the interval", r.Attribute(80, "HealthCheckInterval"), "7")
	})
}

func TestBadValueDoesNotKeepADeletedListenerAway(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Apply(web, rig.Annotate("health-check-interval", "soon"))
		r.DeleteListener(r.Listener(80))
		r.Rest()
		r.AuditAndRest()
		r.ExpectOpen(stranger, 80)
	})
}

func TestPortKeepsBackendsWhenItsNewProtocolIsRefusedBesideANewNodePort(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.TCPPorts(443))
		r.Apply(web, r.EndTLS(443), nodePort(32000))
		r.ExpectFalse(web, rig.Ready, "InvalidCertificate")
		r.Equal("the port of the backends", backendPorts(r.GroupBehind(443)), []int{32000})
	})
}

func TestNarrowerRangesGoThroughWhileAnotherPortCannotClose(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		const intern = "198.51.100.200"
		web := r.Serve("web", rig.Reuse(r.MakePrivateBalancer()), rig.TCPPorts(22, 80), rig.SourceRanges(office))
		r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: r.DeleteListenerAction()}})
		r.Apply(web, rig.TCPPorts(80), rig.SourceRanges("198.51.100.0/25"))
		r.Equal("a client who was struck off reaches port 80", slices.Contains(rig.OpenTo(r.Cloud.Snapshot(), intern), 80), false)
	})
}

func TestNeighboursThatComeTogetherDoNotExposeEachOther(t *testing.T) {
	type pair struct{ older, newer []rig.Edit }
	pairs := map[string]func(*rig.Rig) pair{
		"address": func(*rig.Rig) pair { return pair{nil, []rig.Edit{rig.Annotate("address-type", "internet")}} },
		"security group": func(r *rig.Rig) pair {
			group := r.Cloud.AddSecurityGroup(sim.SecurityGroup{Rules: []sim.SecurityRule{accept(everyone, 1)}})
			return pair{[]rig.Edit{rig.SourceRanges(office)}, []rig.Edit{rig.Annotate("security-group-ids", group.ID)}}
		},
	}
	rig.Each(t, pairs, func(t *testing.T, build func(*rig.Rig) pair) {
		rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
			shared, p := r.MakePrivateBalancer(), build(r)
			neverPublic(r)
			r.Stop()
			older := r.Deploy("older", append(p.older, rig.Reuse(shared))...)
			r.Deploy("newer", append(p.newer, rig.Reuse(shared), rig.TCPPorts(81))...)
			r.Restart()
			r.ExpectTrue(older, rig.Ready)
			if len(older.Spec.LoadBalancerSourceRanges) > 0 {
				r.Equal("a stranger reaches port 80", slices.Contains(rig.OpenTo(r.Cloud.Snapshot(), stranger), 80), false)
			}
		})
	})
}

func TestServingServiceJoinsNoSharedGroupThatLacksItsRestriction(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		shared := r.MakePrivateBalancer()
		group := makePort(r, shared, 81, "by-hand")
		web := r.Serve("web", rig.Annotate("id", shared), rig.SourceRanges(office))
		neverServes(r, stranger, 81)
		r.Apply(web, rig.TCPPorts(80, 81), rig.Annotate("vgroup-port", group+":81"))
	})
}

func TestAdoptedServiceWithAnIdleAccessListStaysReadyThroughAnEdit(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Inherit(web, partnerList(r))
		r.Restart()
		r.ExpectTrue(web, rig.Ready)
		r.Apply(web, rig.Annotate("established-timeout", "300"))
		r.ExpectTrue(web, rig.Ready)
	})
}

func TestEvictedPodsOfSilentNodesKeepServing(t *testing.T) {
	rig.Each(t, modes(), func(t *testing.T, m mode) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, first, second := serveOnSilentNodes(r, m)
			r.Wait(5 * time.Minute)

			first, second = rig.Unready(first), rig.Unready(second)
			first.Conditions.Terminating, second.Conditions.Terminating = new(true), new(true)
			r.SetEndpoints(web, first, second)
			r.Rest()
		})
	})
}

func TestNodePortsChangeOnAFullBalancer(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Each(t, map[string]int{"over half": 6, "full": 10, "over": 12}, func(t *testing.T, count int) {
		rig.RunBoth(t, rig.Options{Nodes: 20}, func(r *rig.Rig) {
			ports := rig.Pick(r.Kind, count, 2*count)
			web := r.Deploy("web", manyPorts(ports))
			r.Apply(web, func(s *v1.Service) {
				for i := range s.Spec.Ports {
					s.Spec.Ports[i].NodePort = 32000 + int32(i)
				}
			})
			r.Rest()
			_, limit := backendQuota(r)
			for i := range ports {
				r.Equal("the port of the backends", backendPorts(r.GroupBehind(firstPort+i)), []int{32000 + i})
				r.Equal("the port has its share", len(r.Weights(firstPort+i)) >= min(20, limit/ports), true)
			}
		})
	})
}

func TestFullBalancerMovesToPodsWithoutADarkPort(t *testing.T) {
	rig.SkipIfShort(t)
	rig.RunBoth(t, rig.Options{Nodes: 20}, func(r *rig.Rig) {
		ports := rig.Pick(r.Kind, 10, 20)
		web := r.Serve("web", manyPorts(ports))
		slice := rig.Slice(web, "main", r.Pod("node-1", "10.1.0.1"), r.Pod("node-2", "10.1.0.2"))
		for i := range slice.Ports {
			slice.Ports[i].Port = new(web.Spec.Ports[i].TargetPort.IntVal)
		}
		r.SetSlice(slice)
		for i := range ports {
			r.NeverDark(r.Listener(firstPort+i).LoadBalancerID, firstPort+i)
		}
		r.Apply(web, rig.ENI)
		r.Rest()
		for i := range ports {
			r.ExpectServing(firstPort+i, "10.1.0.1", "10.1.0.2")
		}
	})
}

func TestReplaceDuringADeletionLeaksNothing(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		refusal := r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Action: "DeleteLoadBalancer"}})
		r.Delete(web)
		r.Replace(web)
		r.Equal("whether the Service is gone", r.Get(web) == nil, true)

		refusal.Remove()
		r.Converge()
		r.Equal("the leftovers", r.Cloud.Leftovers(), []string{})
	})
}

func TestLaggingReadBringsBackNoRemovedSetting(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Annotate("proxy-protocol", "on"))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Times: 1, Invisible: 9 * time.Second})
		r.Update(web, rig.Unannotate("proxy-protocol"), rig.Annotate("established-timeout", "300"))
		r.Start()
		r.Rest()
		r.Equal("the PROXY protocol", r.CLB(web).Listeners[0].Attributes["ProxyProtocolV2Enabled"], "false")
	})
}

func TestUnseenListenerGoesWithItsPort(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.ENI)
		creation := sim.Match{Where: func(call sim.Call) bool { return strings.HasPrefix(call.Action, "Create") }}
		r.Cloud.Inject(sim.Fault{Match: creation, Times: 4, LoseReply: true, Invisible: 9 * time.Second})
		// Both ports share one group, so the listener is all that is created.
		r.Update(web, rig.TCPPorts(80, 81))
		r.Update(web, rig.TCPPorts(80))
		r.Rest()
		r.Equal("the listeners", len(rig.Balancers(r.Cloud.Snapshot())[0].Listeners), 1)
	})
}

func TestNewLeaderWaitsForTheJobOfTheLastOne(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", rig.Local)
		first, second := r.Pod("node-1", "10.1.0.1"), r.Pod("node-1", "10.1.0.2")
		r.SetEndpoints(web, first)
		r.Rest()

		r.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Times: 1, After: func(sim.Call) { r.Crash() }})
		r.Hurry(func() { r.SetEndpoints(web, first, second) })
		r.Eventually("the kill", r.Crashed)
		r.Stop()
		r.SetEndpoints(web, first)
		r.Start()
		r.Rest()
		r.Equal("the node's weight", r.NLB(web).Groups[0].Backends[0].Weight, 1)
	})
}
