package rollouts

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// startIll runs a pod that fails the balancer's health check.
func (s *stage) startIll(node, address string, edits ...func(*v1.Pod)) string {
	s.Cloud.SetHealth(address, false)
	return s.start(node, address, edits...)
}

func TestGateWaitsForHealthAndThenStaysOpen(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		pod := s.startIll("node-1", "10.1.0.1")
		s.await(pod, gate, no, "ServerUnhealthy", "80/TCP", map[alibaba.Kind]string{alibaba.CLB: "abnormal", alibaba.NLB: "CONNECT_FAILED"}[s.kind])
		s.Eventually("the gauges", func() bool {
			return s.gauge("ccm_readiness_gate_waiting_pods") == 1 && s.gauge("ccm_readiness_gate_oldest_wait_seconds") > 0
		})
		written := s.pod(pod).ResourceVersion
		s.keeps("an unchanged verdict is not written again", func() bool { return s.pod(pod).ResourceVersion == written })

		s.Cloud.SetHealth(pod, true)
		s.admit(pod)
		s.Eventually("the gauge to clear", func() bool { return s.gauge("ccm_readiness_gate_waiting_pods") == 0 })
		s.Cloud.SetHealth(pod, false)
		s.Cloud.ResetCalls()
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeNetworkInterfaces"}, Code: "Forbidden.RAM"})
		s.Start()
		s.keeps("the gate is open, and health is not read", func() bool { return s.isOpen(pod) && s.Cloud.Count(healthReads) == 0 })

		s.edit(pod, set(gate, ""))
		s.await(pod, gate, yes, "ServerRegistered")
	})
}

func TestGateWaitsForEveryPortAndNothingElse(t *testing.T) {
	bothKinds(t, func(s *stage) {
		second := rig.TCP(443)
		second.TargetPort = intstr.FromInt32(8443)
		s.serve(rig.ENI, rig.Ports(rig.TCP(80), second))
		s.Update(s.web, rig.Annotate("scheduler", "nonsense"))
		full := s.Cloud.Inject(sim.Fault{Code: "QuotaExceeded.ServerNum", Match: sim.Match{Where: func(c sim.Call) bool {
			return additions.Where(c) && regexp.MustCompile("k8s.8443").MatchString(fmt.Sprint(c.Params))
		}}})
		pod := s.start("node-1", "10.1.0.1")
		s.await(pod, gate, no, "ServerNotRegistered", "QuotaExceeded.ServerNum")
		full.Remove()
		s.admit(pod)

		stray, good := s.start("node-1", "10.99.0.1"), s.start("node-2", "10.1.0.2")
		s.await(stray, gate, no, "ServerInvalidServer", stray)
		s.admit(good)
	})
}

func TestServiceThatIsBeingCreatedHoldsTheGate(t *testing.T) {
	bothKinds(t, func(s *stage) {
		refuse := func(names ...string) *sim.Injection {
			return s.Cloud.Inject(sim.Fault{Match: actions(names...), Code: "QuotaExceeded.Count"})
		}
		instance, listener := refuse("CreateLoadBalancer"), refuse("CreateListener", "StartLoadBalancerListener")
		s.serve(rig.ENI)
		pod := s.start("node-1", "10.1.0.1")
		s.await(pod, gate, no, "ServerNotRegistered", "not ready")
		instance.Remove()
		s.await(pod, gate, no, "ListenerNotRunning", "80/TCP")
		listener.Remove()
		s.admit(pod)
	})
}

func TestGateOpensOnRegistration(t *testing.T) {
	t.Parallel()
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		off := map[alibaba.Kind]string{alibaba.CLB: "health-check-switch", alibaba.NLB: "health-check-flag"}[kind]
		for name, edit := range map[string]rig.Edit{"checks off": rig.Annotate(off, "off"), "asked for": rig.Annotate("alicloud-ccm.io/readiness-gate", "registered")} {
			t.Run(string(kind)+" "+name, func(t *testing.T) {
				onStage(t, kind, func(s *stage) {
					s.serve(rig.ENI, edit)
					s.Start() // What is read back must say the same as what was written.
					pod := s.admit(s.startIll("node-1", "10.1.0.1"))
					if reads := s.Cloud.Count(healthReads); reads != 0 || s.weights()[pod] != 100 {
						s.t.Errorf("%d health reads, members %v", reads, s.weights())
					}
				})
			})
		}
	}
}

