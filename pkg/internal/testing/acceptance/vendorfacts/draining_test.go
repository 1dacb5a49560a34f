package vendorfacts

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestDrainingIsImpliedOnlyOnTCPListenersOfACLB(t *testing.T) {
	t.Parallel()
	inSettingsScenes(t, "", func(s *settingsScene) {
		s.serve(rig.Ports(rig.TCP(80), rig.UDP(53)), rig.Annotate("scheduler", "rr"))
		var drained []string
		for _, call := range s.Cloud.Calls(sim.Match{Writes: true}) {
			if call.Params["ConnectionDrain"]+call.Params["ConnectionDrainEnabled"] != "" {
				drained = append(drained, call.Action)
			}
		}
		want := map[alibaba.Kind][]string{alibaba.CLB: {"CreateLoadBalancerTCPListener"}}
		s.equal("the calls that set draining", want[s.kind], drained)
		s.expectSteady()
	})
}

func TestADrainTimeoutAloneStillTurnsDrainingOn(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.Annotate("scheduler", "sch", "connection-drain-timeout", "60"))
		s.equal("draining", "true 60", s.attribute(80, "ConnectionDrainEnabled")+" "+s.attribute(80, "ConnectionDrainTimeout"))
	})
}

// place gives the Service its pods, and returns their weights once some time has passed.
func (s *settingsScene) place(wait time.Duration, pods ...discoveryv1.Endpoint) map[string]int {
	s.t.Helper()
	s.Hurry(func() { s.SetEndpoints(s.web, pods...) })
	time.Sleep(wait)
	weights := map[string]int{}
	for _, backend := range s.group(80).Backends {
		weights[backend.IP] = backend.Weight
	}
	return weights
}

func (s *settingsScene) numberedPod(n int) discoveryv1.Endpoint {
	return s.Pod("node-1", fmt.Sprintf("10.1.0.%d", n))
}

func (s *settingsScene) letDrainingHoldJobs() {
	s.Cloud.Configure(func(o *sim.Options) { o.Answers.DrainHoldsJob = true })
}

func TestDrainingThatTheFirstReleaseImpliedEndsBeforeItHoldsUpAPod(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		inSettingsScene(t, policy, alibaba.NLB, func(s *settingsScene) {
			s.letDrainingHoldJobs()
			s.serve(rig.ENI, stated, rig.Annotate("scheduler", "sch"))
			a, b, c := s.numberedPod(1), s.numberedPod(2), s.numberedPod(3)
			s.place(time.Minute, a, b, c)
			s.upgradeFrom(func() { s.setGroup(80, "ConnectionDrainEnabled", "true", "ConnectionDrainTimeout", "900") })
			s.equal("the writes of the upgrade", map[string]int{}, s.writes())
			s.expectSteady()

			s.equal("the first to leave", map[string]int{"10.1.0.2": 100, "10.1.0.3": 100}, s.place(10*time.Second, rig.Terminating(a), b, c))
			s.equal("the second to leave", map[string]int{"10.1.0.3": 100}, s.place(10*time.Second, rig.Terminating(b), c))
			s.equal("the writes", map[string]int{"UpdateServerGroupAttribute": 1, "RemoveServersFromServerGroup": 2}, s.writes())
			s.expectSteady()
		})
	})
}

func TestAnUpgradeLeavesTheDrainingOfAUDPListener(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		s.serve(rig.Ports(rig.TCP(80), rig.UDP(53)))
		s.upgradeFrom(func() { s.setListener(53, "ConnectionDrain", "on", "ConnectionDrainTimeout", "900") })
		s.equal("the writes of the upgrade", map[string]int{}, s.writes())
		s.expectSteady()
	})
}

func TestAskedDrainingDoesNotHoldUpARollout(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.letDrainingHoldJobs()
		s.serve(rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		s.Cloud.ResetCalls()
		for n := 1; n <= 3; n++ {
			old, fresh := s.numberedPod(n), s.numberedPod(n+1)
			s.equal("the new pod's weight", 100, s.place(10*time.Second, old, fresh)[fresh.Addresses[0]])
			s.equal("the old pod's weight", 0, s.place(10*time.Second, rig.Terminating(old), fresh)[old.Addresses[0]])
			s.place(20*time.Second, fresh)
		}
		// This pod goes without warning.
		last := s.numberedPod(5)
		s.place(10*time.Second, s.numberedPod(4), last)
		s.equal("the lost pod's weight", 0, s.place(10*time.Second, last)["10.1.0.4"])

		s.equal("the members in the end", map[string]int{"10.1.0.5": 100}, s.place(3*time.Minute, last))
		s.Converge()
		s.equal("the removals", 1, s.writes()["RemoveServersFromServerGroup"])
		s.equal("draining", "true", s.attribute(80, "ConnectionDrainEnabled"))
	})
}

