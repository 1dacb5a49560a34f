package node_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	unroutedGauge = "ccm_nodes_unrouted"
	often         = 200 * time.Millisecond
)

// seed adds a route to the system table, and returns it as routesIn would.
func (h *harness) seed(destination, nextHop, description string) string {
	h.cloud.AddRoute(sim.Route{Destination: destination, NextHopID: nextHop, Description: description})
	return destination + " " + nextHop
}

func (h *harness) deleteAtConsole(destination, nextHop string) {
	must(h.cloud.Console(sim.ProductVPC, "DeleteRouteEntry",
		map[string]string{"RouteTableId": sim.RouteTableID, "DestinationCidrBlock": destination, "NextHopId": nextHop}))
}

// customTable adds a route table and a vSwitch that uses it.
func (h *harness) customTable(cidr string) (table string, inIt sim.Instance) {
	table = h.cloud.AddRouteTable(sim.RouteTable{}).ID
	return table, sim.Instance{VSwitchID: h.cloud.AddVSwitch(sim.VSwitch{CIDR: cidr, RouteTableID: table}).ID}
}

// pass plays one pass of the route controller, which must be off. It asks for one route after the other, and delivers no node event.
func (h *harness) pass(machines ...machine) {
	h.Helper()
	h.waitInitialized(machines...) // so the cache has them
	must(h.tables.ListRoutes(h.Context(), ""))
	for _, m := range machines {
		route := &cloudprovider.Route{TargetNode: types.NodeName(m.name), DestinationCIDR: m.podCIDR}
		if err := h.tables.CreateRoute(h.Context(), "", "", route); err != nil {
			h.Fatal(err)
		}
	}
}

func TestRoutesGoToTheTablesOfTheNodesVSwitches(t *testing.T) {
	h := newHarness(t)
	first, inFirst := h.customTable("10.32.0.0/24")
	unused, _ := h.customTable("10.33.0.0/24")
	h.start()
	a := h.joinAs(inFirst)
	h.waitRouted(a)
	h.equal("routes", h.routesIn(""), routesOf(a))
	h.equal("routes of the node's table", h.routesIn(first), routesOf(a))

	second, inSecond := h.customTable("10.34.0.0/24") // made after the controller has looked
	b := h.joinAs(inSecond)
	h.waitRouted(b)
	h.waitRoutes(first, routesOf(a, b)...)
	h.waitRoutes(second, routesOf(a, b)...)

	h.remove(b)
	h.waitRoutes(first, a.route())
	h.waitRoutes(second, a.route())
	h.equal("routes elsewhere", len(h.routesIn(unused))+len(h.routesIn(sim.RouteTableID)), 0)
}

// The cache has a node before the handlers hear of it.
func TestTableOfANewNodeIsFoundBeforeItsEventArrives(t *testing.T) {
	h := newHarness(t)
	h.instances.CloudRoutes = false
	_, inFirst := h.customTable("10.32.0.0/24")
	h.start()
	a := h.joinAs(inFirst)
	h.pass(a)

	second, inSecond := h.customTable("10.33.0.0/24")
	b := h.joinAs(inSecond)
	h.tables.EventHandler().OnDelete(&v1.Node{}) // Another node's event starts the pass.
	h.pass(a, b)
	h.equal("routes of the new table", h.routesIn(second), routesOf(a, b))
	h.equal("routes of the system table", len(h.routesIn(sim.RouteTableID)), 0)
}

func TestConfiguredTablesOverrideAndAllMustHaveTheRoute(t *testing.T) {
	h := newHarness(t)
	first, _ := h.customTable("10.32.0.0/24")
	second, _ := h.customTable("10.33.0.0/24")
	h.routes.TableIDs = []string{first, second, first}
	fault := h.cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"RouteEntries.1.RouteTableId": second}},
		Code: "InvalidParameter"})
	h.start()
	m := h.join()
	h.waitEvent(m, "Warning CreateRouteFailed", second)
	h.waitRoutes(first, m.route())
	h.waitUnavailable(m, v1.ConditionTrue)
	fault.Remove()
	h.waitRouted(m)
	h.equal("routes", h.routesIn(""), routesOf(m, m))
	h.equal("routes of the second table", h.routesIn(second), routesOf(m))
	h.equal("listings of tables", h.calls("DescribeRouteTableList"), 0)
}

