package rollouts

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// workload is a Service with pod backends. Its pods are numbered from 1, by the last part of their address.
type workload struct {
	*rig.Rig
	web  *v1.Service
	pods []discoveryv1.Endpoint
}

func slowCloud() rig.Options {
	options := rig.Options{Nodes: 1, Cloud: sim.Slow(), DocumentedRates: true}
	options.Cloud.LiftQuotas = true
	return options
}

// quickCloud has calls that take a little time. If they took none, chance would decide which of them a second sync sees done.
func quickCloud() rig.Options { return rig.Options{Nodes: 1, Cloud: sim.Quick()} }

// scarceWrites restarts the controller with a budget of one call a minute for each write of members.
func scarceWrites(r *rig.Rig) {
	r.StartWithClient(func(o *openapi.Options) {
		o.FixedRates = openapi.FixedRates{}
		for _, action := range []string{r.AddAction(), r.RemoveAction(), r.ReweighAction()} {
			o.FixedRates[r.Pick("slb:", "nlb:")+action] = openapi.PerMinute(1)
		}
	})
}

// serveWorkload starts with the pods 1 to 4 in their groups, and has six more at hand.
func serveWorkload(r *rig.Rig, edits ...rig.Edit) workload {
	w := workload{Rig: r, pods: r.PodsOn(slices.Repeat([]string{"node-1"}, 10)...)}
	w.web = r.CreateWithPods("web", w.pods[:4], append(edits, rig.ENI)...)
	r.AwaitReady(w.web)
	r.Wait(2 * time.Minute)
	r.Cloud.ResetCalls()
	return w
}

// become sets the pods, of which the negative ones are terminating, and lets a time pass.
func (w workload) become(passes time.Duration, numbers ...int) {
	var endpoints []discoveryv1.Endpoint
	for _, number := range numbers {
		if number < 0 {
			endpoints = append(endpoints, rig.Terminating(w.pods[-number-1]))
		} else {
			endpoints = append(endpoints, w.pods[number-1])
		}
	}
	w.Hurry(func() { w.SetEndpoints(w.web, endpoints...) })
	time.Sleep(passes)
}

// writes lists those of members that the cloud has taken, in their order, each as in "add 5 6".
func (w workload) writes() (writes []string) {
	verbs := map[string]string{w.AddAction(): "add", w.RemoveAction(): "remove", w.ReweighAction(): "drain"}
	address := regexp.MustCompile(`10\.1\.0\.(\d+)`)
	for _, call := range w.CloudWrites() {
		var numbers []string
		for _, match := range address.FindAllStringSubmatch(fmt.Sprint(call.Params), -1) {
			numbers = append(numbers, match[1])
		}
		if call.Code == "" && verbs[call.Action] != "" {
			writes = append(writes, verbs[call.Action]+" "+strings.Join(lists.Union(numbers), " "))
		}
	}
	return writes
}

func (w workload) expectWrites(want ...string) {
	w.T.Helper()
	w.Equal("the writes", w.writes(), want)
}

func groupPerPort(count int32) rig.Edit {
	var ports []v1.ServicePort
	for i := range count {
		port := rig.TCP(80 + i)
		port.TargetPort = intstr.FromInt32(8000 + i)
		ports = append(ports, port)
	}
	return rig.Ports(ports...)
}

func TestPodDrainsBeforeItsSuccessorIsLookedUp(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		hang := r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductECS}, Hang: true})
		w.become(time.Second, -1, 2, 3, 4, 5)
		w.expectWrites("drain 1")
		hang.Remove()
		r.Converge()
		w.expectWrites("drain 1", "add 5")
		r.ExpectAllTrue(w.web)
	})
}

func TestPodsThatLeaveDuringAWriteShareTheNextOne(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		w.become(10*time.Second, -1, 2, 3, 4)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Times: 1, Delay: slowCall})
		// The removal of pod 1 is planned behind this addition, and gives way too.
		w.become(2*time.Second, 2, 3, 4, 5, 6)
		w.become(2*time.Second, -2, 3, 4, 5, 6, 7)
		w.become(0, -2, -3, 4, 5, 6, 7, 8)
		r.Converge()
		w.expectWrites("drain 1", "add 5 6", "drain 2 3", "add 7 8", "remove 1")
	})
}

