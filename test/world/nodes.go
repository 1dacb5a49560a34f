package world

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// NodeSpec describes a node and its ECS instance. The zero value is an ordinary new node.
type NodeSpec struct {
	// Name defaults to node-1, node-2 and so on.
	Name string
	// Instance is filled in by the simulator. Its name defaults to the node's, and its zone takes turns: H, I, H...
	Instance sim.Instance
	// NoInstance makes a node that ECS does not know, without a provider id.
	NoInstance bool
	// NoProviderID leaves the controller to find the instance.
	NoProviderID bool
	// Virtual makes a virtual kubelet's node: no instance, and initialized.
	Virtual bool
	// Initialized leaves out the taint, so that pods run without a controller.
	Initialized bool
	Labels      map[string]string
	// Edit, if set, changes the object just before it is created.
	Edit func(*corev1.Node)
}

// Node is a registered node.
type Node struct {
	Name string
	// Instance is the zero value for a node without one.
	Instance sim.Instance
}

// AddNodes adds ordinary nodes. If a controller is running, it waits until they are initialized.
func (w *World) AddNodes(count int) []Node {
	w.t.Helper()
	nodes := make([]Node, count)
	for i := range nodes {
		nodes[i] = w.RegisterNode(NodeSpec{})
	}
	if slices.ContainsFunc(w.controllers, func(c *Controller) bool { return c.State() == nil }) {
		w.WaitInitialized(nodes...)
	}
	return nodes
}

// Nodes lists the nodes that were registered, in order, with those that have been deleted since.
func (w *World) Nodes() []Node { return slices.Clone(w.nodes) }

// RegisterNode starts an instance and registers its node, and does not wait for the controller.
func (w *World) RegisterNode(spec NodeSpec) Node {
	w.t.Helper()
	number := len(w.nodes) + 1
	node := Node{Name: cmp.Or(spec.Name, fmt.Sprintf("node-%d", number))}
	registration := cluster.Node{
		Name: node.Name, Labels: spec.Labels, Edit: spec.Edit,
		Virtual: spec.Virtual, Initialized: spec.Initialized || spec.Virtual,
		IPs: []netip.Addr{netip.AddrFrom4([4]byte{10, 255, byte(number >> 8), byte(number)})}, // in no vSwitch
	}
	if !spec.NoInstance && !spec.Virtual {
		spec.Instance.Name = cmp.Or(spec.Instance.Name, node.Name)
		spec.Instance.Zone = cmp.Or(spec.Instance.Zone, []string{sim.ZoneI, sim.ZoneH}[number%2])
		node.Instance = w.Cloud.AddInstance(spec.Instance)
		w.addresses.setInstance(node.Name, node.Instance.ID)
		registration.IPs = []netip.Addr{netip.MustParseAddr(node.Instance.PrivateIP)}
		if ipv6, err := netip.ParseAddr(node.Instance.IPv6); err == nil {
			registration.IPs = append(registration.IPs, ipv6)
		}
		if !spec.NoProviderID {
			registration.ProviderID = sim.Region + "." + node.Instance.ID
		}
	}
	_, err := w.Kubelet.AddNode(w.Context(), registration)
	w.Must(err)
	w.nodes = append(w.nodes, node)
	return node
}

// GetNode reads a Node from the API server.
func (w *World) GetNode(name string) *corev1.Node {
	w.t.Helper()
	node, err := w.Client.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
	w.Must(err)
	return node
}

// UpdateNode changes a Node's metadata or spec.
func (w *World) UpdateNode(name string, edit func(*corev1.Node)) {
	w.t.Helper()
	w.Must(retry.RetryOnConflict(patience(), func() error {
		node := w.GetNode(name)
		edit(node)
		_, err := w.Client.CoreV1().Nodes().Update(w.Context(), node, metav1.UpdateOptions{})
		return err
	}))
}

// ReleaseNode is the release of a node's instance: the machine dies, and ECS forgets it. The Node is left NotReady.
func (w *World) ReleaseNode(node Node) {
	w.t.Helper()
	w.addresses.releaseInstance(node)
	w.Must(ignoreNotFound(w.Kubelet.PowerOff(w.Context(), node.Name)))
}

// WaitNode waits until check accepts a Node, and returns it.
func (w *World) WaitNode(name, what string, check func(*corev1.Node) error) (node *corev1.Node) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("node %s: %s", name, what), func() error {
		node = w.GetNode(name)
		return check(node)
	})
	return node
}

// WaitInitialized waits until nodes have lost the taint.
func (w *World) WaitInitialized(nodes ...Node) {
	w.t.Helper()
	for _, node := range nodes {
		w.WaitNode(node.Name, "initialization", func(object *corev1.Node) error {
			if slices.ContainsFunc(object.Spec.Taints, func(t corev1.Taint) bool { return t.Key == cluster.UninitializedTaint }) {
				return errors.New("it still has the taint")
			}
			return nil
		})
	}
}

// WaitRouted waits until the cloud routes each node's pod CIDR to its instance, and NetworkUnavailable is False.
func (w *World) WaitRouted(nodes ...Node) {
	w.t.Helper()
	for _, node := range nodes {
		w.WaitNode(node.Name, "its route", func(object *corev1.Node) error {
			if routes := w.Cloud.Routes(); !slices.ContainsFunc(routes, func(r sim.Route) bool {
				return r.Destination == object.Spec.PodCIDR && r.NextHopID == node.Instance.ID && r.Status == "Available"
			}) {
				return fmt.Errorf("no route leads %q to %s: %v", object.Spec.PodCIDR, node.Instance.ID, routes)
			}
			if !slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
				return c.Type == corev1.NodeNetworkUnavailable && c.Status == corev1.ConditionFalse
			}) {
				return fmt.Errorf("NetworkUnavailable is not False: %v", object.Status.Conditions)
			}
			return nil
		})
	}
}

// WaitNodeGone waits until a Node has been deleted.
func (w *World) WaitNodeGone(name string) {
	w.t.Helper()
	w.waitGone("node "+name, func() error {
		_, err := w.Client.CoreV1().Nodes().Get(w.Context(), name, metav1.GetOptions{})
		return err
	})
}
