package endpoints

import (
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// liveness tells whether a member's pod or node could still serve, whatever the Service's settings.
// It is asked only about members that are not wanted, so it looks no earlier.
func (c *Chooser) liveness() func(model.Target) bool {
	pods := sync.OnceValue(func() map[string]bool {
		live := map[string]bool{}
		for _, slice := range c.Slices {
			for _, e := range slice.Endpoints {
				for _, address := range e.Addresses {
					live[address] = live[address] || c.mayServe(e)
				}
			}
		}
		return live
	})
	usable := func(node *v1.Node) bool {
		facts := nodeinfo.FactsOf(node)
		return facts.Usable && !facts.Virtual
	}
	return func(target model.Target) bool {
		isPod := target.Type != model.InstanceMember && pods()[target.IP]
		return isPod || target.Type != model.InterfaceMember && slices.ContainsFunc(c.Cluster.NodesAt(target.ID), usable)
	}
}

// mayServe reports whether an endpoint serves, or counts as not serving only because its node is not ready.
func (c *Chooser) mayServe(e discoveryv1.Endpoint) bool {
	if c.standing(e, c.podOf(e)) < unready {
		return true
	}
	if e.NodeName == nil {
		return false
	}
	node := c.Cluster.Node(*e.NodeName)
	return node != nil && nodeinfo.FactsOf(node).NotReady && !nodeinfo.FactsOf(node).Stopped
}

// freed tells whether a member is a node, on a node port that the Service no longer has.
func (c *Chooser) freed() func(model.Target) bool {
	return func(target model.Target) bool {
		kept := slices.ContainsFunc(c.Service.Spec.Ports, func(port v1.ServicePort) bool { return port.NodePort == target.Port })
		if kept || target.Type != model.AddressMember {
			return !kept && target.Type == model.InstanceMember
		}
		return len(c.Cluster.NodesAt(target.ID)) > 0 && !c.hasEndpointAt(target.IP)
	}
}

func (c *Chooser) hasEndpointAt(address string) bool {
	return slices.ContainsFunc(c.Slices, func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return slices.Contains(e.Addresses, address) })
	})
}
