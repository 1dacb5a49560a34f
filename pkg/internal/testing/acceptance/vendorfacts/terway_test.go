package vendorfacts

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// podWithoutInterface is a ready endpoint whose address is on no interface, until the test puts it on one.
func podWithoutInterface(r *rig.Rig, address string) discoveryv1.Endpoint {
	pod := r.Pod("node-1", address)
	r.Cloud.RemovePodAddress(address)
	return pod
}

func addPrefixInterface(r *rig.Rig, id string, prefixes ...string) string {
	return r.Cloud.AddENI(sim.ENI{ID: id, InstanceID: r.InstanceID("node-1"), Prefixes: prefixes}).ID
}

// interfaceMembers lists the backends of the only group, as interface and address.
func interfaceMembers(r *rig.Rig) (members []string) {
	r.Wait(pastLag)
	for _, backend := range rig.Groups(r.Cloud.Snapshot())[0].Backends {
		members = append(members, backend.ServerID+" "+backend.IP)
	}
	slices.Sort(members)
	return members
}

// isScan reports whether a lookup names neither an address nor an interface.
func isScan(call sim.Call) bool {
	return call.Params["PrivateIpAddress.1"]+call.Params["Ipv6Address.1"]+call.Params["NetworkInterfaceId.1"] == ""
}

// slowScans makes each reading of all the VPC's interfaces take 15 seconds.
func slowScans(r *rig.Rig) {
	r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeNetworkInterfaces", Where: isScan}, Delay: 15 * time.Second})
}

// interfaceLookups counts the answered lookups, and the scans among them.
func interfaceLookups(r *rig.Rig) (all, scans int) {
	for _, call := range r.Cloud.Calls(sim.Match{Action: "DescribeNetworkInterfaces", Where: func(c sim.Call) bool { return !c.Hollow }}) {
		all++
		if isScan(call) {
			scans++
		}
	}
	return all, scans
}

func onPodBackends(t *testing.T, test func(*rig.Rig, *v1.Service)) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		web := r.CreateWeb(rig.ENI)
		r.Wait(pastLag)
		test(r, web)
	})
}

func TestPodsInAPrefixBecomeBackends(t *testing.T) {
	onPodBackends(t, func(r *rig.Rig, web *v1.Service) {
		first := podWithoutInterface(r, "10.1.0.17")
		second := podWithoutInterface(r, "10.1.0.18")
		third := podWithoutInterface(r, "10.1.0.19")
		addPrefixInterface(r, "eni-a", "10.1.0.0/28", "10.1.0.16/28")
		r.SetEndpoints(web, first)
		r.Equal("backends", interfaceMembers(r), []string{"eni-a 10.1.0.17"})
		r.ExpectTrue(web, rig.BackendsSynced)

		r.Cloud.ResetCalls()
		r.SetEndpoints(web, first, second)
		r.Equal("backends", interfaceMembers(r), []string{"eni-a 10.1.0.17", "eni-a 10.1.0.18"})
		all, scans := interfaceLookups(r)
		r.Equal("lookups and scans for a pod in a known prefix", []int{all, scans}, []int{1, 0})

		addPrefixInterface(r, "eni-a", "10.1.0.0/28")
		addPrefixInterface(r, "eni-b", "10.1.0.16/28")
		r.SetEndpoints(web, third)
		r.Equal("backends once the prefix has moved", interfaceMembers(r), []string{"eni-b 10.1.0.19"})
	})
}

func TestARefusedPodInAPrefixNamesTheRemedy(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		web, pod := rig.Service(rig.NLB, "web", rig.ENI), podWithoutInterface(r, "10.1.0.17")
		addPrefixInterface(r, "eni-a", "10.1.0.16/28")
		byInterface := sim.Match{Action: "AddServersToServerGroup", Params: map[string]string{"Servers.1.ServerType": "Eni"}}
		r.Cloud.Inject(sim.Fault{Match: byInterface, Code: "ResourceNotFound.Eni"})
		r.SetEndpoints(web, pod)
		web = r.Create(web)
		r.Wait(pastLag)
		r.ExpectFalse(web, rig.BackendsSynced, "", "10.1.0.17", "prefix", "server-group-type: Ip")
	})
}

