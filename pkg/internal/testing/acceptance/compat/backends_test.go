package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestModesAndMovesBetweenThem(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		r.AddNode("virtual", rig.Virtual)
		s := r.CreateWithPods("web", r.PodsOn("node-1", "virtual"))
		nodePort := s.Spec.Ports[0].NodePort
		expect := func(field int32, members ...string) {
			r.T.Helper()
			group := r.GroupOf(s)
			r.ExpectMembers(group, members...)
			r.Equal("name and number of groups", []any{group.Name, len(rig.Groups(r.Cloud.Snapshot()))},
				[]any{officialName(r, "web", field), 1})
			for _, b := range group.Backends {
				want := []any{r.Pick("eni", "Eni"), rig.PodPort, group.Name}
				if strings.HasPrefix(b.ServerID, "i-") {
					want = []any{r.Pick("ecs", "Ecs"), int(nodePort), group.Name}
				}
				r.Equal("type, port and description", []any{b.Type, b.Port, b.Description}, want)
			}
		}
		r.NeverDark(r.BalancerID(s), 80)
		expect(nodePort, "node-1=100", "node-2=100", "10.1.0.2:8080=100")
		r.Update(s, rig.Local)
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
		configure(r, func(s *rig.Settings) { s.PodBackends = true })
		expect(rig.PodPort, "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		r.Update(s, rig.Annotate(rig.BackendType, "ecs"))
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
		nodePort = 31999
		r.Update(s, func(s *v1.Service) { s.Spec.Ports[0].NodePort = nodePort })
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
	})
}

func TestGroupsByAddress(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{}, func(r *rig.Rig) {
		node := r.AddNode("node-1")
		s := r.CreateWithPods("web", r.PodsOn("node-1", "node-1"), rig.Local)
		r.NeverDark(r.BalancerID(s), 80)
		r.Update(s, rig.Annotate("server-group-type", "Ip"))
		port := s.Spec.Ports[0].NodePort
		r.Equal("backends", r.GroupOf(s).Backends, []sim.Backend{{ServerID: node.PrivateIP, IP: node.PrivateIP,
			Type: "Ip", Port: int(port), Weight: 2, Description: officialName(r, "web", port)}})
		r.Update(s, rig.ENI)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		r.Equal("lookups", r.Cloud.Count(sim.Match{Product: sim.ProductECS}), 0)
		r.Update(s, rig.Unannotate("server-group-type"))
		r.Equal("type and number of groups", []any{r.GroupOf(s).Backends[0].Type, len(r.Cloud.NLBGroups())}, []any{"Eni", 1})
	})
}

