package compat

import (
	"fmt"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

func TestOldReadingsStayUntilEdited(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official(rig.Annotate("proxy-protocol", "true", backendType, "ENI", "remove-unscheduled-backend", "On"))
		c.UpdateNode("node-2", func(n *v1.Node) { n.Spec.Unschedulable = true })
		c.expectNoWrite(c.Start)
		c.good(s, ready, synced, inSync)
		c.bad(s, fullyManaged, "Adopted", "proxy-protocol", "backend-type", "remove-unscheduled-backend", adoption)
		c.equal("the hash matches", applied.HashMatches(c.Get(s)), true)

		c.Update(s, rig.Annotate("healthy-threshold", "5"))
		c.expectNoWrite(c.Start)
		c.equal("proxied after another edit", c.proxied(s), false)
		c.expectMembers(c.behind(s), "node-1=100", "node-2=100")

		c.Update(s, rig.Annotate("proxy-protocol", "on"))
		c.Update(s, rig.Annotate("proxy-protocol", "true"))
		c.CatchUp()
		c.equal("proxied after its own edit", c.proxied(s), true)

		c.neverDark(c.id(s))
		c.Update(s, rig.Annotate(adoption, "complete"))
		c.CatchUp()
		c.expectMembers(c.behind(s), "10.1.0.1:8080=100", "10.1.0.2:8080=100")
		c.equal("the condition is gone", c.condition(s, fullyManaged) == nil, true)
	})
}

func TestIgnoredFieldsWaitForTheOperator(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official(rig.Local, func(s *v1.Service) { s.Spec.SessionAffinity = v1.ServiceAffinityClientIP })
		c.expectNoWrite(c.Start)
		c.bad(s, fullyManaged, "Adopted", "spec.sessionAffinity", "spec.healthCheckNodePort")

		c.Options.Configure = func(o *loadbalancer.Options) { o.CompleteAdoption = true }
		c.Stop()
		c.Update(s, rig.Annotate(adoption, "conservative"))
		c.expectNoWrite(c.Start)
		c.Update(s, rig.Unannotate(adoption))
		settings := pick(c, c.listener(c.id(s), 80).Attributes, c.behind(s).Attributes)
		c.equal("the checked port", settings["HealthCheckConnectPort"], fmt.Sprint(s.Spec.HealthCheckNodePort))
		c.equal("the affinity", strings.ToLower(settings[pick(c, "PersistenceTimeout", "Scheduler")]), pick(c, "3600", "sch"))
	})
}

func TestAdoptedDriftIsOnlyReportedUntilAnEdit(t *testing.T) {
	for name, edit := range map[string]rig.Edit{
		"setting": rig.Annotate("unhealthy-threshold", "4"),
		"label":   func(s *v1.Service) { delete(s.Labels, hashLabel) },
		"opt-in":  rig.Annotate(adoption, "complete"),
	} {
		t.Run(name, func(t *testing.T) {
			bothKinds(t, 2, func(_ *testing.T, c *cluster) {
				s := c.official(rig.Annotate("name", "wanted"))
				c.untag(c.id(s), clusterTag)
				c.expectNoWrite(func() { c.Start(); c.Audit(); c.Start() })
				c.bad(s, inSync, "DriftDetected", "wanted")
				c.AddNode("node-3")
				c.expectMembers(c.behind(s), "node-1=100", "node-2=100", "node-3=100")

				c.Update(s, edit)
				c.good(s, inSync)
				c.equal("renamed", c.Cloud.Count(sim.Match{Params: map[string]string{"LoadBalancerName": "wanted"}}), 1)
				c.equal("the cluster tag", c.balancer(c.id(s)).Tags[clusterTag], rig.ClusterID)
			})
		})
	}
}

func TestEditDuringTheSwapIsApplied(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official(rig.Annotate("proxy-protocol", "true"))
		c.Update(s, rig.Ports(rig.TCP(80), rig.TCP(81)))
		c.neverDark(c.id(s))
		c.Start()
		c.equal("ports", c.ports(c.id(s)), []int{80, 81})
		c.equal("proxied", c.proxied(s), false)
		c.equal("the hash matches", applied.HashMatches(c.Get(s)), true)
	})
}

