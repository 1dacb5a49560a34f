package reliability

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	maxRoutes = 8
	maxPods   = 5
)

func gatewayNames() []string { return []string{namesake, "shop/inner"} }

func secretNames() []string { return []string{"edge/first", "edge/second", "shop/third"} }

// gatewayModel takes random steps on a site.
type gatewayModel struct {
	*site
	serial int
	// elasticIPs are those that each Gateway may ask for.
	elasticIPs map[string][]string
}

func newGatewayModel(r *rig.Rig, seed uint64, counts *tally) *gatewayModel {
	r.Kind = rig.NLB
	m := &gatewayModel{site: newSite(newPlayer(r, seed, counts)), elasticIPs: map[string][]string{}}
	for _, name := range gatewayNames() {
		m.elasticIPs[name] = []string{r.Cloud.AddEIP(sim.EIP{}).Address, r.Cloud.AddEIP(sim.EIP{}).Address}
	}
	for _, b := range m.backends {
		if b.name != namesake {
			m.deploy(b.name, m.nodes...)
		}
	}
	for _, secret := range secretNames() {
		m.renew(secret)
	}
	for _, g := range m.possibleGrants() {
		if !m.oneIn(4) {
			m.setGrant(g, true)
		}
	}
	return m
}

func (m *gatewayModel) step() {
	name := oneOf(m, gatewayNames()...)
	g := rig.Find(m.gateways, func(g *gateway) bool { return g.name == name })
	switch roll := m.roll(100); {
	case roll < 10:
		m.rest()
	case roll < 22:
		m.misfortune()
	case roll < 24:
		m.churnNamesake()
	case g == nil:
		m.Hurry(func() { m.create(name) })
	case g.deleted:
		m.rest()
	case roll < 26:
		m.note("delete %s", name)
		m.Hurry(func() { m.deleteGateway(g) })
	case roll < 29:
		m.tamper(g)
	case roll < 30 || g.foreign && roll < 70:
		m.changeClass(g)
	case roll < 43:
		m.Hurry(func() { m.churnGateway(g) })
	case roll < 66:
		m.Hurry(func() { m.churnRoute(g) })
	default:
		m.Hurry(oneOf(m, m.churnPod, m.churnPod, m.churnPod, m.churnPod, m.churnSecret, m.churnSecret,
			m.churnGrant, m.churnGrant, m.churnLabel, m.churnService, m.churnNode))
	}
	// No two routes are of the same age.
	time.Sleep(time.Millisecond)
	m.pause()
}

// rest ends all faults, lets the controller finish, and checks the outcome.
func (m *gatewayModel) rest() {
	m.endFaults()
	if m.needsAudit {
		m.Audit()
	}
	m.conclude()

	before, statuses, was := len(m.CloudWrites()), m.statusWrites(), m.gatewayConditions()
	m.Audit()
	further := m.CloudWrites()[before:]
	m.verify(gatewayAuditIsQuiet, len(further) == 0 && m.statusWrites() == statuses,
		"it wrote %v, and %d statuses:\n%s", further, m.statusWrites()-statuses, difference(was, m.gatewayConditions()))
	m.stopIfFailed()
	m.forgetFaults()
	m.Forget()
	for _, g := range m.gateways {
		m.note("there is %+v", *g)
	}
	for _, r := range m.routes {
		m.note("there is %+v", *r)
	}
}

func (m *gatewayModel) gatewayConditions() (lines []string) {
	for _, g := range m.gateways {
		for _, condition := range rig.Latest(m.Rig, g.object()).Status.Conditions {
			lines = append(lines, fmt.Sprint(g.name, " ", condition.String()))
		}
	}
	return lines
}

func (m *gatewayModel) statusWrites() (count int) {
	for _, resource := range []string{"gatewayclasses", "gateways", "tcproutes", "udproutes", "tlsroutes"} {
		count += m.GatewayWrites(resource)
	}
	return count
}

func (m *gatewayModel) clear() {
	m.Hurry(func() {
		for _, g := range m.gateways {
			if !g.deleted {
				m.note("delete %s", g.name)
				m.deleteGateway(g)
			}
		}
		if b := m.backend(namesake); b.exists {
			m.deleteService(b)
		}
	})
	m.rest()
}

func (m *gatewayModel) create(name string) {
	m.serial++
	g := &gateway{name: name, uid: fmt.Sprintf("%08d-1111-2222-3333-444444444444", m.serial), sourceRange: m.someRange()}
	for range 1 + m.roll(4) {
		g.listeners = withListener(g.listeners, m.someListener())
	}
	if m.oneIn(3) {
		g.addresses = m.elasticIPs[name][:1+m.roll(2)]
	}
	m.note("create %+v", *g)
	m.createGateway(g)
}