func TestPodThatIsGoneAndOneThatDrainsStopInOneWrite(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		w.become(0, -2, 3, 4)
		r.Converge()
		w.expectWrites("drain 1 2", "remove 1")
	})
}

// The cloud may have dropped the member by itself, along with its interface.
func TestRefusalForAPodThatIsGoneCostsTheOthersNoFurtherWrite(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		namesFirst := func(call sim.Call) bool { return strings.Contains(fmt.Sprint(call.Params), "10.1.0.1") }
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.ReweighAction(), Where: namesFirst}, Code: "ResourceNotFound.Eni"})
		w.become(0, -2, -3, 4)
		r.Converge()
		w.expectWrites("drain 2 3", "remove 1")
		r.ExpectAllTrue(w.web)
	})
}

func TestLastPodsWaitForOneAdditionOnly(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.NeverDark(r.BalancerID(w.web), 80)
		w.become(0, -1, -2, -3, -4, 5)
		r.Converge()
		w.expectWrites("add 5", "drain 1 2 3 4")
	})
}

// Without gates, old pods can go faster than new ones are added.
func TestAdditionsDoNotStarveBehindPodsThatKeepLeaving(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.ReweighAction()}, Times: 1, Delay: slowCall})
		w.become(2*time.Second, -1, 2, 3, 4, 5)
		w.become(0, -1, -2, -3, 4, 5, 6, 7)
		r.Converge()
		w.expectWrites("drain 1", "add 5 6 7", "drain 2 3")
	})
}

func TestPodLeavesEveryPortBeforeAnyGetsItsSuccessor(t *testing.T) {
	const ports = 30
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r, groupPerPort(ports))
		w.become(0, -1, 2, 3, 4, 5)
		r.Converge()
		w.expectWrites(append(slices.Repeat([]string{"drain 1"}, ports), slices.Repeat([]string{"add 5"}, ports)...)...)
	})
}

func TestJobsOfMorePortsThanSlotsRunSideBySide(t *testing.T) {
	const ports = 30
	rig.Run(t, rig.NLB, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r, groupPerPort(ports))
		r.Cloud.Configure(func(o *sim.Options) { o.JobTime = time.Minute })
		w.become(30*time.Second, 1, 2, 3, 4, 5)
		r.Equal("the additions before any job has ended", r.Calls(r.AddAction()), ports)
	})
}

func TestWriteThatWaitsForBudgetGetsTheMembersOfItsTurn(t *testing.T) {
	rig.RunBoth(t, quickCloud(), func(r *rig.Rig) {
		scarceWrites(r)
		w := serveWorkload(r)
		w.become(10*time.Second, 1, 2, 3, 4, 5)
		w.become(10*time.Second, 1, 2, 3, 4, 5, 6)
		w.become(10*time.Second, 1, 2, 3, 4, 5, 6, 7)
		w.become(0, 1, 2, 3, 4, 5, 7, 8)
		r.Converge()
		w.expectWrites("add 5", "add 7 8")
		r.ExpectAllTrue(w.web)
	})
}

func TestPodDrainsWhileAnAdditionWaitsForBudget(t *testing.T) {
	rig.RunBoth(t, quickCloud(), func(r *rig.Rig) {
		scarceWrites(r)
		w := serveWorkload(r)
		w.become(10*time.Second, 1, 2, 3, 4, 5)
		w.become(10*time.Second, 1, 2, 3, 4, 5, 6)
		w.become(0, -1, 2, 3, 4, 5, 6)
		r.Converge()
		w.expectWrites("add 5", "drain 1", "add 6")
	})
}

