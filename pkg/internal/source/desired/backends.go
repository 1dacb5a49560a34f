package desired

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

type backendBuilder struct {
	*builder
	ipv4, ipv6 bool
	facts      map[string]NodeFacts
	// nodes lists the admitted nodes as backends without port and weight: those that are ready, and the others.
	nodes             func() (ready, doubtful []lb.Backend)
	slicesDecidePorts func() bool
}

func newBackendBuilder(b *builder) *backendBuilder {
	bb := &backendBuilder{builder: b, ipv4: true, facts: map[string]NodeFacts{}}
	bb.nodes = sync.OnceValues(func() (ready, doubtful []lb.Backend) { return bb.admit(b.cluster.Nodes()) })
	bb.slicesDecidePorts = sync.OnceValue(bb.followSlicePorts)
	bb.chooseFamilies()
	for _, key := range []setting.Key{annotation.BackendLabel, annotation.RemoveUnscheduled} {
		if b.Mode == PodMode && b.Values.Has(key) {
			b.report(problem.Warns, problem.NoEffect, key, "does nothing while pods are the backends")
		}
	}
	if b.Mode == LocalMode && b.Values.Has(annotation.DefaultWeight) {
		b.report(problem.Warns, problem.NoEffect, annotation.DefaultWeight, "does nothing under the Local policy, where a node weighs as much as it has pods")
	}
	return bb
}

func (b *backendBuilder) chooseFamilies() {
	asked := b.Values[annotation.BackendIPVersion]
	instanceHasIPv6 := cmp.Or(b.Instance[setting.IPVersion], b.Defaults[setting.IPVersion], "ipv4") != "ipv4"
	switch {
	case asked == "" && b.Mode == PodMode && instanceHasIPv6 && slices.Equal(b.service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol}):
		if !b.held("spec.ipFamilies", "IPv6", "is not used to choose the backends' addresses") {
			b.ipv4, b.ipv6 = false, true
		}
	case asked == "" || asked == "ipv4":
	case !b.policy.IPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion, "needs the feature gate IPv6DualStack; IPv4 is used")
	case !instanceHasIPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion, "needs an instance with IPv6 (%s); IPv4 is used", setting.IPVersion)
	default:
		b.ipv4, b.ipv6 = asked == "DualStack", true
	}
}

// fill gives a group the backends of a port, and the port that they are reached on.
func (b *backendBuilder) fill(group *lb.WantedGroup, port v1.ServicePort) {
	var backends, doubtful []lb.Backend
	var serving, unfit []endpoint
	if b.Mode != ClusterMode || b.cluster.HasVirtualNodes() {
		serving, unfit = b.endpoints(port)
	}
	group.BackendPort = port.NodePort
	switch b.Mode {
	case PodMode:
		backends, doubtful, group.BackendPort = b.podBackends(serving), b.doubtfulPods(unfit), port.TargetPort.IntVal
		if len(backends) > 0 {
			group.BackendPort = backends[0].Port
		}
	case ClusterMode:
		ready, notReady := b.nodes()
		_, virtual := b.byNode(serving)
		_, unfitVirtual := b.byNode(unfit)
		backends, doubtful = slices.Concat(ready, b.podBackends(virtual)), slices.Concat(notReady, b.doubtfulPods(unfitVirtual))
	case LocalMode:
		backends, doubtful = b.localBackends(serving, unfit)
		group.FollowsPods = true
	}
	for _, list := range [][]lb.Backend{backends, doubtful} {
		for i := range list {
			backend := &list[i]
			backend.Description = group.Name
			if backend.InstanceID != "" {
				backend.Port = port.NodePort
			} else if group.AnyPort {
				backend.Port = 0
			}
		}
	}
	group.Backends, group.Doubtful = distinct(backends), distinct(doubtful)
	b.weigh(group)
	if !slices.ContainsFunc(backends, func(backend lb.Backend) bool { return !backend.Draining }) {
		why := "no pod is ready"
		if b.Mode == ClusterMode || b.Mode == LocalMode && len(serving) > 0 {
			why = "no node is ready and passes the filters"
		}
		if slices.ContainsFunc(doubtful, func(backend lb.Backend) bool { return !backend.NodeReady }) {
			why += "; those on nodes that are not ready stay meanwhile"
		}
		b.Problems.Add(problem.Degrades, problem.NoBackends, "", "port %d has no backends, as %s", port.Port, why)
	}
}

func (b *backendBuilder) podBackends(endpoints []endpoint) []lb.Backend {
	backends := make([]lb.Backend, len(endpoints))
	for i, e := range endpoints {
		backends[i] = lb.Backend{Name: e.name, UID: e.uid, IP: e.ip, Port: e.port, Node: e.node, Zone: b.factsOf(e.node).Zone, Weight: 1, Draining: e.standing > gated}
	}
	return backends
}

