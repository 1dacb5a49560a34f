package rig

import (
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
)

// Event is an event on a Service.
type Event struct{ Service, Source, Type, Reason, Message string }

// Log is what the controllers have logged.
func (r *Rig) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// Events lists the events of a Service, oldest first. With a reason, it lists only those.
func (r *Rig) Events(s *v1.Service, reason string) []Event {
	return r.EventsOf(cache.MetaObjectToName(s).String(), reason)
}

// EventsOf is Events by name. That of a Gateway is namespace/gateway/name.
func (r *Rig) EventsOf(name, reason string) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	var events []Event
	for _, event := range r.events {
		if event.Service == name && (reason == "" || event.Reason == reason) {
			events = append(events, event)
		}
	}
	return events
}

// Metric adds up the series of a gauge or counter that have all the labels, each given as name=value.
func (r *Rig) Metric(name string, labels ...string) (sum float64) {
	r.T.Helper()
	families, err := r.Metrics.Gatherer().Gather()
	r.Must(err)
	for _, family := range families {
		if family.GetName() != name {
			continue
		}
		for _, series := range family.GetMetric() {
			has := sets.New[string]()
			for _, label := range series.GetLabel() {
				has.Insert(label.GetName() + "=" + label.GetValue())
			}
			if has.HasAll(labels...) {
				sum += series.GetGauge().GetValue() + series.GetCounter().GetValue()
			}
		}
	}
	return sum
}

// Writes counts the changes of a Kubernetes resource, such as "services", by anyone.
func (r *Rig) Writes(resource string) int { return r.store.written(resource) }

type logWriter struct{ rig *Rig }

func (w logWriter) Write(text []byte) (int, error) {
	w.rig.mu.Lock()
	defer w.rig.mu.Unlock()
	return w.rig.log.Write(text)
}

type recorder struct {
	record.EventRecorder
	rig    *Rig
	source string
}

func (rec recorder) Event(object runtime.Object, eventType, reason, message string) {
	name, _ := cache.ObjectToName(object) // It is a Service, or else a reference to a Gateway.
	if reference, ok := object.(*v1.ObjectReference); ok {
		name = cache.NewObjectName(reference.Namespace, strings.ToLower(reference.Kind)+"/"+reference.Name)
	}
	rec.rig.mu.Lock()
	defer rec.rig.mu.Unlock()
	rec.rig.events = append(rec.rig.events, Event{name.String(), rec.source, eventType, reason, message})
}
