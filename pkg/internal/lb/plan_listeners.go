package lb

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// listenerPlan tracks the listeners while they are planned.
type listenerPlan struct {
	*planner
	// kept holds the existing listeners that stay, deleted those that go, and created the new ones.
	kept             map[Port]bool
	deleted, created map[Port]*Step
}

func (p *planner) planListeners() {
	l := listenerPlan{planner: p, kept: map[Port]bool{}, deleted: map[Port]*Step{}, created: map[Port]*Step{}}
	// A redirect needs its target, so the others go first.
	for _, redirects := range []bool{false, true} {
		for _, wanted := range p.desired.Listeners {
			if (wanted.RedirectTo != 0) == redirects {
				l.planListener(wanted)
			}
		}
	}
	for _, listener := range p.observed.Listeners {
		switch {
		case !p.mine(listener.Description) || l.kept[listener.Port]:
		case l.deleted[listener.Port] != nil:
		case !l.protected(listener.Port) && p.mayClose(listener):
			l.delete(listener)
		default:
			l.maintain(listener)
		}
	}
	l.restrictTargetsFirst()
	l.deleteRedirectsFirst()
}

// protected reports whether a listener is on a port that cannot be served as asked, and so stays as it is.
func (l listenerPlan) protected(port Port) bool {
	return l.skipped(port) || overlapsAny(l.plan.FailedPorts, port)
}

func (p *planner) skipped(port Port) bool { return overlapsAny(p.desired.SkippedPorts, port) }

func overlapsAny(ports map[Port]problem.Reason, port Port) bool {
	for other := range ports {
		if other.Overlaps(port) {
			return true
		}
	}
	return false
}

