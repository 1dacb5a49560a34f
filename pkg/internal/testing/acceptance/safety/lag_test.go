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
	rig.RunBoth(t, lagging(t), func(r *rig.Rig) {
		r.Never("there was a second balancer", func(s sim.Snapshot) bool { return len(rig.Balancers(s)) > 1 })
		key, attribute := timeoutSetting(r)
		web := r.CreateWeb()
		r.Update(web, rig.TCPPorts(80, 81), rig.Annotate(key, "300"), rig.SourceRanges(office))
		r.Update(web, rig.TCPPorts(80, 82), rig.Unannotate(key), rig.SourceRanges(partner))
		r.Rest()
		r.ExpectOpen(customer, 80, 82)
		r.ExpectOpen(employee)
		r.Equal("the timeout", r.Attribute(80, attribute), "900")
		r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), 2)
		r.ExpectAllTrue(web)
		r.RemoveAll(web)
	})
}

func TestServiceDeletedBeforeAnyReadShowsItLeavesNothing(t *testing.T) {
	rig.RunBoth(t, lagging(t), func(r *rig.Rig) {
		issue(r)
		web := r.CreateWeb(rig.SourceRanges(office), r.EndTLS(80), rig.Annotate(rig.TLSSecret, "web-tls"))
		r.Delete(web)
		r.Converge()
		r.Equal("the Service", r.Get(web), (*v1.Service)(nil))
		r.ExpectNothingLeft()
	})
}

func TestAuditBehindAnEditFindsNoDrift(t *testing.T) {
	rig.RunBoth(t, lagging(t), func(r *rig.Rig) {
		key, _ := timeoutSetting(r)
		web := r.Serve("web")
		r.Update(web, rig.TCPPorts(81), rig.Annotate(key, "300"))
		r.ExpectNoWrite(r.AuditAtOnce)
		r.ExpectNoWrite(r.Restart)
		r.Equal("the reports of drift", r.Events(web, "DriftRepaired"), []rig.Event{})
		r.ExpectAllTrue(web)
	})
}

// Reads show the console's work at once, so the instance is made late, which looks the same to the controller.
func TestInstanceThatTheFirstReadMissesIsFound(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		const id = "lb-late"
		web := r.CreateWeb(rig.Reuse(id))
		r.ExpectFalse(web, rig.Ready, "ReuseRefused", "does not exist")

		private := map[string]string{"AddressType": "intranet", "VSwitchId": sim.VSwitchH}
		_, err := r.Cloud.ConsoleWithIDs(sim.ProductSLB, "CreateLoadBalancer", private, id)
		r.Must(err)
		r.Rest()
		r.ExpectServing(80, "node-1", "node-2")
	})
}

func TestInstanceThatDoesNotExistIsLookedForTwice(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Deploy("web", rig.Reuse(r.Pick("lb-gone", "nlb-gone")))
		r.ExpectFalse(web, rig.Ready, "ReuseRefused", "does not exist")
		r.Cloud.ResetCalls()
		r.Wait(5 * time.Minute)
		r.Equal("the calls after the second look", r.Cloud.Count(), 0)
	})
}

func TestMemberThatFailsToComeBackReplacesNobody(t *testing.T) {
	rig.Run(t, rig.NLB, lagging(t), func(r *rig.Rig) {
		web, first, second := servePods(r, rig.ENI)
		r.NeverDark(r.Listener(80).LoadBalancerID, 80)
		r.SetEndpoints(web, first)
		// Reads still show the second pod, from before its removal.
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddServersToServerGroup"}, Times: 1, FailJob: true})
		r.SetEndpoints(web, rig.Terminating(first), second)
		r.Rest()
		r.ExpectServing(80, "10.1.0.2")
	})
}

func TestReplacedListenerWhoseCreationIsNotAnsweredOpensAtOnce(t *testing.T) {
	options := twoNodes()
	options.Cloud.Answers = sim.ProfileOfTest(t)
	options.Cloud.Answers.ReadLag = 0
	rig.Run(t, rig.CLB, options, func(r *rig.Rig) {
		secure := rig.Annotate("protocol-port", "http:80,https:443,https:444")
		web := r.Serve("web", rig.TCPPorts(80, 443, 444), secure, withCertificate(r), rig.Annotate("forward-port", "80:443"))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancerHTTPListener"}, Times: 1, LoseReply: true})
		r.Update(web, rig.Annotate("forward-port", "80:444"))
		r.Wait(10 * time.Second)
		r.ExpectOpen(stranger, 80, 443, 444)
		r.Equal("where port 80 leads", r.Attribute(80, "ForwardPort"), "444")
	})
}

