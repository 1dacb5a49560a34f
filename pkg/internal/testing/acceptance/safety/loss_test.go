package safety

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// mode is a way to choose backends, and what they are for a pod on each of two nodes.
type mode struct {
	edit          rig.Edit
	first, second string
}

func modes() map[string]mode {
	return map[string]mode{
		"Cluster": {func(*v1.Service) {}, "node-1", "node-2"},
		"Local":   {rig.Local, "node-1", "node-2"},
		"pods":    {rig.ENI, "10.1.0.1", "10.1.0.2"},
	}
}

// servePods makes the Service web with a pod on each of the two nodes.
func servePods(r *rig.Rig, edits ...rig.Edit) (web *v1.Service, first, second discoveryv1.Endpoint) {
	r.T.Helper()
	first = r.Pod("node-1", "10.1.0.1")
	second = r.Pod("node-2", "10.1.0.2")
	r.SetEndpoints(rig.Service(r.Kind, "web", edits...), first, second)
	return r.Serve("web", edits...), first, second
}

// setReady dates the change an hour back, as a node's clock may, since only the controller's own clock counts.
func setReady(r *rig.Rig, status v1.ConditionStatus, nodes ...string) {
	r.T.Helper()
	changed := metav1.NewTime(time.Now().Add(-time.Hour))
	for _, name := range nodes {
		r.UpdateNode(name, func(node *v1.Node) {
			node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastTransitionTime: changed}}
		})
	}
}

// serveOnSilentNodes is servePods, after which both nodes stop reporting. The port must never go dark.
func serveOnSilentNodes(r *rig.Rig, m mode) (web *v1.Service, first, second discoveryv1.Endpoint) {
	r.T.Helper()
	web, first, second = servePods(r, m.edit)
	r.NeverDark(r.Listener(80).LoadBalancerID, 80)
	setReady(r, v1.ConditionUnknown, "node-1", "node-2")
	// Kubernetes marks the pods of a silent node as not ready too.
	r.SetEndpoints(web, rig.Unready(first), rig.Unready(second))
	return web, first, second
}

func TestBalancerIsNotEmptiedWhenAllNodesTurnUnknown(t *testing.T) {
	rig.Each(t, modes(), func(t *testing.T, m mode) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, first, second := serveOnSilentNodes(r, m)
			r.Wait(10 * time.Minute)
			r.AuditAndRest()
			r.Restart()
			r.ExpectServing(80, m.first, m.second)

			// The nodes report back a moment before their pods do.
			setReady(r, v1.ConditionTrue, "node-1", "node-2")
			r.Wait(5 * time.Second)
			r.SetEndpoints(web, first, second)
			r.Rest()
			r.ExpectServing(80, m.first, m.second)
			r.ExpectTrue(web, rig.Ready, rig.BackendsSynced)
		})
	})
}

func TestNodeThatIsNotReadyStaysFor30Seconds(t *testing.T) {
	rig.Each(t, modes(), func(t *testing.T, m mode) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, first, second := servePods(r, m.edit)
			failFor := func(duration time.Duration) {
				setReady(r, v1.ConditionFalse, "node-2")
				r.SetEndpoints(web, first, rig.Unready(second))
				time.Sleep(duration)
			}
			r.ExpectNoWrite(func() {
				failFor(20 * time.Second)
				setReady(r, v1.ConditionTrue, "node-2")
				r.SetEndpoints(web, first, second)
				r.Rest()
			})

			failFor(28 * time.Second)
			r.ExpectServing(80, m.first, m.second)
			time.Sleep(7 * time.Second)
			r.ExpectServing(80, m.first)
		})
	})
}

func TestNodesThatWereKeptLeaveOnceOneIsReady(t *testing.T) {
	rig.Each(t, modes(), func(t *testing.T, m mode) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, first, second := serveOnSilentNodes(r, m)
			r.Wait(5 * time.Minute)

			setReady(r, v1.ConditionTrue, "node-1")
			r.SetEndpoints(web, first, rig.Unready(second))
			r.Rest()
			r.ExpectServing(80, m.first)
		})
	})
}

func TestWhatIsCertainlyGoneGetsNoGrace(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web, first, second := servePods(r, rig.ENI)
		r.Serve("nodes", rig.TCPPorts(81))

		r.SetEndpoints(web, first, rig.Unready(second))
		r.Wait(5 * time.Second)
		r.ExpectServing(80, "10.1.0.1")

		r.DeleteNode("node-2")
		r.Wait(5 * time.Second)
		r.ExpectServing(81, "node-1")
	})
}

func createsTLSListener(call sim.Call) bool {
	return call.Action == "CreateLoadBalancerHTTPSListener" ||
		call.Action == "CreateListener" && call.Params["ListenerProtocol"] == "TCPSSL"
}

