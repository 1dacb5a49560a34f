package routes

import (
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

// KeepsCondition reports whether a node's NetworkUnavailable must stay as it is, now that the writes of a pass have ended.
// The stock controller would turn it True after any failure, and no new pod could then run on a node that still works.
func (r *Routes) KeepsCondition(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.work
	return w.failed[name] && (w.interrupted || !r.cutOff(w.nodes[name]))
}

// noteFailure records that a node of the pass lacks a route, or that a stop has left that unknown.
func (r *Routes) noteFailure(w *work, node *v1.Node, interrupted bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.failed[node.Name] = true
	w.interrupted = w.interrupted || interrupted
}

// cutOff reports whether it is certain that no table leads to a node's pods.
// A route that is pending, or whose creation has an unknown outcome, leaves that open.
func (r *Routes) cutOff(node *v1.Node) bool {
	id, _ := nodeinfo.ManagedInstance(node)
	ranges := nodeinfo.PodCIDRs(node)
	// IPv6 routes can be turned on long after a node has begun to work, so IPv4 decides.
	ipv4 := slices.IndexFunc(ranges, func(p netip.Prefix) bool { return p.Addr().Is4() })
	destination := ranges[max(ipv4, 0)]
	return !slices.ContainsFunc(r.tables.all, func(t *table) bool {
		unread := t.wanted && t.routes == nil
		return unread || t.routes[destination].InstanceID == id.InstanceID
	})
}