func TestNodeFilters(t *testing.T) {
	label := func(key string) func(*v1.Node) { return func(n *v1.Node) { n.Labels[key] = "" } }
	taint := func(key string) func(*v1.Node) {
		return func(n *v1.Node) { n.Spec.Taints = []v1.Taint{{Key: key, Effect: v1.TaintEffectPreferNoSchedule}} }
	}
	condition := func(conditions ...v1.NodeCondition) func(*v1.Node) {
		return func(n *v1.Node) { n.Status.Conditions = conditions }
	}
	rows := []struct {
		name          string
		edit          func(*v1.Node)
		node, virtual bool
	}{
		{"another pool", func(n *v1.Node) { n.Labels["pool"] = "b" }, false, false},
		{"master", label("node-role.kubernetes.io/master"), false, false},
		{"control plane", label("node-role.kubernetes.io/control-plane"), true, true},
		{"scale-down", taint("ToBeDeletedByClusterAutoscaler"), false, false},
		{"another taint", taint("dedicated"), true, true},
		{"cordoned", func(n *v1.Node) { n.Spec.Unschedulable = true }, false, false},
		{"no conditions", condition(), false, true},
		{"unknown", condition(v1.NodeCondition{Type: v1.NodeReady, Status: v1.ConditionUnknown}), false, true},
		{"other conditions", condition(v1.NodeCondition{Type: v1.NodeDiskPressure, Status: v1.ConditionTrue}), true, true},
		{"no balancers", label("node.kubernetes.io/exclude-from-external-load-balancers"), false, true},
		{"no balancers, old", label("alpha.service-controller.kubernetes.io/exclude-balancer"), false, true},
		{"excluded", label("service.alibabacloud.com/exclude-node"), false, true},
		{"excluded, old", label("service.beta.kubernetes.io/exclude-node"), false, true},
		{"hybrid", func(n *v1.Node) { n.Spec.ProviderID = "ack-hybrid://x" }, false, true},
		{"long provider id", func(n *v1.Node) { n.Spec.ProviderID = "alicloud://" + n.Spec.ProviderID }, true, true},
	}
	rig.RunBoth(t, rig.Options{Nodes: 0}, func(r *rig.Rig) {
		pooled := func(n *v1.Node) { n.Labels["pool"], n.Labels["tier"] = "a", "web" }
		r.AddNode("steady", pooled)
		r.AddNode("virtual", pooled, rig.Virtual)
		subject := r.AddNode("subject", pooled)
		all := r.PodsOn("steady", "subject", "virtual")
		filters := rig.Annotate("backend-label", "pool=a,tier=web", "remove-unscheduled-backend", "on")
		filtered := []*v1.Service{r.CreateWithPods("cluster", all, filters), r.CreateWithPods("local", all, filters, rig.Local)}
		plain, direct := r.CreateWithPods("plain", all), r.CreateWithPods("direct", all, filters, rig.ENI)
		gets := func(s *v1.Service, server string) bool {
			return slices.ContainsFunc(r.GroupOf(s).Backends, func(b sim.Backend) bool {
				return (b.ServerID == server || b.IP == server) && b.Weight > 0
			})
		}
		originals, err := r.Client.CoreV1().Nodes().List(r.T.Context(), metav1.ListOptions{})
		r.Must(err)
		for _, row := range rows {
			for _, original := range originals.Items {
				if original.Name != "steady" {
					r.UpdateNode(original.Name, func(n *v1.Node) { *n = *original.DeepCopy(); n.ResourceVersion = ""; row.edit(n) })
				}
			}
			r.Converge() // A node that is not ready stays for a while.
			for _, s := range filtered {
				r.Equal(row.name+": node and virtual pod in "+s.Name, []bool{gets(s, subject.ID), gets(s, "10.1.0.3")},
					[]bool{row.node, row.virtual})
				r.ExpectTrue(s, rig.BackendsSynced)
			}
			r.Equal(row.name+": node without annotations", gets(plain, subject.ID),
				row.node || row.name == "cordoned" || row.name == "another pool")
			r.Equal(row.name+": pod backends", len(r.GroupOf(direct).Backends), 3)
		}
		r.Cloud.ResetCalls()
		r.UpdateNode("subject", label("unrelated"))
		r.Equal("calls for an unrelated label", r.Cloud.Count(), 0)

		r.Update(plain, rig.Annotate("backend-label", "pool=none"))
		r.ExpectFalse(plain, rig.BackendsSynced, "NoBackends", "filters")
		r.Equal("event", r.Events(plain, "UnAvailableLoadBalancer")[0].Type, v1.EventTypeWarning)
	})
}

func TestEndpointConditions(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		all := r.PodsOn(slices.Repeat([]string{"node-1"}, 5)...)
		unready := func(e discoveryv1.Endpoint) discoveryv1.Endpoint {
			e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false)}
			return e
		}
		all[1].Conditions, all[1].TargetRef = discoveryv1.EndpointConditions{}, nil
		all[0].Addresses = append(all[0].Addresses, all[4].Addresses...)
		s := r.CreateWithPods("web", pods{all[0], all[1], unready(all[2]), unready(all[3])}, rig.ENI, rig.Annotate("scheduler", "wrr"))
		second := rig.Slice(s, "second", all[1], all[3])
		r.SetSlice(second)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100", "10.1.0.4:8080=100", "10.1.0.5:8080=100")

		r.SetEndpoints(s, rig.Terminating(all[0]))
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=0", "10.1.0.2:8080=100", "10.1.0.4:8080=100", "10.1.0.5:8080=0")
		r.Must(r.Client.DiscoveryV1().EndpointSlices(s.Namespace).Delete(r.T.Context(), second.Name, metav1.DeleteOptions{}))
		r.Settle()
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.5:8080=100")
		r.SetEndpoints(s)
		r.ExpectMembers(r.GroupOf(s))
		r.ExpectTrue(s, rig.Ready)
		r.ExpectFalse(s, rig.BackendsSynced, "NoBackends")
	})
}

