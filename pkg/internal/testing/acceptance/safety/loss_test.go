package safety

import (
	"context"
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
func (b bench) servePods(edits ...rig.Edit) (web *v1.Service, first, second discoveryv1.Endpoint) {
	b.t.Helper()
	first = b.Pod("node-1", "10.1.0.1")
	second = b.Pod("node-2", "10.1.0.2")
	b.SetEndpoints(rig.Service(b.kind, "web", edits...), first, second)
	return b.serve("web", edits...), first, second
}

// setReady dates the change an hour back, as a node's clock may, since only the controller's own clock counts.
func (b bench) setReady(status v1.ConditionStatus, nodes ...string) {
	b.t.Helper()
	changed := metav1.NewTime(time.Now().Add(-time.Hour))
	for _, name := range nodes {
		b.UpdateNode(name, func(node *v1.Node) {
			node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: status, LastTransitionTime: changed}}
		})
	}
}

// serveOnSilentNodes is servePods, after which both nodes stop reporting. The port must never go dark.
func (b bench) serveOnSilentNodes(m mode) (web *v1.Service, first, second discoveryv1.Endpoint) {
	b.t.Helper()
	web, first, second = b.servePods(m.edit)
	b.neverDark(80)
	b.setReady(v1.ConditionUnknown, "node-1", "node-2")
	// Kubernetes marks the pods of a silent node as not ready too.
	b.SetEndpoints(web, unready(first), unready(second))
	return web, first, second
}

func TestBalancerIsNotEmptiedWhenAllNodesTurnUnknown(t *testing.T) {
	eachCase(t, modes(), func(t *testing.T, m mode) {
		runBoth(t, func(b bench) {
			web, first, second := b.serveOnSilentNodes(m)
			b.wait(10 * time.Minute)
			b.audit()
			b.restart()
			b.expectServing(80, m.first, m.second)

			// The nodes report back a moment before their pods do.
			b.setReady(v1.ConditionTrue, "node-1", "node-2")
			b.wait(5 * time.Second)
			b.SetEndpoints(web, first, second)
			b.rest()
			b.expectServing(80, m.first, m.second)
			b.expectTrue(web, ready, synced)
		})
	})
}

func TestNodeThatIsNotReadyStaysFor30Seconds(t *testing.T) {
	eachCase(t, modes(), func(t *testing.T, m mode) {
		runBoth(t, func(b bench) {
			web, first, second := b.servePods(m.edit)
			failFor := func(duration time.Duration) {
				b.setReady(v1.ConditionFalse, "node-2")
				b.SetEndpoints(web, first, unready(second))
				time.Sleep(duration)
			}
			b.expectNoWrite("a short flap", func() {
				failFor(20 * time.Second)
				b.setReady(v1.ConditionTrue, "node-2")
				b.SetEndpoints(web, first, second)
				b.rest()
			})

			failFor(28 * time.Second)
			b.expectServing(80, m.first, m.second)
			time.Sleep(7 * time.Second)
			b.expectServing(80, m.first)
		})
	})
}

func TestNodesThatWereKeptLeaveOnceOneIsReady(t *testing.T) {
	eachCase(t, modes(), func(t *testing.T, m mode) {
		runBoth(t, func(b bench) {
			web, first, second := b.serveOnSilentNodes(m)
			b.wait(5 * time.Minute)

			b.setReady(v1.ConditionTrue, "node-1")
			b.SetEndpoints(web, first, unready(second))
			b.rest()
			b.expectServing(80, m.first)
		})
	})
}

func TestWhatIsCertainlyGoneGetsNoGrace(t *testing.T) {
	runBoth(t, func(b bench) {
		web, first, second := b.servePods(rig.ENI)
		b.serve("nodes", tcpPorts(81))

		b.SetEndpoints(web, first, unready(second))
		b.wait(5 * time.Second)
		b.expectServing(80, "10.1.0.1")

		b.deleteNode("node-2")
		b.wait(5 * time.Second)
		b.expectServing(81, "node-1")
	})
}

func createsTLSListener(call sim.Call) bool {
	return call.Action == "CreateLoadBalancerHTTPSListener" || call.Action == "CreateListener" && call.Params["ListenerProtocol"] == "TCPSSL"
}

func (b bench) expectPlainListenerBack(web *v1.Service) {
	b.t.Helper()
	b.wait(3 * time.Minute)
	b.expectOpen(stranger, 80)
	b.equal("the protocol", strings.ToLower(b.listener(80).Protocol), "tcp")
	b.expectServing(80, "10.1.0.1")
	b.expectFalse(web, ready, "")
}