func TestPodsThatWaitedForADrainAreServedAfterIt(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.letDrainingHoldJobs()
		s.serve(rig.ENI, rig.Annotate("scheduler", "sch", "connection-drain", "on", "connection-drain-timeout", "30"))
		a, b, c, d := s.numberedPod(1), s.numberedPod(2), s.numberedPod(3), s.numberedPod(4)
		s.place(time.Minute, a, b, c)
		s.equal("the first to leave", map[string]int{"10.1.0.2": 100, "10.1.0.3": 100}, s.place(5*time.Second, rig.Terminating(a), b, c))
		s.equal("the members after the drain", map[string]int{"10.1.0.3": 100, "10.1.0.4": 100}, s.place(45*time.Second, c, d))
		s.Converge()
		s.Expect(s.web, "LoadBalancerBackendsSynced", metav1.ConditionTrue, "")
	})
}

func TestALongDrainHoldsUpNoRestrictionAndIsNoFailure(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.letDrainingHoldJobs()
		s.serve(rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		a, b := s.numberedPod(1), s.numberedPod(2)
		s.place(5*time.Minute, a, b)
		s.equal("the members", map[string]int{"10.1.0.2": 100}, s.place(10*time.Second, b))

		s.Hurry(func() { s.Update(s.web, rig.SourceRanges(admittedRange)) })
		time.Sleep(90 * time.Second)
		s.equal("whether another client is admitted", false, rig.Admits(s.Cloud.Snapshot(), s.listener(80), otherClient))
		time.Sleep(15 * time.Minute)
		s.Converge()
		s.equal("the removals", 1, s.writes()["RemoveServersFromServerGroup"])
		for _, event := range s.Events(s.web, "") {
			if event.Type == v1.EventTypeWarning {
				s.t.Errorf("a warning: %s", event.Message)
			}
		}
	})
}

func TestAnAddressThatMovesDuringARolloutLosesItsOldEntry(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		a, b := s.numberedPod(1), s.numberedPod(2)
		s.place(time.Minute, a, b)
		s.Cloud.RemovePodAddress("10.1.0.2")
		s.place(45*time.Second, a, s.Pod("node-2", "10.1.0.2"))
		var weights []int
		for _, backend := range s.group(80).Backends {
			if backend.IP == "10.1.0.2" {
				weights = append(weights, backend.Weight)
			}
		}
		s.equal("the weights of the address's entries", []int{100}, weights)
	})
}

func TestARolloutEndsThoughItsDeadMembersCutTheHealthListShort(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.letDrainingHoldJobs()
		s.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		s.serve(rig.ENI, rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		old := s.numberedPod(1)
		for n := 2; n <= 8; n++ {
			fresh := s.gatedPod(n)
			s.place(time.Second, old, fresh)
			// A pod may have to wait for the pause and for one drain.
			deadline := time.Now().Add(20 * time.Minute)
			for s.gateOf(fresh).Status != v1.ConditionTrue {
				if time.Now().After(deadline) {
					s.t.Fatalf("the gate of pod %d stays shut: %s", n, s.gateOf(fresh).Message)
				}
				time.Sleep(5 * time.Second)
			}
			fresh.Conditions = old.Conditions
			s.place(5*time.Second, rig.Terminating(old), fresh)
			s.Cloud.SetHealth(old.Addresses[0], false)
			s.place(time.Second, fresh)
			old = fresh
		}
		s.equal("the members in the end", map[string]int{"10.1.0.8": 100}, s.place(20*time.Minute, old))
	})
}

func TestAskingForTheDrainingThatTheFirstReleaseImpliedIsAnEdit(t *testing.T) {
	t.Parallel()
	for name, asked := range map[string]rig.Edit{
		"both":    rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"),
		"timeout": rig.Annotate("connection-drain-timeout", "900"),
	} {
		underBothDriftPolicies(func(policy string, stated rig.Edit) {
			inSettingsScene(t, name+" "+policy, alibaba.NLB, func(s *settingsScene) {
				s.serve(stated, rig.Annotate("scheduler", "rr"))
				s.upgradeFrom(func() {})
				s.edit(asked)
				s.equal("draining", "true 900", s.attribute(80, "ConnectionDrainEnabled")+" "+s.attribute(80, "ConnectionDrainTimeout"))
				for _, event := range s.Events(s.web, "") {
					if strings.Contains(event.Reason, "Drift") {
						s.t.Errorf("the edit is called drift: %s", event.Message)
					}
				}
				s.expectSteady()
			})
		})
	}
}

func TestDrainingThatWasAskedForIsAnEditOnlyOnce(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.Annotate("scheduler", "rr", string(annotation.DriftPolicy), "report"))
		s.edit(rig.Annotate("connection-drain", "on", "connection-drain-timeout", "900"))
		s.upgradeFrom(func() { s.setGroup(80, "ConnectionDrainEnabled", "false") })
		s.equal("the writes after a restart", map[string]int{}, s.writes())
		s.Expect(s.web, "LoadBalancerInSync", metav1.ConditionFalse, "DriftDetected")
	})
}