func TestNamedTargetPorts(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		all := r.PodsOn("node-1", "node-1", "node-1", "node-1")
		s := r.CreateWithPods("web", all[:1], rig.ENI, func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromString("web") })
		// The first address appears twice, as that of two pods on the host's network does.
		newer, portless := rig.Slice(s, "newer", all[0], all[1]), rig.Slice(s, "portless", all[2], all[3])
		newer.Ports[0].Port, portless.Ports = new(int32(9090)), nil
		_, err := r.Client.CoreV1().Pods(s.Namespace).Create(r.T.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: all[3].TargetRef.Name, Namespace: s.Namespace, UID: all[3].TargetRef.UID},
			Spec: v1.PodSpec{InitContainers: []v1.Container{{Name: "sidecar", RestartPolicy: new(v1.ContainerRestartPolicyAlways),
				Ports: []v1.ContainerPort{{Name: "web", ContainerPort: 7070, Protocol: v1.ProtocolTCP}}}}}}, metav1.CreateOptions{})
		r.Must(err)
		r.SetSlice(newer)
		r.SetSlice(portless)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.1:9090=100", "10.1.0.2:9090=100", "10.1.0.4:7070=100")
		r.Equal("name", r.GroupOf(s).Name, officialName(r, "web", "web"))

		// A number is taken as it is, whatever the slices say.
		r.Update(s, func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(81) })
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:81=100", "10.1.0.2:81=100", "10.1.0.3:81=100", "10.1.0.4:81=100")
	})
}

func TestAddressFamilies(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.ENI,
			rig.Annotate("ip-version", r.Pick("ipv6", "DualStack"), "backend-ip-version", "IPv6"))
		six := rig.Slice(s, "six", r.Pod("node-1", "2408:4000::1"))
		six.AddressType = discoveryv1.AddressTypeIPv6
		r.SetSlice(six)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100")
		r.ExpectFalse(s, rig.SettingsEffective, "NoEffect", "IPv6DualStack")

		r.NeverDark(r.BalancerID(s), 80)
		configure(r, func(s *rig.Settings) { s.Features.IPv6DualStack = true })
		r.ExpectMembers(r.GroupOf(s), "2408:4000::1:8080=100")
		if r.Kind == rig.NLB {
			r.Equal("affinity", r.GroupOf(s).Attributes["IpVersionAffinityMode"], "NonAffinity")
			r.Update(s, rig.Annotate("backend-ip-version", "dualstack"))
			r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "2408:4000::1:8080=100")
			r.Equal("affinity", r.GroupOf(s).Attributes["IpVersionAffinityMode"], "Affinity")
		}
		r.Update(s, rig.Unannotate("backend-ip-version"))
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100")
	})
}

func TestPortsFailAlone(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		fixed, udp, sctp := rig.TCP(80), rig.UDP(80), rig.TCP(99)
		fixed.NodePort, udp.NodePort, udp.TargetPort, sctp.Protocol = 31000, 31001, intstr.FromInt32(5353), v1.ProtocolSCTP
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.Ports(fixed, udp, rig.TCP(81), sctp), func(s *v1.Service) {
			s.Spec.AllocateLoadBalancerNodePorts = new(false)
		})
		expect := func(want map[string]int, failed ...int32) {
			r.T.Helper()
			got := map[string]int{}
			for _, l := range r.BalancerOf(s).Listeners {
				got[fmt.Sprint(strings.ToLower(l.Protocol), l.Port)] = r.Group(l.GroupID).Backends[0].Port
			}
			r.Equal("backend ports", got, want)
			var named []int32
			for _, port := range r.Get(s).Status.LoadBalancer.Ingress[0].Ports {
				if port.Error != nil {
					named = append(named, port.Port)
				}
			}
			r.Equal("ports with an error in the status", named, failed)
		}
		expect(map[string]int{"tcp80": 31000, "udp80": 31001}, 81, 99)
		r.ExpectFalse(s, rig.Ready, "PortUnsupported", "81/TCP", "no node port", "SCTP")
		r.Update(s, rig.ENI)
		expect(map[string]int{"tcp80": 8080, "udp80": 5353, "tcp81": 8080}, 99)
		r.Update(s, rig.Ports(udp))
		expect(map[string]int{"udp80": 5353})
		r.ExpectTrue(s, rig.Ready)
		r.Equal("refused calls", refusedCalls(r), []sim.Call{})
	})
}

