// Package nodeinfo answers questions about a Node from the object alone.
package nodeinfo

import (
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	cloudproviderapi "k8s.io/cloud-provider/api"
)

const (
	labelExclude       = "service.alibabacloud.com/exclude-node"
	labelExcludeLegacy = "service.beta.kubernetes.io/exclude-node"
	labelLingjun       = "alibabacloud.com/lingjun-worker"
	labelTianwen       = "alibabacloud.com/lingjun-tianwen-environment"
	labelNodeType      = "alibabacloud.com/node-type"

	// These two are used both as labels and as taints.
	keyVirtualProvider = "virtual-kubelet.io/provider"
	keyVNode           = "k8s.aliyun.com/vnode"

	hybridScheme = "ack-hybrid://"
)

// IsVirtual reports whether a virtual kubelet serves the node. No single sign
// is present on every kind of virtual node, so any one of them counts.
func IsVirtual(node *v1.Node) bool {
	return node.Labels["type"] == "virtual-kubelet" ||
		node.Labels[keyVNode] == "true" ||
		node.Labels[labelNodeType] == "reserved" ||
		hasLabel(node, keyVirtualProvider) ||
		HasTaint(node, keyVirtualProvider, keyVNode)
}

// IsExcluded reports whether the node carries an exclude-node label, with any value.
func IsExcluded(node *v1.Node) bool {
	return hasLabel(node, labelExclude) || hasLabel(node, labelExcludeLegacy)
}

// IsHybrid reports whether the node is a machine outside the cloud.
func IsHybrid(node *v1.Node) bool {
	return strings.HasPrefix(node.Spec.ProviderID, hybridScheme)
}

// IsLingjun reports whether the node is a Lingjun machine, which ECS does not know.
func IsLingjun(node *v1.Node) bool {
	return node.Labels[labelLingjun] == "true" && !strings.Contains(node.Spec.ProviderID, ".")
}

// IsTianwen reports whether the node is a Lingjun machine that another system initialises.
func IsTianwen(node *v1.Node) bool {
	return IsLingjun(node) && hasLabel(node, labelTianwen)
}

// ManagedInstance returns the ECS instance of a node that the controller may
// refresh, route and delete. It returns false for every other node.
func ManagedInstance(node *v1.Node) (ProviderID, bool) {
	if IsVirtual(node) || IsExcluded(node) {
		return ProviderID{}, false
	}
	id, err := ParseProviderID(node.Spec.ProviderID)
	return id, err == nil
}

// IsUninitialized reports whether the node still waits for its cloud provider.
func IsUninitialized(node *v1.Node) bool {
	return HasTaint(node, cloudproviderapi.TaintExternalCloudProvider)
}

// HasTaint reports whether the node has a taint with one of the keys.
func HasTaint(node *v1.Node, keys ...string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return slices.Contains(keys, t.Key) })
}

// Condition returns the status of a condition, or "" if the node lacks it.
// Of several entries, the one with the latest heartbeat counts.
func Condition(node *v1.Node, kind v1.NodeConditionType) v1.ConditionStatus {
	var latest *v1.NodeCondition
	for i := range node.Status.Conditions {
		c := &node.Status.Conditions[i]
		if c.Type == kind && (latest == nil || c.LastHeartbeatTime.After(latest.LastHeartbeatTime.Time)) {
			latest = c
		}
	}
	if latest == nil {
		return ""
	}
	return latest.Status
}

// PodCIDRs returns the node's pod ranges in canonical form.
func PodCIDRs(node *v1.Node) []netip.Prefix {
	texts := node.Spec.PodCIDRs
	if len(texts) == 0 && node.Spec.PodCIDR != "" {
		texts = []string{node.Spec.PodCIDR}
	}
	var ranges []netip.Prefix
	for _, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			ranges = append(ranges, prefix.Masked())
		}
	}
	return ranges
}

func hasLabel(node *v1.Node, key string) bool {
	_, ok := node.Labels[key]
	return ok
}
