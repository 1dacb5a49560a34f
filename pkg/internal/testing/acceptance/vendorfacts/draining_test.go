package vendorfacts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestDrainingIsImpliedOnlyOnTCPListenersOfACLB(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Ports(rig.TCP(80), rig.UDP(53)), rig.Annotate("scheduler", "rr"))
		var drained []string
		for _, call := range r.CloudWrites() {
			if call.Params["ConnectionDrain"]+call.Params["ConnectionDrainEnabled"] != "" {
				drained = append(drained, call.Action)
			}
		}
		want := map[rig.Kind][]string{rig.CLB: {"CreateLoadBalancerTCPListener"}}
		r.Equal("the calls that set draining", drained, want[r.Kind])
		expectSteady(r)
	})
}

func TestADrainTimeoutAloneStillTurnsDrainingOn(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Annotate("scheduler", "sch", "connection-drain-timeout", "60"))
		r.Equal("draining", r.Attribute(80, "ConnectionDrainEnabled")+" "+r.Attribute(80, "ConnectionDrainTimeout"), "true 60")
	})
}

// place gives the Service its pods, and returns their weights once some time has passed.
func place(r *rig.Rig, wait time.Duration, pods ...discoveryv1.Endpoint) map[string]int {
	r.T.Helper()
	r.Hurry(func() { r.SetEndpoints(r.Web, pods...) })
	time.Sleep(wait)
	return r.Weights(80)
}

func numberedPod(r *rig.Rig, n int) discoveryv1.Endpoint {
	return r.Pod("node-1", fmt.Sprintf("10.1.0.%d", n))
}

func letDrainingHoldJobs(r *rig.Rig) {
	r.Cloud.Configure(func(o *sim.Options) { o.Answers.DrainHoldsJob = true })
}

func TestDrainingThatTheFirstReleaseImpliedEndsBeforeItHoldsUpAPod(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		rig.Case(t, policy, rig.NLB, gated(), func(r *rig.Rig) {
			letDrainingHoldJobs(r)
			serveWeb(r, rig.ENI, stated, rig.Annotate("scheduler", "sch"))
			a, b, c := numberedPod(r, 1), numberedPod(r, 2), numberedPod(r, 3)
			place(r, time.Minute, a, b, c)
			upgradeFrom(r, func() { setGroup(r, 80, "ConnectionDrainEnabled", "true", "ConnectionDrainTimeout", "900") })
			r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{})
			expectSteady(r)

			r.Equal("the first to leave", place(r, 10*time.Second, rig.Terminating(a), b, c),
				map[string]int{"10.1.0.2": 100, "10.1.0.3": 100})
			r.Equal("the second to leave", place(r, 10*time.Second, rig.Terminating(b), c), map[string]int{"10.1.0.3": 100})
			r.Equal("the writes", r.WriteCounts(), map[string]int{"UpdateServerGroupAttribute": 1, "RemoveServersFromServerGroup": 2})
			expectSteady(r)
		})
	})
}

func TestAnUpgradeLeavesTheDrainingOfAUDPListener(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Ports(rig.TCP(80), rig.UDP(53)))
		upgradeFrom(r, func() { r.EditListener(r.Listener(53), "ConnectionDrain", "on", "ConnectionDrainTimeout", "900") })
		r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{})
		expectSteady(r)
	})
}

func TestAskedDrainingDoesNotHoldUpARollout(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		letDrainingHoldJobs(r)
		serveWeb(r, rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		r.Cloud.ResetCalls()
		for n := 1; n <= 3; n++ {
			old, fresh := numberedPod(r, n), numberedPod(r, n+1)
			r.Equal("the new pod's weight", place(r, 10*time.Second, old, fresh)[fresh.Addresses[0]], 100)
			r.Equal("the old pod's weight", place(r, 10*time.Second, rig.Terminating(old), fresh)[old.Addresses[0]], 0)
			place(r, 20*time.Second, fresh)
		}
		// This pod goes without warning.
		last := numberedPod(r, 5)
		place(r, 10*time.Second, numberedPod(r, 4), last)
		r.Equal("the lost pod's weight", place(r, 10*time.Second, last)["10.1.0.4"], 0)

		r.Equal("the members in the end", place(r, 3*time.Minute, last), map[string]int{"10.1.0.5": 100})
		r.Converge()
		r.Equal("the removals", r.WriteCounts()["RemoveServersFromServerGroup"], 1)
		r.Equal("draining", r.Attribute(80, "ConnectionDrainEnabled"), "true")
	})
}

