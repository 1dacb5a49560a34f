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

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestModesAndMovesBetweenThem(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		c.AddNode("virtual", rig.Virtual)
		s := c.serve("web", c.podsOn("node-1", "virtual"))
		nodePort := s.Spec.Ports[0].NodePort
		expect := func(field int32, members ...string) {
			c.t.Helper()
			group := c.behind(s)
			c.expectMembers(group, members...)
			c.equal("name and number of groups", []any{group.Name, len(rig.Groups(c.Cloud.Snapshot()))}, []any{c.name("web", field), 1})
			for _, b := range group.Backends {
				want := []any{pick(c, "eni", "Eni"), rig.PodPort, group.Name}
				if strings.HasPrefix(b.ServerID, "i-") {
					want = []any{pick(c, "ecs", "Ecs"), int(nodePort), group.Name}
				}
				c.equal("type, port and description", []any{b.Type, b.Port, b.Description}, want)
			}
		}
		c.neverDark(c.id(s))
		expect(nodePort, "node-1=100", "node-2=100", "10.1.0.2:8080=100")
		c.Update(s, rig.Local)
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
		c.configure(func(s *config.Settings) { s.PodBackends = true })
		expect(rig.PodPort, "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		c.Update(s, rig.Annotate(backendType, "ecs"))
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
		nodePort = 31999
		c.Update(s, func(s *v1.Service) { s.Spec.Ports[0].NodePort = nodePort })
		expect(nodePort, "node-1=1", "10.1.0.2:8080=1")
	})
}

func TestGroupsByAddress(t *testing.T) {
	t.Parallel()
	inCluster(t, nlb, rig.Options{}, func(_ *testing.T, c *cluster) {
		node := c.AddNode("node-1")
		s := c.serve("web", c.podsOn("node-1", "node-1"), rig.Local)
		c.neverDark(c.id(s))
		c.Update(s, rig.Annotate("server-group-type", "Ip"))
		port := s.Spec.Ports[0].NodePort
		c.equal("backends", c.behind(s).Backends, []sim.Backend{{ServerID: node.PrivateIP, IP: node.PrivateIP, Type: "Ip", Port: int(port), Weight: 2, Description: c.name("web", port)}})
		c.Update(s, rig.ENI)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		c.equal("lookups", c.Cloud.Count(sim.Match{Product: sim.ProductECS}), 0)
		c.Update(s, rig.Unannotate("server-group-type"))
		c.equal("type and number of groups", []any{c.behind(s).Backends[0].Type, len(c.Cloud.NLBGroups())}, []any{"Eni", 1})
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
	bothKinds(t, 0, func(t *testing.T, c *cluster) {
		pooled := func(n *v1.Node) { n.Labels["pool"], n.Labels["tier"] = "a", "web" }
		c.AddNode("steady", pooled)
		c.AddNode("virtual", pooled, rig.Virtual)
		subject := c.AddNode("subject", pooled)
		all, filters := c.podsOn("steady", "subject", "virtual"), rig.Annotate("backend-label", "pool=a,tier=web", "remove-unscheduled-backend", "on")
		filtered := []*v1.Service{c.serve("cluster", all, filters), c.serve("local", all, filters, rig.Local)}
		plain, direct := c.serve("plain", all), c.serve("direct", all, filters, rig.ENI)
		gets := func(s *v1.Service, server string) bool {
			return slices.ContainsFunc(c.behind(s).Backends, func(b sim.Backend) bool { return (b.ServerID == server || b.IP == server) && b.Weight > 0 })
		}
		originals, err := c.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		c.Must(err)
		for _, row := range rows {
			for _, original := range originals.Items {
				if original.Name != "steady" {
					c.UpdateNode(original.Name, func(n *v1.Node) { *n = *original.DeepCopy(); n.ResourceVersion = ""; row.edit(n) })
				}
			}
			c.Converge() // A node that is not ready stays for a while.
			for _, s := range filtered {
				c.equal(row.name+": node and virtual pod in "+s.Name, []bool{gets(s, subject.ID), gets(s, "10.1.0.3")}, []bool{row.node, row.virtual})
				c.good(s, synced)
			}
			c.equal(row.name+": node without annotations", gets(plain, subject.ID), row.node || row.name == "cordoned" || row.name == "another pool")
			c.equal(row.name+": pod backends", len(c.behind(direct).Backends), 3)
		}
		c.Cloud.ResetCalls()
		c.UpdateNode("subject", label("unrelated"))
		c.equal("calls for an unrelated label", c.Cloud.Count(), 0)

		c.Update(plain, rig.Annotate("backend-label", "pool=none"))
		c.bad(plain, synced, "NoBackends", "filters")
		c.equal("event", c.Events(plain, "UnAvailableLoadBalancer")[0].Type, v1.EventTypeWarning)
	})
}

func TestEndpointConditions(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		all := c.podsOn(slices.Repeat([]string{"node-1"}, 5)...)
		unready := func(e discoveryv1.Endpoint) discoveryv1.Endpoint {
			e.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false)}
			return e
		}
		all[1].Conditions, all[1].TargetRef = discoveryv1.EndpointConditions{}, nil
		all[0].Addresses = append(all[0].Addresses, all[4].Addresses...)
		s := c.serve("web", pods{all[0], all[1], unready(all[2]), unready(all[3])}, rig.ENI, rig.Annotate("scheduler", "wrr"))
		second := rig.Slice(s, "second", all[1], all[3])
		c.SetSlice(second)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100", "10.1.0.4:8080=100", "10.1.0.5:8080=100")

		c.SetEndpoints(s, rig.Terminating(all[0]))
		c.expectMembers(c.behind(s), "10.1.0.1:8080=0", "10.1.0.2:8080=100", "10.1.0.4:8080=100", "10.1.0.5:8080=0")
		c.Must(c.Client.DiscoveryV1().EndpointSlices(s.Namespace).Delete(c.t.Context(), second.Name, metav1.DeleteOptions{}))
		c.Settle()
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.5:8080=100")
		c.SetEndpoints(s)
		c.expectMembers(c.behind(s))
		c.good(s, ready)
		c.bad(s, synced, "NoBackends")
	})
}

