package lb

import (
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The cloud is reported to refuse every change of a listener that redirects. Such a listener has no settings
// that matter, but for who may reach it, and no connections that last. So it is made anew with the right access.

// renewRedirect replaces a redirect if some changed settings concern its access. It reports whether it does.
// The new one has the description and the status of listener.
func (l listenerPlan) renewRedirect(existing, listener Listener, changed setting.Settings) bool {
	changed = accessOnly(changed)
	if len(changed) == 0 {
		return false
	}
	deletion := l.delete(existing)
	deletion.need(l.ready, l.verify(listener, changed, true)).need(l.guards...)
	creation := l.createListener(listener, accessOnly(existing.Settings.With(changed)), true).need(deletion)
	deletion.successor, creation.replaces = creation, []*Step{deletion}

	// People are told of the settings, and not of the way to them.
	deletion.Changes, creation.Changes = nil, nil
	for _, key := range changed.Keys() {
		deletion.Changes = append(deletion.Changes, Change{Field: string(key), Found: existing.Settings[key], Wanted: changed[key]})
	}
	return true
}

func accessOnly(settings setting.Settings) setting.Settings {
	access := settings.With()
	maps.DeleteFunc(access, func(key setting.Key, _ string) bool { return !isAccessKey(key) })
	return access
}

// renews reports whether a deletion makes way for the same listener with other settings.
func (s *Step) renews() bool {
	return s.successor != nil && s.successor.Listener.Port == s.Listener.Port && s.successor.Listener.RedirectTo == s.Listener.RedirectTo
}

// restrictTargetsFirst lets the target of a redirect show that the cloud attaches an access list.
// A redirect that was deleted for a list which is refused could not come back.
func (l listenerPlan) restrictTargetsFirst() {
	for _, deletion := range l.listenerSteps {
		if !deletion.renews() || !deletion.successor.Settings.IsOn(setting.ACLStatus) {
			continue
		}
		target := Port{Protocol: setting.HTTPS, Number: deletion.Listener.RedirectTo}
		for _, step := range l.listenerSteps {
			if step.Op == UpdateListener && step.Listener.Port == target && slices.ContainsFunc(step.Settings.Keys(), isAccessKey) {
				deletion.need(step)
			}
		}
	}
}

// deleteRedirectsFirst orders the deletions, as the cloud refuses to delete a listener that another redirects to.
func (l listenerPlan) deleteRedirectsFirst() {
	for _, step := range l.listenerSteps {
		if step.Op != DeleteListener || step.Listener.RedirectTo == 0 || step.renews() {
			continue
		}
		if target := l.deleted[Port{Protocol: setting.HTTPS, Number: step.Listener.RedirectTo}]; target != nil {
			target.need(step)
		}
	}
}
