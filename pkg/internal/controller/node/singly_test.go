package node_test

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// denyBatches leaves the route writes of the official sample policy.
func (h *harness) denyBatches() { h.cloud.Deny("vpc:CreateRouteEntries", "vpc:DeleteRouteEntries") }

func TestRoutesAreWrittenSinglyWithoutTheBatchCalls(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.denyBatches()
		h.cloud.Configure(func(o *sim.Options) { o.JobTime = 3 * time.Second })
		all := h.joinMany(5, untainted)
		stranger := h.cloud.AddInstance(sim.Instance{}).ID
		h.seed(all[0].podCIDR, stranger, "")
		h.seed(all[1].podCIDR, stranger, "")
		h.start()
		h.waitRouted(all...)
		h.equal("routes", h.routesIn(""), routesOf(all...))
		for _, route := range h.cloud.Routes() {
			h.equal("description", route.Description, marker)
		}
		// None met a table that was still busy with the one before.
		h.equal("creations", h.calls("CreateRouteEntry"), 5)
		h.equal("deletions", h.calls("DeleteRouteEntry"), 2)
		h.equal("refused batches", h.calls("CreateRouteEntries")+h.calls("DeleteRouteEntries"), 2)

		h.remove(all[0])
		h.waitRoutes("", routesOf(all[1:]...)...)
		h.equal("warnings", len(h.eventsLike("Warning")), 0)

		h.cloud.Deny()
		h.waitRouted(h.join())
		h.equal("single creations once the batch call is allowed", h.calls("CreateRouteEntry"), 5)
	})
}

func TestOneBadSingleRouteFailsAlone(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.denyBatches()
		all := h.joinMany(3, untainted)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"DestinationCidrBlock": all[0].podCIDR}},
			Code: "InvalidCidrBlock"})
		h.start()
		h.waitRouted(all[1:]...)
		h.waitEvent(all[0], "Warning CreateRouteFailed", "InvalidCidrBlock")
		h.waitUnavailable(all[0], v1.ConditionTrue)
	})
}

func TestRefusalThatHoldsForEveryRouteIsAskedForOnce(t *testing.T) {
	for code, want := range map[string]string{
		"Forbidden.RAM": "RAM permission vpc:CreateRouteEntry",
		"QuotaExceeded": "the quota of custom routes",
	} {
		t.Run(code, func(t *testing.T) {
			onSimulatedClock(t, func(h *harness) {
				h.denyBatches()
				h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntry"}, Code: code})
				all := h.joinMany(4, untainted)
				h.start()
				for _, m := range all {
					h.waitEvent(m, "Warning CreateRouteFailed", want)
				}
				h.equal("single calls", h.calls("CreateRouteEntry"), 1)
			})
		})
	}
}

func TestSingleRouteWritesSurviveLostReplies(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.denyBatches()
		for _, action := range []string{"CreateRouteEntry", "DeleteRouteEntry"} {
			h.cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Times: 1, LoseReply: true})
		}
		all := h.joinMany(2, untainted)
		h.start()
		h.waitRouted(all...)
		h.remove(all[0])
		h.waitEvent(all[0], "Normal DeletedRoute")
		h.equal("routes", h.routesIn(""), routesOf(all[1]))
		h.equal("warnings", len(h.eventsLike("Warning")), 0)
	})
}

func TestSixtyNewNodesAreRoutedWithoutAFailure(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		all := h.joinMany(60, untainted)
		h.start()
		h.waitRouted(all...)
		h.equal("warnings", len(h.eventsLike("Warning")), 0)
		h.equal("creations", h.calls("CreateRouteEntries"), 2)
	})
}
