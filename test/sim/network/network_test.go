package network_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// rig is one balancer with one listener, in front of the HTTP servers a, b and c.
type rig struct {
	*network.Network
	t        *testing.T
	ip       netip.Addr
	listener network.Listener
	bIsSick  atomic.Bool
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func address(name string) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, name[0]}), 8080)
}

func backend(name string, weight int) network.Backend {
	return network.Backend{IP: address(name).Addr(), Port: 8080, Weight: weight}
}

func newRig(t *testing.T, listener network.Listener) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{Network: must(network.New(network.Options{HealthTimeScale: 0.01}))(t), t: t, listener: listener}
	for _, name := range []string{"a", "b", "c"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			if name == "b" && r.bIsSick.Load() {
				w.WriteHeader(http.StatusInternalServerError)
			}
			http.SetCookie(w, &http.Cookie{Name: "session", Value: "s1"})
			w.Header().Set("Seen", fmt.Sprint(request.Header["X-Forwarded-For"], request.Header["X-Forwarded-Proto"], request.Header["Cookie"]))
			fmt.Fprint(w, name)
		}))
		t.Cleanup(server.Close)
		if err := r.SetSocket(network.TCP, address(name), network.AddressOf(server.Listener.Addr())); err != nil {
			t.Fatal(err)
		}
	}
	t.Cleanup(r.Close)
	r.ip = must(r.AllocateIP())(t)
	r.listener.Addresses, r.listener.Port = []netip.Addr{r.ip}, 80
	if listener.Backends == nil {
		r.listener.Backends = []network.Backend{backend("a", 1), backend("b", 1)}
	}
	if listener.Protocol == network.HTTPS || listener.Protocol == network.TCPSSL {
		r.listener.TLS = &network.TLS{
			Certificate: must(r.IssueCertificate("default", "example.com"))(t),
			ByDomain:    map[string]tls.Certificate{"*.example.org": must(r.IssueCertificate("wildcard", "*.example.org"))(t)},
		}
	}
	r.set(r.listener.Backends...)
	return r
}

func (r *rig) set(backends ...network.Backend) {
	r.t.Helper()
	r.listener.Backends = backends
	if err := r.SetBalancer("lb", []network.Listener{r.listener}); err != nil {
		r.t.Fatal(err)
	}
}

// get returns the name of the server that answered, or "error", and the response's headers.
func get(client *http.Client, url string) (string, http.Header) {
	response, err := client.Get(url)
	if err != nil {
		return "error", nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return "error", nil
	}
	return string(body), response.Header
}

func (r *rig) url() string { return "http://" + r.ip.String() }

func (r *rig) count(client *http.Client) map[string]int {
	counts := map[string]int{}
	for range 12 {
		name, _ := get(client, r.url())
		counts[name]++
	}
	return counts
}

func (r *rig) expect(client *http.Client, want map[string]int) {
	r.t.Helper()
	if got := r.count(client); !maps.Equal(got, want) {
		r.t.Errorf("answers: %v, want %v", got, want)
	}
}

func (r *rig) waitHealth(want ...network.Health) {
	r.t.Helper()
	eventually(r.t, fmt.Sprint(want), func() bool {
		statuses := r.Backends("lb", "")
		for i := range want {
			if statuses[i].Health != want[i] {
				return false
			}
		}
		return true
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// keptAlive opens a connection, and returns a check that it still works.
func (r *rig) keptAlive() func() bool {
	conn := must(r.Dial(r.t.Context(), "tcp", r.ip.String()+":80"))(r.t)
	r.t.Cleanup(func() { conn.Close() })
	replies := bufio.NewReader(conn)
	works := func() bool {
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		response, err := http.ReadResponse(replies, nil)
		return err == nil && response.Body.Close() == nil
	}
	if !works() {
		r.t.Fatal("a new connection does not work")
	}
	return works
}

func from(r *rig, source string) *http.Client {
	return r.From(netip.MustParseAddr(source)).HTTPClient()
}

func TestWeights(t *testing.T) {
	for scheduler, want := range map[network.Scheduler]map[string]int{
		network.RoundRobin:         {"a": 4, "b": 4, "c": 4},
		network.WeightedRoundRobin: {"a": 9, "b": 3},
	} {
		for _, protocol := range []network.Protocol{network.TCP, network.HTTP} {
			t.Run(string(scheduler)+string(protocol), func(t *testing.T) {
				r := newRig(t, network.Listener{Protocol: protocol, Scheduler: scheduler, Backends: []network.Backend{backend("a", 75), backend("b", 25), backend("c", 0)}})
				r.expect(r.HTTPClient(), want)
			})
		}
	}
}

func TestLeastConnectionsAvoidsTheBusyBackend(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.TCP, Scheduler: network.LeastConnections, Backends: []network.Backend{backend("a", 1)}})
	for range 13 {
		r.keptAlive()
	}
	r.set(backend("a", 1), backend("b", 1))
	r.expect(r.HTTPClient(), map[string]int{"b": 12})
}

func TestSourcesStayOnOneBackend(t *testing.T) {
	for name, listener := range map[string]network.Listener{
		"hash":        {Protocol: network.TCP, Scheduler: network.SourceHash},
		"persistence": {Protocol: network.TCP, Persistence: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, listener)
			all := map[string]int{}
			for i := range 6 {
				counts := r.count(from(r, fmt.Sprintf("127.1.0.%d", i+1)))
				if len(counts) != 1 {
					t.Errorf("one source reached %v", counts)
				}
				maps.Copy(all, counts)
			}
			if !maps.Equal(all, map[string]int{"a": 12, "b": 12}) {
				t.Errorf("all sources reached %v", all)
			}
		})
	}
}

