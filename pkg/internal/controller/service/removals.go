package service

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
)

// removalMemory is how long a removal that has ended still shows. It outlasts any usual time between scrapes.
const removalMemory = 5 * time.Minute

// removalMeasures say how long pods take to leave their balancers, which is what a preStop sleep must cover.
type removalMeasures struct {
	duration *prometheus.HistogramVec
	slowest  *prometheus.GaugeVec

	mu       sync.Mutex
	services map[cache.ObjectName]*removalHistory
}

// removalHistory is that of one Service.
type removalHistory struct {
	// waitingSince has the oldest removal that each balancer has yet to make.
	waitingSince map[alibaba.Kind]time.Time
	// suspended is set while backends are not meant to follow pods. No sync would then end the wait.
	suspended bool
	// ended has the removals that no later one has outlasted, so the first is the oldest and the slowest.
	ended []removal
}

type removal struct {
	at   time.Time
	took time.Duration
}

func newRemovalMeasures(m *metrics.Metrics) *removalMeasures {
	measures := &removalMeasures{
		duration: m.NewHistogramVec("ccm_pod_removal_duration_seconds",
			"Time from seeing a pod leave until a server group is known to send it no new connection. "+
				"Under the Local policy it is of the pod's node.",
			[]float64{.25, .5, 1, 2, 3, 5, 7.5, 10, 12.5, 15, 20, 30, 45, 60, 120, 300}, "type"),
		slowest: m.NewGaugeVec("ccm_pod_removal_slowest_seconds",
			"The longest such time among a Service's removals that are waiting or ended in the last five minutes. "+
				"Absent while there are none.", "namespace", "service"),
		services: map[cache.ObjectName]*removalHistory{},
	}
	for _, kind := range []string{metrics.TypeCLB, metrics.TypeNLB} {
		measures.duration.WithLabelValues(kind)
	}
	m.OnGather(measures.update)
	return measures
}

func (m *removalMeasures) update() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, history := range m.services {
		if slowest, found := history.slowest(); found {
			m.slowest.With(labelsOf(name)).Set(slowest.Seconds())
			continue
		}
		m.slowest.Delete(labelsOf(name))
		if !history.suspended {
			delete(m.services, name)
		}
	}
}

func (m *removalMeasures) forget(name cache.ObjectName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slowest.Delete(labelsOf(name))
	delete(m.services, name)
}

func (m *removalMeasures) change(name cache.ObjectName, change func(*removalHistory)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.services[name] == nil {
		m.services[name] = &removalHistory{waitingSince: map[alibaba.Kind]time.Time{}}
	}
	change(m.services[name])
}

func (m *removalMeasures) suspend(name cache.ObjectName, suspended bool) {
	m.change(name, func(h *removalHistory) { h.suspended = suspended })
}

// abandon ends the wait for a balancer that no longer follows pods.
func (m *removalMeasures) abandon(name cache.ObjectName, kind alibaba.Kind) {
	m.change(name, func(h *removalHistory) { delete(h.waitingSince, kind) })
}

func (e removal) isOld() bool { return time.Since(e.at) > removalMemory }

func (h *removalHistory) slowest() (longest time.Duration, found bool) {
	h.ended = slices.DeleteFunc(h.ended, removal.isOld)
	if len(h.ended) > 0 {
		longest = h.ended[0].took
	}
	found = len(h.ended) > 0
	for _, since := range h.waitingSince {
		if !since.IsZero() && !h.suspended {
			longest = max(longest, time.Since(since))
			found = true
		}
	}
	return longest, found
}

// removalTimer implements engine.Removals for one balancer.
type removalTimer struct {
	*removalMeasures
	name cache.ObjectName
	kind alibaba.Kind
}

func (t removalTimer) Waiting(since time.Time) {
	t.change(t.name, func(h *removalHistory) { h.waitingSince[t.kind] = since })
}

func (t removalTimer) Ended(took time.Duration) {
	t.duration.WithLabelValues(typeOf(t.kind)).Observe(took.Seconds())
	t.change(t.name, func(h *removalHistory) {
		h.ended = slices.DeleteFunc(h.ended, func(e removal) bool { return e.isOld() || e.took <= took })
		h.ended = append(h.ended, removal{at: time.Now(), took: took})
	})
}
