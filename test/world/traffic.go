package world

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/clock"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

const (
	requestTimeout = 20 * time.Second
	// datagramTimeout is short, because silence is the only way for UDP to fail.
	datagramTimeout = 2 * time.Second
)

// Target is a port of a balancer, and how to call it. Each request opens a new connection.
type Target struct {
	// Address is host:port. The host is a balancer's IP or DNS name.
	Address string

	network *network.Network
	clock   *clock.Clock
	udp     bool
	source  netip.Addr
	tls     *tls.Config
}

// Target waits for a Service's address, and returns one of its ports, to be called by HTTP over TCP.
func (w *World) Target(service *corev1.Service, port int) Target {
	w.t.Helper()
	return w.TargetAt(w.WaitAddress(service), port)
}

// TargetAt is Target for a balancer's IP or DNS name.
func (w *World) TargetAt(host string, port int) Target {
	return Target{Address: net.JoinHostPort(host, strconv.Itoa(port)), network: w.Network, clock: w.Clock}
}

// UDP calls by UDP.
func (t Target) UDP() Target {
	t.udp = true
	return t
}

// From calls from a source address such as "127.1.2.3". The usual one is 127.0.0.1.
func (t Target) From(source string) Target {
	t.source = netip.MustParseAddr(source)
	return t
}

// TLS calls by HTTPS, which suits TCPSSL listeners too. The config gives the ServerName and the RootCAs.
func (t Target) TLS(config *tls.Config) Target {
	t.tls = config
	return t
}

// Client returns an HTTP client for URL, which does not follow redirects.
func (t Target) Client() *http.Client {
	client := t.network.From(t.source).HTTPClient()
	client.Transport.(*http.Transport).TLSClientConfig = t.tls
	return client
}

// URL is the URL of a path on the target.
func (t Target) URL(path string) string {
	if t.tls != nil {
		return "https://" + t.Address + path
	}
	return "http://" + t.Address + path
}

// Ask sends one request, and returns what the pod saw of it.
func (t Target) Ask(ctx context.Context) (answer cluster.Answer, err error) {
	ctx, cancel := t.clock.WithTimeout(ctx, requestTimeout)
	defer cancel()
	open := t.get
	if t.udp {
		open = t.sendDatagram
	}
	reply, err := open(ctx, cluster.InfoPath)
	if err != nil {
		return answer, err
	}
	defer func() { _ = reply.Close() }()
	if err := json.NewDecoder(reply).Decode(&answer); err != nil {
		return answer, fmt.Errorf("read the answer of %s: %w", t.Address, err)
	}
	return answer, nil
}

func (t Target) get(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, t.URL(path), nil)
	if err != nil {
		return nil, err
	}
	response, err := t.Client().Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("%s answered %s", t.Address, response.Status), response.Body.Close())
	}
	return response.Body, nil
}

func (t Target) sendDatagram(ctx context.Context, text string) (io.ReadCloser, error) {
	conn, err := t.network.From(t.source).Dial(ctx, "udp", t.Address)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(conn, text)
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(datagramTimeout))); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// Count sends requests one after another, and counts the answers by pod. It stops at the first failure.
func (t Target) Count(ctx context.Context, requests int) (map[string]int, error) {
	counts := map[string]int{}
	for range requests {
		answer, err := t.Ask(ctx)
		if err != nil {
			return counts, err
		}
		counts[answer.Pod]++
	}
	return counts, nil
}

// Stream is a long-lived connection to a pod.
type Stream struct {
	Pod  string
	body io.Closer
	rest *bufio.Reader
}

// Open starts a response that lasts for a duration, and returns as soon as a pod answers. Call Wait afterwards.
func (t Target) Open(ctx context.Context, duration time.Duration) (*Stream, error) {
	body, err := t.get(ctx, "/slow?for="+duration.String())
	if err != nil {
		return nil, err
	}
	rest := bufio.NewReader(body)
	pod, err := rest.ReadString('\n')
	if err != nil {
		return nil, errors.Join(err, body.Close())
	}
	return &Stream{Pod: strings.TrimSpace(pod), body: body, rest: rest}, nil
}

// Wait reads the response to its end, and fails if the connection was cut.
func (s *Stream) Wait() error {
	defer func() { _ = s.body.Close() }()
	text, err := io.ReadAll(s.rest)
	if err == nil && !strings.HasSuffix(string(text), "done\n") {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("the connection to %s was cut: %w", s.Pod, err)
	}
	return nil
}

// WaitAnswer waits until a request succeeds, and returns its answer.
func (w *World) WaitAnswer(target Target) (answer cluster.Answer) {
	w.t.Helper()
	w.Eventually("an answer from "+target.Address, func() (err error) {
		answer, err = target.Ask(w.Context())
		return err
	})
	return answer
}

// WaitServedBy waits for a round of requests that all succeed and reach exactly these pods. It returns their counts.
func (w *World) WaitServedBy(target Target, pods ...corev1.Pod) (counts map[string]int) {
	w.t.Helper()
	want := PodNames(pods)
	w.Eventually(fmt.Sprintf("%s to be served by %v", target.Address, want), func() (err error) {
		if counts, err = target.Count(w.Context(), 4*max(len(pods), 3)); err != nil {
			return err
		}
		if !slices.Equal(slices.Sorted(maps.Keys(counts)), want) {
			return fmt.Errorf("the answers came from %v", counts)
		}
		return nil
	})
	return counts
}

// WaitRefused waits until several requests in a row fail.
func (w *World) WaitRefused(target Target) {
	w.t.Helper()
	w.Eventually(target.Address+" to refuse requests", func() error {
		for range 3 {
			if answer, err := target.Ask(w.Context()); err == nil {
				return fmt.Errorf("pod %s answered", answer.Pod)
			}
		}
		return w.Context().Err()
	})
}

// PodNames returns the pods' names, sorted.
func PodNames(pods []corev1.Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Name
	}
	return slices.Sorted(slices.Values(names))
}
