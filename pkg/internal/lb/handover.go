package lb

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// A new leader has no journal, so its first reads may miss the last writes of the previous one.

// weighHandover deals with a read that may have missed how the previous leader configured the balancer.
// An edit goes ahead with care. What looks like drift or a loss must wait, for the time that is returned.
func (e *Engine) weighHandover(state *serviceState, request Request) time.Duration {
	wait := state.handedOver.Sub(state.readAt)
	if wait <= 0 || request.Mode == Backends {
		return 0
	}
	plan := NewPlan(e.traits, request.Desired, state.observed)
	lost := !plan.Admitted && state.observed.Instance == nil
	differs := plan.has(func(s *Step) bool { return s.Op.Writes() && !s.Op.OnMembers() })
	switch {
	case lost, request.Mode == Audit && differs:
		return wait
	case request.Mode == Audit:
		state.handedOver = time.Time{} // The read shows the last configuration, so it has caught up.
	case state.doubtUntil.Before(state.handedOver):
		state.doubtUntil = state.handedOver
	}
	return 0
}

// mayMissPredecessor reports whether the last read may be older than what the previous leader did to its instance.
// A leader records an instance before it writes to it.
func (s *serviceState) mayMissPredecessor(d *Desired) bool {
	instance := s.observed.Instance
	return instance != nil && instance.ID == d.Record.Instance && s.readAt.Before(s.handedOver)
}

// stakesPort reports whether a step can darken or expose a port, if the read misses
// that the previous leader has emptied a group, led a port to one, or revoked a rule.
func (t Traits) stakesPort(d *Desired, observed *Observed, step *Step) bool {
	// The port of a displaced listener may be closed already. It was in use until then, so it has its rules.
	displaced := slices.ContainsFunc(fromNotes(d.Record.Notes.Displaced), func(old Listener) bool { return old.Overlaps(step.Listener.Port) })
	switch step.Op {
	case RemoveMembers:
		return step.abandons
	case UpdateListener:
		// An update may carry the group, whatever else it changes.
		return !isPlaceholder(step.Listener.ID) && !movesCheck(observed, step)
	case DeleteListener:
		return step.successor != nil && !displaced
	case CreateListener:
		return t.FirewallOn == setting.Instance && len(observed.Firewalls) > 0 && !displaced
	}
	return false
}

// movesCheck reports whether an update gives a listener's present backends another health check.
// That cannot wait, as they may all fail the old one.
func movesCheck(observed *Observed, update *Step) bool {
	present := observed.Listener(update.Listener.Port)
	keepsGroup := present != nil && present.GroupID == update.Listener.GroupID
	return keepsGroup && (update.Settings.Has(setting.HealthCheckPort) || update.Settings.Has(setting.HealthCheckType))
}

// mayMissTakenBack reports whether the cached state may lack a write of members that is no longer wanted.
// The state then agrees with the Service, so only a late change gives reason to read again.
func (e *Engine) mayMissTakenBack(state *serviceState, d *Desired) bool {
	if !state.readAt.Before(state.inherited) {
		return false
	}
	lag := e.options.VisibilityLag
	elected := state.inherited.Add(-lag)
	// The second lag allows for the difference between two machines' clocks.
	return d.EndpointsChanged.After(elected.Add(-2*lag)) || d.leavesSharedGroup()
}

// leavesSharedGroup reports whether the record has a shared group that the Service no longer names.
func (d *Desired) leavesSharedGroup() bool {
	return slices.ContainsFunc(d.Record.SharedGroups, func(id string) bool { return !slices.Contains(d.SharedGroups(), id) })
}
