package node_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// neverUnavailable fails if the route controller has marked the node at any time.
func (h *harness) neverUnavailable(m machine) {
	h.Helper()
	for _, action := range h.client.Actions() {
		patch, ok := action.(clienttesting.PatchAction)
		if ok && patch.GetName() == m.name && strings.Contains(string(patch.GetPatch()), "NoRouteCreated") {
			h.Fatalf("%s was marked as unavailable: %s", m.name, patch.GetPatch())
		}
	}
}

func (h *harness) refuseRoutesIn(table string) *sim.Injection {
	return h.cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"RouteEntries.1.RouteTableId": table}},
		Code: "InvalidParameter"})
}

func TestNewTableThatRefusesRoutesLeavesWorkingNodesAvailable(t *testing.T) {
	h := newHarness(t)
	old, unmarked := h.join(established), h.join(untainted)
	h.seed(old.podCIDR, old.ID, "")
	h.seed(unmarked.podCIDR, unmarked.ID, "")
	table, inIt := h.customTable("10.32.0.0/24")
	refusal := h.refuseRoutesIn(table)
	fresh := h.joinAs(inIt)
	h.start()
	h.eventually("a second attempt", func() bool { return len(h.eventsLike(old.name+": Warning CreateRouteFailed", table)) >= 2 })
	h.waitUnavailable(fresh, v1.ConditionTrue)
	h.waitGauge(unroutedGauge, 3)

	refusal.Remove()
	h.waitRouted(old, unmarked, fresh)
	h.waitRoutes(table, routesOf(old, unmarked, fresh)...)
	h.neverUnavailable(old)
	h.neverUnavailable(unmarked)
}

func TestNewAddressFamilyThatIsRefusedLeavesWorkingNodesAvailable(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.routes.ClusterCIDRs = append(h.routes.ClusterCIDRs, netip.MustParsePrefix("fd00::/48"))
		m := h.join(established, podCIDRs("fd00::/64", "172.16.0.0/24"))
		h.seed("172.16.0.0/24", m.ID, "")
		h.refuseRoutesIn(sim.RouteTableID)
		h.start()
		h.waitEvent(m, "Warning CreateRouteFailed", "fd00::/64")
		time.Sleep(10 * time.Minute)
		h.neverUnavailable(m)
	})
}

func TestStopDuringARouteWriteMarksNoNode(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		m := h.join(established)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, After: func(sim.Call) {
			time.Sleep(time.Second)
			h.stop()
		}})
		h.start()
		h.waitRoutes("", m.route())
		time.Sleep(10 * time.Minute)
		h.neverUnavailable(m)
	})
}

func TestRouteThatCannotBeReadBackMarksNoNode(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		m := h.join(established)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, After: func(sim.Call) {
			h.cloud.Deny("vpc:DescribeRouteEntryList")
		}})
		h.start()
		h.waitRoutes("", m.route())
		time.Sleep(10 * time.Minute)
		h.neverUnavailable(m)
	})
}

func TestLostRouteThatTheCloudKeepsFailingToCreateMarksTheNode(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.routes.Period = 5 * time.Minute
		m := h.join(established)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Code: "InternalError"})
		h.start()
		time.Sleep(11 * time.Minute)
		h.equal("NetworkUnavailable", h.unavailable(m), v1.ConditionTrue)
	})
}