func TestCookiesStick(t *testing.T) {
	for _, cookie := range []string{"", "session"} {
		t.Run("cookie="+cookie, func(t *testing.T) {
			r := newRig(t, network.Listener{Protocol: network.HTTP, Sticky: &network.Sticky{Cookie: cookie}})
			r.expect(r.HTTPClient(), map[string]int{"a": 6, "b": 6})
			client := r.HTTPClient()
			client.Jar = must(cookiejar.New(nil))(t)
			r.expect(client, map[string]int{"a": 12})
			if _, header := get(client, r.url()); !strings.Contains(header.Get("Seen"), "session=s1") {
				t.Errorf("the application saw %s", header.Get("Seen"))
			}
		})
	}
}

func TestHealthDecidesWhoGetsTraffic(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.TCP, HealthCheck: &network.HealthCheck{Protocol: network.HTTP, Interval: 1000 * time.Hour}})
	r.waitHealth(network.Unchecked, network.Unchecked)
	r.expect(r.HTTPClient(), map[string]int{"error": 12})

	r.listener.HealthCheck = &network.HealthCheck{Protocol: network.HTTP, Path: "/healthz", Interval: time.Second, HealthyThreshold: 2, UnhealthyThreshold: 2}
	r.set(r.listener.Backends...)
	r.waitHealth(network.Healthy, network.Healthy)
	r.bIsSick.Store(true)
	r.waitHealth(network.Healthy, network.Unhealthy)
	r.expect(r.HTTPClient(), map[string]int{"a": 12})

	r.listener.HealthCheck = &network.HealthCheck{Protocol: network.TCP, Interval: time.Second}
	r.set(r.listener.Backends...)
	r.RemoveSocket(network.TCP, address("a"))
	r.waitHealth(network.Unhealthy, network.Healthy)
	r.expect(r.HTTPClient(), map[string]int{"b": 12})
}

func TestOpenConnections(t *testing.T) {
	only := []network.Backend{backend("a", 1)}
	t.Run("removal cuts them", func(t *testing.T) {
		r := newRig(t, network.Listener{Protocol: network.TCP, Backends: only})
		works := r.keptAlive()
		r.set(backend("b", 1))
		eventually(t, "the cut", func() bool { return !works() })
	})
	t.Run("weight 0 and draining keep them", func(t *testing.T) {
		r := newRig(t, network.Listener{Protocol: network.TCP, Backends: only, Drain: time.Hour})
		works := r.keptAlive()
		for _, backends := range [][]network.Backend{{backend("a", 0), backend("b", 1)}, {backend("b", 1)}} {
			r.set(backends...)
			r.expect(r.HTTPClient(), map[string]int{"b": 12})
			if !works() {
				t.Fatalf("cut by %v", backends)
			}
		}
		r.RemoveBalancer("lb")
		eventually(t, "the cut", func() bool { return !works() })
	})
	t.Run("draining ends", func(t *testing.T) {
		r := newRig(t, network.Listener{Protocol: network.TCP, Backends: only, Drain: 100 * time.Millisecond})
		works, start := r.keptAlive(), time.Now()
		r.set()
		eventually(t, "the cut", func() bool { return !works() })
		if time.Since(start) < r.listener.Drain {
			t.Error("cut before the end of the draining")
		}
	})
}

