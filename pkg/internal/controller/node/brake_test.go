package node_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
)

// loseFourOfTen engages the brake, under the monitor period of the official manifest.
func loseFourOfTen(h *harness) (lost, others []machine) {
	h.instances.CloudRoutes, h.monitor = false, 5*time.Minute
	fleet := h.joinMany(10, untainted)
	h.start()
	h.release(fleet[:4]...)
	h.waitGauge(haltedGauge, 4)
	return fleet[:4], fleet[4:]
}

func (h *harness) remaining(machines []machine) (count int) {
	for _, m := range machines {
		if h.node(m) != nil {
			count++
		}
	}
	return count
}

func TestBrakeReleasesWhileReadyNodesAreVisible(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		lost, others := loseFourOfTen(h)
		time.Sleep(time.Minute)
		h.equal("lost nodes after one minute", h.remaining(lost), 4)

		// A node counts as ready for a moment after its instance has gone.
		time.Sleep(45 * time.Second)
		h.cloud.ReleaseInstance(others[0].ID)
		time.Sleep(45 * time.Second)
		h.equal("lost nodes after two and a half minutes", h.remaining(lost), 0)
		h.equal("other nodes", h.remaining(others), 6)
		h.waitGauge(haltedGauge, 0)
	})
}

func TestBrakeHoldsUntilReadyNodesAreVisibleAgain(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		lost, others := loseFourOfTen(h)
		h.cloud.ReleaseInstance(others[0].ID) // as if it were in a resource group that the credential cannot see
		time.Sleep(30 * time.Minute)
		h.equal("lost nodes", h.remaining(lost), 4)

		h.cloud.AddInstance(others[0].Instance)
		time.Sleep(time.Minute)
		h.equal("lost nodes once the credential is put right", h.remaining(lost), 0)
	})
}

func TestBrakeHoldsUntilSomeNodeIsReady(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		lost, others := loseFourOfTen(h)
		for _, m := range others {
			h.setCondition(m, v1.NodeReady, v1.ConditionUnknown)
		}
		time.Sleep(30 * time.Minute)
		h.equal("lost nodes", h.remaining(lost), 4)

		h.join(untainted)
		time.Sleep(time.Minute)
		h.equal("lost nodes once a ready node has joined", h.remaining(lost), 0)
	})
}
