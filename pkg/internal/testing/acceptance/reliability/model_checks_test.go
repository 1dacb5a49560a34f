package reliability

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// checkConverged compares the cloud with what the users have asked for.
func (m *model) checkConverged() {
	s := m.Cloud.Snapshot()
	for _, a := range m.known() {
		switch {
		case !a.deleting && a.mobility != nil:
			m.followMove(a)
			m.checkMove(s, a)
			m.checkService(s, a, rig.BalancerLabel, rig.Ready)
			if a.twofold {
				m.tally.add(bothBalancersChecked)
				m.checkService(s, a.onOtherKind(), rig.NewBalancerLabel, rig.NewReady)
			}
		case !a.deleting:
			m.checkService(s, a, rig.BalancerLabel, rig.Ready)
		case a.preserved():
			m.checkPreserved(s, a)
		default:
			m.checkGone(s, a)
		}
	}
	m.checkNothingIsSpare(s)
}

func (m *model) checkGone(s sim.Snapshot, deleted *app) {
	for _, a := range deleted.onEachKind() {
		_, listeners := a.listenersIn(s)
		gone := len(listeners) == 0 && a.ownInstanceIn(s).ID == ""
		m.verify(deletedIsGone, gone && m.isReleased(a), "%s has %d listeners and the instance %q", a,
			len(listeners), a.ownInstanceIn(s).ID)
	}
}

// isReleased reports whether the Service is gone, or is a ClusterIP that nothing holds.
func (m *model) isReleased(a *app) bool {
	service := m.Get(a.service())
	return service == nil || len(service.Finalizers) == 0 && service.Labels[rig.BalancerLabel]+service.Labels[rig.NewBalancerLabel] == ""
}

func (m *model) checkPreserved(s sim.Snapshot, a *app) {
	b, listeners := a.listenersIn(s)
	stays := !a.served || a.ownInstanceIn(s).ID != ""
	if a.served && !a.reshaped && !a.tampered {
		stays = len(listeners) == len(a.ports)
	}
	emptied := !slices.ContainsFunc(rig.Groups(s), func(g sim.ServerGroup) bool { return a.names(g.Name) && holdsOurs(g) })
	m.verify(preservedStays, stays && emptied && m.isReleased(a), "%s has %d listeners and the groups %v", a, len(listeners), b.Groups)
}

func (m *model) checkNothingIsSpare(s sim.Snapshot) {
	instances := len(rig.Kinds())
	firewalls := 0
	used := map[string]bool{}
	var served []*app
	for _, a := range m.known() {
		served = append(served, a.onEachBalancer()...)
	}
	for _, a := range served {
		if a.deleting && !a.preserved() {
			continue
		}
		if a.ownInstanceIn(s).ID != "" {
			instances++
		}
		// A balancer that is preserved in the middle of an edit keeps whatever it had then.
		if len(a.ranges) > 0 || a.deleting && !a.neverRestricted {
			firewalls++
		}
		b, _ := a.listenersIn(s)
		for _, port := range a.ports {
			used[b.GroupBehind(port).ID] = true
		}
		for _, group := range rig.Groups(s) {
			if a.deleting && a.names(group.Name) {
				used[group.ID] = true
			}
		}
	}
	for _, group := range rig.Groups(s) {
		// A group that holds only what someone added stays for their sake.
		if holdsOurs(group) || len(group.Backends) == 0 {
			m.verify(groupIsInUse, used[group.ID], "%s %s is not, with %v", group.ID, group.Name, group.Backends)
		}
	}
	found := len(s.ACLs) + len(s.SecurityGroups)
	m.verify(nothingIsSpare, len(rig.Balancers(s)) == instances && found <= firewalls,
		"there are %d instances and %d firewalls, want %d and %d", len(rig.Balancers(s)), found, instances, firewalls)
}

