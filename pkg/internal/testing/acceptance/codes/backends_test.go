package codes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestReleasedInstanceDoesNotKeepAPortClosed(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 5)
		released := r.InstanceID(node(3))
		r.Cloud.ReleaseInstance(released)
		web := r.Serve("web")
		expectNodes(r, backendsOf(r, web), nodesUpTo(5, 3)...)
		r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", released)
	})
}

func TestBadBackendIsLeftOutWhateverTheCode(t *testing.T) {
	t.Parallel()
	for kind, codes := range map[rig.Kind][]string{
		rig.CLB: {"InvalidServerId.NotExist", "BackendServer.InvalidType", "InvalidBackendServers.ServerIpConflict", unheardOf},
		rig.NLB: {"IncorrectStatus.Eni", "ResourceNotFound.Eci", "ResourceInUse.IP", "Mismatch.VpcId", unheardOf},
	} {
		for _, code := range codes {
			// The first is the first to be tried alone, and the last is in a CLB's second call.
			rig.Case(t, code, kind, patient(), func(r *rig.Rig) {
				addNodes(r, 21)
				fault := refuseNodes(r, code, node(1), node(14), node(21))
				web := r.Serve("web")
				expectNodes(r, backendsOf(r, web), nodesUpTo(21, 1, 14, 21)...)
				r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", code, r.InstanceID(node(14)))

				r.AddNode(node(22))
				r.Wait(time.Minute)
				expectNodes(r, backendsOf(r, web), nodesUpTo(22, 1, 14, 21)...)

				fault.Remove()
				r.Rest()
				expectNodes(r, backendsOf(r, web), nodesUpTo(22)...)
				r.ExpectTrue(web, rig.BackendsSynced)
			})
		}
	}
}

func TestPortOpensInTheFirstSyncDespiteABadBackend(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 8)
		refuseNodes(r, unheardOf, node(8))
		web := r.CreateWeb()
		expectNodes(r, backendsOf(r, web), nodesUpTo(7)...)
		// All, the first alone, the other seven, and then their halves: 4, 3, 2 and 1.
		r.Equal("additions", r.Calls(r.AddAction()), 7)
	})
}

func TestBackendThatFailsTheJobIsLeftOut(t *testing.T) {
	rig.Run(t, rig.NLB, patient(), func(r *rig.Rig) {
		addNodes(r, 4)
		bad := r.InstanceID(node(2))
		r.Cloud.Inject(sim.Fault{FailJob: true, Match: sim.Match{Action: r.AddAction(), Where: func(call sim.Call) bool {
			return slices.Contains([]string{call.Params["Servers.1.ServerId"], call.Params["Servers.2.ServerId"]}, bad)
		}}})
		web := r.Serve("web")
		expectNodes(r, backendsOf(r, web), nodesUpTo(4, 2)...)
		r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", bad)
	})
}

func TestServerAtItsOwnQuotaIsLeftOut(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 6)
		r.Cloud.SetQuota(sim.QuotaCLBAttachments, 1)
		r.Cloud.SetQuota(sim.QuotaNLBAttachments, 1)
		r.UpdateNode(node(1), func(n *v1.Node) { n.Labels["pool"] = "busy" })
		r.Create(rig.Service(r.Kind, "other", rig.Annotate("backend-label", "pool=busy")))
		web := r.Serve("web")
		expectNodes(r, backendsOf(r, web), nodesUpTo(6, 1)...)
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded", r.InstanceID(node(1)))
	})
}

func TestOneGoodBackendIsFoundAmongBadOnes(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 12)
		refuseNodes(r, unheardOf, nodesUpTo(12, 11)...)
		web := r.Serve("web")
		expectNodes(r, backendsOf(r, web), node(11))
	})
}

func TestBadBackendHoldsUpNoOtherRemoval(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 5)
		for _, name := range nodesUpTo(5) {
			r.UpdateNode(name, func(n *v1.Node) { n.Labels["name"] = name })
		}
		web := r.Serve("web")
		fault := refuseNodes(r, unheardOf, node(1))
		r.Update(web, rig.Annotate("backend-label", "name="+node(5)))
		expectNodes(r, backendsOf(r, web), node(1), node(5))
		r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", r.InstanceID(node(1)))

		fault.Remove()
		r.Rest()
		expectNodes(r, backendsOf(r, web), node(5))
	})
}

func TestBadBackendHoldsUpNoOtherWeight(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 4)
		web := r.Serve("web", rig.Local, rig.Annotate("scheduler", "wrr"))
		r.SetEndpoints(web, r.Pod(node(1), "10.1.0.1"), r.Pod(node(2), "10.1.0.2"), r.Pod(node(3), "10.1.0.3"), r.Pod(node(4), "10.1.0.4"))
		r.Rest()
		refuseNodes(r, unheardOf, node(1))
		ending := func(number int, address string) discoveryv1.Endpoint {
			return rig.Terminating(r.Pod(node(number), address))
		}
		r.SetEndpoints(web, ending(1, "10.1.0.5"), ending(2, "10.1.0.6"), ending(3, "10.1.0.7"), r.Pod(node(4), "10.1.0.8"))
		r.Wait(time.Minute)
		drained := slices.DeleteFunc(backendsOf(r, web), func(backend sim.Backend) bool { return backend.Weight > 0 })
		expectNodes(r, drained, node(2), node(3))
	})
}

