package endpoints_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// The states of a pod. A gated one is ready but for its readiness gate, and OpenKruise is about to change a withheld one.
const (
	ready       = "ready"
	gated       = "gated"
	unready     = "unready"
	terminating = "terminating"
	ended       = "ended"
	withheld    = "withheld"
)

// nodeEdits make a node what its name says. Any other node is ready.
var nodeEdits = map[string]func(*v1.Node){
	"silent":  func(n *v1.Node) { n.Status.Conditions[0].Status = v1.ConditionUnknown },
	"virtual": func(n *v1.Node) { n.Labels["type"] = "virtual-kubelet" },
	"barred":  func(n *v1.Node) { n.Labels[v1.LabelNodeExcludeBalancers] = "" },
	"leaving": func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}} },
	"foreign": func(n *v1.Node) { n.Spec.ProviderID = "" },
	"stopped": func(n *v1.Node) {
		n.Status.Conditions[0].Status = v1.ConditionUnknown
		n.Spec.Taints = []v1.Taint{{Key: v1.TaintNodeOutOfService}}
	},
}

// layout gives the states of each node's pods. The pods of the node a are named a1, a2 and so on.
type layout map[string][]string

// cluster implements endpoints.Cluster.
type cluster struct {
	nodes  []*v1.Node
	pods   map[string]*v1.Pod
	slices []*discoveryv1.EndpointSlice
}

func (c *cluster) Nodes() []*v1.Node          { return c.nodes }
func (c *cluster) NodesAt(string) []*v1.Node  { return nil }
func (c *cluster) Pod(_, name string) *v1.Pod { return c.pods[name] }
func (c *cluster) HasVirtualNodes() bool      { return c.Node("virtual") != nil }

func (c *cluster) Node(name string) *v1.Node {
	for _, node := range c.nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

func (l layout) cluster() *cluster {
	c := &cluster{pods: map[string]*v1.Pod{}}
	for i, name := range slices.Sorted(maps.Keys(l)) {
		node := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
		node.Spec.ProviderID = "cn-hangzhou.i-" + name
		node.Status.Conditions = []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}}
		if edit := nodeEdits[name]; edit != nil {
			edit(node)
		}
		c.nodes = append(c.nodes, node)
		for j, state := range l[name] {
			c.addPod(fmt.Sprint(name, j+1), name, fmt.Sprintf("10.0.%d.%d", i, j+1), state)
		}
	}
	return c
}

// addPod gives each pod a slice of its own.
func (c *cluster) addPod(name, node, address, state string) {
	pod := &v1.Pod{}
	pod.Status.Conditions = []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}}
	switch state {
	case gated:
		pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: podinfo.Gate("web")}}
	case withheld:
		pod.Labels = map[string]string{podinfo.KruiseStateLabel: podinfo.KruisePreparingUpdate}
	}
	if c.pods[name] == nil {
		c.pods[name] = pod
	}
	isReady := state == ready || state == withheld
	endpoint := discoveryv1.Endpoint{Addresses: []string{address}, NodeName: &node, TargetRef: &v1.ObjectReference{Kind: "Pod", Name: name}}
	endpoint.Conditions.Ready = &isReady
	endpoint.Conditions.Serving = new(isReady || state == terminating)
	endpoint.Conditions.Terminating = new(state == terminating || state == ended)
	slice := &discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4, Endpoints: []discoveryv1.Endpoint{endpoint}}
	c.slices = append(c.slices, slice)
}

const nodePort, podPort = 30080, 8080

func (c *cluster) fill(mode endpoints.Mode, share *int) (set model.BackendSet, problems problem.List) {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	choice := endpoints.Choice{Service: service, Slices: c.slices, Cluster: c, Mode: mode, IPv4: true}
	choice.Share = share
	choice.Each = 100
	choice.Problems = &problems
	endpoints.NewChooser(choice).Fill(&set, v1.ServicePort{Port: 80, NodePort: nodePort, TargetPort: intstr.FromInt32(podPort)})
	return set, problems
}