// doubtfulPods lists the pods that do not count as serving, and whose node may be the only reason for that.
func (b *backendBuilder) doubtfulPods(unfit []endpoint) []lb.Backend {
	var pods []lb.Backend
	for _, e := range unfit {
		facts := b.factsOf(e.node)
		if b.cluster.Node(e.node) != nil && !facts.Stopped && (facts.NotReady || e.standing == unready) {
			pods = append(pods, lb.Backend{Name: e.name, UID: e.uid, IP: e.ip, Port: e.port, Node: e.node, NodeReady: !facts.NotReady, Draining: true})
		}
	}
	return pods
}

// factsOf reads each node once. A node that does not exist has the zero value.
func (b *backendBuilder) factsOf(name string) NodeFacts {
	facts, known := b.facts[name]
	if node := b.cluster.Node(name); !known && node != nil {
		facts = FactsOf(node)
		b.facts[name] = facts
	}
	return facts
}

// admit turns the ordinary nodes that pass the filters into backends. Those that are leaving drain, unless all are.
func (b *backendBuilder) admit(nodes []*v1.Node) (ready, doubtful []lb.Backend) {
	filter := b.NodeFilter()
	var unknown []string
	staying := false
	for _, node := range nodes {
		facts := FactsOf(node)
		backend := lb.Backend{Name: node.Name, Node: node.Name, Zone: facts.Zone, InstanceID: facts.InstanceID, IP: facts.IP}
		switch {
		case facts.Virtual || !filter.Admits(node, facts) || facts.NotReady && facts.InstanceID == "":
		case facts.InstanceID == "":
			unknown = append(unknown, node.Name)
		case facts.NotReady:
			doubtful = append(doubtful, backend)
		default:
			staying = staying || !facts.Leaving
			backend.Weight, backend.Draining = 1, facts.Leaving
			ready = append(ready, backend)
		}
	}
	if len(unknown) > 0 {
		b.Problems.Add(problem.Degrades, problem.BackendSkipped, "", "these nodes have no provider id that names an ECS instance: %s", lb.Some(unknown))
	}
	for i := range ready {
		ready[i].Draining = ready[i].Draining && staying
	}
	slices.SortFunc(ready, byName)
	slices.SortFunc(doubtful, byName)
	return ready, doubtful
}

func byName(x, y lb.Backend) int { return cmp.Compare(x.Name, y.Name) }

// byNode divides endpoints into those on ordinary nodes, and those on admitted virtual ones.
func (b *backendBuilder) byNode(endpoints []endpoint) (ordinary map[*v1.Node][]endpoint, virtual []endpoint) {
	ordinary, filter := map[*v1.Node][]endpoint{}, b.NodeFilter()
	nodes := map[string]*v1.Node{}
	var homeless []string
	for _, e := range endpoints {
		node, known := nodes[e.node]
		if !known {
			node = b.cluster.Node(e.node)
			nodes[e.node] = node
		}
		if node == nil {
			if e.node == "" && b.Mode == LocalMode && e.standing < unready {
				homeless = append(homeless, e.ip)
			}
		} else if facts := FactsOf(node); !facts.Virtual {
			ordinary[node] = append(ordinary[node], e)
		} else if filter.Admits(node, facts) {
			if facts.Leaving {
				e.standing = max(e.standing, withheld)
			}
			virtual = append(virtual, e)
		}
	}
	if len(homeless) > 0 {
		b.Problems.Add(problem.Degrades, problem.BackendSkipped, "", "these endpoints name no node, which the Local policy needs: %s", lb.Some(homeless))
	}
	return ordinary, virtual
}

// localBackends weighs each node by its ready pods. A pod behind a gate does not count, as kube-proxy sends it nothing.
func (b *backendBuilder) localBackends(serving, unfit []endpoint) (backends, doubtful []lb.Backend) {
	hosts, virtual := b.byNode(slices.Concat(serving, unfit))
	var nodes []*v1.Node
	count := map[string]map[standing]int{}
	for node, hosted := range hosts {
		nodes, count[node.Name] = append(nodes, node), map[standing]int{}
		for _, e := range hosted {
			count[node.Name][e.standing]++
		}
	}
	admitted, doubtful := b.admit(nodes)
	// A node that is leaving drains only if a ready pod is on one that stays.
	stays := func(node lb.Backend) bool { return !b.factsOf(node.Name).Leaving && count[node.Name][ready] > 0 }
	staying := slices.ContainsFunc(admitted, stays)
	anyReady := slices.ContainsFunc(admitted, func(node lb.Backend) bool { return count[node.Name][ready] > 0 })
	for _, node := range admitted {
		pods := count[node.Name]
		node.Weight = pods[ready]
		node.Draining = node.Weight == 0 || staying && !stays(node)
		node.Ending = node.Draining && pods[ready]+pods[terminating]+pods[withheld] > 0
		node.Starting = node.Weight == 0 && anyReady && pods[gated]+pods[unready] > 0 && !b.factsOf(node.Name).Leaving
		if node.Weight == 0 && pods[unready] > 0 {
			node.NodeReady = true
			doubtful = append(doubtful, node)
		}
		if !node.Draining || node.Ending || node.Starting {
			backends = append(backends, node)
		}
	}
	unfitVirtual := slices.DeleteFunc(slices.Clone(virtual), func(e endpoint) bool { return e.standing < unready })
	virtual = slices.DeleteFunc(virtual, func(e endpoint) bool { return e.standing >= unready })
	return append(backends, b.podBackends(virtual)...), append(doubtful, b.doubtfulPods(unfitVirtual)...)
}

