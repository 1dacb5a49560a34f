package safety

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestNewLeaderTakesBackAnEditThatNoReadShows(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web := b.serve("web")
		b.Update(web, tcpPorts(80, 81))
		b.Stop()
		b.Update(web, tcpPorts(80))
		b.restart()
		b.expectOpen(stranger, 80)
		b.equal("the groups", len(rig.Groups(b.Cloud.Snapshot())), 1)
	})
}

func TestNewLeaderTakesBackAMemberThatNoReadShows(t *testing.T) {
	// Each case gives the number of pods at first and at last, and in between.
	cases := map[string]struct{ before, between int }{"added": {1, 2}, "removed": {2, 1}}
	eachCase(t, cases, func(t *testing.T, c struct{ before, between int }) {
		runBothWith(t, lagging(t), func(b bench) {
			addresses := []string{"10.1.0.1", "10.1.0.2"}
			pods := []discoveryv1.Endpoint{b.Pod("node-1", addresses[0]), b.Pod("node-2", addresses[1])}
			web := b.serve("web", rig.ENI)
			b.SetEndpoints(web, pods[:c.before]...)
			b.wait(5 * time.Minute)

			b.SetEndpoints(web, pods[:c.between]...)
			b.Stop()
			b.SetEndpoints(web, pods[:c.before]...)
			b.restart()
			b.expectServing(80, addresses[:c.before]...)
		})
	})
}

func TestNewLeaderReadsAQuietServiceOnce(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web := b.serve("web", rig.ENI)
		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.1"))
		b.wait(5 * time.Minute)
		b.Start()
		b.Cloud.ResetCalls()
		b.rest()
		b.equal("the calls after the first pass", b.Cloud.CountByAction(), map[string]int{})
	})
}

func TestNewLeaderLeavesNothingOnAReusedInstance(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		instance := b.makeInstance()
		shared := b.makePort(instance, 22, "by-hand")
		b.rest()
		owner := b.Create(rig.Service(b.kind, "owner", reuse(instance), tcpPorts(80, 81)))
		guest := b.Create(rig.Service(b.kind, "guest", rig.Annotate("id", instance, "vgroup-port", shared+":80")))
		b.Start()
		b.Update(owner, tcpPorts(80))
		b.Update(guest, rig.Unannotate("vgroup-port"))
		b.Delete(owner)
		b.Converge()
		b.expectOpen(stranger, 22)
		b.expectServing(22, "legacy")
	})
}

func TestEditThatIsTakenBackAfterAKillLeavesNoRule(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web := b.serve("web", rig.SourceRanges(office))
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Times: 1, After: func(sim.Call) { b.Crash() }})
		b.Hurry(func() { b.Update(web, rig.SourceRanges(office, partner)) })
		b.Eventually("the kill", b.Crashed)
		b.Stop()
		b.expectOpen(customer, 80)

		b.Update(web, rig.SourceRanges(office))
		b.restart()
		b.expectOpen(customer)
	})
}

func TestNewLeaderKeepsTheRestrictionOfAPortThatNoReadShows(t *testing.T) {
	endings := map[string]func(bench, *v1.Service){
		"deleted":   func(b bench, web *v1.Service) { b.Delete(web) },
		"opened up": func(b bench, web *v1.Service) { b.Update(web, tcpPorts(80), rig.SourceRanges()) },
	}
	eachCase(t, endings, func(t *testing.T, end func(bench, *v1.Service)) {
		runBothWith(t, lagging(t), func(b bench) {
			web := b.serve("web", reuse(b.makeInstance()), rig.SourceRanges(office))
			b.rest()
			b.neverOpen(stranger, 90)
			b.Update(web, tcpPorts(80, 90))
			b.Stop()
			end(b, web)
			b.restart()
			b.Converge()
			b.equal("the listener on port 90", listenerOn(b.Cloud.Snapshot(), 90).ID, "")
			b.equal("the firewalls", len(b.Cloud.SecurityGroups())+len(b.Cloud.Snapshot().ACLs), 0)
		})
	})
}

func TestNewLeaderLeavesNoMemberInAGroupThatStays(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web := b.serve("web", reuse(b.makeInstance()), rig.ENI)
		b.rest()
		group := b.group(80).ID
		b.addLegacyBackend(group)
		b.rest()
		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.1"))
		b.Stop()
		b.Delete(web)
		b.restart()
		kept := rig.Find(rig.Groups(b.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.ID == group })
		b.equal("the members that stay", len(kept.Backends), 1)
	})
}

// The new leader's first read shows the header off, as it was before, so only its second finds something to reset.
func TestNewLeaderResetsARemovedSettingThatNoReadShows(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web := b.serve("web")
		b.rest()
		b.Update(web, rig.Annotate("proxy-protocol", "on"))
		b.Stop()
		b.equal("the header at first", b.attribute(80, b.proxyAttribute()), "true")

		b.Update(web, rig.Unannotate("proxy-protocol"))
		b.restart()
		b.equal("the header", b.attribute(80, b.proxyAttribute()), "false")
	})
}