// checkService takes the label and the condition that stand for the balancer.
func (m *model) checkService(s sim.Snapshot, a *app, label, ready string) {
	service := m.Get(a.service())
	conditions := service.Status.Conditions
	b, listeners := a.listenersIn(s)
	isReady := meta.IsStatusConditionTrue(conditions, ready)
	if a.asksForPublic() {
		reported := slices.ContainsFunc(conditions, func(c metav1.Condition) bool {
			return c.Status == metav1.ConditionFalse && strings.Contains(c.Message, addressTypeKey)
		})
		m.verify(conflictIsReported, reported, "%s has %+v", a, conditions)
		// Any condition may carry the report.
		isReady = isReady || reported
	}
	marked := service.Labels[label] == b.ID && len(service.Finalizers) == len(a.onEachBalancer())
	m.verify(serviceIsServed, isReady && marked && len(listeners) == len(a.ports),
		"%s has %d listeners, the labels %v, the finalizers %v and %+v", a, len(listeners), service.Labels, service.Finalizers, conditions)

	team, tagged := b.Tags["team"]
	if a.settings[tagsKey] != "" {
		m.verify(tagIsSet, "team="+team == a.settings[tagsKey], "%s has %v", a, b.Tags)
	} else if a.removed[tagsKey] || tagged {
		m.verify(tagIsRemoved, !tagged, "%s has %v", a, b.Tags)
	}
	for _, spec := range service.Spec.Ports {
		number := int(spec.Port)
		p := servedPort{app: a, number: number, listener: b.Listener(number), group: b.GroupBehind(number),
			backendPort: int(spec.NodePort), nodeCheckPort: nodeCheckPortOf(service)}
		if a.mode == podMode {
			p.backendPort = rig.PodPort
		}
		m.checkListener(p)
		m.checkRanges(s, p)
		m.checkHealthCheck(p)
		m.checkBackends(p)
	}
}

func nodeCheckPortOf(service *v1.Service) string {
	return strconv.Itoa(int(service.Spec.HealthCheckNodePort))
}

// servedPort is one port of an app, as the cloud has it.
type servedPort struct {
	app           *app
	number        int
	listener      sim.Listener
	group         sim.ServerGroup
	backendPort   int
	nodeCheckPort string
}

func (p servedPort) String() string {
	return "port " + strconv.Itoa(p.number) + " of " + p.app.String()
}

// attribute reads a setting that a CLB has on the listener, and an NLB there or on the group.
func (p servedPort) attribute(name string) string {
	return strings.ToLower(cmp.Or(p.listener.Attributes[name], p.group.Attributes[name]))
}

// hasNodeCheck reports whether the balancer asks kube-proxy about the node's pods.
func (p servedPort) hasNodeCheck() bool {
	return p.attribute("HealthCheckType") == "http" && p.attribute("HealthCheckConnectPort") == p.nodeCheckPort
}

func (p servedPort) isLayer7() bool { return strings.HasPrefix(p.app.protocol(p.number), "http") }

func (m *model) checkListener(p servedPort) {
	a := p.app
	protocolClaim := protocolIsRight
	if a.changedProtocols[p.number] {
		protocolClaim = changedProtocolIsRight
	}
	right := rig.Runs(p.listener) && strings.EqualFold(p.listener.Protocol, a.protocol(p.number))
	m.verify(protocolClaim, right, "%s is %q and %q", p, p.listener.Protocol, p.listener.Status)

	m.checkSetting(p, schedulerKey, p.attribute("Scheduler"), "wrr")
	if p.isLayer7() {
		return
	}
	proxy := p.attribute(a.Pick("ProxyProtocolV2Enabled", "ProxyProtocolEnabled"))
	m.checkSetting(p, proxyKey, map[string]string{"true": "on", "false": "off"}[proxy], "off")
	if a.Kind == rig.CLB {
		m.checkSetting(p, persistenceKey, p.attribute("PersistenceTimeout"), "0")
	}
}

func (m *model) checkSetting(p servedPort, key, found, byDefault string) {
	asked := p.app.settings[key]
	switch {
	case asked != "":
		m.verify(settingIsSet, found == asked, "%s is %q on %s", key, found, p)
	case p.app.removed[key]:
		m.verify(settingIsReset, found == byDefault, "%s is %q on %s", key, found, p)
	default:
		m.verify(settingIsDefault, found == byDefault, "%s is %q on %s", key, found, p)
	}
}

