package service

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// The conditions of a Service. Each is True when all is well.
const (
	// Ready says that the balancer is as the Service asks, and that every port listens.
	Ready = applied.ReadyCondition
	// SettingsEffective says that every annotation and field is understood and has its effect.
	SettingsEffective = applied.SettingsCondition
	// BackendsSynced says that every port has backends, and that none was left out.
	BackendsSynced = applied.BackendsCondition
	// InSync says that the last audit left no difference.
	InSync = applied.InSyncCondition
	// FullyManaged is present, and False, only while an adopted Service keeps official behaviour.
	FullyManaged = applied.FullyManagedCondition
	// Serving says that every port has a running listener with a backend that can take traffic. The health watcher decides it.
	Serving = serving.Condition
	// Compliant is present, and False, only while the Service has or asks for what the operator forbids.
	Compliant = applied.CompliantCondition
)

const (
	maxMessage = 4000
	// maxChanges is how many differences a message or metric names.
	maxChanges = 10
)

type conditions struct {
	service *v1.Service
	report  *reconcile.Balancer
}

// setConditions updates those conditions that a sync has learnt about. podsDenied is why pods cannot be read.
func setConditions(service *v1.Service, report *reconcile.Balancer, podsDenied error) {
	c := conditions{service, report}
	if report.Role == services.Leaving {
		meta.RemoveStatusCondition(&service.Status.Conditions, Serving) // It is no longer kept up to date.
	}
	switch {
	case report.Phase == services.Paused:
		c.paused()
	case report.Role == services.Leaving:
		c.fromProblems(Ready, report.Problems.Errors(), "")
	case report.Phase == services.Following:
		c.backends(podsDenied)
	default:
		c.ready()
		// What a policy tolerates has its effect.
		settings := problem.List(lists.Without(report.Problems, func(p problem.Problem) bool { return p.Reason == problem.PolicyViolated }))
		c.fromProblems(SettingsEffective, settings.With(problem.Blocks, problem.Waits, problem.Warns), "AllEffective")
		c.backends(podsDenied)
		c.inSync()
		c.fullyManaged()
		c.compliant()
	}
}

func (c conditions) set(conditionType string, good bool, reason problem.Reason, message string) {
	status := metav1.ConditionFalse
	if good {
		status = metav1.ConditionTrue
	}
	c.setStatus(conditionType, status, reason, message)
}

func (c conditions) setStatus(conditionType string, status metav1.ConditionStatus, reason problem.Reason, message string) {
	message = standin.Worded(c.service, message)
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "..."
	}
	// The same failure comes with a new request id at each retry, which is not worth a write.
	old := meta.FindStatusCondition(c.service.Status.Conditions, conditionType)
	if old != nil && withoutRequestIDs(old.Message) == withoutRequestIDs(message) {
		message = old.Message
	}
	// An edit may have arrived during the sync.
	generation := c.service.Generation
	if c.report != nil {
		generation = c.report.Service.Generation
	}
	meta.SetStatusCondition(&c.service.Status.Conditions, metav1.Condition{
		Type: conditionType, Status: status, Reason: string(reason), Message: message, ObservedGeneration: generation})
}

func withoutRequestIDs(message string) string {
	parts := strings.Split(message, "(request id ")
	for i := 1; i < len(parts); i++ {
		_, parts[i], _ = strings.Cut(parts[i], ")")
	}
	return strings.Join(parts, "")
}

// fromProblems is False with the reason of the gravest problem. Without problems it is True, unless good is empty.
func (c conditions) fromProblems(conditionType string, problems problem.List, good problem.Reason) {
	slices.SortStableFunc(problems, func(a, b problem.Problem) int { return int(a.Effect - b.Effect) })
	if len(problems) > 0 {
		c.set(conditionType, false, problems[0].Reason, problems.String())
	} else if good != "" {
		c.set(conditionType, true, good, "")
	}
}

func (c conditions) paused() {
	message := fmt.Sprintf("nothing is written to the cloud for this Service, and its backends do not follow pods; "+
		"remove %s to resume", annotation.Paused)
	if blocking := c.report.Desired.Problems.With(problem.Blocks); len(blocking) > 0 {
		message += "; " + blocking.String()
	}
	c.set(InSync, false, problem.Paused, message)
	if len(c.service.Status.LoadBalancer.Ingress) == 0 {
		c.set(Ready, false, problem.Paused, message)
	}
}

func (c conditions) ready() {
	report := c.report
	problems := report.Problems.Errors()
	old := meta.FindStatusCondition(c.service.Status.Conditions, Ready)
	unread := report.Result == nil && report.Phase == services.Auditing
	switch {
	case unread && !report.Problems.Blocked() && old != nil && old.Status == metav1.ConditionTrue:
		// An audit that cannot read the cloud says nothing about the balancer.
	case len(problems) > 0:
		c.fromProblems(Ready, append(problems, c.whatWaits()...), "")
	case !report.Complete && len(report.Problems.With(problem.Degrades)) > 0:
		c.fromProblems(Ready, report.Problems.With(problem.Degrades), "")
	case !report.Complete && old != nil && old.Reason == string(problem.CloudError):
		// The sync waits because of that failure, which says more than the wait does.
		c.set(Ready, false, problem.CloudError, old.Message)
	case !report.Complete:
		c.set(Ready, false, services.InProgress,
			"an earlier attempt may have changed something that the cloud does not show yet; the sync goes on shortly")
	case len(report.Unserved) > 0:
		c.set(Ready, false, problem.DriftDetected, "no listener runs for "+strings.Join(report.Unserved, ", ")+"; see "+report.Side.Condition(InSync))
	default:
		// A new balancer must not look well before its health is known.
		if (old == nil || old.Status != metav1.ConditionTrue) && meta.FindStatusCondition(c.service.Status.Conditions, Serving) == nil {
			c.setStatus(Serving, metav1.ConditionUnknown, serving.HealthPending, "the health of the backends has not been read yet")
		}
		c.set(Ready, true, "Ready", fmt.Sprintf("the %s %s is as the Service asks", report.Kind, report.Record.Instance))
	}
}

