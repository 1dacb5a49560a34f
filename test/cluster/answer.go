package cluster

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// Answer is what a pod saw of a request.
//
// A pod serves each port that its containers and native sidecars declare, or TCP port 80 if there is none.
// TCP ports speak HTTP, with or without a PROXY v2 header:
//
//	/info            an Answer, as JSON
//	/slow?for=3s     the pod's name at once, a dot every 100 ms, and at last a line with "done"
//	/status?code=404 that status
//	/cookie?name=id  sets that cookie to the pod's name
//	any other path   the pod's name and a newline
//
// UDP ports reply to the datagram "/info" with an Answer, and to any other with the name.
type Answer struct {
	Pod, Node string
	// Port is the container port that was reached.
	Port int
	// Client is the source address of the connection.
	Client netip.Addr
	// ProxyClient is the address in the PROXY header, if one came.
	ProxyClient netip.Addr
	Host        string      `json:",omitempty"`
	Header      http.Header `json:",omitempty"`
}

// InfoPath asks a pod for an Answer.
const InfoPath = "/info"

func (a *app) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	failing := a.behaviour == Failing
	a.mu.Unlock()
	if failing {
		http.Error(w, a.pod+" is failing", http.StatusServiceUnavailable)
		return
	}
	switch query := r.URL.Query(); r.URL.Path {
	case InfoPath:
		conn := r.Context().Value(connKey{}).(*proxyConn)
		_ = json.NewEncoder(w).Encode(Answer{
			Pod: a.pod, Node: a.node, Port: conn.port, Host: r.Host, Header: r.Header,
			Client: network.AddressOf(conn.RemoteAddr()).Addr(), ProxyClient: conn.proxyClient.Addr(),
		})
		return
	case "/slow":
		a.stream(w, r)
		return
	case "/status":
		code, err := strconv.Atoi(query.Get("code"))
		if err != nil || code < 200 || code > 599 {
			code = http.StatusBadRequest
		}
		w.WriteHeader(code)
	case "/cookie":
		http.SetCookie(w, &http.Cookie{Name: query.Get("name"), Value: a.pod, Path: "/"})
	}
	_, _ = fmt.Fprintln(w, a.pod)
}

func (a *app) stream(w http.ResponseWriter, r *http.Request) {
	duration, err := time.ParseDuration(r.URL.Query().Get("for"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, _ = fmt.Fprintln(w, a.pod)
	for end := time.After(duration); http.NewResponseController(w).Flush() == nil; {
		select {
		case <-r.Context().Done():
			return
		case <-end:
			_, _ = fmt.Fprint(w, "\ndone\n")
			return
		case <-time.After(100 * time.Millisecond):
			_, _ = fmt.Fprint(w, ".")
		}
	}
}

func (a *app) serveUDP(socket *net.UDPConn, port int) {
	buffer := make([]byte, 2048)
	for {
		size, client, err := socket.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		reply := []byte(a.pod + "\n")
		switch {
		case a.program != nil:
			reply = a.program.AnswerUDP(buffer[:size])
		case string(buffer[:size]) == InfoPath:
			reply, _ = json.Marshal(Answer{Pod: a.pod, Node: a.node, Port: port, Client: client.Addr()})
		}
		if reply != nil {
			_, _ = socket.WriteToUDPAddrPort(reply, client)
		}
	}
}

// proxyListener accepts connections that may start with a PROXY header.
type proxyListener struct {
	net.Listener
	port int
}

func (l proxyListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &proxyConn{Conn: conn, port: l.port}, nil
}

type proxyConn struct {
	net.Conn
	port        int
	stream      *bufio.Reader
	proxyClient netip.AddrPort
}

func (c *proxyConn) Read(buffer []byte) (n int, err error) {
	if c.stream == nil {
		c.stream = bufio.NewReader(c.Conn)
		if c.proxyClient, err = network.ReadProxyHeader(c.stream); err != nil {
			return 0, err
		}
	}
	return c.stream.Read(buffer)
}

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}
