package compat

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

const preserve = "preserve-lb-on-delete"

func typed(serviceType v1.ServiceType, class *string) rig.Edit {
	return func(s *v1.Service) { s.Spec.Type, s.Spec.LoadBalancerClass = serviceType, class }
}

func (c *cluster) destroy(id string) {
	c.t.Helper()
	c.console(pick(c, "SetLoadBalancerDeleteProtection", "UpdateLoadBalancerProtection"), "LoadBalancerId", id,
		pick(c, "DeleteProtection", "DeletionProtectionEnabled"), pick(c, "off", "false"))
	c.console("DeleteLoadBalancer", "LoadBalancerId", id)
}

func TestHandMadeListenerGoesOnlyWithAnOwnInstance(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil)
		c.makeSSH(c.id(s))
		c.Update(s, rig.Ports(rig.TCP(81)))
		c.Audit()
		c.equal("ports", c.ports(c.id(s)), []int{22, 81})
		c.remove(s)
		c.expectNoLeftovers()
		c.equal("warnings", len(c.Events(s, "ForeignListenerDeleted")), 1)
	})
}

func TestPreservedBalancerLosesOnlyItsBackends(t *testing.T) {
	for _, value := range []string{"true", "false"} {
		t.Run(value, func(t *testing.T) {
			bothKinds(t, 1, func(_ *testing.T, c *cluster) {
				s := c.serve("web", c.podsOn("node-1"), rig.Annotate(preserve, value, "ip-version", pick(c, "ipv6", "DualStack")))
				id := c.id(s)
				stop := c.neverDark(id)
				c.Update(s, rig.ENI, rig.Unannotate("ip-version"))
				c.equal("groups", len(rig.Groups(c.Cloud.Snapshot())), 1)
				if value == "false" {
					c.bad(s, effective, "NoEffect", "any value preserves")
				}
				c.equal("announced", len(c.Events(s, "PreservedOnDelete")) > 0, true)
				c.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "UntagResources"}, Times: 1, Code: "Forbidden.RAM"})
				stop()
				c.remove(s)
				c.expectMembers(c.group(c.listener(id, 80).GroupID))
				c.equal("protection and tags", []any{c.balancer(id).Protected, len(c.balancer(id).Tags), len(c.group(c.listener(id, 80).GroupID).Tags)}, []any{false, 0, 0})

				// The usual next step is a Service of the same name that reuses it.
				c.good(c.serve("web", c.podsOn("node-1"), rig.ENI, reuse(id)), ready)
				c.expectMembers(c.behind(s), "10.1.0.2:8080=100")
				c.equal("groups", len(rig.Groups(c.Cloud.Snapshot())), 1)
			})
		})
	}
}

func TestPreservedBalancerIsFoundAgain(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil, rig.Annotate(preserve, "true"))
		id := c.id(s)
		listener := c.listener(id, 80).ID
		plain := c.Update(s, typed(v1.ServiceTypeClusterIP, nil))
		c.equal("labels, finalizers and conditions", len(plain.Labels)+len(plain.Finalizers)+len(plain.Status.Conditions), 0)
		c.Update(s, typed(v1.ServiceTypeLoadBalancer, s.Spec.LoadBalancerClass), rig.Unannotate(preserve))
		c.equal("instance and tag", []string{c.id(s), c.balancer(id).Tags[ownerTag]}, []string{id, takeover.DefaultName(string(s.UID))})
		c.equal("listener", c.listener(id, 80).ID, listener)
		c.expectMembers(c.behind(s), "node-1=100")
		c.remove(s)
		c.expectNoLeftovers()
	})
}

func TestPreservedOnAReusedInstance(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		s := c.serve("web", nil, join, rig.Annotate(preserve, "true", override, "true"), rig.Ports(rig.TCP(80), rig.TCP(81)))
		id := c.id(s)
		c.remove(s)
		c.equal("ports", c.ports(id), []int{80, 81})
		c.expectMembers(c.group(group))
		c.expectMembers(c.group(c.listener(id, 81).GroupID))
	})
}

