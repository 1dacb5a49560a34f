package rollouts

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	gatePrefix                     = "service.readiness.alibabacloud.com/"
	gate       v1.PodConditionType = gatePrefix + "web"
	yes, no                        = v1.ConditionTrue, v1.ConditionFalse
	// glance is long enough for the controller to do what it must not.
	glance = 30 * time.Second
)

// stage is a rig with the Service web, in which the test plays the kubelet and the EndpointSlice controller.
type stage struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
	web  *v1.Service
	// workload is the JSON of every OpenKruise workload, or else workloadErr what reading one gives.
	workload      atomic.Value
	workloadErr   atomic.Pointer[error]
	workloadReads atomic.Int32
}

func bothKinds(t *testing.T, test func(*stage)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		t.Run(string(kind), func(t *testing.T) { onStage(t, kind, test) })
	}
}

// onStage runs a test on a simulated clock.
func onStage(t *testing.T, kind alibaba.Kind, test func(*stage)) {
	t.Helper()
	t.Parallel()
	s := &stage{kind: kind}
	s.workload.Store("{}")
	rig.Bubble(t, rig.Options{Nodes: 2, Readiness: s.readWorkload}, func(t *testing.T, r *rig.Rig) {
		s.Rig, s.t = r, t
		test(s)
	})
}

func (s *stage) readWorkload(context.Context, string, metav1.OwnerReference) ([]byte, error) {
	if s.workloadReads.Add(1); s.workloadErr.Load() != nil {
		return nil, *s.workloadErr.Load()
	}
	return fmt.Append(nil, s.workload.Load()), nil
}

// service builds a Service whose health checks pass a new member in two seconds.
func (s *stage) service(name string, edits ...rig.Edit) *v1.Service {
	return rig.Service(s.kind, name, append([]rig.Edit{rig.Annotate("health-check-interval", "1", "healthy-threshold", "2")}, edits...)...)
}

func (s *stage) serve(edits ...rig.Edit) {
	s.t.Helper()
	s.web = s.Create(s.service("web", edits...))
	s.publish()
}

// start runs a pod, named by its address, whose containers are ready behind the gate of web.
func (s *stage) start(node, address string, edits ...func(*v1.Pod)) string {
	s.t.Helper()
	if !strings.HasPrefix(address, "10.99.") {
		s.Cloud.AddPodAddress(s.InstanceID(node), address)
	}
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: address, Labels: map[string]string{"app": "web"}},
		Spec:   v1.PodSpec{NodeName: node, ReadinessGates: []v1.PodReadinessGate{{ConditionType: gate}}},
		Status: v1.PodStatus{Phase: v1.PodRunning, PodIP: address, PodIPs: []v1.PodIP{{IP: address}}}}
	set(v1.ContainersReady, yes)(pod)
	set(v1.PodReady, no)(pod)
	for _, edit := range edits {
		edit(pod)
	}
	_, err := s.Client.CoreV1().Pods("default").Create(s.t.Context(), pod, metav1.CreateOptions{})
	s.Must(err)
	s.publish()
	return address
}

func set(conditionType v1.PodConditionType, status v1.ConditionStatus) func(*v1.Pod) {
	return func(pod *v1.Pod) {
		pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionType })
		if status != "" {
			pod.Status.Conditions = append(pod.Status.Conditions, v1.PodCondition{Type: conditionType, Status: status, LastTransitionTime: metav1.Now()})
		}
	}
}

func ungated(pod *v1.Pod) {
	pod.Spec.ReadinessGates = nil
	set(v1.PodReady, yes)(pod)
}

func terminating(pod *v1.Pod) { pod.DeletionTimestamp = new(metav1.Now()) }

func (s *stage) pod(name string) *v1.Pod {
	s.t.Helper()
	pod, err := s.Client.CoreV1().Pods("default").Get(s.t.Context(), name, metav1.GetOptions{})
	s.Must(err)
	return pod
}

func (s *stage) edit(name string, edits ...func(*v1.Pod)) {
	s.t.Helper()
	s.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pod := s.pod(name)
		for _, edit := range edits {
			edit(pod)
		}
		_, err := s.Client.CoreV1().Pods("default").Update(s.t.Context(), pod, metav1.UpdateOptions{})
		return err
	}))
	s.publish()
}

