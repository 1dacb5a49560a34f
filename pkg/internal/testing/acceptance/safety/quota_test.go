package safety

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// firstPort is where manyPorts starts.
const firstPort = 1000

// manyPorts gives a Service ports that each have their own target port, and so their own group.
func manyPorts(count int) rig.Edit {
	var ports []v1.ServicePort
	for i := range int32(count) {
		port := rig.TCP(firstPort + i)
		port.TargetPort = intstr.FromInt32(port.Port)
		ports = append(ports, port)
	}
	return rig.Ports(ports...)
}

func TestNLBServes500Ports(t *testing.T) {
	runWith(t, nlb, rig.Options{Cloud: sim.Options{LiftQuotas: true}}, func(b bench) {
		game := b.serve("game", rig.ENI, manyPorts(500))
		b.equal("the listeners", len(b.NLB(game).Listeners), 500)
	})
}

func TestCloudsQuotaDecidesHowManyPortsOpen(t *testing.T) {
	runWith(t, nlb, rig.Options{}, func(b bench) {
		game := b.create("game", rig.ENI, manyPorts(201))
		b.expectFalse(game, ready, "QuotaExceeded")
		b.equal("the listeners", len(listeners(b.Cloud.Snapshot())), 50)
	})
}

func (b bench) backendQuota() (name sim.Quota, limit int) {
	return pick(b, sim.QuotaCLBBackends, sim.QuotaNLBBackends), pick(b, 200, 400)
}

// addZonedNodes adds as many nodes to each of two zones. Their names sort by zone, so the first few are no spread.
func (b bench) addZonedNodes(perZone int) {
	b.t.Helper()
	for _, zone := range []string{sim.ZoneH, sim.ZoneI} {
		for i := range perZone {
			machine := b.Cloud.AddInstance(sim.Instance{Name: fmt.Sprintf("%s-%03d", zone, i), Zone: zone})
			node := &v1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: machine.Name, Labels: map[string]string{v1.LabelTopologyZone: zone}},
				Spec:       v1.NodeSpec{ProviderID: sim.Region + "." + machine.ID},
				Status: v1.NodeStatus{
					Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
					Addresses:  []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: machine.PrivateIP}},
				},
			}
			_, err := b.Client.CoreV1().Nodes().Create(b.t.Context(), node, metav1.CreateOptions{})
			b.Must(err)
		}
	}
	b.Settle()
}

// shares lists the backends of each of manyPorts.
func (b bench) shares(ports int) [][]string {
	b.t.Helper()
	var shares [][]string
	for i := range ports {
		shares = append(shares, slices.Sorted(maps.Keys(b.weights(firstPort+i))))
	}
	return shares
}

func (b bench) expectEqualShares(ports int) {
	b.t.Helper()
	_, limit := b.backendQuota()
	var sizes []int
	for _, share := range b.shares(ports) {
		sizes = append(sizes, len(share))
	}
	if slices.Min(sizes) < limit/ports || slices.Max(sizes) > limit/ports+1 {
		b.t.Fatalf("the ports share a quota of %d as %v", limit, sizes)
	}
}

func (b bench) expectSpreadOverZones(ports int) {
	b.t.Helper()
	for _, share := range b.shares(ports) {
		inH := strings.Count(strings.Join(share, " "), sim.ZoneH)
		inI := len(share) - inH
		if max(inH, inI)-min(inH, inI) > 1 {
			b.t.Fatalf("a port has %d backends in one zone and %d in the other", inH, inI)
		}
	}
}

func refused(call sim.Call) bool { return call.Code != "" }

func (b bench) expectRefusals(during string, want int, act func()) {
	b.t.Helper()
	b.Cloud.ResetCalls()
	act()
	b.equal("the refused writes during "+during, b.Cloud.Count(sim.Match{Writes: true, Where: refused}), want)
}