func expectPlainListenerBack(r *rig.Rig, web *v1.Service) {
	r.T.Helper()
	r.Wait(3 * time.Minute)
	r.ExpectOpen(stranger, 80)
	r.Equal("the protocol", strings.ToLower(r.Listener(80).Protocol), "tcp")
	r.ExpectServing(80, "10.1.0.1")
	r.ExpectFalse(web, rig.Ready, "")
}

func TestOldListenerComesBackThoughAPodChangesMeanwhile(t *testing.T) {
	rig.Each(t, map[string]bool{"during the deletion": true, "during the creation": false}, func(t *testing.T, duringDeletion bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web, first, _ := servePods(r, rig.ENI)
			deletion := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: r.DeleteListenerAction()}, Delay: time.Second})
			creation := r.Cloud.Inject(sim.Fault{Match: sim.Match{Where: createsTLSListener}, Delay: time.Second, Code: "InvalidParameter"})
			slowCall := creation
			if duringDeletion {
				slowCall = deletion
			}

			r.Hurry(func() { r.Update(web, r.EndTLS(80), withCertificate(r)) })
			r.Eventually("the call to arrive", func() bool { return slowCall.Hits() > 0 })
			r.SetEndpoints(web, first)
			expectPlainListenerBack(r, web)
		})
	})
}

func TestOldListenerComesBackWhenItsSuccessorsJobFails(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web, first, _ := servePods(r, rig.ENI)
		r.SetEndpoints(web, first)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Where: createsTLSListener}, FailJob: true})
		r.Update(web, r.EndTLS(80), withCertificate(r))
		expectPlainListenerBack(r, web)
	})
}

func TestGatesStayShutWhileTheBackendTypeIsMisspelt(t *testing.T) {
	const misspeltKey = "service.beta.kubernetes.io/backend-typ"
	mistakes := map[string][]rig.Edit{
		"value": {rig.Annotate(rig.BackendType, "enii")},
		"key":   {rig.Unannotate(rig.BackendType), rig.Annotate(misspeltKey, "eni")},
	}
	options := twoNodes()
	options.Readiness = true
	rig.Each(t, mistakes, func(t *testing.T, mistake []rig.Edit) {
		rig.RunBoth(t, options, func(r *rig.Rig) {
			web, first, second := servePods(r, rig.ENI)
			r.NeverDark(r.Listener(80).LoadBalancerID, 80)
			r.Update(web, mistake...)
			next := r.GatedPod("node-1", "10.1.0.3")
			r.SetEndpoints(web, first, second, next)
			r.Wait(5 * time.Minute)
			shut := r.GateOf(next)
			if shut.Status != v1.ConditionFalse || !strings.Contains(shut.Message, "backend-typ") {
				r.T.Fatalf("want a shut gate that names the annotation, got %+v", shut)
			}

			r.Apply(web, rig.ENI, rig.Unannotate(misspeltKey))
			r.Equal("the gate after the correction", r.GateOf(next).Status, v1.ConditionTrue)
			r.ExpectServing(80, "10.1.0.1", "10.1.0.2", "10.1.0.3")
		})
	})
}

func TestEditThatEndsAPreservedServiceAndItsAnnotationsPreserves(t *testing.T) {
	runWays(t, allWays(), func(r *rig.Rig, edit way) {
		web := r.Serve("web", rig.Annotate(rig.Preserve, "true"))
		edit(r, web, clusterIP, rig.Unannotate(rig.Preserve))
		r.Equal("the instances", len(rig.Balancers(r.Cloud.Snapshot())), 1)
		r.ExpectOpen(stranger, 80)
		r.ExpectServing(80)
		r.Equal("the finalizers", r.Get(web).Finalizers, []string{})
	})
}

func TestPreservationCanBeWithdrawnWhileTheServiceServes(t *testing.T) {
	runWays(t, waysWithRecord(), func(r *rig.Rig, edit way) {
		web := r.Serve("web", rig.Annotate(rig.Preserve, "true"))
		edit(r, web, rig.Unannotate(rig.Preserve))
		r.RemoveAll(web)
	})
}

// watchWeight notes when a node first has, or lacks, some weight behind port 80. The time is zero until then.
func watchWeight(r *rig.Rig, node string, weighted bool) func() time.Time {
	id := r.InstanceID(node)
	var mu sync.Mutex
	var first time.Time
	r.Cloud.OnChange(func(s sim.Snapshot) {
		mu.Lock()
		defer mu.Unlock()
		has := slices.ContainsFunc(rig.GroupBehind(s, 80).Backends, func(b sim.Backend) bool { return b.ServerID == id && b.Weight > 0 })
		if has == weighted && first.IsZero() {
			first = time.Now()
		}
	})
	return func() time.Time {
		mu.Lock()
		defer mu.Unlock()
		return first
	}
}

