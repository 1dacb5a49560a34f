package compat

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

func reuse(id string) rig.Edit { return rig.Annotate("id", id, override, "true") }

func TestHandMadeThingsSurvive(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		id := c.makeInstance("Tag.1.Key", "team", "Tag.1.Value", "a")
		ssh := c.makeSSH(id)
		listener := c.listener(id, 22)
		web, api := c.serve("web", nil, reuse(id), rig.Annotate("additional-resource-tags", "web=1")), c.serve("api", nil, reuse(id), rig.Ports(rig.TCP(81), rig.TCP(82)), rig.Annotate("additional-resource-tags", "api=1"))
		group := c.behind(web).ID
		c.writeNode(c.addAction(), group, "node-1", 2222, 7, "by-hand")
		c.expectNoWrite(c.Start)
		c.Update(api, rig.Ports(rig.TCP(81)), rig.Unannotate("additional-resource-tags"))
		c.CatchUp()
		c.equal("ports", c.ports(id), []int{22, 80, 81})
		tags := map[string]string{"team": "a", "web": "1"}
		if c.kind == clb {
			tags["kubernetes.reused.by.user"] = "true"
		}
		c.equal("tags", c.balancer(id).Tags, tags)

		c.remove(web)
		c.equal("ports", c.ports(id), []int{22, 81})
		c.remove(api)
		c.equal("listeners and tags", []any{c.balancer(id).Listeners, c.balancer(id).Tags}, []any{[]sim.Listener{listener}, tags})
		c.expectMembers(c.group(ssh), "node-1=7")
		c.expectMembers(c.group(group), "node-1=7")
		c.equal("groups", len(rig.Groups(c.Cloud.Snapshot())), 2)
	})
}

func TestWithoutOverrideListenersAreTheUsers(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		s := c.serve("web", nil, rig.Annotate("id", id))
		c.good(s, ready)
		c.equal("ports", c.ports(id), []int{})
		group := rig.Groups(c.Cloud.Snapshot())[0]
		c.expectMembers(group, "node-1=100")
		c.makeListener(id, 8000, group.ID, "by-hand")

		c.Update(s, reuse(id))
		c.Update(s, rig.Unannotate(override))
		c.remove(s)
		c.equal("ports", c.ports(id), []int{80, 8000})
		c.expectMembers(c.group(group.ID))
	})
}

func TestOverrideTakesOnlyHandMadeListeners(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		old := c.makeGroup(id, "old")
		c.writeNode(c.addAction(), old, "node-1", 22, 7, "")
		c.makeListener(id, 80, old, "by-hand")
		c.neverDark(id)
		first := c.serve("web", nil, reuse(id))
		c.expectMembers(c.behind(first), "node-1=100")
		c.expectMembers(c.group(old), "node-1=7")
		taken := c.listener(id, 80)

		for name, rival := range map[string]*cluster{"api": c, "web": c.neighbour()} {
			s := rival.serve(name, nil, reuse(id), rig.Ports(rig.TCP(80), rig.TCP(81)))
			rival.bad(s, ready, "PortConflict", "default/web", rig.ClusterID)
			c.equal("ports", c.ports(id), []int{80, 81})
			rival.remove(s)
			c.equal("listeners", c.balancer(id).Listeners, []sim.Listener{taken})
		}
	})
}

func TestPortPassesToTheServiceThatWaitsForIt(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		first, second := c.serve("first", nil, reuse(id)), c.serve("second", nil, reuse(id))
		c.bad(second, ready, "PortConflict")
		c.remove(first)
		c.Audit()
		c.good(second, ready)
		c.equal("description", c.listener(id, 80).Description, c.name("second", 80))
	})
}

func TestOverrideLeavesAnotherProtocol(t *testing.T) {
	t.Parallel()
	inCluster(t, clb, rig.Options{Nodes: 1}, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		c.makeSSH(id)
		before := c.balancer(id).Listeners
		c.bad(c.serve("web", nil, reuse(id), rig.Ports(rig.TCP(22)), rig.Annotate("protocol-port", "http:22")), ready, "PortConflict")
		c.equal("listeners", c.balancer(id).Listeners, before)
	})
}