func TestOldListenerComesBackThoughAPodChangesMeanwhile(t *testing.T) {
	eachCase(t, map[string]bool{"during the deletion": true, "during the creation": false}, func(t *testing.T, duringDeletion bool) {
		runBoth(t, func(b bench) {
			web, first, _ := b.servePods(rig.ENI)
			deletion := b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: b.deleteListenerAction()}, Delay: time.Second})
			creation := b.Cloud.Inject(sim.Fault{Match: sim.Match{Where: createsTLSListener}, Delay: time.Second, Code: "InvalidParameter"})
			slowCall := creation
			if duringDeletion {
				slowCall = deletion
			}

			b.Hurry(func() { b.Update(web, b.endsTLS(80), b.certificate()) })
			b.Eventually("the call to arrive", func() bool { return slowCall.Hits() > 0 })
			b.SetEndpoints(web, first)
			b.expectPlainListenerBack(web)
		})
	})
}

func TestOldListenerComesBackWhenItsSuccessorsJobFails(t *testing.T) {
	run(t, nlb, func(b bench) {
		web, first, _ := b.servePods(rig.ENI)
		b.SetEndpoints(web, first)
		b.Cloud.Inject(sim.Fault{Match: sim.Match{Where: createsTLSListener}, FailJob: true})
		b.Update(web, b.endsTLS(80), b.certificate())
		b.expectPlainListenerBack(web)
	})
}

const gate v1.PodConditionType = "service.readiness.alibabacloud.com/web"

// startGatedPod runs a pod whose containers are ready, and returns its endpoint.
func (b bench) startGatedPod(node, address string) discoveryv1.Endpoint {
	b.t.Helper()
	endpoint := unready(b.Pod(node, address))
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: endpoint.TargetRef.Name, UID: endpoint.TargetRef.UID, Labels: map[string]string{"app": "web"}},
		Spec:       v1.PodSpec{NodeName: node, ReadinessGates: []v1.PodReadinessGate{{ConditionType: gate}}},
		Status: v1.PodStatus{
			Phase:      v1.PodRunning,
			PodIP:      address,
			PodIPs:     []v1.PodIP{{IP: address}},
			Conditions: []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}},
		},
	}
	_, err := b.Client.CoreV1().Pods("default").Create(b.t.Context(), pod, metav1.CreateOptions{})
	b.Must(err)
	return endpoint
}

func (b bench) gateOf(endpoint discoveryv1.Endpoint) v1.PodCondition {
	b.t.Helper()
	pod, err := b.Client.CoreV1().Pods("default").Get(b.t.Context(), endpoint.TargetRef.Name, metav1.GetOptions{})
	b.Must(err)
	return rig.Find(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == gate })
}

func TestGatesStayShutWhileTheBackendTypeIsMisspelt(t *testing.T) {
	const misspeltKey = "service.beta.kubernetes.io/backend-typ"
	mistakes := map[string][]rig.Edit{
		"value": {rig.Annotate(backendType, "enii")},
		"key":   {rig.Unannotate(backendType), rig.Annotate(misspeltKey, "eni")},
	}
	options := twoNodes()
	options.Readiness = func(context.Context, string, metav1.OwnerReference) ([]byte, error) { return []byte("{}"), nil }
	eachCase(t, mistakes, func(t *testing.T, mistake []rig.Edit) {
		runBothWith(t, options, func(b bench) {
			web, first, second := b.servePods(rig.ENI)
			b.neverDark(80)
			b.Update(web, mistake...)
			next := b.startGatedPod("node-1", "10.1.0.3")
			b.SetEndpoints(web, first, second, next)
			b.wait(5 * time.Minute)
			shut := b.gateOf(next)
			if shut.Status != v1.ConditionFalse || !strings.Contains(shut.Message, "backend-typ") {
				b.t.Fatalf("want a shut gate that names the annotation, got %+v", shut)
			}

			b.apply(web, rig.ENI, rig.Unannotate(misspeltKey))
			b.equal("the gate after the correction", b.gateOf(next).Status, v1.ConditionTrue)
			b.expectServing(80, "10.1.0.1", "10.1.0.2", "10.1.0.3")
		})
	})
}

func TestEditThatEndsAPreservedServiceAndItsAnnotationsPreserves(t *testing.T) {
	runWays(t, allWays(), func(b bench, edit way) {
		web := b.serve("web", rig.Annotate(preserve, "true"))
		edit(b, web, clusterIP, rig.Unannotate(preserve))
		b.equal("the instances", len(balancers(b.Cloud.Snapshot())), 1)
		b.expectOpen(stranger, 80)
		b.expectServing(80)
		b.equal("the finalizers", b.Get(web).Finalizers, []string{})
	})
}

func TestPreservationCanBeWithdrawnWhileTheServiceServes(t *testing.T) {
	runWays(t, waysWithRecord(), func(b bench, edit way) {
		web := b.serve("web", rig.Annotate(preserve, "true"))
		edit(b, web, rig.Unannotate(preserve))
		b.removeAll(web)
	})
}