func TestBadNodesFailAlone(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		r.AddNode("nameless", func(n *v1.Node) { n.Spec.ProviderID = "" })
		r.AddNode("garbled", func(n *v1.Node) { n.Spec.ProviderID = "nonsense" })
		released := r.AddNode("released")
		all := r.PodsOn("node-1", "node-2", "garbled", "released", "unknown")
		all[1].NodeName = nil
		r.Cloud.ReleaseInstance(released.ID)
		spread, local := r.CreateWithPods("spread", all), r.CreateWithPods("local", all, rig.Local)
		r.ExpectMembers(r.GroupOf(spread), "node-1=100", "node-2=100")
		r.ExpectFalse(spread, rig.BackendsSynced, "BackendSkipped", "nameless", "garbled", released.ID)
		r.ExpectMembers(r.GroupOf(local), "node-1=1")
		r.ExpectFalse(local, rig.BackendsSynced, "BackendSkipped", "10.1.0.2")
		r.ExpectTrue(spread, rig.Ready)

		repaired := r.Cloud.AddInstance(sim.Instance{Name: "nameless"})
		r.UpdateNode("nameless", func(n *v1.Node) { n.Spec.ProviderID = sim.Region + "." + repaired.ID })
		r.ExpectMembers(r.GroupOf(spread), "nameless=100", "node-1=100", "node-2=100")
	})
}

func TestPodsWithoutAnInterfaceFailAlone(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		all := r.PodsOn("node-1", "node-1", "node-1", "node-1")
		s := r.CreateWithPods("web", all[:2], rig.ENI)
		outside := all[0]
		outside.Addresses = []string{"172.16.0.1"}
		r.Stop()
		r.Cloud.RemovePodAddress("10.1.0.1")
		r.Cloud.RemovePodAddress("10.1.0.4")
		r.SetEndpoints(s, all[0], all[2], all[3], outside)
		r.Start()
		r.CatchUp()
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.3:8080=100")
		r.ExpectFalse(s, rig.BackendsSynced, "", "10.1.0.4", "outside the VPC", "172.16.0.1")
		r.Equal("an event", len(r.Events(s, "SkipSyncBackends")) > 0, true)
		r.Cloud.AddPodAddress(r.InstanceID("node-1"), "10.1.0.4")
		r.Eventually("the late pod", func() bool { return len(r.GroupOf(s).Backends) == 3 })
	})
}

func TestFailuresNeverEmptyAGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		all := r.PodsOn("node-1", "node-2")
		s := r.CreateWithPods("web", all[:1], rig.ENI)
		r.NeverDark(r.BalancerID(s), 80)
		for _, action := range []string{r.AddAction(), "DescribeNetworkInterfaces",
			r.Pick("DescribeVServerGroupAttribute", "ListServerGroupServers")} {
			r.Stop()
			slices.Reverse(all)
			fault := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Code: "Forbidden.RAM"})
			r.SetEndpoints(s, all[0], rig.Terminating(all[1]))
			r.Launch()
			r.Eventually("a retry of "+action, func() bool { return fault.Hits() > 1 })
			r.ExpectMembers(r.GroupOf(s), all[1].Addresses[0]+":8080=100")
			fault.Remove()
			r.SetEndpoints(s, all[0])
			r.Converge()
			r.ExpectMembers(r.GroupOf(s), all[0].Addresses[0]+":8080=100")
		}
	})
}

func TestListenerWaitsForItsNewGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", r.PodsOn("node-1"))
		r.NeverDark(r.BalancerID(s), 80)
		fault := r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeNetworkInterfaces"}, Code: "Forbidden.RAM"})
		r.Update(s, rig.ENI)
		r.AddNode("node-2")
		r.Equal("the old group serves", r.GroupOf(s).Name, officialName(r, "web", s.Spec.Ports[0].NodePort))
		fault.Remove()
		r.Converge()
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100")
		r.Equal("groups", len(rig.Groups(r.Cloud.Snapshot())), 1)
	})
}

