package lb

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// noteExpiry works out the first expiry after a sync's writes, as what was read may be behind the listeners.
func (e *Engine) noteExpiry(state *serviceState, owner Owner) {
	var first time.Time
	for _, listener := range state.observed.Listeners {
		expiry := e.expiryOn(listener, state.observed, owner)
		if !expiry.IsZero() && (first.IsZero() || expiry.Before(first)) {
			first = expiry
		}
	}
	if !first.Equal(state.observed.CertificateExpiry) {
		state.observed = state.observed.clone()
		state.observed.CertificateExpiry = first
	}
}

// expiryOn is zero if it is unknown, or if neither the listener nor its certificate is the owner's.
func (e *Engine) expiryOn(listener Listener, observed *Observed, owner Owner) time.Time {
	id := listener.Settings[setting.CertID]
	upload := slices.IndexFunc(observed.Certificates, func(c Certificate) bool { return c.ID == id })
	switch {
	case upload >= 0:
		return observed.Certificates[upload].Expires
	case e.traits.Mine(owner, listener.Description):
		return observed.Expiries[id]
	}
	return time.Time{}
}