func TestPodsThatWaitedForADrainAreServedAfterIt(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		letDrainingHoldJobs(r)
		serveWeb(r, rig.ENI, rig.Annotate("scheduler", "sch", "connection-drain", "on", "connection-drain-timeout", "30"))
		a, b, c, d := numberedPod(r, 1), numberedPod(r, 2), numberedPod(r, 3), numberedPod(r, 4)
		place(r, time.Minute, a, b, c)
		r.Equal("the first to leave", place(r, 5*time.Second, rig.Terminating(a), b, c), map[string]int{"10.1.0.2": 100, "10.1.0.3": 100})
		r.Equal("the members after the drain", place(r, 45*time.Second, c, d), map[string]int{"10.1.0.3": 100, "10.1.0.4": 100})
		r.Converge()
		r.ExpectTrue(r.Web, rig.BackendsSynced)
	})
}

func TestALongDrainHoldsUpNoRestrictionAndIsNoFailure(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		letDrainingHoldJobs(r)
		serveWeb(r, rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		a, b := numberedPod(r, 1), numberedPod(r, 2)
		place(r, 5*time.Minute, a, b)
		r.Equal("the members", place(r, 10*time.Second, b), map[string]int{"10.1.0.2": 100})

		r.Hurry(func() { r.Update(r.Web, rig.SourceRanges(admittedRange)) })
		time.Sleep(90 * time.Second)
		r.Equal("whether another client is admitted", rig.Admits(r.Cloud.Snapshot(), r.Listener(80), otherClient), false)
		time.Sleep(15 * time.Minute)
		r.Converge()
		r.Equal("the removals", r.WriteCounts()["RemoveServersFromServerGroup"], 1)
		for _, event := range r.Events(r.Web, "") {
			if event.Type == v1.EventTypeWarning {
				r.T.Errorf("a warning: %s", event.Message)
			}
		}
	})
}

func TestAnAddressThatMovesDuringARolloutLosesItsOldEntry(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		a, b := numberedPod(r, 1), numberedPod(r, 2)
		place(r, time.Minute, a, b)
		r.Cloud.RemovePodAddress("10.1.0.2")
		place(r, 45*time.Second, a, r.Pod("node-2", "10.1.0.2"))
		var weights []int
		for _, backend := range r.GroupBehind(80).Backends {
			if backend.IP == "10.1.0.2" {
				weights = append(weights, backend.Weight)
			}
		}
		r.Equal("the weights of the address's entries", weights, []int{100})
	})
}

func TestARolloutEndsThoughItsDeadMembersCutTheHealthListShort(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		letDrainingHoldJobs(r)
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		serveWeb(r, rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		old := numberedPod(r, 1)
		for n := 2; n <= 8; n++ {
			fresh := r.GatedPod("node-1", fmt.Sprint("10.1.0.", n))
			place(r, time.Second, old, fresh)
			// A pod may have to wait for the pause and for one drain.
			deadline := time.Now().Add(20 * time.Minute)
			for r.GateOf(fresh).Status != v1.ConditionTrue {
				if time.Now().After(deadline) {
					r.T.Fatalf("the gate of pod %d stays shut: %s", n, r.GateOf(fresh).Message)
				}
				time.Sleep(5 * time.Second)
			}
			fresh.Conditions = old.Conditions
			place(r, 5*time.Second, rig.Terminating(old), fresh)
			r.Cloud.SetHealth(old.Addresses[0], false)
			place(r, time.Second, fresh)
			old = fresh
		}
		r.Equal("the members in the end", place(r, 20*time.Minute, old), map[string]int{"10.1.0.8": 100})
	})
}

func TestAskingForTheDrainingThatTheFirstReleaseImpliedIsAnEdit(t *testing.T) {
	t.Parallel()
	for name, asked := range map[string]rig.Edit{
		"both":    rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"),
		"timeout": rig.Annotate("connection-drain-timeout", "900"),
	} {
		underBothDriftPolicies(func(policy string, stated rig.Edit) {
			rig.Case(t, name+" "+policy, rig.NLB, gated(), func(r *rig.Rig) {
				serveWeb(r, stated, rig.Annotate("scheduler", "rr"))
				upgradeFrom(r, func() {})
				editWeb(r, asked)
				r.Equal("draining", r.Attribute(80, "ConnectionDrainEnabled")+" "+r.Attribute(80, "ConnectionDrainTimeout"), "true 900")
				for _, event := range r.Events(r.Web, "") {
					if strings.Contains(event.Reason, "Drift") {
						r.T.Errorf("the edit is called drift: %s", event.Message)
					}
				}
				expectSteady(r)
			})
		})
	}
}

func TestDrainingThatWasAskedForIsAnEditOnlyOnce(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Annotate("scheduler", "rr", rig.DriftPolicy, "report"))
		editWeb(r, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		upgradeFrom(r, func() { setGroup(r, 80, "ConnectionDrainEnabled", "false") })
		r.Equal("the writes after a restart", r.WriteCounts(), map[string]int{})
		r.ExpectFalse(r.Web, rig.InSync, "DriftDetected")
	})
}
