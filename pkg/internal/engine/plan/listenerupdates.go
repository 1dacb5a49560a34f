package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file changes the listeners that exist and stay.

func (p *planner) compareListener(wanted model.WantedListener, existing model.Listener) comparison {
	c := comparison{scope: setting.Listener, protocol: existing.Protocol, wanted: wanted.Settings.With(), found: existing.Settings,
		Particulars: wanted.Particulars, retired: wanted.Retired, foreign: p.reused() && !p.mine(existing.Description)}
	if port := p.desired.Sets[wanted.Set].BackendPort; port != 0 {
		c.resets = setting.Settings{setting.HealthCheckPort: strconv.Itoa(int(port))}
	}
	return c
}

func (l listenerPlan) update(wanted model.WantedListener, existing model.Listener) {
	l.kept[existing.Port] = true
	group := l.groups[wanted.Set]
	wanted.Settings = withoutNodeCheck(wanted.Settings, l.desired.Sets[wanted.Set], l.sendsHeader(wanted))
	c := l.compareListener(wanted, existing)
	l.checkOnePort(wanted.Port, c, l.desired.Sets[wanted.Set])
	l.attachToListener(existing.Port, c.wanted, c.found)
	// No mistake holds up a port's first restriction of either sort.
	if getsAccessList(c) {
		c.Waiting = lists.Without(c.Waiting, setting.Key.IsAccess)
	}
	if getsClientCheck(c) {
		c.Waiting = lists.Missing(c.Waiting, []setting.Key{setting.CACert, setting.CACertID})
	}
	hasFurther := l.secrets.on(existing.Port).hasFurtherUploads(wanted, existing)
	if hasFurther {
		c.Waiting = lists.Union(c.Waiting, model.FurtherKeys()) // They get steps of their own.
	}
	changed := l.differences(c)
	c.found = l.afterRecentResets(c)

	listener := existing
	shortened := l.owner().Naming.Shorten(wanted.Description, model.MaxListenerDescription)
	described := existing.Description == wanted.Description || existing.Description == shortened
	if !described && (!l.limited() || l.opens(wanted)) {
		listener.Description = wanted.Description
	}
	accessWaits := slices.ContainsFunc(c.Waiting, setting.Key.IsAccess) || c.Withholds(setting.CACert)
	starts := existing.Stopped && !l.closed && !accessWaits && (!l.limited() || l.opens(wanted))
	if existing.RedirectTo != 0 {
		if !l.willServeHTTPS(existing.RedirectTo) {
			l.report(problem.Blocks, problem.InvalidAnnotation, problem.Setting(setting.ForwardPort),
				"redirects port %d to port %d, whose HTTPS listener would go; change or remove the redirect as well",
				existing.Number, existing.RedirectTo)
		}
		listener.Stopped = existing.Stopped && !starts
		if !l.renewRedirect(existing, listener, changed) && starts {
			l.start(existing)
		}
		return
	}
	var changes []model.Change
	if existing.GroupID != group.id && l.mayPoint(wanted, existing) {
		listener.GroupID = group.id
		changes = append(changes, model.Change{Field: "server group", Found: existing.GroupID, Wanted: group.id})
	}
	if existing.Description != listener.Description {
		changes = append(changes, model.Change{Field: "description", Found: existing.Description, Wanted: wanted.Description})
	}

	// The cloud may refuse a switch to hashing, which must not hold up the other changes.
	var hashing []*Step
	if scheduler := changed[setting.Scheduler]; strings.HasSuffix(scheduler, "ch") {
		delete(changed, setting.Scheduler)
		after := c
		after.found = c.found.With(changed)
		hashing = l.updateSteps(listener, after, setting.Settings{setting.Scheduler: scheduler})
	}
	steps := l.updateSteps(listener, c, changed)
	i := slices.IndexFunc(steps, func(s *Step) bool { return s.Op.(*op.UpdateListener).Action == "" })
	if i < 0 && len(changes) > 0 {
		i = len(steps)
		steps = append(steps, &Step{Op: &op.UpdateListener{Listener: listener, Update: c.update("")}, Resource: listener.String()})
	}
	var main *Step
	if i >= 0 {
		main = steps[i]
		main.Changes = append(changes, main.Changes...)
		orderHeaderAndCheck(main, group)
		if listener.GroupID != existing.GroupID {
			l.awaitGroup(main, listener, group)
			l.releases[existing.GroupID] = append(l.releases[existing.GroupID], main)
		}
		if !l.mine(existing.Description) {
			main.need(l.restrictions...) // The port starts to lead to this owner.
		}
		l.listenerSteps = append(l.listenerSteps, l.awaitSettings(main))
	}
	for _, step := range steps {
		l.add(step.need(l.ready, l.verify(listener, step.Written(), false)))
	}
	for _, step := range hashing {
		l.add(step.need(l.ready, main))
	}
	if hasFurther {
		l.updateFurther(wanted, existing, main)
	}
	if starts {
		l.start(existing).need(main)
	}
}

