package compat

import (
	"slices"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// share makes an instance whose port 80 leads to a group, and returns the edit that joins it.
func share(r *rig.Rig) (group string, join rig.Edit) {
	r.T.Helper()
	id := r.MakeBalancer()
	group = r.MakeGroup(id, "shared")
	r.MakeListener(id, 80, group, "by-hand")
	return group, rig.Annotate("id", id, "vgroup-port", group+":80")
}

// expectWeightCounts compares how many members of a group have each weight.
func expectWeightCounts(r *rig.Rig, group sim.ServerGroup, want map[int]int) {
	r.T.Helper()
	got := map[int]int{}
	for _, backend := range group.Backends {
		got[backend.Weight]++
	}
	r.Equal("members by weight", got, want)
}

func TestWeightsOfAnOwnGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 3}, func(r *rig.Rig) {
		r.AddNode("virtual", rig.Virtual)
		spread := r.CreateWithPods("spread", r.PodsOn("virtual", "virtual"))
		expectWeightCounts(r, r.GroupOf(spread), map[int]int{100: 5})
		r.Update(spread, rig.Annotate("default-weight", "10"))
		expectWeightCounts(r, r.GroupOf(spread), map[int]int{10: 5})
		r.ExpectTrue(spread, rig.SettingsEffective)
		r.ExpectFalse(r.Update(spread, rig.Annotate("scheduler", "rr")), rig.SettingsEffective, "NoEffect", "rr ignores weights")

		r.AddNode("node-4")
		local := r.CreateWithPods("local", r.PodsOn("virtual", "node-1", "node-2", "node-2", "node-3", "node-3", "node-3"), rig.Local)
		r.ExpectMembers(r.GroupOf(local), "node-1=1", "node-2=2", "node-3=3", "10.1.0.3:8080=1")
		for key, value := range map[string]string{"default-weight": "10", "weight": "5", "vgroup-port": r.Pick("rsp-x1:80", "sgp-x1:80")} {
			r.ExpectNoWrite(func() { r.Update(local, rig.Annotate(key, value)) })
			r.ExpectFalse(local, rig.SettingsEffective, "NoEffect", key)
			r.Update(local, rig.Unannotate(key))
		}
	})
}

func TestTwoClustersShareAGroupByWeight(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 3}, func(r *rig.Rig) {
		other := r.Neighbour()
		group, join := share(r)
		before := r.Cloud.Snapshot()
		here := r.CreateWithPods("web", nil, join, rig.Annotate("weight", "80"))
		there := other.CreateWithPods("web", other.PodsOn(slices.Repeat([]string{"other-1"}, 6)...), join,
			rig.ENI, rig.Annotate("weight", "20"))
		expectWeightCounts(r, r.Group(group), map[int]int{26: 3, 3: 6})
		r.Equal("description", r.Group(group).Backends[0].Description, officialName(r, "web", here.Spec.Ports[0].NodePort))
		r.CatchUp()
		r.ExpectNoWrite(func() { r.Start(); other.Start() })
		r.ExpectTrue(here, rig.Ready, rig.BackendsSynced, rig.InSync, rig.SettingsEffective)

		r.Update(here, rig.Annotate("weight", "0", "default-weight", "10"))
		expectWeightCounts(r, r.Group(group), map[int]int{0: 3, 3: 6})
		r.DeleteAndWait(here)
		expectWeightCounts(r, r.Group(group), map[int]int{3: 6})
		other.DeleteAndWait(there)
		r.Equal("the groups", rig.Groups(r.Cloud.Snapshot()), rig.Groups(before))
	})
}

func TestWeightIsSpreadByLocalPods(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 3}, func(r *rig.Rig) {
		group, join := share(r)
		s := r.CreateWithPods("web", r.PodsOn("node-1", "node-2", "node-2", "node-3", "node-3", "node-3"), join, rig.Local,
			rig.Annotate("weight", "50"), rig.TCPPorts(80, 81))
		r.ExpectMembers(r.Group(group), "node-1=8", "node-2=16", "node-3=25")
		unlisted := rig.Find(rig.Groups(r.Cloud.Snapshot()), func(g sim.ServerGroup) bool {
			return g.Name == officialName(r, "web", s.Spec.Ports[1].NodePort)
		})
		r.ExpectMembers(unlisted, "node-1=8", "node-2=16", "node-3=25")
	})
}

func TestWeightsOfMoreThanAHundredPods(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		r.AddNode("virtual", rig.Virtual)
		all := r.PodsOn(slices.Concat([]string{"virtual"}, slices.Repeat([]string{"node-1"}, 120),
			slices.Repeat([]string{"node-2"}, 30))...)
		group, join := share(r)
		direct := r.CreateWithPods("direct", all[1:], join, rig.ENI)
		expectWeightCounts(r, r.Group(group), map[int]int{100: 150})
		r.Update(direct, rig.Annotate("weight", "20"))
		expectWeightCounts(r, r.Group(group), map[int]int{1: 150})
		r.ExpectFalse(direct, rig.BackendsSynced, "WeightNotMet")
		r.DeleteAndWait(direct)

		local := r.CreateWithPods("local", all, join, rig.Local)
		r.ExpectMembers(r.Group(group), "node-1=100", "node-2=25", "10.1.0.1:8080=1")
		r.Update(local, rig.Annotate("weight", "100"))
		r.ExpectMembers(r.Group(group), "node-1=79", "node-2=19", "10.1.0.1:8080=1")
	})
}

func TestHandSetWeightsCanBeKept(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil, rig.Annotate("ignore-weight-update", "ON", "default-weight", "5"))
		port := s.Spec.Ports[0].NodePort
		writeNode(r, r.ReweighAction(), r.GroupOf(s).ID, "node-1", port, 70, officialName(r, "web", port))
		r.AddNode("node-2")
		r.Audit()
		r.ExpectMembers(r.GroupOf(s), "node-1=70", "node-2=5")
		r.Update(s, rig.Unannotate("ignore-weight-update"))
		r.ExpectMembers(r.GroupOf(s), "node-1=5", "node-2=5")
	})
}

func TestBadBackendAnnotationsLetOnlyTheDeadLeave(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		group, join := share(r)
		all := r.PodsOn("node-1", "node-1")
		s := r.CreateWithPods("web", all, join, rig.ENI)
		for _, mistake := range [][2]string{{"weight", "101"}, {"default-weight", "x"}, {"vgroup-port", group},
			{"service.beta.kubernetes.io/backend-type", "pods"}, {"vgroup-port", r.Pick("rsp-gone:80", "sgp-gone:80")}} {
			r.ExpectNoWrite(func() { r.Update(s, rig.Annotate(mistake[0], mistake[1])) })
			r.ExpectFalse(s, rig.Ready, "", mistake[0])
			r.SetEndpoints(s, all[0])
			r.ExpectMembers(r.Group(group), "10.1.0.1:8080=100")
			r.Update(s, rig.Unannotate(mistake[0]), join, rig.ENI)
			r.SetEndpoints(s, all...)
		}
	})
}