func TestUnreadableTablesAreReportedAndProveNothing(t *testing.T) {
	t.Parallel()
	t.Run("a mistyped table", func(t *testing.T) {
		h := newHarness(t)
		h.routes.TableIDs = []string{sim.RouteTableID, "vtb-typo"}
		old := h.join(established)
		h.seed(old.podCIDR, old.ID, "")
		fresh := h.join()
		h.start()
		h.waitEvent(fresh, "Warning SyncRouteFailed", "vtb-typo")
		h.waitRoutes("", routesOf(old, fresh)...)
		h.waitUnavailable(fresh, v1.ConditionTrue)
		h.equal("NetworkUnavailable of the routed node", h.unavailable(old), v1.ConditionFalse)
	})
	t.Run("no permission to list tables", func(t *testing.T) {
		h := newHarness(t)
		h.cloud.Deny("vpc:DescribeRouteTableList")
		m := h.join()
		h.start()
		h.waitEvent(m, "Warning SyncRouteFailed", "routeTableIDs", "RAM permission vpc:DescribeRouteTableList")
		h.waitGauge(unroutedGauge, 1)
		h.waitInitialized(m)
		h.cloud.Deny()
		h.waitRouted(m)
	})
}

func TestNetworkIsUnavailableUntilTheRouteCarriesTraffic(t *testing.T) {
	h := newHarness(t)
	h.cloud.Configure(func(o *sim.Options) { o.JobTime = time.Second })
	h.start()
	m := h.join()
	h.waitUnavailable(m, v1.ConditionFalse)
	h.equal("routes", h.routesIn(""), routesOf(m))
	h.equal("description", h.cloud.Routes()[0].Description, marker)

	h.setCondition(m, v1.NodeNetworkUnavailable, v1.ConditionTrue) // a stale write by anyone
	h.waitUnavailable(m, v1.ConditionFalse)
	h.equal("creations", h.calls("CreateRouteEntries"), 1)
}

func TestRouteDeletedFromOutsideComesBack(t *testing.T) {
	h := newHarness(t)
	h.routes.Period = often
	h.start()
	m := h.join()
	h.waitRouted(m)
	h.deleteAtConsole(m.podCIDR, m.ID)
	h.waitEvent(m, "Normal CreatedRoute", m.podCIDR)
	h.waitRoutes("", m.route())

	h.cloud.Deny("vpc:CreateRouteEntries", "vpc:CreateRouteEntry")
	h.deleteAtConsole(m.podCIDR, m.ID)
	h.waitEvent(m, "Warning CreateRouteFailed", "RAM permission vpc:CreateRouteEntry")
	h.waitUnavailable(m, v1.ConditionTrue)
}

func TestQuotaIsReportedOnTheNode(t *testing.T) {
	h := newHarness(t)
	h.cloud.SetQuota(sim.QuotaRoutes, 2)
	all := h.joinMany(3)
	h.start()
	h.waitRouted(all[:2]...)
	h.waitEvent(all[2], "Warning CreateRouteFailed", "quota of custom routes")
	h.waitGauge(unroutedGauge, 1)
	h.remove(all[0])
	h.waitRouted(all[2])
	h.waitGauge(unroutedGauge, 0)
}

// On a starved machine, the route controller's goroutines run one after the other.
func TestRoutesOfOnePassShareACallHoweverLateTheyAreAskedFor(t *testing.T) {
	h := newHarness(t)
	h.instances.CloudRoutes = false
	all := h.joinMany(3)
	h.start()
	h.pass(all...)
	h.equal("routes", h.routesIn(""), routesOf(all...))
	h.equal("creations", h.calls("CreateRouteEntries"), 1)
}

func TestBusyTableIsWaitedFor(t *testing.T) {
	h := newHarness(t)
	busy := h.cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateRouteEntries"}, Times: 2, Code: "IncorrectRouteEntryStatus"})
	h.start()
	h.waitRouted(h.join())
	h.equal("refusals", busy.Hits(), 2)
	h.equal("warnings", len(h.eventsLike("Warning")), 0)
}

func TestOneBadRouteFailsAlone(t *testing.T) {
	for name, wholeCall := range map[string]bool{"refused by entry": false, "refused as a whole": true} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			good := h.joinMany(3)
			bad := h.join(untainted, providerID(sim.Region+".i-gone"))
			if wholeCall {
				h.cloud.Inject(sim.Fault{Code: "InvalidNextHop.NotFound",
					Match: sim.Match{Action: "CreateRouteEntries", Where: func(call sim.Call) bool {
						return slices.ContainsFunc([]string{"1", "2", "3", "4"}, func(n string) bool {
							return call.Params["RouteEntries."+n+".NextHop"] == "i-gone"
						})
					}}})
			}
			h.start()
			h.waitRouted(good...)
			h.waitEvent(bad, "Warning CreateRouteFailed", "InvalidNextHop.NotFound")
			h.waitUnavailable(bad, v1.ConditionTrue)
		})
	}
}

