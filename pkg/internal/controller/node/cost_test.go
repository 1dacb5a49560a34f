package node_test

import (
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

type countedLister struct {
	corelisters.NodeLister
	lists *atomic.Int32
}

func (l countedLister) List(selector labels.Selector) ([]*v1.Node, error) {
	l.lists.Add(1)
	return l.NodeLister.List(selector)
}

// startAndRest waits until the second read of a new leader is over.
func (h *harness) startAndRest(machines ...machine) {
	h.start()
	h.waitRouted(machines...)
	time.Sleep(time.Minute)
	h.routeLists.Store(0)
	h.cloud.ResetCalls()
}

func TestNewNodeIsRoutedWithoutALookAtTheOthers(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.startAndRest(h.joinMany(5)...)
		h.waitRouted(h.join())
		time.Sleep(time.Minute)
		h.equal("lists of all nodes", h.routeLists.Load(), int32(0))
		h.equal("unrouted nodes", h.gauge("ccm_nodes_unrouted"), 0.0)
	})
}

func TestUnroutedNodeStaysCountedWhileOthersJoin(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		first := h.join()
		h.startAndRest(first)
		h.waitEvent(h.join(podCIDRs(first.podCIDR)), "Warning CreateRouteFailed")
		h.join(podCIDRs("fd00::/64"))
		h.waitRouted(h.join())
		time.Sleep(time.Minute)
		h.equal("unrouted nodes", h.gauge("ccm_nodes_unrouted"), 2.0)
	})
}

func TestRouteInsideTheRangeOfANewNodeIsReported(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.cloud.AddRoute(sim.Route{Destination: "172.20.0.128/25", NextHopID: h.cloud.AddInstance(sim.Instance{}).ID})
		h.startAndRest(h.join())
		h.waitEvent(h.join(podCIDRs("172.20.0.0/24")), "Warning RouteOverlap", "172.20.0.128/25")
		h.equal("lists of all nodes", h.routeLists.Load(), int32(0))
	})
}

func TestFullBatchesOfRoutesAreReadBackOnce(t *testing.T) {
	onSimulatedClock(t, func(h *harness) {
		h.cloud.Configure(func(o *sim.Options) { o.JobTime, o.LiftQuotas = time.Second, true })
		all := h.joinMany(200, untainted)
		h.start()
		h.waitRouted(all...)
		h.equal("creations", h.calls("CreateRouteEntries"), 4)
		// The first read, four polls that time the first batch, the table's one page, and 50 destinations twice.
		h.equal("reads", h.calls("DescribeRouteEntryList"), 1+4+1+2*3)
	})
}