// describe gives each backend as name=weight, or with what it does in place of a weight of 0.
func describe(set model.BackendSet, problems problem.List) string {
	var words []string
	for _, b := range set.Backends {
		switch {
		case b.Weight != 0 || !b.Draining:
			words = append(words, fmt.Sprintf("%s=%d", b.Name, b.Weight))
		case b.Starting:
			words = append(words, b.Name+"=starting")
		default:
			words = append(words, b.Name+"=draining")
		}
	}
	for _, b := range set.Stranded {
		words = append(words, b.Name+"=stranded")
	}
	for _, p := range problems {
		words = append(words, string(p.Reason))
	}
	return strings.Join(words, " ")
}

type rows map[string]struct {
	layout layout
	want   string
}

func (r rows) check(t *testing.T, mode endpoints.Mode, share *int) {
	t.Helper()
	for name, row := range r {
		got := describe(row.layout.cluster().fill(mode, share))
		if got != row.want {
			t.Errorf("%s: got %q, want %q", name, got, row.want)
		}
	}
}

func TestClusterMode(t *testing.T) {
	rows{
		"every node, wherever the pods are":  {layout{"a": {ready, ready}, "b": nil}, "a=100 b=100"},
		"a node that is not ready":           {layout{"a": nil, "silent": nil}, "a=100 silent=stranded"},
		"a node that is known to be stopped": {layout{"a": nil, "stopped": nil}, "a=100"},
		"an excluded node":                   {layout{"a": nil, "barred": {ready}}, "a=100"},
		"a node that is no ECS instance":     {layout{"a": nil, "foreign": nil}, "a=100 BackendSkipped"},
		"a node that is leaving":             {layout{"a": nil, "leaving": nil}, "a=100 leaving=draining"},
		"the last node is leaving":           {layout{"leaving": nil}, "leaving=100"},
		"no node is ready":                   {layout{"silent": nil}, "silent=stranded NoBackends"},
		"a virtual node gives its pods":      {layout{"a": nil, "virtual": {ready, terminating}}, "a=100 virtual1=100 virtual2=draining"},
	}.check(t, endpoints.ClusterMode, nil)
}

func TestLocalMode(t *testing.T) {
	many := func(n int) []string { return slices.Repeat([]string{ready}, n) }
	rows{
		"a node weighs as its ready pods":       {layout{"a": {ready, ready, gated, terminating}, "b": {ready}, "c": nil}, "a=2 b=1"},
		"more than 100 pods are scaled down":    {layout{"a": many(200), "b": many(50), "c": many(1)}, "a=100 b=25 c=1"},
		"its last pod is terminating":           {layout{"a": {ready}, "b": {terminating}}, "a=1 b=draining"},
		"its last pod has ended":                {layout{"a": {ready}, "b": {ended}}, "a=1"},
		"all pods are terminating":              {layout{"a": {terminating}, "b": {terminating}}, "a=1 b=1"},
		"its first pod is behind a gate":        {layout{"a": {ready}, "b": {gated}}, "a=1 b=starting"},
		"its only pod is not ready":             {layout{"a": {ready}, "b": {unready}}, "a=1 b=starting b=stranded"},
		"a node that is not ready":              {layout{"a": {ready}, "silent": {unready}}, "a=1 silent=stranded"},
		"a node that is leaving":                {layout{"a": {ready}, "leaving": {ready}}, "a=1 leaving=draining"},
		"the only ready pod is on such a node":  {layout{"a": {terminating}, "leaving": {ready}}, "a=draining leaving=1"},
		"the only pod is on an excluded node":   {layout{"a": nil, "barred": {ready}}, "NoBackends"},
		"a pod on a virtual node weighs as one": {layout{"a": {ready, ready}, "virtual": {ready, gated}}, "a=2 virtual1=1 virtual2=1"},
	}.check(t, endpoints.LocalMode, nil)
}

