package reliability

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// rerolls each change one of an app's wishes.
func (m *model) rerolls() []func(*app) {
	return []func(*app){m.rerollPorts, m.rerollProtocol, m.rerollMode, m.rerollRanges, m.rerollListenerSettings, m.rerollInstanceSettings}
}

func (m *model) rerollPorts(a *app) {
	all := a.allPorts()
	next := oneOf(m, all[:1], all[:2], all[1:])
	for _, port := range a.ports {
		if !slices.Contains(next, port) {
			a.closedPorts[port] = true
		}
	}
	a.ports = next
	a.reshaped = true
}

func (m *model) rerollProtocol(a *app) {
	port := oneOf(m, a.ports...)
	next := oneOf(m, strings.Fields(a.Pick("tcp http https", "tcp tcpssl"))...)
	if next == a.protocol(port) || !plays("protocols") {
		return
	}
	a.protocols[port] = next
	a.closedPorts[port] = true
	a.changedProtocols[port] = true
	a.reshaped = true
}

func (m *model) rerollMode(a *app) {
	a.mode = oneOf(m, clusterMode, localMode, podMode)
	a.reshaped = true
}

const rangesField = "ranges"

func (m *model) rerollRanges(a *app) {
	next := oneOf(m, nil, nil, []string{"203.0.113.0/24"}, []string{"198.51.100.0/24"}, []string{"192.0.2.0/25", "203.0.113.0/24"})
	if a.reuses() && a.Kind == rig.NLB && !plays("sharing") {
		return
	}
	if len(next) > 0 {
		a.neverRestricted = false
	} else if len(a.ranges) > 0 {
		a.alwaysRestricted = false
		a.removed[rangesField] = true
	}
	a.ranges = next
}

func (m *model) rerollListenerSettings(a *app) {
	m.rerollSetting(a, schedulerKey, "rr", "wrr")
	m.rerollSetting(a, proxyKey, "on", "off")
	if a.Kind == rig.CLB {
		m.rerollSetting(a, persistenceKey, "600")
	}
}

func (m *model) rerollInstanceSettings(a *app) {
	switch {
	case a.mobility != nil && (a.reuses() || a.other.sharedID != ""):
	case !a.reuses():
		m.rerollSetting(a, tagsKey, "team=a", "team=b")
		// A preserved balancer keeps its name, so the model could not tell it from the next one of its kind.
		if plays("preserve") && a.mobility == nil {
			m.rerollSetting(a, preserveKey, "true")
		}
	case a.Kind == rig.NLB && plays("sharing"):
		m.rerollSetting(a, addressTypeKey, "internet")
	}
}

// rerollSetting gives an annotation one of some values, or removes it.
func (m *model) rerollSetting(a *app, key string, values ...string) {
	a.removed[key] = a.removed[key] || a.settings[key] != ""
	if m.oneIn(len(values)+1) && plays("removals") {
		delete(a.settings, key)
		return
	}
	a.settings[key] = oneOf(m, values...)
}

func (m *model) create(slot int) {
	m.serial++
	kind := oneOf(m, rig.Kinds()...)
	a := &app{footing: m.footingOn(kind), name: fmt.Sprint("app", m.serial), slot: slot,
		protocols: map[int]string{}, settings: map[string]string{}}
	if m.oneIn(2) {
		a.sharedID = m.shared[kind]
	}
	if m.moves && !m.oneIn(4) {
		m.makeMobile(a)
	}
	a.forgetThePast()
	for _, reroll := range m.rerolls() {
		reroll(a)
	}
	a.avoidRefusal()
	a.pods = m.withNewPod(m.withNewPod(nil, podRunning), podRunning)
	a.forgetThePast()

	service := a.service()
	service.UID = types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", m.serial))
	a.defaultName = ("a" + strings.ReplaceAll(string(service.UID), "-", ""))[:32]
	m.change(func() { m.apps[slot] = a })
	m.witness.follow(a.name)
	m.publishPods(a, nil)
	m.Create(service)
}

// delivery is how a change of a Service reaches the cluster.
type delivery struct{ replace, down bool }

func (m *model) chooseDelivery() delivery {
	return delivery{replace: m.oneIn(2) && plays("replace"), down: m.oneIn(4) && plays("down")}
}

