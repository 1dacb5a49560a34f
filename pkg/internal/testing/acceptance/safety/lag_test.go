package safety

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// lagging has reads that are further behind than the first release allowed for.
func lagging(t *testing.T) rig.Options {
	options := twoNodes()
	options.Cloud.Answers = sim.ProfileOfTest(t)
	options.Cloud.Answers.ReadLag = 35 * time.Second
	return options
}

func TestEditsInQuickSuccessionEndRight(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		b.never("there was a second balancer", func(s sim.Snapshot) bool { return len(balancers(s)) > 1 })
		key, attribute := b.timeout()
		web := b.Create(rig.Service(b.kind, "web"))
		b.Update(web, tcpPorts(80, 81), rig.Annotate(key, "300"), rig.SourceRanges(office))
		b.Update(web, tcpPorts(80, 82), rig.Unannotate(key), rig.SourceRanges(partner))
		b.rest()
		b.expectOpen(customer, 80, 82)
		b.expectOpen(employee)
		b.equal("the timeout", b.attribute(80, attribute), "900")
		b.equal("the groups", len(rig.Groups(b.Cloud.Snapshot())), 2)
		b.expectAllTrue(web)
		b.removeAll(web)
	})
}

func TestServiceDeletedBeforeAnyReadShowsItLeavesNothing(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		b.issue()
		web := b.Create(rig.Service(b.kind, "web", rig.SourceRanges(office), b.endsTLS(80), rig.Annotate(tlsSecret, "web-tls")))
		b.Delete(web)
		b.Converge()
		b.equal("the Service", b.Get(web), (*v1.Service)(nil))
		b.expectNothingLeft()
	})
}

func TestAuditBehindAnEditFindsNoDrift(t *testing.T) {
	runBothWith(t, lagging(t), func(b bench) {
		key, _ := b.timeout()
		web := b.serve("web")
		b.Update(web, tcpPorts(81), rig.Annotate(key, "300"))
		b.expectNoWrite("an audit", b.AuditAtOnce)
		b.expectNoWrite("a restart", b.restart)
		b.equal("the reports of drift", b.Events(web, "DriftRepaired"), []rig.Event{})
		b.expectAllTrue(web)
	})
}

// Reads show the console's work at once, so the instance is made late, which looks the same to the controller.
func TestInstanceThatTheFirstReadMissesIsFound(t *testing.T) {
	run(t, clb, func(b bench) {
		const id = "lb-late"
		web := b.Create(rig.Service(b.kind, "web", reuse(id)))
		b.expectFalse(web, ready, "ReuseRefused", "does not exist")

		private := map[string]string{"AddressType": "intranet", "VSwitchId": sim.VSwitchH}
		_, err := b.Cloud.ConsoleWithIDs(sim.ProductSLB, "CreateLoadBalancer", private, id)
		b.Must(err)
		b.rest()
		b.expectServing(80, "node-1", "node-2")
	})
}

func TestInstanceThatDoesNotExistIsLookedForTwice(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.create("web", reuse(pick(b, "lb-gone", "nlb-gone")))
		b.expectFalse(web, ready, "ReuseRefused", "does not exist")
		b.Cloud.ResetCalls()
		b.wait(5 * time.Minute)
		b.equal("the calls after the second look", b.Cloud.Count(), 0)
	})
}

func TestMemberThatFailsToComeBackReplacesNobody(t *testing.T) {
	runWith(t, nlb, lagging(t), func(b bench) {
		web, first, second := b.servePods(rig.ENI)
		b.neverDark(80)
		b.SetEndpoints(web, first)
		// Reads still show the second pod, from before its removal.
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddServersToServerGroup"}, Times: 1, FailJob: true})
		b.SetEndpoints(web, rig.Terminating(first), second)
		b.rest()
		b.expectServing(80, "10.1.0.2")
	})
}

