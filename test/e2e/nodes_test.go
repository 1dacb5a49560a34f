package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// nodePatchOnlyRBAC is the least that the official controller needs for nodes and routes: no update.
const nodePatchOnlyRBAC = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: nodes-only}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: nodes-only}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nodes-only}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
`

func nodeHasTaint(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key })
}

// nodeNetworkCondition gives NetworkUnavailable as "status reason: message", or "".
func nodeNetworkCondition(node *corev1.Node) string {
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeNetworkUnavailable {
			return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		}
	}
	return ""
}

func waitNodeTaint(w *world.World, node world.Node, key string, want bool) {
	w.WaitNode(node.Name, "the taint "+key, func(object *corev1.Node) error {
		if nodeHasTaint(object, key) != want {
			return fmt.Errorf("its taints are %v", object.Spec.Taints)
		}
		return nil
	})
}

func waitRouteNextHops(w *world.World, want ...string) {
	slices.Sort(want)
	w.Eventually(fmt.Sprintf("routes to exactly %v", want), func() error {
		var got []string
		for _, route := range w.Cloud.Routes() {
			got = append(got, route.NextHopID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("the routes are %v", w.Cloud.Routes())
		}
		return nil
	})
}

func waitNodeGauge(w *world.World, name string, want float64) {
	w.Eventually(fmt.Sprintf("%s = %v", name, want), func() error {
		if got := w.Controller.Metrics().Select(name); len(got) != 1 || float64(got[0].Value) != want {
			return fmt.Errorf("it is %v", got)
		}
		return nil
	})
}

func TestNodeFromJoiningToRelease(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{RBAC: nodePatchOnlyRBAC, Controller: world.ControllerOptions{
		Flags:  []string{"--controllers=node,route", "--node-status-update-frequency=1s"},
		Config: map[string]any{"featureGates": "IPv6DualStack=true"},
	}})
	held := w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Hang: true})
	node := w.RegisterNode(world.NodeSpec{
		Name: "any-name", NoProviderID: true,
		Instance: sim.Instance{
			Name: "unrelated", Zone: sim.ZoneH, PrivateIP: "10.0.0.7", PublicIP: "203.0.113.7", IPv6: "2001:db8:0:100::7",
			SpotStrategy: "SpotAsPriceGo", Tags: map[string]string{"ack.alibabacloud.com/nodepool-id": "np-1"},
		},
		Edit: func(n *corev1.Node) {
			n.Annotations = map[string]string{"alpha.kubernetes.io/provided-node-ip": "10.0.0.7"}
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule})
		},
	})

	// All of this is true by the time that the taint goes.
	w.WaitInitialized(node)
	object := w.GetNode(node.Name)
	if want := sim.Region + "." + node.Instance.ID; object.Spec.ProviderID != want || !nodeHasTaint(object, "dedicated") || len(object.Annotations) != 1 {
		t.Errorf("want provider ID %s, and the node's own taint and annotation: %+v %v", want, object.Spec, object.Annotations)
	}
	if diff := cmp.Diff([]corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: "10.0.0.7"}, {Type: corev1.NodeExternalIP, Address: "203.0.113.7"},
		{Type: corev1.NodeInternalIP, Address: "2001:db8:0:100::7"}, {Type: corev1.NodeHostName, Address: "any-name"},
	}, object.Status.Addresses); diff != "" {
		t.Errorf("addresses (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(map[string]string{
		"kubernetes.io/hostname": "any-name", "kubernetes.io/os": "linux",
		"node.kubernetes.io/instance-type": "ecs.g7.xlarge", "beta.kubernetes.io/instance-type": "ecs.g7.xlarge",
		"topology.kubernetes.io/zone": sim.ZoneH, "failure-domain.beta.kubernetes.io/zone": sim.ZoneH,
		"topology.kubernetes.io/region": sim.Region, "failure-domain.beta.kubernetes.io/region": sim.Region,
		"node.alibabacloud.com/instance-charge-type": "PostPaid", "node.alibabacloud.com/spot-strategy": "SpotAsPriceGo",
		"node.alibabacloud.com/nodepool-id": "np-1",
	}, object.Labels); diff != "" {
		t.Errorf("labels (-want +got):\n%s", diff)
	}
	if got := nodeNetworkCondition(object); got != "True NoRouteCreated: Node created without a route" {
		t.Errorf("NetworkUnavailable without a route = %q", got)
	}
	if eni, _ := w.Cloud.ENI(node.Instance.PrimaryENIID); eni.SourceDestCheck {
		t.Error("the source/destination check is still on")
	}

	waitNodeGauge(w, "ccm_nodes_unrouted", 1)
	held.Remove()
	w.WaitRouted(node)
	if got := nodeNetworkCondition(w.GetNode(node.Name)); got != "False RouteCreated: RouteController created a route" {
		t.Errorf("NetworkUnavailable with a route = %q", got)
	}
	waitNodeGauge(w, "ccm_nodes_unrouted", 0)
	for _, verb := range []string{"reconcile", "remove_taint"} {
		w.Controller.WaitMetric(1, "ccm_node_latencies_duration_milliseconds_count", "verb="+verb)
	}
	for _, verb := range []string{"reconcile", "create"} {
		w.Controller.WaitMetric(1, "ccm_route_latencies_duration_milliseconds_count", "verb="+verb)
	}

	w.Cloud.SetInstanceTags(node.Instance.ID, map[string]string{"ack.alibabacloud.com/nodepool-id": "np-2"})
	w.WaitNode(node.Name, "the new node pool", func(n *corev1.Node) error {
		if n.Labels["node.alibabacloud.com/nodepool-id"] != "np-2" {
			return fmt.Errorf("its labels are %v", n.Labels)
		}
		return nil
	})

	const shutdown = "node.cloudprovider.kubernetes.io/shutdown"
	w.Cloud.StopInstance(node.Instance.ID)
	w.Must(w.Kubelet.SetNodeReady(w.Context(), node.Name, corev1.ConditionUnknown))
	waitNodeTaint(w, node, shutdown, true)
	w.Cloud.StartInstance(node.Instance.ID)
	w.Must(w.Kubelet.SetNodeReady(w.Context(), node.Name, corev1.ConditionTrue))
	waitNodeTaint(w, node, shutdown, false)

	w.ReleaseNode(node)
	w.WaitNodeGone(node.Name)
	waitRouteNextHops(w)
	for reason, source := range map[string]string{"DeletedNode": "node-controller", "DeletedRoute": "route-controller"} {
		if event := w.WaitEvent(object, reason, node.Instance.ID); event.InvolvedObject.UID != object.UID || event.Source.Component != source {
			t.Errorf("event %s is about %v, from %v", reason, event.InvolvedObject, event.Source)
		}
	}
}

func TestSpecialNodesAreLeftAlone(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, Controller: world.ControllerOptions{Flags: []string{"--node-status-update-frequency=500ms"}}})
	withID := func(id string) func(*corev1.Node) { return func(n *corev1.Node) { n.Spec.ProviderID = id } }
	const lingjunLabel = "alibabacloud.com/lingjun-worker"
	excluded := w.RegisterNode(world.NodeSpec{Labels: map[string]string{"service.alibabacloud.com/exclude-node": ""}})
	lingjun := w.RegisterNode(world.NodeSpec{NoInstance: true, Labels: map[string]string{lingjunLabel: "true"}, Edit: withID("e01-1")})
	unmatched := w.RegisterNode(world.NodeSpec{NoInstance: true})
	untouched := []world.Node{
		w.RegisterNode(world.NodeSpec{Virtual: true, Labels: map[string]string{"failure-domain.beta.kubernetes.io/zone": sim.ZoneH}, Edit: withID(sim.Region + ".vk")}),
		w.RegisterNode(world.NodeSpec{NoInstance: true, Edit: withID("ack-hybrid://rack.7")}),
		w.RegisterNode(world.NodeSpec{NoInstance: true, Edit: withID("e01-2"), Labels: map[string]string{
			lingjunLabel: "true", "alibabacloud.com/lingjun-tianwen-environment": "",
		}}),
		w.RegisterNode(world.NodeSpec{NoInstance: true, Initialized: true, Edit: withID(sim.Region + ".i-0"), Labels: map[string]string{
			"service.beta.kubernetes.io/exclude-node": "false",
		}}),
		unmatched,
	}
	w.WaitInitialized(excluded, lingjun)
	w.WaitEvent(w.GetNode(unmatched.Name), "SyncNodeFailed", "no provider ID")
	waitNodeGauge(w, "ccm_nodes_uninitialized", 1)
	if zone := w.GetNode(excluded.Name).Labels[corev1.LabelTopologyZone]; zone != excluded.Instance.Zone {
		t.Errorf("the excluded node was not initialised once: zone %q", zone)
	}

	w.ReleaseNode(excluded)
	for _, node := range append(untouched, lingjun) {
		w.Must(w.Kubelet.PowerOff(w.Context(), node.Name))
	}
	witness := w.AddNodes(1)[0] // When it has gone, the others have had their turn.
	w.WaitRouted(witness)
	w.ReleaseNode(witness)
	w.WaitNodeGone(witness.Name)

	waitRouteNextHops(w, w.Nodes()[0].Instance.ID)
	for _, node := range append(untouched, lingjun, excluded) {
		if got := nodeNetworkCondition(w.GetNode(node.Name)); got != "" {
			t.Errorf("%s has NetworkUnavailable %s", node.Name, got)
		}
	}
	requests, err := w.Cluster.Requests()
	w.Must(err)
	written := map[string]bool{}
	for _, request := range requests {
		if request.IsWrite() && strings.HasSuffix(request.User, ":cloud-controller-manager") && strings.HasPrefix(request.Resource, "nodes") {
			written[request.Name] = true
		}
	}
	if diff := cmp.Diff(map[string]bool{w.Nodes()[0].Name: true, excluded.Name: true, lingjun.Name: true, witness.Name: true}, written); diff != "" {
		t.Errorf("nodes written (-want +got):\n%s", diff)
	}
}

func TestMassLossOfInstancesHaltsNodeDeletionUntilReleased(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 4})
	nodes := w.Nodes()
	w.WaitRouted(nodes...)
	w.Controller.Stop()
	for _, node := range nodes[1:] {
		w.ReleaseNode(node)
	}
	w.StartController(world.ControllerOptions{})
	w.WaitEvent(w.GetNode(nodes[1].Name), "NodeDeletionHalted", "3 of 4 nodes", "alicloud-ccm.io/allow-deletion=true")
	waitNodeGauge(w, "ccm_nodes_deletion_halted", 3)

	// Each goes on its own word only.
	for i, node := range nodes[1:] {
		w.UpdateNode(node.Name, func(n *corev1.Node) {
			metav1.SetMetaDataAnnotation(&n.ObjectMeta, "alicloud-ccm.io/allow-deletion", "true")
		})
		w.WaitNodeGone(node.Name)
		waitNodeGauge(w, "ccm_nodes_deletion_halted", float64(2-i))
	}
	waitRouteNextHops(w, nodes[0].Instance.ID)
}

func TestRoutesSurviveAKillAndThenAllIsQuiet(t *testing.T) {
	t.Parallel()
	options := world.ControllerOptions{Flags: []string{"--leader-elect=false"}}
	w := worlds.New(t, world.Options{NoController: true, Nodes: 20})
	second := w.Cloud.AddRouteTable(sim.RouteTable{})
	options.Config = map[string]any{"routeTableIDs": " " + sim.RouteTableID + " , ," + second.ID}
	applied, killed := make(chan struct{}, 1), make(chan struct{})
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Times: 1, After: func(sim.Call) {
		applied <- struct{}{}
		select {
		case <-killed:
		case <-t.Context().Done():
		}
	}})
	nodes := w.Nodes()
	w.WaitNode(nodes[0].Name, "a pod range", func(n *corev1.Node) error {
		if n.Spec.PodCIDR == "" {
			return fmt.Errorf("none from %s yet", cluster.ClusterCIDR)
		}
		return nil
	})
	w.StartController(options)
	w.Eventually("the first route write", func() error {
		if len(applied) == 0 {
			return fmt.Errorf("calls so far: %v", w.Cloud.CountByAction())
		}
		return nil
	})
	w.Controller.Kill()
	close(killed)
	w.Must(w.Client.CoreV1().Nodes().Delete(w.Context(), nodes[0].Name, metav1.DeleteOptions{})) // Its instance lives on.

	w.StartController(options)
	w.WaitInitialized(nodes[1:]...)
	w.WaitRouted(nodes[1:]...)
	var want []string
	for _, node := range nodes[1:] {
		want = append(want, node.Instance.ID, node.Instance.ID)
	}
	waitRouteNextHops(w, want...)

	w.Settle(time.Second)
	calls, log := w.Cloud.Count(), w.Controller.Log()
	w.Consistently("no cloud call and no log line", 2*time.Second, func() error {
		if more := strings.TrimPrefix(w.Controller.Log(), log); more != "" || w.Cloud.Count() != calls {
			return fmt.Errorf("%d calls, and the log: %s", w.Cloud.Count()-calls, more)
		}
		return nil
	})
}

func TestWorkingNodesStayAvailableThroughARefusingTableAndAStop(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2})
	w.WaitRouted(w.Nodes()...)
	w.Controller.Stop()
	second := w.Cloud.AddRouteTable(sim.RouteTable{})
	refusal := w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Code: "InvalidParameter"})
	w.StartController(world.ControllerOptions{Config: map[string]any{"routeTableIDs": sim.RouteTableID + "," + second.ID}})
	w.WaitEvent(w.GetNode(w.Nodes()[0].Name), "CreateRouteFailed", second.ID)

	held := w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Hang: true})
	refusal.Remove()
	w.Eventually("a route write", func() error {
		if held.Hits() == 0 {
			return fmt.Errorf("calls so far: %v", w.Cloud.CountByAction())
		}
		return nil
	})
	w.Controller.Stop()
	for _, node := range w.Nodes() {
		if got := nodeNetworkCondition(w.GetNode(node.Name)); !strings.HasPrefix(got, "False") {
			t.Errorf("%s has NetworkUnavailable %s", node.Name, got)
		}
	}
}
