package reliability

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file checks the cloud and the statuses of a site once the controller has nothing left to do.

// outlastHandovers waits until reads show all writes, and backends that a route has dropped have had their time.
func (s *site) outlastHandovers() {
	s.Converge()
	time.Sleep(3 * time.Minute)
	s.Converge()
	s.Eventually("the cloud's jobs", s.Cloud.Idle)
}

// conclude waits for the outcome of the last acts, and has the oracle judge it.
func (s *site) conclude() {
	s.outlastHandovers()
	s.checkConverged()
	if !slices.ContainsFunc(s.gateways, (*gateway).isServed) && !s.backend(namesake).exists {
		s.ExpectNothingLeft()
	}
	s.stopIfFailed()
	s.forgetThePast()
}

func (s *site) checkConverged() {
	now := s.Cloud.Snapshot()
	for _, g := range s.gateways {
		if g.isServed() {
			s.checkGateway(g, now)
		} else {
			s.checkReleased(g, now)
		}
	}
	for _, r := range s.routes {
		s.checkRoute(r)
	}
	s.checkNamesake(now)
	s.checkNothingIsSpare(now)
}

func (s *site) checkReleased(g *gateway, now sim.Snapshot) {
	s.verify(gatewayIsReleased, instanceOf(now, g).ID == "", "%s has an NLB", g.name)
	if !s.Exists(g.object()) {
		s.verify(gatewayIsReleased, g.deleted, "%s is gone", g.name)
		return
	}
	stored := rig.Latest(s.Rig, g.object())
	marks := len(stored.Finalizers) + len(stored.Labels) + len(stored.Annotations) + len(stored.Status.Conditions) +
		len(stored.Status.Addresses) + len(stored.Status.Listeners)
	s.verify(gatewayIsReleased, !g.deleted && marks == 0, "%+v has the status %+v", stored.ObjectMeta, stored.Status)
}

// says reports whether a condition has a reason, which holds if it is the condition's own name.
func says(conditions []metav1.Condition, conditionType, reason string) bool {
	found := meta.FindStatusCondition(conditions, conditionType)
	return found != nil && found.Reason == reason && (found.Status == metav1.ConditionTrue) == (reason == conditionType)
}

func (s *site) checkCurrent(name string, conditions []metav1.Condition, generation int64) {
	for _, c := range conditions {
		s.verify(statusIsCurrent, c.ObservedGeneration == generation, "%s is at %d, and has %+v", name, generation, c)
	}
}

func (s *site) checkGateway(g *gateway, now sim.Snapshot) {
	stored, lb := rig.Latest(s.Rig, g.object()), instanceOf(now, g)
	conditions := stored.Status.Conditions
	s.checkCurrent(g.name, conditions, stored.Generation)
	sound := !slices.ContainsFunc(g.listeners, func(l gatewayListener) bool { return s.secretFault(g, l) != "" })
	s.verify(gatewayIsServed, meta.IsStatusConditionTrue(conditions, "Accepted") &&
		meta.IsStatusConditionTrue(conditions, "Programmed") == sound, "%s has %+v", g.name, conditions)
	s.verify(gatewayIsServed, lb.ID != "" && stored.Labels[rig.OwnBalancerLabel] == lb.ID &&
		slices.Equal(stored.Finalizers, []string{"alicloud-ccm.io/gateway"}), "%+v has the NLB %q", stored.ObjectMeta, lb.ID)

	var addresses []string
	for _, address := range stored.Status.Addresses {
		addresses = append(addresses, address.Value)
	}
	if sound || len(lb.Listeners) > 0 {
		s.verify(gatewayIsServed, slices.Equal(addresses, append(slices.Clone(g.addresses), lb.DNSName)), "%s has %v", g.name, addresses)
	}
	for _, address := range g.addresses {
		eip := rig.Find(now.EIPs, func(e sim.EIP) bool { return e.Address == address })
		s.verify(elasticIPsAreBound, eip.InstanceID == lb.ID, "%s of %s is %+v", address, g.name, eip)
	}
	for _, listener := range lb.Listeners {
		stated := func(l gatewayListener) bool { return l.socket() == socketOf(listener) && l.protocol != unservable }
		s.verify(listenerIsAsStated, slices.ContainsFunc(g.listeners, stated), "%s has %s %d", g.name, listener.Protocol, listener.Port)
		sources := slices.Compact(admitted(now, rig.BalancerIn(now, lb.ID), listener))
		s.verify(gatewayRangesAreExact, g.sourceRange == "" && rig.Admits(now, listener, outsider) ||
			slices.Equal(sources, []string{g.sourceRange}) && rig.Admits(now, listener, strings.Replace(g.sourceRange, "0/24", "1", 1)),
			"port %d of %s admits %v", listener.Port, g.name, sources)
	}
	s.verify(listenerStatusIsRight, len(stored.Status.Listeners) == len(g.listeners), "%s has %+v", g.name, stored.Status.Listeners)
	for _, l := range g.listeners {
		s.checkPort(g, l, now)
		s.checkListenerStatus(g, l, stored, listenerAt(lb, l.socket()))
	}
}

