package network

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"
)

const (
	// flowIdle is how long a silent UDP client keeps its backend.
	flowIdle    = 10 * time.Second
	maxDatagram = 2048
)

// flow is the exchange of one UDP client with its backend.
type flow struct {
	lease
	conn net.Conn
}

// serveUDP forwards the datagrams of a UDP listener.
func (f *frontend) serveUDP(socket *net.UDPConn, front netip.AddrPort) {
	var flows sync.Map // by client address
	buffer := make([]byte, maxDatagram)
	for {
		size, client, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		if !f.admits(client, front) {
			continue
		}
		known, _ := flows.Load(client)
		current, _ := known.(*flow)
		if current == nil || current.alive.Err() != nil {
			if current = f.openFlow(client, front); current == nil {
				continue
			}
			flows.Store(client, current)
			go func() {
				current.relay(socket, client)
				flows.CompareAndDelete(client, current)
			}()
		}
		_ = current.conn.SetReadDeadline(time.Now().Add(flowIdle))
		_, _ = current.conn.Write(buffer[:size]) // a lost datagram is the client's to notice
	}
}

func (f *frontend) openFlow(client, front netip.AddrPort) *flow {
	held, ok := f.pool.acquire(client, front, "")
	if !ok {
		return nil
	}
	conn, err := f.dialBackend(held.alive, client, held.backend)
	if err != nil {
		held.release()
		return nil
	}
	return &flow{lease: held, conn: conn}
}

// relay returns the backend's datagrams to the client until the flow is idle, refused or cut.
func (f *flow) relay(socket *net.UDPConn, client netip.AddrPort) {
	hangUp := func() { _ = f.conn.Close() }
	defer f.release()
	defer hangUp()
	defer context.AfterFunc(f.alive, hangUp)()
	buffer := make([]byte, maxDatagram)
	for {
		size, err := f.conn.Read(buffer)
		if err != nil {
			return
		}
		if _, err := socket.WriteToUDPAddrPort(buffer[:size], client); err != nil {
			return
		}
	}
}