func TestLegacyInstanceIsFoundByName(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official()
		id, before := c.id(s), s.Status.LoadBalancer.Ingress[0]
		c.untag(id, ownerTag, clusterTag)
		c.Update(s, replaced)
		stop := c.neverDark(id)
		c.equal("writes", c.writes(c.Start), []string{"TagResources"})
		s = c.Get(s)
		now := s.Status.LoadBalancer.Ingress[0]
		c.equal("instance, address, tag and finalizers", []any{c.id(s), now.IP + now.Hostname, c.balancer(id).Tags[ownerTag], len(s.Finalizers)},
			[]any{id, before.IP + before.Hostname, takeover.DefaultName(string(s.UID)), 1})
		stop()
		c.remove(s)
		c.equal("what is left", c.Cloud.Snapshot(), sim.Snapshot{})
	})
}

func TestLegacyListenerLeavesTheDefaultGroupWithoutAGap(t *testing.T) {
	t.Parallel()
	for _, description := range []string{"", "-", "k8s/80/web/default/" + rig.ClusterID, "k8s/80/web/default/clusterid"} {
		t.Run(description, func(t *testing.T) {
			t.Parallel()
			inCluster(t, clb, rig.Options{Nodes: 2, NoController: true}, func(t *testing.T, c *cluster) {
				s := c.serve("web", nil)
				id := c.makeInstance("LoadBalancerName", takeover.DefaultName(string(s.UID)))
				c.console("AddBackendServers", "LoadBalancerId", id, "BackendServers", fmt.Sprintf(`[{"ServerId":%q,"Weight":"100"}]`, c.InstanceID("node-1")))
				c.makeListener(id, 80, "", description)
				c.Update(c.markOfficial(s, id), replaced)
				c.neverDark(id)
				for _, action := range c.writes(c.Start) {
					if action != "TagResources" && action != "CreateVServerGroup" && action != "SetLoadBalancerTCPListenerAttribute" {
						t.Errorf("the move called %s", action)
					}
				}
				c.good(s, ready)
				c.expectMembers(c.behind(s), "node-1=100", "node-2=100")
				c.equal("description", c.listener(id, 80).Description, c.name("web", 80))
				c.equal("default backends", len(c.CLB(s).DefaultBackends), 1)
			})
		})
	}
}

func TestOnlyUndescribedMembersAreAdopted(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official()
		group, port := c.behind(s).ID, s.Spec.Ports[0].NodePort
		for node, description := range map[string]string{"node-3": "", "node-4": "by-hand"} {
			c.AddNode(node)
			c.writeNode(c.addAction(), group, node, port, 9, description)
		}
		c.writeNode(c.addAction(), group, "node-1", 22, 7, "")
		c.Start()
		c.expectMembers(c.behind(s), "node-1=100", "node-1=7", "node-2=100", "node-3=100", "node-4=9")
		c.CatchUp()
		c.expectNoWrite(c.Start)
		c.Update(s, rig.Local)
		c.expectMembers(c.behind(s), "node-1=1", "node-1=7", "node-2=1", "node-4=9")
	})
}

func TestRecordLostByReplace(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		ours := c.serve("ours", nil, rig.Annotate("proxy-protocol", "true"))
		adopted := c.official(rig.Annotate(backendType, "ENI"))
		c.Start()
		c.Update(adopted, rig.Annotate("proxy-protocol", "true"))
		for _, s := range []*v1.Service{ours, adopted} {
			id := c.id(s)
			c.expectNoWrite(func() { s = c.Update(s, replaced) })
			c.equal(s.Name+": instance, finalizers, hash and PROXY protocol", []any{c.id(s), len(s.Finalizers), applied.HashMatches(s), c.proxied(s)}, []any{id, 1, true, true})
		}
		c.bad(adopted, fullyManaged, "Adopted", "backend-type")
		c.equal("nothing is held for a Service of ours", c.condition(ours, fullyManaged) == nil, true)
	})
}