func TestPodMode(t *testing.T) {
	rows{
		"ready pods, on any node": {
			layout{"a": {ready}, "barred": {ready}, "virtual": {ready}}, "a1=100 barred1=100 virtual1=100"},
		"a gated pod is registered":         {layout{"a": {gated}}, "a1=100"},
		"a terminating pod drains":          {layout{"a": {ready, terminating, ended}}, "a1=100 a2=draining"},
		"it serves while no other is ready": {layout{"a": {gated, terminating}}, "a1=100 a2=100"},
		"a withheld pod drains even then":   {layout{"a": {withheld}}, "a1=draining NoBackends"},
		"a pod that is not ready":           {layout{"a": {ready, unready}}, "a1=100 a2=stranded"},
		"a node that is not ready":          {layout{"a": {ready}, "silent": {ended}}, "a1=100 silent1=stranded"},
		"a node that is stopped":            {layout{"a": {ready}, "stopped": {unready}}, "a1=100"},
	}.check(t, endpoints.PodMode, nil)
}

func TestAShareIsDividedAmongTheBackendsThatServe(t *testing.T) {
	pods := layout{"a": {ready, ready, ready}, "b": {ready}, "c": {terminating}}
	rows{"by nodes": {pods, "a=20 b=20 c=20"}}.check(t, endpoints.ClusterMode, new(60))
	rows{"by their pods": {pods, "a=45 b=15 c=draining"}}.check(t, endpoints.LocalMode, new(60))
	rows{"by pods": {pods, "a1=15 a2=15 a3=15 b1=15 c1=draining"}}.check(t, endpoints.PodMode, new(60))
	rows{"a small share leaves none out": {pods, "a=1 b=1 c=1"}}.check(t, endpoints.ClusterMode, new(2))
	rows{"a share of 0": {pods, "a=0 b=0 c=0"}}.check(t, endpoints.ClusterMode, new(0))
}

// eachRandomCluster runs a test on the same random clusters every time, in every mode, with and without a share.
func eachRandomCluster(t *testing.T, test func(t *testing.T, c *cluster, fill func() model.BackendSet, share *int)) {
	states := []string{ready, ready, gated, unready, terminating, ended, withheld}
	names := append(slices.Sorted(maps.Keys(nodeEdits)), "a", "b", "c")
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		nodes := layout{}
		for _, name := range names {
			for range random.IntN(4) {
				nodes[name] = append(nodes[name], states[random.IntN(len(states))])
			}
		}
		if seed%10 == 0 {
			nodes["a"] = slices.Repeat([]string{ready}, 101+random.IntN(100))
		}
		c := nodes.cluster()
		// While a pod moves between slices, both list it, and they may disagree.
		for _, slice := range c.slices[:len(c.slices)/2] {
			e := slice.Endpoints[0]
			c.addPod(e.TargetRef.Name, *e.NodeName, e.Addresses[0], states[random.IntN(len(states))])
		}
		for _, mode := range []endpoints.Mode{endpoints.ClusterMode, endpoints.LocalMode, endpoints.PodMode} {
			t.Run(fmt.Sprint(mode, " seed ", seed), func(t *testing.T) {
				for _, share := range []*int{nil, new(random.IntN(101))} {
					test(t, c, func() model.BackendSet {
						set, _ := c.fill(mode, share)
						return set
					}, share)
				}
			})
		}
	}
}

func TestTheOrderOfSlicesAndNodesDoesNotMatter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	eachRandomCluster(t, func(t *testing.T, c *cluster, fill func() model.BackendSet, _ *int) {
		before := fill()
		random.Shuffle(len(c.slices), func(i, j int) { c.slices[i], c.slices[j] = c.slices[j], c.slices[i] })
		slices.Reverse(c.nodes)
		after := fill()
		if !slices.Equal(before.Backends, after.Backends) || !slices.Equal(before.Stranded, after.Stranded) {
			t.Errorf("the set has changed:\n%s", cmp.Diff(before, after))
		}
	})
}

func TestEveryBackendHasItsPortAndAWeightThatTheCloudTakes(t *testing.T) {
	eachRandomCluster(t, func(t *testing.T, _ *cluster, fill func() model.BackendSet, share *int) {
		for _, backend := range fill().Backends {
			idle := backend.Draining || share != nil && *share == 0
			if backend.Weight < 0 || backend.Weight > 100 || idle != (backend.Weight == 0) {
				t.Errorf("wrong weight: %+v", backend)
			}
			port := int32(podPort)
			if backend.InstanceID != "" {
				port = nodePort
			}
			if backend.Port != port {
				t.Errorf("want the port %d: %+v", port, backend)
			}
		}
	})
}