func TestBatchesAndLookups(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.LiftQuotas = true })
		all := r.PodsOn(slices.Repeat([]string{"node-1"}, 202)...)
		// Both ports lead to one target port, and so to one group.
		s := r.CreateWithPods("web", all[:1], rig.ENI, rig.TCPPorts(80, 81))
		batches := rig.Pick(r.Kind, 11, 2)
		r.Equal("additions", r.WritesDuring(func() { r.SetEndpoints(s, all...) }), slices.Repeat([]string{r.AddAction()}, batches))
		r.Equal("lookups", r.Cloud.Count(sim.Match{Action: "DescribeNetworkInterfaces",
			Params: map[string]string{"VpcId": sim.VPCID, "Status": "InUse"}}, sim.Whole()), 3)
		r.Equal("members", len(r.GroupOf(s).Backends), 202)
		r.CatchUp()
		r.ExpectNoWrite(r.Start)
		r.Equal("updates", len(r.WritesDuring(func() { r.Update(s, rig.Annotate("default-weight", "5")) })), batches)
		r.Equal("removals", r.WritesDuring(func() { r.SetEndpoints(s, all[0]) }), slices.Repeat([]string{r.RemoveAction()}, batches))
	})
}

func TestMoreNodesThanTheQuota(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 210}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.TCPPorts(80, 81))
		for _, port := range []int{80, 81} {
			r.Equal("the port has backends", len(r.BalancerOf(s).GroupBehind(port).Backends) > 0, true)
		}
		r.ExpectFalse(s, rig.BackendsSynced, "QuotaExceeded", "quota", "Local", "backend-label")
		r.Equal("addresses", len(s.Status.LoadBalancer.Ingress), 1)
		r.NeverDark(r.BalancerID(s), 80)
		r.Update(s, rig.Local)
		r.Converge()
		r.ExpectTrue(s, rig.Ready, rig.BackendsSynced)
		r.ExpectMembers(r.GroupOf(s), "node-1=1")
	})
}

func TestFullQuotaStillLetsBackendsChange(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		r.Cloud.SetQuota(rig.Pick(r.Kind, sim.QuotaCLBBackends, sim.QuotaNLBBackends), 2)
		all := r.PodsOn("node-1", "node-1", "node-1")
		s := r.CreateWithPods("web", all[:2], rig.ENI)
		r.NeverDark(r.BalancerID(s), 80)
		r.SetEndpoints(s, all[1:]...)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.2:8080=100", "10.1.0.3:8080=100")
		r.ExpectTrue(s, rig.BackendsSynced)
	})
}

// A group that is full of live nodes which are all unwanted has to give up some before it can take a wanted one.
func TestFullQuotaLetsTheWholeSelectionChange(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		r.Cloud.SetQuota(rig.Pick(r.Kind, sim.QuotaCLBBackends, sim.QuotaNLBBackends), 2)
		s := r.CreateWithPods("web", nil)
		r.AddNode("pooled", func(n *v1.Node) { n.Labels["pool"] = "a" })
		r.ExpectFalse(s, rig.BackendsSynced, "QuotaExceeded")
		r.NeverDark(r.BalancerID(s), 80)
		r.Update(s, rig.Annotate("backend-label", "pool=a"))
		r.ExpectMembers(r.GroupOf(s), "pooled=100")
		r.ExpectTrue(s, rig.BackendsSynced)
	})
}

func TestFullQuotaLetsTheModeChange(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 4}, func(r *rig.Rig) {
		r.Cloud.SetQuota(sim.QuotaCLBBackends, 4)
		s := r.CreateWithPods("web", r.PodsOn("node-1", "node-2", "node-3"))
		r.NeverDark(r.BalancerID(s), 80)
		r.Update(s, rig.ENI)
		r.Converge()
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100", "10.1.0.3:8080=100")
		r.ExpectTrue(s, rig.Ready, rig.BackendsSynced)
	})
}