func (s *site) checkPort(g *gateway, l gatewayListener, now sim.Snapshot) {
	lb := instanceOf(now, g)
	listener := listenerAt(lb, l.socket())
	switch fault := s.secretFault(g, l); {
	case fault == "RefNotPermitted":
		s.verify(ungrantedPortIsClosed, listener.ID == "", "port %d of %s", l.port, g.name)
		return
	case l.protocol == unservable, fault != "" && listener.Protocol != l.cloudProtocol():
		return // A port that has no certificate yet waits for one.
	case fault == "" && len(l.secrets) > 0:
		var want []string
		for _, secret := range l.secrets {
			want = append(want, s.secrets[secret])
		}
		got := certificatesOf(now, listener)
		s.verify(certificateIsCurrent, slices.Equal(got, want), "port %d of %s has %d for %v", l.port, g.name, len(got), l.secrets)
	}
	s.verify(listenerIsAsStated, rig.Runs(listener) && listener.Protocol == l.cloudProtocol(), "%+v of %s is %+v", l, g.name, listener)
	s.checkTraffic(g, l, s.membersBehind(lb, listener))
}

func (s *site) checkTraffic(g *gateway, l gatewayListener, members map[member]int) {
	weights, shares, ready := s.weights(g, l), s.shares(g, l), s.allReadyMembers()
	s.countIf(len(s.attached(g, l)) > 1, youngerRouteWaits)
	verify := func(c claim, holds bool) {
		s.verify(c, holds, "%v of %s has %v, for the weights %v and the shares %v", l.socket(), g.name, members, weights, shares)
	}
	if len(weights) == 0 {
		verify(unroutedPortIsEmpty, len(members) == 0)
		return
	}
	got, sum := map[string]float64{}, 0.0
	for m, weight := range members {
		_, valid := weights[m.service]
		// Where no pod is ready, one that is ending may stand in.
		mayCarry := weights[m.service] > 0 && (len(shares) == 0 || ready.Has(m))
		verify(membersAreRight, valid && (weight == 0 || mayCarry))
		got[m.service] += float64(weight)
		sum += float64(weight)
	}
	for m := range ready {
		if _, valid := weights[m.service]; valid {
			_, registered := members[m]
			verify(membersAreRight, registered)
		}
	}
	c := membersAreRight
	if len(shares) > 1 {
		c = sharesHold
		services := slices.Collect(maps.Keys(shares))
		isDirect := func(service string) bool { return s.backend(service).reach == byPods }
		if slices.ContainsFunc(services, isDirect) && len(slices.DeleteFunc(services, isDirect)) > 0 {
			c = mixedSharesHold
		}
	}
	for service, share := range shares {
		verify(c, sum > 0 && math.Abs(100*got[service]/sum-share) <= 2)
	}
}

func (s *site) checkListenerStatus(g *gateway, l gatewayListener, stored *gatewayv1.Gateway, listener sim.Listener) {
	status := rig.Find(stored.Status.Listeners, func(status gatewayv1.ListenerStatus) bool { return status.Name == l.object().Name })
	s.checkCurrent(g.name+" "+string(status.Name), status.Conditions, stored.Generation)
	accepted, resolved := "Accepted", "ResolvedRefs"
	if l.protocol == unservable {
		accepted = "UnsupportedProtocol"
	}
	if fault := s.secretFault(g, l); fault != "" {
		resolved = fault
	}
	listens := rig.Runs(listener) && listener.Protocol == l.cloudProtocol()
	s.verify(listenerStatusIsRight, int(status.AttachedRoutes) == len(s.attached(g, l)) &&
		says(status.Conditions, "Accepted", accepted) && says(status.Conditions, "ResolvedRefs", resolved) &&
		says(status.Conditions, "Programmed", "Programmed") == listens, "%+v of %s, which listens: %t, has %+v", l, g.name, listens, status)
}

