package ctl

import (
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/orphans"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const marker = "alicloud-ccm.io/cluster=" + rig.ClusterID

func restricted(s *v1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"203.0.113.0/24"} }

// abandon removes Services behind the controller's back.
func (s *session) abandon(services ...*v1.Service) {
	s.CatchUp()
	s.Stop()
	for _, service := range services {
		s.Update(service, func(service *v1.Service) { service.Finalizers = nil })
		s.Delete(service)
	}
}

func orphanTypes(o output) (types []string) {
	for _, orphan := range decode[struct{ Orphans []orphans.Orphan }](o).Orphans {
		types = append(types, orphan.Type+" "+orphan.Service)
	}
	slices.Sort(types)
	return types
}

func (s *session) expectNoWrites() {
	s.t.Helper()
	if writes := s.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		s.t.Fatalf("the cloud was written to: %v", writes)
	}
}

func TestOrphansAreOnlyWhatIsProvablyLeft(t *testing.T) {
	t.Parallel()
	withNodes(t, 2, func(t *testing.T, s *session) {
		s.run(exitClean, "orphans").says("No orphans.")

		// None of these may appear.
		for _, tags := range [][]string{
			{"Tag.1.Key", model.ClusterTag, "Tag.1.Value", rig.ClusterID},
			{"Tag.1.Key", model.ClusterTag, "Tag.1.Value", rig.ClusterID, "Tag.2.Key", model.OwnerTag, "Tag.2.Value", "apiserver"},
			{"Tag.1.Key", model.ClusterTag, "Tag.1.Value", "other", "Tag.2.Key", model.OwnerTag, "Tag.2.Value", "a0123456789abcdef0123456789abcde"},
			{"Tag.1.Key", model.OwnerTag, "Tag.1.Value", "a0123456789abcdef0123456789abcde"},
		} {
			s.Console(sim.ProductSLB, "CreateLoadBalancer", append(tags, "InstanceChargeType", "PayByCLCU")...)
		}
		s.Create(rig.Service(alibaba.CLB, "live", restricted, func(s *v1.Service) { s.Namespace = "elsewhere" }))
		for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
			s.Delete(s.Create(rig.Service(kind, "preserved", restricted, rig.Annotate("preserve-lb-on-delete", "true"))))
		}
		own := s.Console(sim.ProductNLB, "CreateLoadBalancer", "VpcId", sim.VPCID, "AddressType", "Intranet", "ZoneMappings.1.ZoneId", sim.ZoneH,
			"ZoneMappings.1.VSwitchId", sim.VSwitchH, "ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI).Text("LoadbalancerId")
		s.Eventually("the instance", s.Cloud.Idle)
		reusing := s.Create(rig.Service(alibaba.NLB, "reusing", rig.Annotate("id", own, "force-override-listeners", "true")))
		s.Expect(reusing, "LoadBalancerReady", metav1.ConditionTrue, "")
		restored := s.Create(rig.Service(alibaba.CLB, "restored"))
		preserve := rig.Annotate("preserve-lb-on-delete", "true")
		keptCLB := s.Create(rig.Service(alibaba.CLB, "kept-classic", restricted, preserve))
		keptNLB := s.Update(s.Create(rig.Service(alibaba.NLB, "kept-network", restricted)), preserve)
		stranger := s.Cloud.AddInstance(sim.Instance{})
		s.Cloud.AddRoute(sim.Route{Destination: "172.16.1.0/24", NextHopID: s.InstanceID("node-1"), Description: marker})
		s.Cloud.AddRoute(sim.Route{Destination: "172.16.2.0/24", NextHopID: stranger.ID})
		s.Cloud.AddRoute(sim.Route{Destination: "172.16.3.0/24", NextHopID: stranger.ID, Description: marker + "0"})
		before := s.Cloud.Snapshot()

		s.Cloud.AddRoute(sim.Route{Destination: "172.16.4.0/24", NextHopID: stranger.ID, Description: marker})
		regretted := s.Update(s.Create(rig.Service(alibaba.CLB, "classic", restricted, preserve)), rig.Unannotate("preserve-lb-on-delete"))
		s.abandon(reusing, restored, keptCLB, keptNLB, regretted, s.Create(rig.Service(alibaba.NLB, "network", restricted)))
		restored.UID, restored.ResourceVersion = "", ""
		s.Create(restored)

		s.Cloud.ResetCalls()
		want := []string{"CLB access control list default/classic", "CLB instance default/classic", "NLB instance default/network",
			"NLB security group default/network", "NLB server group default/network", "route "}
		if diff := cmp.Diff(want, orphanTypes(s.run(exitFindings, "orphans", "-o", "json"))); diff != "" {
			t.Fatalf("orphans (-want +got):\n%s", diff)
		}
		for _, s.stdin = range []string{"", "yes\n"} {
			s.run(exitFailure, "orphans", "--delete").says("This deletes 6 resources", "nothing was deleted")
		}
		s.run(exitFailure, "orphans", "--delete", "--confirm=other")
		s.run(exitFailure, "orphans", "--delete", "--confirm="+rig.ClusterID, "-n", "default")
		s.run(exitFailure, "orphans", "--delete", "--confirm=other", "--cloud-config", s.file("config", "Global: {clusterID: other}")).says("for another cluster")
		s.expectNoWrites()

		s.stdin = rig.ClusterID + "\r\n"
		s.run(exitClean, "orphans", "--delete").says("default/classic deleted")
		s.Eventually("the deletions", s.Cloud.Idle)
		if diff := cmp.Diff(before, s.Cloud.Snapshot()); diff != "" {
			t.Errorf("the cloud differs from before the orphans were made (-before +now):\n%s", diff)
		}
	})
}