// whatWaits says how much the Service's mistakes hold up. Its effect puts it last in a message.
func (c conditions) whatWaits() problem.List {
	problems, text := c.report.Problems, ""
	switch {
	case len(c.service.Status.LoadBalancer.Ingress) == 0:
		return nil
	case problems.Blocked():
		text = "until then all changes wait, except those of backends, certificates and narrower access"
	case len(problems.With(problem.Waits)) > 0:
		text = "until then that setting stays as it is and new ports that depend on it wait, while all else is applied"
	default:
		return nil
	}
	return problem.List{problem.New(problem.Warns, "", "", "%s", text)}
}

func (c conditions) backends(podsDenied error) {
	report := c.report
	problems := report.Problems.With(problem.Degrades)
	if report.Result != nil && report.Result.Observed.Instance == nil || report.Result == nil && report.Phase != services.Following {
		return
	}
	// Another sync has the last word on the members, unless this one has a failure to show.
	if report.Result != nil && report.Result.Partial && report.Err == nil {
		return
	}
	if mode := report.Desired.Mode; podsDenied != nil && (mode == endpoints.PodMode || mode == endpoints.RoutedMode) {
		problems.Add(problem.Degrades, problem.PermissionDenied, "",
			"readiness gates do not work, as the controller lacks the Kubernetes permission to list and watch pods")
	}
	if report.Desired.FrozenBackends {
		problems.Add(problem.Degrades, problem.InvalidAnnotation, "", "no backend is added until the Service is corrected; see %s",
			report.Side.Condition(Ready))
	}
	c.fromProblems(BackendsSynced, problems, "Synced")
}

func (c conditions) inSync() {
	report, result := c.report, c.report.Result
	old := meta.FindStatusCondition(c.service.Status.Conditions, InSync)
	switch {
	case result == nil && report.Phase == services.Auditing:
		c.fromProblems(InSync, report.Problems.With(problem.Fails), "")
	case result == nil || !result.Plan.Admitted || report.Problems.Blocked():
		if lost := lists.Only(report.Problems, func(p problem.Problem) bool { return p.Reason == problem.BalancerLost }); len(lost) > 0 {
			c.fromProblems(InSync, lost, "")
		} else if old != nil && old.Reason == string(problem.Paused) {
			meta.RemoveStatusCondition(&c.service.Status.Conditions, InSync)
		}
	case len(result.Drift) > 0 && !report.Repaired:
		c.set(InSync, false, problem.DriftDetected,
			listChanges(openDrift(report))+"; to repair it now, delete the Service's label "+report.Side.HashLabel(c.service))
	case len(result.Plan.Foreign) > 0:
		c.set(InSync, false, problem.DriftDetected,
			listChanges(result.Plan.Foreign)+"; such additions are never removed, so remove them by hand")
	case len(result.Drift) > 0:
		c.set(InSync, true, "DriftRepaired", listChanges(result.Drift))
	case report.Complete && (old == nil || old.Status != metav1.ConditionTrue):
		c.set(InSync, true, "InSync", "")
	}
}

// openDrift lists the differences that are still there after a full sync.
func openDrift(report *reconcile.Balancer) []model.Change {
	if report.Repaired {
		return report.Result.Plan.Foreign
	}
	return slices.Concat(report.Result.Drift, report.Result.Plan.Foreign)
}

func listChanges(changes []model.Change) string {
	var texts []string
	for _, change := range changes[:min(len(changes), maxChanges)] {
		texts = append(texts, change.String())
	}
	if more := len(changes) - maxChanges; more > 0 {
		texts = append(texts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(texts, "; ")
}

func (c conditions) compliant() {
	found := violations(c.report)
	c.fromProblems(Compliant, found, "")
	// Some violations show only in the cloud, so a sync that could not read it clears none.
	if len(found) == 0 && c.report.Result != nil {
		meta.RemoveStatusCondition(&c.service.Status.Conditions, Compliant)
	}
}

// violations lists what a Service has, or asks for, against the operator's policies.
func violations(report *reconcile.Balancer) problem.List {
	return lists.Only(report.Problems, func(p problem.Problem) bool {
		return p.Reason == problem.PolicyViolated || p.Reason == problem.Forbidden
	})
}

func (c conditions) fullyManaged() {
	holds := c.report.Problems.With(problem.Holds)
	if len(holds) == 0 {
		meta.RemoveStatusCondition(&c.service.Status.Conditions, FullyManaged)
		return
	}
	c.set(FullyManaged, false, problem.Adopted,
		fmt.Sprintf("as under the official controller, until each is edited or %s is complete: %s", annotation.Adoption, holds))
}
