package service

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// maxEventMessage is about what the API server takes in an Event.
const maxEventMessage = 1000

// Source is the official name of a kind's event source.
func Source(kind alibaba.Kind) string {
	if kind == alibaba.NLB {
		return "nlb-controller"
	}
	return "service-controller"
}

func (c *Controller) event(service *v1.Service, kind alibaba.Kind, eventType, reason, message string) {
	if len(message) > maxEventMessage {
		message = strings.ToValidUTF8(message[:maxEventMessage], "") + "..."
	}
	if recorder := c.Recorders[kind]; recorder != nil {
		recorder.Event(standin.Subject(service), eventType, reason, standin.Worded(service, message))
	}
}

func (r *run) warn(kind alibaba.Kind, reason, message string) {
	r.event(r.Service, kind, v1.EventTypeWarning, reason, message)
}

func (r *run) inform(kind alibaba.Kind, reason, message string) {
	r.event(r.Service, kind, v1.EventTypeNormal, reason, message)
}

func (c *Controller) announceEdit(old, current *v1.Service) {
	if !c.Balancers.Concerns(current) {
		return
	}
	kind := cmp.Or(append(applied.Kinds(current), c.selection(current).Serving())...)
	switch {
	case standin.Is(current):
		// Its conditions say which generation is applied.
	case old.Spec.Type != current.Spec.Type:
		c.event(current, kind, v1.EventTypeNormal, "TypeChanged",
			fmt.Sprintf("The type changed from %s to %s", old.Spec.Type, current.Spec.Type))
	case applied.AnnotationsEdited(old, current):
		c.event(current, kind, v1.EventTypeNormal, "AnnotationChanged", "The annotations changed")
	case !equality.Semantic.DeepEqual(old.Spec, current.Spec):
		c.event(current, kind, v1.EventTypeNormal, "ServiceSpecChanged", "The spec changed")
	case current.DeletionTimestamp != nil:
		c.event(current, kind, v1.EventTypeNormal, "DeleteTimestampChanged", "The Service is being deleted")
	}
}

// announceUnserved says why a new Service gets no balancer, although it seems to be meant for us.
func (c *Controller) announceUnserved(service *v1.Service) {
	c.announceMisspeltClass(service)
	kind := applied.OwnClassKind(service)
	if kind == "" {
		return
	}
	for _, official := range applied.Official.Kinds(service) {
		c.event(service, kind, v1.EventTypeWarning, "OfficialFinalizer", fmt.Sprintf(
			"Waiting for the official controller to remove its finalizer %s; remove it yourself if it was copied with the manifest",
			applied.Official.Finalizer(official)))
	}
}

// announceMisspeltClass is all that is done for a Service whose class is nearly ours.
func (c *Controller) announceMisspeltClass(service *v1.Service) {
	if service.Spec.Type != v1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 {
		return
	}
	for _, p := range services.MisspeltClass(service) {
		if !c.Balancers.Concerns(service) {
			klog.InfoS("A Service has a class that nobody serves", "service", klog.KObj(service), "advice", p.Error())
			continue
		}
		c.event(service, alibaba.NLB, v1.EventTypeWarning, string(p.Reason), p.Error())
	}
}