func TestWhatIsGoneCountsAsDeleted(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		shared := c.makeGroup(id, "shared")
		own, reused := c.serve("own", nil), c.serve("reused", nil, reuse(c.makeInstance()))
		sharing := c.serve("sharing", nil, rig.Annotate("id", id, "vgroup-port", shared+":80"))
		c.console(pick(c, "DeleteVServerGroup", "DeleteServerGroup"), pick(c, "VServerGroupId", "ServerGroupId"), shared)
		c.destroy(c.id(own))
		c.destroy(c.id(reused))
		c.OutlastLag()
		c.expectNoWrite(c.Start)
		c.bad(own, ready, "BalancerLost")
		c.bad(reused, ready, "BalancerLost")
		c.remove(own, reused, sharing)
		c.expectNoLeftovers()
	})
}

func TestFinalizerStaysUntilAllIsGone(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil, reuse(c.makeInstance(pick(c, "AddressIPVersion", "AddressIpVersion"), pick(c, "ipv6", "DualStack"))))
		c.CatchUp()
		fault := c.Cloud.Inject(pick(c, sim.Fault{Match: sim.Match{Action: "DescribeVServerGroupAttribute"}, Code: "Forbidden.RAM"},
			sim.Fault{Match: sim.Match{Action: "DeleteServerGroup"}, FailJob: true}))
		c.Update(s, rig.Annotate("scheduler", "nonsense"))
		c.equal("the Service is held", c.Delete(s) != nil, true)
		c.bad(s, ready, "")
		fault.Remove()
		c.Converge()
		c.equal("the Service is gone", c.Get(s) == nil, true)
		c.expectNoLeftovers()
	})
}

func TestTwoClustersWithOneName(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		here := c.serve("web", nil)
		before, other := c.Cloud.Snapshot(), c.neighbour()
		there := other.serve("web", nil)
		c.equal("they share an instance", c.id(here) == other.id(there), false)
		other.Update(there, rig.Ports(rig.TCP(81)))
		other.remove(there)
		c.equal("the cloud", c.Cloud.Snapshot(), before)
	})
}

func TestTwoInstancesWithOneTagStopALookup(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official()
		twin := c.makeInstance("Tag.1.Key", ownerTag, "Tag.1.Value", takeover.DefaultName(string(s.UID)))
		c.Update(s, replaced)
		c.expectNoWrite(c.Start)
		c.bad(s, ready, "", twin)
	})
}

func TestChangeOfKindLeavesNoOrphan(t *testing.T) {
	const kindKey = "alicloud-ccm.io/kind"
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		c.configure(func(s *config.Settings) { s.Features.LoadBalancerTypeAnnotation = true })
		asked := pick(c, "clb", "nlb")
		for _, row := range []struct{ create, edit rig.Edit }{
			{rig.Annotate(kindKey, asked), rig.Annotate(kindKey, pick(c, "nlb", "clb"))},
			{rig.Annotate(kindKey, asked), rig.Annotate("service.beta.kubernetes.io/class", "other")},
			{rig.Annotate("type", pick(c, "", "nlb")), pick(c, rig.Annotate("type", "nlb"), rig.Unannotate("type"))},
		} {
			s := c.serve("web", nil, typed(v1.ServiceTypeLoadBalancer, nil), row.create)
			id := c.id(s)
			c.expectNoWrite(func() { c.Update(s, row.edit); c.Start() })
			c.equal("instance", c.id(s), id)
			c.expectMembers(c.behind(s), "node-1=100")
			if c.kind == clb || c.Get(s).Annotations[kindKey] != "" {
				c.bad(s, ready, "ImmutableSetting", "ClusterIP")
			}
			c.remove(s)
			c.expectNoLeftovers()
		}
	})
}
