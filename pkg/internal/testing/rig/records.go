package rig

import (
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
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
	r.mu.Lock()
	defer r.mu.Unlock()
	var events []Event
	for _, event := range r.events {
		if event.Service == cache.MetaObjectToName(s).String() && (reason == "" || event.Reason == reason) {
			events = append(events, event)
		}
	}
	return events
}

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
	name, _ := cache.ObjectToName(object) // It is a Service.
	rec.rig.mu.Lock()
	defer rec.rig.mu.Unlock()
	rec.rig.events = append(rec.rig.events, Event{name.String(), rec.source, eventType, reason, message})
}
