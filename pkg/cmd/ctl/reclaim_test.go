package ctl

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/reclaim"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const reclaimKey = "alicloud-ccm.io/reclaim"

// restore loses Services and brings them back from their exports. The controller then runs.
func (s *session) restore(services []*v1.Service, edits ...rig.Edit) {
	var exports []*v1.Service
	for _, service := range services {
		exports = append(exports, s.Export(service, edits...))
	}
	s.abandon(services...)
	s.Start()
	for _, saved := range exports {
		s.Create(saved)
	}
	s.Converge()
}

func states(o output) (all []string) {
	for _, m := range decode[struct{ Matches []reclaim.Match }](o).Matches {
		all = append(all, m.Namespace+"/"+m.Name+" "+m.LoadBalancerID+" "+string(m.State))
	}
	return all
}

func TestReclaimAnnotatesAfterAConfirmation(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.AwaitReady(s.Create(rig.Service(rig.CLB, "living")))
		s.run(exitClean, "reclaim", "-A").says("No Service waits")
		s.run(exitClean, "reclaim", "-A", "-o", "json").says(`"matches": []`)

		web := s.AwaitReady(s.Create(rig.Service(rig.CLB, "web", restricted)))
		shop := s.AwaitReady(s.Create(rig.Service(rig.NLB, "shop", func(s *v1.Service) { s.Namespace = "other" })))
		webID, shopID, address := s.BalancerID(web), s.BalancerID(shop), s.Published(web)
		s.restore([]*v1.Service{web, shop})
		s.Rest() // The controller writes its verdict on the living Service some seconds after a start.
		writes := s.Writes("services")
		s.run(exitFindings, "reclaim").says("default/web CLB "+webID+" "+address+" reclaimable", "--yes would reclaim 1 balancer.")
		s.run(exitFindings, "plan", "web").says("Restored", reclaimKey+"="+webID)
		s.run(exitFindings, "status", "web").says("Restored", reclaimKey+"="+webID)
		s.interactive, s.stdin = true, "\n"
		s.run(exitFailure, "reclaim", "-A").says("rehearsal", "Reclaim 2 balancers?", "nothing was annotated")
		s.Equal("the writes of Services", s.Writes("services"), writes)

		s.stdin = "y\n"
		s.Equal("the matches", states(s.run(exitClean, "reclaim", "-A", "-o", "json")),
			[]string{"default/web " + webID + " annotated", "other/shop " + shopID + " annotated"})
		s.AwaitReady(web)
		s.AwaitReady(shop)
		s.Equal("the instances and the address", []string{s.BalancerID(web), s.BalancerID(shop), s.Published(web)},
			[]string{webID, shopID, address})
		s.run(exitClean, "reclaim", "-A").says("No Service waits")

		// The next backup has the annotation, which must be renewed.
		s.restore([]*v1.Service{web})
		s.ExpectFalse(web, rig.Ready, "Restored")
		s.interactive = false
		s.run(exitClean, "reclaim", "web", "--yes").says(webID + "@")
		s.Equal("the address", s.Published(s.AwaitReady(web)), address)
	})
}

func TestReclaimDoesNotAnnotateWhatWouldBeRefused(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		web := s.AwaitReady(s.Create(rig.Service(rig.CLB, "web", restricted)))
		moved := s.Export(web, func(s *v1.Service) { s.Namespace = "other" })
		s.restore([]*v1.Service{web}, rig.SourceRanges())
		s.Create(moved)
		s.run(exitFindings, "reclaim", "-A", "--yes").says("refused: "+reclaimKey, "has no source ranges", "refused: nothing on")
		s.Equal("the annotations", s.Get(web).Annotations[reclaimKey]+s.Get(moved).Annotations[reclaimKey], "")
	})
}

func TestWhatAServiceWaitsForIsNoOrphan(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		var services []*v1.Service
		for _, name := range []string{"replaced", "from-git"} {
			services = append(services, s.AwaitReady(s.Create(rig.Service(rig.NLB, name, restricted))))
		}
		// A group that no listener uses is the instance's all the same.
		s.Kind = rig.NLB
		tags := s.BalancerOf(services[0]).Tags
		s.MakeGroup("", "k8s.1.TCP.replaced.default."+rig.ClusterID, "Tag.1.Key", rig.OwnerTag, "Tag.1.Value", tags[rig.OwnerTag],
			"Tag.2.Key", rig.ClusterTag, "Tag.2.Value", rig.ClusterID)
		s.Eventually("the group", s.Cloud.Idle)
		fromGit := rig.Service(rig.NLB, "from-git", rig.Annotate(reclaimKey, s.BalancerID(services[1])+"@0123abcd"))
		s.Stop()
		s.abandon(services[1])
		s.restore(services[:1])
		s.Stop()
		s.Replace(services[0])
		s.Create(fromGit)
		s.Cloud.ResetCalls()
		s.run(exitClean, "orphans", "--delete", "--confirm="+rig.ClusterID).says("No orphans.")
		s.Equal("the cloud writes", s.Cloud.Count(sim.Match{Writes: true}), 0)
	})
}
