package plan

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// The cloud is reported to refuse every change of a listener that redirects. Such a listener has no settings
// that matter, but for who may reach it, and no connections that last. So it is made anew with the right access.

// renewRedirect replaces a redirect if some changed settings concern its access. It reports whether it does.
// The new one has the description and the status of listener.
func (l listenerPlan) renewRedirect(existing, listener model.Listener, changed setting.Settings) bool {
	changed = changed.Access()
	if len(changed) == 0 {
		return false
	}
	deletion := l.delete(existing)
	deletion.need(l.ready, l.verify(listener, changed, true)).need(l.restrictions...)
	creation := l.createListener(listener, existing.Settings.With(changed).Access(), true).need(deletion)
	deletion.successor = creation

	// People are told of the settings, and not of the way to them.
	deletion.Changes, creation.Changes = nil, nil
	for _, key := range changed.Keys() {
		deletion.Changes = append(deletion.Changes, model.Change{Field: string(key), Found: existing.Settings[key], Wanted: changed[key]})
	}
	return true
}

// renews reports whether a deletion makes way for the same listener with other settings.
func (s *Step) renews() bool {
	if s.successor == nil {
		return false
	}
	old, next := s.Listener(), s.successor.Listener()
	return next.Port == old.Port && next.RedirectTo == old.RedirectTo
}

// restrictTargetsFirst lets the target of a redirect show that the cloud attaches an access list.
// A redirect that was deleted for a list which is refused could not come back.
func (l listenerPlan) restrictTargetsFirst() {
	for _, deletion := range l.listenerSteps {
		if !deletion.renews() || !deletion.successor.Written().IsOn(setting.ACLStatus) {
			continue
		}
		target := model.Port{Protocol: setting.HTTPS, Number: deletion.Listener().RedirectTo}
		for _, step := range l.listenerSteps {
			if step.Is(op.VerbUpdateListener) && step.Listener().Port == target && step.changesAccess() {
				deletion.need(step)
			}
		}
	}
}

// deleteRedirectsFirst orders the deletions, as the cloud refuses to delete a listener that another redirects to.
func (l listenerPlan) deleteRedirectsFirst() {
	for _, step := range l.listenerSteps {
		if !step.Is(op.VerbDeleteListener) || step.Listener().RedirectTo == 0 || step.renews() {
			continue
		}
		if target := l.deleted[model.Port{Protocol: setting.HTTPS, Number: step.Listener().RedirectTo}]; target != nil {
			target.need(step)
		}
	}
}