// weigh turns the backends' counts of pods into weights from 0 to 100.
func (b *backendBuilder) weigh(group *lb.WantedGroup) {
	backends := group.Backends
	total, most := 0, 0
	for _, backend := range backends {
		if !backend.Draining {
			total, most = total+backend.Weight, max(most, backend.Weight)
		}
	}
	share, shared := b.Values.Int(annotation.Weight)
	each, set := b.Values.Int(annotation.DefaultWeight)
	sum := 0
	for i := range backends {
		switch backend := &backends[i]; {
		case backend.Draining || shared && share == 0:
			backend.Weight = 0
		case shared:
			backend.Weight = max(1, share*backend.Weight/total)
		case b.Mode != LocalMode && set:
			backend.Weight = each
		case b.Mode != LocalMode:
			backend.Weight = 100
		case most > 100:
			backend.Weight = max(1, 100*backend.Weight/most)
		}
		sum += backends[i].Weight
	}
	for i := range group.Doubtful {
		group.Doubtful[i].Weight = 100
		if set {
			group.Doubtful[i].Weight = each
		}
	}
	switch {
	case shared && share == 0:
		group.ZeroLeaves = group.SharedID != "" && !b.held(b.parsed.Field(annotation.Weight), "0", "leaves the backends in the group, where a scheduler that ignores weights still sends them traffic")
	case shared:
		group.WeighedBy = b.parsed.Field(annotation.Weight)
	case b.Mode == LocalMode:
		group.WeighedBy = "spec.externalTrafficPolicy"
	case set:
		group.WeighedBy = b.parsed.Field(annotation.DefaultWeight)
	}
	if shared && total > 0 && (sum > share || 4*sum < 3*share) {
		b.Problems.Add(problem.Degrades, problem.WeightNotMet, b.parsed.Field(annotation.Weight),
			"cannot be met, as each backend gets a whole weight of at least 1; raise the weights of all who share the group, or use fewer backends")
	}
}

// distinct keeps the first of backends that the cloud could not tell apart.
func distinct(backends []lb.Backend) []lb.Backend {
	seen := make(map[lb.Target]bool, len(backends))
	return slices.DeleteFunc(backends, func(backend lb.Backend) bool {
		target := backend.Target(false)
		duplicate := seen[target]
		seen[target] = true
		return duplicate
	})
}

// liveness tells whether a member's pod or node could still serve, whatever the Service's settings.
// It is asked only about members that are not wanted, so it looks no earlier.
func (b *backendBuilder) liveness() func(lb.Target) bool {
	pods := sync.OnceValue(func() map[string]bool {
		live := map[string]bool{}
		for _, slice := range b.slices {
			for _, e := range slice.Endpoints {
				for _, address := range e.Addresses {
					live[address] = live[address] || b.mayServe(e)
				}
			}
		}
		return live
	})
	usable := func(node *v1.Node) bool {
		facts := FactsOf(node)
		return facts.Usable && !facts.Virtual
	}
	return func(target lb.Target) bool {
		return target.Type != lb.InstanceMember && pods()[target.IP] || target.Type != lb.InterfaceMember && slices.ContainsFunc(b.cluster.NodesAt(target.ID), usable)
	}
}

// mayServe reports whether an endpoint serves, or counts as not serving only because its node is not ready.
func (b *backendBuilder) mayServe(e discoveryv1.Endpoint) bool {
	if b.standing(e, b.podOf(e)) < unready {
		return true
	}
	if e.NodeName == nil {
		return false
	}
	node := b.cluster.Node(*e.NodeName)
	return node != nil && FactsOf(node).NotReady && !FactsOf(node).Stopped
}

// freed tells whether a member is a node, on a node port that the Service no longer has.
func (b *backendBuilder) freed() func(lb.Target) bool {
	return func(target lb.Target) bool {
		kept := slices.ContainsFunc(b.service.Spec.Ports, func(port v1.ServicePort) bool { return port.NodePort == target.Port })
		return !kept && (target.Type == lb.InstanceMember || target.Type == lb.AddressMember && len(b.cluster.NodesAt(target.ID)) > 0 && !b.hasEndpointAt(target.IP))
	}
}

func (b *backendBuilder) hasEndpointAt(address string) bool {
	return slices.ContainsFunc(b.slices, func(slice *discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return slices.Contains(e.Addresses, address) })
	})
}