func TestGateWithoutThePermissionForHealth(t *testing.T) {
	bothKinds(t, func(s *stage) {
		permission := map[alibaba.Kind]string{alibaba.CLB: "slb:DescribeHealthStatus", alibaba.NLB: "nlb:GetListenerHealthStatus"}[s.kind]
		s.Cloud.Deny(permission)
		s.serve(rig.ENI)
		s.await(s.startIll("node-1", "10.1.0.1"), gate, yes, "ServerRegistered", permission)
		if events := s.Events(s.web, "PermissionDenied"); len(events) != 1 || !strings.Contains(events[0].Message, permission) {
			s.t.Errorf("events: %v", events)
		}
	})
}

func TestFailedHealthReadHoldsTheGate(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		fault := s.Cloud.Inject(sim.Fault{Match: healthReads, Code: "InvalidParameter"})
		pod := s.start("node-1", "10.1.0.1")
		s.await(pod, gate, no, "ServerHealthUnknown", "InvalidParameter")
		fault.Remove()
		s.admit(pod)
	})
}

// An NLB lists only what is not healthy, and so also leaves out a server that it has not begun to check.
func TestNLBSilenceIsNotHealthAtFirst(t *testing.T) {
	onStage(t, alibaba.NLB, func(s *stage) {
		s.serve(rig.ENI)
		started := time.Now()
		pod := s.start("node-1", "10.1.0.1")
		s.admit(pod)
		if took := time.Since(started); took < 2*time.Second {
			s.t.Errorf("the gate opened after %s, before two checks a second apart could have passed", took)
		}
	})
}

func TestHealthIsReadForAllPodsAtOnce(t *testing.T) {
	bothKinds(t, func(s *stage) {
		s.serve(rig.ENI)
		s.CatchUp()
		s.Stop()
		var pods []string
		for i := range 40 {
			pods = append(pods, s.startIll("node-1", fmt.Sprintf("10.1.0.%d", i+1)))
		}
		s.Cloud.ResetCalls()
		started := time.Now()
		s.Start()
		for _, pod := range pods {
			// A list that is cut short leaves the health of the others unknown.
			s.Eventually("a verdict on "+pod, func() bool {
				reason := conditionOf(s.pod(pod), gate).Reason
				return reason == "ServerUnhealthy" || reason == "ServerHealthUnknown" && s.kind == alibaba.NLB && s.Cloud.Answers().HealthListLimit > 0
			})
		}
		time.Sleep(time.Until(started.Add(10 * time.Second)))
		early := sim.Match{Where: func(c sim.Call) bool { return !c.Time.After(started.Add(10 * time.Second)) }}
		if reads := s.Cloud.Count(healthReads, sim.Whole(), early); reads > 11 {
			s.t.Errorf("%d reads in the first 10 s, more than one a second", reads)
		}
		time.Sleep(2 * time.Minute)
		s.Cloud.ResetCalls()
		time.Sleep(5 * time.Minute)
		// The repetition of a hollow read delays those after it, which can push the last one out.
		reads := s.Cloud.Count(healthReads, sim.Whole())
		if reads != 20 && (reads != 19 || s.Cloud.Answers().HollowEvery == 0) {
			s.t.Errorf("%d reads in five minutes of a long wait, not one every 15 s", reads)
		}
		for _, pod := range pods {
			s.edit(pod, terminating)
		}
		s.Cloud.ResetCalls()
		s.keeps("health is not read", func() bool { return s.Cloud.Count(healthReads) == 0 })
	})
}