func TestConflictsAreReplaced(t *testing.T) {
	h := newHarness(t)
	other := h.cloud.AddInstance(sim.Instance{})
	known := h.join()
	h.seed(known.podCIDR, other.ID, "")
	h.start()
	h.waitRouted(known)
	h.equal("routes", h.routesIn(""), routesOf(known))
	h.waitEvent(known, "Normal DeletedRoute", other.ID)

	h.seed("172.20.0.0/24", other.ID, "") // The cache lacks this one, so the creation runs into it.
	unseen := h.join(podCIDRs("172.20.0.0/24"))
	h.waitRouted(unseen)
	h.equal("routes", h.routesIn(""), routesOf(known, unseen))

	h.remove(known)
	replacement := h.join(podCIDRs(known.podCIDR), func(n *v1.Node) { n.Name = known.name })
	h.waitRouted(replacement)
	h.equal("routes", h.routesIn(""), routesOf(replacement, unseen))
	h.equal("failures", len(h.eventsLike("Warning Create")), 0)
}

func TestOtherPeoplesRoutesAreNeverChanged(t *testing.T) {
	h := newHarness(t)
	h.routes.Period = often
	const theirs = "alicloud-ccm.io/cluster=theirs"
	other := h.cloud.AddInstance(sim.Instance{}).ID
	viaGateway := func(destination string) string {
		h.cloud.AddRoute(sim.Route{Destination: destination, NextHopType: "VpnGateway", NextHopID: "vpn-1"})
		return destination + " vpn-1"
	}
	overlapped, byCluster, byGateway, byExcluded := h.join(), h.join(), h.join(), h.join()
	outside := h.join(podCIDRs("192.168.9.0/24"))
	excluded := h.join(untainted, label(labelExclude, ""))
	holder := h.join(established)
	twin := h.join(podCIDRs(holder.podCIDR))
	foreign := []string{
		h.seed("0.0.0.0/0", other, ""), viaGateway("172.16.0.0/12"), viaGateway("192.168.0.0/24"),
		h.seed("172.30.0.0/24", other, ""),              // inside our range, to a live instance
		h.seed("172.30.1.0/24", "i-gone", theirs),       // dead, but theirs to remove
		h.seed("192.168.1.0/24", "i-gone", ""),          // dead, but outside our range
		h.seed("192.168.2.0/24", other, marker),         // by a cluster with a copy of our config
		h.seed("172.30.2.0/24", overlapped.ID, "a VPN"), // through one of our nodes
		h.seed("172.16.1.128/25", "i-gone", ""),
		h.seed(byCluster.podCIDR, other, theirs), viaGateway(byGateway.podCIDR), h.seed(byExcluded.podCIDR, excluded.ID, ""),
		h.seed(outside.podCIDR, other, ""), h.seed(excluded.podCIDR, other, marker), h.seed(holder.podCIDR, holder.ID, ""),
	}
	h.start()

	h.waitRouted(overlapped)
	h.waitEvent(overlapped, "Warning RouteOverlap", "172.16.1.128/25")
	for why, m := range map[string]machine{
		"belongs to cluster theirs": byCluster, "vpn-1": byGateway, "leads to an excluded node": byExcluded,
		"outside --cluster-cidr": outside, "belongs to node " + holder.name: twin,
	} {
		h.waitEvent(m, "Warning CreateRouteFailed", why)
		h.waitUnavailable(m, v1.ConditionTrue)
	}
	h.waitCalls("DescribeRouteTableList", 3)
	h.waitRoutes("", append(foreign, overlapped.route())...)
	h.equal("deletions", h.calls("DeleteRouteEntries"), 0)
	h.equal("reports of the overlap", len(h.eventsLike("RouteOverlap")), 1)

	h.deleteAtConsole(byGateway.podCIDR, "vpn-1")
	h.waitRouted(byGateway)
}

func TestStaleRoutesAreFoundAfterARestart(t *testing.T) {
	h := newHarness(t)
	live := h.cloud.AddInstance(sim.Instance{}).ID
	h.seed("172.30.0.0/24", live, marker)
	h.seed("172.30.1.0/24", "i-gone", "")
	h.seed("192.168.0.0/24", "i-gone", marker)
	adopted, stays := h.join(established), h.join(established)
	h.seed(adopted.podCIDR, adopted.ID, "")
	h.seed(stays.podCIDR, stays.ID, "")
	h.start()
	h.waitRoutes("", routesOf(adopted, stays)...)
	h.eventually("an event for each deletion", func() bool { return len(h.eventsLike("Normal DeletedRoute")) == 3 })

	h.remove(adopted) // Its route has no marker, and its instance lives on.
	h.waitRoutes("", stays.route())
	h.waitEvent(adopted, "Normal DeletedRoute")
	h.equal("creations", h.calls("CreateRouteEntries"), 0)
}

