package node_test

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// harden gives the worse answer to every open question. It needs the simulated clock.
func (h *harness) harden() {
	h.cloud.Configure(func(o *sim.Options) { o.Answers = sim.Harsh() })
	h.patience, h.poll = 5*time.Minute, 500*time.Millisecond
}

func TestNodesComeAndGoOnAHarshCloud(t *testing.T) {
	for name, c := range map[string]struct {
		denied []string
		// writes counts the refused ones too.
		writes int
	}{
		"in batches": {nil, 3},
		"singly":     {[]string{"vpc:CreateRouteEntries", "vpc:DeleteRouteEntries"}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			onSimulatedClock(t, func(h *harness) {
				h.harden()
				h.cloud.Deny(c.denied...)
				all := h.joinMany(5, untainted)
				h.start()
				h.waitRouted(all...)
				all = append(all, h.join())
				h.waitRouted(all...)

				h.release(all[0])
				h.waitGone(all[0])
				h.waitEvent(all[0], "Normal DeletedRoute")
				h.equal("routes", h.routesIn(""), routesOf(all[1:]...))
				h.equal("warnings", h.eventsLike("Warning"), []string{})
				h.equal("route writes", h.cloud.Count(routeWrites()), c.writes)
			})
		})
	}
}

func TestNodeThatReturnsWhileReadsStillShowItsRouteGetsItBack(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.harden()
		m := h.join(established)
		h.seed(m.podCIDR, m.ID, marker)
		h.start()
		h.waitGauge(unroutedGauge, 0)
		time.Sleep(time.Second)
		h.remove(m)
		h.waitRoutes("")

		returned := h.register(m.Instance, podCIDRs(m.podCIDR))
		h.waitRouted(returned)
		h.equal("routes once the node counts as routed", h.routesIn(""), routesOf(returned))
	})
}

func TestRouteThatAFailedCallDeletedAfterAllComesBack(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.harden()
		m := h.join(established)
		h.seed(m.podCIDR, m.ID, marker)
		h.start()
		time.Sleep(time.Second)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteRouteEntries"}, LoseReply: true})
		h.remove(m)
		h.waitRoutes("")

		returned := h.register(m.Instance, podCIDRs(m.podCIDR))
		h.waitRoutes("", returned.route())
	})
}

// A periodic read that comes too early to show the deletion must not stand in for the one that does.
func TestEarlyPeriodicReadDoesNotEndADoubt(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.harden()
		m := h.join(established)
		h.seed(m.podCIDR, m.ID, marker)
		h.start()
		time.Sleep(2 * observe.ReadLag)
		reads := h.cloud.Calls(sim.Match{Action: "DescribeRouteEntryList"})
		periodicRead := reads[len(reads)-1].Time.Add(h.routes.Period)
		time.Sleep(time.Until(periodicRead) - 25*time.Second)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "DeleteRouteEntries"}, LoseReply: true})
		h.remove(m)
		h.waitRoutes("")

		returned := h.register(m.Instance, podCIDRs(m.podCIDR))
		h.waitRoutes("", returned.route())
	})
}

// The repeated call is refused as a duplicate of the first, whose route no read shows yet.
func TestRouteThatWasCreatedUnseenGoesWithItsNode(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.harden()
		h.start()
		time.Sleep(2 * observe.ReadLag)
		h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Times: 1, LoseReply: true})
		m := h.join()
		h.waitRoutes("", m.route())

		h.remove(m)
		h.waitRoutes("")
	})
}

func TestNewLeaderReadsEachTableTwiceAndThenRests(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		m := h.join(established)
		h.seed(m.podCIDR, m.ID, marker)
		h.start()
		time.Sleep(h.routes.Period - time.Minute)
		h.equal("reads of the table", h.calls("DescribeRouteEntryList"), 2)
	})
}

func TestHollowAnswersDeleteNoNodeAndNoRoute(t *testing.T) {
	for _, every := range []int{1, 2, 3, 7} {
		t.Run(fmt.Sprintf("one in %d", every), func(t *testing.T) {
			onSimulatedClock(t, func(h *harness) {
				h.harden()
				h.cloud.Configure(func(o *sim.Options) { o.Answers.HollowEvery = every })
				h.routes.Period = time.Minute
				ready, quiet := h.join(established), h.join(established, silent)
				h.seed(ready.podCIDR, ready.ID, marker)
				h.seed(quiet.podCIDR, quiet.ID, marker)
				// This one would be deleted if its instance seemed gone.
				h.seed("172.30.0.0/24", h.cloud.AddInstance(sim.Instance{}).ID, "")
				h.start()
				time.Sleep(5 * time.Minute)

				hollow := h.cloud.Count(sim.Match{Where: func(call sim.Call) bool { return call.Hollow }})
				h.equal("some answers were hollow", hollow > 10, true)
				h.equal("deletions of nodes", h.requests("delete"), 0)
				h.equal("route writes", h.cloud.Count(routeWrites()), 0)
				h.equal("NetworkUnavailable", h.unavailable(ready), v1.ConditionFalse)
			})
		})
	}
}