func TestOneReplicaUnderLocalMovesWithoutAGap(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web, old, next := servePods(r, rig.Local)
		r.SetEndpoints(web, old)
		r.Rest()
		r.NeverDark(r.Listener(80).LoadBalancerID, 80)

		r.SetEndpoints(web, old, rig.Unready(next))
		r.Wait(10 * time.Second)
		r.Equal("the weights while the pod starts", r.Weights(80), map[string]int{"node-1": 1, "node-2": 0})

		gained := watchWeight(r, "node-2", true)
		lost := watchWeight(r, "node-1", false)
		moved := time.Now()
		r.SetEndpoints(web, rig.Terminating(old), next)
		r.Rest()
		r.ExpectServing(80, "node-2")
		if gained().Sub(moved) > 3*time.Second {
			r.T.Errorf("the new node got its weight only after %s", gained().Sub(moved))
		}
		// Both kinds need at least this long to see enough checks pass.
		const checks = 4 * time.Second
		if lost().Sub(moved) < checks {
			r.T.Errorf("the old node lost its weight after %s, before the new one could pass its checks", lost().Sub(moved))
		}

		r.SetEndpoints(web, next)
		r.Rest()
		r.Equal("the weights in the end", r.Weights(80), map[string]int{"node-2": 1})
	})
}

// A check of the node port itself would not keep requests off a node that has no ready pod.
func TestStartingPodBringsNoNodeInWithoutTheNodeCheck(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		unchecked := rig.Annotate(r.Pick("health-check-switch", "health-check-flag"), "off", "scheduler", "rr")
		web, old, next := servePods(r, rig.Local, unchecked)
		r.SetEndpoints(web, old)
		r.Rest()
		r.SetEndpoints(web, old, rig.Unready(next))
		r.Rest()
		r.Equal("the backends", r.Weights(80), map[string]int{"node-1": 1})
	})
}

func TestOnlyNewListenersGetWRR(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web, _, _ := servePods(r, rig.Local)
		r.Equal("the scheduler of a new listener", strings.ToLower(r.Attribute(80, "Scheduler")), "wrr")
		r.ExpectAllTrue(web)

		r.EditListener(r.Listener(80), "Scheduler", "rr")
		r.Apply(web, rig.TCPPorts(80, 81))
		r.Restart()
		r.Equal("the scheduler of the existing listener", strings.ToLower(r.Attribute(80, "Scheduler")), "rr")
		r.Equal("the scheduler of the added listener", strings.ToLower(r.Attribute(81, "Scheduler")), "wrr")
	})
}

// joinRoundRobinGroup makes a Service share a group whose port ignores weights.
func joinRoundRobinGroup(r *rig.Rig) rig.Edit {
	r.T.Helper()
	instance := r.MakePrivateBalancer()
	return rig.Annotate("id", instance, "vgroup-port", makePort(r, instance, 80, "by-hand")+":80")
}

func TestWeightZeroLeavesAGroupThatIgnoresWeights(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", joinRoundRobinGroup(r))
		r.Apply(web, rig.Annotate("weight", "0"))
		r.Equal("the backends", r.Weights(80), map[string]int{"legacy": 100})
		r.ExpectNoWrite(r.AuditAndRest)

		r.Apply(web, rig.Unannotate("weight"))
		r.ExpectServing(80, "legacy", "node-1", "node-2")
	})
}

func TestWeightInAGroupThatIgnoresWeightsWarns(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web", joinRoundRobinGroup(r), rig.Annotate("weight", "20"))
		r.ExpectServing(80, "legacy", "node-1", "node-2")
		r.ExpectFalse(web, rig.SettingsEffective, "", "weight", "rr")
	})
}

func TestProxyProtocolGoesOffOnlyIfWeTurnedItOn(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Apply(web, rig.Annotate("proxy-protocol", "on"))
		r.Equal("turned on", r.Attribute(80, r.ProxyAttribute()), "true")
		r.Apply(web, rig.Unannotate("proxy-protocol"))
		r.Equal("after the revert", r.Attribute(80, r.ProxyAttribute()), "false")
		r.ExpectAllTrue(web)

		r.EditListener(r.Listener(80), r.ProxyAttribute(), "true")
		r.Apply(web, rig.Annotate("healthy-threshold", "4"))
		r.AuditAndRest()
		r.Equal("turned on by hand", r.Attribute(80, r.ProxyAttribute()), "true")
	})
}

func TestServiceWithoutASelectorUsesThePortOfItsSlice(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		servePods(r, rig.ENI, func(s *v1.Service) {
			s.Spec.Selector = nil
			// The API server fills this in for a manifest that has only "port: 80".
			s.Spec.Ports[0].TargetPort = intstr.FromInt32(80)
		})
		r.Equal("the ports of the backends", backendPorts(r.GroupBehind(80)), []int{rig.PodPort})
	})
}

