package network

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"syscall"
)

// Client sends traffic to the balancers of a Network, and can reach nothing else.
type Client struct {
	network *Network
	source  netip.Addr
}

// From returns a client whose traffic comes from source: any 127.x address, best outside 127.64.0.0/10.
// The zero address means 127.0.0.1.
func (n *Network) From(source netip.Addr) Client {
	if !source.IsValid() {
		source = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return Client{network: n, source: source}
}

// Dial is Client.Dial from 127.0.0.1.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return n.From(netip.Addr{}).Dial(ctx, network, address)
}

// HTTPClient is Client.HTTPClient from 127.0.0.1.
func (n *Network) HTTPClient() *http.Client { return n.From(netip.Addr{}).HTTPClient() }

// Resolve returns the real socket of a listener, for programs such as curl. The network is "tcp" or "udp", and the
// address a balancer's IP or DNS name with a port. Where no listener runs, the error is syscall.ECONNREFUSED.
func (n *Network) Resolve(network, address string) (netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("port of %s: %w", address, err)
	}
	ips := n.LookupHost(host)
	if len(ips) == 0 {
		return netip.AddrPort{}, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	for _, ip := range ips {
		front := addrPort(ip, int(port))
		if f := n.frontendAt(transportOf(network), front); f != nil {
			return f.open(front)
		}
	}
	return netip.AddrPort{}, fmt.Errorf("no %s listener runs at %s: %w", network, address, syscall.ECONNREFUSED)
}

// Dial connects to a listener, named as for Network.Resolve.
func (c Client) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if !c.source.IsLoopback() {
		return nil, fmt.Errorf("source address %s is not on loopback", c.source)
	}
	socket, err := c.network.Resolve(network, address)
	if err != nil {
		return nil, err
	}
	return dialFrom(ctx, transportOf(network), c.source, socket)
}

// HTTPClient opens a new connection for each request, so that each one is scheduled, and does not follow redirects.
// Its Transport is an *http.Transport; for HTTPS, set the TLSClientConfig (see Network.RootCAs).
func (c Client) HTTPClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{DialContext: c.Dial, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func transportOf(network string) Protocol {
	if strings.HasPrefix(strings.ToLower(network), "udp") {
		return UDP
	}
	return TCP
}

func dialFrom(ctx context.Context, transport Protocol, source netip.Addr, socket netip.AddrPort) (net.Conn, error) {
	if transport == UDP {
		dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: source.AsSlice()}}
		return dialer.DialContext(ctx, "udp4", socket.String())
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: source.AsSlice()}}
	return dialer.DialContext(ctx, "tcp4", socket.String())
}