func (s *site) checkRoute(r *gatewayRoute) {
	status, generation := s.statusOf(r)
	g := rig.Find(s.gateways, func(g *gateway) bool { return g.name == r.gateway && g.isServed() })
	if g == nil {
		s.verify(routeHasNoParent, len(status.Parents) == 0, "%+v has %+v", r, status)
		return
	}
	var conditions []metav1.Condition
	if len(status.Parents) == 1 && string(status.Parents[0].ParentRef.Name) == nameOf(g.name) {
		conditions = status.Parents[0].Conditions
	}
	s.checkCurrent(r.name, conditions, generation)
	c, reason := routeIsRefused, s.acceptance(g, r)
	if reason == "Accepted" {
		c = routeIsAccepted
	}
	s.verify(c, says(conditions, "Accepted", reason), "%+v should say %s, and has %+v", r, reason, status)

	var reasons []string
	for _, ref := range r.refs {
		if fault := s.refFault(r, ref); fault != "" {
			reasons = append(reasons, fault)
		}
	}
	if len(reasons) == 0 {
		reasons = []string{"ResolvedRefs"}
	}
	isSaid := func(reason string) bool { return says(conditions, "ResolvedRefs", reason) }
	s.verify(routeReferencesAreJudged, slices.ContainsFunc(reasons, isSaid), "%+v should say one of %v, and has %+v", r, reasons, status)
}

func (s *site) checkNamesake(now sim.Snapshot) {
	b := s.backend(namesake)
	if !b.exists {
		s.ExpectGone(b.object())
		return
	}
	id := s.BalancerID(b.object())
	lb := rig.Find(now.NLBs, func(lb sim.NLB) bool { return lb.ID == id })
	s.verify(namesakeIsServed, strings.HasPrefix(lb.Tags[rig.OwnerTag], "a") && len(lb.Listeners) == 2, "it has %+v", lb)
	for _, listener := range lb.Listeners {
		active := s.active(lb, socketOf(listener))
		for m := range active {
			s.verify(namesakeIsServed, m.service == namesake, "it leads to %v", m)
		}
		s.verify(namesakeIsServed, active.HasAll(s.readyMembers(b)...), "it leads to %v", active)
	}
}

// checkNothingIsSpare lets a Gateway that waits for a Secret keep what it has made ready.
func (s *site) checkNothingIsSpare(now sim.Snapshot) {
	instances, firewalls := 0, 0
	waiting := map[string]bool{}
	for _, g := range s.gateways {
		if !g.isServed() {
			continue
		}
		instances++
		if g.sourceRange != "" {
			firewalls++
		}
		lacksSecret := func(l gatewayListener) bool { return s.secretFault(g, l) == "InvalidCertificateRef" }
		waiting[g.owner()] = slices.ContainsFunc(g.listeners, lacksSecret)
	}
	if s.backend(namesake).exists {
		instances++
	}
	s.verify(nothingOfGatewaysIsSpare, len(now.NLBs) == instances && len(now.SecurityGroups) <= firewalls,
		"there are %d instances and %d firewalls", len(now.NLBs), len(now.SecurityGroups))
	listeners := rig.Listeners(now)
	for _, group := range now.NLBGroups {
		used := slices.ContainsFunc(listeners, func(l sim.Listener) bool { return l.GroupID == group.ID })
		s.verify(nothingOfGatewaysIsSpare, used || waiting[group.Tags[rig.OwnerTag]], "the group %s", group.Name)
	}
	for _, c := range now.Certificates {
		used := slices.ContainsFunc(listeners, func(l sim.Listener) bool {
			return l.Attributes["CertificateIds"] == c.ID || slices.Contains(l.AdditionalCertificates, c.ID)
		})
		s.verify(nothingOfGatewaysIsSpare, used || waiting[strings.Split(c.Name, "-")[1]], "the certificate %s for %v", c.Name, c.Domains)
	}
}
