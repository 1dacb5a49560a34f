package endpoints

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
)

func (c *Chooser) podBackends(endpoints []endpoint) []model.Backend {
	backends := make([]model.Backend, len(endpoints))
	for i, e := range endpoints {
		backends[i] = model.Backend{Name: e.name, UID: e.uid, IP: e.ip, Port: e.port, Node: e.node, Zone: c.factsOf(e.node).Zone,
			Weight: 1, Draining: e.standing > gated, Gated: e.standing == gated}
	}
	return backends
}

// strandedPods lists the pods that do not count as serving, and whose node may be the only reason for that.
func (c *Chooser) strandedPods(unfit []endpoint) []model.Backend {
	var pods []model.Backend
	for _, e := range unfit {
		facts := c.factsOf(e.node)
		if c.Cluster.Node(e.node) != nil && !facts.Stopped && (facts.NotReady || e.standing == unready) {
			pods = append(pods,
				model.Backend{Name: e.name, UID: e.uid, IP: e.ip, Port: e.port, Node: e.node, NodeReady: !facts.NotReady, Draining: true})
		}
	}
	return pods
}

// factsOf reads each node once for a port. A node that does not exist has the zero value.
func (c *Chooser) factsOf(name string) nodeinfo.Facts {
	facts, known := c.facts[name]
	if known {
		return facts
	}
	if node := c.Cluster.Node(name); node != nil {
		facts = nodeinfo.FactsOf(node)
		c.facts[name] = facts
	}
	return facts
}

// admit turns the ordinary nodes that pass the filters into backends. Those that are leaving drain, unless all are.
func (c *Chooser) admit(nodes []*v1.Node) (ready, stranded []model.Backend) {
	filter := c.Nodes
	var unknown []string
	staying := false
	for _, node := range nodes {
		facts := nodeinfo.FactsOf(node)
		backend := model.Backend{Name: node.Name, Node: node.Name, Zone: facts.Zone, InstanceID: facts.InstanceID, IP: facts.IP}
		switch {
		case facts.Virtual || !filter.Admits(node, facts) || facts.NotReady && facts.InstanceID == "":
		case facts.InstanceID == "":
			unknown = append(unknown, node.Name)
		case facts.NotReady:
			stranded = append(stranded, backend)
		default:
			staying = staying || !facts.Leaving
			backend.Weight = 1
			backend.Draining = facts.Leaving
			ready = append(ready, backend)
		}
	}
	if len(unknown) > 0 {
		c.Problems.Add(problem.Degrades, problem.BackendSkipped, "",
			"these nodes have no provider id that names an ECS instance: %s", lists.Some(unknown))
	}
	for i := range ready {
		ready[i].Draining = ready[i].Draining && staying
	}
	slices.SortFunc(ready, byName)
	slices.SortFunc(stranded, byName)
	return ready, stranded
}

func byName(x, y model.Backend) int { return cmp.Compare(x.Name, y.Name) }

// byNode divides endpoints into those on ordinary nodes, and those on admitted virtual ones.
func (c *Chooser) byNode(endpoints []endpoint) (ordinary map[*v1.Node][]endpoint, virtual []endpoint) {
	ordinary, filter := map[*v1.Node][]endpoint{}, c.Nodes
	nodes := map[string]*v1.Node{}
	var homeless []string
	for _, e := range endpoints {
		node, known := nodes[e.node]
		if !known {
			node = c.Cluster.Node(e.node)
			nodes[e.node] = node
		}
		if node == nil {
			if e.node == "" && c.Mode == LocalMode && e.standing < unready {
				homeless = append(homeless, e.ip)
			}
		} else if facts := nodeinfo.FactsOf(node); !facts.Virtual {
			ordinary[node] = append(ordinary[node], e)
		} else if filter.Admits(node, facts) {
			if facts.Leaving {
				e.standing = max(e.standing, withheld)
			}
			virtual = append(virtual, e)
		}
	}
	if len(homeless) > 0 {
		c.Problems.Add(problem.Degrades, problem.BackendSkipped, "",
			"these endpoints name no node, which the Local policy needs: %s", lists.Some(homeless))
	}
	return ordinary, virtual
}

// localBackends weighs each node by its ready pods. A pod behind a gate does not count, as kube-proxy sends it nothing.
func (c *Chooser) localBackends(serving, unfit []endpoint) (backends, stranded []model.Backend) {
	hosts, virtual := c.byNode(slices.Concat(serving, unfit))
	var nodes []*v1.Node
	count := map[string]map[standing]int{}
	for node, hosted := range hosts {
		nodes, count[node.Name] = append(nodes, node), map[standing]int{}
		for _, e := range hosted {
			count[node.Name][e.standing]++
		}
	}
	admitted, stranded := c.admit(nodes)
	// A node that is leaving drains only if a ready pod is on one that stays.
	stays := func(node model.Backend) bool { return !c.factsOf(node.Name).Leaving && count[node.Name][ready] > 0 }
	staying := slices.ContainsFunc(admitted, stays)
	anyReady := slices.ContainsFunc(admitted, func(node model.Backend) bool { return count[node.Name][ready] > 0 })
	for _, node := range admitted {
		pods := count[node.Name]
		node.Weight = pods[ready]
		node.Draining = node.Weight == 0 || staying && !stays(node)
		node.Ending = node.Draining && pods[ready]+pods[terminating]+pods[withheld] > 0
		node.Starting = node.Weight == 0 && anyReady && pods[gated]+pods[unready] > 0 && !c.factsOf(node.Name).Leaving
		if node.Weight == 0 && pods[unready] > 0 {
			node.NodeReady = true
			stranded = append(stranded, node)
		}
		if !node.Draining || node.Ending || node.Starting {
			backends = append(backends, node)
		}
	}
	unfitVirtual := slices.DeleteFunc(slices.Clone(virtual), func(e endpoint) bool { return e.standing < unready })
	virtual = slices.DeleteFunc(virtual, func(e endpoint) bool { return e.standing >= unready })
	return append(backends, c.podBackends(virtual)...), append(stranded, c.strandedPods(unfitVirtual)...)
}

// Distinct keeps the first of backends that the cloud could not tell apart.
func Distinct(backends []model.Backend) []model.Backend {
	seen := make(map[model.Target]bool, len(backends))
	return slices.DeleteFunc(backends, func(backend model.Backend) bool {
		target := backend.Target(false)
		duplicate := seen[target]
		seen[target] = true
		return duplicate
	})
}