// announce emits the events of a sync, under the official reasons where there are any.
// A lasting problem is announced when it first enters a condition, not at every audit.
func (r *run) announce(before, after *v1.Service, report *reconcile.Balancer) {
	kind, instance := report.Kind, report.Record.Instance
	isNew := func(conditionType, text string) bool {
		text = standin.Worded(after, text)
		old := meta.FindStatusCondition(before.Status.Conditions, conditionType)
		return meta.FindStatusCondition(after.Status.Conditions, conditionType) != nil &&
			(old == nil || !strings.Contains(withoutRequestIDs(old.Message), withoutRequestIDs(text)) && len(old.Message) < maxMessage)
	}
	if report.Phase == services.Paused {
		if isNew(InSync, string(annotation.Paused)) {
			r.warn(kind, string(problem.Paused), "Nothing is written to the cloud for this Service")
		}
		return
	}
	failures := report.Problems.Errors()
	if report.Err != nil {
		failures = report.Problems.With(problem.Blocks, problem.Waits, problem.Fails, problem.Degrades)
	}
	if report.Err != nil || report.Phase != services.Following && len(failures) > 0 && isNew(Ready, failures[0].Error()) {
		r.warn(kind, "SyncLoadBalancerFailed", strings.TrimPrefix(instance+": ", ": ")+failures.String())
	}
	for _, p := range report.Problems {
		eventType, reason := eventOf(p)
		learnt := report.Phase != services.Following || p.Effect == problem.Degrades
		if reason != "" && learnt && isNew(conditionOf(p), p.Error()) {
			r.event(r.Service, kind, eventType, reason, p.Error())
		}
	}
	if report.Phase == services.Following || report.Result == nil {
		return
	}
	if drift := report.Result.Drift; len(drift) > 0 && report.Repaired {
		r.warn(kind, "DriftRepaired", listChanges(drift))
	}
	if open := openDrift(report); len(open) > 0 && isNew(InSync, listChanges(open)) {
		r.warn(kind, string(problem.DriftDetected), listChanges(open))
	}
	old, now := before.Status.LoadBalancer.Ingress, after.Status.LoadBalancer.Ingress
	if len(old) > 0 && len(now) > 0 && address(old[0]) != address(now[0]) {
		r.warn(kind, "AddressChanged", fmt.Sprintf("The address changed from %s to %s", address(old[0]), address(now[0])))
	}
	// Some edits, such as that of preserve-lb-on-delete, leave the cloud's configuration as it is.
	edited := report.Phase.Applies() || applied.LabelledHash(before) != applied.LabelledHash(after)
	if edited && report.Complete && len(failures) == 0 || report.Desired.TakingOver && report.Complete {
		r.inform(kind, "EnsuredLoadBalancer", fmt.Sprintf("Ensured the %s %s", kind, instance))
		if report.Desired.Preserve {
			r.warn(kind, "PreservedOnDelete", fmt.Sprintf("The %s %s stays when the Service is deleted", kind, instance))
		}
	}
}

// conditionOf is the condition that shows a problem.
func conditionOf(p problem.Problem) string {
	if p.Reason == problem.PolicyViolated {
		return Compliant
	}
	switch p.Effect {
	case problem.Blocks, problem.Waits:
		return Ready
	case problem.Degrades:
		return BackendsSynced
	case problem.Warns:
		return SettingsEffective
	}
	return ""
}

func address(ingress v1.LoadBalancerIngress) string { return cmp.Or(ingress.IP, ingress.Hostname) }

// eventOf returns the event that a problem has of its own, if any.
func eventOf(p problem.Problem) (eventType, reason string) {
	switch {
	case p.Reason == problem.NoBackends:
		return v1.EventTypeWarning, "UnAvailableLoadBalancer"
	case p.Reason == problem.BackendSkipped:
		return v1.EventTypeWarning, "SkipSyncBackends"
	case p.Reason == problem.BackendOutsideVPC:
		return v1.EventTypeNormal, "SkipSyncBackends"
	case p.Reason == problem.SourceRangesUnmet:
		return v1.EventTypeWarning, "FeatureNotSupported"
	case p.Reason == problem.AddressUnavailable && p.Effect == problem.Warns:
		return v1.EventTypeWarning, "FailedSetEIPAddress"
	case p.Effect == problem.Warns || p.Reason == problem.WeightNotMet:
		return v1.EventTypeWarning, string(p.Reason)
	}
	return "", ""
}

func (r *run) announceRelease(report *reconcile.Balancer, released bool) {
	for _, p := range report.Problems.With(problem.Warns) {
		r.warn(report.Kind, string(p.Reason), p.Error())
	}
	name := strings.TrimSpace(string(report.Kind) + " " + report.Desired.LastID)
	switch {
	case report.Err != nil:
		r.warn(report.Kind, "CleanLoadBalancerFailed", name+": "+report.Problems.Errors().String())
	case !released:
	case report.Record.Notes.Unclaimed:
		r.inform(report.Kind, "CleanLoadBalancer", "Left the "+name+" as it is, as it is not this Service's")
	case report.Desired.Preserve:
		r.inform(report.Kind, "CleanLoadBalancer", "Kept the "+name+" without this Service's backends, as it is preserved")
	case report.Desired.ReuseID != "":
		r.inform(report.Kind, "CleanLoadBalancer", "Took this Service off the "+name+", which stays, as it is reused")
	default:
		r.inform(report.Kind, "CleanLoadBalancer", "Deleted the "+name)
	}
}
