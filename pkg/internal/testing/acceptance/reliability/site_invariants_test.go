package reliability

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// past sums up all intents since the last rest, as the controller may still be at work on any of them.
type past struct {
	gateways map[*gateway]*gatewayPast
	// steady has the members that were ready throughout, and onceReady those that were at some time.
	steady, onceReady sets.Set[member]
}

type gatewayPast struct {
	wasRestricted, wasOpen, tampered bool
	sockets                          map[socket]*socketPast
}

type socketPast struct {
	// litAs is the cloud's protocol, if the port has had that throughout, and a route with a ready pod.
	litAs                  string
	services, certificates sets.Set[string]
}

func (g *gatewayPast) of(at socket) *socketPast {
	if g.sockets[at] == nil {
		g.sockets[at] = &socketPast{services: sets.New[string](), certificates: sets.New[string]()}
	}
	return g.sockets[at]
}

func (in *intent) allReadyMembers() sets.Set[member] {
	ready := sets.New[member]()
	for _, b := range in.backends {
		ready.Insert(in.readyMembers(b)...)
	}
	return ready
}

// litAs is the cloud's protocol for a port that should carry traffic now, or else empty.
func (in *intent) litAs(g *gateway, at socket) string {
	l := rig.Find(g.listeners, func(l gatewayListener) bool { return l.socket() == at })
	if !g.isServed() || len(in.shares(g, l)) == 0 || in.secretFault(g, l) == "RefNotPermitted" {
		return ""
	}
	return l.cloudProtocol()
}

func (p *past) add(in *intent) {
	ready := in.allReadyMembers()
	p.steady, p.onceReady = p.steady.Intersection(ready), p.onceReady.Union(ready)
	for _, g := range in.gateways {
		if p.gateways[g] == nil {
			p.gateways[g] = &gatewayPast{sockets: map[socket]*socketPast{}}
		}
		was := p.gateways[g]
		was.wasRestricted = was.wasRestricted || g.sourceRange != ""
		was.wasOpen = was.wasOpen || g.sourceRange == ""
		for _, l := range g.listeners {
			was.of(l.socket()).add(in, g, l)
		}
		for at, port := range was.sockets {
			if port.litAs != in.litAs(g, at) {
				port.litAs = ""
			}
		}
	}
}

func (p *socketPast) add(in *intent, g *gateway, l gatewayListener) {
	for service, weight := range in.weights(g, l) {
		if weight > 0 {
			p.services.Insert(service)
		}
	}
	for _, secret := range l.secrets {
		if in.mayUse("Gateway", g.name, secret) && in.secrets[secret] != "" {
			p.certificates.Insert(in.secrets[secret])
		}
	}
}

// freshPast is the past at a rest. A listener whose Secret is missing may go on with what it has.
func (s *site) freshPast() past {
	p := past{gateways: map[*gateway]*gatewayPast{}, steady: s.allReadyMembers()}
	p.add(&s.intent)
	for g, was := range p.gateways {
		for _, listener := range instanceOf(s.previous, g).Listeners {
			port := was.of(socketOf(listener))
			port.certificates.Insert(certificatesOf(s.previous, listener)...)
			if s.litAs(g, socketOf(listener)) == listener.Protocol {
				port.litAs = listener.Protocol
			}
		}
	}
	return p
}

// forgetThePast follows a rest, as no write is on its way any more.
func (s *site) forgetThePast() {
	s.change(func() {
		s.gateways = slices.DeleteFunc(s.gateways, func(g *gateway) bool { return g.deleted })
		s.past = s.freshPast()
	})
}

func instanceOf(s sim.Snapshot, g *gateway) sim.NLB {
	return rig.Find(s.NLBs, func(lb sim.NLB) bool { return lb.Tags[rig.OwnerTag] == g.owner() })
}

func socketOf(listener sim.Listener) socket { return socket{listener.Protocol == "UDP", listener.Port} }

func listenerAt(lb sim.NLB, at socket) sim.Listener {
	return rig.Find(lb.Listeners, func(l sim.Listener) bool { return socketOf(l) == at })
}

func groupOf(lb sim.NLB, listener sim.Listener) sim.ServerGroup {
	return rig.Find(lb.Groups, func(g sim.ServerGroup) bool { return g.ID == listener.GroupID })
}

// certificatesOf lists those of a listener as PEM, the default one first.
func certificatesOf(s sim.Snapshot, listener sim.Listener) (chains []string) {
	for _, id := range append([]string{listener.Attributes["CertificateIds"]}, listener.AdditionalCertificates...) {
		if id != "" {
			chains = append(chains, rig.Find(s.Certificates, func(c sim.Certificate) bool { return c.ID == id }).CertPEM)
		}
	}
	return chains
}

// membersBehind has the weights of a listener's backends. One that is no Service's has no Service's name.
func (s *site) membersBehind(lb sim.NLB, listener sim.Listener) map[member]int {
	weights := map[member]int{}
	for _, found := range groupOf(lb, listener).Backends {
		m := member{at: found.IP}
		for _, b := range s.backends {
			if found.Port == b.nodePort(listener.Protocol == "UDP") {
				m = member{b.name, s.machines[found.ServerID]}
			} else if found.Port == rig.PodPort && strings.HasPrefix(found.IP, b.network()) {
				m.service = b.name
			}
		}
		weights[m] += found.Weight
	}
	return weights
}

// active has the members that get a port's new connections.
func (s *site) active(lb sim.NLB, at socket) sets.Set[member] {
	listener := listenerAt(lb, at)
	members := sets.New[member]()
	for m, weight := range s.membersBehind(lb, listener) {
		if weight > 0 && rig.Runs(listener) {
			members.Insert(m)
		}
	}
	return members
}

// checkInvariants sees every state of the cloud.
func (s *site) checkInvariants(now sim.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.previous
	s.previous = now
	if s.T.Failed() {
		return
	}
	for g, was := range s.past.gateways {
		lb := instanceOf(now, g)
		for _, listener := range lb.Listeners {
			s.checkListener(g, now, listener)
		}
		if was.tampered {
			continue
		}
		for at, port := range was.sockets {
			had, has := s.active(instanceOf(before, g), at), s.active(lb, at)
			for m := range has.Difference(had) {
				s.verify(trafficIsEntitled, port.services.Has(m.service), "%v of %s leads to %v", at, g.name, m)
			}
			if port.litAs != "" && had.Intersection(s.past.steady).Len() > 0 {
				lit := has.Intersection(s.past.onceReady).Len() > 0
				s.verify(gatewayPortStaysLit, lit, "%v of %s went from %v to %v", at, g.name, had, has)
			}
		}
	}
}

func (s *site) checkListener(g *gateway, now sim.Snapshot, listener sim.Listener) {
	was := s.past.gateways[g]
	switch open := rig.Admits(now, listener, outsider); {
	case !rig.Runs(listener):
	case !was.wasOpen:
		s.verify(gatewayPortClosed, !open, "port %d of %s", listener.Port, g.name)
	case !was.wasRestricted:
		s.verify(gatewayPortOpen, open, "port %d of %s", listener.Port, g.name)
	}
	for i, chain := range certificatesOf(now, listener) {
		own := was.of(socketOf(listener)).certificates
		s.verify(certificateIsOwn, own.Has(chain), "certificate %d on port %d of %s", i+1, listener.Port, g.name)
	}
}