func TestNamedTargetPorts(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		all := c.podsOn("node-1", "node-1", "node-1", "node-1")
		s := c.serve("web", all[:1], rig.ENI, func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromString("web") })
		// The first address appears twice, as that of two pods on the host's network does.
		newer, portless := rig.Slice(s, "newer", all[0], all[1]), rig.Slice(s, "portless", all[2], all[3])
		newer.Ports[0].Port, portless.Ports = new(int32(9090)), nil
		_, err := c.Client.CoreV1().Pods(s.Namespace).Create(c.t.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: all[3].TargetRef.Name, Namespace: s.Namespace, UID: all[3].TargetRef.UID},
			Spec: v1.PodSpec{InitContainers: []v1.Container{{Name: "sidecar", RestartPolicy: new(v1.ContainerRestartPolicyAlways),
				Ports: []v1.ContainerPort{{Name: "web", ContainerPort: 7070, Protocol: v1.ProtocolTCP}}}}}}, metav1.CreateOptions{})
		c.Must(err)
		c.SetSlice(newer)
		c.SetSlice(portless)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.1:9090=100", "10.1.0.2:9090=100", "10.1.0.4:7070=100")
		c.equal("name", c.behind(s).Name, c.name("web", "web"))

		// A number is taken as it is, whatever the slices say.
		c.Update(s, func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(81) })
		c.expectMembers(c.behind(s), "10.1.0.1:81=100", "10.1.0.2:81=100", "10.1.0.3:81=100", "10.1.0.4:81=100")
	})
}

func TestAddressFamilies(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", c.podsOn("node-1"), rig.ENI, rig.Annotate("ip-version", pick(c, "ipv6", "DualStack"), "backend-ip-version", "IPv6"))
		six := rig.Slice(s, "six", c.Pod("node-1", "2408:4000::1"))
		six.AddressType = discoveryv1.AddressTypeIPv6
		c.SetSlice(six)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100")
		c.bad(s, effective, "NoEffect", "IPv6DualStack")

		c.neverDark(c.id(s))
		c.configure(func(s *config.Settings) { s.Features.IPv6DualStack = true })
		c.expectMembers(c.behind(s), "2408:4000::1:8080=100")
		if c.kind == nlb {
			c.equal("affinity", c.behind(s).Attributes["IpVersionAffinityMode"], "NonAffinity")
			c.Update(s, rig.Annotate("backend-ip-version", "dualstack"))
			c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "2408:4000::1:8080=100")
			c.equal("affinity", c.behind(s).Attributes["IpVersionAffinityMode"], "Affinity")
		}
		c.Update(s, rig.Unannotate("backend-ip-version"))
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100")
	})
}

