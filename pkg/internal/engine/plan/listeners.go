package plan

import (
	"slices"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// listenerPlan tracks the listeners while they are planned.
type listenerPlan struct {
	*planner
	// kept holds the existing listeners that stay, deleted those that go, and created the new ones.
	kept             map[model.Port]bool
	deleted, created map[model.Port]*Step
}

func (p *planner) planListeners() {
	l := listenerPlan{planner: p, kept: map[model.Port]bool{}, deleted: map[model.Port]*Step{}, created: map[model.Port]*Step{}}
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

// wantedOn returns the listener that is asked for on a port, or on a part of it, or nil.
func (p *planner) wantedOn(port model.Port) *model.WantedListener {
	if i := slices.IndexFunc(p.desired.Listeners, func(l model.WantedListener) bool { return l.Port.Overlaps(port) }); i >= 0 {
		return &p.desired.Listeners[i]
	}
	return nil
}

// protected reports whether a listener is on a port that cannot be served as asked, and so stays as it is.
func (l listenerPlan) protected(port model.Port) bool {
	return l.skipped(port) || overlapsAny(l.plan.FailedPorts, port)
}

func (p *planner) skipped(port model.Port) bool { return overlapsAny(p.desired.SkippedPorts, port) }

func overlapsAny(ports map[model.Port]problem.Reason, port model.Port) bool {
	for other := range ports {
		if other.Overlaps(port) {
			return true
		}
	}
	return false
}

func (l listenerPlan) refuse(port model.Port, reason problem.Reason, format string, args ...any) {
	l.plan.FailedPorts[port] = reason
	l.plan.Problems.Add(problem.Fails, reason, "port "+port.String(), l.worded(format), args...)
}

func (l listenerPlan) planListener(wanted model.WantedListener) {
	if l.observed.Listener(wanted.Port) == nil {
		l.plan.Problems.Append(wanted.Lacks...)
	}
	if l.groups[wanted.Set].id == "" {
		l.plan.FailedPorts[wanted.Port] = problem.InvalidAnnotation // A problem says which.
		return
	}
	var existing *model.Listener
	var replaced []model.Listener
	for _, listener := range l.observed.Listeners {
		if !listener.Overlaps(wanted.Port) {
			continue
		}
		owner, named := l.owner().Naming.Parse(listener.Description)
		switch mine := l.mine(listener.Description) || l.abandoned(listener); {
		case !mine && named && l.reused():
			l.refuse(wanted.Port, problem.PortConflict,
				"the listener %s belongs to the %s of cluster %s; choose another port", listener.Port, owner, owner.ClusterID)
			return
		case !mine && listener.Port != wanted.Port:
			l.refuse(wanted.Port, problem.PortConflict,
				"the listener %s was not made by this {owner}; delete it, or choose another port", listener.Port)
			return
		case listener.Port == wanted.Port && listener.RedirectTo == wanted.RedirectTo:
			existing = &listener
		default:
			replaced = append(replaced, listener)
		}
	}
	wanted.Settings = wanted.Settings.With()
	if secrets := l.secrets.on(wanted.Port); takesSecrets(wanted) && secrets.certificate != "" {
		wanted.Settings[setting.CertID] = secrets.certificateOn(wanted.Port)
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

func (l listenerPlan) create(wanted model.WantedListener, replaced []model.Listener) {
	port, group, secrets := wanted.Port, l.groups[wanted.Set], l.secrets.on(wanted.Port)
	target := model.Port{Protocol: setting.HTTPS, Number: wanted.RedirectTo}
	if port.Protocol.EndsTLS() && wanted.Settings[setting.CertID] == "" && secrets.used {
		l.refuse(port, problem.InvalidCertificate, "opens once the Secret holds a valid certificate")
		return
	}
	if port.Protocol.EndsTLS() && wanted.Settings[setting.CertID] == "" {
		l.plan.FailedPorts[port] = problem.InvalidCertificate
		lack := problem.New(problem.Fails, problem.InvalidCertificate, "port "+port.String(), "needs a certificate")
		l.plan.Problems.Append(lack.With(problem.StateCertificate))
		return
	}
	if wanted.RedirectTo != 0 && !l.willServeHTTPS(wanted.RedirectTo) {
		l.refuse(port, problem.PortUnsupported,
			"%s redirects to port %d, which has no HTTPS listener", setting.ForwardPort, wanted.RedirectTo)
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
		l.refuse(port, problem.PortConflict,
			"the listener that this replaces has the access list %s, which the {owner} does not name; "+
				"set %s, %s and %s to keep it, or %[2]s: off",
			inherited[setting.ACLID], setting.ACLStatus, setting.ACLID, setting.ACLType)
		return
	}
	listener := model.Listener{Port: port, Description: wanted.Description, RedirectTo: wanted.RedirectTo}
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
		if takesSecrets(wanted) {
			step.need(secrets.uploaded)
		}
		return step.need(l.ready, verified, l.created[target]).need(l.restrictions...)
	}
	for _, old := range replaced {
		prepare(l.delete(old))
	}
	settings := l.initial(wanted.Settings, setting.Listener, port.Protocol, l.desired.Sets[wanted.Set], wanted.Waiting)
	secrets.addFurther(wanted, settings)
	settings = withoutNodeCheck(settings, l.desired.Sets[wanted.Set], settings.IsOn(setting.ProxyProtocol))
	step := prepare(l.createListener(listener, settings, len(replaced) > 0))
	step.awaited = wanted.Awaited
	if len(replaced) == 0 {
		step.need(l.privacy...)
	}
	l.created[port] = step
	for _, old := range replaced {
		deletion := l.deleted[old.Port]
		deletion.successor = step.need(deletion)
	}
}

// createListener adds the steps that make a listener and start it, unless it is to stay stopped, and returns the first.
func (p *planner) createListener(listener model.Listener, settings setting.Settings, reopens bool) *Step {
	name := listener.String()
	listener.ID = "(new listener " + name + ")"
	listener.Settings = nil
	first, later := p.splitLater(settings, setting.Listener, listener.Protocol)
	step := p.add(&Step{Op: &op.CreateListener{Listener: listener, Settings: first}, Resource: name, Makes: listener.ID,
		Reopens: reopens, Changes: append(missing("listener", name), describe(first)...)})
	if listener.RedirectTo != 0 {
		step.Changes = append(step.Changes, missing(string(setting.ForwardPort), strconv.Itoa(int(listener.RedirectTo)))...)
	}
	extras := p.updateSteps(listener, comparison{scope: setting.Listener, protocol: listener.Protocol, wanted: settings}, later)
	for _, extra := range extras {
		extra.Reopens = reopens
		p.add(extra.need(step).need(p.uploadsFor(extra)...))
	}
	if p.traits.CreatedStopped && !listener.Stopped {
		p.add(&Step{Op: &op.StartListener{Listener: listener}, Resource: name, Reopens: reopens}).need(step).follow(extras...)
	}
	return step
}

// successors lists the listeners that replace the deleted ones among some steps. What an old
// listener uses waits for them too, as it comes back if they are refused.
func successors(steps []*Step) []*Step {
	var creations []*Step
	for _, step := range steps {
		creations = appendSteps(creations, step.successor)
	}
	return creations
}

// willServeHTTPS reports whether a redirect to a port has a target once the plan is carried out.
func (l listenerPlan) willServeHTTPS(number int32) bool {
	target := model.Port{Protocol: setting.HTTPS, Number: number}
	found := l.observed.Listener(target)
	return l.created[target] != nil || l.kept[target] ||
		found != nil && l.deleted[target] == nil && (!l.mine(found.Description) || l.protected(target))
}

// awaitGroup keeps a step waiting until the listener's group has backends.
func (l listenerPlan) awaitGroup(step *Step, listener model.Listener, group plannedGroup) {
	if listener.GroupID == "" {
		return
	}
	step.need(group.created).follow(group.adds...)
	// A port that serves nothing yet loses nothing by opening on an empty group.
	if !step.Is(op.VerbCreateListener) && len(group.active) > 0 {
		step.WhenFilled = &Filling{GroupID: group.id, Active: group.active}
	}
}

// verify checks the certificates that a listener is about to get, and before a replacement its access lists too.
func (l listenerPlan) verify(listener model.Listener, settings setting.Settings, replacing bool) *Step {
	checked := setting.Settings{}
	for key, value := range settings {
		if value != "" && !l.secrets.isDefault(value) && value != l.firewall &&
			(key == setting.CertID || key == setting.DomainExtensions || key == setting.ACLID && replacing) {
			checked[key] = value
		}
	}
	if !l.traits.Verifies && !replacing || len(checked) == 0 {
		return nil
	}
	return l.add(&Step{Op: &op.VerifyListener{Listener: listener, Settings: checked}, Resource: listener.String()})
}

func (l listenerPlan) delete(listener model.Listener) *Step {
	if step := l.deleted[listener.Port]; step != nil {
		return step
	}
	step := l.add(&Step{Op: &op.DeleteListener{Listener: listener}, Resource: listener.String(), Disruptive: true,
		Changes: surplus("listener", listener.String())})
	l.deleted[listener.Port] = step
	l.releases[listener.GroupID] = append(l.releases[listener.GroupID], step)
	l.listenerSteps = append(l.listenerSteps, step)
	return step
}
