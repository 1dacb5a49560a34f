package cluster

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// Taints that matter to a cloud controller.
const (
	UninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	VirtualNodeTaint   = "virtual-kubelet.io/provider"
	AutoscalerTaint    = "ToBeDeletedByClusterAutoscaler"
)

// Node describes a node to register.
type Node struct {
	Name string
	// ProviderID may be empty, as when the kubelet is not told it.
	ProviderID string
	// IPs are reported as internal addresses, and serve the node ports.
	IPs    []netip.Addr
	Labels map[string]string
	// Virtual adds the label and taint of a virtual kubelet. Such a node has no node ports.
	Virtual bool
	// Initialized leaves out the taint that waits for the cloud controller.
	Initialized bool
	// Edit, if set, changes the object just before it is created.
	Edit func(*corev1.Node)
}

// machine is what the Kubelet knows of a node beyond its object.
type machine struct {
	ips []netip.Addr
	// off is set by PowerOff, and gone when the Node has been deleted.
	off, gone bool
}

// AddNode registers a Ready node.
func (k *Kubelet) AddNode(ctx context.Context, spec Node) (*corev1.Node, error) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: spec.Name, Labels: map[string]string{corev1.LabelHostname: spec.Name, corev1.LabelOSStable: "linux"}},
		Spec:       corev1.NodeSpec{ProviderID: spec.ProviderID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		}}},
	}
	for _, ip := range spec.IPs {
		node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()})
	}
	node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: spec.Name})
	if !spec.Initialized {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: UninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
	}
	if spec.Virtual {
		node.Labels["type"] = "virtual-kubelet"
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: VirtualNodeTaint, Value: "alibabacloud", Effect: corev1.TaintEffectNoSchedule})
	}
	maps.Copy(node.Labels, spec.Labels)
	if spec.Edit != nil {
		spec.Edit(node)
	}
	k.mu.Lock()
	k.machines[spec.Name] = &machine{ips: spec.IPs}
	k.mu.Unlock()
	created, err := k.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("register node %s: %w", spec.Name, err)
	}
	return created, nil
}

// SetNodeReady changes only a node's Ready condition: its pods and node ports go on serving.
func (k *Kubelet) SetNodeReady(ctx context.Context, name string, status corev1.ConditionStatus) error {
	patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		status, metav1.Now().UTC().Format(time.RFC3339))
	_, err := k.client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	return err
}

// PowerOff is the death of a machine: its node ports close, its pods die and turn unready, and Ready becomes Unknown.
func (k *Kubelet) PowerOff(ctx context.Context, name string) error {
	k.mu.Lock()
	k.machine(name).off = true
	k.Network.RemoveNode(name)
	k.mu.Unlock()
	return k.SetNodeReady(ctx, name, corev1.ConditionUnknown)
}

// machine needs the lock. It also covers nodes that a test created by itself.
func (k *Kubelet) machine(name string) *machine {
	if k.machines[name] == nil {
		k.machines[name] = &machine{}
	}
	return k.machines[name]
}

func (k *Kubelet) nodeChanged(node *corev1.Node, deleted bool) {
	k.mu.Lock()
	m := k.machine(node.Name)
	m.gone = deleted
	if deleted || m.off || node.Labels["type"] == "virtual-kubelet" {
		k.Network.RemoveNode(node.Name)
	} else {
		k.Network.SetNode(network.Node{
			Name:    node.Name,
			IPs:     append(internalIPs(node), m.ips...),
			Leaving: slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == AutoscalerTaint }),
		})
	}
	k.mu.Unlock()
	for _, name := range []string{node.Name, ""} { // its pods, and those that wait for a node
		keys, _ := k.pods.IndexKeys(byNode, name) // fails only for an unknown index
		for _, key := range keys {
			k.podQueue.Add(key)
		}
	}
}

func internalIPs(node *corev1.Node) []netip.Addr {
	var ips []netip.Addr
	for _, address := range node.Status.Addresses {
		if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == corev1.NodeInternalIP {
			ips = append(ips, ip)
		}
	}
	return ips
}