func TestRangesThatWereAddedInPartAreTakenBack(t *testing.T) {
	rig.Run(t, rig.CLB, lagging(t), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges(office))
		many := []string{office}
		for i := range 120 {
			many = append(many, fmt.Sprintf("203.0.113.%d/32", 2*i+1))
		}
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddAccessControlListEntry"}, Nth: 2, Code: "AclEntryOverLimit"})
		r.Update(web, rig.SourceRanges(many...))
		r.Equal("whether some were added", len(r.Cloud.Snapshot().ACLs[0].Entries) > 1, true)

		r.Apply(web, rig.SourceRanges(office))
		r.Equal("the entries", len(r.Cloud.Snapshot().ACLs[0].Entries), 1)
	})
}

func TestRemovalWithoutAnAnswerNeverEmptiesTheAccessList(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		r.NeverOpen(stranger, 80)
		web := r.CreateWeb(rig.SourceRanges("192.0.2.0/25", partner))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "RemoveAccessControlListEntry"}, Times: 1, LoseReply: true})
		r.Apply(web, rig.SourceRanges(office))
		r.ExpectOpen(employee, 80)
		r.ExpectOpen(customer)
	})
}

func TestSettingThatIsRemovedTwiceInAMinuteIsResetTwice(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		on, off := rig.Annotate("proxy-protocol", "on"), rig.Unannotate("proxy-protocol")
		web := r.Serve("web", on)
		r.Update(web, off)
		r.Update(web, on)
		r.Apply(web, off)
		r.Equal("the header", r.Attribute(80, r.ProxyAttribute()), "false")
	})
}

func TestMemberThatMayBeGoneIsAddedBeforeItReplacesAnother(t *testing.T) {
	faults := map[string]sim.Fault{"it is gone": {LoseReply: true}, "it is there": {Code: "InternalError"}}
	rig.Each(t, faults, func(t *testing.T, fault sim.Fault) {
		rig.RunBoth(t, lagging(t), func(r *rig.Rig) {
			web, first, second := servePods(r, rig.ENI)
			r.NeverDark(r.Listener(80).LoadBalancerID, 80)
			removal := fault
			removal.Action = r.Pick("RemoveVServerGroupBackendServers", "RemoveServersFromServerGroup")
			failing := r.Cloud.Inject(removal)
			r.SetEndpoints(web, first)
			r.Wait(10 * time.Second)
			failing.Remove()

			r.SetEndpoints(web, rig.Terminating(first), second)
			r.Wait(10 * time.Second)
			r.ExpectServing(80, "10.1.0.2")
		})
	})
}

// The first audit cannot tell the removal from a read that lags behind our addition. The one that can must still report it.
func TestBackendRemovedByHandJustAfterItsAdditionIsDrift(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		added := r.AddNode("node-3")
		group := r.GroupBehind(80)
		backends := fmt.Sprintf(`[{"ServerId":%q,"Port":"%d"}]`, added.ID, group.Backends[0].Port)
		r.Do("RemoveVServerGroupBackendServers", "VServerGroupId", group.ID, "BackendServers", backends)
		r.ExpectServing(80, "node-1", "node-2")

		r.AuditAtOnce()
		r.Rest()
		r.ExpectServing(80, "node-1", "node-2", "node-3")
		r.Equal("the reports of drift", len(r.Events(web, "DriftRepaired")), 1)
	})
}

// The first Service's recent writes are about a listener that is gone, not about the one that now has the port.
func TestNeighbourKeepsAPortThatWasJustEditedAndFreed(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		instance := r.MakePrivateBalancer()
		first := r.Serve("first", rig.Reuse(instance), rig.TCPPorts(80, 81))
		r.Rest()
		r.Update(first, rig.Annotate("idle-timeout", "100"))
		r.Update(first, rig.TCPPorts(81))
		second := r.Create(rig.Service(r.Kind, "second", rig.Reuse(instance), rig.TCPPorts(80)))
		r.NeverDark(instance, 80)
		r.Update(first, rig.Annotate("idle-timeout", "200"))
		r.Converge()
		r.ExpectAllTrue(second)
	})
}
