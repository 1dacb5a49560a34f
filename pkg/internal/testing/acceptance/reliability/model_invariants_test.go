package reliability

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// outsider is a client that no source range of the model covers.
const outsider = "192.0.2.200"

// checkInvariants sees every state of the cloud.
func (m *model) checkInvariants(now sim.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.previous
	m.previous = now
	if m.T.Failed() {
		return
	}
	m.checkAdditions(now)
	m.checkSharedNLB(now)
	for _, a := range m.knownOnEachKind() {
		m.checkAccess(a, now)
		m.checkPrivacy(a, before, now)
		b, _ := a.listenersIn(before)
		if a.deleting || a.tampered || m.mayRelease(a, b.ID) {
			continue
		}
		for _, port := range a.ports {
			was := m.activeTargets(a, before, port)
			is := m.activeTargets(a, now, port)
			m.checkHealthyBackendStays(a, port, was, is)
			m.checkUnreadyBackendsStay(a, port, was, is)
			m.checkUnreadyBackendsAreNotAdded(a, port, was, is)
		}
	}
}

func (m *model) checkAdditions(now sim.Snapshot) {
	for _, added := range m.additions {
		goesWithInstance := added.owner != nil &&
			(added.owner.deleting && !added.owner.preserved() || m.mayRelease(added.owner, added.instance))
		if goesWithInstance {
			continue
		}
		looks := added.in(now)
		m.verify(foreignUntouched, looks == added.looks, "it was %s, and is %s", added.looks, looks)
		if added.port != 0 && m.hasRestrictedService(added.instance) {
			m.verify(foreignPortOpen, rig.Admits(now, added.listenerIn(now), outsider), "port %d of %s", added.port, added.instance)
		}
	}
}

// hasRestrictedService reports whether a Service on a shared instance has had source ranges since the last rest.
func (m *model) hasRestrictedService(instance string) bool {
	return slices.ContainsFunc(m.knownOnEachKind(), func(a *app) bool { return a.sharedID == instance && !a.neverRestricted })
}

func (m *model) checkSharedNLB(now sim.Snapshot) {
	if slices.ContainsFunc(m.known(), func(a *app) bool { return a.asksForPublic() || a.removed[addressTypeKey] }) {
		shared := rig.Find(now.NLBs, func(lb sim.NLB) bool { return lb.ID == m.shared[rig.NLB] })
		m.verify(sharedNLBPrivate, shared.AddressType == "Intranet", "it is %s", shared.AddressType)
	}
}

func (m *model) checkAccess(a *app, now sim.Snapshot) {
	b, listeners := a.listenersIn(now)
	for _, listener := range listeners {
		if !rig.Runs(listener) {
			continue
		}
		open := rig.Admits(now, listener, outsider)
		switch {
		case a.alwaysRestricted && b.ID == m.shared[rig.NLB]:
			m.verify(sharedNLBPortClosed, !open, "port %d of %s", listener.Port, a)
		case a.alwaysRestricted:
			m.verify(restrictedPortClosed, !open, "port %d of %s", listener.Port, a)
		case a.neverRestricted && m.hasRestrictedService(b.ID):
			m.verify(neighbourPortOpen, open, "port %d of %s", listener.Port, a)
		case a.neverRestricted:
			m.verify(unrestrictedPortOpen, open, "port %d of %s", listener.Port, a)
		}
	}
}

// activeTargets lists the nodes and pods of ours that get a port's new connections.
func (m *model) activeTargets(a *app, s sim.Snapshot, port int) []string {
	b, _ := a.listenersIn(s)
	listener := b.Listener(port)
	if !rig.Runs(listener) || listener.Status == "Provisioning" {
		return nil
	}
	var targets []string
	for _, backend := range b.GroupBehind(port).Backends {
		if backend.Weight > 0 && rig.Ours(backend.Description) {
			targets = append(targets, m.target(backend))
		}
	}
	return targets
}

// keptItsPlace reports whether a target has given no reason for its removal since the last rest, readiness of nodes aside.
func (m *model) keptItsPlace(a *app, target string) bool {
	host := m.hostOf(a, target)
	if host == nil || host.wasGone {
		return false
	}
	if a.mode == clusterMode && target == host.name {
		return true
	}
	return !a.lostPod[target] && slices.ContainsFunc(a.pods, func(p pod) bool { return p.isRunning() && p.isAt(target) })
}

func (m *model) checkHealthyBackendStays(a *app, port int, was, is []string) {
	staysHealthy := func(target string) bool { return m.keptItsPlace(a, target) && m.hostOf(a, target).isSteady() }
	// A write that is on its way may have taken any of these for healthy.
	wasHealthy := func(target string) bool {
		host := m.hostOf(a, target)
		return a.wasReady[target] || host != nil && target == host.name && host.wasReady
	}
	if !a.hadNoReadyPod && !a.closedPorts[port] && slices.ContainsFunc(was, staysHealthy) {
		m.verify(healthyBackendStays, slices.ContainsFunc(is, wasHealthy), "port %d of %s went from %v to %v", port, a, was, is)
	}
}

func (m *model) checkUnreadyBackendsStay(a *app, port int, was, is []string) {
	// A new group need not take what is not ready. With no pod running, a terminating one may have stood in.
	if a.reshaped || a.hadNoPod && a.mode != clusterMode {
		return
	}
	for _, target := range was {
		host := m.hostOf(a, target)
		if !m.keptItsPlace(a, target) || host.isSteady() {
			continue
		}
		if time.Since(host.doubtedAt) < grace {
			m.verify(unreadyBackendHasGrace, slices.Contains(is, target), "port %d of %s lost %s", port, a, target)
		} else {
			m.verify(unreadyBackendIsLastResort, len(is) > 0, "port %d of %s lost all of %v", port, a, was)
		}
	}
}

func (m *model) checkUnreadyBackendsAreNotAdded(a *app, port int, was, is []string) {
	neverReady := func(n *machine) bool { return n != nil && n.isUnready() && !n.wasReady }
	tempted := slices.ContainsFunc(a.pods, func(p pod) bool { return neverReady(p.node) }) ||
		a.mode == clusterMode && slices.ContainsFunc(m.nodes, neverReady)
	if !tempted || a.hadNoReadyPod {
		return
	}
	for _, target := range is {
		if !slices.Contains(was, target) {
			m.verify(unreadyBackendNotAdded, !neverReady(m.hostOf(a, target)), "port %d of %s gained %s", port, a, target)
		}
	}
}
