package lb

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

const checkTimeout setting.Key = "health-check-connect-timeout"

// backendPorts lists the ports on which a group's backends are reached.
func (g WantedGroup) backendPorts() []int32 {
	ports := []int32{g.BackendPort}
	for _, backend := range g.Backends {
		ports = append(ports, backend.Port)
	}
	slices.Sort(ports)
	return without(slices.Compact(ports), func(port int32) bool { return port == 0 })
}

// servesTCP reports whether a TCP port of the Service leads to a port of the backends.
func (c Config) servesTCP(backendPort int32) bool {
	return slices.ContainsFunc(c.Listeners, func(l WantedListener) bool {
		return l.ServiceProtocol == string(setting.TCP) && slices.Contains(c.Groups[l.Group].backendPorts(), backendPort)
	})
}

// ChecksInVain reports whether a group with some settings tries TCP connections on a port where the Service has only UDP.
func (c Config) ChecksInVain(wanted WantedGroup, settings setting.Settings) bool {
	overTCP := settings[setting.HealthCheckType] == "TCP" || settings[setting.HealthCheckType] == "HTTP"
	if wanted.Protocol != setting.UDP || !overTCP || settings[setting.HealthCheckFlag] == setting.Off {
		return false
	}
	checked, _ := settings.Int(setting.HealthCheckPort) // Without one, each backend's own is checked.
	return slices.ContainsFunc(wanted.backendPorts(), func(port int32) bool {
		return (checked == 0 || checked == int(port)) && !c.servesTCP(port)
	})
}

// mendUDPCheck adds the type UDP to what is written to a group, if it has the cloud's TCP check unasked and cannot pass it.
func (p *planner) mendUDPCheck(wanted WantedGroup, c comparison, written setting.Settings) {
	d, result := p.desired, c.found.With(written)
	mayBeMeant := wanted.Settings.Has(setting.HealthCheckType) || d.SuspendResets ||
		slices.Contains(d.Waiting, setting.HealthCheckType) || slices.Contains(d.Waiting, setting.HealthCheckPort)
	if mayBeMeant || p.limited() || d.Record.Adopted {
		return
	}
	if result[setting.HealthCheckType] == "TCP" && d.ChecksInVain(wanted, result) {
		written[setting.HealthCheckType] = "UDP"
	}
}

// explainVainCheck warns of a check that cannot pass with the settings that a group has after the plan.
func (p *planner) explainVainCheck(wanted WantedGroup, settings setting.Settings) {
	if !p.desired.ChecksInVain(wanted, settings) {
		return
	}
	advice := "set it to UDP, or remove it, or name a TCP port in " + string(setting.HealthCheckPort)
	switch {
	case wanted.SharedID != "":
		advice = "change the check of the server group " + wanted.SharedID + " in the console"
	case p.desired.Record.Adopted || !wanted.Settings.Has(setting.HealthCheckType):
		advice = "set it to UDP, or change the check in the console"
	}
	p.report(problem.Warns, problem.NoEffect, setting.HealthCheckType,
		"a check of type %s cannot pass on a port that serves only UDP, so the balancer may find no healthy backend, and readiness gates wait for it only briefly; %s",
		settings[setting.HealthCheckType], advice)
}

// fitUDPCheck amends the settings that are about to be written to a group, since the cloud refuses
// a UDP check whose timeout is longer than its interval. Of the two, one that is not annotated gives way.
func (p *planner) fitUDPCheck(c comparison, written setting.Settings) setting.Settings {
	result := func(key setting.Key) string {
		return cmp.Or(written[key], c.found[key], p.Get(key).DefaultOn(c.protocol))
	}
	interval, _ := strconv.Atoi(result(setting.HealthCheckInterval)) // Both were validated, or come from the cloud.
	timeout, _ := strconv.Atoi(result(checkTimeout))
	if result(setting.HealthCheckType) != "UDP" || result(setting.HealthCheckFlag) != setting.On || timeout <= interval {
		return written
	}

	key, seconds := checkTimeout, interval
	switch {
	case c.wanted.Has(checkTimeout) && c.wanted.Has(setting.HealthCheckInterval):
		p.report(problem.Warns, problem.NoEffect, checkTimeout, "is longer than the interval, so UDP checks time out after %d s", interval)
	case c.wanted.Has(checkTimeout):
		key, seconds = setting.HealthCheckInterval, timeout
	}
	// The record must name the key, so that it is reset once it need not give way.
	p.plan.Lingering = Union(p.plan.Lingering, []setting.Key{key})
	written[key] = strconv.Itoa(seconds)
	if written[key] == c.found[key] {
		delete(written, key)
	}
	return written
}
