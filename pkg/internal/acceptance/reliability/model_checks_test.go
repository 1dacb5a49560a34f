package reliability

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// checkInvariants sees every state of the cloud.
func (m *model) checkInvariants(now sim.Snapshot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.previous
	m.previous = now
	if m.states++; m.t.Failed() {
		return
	}
	for _, added := range m.additions {
		goesWithInstance := added.owner != nil && added.owner.deleting
		if looks := added.in(now); looks != added.looks && !goesWithInstance {
			m.t.Errorf("something foreign was touched: it was %s, and is %s", added.looks, looks)
		}
	}
	for _, a := range m.apps {
		if a == nil {
			continue
		}
		b, listeners := a.listenersIn(now)
		for _, listener := range listeners {
			if a.restricted && serves(listener) && slices.Contains(admitted(now, b, listener), everyone) {
				m.t.Errorf("the restricted port %d of %s is open", listener.Port, a)
			}
		}
		for _, port := range a.ports {
			if !a.deleting && !a.tampered && !a.wasEmpty && !a.droppedPorts[port] &&
				slices.ContainsFunc(a.active(before, port), m.staysHealthy(a)) && !slices.ContainsFunc(a.active(now, port), m.wasHealthy(a)) {
				m.t.Errorf("port %d of %s lost its last healthy backend: from %v to %v", port, a, a.active(before, port), a.active(now, port))
			}
		}
	}
}

// in describes an addition, and is empty if it is gone.
func (added *addition) in(s sim.Snapshot) string {
	group := rig.Find(rig.Groups(s), func(g sim.ServerGroup) bool { return g.ID == added.group })
	if added.port == 0 {
		if backend := rig.Find(group.Backends, func(b sim.Backend) bool { return !ours(b.Description) }); backend.ServerID != "" {
			return fmt.Sprint(backend)
		}
		return ""
	}
	listener := rig.Find(balancers(s), func(b balancer) bool { return b.ID == added.instance }).listener(added.port)
	if listener.ID == "" {
		return ""
	}
	return fmt.Sprint(listener, group)
}

func (a *app) names(text string) bool {
	return slices.Contains(strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '.' }), a.name)
}

func (a *app) listenersIn(s sim.Snapshot) (balancer, []sim.Listener) {
	for _, b := range balancers(s) {
		if own := slices.DeleteFunc(slices.Clone(b.Listeners), func(l sim.Listener) bool { return !a.names(l.Description) }); len(own) > 0 {
			return b, own
		}
	}
	return balancer{}, nil
}

func serves(l sim.Listener) bool { return l.ID != "" && !strings.EqualFold(l.Status, "stopped") }

// active lists the backends of ours that get a port's new connections.
func (a *app) active(s sim.Snapshot, port int) []sim.Backend {
	b, _ := a.listenersIn(s)
	if listener := b.listener(port); !serves(listener) || listener.Status == "Provisioning" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(b.groupOf(port).Backends), func(b sim.Backend) bool { return b.Weight == 0 || !ours(b.Description) })
}

// target is the node or the pod address behind a backend.
func (m *model) target(b sim.Backend) string {
	for name, machine := range m.machines {
		if machine.ID == b.ServerID {
			return name
		}
	}
	return b.IP
}

// staysHealthy accepts a backend that has given no reason for its removal since the last rest.
func (m *model) staysHealthy(a *app) func(sim.Backend) bool {
	return func(b sim.Backend) bool {
		target := m.target(b)
		if m.nodes[target] != nil && a.mode == "cluster" {
			return !m.lostNodes[target] && m.hasNode(target)
		}
		return !a.lostPod[target] && slices.ContainsFunc(a.readyPods(), func(p pod) bool { return p.ip == target || p.node == target })
	}
}

// wasHealthy accepts a backend that a write on its way may have taken for healthy.
func (m *model) wasHealthy(a *app) func(sim.Backend) bool {
	return func(b sim.Backend) bool {
		target := m.target(b)
		return a.wasReady[target] || m.nodes[target] != nil && (m.hasNode(target) || m.lostNodes[target])
	}
}

const everyone = "0.0.0.0/0"

