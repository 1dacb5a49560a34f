// Package network is the data plane of the simulated cloud: load balancers that really forward, on loopback only.
//
// Three parties use a [Network]:
//
//   - The cloud API takes addresses from [Network.AllocateIP], declares each balancer's running listeners with
//     [Network.SetBalancer] and DNS names with [Network.SetHost], and reads [Network.Backends] for health.
//   - The cluster says where backend addresses lead: [Network.SetSocket] for a pod's port, [Network.SetNode] and
//     [Network.SetService] for node ports. Backend addresses are only looked up in these tables, never dialled.
//   - Tests send traffic with [Network.Dial] and [Network.HTTPClient], or with [Network.From] to choose their source
//     address. These resolve the balancers' names, and find ports that could not be bound under their own number.
package network

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// claimPort is held on the first address of each 127.x.y.0/24 in use, so that no other process takes that block.
const claimPort = 19999

// Options configure a Network.
type Options struct {
	// HealthTimeScale multiplies health check intervals: with 0.05, a 2 s interval takes 100 ms. Zero means 1.
	HealthTimeScale float64
	// Clock, if set, tells a time that may run slower than the wall clock. See HealthCheck.ByClock.
	Clock func() time.Time
}

// Network is a set of balancers and the table of what their backends lead to. It is safe for concurrent use.
type Network struct {
	options   Options
	host      netip.Addr
	table     table
	authority func() (*authority, error)

	mu        sync.Mutex
	closed    bool
	claims    []net.Listener
	lastIP    netip.Addr
	balancers map[string]map[string]*frontend
	hosts     map[string][]netip.Addr
}

// New returns an empty Network. Close it after use.
func New(options Options) (*Network, error) {
	if options.HealthTimeScale == 0 {
		options.HealthTimeScale = 1
	}
	n := &Network{
		options:   options,
		table:     newTable(),
		authority: sync.OnceValues(newAuthority),
		balancers: map[string]map[string]*frontend{},
		hosts:     map[string][]netip.Addr{},
	}
	if err := n.claimBlock(); err != nil {
		return nil, err
	}
	n.host = n.lastIP
	return n, nil
}

// Close stops every listener and cuts every connection.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, frontends := range n.balancers {
		for _, f := range frontends {
			f.close()
		}
	}
	clear(n.balancers)
	for _, claim := range n.claims {
		_ = claim.Close()
	}
}

// HostIP is a 127.x address of this Network alone, for the sockets of pods.
func (n *Network) HostIP() netip.Addr { return n.host }

// AllocateIP returns a 127.x address that no other caller, in this process or another, gets while n is open.
func (n *Network) AllocateIP() (netip.Addr, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lastIP.As4()[3] == 254 {
		if err := n.claimBlock(); err != nil {
			return netip.Addr{}, err
		}
	}
	n.lastIP = n.lastIP.Next()
	return n.lastIP, nil
}

// claimBlock takes a free block in 127.64.0.0/10. The rest of 127/8 is left for the source addresses of tests.
func (n *Network) claimBlock() (err error) {
	for range 100 {
		first := netip.AddrFrom4([4]byte{127, byte(64 + rand.N(64)), byte(rand.N(256)), 1})
		var claim net.Listener
		if claim, err = net.Listen("tcp4", addrPort(first, claimPort).String()); err == nil {
			n.claims, n.lastIP = append(n.claims, claim), first
			return nil
		}
	}
	return fmt.Errorf("claim a block of loopback addresses: %w", err)
}

// SetBalancer makes listeners the running listeners of a balancer; with none, the balancer is gone.
// It takes effect before it returns, does not wait for traffic, and is cheap when nothing changed.
func (n *Network) SetBalancer(id string, listeners []Listener) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return nil // a job of the cloud may end after the shutdown
	}
	running := map[string]*frontend{}
	for name, f := range n.balancers[id] {
		if slices.ContainsFunc(listeners, func(l Listener) bool { return l.ID == name && l.Protocol == f.protocol }) {
			running[name] = f
		} else {
			f.close()
		}
	}
	var errs []error
	for _, l := range listeners {
		if running[l.ID] == nil {
			running[l.ID] = newFrontend(n, id, l.Protocol)
		}
		if err := running[l.ID].update(&l); err != nil {
			errs = append(errs, fmt.Errorf("listener %s of %s: %w", l.ID, id, err))
		}
	}
	n.balancers[id] = running
	if len(running) == 0 {
		delete(n.balancers, id)
	}
	return errors.Join(errs...)
}

// RemoveBalancer stops all listeners of a balancer.
func (n *Network) RemoveBalancer(id string) {
	_ = n.SetBalancer(id, nil) // only opening a listener can fail
}

// Backends reports the backends of a running listener in their declared order, or nil if it does not run.
func (n *Network) Backends(balancerID, listenerID string) []BackendStatus {
	n.mu.Lock()
	f := n.balancers[balancerID][listenerID]
	n.mu.Unlock()
	if f == nil {
		return nil
	}
	return f.pool.status()
}

// SetHost gives a DNS name its addresses, for Dial. With none, the name is gone.
func (n *Network) SetHost(name string, addresses ...netip.Addr) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(addresses) == 0 {
		delete(n.hosts, strings.ToLower(name))
		return
	}
	n.hosts[strings.ToLower(name)] = slices.Clone(addresses)
}

// LookupHost returns the addresses of a name given to SetHost. An IP address resolves to itself.
func (n *Network) LookupHost(name string) []netip.Addr {
	if ip, err := netip.ParseAddr(name); err == nil {
		return []netip.Addr{ip}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.hosts[strings.ToLower(name)])
}

// frontendAt finds the running listener at an address, or nil.
func (n *Network) frontendAt(transport Protocol, address netip.AddrPort) *frontend {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, frontends := range n.balancers {
		for _, f := range frontends {
			if f.protocol.transport() == transport && f.serves(address) {
				return f
			}
		}
	}
	return nil
}
