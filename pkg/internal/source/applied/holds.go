package applied

import (
	"crypto/sha256"
	"encoding/hex"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
)

// Holds decides which fields of an adopted Service keep the official controller's behaviour.
// A field is held from the takeover for as long as its value stays the same.
type Holds struct {
	// begins reports whether a field that is not recorded is held from now on.
	begins   func(field string) bool
	recorded map[string]string
	active   map[string]string
}

// NewHolds continues the holds of a record.
func NewHolds(recorded map[string]string) *Holds {
	return &Holds{recorded: recorded, begins: func(string) bool { return false }}
}

// TakeoverHolds holds every field that is asked about, unless the conditions of a Service show that its hold has ended.
func TakeoverHolds(service *v1.Service) *Holds {
	served := meta.FindStatusCondition(service.Status.Conditions, ReadyCondition) != nil
	return &Holds{begins: func(field string) bool { return !served || wasHeld(service, field) }}
}

// Hold reports whether a field is held, and remembers it if so.
func (h *Holds) Hold(field, value string) bool {
	sum := sha256.Sum256([]byte(value))
	digest := hex.EncodeToString(sum[:4])
	if h.recorded[field] != digest && !h.begins(field) {
		return false
	}
	if h.active == nil {
		h.active = map[string]string{}
	}
	h.active[field] = digest
	return true
}

// Active returns the holds that are still in force, for the next record.
func (h *Holds) Active() map[string]string { return h.active }
