package reliability

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// mobility is what an app without a class asks of a move.
type mobility struct {
	// first is the kind that it began with, and other is what it has on the other kind.
	first rig.Kind
	other footing
	// private asks that of each balancer. With forgetful it asks it only of the first, so every move is refused.
	private, forgetful bool

	moveTo          rig.Kind
	publish, retire string
	// begun is set from the first move-to on, and twofold while it had two balancers at the last rest.
	begun, twofold bool
}

// footing is all that an app has for one kind of balancer.
type footing struct {
	rig.Admin
	// sharedID is the user's instance that the Service is on, if any.
	sharedID    string
	certificate string
}

func (m *model) footingOn(kind rig.Kind) footing {
	admin := m.AdminFor(kind)
	admin.Racing = true
	return footing{Admin: admin, certificate: m.certificates[kind]}
}

// makeMobile lets an app move. It never has a private balancer and then the shared CLB, as that move is refused.
func (m *model) makeMobile(a *app) {
	a.mobility = &mobility{first: a.Kind, other: m.footingOn(a.Kind.Other())}
	switch {
	case a.reuses():
		a.private = a.Kind == rig.NLB
	case a.Kind == rig.CLB && m.oneIn(3):
		a.other.sharedID = m.shared[rig.NLB]
		a.private = true
	default:
		a.private = m.oneIn(2)
		a.forgetful = a.private && m.oneIn(2)
	}
}

// onOtherKind is the app as its second balancer must serve it. It shares the maps.
func (a *app) onOtherKind() *app {
	other := *a
	other.footing = a.other
	return &other
}

// onEachKind lists the app once for each kind of balancer that it may have now.
func (a *app) onEachKind() []*app {
	if a.mobility == nil || !a.begun {
		return []*app{a}
	}
	return []*app{a, a.onOtherKind()}
}

func (m *model) knownOnEachKind() (all []*app) {
	for _, a := range m.known() {
		all = append(all, a.onEachKind()...)
	}
	return all
}

// onEachBalancer lists the app once for each balancer that it had at the last rest.
func (a *app) onEachBalancer() []*app {
	if a.mobility == nil || !a.twofold {
		return []*app{a}
	}
	return a.onEachKind()
}

// wishMove states for each kind what the two do not share.
func (a *app) wishMove(service *v1.Service) {
	classless(service)
	rig.Unannotate(kindKey, rig.MoveTo, rig.Publish, rig.Retire, "id", "cert-id", "protocol-port", persistenceKey)(service)
	for key, value := range map[string]string{rig.Publish: a.publish, rig.Retire: a.retire} {
		if value != "" {
			rig.Annotate(key, value)(service)
		}
	}
	if !a.begun {
		rig.Annotate(kindKey, a.first.Word())(service)
	}
	if a.moveTo != "" {
		rig.Move(a.moveTo)(service)
	}
	rig.ForKind(rig.CLB, persistenceKey, a.settings[persistenceKey])(service)
	for _, side := range []*app{a, a.onOtherKind()} {
		var protocols []string
		certificate := ""
		for _, port := range a.ports {
			protocols = append(protocols, fmt.Sprint(side.protocol(port), ":", port))
			if side.endsTLS(port) {
				certificate = side.certificate
			}
		}
		rig.ForKind(side.Kind, "protocol-port", strings.Join(protocols, ","), "cert-id", certificate)(service)
		if side.reuses() {
			rig.ForKind(side.Kind, "id", side.sharedID, rig.Override, "true")(service)
		}
		if a.private && (side.Kind == a.first || !a.forgetful) {
			rig.ForKind(side.Kind, addressTypeKey, "intranet")(service)
		}
	}
}

// avoidRefusal drops the PROXY protocol beside HTTP, as only an NLB would send it there.
func (a *app) avoidRefusal() {
	onCLB := *a
	onCLB.Kind = rig.CLB
	isHTTP := func(port int) bool { return strings.HasPrefix(onCLB.protocol(port), "http") }
	if a.mobility != nil && a.settings[proxyKey] == "on" && slices.ContainsFunc(a.ports, isHTTP) {
		a.settings[proxyKey] = "off"
	}
}

// standing is a move as the user reads it from the Service.
type standing struct {
	oldID, newID, phase string
}

func (m *model) standingOf(a *app) standing {
	service := m.Get(a.service())
	now := standing{oldID: service.Labels[rig.BalancerLabel], newID: service.Labels[rig.NewBalancerLabel]}
	if moved := meta.FindStatusCondition(service.Status.Conditions, rig.Moved); moved != nil {
		now.phase = moved.Reason
	}
	return now
}