// watchWeight notes when a node first has, or lacks, some weight behind port 80. The time is zero until then.
func (b bench) watchWeight(node string, weighted bool) func() time.Time {
	id := b.InstanceID(node)
	var mu sync.Mutex
	var first time.Time
	b.Cloud.OnChange(func(s sim.Snapshot) {
		mu.Lock()
		defer mu.Unlock()
		has := slices.ContainsFunc(groupBehind(s, 80).Backends, func(b sim.Backend) bool { return b.ServerID == id && b.Weight > 0 })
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
	runBoth(t, func(b bench) {
		web, old, next := b.servePods(rig.Local)
		b.SetEndpoints(web, old)
		b.rest()
		b.neverDark(80)

		b.SetEndpoints(web, old, unready(next))
		b.wait(10 * time.Second)
		b.equal("the weights while the pod starts", b.weights(80), map[string]int{"node-1": 1, "node-2": 0})

		gained := b.watchWeight("node-2", true)
		lost := b.watchWeight("node-1", false)
		moved := time.Now()
		b.SetEndpoints(web, rig.Terminating(old), next)
		b.rest()
		b.expectServing(80, "node-2")
		if gained().Sub(moved) > 3*time.Second {
			b.t.Errorf("the new node got its weight only after %s", gained().Sub(moved))
		}
		// Both kinds need at least this long to see enough checks pass.
		const checks = 4 * time.Second
		if lost().Sub(moved) < checks {
			b.t.Errorf("the old node lost its weight after %s, before the new one could pass its checks", lost().Sub(moved))
		}

		b.SetEndpoints(web, next)
		b.rest()
		b.equal("the weights in the end", b.weights(80), map[string]int{"node-2": 1})
	})
}

// A check of the node port itself would not keep requests off a node that has no ready pod.
func TestStartingPodBringsNoNodeInWithoutTheNodeCheck(t *testing.T) {
	runBoth(t, func(b bench) {
		unchecked := rig.Annotate(pick(b, "health-check-switch", "health-check-flag"), "off", "scheduler", "rr")
		web, old, next := b.servePods(rig.Local, unchecked)
		b.SetEndpoints(web, old)
		b.rest()
		b.SetEndpoints(web, old, unready(next))
		b.rest()
		b.equal("the backends", b.weights(80), map[string]int{"node-1": 1})
	})
}

func TestOnlyNewListenersGetWRR(t *testing.T) {
	run(t, clb, func(b bench) {
		web, _, _ := b.servePods(rig.Local)
		b.equal("the scheduler of a new listener", b.attribute(80, "Scheduler"), "wrr")
		b.expectAllTrue(web)

		b.editListener(80, "Scheduler", "rr")
		b.apply(web, tcpPorts(80, 81))
		b.restart()
		b.equal("the scheduler of the existing listener", b.attribute(80, "Scheduler"), "rr")
		b.equal("the scheduler of the added listener", b.attribute(81, "Scheduler"), "wrr")
	})
}

// joinRoundRobinGroup makes a Service share a group whose port ignores weights.
func (b bench) joinRoundRobinGroup() rig.Edit {
	b.t.Helper()
	instance := b.makeInstance()
	return rig.Annotate("id", instance, "vgroup-port", b.makePort(instance, 80, "by-hand")+":80")
}

func TestWeightZeroLeavesAGroupThatIgnoresWeights(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", b.joinRoundRobinGroup())
		b.apply(web, rig.Annotate("weight", "0"))
		b.equal("the backends", b.weights(80), map[string]int{"legacy": 100})
		b.expectNoWrite("an audit", b.audit)

		b.apply(web, rig.Unannotate("weight"))
		b.expectServing(80, "legacy", "node-1", "node-2")
	})
}

func TestWeightInAGroupThatIgnoresWeightsWarns(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web", b.joinRoundRobinGroup(), rig.Annotate("weight", "20"))
		b.expectServing(80, "legacy", "node-1", "node-2")
		b.expectFalse(web, effective, "", "weight", "rr")
	})
}

func TestProxyProtocolGoesOffOnlyIfWeTurnedItOn(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.serve("web")
		b.apply(web, rig.Annotate("proxy-protocol", "on"))
		b.equal("turned on", b.attribute(80, b.proxyAttribute()), "true")
		b.apply(web, rig.Unannotate("proxy-protocol"))
		b.equal("after the revert", b.attribute(80, b.proxyAttribute()), "false")
		b.expectAllTrue(web)

		b.editListener(80, b.proxyAttribute(), "true")
		b.apply(web, rig.Annotate("healthy-threshold", "4"))
		b.audit()
		b.equal("turned on by hand", b.attribute(80, b.proxyAttribute()), "true")
	})
}