// deliver changes a Service, and reports whether the controller was down meanwhile.
func (m *model) deliver(a *app, how delivery, edit rig.Edit) (wasDown bool) {
	if how.down {
		m.takeDown()
	}
	wasDown = m.Crashed()
	if how.replace {
		m.note("replace %s", a)
		m.Replace(a.service(), edit)
	} else {
		m.note("apply %s", a)
		m.Update(a.service(), edit)
	}
	return wasDown
}

func (m *model) edit(a *app, how delivery) {
	now := m.standingOf(a)
	m.change(func() {
		// One edit may change several things, which must then be done in a safe order.
		for range oneOf(m, 1, 1, 2) {
			if a.mobility != nil && !m.oneIn(3) {
				m.steerMove(a, now)
			} else {
				oneOf(m, m.rerolls()...)(a)
			}
		}
		a.avoidRefusal()
	})
	wasDown := m.deliver(a, how, a.wish)
	switch {
	case how.replace && wasDown:
		m.tally.add(editReplacedWhileDown)
	case how.replace:
		m.tally.add(editReplaced)
	case wasDown:
		m.tally.add(editAppliedWhileDown)
	default:
		m.tally.add(editApplied)
	}
}

// delete takes an app's balancer away, in one of the ways that users have.
func (m *model) delete(a *app) {
	how := m.chooseDelivery()
	m.change(func() { a.deleting = true })
	m.witness.dismiss(a.name)
	m.countIf(m.standingOf(a).newID != "", endedDuringMove)
	// If the controller has not seen the annotation go, a ClusterIP rightly keeps the balancer, so there would be two right outcomes.
	unseenRemoval := a.removed[preserveKey] && !a.preserved()
	if m.oneIn(2) && !unseenRemoval {
		m.retire(a, how)
	} else {
		m.deleteService(a, how)
	}
	m.Must(m.Client.DiscoveryV1().EndpointSlices("default").Delete(m.T.Context(), a.name+"-main", metav1.DeleteOptions{}))
	for _, p := range a.pods {
		m.Cloud.RemovePodAddress(p.ip)
	}
}

// retire keeps the Service, as a ClusterIP.
func (m *model) retire(a *app, how delivery) {
	m.note("%s becomes a ClusterIP", a.name)
	wasDown := m.deliver(a, how, func(s *v1.Service) {
		s.Spec.Type = v1.ServiceTypeClusterIP
		s.Spec.LoadBalancerSourceRanges = nil // An API server refuses them for this type.
	})
	switch {
	case how.replace && wasDown:
		m.tally.add(retiredByReplaceWhileDown)
	case how.replace:
		m.tally.add(retiredByReplace)
	default:
		m.tally.add(retiredByApply)
	}
}

func (m *model) deleteService(a *app, how delivery) {
	if how.replace {
		// The deletion follows before the controller can put its finalizer back.
		m.spare()
		m.RefusePatches(true)
		defer m.RefusePatches(false)
		m.deliver(a, delivery{replace: true}, a.wish)
	}
	if len(m.Get(a.service()).Finalizers) == 0 {
		// The Service is gone at once, so only a controller that sees it go can clean up.
		m.spare()
		m.tally.add(deletedWithoutFinalizer)
	} else {
		if how.down {
			m.takeDown()
		}
		m.tally.add(map[bool]claim{false: deletedWithFinalizer, true: deletedWhileDown}[m.Crashed()])
	}
	m.note("delete %s", a)
	m.Delete(a.service())
}

// clearAway removes what a deleted app rightly left: a ClusterIP Service, and a preserved balancer.
func (m *model) clearAway(a *app) {
	if m.Get(a.service()) != nil {
		m.Delete(a.service())
	}
	if !a.preserved() {
		return
	}
	s := m.Cloud.Snapshot()
	a.DeleteBalancer(a.ownInstanceIn(s).ID)
	for _, group := range s.NLBGroups {
		if a.names(group.Name) {
			a.DeleteGroup(group.ID)
		}
	}
	for _, acl := range s.ACLs {
		if strings.HasSuffix(acl.Name, a.defaultName) {
			a.Do("DeleteAccessControlList", "AclId", acl.ID)
		}
	}
	for _, group := range s.SecurityGroups {
		if strings.HasSuffix(group.Name, a.defaultName) {
			m.Console("ecs", "DeleteSecurityGroup", "SecurityGroupId", group.ID)
		}
	}
}