func TestRemovalThatWaitsIsDroppedIfThePodReturns(t *testing.T) {
	rig.RunBoth(t, quickCloud(), func(r *rig.Rig) {
		scarceWrites(r)
		w := serveWorkload(r)
		w.become(10*time.Second, 2, 3, 4)
		w.become(10*time.Second, 3, 4)
		w.become(0, 2, 3, 4)
		r.Converge()
		w.expectWrites("remove 1")
		r.ExpectAllTrue(w.web)
	})
}

func TestRemovalThatWaitsIsDroppedIfNoOtherPodServesAnyMore(t *testing.T) {
	rig.RunBoth(t, quickCloud(), func(r *rig.Rig) {
		scarceWrites(r)
		w := serveWorkload(r)
		w.become(10*time.Second, -1, -2, 3, 4)
		w.become(10*time.Second, -1, -2, -3, 4)
		w.become(10*time.Second, -1, -2, -3, 5)
		r.Converge()
		w.expectWrites("drain 1 2", "add 5", "remove 4", "drain 3")
	})
}

// The second change brings a sync that finds the lookup under way, and makes none of its own.
func TestNewPodGoesFirstWhicheverSyncLooksItUp(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		w.become(100*time.Millisecond, -1, -2, -3, 5)
		w.become(0, -1, -2, 5)
		r.Converge()
		w.expectWrites("add 5", "remove 3 4", "drain 1 2")
		r.Equal("the lookups", r.Calls("DescribeNetworkInterfaces"), 1)
	})
}

func TestPodDrainsAtOnceBesideAnotherSyncsLookup(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductECS}, Hang: true})
		w.become(100*time.Millisecond, 1, 2, 3, 4, 5)
		w.become(time.Second, -1, 2, 3, 4, 5)
		w.expectWrites("drain 1")
	})
}

// The rig fails a test whose controller is in a busy loop.
func TestRefusedPodCallsForNoSyncsWhileAReadHangs(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		namesFifth := func(call sim.Call) bool { return strings.Contains(fmt.Sprint(call.Params), "10.1.0.5") }
		refusal := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction(), Where: namesFifth}, Code: "ResourceNotFound.Eni"})
		w.become(4*time.Second, 1, 2, 3, 4, 5)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.ReweighAction()}, Code: "Forbidden.NoPermission", Times: 1})
		hang := r.Cloud.Inject(sim.Fault{Match: actions("DescribeVServerGroupAttribute", "ListServerGroupServers"), Hang: true})
		w.become(4*time.Second, -1, 2, 3, 4, 5)
		w.become(50*time.Second, -1, -2, 3, 4, 5)
		refusal.Remove()
		hang.Remove()
		r.Converge()
		w.expectWrites("drain 1 2", "add 5")
		r.ExpectAllTrue(w.web)
	})
}

func TestPodDrainsBeforeTheReadThatAFailedEditCallsFor(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.Inject(sim.Fault{Match: actions("TagResources", "AddTags"), Code: "Forbidden.NoPermission"})
		r.Update(w.web, rig.Annotate("additional-resource-tags", "team=web"))
		r.Equal("whether the edit has failed", r.Retrying(), true)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Reads: true}, Hang: true})
		w.become(time.Second, -1, 2, 3, 4)
		w.expectWrites("drain 1")
	})
}

func TestSlowRemovalShowsInTheMetricsWhileItWaits(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		slowest := func() float64 { return r.Metric("ccm_pod_removal_slowest_seconds", "service=web") }
		r.AddNode("node-2")
		w.become(time.Minute, 1, 2, 3, 4, 5)
		r.Equal("without a removal", slowest(), 0.0)

		r.Cloud.SetOutage(true)
		w.become(time.Minute, -1, 2, 3, 4, 5)
		r.Equal("after a minute without the cloud", slowest(), 60.0)
		r.Cloud.SetOutage(false)
		r.Eventually("the drain", func() bool { return len(w.writes()) == 2 })
		r.Settle()
		took := slowest()
		r.Wait(4 * time.Minute)
		if took <= 60 || slowest() != took {
			r.T.Errorf("the removal showed as %v s at its end, and as %v s four minutes later", took, slowest())
		}
		r.Wait(2 * time.Minute)
		r.Equal("six minutes later", slowest(), 0.0)
	})
}

