package rig

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// AddNode starts a machine and registers it as a node.
func (r *Rig) AddNode(name string, edits ...func(*v1.Node)) sim.Instance {
	r.T.Helper()
	machine := r.Cloud.AddInstance(sim.Instance{Name: name})
	r.RegisterNode(machine, edits...)
	return machine
}

// RegisterNode makes a machine a node that is initialised and ready.
func (r *Rig) RegisterNode(machine sim.Instance, edits ...func(*v1.Node)) {
	r.T.Helper()
	node := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: machine.Name, Labels: map[string]string{v1.LabelTopologyZone: machine.Zone}},
		Spec:       v1.NodeSpec{ProviderID: sim.Region + "." + machine.ID},
		Status: v1.NodeStatus{
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Addresses:  []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: machine.PrivateIP}},
		},
	}
	applyEdits(node, edits)
	_, err := r.Client.CoreV1().Nodes().Create(r.T.Context(), node, metav1.CreateOptions{})
	r.Must(err)
	r.Settle()
}

// Virtual makes a node a virtual one.
func Virtual(node *v1.Node) {
	node.Labels["type"] = "virtual-kubelet"
	node.Spec.ProviderID = ""
}

// UpdateNode changes a node, its status included.
func (r *Rig) UpdateNode(name string, edit func(*v1.Node)) {
	r.T.Helper()
	node, err := r.Client.CoreV1().Nodes().Get(r.T.Context(), name, metav1.GetOptions{})
	r.Must(err)
	edit(node)
	_, err = r.Client.CoreV1().Nodes().Update(r.T.Context(), node, metav1.UpdateOptions{})
	r.Must(err)
	r.Settle()
}

// DeleteNode deletes a node, and leaves its machine running.
func (r *Rig) DeleteNode(name string) {
	r.T.Helper()
	r.Must(r.Client.CoreV1().Nodes().Delete(r.T.Context(), name, metav1.DeleteOptions{}))
	r.Settle()
}

// InstanceID is the ECS instance of a node, or empty if it has none.
func (r *Rig) InstanceID(node string) string {
	found, err := r.Client.CoreV1().Nodes().Get(r.T.Context(), node, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	_, id, _ := strings.Cut(found.Spec.ProviderID, ".")
	return id
}
