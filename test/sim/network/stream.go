package network

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"sync"
)

// serveTCP forwards the connections of a TCP or TCPSSL listener.
func (f *frontend) serveTCP(listener net.Listener, front netip.AddrPort) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			if f.forward(conn, front) {
				_ = conn.Close()
			} else {
				reset(conn)
			}
		}()
	}
}

// forward carries one connection to its end, and reports whether it reached a backend.
func (f *frontend) forward(raw net.Conn, front netip.AddrPort) bool {
	conn, client := raw, AddressOf(raw.RemoteAddr())
	if f.protocol == TCPSSL {
		secure := tls.Server(raw, f.tlsConfig())
		if secure.HandshakeContext(f.alive) != nil {
			return false
		}
		conn = secure
	}
	held, ok := f.pool.acquire(client, front, "")
	if !ok {
		return false
	}
	defer held.release()
	backend, err := f.dialBackend(held.alive, client, held.backend)
	if err != nil {
		return false
	}
	defer func() { _ = backend.Close() }()
	cut := func() {
		reset(raw)
		reset(backend)
	}
	defer context.AfterFunc(held.alive, cut)()
	if f.config.Load().ProxyProtocol {
		if _, err := backend.Write(proxyHeader(client, front)); err != nil {
			return false
		}
	}
	var directions sync.WaitGroup
	directions.Go(func() { pipe(backend, conn, cut) })
	pipe(conn, backend, cut)
	directions.Wait()
	return true
}

// pipe copies one direction of a connection. It passes on an orderly end as such, and a broken one as a cut.
func pipe(to, from net.Conn, cut func()) {
	// The wrappers keep Go from splicing. That takes two more descriptors for each direction, and under the race
	// detector many of those stay open until the next garbage collection.
	writer, reader := struct{ io.Writer }{to}, struct{ io.Reader }{from}
	if _, err := io.CopyBuffer(writer, reader, make([]byte, 4096)); err != nil {
		cut()
	} else if half, ok := to.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// reset closes a connection so that its peer sees an error, not an end of data.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = conn.Close()
}