func (m *gatewayModel) someRange() string { return oneOf(m, "", "203.0.113.0/24", "198.51.100.0/24") }

func (m *gatewayModel) someListener() gatewayListener {
	l := gatewayListener{protocol: oneOf(m, tcp, tcp, udp, tls, tls, tls), port: oneOf(m, 53, 443, 8443),
		from: oneOf(m, "", "", "", gatewayv1.NamespacesFromSame, gatewayv1.NamespacesFromSelector)}
	if l.protocol == tls {
		secrets := secretNames()
		m.random.Shuffle(len(secrets), func(i, j int) { secrets[i], secrets[j] = secrets[j], secrets[i] })
		l.secrets = secrets[:oneOf(m, 0, 1, 1, 2)]
	}
	return l
}

// withListener puts a listener in the place of any on its port.
func withListener(listeners []gatewayListener, l gatewayListener) []gatewayListener {
	return append(slices.DeleteFunc(listeners, func(other gatewayListener) bool { return other.socket() == l.socket() }), l)
}

// changeClass lets a Gateway come back during its release only under the same leader.
// A new one may read the NLB that its predecessor has deleted, and later report it as lost.
func (m *gatewayModel) changeClass(g *gateway) {
	if g.foreign && !m.spared {
		m.rest()
	} else if !g.foreign && m.oneIn(2) {
		m.spare()
	}
	m.tally.add(classChanged)
	m.note("%s is another's: %t", g.name, !g.foreign)
	m.Hurry(func() { m.editGateway(g, func() { g.foreign = !g.foreign }) })
}

// churnGateway leaves the Gateway a listener that an NLB can serve.
func (m *gatewayModel) churnGateway(g *gateway) {
	m.editGateway(g, func() {
		i := m.roll(len(g.listeners))
		serves := func(l gatewayListener) bool { return l.protocol != unservable && l.socket() != g.listeners[i].socket() }
		switch roll := m.roll(16); {
		case roll < 4:
			g.sourceRange = m.someRange()
		case roll < 6 && slices.ContainsFunc(g.listeners, serves):
			g.listeners = slices.Delete(g.listeners, i, i+1)
		case roll < 7 && slices.ContainsFunc(g.listeners, serves) && g.listeners[i].protocol != udp:
			g.listeners[i] = gatewayListener{protocol: unservable, port: g.listeners[i].port}
		default:
			g.listeners = withListener(g.listeners, m.someListener())
		}
		m.note("edit %+v", *g)
	})
}

func (m *gatewayModel) someRefs() (refs []backendRef) {
	for range 1 + m.roll(3) {
		refs = append(refs, backendRef{oneOf(m, m.backends...).name, oneOf(m, 0, 1, 1, 3, 10, 90, 1000)})
	}
	return refs
}

// aim points a route at a listener, which need not suit it.
func (m *gatewayModel) aim(r *gatewayRoute, g *gateway, l gatewayListener) {
	r.gateway, r.port, r.bySection = g.name, l.port, m.oneIn(2)
	if m.oneIn(3) {
		r.port, r.bySection = 0, false
	}
}

// makeRoom deletes a route if there are too many, and prefers one that is not attached.
func (m *gatewayModel) makeRoom() {
	if len(m.routes) < maxRoutes {
		return
	}
	idle := rig.Find(m.routes, func(r *gatewayRoute) bool {
		return !slices.ContainsFunc(m.gateways, func(g *gateway) bool { return m.acceptance(g, r) == "Accepted" })
	})
	r := cmp.Or(idle, m.routes[0])
	m.note("delete %s", r.name)
	m.deleteRoute(r)
}

func (m *gatewayModel) churnRoute(g *gateway) {
	l := oneOf(m, g.listeners...)
	if len(m.attached(g, l)) == 0 || m.oneIn(5) {
		m.makeRoom()
		m.serial++
		r := &gatewayRoute{name: fmt.Sprint(oneOf(m, namespaces()...), "/route-", m.serial), protocol: l.protocol, refs: m.someRefs()}
		if l.protocol == unservable {
			r.protocol = tcp
		}
		m.aim(r, g, l)
		m.note("create %+v", *r)
		m.createRoute(r)
		return
	}
	r := oneOf(m, m.attached(g, l)[0], oneOf(m, m.routes...))
	if m.oneIn(5) {
		m.note("delete %s", r.name)
		m.deleteRoute(r)
		return
	}
	m.editRoute(r, func() {
		switch m.roll(4) {
		case 0:
			m.aim(r, g, l)
		case 1:
			r.refs[m.roll(len(r.refs))].weight = oneOf(m, 0, 1, 50)
		default:
			r.refs = m.someRefs()
		}
		m.note("edit %+v", *r)
	})
}

