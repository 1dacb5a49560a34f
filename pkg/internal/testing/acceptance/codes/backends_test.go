package codes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestReleasedInstanceDoesNotKeepAPortClosed(t *testing.T) {
	runBoth(t, "", 5, func(b bench) {
		released := b.InstanceID(node(3))
		b.Cloud.ReleaseInstance(released)
		web := b.serve()
		b.expectNodes(b.backends(web), nodesUpTo(5, 3)...)
		b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "BackendSkipped", released)
	})
}

func TestBadBackendIsLeftOutWhateverTheCode(t *testing.T) {
	for kind, codes := range map[alibaba.Kind][]string{
		alibaba.CLB: {"InvalidServerId.NotExist", "BackendServer.InvalidType", "InvalidBackendServers.ServerIpConflict", unheardOf},
		alibaba.NLB: {"IncorrectStatus.Eni", "ResourceNotFound.Eci", "ResourceInUse.IP", "Mismatch.VpcId", unheardOf},
	} {
		for _, code := range codes {
			// The first is the first to be tried alone, and the last is in a CLB's second call.
			run(t, code, kind, 21, func(b bench) {
				fault := b.refuseNodes(code, node(1), node(14), node(21))
				web := b.serve()
				b.expectNodes(b.backends(web), nodesUpTo(21, 1, 14, 21)...)
				b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "BackendSkipped", code, b.InstanceID(node(14)))

				b.AddNode(node(22))
				b.wait(time.Minute)
				b.expectNodes(b.backends(web), nodesUpTo(22, 1, 14, 21)...)

				fault.Remove()
				b.rest()
				b.expectNodes(b.backends(web), nodesUpTo(22)...)
				b.Expect(web, service.BackendsSynced, metav1.ConditionTrue, "")
			})
		}
	}
}

func TestPortOpensInTheFirstSyncDespiteABadBackend(t *testing.T) {
	runBoth(t, "", 8, func(b bench) {
		b.refuseNodes(unheardOf, node(8))
		web := b.create()
		b.expectNodes(b.backends(web), nodesUpTo(7)...)
		// All, the first alone, the other seven, and then their halves: 4, 3, 2 and 1.
		b.expectCalls(b.addAction(), 7)
	})
}

func TestBackendThatFailsTheJobIsLeftOut(t *testing.T) {
	run(t, "", alibaba.NLB, 4, func(b bench) {
		bad := b.InstanceID(node(2))
		b.Cloud.Inject(sim.Fault{FailJob: true, Match: sim.Match{Action: b.addAction(), Where: func(call sim.Call) bool {
			return slices.Contains([]string{call.Params["Servers.1.ServerId"], call.Params["Servers.2.ServerId"]}, bad)
		}}})
		web := b.serve()
		b.expectNodes(b.backends(web), nodesUpTo(4, 2)...)
		b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "BackendSkipped", bad)
	})
}

func TestServerAtItsOwnQuotaIsLeftOut(t *testing.T) {
	runBoth(t, "", 6, func(b bench) {
		b.Cloud.SetQuota(sim.QuotaCLBAttachments, 1)
		b.Cloud.SetQuota(sim.QuotaNLBAttachments, 1)
		b.UpdateNode(node(1), func(n *v1.Node) { n.Labels["pool"] = "busy" })
		b.Create(rig.Service(b.kind, "other", rig.Annotate("backend-label", "pool=busy")))
		web := b.serve()
		b.expectNodes(b.backends(web), nodesUpTo(6, 1)...)
		b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "QuotaExceeded", b.InstanceID(node(1)))
	})
}

func TestOneGoodBackendIsFoundAmongBadOnes(t *testing.T) {
	runBoth(t, "", 12, func(b bench) {
		b.refuseNodes(unheardOf, nodesUpTo(12, 11)...)
		web := b.serve()
		b.expectNodes(b.backends(web), node(11))
	})
}

func TestBadBackendHoldsUpNoOtherRemoval(t *testing.T) {
	runBoth(t, "", 5, func(b bench) {
		for _, name := range nodesUpTo(5) {
			b.UpdateNode(name, func(n *v1.Node) { n.Labels["name"] = name })
		}
		web := b.serve()
		fault := b.refuseNodes(unheardOf, node(1))
		b.Update(web, rig.Annotate("backend-label", "name="+node(5)))
		b.expectNodes(b.backends(web), node(1), node(5))
		b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "BackendSkipped", b.InstanceID(node(1)))

		fault.Remove()
		b.rest()
		b.expectNodes(b.backends(web), node(5))
	})
}

func TestBadBackendHoldsUpNoOtherWeight(t *testing.T) {
	runBoth(t, "", 4, func(b bench) {
		web := b.serve(rig.Local, rig.Annotate("scheduler", "wrr"))
		b.SetEndpoints(web, b.Pod(node(1), "10.1.0.1"), b.Pod(node(2), "10.1.0.2"), b.Pod(node(3), "10.1.0.3"), b.Pod(node(4), "10.1.0.4"))
		b.rest()
		b.refuseNodes(unheardOf, node(1))
		ending := func(number int, address string) discoveryv1.Endpoint {
			return rig.Terminating(b.Pod(node(number), address))
		}
		b.SetEndpoints(web, ending(1, "10.1.0.5"), ending(2, "10.1.0.6"), ending(3, "10.1.0.7"), b.Pod(node(4), "10.1.0.8"))
		b.wait(time.Minute)
		drained := slices.DeleteFunc(b.backends(web), func(backend sim.Backend) bool { return backend.Weight > 0 })
		b.expectNodes(drained, node(2), node(3))
	})
}