func (m *model) checkRanges(s sim.Snapshot, p servedPort) {
	ranges := p.app.ranges
	rangesClaim := rangesAreExact
	if len(ranges) == 0 && p.app.removed[rangesField] {
		rangesClaim = rangesAreLifted
	}
	// There is one client in each range that the model uses, and one in none.
	for _, client := range []string{"192.0.2.7", "198.51.100.7", "203.0.113.7", outsider} {
		covers := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(client)) }
		wanted := len(ranges) == 0 || slices.ContainsFunc(ranges, covers)
		m.verify(rangesClaim, rig.Admits(s, p.listener, client) == wanted, "%s should admit %s: %t", p, client, wanted)
	}
}

func (m *model) checkHealthCheck(p servedPort) {
	// HTTP and HTTPS listeners have no check unless it is annotated.
	if p.isLayer7() {
		return
	}
	checkType := p.attribute("HealthCheckType")
	checkPort := p.attribute("HealthCheckConnectPort")
	// kube-proxy would fail a probe that carries the PROXY header.
	if p.app.mode == localMode && p.app.settings[proxyKey] != "on" {
		m.verify(nodeCheckIsOn, p.hasNodeCheck(), "%s checks %s on %q, want %s", p, checkType, checkPort, p.nodeCheckPort)
		return
	}
	ownPort := slices.Contains([]string{"", "0", strconv.Itoa(p.backendPort)}, checkPort)
	m.verify(nodeCheckIsOff, checkType == "tcp" && ownPort, "%s checks %s on %q", p, checkType, checkPort)
}

// candidate is a node or a pod that may be a backend.
type candidate struct {
	host *machine
	// running and starting say whether it has such a pod. Under the policy Cluster every node counts as running.
	running, starting bool
}

func (c candidate) isReady() bool { return c.running && c.host.isReady() }

func (m *model) candidates(a *app) map[string]candidate {
	all := map[string]candidate{}
	if a.mode == clusterMode {
		for _, n := range m.nodes {
			if !n.gone {
				all[n.name] = candidate{host: n, running: true}
			}
		}
		return all
	}
	for _, p := range a.pods {
		target := p.ip
		if a.mode == localMode {
			target = p.node.name
		}
		all[target] = candidate{
			host:     p.node,
			running:  all[target].running || p.isRunning(),
			starting: all[target].starting || p.phase == podStarting,
		}
	}
	return all
}

func (m *model) checkBackends(p servedPort) {
	candidates := m.candidates(p.app)
	anyReady := false
	for _, c := range candidates {
		anyReady = anyReady || c.isReady()
	}
	registered := map[string]sim.Backend{}
	for _, backend := range p.group.Backends {
		if !rig.Ours(backend.Description) {
			continue
		}
		target := m.target(backend)
		_, known := candidates[target]
		_, twice := registered[target]
		registered[target] = backend
		if !known || twice || backend.Port != p.backendPort {
			m.T.Errorf("%s has the stray backend %s %v", p, target, backend)
		}
	}
	if !anyReady {
		// What is left may stay, as it is better than nothing.
		return
	}
	for target, c := range candidates {
		backend, found := registered[target]
		// The scheduler rr ignores weights, so there only a removal stops new connections.
		idle := !found || backend.Weight == 0 && p.attribute("Scheduler") != "rr"
		switch {
		case c.isReady():
			m.verify(readyBackendIsIn, backend.Weight > 0 && backend.Weight != tamperedWeight, "%s has %s as %v", p, target, backend)
		case c.host.isUnready():
			m.verify(unreadyBackendIsOut, idle, "%s has %s as %v", p, target, backend)
		default:
			// The node check keeps traffic off a node until its pod is ready, so it may be registered early.
			// Under rr, the weights 0 and 1 are the same.
			early := c.starting && p.app.mode == localMode && p.hasNodeCheck() && backend.Weight <= 1
			m.verify(idleBackendIsOut, idle || early, "%s has %s as %v", p, target, backend)
		}
	}
}