func (m *gatewayModel) churnPod() {
	b := oneOf(m, m.backends...)
	pods := slices.Clone(b.pods)
	if len(pods) == 0 || len(pods) < maxPods && m.oneIn(2) {
		pods = append(pods, m.newPod(b, oneOf(m, m.nodes...)))
	} else if i := m.roll(len(pods)); pods[i].health == podEnding || m.oneIn(4) {
		pods = slices.Delete(pods, i, i+1)
	} else {
		pods[i].health = oneOf(m, podReady, podUnready, podEnding)
	}
	var shown []string
	for _, p := range pods {
		shown = append(shown, fmt.Sprint(p.address, " on ", p.node, " ", [...]string{"ready", "unready", "ending"}[p.health]))
	}
	m.note("the pods of %s: %q", b.name, shown)
	m.setPods(b, pods...)
}

func (m *gatewayModel) churnService() {
	plain := slices.DeleteFunc(slices.Clone(m.backends), func(b *backend) bool { return b.name == namesake })
	m.toggle(cmp.Or(rig.Find(plain, func(b *backend) bool { return !b.exists }), oneOf(m, plain...)))
}

// churnNamesake rests after a deletion, as the Service is still a backend while its finalizer holds it.
func (m *gatewayModel) churnNamesake() {
	b := m.backend(namesake)
	m.Hurry(func() { m.toggle(b) })
	if !b.exists {
		m.rest()
	}
}

func (m *gatewayModel) toggle(b *backend) {
	m.note("the Service %s exists: %t", b.name, !b.exists)
	if b.exists {
		m.deleteService(b)
	} else {
		m.createService(b)
	}
}

func (m *gatewayModel) churnNode() {
	if len(m.nodes) > 2 && m.oneIn(2) || len(m.nodes) == nodeCount {
		name := oneOf(m, m.nodes...)
		m.note("remove %s", name)
		m.removeNode(name)
		return
	}
	m.serial++
	m.note("add worker-%d", m.serial)
	m.addNode(fmt.Sprint("worker-", m.serial))
}

func (m *gatewayModel) churnSecret() {
	secret := oneOf(m, secretNames()...)
	if m.secrets[secret] != "" && m.oneIn(5) {
		m.note("delete the Secret %s", secret)
		m.deleteSecret(secret)
		return
	}
	m.note("renew %s", secret)
	m.renew(secret)
}

func (m *gatewayModel) possibleGrants() (grants []grant) {
	for _, from := range namespaces() {
		for _, to := range namespaces() {
			if from != to {
				grants = append(grants, grant{"TCPRoute", from, to}, grant{"UDPRoute", from, to}, grant{"TLSRoute", from, to})
			}
		}
	}
	return append(grants, grant{"Gateway", "edge", "shop"}, grant{"Gateway", "shop", "edge"})
}

func (m *gatewayModel) churnGrant() {
	grants := m.possibleGrants()
	if m.oneIn(3) {
		grants = slices.DeleteFunc(grants, func(g grant) bool { return g.kind != "Gateway" })
	}
	g := oneOf(m, grants...)
	m.note("the grant %+v is given: %t", g, !m.grants[g])
	m.setGrant(g, !m.grants[g])
}

func (m *gatewayModel) churnLabel() {
	namespace := oneOf(m, namespaces()...)
	m.note("%s is invited: %t", namespace, !m.invited[namespace])
	m.invite(namespace, !m.invited[namespace])
}

// tamper damages one of a Gateway's ports at the console, whatever the controller is doing.
func (m *gatewayModel) tamper(g *gateway) {
	lb := instanceOf(m.Cloud.Snapshot(), g)
	at, how := oneOf(m, g.listeners...).socket(), m.roll(4)
	m.note("tamper with %v of %s in way %d", at, g.name, how)
	m.change(func() { m.past.gateways[g].tampered = true })
	m.needsAudit = true
	admin := m.AdminFor(rig.NLB)
	admin.Racing = true
	listener := listenerAt(lb, at)
	harm(admin, listener, groupOf(lb, listener), how)
}

// TestModelOfGateways is cut short by the race detector too. "make test-sweeps" runs it without.
func TestModelOfGateways(t *testing.T) {
	options := modelOptions()
	options.Gateways = true
	campaign{options: options, claims: append(claimsBetween(firstGatewayClaim, firstNameClaim), nothingLeaks),
		seeds: 4, steps: 200, short: stride() > 1,
		begin: func(r *rig.Rig, seed uint64, counts *tally) playable { return newGatewayModel(r, seed, counts) }}.play(t)
}