// maintain gives a listener of ours, which otherwise stays as it is, the firewall and the Secret's certificate.
func (l listenerPlan) maintain(listener Listener) {
	c := comparison{scope: setting.Listener, protocol: listener.Protocol, wanted: setting.Settings{}, found: listener.Settings}
	if l.firewall != "" {
		l.attachToListener(listener.Port, c.wanted, c.found)
	}
	if l.certificate != "" && listener.Protocol.EndsTLS() {
		c.wanted[setting.CertID] = l.certificate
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
	for _, step := range l.settingSteps(Step{Op: UpdateListener, Resource: listener.String(), Listener: listener}, c, changed) {
		l.listenerSteps = append(l.listenerSteps, l.add(l.awaitSettings(step).need(l.ready)))
	}
}

// awaitSettings holds a change of a listener back until the firewall and the certificate that it names are ready.
func (l listenerPlan) awaitSettings(step *Step) *Step {
	if slices.ContainsFunc(step.Settings.Keys(), isAccessKey) {
		step.need(l.guards...)
	}
	if step.Settings.Has(setting.CertID) {
		step.need(l.uploaded)
	}
	return step
}

func (l listenerPlan) refuse(port Port, reason problem.Reason, format string, args ...any) {
	l.plan.FailedPorts[port] = reason
	l.plan.Problems.Add(problem.Fails, reason, "port "+port.String(), format, args...)
}

func (l listenerPlan) planListener(wanted WantedListener) {
	if l.observed.Listener(wanted.Port) == nil {
		l.plan.Problems.Append(wanted.Lacks...)
	}
	if l.groups[wanted.Group].id == "" {
		l.plan.FailedPorts[wanted.Port] = problem.InvalidAnnotation // A problem says which.
		return
	}
	var existing *Listener
	var replaced []Listener
	for _, listener := range l.observed.Listeners {
		if !listener.Overlaps(wanted.Port) {
			continue
		}
		owner, named := l.Named(listener.Description)
		switch mine := l.mine(listener.Description) || l.abandoned(listener); {
		case !mine && named && l.reused():
			l.refuse(wanted.Port, problem.PortConflict, "the listener %s belongs to the Service %s/%s of cluster %s; choose another port", listener.Port, owner.Namespace, owner.Service, owner.ClusterID)
			return
		case !mine && listener.Port != wanted.Port:
			l.refuse(wanted.Port, problem.PortConflict, "the listener %s was not made by this Service; delete it, or choose another port", listener.Port)
			return
		case listener.Port == wanted.Port && listener.RedirectTo == wanted.RedirectTo:
			existing = &listener
		default:
			replaced = append(replaced, listener)
		}
	}
	wanted.Settings = wanted.Settings.With()
	if wanted.Port.Protocol.EndsTLS() && l.certificate != "" {
		wanted.Settings[setting.CertID] = l.certificate
	}
	switch {
	case existing != nil && (l.mine(existing.Description) || l.opens(wanted) || !l.reused()):
		l.update(wanted, *existing)
	case existing == nil && l.opens(wanted):
		l.create(wanted, replaced)
	default:
		l.plan.FailedPorts[wanted.Port] = problem.InvalidAnnotation // A problem says which.
	}
}

func (l listenerPlan) create(wanted WantedListener, replaced []Listener) {
	port, group := wanted.Port, l.groups[wanted.Group]
	target := Port{Protocol: setting.HTTPS, Number: wanted.RedirectTo}
	if port.Protocol.EndsTLS() && wanted.Settings[setting.CertID] == "" && l.desired.UsesSecret {
		l.refuse(port, problem.InvalidCertificate, "opens once the Secret holds a valid certificate")
		return
	}
	if port.Protocol.EndsTLS() && wanted.Settings[setting.CertID] == "" {
		l.refuse(port, problem.InvalidCertificate, "needs a certificate; set %s or %s", annotation.Of(setting.CertID), annotation.TLSSecret)
		return
	}
	if wanted.RedirectTo != 0 && !l.willServeHTTPS(wanted.RedirectTo) {
		l.refuse(port, problem.PortUnsupported, "%s redirects to port %d, which has no HTTPS listener", setting.ForwardPort, wanted.RedirectTo)
		return
	}
	var inherited setting.Settings
	for _, old := range slices.Concat(l.displaced, replaced) {
		if old.Overlaps(port) {
			inherited = old.Settings
		}
	}
	l.attachToListener(port, wanted.Settings, inherited)
	// The old listener is the only trace of this restriction.
	if inherited.IsOn(setting.ACLStatus) && !wanted.Settings.Has(setting.ACLStatus) {
		l.refuse(port, problem.PortConflict, "the listener that this replaces has the access list %s, which the Service does not name; set %s, %s and %s to keep it, or %[2]s: off",
			inherited[setting.ACLID], setting.ACLStatus, setting.ACLID, setting.ACLType)
		return
	}
	listener := Listener{Port: port, Description: wanted.Description, RedirectTo: wanted.RedirectTo}
	if wanted.RedirectTo == 0 {
		listener.GroupID = group.id
	}

	// Whatever the new listener needs is made sure of before the old one goes.
	verified := l.verify(listener, wanted.Settings, len(replaced) > 0)
	prepare := func(step *Step) *Step {
		l.awaitGroup(step, listener, group)
		if wanted.Settings.IsOn(setting.ProxyProtocol) {
			step.need(group.checkMoved)
		}
		if port.Protocol.EndsTLS() {
			step.need(l.uploaded)
		}
		return step.need(l.ready, verified, l.created[target]).need(l.guards...)
	}
	for _, old := range replaced {
		prepare(l.delete(old))
	}
	settings := l.initial(wanted.Settings, setting.Listener, port.Protocol, l.desired.Groups[wanted.Group])
	settings = withoutNodeCheck(settings, l.desired.Groups[wanted.Group], settings.IsOn(setting.ProxyProtocol))
	step := prepare(l.createListener(listener, settings, len(replaced) > 0))
	step.awaited = wanted.Awaited
	if len(replaced) == 0 {
		step.need(l.privacy...)
	}
	l.created[port] = step
	for _, old := range replaced {
		deletion := l.deleted[old.Port]
		deletion.successor = step.need(deletion)
		step.replaces = append(step.replaces, deletion)
	}
}

// createListener adds the steps that make a listener and start it, unless it is to stay stopped, and returns the first.
func (p *planner) createListener(listener Listener, settings setting.Settings, reopens bool) *Step {
	name := listener.String()
	listener.ID, listener.Settings = placeholder("listener "+name), nil
	first, later := p.splitLater(settings, setting.Listener, listener.Protocol)
	step := p.add(&Step{Op: CreateListener, Resource: name, Listener: listener, Settings: first, makes: listener.ID, reopens: reopens,
		Changes: append(missing("listener", name), describe(first)...)})
	if listener.RedirectTo != 0 {
		step.Changes = append(step.Changes, missing(string(setting.ForwardPort), strconv.Itoa(int(listener.RedirectTo)))...)
	}
	c := comparison{scope: setting.Listener, protocol: listener.Protocol, wanted: settings}
	extras := p.settingSteps(Step{Op: UpdateListener, Resource: name, Listener: listener, reopens: reopens}, c, later)
	for _, extra := range extras {
		p.add(extra.need(step))
	}
	if p.CreatedStopped && !listener.Stopped {
		p.add(&Step{Op: StartListener, Resource: name, Listener: listener, reopens: reopens}).need(step).follow(extras...)
	}
	return step
}

// successors lists the listeners that replace the deleted ones among some steps. What an old
// listener uses waits for them too, as it comes back if they are refused.
func successors(steps []*Step) []*Step {
	var creations []*Step
	for _, step := range steps {
		creations = appendSteps(creations, []*Step{step.successor})
	}
	return creations
}

// willServeHTTPS reports whether a redirect to a port has a target once the plan is carried out.
func (l listenerPlan) willServeHTTPS(number int32) bool {
	target := Port{Protocol: setting.HTTPS, Number: number}
	found := l.observed.Listener(target)
	return l.created[target] != nil || l.kept[target] ||
		found != nil && l.deleted[target] == nil && (!l.mine(found.Description) || l.protected(target))
}

// awaitGroup holds a step back until the listener's group has backends.
func (l listenerPlan) awaitGroup(step *Step, listener Listener, group plannedGroup) {
	if listener.GroupID == "" {
		return
	}
	step.need(group.created).follow(group.adds...)
	step.Group.ID = group.id
	// A port that serves nothing yet loses nothing by opening on an empty group.
	if step.Op != CreateListener && len(group.active) > 0 {
		step.whenFilled = group.active
	}
}

// verify checks the certificates that a listener is about to get, and before a replacement its access lists too.
func (l listenerPlan) verify(listener Listener, settings setting.Settings, replacing bool) *Step {
	checked := setting.Settings{}
	for key, value := range settings {
		if value != "" && value != l.certificate && value != l.firewall &&
			(key == setting.CertID || key == setting.DomainExtensions || key == setting.ACLID && replacing) {
			checked[key] = value
		}
	}
	if !l.Verifies && !replacing || len(checked) == 0 {
		return nil
	}
	return l.add(&Step{Op: VerifyListener, Resource: listener.String(), Listener: listener, Settings: checked})
}

func (p *planner) compareListener(wanted WantedListener, existing Listener) comparison {
	c := comparison{scope: setting.Listener, protocol: existing.Protocol, wanted: wanted.Settings.With(), found: existing.Settings,
		retired: wanted.Retired, unproven: p.reused() && !p.mine(existing.Description)}
	if port := p.desired.Groups[wanted.Group].BackendPort; port != 0 {
		c.resets = setting.Settings{setting.HealthCheckPort: strconv.Itoa(int(port))}
	}
	return c
}

func (l listenerPlan) update(wanted WantedListener, existing Listener) {
	l.kept[existing.Port] = true
	group := l.groups[wanted.Group]
	wanted.Settings = withoutNodeCheck(wanted.Settings, l.desired.Groups[wanted.Group], l.sendsHeader(wanted))
	c := l.compareListener(wanted, existing)
	l.checkOnePort(wanted.Port, c, l.desired.Groups[wanted.Group])
	l.attachToListener(existing.Port, c.wanted, c.found)
	changed := l.differences(c)
	c.found = l.afterRecentResets(c)

	listener := existing
	described := existing.Description == wanted.Description || existing.Description == l.fit(wanted.Description, maxListenerDescription)
	if !described && (!l.limited() || l.opens(wanted)) {
		listener.Description = wanted.Description
	}
	starts := existing.Stopped && !l.closed && (!l.limited() || l.opens(wanted))
	if existing.RedirectTo != 0 {
		if !l.willServeHTTPS(existing.RedirectTo) {
			l.report(problem.Blocks, problem.InvalidAnnotation, setting.ForwardPort,
				"redirects port %d to port %d, whose HTTPS listener would go; change or remove the redirect as well", existing.Number, existing.RedirectTo)
		}
		listener.Stopped = existing.Stopped && !starts
		if !l.renewRedirect(existing, listener, changed) && starts {
			l.start(existing)
		}
		return
	}
	var changes []Change
	if existing.GroupID != group.id && l.mayPoint(wanted, existing) {
		listener.GroupID = group.id
		changes = append(changes, Change{Field: "server group", Found: existing.GroupID, Wanted: group.id})
	}
	if existing.Description != listener.Description {
		changes = append(changes, Change{Field: "description", Found: existing.Description, Wanted: wanted.Description})
	}

	base := Step{Op: UpdateListener, Resource: existing.String(), Listener: listener, Found: c.found, Wanted: c.wanted}
	// The cloud may refuse a switch to hashing, which must not hold up the other changes.
	var hashing []*Step
	if scheduler := changed[setting.Scheduler]; strings.HasSuffix(scheduler, "ch") {
		delete(changed, setting.Scheduler)
		after := c
		after.found = c.found.With(changed)
		hashing = l.settingSteps(base, after, setting.Settings{setting.Scheduler: scheduler})
	}
	steps := l.settingSteps(base, c, changed)
	i := slices.IndexFunc(steps, func(s *Step) bool { return s.Action == "" })
	if i < 0 && len(changes) > 0 {
		i, steps = len(steps), append(steps, &base)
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
			main.need(l.guards...) // The port starts to lead to this Service.
		}
		l.listenerSteps = append(l.listenerSteps, l.awaitSettings(main))
	}
	for _, step := range steps {
		l.add(step.need(l.ready, l.verify(listener, step.Settings, false)))
	}
	for _, step := range hashing {
		l.add(step.need(l.ready, main))
	}
	if starts {
		l.start(existing).need(main)
	}
}

func (l listenerPlan) start(listener Listener) *Step {
	step := &Step{Op: StartListener, Resource: listener.String(), Listener: listener, Changes: []Change{{Field: "status", Found: "stopped", Wanted: "running"}}}
	return l.add(step.need(l.ready).need(l.guards...))
}

// mayPoint reports whether an existing listener may be pointed at the wanted group.
func (p *planner) mayPoint(wanted WantedListener, existing Listener) bool {
	return !p.limited() || p.opens(wanted) || p.reroutes() && p.leadsToUs(existing)
}

func isAccessKey(key setting.Key) bool {
	return key == setting.ACLStatus || key == setting.ACLID || key == setting.ACLType
}

func (l listenerPlan) delete(listener Listener) *Step {
	if step := l.deleted[listener.Port]; step != nil {
		return step
	}
	step := l.add(&Step{Op: DeleteListener, Resource: listener.String(), Listener: listener, Disruptive: true, Changes: surplus("listener", listener.String())})
	l.deleted[listener.Port] = step
	l.releases[listener.GroupID] = append(l.releases[listener.GroupID], step)
	l.listenerSteps = append(l.listenerSteps, step)
	return step
}