// publish makes the slices say what the pods say. All Services select all pods.
func (s *stage) publish() {
	s.t.Helper()
	pods, err := s.Client.CoreV1().Pods("default").List(s.t.Context(), metav1.ListOptions{LabelSelector: "app=web"})
	s.Must(err)
	var endpoints []discoveryv1.Endpoint
	for _, pod := range pods.Items {
		serving, deleted := conditionOf(&pod, v1.PodReady).Status == yes, pod.DeletionTimestamp != nil
		endpoints = append(endpoints, discoveryv1.Endpoint{Addresses: []string{pod.Status.PodIP}, NodeName: &pod.Spec.NodeName,
			TargetRef:  &v1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID},
			Conditions: discoveryv1.EndpointConditions{Ready: new(serving && !deleted), Serving: &serving, Terminating: &deleted}})
	}
	services, err := s.Client.CoreV1().Services("default").List(s.t.Context(), metav1.ListOptions{})
	s.Must(err)
	for _, service := range services.Items {
		s.SetEndpoints(&service, endpoints...)
	}
}

func conditionOf(pod *v1.Pod, conditionType v1.PodConditionType) v1.PodCondition {
	if i := slices.IndexFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == conditionType }); i >= 0 {
		return pod.Status.Conditions[i]
	}
	return v1.PodCondition{}
}

// await waits for a pod's condition to have a status, a reason and all the texts.
func (s *stage) await(name string, conditionType v1.PodConditionType, status v1.ConditionStatus, reason string, texts ...string) {
	s.t.Helper()
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		c := conditionOf(s.pod(name), conditionType)
		if c.Status == status && c.Reason == reason && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(c.Message, text) }) {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%s: want %s=%s %s %q, got %+v", name, conditionType, status, reason, texts, c)
		}
	}
}

// admit waits for a pod's gate to open, and makes the pod ready.
func (s *stage) admit(name string) string {
	s.t.Helper()
	s.await(name, gate, yes, "ServerRegistered")
	s.edit(name, set(v1.PodReady, yes))
	return name
}

// keeps fails if something stops holding within a glance.
func (s *stage) keeps(what string, holds func() bool) {
	s.t.Helper()
	for end := time.Now().Add(glance); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if !holds() {
			s.t.Fatalf("no longer true: %s", what)
		}
	}
}

func (s *stage) isOpen(name string) bool { return conditionOf(s.pod(name), gate).Status == yes }

var (
	healthReads = actions("DescribeHealthStatus", "GetListenerHealthStatus")
	additions   = actions("AddVServerGroupBackendServers", "AddServersToServerGroup")
	withdrawals = actions("RemoveVServerGroupBackendServers", "SetVServerGroupAttribute", "RemoveServersFromServerGroup", "UpdateServerGroupServersAttribute")
)

func actions(names ...string) sim.Match {
	return sim.Match{Where: func(c sim.Call) bool { return slices.Contains(names, c.Action) }}
}

// weights maps the members of web's first listener, by a pod's address or a node's name, to their weights.
func (s *stage) weights() map[string]int {
	s.t.Helper()
	var backends []sim.Backend
	if s.kind == alibaba.CLB {
		instance := s.CLB(s.web)
		backends = instance.Groups[slices.IndexFunc(instance.Groups, func(g sim.ServerGroup) bool { return g.ID == instance.Listeners[0].GroupID })].Backends
	} else {
		group, _ := s.Cloud.NLBGroup(s.NLB(s.web).Listeners[0].GroupID)
		backends = group.Backends
	}
	weights := map[string]int{}
	for _, backend := range backends {
		name := backend.IP
		for _, node := range []string{"node-1", "node-2"} {
			if backend.ServerID == s.InstanceID(node) {
				name = node
			}
		}
		weights[name] = backend.Weight
	}
	return weights
}

func (s *stage) gauge(name string) (sum float64) {
	families, err := s.Metrics.Gatherer().Gather()
	s.Must(err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == name {
				sum += metric.GetGauge().GetValue()
			}
		}
	}
	return sum
}
