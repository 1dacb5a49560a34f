package stored

import (
	"maps"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	inOffice  = "203.0.113.7"
	atPartner = "198.51.100.7"
	stranger  = "192.0.2.7"
)

// An access restriction that a Service states is the one thing that an upgrade starts by itself.
func TestUpgradeEnforcesHeldSourceRanges(t *testing.T) {
	forSamples(t, heldRangesSamples(), func(w world) {
		w.load()
		w.Equal("whether a stranger got in before", rig.Admits(w.Cloud.Snapshot(), w.ownListeners()[0], stranger), true)
		w.expectOnlyRangesEnforced(w.upgrade)
	})
}

func TestEnforcingHeldSourceRangesRepairsNoDrift(t *testing.T) {
	forSamples(t, heldRangesSamples(), func(w world) {
		w.load()
		isStopped := w.stopListener()
		w.expectOnlyRangesEnforced(func() {
			w.Start()
			w.Converge()
			w.Audit()
			w.Converge()
		})
		w.Equal("whether the listener is still stopped", isStopped(), true)
		w.ExpectFalse(w.manifest(), rig.InSync, "DriftDetected")
	})
}

func (w world) expectOnlyRangesEnforced(upgrade func()) {
	w.T.Helper()
	before := withoutFirewalls(w.Cloud.Snapshot())
	recorded := w.record()
	upgrade()

	now := w.Cloud.Snapshot()
	for _, listener := range rig.Listeners(now) {
		w.Equal("whether the office reaches "+listener.ID, rig.Admits(now, listener, inOffice), true)
		w.Equal("whether the partner reaches "+listener.ID, rig.Admits(now, listener, atPartner), true)
		w.Equal("whether a stranger reaches "+listener.ID, rig.Admits(now, listener, stranger), !rig.Ours(listener.Description))
	}
	w.Equal("the rest of the cloud", withoutFirewalls(now), before)
	w.Equal("whether the Service is still adopted", w.record().Adopted, true)
	for _, field := range w.holds {
		w.Equal("the hold on "+field, w.record().Held[field], recorded.Held[field])
	}

	w.Cloud.ResetCalls()
	w.Start()
	w.Audit()
	w.expectNoWrites("after a further restart")
}

// withoutFirewalls takes out of a snapshot all that enforces source ranges.
func withoutFirewalls(s sim.Snapshot) sim.Snapshot {
	s.ACLs = nil
	s.SecurityGroups = nil
	for i := range s.NLBs {
		s.NLBs[i].SecurityGroupIDs = nil
	}
	for _, listener := range rig.Listeners(s) {
		maps.DeleteFunc(listener.Attributes, func(name, _ string) bool { return strings.HasPrefix(name, "Acl") })
	}
	return s
}