func TestRefusalOfTheWholeCallIsBlamedOnNoBackend(t *testing.T) {
	t.Parallel()
	for code, want := range map[string]struct {
		reason string
		calls  int
	}{
		unheardOf:             {"CloudError", 4}, // all, and three alone
		"NetworkConflict":     {"CloudRefused", 4},
		"Mismatch.VpcId":      {"CloudRefused", 4},
		"Forbidden.RAM":       {"PermissionDenied", 1},
		"InsufficientBalance": {"AccountBlocked", 1},
	} {
		rig.CaseBoth(t, code, patient(), func(r *rig.Rig) {
			addNodes(r, 20)
			r.UpdateNode(node(20), func(n *v1.Node) { n.Labels["pool"] = "first" })
			web := r.Serve("web", rig.Annotate("backend-label", "pool=first"))
			fault := r.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Action: r.AddAction()}})
			r.Cloud.ResetCalls()
			r.Update(web, rig.Unannotate("backend-label"))
			r.Equal("additions", r.Calls(r.AddAction()), want.calls)
			r.ExpectFalse(web, rig.BackendsSynced, want.reason, code)
			if message := r.Condition(web, rig.BackendsSynced).Message; strings.Contains(message, "i-") {
				r.T.Errorf("a backend is blamed: %s", message)
			}

			fault.Remove()
			r.Rest()
			expectNodes(r, backendsOf(r, web), nodesUpTo(20)...)
		})
	}
}

// A refusal for a conflict or an absence puts the journal's members in doubt. That must not reach those that the cloud took.
func TestBackendsThatTheCloudTookAreNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, code := range []string{"ResourceInUse.Unheard", "ResourceNotFound.Unheard", "InvalidServerId.NotExist", unheardOf} {
		rig.CaseBoth(t, code, patient(), func(r *rig.Rig) {
			addNodes(r, 6)
			r.UpdateNode(node(6), func(n *v1.Node) { n.Labels["pool"] = "first" })
			web := r.Serve("web", rig.Annotate("backend-label", "pool=first"))
			fault := refuseNodes(r, code, node(3))
			r.Update(web, rig.Unannotate("backend-label"))
			expectNodes(r, backendsOf(r, web), nodesUpTo(6, 3)...)

			r.Cloud.ResetCalls()
			r.Wait(2 * rig.ReadLag)
			retries := r.CloudWrites()
			if len(retries) == 0 {
				r.T.Fatal("the refused backend was not tried again")
			}
			for _, call := range retries {
				sent := fmt.Sprint(call.Params)
				if !strings.Contains(sent, r.InstanceID(node(3))) || strings.Count(sent, "ServerId") != 1 {
					r.T.Fatalf("%s has other backends than the refused one: %v", call.Action, call.Params)
				}
			}

			fault.Remove()
			r.Rest()
			expectNodes(r, backendsOf(r, web), nodesUpTo(6)...)
		})
	}
}

func TestRefusedServersAreTriedLessAndLessOften(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 9)
		r.UpdateNode(node(9), func(n *v1.Node) { n.Labels["pool"] = "first" })
		web := r.Serve("web", rig.Annotate("backend-label", "pool=first"))
		fault := refuseNodes(r, r.Pick("InvalidServerId.NotExist", "ResourceNotFound.Ecs"), nodesUpTo(8)...)
		r.Update(web, rig.Unannotate("backend-label"))
		r.Wait(time.Hour)
		// A search among eight takes 15 calls. Eleven begin in the first six minutes, and then one every five.
		if got, most := fault.Hits(), 21*15; got > most {
			r.T.Errorf("%d refused calls in an hour, want at most %d", got, most)
		}
		r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", "and 3 more")

		r.AddNode(node(10))
		r.Wait(5 * time.Second)
		expectNodes(r, backendsOf(r, web), node(9), node(10))

		fault.Remove()
		r.Wait(5*time.Minute + 5*time.Second)
		expectNodes(r, backendsOf(r, web), nodesUpTo(10)...)
	})
}

func TestNewPodAtARefusedAddressIsTriedAtOnce(t *testing.T) {
	rig.RunBoth(t, patient(), func(r *rig.Rig) {
		addNodes(r, 1)
		web := r.Serve("web", rig.ENI)
		good, bad := r.Pod(node(1), "10.1.0.1"), r.Pod(node(1), "10.1.0.2")
		bad.TargetRef = &v1.ObjectReference{Kind: "Pod", Namespace: web.Namespace, Name: "first", UID: "first"}
		fault := refuseWhere(r, r.Pick("ObtainIpFail", "ResourceNotFound.Eni"), func(value string) bool {
			return strings.Contains(value, "10.1.0.2")
		})
		r.SetEndpoints(web, good, bad)
		r.Rest()
		fault.Remove()

		next := *bad.DeepCopy()
		next.TargetRef.Name, next.TargetRef.UID = "next", "next"
		r.SetEndpoints(web, good, next)
		r.Wait(5 * time.Second)
		if got := backendsOf(r, web); len(got) != 2 {
			r.T.Fatalf("the backends are %+v, want both pods", got)
		}
	})
}