// backendPorts lists the distinct ports of the groups' backends.
func backendPorts(groups ...sim.ServerGroup) []int {
	var ports []int
	for _, group := range groups {
		for _, backend := range group.Backends {
			ports = append(ports, backend.Port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func TestEndpointWithoutAPodFollowsItsAddressToAnotherInterface(t *testing.T) {
	const address = "10.1.0.1"
	rig.Each(t, map[string]bool{"the slice names the node": true, "only an audit can tell": false}, func(t *testing.T, namesNode bool) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			web := r.Serve("web", rig.ENI)
			for _, node := range []string{"node-1", "node-2"} {
				holder := r.Cloud.AddPodAddress(r.InstanceID(node), address)
				endpoint := discoveryv1.Endpoint{Addresses: []string{address}}
				if namesNode {
					endpoint.NodeName = &node
				}
				r.SetEndpoints(web, endpoint)
				r.Rest()
				if !namesNode {
					r.AuditAndRest()
				}
				backends := r.GroupBehind(80).Backends
				r.Equal("the number of backends", len(backends), 1)
				r.Equal("the interface on "+node, backends[0].ServerID, holder)
			}
		})
	})
}

func TestNodeThatAnAutoscalerWillRemoveDrains(t *testing.T) {
	taints := map[string]string{"Karpenter": "karpenter.sh/disrupted", "cluster autoscaler": "ToBeDeletedByClusterAutoscaler"}
	rig.Each(t, taints, func(t *testing.T, key string) {
		rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
			taint := func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: key, Effect: v1.TaintEffectNoSchedule}} }
			r.Serve("web", rig.Annotate("scheduler", "wrr"))
			r.NeverDark(r.Listener(80).LoadBalancerID, 80)

			r.UpdateNode("node-2", taint)
			r.Wait(5 * time.Second)
			r.Equal("the weights", r.Weights(80), map[string]int{"node-1": 100, "node-2": 0})
			r.UpdateNode("node-1", taint)
			r.Rest()
			r.ExpectServing(80, "node-1", "node-2")
		})
	})
}

func TestListenerThatIsDeletedSoonAfterItsCreationComesBack(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		web := r.CreateWeb()
		r.DeleteListener(r.Listener(80))
		r.Apply(web, rig.Annotate("additional-resource-tags", "team=shop"))
		r.ExpectOpen(stranger, 80)
		r.ExpectTrue(web, rig.Ready)
	})
}

func TestRenewalUnderReportLeavesConsoleEdits(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		issue(r)
		web := r.Serve("web", rig.TCPPorts(80, 443), r.EndTLS(443),
			rig.Annotate(rig.TLSSecret, "web-tls", rig.DriftPolicy, "report", "idle-timeout", "30"))
		r.EditListener(r.Listener(443), "IdleTimeout", "50")
		r.StopListener(r.Listener(80))

		renewed := issue(r)
		r.Equal("the renewed certificate is served", r.Presented(443) == renewed, true)
		r.Equal("the timeout that was set by hand", r.Attribute(443, "IdleTimeout"), "50")
		r.ExpectOpen(stranger, 443)
		r.Equal("the certificates", len(r.Cloud.Certificates()), 1)
		r.AuditAndRest()
		r.ExpectFalse(web, rig.InSync, "DriftDetected", "idle-timeout")
	})
}

func TestFirstVirtualNodeUnderReportLeavesConsoleEdits(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		key, attribute := timeoutSetting(r)
		web, _, _ := servePods(r, rig.Local, rig.Annotate(key, "300", rig.DriftPolicy, "report"))
		r.EditListener(r.Listener(80), attribute, "500")

		r.AddNode("virtual", rig.Virtual)
		r.Rest()
		r.Equal("the type of the check, which a pod on that node must be able to pass",
			strings.ToLower(r.Attribute(80, "HealthCheckType")), "tcp")
		r.Equal("the timeout that was set by hand", r.Attribute(80, attribute), "500")
		r.AuditAndRest()
		r.ExpectFalse(web, rig.InSync, "DriftDetected", key)
	})
}

func TestGroupIsDeletedThoughReadsStillShowItInUse(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		// For a while after the instance has gone, the list of groups still names it as their user.
		startWithStaleReads(r, "ListServerGroups", func(int) bool {
			deletions := r.Cloud.Calls(sim.Match{Action: "DeleteLoadBalancer"})
			return len(deletions) > 0 && time.Since(deletions[0].Time) < 9*time.Second
		})
		failure := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteServerGroup"}, Code: "Forbidden.RAM", Times: 1})

		r.RemoveAll(web)
		r.Equal("the failed deletions", failure.Hits(), 1)
	})
}
