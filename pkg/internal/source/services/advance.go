package services

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file is the lifecycle of a move. It goes by what is stored on the Service alone, so any write can take the next step,
// and a restart loses none.

// HealthPending is the reason of the condition LoadBalancerServing until the first verdict.
const HealthPending = "HealthPending"

// InProgress is the reason of the condition LoadBalancerReady while a sync waits for reads to catch up.
const InProgress = "InProgress"

// party is one of the two balancers of a move, as the Service's marks and conditions show it.
type party struct {
	kind alibaba.Kind
	side applied.Side
	view *v1.Service
	// id is empty until the balancer has an instance that is this Service's.
	id string
}

func partyOf(service *v1.Service, side applied.Side, kind alibaba.Kind) party {
	view := side.View(service)
	record, found, _ := applied.Read(view)
	p := party{kind: kind, side: side, view: view, id: record.Instance}
	if !found && p.hasAddress() {
		p.id = applied.LabelledInstance(view)
	}
	if record.Notes.Unclaimed {
		p.id = ""
	}
	return p
}

func (p party) hasAddress() bool { return len(p.view.Status.LoadBalancer.Ingress) > 0 }

func (p party) condition(conditionType string) metav1.Condition {
	return *cmp.Or(meta.FindStatusCondition(p.view.Status.Conditions, conditionType), &metav1.Condition{})
}

// isReady says that the balancer is as the Service asks now, not only as it asked before its last edit.
func (p party) isReady() bool {
	return p.hasAddress() && p.condition(applied.ReadyCondition).Status == metav1.ConditionTrue && applied.HashMatches(p.view)
}

func (p party) serves() bool {
	return p.condition(applied.ServingCondition).Status == metav1.ConditionTrue
}

// isLost says that the instance is gone. The health watcher takes longer to say so.
func (p party) isLost() bool {
	return p.condition(applied.ReadyCondition).Reason == string(problem.BalancerLost)
}

// fallsShortOf reports whether clients would be worse off with this balancer than with the other.
func (p party) fallsShortOf(other party) bool {
	isDead := func(p party) bool { return p.condition(applied.ServingCondition).Status == metav1.ConditionFalse }
	return !p.hasAddress() || p.isLost() || isDead(p) && !isDead(other) && !other.isLost()
}

// mover takes a move forward.
type mover struct {
	applied.Move
	service  *v1.Service
	old, new party
	// forward is set while the Service asks for the move, and back once it has stopped to. A slip of the pen sets neither.
	forward, back   bool
	begun, paused   bool
	publish, retire string
}

// Advance takes the steps of a move that are due, and says in a condition where it stands.
// The Service must have all its marks, and a balancer that is not leaving. It is changed in place.
func Advance(service *v1.Service) {
	move, moving := applied.ReadMove(service)
	begun, target, bound := applied.NewKind(service), moveTarget(service), applied.Kinds(service)
	asked := target != "" && len(bound) > 0 && bound[0] != target
	if begun == "" && (!asked || !moving) {
		if moving {
			*service = *applied.WithoutNew(service)
		}
		describeRest(service)
		return
	}
	kind := cmp.Or(begun, target)
	word := func(key string) string { return annotation.Word(service.Annotations, key) }
	m := &mover{Move: move, service: service, begun: begun != "",
		old: partyOf(service, applied.Old, kind.Other()), new: partyOf(service, applied.New, kind),
		forward: target == kind, back: target != kind && !annotation.GarblesMove(service.Annotations),
		publish: word(annotation.Of(annotation.Publish)), retire: word(annotation.Of(annotation.Retire))}
	pause := word(annotation.Of(annotation.Paused))
	m.paused = pause != "" && !annotation.IsOff(pause)
	if m.old.hasAddress() {
		m.Old = m.old.view.Status.LoadBalancer
	}
	if m.begun && m.Since == 0 {
		m.Since = time.Now().Unix()
	}
	m.notePremature()
	if m.Retired == m.old.kind && m.new.isLost() || m.Retired == m.new.kind && m.old.isLost() && !m.Unpublished && m.new.id != "" {
		m.Retired = ""
	}
	if m.Retired == "" && !m.paused {
		m.choosePublished()
		m.chooseRetired()
	}
	switch {
	case m.Switched:
		service.Status.LoadBalancer = m.New
	case len(m.Old.Ingress) > 0:
		service.Status.LoadBalancer = m.Old
	}
	applied.StoreMove(service, m.Move)
	m.describe()
}

// published is the balancer whose address is in the status.
func (m *mover) published() party {
	if m.Switched {
		return m.new
	}
	return m.old
}

// notePremature disarms a retire annotation that names the published balancer, until it is removed or changed.
// Otherwise the next switch would delete that balancer at once, before any client has followed.
func (m *mover) notePremature() {
	if m.retire != m.Premature {
		m.Premature = ""
	}
	if m.retire == m.published().id {
		m.Premature = m.retire
	}
}

// wantsOld reports whether the Service asks for the old address in its status.
func (m *mover) wantsOld() bool {
	return m.back || m.forward && m.publish != "" && m.publish == m.old.id
}

func (m *mover) choosePublished() {
	switch {
	case m.new.isLost():
		m.Switched = m.Switched && (m.old.isLost() || !m.old.hasAddress())
	case m.old.isLost() && m.new.hasAddress() && !m.Unpublished:
		m.Switched = true
	case m.wantsOld():
		m.Switched = m.Switched && m.old.fallsShortOf(m.new)
	case !m.forward || !m.new.isReady():
		// The status stays as it is.
	case m.publish == "":
		m.Switched = m.Switched || m.new.serves()
	case m.publish == m.new.id:
		// The user's word stands in for health checks that cannot be read, or that nothing passes on either balancer.
		judged := m.new.condition(applied.ServingCondition).Reason != HealthPending
		m.Switched = m.Switched || judged && !m.new.fallsShortOf(m.old)
	}
	m.Unpublished = m.Unpublished && !m.Switched
}

func (m *mover) chooseRetired() {
	names := func(p party) bool { return m.retire != "" && m.retire == p.id && m.retire != m.Premature }
	// A restored or copied Service can have the marks of a new balancer that is not its own.
	unowned := m.new.id == "" && reclaimed(m.service, m.new.kind) == "" && m.old.hasAddress()
	// One that is not as the Service asks may lack a restriction that the old one has got since the switch.
	canStandAlone := m.new.condition(applied.ReadyCondition).Status == metav1.ConditionTrue && !m.new.fallsShortOf(m.old)
	switch {
	case m.forward && m.Switched && names(m.old) && !m.wantsOld() && canStandAlone:
		m.Retired = m.old.kind
	case m.back && !m.Switched && (m.Unpublished || unowned || names(m.new) && !m.old.isLost()):
		m.Retired = m.new.kind
	}
}
