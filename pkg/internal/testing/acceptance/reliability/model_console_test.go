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
func (m *model) tamper(whole *app) {
	a := whole
	if whole.mobility != nil {
		a = oneOf(m, whole.onEachKind()...)
	}
	b, _ := a.listenersIn(m.Cloud.Snapshot())
	port := oneOf(m, a.ports...)
	how := m.random.IntN(4)
	m.note("tamper with port %d of %s in way %d", port, a.name, how)
	m.change(func() { whole.tampered = true })
	m.needsAudit = true
	harm(a.Admin, b.Listener(port), b.GroupBehind(port), how)
}

// harm damages a listener or its group in one of four ways.
func harm(a rig.Admin, listener sim.Listener, group sim.ServerGroup, how int) {
	backend := rig.Find(group.Backends, func(b sim.Backend) bool { return rig.Ours(b.Description) })
	backend.Weight = tamperedWeight
	switch how {
	case 0:
		a.DeleteListener(listener)
	case 1:
		a.StopListener(listener)
	case 2:
		a.OnBackend(a.RemoveAction(), group.ID, backend)
	default:
		a.OnBackend(a.ReweighAction(), group.ID, backend)
	}
}

// addition is something that a person has put on a balancer.
type addition struct {
	rig.Admin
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
		backend := rig.Find(group.Backends, func(b sim.Backend) bool { return !rig.Ours(b.Description) })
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
	return rig.BalancerIn(s, added.instance).Listener(added.port)
}

// addByHand adds a backend or a port to a Service's balancer.
// It follows a rest, as nothing can protect what appears between a read and a write.
func (m *model) addByHand() {
	if len(m.live()) == 0 {
		return
	}
	a := oneOf(m, m.live()...)
	b := m.BalancerOf(a.service())
	added := &addition{Admin: a.Admin, instance: b.ID}
	if !a.reuses() {
		added.owner = a
	}
	if m.oneIn(2) {
		added.group = b.GroupBehind(a.ports[0]).ID
		addForeignBackend(a.Admin, added.group, m.stranger)
	} else {
		added.port = 23
		added.group = addForeignPort(a.Admin, b.ID, added.port, m.stranger)
	}
	m.note("added port %d with %s to %s", added.port, added.group, a.name)
	m.protect(added)
}

func (m *model) protect(added *addition) {
	added.looks = added.in(m.Cloud.Snapshot())
	if added.looks == "" {
		m.T.Fatalf("the console did not add %s", added.group)
	}
	m.change(func() { m.additions = append(m.additions, added) })
}

// withdrawAdditions takes back what addByHand added, with any group that was left for its sake.
func (m *model) withdrawAdditions() {
	lasting := len(rig.Kinds())
	withdrawn := slices.Clone(m.additions[lasting:])
	m.change(func() { m.additions = m.additions[:lasting] })
	for _, added := range withdrawn {
		if added.port != 0 {
			added.DeleteListener(m.Balancer(added.instance).Listener(added.port))
		}
		added.OnBackend(added.RemoveAction(), added.group, foreignBackend(m.stranger))
		added.DeleteGroup(added.group) // The cloud refuses that while it is in use.
	}
}