// getsAccessList reports whether a listener without an access list is to get one.
func getsAccessList(c comparison) bool {
	complete := c.wanted.IsOn(setting.ACLStatus) && c.wanted.Has(setting.ACLID) && c.wanted.Has(setting.ACLType)
	return complete && !c.found.IsOn(setting.ACLStatus)
}

// getsClientCheck reports whether a listener that asks for no client certificates is to do so.
func getsClientCheck(c comparison) bool {
	return c.wanted.IsOn(setting.CACert) && c.wanted.Has(setting.CACertID) && !c.found.IsOn(setting.CACert)
}

// maintain gives a listener of ours, which otherwise stays as it is, the firewall and the Secret's certificate.
func (l listenerPlan) maintain(listener model.Listener) {
	c := comparison{scope: setting.Listener, protocol: listener.Protocol, wanted: setting.Settings{}, found: listener.Settings}
	if l.firewall != "" {
		l.attachToListener(listener.Port, c.wanted, c.found)
	}
	secrets := l.secrets.on(listener.Port)
	fromSecrets := secrets.servesSecrets(listener)
	if secrets.certificate != "" && fromSecrets {
		c.wanted[setting.CertID] = secrets.certificateOn(listener.Port)
	}
	changed := c.wanted.With()
	maps.DeleteFunc(changed, func(key setting.Key, value string) bool {
		return c.found[key] == value || l.limited() && !l.essential(c, key, value)
	})
	if listener.RedirectTo != 0 {
		l.renewRedirect(listener, listener, changed)
		return
	}
	c.wanted = changed
	var main *Step
	for _, main = range l.updateSteps(listener, c, changed) {
		l.listenerSteps = append(l.listenerSteps, l.add(l.awaitSettings(main).need(l.ready)))
	}
	if wanted := (model.WantedListener{Port: listener.Port}); fromSecrets && secrets.hasFurtherUploads(wanted, listener) {
		l.updateFurther(wanted, listener, main)
	}
}

// awaitSettings keeps a change of a listener waiting until the firewall and the certificate that it names are ready.
func (l listenerPlan) awaitSettings(step *Step) *Step {
	if step.changesAccess() {
		step.need(l.restrictions...)
	}
	if secrets := l.secrets.on(step.Listener().Port); step.Written()[setting.CertID] == secrets.certificate {
		step.need(secrets.uploaded)
	}
	return step
}

func (p *planner) updateSteps(listener model.Listener, c comparison, changed setting.Settings) []*Step {
	return p.settingSteps(listener.String(), c, changed, func(u op.Update) op.Op {
		return &op.UpdateListener{Listener: listener, Update: u}
	})
}

func (l listenerPlan) start(listener model.Listener) *Step {
	step := &Step{Op: &op.StartListener{Listener: listener}, Resource: listener.String(),
		Changes: []model.Change{{Field: "status", Found: "stopped", Wanted: "running"}}}
	return l.add(step.need(l.ready).need(l.restrictions...))
}

// mayPoint reports whether an existing listener may be pointed at the wanted group.
func (p *planner) mayPoint(wanted model.WantedListener, existing model.Listener) bool {
	return !p.limited() || p.opens(wanted) || p.reroutes() && p.leadsToUs(existing)
}
