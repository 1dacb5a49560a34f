package compat

import (
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// share makes an instance whose port 80 leads to a group, and returns the edit that joins it.
func (c *cluster) share() (group string, join rig.Edit) {
	c.t.Helper()
	id := c.makeInstance()
	group = c.makeGroup(id, "shared")
	c.makeListener(id, 80, group, "by-hand")
	return group, rig.Annotate("id", id, "vgroup-port", group+":80")
}

// expectWeights compares how many members of a group have each weight.
func (c *cluster) expectWeights(group sim.ServerGroup, want map[int]int) {
	c.t.Helper()
	got := map[int]int{}
	for _, backend := range group.Backends {
		got[backend.Weight]++
	}
	c.equal("members by weight", got, want)
}

func TestWeightsOfAnOwnGroup(t *testing.T) {
	bothKinds(t, 3, func(_ *testing.T, c *cluster) {
		c.AddNode("virtual", rig.Virtual)
		spread := c.serve("spread", c.podsOn("virtual", "virtual"))
		c.expectWeights(c.behind(spread), map[int]int{100: 5})
		c.Update(spread, rig.Annotate("default-weight", "10"))
		c.expectWeights(c.behind(spread), map[int]int{10: 5})
		c.good(spread, effective)
		c.bad(c.Update(spread, rig.Annotate("scheduler", "rr")), effective, "NoEffect", "rr ignores weights")

		c.AddNode("node-4")
		local := c.serve("local", c.podsOn("virtual", "node-1", "node-2", "node-2", "node-3", "node-3", "node-3"), rig.Local)
		c.expectMembers(c.behind(local), "node-1=1", "node-2=2", "node-3=3", "10.1.0.3:8080=1")
		for key, value := range map[string]string{"default-weight": "10", "weight": "5", "vgroup-port": pick(c, "rsp-x1:80", "sgp-x1:80")} {
			c.expectNoWrite(func() { c.Update(local, rig.Annotate(key, value)) })
			c.bad(local, effective, "NoEffect", key)
			c.Update(local, rig.Unannotate(key))
		}
	})
}

func TestTwoClustersShareAGroupByWeight(t *testing.T) {
	bothKinds(t, 3, func(_ *testing.T, c *cluster) {
		other := c.neighbour()
		group, join := c.share()
		before := c.Cloud.Snapshot()
		here := c.serve("web", nil, join, rig.Annotate("weight", "80"))
		there := other.serve("web", other.podsOn(slices.Repeat([]string{"other-1"}, 6)...), join, rig.ENI, rig.Annotate("weight", "20"))
		c.expectWeights(c.group(group), map[int]int{26: 3, 3: 6})
		c.equal("description", c.group(group).Backends[0].Description, c.name("web", here.Spec.Ports[0].NodePort))
		c.CatchUp()
		c.expectNoWrite(func() { c.Start(); other.Start() })
		c.good(here, ready, synced, inSync, effective)

		c.Update(here, rig.Annotate("weight", "0", "default-weight", "10"))
		c.expectWeights(c.group(group), map[int]int{0: 3, 3: 6})
		c.remove(here)
		c.expectWeights(c.group(group), map[int]int{3: 6})
		other.remove(there)
		c.equal("the groups", rig.Groups(c.Cloud.Snapshot()), rig.Groups(before))
	})
}

func TestWeightIsSpreadByLocalPods(t *testing.T) {
	bothKinds(t, 3, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		s := c.serve("web", c.podsOn("node-1", "node-2", "node-2", "node-3", "node-3", "node-3"), join, rig.Local,
			rig.Annotate("weight", "50"), rig.Ports(rig.TCP(80), rig.TCP(81)))
		c.expectMembers(c.group(group), "node-1=8", "node-2=16", "node-3=25")
		unlisted := rig.Find(rig.Groups(c.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.Name == c.name("web", s.Spec.Ports[1].NodePort) })
		c.expectMembers(unlisted, "node-1=8", "node-2=16", "node-3=25")
	})
}

func TestWeightsOfMoreThanAHundredPods(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		c.AddNode("virtual", rig.Virtual)
		all := c.podsOn(slices.Concat([]string{"virtual"}, slices.Repeat([]string{"node-1"}, 120), slices.Repeat([]string{"node-2"}, 30))...)
		group, join := c.share()
		direct := c.serve("direct", all[1:], join, rig.ENI)
		c.expectWeights(c.group(group), map[int]int{100: 150})
		c.Update(direct, rig.Annotate("weight", "20"))
		c.expectWeights(c.group(group), map[int]int{1: 150})
		c.bad(direct, synced, "WeightNotMet")
		c.remove(direct)

		local := c.serve("local", all, join, rig.Local)
		c.expectMembers(c.group(group), "node-1=100", "node-2=25", "10.1.0.1:8080=1")
		c.Update(local, rig.Annotate("weight", "100"))
		c.expectMembers(c.group(group), "node-1=79", "node-2=19", "10.1.0.1:8080=1")
	})
}

func TestHandSetWeightsCanBeKept(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil, rig.Annotate("ignore-weight-update", "ON", "default-weight", "5"))
		port := s.Spec.Ports[0].NodePort
		c.writeNode(pick(c, "SetVServerGroupAttribute", "UpdateServerGroupServersAttribute"), c.behind(s).ID, "node-1", port, 70, c.name("web", port))
		c.AddNode("node-2")
		c.Audit()
		c.expectMembers(c.behind(s), "node-1=70", "node-2=5")
		c.Update(s, rig.Unannotate("ignore-weight-update"))
		c.expectMembers(c.behind(s), "node-1=5", "node-2=5")
	})
}

func TestBadBackendAnnotationsLetOnlyTheDeadLeave(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		group, join := c.share()
		all := c.podsOn("node-1", "node-1")
		s := c.serve("web", all, join, rig.ENI)
		for _, mistake := range [][2]string{{"weight", "101"}, {"default-weight", "x"}, {"vgroup-port", group}, {"service.beta.kubernetes.io/backend-type", "pods"}, {"vgroup-port", pick(c, "rsp-gone:80", "sgp-gone:80")}} {
			c.expectNoWrite(func() { c.Update(s, rig.Annotate(mistake[0], mistake[1])) })
			c.bad(s, ready, "", mistake[0])
			c.SetEndpoints(s, all[0])
			c.expectMembers(c.group(group), "10.1.0.1:8080=100")
			c.Update(s, rig.Unannotate(mistake[0]), join, rig.ENI)
			c.SetEndpoints(s, all...)
		}
	})
}
