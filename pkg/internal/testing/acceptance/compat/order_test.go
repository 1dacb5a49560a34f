package compat

import (
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestFinalizerComesFirstAndLostRepliesMakeNoTwins(t *testing.T) {
	bothKinds(t, 1, func(t *testing.T, c *cluster) {
		s := rig.Service(c.kind, "web")
		for _, action := range []string{"CreateLoadBalancer", pick(c, "CreateVServerGroup", "CreateServerGroup"), pick(c, "CreateLoadBalancerTCPListener", "CreateListener")} {
			c.Cloud.Inject(sim.Fault{Match: sim.Match{Action: action}, Times: 1, LoseReply: true, Before: func(sim.Call) {
				if len(c.Get(s).Finalizers) == 0 {
					t.Errorf("%s came before the finalizer", action)
				}
			}})
		}
		c.Create(s)
		c.Converge()
		c.good(s, ready)
		c.expectMembers(c.behind(s), "node-1=100")
		c.equal("instances and groups", []int{len(balancersIn(c.Cloud.Snapshot())), len(rig.Groups(c.Cloud.Snapshot()))}, []int{1, 1})
	})
}

func TestFailedAttributeHoldsUpNoBackend(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", c.podsOn("node-1"))
		c.neverDark(c.id(s))
		c.Cloud.Inject(sim.Fault{Match: sim.Match{Params: map[string]string{"LoadBalancerName": "renamed"}}, Code: "Forbidden.RAM"})
		c.Update(s, rig.Annotate("name", "renamed"), rig.ENI)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100")
		c.bad(s, ready, "PermissionDenied")
	})
}

func TestLostGroupAndStoppedListenerComeBack(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil)
		id, lost := c.id(s), c.behind(s).ID
		at := pick(c, []string{"LoadBalancerId", id, "ListenerPort", "80"}, []string{"ListenerId", c.listener(id, 80).ID})
		c.console(pick(c, "SetLoadBalancerTCPListenerAttribute", "UpdateListenerAttribute"),
			append(pick(c, []string{"VServerGroup", "on", "VServerGroupId"}, []string{"ServerGroupId"}), append([]string{c.makeGroup(id, "other")}, at...)...)...)
		c.console(pick(c, "StopLoadBalancerListener", "StopListener"), at...)
		c.console(pick(c, "DeleteVServerGroup", "DeleteServerGroup"), pick(c, "VServerGroupId", "ServerGroupId"), lost)
		c.OutlastLag()
		c.Start()
		c.expectMembers(c.behind(s), "node-1=100")
		c.equal("status", strings.ToLower(c.listener(id, 80).Status), "running")
	})
}

func TestTheLongestNamesAreServed(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve(strings.Repeat("s", 63), nil, func(s *v1.Service) { s.Namespace = strings.Repeat("n", 63) })
		c.good(s, ready, synced)
		c.equal("refused calls", len(c.refusedCalls()), 1)
		c.expectNoWrite(c.Start)
		c.remove(s)
		c.expectNoLeftovers()
	})
}

func TestSharedGroupRespectsTheTransport(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		s := c.serve("web", nil, join, rig.Ports(rig.TCP(80), rig.UDP(80)))
		backends := c.group(group).Backends
		c.equal("members, and their port", []int{len(backends), backends[0].Port}, []int{1, int(s.Spec.Ports[0].NodePort)})
	})
}

func TestPodsOfAPortRangeHaveNoPort(t *testing.T) {
	t.Parallel()
	inCluster(t, nlb, rig.Options{Nodes: 1}, func(_ *testing.T, c *cluster) {
		s := c.serve("web", c.podsOn("node-1"), rig.ENI, rig.Annotate("listener-port-range", "70-90:80"))
		listener := c.listener(c.id(s), 0)
		group := c.group(listener.GroupID)
		c.expectMembers(group, "10.1.0.1:0=100")
		c.equal("names", []string{listener.Description, group.Name, group.Backends[0].Description}, []string{c.name("web", "70_90"), c.name("web", "70_90"), c.name("web", "70_90")})
		c.expectNoWrite(c.Start)
	})
}

func TestReusedInstanceGetsOnlyWhatIsAnnotated(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		var tags []string
		for i := 1; i <= 10; i++ {
			tags = append(tags, "Tag."+strconv.Itoa(i)+".Key", "key"+strconv.Itoa(i), "Tag."+strconv.Itoa(i)+".Value", "v")
		}
		id := c.makeInstance(tags...)
		s := c.serve("web", nil, rig.Annotate("id", id))
		c.equal("tags and protection", []any{len(c.balancer(id).Tags), c.balancer(id).Protected}, []any{10, false})
		c.equal("writes", c.writes(func() { c.Update(s, rig.Annotate("name", "renamed")) }), []string{pick(c, "SetLoadBalancerName", "UpdateLoadBalancerAttribute")})
		c.expectNoWrite(func() {
			c.Update(s, rig.Unannotate("name"))
			c.bad(c.Update(s, rig.Annotate("ip-version", pick(c, "ipv6", "DualStack"))), ready, "ImmutableSetting")
		})
	})
}