func TestNoPodIsStranded(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*stage){
		"deleted":        func(s *stage) { s.Delete(s.web) },
		"ClusterIP":      func(s *stage) { s.Update(s.web, func(w *v1.Service) { w.Spec.Type = v1.ServiceTypeClusterIP }) },
		"other selector": func(s *stage) { s.Update(s.web, func(w *v1.Service) { w.Spec.Selector["app"] = "other" }) },
	} {
		for _, restart := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, restart %t", name, restart), func(t *testing.T) {
				onStage(t, alibaba.CLB, func(s *stage) {
					s.serve(rig.ENI)
					pod := s.startIll("node-1", "10.1.0.1")
					s.await(pod, gate, no, "ServerUnhealthy")
					if restart {
						s.Stop()
						s.Cloud.Inject(sim.Fault{Hang: true}) // No sync ever reports.
					}
					if change(s); restart {
						s.Launch()
					}
					s.await(pod, gate, yes, "NoLoadBalancer")
				})
			})
		}
	}
}

func TestGateOfAPodThatIsNoBackend(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		edits  []rig.Edit
		reason string
	}{
		"Local":         {[]rig.Edit{rig.Local}, "ServerRegistered"},
		"Cluster":       {nil, "ServerRegistered"},
		"another class": {[]rig.Edit{func(w *v1.Service) { w.Spec.LoadBalancerClass = new("example.com/other") }}, "NoLoadBalancer"},
		"never existed": {[]rig.Edit{func(w *v1.Service) { w.Name = "other" }}, "NoLoadBalancer"},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, alibaba.CLB, func(s *stage) {
				s.Stop()
				s.serve(c.edits...)
				pod := s.startIll("node-1", "10.1.0.1")
				s.Cloud.Inject(sim.Fault{Hang: true}) // No sync ever reports.
				s.Launch()
				s.await(pod, gate, yes, c.reason)
			})
		})
	}
	t.Run("without the named port", func(t *testing.T) {
		onStage(t, alibaba.CLB, func(s *stage) {
			s.Stop()
			s.serve(rig.ENI, func(w *v1.Service) { w.Spec.Ports[0].TargetPort = intstr.FromString("http") })
			pod := s.start("node-1", "10.1.0.1")
			slice, err := s.Client.DiscoveryV1().EndpointSlices("default").Get(s.t.Context(), "web-main", metav1.GetOptions{})
			s.Must(err)
			slice.Ports = nil
			s.SetSlice(slice)
			s.Start()
			s.await(pod, gate, yes, "NoLoadBalancer")
		})
	})
	t.Run("listeners not managed", func(t *testing.T) {
		onStage(t, alibaba.CLB, func(s *stage) {
			s.Console("slb", "CreateLoadBalancer", "RegionId", sim.Region, "InstanceChargeType", "PayByCLCU")
			s.serve(rig.ENI, rig.Annotate("id", s.Cloud.CLBs()[0].ID))
			s.admit(s.startIll("node-1", "10.1.0.1"))
		})
	})
}

func TestPodOnAVirtualNodeIsADirectBackend(t *testing.T) {
	t.Parallel()
	for name, edits := range map[string][]rig.Edit{"Local": {rig.Local}, "Cluster": nil} {
		t.Run(name, func(t *testing.T) {
			bothKinds(t, func(s *stage) {
				s.AddNode("virtual", rig.Virtual)
				s.serve(edits...)
				pod := s.startIll("node-1", "10.1.0.1", func(p *v1.Pod) { p.Spec.NodeName = "virtual" })
				s.await(pod, gate, no, "ServerUnhealthy")
				s.Cloud.SetHealth(pod, true)
				s.admit(pod)
				s.edit(pod, set(gate, ""), set(v1.PodReady, no))
				s.await(pod, gate, yes, "ServerRegistered")
			})
		})
	}
}

func TestFailedWriteIsAnnouncedAndRepeated(t *testing.T) {
	onStage(t, alibaba.CLB, func(s *stage) {
		s.serve(rig.ENI)
		s.Stop()
		var broken atomic.Bool
		broken.Store(true)
		s.Client.PrependReactor("patch", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return broken.Load(), nil, errors.New("etcd is away")
		})
		s.Start()
		pod := s.start("node-1", "10.1.0.1")
		s.Eventually("the event", func() bool { return len(s.Events(s.web, "FailedUpdateReadinessGate")) > 0 })
		broken.Store(false)
		s.admit(pod)
	})
}
