package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
)

// terminal is the output of a sandbox that is running.
type terminal struct {
	mu   sync.Mutex
	text strings.Builder
	// ended is closed when the sandbox has stopped.
	ended chan struct{}
}

func (o *terminal) Write(text []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(text)
}

func (o *terminal) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *terminal) await(t *testing.T, check func() error) {
	t.Helper()
	limit := time.After(5 * time.Minute)
	for err := check(); err != nil; err = check() {
		select {
		case <-o.ended:
			t.Fatalf("the sandbox has ended: %v\n%s", err, o)
		case <-limit:
			t.Fatalf("%v\n%s", err, o)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// read waits for a pattern, and returns its groups.
func (o *terminal) read(t *testing.T, pattern string) (groups []string) {
	t.Helper()
	o.await(t, func() error {
		if groups = regexp.MustCompile(pattern).FindStringSubmatch(o.String()); groups == nil {
			return errors.New("nothing matches " + pattern)
		}
		return nil
	})
	return groups[1:]
}

func TestAGatewayAndANameAreReachedByWhatTheSandboxPrints(t *testing.T) {
	t.Parallel()
	out := &terminal{ended: make(chan struct{})}
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		defer close(out.ended)
		fmt.Fprintln(out, run(ctx, "up", out))
	}()
	defer func() {
		interrupt()
		<-out.ended
	}()

	exports := out.read(t, `export KUBECONFIG=(\S+)\s+export PATH=(\S+):.*\s+export CLOUD=(\S+)`)
	kubeconfig, kubectl, cloud := exports[0], filepath.Join(exports[1], "kubectl"), exports[2]
	file := filepath.Join("..", "..", "..", out.read(t, `kubectl apply -f (\S+/gateway-api/\S+)`)[0])
	apply := exec.CommandContext(ctx, kubectl, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "apply", "-f", file)
	if text, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, text)
	}

	curl := out.read(t, `Gateway default/hello, port 8000:  curl --resolve (\S+):(\d+):(127\.\S+) http://`)
	host, port, ip := curl[0], curl[1], curl[2]
	if found, err := process.Get(ctx, process.DirectClient(), cloud+"/dns/"+host); err != nil || found != ip+"\n" {
		t.Errorf("the name gives %q (%v), and the command has %s", found, err, ip)
	}
	out.await(t, func() error {
		if pod, err := process.Get(ctx, process.DirectClient(), "http://"+ip+":"+port); !strings.HasPrefix(pod, "hello-") {
			return errors.Join(err, fmt.Errorf("the answer is %q", pod))
		}
		return nil
	})

	dig := out.read(t, `dig \+short @(127\.\S+) -p (\d+) web-nlb\.(\S+)`)
	resolver := &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(dig[0], dig[1]))
	}}
	name := "hello." + dig[2]
	out.await(t, func() error {
		addresses, err := resolver.LookupHost(ctx, name+".")
		if err != nil {
			return err
		}
		if found, err := process.Get(ctx, process.DirectClient(), cloud+"/dns/"+name); found != addresses[0]+"\n" {
			return errors.Join(err, fmt.Errorf("curl gives %q, and DNS %s", found, addresses))
		}
		return nil
	})
}

func TestCommands(t *testing.T) {
	t.Parallel()
	for want, d := range map[string]door{
		"curl http://127.1.0.1:8443/":                                              {host: "127.1.0.1"},
		"curl --insecure https://127.1.0.1:8443/":                                  {host: "127.1.0.1", endsTLS: true},
		"curl --resolve nlb.test:8443:127.1.0.1 http://nlb.test:8443/":             {host: "nlb.test"},
		"curl --insecure --resolve nlb.test:8443:127.1.0.1 https://nlb.test:8443/": {host: "nlb.test", endsTLS: true},
		"echo | nc -u -w1 127.1.0.1 8443":                                          {host: "nlb.test", protocol: corev1.ProtocolUDP},
	} {
		if got := d.command(netip.MustParseAddrPort("127.1.0.1:8443")); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