func TestPortsFailAlone(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		fixed, udp, sctp := rig.TCP(80), rig.UDP(80), rig.TCP(99)
		fixed.NodePort, udp.NodePort, udp.TargetPort, sctp.Protocol = 31000, 31001, intstr.FromInt32(5353), v1.ProtocolSCTP
		s := c.serve("web", c.podsOn("node-1"), rig.Ports(fixed, udp, rig.TCP(81), sctp), func(s *v1.Service) { s.Spec.AllocateLoadBalancerNodePorts = new(false) })
		expect := func(want map[string]int, failed ...int32) {
			c.t.Helper()
			got := map[string]int{}
			for _, l := range c.balancer(c.id(s)).Listeners {
				got[fmt.Sprint(strings.ToLower(l.Protocol), l.Port)] = c.group(l.GroupID).Backends[0].Port
			}
			c.equal("backend ports", got, want)
			var named []int32
			for _, port := range c.Get(s).Status.LoadBalancer.Ingress[0].Ports {
				if port.Error != nil {
					named = append(named, port.Port)
				}
			}
			c.equal("ports with an error in the status", named, failed)
		}
		expect(map[string]int{"tcp80": 31000, "udp80": 31001}, 81, 99)
		c.bad(s, ready, "PortUnsupported", "81/TCP", "no node port", "SCTP")
		c.Update(s, rig.ENI)
		expect(map[string]int{"tcp80": 8080, "udp80": 5353, "tcp81": 8080}, 99)
		c.Update(s, rig.Ports(udp))
		expect(map[string]int{"udp80": 5353})
		c.good(s, ready)
		c.equal("refused calls", c.refusedCalls(), []sim.Call{})
	})
}

func TestBadNodesFailAlone(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		c.AddNode("nameless", func(n *v1.Node) { n.Spec.ProviderID = "" })
		c.AddNode("garbled", func(n *v1.Node) { n.Spec.ProviderID = "nonsense" })
		released := c.AddNode("released")
		all := c.podsOn("node-1", "node-2", "garbled", "released", "unknown")
		all[1].NodeName = nil
		c.Cloud.ReleaseInstance(released.ID)
		spread, local := c.serve("spread", all), c.serve("local", all, rig.Local)
		c.expectMembers(c.behind(spread), "node-1=100", "node-2=100")
		c.bad(spread, synced, "BackendSkipped", "nameless", "garbled", released.ID)
		c.expectMembers(c.behind(local), "node-1=1")
		c.bad(local, synced, "BackendSkipped", "10.1.0.2")
		c.good(spread, ready)

		repaired := c.Cloud.AddInstance(sim.Instance{Name: "nameless"})
		c.UpdateNode("nameless", func(n *v1.Node) { n.Spec.ProviderID = sim.Region + "." + repaired.ID })
		c.expectMembers(c.behind(spread), "nameless=100", "node-1=100", "node-2=100")
	})
}

func TestPodsWithoutAnInterfaceFailAlone(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		all := c.podsOn("node-1", "node-1", "node-1", "node-1")
		s := c.serve("web", all[:2], rig.ENI)
		outside := all[0]
		outside.Addresses = []string{"172.16.0.1"}
		c.Stop()
		c.Cloud.RemovePodAddress("10.1.0.1")
		c.Cloud.RemovePodAddress("10.1.0.4")
		c.SetEndpoints(s, all[0], all[2], all[3], outside)
		c.Start()
		c.CatchUp()
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.3:8080=100")
		c.bad(s, synced, "", "10.1.0.4", "outside the VPC", "172.16.0.1")
		c.equal("an event", len(c.Events(s, "SkipSyncBackends")) > 0, true)
		c.Cloud.AddPodAddress(c.InstanceID("node-1"), "10.1.0.4")
		c.Eventually("the late pod", func() bool { return len(c.behind(s).Backends) == 3 })
	})
}

func TestFailuresNeverEmptyAGroup(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		all := c.podsOn("node-1", "node-2")
		s := c.serve("web", all[:1], rig.ENI)
		c.neverDark(c.id(s))
		for _, action := range []string{c.addAction(), "DescribeNetworkInterfaces", pick(c, "DescribeVServerGroupAttribute", "ListServerGroupServers")} {
			c.Stop()
			slices.Reverse(all)
			fault := c.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Code: "Forbidden.RAM"})
			c.SetEndpoints(s, all[0], rig.Terminating(all[1]))
			c.Launch()
			c.Eventually("a retry of "+action, func() bool { return fault.Hits() > 1 })
			c.expectMembers(c.behind(s), all[1].Addresses[0]+":8080=100")
			fault.Remove()
			c.SetEndpoints(s, all[0])
			c.Converge()
			c.expectMembers(c.behind(s), all[0].Addresses[0]+":8080=100")
		}
	})
}