func TestOrphansInDoubtAreKept(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		extended := s.Create(rig.Service(alibaba.CLB, "extended"))
		s.Console(sim.ProductSLB, "CreateLoadBalancerTCPListener", "LoadBalancerId", s.CLB(extended).ID, "ListenerPort", "22", "BackendServerPort", "22", "Bandwidth", "-1")
		s.abandon(extended)
		twin := s.Beside(rig.Options{Nodes: 1})
		twin.Create(rig.Service(alibaba.NLB, "twin"))
		direct := rig.Service(alibaba.CLB, "direct", rig.ENI)
		twin.SetEndpoints(direct, twin.Pod("node-1", "10.1.0.1"))
		twin.Create(direct)
		s.Cloud.AddRoute(sim.Route{Destination: "172.17.0.0/24", NextHopID: twin.InstanceID("node-1"), Description: marker})

		s.Cloud.ResetCalls()
		s.run(exitFindings, "orphans", "--delete", "--confirm="+rig.ClusterID, "--cluster-cidr=172.16.0.0/16").says(
			"default/extended kept: someone else added the listener 22/TCP", "default/twin kept: it serves", "default/direct kept: it serves 10.1.0.1",
			"kept: it is outside --cluster-cidr")
		s.Cloud.Deny("slb:DescribeAccessControlLists")
		s.run(exitFailure, "orphans").says("DescribeAccessControlLists")
		s.configure("Global: {}")
		s.run(exitFailure, "orphans", "--delete", "--confirm=clusterid").says("the cluster id is the default")
		s.expectNoWrites()
	})
}

func TestOrphansAreCheckedAgainAfterTheConfirmation(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		claimed := s.Create(rig.Service(alibaba.CLB, "claimed"))
		id := s.CLB(claimed).ID
		s.abandon(claimed)
		// The last cloud read of the second search: only a cluster that is read after it shows the new Service.
		claim := sync.OnceFunc(func() {
			if _, err := s.Client.CoreV1().Services("default").Create(t.Context(), rig.Service(alibaba.CLB, "heir", rig.Annotate("id", id)), metav1.CreateOptions{}); err != nil {
				t.Error(err)
			}
		})
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "DescribeRouteEntryList"}, Before: func(sim.Call) {
			if searches := s.Calls("DescribeRouteTableList"); searches == 2 {
				claim()
			}
		}})
		s.Cloud.ResetCalls()
		s.run(exitFailure, "orphans", "--delete", "--confirm="+rig.ClusterID).says("not deleted: it has changed")
		s.expectNoWrites()
	})
}

func TestOrphansAreNotHiddenByOtherToolsAnnotations(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		copied, noted := s.Create(rig.Service(alibaba.CLB, "copied")), s.Create(rig.Service(alibaba.CLB, "noted"))
		copiedID, notedID := s.CLB(copied).ID, s.CLB(noted).ID
		s.abandon(copied, noted)
		s.Create(rig.Service(alibaba.CLB, "heir", func(heir *v1.Service) {
			heir.Annotations = map[string]string{
				v1.LastAppliedConfigAnnotation: `{"metadata":{"labels":{"service.k8s.alibaba/loadbalancer-id":"` + copiedID + `"}}}`,
				"example.com/note":             "moved from " + notedID,
			}
		}))
		s.run(exitFindings, "orphans").says("default/copied orphaned", "default/noted kept: it appears in the annotation example.com/note of default/heir")

		s.run(exitFindings, "orphans", "--delete", "--confirm="+rig.ClusterID)
		if left := s.Cloud.CLBs(); len(left) != 1 || left[0].ID != notedID {
			t.Errorf("want only %s left, got %+v", notedID, left)
		}
	})
}

func TestACompanionDeletesOnlyOrphansOfItsOwnClasses(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.abandon(s.Create(rig.Service(alibaba.CLB, "theirs")), s.Create(rig.Service(alibaba.NLB, "theirs-too", restricted)))
		s.Cloud.AddRoute(sim.Route{Destination: "172.16.4.0/24", NextHopID: s.Cloud.AddInstance(sim.Instance{}).ID, Description: marker})
		s.Start()
		s.Create(rig.Service(alibaba.CLB, "live", rig.OwnClass(alibaba.CLB)))
		before := s.Cloud.Snapshot()
		s.abandon(s.Create(rig.Service(alibaba.CLB, "ours", rig.OwnClass(alibaba.CLB), restricted)),
			s.Create(rig.Service(alibaba.NLB, "ours-too", rig.OwnClass(alibaba.NLB), restricted)))

		s.Cloud.Deny("ecs:DescribeInstances", "vpc:DescribeRoute*")
		config := s.file("config", "Global: {clusterID: "+rig.ClusterID+", vpcid: "+sim.VPCID+"}")
		s.run(exitFindings, "orphans", "--companion", "--cloud-config", config, "--delete", "--confirm="+rig.ClusterID).
			says("default/ours deleted", "default/ours-too deleted", "default/theirs kept: the official controller may have made it")
		s.Eventually("the deletions", s.Cloud.Idle)
		if diff := cmp.Diff(before, s.Cloud.Snapshot()); diff != "" {
			t.Errorf("the cloud differs from before our orphans were made (-before +now):\n%s", diff)
		}
	})
}
