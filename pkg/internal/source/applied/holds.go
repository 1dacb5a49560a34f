package applied

import (
	"crypto/sha256"
	"encoding/hex"
)

// Holds decides which fields of an adopted Service keep the official controller's behaviour.
// A field is held from the takeover for as long as its value stays the same.
type Holds struct {
	takingOver bool
	recorded   map[string]string
	active     map[string]string
}

// NewHolds continues the holds of a record. While taking over, every field that is asked about is held.
func NewHolds(recorded map[string]string, takingOver bool) *Holds {
	return &Holds{takingOver: takingOver, recorded: recorded}
}

// Hold reports whether a field is held, and remembers it if so.
func (h *Holds) Hold(field, value string) bool {
	sum := sha256.Sum256([]byte(value))
	digest := hex.EncodeToString(sum[:4])
	if !h.takingOver && h.recorded[field] != digest {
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
