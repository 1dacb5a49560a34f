package node_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// sweepScenario prepares a cluster, and returns the nodes that are left when all has settled.
// Its first node is the one that may be deleted in the middle.
type sweepScenario struct {
	name    string
	writes  int // to route tables, when nothing fails
	arrange func(h *harness, tables []string) []machine
}

func sweepScenarios() []sweepScenario {
	seedAll := func(h *harness, tables []string, destination, nextHop string) {
		for _, table := range tables {
			h.cloud.AddRoute(sim.Route{RouteTableID: table, Destination: destination, NextHopID: nextHop, Description: marker})
		}
	}
	return []sweepScenario{
		{"create", 2, func(h *harness, _ []string) []machine { return h.joinMany(2) }},
		{"replace", 4, func(h *harness, tables []string) []machine {
			m := h.join()
			seedAll(h, tables, m.podCIDR, h.cloud.AddInstance(sim.Instance{}).ID)
			return []machine{m}
		}},
		{"delete", 2, func(h *harness, tables []string) []machine {
			m := h.join(established)
			seedAll(h, tables, m.podCIDR, m.ID)
			seedAll(h, tables, "172.30.0.0/24", h.cloud.AddInstance(sim.Instance{}).ID)
			return []machine{m}
		}},
	}
}

// TestRouteFaultSweep fails every route write in turn, in every way, in a
// cluster with two tables. Each run must end with exactly the right routes.
func TestRouteFaultSweep(t *testing.T) { sweep(t, func(*harness) {}) }

func TestRouteFaultSweepOnAHarshCloud(t *testing.T) { sweep(t, (*harness).harden) }

func sweep(t *testing.T, prepare func(*harness)) {
	t.Parallel()
	for _, scenario := range sweepScenarios() {
		run := func(name string, test func(h *harness, tables []string, machines []machine)) {
			t.Run(scenario.name+"/"+name, func(t *testing.T) {
				onSimulatedClock(t, func(h *harness) {
					prepare(h)
					tables := []string{sim.RouteTableID, h.cloud.AddRouteTable(sim.RouteTable{}).ID}
					h.routes.TableIDs = tables
					test(h, tables, scenario.arrange(h, tables))
				})
			})
		}
		run("no fault", func(h *harness, tables []string, machines []machine) {
			h.start()
			h.expectConverged(tables, machines)
			h.equal("writes to sweep", h.cloud.Count(routeWrites()), scenario.writes)
		})
		for write := 1; write <= scenario.writes; write++ {
			if testing.Short() && write > 1 {
				break
			}
			for _, way := range []string{"refused", "reply lost", "job fails", "invisible", "killed before", "killed after"} {
				for _, leaves := range []bool{false, true} {
					run(fmt.Sprintf("write %d/%s/node leaves=%t", write, way, leaves),
						func(h *harness, tables []string, machines []machine) {
							h.sweepOnce(tables, machines, write, way, leaves)
						})
				}
			}
		}
	}
}

func routeWrites() sim.Match { return sim.Match{Product: sim.ProductVPC, Writes: true} }

func (h *harness) sweepOnce(tables []string, machines []machine, write int, way string, leaves bool) {
	// The call is held at the chosen moment, while the test acts.
	reached, resume := make(chan struct{}, 1), make(chan struct{})
	hold := func(sim.Call) {
		reached <- struct{}{}
		<-resume
	}
	fault := sim.Fault{Match: routeWrites(), Nth: write, Times: 1, Before: hold}
	switch way {
	case "refused", "killed before":
		fault.Code = "InvalidParameter"
	case "reply lost":
		fault.LoseReply = true
	case "job fails":
		fault.FailJob = true
	case "invisible":
		fault.Invisible = time.Second
	case "killed after":
		fault.Before, fault.After = nil, hold
	}
	h.cloud.Inject(fault)
	h.start()
	h.eventually("the write", func() bool { return len(reached) > 0 })

	killed := way == "killed before" || way == "killed after"
	if killed {
		h.stop()
	}
	if leaves {
		h.remove(machines[0])
		machines = machines[1:]
	}
	close(resume)
	if killed {
		h.eventually("the last call of the dead process", func() bool { return h.cloud.Count(routeWrites()) >= write })
		h.start()
	}
	h.expectConverged(tables, machines)
}

func (h *harness) expectConverged(tables []string, machines []machine) {
	h.Helper()
	h.waitRouted(machines...)
	// The tables pass through the right state on the way, as when a creation for a deleted node is yet to land.
	want := slices.Sorted(slices.Values(routesOf(machines...)))
	quiet := 700*time.Millisecond + h.cloud.Answers().ReadLag
	calls, since := -1, time.Now()
	h.eventually("the right routes, and no further call", func() bool {
		right := !slices.ContainsFunc(tables, func(table string) bool { return !slices.Equal(h.routesIn(table), want) })
		if now := h.cloud.Count(); now != calls || !right {
			calls, since = now, time.Now()
		}
		return time.Since(since) > quiet
	})
	h.waitGauge(unroutedGauge, 0)
}
