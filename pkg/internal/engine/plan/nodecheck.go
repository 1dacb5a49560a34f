package plan

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// A listener that sends the PROXY header may put it on its health probes too, and kube-proxy would fail every one.
// So beside that header the check stays on the node port. Only the cloud shows whether a listener has it,
// which is why this is decided here and not in the desired state.

// endsNodeCheck reports whether a removed setting was part of a check on kube-proxy. No typo can explain that, and the port is dead.
func endsNodeCheck(c comparison, key setting.Key) bool {
	return (key == setting.HealthCheckType || key == setting.HealthCheckPort) && c.found[setting.HealthCheckURI] == setting.NodeCheckPath &&
		!slices.ContainsFunc(setting.CheckTarget(), c.wanted.Has)
}

// mendsNodeCheck reports whether a removed setting is part of a check that still asks kube-proxy.
func mendsNodeCheck(c comparison, key setting.Key) bool {
	return endsNodeCheck(c, key) && strings.EqualFold(c.found[setting.HealthCheckType], "http")
}

// withoutNodeCheck returns a copy of the settings of a listener or group, without a check on kube-proxy that the header forbids.
func withoutNodeCheck(settings setting.Settings, group model.BackendSet, header bool) setting.Settings {
	settings = settings.With()
	if header && group.NodeCheck && settings[setting.HealthCheckURI] == setting.NodeCheckPath {
		for _, key := range setting.CheckTarget() {
			delete(settings, key)
		}
	}
	return settings
}

// sendsHeader reports whether a wanted listener has the PROXY header once the plan is carried out.
func (p *planner) sendsHeader(wanted model.WantedListener) bool {
	existing := p.observed.Listener(wanted.Port)
	if existing == nil || !existing.Settings.IsOn(setting.ProxyProtocol) {
		return wanted.Settings.IsOn(setting.ProxyProtocol)
	}
	// What there is to report is reported when the listener itself is planned.
	trial := newPlanner(p.input)
	trial.only = p.only
	return trial.differences(p.compareListener(wanted, *existing))[setting.ProxyProtocol] != setting.Off
}

// getsHeader reports whether a wanted group gets the PROXY header from any listener. Its id is empty if it is new.
func (p *planner) getsHeader(index int, id string) bool {
	d := p.desired
	if !d.Sets[index].NodeCheck {
		return false
	}
	var managed []model.Port
	for _, wanted := range d.Listeners {
		if !d.OwnsListeners || wanted.Set != index {
			continue
		}
		if p.sendsHeader(wanted) {
			return true
		}
		managed = append(managed, wanted.Port)
	}
	return id != "" && slices.ContainsFunc(p.observed.ListenersOf(id), func(l model.Listener) bool {
		return l.Settings.IsOn(setting.ProxyProtocol) && !slices.Contains(managed, l.Port)
	})
}

// orderHeaderAndCheck keeps a group's check off kube-proxy for as long as a listener has the header.
func orderHeaderAndCheck(listenerStep *Step, group plannedGroup) {
	switch header := listenerStep.Written()[setting.ProxyProtocol]; {
	case group.checkMoved == nil:
	case header == setting.On:
		listenerStep.need(group.checkMoved)
	case header == setting.Off:
		group.checkMoved.need(listenerStep)
	}
}
