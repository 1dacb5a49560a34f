package services

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file words the condition LoadBalancerMoved: the phase, both balancers and the next step.

// MovePhase is the reason of that condition. docs/moving.md has an entry for each.
type MovePhase string

// The phases.
const (
	MoveRefused  MovePhase = "Refused"
	MoveBuilding MovePhase = "Building"
	MoveHeld     MovePhase = "Held"
	MoveSwitched MovePhase = "Switched"
	MoveReturned MovePhase = "Returned"
	MoveRetiring MovePhase = "Retiring"
	MoveFinished MovePhase = "Finished"
)

// maxCause keeps the next step from drowning in what another condition says in full.
const maxCause = 2000

func setPhase(service *v1.Service, phase MovePhase, message string) {
	status := metav1.ConditionFalse
	if phase == MoveFinished {
		status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&service.Status.Conditions, metav1.Condition{Type: applied.MovedCondition, Status: status,
		Reason: string(phase), Message: message, ObservedGeneration: service.Generation})
}

// PinnedKind returns a problem if a Service asks for a move that its class rules out.
func PinnedKind(service *v1.Service) problem.List {
	class, target := service.Spec.LoadBalancerClass, annotation.MoveTarget(service.Annotations)
	if class == nil || target == "" || strings.HasSuffix(*class, "/"+target.Word()) {
		return nil
	}
	return problem.List{problem.New(problem.Warns, problem.MoveRefused, annotation.Of(annotation.MoveTo),
		"spec.loadBalancerClass is %s, and Kubernetes lets nobody change that; instead create a second Service with the same "+
			"selector and ports and with %s: %s, point DNS at its address, and then delete this one",
		*class, annotation.KindKey, target.Word())}
}

// describeRest serves a Service with one balancer.
func describeRest(service *v1.Service) {
	target, bound := annotation.MoveTarget(service.Annotations), applied.Kinds(service)
	pinned := PinnedKind(service)
	hasAddress := len(service.Status.LoadBalancer.Ingress) > 0
	switch {
	case len(pinned) > 0:
		setPhase(service, MoveRefused, pinned.String())
	case hasAddress && len(bound) > 0 && bound[0] == target:
		setPhase(service, MoveFinished, fmt.Sprintf("the Service has only %s; %s, %s and %s do nothing now",
			partyOf(service, applied.Old, target), annotation.MoveTo, annotation.Publish, annotation.Retire))
	default:
		meta.RemoveStatusCondition(&service.Status.Conditions, applied.MovedCondition)
	}
}

func (p party) String() string {
	text := strings.TrimSpace(fmt.Sprintf("the %s %s", p.kind, p.id))
	if !p.hasAddress() {
		return text + " (no address yet)"
	}
	ingress := p.view.Status.LoadBalancer.Ingress[0]
	return text + " (" + cmp.Or(ingress.Hostname, ingress.IP) + ")"
}

// trouble is what keeps a balancer from taking over, with the condition that says so.
func (p party) trouble() string {
	for _, conditionType := range []string{applied.ReadyCondition, applied.ServingCondition} {
		if found := p.condition(conditionType); found.Type != "" && found.Status != metav1.ConditionTrue {
			cause := strings.ToValidUTF8(found.Message[:min(len(found.Message), maxCause)], "")
			return fmt.Sprintf("; %s says: %s", p.side.Condition(conditionType), cause)
		}
	}
	return ""
}

func (m *mover) describe() {
	phase, next := m.phase()
	switch {
	case m.paused:
		next = fmt.Sprintf("remove %s to let the move go on", annotation.Paused)
	case !m.forward && !m.back && m.Retired == "":
		next = fmt.Sprintf("correct %s, which cannot be read; the move stands still until then", annotation.MoveTo)
	}
	published := "the address of the " + string(m.published().kind)
	if !m.published().hasAddress() {
		published = "no address"
		next = "wait until the " + string(m.old.kind) + " has its address" + m.old.trouble()
	}
	setPhase(m.service, phase, fmt.Sprintf("from %s to %s; the status has %s; next: %s", m.old, m.new, published, next))
}

// phase also returns the next step.
func (m *mover) phase() (MovePhase, string) {
	goBack := fmt.Sprintf("or remove %s to go back", annotation.MoveTo)
	ready := m.new.condition(applied.ReadyCondition)
	unknown := m.publish != "" && m.publish != m.old.id && m.publish != m.new.id
	switch {
	case m.Retired == m.old.kind:
		return MoveRetiring, "wait until the " + string(m.old.kind) + " is released" + m.old.releaseTrouble()
	case m.Retired != "":
		return MoveRetiring, "wait until the " + string(m.new.kind) + " is released" + m.new.releaseTrouble()
	case m.Switched && m.wantsOld():
		return MoveSwitched, "the old address returns once it serves" + m.old.trouble()
	case m.Switched:
		return MoveSwitched, m.howToRetire(m.old) + ", " + goBack + m.new.trouble()
	case m.back:
		return MoveReturned, m.howToRetire(m.new)
	case !m.begun && ready.Status == metav1.ConditionFalse && ready.Reason != InProgress:
		return MoveRefused, "correct the cause, or remove " + string(annotation.MoveTo) + m.new.trouble()
	case !m.new.isReady() || !m.new.serves() && m.publish != m.old.id:
		return MoveBuilding, "wait until every port of the " + string(m.new.kind) + " serves" + m.new.trouble() + m.howToInsist()
	case unknown:
		return MoveHeld, fmt.Sprintf("%s names neither balancer; remove it to switch", annotation.Publish)
	}
	return MoveHeld, fmt.Sprintf("test the %s and then remove %s to switch, %s%s", m.new.kind, annotation.Publish, goBack, m.new.trouble())
}

// releaseTrouble is why a release has failed, if it has.
func (p party) releaseTrouble() string {
	if p.condition(applied.ReadyCondition).Status != metav1.ConditionFalse {
		return ""
	}
	return p.trouble()
}

// howToInsist names the way out where waiting may never end.
func (m *mover) howToInsist() string {
	if !m.new.isReady() || m.new.condition(applied.ServingCondition).Reason == HealthPending || m.new.fallsShortOf(m.old) {
		return ""
	}
	return fmt.Sprintf("; to switch all the same, set %s=%s", annotation.Publish, m.new.id)
}

func (m *mover) howToRetire(p party) string {
	step := fmt.Sprintf("once no client calls the %s, set %s=%s", p.kind, annotation.Retire, p.id)
	switch {
	case m.retire == "":
		return step
	case m.retire != p.id:
		return fmt.Sprintf("%s (it names another instance now)", step)
	case m.retire == m.Premature:
		return fmt.Sprintf("%s was set while the %s was published, so it does not count; remove it, and %s", annotation.Retire, p.kind, step)
	}
	return fmt.Sprintf("the %s is retired once the other balancer is ready and serves", p.kind)
}