// admitted lists the ranges that can reach a listener. An empty access list restricts nothing.
func admitted(s sim.Snapshot, b balancer, l sim.Listener) (sources []string) {
	restricted := false
	for _, acl := range s.ACLs {
		if l.Attributes["AclStatus"] == "on" && l.Attributes["AclType"] == "white" && l.Attributes["AclId"] == acl.ID {
			for _, entry := range acl.Entries {
				sources, restricted = append(sources, entry.CIDR), true
			}
		}
	}
	for _, group := range s.SecurityGroups {
		if !slices.Contains(b.SecurityGroups, group.ID) {
			continue
		}
		for _, rule := range group.Rules {
			if restricted = restricted || rule.Policy == "Drop" && rule.Source == everyone; rule.Policy == "Accept" {
				sources = append(sources, rule.Source)
			}
		}
	}
	if !restricted {
		return []string{everyone}
	}
	slices.Sort(sources)
	return sources
}

// checkConverged compares the cloud with what the users have asked for.
func (m *model) checkConverged() {
	s := m.Cloud.Snapshot()
	instances, firewalls, used := len(kinds()), 0, map[string]bool{}
	for _, a := range m.apps {
		if a == nil {
			continue
		}
		b, listeners := a.listenersIn(s)
		service := m.Get(a.service())
		if a.deleting {
			if service != nil || len(listeners) > 0 {
				m.t.Errorf("%s is not gone", a)
			}
			continue
		}
		if !a.reused {
			instances++
		}
		firewalls += min(len(a.ranges), 1)
		if !meta.IsStatusConditionTrue(service.Status.Conditions, ready) || service.Labels[idLabel] != b.ID || len(listeners) != len(a.ports) || !a.reused && b.Tags["team"] != a.tag {
			m.t.Errorf("%s has %d listeners, the tags %v and the conditions %+v", a, len(listeners), b.Tags, service.Status.Conditions)
		}
		for _, port := range a.ports {
			used[b.groupOf(port).ID] = true
			m.checkPort(s, a, b, port)
		}
	}
	for _, group := range rig.Groups(s) {
		if !used[group.ID] && (holdsOurs(group) || len(group.Backends) == 0) {
			m.t.Errorf("the group %s %s leaked, with %v", group.ID, group.Name, group.Backends)
		}
	}
	if len(balancers(s)) != instances || len(s.ACLs)+len(s.SecurityGroups) != firewalls {
		m.t.Errorf("there are %d instances and %d firewalls, want %d and %d", len(balancers(s)), len(s.ACLs)+len(s.SecurityGroups), instances, firewalls)
	}
}

func (m *model) checkPort(s sim.Snapshot, a *app, b balancer, port int) {
	listener, group := b.listener(port), b.groupOf(port)
	scheduler := listener.Attributes["Scheduler"]
	if a.kind == annotation.NLB {
		scheduler = group.Attributes["Scheduler"]
	}
	ranges := a.ranges
	if len(ranges) == 0 {
		ranges = []string{everyone}
	}
	if sources := admitted(s, b, listener); !serves(listener) || !strings.EqualFold(scheduler, a.policy) || !slices.Equal(sources, ranges) {
		m.t.Errorf("port %d of %s is %q, with the scheduler %q and the ranges %v", port, a, listener.Status, scheduler, sources)
	}
	// A terminating pod may stay, but gets new connections only while no pod is ready.
	wanted, tolerated := map[string]bool{}, map[string]bool{}
	for _, p := range a.pods {
		target := map[string]string{"pods": p.ip, "local": p.node}[a.mode]
		if tolerated[target] = true; !p.terminating && target != "" {
			wanted[target] = true
		}
	}
	for name := range m.nodes {
		if a.mode == "cluster" && m.hasNode(name) {
			wanted[name] = true
		}
	}
	missing := maps.Clone(wanted)
	for _, backend := range group.Backends {
		switch target := m.target(backend); {
		case !ours(backend.Description):
		case wanted[target] && backend.Weight > 0 && backend.Weight != 33:
			delete(missing, target)
		case !tolerated[target] || (backend.Weight > 0 || a.policy == "rr") && len(wanted) > 0:
			m.t.Errorf("port %d of %s has the backend %s %v", port, a, target, backend)
		}
	}
	if len(missing) > 0 {
		m.t.Errorf("port %d of %s lacks %v", port, a, missing)
	}
}
