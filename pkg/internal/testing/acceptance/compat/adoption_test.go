package compat

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

func TestOldReadingsStayUntilEdited(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r, rig.Annotate("proxy-protocol", "true", rig.BackendType, "ENI", "remove-unscheduled-backend", "On"))
		r.UpdateNode("node-2", func(n *v1.Node) { n.Spec.Unschedulable = true })
		r.ExpectNoWrite(r.Start)
		r.ExpectTrue(s, rig.Ready, rig.BackendsSynced, rig.InSync)
		r.ExpectFalse(s, rig.FullyManaged, "Adopted", "proxy-protocol", "backend-type", "remove-unscheduled-backend", rig.Adoption)
		r.Equal("the hash matches", rig.HashMatches(r.Get(s)), true)

		r.Update(s, rig.Annotate("healthy-threshold", "5"))
		r.ExpectNoWrite(r.Start)
		r.Equal("proxied after another edit", proxied(r, s), false)
		r.ExpectMembers(r.GroupOf(s), "node-1=100", "node-2=100")

		r.Update(s, rig.Annotate("proxy-protocol", "on"))
		r.Update(s, rig.Annotate("proxy-protocol", "true"))
		r.CatchUp()
		r.Equal("proxied after its own edit", proxied(r, s), true)

		r.NeverDark(r.BalancerID(s), 80)
		r.Update(s, rig.Annotate(rig.Adoption, "complete"))
		r.CatchUp()
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		r.Equal("the condition is gone", r.Condition(s, rig.FullyManaged) == nil, true)
	})
}

func TestIgnoredFieldsWaitForTheOperator(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r, rig.Local, func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP })
		r.ExpectNoWrite(r.Start)
		r.ExpectFalse(s, rig.FullyManaged, "Adopted", "spec.sessionAffinity", "spec.healthCheckNodePort")

		r.Options.Configure = func(o *rig.ProviderOptions) { o.Defaults = rig.ClusterDefault("adoption", "complete") }
		r.Stop()
		r.Update(s, rig.Annotate(rig.Adoption, "conservative"))
		r.ExpectNoWrite(r.Start)
		r.Update(s, rig.Unannotate(rig.Adoption))
		settings := rig.Pick(r.Kind, r.BalancerOf(s).Listener(80).Attributes, r.GroupOf(s).Attributes)
		r.Equal("the checked port", settings["HealthCheckConnectPort"], fmt.Sprint(s.Spec.HealthCheckNodePort))
		r.Equal("the affinity", strings.ToLower(settings[r.Pick("PersistenceTimeout", "Scheduler")]), r.Pick("3600", "sch"))
	})
}

func TestAdoptedDriftIsOnlyReportedUntilAnEdit(t *testing.T) {
	for name, edit := range map[string]rig.Edit{
		"setting": rig.Annotate("unhealthy-threshold", "4"),
		"label":   func(s *v1.Service) { delete(s.Labels, rig.HashLabel) },
		"opt-in":  rig.Annotate(rig.Adoption, "complete"),
	} {
		t.Run(name, func(t *testing.T) {
			rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
				s := official(r, rig.Annotate("name", "wanted"))
				r.Untag(r.BalancerID(s), rig.ClusterTag)
				r.ExpectNoWrite(func() { r.Start(); r.Audit(); r.Start() })
				r.ExpectFalse(s, rig.InSync, "DriftDetected", "wanted")
				r.AddNode("node-3")
				r.ExpectMembers(r.GroupOf(s), "node-1=100", "node-2=100", "node-3=100")

				r.Update(s, edit)
				r.ExpectTrue(s, rig.InSync)
				r.Equal("renamed", r.Cloud.Count(sim.Match{Params: map[string]string{"LoadBalancerName": "wanted"}}), 1)
				r.Equal("the cluster tag", r.BalancerOf(s).Tags[rig.ClusterTag], rig.ClusterID)
			})
		})
	}
}

func TestEditDuringTheSwapIsApplied(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r, rig.Annotate("proxy-protocol", "true"))
		r.Update(s, rig.TCPPorts(80, 81))
		r.NeverDark(r.BalancerID(s), 80)
		r.Start()
		r.Equal("ports", r.BalancerOf(s).Ports(), []int{80, 81})
		r.Equal("proxied", proxied(r, s), false)
		r.Equal("the hash matches", rig.HashMatches(r.Get(s)), true)
	})
}