// Reads still show the port's rules, which the previous leader has revoked.
func TestNewLeaderReopensNoPortOnRulesThatAreGone(t *testing.T) {
	runWith(t, nlb, lagging(t), func(b bench) {
		web := b.serve("web", reuse(b.makeInstance()), rig.ENI, rig.SourceRanges(office))
		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.1"))
		b.onListener("DeleteListener", 80)
		b.rest()
		b.neverOpen(stranger, 80)
		b.Update(web, tcpPorts(81))
		b.Stop()
		b.Update(web, tcpPorts(80))
		b.restart()
		b.expectOpen(employee, 80)
	})
}

// Reads still show the first group with its pod, which the previous leader has taken out.
func TestNewLeaderLeadsNoPortToAGroupThatWasLeft(t *testing.T) {
	runWith(t, clb, lagging(t), func(b bench) {
		key, _ := b.timeout()
		web := b.serve("web", rig.ENI)
		b.SetEndpoints(web, b.Pod("node-1", "10.1.0.1"))
		b.addLegacyBackend(b.group(80).ID)
		b.rest()
		b.Update(web, rig.Unannotate(string(annotation.BackendType)))
		b.Stop()
		b.Update(web, rig.ENI, rig.Annotate(key, "300"))
		b.neverLegacyAlone(80)
		b.restart()
		b.expectServing(80, "10.1.0.1", "legacy")
	})
}

// No read shows the listener that the previous leader's audit has put back.
func TestNewLeaderKeepsTheRestrictionOfARepairedPort(t *testing.T) {
	runWith(t, nlb, lagging(t), func(b bench) {
		web := b.serve("web", reuse(b.makeInstance()), rig.SourceRanges(office))
		b.onListener("DeleteListener", 80)
		b.rest()
		b.neverOpen(stranger, 80)
		b.AuditAtOnce()
		b.expectOpen(employee, 80)

		b.Stop()
		b.Delete(web)
		b.restart()
		b.Converge()
		b.equal("the listener on port 80", listenerOn(b.Cloud.Snapshot(), 80).ID, "")
	})
}

// No read shows the listener, so its group looks unused. The legacy machine keeps the group from being deleted whole.
func TestNewLeaderEmptiesNoGroupBehindAnUnseenListener(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		web, _, _ := b.servePods(rig.ENI)
		b.addLegacyBackend(b.group(80).ID)
		b.onListener(pick(b, "DeleteLoadBalancerListener", "DeleteListener"), 80)
		b.rest()
		b.Update(web, tcpPorts(81))
		b.Stop()
		b.Update(web, rig.Unannotate(string(annotation.BackendType)))
		b.neverLegacyAlone(81)
		b.restart()
		b.expectServing(81, "node-1", "node-2")
	})
}

// crashAfter makes an edit, and kills the controller once the cloud has applied a call for it.
func (b bench) crashAfter(action string, service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Times: 1, After: func(sim.Call) { b.Crash() }})
	b.Hurry(func() { b.Update(service, edits...) })
	b.Eventually("the kill", b.Crashed)
	b.Stop()
}

func TestNewLeaderFinishesAReplacementAtOnce(t *testing.T) {
	runWith(t, clb, lagging(t), func(b bench) {
		web := b.serve("web")
		b.crashAfter("DeleteLoadBalancerListener", web, rig.Annotate("protocol-port", "http:80"))
		b.Start()
		b.wait(10 * time.Second)
		b.expectOpen(stranger, 80)
	})
}

func TestNewLeaderEndsANodeCheckAtOnce(t *testing.T) {
	runWith(t, clb, lagging(t), func(b bench) {
		key, _ := b.timeout()
		web, _, _ := b.servePods(rig.Local)
		b.Update(web, rig.Annotate(key, "300"))
		b.Stop()
		b.Update(web, func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		b.Start()
		b.wait(10 * time.Second)
		b.equal("the check", b.attribute(80, "HealthCheckType"), "tcp")
	})
}

func TestNewLeaderLeavesAFreedNodePortAtOnce(t *testing.T) {
	runWith(t, clb, lagging(t), func(b bench) {
		web := b.serve("web")
		b.crashAfter("CreateVServerGroup", web, nodePort(32000))
		b.Start()
		b.wait(10 * time.Second)
		var ports []int
		for _, backend := range b.group(80).Backends {
			ports = append(ports, backend.Port)
		}
		b.equal("the ports of the backends", ports, []int{32000, 32000})
	})
}

func (b bench) neverLegacyAlone(port int) {
	b.never("the port led to the legacy machine alone", func(s sim.Snapshot) bool { return len(groupBehind(s, port).Backends) < 2 })
}
