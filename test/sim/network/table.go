package network

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
)

// ProxyHealthPort is where kube-proxy reports on its node.
const ProxyHealthPort = 10256

// Node is a machine that serves node ports.
type Node struct {
	Name string
	IPs  []netip.Addr
	// Leaving fails the check on ProxyHealthPort, as when the autoscaler has tainted the node.
	Leaving bool
}

// Service is what kube-proxy programs on every node for one Service.
type Service struct {
	// Local is the external traffic policy Local: a node only uses its own endpoints.
	Local bool
	// HealthCheckPort, if set, answers 200 on nodes that have a ready endpoint, and 503 on the others.
	HealthCheckPort int
	Ports           []NodePort
}

// NodePort is one port of a Service. With Port 0 it only counts for the health check.
type NodePort struct {
	Protocol  Protocol
	Port      int
	Endpoints []Endpoint
}

// Endpoint is a pod's port behind a node port, with the conditions of its EndpointSlice.
type Endpoint struct {
	Address                     netip.AddrPort
	Node                        string
	Ready, Serving, Terminating bool
}

type socketKey struct {
	transport Protocol
	address   netip.AddrPort
}

type portKey struct {
	transport Protocol
	port      int
}

// table says where backend addresses lead.
type table struct {
	mu       sync.RWMutex
	sockets  map[socketKey]netip.AddrPort
	nodes    map[string]Node
	nodeByIP map[netip.Addr]string
	services map[string]*Service
	byPort   map[portKey]*Service
	// turns holds an *atomic.Uint64 for each node port of each node. One for all would fall into step with a balancer's own turns.
	turns sync.Map
}

func newTable() table {
	return table{
		sockets:  map[socketKey]netip.AddrPort{},
		nodes:    map[string]Node{},
		nodeByIP: map[netip.Addr]string{},
		services: map[string]*Service{},
		byPort:   map[portKey]*Service{},
	}
}

// SetSocket makes a backend address lead to a listening local socket, which must be on loopback.
func (n *Network) SetSocket(protocol Protocol, address, local netip.AddrPort) error {
	if !local.Addr().IsLoopback() {
		return fmt.Errorf("socket %s for %s is not on loopback", local, address)
	}
	n.table.mu.Lock()
	defer n.table.mu.Unlock()
	n.table.sockets[socketKey{protocol.transport(), address}] = local
	return nil
}

// RemoveSocket makes a backend address refuse new connections and fail its health checks.
func (n *Network) RemoveSocket(protocol Protocol, address netip.AddrPort) {
	n.table.mu.Lock()
	defer n.table.mu.Unlock()
	delete(n.table.sockets, socketKey{protocol.transport(), address})
}

// SetNode adds or replaces a node.
func (n *Network) SetNode(node Node) {
	t := &n.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropNode(node.Name)
	t.nodes[node.Name] = node
	for _, ip := range node.IPs {
		t.nodeByIP[ip] = node.Name
	}
}

// RemoveNode closes all ports of a node.
func (n *Network) RemoveNode(name string) {
	n.table.mu.Lock()
	defer n.table.mu.Unlock()
	n.table.dropNode(name)
}

func (t *table) dropNode(name string) {
	for _, ip := range t.nodes[name].IPs {
		delete(t.nodeByIP, ip)
	}
	delete(t.nodes, name)
}

// SetService adds or replaces the node ports of a Service.
func (n *Network) SetService(name string, service Service) {
	t := &n.table
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropService(name)
	t.services[name] = &service
	for _, key := range service.portKeys() {
		t.byPort[key] = &service
	}
}

// RemoveService closes the node ports of a Service.
func (n *Network) RemoveService(name string) {
	n.table.mu.Lock()
	defer n.table.mu.Unlock()
	n.table.dropService(name)
}

func (t *table) dropService(name string) {
	if old := t.services[name]; old != nil {
		for _, key := range old.portKeys() {
			if t.byPort[key] == old { // the port may have gone to another Service since
				delete(t.byPort, key)
			}
		}
	}
	delete(t.services, name)
}

func (s *Service) portKeys() []portKey {
	keys := []portKey{{TCP, s.HealthCheckPort}}
	for _, p := range s.Ports {
		keys = append(keys, portKey{p.Protocol, p.Port})
	}
	return slices.DeleteFunc(keys, func(k portKey) bool { return k.port == 0 })
}

// destination is where a backend address leads right now.
type destination struct {
	socket netip.AddrPort
	// masqueraded is set when a node port under policy Cluster hides the client's address.
	masqueraded bool
}

// route finds the local socket for a new connection to a backend address.
func (t *table) route(transport Protocol, address netip.AddrPort) (destination, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if socket, ok := t.sockets[socketKey{transport, address}]; ok {
		return destination{socket: socket}, true
	}
	endpoints, local := t.endpoints(transport, address)
	if len(endpoints) == 0 {
		return destination{}, false
	}
	// kube-proxy draws at random. Taking turns spreads as evenly, and lets a short test meet every pod.
	stored, _ := t.turns.LoadOrStore(socketKey{transport, address}, new(atomic.Uint64))
	turn, _ := stored.(*atomic.Uint64)
	chosen := endpoints[turn.Add(1)%uint64(len(endpoints))]
	socket, ok := t.sockets[socketKey{transport, chosen}]
	return destination{socket: socket, masqueraded: !local}, ok
}

// listening finds a live socket behind a backend address, without taking a turn from the traffic.
func (t *table) listening(transport Protocol, address netip.AddrPort) (netip.AddrPort, bool) {
	t.mu.RLock()
	defer t.mu.RUnlock()
	endpoints, _ := t.endpoints(transport, address)
	for _, candidate := range append(endpoints, address) {
		if socket, ok := t.sockets[socketKey{transport, candidate}]; ok {
			return socket, true
		}
	}
	return netip.AddrPort{}, false
}

// endpoints lists the pods that a node port uses: the ready ones, or else those that still serve while terminating.
func (t *table) endpoints(transport Protocol, address netip.AddrPort) (usable []netip.AddrPort, local bool) {
	node, isNode := t.nodeByIP[address.Addr()]
	service := t.byPort[portKey{transport, int(address.Port())}]
	if !isNode || service == nil {
		return nil, false
	}
	var terminating []netip.AddrPort
	for _, port := range service.Ports {
		if port.Protocol != transport || port.Port != int(address.Port()) {
			continue
		}
		for _, e := range port.Endpoints {
			switch {
			case service.Local && e.Node != node, e.Address.Addr().Is4() != address.Addr().Is4():
			case e.Ready:
				usable = append(usable, e.Address)
			case e.Serving && e.Terminating:
				terminating = append(terminating, e.Address)
			}
		}
	}
	if len(usable) == 0 {
		usable = terminating
	}
	return usable, service.Local
}

// proxyStatus is the HTTP code with which kube-proxy itself answers at an address, or 0 if it does not.
func (t *table) proxyStatus(address netip.AddrPort) int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	node, isNode := t.nodeByIP[address.Addr()]
	port := int(address.Port())
	service := t.byPort[portKey{TCP, port}]
	var healthy bool
	switch {
	case isNode && port == ProxyHealthPort:
		healthy = !t.nodes[node].Leaving
	case isNode && service != nil && service.HealthCheckPort == port:
		healthy = slices.ContainsFunc(service.Ports, func(p NodePort) bool {
			return slices.ContainsFunc(p.Endpoints, func(e Endpoint) bool { return e.Node == node && e.Ready && !e.Terminating })
		})
	default:
		return 0
	}
	if healthy {
		return http.StatusOK
	}
	return http.StatusServiceUnavailable
}