func TestRefusalOfTheWholeCallIsBlamedOnNoBackend(t *testing.T) {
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
		runBoth(t, code, 20, func(b bench) {
			b.UpdateNode(node(20), func(n *v1.Node) { n.Labels["pool"] = "first" })
			web := b.serve(rig.Annotate("backend-label", "pool=first"))
			fault := b.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Action: b.addAction()}})
			b.Cloud.ResetCalls()
			b.Update(web, rig.Unannotate("backend-label"))
			b.expectCalls(b.addAction(), want.calls)
			b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, want.reason, code)
			if message := meta.FindStatusCondition(b.Get(web).Status.Conditions, service.BackendsSynced).Message; strings.Contains(message, "i-") {
				b.t.Errorf("a backend is blamed: %s", message)
			}

			fault.Remove()
			b.rest()
			b.expectNodes(b.backends(web), nodesUpTo(20)...)
		})
	}
}

// A refusal for a conflict or an absence puts the journal's members in doubt. That must not reach those that the cloud took.
func TestBackendsThatTheCloudTookAreNotSentAgain(t *testing.T) {
	for _, code := range []string{"ResourceInUse.Unheard", "ResourceNotFound.Unheard", "InvalidServerId.NotExist", unheardOf} {
		runBoth(t, code, 6, func(b bench) {
			b.UpdateNode(node(6), func(n *v1.Node) { n.Labels["pool"] = "first" })
			web := b.serve(rig.Annotate("backend-label", "pool=first"))
			fault := b.refuseNodes(code, node(3))
			b.Update(web, rig.Unannotate("backend-label"))
			b.expectNodes(b.backends(web), nodesUpTo(6, 3)...)

			b.Cloud.ResetCalls()
			b.wait(2 * lb.ReadLag)
			retries := b.Cloud.Calls(sim.Match{Writes: true})
			if len(retries) == 0 {
				b.t.Fatal("the refused backend was not tried again")
			}
			for _, call := range retries {
				sent := fmt.Sprint(call.Params)
				if !strings.Contains(sent, b.InstanceID(node(3))) || strings.Count(sent, "ServerId") != 1 {
					b.t.Fatalf("%s has other backends than the refused one: %v", call.Action, call.Params)
				}
			}

			fault.Remove()
			b.rest()
			b.expectNodes(b.backends(web), nodesUpTo(6)...)
		})
	}
}

func TestRefusedServersAreTriedLessAndLessOften(t *testing.T) {
	runBoth(t, "", 9, func(b bench) {
		b.UpdateNode(node(9), func(n *v1.Node) { n.Labels["pool"] = "first" })
		web := b.serve(rig.Annotate("backend-label", "pool=first"))
		fault := b.refuseNodes(b.pick("InvalidServerId.NotExist", "ResourceNotFound.Ecs"), nodesUpTo(8)...)
		b.Update(web, rig.Unannotate("backend-label"))
		b.wait(time.Hour)
		// A search among eight takes 15 calls. Eleven begin in the first six minutes, and then one every five.
		if got, most := fault.Hits(), 21*15; got > most {
			b.t.Errorf("%d refused calls in an hour, want at most %d", got, most)
		}
		b.Expect(web, service.BackendsSynced, metav1.ConditionFalse, "BackendSkipped", "and 3 more")

		b.AddNode(node(10))
		b.wait(5 * time.Second)
		b.expectNodes(b.backends(web), node(9), node(10))

		fault.Remove()
		b.wait(5*time.Minute + 5*time.Second)
		b.expectNodes(b.backends(web), nodesUpTo(10)...)
	})
}

func TestNewPodAtARefusedAddressIsTriedAtOnce(t *testing.T) {
	runBoth(t, "", 1, func(b bench) {
		web := b.serve(rig.ENI)
		good, bad := b.Pod(node(1), "10.1.0.1"), b.Pod(node(1), "10.1.0.2")
		bad.TargetRef = &v1.ObjectReference{Kind: "Pod", Namespace: web.Namespace, Name: "first", UID: "first"}
		fault := b.refuseWhere(b.pick("ObtainIpFail", "ResourceNotFound.Eni"), func(value string) bool { return strings.Contains(value, "10.1.0.2") })
		b.SetEndpoints(web, good, bad)
		b.rest()
		fault.Remove()

		next := *bad.DeepCopy()
		next.TargetRef.Name, next.TargetRef.UID = "next", "next"
		b.SetEndpoints(web, good, next)
		b.wait(5 * time.Second)
		if got := b.backends(web); len(got) != 2 {
			b.t.Fatalf("the backends are %+v, want both pods", got)
		}
	})
}
