package model

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// HealthState is a listener's verdict on a member.
type HealthState int

// The verdicts. A member is unchecked until enough checks in a row have agreed.
const (
	Unchecked HealthState = iota
	Unhealthy
	Healthy
)

// MemberHealth is a verdict. Its target has no type, and an IP also for an instance.
type MemberHealth struct {
	Target
	State HealthState
	// Reason is in the cloud's words.
	Reason string
}

// ListenerHealth is what one listener reports.
type ListenerHealth struct {
	Members []MemberHealth
	// OmitsHealthy says that a member which is not listed is healthy, or else not known to the checks yet.
	OmitsHealthy bool
	// CutShort says that the cloud has left out some members that are not healthy.
	CutShort bool
	// ChecksOff says that there will be no verdicts.
	ChecksOff bool
}

// Of finds the verdict on a member. A member of a port range has no port of its own.
func (h ListenerHealth) Of(target Target) (MemberHealth, bool) {
	i := slices.IndexFunc(h.Members, func(m MemberHealth) bool {
		same := m.ID == target.ID && target.IP == "" || target.IP != "" && cmp.Or(m.IP, m.ID) == target.IP
		return same && (m.Port == target.Port || target.Port == 0)
	})
	if i < 0 {
		return MemberHealth{}, false
	}
	return h.Members[i], true
}

// Count sorts members by their state.
func (h ListenerHealth) Count(members []Member) map[HealthState]int {
	count := map[HealthState]int{}
	for _, member := range members {
		verdict, listed := h.Of(member.Target)
		if !listed && h.OmitsHealthy {
			verdict.State = Healthy
		}
		count[verdict.State]++
	}
	return count
}

// NewMemberHealth reads a verdict as the cloud reports it.
func NewMemberHealth(id, ip string, port int32, state HealthState, reason string) MemberHealth {
	target := NewTarget(string(AddressMember), id, ip, port)
	target.Type = ""
	return MemberHealth{Target: target, State: state, Reason: reason}
}

// Path is a listener and the group that it forwards to. One kind keeps checks and scheduler on the one, the other on the other.
type Path struct {
	Listener Listener
	Group    *Group
}

func (p Path) settings() setting.Settings { return p.Group.Settings.With(p.Listener.Settings) }

// get is one value of settings. It merges nothing, as each sync asks it of every listener.
func (p Path) get(key setting.Key) string {
	if value, found := p.Listener.Settings[key]; found {
		return value
	}
	return p.Group.Settings[key]
}

// Checks reports whether members must pass a health check.
func (p Path) Checks() bool {
	return p.get(setting.HealthCheckSwitch) != setting.Off && p.get(setting.HealthCheckFlag) != setting.Off
}

// ChecksNodes reports whether the check asks kube-proxy for the node's pods.
func (p Path) ChecksNodes() bool {
	overHTTP := strings.EqualFold(p.get(setting.HealthCheckType), "http")
	return p.Checks() && overHTTP && p.get(setting.HealthCheckURI) == setting.NodeCheckPath
}

// Probe says what the health check tries.
func (p Path) Probe() string {
	settings := p.settings()
	protocol := strings.ToUpper(cmp.Or(settings[setting.HealthCheckType], string(p.Listener.Protocol.Transport())))
	if p.Listener.Protocol == setting.HTTP || p.Listener.Protocol == setting.HTTPS {
		protocol = "HTTP"
	}
	if protocol == "HTTP" {
		protocol += " " + cmp.Or(settings[setting.HealthCheckURI], "/")
	}
	if port, _ := settings.Int(setting.HealthCheckPort); port > 0 {
		return fmt.Sprintf("%s on port %d of each backend", protocol, port)
	}
	return protocol + " on each backend's own port"
}

// CheckTime is how long the checks take to pass a new member.
func (p Path) CheckTime() time.Duration {
	interval, _ := strconv.Atoi(p.get(setting.HealthCheckInterval))
	threshold, _ := strconv.Atoi(p.get(setting.HealthyThreshold))
	return time.Duration(interval*threshold) * time.Second
}

// Reaches reports whether a member's weight lets it get new connections.
func (p Path) Reaches(member Member) bool {
	return member.Weight > 0 || !setting.UsesWeights(p.get(setting.Scheduler))
}
