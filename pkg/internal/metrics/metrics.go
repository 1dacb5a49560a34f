// Package metrics holds the controller's own Prometheus registry.
package metrics

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version"
)

// Label values of the four metrics shared with the official controller.
const (
	TypeCLB = "CLBType"
	TypeNLB = "NLBType"

	VerbCreation    = "Creation"
	VerbUpdate      = "Update"
	VerbDeletion    = "Deletion"
	VerbReconcile   = "reconcile"
	VerbCreate      = "create"
	VerbRemoveTaint = "remove_taint"

	StatusSuccess = "Success"
	StatusFail    = "Fail"
)

// Metrics is one registry and the metrics that several packages share. A
// package with metrics of its own declares them with the New…Vec methods, giving
// name, help and labels as literals: the reference page is generated from those calls.
type Metrics struct {
	// The official controller's metrics. Observe latencies with Milliseconds.
	NodeLatency     *prometheus.HistogramVec // verb
	RouteLatency    *prometheus.HistogramVec // verb
	BalancerLatency *prometheus.HistogramVec // type, verb
	BalancerResult  *prometheus.CounterVec   // type, verb, status

	CloudCalls       *prometheus.CounterVec   // product, action, outcome
	CloudLatency     *prometheus.HistogramVec // product, action
	CloudThrottled   *prometheus.CounterVec   // product, action
	CloudRate        *prometheus.GaugeVec     // product, action
	CloudBudgetWait  *prometheus.HistogramVec // product, priority
	CloudBudgetQueue *prometheus.GaugeVec     // product, priority

	CredentialExpiry    *prometheus.GaugeVec   // source
	CredentialRefreshes *prometheus.CounterVec // source, outcome
	Leader              prometheus.Gauge

	registry *prometheus.Registry
	mu       sync.Mutex
	declared map[string]declaration
	updates  []func()
}

type declaration struct {
	labels    []string
	collector prometheus.Collector
}

// New returns a fresh registry with the shared metrics declared.
func New() *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), declared: map[string]declaration{}}

	official := []float64{500, 700, 1000, 1500, 2000, 3000, 4000, 5000, 7000, 8000, 9000, 10000,
		30000, 60000, 100000, 150000, 200000, 300000, 600000, 700000, 800000}
	m.NodeLatency = m.NewHistogramVec("ccm_node_latencies_duration_milliseconds",
		"Time taken by node operations, in milliseconds.", official, "verb")
	m.RouteLatency = m.NewHistogramVec("ccm_route_latencies_duration_milliseconds",
		"Time taken by route operations, in milliseconds.", official, "verb")
	m.BalancerLatency = m.NewHistogramVec("ccm_slb_latencies_duration_milliseconds",
		"Time taken by successful load balancer operations, in milliseconds. The type is CLBType or NLBType.", official, "type", "verb")
	m.BalancerResult = m.NewCounterVec("ccm_slb_operation_result",
		"Load balancer syncs. The verb is Creation, Update or Deletion; the status is Success or Fail.", "type", "verb", "status")

	m.CloudCalls = m.NewCounterVec("ccm_cloud_calls_total",
		"Requests to the cloud API, retries included. The outcome is success, throttled, busy, not_found, quota, "+
			"permission, authentication, conflict, refused, unreachable or unknown.", "product", "action", "outcome")
	m.CloudLatency = m.NewHistogramVec("ccm_cloud_call_duration_seconds",
		"Time from sending a cloud request to its answer.", []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 10, 20}, "product", "action")
	m.CloudThrottled = m.NewCounterVec("ccm_cloud_throttled_total",
		"Requests that the cloud refused for exceeding a rate limit.", "product", "action")
	m.CloudRate = m.NewGaugeVec("ccm_cloud_budget_calls_per_second",
		"Rate that the controller allowed itself at the action's latest call.", "product", "action")
	m.CloudBudgetWait = m.NewHistogramVec("ccm_cloud_budget_wait_seconds",
		"Time that a cloud request waited for its action's budget.",
		[]float64{.01, .1, .5, 1, 2.5, 5, 15, 30, 60, 180, 600}, "product", "priority")
	m.CloudBudgetQueue = m.NewGaugeVec("ccm_cloud_budget_waiting_calls",
		"Cloud requests that are waiting for budget.", "product", "priority")

	m.CredentialExpiry = m.NewGaugeVec("ccm_credential_expiry_timestamp_seconds",
		"When the cloud credential in use expires. Absent for one that does not expire.", "source")
	m.CredentialRefreshes = m.NewCounterVec("ccm_credential_refreshes_total",
		"Attempts to load the cloud credential. The outcome is success or failure.", "source", "outcome")
	m.Leader = m.NewGaugeVec("ccm_leader", "1 in the replica that runs the controllers, 0 in a standby.").WithLabelValues()

	build := version.Get()
	m.NewGaugeVec("ccm_build_info", "Always 1; the labels identify the build.", "version", "commit", "go_version").
		WithLabelValues(build.Version, build.Commit, build.GoVersion).Set(1)
	return m
}

// Milliseconds converts to the unit of the official latency metrics.
func Milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// Gatherer gives the current values, for serving and for tests.
func (m *Metrics) Gatherer() prometheus.Gatherer { return prometheus.GathererFunc(m.gather) }

func (m *Metrics) gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	updates := m.updates
	m.mu.Unlock()
	for _, update := range updates {
		update()
	}
	return m.registry.Gather()
}

// OnGather runs update before each reading, for gauges that change with time alone.
func (m *Metrics) OnGather(update func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updates = append(m.updates, update)
}

// NewGaugeVec declares a gauge, or returns the one already declared under that name.
func (m *Metrics) NewGaugeVec(name, help string, labels ...string) *prometheus.GaugeVec {
	return declare(m, name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels))
}

// NewCounterVec declares a counter, or returns the one already declared under that name.
func (m *Metrics) NewCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	return declare(m, name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
}

// NewHistogramVec declares a histogram, or returns the one already declared under that name.
func (m *Metrics) NewHistogramVec(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return declare(m, name, labels, prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels))
}

// declare panics if a name is reused for another kind of metric, which is a programming error.
func declare[C prometheus.Collector](m *Metrics, name string, labels []string, collector C) C {
	m.mu.Lock()
	defer m.mu.Unlock()
	earlier := m.declared[name]
	if same, ok := earlier.collector.(C); ok && slices.Equal(earlier.labels, labels) {
		return same
	}
	m.registry.MustRegister(collector)
	m.declared[name] = declaration{labels, collector}
	return collector
}
