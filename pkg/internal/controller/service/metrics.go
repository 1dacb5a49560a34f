package service

import (
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

type measures struct {
	*metrics.Metrics
	queueDepth, conditions, openDrift, certificateExpiry *prometheus.GaugeVec
	violations, moves                                    *prometheus.GaugeVec
	drift, audits, repairs                               *prometheus.CounterVec
	backendLatency                                       *prometheus.HistogramVec
	removals                                             *removalMeasures
}

func newMeasures(m *metrics.Metrics) *measures {
	measures := &measures{
		Metrics:    m,
		removals:   newRemovalMeasures(m),
		queueDepth: m.NewGaugeVec("ccm_service_queue_depth", "Syncs of Services that are waiting or running.", "priority"),
		conditions: m.NewGaugeVec("ccm_service_condition_failing",
			"1 for each of a Service's conditions that is False.", "namespace", "service", "condition", "reason"),
		openDrift: m.NewGaugeVec("ccm_drift_unrepaired",
			"1 for each difference that the last audit of a Service left, up to ten a Service.",
			"namespace", "service", "field", "wanted", "found"),
		certificateExpiry: m.NewGaugeVec("ccm_certificate_expiry_timestamp_seconds",
			"When the first certificate of a Service expires, from a Secret or a CLB's cert-id.", "namespace", "service"),
		violations: m.NewGaugeVec("ccm_service_policy_violations",
			"What a Service has, or asks for, that a policy forbids, as a count. Absent if there is nothing.", "namespace", "service"),
		moves: m.NewGaugeVec("ccm_service_move_start_timestamp_seconds",
			"When a Service's move began. Present while it has two balancers, with the reason of LoadBalancerMoved as the phase.",
			"namespace", "service", "phase"),
		drift: m.NewCounterVec("ccm_drift_total",
			"Differences that audits found. The outcome is repaired or reported.", "type", "field", "outcome"),
		audits: m.NewCounterVec("ccm_audits_total",
			"Audits of a Service. The outcome is clean, drift or failed.", "type", "outcome"),
		repairs: m.NewCounterVec("ccm_service_drift_repairs_total",
			"Audits of a Service that undid a change from outside.", "namespace", "service"),
		backendLatency: m.NewHistogramVec("ccm_backend_update_duration_seconds",
			"Time from seeing a change of pods or nodes until the cloud has applied it.",
			prometheus.ExponentialBuckets(0.05, 2, 14), "type", "priority"),
	}
	measures.startAtZero()
	return measures
}

// startAtZero creates the series ahead of their first event, which rate() and increase() would otherwise miss.
func (m *measures) startAtZero() {
	for _, kind := range []string{metrics.TypeCLB, metrics.TypeNLB} {
		for _, verb := range []string{metrics.VerbCreation, metrics.VerbUpdate, metrics.VerbDeletion} {
			m.BalancerResult.WithLabelValues(kind, verb, metrics.StatusSuccess)
			m.BalancerResult.WithLabelValues(kind, verb, metrics.StatusFail)
		}
		for _, outcome := range []string{"clean", "drift", "failed"} {
			m.audits.WithLabelValues(kind, outcome)
		}
		for _, priority := range []openapi.Priority{openapi.PriorityUrgent, openapi.PriorityNodeRemoval, openapi.PriorityNodeAddition} {
			m.backendLatency.WithLabelValues(kind, priority.String())
		}
	}
}

func typeOf(kind alibaba.Kind) string {
	if kind == alibaba.NLB {
		return metrics.TypeNLB
	}
	return metrics.TypeCLB
}

func labelsOf(name cache.ObjectName) prometheus.Labels {
	return prometheus.Labels{"namespace": name.Namespace, "service": name.Name}
}

func (m *measures) forget(name cache.ObjectName) {
	for _, gauge := range []*prometheus.GaugeVec{m.conditions, m.openDrift, m.certificateExpiry, m.moves} {
		gauge.DeletePartialMatch(labelsOf(name))
	}
	m.repairs.Delete(labelsOf(name))
	m.violations.Delete(labelsOf(name))
	m.removals.forget(name)
}

// result feeds the official metrics. Their latencies are of successes only, and an NLB's are all of one verb.
func (m *measures) result(r *run, kind alibaba.Kind, verb string, since time.Time, failed bool) {
	if failed {
		m.BalancerResult.WithLabelValues(typeOf(kind), verb, metrics.StatusFail).Inc()
		return
	}
	m.BalancerResult.WithLabelValues(typeOf(kind), verb, metrics.StatusSuccess).Inc()
	if kind == alibaba.NLB {
		verb = metrics.VerbReconcile
		since = r.started
	}
	m.BalancerLatency.WithLabelValues(typeOf(kind), verb).Observe(metrics.Milliseconds(time.Since(since)))
}

func (m *measures) sync(r *run, report *reconcile.Balancer, publishErr error) {
	if r.full() {
		m.removals.suspend(r.job.Name, report.Phase == services.Paused)
	}
	if report.Phase == services.Paused {
		return
	}
	if report.Phase != services.Following {
		m.setViolations(r.job.Name, r.report)
	}
	failed := report.Err != nil || publishErr != nil || report.Phase != services.Following && len(report.Problems.Errors()) > 0
	switch {
	case !failed && (report.Result == nil || report.Result.Postponed):
	case len(report.Desired.Published) == 0 && report.Side == applied.New:
		m.result(r, report.Kind, metrics.VerbCreation, r.started, failed)
	case len(r.Service.Status.LoadBalancer.Ingress) == 0:
		m.result(r, report.Kind, metrics.VerbCreation, r.Service.CreationTimestamp.Time, failed)
	default:
		m.result(r, report.Kind, metrics.VerbUpdate, r.started, failed)
	}
	switch {
	case report.Phase == services.Following:
		if !failed && len(report.Result.Outcomes) > 0 {
			m.backendLatency.WithLabelValues(typeOf(report.Kind), r.job.Priority.String()).Observe(time.Since(r.job.Since).Seconds())
		}
	case report.Result != nil:
		m.setOpenDrift(r.job.Name, r.report)
		m.countDrift(r.job.Name, report)
		m.setExpiry(r.job.Name, r.report)
	case report.Phase == services.Auditing:
		m.audits.WithLabelValues(typeOf(report.Kind), "failed").Inc()
	}
}

func (m *measures) release(r *run, b *reconcile.Balancer, failed bool) {
	since := r.job.Since
	if deleted := r.Service.DeletionTimestamp; deleted != nil {
		since = deleted.Time
	}
	m.result(r, b.Kind, metrics.VerbDeletion, since, failed)
}

func (m *measures) setConditions(name cache.ObjectName, before, after []metav1.Condition) {
	// A series is deleted by its exact labels, since a search would cost more the more Services there are.
	for _, condition := range before {
		m.conditions.DeleteLabelValues(name.Namespace, name.Name, condition.Type, condition.Reason)
	}
	for _, condition := range after {
		if applied.IsOurs(condition) && condition.Status == metav1.ConditionFalse {
			m.conditions.WithLabelValues(name.Namespace, name.Name, condition.Type, condition.Reason).Set(1)
		}
	}
}

func (m *measures) setMove(name cache.ObjectName, before, after *v1.Service) {
	if was := meta.FindStatusCondition(before.Status.Conditions, applied.MovedCondition); was != nil {
		m.moves.DeleteLabelValues(name.Namespace, name.Name, was.Reason)
	}
	move, _ := applied.ReadMove(after)
	if is := meta.FindStatusCondition(after.Status.Conditions, applied.MovedCondition); is != nil && move.Since != 0 {
		m.moves.WithLabelValues(name.Namespace, name.Name, is.Reason).Set(float64(move.Since))
	}
}

// read lists the balancers of a full sync that stay, and whose state in the cloud is known.
func read(report reconcile.Report) reconcile.Report {
	return lists.Only(report, func(b *reconcile.Balancer) bool { return b.Result != nil && !b.Retired })
}

func (m *measures) setOpenDrift(name cache.ObjectName, report reconcile.Report) {
	var open []model.Change
	for _, b := range read(report) {
		open = append(open, openDrift(b)...)
	}
	m.openDrift.DeletePartialMatch(labelsOf(name))
	for _, change := range open[:min(len(open), maxChanges)] {
		wanted, found := strings.ToValidUTF8(change.Wanted, ""), strings.ToValidUTF8(change.Found, "")
		m.openDrift.WithLabelValues(name.Namespace, name.Name, change.Field, wanted, found).Set(1)
	}
}

func (m *measures) countDrift(name cache.ObjectName, report *reconcile.Balancer) {
	open := openDrift(report)
	repairs := m.repairs.With(labelsOf(name)) // At zero from the first sync on, so that increase() sees the first repair.
	if report.Phase != services.Auditing {
		return
	}
	count := func(changes []model.Change, outcome string) {
		for _, change := range changes {
			field := change.Field
			if strings.HasPrefix(field, "tag ") { // Tag keys are the user's, and have no bound.
				field = "tag"
			}
			m.drift.WithLabelValues(typeOf(report.Kind), field, outcome).Inc()
		}
	}
	count(open, "reported")
	if report.Repaired {
		count(report.Result.Drift, "repaired")
	}
	if report.Repaired && len(report.Result.Drift) > 0 {
		repairs.Inc()
	}
	outcome := "clean"
	if len(open)+len(report.Result.Drift) > 0 || !report.Result.Plan.Admitted {
		outcome = "drift"
	}
	m.audits.WithLabelValues(typeOf(report.Kind), outcome).Inc()
}

func (m *measures) setViolations(name cache.ObjectName, report reconcile.Report) {
	var found problem.List
	for _, b := range report {
		found.Append(violations(b)...)
	}
	if len(found) > 0 {
		m.violations.With(labelsOf(name)).Set(float64(len(found)))
	} else if len(read(report)) > 0 {
		m.violations.Delete(labelsOf(name))
	}
}

func (m *measures) setExpiry(name cache.ObjectName, report reconcile.Report) {
	var expiries []time.Time
	usesSecret := false
	for _, b := range read(report) {
		d := b.Desired
		expiry := b.Result.Observed.FirstExpiry(d.Owner)
		if d.KeyPair != nil && len(d.FurtherSecrets) == 0 && b.Complete {
			expiry = d.KeyPair.Expires
		}
		if !expiry.IsZero() {
			expiries = append(expiries, expiry)
		}
		usesSecret = usesSecret || d.HasSecrets()
	}
	switch {
	case len(expiries) > 0:
		m.certificateExpiry.With(labelsOf(name)).Set(float64(slices.MinFunc(expiries, time.Time.Compare).Unix()))
	case !usesSecret: // Otherwise the last good certificate is still serving.
		m.certificateExpiry.Delete(labelsOf(name))
	}
}