func TestLegacyInstanceIsFoundByName(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r)
		id, before := r.BalancerID(s), s.Status.LoadBalancer.Ingress[0]
		r.Untag(id, rig.OwnerTag, rig.ClusterTag)
		r.Update(s, replaced)
		stop := r.NeverDark(id, 80)
		r.Equal("writes", r.WritesDuring(r.Start), []string{"TagResources"})
		s = r.Get(s)
		now := s.Status.LoadBalancer.Ingress[0]
		r.Equal("instance, address, tag and finalizers",
			[]any{r.BalancerID(s), now.IP + now.Hostname, r.Balancer(id).Tags[rig.OwnerTag], len(s.Finalizers)},
			[]any{id, before.IP + before.Hostname, takeover.DefaultName(string(s.UID)), 1})
		stop()
		r.DeleteAndWait(s)
		r.Equal("what is left", r.Cloud.Snapshot(), sim.Snapshot{})
	})
}

func TestLegacyListenerLeavesTheDefaultGroupWithoutAGap(t *testing.T) {
	t.Parallel()
	for _, description := range []string{"", "-", "k8s/80/web/default/" + rig.ClusterID, "k8s/80/web/default/clusterid"} {
		t.Run(description, func(t *testing.T) {
			rig.Run(t, rig.CLB, rig.Options{Nodes: 2, NoController: true}, func(r *rig.Rig) {
				s := r.CreateWithPods("web", nil)
				id := r.MakeBalancer("LoadBalancerName", takeover.DefaultName(string(s.UID)))
				r.Do("AddBackendServers", "LoadBalancerId", id, "BackendServers",
					fmt.Sprintf(`[{"ServerId":%q,"Weight":"100"}]`, r.InstanceID("node-1")))
				r.MakeListener(id, 80, "", description)
				r.Update(markOfficial(r, s, id), replaced)
				r.NeverDark(id, 80)
				for _, action := range r.WritesDuring(r.Start) {
					if action != "TagResources" && action != "CreateVServerGroup" && action != "SetLoadBalancerTCPListenerAttribute" {
						r.T.Errorf("the move called %s", action)
					}
				}
				r.ExpectTrue(s, rig.Ready)
				r.ExpectMembers(r.GroupOf(s), "node-1=100", "node-2=100")
				r.Equal("description", r.Balancer(id).Listener(80).Description, officialName(r, "web", 80))
				r.Equal("default backends", len(r.CLB(s).DefaultBackends), 1)
			})
		})
	}
}

func TestOnlyUndescribedMembersAreAdopted(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r)
		group, port := r.GroupOf(s).ID, s.Spec.Ports[0].NodePort
		for node, description := range map[string]string{"node-3": "", "node-4": "by-hand"} {
			r.AddNode(node)
			writeNode(r, r.AddAction(), group, node, port, 9, description)
		}
		writeNode(r, r.AddAction(), group, "node-1", 22, 7, "")
		r.Start()
		r.ExpectMembers(r.GroupOf(s), "node-1=100", "node-1=7", "node-2=100", "node-3=100", "node-4=9")
		r.CatchUp()
		r.ExpectNoWrite(r.Start)
		r.Update(s, rig.Local)
		r.ExpectMembers(r.GroupOf(s), "node-1=1", "node-1=7", "node-2=1", "node-4=9")
	})
}

func TestRecordLostByReplace(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		ours := r.CreateWithPods("ours", nil, rig.Annotate("proxy-protocol", "true"))
		adopted := official(r, rig.Annotate(rig.BackendType, "ENI"))
		r.Start()
		r.Update(adopted, rig.Annotate("proxy-protocol", "true"))
		for _, s := range []*v1.Service{ours, adopted} {
			id := r.BalancerID(s)
			r.ExpectNoWrite(func() { s = r.Update(s, replaced) })
			r.Equal(s.Name+": instance, finalizers, hash and PROXY protocol",
				[]any{r.BalancerID(s), len(s.Finalizers), rig.HashMatches(s), proxied(r, s)}, []any{id, 1, true, true})
		}
		r.ExpectFalse(adopted, rig.FullyManaged, "Adopted", "backend-type")
		r.Equal("nothing is held for a Service of ours", r.Condition(ours, rig.FullyManaged) == nil, true)
	})
}

