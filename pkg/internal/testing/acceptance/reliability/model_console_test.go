package reliability

import (
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// tamperedWeight is one that the controller never gives.
const tamperedWeight = 33

// tamper damages one of an app's ports at the console, whatever the controller is doing.
func (m *model) tamper(a *app) {
	b, _ := a.listenersIn(m.Cloud.Snapshot())
	port := oneOf(m, a.ports...)
	how := m.random.IntN(4)
	m.note("tamper with port %d of %s in way %d", port, a.name, how)
	m.change(func() { a.tampered = true })
	m.needsAudit = true
	group := b.groupOf(port)
	backend := rig.Find(group.Backends, func(b sim.Backend) bool { return ours(b.Description) })
	backend.Weight = tamperedWeight
	switch how {
	case 0:
		a.deleteListener(b.listener(port))
	case 1:
		a.stopListener(b.listener(port))
	case 2:
		a.onBackend(a.removeAction(), group.ID, backend)
	default:
		a.onBackend(a.reweighAction(), group.ID, backend)
	}
}

// addition is something that a person has put on a balancer.
type addition struct {
	console
	// owner is the Service whose own instance it is on, if any.
	owner           *app
	instance, group string
	// port is 0 for a backend in a Service's group.
	port int
	// looks is how it must stay.
	looks string
}

// in describes an addition, and is empty if it is gone.
func (added *addition) in(s sim.Snapshot) string {
	group := rig.Find(rig.Groups(s), func(g sim.ServerGroup) bool { return g.ID == added.group })
	if added.port == 0 {
		backend := rig.Find(group.Backends, func(b sim.Backend) bool { return !ours(b.Description) })
		if backend.ServerID == "" {
			return ""
		}
		return fmt.Sprint(backend)
	}
	listener := added.listenerIn(s)
	if listener.ID == "" {
		return ""
	}
	return fmt.Sprint(listener, group)
}

func (added *addition) listenerIn(s sim.Snapshot) sim.Listener {
	return rig.Find(balancers(s), func(b balancer) bool { return b.ID == added.instance }).listener(added.port)
}

// addByHand adds a backend or a port to a Service's balancer. It follows a rest, as nothing can protect what appears between a read and a write.
func (m *model) addByHand() {
	if len(m.live()) == 0 {
		return
	}
	a := oneOf(m, m.live()...)
	b := a.balancerOf(a.service())
	added := &addition{console: a.console, instance: b.ID}
	if !a.reuses() {
		added.owner = a
	}
	if m.oneIn(2) {
		added.group = b.groupOf(a.ports[0]).ID
		a.addForeignBackend(added.group, m.stranger)
	} else {
		added.port = 23
		added.group = a.addForeignPort(b.ID, added.port, m.stranger)
	}
	m.note("added port %d with %s to %s", added.port, added.group, a.name)
	m.protect(added)
}

func (m *model) protect(added *addition) {
	added.looks = added.in(m.Cloud.Snapshot())
	if added.looks == "" {
		m.t.Fatalf("the console did not add %s", added.group)
	}
	m.change(func() { m.additions = append(m.additions, added) })
}

// withdrawAdditions takes back what addByHand added, with any group that was left for its sake.
func (m *model) withdrawAdditions() {
	lasting := len(kinds())
	withdrawn := slices.Clone(m.additions[lasting:])
	m.change(func() { m.additions = m.additions[:lasting] })
	for _, added := range withdrawn {
		if added.port != 0 {
			added.deleteListener(added.balancer(added.instance).listener(added.port))
		}
		added.onBackend(added.removeAction(), added.group, added.foreignBackend(m.stranger))
		added.deleteGroup(added.group) // The cloud refuses that while it is in use.
	}
}
