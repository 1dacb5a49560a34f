package desired

import (
	"cmp"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

type backendBuilder struct {
	*builder
	ipv4, ipv6 bool
	// nodes lists the admitted nodes as backends without port and weight.
	nodes func() []lb.Backend
}

func newBackendBuilder(b *builder) *backendBuilder {
	bb := &backendBuilder{builder: b, ipv4: true}
	bb.nodes = sync.OnceValue(func() []lb.Backend { return bb.admit(b.cluster.Nodes()) })
	bb.chooseFamilies()
	for _, key := range []annotation.Key{annotation.BackendLabel, annotation.RemoveUnscheduled} {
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
	instanceHasIPv6 := cmp.Or(b.Instance[annotation.IPVersion], b.Defaults[annotation.IPVersion], "ipv4") != "ipv4"
	switch {
	case asked == "" && b.Mode == PodMode && instanceHasIPv6 && slices.Equal(b.service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol}):
		if !b.held("spec.ipFamilies", "IPv6", "is not used to choose the backends' addresses") {
			b.ipv4, b.ipv6 = false, true
		}
	case asked == "" || asked == "ipv4":
	case !b.policy.IPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion, "needs the feature gate IPv6DualStack; IPv4 is used")
	case !instanceHasIPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion, "needs an instance with IPv6 (%s); IPv4 is used", annotation.IPVersion)
	default:
		b.ipv4, b.ipv6 = asked == "DualStack", true
	}
}

// of returns the backends of a port, and the port that they are reached on.
func (b *backendBuilder) of(port v1.ServicePort, description string, anyPort bool) ([]lb.Backend, int32) {
	var backends []lb.Backend
	backendPort := port.NodePort
	switch b.Mode {
	case PodMode:
		backends, backendPort = podBackends(b.endpoints(port)), port.TargetPort.IntVal
		if len(backends) > 0 {
			backendPort = backends[0].Port
		}
	case ClusterMode:
		if backends = slices.Clone(b.nodes()); b.cluster.HasVirtualNodes() {
			_, virtual := b.byNode(b.endpoints(port))
			backends = append(backends, podBackends(virtual)...)
		}
	case LocalMode:
		backends = b.localBackends(b.endpoints(port))
	}
	for i := range backends {
		backend := &backends[i]
		if backend.Description = description; backend.InstanceID != "" {
			backend.Port = port.NodePort
		} else if anyPort {
			backend.Port = 0
		}
	}
	backends = distinct(backends)
	b.weigh(backends)
	if !slices.ContainsFunc(backends, func(backend lb.Backend) bool { return !backend.Draining }) {
		why := "no pod is ready"
		if b.Mode == ClusterMode || b.Mode == LocalMode && len(b.endpoints(port)) > 0 {
			why = "no node is ready and passes the filters"
		}
		b.Problems.Add(problem.Degrades, problem.NoBackends, "", "port %d has no backends, as %s", port.Port, why)
	}
	return backends, backendPort
}

func podBackends(endpoints []endpoint) []lb.Backend {
	backends := make([]lb.Backend, len(endpoints))
	for i, e := range endpoints {
		backends[i] = lb.Backend{Name: e.name, UID: e.uid, IP: e.ip, Port: e.port, Weight: 1, Draining: e.standing > gated}
	}
	return backends
}

// admit turns the ordinary nodes that pass the filters into backends. Those that are leaving drain, unless all are.
func (b *backendBuilder) admit(nodes []*v1.Node) []lb.Backend {
	filter := b.NodeFilter()
	var backends []lb.Backend
	var unknown []string
	staying := false
	for _, node := range nodes {
		switch facts := FactsOf(node); {
		case facts.Virtual || !filter.Admits(node, facts):
		case facts.InstanceID == "":
			unknown = append(unknown, node.Name)
		default:
			staying = staying || !facts.Leaving
			backends = append(backends, lb.Backend{Name: node.Name, InstanceID: facts.InstanceID, IP: facts.IP, Weight: 1, Draining: facts.Leaving})
		}
	}
	if len(unknown) > 0 {
		b.Problems.Add(problem.Degrades, problem.BackendSkipped, "", "these nodes have no provider id that names an ECS instance: %s", lb.Some(unknown))
	}
	for i := range backends {
		backends[i].Draining = backends[i].Draining && staying
	}
	slices.SortFunc(backends, func(x, y lb.Backend) int { return cmp.Compare(x.Name, y.Name) })
	return backends
}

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
			if e.node == "" && b.Mode == LocalMode {
				homeless = append(homeless, e.ip)
			}
		} else if facts := FactsOf(node); !facts.Virtual {
			ordinary[node] = append(ordinary[node], e)
		} else if filter.Admits(node, facts) {
			if facts.Leaving {
				e.standing = withheld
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
func (b *backendBuilder) localBackends(endpoints []endpoint) []lb.Backend {
	ordinary, virtual := b.byNode(endpoints)
	var nodes []*v1.Node
	pods := map[string]int{}
	for node, hosted := range ordinary {
		if slices.ContainsFunc(hosted, func(e endpoint) bool { return e.standing != gated }) {
			nodes = append(nodes, node)
			pods[node.Name] = len(slices.DeleteFunc(hosted, func(e endpoint) bool { return e.standing != ready }))
		}
	}
	backends := b.admit(nodes)
	// A node that is leaving drains only if a ready pod is on one that stays.
	staying := slices.ContainsFunc(backends, func(node lb.Backend) bool { return !node.Draining && pods[node.Name] > 0 })
	for i := range backends {
		backend := &backends[i]
		backend.Weight = pods[backend.Name]
		backend.Draining = backend.Draining && staying || backend.Weight == 0
	}
	return append(backends, podBackends(virtual)...)
}

// weigh turns the backends' counts of pods into weights from 0 to 100.
func (b *backendBuilder) weigh(backends []lb.Backend) {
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
					live[address] = live[address] || b.standing(e, b.podOf(e)) != unfit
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
