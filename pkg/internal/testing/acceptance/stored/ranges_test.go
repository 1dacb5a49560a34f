package stored

import (
	"maps"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
		w.equal("whether a stranger got in before", true, rig.Admits(w.Cloud.Snapshot(), w.ownListeners()[0], stranger))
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
		w.equal("whether the listener is still stopped", true, isStopped())
		w.Expect(w.manifest(), inSync, metav1.ConditionFalse, "DriftDetected")
	})
}

func (w world) expectOnlyRangesEnforced(upgrade func()) {
	w.t.Helper()
	before := withoutFirewalls(w.Cloud.Snapshot())
	recorded := w.record()
	upgrade()

	now := w.Cloud.Snapshot()
	for _, listener := range listenersIn(now) {
		w.equal("whether the office reaches "+listener.ID, true, rig.Admits(now, listener, inOffice))
		w.equal("whether the partner reaches "+listener.ID, true, rig.Admits(now, listener, atPartner))
		w.equal("whether a stranger reaches "+listener.ID, !ours(listener.Description), rig.Admits(now, listener, stranger))
	}
	w.equal("the rest of the cloud", before, withoutFirewalls(now))
	w.equal("whether the Service is still adopted", true, w.record().Adopted)
	for _, field := range w.holds {
		w.equal("the hold on "+field, recorded.Held[field], w.record().Held[field])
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
	for _, listener := range listenersIn(s) {
		maps.DeleteFunc(listener.Attributes, func(name, _ string) bool { return strings.HasPrefix(name, "Acl") })
	}
	return s
}
