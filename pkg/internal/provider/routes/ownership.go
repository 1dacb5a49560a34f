package routes

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

// markerPrefix, followed by the cluster ID, is the description of the routes that we create.
const markerPrefix = "alicloud-ccm.io/cluster="

// Marker is the description of a cluster's routes.
func Marker(clusterID string) string { return markerPrefix + clusterID }

// MarkedFor returns the ID of the cluster whose marker a route has.
func MarkedFor(route vpc.Route) (clusterID string, marked bool) {
	return strings.CutPrefix(route.Description, markerPrefix)
}

// owner is how this cluster's routes are told from others.
type owner struct {
	marker string // empty if the cluster has no ID of its own
	ranges []netip.Prefix
}

func newOwner(clusterID string, ranges []netip.Prefix) owner {
	if clusterID == "" {
		return owner{ranges: ranges}
	}
	return owner{marker: Marker(clusterID), ranges: ranges}
}

func (o owner) marked(route vpc.Route) bool { return o.marker != "" && route.Description == o.marker }

func (o owner) markedByOther(route vpc.Route) bool {
	return strings.HasPrefix(route.Description, markerPrefix) && !o.marked(route)
}

func (o owner) covers(p netip.Prefix) bool {
	return slices.ContainsFunc(o.ranges, func(outer netip.Prefix) bool { return outer.Bits() <= p.Bits() && outer.Contains(p.Addr()) })
}

// routesFamilyOf is always true of IPv4. IPv6 needs an IPv6 cluster range,
// because most dual-stack clusters carry that family by other means.
func (o owner) routesFamilyOf(p netip.Prefix) bool {
	return p.Addr().Is4() || slices.ContainsFunc(o.ranges, func(outer netip.Prefix) bool { return outer.Addr().Is6() })
}

// routable reports whether routes are created for a node. Those that it has stay in any case.
func routable(node *v1.Node) bool {
	_, managed := nodeinfo.ManagedInstance(node)
	return managed && node.DeletionTimestamp == nil && nodeinfo.Condition(node, v1.NodeReady) != v1.ConditionUnknown
}

// claims says who uses which range at one moment. It decides, without I/O, which routes may be deleted.
type claims struct {
	owner
	byRange   map[netip.Prefix][]*v1.Node
	lengths   []int           // of the ranges
	unmanaged map[string]bool // instances of the nodes that are left alone
	departed  map[link]departure
}

func newClaims(o owner, nodes []*v1.Node, departed map[link]departure) claims {
	c := claims{owner: o, byRange: make(map[netip.Prefix][]*v1.Node, len(nodes)), unmanaged: map[string]bool{}, departed: departed}
	for _, node := range nodes {
		if _, managed := nodeinfo.ManagedInstance(node); !managed {
			if id, err := nodeinfo.ParseProviderID(node.Spec.ProviderID); err == nil {
				c.unmanaged[id.InstanceID] = true
			}
		}
		for _, podRange := range nodeinfo.PodCIDRs(node) {
			c.byRange[podRange] = append(c.byRange[podRange], node)
			if !slices.Contains(c.lengths, podRange.Bits()) {
				c.lengths = append(c.lengths, podRange.Bits())
			}
		}
	}
	return c
}

// around returns the nodes whose range holds p and more.
func (c claims) around(p netip.Prefix) []*v1.Node {
	var nodes []*v1.Node
	for _, length := range c.lengths {
		if length < p.Bits() {
			nodes = append(nodes, c.byRange[netip.PrefixFrom(p.Addr(), length).Masked()]...)
		}
	}
	return nodes
}

// protection says why a route must stay even though a node wants its
// destination. It is nil for a conflict, which is replaced.
func (c claims) protection(route vpc.Route) error {
	var why string
	holder := c.holder(route)
	switch {
	case route.InstanceID == "":
		why = "does not lead to one ECS instance"
	case c.markedByOther(route):
		why = "belongs to cluster " + strings.TrimPrefix(route.Description, markerPrefix)
	case c.unmanaged[route.InstanceID]:
		why = "leads to an excluded node"
	case holder != nil:
		why = "belongs to node " + holder.Name + ", which has the same pod range"
	case !c.covers(route.Destination) && !c.marked(route) && !c.departed[linkOf(route)].managed:
		why = "lies outside --cluster-cidr"
	default:
		return nil
	}
	return fmt.Errorf("the range already has a route to %s, which is left alone because it %s", route.NextHops, why)
}

// holder returns the node that a route serves, or may serve for all we know.
func (c claims) holder(route vpc.Route) *v1.Node {
	for _, node := range c.byRange[route.Destination] {
		if id, managed := nodeinfo.ManagedInstance(node); !managed || id.InstanceID == route.InstanceID {
			return node
		}
	}
	return nil
}

// verdict is what becomes of a route that no node asks for.
type verdict int

const (
	keep verdict = iota
	stale
	staleIfInstanceGone
)

// judge decides on a route. A table that is not wanted is only cleared of what is known to be ours.
func (c claims) judge(route vpc.Route, wantedTable bool) verdict {
	left, known := c.departed[linkOf(route)]
	switch {
	case route.InstanceID == "", c.markedByOther(route), c.unmanaged[route.InstanceID], known && !left.managed, c.holder(route) != nil:
		return keep
	case wantedTable && slices.ContainsFunc(c.byRange[route.Destination], routable):
		return keep // It is replaced when that node's route is created.
	case known, c.marked(route) && c.covers(route.Destination):
		return stale
	case c.marked(route):
		// Outside our ranges, the marker could be that of a cluster made from a copy of our config.
		return staleIfInstanceGone
	case wantedTable && c.covers(route.Destination) && len(c.around(route.Destination)) == 0:
		return staleIfInstanceGone
	}
	return keep
}

func linkOf(route vpc.Route) link { return link{route.Destination, route.InstanceID} }