func TestHoldsSurviveAFailedFirstSync(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r, rig.Annotate("proxy-protocol", "true", "adress-type", "intranet"))
		fault := r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM"})
		r.ExpectNoWrite(func() {
			r.Start()
			r.ExpectFalse(s, rig.Ready, "PermissionDenied")
			fault.Remove()
			r.Converge()
		})
		r.ExpectTrue(s, rig.Ready)
		r.ExpectFalse(s, rig.FullyManaged, "Adopted", "proxy-protocol", "only reports")
	})
}

func TestRollbackAndSecondTakeover(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil)
		// The official controller knows nothing of the record, and leaves it when the Service gets another instance.
		r.Stop()
		id := r.MakeBalancer()
		port := s.Spec.Ports[0].NodePort
		group := r.MakeGroup(id, officialName(r, "web", port),
			"Tag.1.Key", rig.OwnerTag, "Tag.1.Value", takeover.DefaultName(string(s.UID)))
		writeNode(r, r.AddAction(), group, "node-1", port, 100, officialName(r, "web", port))
		r.MakeListener(id, 80, group, officialName(r, "web", 80))
		markOfficial(r, r.Update(s, rig.Annotate("id", id, rig.Override, "true")), id)
		r.Start()
		r.ExpectTrue(s, rig.Ready)
		r.Equal("instance", r.BalancerID(s), id)
		r.ExpectMembers(r.Group(group), "node-1=100", "node-2=100")
	})
}

func TestCopiedServiceGetsItsOwnBalancer(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		original := r.CreateWithPods("web", nil)
		before := r.Cloud.Snapshot()
		clone := r.CreateWithPods("clone", nil, func(s *v1.Service) {
			s.Labels, s.Annotations, s.Finalizers = original.Labels, original.Annotations, original.Finalizers
		})
		r.ExpectTrue(clone, rig.Ready)
		r.Equal("they share an instance", r.BalancerID(clone) == r.BalancerID(original), false)
		r.DeleteAndWait(clone)
		r.Equal("the cloud", r.Cloud.Snapshot(), before)
	})
}

func TestForgedRecordHarmsNothing(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		victim, handMade := r.CreateWithPods("victim", nil), r.MakeBalancer("Tag.1.Key", "team", "Tag.1.Value", "a")
		ssh := makeSSH(r, handMade)
		before := r.Cloud.Snapshot()
		configure(r, func(s *rig.Settings) { s.ReuseNamespaces = []string{} })
		for i, claim := range []string{
			`"instance":"` + r.BalancerID(victim) + `"`, `"instance":"` + r.BalancerID(victim) + `","reused":true`,
			`"instance":"` + handMade + `"`, `"instance":"` + handMade + `","reused":true`, `"hash":""`,
		} {
			for _, deletedAtOnce := range []bool{false, true} {
				s := r.CreateWithPods(fmt.Sprintf("tenant-%d-%v", i, deletedAtOnce), nil)
				if deletedAtOnce {
					r.Stop()
				}
				forged := fmt.Sprintf(`{"v":1,"uid":%q,%s,"sharedGroups":[%q,%q],"tags":["team",%q,%q],"settings":["name","scheduler"]}`,
					s.UID, claim, ssh, r.GroupOf(victim).ID, rig.OwnerTag, rig.ClusterTag)
				r.Update(s, rig.Annotate(rig.RecordAnnotation, forged))
				r.Delete(s)
				if deletedAtOnce {
					r.Start()
				}
				r.Converge()
				r.Equal("the cloud after "+strings.ReplaceAll(claim, `"`, ""), r.Cloud.Snapshot(), before)
				if r.T.Failed() {
					return
				}
			}
		}
	})
}

func TestRecordOfALaterReleaseStopsAllWrites(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil)
		later := fmt.Sprintf(`{"v":2,"uid":%q}`, s.UID)
		r.ExpectNoWrite(func() { s = r.Update(s, rig.Annotate(rig.RecordAnnotation, later), rig.TCPPorts(81)) })
		r.ExpectFalse(s, rig.InSync, "Paused", "later release")
		r.Equal("the record", s.Annotations[rig.RecordAnnotation], later)
	})
}
