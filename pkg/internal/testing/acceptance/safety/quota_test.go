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
	rig.SkipIfShort(t)
	rig.Run(t, rig.NLB, rig.Options{Cloud: sim.Options{LiftQuotas: true}}, func(r *rig.Rig) {
		game := r.Serve("game", rig.ENI, manyPorts(500))
		r.Equal("the listeners", len(r.NLB(game).Listeners), 500)
	})
}

func TestCloudsQuotaDecidesHowManyPortsOpen(t *testing.T) {
	rig.SkipIfShort(t)
	rig.Run(t, rig.NLB, rig.Options{}, func(r *rig.Rig) {
		game := r.Deploy("game", rig.ENI, manyPorts(201))
		r.ExpectFalse(game, rig.Ready, "QuotaExceeded")
		r.Equal("the listeners", len(rig.Listeners(r.Cloud.Snapshot())), 50)
	})
}

func backendQuota(r *rig.Rig) (name sim.Quota, limit int) {
	return rig.Pick(r.Kind, sim.QuotaCLBBackends, sim.QuotaNLBBackends), rig.Pick(r.Kind, 200, 400)
}

// addZonedNodes adds as many nodes to each of two zones. Their names sort by zone, so the first few are no spread.
func addZonedNodes(r *rig.Rig, perZone int) {
	r.T.Helper()
	for _, zone := range []string{sim.ZoneH, sim.ZoneI} {
		for i := range perZone {
			machine := r.Cloud.AddInstance(sim.Instance{Name: fmt.Sprintf("%s-%03d", zone, i), Zone: zone})
			r.Hurry(func() { r.RegisterNode(machine) })
		}
	}
	r.Settle()
}

// sharesOf lists the backends of each of manyPorts.
func sharesOf(r *rig.Rig, ports int) [][]string {
	r.T.Helper()
	var shares [][]string
	for i := range ports {
		shares = append(shares, slices.Sorted(maps.Keys(r.Weights(firstPort+i))))
	}
	return shares
}

func expectEqualShares(r *rig.Rig, ports int) {
	r.T.Helper()
	_, limit := backendQuota(r)
	var sizes []int
	for _, share := range sharesOf(r, ports) {
		sizes = append(sizes, len(share))
	}
	if slices.Min(sizes) < limit/ports || slices.Max(sizes) > limit/ports+1 {
		r.T.Fatalf("the ports share a quota of %d as %v", limit, sizes)
	}
}

func expectSpreadOverZones(r *rig.Rig, ports int) {
	r.T.Helper()
	for _, share := range sharesOf(r, ports) {
		inH := strings.Count(strings.Join(share, " "), sim.ZoneH)
		inI := len(share) - inH
		if max(inH, inI)-min(inH, inI) > 1 {
			r.T.Fatalf("a port has %d backends in one zone and %d in the other", inH, inI)
		}
	}
}

func refused(call sim.Call) bool { return call.Code != "" }

func expectRefusals(r *rig.Rig, during string, want int, act func()) {
	r.T.Helper()
	r.Cloud.ResetCalls()
	act()
	r.Equal("the refused writes during "+during, r.Cloud.Count(sim.Match{Writes: true, Where: refused}), want)
}

func TestPortsShareTheBackendQuota(t *testing.T) {
	rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
		ports := rig.Pick(r.Kind, 12, 24)
		addZonedNodes(r, 15)
		web := r.Deploy("web", manyPorts(ports))
		expectEqualShares(r, ports)
		expectSpreadOverZones(r, ports)
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded")
		shares := sharesOf(r, ports)

		// The quota may have been raised meanwhile, which only a call can show.
		expectRefusals(r, "an audit", 1, r.AuditAndRest)
		expectRefusals(r, "an edit", 1, func() { r.Apply(web, rig.Annotate("healthy-threshold", "4")) })
		expectRefusals(r, "a restart", 1, r.Restart)
		expectRefusals(r, "a quiet time", 0, func() { r.Wait(5 * time.Minute) })
		r.Equal("the shares", sharesOf(r, ports), shares)

		expectRefusals(r, "node changes", 0, func() {
			r.DeleteNode(shares[0][0])
			r.AddNode(sim.ZoneH + "-new")
			r.Rest()
		})
		expectEqualShares(r, ports)
		expectSpreadOverZones(r, ports)
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded")

		quota, _ := backendQuota(r)
		r.Cloud.SetQuota(quota, 1000)
		r.AuditAndRest()
		for _, share := range sharesOf(r, ports) {
			r.Equal("the backends of a port under the raised quota", len(share), 30)
		}
		r.ExpectAllTrue(web)
	})
}

func TestPortAddedToAFullBalancerGetsItsShare(t *testing.T) {
	rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
		ports := rig.Pick(r.Kind, 10, 20)
		addZonedNodes(r, 10)
		web := r.Serve("web", manyPorts(ports))
		r.NeverDark(r.Listener(firstPort).LoadBalancerID, firstPort)

		r.Apply(web, manyPorts(ports+1))
		expectEqualShares(r, ports+1)
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded")
	})
}

func TestPodsShareTheBackendQuota(t *testing.T) {
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		ports := rig.Pick(r.Kind, 4, 8)
		var pods []discoveryv1.Endpoint
		for i := range 70 {
			pods = append(pods, r.Pod("node-1", fmt.Sprintf("10.1.0.%d", i+1)))
		}
		web := rig.Service(r.Kind, "web", rig.ENI, manyPorts(ports))
		setPods := func(pods []discoveryv1.Endpoint) {
			slice := rig.Slice(web, "main", pods...)
			for i := range slice.Ports {
				slice.Ports[i].Port = new(web.Spec.Ports[i].TargetPort.IntVal)
			}
			r.SetSlice(slice)
			r.Rest()
		}
		setPods(pods[:60])
		r.Create(web)
		r.Rest()
		expectEqualShares(r, ports)

		expectRefusals(r, "pod changes", 0, func() { setPods(pods[10:]) })
		expectEqualShares(r, ports)
		for _, gone := range pods[:10] {
			r.Equal(gone.Addresses[0]+" is a backend", slices.Contains(slices.Concat(sharesOf(r, ports)...), gone.Addresses[0]), false)
		}
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded")
	})
}

func TestFiftyPortsOn300NodesOpenPromptly(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{NoController: true, DocumentedRates: true}, func(r *rig.Rig) {
		addZonedNodes(r, 150)
		r.Start()
		web := rig.Service(rig.CLB, "web", manyPorts(50))
		r.Hurry(func() { r.Create(web) })
		time.Sleep(150 * time.Second)
		r.Equal("the open ports", len(rig.OpenTo(r.Cloud.Snapshot(), stranger)), 50)
		expectEqualShares(r, 50)
		expectSpreadOverZones(r, 50)
		r.ExpectFalse(web, rig.BackendsSynced, "QuotaExceeded")
		r.Equal("the refused writes", r.Cloud.Count(sim.Match{Writes: true, Where: refused}), 1)
	})
}
