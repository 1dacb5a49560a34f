package lb

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// A listener that sends the PROXY header may put it on its health probes too, and kube-proxy would fail every one.
// So beside that header the check stays on the node port. Only the cloud shows whether a listener has it,
// which is why this is decided here and not in the desired state.

// NodeCheckPath is where kube-proxy says whether a node has a ready pod.
const NodeCheckPath = "/healthz"

func nodeCheckKeys() []annotation.Key {
	return []annotation.Key{annotation.HealthCheckType, annotation.HealthCheckPort, annotation.HealthCheckURI}
}

// endsNodeCheck reports whether a removed setting came from healthCheckNodePort. No typo can explain that, and the port is dead.
func endsNodeCheck(c comparison, key annotation.Key) bool {
	return (key == annotation.HealthCheckType || key == annotation.HealthCheckPort) && c.found[annotation.HealthCheckURI] == NodeCheckPath &&
		!slices.ContainsFunc(nodeCheckKeys(), c.wanted.Has)
}

// mendsNodeCheck reports whether a removed setting is part of a check that still asks kube-proxy.
func mendsNodeCheck(c comparison, key annotation.Key) bool {
	return endsNodeCheck(c, key) && strings.EqualFold(c.found[annotation.HealthCheckType], "http")
}

// withoutNodeCheck returns a copy of the settings of a listener or group, without a check on kube-proxy that the header forbids.
func withoutNodeCheck(settings annotation.Settings, group WantedGroup, header bool) annotation.Settings {
	settings = settings.With()
	if header && group.NodeCheck && settings[annotation.HealthCheckURI] == NodeCheckPath {
		for _, key := range nodeCheckKeys() {
			delete(settings, key)
		}
	}
	return settings
}

// sendsHeader reports whether a wanted listener has the PROXY header once the plan is carried out.
func (p *planner) sendsHeader(wanted WantedListener) bool {
	existing := p.observed.Listener(wanted.Port)
	if existing == nil || !existing.Settings.IsOn(annotation.ProxyProtocol) {
		return wanted.Settings.IsOn(annotation.ProxyProtocol)
	}
	// What there is to report is reported when the listener itself is planned.
	trial := newPlanner(p.Traits, p.desired, p.observed)
	trial.only = p.only
	return trial.differences(p.compareListener(wanted, *existing))[annotation.ProxyProtocol] != annotation.Off
}

// getsHeader reports whether a wanted group gets the PROXY header from any listener. Its id is empty if it is new.
func (p *planner) getsHeader(index int, id string) bool {
	d := p.desired
	if !d.Groups[index].NodeCheck {
		return false
	}
	var managed []Port
	for _, wanted := range d.Listeners {
		if !d.OwnsListeners || wanted.Group != index {
			continue
		}
		if p.sendsHeader(wanted) {
			return true
		}
		managed = append(managed, wanted.Port)
	}
	return id != "" && slices.ContainsFunc(p.observed.ListenersOf(id), func(l Listener) bool {
		return l.Settings.IsOn(annotation.ProxyProtocol) && !slices.Contains(managed, l.Port)
	})
}

// orderHeaderAndCheck keeps a group's check off kube-proxy for as long as a listener has the header.
func orderHeaderAndCheck(listenerStep *Step, group plannedGroup) {
	switch header := listenerStep.Settings[annotation.ProxyProtocol]; {
	case group.checkMoved == nil:
	case header == annotation.On:
		listenerStep.need(group.checkMoved)
	case header == annotation.Off:
		group.checkMoved.need(listenerStep)
	}
}
