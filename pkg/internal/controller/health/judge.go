package health

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// A verdict other than True must last this long before it is written, since each write of a Service reaches every node.
const (
	certainPatience = 5 * time.Second
	failingPatience = 10 * time.Second
	// unknownPatience outlasts lagging reads.
	unknownPatience = time.Minute
)

// writePause is the wait after a write that has failed.
const writePause = 10 * time.Second

// judge brings a Service's gauge and condition up to date, and sets its next read. It makes no cloud call.
func (w *Watcher) judge(ctx context.Context, name reconcile.BalancerName) {
	w.mu.Lock()
	s := w.services[name]
	if s == nil || !s.hasBalancer() {
		w.mu.Unlock()
		return
	}
	verdict, unread := w.verdictOn(s)
	if w.isPublished(name, s) {
		w.measure(name, s, verdict)
	} else {
		s.measured = nil
	}
	w.planRead(name, s, verdict)
	condition, ripe := w.ripen(name, s, verdict, unread)
	service, kind := s.service, s.desired.Kind
	w.mu.Unlock()
	if !ripe {
		return
	}
	if err := w.Publish(ctx, service, kind, condition); err != nil && ctx.Err() == nil {
		klog.FromContext(ctx).Error(err, "Cannot write whether the Service serves", "service", name.String())
		w.toJudge.AddAfter(name, writePause)
	}
}

// isPublished is false for one of the two balancers of a move. The gauge has the one whose address is in the status.
func (w *Watcher) isPublished(name reconcile.BalancerName, s *watched) bool {
	service := cmp.Or(w.View.Service(name.ObjectName), s.service)
	move, moving := applied.ReadMove(service)
	return !moving || move.Switched == (applied.SideOf(service, name.Kind) == applied.New)
}

// hasBalancer is false until there has been one. LoadBalancerReady says all there is to say meanwhile.
func (s *watched) hasBalancer() bool {
	return len(s.service.Status.LoadBalancer.Ingress) > 0 || s.observed != nil && s.observed.Instance != nil
}

// verdictOn joins what is certain now with what the last read found. unread says that a port has neither.
func (w *Watcher) verdictOn(s *watched) (verdict serving.Verdict, unread bool) {
	if s.observed == nil {
		for _, port := range s.service.Spec.Ports {
			verdict = append(verdict, serving.Port{Port: services.PortOf(port.Protocol, port.Port),
				Reason: serving.HealthUnknown, Cause: "the load balancer cannot be read"})
		}
		return verdict, s.desired.Paused && s.readAt.IsZero()
	}
	verdict = serving.Judge(w.factsOf(s), nil)
	for i, port := range verdict {
		last, read := s.checked[port.Port]
		switch {
		case len(port.Checked) == 0:
			delete(s.checked, port.Port)
		case read:
			verdict[i].Reason, verdict[i].Cause, verdict[i].Healthy = last.Reason, last.Cause, min(last.Healthy, port.Total)
		default:
			unread = unread || port.Reason != serving.Serving
		}
	}
	return verdict, unread || len(verdict) == 0
}

// planRead puts the Service into a line if a read is due, and else has it judged again at that time.
func (w *Watcher) planRead(name reconcile.BalancerName, s *watched, verdict serving.Verdict) {
	checked := serving.Verdict(lists.Only(verdict, func(p serving.Port) bool { return len(p.Checked) > 0 }))
	if s.reading {
		return
	}
	if len(checked) == 0 && !s.mustObserve() {
		s.skip()
		s.pause = 0
		return
	}
	now := time.Now()
	serves := s.observed != nil && checked.Condition().Status == metav1.ConditionTrue
	due, prompt := s.next(now, serves, checkTime(s.observed, checked.Checked()))
	switch {
	case due.IsZero():
	case due.After(now):
		w.toJudge.AddAfter(name, due.Sub(now))
	case prompt:
		s.reading = true
		w.prompt.queue.Add(name)
	default:
		s.reading = true
		w.routine.queue.Add(name)
	}
}

// checkTime is how long the slowest of some listeners takes to pass a new member.
func checkTime(observed *model.Observed, listeners []model.Listener) time.Duration {
	longest := firstPause
	for _, listener := range listeners {
		longest = max(longest, model.Path{Listener: listener, Group: observed.Group(listener.GroupID)}.CheckTime())
	}
	return longest
}

// ripen returns the condition for a verdict, and whether that has lasted long enough to be written.
func (w *Watcher) ripen(name reconcile.BalancerName, s *watched, verdict serving.Verdict, unread bool) (metav1.Condition, bool) {
	condition := verdict.Condition()
	var stored metav1.Condition
	if service := w.View.Service(name.ObjectName); service != nil {
		conditionType := applied.SideOf(service, name.Kind).Condition(serving.Condition)
		if found := meta.FindStatusCondition(service.Status.Conditions, conditionType); found != nil {
			stored = *found
		}
	}
	// What an earlier read or leader has found stands until the next read, unless a port is dead for certain.
	waitsForRead := unread && (condition.Status != metav1.ConditionFalse || stored.Status == metav1.ConditionFalse)
	same := condition.Reason == stored.Reason && condition.Message == stored.Message
	if waitsForRead || same || condition.Status == metav1.ConditionTrue {
		s.differsSince = time.Time{}
		return condition, !waitsForRead
	}

	now := time.Now()
	if s.differsSince.IsZero() {
		s.differsSince = now
	}
	isCertain := func(p serving.Port) bool { return len(p.Checked) == 0 && p.Status() == condition.Status }
	patience := failingPatience
	switch {
	case condition.Status == metav1.ConditionUnknown && s.pause == deniedPause:
		patience = 0
	case condition.Status == metav1.ConditionUnknown:
		patience = unknownPatience
	case slices.ContainsFunc(verdict, isCertain):
		patience = certainPatience
	}
	ripeAt := s.differsSince.Add(patience)
	switch {
	case patience > 0 && !slices.ContainsFunc(verdict, isCertain) && (s.reading || s.readAt.Before(ripeAt)):
		return condition, false // It takes a later read to confirm the verdict.
	case now.Before(ripeAt):
		w.toJudge.AddAfter(name, ripeAt.Sub(now))
		return condition, false
	}
	s.differsSince = time.Time{}
	return condition, true
}

// measure gives the gauge a series for each port whose backends are known, and no others.
func (w *Watcher) measure(name reconcile.BalancerName, s *watched, verdict serving.Verdict) {
	labels := func(port model.Port) []string {
		return []string{name.Namespace, name.Name, strconv.Itoa(int(port.Number)), string(port.Protocol)}
	}
	var measured []model.Port
	for _, port := range verdict {
		if !port.Redirects && port.Status() != metav1.ConditionUnknown {
			measured = append(measured, port.Port)
			w.healthy.WithLabelValues(labels(port.Port)...).Set(float64(port.Healthy))
		}
	}
	for _, port := range lists.Missing(s.measured, measured) {
		w.healthy.DeleteLabelValues(labels(port)...)
	}
	s.measured = measured
}