func TestPausedServiceShowsNoRemovalAsWaiting(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.SetOutage(true)
		w.become(3*time.Second, 2, 3, 4)
		r.Update(w.web, rig.Annotate("alicloud-ccm.io/paused", "true"))
		w.become(time.Hour, 1, 2, 3, 4)
		r.Equal("the slowest removal", r.Metric("ccm_pod_removal_slowest_seconds", "service=web"), 0.0)
	})
}

func TestRemovalThatWaitsForAnotherSyncsReadShowsInTheMetrics(t *testing.T) {
	rig.Run(t, rig.CLB, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Code: "InternalError", Times: 1})
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Reads: true, Product: sim.ProductSLB}, Hang: true})
		w.become(4*time.Second, 1, 2, 3, 4, 5)
		w.become(50*time.Second, -1, 2, 3, 4, 5)
		r.Equal("the slowest removal", r.Metric("ccm_pod_removal_slowest_seconds", "service=web"), 50.0)
	})
}

// Such a group cannot stop a pod's traffic by its weight.
func TestPodLeavesADrainingGroupWithoutWeightsBeforeOthersCome(t *testing.T) {
	rig.Run(t, rig.NLB, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r, rig.Annotate("scheduler", "rr", "connection-drain", "on", "connection-drain-timeout", "10"))
		w.become(2*time.Second, 1, 2, 3, 4, 5)
		w.become(0, -1, 2, 3, 4, 5, 6)
		r.Converge()
		w.expectWrites("add 5", "remove 1", "add 6")
	})
}

func TestAdditionsThatAreThrottledHoldUpNoDrain(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Code: "Throttling.User"})
		w.become(8*time.Second, -1, 2, 3, 4, 5, 6, 7, 8, 9)
		w.become(4*time.Second, -1, -2, 3, 4, 5, 6, 7, 8, 9)
		w.expectWrites("drain 1", "drain 2")
	})
}

// The sync that holds the lane ends with the pods that it began with, but has written others.
func TestPodThatARefilledWriteAddedIsNoDrift(t *testing.T) {
	rig.RunBoth(t, quickCloud(), func(r *rig.Rig) {
		scarceWrites(r)
		w := serveWorkload(r, rig.Annotate("alicloud-ccm.io/drift-policy", "report"))
		w.become(10*time.Second, 1, 2, 3, 4, 5)
		w.become(5*time.Second, 1, 2, 3, 4, 5, 6)
		slow := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.AddAction()}, Times: 1, Delay: slowCall})
		w.become(0, 1, 2, 3, 4, 5, 6, 7)
		r.Eventually("the write", func() bool { return slow.Hits() > 0 })
		w.become(0, 1, 2, 3, 4, 5, 6)
		r.Converge()
		w.expectWrites("add 5", "add 6 7", "remove 7")
	})
}

func TestPodChangesShareTheReadThatAnOldCacheCallsFor(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		r.Wait(11 * time.Minute)
		pods := []int{1, 2, 3, 4}
		for next := 5; next <= 9; next++ {
			pods = append(pods, next)
			w.become(50*time.Millisecond, pods...)
		}
		r.Converge()
		w.expectWrites("add 5 6 7 8 9")
		reads := r.Cloud.Count(actions("DescribeVServerGroupAttribute", "ListServerGroupServers"), sim.Whole())
		r.Equal("the reads of the group", reads, 1)
	})
}

// The entry is that of a pod which is gone, and the address may have moved to another interface.
func TestEntryWithANewPodsAddressLetsNoLastPodDrainBeforeTheLookup(t *testing.T) {
	rig.RunBoth(t, slowCloud(), func(r *rig.Rig) {
		w := serveWorkload(r)
		w.pods[0].TargetRef = &v1.ObjectReference{Kind: "Pod", Name: "successor", UID: "successor"}
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductECS}, Delay: time.Second})
		w.become(time.Second, 1, -2, -3, -4)
		w.expectWrites()
		r.Converge()
		w.expectWrites("drain 2 3 4")
	})
}
