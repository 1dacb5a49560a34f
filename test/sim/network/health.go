package network

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

const (
	// probeTimeout is not scaled: on a busy machine, a slow answer is no sign of a sick pod.
	probeTimeout = 10 * time.Second
	minInterval  = 20 * time.Millisecond
	// ProbeUserAgent marks the HTTP requests of health checks.
	ProbeUserAgent = "SLBHealthCheck"
)

// runChecks probes the backends until the listener closes.
func (f *frontend) runChecks() {
	pace := pace{now: f.network.options.Clock}
	for {
		var next <-chan time.Time
		var interval time.Duration
		check := f.config.Load().HealthCheck
		if check != nil {
			scaled := float64(cmp.Or(check.Interval, 2*time.Second)) * f.network.options.HealthTimeScale
			interval = max(time.Duration(scaled), minInterval)
			next = time.After(interval)
		}
		select {
		case <-f.alive.Done():
			return
		case <-f.checkChanged:
		case <-next:
			if !check.ByClock || pace.allows(interval) {
				f.checkAll()
			}
		}
	}
}

// pace drops rounds of checks while its clock lags. It drops none while that clock keeps up, or if there is none.
type pace struct {
	now func() time.Time
	due time.Time
}

func (p *pace) allows(interval time.Duration) bool {
	if p.now == nil {
		return true
	}
	now := p.now()
	if now.Before(p.due) {
		return false
	}
	p.due = p.due.Add(interval)
	if p.due.Before(now) {
		p.due = now
	}
	return true
}

func (f *frontend) checkAll() {
	p := f.pool
	p.mu.Lock()
	config, members := p.config, p.members
	p.mu.Unlock()
	check := config.HealthCheck
	if check == nil {
		return
	}
	for i, m := range members {
		backend := config.Backends[i]
		passed := f.network.probe(f.alive, config, addrPort(backend.IP, cmp.Or(check.Port, backend.Port, config.Port)))
		p.mu.Lock()
		m.record(check, passed)
		p.mu.Unlock()
	}
}

func (m *member) record(check *HealthCheck, passed bool) {
	switch {
	case m.health == CheckOff: // turned off during the probe
	case passed:
		if m.streak = max(m.streak, 0) + 1; m.streak >= check.HealthyThreshold {
			m.health = Healthy
		}
	default:
		if m.streak = min(m.streak, 0) - 1; -m.streak >= check.UnhealthyThreshold {
			m.health = Unhealthy
		}
	}
}

// probe runs one check. TCP and UDP checks only read the table, which keeps large fleets cheap.
func (n *Network) probe(ctx context.Context, config *Listener, address netip.AddrPort) bool {
	check := config.HealthCheck
	socket, listening := n.table.listening(check.Protocol.transport(), address)
	if check.Protocol == UDP {
		return listening
	}
	status := n.table.proxyStatus(address)
	if check.Protocol != HTTP {
		return listening || status != 0
	}
	if status != 0 && config.ProxyHeaderOnProbes {
		status = http.StatusBadRequest
	}
	if listening {
		status = probeHTTP(ctx, config, address, socket)
	}
	if len(check.StatusClasses) == 0 {
		return status/100 == 2
	}
	return slices.Contains(check.StatusClasses, status/100)
}

// probeHTTP returns the status code of a check, or 0 without an answer.
func probeHTTP(ctx context.Context, config *Listener, address, socket netip.AddrPort) int {
	check := config.HealthCheck
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, check.Method, "http://"+socket.String()+"/", nil)
	if err != nil {
		return 0
	}
	target, err := request.URL.Parse(check.Path)
	if err != nil {
		return 0
	}
	request.URL.Path, request.URL.RawQuery = target.Path, target.RawQuery // a path cannot lead to another host
	request.Host = cmp.Or(check.Host, address.String())
	request.Header.Set("User-Agent", ProbeUserAgent)
	dial := func(ctx context.Context, transport, to string) (net.Conn, error) {
		conn, err := (&net.Dialer{}).DialContext(ctx, transport, to)
		if err == nil && config.ProxyHeaderOnProbes {
			_, _ = conn.Write(proxyHeader(AddressOf(conn.LocalAddr()), socket)) // If this fails, so does the request.
		}
		return conn, err
	}
	response, err := (&http.Transport{DisableKeepAlives: true, DialContext: dial}).RoundTrip(request)
	if err != nil {
		return 0
	}
	_ = response.Body.Close()
	return response.StatusCode
}