func TestReuseIsRefused(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		owner, free := c.serve("owner", nil), c.makeInstance()
		apiServer := c.makeInstance("Tag.1.Key", clusterTag, "Tag.1.Value", "cother")
		named := c.makeGroup(free, c.name("other", 80))
		for text, edit := range map[string]rig.Edit{
			ownerTag: reuse(c.id(owner)), clusterTag: reuse(apiServer), "does not exist": reuse(pick(c, "lb-gone", "nlb-gone")),
			"made for a Service": rig.Annotate("id", free, "vgroup-port", named+":80"),
		} {
			c.expectNoWrite(func() {
				s := c.serve("web", nil, edit)
				c.bad(s, ready, "ReuseRefused", text)
				c.remove(s)
			})
		}
		if c.kind == nlb {
			c.expectNoWrite(func() {
				s := c.serve("typed", nil, rig.Annotate("id", free, "vgroup-port", c.makeGroup(free, "plain")+":80", "server-group-type", "Ip"))
				c.bad(s, ready, "ReuseRefused", "Instance")
			})
		}
	})
}

func TestServiceStaysWithItsInstance(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		first, second := c.makeInstance(), c.makeInstance()
		own, reused := c.serve("own", nil), c.serve("reused", nil, reuse(first), rig.Annotate("hostname", "example.com"))
		c.expectNoWrite(func() {
			c.bad(c.Update(own, reuse(second)), ready, "ImmutableSetting")
			c.bad(c.Update(reused, reuse(second)), ready, "ImmutableSetting", first)
			c.bad(c.Update(reused, rig.Unannotate("id")), ready, "ImmutableSetting", first)
		})
		c.AddNode("node-2")
		c.expectMembers(c.behind(own), "node-1=100", "node-2=100")
		c.expectMembers(c.behind(reused), "node-1=100", "node-2=100")
		c.Update(reused, reuse(first))
		c.remove(own, reused)
		c.expectNoLeftovers()
		c.equal("instances", len(balancersIn(c.Cloud.Snapshot())), 2)
	})
}

func TestReusedInstanceIsCleanedAfterItsIDIsRemoved(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		s := c.serve("web", nil, reuse(id))
		c.remove(c.Update(s, rig.Unannotate("id")))
		c.expectNoLeftovers()
		c.equal("instance and ports", []any{c.balancer(id).ID, c.ports(id)}, []any{id, []int{}})
	})
}

func TestAddressGuardOnTakeover(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official()
		own, other := c.id(s), c.makeInstance()
		c.Update(s, replaced, reuse(other), func(s *v1.Service) { s.Finalizers = c.Get(s).Finalizers })
		c.expectNoWrite(c.Start)
		c.bad(s, ready, "ReuseRefused", "already has the address")
		c.remove(s)
		c.equal("instances", []string{c.balancer(own).ID, c.balancer(other).ID}, []string{"", other})
	})
}

func TestServicesShareAndLeaveAGroup(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		c.writeNode(c.addAction(), group, "node-1", 22, 7, "")
		before := c.group(group)
		blue := c.serve("blue", nil, join, rig.Annotate("weight", "30", "scheduler", "sch"))
		green := c.serve("green", nil, join, rig.Annotate("weight", "70"))
		c.expectMembers(c.group(group), "node-1=30", "node-1=7", "node-1=70")
		c.CatchUp()
		c.expectNoWrite(c.Start)

		c.Stop()
		c.Update(blue, rig.Unannotate("vgroup-port", "weight"))
		c.Start()
		c.expectMembers(c.group(group), "node-1=7", "node-1=70")
		c.remove(blue, green)
		c.equal("the group", c.group(group), before)
		c.expectNoLeftovers()
	})
}

