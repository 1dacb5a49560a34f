package node_test

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// onlyNamed is what a kubelet of 1.29 or later registers when it is given neither --provider-id nor --node-ip.
func onlyNamed(name string) func(*v1.Node) {
	return func(n *v1.Node) {
		n.Name, n.Spec.ProviderID = name, ""
		n.Status.Addresses = []v1.NodeAddress{{Type: v1.NodeHostName, Address: name}}
	}
}

func (h *harness) expectMatched(m machine) {
	h.Helper()
	h.waitRouted(m)
	h.equal("provider ID of "+m.name, h.node(m).Spec.ProviderID, sim.Region+"."+m.ID)
	h.equal("addresses of "+m.name, h.addresses(m), []string{"InternalIP " + m.PrivateIP, "Hostname " + m.name})
}

func (h *harness) expectUnmatched(m machine, texts ...string) {
	h.Helper()
	h.waitEvent(m, "Warning SyncNodeFailed", append(texts, "--provider-id")...)
	h.equal(m.name+" is tainted", nodeinfo.IsUninitialized(h.node(m)), true)
	h.equal("provider ID of "+m.name, h.node(m).Spec.ProviderID, "")
}

func TestNodeWithoutAddressIsMatchedByTheInstanceIDInItsName(t *testing.T) {
	h := newHarness(t)
	var all []machine
	for _, form := range []string{"i-ID", sim.Region + ".i-ID", "worker-i-ID.example.com", "izIDz"} {
		instance := h.cloud.AddInstance(sim.Instance{Name: "renamed"})
		name := strings.Replace(form, "ID", strings.TrimPrefix(instance.ID, "i-"), 1)
		all = append(all, h.register(instance, onlyNamed(name)))
	}
	h.start()
	for _, m := range all {
		h.expectMatched(m)
	}
	wholeVPC := func(call sim.Call) bool { return call.Params["InstanceIds"] == "" }
	h.equal("lists of the whole VPC", h.cloud.Count(sim.Match{Action: "DescribeInstances", Where: wholeVPC}), 0)
}

func TestNodeWithoutAddressIsMatchedByAUniqueHostName(t *testing.T) {
	h := newHarness(t)
	for range 120 {
		h.cloud.AddInstance(sim.Instance{})
	}
	elsewhere := h.cloud.AddVSwitch(sim.VSwitch{VPCID: h.cloud.AddVPC(sim.VPC{}).ID, CIDR: "192.168.0.0/24"}).ID
	h.cloud.AddInstance(sim.Instance{Name: "worker-1", VSwitchID: elsewhere})
	first := h.joinAs(sim.Instance{Name: "Worker-1"}, onlyNamed("worker-1"))
	// This name only looks as if it held an instance ID.
	second := h.joinAs(sim.Instance{Name: "web-i-production"}, onlyNamed("web-i-production"))
	h.start()
	h.expectMatched(first)
	h.expectMatched(second)
}

func TestNameThatProvesNothingMatchesNoInstance(t *testing.T) {
	h := newHarness(t)
	other := h.cloud.AddInstance(sim.Instance{Name: "twin"})
	twin := h.joinAs(sim.Instance{Name: "twin"}, onlyNamed("twin"))
	unknown := h.join(onlyNamed("unknown"))

	elsewhere := h.cloud.AddVSwitch(sim.VSwitch{VPCID: h.cloud.AddVPC(sim.VPC{}).ID, CIDR: "192.168.0.0/24"}).ID
	foreign := h.join(onlyNamed(h.cloud.AddInstance(sim.Instance{VSwitchID: elsewhere}).ID))

	// A machine from a custom image can keep the host name of the one that the image was taken from.
	original := h.join(established)
	clone := h.join(onlyNamed("iz" + strings.TrimPrefix(original.ID, "i-") + "z"))

	contradicted := h.joinAs(sim.Instance{Name: "contradicted"}, onlyNamed("contradicted"), nodeIP("10.9.9.9"))
	h.start()
	h.expectUnmatched(twin, "several instances", other.ID, twin.ID)
	h.expectUnmatched(unknown, "no instance in the VPC")
	h.expectUnmatched(foreign, "no instance in the VPC")
	h.expectUnmatched(clone, original.ID, "node "+original.name)
	h.waitEvent(contradicted, "Warning SyncNodeFailed", "has the address [10.9.9.9]")
	h.waitGauge("ccm_nodes_uninitialized", 5)
}

func TestConfiguredClusterTagNarrowsTheMatchByName(t *testing.T) {
	h := newHarness(t)
	h.instances.ClusterTag = "team"
	untagged := h.cloud.AddInstance(sim.Instance{Name: "worker"})
	byID := h.register(untagged, onlyNamed(untagged.ID))
	tagged := h.joinAs(sim.Instance{Name: "worker", Tags: map[string]string{"team": "any"}}, onlyNamed("worker"))
	h.start()
	h.expectMatched(tagged)
	h.expectUnmatched(byID, `the tag "team"`)
}
