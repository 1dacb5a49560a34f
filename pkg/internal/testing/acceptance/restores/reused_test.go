package restores

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func TestARestoredServiceTakesOverWhatItHadOnAReusedInstance(t *testing.T) {
	rig.Each(t, map[string][]rig.Edit{
		"from a backup":  nil,
		"from Git":       {bare},
		"without a port": {bare, rig.TCPPorts(443)},
	}, func(t *testing.T, edits []rig.Edit) {
		for name, ranges := range map[string][]string{"restricted": {"203.0.113.0/24"}, "open": nil} {
			rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
				saved, before := lost(r, guarded(r), rig.Reuse(r.MakeBalancer()), rig.SourceRanges(ranges...))
				stop := r.NeverDark(before.ID, 443)
				web := r.Restore(saved, edits...)
				r.ExpectAllTrue(web)
				r.Equal("what is left of the earlier Service", strangers(r.Cloud.Snapshot(), web), []string{})
				r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), len(web.Spec.Ports))
				r.ExpectNoWrite(r.AuditAndRest)
				stop()
				r.RemoveAll(web)
			})
		}
	})
}

func TestAPersonsListenerGoesOnServingAfterARestore(t *testing.T) {
	for name, listens := range map[string]bool{"with a listener": true, "before there is one": false} {
		rig.Case(t, name, rig.NLB, options(), func(r *rig.Rig) {
			id := r.MakeBalancer()
			web := r.CreateWithPods("web", r.PodsOn("node-1"), rig.ENI, rig.Annotate("id", id))
			r.Rest()
			group := rig.Groups(r.Cloud.Snapshot())[0].ID
			if listens {
				r.MakeListener(id, 80, group, "")
			}
			saved := r.Export(web)
			r.Lose(web)
			web = r.Restore(saved)
			r.SetEndpoints(web, r.Pod("node-2", "10.1.0.99"))
			r.Rest()
			r.ExpectMembers(r.Group(group), "10.1.0.99:8080=100")
			r.Equal("the groups", len(rig.Groups(r.Cloud.Snapshot())), 1)
			r.Equal("what is left of the earlier Service", strangers(r.Cloud.Snapshot(), web), []string{})
		})
	}
}

func TestTheGroupsOfANeighbourAreNotTakenOver(t *testing.T) {
	rig.Run(t, rig.NLB, options(), func(r *rig.Rig) {
		id := r.MakeBalancer()
		web := r.Serve("web", rig.Reuse(id), rig.SourceRanges("203.0.113.0/24"))
		before := r.Cloud.Snapshot()
		copied := r.Restore(r.Export(web, named("copy"), rig.TCPPorts(81)))
		r.ExpectAllTrue(copied)
		r.Remove(copied)
		r.Equal("the cloud", r.Cloud.Snapshot(), before)
	})
}
