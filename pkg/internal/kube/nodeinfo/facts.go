package nodeinfo

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

// The marks that keep a node out of load balancers.
const (
	masterLabel       = "node-role.kubernetes.io/master"
	oldExclusionLabel = "alpha.service-controller.kubernetes.io/exclude-balancer"
	autoscalerTaint   = "ToBeDeletedByClusterAutoscaler"
	karpenterTaint    = "karpenter.sh/disrupted"
	oldKarpenterTaint = "karpenter.sh/disruption"
)

// Facts is all that backend selection reads of a node, but for the labels that a Service names.
// While they stay the same, a change of the node concerns no balancer.
type Facts struct {
	// InstanceID is empty if the provider id cannot be read. IP is the first internal IPv4 address.
	InstanceID, IP string
	Virtual        bool
	// Usable says that the node can be a backend, or for a virtual node that its pods can.
	Usable bool
	// NotReady nodes are not made backends, but may still serve unless they are Stopped.
	NotReady, Stopped bool
	Zone              string
	// Leaving nodes are about to be removed by an autoscaler.
	Leaving, Cordoned bool
}

// FactsOf reads a node.
func FactsOf(node *v1.Node) Facts {
	facts := Facts{
		Virtual:  IsVirtual(node),
		Usable:   !hasLabel(node, masterLabel),
		Zone:     node.Labels[v1.LabelTopologyZone],
		Cordoned: node.Spec.Unschedulable,
		Leaving:  HasTaint(node, autoscalerTaint, karpenterTaint, oldKarpenterTaint),
	}
	facts.NotReady = len(node.Status.Conditions) == 0 || slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status != v1.ConditionTrue
	})
	// An instance that is known to be stopped is no longer in doubt.
	facts.Stopped = facts.NotReady && HasTaint(node, cloudproviderapi.TaintNodeShutdown, v1.TaintNodeOutOfService)
	if facts.Virtual {
		return facts
	}
	if id, err := ParseProviderID(node.Spec.ProviderID); err == nil {
		facts.InstanceID = id.InstanceID
	}
	for _, address := range node.Status.Addresses {
		addr, err := netip.ParseAddr(address.Address)
		if err == nil && addr.Is4() && address.Type == v1.NodeInternalIP {
			facts.IP = address.Address
			break
		}
	}
	joining := node.Spec.ProviderID == "" && IsUninitialized(node)
	excluded := IsExcluded(node) || hasLabel(node, v1.LabelNodeExcludeBalancers) || hasLabel(node, oldExclusionLabel)
	facts.Usable = facts.Usable && !facts.Stopped && !joining && !excluded && !IsHybrid(node)
	return facts
}

// Filter is what a Service adds to the choice of nodes.
type Filter struct {
	Labels       map[string]string
	SkipCordoned bool
}

// Admits reports whether a node, or the pods on a virtual one, may be backends of the Service.
func (f Filter) Admits(node *v1.Node, facts Facts) bool {
	for key, value := range f.Labels {
		if found, ok := node.Labels[key]; !ok || found != value {
			return false
		}
	}
	return facts.Usable && (!facts.Cordoned || !f.SkipCordoned)
}