func TestInvisibleInstancesDoNotMakeRoutesStale(t *testing.T) {
	h := newHarness(t)
	h.routes.Period = often
	h.cloud.Deny("ecs:DescribeInstances")
	route := h.seed("172.30.0.0/24", h.cloud.AddInstance(sim.Instance{}).ID, "")
	h.start()
	h.waitCalls("DescribeRouteEntryList", 4)
	h.equal("routes", h.routesIn(""), []string{route})
}

func TestDeletionReadsTheRouteAfresh(t *testing.T) {
	h := newHarness(t)
	h.start()
	m, witness := h.join(), h.join()
	h.waitRouted(m, witness)
	h.deleteAtConsole(m.podCIDR, m.ID)
	h.waitRoutes("", witness.route())
	taken := h.seed(m.podCIDR, m.ID, "alicloud-ccm.io/cluster=theirs") // The machine has moved to another cluster.
	h.remove(m, witness)
	h.waitRoutes("", taken)
}

func TestWithoutAClusterIDRoutesGetNoMarker(t *testing.T) {
	h := newHarness(t)
	h.routes.ClusterID = ""
	h.start()
	m := h.join()
	h.waitRouted(m)
	h.equal("description", h.cloud.Routes()[0].Description, "")
	h.remove(m)
	h.waitRoutes("")
}

func TestRoutesOfAnExcludedNodeOutliveIt(t *testing.T) {
	h := newHarness(t)
	h.routes.Period = often
	h.start()
	m, witness := h.join(), h.join()
	h.waitRouted(m, witness)
	h.patch(m, `{"metadata":{"labels":{"`+labelExclude+`":"true"}}}`)
	h.remove(m, witness)
	h.waitRoutes("", m.route())
	h.waitCalls("DescribeRouteTableList", 4)
	h.equal("routes", h.routesIn(""), routesOf(m))
}

func TestWhichNodesGetARoute(t *testing.T) {
	h := newHarness(t)
	notReady := h.join(func(n *v1.Node) { n.Status.Conditions[0].Status = v1.ConditionFalse })
	noCondition := h.join(func(n *v1.Node) { n.Status.Conditions = nil })
	master := h.join(label("node-role.kubernetes.io/master", ""), label(v1.LabelNodeExcludeBalancers, ""))
	dualStack := h.join(podCIDRs("172.20.0.0/24", "fd00::/64"))
	onlyIPv6 := h.join(podCIDRs("fd00:1::/64"))
	unknown, keeps := h.join(silent), h.join(established, silent)
	h.seed(keeps.podCIDR, keeps.ID, marker)
	h.join(func(n *v1.Node) { n.DeletionTimestamp = new(metav1.Now()) })
	h.start()
	routed := []machine{notReady, noCondition, master, dualStack}
	h.waitRouted(routed...)
	h.waitRoutes("", routesOf(append(routed, keeps)...)...)
	h.waitEvent(onlyIPv6, "Warning PodCIDROutsideClusterCIDR", "no IPv6 range")
	h.waitUnavailable(onlyIPv6, v1.ConditionTrue)

	h.setCondition(unknown, v1.NodeReady, v1.ConditionTrue)
	h.waitRouted(unknown)
}

func TestDualStackClusterCIDRRoutesBothFamilies(t *testing.T) {
	h := newHarness(t)
	h.routes.ClusterCIDRs = append(h.routes.ClusterCIDRs, netip.MustParsePrefix("fd00::/48"))
	h.start()
	m := h.join(podCIDRs("172.16.0.0/24", "fd00::/64"))
	h.waitRouted(m)
	h.equal("routes", h.routesIn(""), []string{m.route(), "fd00::/64 " + m.ID})
	h.remove(m)
	h.waitRoutes("")
}

func TestWrongClusterCIDRIsReportedAndNothingPilesUp(t *testing.T) {
	h := newHarness(t)
	h.routes.ClusterCIDRs = []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16")}
	all := h.joinMany(80)
	h.start()
	h.waitRouted(all...)
	h.waitEvent(all[0], "Warning PodCIDROutsideClusterCIDR", all[0].podCIDR, "192.168.0.0/16")
	h.remove(all[:10]...)
	h.waitRoutes("", routesOf(all[10:]...)...)

	h.stop()
	h.release(all[10:]...)
	h.remove(all[10:]...)
	h.cloud.ResetCalls()
	h.start()
	h.waitRoutes("")
	if calls := h.cloud.Count(); calls > 20 {
		t.Errorf("70 dead routes took %d calls: %v", calls, h.cloud.CountByAction())
	}
}