func TestListenerMovesToASharedGroupAndBack(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		id := c.makeInstance()
		s, shared := c.serve("web", nil, reuse(id)), c.makeGroup(id, "shared")
		c.neverDark(id)
		c.Update(s, rig.Annotate("vgroup-port", shared+":80"))
		c.CatchUp()
		c.equal("group, and their number", []any{c.behind(s).ID, len(rig.Groups(c.Cloud.Snapshot()))}, []any{shared, 1})
		c.Update(s, rig.Unannotate("vgroup-port"))
		c.expectMembers(c.behind(s), "node-1=100")
		c.expectMembers(c.group(shared))
	})
}

func TestReusedInstanceInAnotherVPC(t *testing.T) {
	t.Parallel()
	inCluster(t, nlb, rig.Options{Nodes: 1}, func(_ *testing.T, c *cluster) {
		vpc := c.Cloud.AddVPC(sim.VPC{})
		h, i := c.Cloud.AddVSwitch(sim.VSwitch{VPCID: vpc.ID, CIDR: "192.168.0.0/24"}), c.Cloud.AddVSwitch(sim.VSwitch{VPCID: vpc.ID, Zone: sim.ZoneI, CIDR: "192.168.1.0/24"})
		id := c.makeInstance("VpcId", vpc.ID, "ZoneMappings.1.VSwitchId", h.ID, "ZoneMappings.2.VSwitchId", i.ID)
		s := c.serve("web", c.podsOn("node-1"), reuse(id), rig.ENI, rig.Annotate("server-group-type", "Ip"))
		c.equal("the group's VPC", c.behind(s).VPCID, vpc.ID)
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100")
	})
}

func TestOperatorLimitsReuse(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		c.configure(func(s *config.Settings) { s.ReuseNamespaces = []string{"edge"} })
		_, join := c.share()
		eip := c.Cloud.AddEIP(sim.EIP{})
		claims := []rig.Edit{join, reuse(c.makeInstance()), func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address }}
		if c.kind == nlb {
			claims = append(claims, rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+"::"+eip.ID+","+sim.ZoneI+":"+sim.VSwitchI))
		}
		for _, claim := range claims {
			c.expectNoWrite(func() {
				s := c.serve("web", nil, claim)
				c.bad(s, ready, "ForbiddenByOperator", "reuseNamespaces")
				c.remove(s)
			})
		}
		c.good(c.serve("web", nil), ready)
		c.good(c.serve("web", nil, join, func(s *v1.Service) { s.Namespace = "edge" }), ready)
	})
}

func TestOperatorForbidsPublicBalancers(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		earlier := c.serve("earlier", nil)
		c.configure(func(s *config.Settings) { s.DisablePublicSLB = true })
		c.expectNoWrite(func() { c.bad(c.serve("public", nil), ready, "ForbiddenByOperator", "disablePublicSLB") })
		private := c.serve("private", nil, rig.Annotate("address-type", "intranet"))
		c.good(private, ready)
		c.expectNoWrite(func() { c.bad(c.Update(private, rig.Annotate("address-type", "internet")), ready, "") })

		inner := c.makeInstance(pick(c, []string{"AddressType", "intranet", "VSwitchId", sim.VSwitchH}, []string{"AddressType", "Intranet"})...)
		reused := c.serve("reused", nil, reuse(inner))
		c.good(reused, ready)
		c.good(c.Update(earlier, rig.Ports(rig.TCP(81))), ready)
		c.remove(earlier, private, reused)
		c.expectNoLeftovers()
	})
}

// An instance counts as a Service's own, and goes with it, if it has that Service's default name or owner tag.
func TestReuseCannotBeTurnedIntoOwnership(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		for _, key := range []string{"name", "additional-resource-tags"} {
			id := c.makeInstance()
			s := c.serve("web", nil, reuse(id))
			value := takeover.DefaultName(string(s.UID))
			if key != "name" {
				value = ownerTag + "=" + value
			}
			c.Update(s, rig.Annotate(key, value))
			c.remove(c.Update(s, rig.Unannotate("id", override, key, record)))
			c.equal("the instance after a claim by "+key, c.balancer(id).ID, id)
		}
	})
}