func kindOf(id string) rig.Kind {
	if strings.HasPrefix(id, "nlb-") {
		return rig.NLB
	}
	return rig.CLB
}

// steerMove mostly takes the next step of a move, and sometimes any other.
func (m *model) steerMove(a *app, now standing) {
	if now.oldID == "" {
		return
	}
	target := kindOf(now.oldID).Other()
	roll := m.random.IntN(10)
	a.steered = true
	switch {
	case a.moveTo != target && (now.newID == "" || roll < 4):
		a.moveTo = target
		a.begun = true
		a.publish = oneOf(m, "", "", now.oldID)
	case a.moveTo != target:
		a.retire = oneOf(m, now.newID, now.newID, now.newID, now.oldID)
	case roll < 2:
		a.moveTo = ""
	case roll < 4 || a.publish == now.oldID:
		a.publish = oneOf(m, "", "", now.oldID, now.newID)
	case a.retire == now.oldID:
		a.retire = ""
	default:
		a.retire = now.oldID
	}
	if a.retire != "" {
		m.witness.retire(a.name, a.retire)
	}
}

// mayRelease reports whether a balancer of an app may have been given up since the last rest.
func (m *model) mayRelease(a *app, id string) bool {
	return a.mobility != nil && a.begun && (m.witness.wasRetired(a.name, id) || a.steered && !m.witness.wasPublished(a.name, id))
}

// checkPrivacy sees each instance that is made beside another.
func (m *model) checkPrivacy(a *app, before, now sim.Snapshot) {
	made := a.ownInstanceIn(now)
	if a.mobility == nil || made.ID == "" || rig.BalancerIn(before, made.ID).ID != "" {
		return
	}
	other := rig.Find(m.apps[a.slot].onEachKind(), func(side *app) bool { return side.Kind != a.Kind })
	if other == nil {
		return
	}
	old := other.ownInstanceIn(now)
	if other.reuses() {
		old = rig.BalancerIn(now, other.sharedID)
	}
	if old.ID != "" && !old.Public {
		m.verify(privateStaysPrivate, !made.Public, "%s of %s", made.ID, a)
	}
}

// awaitHealth gives the checks of a moving app's balancers the time to pass, and the move the time to go on.
func (m *model) awaitHealth() {
	if slices.ContainsFunc(m.live(), func(a *app) bool { return a.mobility != nil && a.begun }) {
		time.Sleep(3 * time.Minute)
		m.Converge()
		time.Sleep(lag + time.Second)
		m.Converge()
	}
}

// followMove notes which balancers an app has come to have. checkMove judges whether it may.
func (m *model) followMove(a *app) {
	now := m.standingOf(a)
	m.change(func() {
		if kindOf(now.oldID) != a.Kind {
			a.footing, a.other = a.other, a.footing
			m.tally.add(moveFinished)
		}
		a.twofold = now.newID != ""
	})
}

// checkMove wants every step to be taken that is due, and no other.
func (m *model) checkMove(s sim.Snapshot, a *app) {
	service, now := m.Get(a.service()), m.standingOf(a)
	conditions := service.Status.Conditions
	verify := func(c claim, holds bool) {
		m.T.Helper()
		m.verify(c, holds, "%s stands at %+v with %+v", a, now, conditions)
	}
	asked := a.moveTo == a.Kind.Other()
	published := rig.Find(rig.Balancers(s), func(b rig.Balancer) bool { return b.Address == m.Published(service) }).ID
	if !a.twofold {
		_, listeners := a.onOtherKind().listenersIn(s)
		ended := now.phase == "" && a.moveTo == "" || now.phase == "Finished"
		refused := asked && a.forgetful && now.phase == "Refused"
		verify(movedServiceIsSingle, len(listeners) == 0 && published == now.oldID && (!asked && ended || refused))
		return
	}
	newServes := meta.IsStatusConditionTrue(conditions, "New"+rig.Serving)
	oldServes := meta.IsStatusConditionTrue(conditions, rig.Serving)
	premature := slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return strings.Contains(c.Message, "does not count") })
	wantsOld := !asked || a.publish == now.oldID
	switch {
	case wantsOld && oldServes:
		verify(oldIsPublished, published == now.oldID)
	case asked && newServes && (a.publish == "" || a.publish == now.newID):
		verify(newIsPublished, published == now.newID && now.phase == "Switched")
		verify(retiredIsGone, a.retire != now.oldID || premature)
	}
	if !asked && published == now.oldID {
		retired := a.retire == now.newID && !premature
		verify(returnedAwaitsRetirement, now.phase == "Returned" && m.witness.wasPublished(a.name, now.newID) && !retired)
	}
}
