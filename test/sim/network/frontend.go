package network

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
)

// eagerPorts is how many ports of a range are bound at once. Dial binds the others when it needs them.
const eagerPorts = 32

// frontend is a running listener.
type frontend struct {
	network      *Network
	balancerID   string
	protocol     Protocol
	config       atomic.Pointer[Listener]
	pool         *pool
	alive        context.Context
	stop         context.CancelFunc
	checkChanged chan struct{}

	mu      sync.Mutex
	sockets map[netip.AddrPort]frontSocket
}

// frontSocket is the real socket for one address and port of a listener.
type frontSocket struct {
	io.Closer
	bound netip.AddrPort
}

func newFrontend(n *Network, balancerID string, protocol Protocol) *frontend {
	f := &frontend{
		network:      n,
		balancerID:   balancerID,
		protocol:     protocol,
		checkChanged: make(chan struct{}, 1),
		sockets:      map[netip.AddrPort]frontSocket{},
	}
	f.alive, f.stop = context.WithCancel(context.Background())
	f.pool = newPool(f.alive)
	return f
}

func (f *frontend) update(config *Listener) error {
	f.pool.update(config)
	switch old := f.config.Swap(config); {
	case old == nil:
		go f.runChecks()
	case config.HealthCheck != nil && (old.HealthCheck == nil || old.HealthCheck.Interval != config.HealthCheck.Interval):
		select {
		case f.checkChanged <- struct{}{}:
		default:
		}
	}
	f.closeSockets(func(address netip.AddrPort) bool { return !f.serves(address) })
	var errs []error
	if (f.protocol == HTTPS || f.protocol == TCPSSL) && config.TLS == nil {
		errs = append(errs, errNoCertificate)
	}
	for _, ip := range config.Addresses {
		for port := config.Port; port <= min(config.lastPort(), config.Port+eagerPorts-1); port++ {
			_, err := f.open(addrPort(ip, port))
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (f *frontend) serves(address netip.AddrPort) bool {
	config, port := f.config.Load(), int(address.Port())
	return config.Port <= port && port <= config.lastPort() && slices.Contains(config.Addresses, address.Addr())
}

func (f *frontend) close() {
	f.stop()
	f.closeSockets(func(netip.AddrPort) bool { return true })
}

func (f *frontend) closeSockets(unwanted func(netip.AddrPort) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for address, socket := range f.sockets {
		if unwanted(address) {
			_ = socket.Close()
			delete(f.sockets, address)
		}
	}
}

// open returns where the listener's address is really bound, binding it if need be.
func (f *frontend) open(address netip.AddrPort) (netip.AddrPort, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.alive.Err() != nil {
		return netip.AddrPort{}, syscall.ECONNREFUSED
	}
	if socket, ok := f.sockets[address]; ok {
		return socket.bound, nil
	}
	// A low port needs privileges, and another program may hold any port on all addresses.
	choices := []netip.AddrPort{address, addrPort(address.Addr(), 0)}
	if !address.Addr().Is4() || !address.Addr().IsLoopback() {
		choices = []netip.AddrPort{addrPort(f.network.host, 0)}
	}
	var err error
	for _, choice := range choices {
		var socket frontSocket
		if socket, err = f.bind(address, choice); err == nil {
			f.sockets[address] = socket
			return socket.bound, nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("bind %s: %w", address, err)
}

func (f *frontend) bind(front, at netip.AddrPort) (frontSocket, error) {
	if f.protocol == UDP {
		conn, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
		if err != nil {
			return frontSocket{}, err
		}
		go f.serveUDP(conn, front)
		return frontSocket{conn, AddressOf(conn.LocalAddr())}, nil
	}
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return frontSocket{}, err
	}
	guarded := &guardedListener{TCPListener: listener, frontend: f, front: front}
	if f.protocol == HTTP || f.protocol == HTTPS {
		go f.serveHTTP(guarded, front)
	} else {
		go f.serveTCP(guarded, front)
	}
	return frontSocket{listener, AddressOf(listener.Addr())}, nil
}

// guardedListener resets clients that the access rules refuse. The cloud drops them silently, but tests would wait.
type guardedListener struct {
	*net.TCPListener
	frontend *frontend
	front    netip.AddrPort
}

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.TCPListener.Accept()
		if err != nil {
			return nil, err
		}
		if l.frontend.admits(AddressOf(conn.RemoteAddr()), l.front) {
			return conn, nil
		}
		reset(conn)
	}
}

func (f *frontend) admits(client, front netip.AddrPort) bool {
	return f.config.Load().Access.admits(client.Addr(), int(front.Port()))
}

// dialBackend connects to the local socket that a backend address leads to.
func (f *frontend) dialBackend(ctx context.Context, client, backend netip.AddrPort) (net.Conn, error) {
	transport := f.protocol.transport()
	to, ok := f.network.table.route(transport, backend)
	if !ok {
		return nil, fmt.Errorf("backend %s: %w", backend, syscall.ECONNREFUSED)
	}
	source := f.network.host
	if (f.protocol == TCP || f.protocol == UDP) && f.config.Load().PreserveClientIP && !to.masqueraded {
		source = client.Addr()
	}
	return dialFrom(ctx, transport, source, to.socket)
}

// AddressOf converts the address of a TCP or UDP socket.
func AddressOf(address net.Addr) netip.AddrPort {
	socket, ok := address.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(socket.AddrPort().Addr().Unmap(), socket.AddrPort().Port())
}