func TestHoldsSurviveAFailedFirstSync(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.official(rig.Annotate("proxy-protocol", "true", "adress-type", "intranet"))
		fault := c.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM"})
		c.expectNoWrite(func() {
			c.Start()
			c.bad(s, ready, "PermissionDenied")
			fault.Remove()
			c.Converge()
		})
		c.good(s, ready)
		c.bad(s, fullyManaged, "Adopted", "proxy-protocol", "only reports")
	})
}

func TestRollbackAndSecondTakeover(t *testing.T) {
	bothKinds(t, 2, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil)
		// The official controller knows nothing of the record, and leaves it when the Service gets another instance.
		c.Stop()
		id := c.makeInstance()
		group, port := c.makeGroup(id, c.name("web", s.Spec.Ports[0].NodePort), "Tag.1.Key", ownerTag, "Tag.1.Value", takeover.DefaultName(string(s.UID))), s.Spec.Ports[0].NodePort
		c.writeNode(c.addAction(), group, "node-1", port, 100, c.name("web", port))
		c.makeListener(id, 80, group, c.name("web", 80))
		c.markOfficial(c.Update(s, rig.Annotate("id", id, override, "true")), id)
		c.Start()
		c.good(s, ready)
		c.equal("instance", c.id(s), id)
		c.expectMembers(c.group(group), "node-1=100", "node-2=100")
	})
}

func TestCopiedServiceGetsItsOwnBalancer(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		original := c.serve("web", nil)
		before := c.Cloud.Snapshot()
		clone := c.serve("clone", nil, func(s *v1.Service) {
			s.Labels, s.Annotations, s.Finalizers = original.Labels, original.Annotations, original.Finalizers
		})
		c.good(clone, ready)
		c.equal("they share an instance", c.id(clone) == c.id(original), false)
		c.remove(clone)
		c.equal("the cloud", c.Cloud.Snapshot(), before)
	})
}

func TestForgedRecordHarmsNothing(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		victim, handMade := c.serve("victim", nil), c.makeInstance("Tag.1.Key", "team", "Tag.1.Value", "a")
		ssh := c.makeSSH(handMade)
		before := c.Cloud.Snapshot()
		c.configure(func(s *config.Settings) { s.ReuseNamespaces = []string{} })
		for i, claim := range []string{
			`"instance":"` + c.id(victim) + `"`, `"instance":"` + c.id(victim) + `","reused":true`,
			`"instance":"` + handMade + `"`, `"instance":"` + handMade + `","reused":true`, `"hash":""`,
		} {
			for _, deletedAtOnce := range []bool{false, true} {
				s := c.serve(fmt.Sprintf("tenant-%d-%v", i, deletedAtOnce), nil)
				if deletedAtOnce {
					c.Stop()
				}
				forged := fmt.Sprintf(`{"v":1,"uid":%q,%s,"sharedGroups":[%q,%q],"tags":["team",%q,%q],"settings":["name","scheduler"]}`,
					s.UID, claim, ssh, c.behind(victim).ID, ownerTag, clusterTag)
				c.Update(s, rig.Annotate(record, forged))
				if c.Delete(s); deletedAtOnce {
					c.Start()
				}
				c.Converge()
				c.equal("the cloud after "+strings.ReplaceAll(claim, `"`, ""), c.Cloud.Snapshot(), before)
				if c.t.Failed() {
					return
				}
			}
		}
	})
}

func TestRecordOfALaterReleaseStopsAllWrites(t *testing.T) {
	bothKinds(t, 1, func(_ *testing.T, c *cluster) {
		s := c.serve("web", nil)
		later := fmt.Sprintf(`{"v":2,"uid":%q}`, s.UID)
		c.expectNoWrite(func() { s = c.Update(s, rig.Annotate(record, later), rig.Ports(rig.TCP(81))) })
		c.bad(s, inSync, "Paused", "later release")
		c.equal("the record", s.Annotations[record], later)
	})
}