func TestServiceWithoutASelectorUsesThePortOfItsSlice(t *testing.T) {
	runBoth(t, func(b bench) {
		b.servePods(rig.ENI, func(s *v1.Service) {
			s.Spec.Selector = nil
			// The API server fills this in for a manifest that has only "port: 80".
			s.Spec.Ports[0].TargetPort = intstr.FromInt32(80)
		})
		b.equal("the ports of the backends", backendPorts(b.group(80)), []int{rig.PodPort})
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
	eachCase(t, map[string]bool{"the slice names the node": true, "only an audit can tell": false}, func(t *testing.T, namesNode bool) {
		runBoth(t, func(b bench) {
			web := b.serve("web", rig.ENI)
			for _, node := range []string{"node-1", "node-2"} {
				holder := b.Cloud.AddPodAddress(b.InstanceID(node), address)
				endpoint := discoveryv1.Endpoint{Addresses: []string{address}}
				if namesNode {
					endpoint.NodeName = &node
				}
				b.SetEndpoints(web, endpoint)
				b.rest()
				if !namesNode {
					b.audit()
				}
				backends := b.group(80).Backends
				b.equal("the number of backends", len(backends), 1)
				b.equal("the interface on "+node, backends[0].ServerID, holder)
			}
		})
	})
}

func TestNodeThatAnAutoscalerWillRemoveDrains(t *testing.T) {
	taints := map[string]string{"Karpenter": "karpenter.sh/disrupted", "cluster autoscaler": "ToBeDeletedByClusterAutoscaler"}
	eachCase(t, taints, func(t *testing.T, key string) {
		runBoth(t, func(b bench) {
			taint := func(node *v1.Node) { node.Spec.Taints = []v1.Taint{{Key: key, Effect: v1.TaintEffectNoSchedule}} }
			b.serve("web", rig.Annotate("scheduler", "wrr"))
			b.neverDark(80)

			b.UpdateNode("node-2", taint)
			b.wait(5 * time.Second)
			b.equal("the weights", b.weights(80), map[string]int{"node-1": 100, "node-2": 0})
			b.UpdateNode("node-1", taint)
			b.rest()
			b.expectServing(80, "node-1", "node-2")
		})
	})
}

func TestListenerThatIsDeletedSoonAfterItsCreationComesBack(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.Create(rig.Service(b.kind, "web"))
		b.onListener(b.deleteListenerAction(), 80)
		b.apply(web, rig.Annotate("additional-resource-tags", "team=shop"))
		b.expectOpen(stranger, 80)
		b.expectTrue(web, ready)
	})
}

func TestRenewalUnderReportLeavesConsoleEdits(t *testing.T) {
	runBoth(t, func(b bench) {
		b.issue()
		web := b.serve("web", tcpPorts(80, 443), b.endsTLS(443),
			rig.Annotate(tlsSecret, "web-tls", driftPolicy, "report", "idle-timeout", "30"))
		b.editListener(443, "IdleTimeout", "50")
		b.onListener(pick(b, "StopLoadBalancerListener", "StopListener"), 80)

		renewed := b.issue()
		b.equal("the renewed certificate is served", b.served(443) == renewed, true)
		b.equal("the timeout that was set by hand", b.attribute(443, "IdleTimeout"), "50")
		b.expectOpen(stranger, 443)
		b.equal("the certificates", len(b.Cloud.Certificates()), 1)
		b.audit()
		b.expectFalse(web, inSync, "DriftDetected", "idle-timeout")
	})
}

func TestFirstVirtualNodeUnderReportLeavesConsoleEdits(t *testing.T) {
	runBoth(t, func(b bench) {
		key, attribute := b.timeout()
		web, _, _ := b.servePods(rig.Local, rig.Annotate(key, "300", driftPolicy, "report"))
		b.editListener(80, attribute, "500")

		b.AddNode("virtual", rig.Virtual)
		b.rest()
		b.equal("the type of the check, which a pod on that node must be able to pass", b.attribute(80, "HealthCheckType"), "tcp")
		b.equal("the timeout that was set by hand", b.attribute(80, attribute), "500")
		b.audit()
		b.expectFalse(web, inSync, "DriftDetected", key)
	})
}

func TestGroupIsDeletedThoughReadsStillShowItInUse(t *testing.T) {
	run(t, nlb, func(b bench) {
		web := b.serve("web")
		// For a while after the instance has gone, the list of groups still names it as their user.
		b.startWithStaleReads("ListServerGroups", func(int) bool {
			deletions := b.Cloud.Calls(sim.Match{Action: "DeleteLoadBalancer"})
			return len(deletions) > 0 && time.Since(deletions[0].Time) < 9*time.Second
		})
		failure := b.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteServerGroup"}, Code: "Forbidden.RAM", Times: 1})

		b.removeAll(web)
		b.equal("the failed deletions", failure.Hits(), 1)
	})
}