func TestPodsOnTrunkMembersBecomeBackends(t *testing.T) {
	t.Parallel()
	for name, hidden := range map[string]bool{"listed": false, "hidden": true} {
		t.Run(name, func(t *testing.T) {
			onPodBackends(t, func(r *rig.Rig, web *v1.Service) {
				r.Cloud.Configure(func(o *sim.Options) { o.Answers.HiddenTrunkMembers = hidden })
				pod := podWithoutInterface(r, "10.1.0.17")
				r.Cloud.AddENI(sim.ENI{ID: "eni-member", Type: "Member", InstanceID: r.InstanceID("node-1"), IPs: pod.Addresses})
				r.SetEndpoints(web, pod)
				r.Equal("backends", interfaceMembers(r), []string{"eni-member 10.1.0.17"})
				all, _ := interfaceLookups(r)
				want := map[bool]int{false: 1, true: 2}[hidden]
				if hidden && r.Cloud.Answers().OmitsEmptyLists {
					want++ // An answer without a list is believed only when it has come twice.
				}
				r.Equal("lookups", all, want)
			})
		})
	}
}

func TestAFailedSearchForOnePodHoldsUpNoOther(t *testing.T) {
	onPodBackends(t, func(r *rig.Rig, web *v1.Service) {
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"Type": "Member"}}, Code: "InternalError"})
		usual := r.Pod("node-1", "10.1.0.5")
		holder := r.Cloud.AddPodAddress(r.InstanceID("node-1"), "10.1.0.5")
		r.SetEndpoints(web, usual, podWithoutInterface(r, "10.1.0.17"))
		r.Equal("backends", interfaceMembers(r), []string{holder + " 10.1.0.5"})
	})
}

func TestASlowScanHoldsUpNoRemoval(t *testing.T) {
	onPodBackends(t, func(r *rig.Rig, web *v1.Service) {
		staying, leaving := r.Pod("node-1", "10.1.0.5"), r.Pod("node-1", "10.1.0.6")
		late := podWithoutInterface(r, "10.1.0.17")
		addPrefixInterface(r, "eni-a", "10.1.0.16/28")
		r.Wait(pastLag)
		r.SetEndpoints(web, staying, leaving)
		r.Wait(pastLag)
		slowScans(r)
		r.Cloud.ResetCalls()

		start := time.Now()
		r.SetEndpoints(web, staying, late)
		r.Eventually("the removal", func() bool {
			return !slices.ContainsFunc(rig.Groups(r.Cloud.Snapshot())[0].Backends, func(b sim.Backend) bool { return b.IP == "10.1.0.6" })
		})
		if took := time.Since(start); took > 10*time.Second {
			r.T.Errorf("the removal took %v", took)
		}
		r.Equal("the pod in the prefix is a backend", slices.Contains(interfaceMembers(r), "eni-a 10.1.0.17"), true)
		_, scans := interfaceLookups(r)
		r.Equal("scans", scans, 1)
	})
}

func TestAPreviewWaitsForASlowScan(t *testing.T) {
	onPodBackends(t, func(r *rig.Rig, web *v1.Service) {
		pod := podWithoutInterface(r, "10.1.0.17")
		addPrefixInterface(r, "eni-a", "10.1.0.16/28")
		r.Wait(pastLag)
		slowScans(r)
		r.SetEndpoints(web, pod)
		reports, err := r.Reconciler.Preview(r.T.Context(), r.Get(web))
		r.Must(err)
		addition := reports[0].Result.Plan.Find(op.VerbAddMembers).Op.(*op.WriteMembers)
		r.Equal("the pod's interface", addition.Members[0].ID, "eni-a")
	})
}