func TestListenerWaitsForItsNewGroup(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", c.podsOn("node-1"))
		c.neverDark(c.id(s))
		fault := c.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeNetworkInterfaces"}, Code: "Forbidden.RAM"})
		c.Update(s, rig.ENI)
		c.AddNode("node-2")
		c.equal("the old group serves", c.behind(s).Name, c.name("web", s.Spec.Ports[0].NodePort))
		fault.Remove()
		c.Converge()
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100")
		c.equal("groups", len(rig.Groups(c.Cloud.Snapshot())), 1)
	})
}

func TestBatchesAndLookups(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		c.Cloud.Configure(func(o *sim.Options) { o.LiftQuotas = true })
		all := c.podsOn(slices.Repeat([]string{"node-1"}, 202)...)
		// Both ports lead to one target port, and so to one group.
		s := c.serve("web", all[:1], rig.ENI, rig.Ports(rig.TCP(80), rig.TCP(81)))
		batches := pick(c, 11, 2)
		c.equal("additions", c.writes(func() { c.SetEndpoints(s, all...) }), slices.Repeat([]string{c.addAction()}, batches))
		c.equal("lookups", c.Cloud.Count(sim.Match{Action: "DescribeNetworkInterfaces", Params: map[string]string{"VpcId": sim.VPCID, "Status": "InUse"}}, sim.Whole()), 3)
		c.equal("members", len(c.behind(s).Backends), 202)
		c.CatchUp()
		c.expectNoWrite(c.Start)
		c.equal("updates", len(c.writes(func() { c.Update(s, rig.Annotate("default-weight", "5")) })), batches)
		c.equal("removals", c.writes(func() { c.SetEndpoints(s, all[0]) }), slices.Repeat([]string{c.removeAction()}, batches))
	})
}

func TestMoreNodesThanTheQuota(t *testing.T) {
	t.Parallel()
	inCluster(t, clb, rig.Options{Nodes: 210}, func(_ *testing.T, c *cluster) {
		s := c.serve("web", c.podsOn("node-1"), rig.Ports(rig.TCP(80), rig.TCP(81)))
		for _, port := range []int{80, 81} {
			c.equal("the port has backends", len(c.group(c.listener(c.id(s), port).GroupID).Backends) > 0, true)
		}
		c.bad(s, synced, "QuotaExceeded", "quota", "Local", "backend-label")
		c.equal("addresses", len(s.Status.LoadBalancer.Ingress), 1)
		c.neverDark(c.id(s))
		c.Update(s, rig.Local)
		c.Converge()
		c.good(s, ready, synced)
		c.expectMembers(c.behind(s), "node-1=1")
	})
}

func TestFullQuotaStillLetsBackendsChange(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		c.Cloud.SetQuota(pick(c, sim.QuotaCLBBackends, sim.QuotaNLBBackends), 2)
		all := c.podsOn("node-1", "node-1", "node-1")
		s := c.serve("web", all[:2], rig.ENI)
		c.neverDark(c.id(s))
		c.SetEndpoints(s, all[1:]...)
		c.expectMembers(c.behind(s), "10.1.0.2:8080=100", "10.1.0.3:8080=100")
		c.good(s, synced)
	})
}

// A group that is full of live nodes which are all unwanted has to give up some before it can take a wanted one.
func TestFullQuotaLetsTheWholeSelectionChange(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		c.Cloud.SetQuota(pick(c, sim.QuotaCLBBackends, sim.QuotaNLBBackends), 2)
		s := c.serve("web", nil)
		c.AddNode("pooled", func(n *v1.Node) { n.Labels["pool"] = "a" })
		c.bad(s, synced, "QuotaExceeded")
		c.neverDark(c.id(s))
		c.Update(s, rig.Annotate("backend-label", "pool=a"))
		c.expectMembers(c.behind(s), "pooled=100")
		c.good(s, synced)
	})
}

func TestFullQuotaLetsTheModeChange(t *testing.T) {
	t.Parallel()
	inCluster(t, clb, rig.Options{Nodes: 4}, func(_ *testing.T, c *cluster) {
		c.Cloud.SetQuota(sim.QuotaCLBBackends, 4)
		s := c.serve("web", c.podsOn("node-1", "node-2", "node-3"))
		c.neverDark(c.id(s))
		c.Update(s, rig.ENI)
		c.Converge()
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100", "10.1.0.3:8080=100")
		c.good(s, ready, synced)
	})
}