func TestPortsShareTheBackendQuota(t *testing.T) {
	runBothWith(t, rig.Options{}, func(b bench) {
		ports := pick(b, 12, 24)
		b.addZonedNodes(15)
		web := b.create("web", manyPorts(ports))
		b.expectEqualShares(ports)
		b.expectSpreadOverZones(ports)
		b.expectFalse(web, synced, "QuotaExceeded")
		shares := b.shares(ports)

		// The quota may have been raised meanwhile, which only a call can show.
		b.expectRefusals("an audit", 1, b.audit)
		b.expectRefusals("an edit", 1, func() { b.apply(web, rig.Annotate("healthy-threshold", "4")) })
		b.expectRefusals("a restart", 1, b.restart)
		b.expectRefusals("a quiet time", 0, func() { b.wait(5 * time.Minute) })
		b.equal("the shares", b.shares(ports), shares)

		b.expectRefusals("node changes", 0, func() {
			b.deleteNode(shares[0][0])
			b.AddNode(sim.ZoneH + "-new")
			b.rest()
		})
		b.expectEqualShares(ports)
		b.expectSpreadOverZones(ports)
		b.expectFalse(web, synced, "QuotaExceeded")

		quota, _ := b.backendQuota()
		b.Cloud.SetQuota(quota, 1000)
		b.audit()
		for _, share := range b.shares(ports) {
			b.equal("the backends of a port under the raised quota", len(share), 30)
		}
		b.expectAllTrue(web)
	})
}

func TestPortAddedToAFullBalancerGetsItsShare(t *testing.T) {
	runBothWith(t, rig.Options{}, func(b bench) {
		ports := pick(b, 10, 20)
		b.addZonedNodes(10)
		web := b.serve("web", manyPorts(ports))
		b.neverDark(firstPort)

		b.apply(web, manyPorts(ports+1))
		b.expectEqualShares(ports + 1)
		b.expectFalse(web, synced, "QuotaExceeded")
	})
}

func TestPodsShareTheBackendQuota(t *testing.T) {
	runBoth(t, func(b bench) {
		ports := pick(b, 4, 8)
		var pods []discoveryv1.Endpoint
		for i := range 70 {
			pods = append(pods, b.Pod("node-1", fmt.Sprintf("10.1.0.%d", i+1)))
		}
		web := rig.Service(b.kind, "web", rig.ENI, manyPorts(ports))
		setPods := func(pods []discoveryv1.Endpoint) {
			slice := rig.Slice(web, "main", pods...)
			for i := range slice.Ports {
				slice.Ports[i].Port = new(web.Spec.Ports[i].TargetPort.IntVal)
			}
			b.SetSlice(slice)
			b.rest()
		}
		setPods(pods[:60])
		b.Create(web)
		b.rest()
		b.expectEqualShares(ports)

		b.expectRefusals("pod changes", 0, func() { setPods(pods[10:]) })
		b.expectEqualShares(ports)
		for _, gone := range pods[:10] {
			b.equal(gone.Addresses[0]+" is a backend", slices.Contains(slices.Concat(b.shares(ports)...), gone.Addresses[0]), false)
		}
		b.expectFalse(web, synced, "QuotaExceeded")
	})
}

func TestFiftyPortsOn300NodesOpenPromptly(t *testing.T) {
	runWith(t, clb, rig.Options{NoController: true, DocumentedRates: true}, func(b bench) {
		b.addZonedNodes(150)
		b.Start()
		web := rig.Service(clb, "web", manyPorts(50))
		b.Hurry(func() { b.Create(web) })
		time.Sleep(150 * time.Second)
		b.equal("the open ports", len(openTo(b.Cloud.Snapshot(), stranger)), 50)
		b.expectEqualShares(50)
		b.expectSpreadOverZones(50)
		b.expectFalse(web, synced, "QuotaExceeded")
		b.equal("the refused writes", b.Cloud.Count(sim.Match{Writes: true, Where: refused}), 1)
	})
}