func TestReplacedListenerWhoseCreationIsNotAnsweredOpensAtOnce(t *testing.T) {
	options := twoNodes()
	options.Cloud.Answers = sim.ProfileOfTest(t)
	options.Cloud.Answers.ReadLag = 0
	runWith(t, clb, options, func(b bench) {
		secure := rig.Annotate("protocol-port", "http:80,https:443,https:444")
		web := b.serve("web", tcpPorts(80, 443, 444), secure, b.certificate(), rig.Annotate("forward-port", "80:443"))
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}, Times: 1, LoseReply: true})
		b.Update(web, rig.Annotate("forward-port", "80:444"))
		b.wait(10 * time.Second)
		b.expectOpen(stranger, 80, 443, 444)
		b.equal("where port 80 leads", b.attribute(80, "ForwardPort"), "444")
	})
}

func TestRangesThatWereAddedInPartAreTakenBack(t *testing.T) {
	runWith(t, clb, lagging(t), func(b bench) {
		web := b.serve("web", rig.SourceRanges(office))
		many := []string{office}
		for i := range 120 {
			many = append(many, fmt.Sprintf("203.0.113.%d/32", 2*i+1))
		}
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddAccessControlListEntry"}, Nth: 2, Code: "AclEntryOverLimit"})
		b.Update(web, rig.SourceRanges(many...))
		b.equal("whether some were added", len(b.Cloud.Snapshot().ACLs[0].Entries) > 1, true)

		b.apply(web, rig.SourceRanges(office))
		b.equal("the entries", len(b.Cloud.Snapshot().ACLs[0].Entries), 1)
	})
}

func TestRemovalWithoutAnAnswerNeverEmptiesTheAccessList(t *testing.T) {
	run(t, clb, func(b bench) {
		b.neverOpen(stranger, 80)
		web := b.Create(rig.Service(b.kind, "web", rig.SourceRanges("192.0.2.0/25", partner)))
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "RemoveAccessControlListEntry"}, Times: 1, LoseReply: true})
		b.apply(web, rig.SourceRanges(office))
		b.expectOpen(employee, 80)
		b.expectOpen(customer)
	})
}

func TestSettingThatIsRemovedTwiceInAMinuteIsResetTwice(t *testing.T) {
	runBoth(t, func(b bench) {
		on, off := rig.Annotate("proxy-protocol", "on"), rig.Unannotate("proxy-protocol")
		web := b.serve("web", on)
		b.Update(web, off)
		b.Update(web, on)
		b.apply(web, off)
		b.equal("the header", b.attribute(80, b.proxyAttribute()), "false")
	})
}

func TestMemberThatMayBeGoneIsAddedBeforeItReplacesAnother(t *testing.T) {
	faults := map[string]sim.Fault{"it is gone": {LoseReply: true}, "it is there": {Code: "InternalError"}}
	eachCase(t, faults, func(t *testing.T, fault sim.Fault) {
		runBothWith(t, lagging(t), func(b bench) {
			web, first, second := b.servePods(rig.ENI)
			b.neverDark(80)
			removal := fault
			removal.Action = pick(b, "RemoveVServerGroupBackendServers", "RemoveServersFromServerGroup")
			failing := b.Cloud.Inject(removal)
			b.SetEndpoints(web, first)
			b.wait(10 * time.Second)
			failing.Remove()

			b.SetEndpoints(web, rig.Terminating(first), second)
			b.wait(10 * time.Second)
			b.expectServing(80, "10.1.0.2")
		})
	})
}

// The first audit cannot tell the removal from a read that lags behind our addition. The one that can must still report it.
func TestBackendRemovedByHandJustAfterItsAdditionIsDrift(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web")
		added := b.AddNode("node-3")
		group := b.group(80)
		backends := fmt.Sprintf(`[{"ServerId":%q,"Port":"%d"}]`, added.ID, group.Backends[0].Port)
		b.console("RemoveVServerGroupBackendServers", "VServerGroupId", group.ID, "BackendServers", backends)
		b.expectServing(80, "node-1", "node-2")

		b.AuditAtOnce()
		b.rest()
		b.expectServing(80, "node-1", "node-2", "node-3")
		b.equal("the reports of drift", len(b.Events(web, "DriftRepaired")), 1)
	})
}