func TestAccessRules(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.TCP, Access: network.Access{DefaultDeny: true, Rules: []network.Rule{
		{Source: netip.MustParsePrefix("127.1.1.9/32"), Deny: true},
		{Source: netip.MustParsePrefix("127.1.1.0/24")},
		{Source: netip.MustParsePrefix("127.1.2.0/24"), FromPort: 443, ToPort: 443},
	}}})
	r.expect(from(r, "127.1.1.1"), map[string]int{"a": 6, "b": 6})
	for _, source := range []string{"127.1.1.9", "127.1.2.1", "127.0.0.1"} {
		r.expect(from(r, source), map[string]int{"error": 12})
	}
}

func TestCertificatesFollowSNI(t *testing.T) {
	for protocol, seen := range map[network.Protocol]string{network.HTTPS: "[127.1.1.1] [https] []", network.TCPSSL: "[] [] []"} {
		t.Run(string(protocol), func(t *testing.T) {
			r := newRig(t, network.Listener{Protocol: protocol, Headers: network.ForwardedHeaders{For: true, Proto: true}})
			client := from(r, "127.1.1.1")
			client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: must(r.RootCAs())(t)}
			for host, want := range map[string]string{"example.com": seen, "shop.example.org": seen, "example.net": ""} {
				r.SetHost(host, r.ip)
				if _, header := get(client, "https://"+host+":80"); header.Get("Seen") != want {
					t.Errorf("%s: the server saw %q, want %q", host, header.Get("Seen"), want)
				}
			}
		})
	}
}

func TestRedirect(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.HTTP, RedirectPort: 443})
	if _, header := get(r.HTTPClient(), r.url()+"/a?b=c"); header.Get("Location") != "https://"+r.ip.String()+"/a?b=c" {
		t.Errorf("redirected to %q", header.Get("Location"))
	}
}

func TestPortRangeKeepsThePort(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.TCP, EndPort: 9000, Backends: []network.Backend{{IP: address("a").Addr(), Weight: 1}}})
	for port, want := range map[string]string{"8080": "a", "8081": "error", "9001": "error"} {
		if got, _ := get(r.HTTPClient(), r.url()+":"+port); got != want {
			t.Errorf("port %s: %s, want %s", port, got, want)
		}
	}
}

func TestTakenPortIsTranslated(t *testing.T) {
	r := newRig(t, network.Listener{Protocol: network.TCP})
	squatter := must(net.Listen("tcp", r.ip.String()+":0"))(t)
	defer squatter.Close()
	r.listener.Port = int(network.AddressOf(squatter.Addr()).Port())
	r.set(backend("a", 1))
	if got, _ := get(r.HTTPClient(), "http://"+squatter.Addr().String()); got != "a" {
		t.Errorf("answer: %s", got)
	}
	if _, err := r.Dial(t.Context(), "tcp", r.ip.String()+":80"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the old port: %v", err)
	}
}

func TestNodePortFallsBackOnTerminatingPods(t *testing.T) {
	node := netip.MustParseAddr("10.1.0.1")
	r := newRig(t, network.Listener{Protocol: network.TCP, Backends: []network.Backend{{IP: node, Port: 30000, Weight: 1}}})
	r.SetNode(network.Node{Name: "here", IPs: []netip.Addr{node}})
	service := network.Service{HealthCheckPort: 30001, Ports: []network.NodePort{{Protocol: network.TCP, Port: 30000, Endpoints: []network.Endpoint{
		{Address: address("a"), Node: "here", Serving: true, Terminating: true},
		{Address: address("b"), Node: "there", Ready: true, Serving: true},
		{Address: address("c"), Node: "here"},
	}}}}
	r.SetService("web", service)
	r.expect(r.HTTPClient(), map[string]int{"b": 12})
	service.Local = true
	r.SetService("web", service)
	r.expect(r.HTTPClient(), map[string]int{"a": 12})

	r.listener.HealthCheck = &network.HealthCheck{Protocol: network.HTTP, Port: 30001}
	r.set(r.listener.Backends...)
	r.waitHealth(network.Unhealthy)
}

func TestAddressesAreNeverSharedAndStayOnLoopback(t *testing.T) {
	seen := map[netip.Addr]bool{}
	for range 2 {
		n := must(network.New(network.Options{}))(t)
		t.Cleanup(n.Close)
		for range 300 {
			ip := must(n.AllocateIP())(t)
			if seen[ip] || !ip.IsLoopback() {
				t.Fatalf("got %s", ip)
			}
			seen[ip] = true
		}
		if n.SetSocket(network.TCP, address("a"), address("b")) == nil {
			t.Error("a socket outside loopback was accepted")
		}
	}
}
