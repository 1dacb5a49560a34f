package restores

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestOnlyAnAbandonedInstanceIsReclaimed(t *testing.T) {
	type refusal struct {
		instance func(r *rig.Rig) string
		text     string
	}
	rig.Each(t, map[string]refusal{
		"none":              {func(r *rig.Rig) string { return r.Pick("lb-none", "nlb-none") }, "does not exist"},
		"of the other kind": {func(r *rig.Rig) string { return r.Pick("nlb-1", "lb-1") }, "make the two agree"},
		"hand-made":         {func(r *rig.Rig) string { return r.MakeBalancer() }, "nothing shows"},
		"hand-made, and left by a Service": {func(r *rig.Rig) string {
			_, balancer := lost(r, rig.Reuse(r.MakeBalancer()))
			return balancer.ID
		}, "nothing shows"},
		"the API server's": {func(r *rig.Rig) string {
			return r.MakeBalancer("Tag.1.Key", rig.ClusterTag, "Tag.1.Value", rig.ClusterID)
		}, "was not made for a Service"},
		"of a Service": {func(r *rig.Rig) string { return r.BalancerID(r.Serve("web")) }, "default/web, which exists"},
		"of a Service that is being deleted": {func(r *rig.Rig) string {
			web := r.Serve("web")
			r.Delete(r.Update(web, rig.Annotate("alicloud-ccm.io/paused", "true")))
			return r.BalancerID(web)
		}, "default/web, which exists"},
		"of another namespace": {func(r *rig.Rig) string {
			_, balancer := lost(r, in("other"))
			return balancer.ID
		}, "the namespace default"},
		"of another cluster": {func(r *rig.Rig) string {
			_, balancer := lost(r.Neighbour())
			return balancer.ID
		}, "another cluster"},
		"preserved, and reused here": {func(r *rig.Rig) string {
			_, balancer := preserved(r)
			r.Serve("user", rig.Reuse(balancer.ID), rig.TCPPorts(81))
			return balancer.ID
		}, "default/user uses"},
		"preserved, and reused by another cluster": {func(r *rig.Rig) string {
			_, balancer := preserved(r)
			r.Neighbour().Serve("user", rig.Reuse(balancer.ID), rig.TCPPorts(81))
			return balancer.ID
		}, "default/user of cluster cother"},
	}, func(t *testing.T, refused refusal) {
		rig.RunBoth(t, rig.Options{}, func(r *rig.Rig) {
			r.AddNode("node-1")
			asking := rig.Service(r.Kind, "thief", reclaim(refused.instance(r)), rig.Annotate("alicloud-ccm.io/kind", r.Pick("clb", "nlb")))
			r.Rest()
			r.ExpectNoWrite(func() {
				r.ExpectFalse(r.Restore(asking), rig.Ready, "ReclaimRefused", refused.text)
				r.Remove(asking)
			})
		})
	})
}

func TestAMistakeNeitherReclaimsNorCreates(t *testing.T) {
	type mistake struct {
		edit         func(id string) rig.Edit
		reason, text string
	}
	beside := func(edit rig.Edit) func(string) rig.Edit {
		return func(id string) rig.Edit { return func(s *v1.Service) { reclaim(id)(s); edit(s) } }
	}
	rig.Each(t, map[string]mistake{
		"a misspelt key": {func(id string) rig.Edit { return rig.Annotate("alicloud-ccm.io/reclam", id) },
			"UnknownAnnotation", reclaimKey},
		"no id":         {func(string) rig.Edit { return reclaim("true") }, "InvalidAnnotation", "lb-"},
		"two of a kind": {func(id string) rig.Edit { return reclaim(id + "," + id + "x") }, "InvalidAnnotation", "keep one"},
		"recreate too": {func(id string) rig.Edit { return rig.Annotate(reclaimKey, id, recreateKey, id) },
			"ReclaimRefused", "keep one"},
		"another mistake":  {beside(rig.Annotate("address-type", "secret")), "InvalidAnnotation", "address-type"},
		"no source ranges": {beside(rig.SourceRanges()), "ReclaimRefused", "0.0.0.0/0"},
		"a port less":      {beside(rig.TCPPorts(443)), "ReclaimRefused", "80/TCP"},
		"another protocol": {beside(rig.Unannotate("protocol-port")), "ReclaimRefused", "the same protocol"},
		"no pods yet":      {beside(rig.ENI), "ReclaimRefused", "would lose its backends"},
	}, func(t *testing.T, made mistake) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved, before := lost(r, guarded(r))
			bare(saved)
			made.edit(before.ID)(saved)
			expectRefused(r, saved, made.reason, made.text)
		})
	})
}

func TestAReclaimKeepsToThePolicies(t *testing.T) {
	type limit struct {
		leave        departure
		policy, text string
	}
	rig.Each(t, map[string]limit{
		"no public address":            {lost, "{allowPublic: false}", "is public"},
		"no public address, preserved": {preserved, "{allowPublic: false}", "is public"},
		"no balancer":                  {lost, "{maxBalancers: 0}", "maxBalancers"},
		"no reuse":                     {preserved, "{reuse: []}", "does not let the namespace default use"},
	}, func(t *testing.T, limited limit) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved, before := limited.leave(r)
			govern(r, limited.policy)
			bare(saved)
			reclaim(before.ID)(saved)
			expectRefused(r, saved, "ForbiddenByOperator", limited.text)
		})
	})
}

func TestAServiceCannotSetTheTagsOfAReclaim(t *testing.T) {
	rig.Each(t, map[string]string{"former owner": formerTag, "stamp": reclaimTag}, func(t *testing.T, tag string) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			tagged := rig.Annotate("additional-resource-tags", tag+"=a0123456789abcdef0123456789abcde")
			expectRefused(r, rig.Service(r.Kind, "web", rig.Reuse(r.MakeBalancer()), tagged), "InvalidAnnotation", tag)
		})
	})
}

func TestARefusedClaimTouchesAndShowsNothing(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r))
		cloud := r.Cloud.Snapshot()
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "TagResources"}, Code: "OperationDenied"})
		web := r.Restore(saved, reclaim(before.ID))
		r.AddNode("node-3")
		r.ExpectFalse(web, rig.Ready, "", "tag instance")
		r.Equal("the addresses", len(web.Status.LoadBalancer.Ingress), 0)
		r.Apply(web, rig.Unannotate(reclaimKey))
		r.ExpectFalse(web, rig.Ready, "Restored")
		r.Remove(web)
		r.Equal("the balancers", rig.Balancers(r.Cloud.Snapshot()), rig.Balancers(cloud))
	})
}

func TestAnInstancesNameLeadsToNothingOfAnotherService(t *testing.T) {
	for name, noted := range map[string]bool{"preserved by this release": true, "by an earlier one": false} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			other := r.Serve("other", guarded(r), rig.TCPPorts(443))
			cloud := r.Cloud.Snapshot()
			saved, before := preserved(r, rig.Annotate("name", r.BalancerOf(other).Name))
			if !noted {
				r.Untag(before.ID, formerTag)
				r.Rest()
			}
			web := r.Restore(saved, bare, rig.Unannotate("name"), reclaim(before.ID))
			if noted {
				r.ExpectAllTrue(web)
			} else {
				r.ExpectFalse(web, rig.Ready, "ReclaimRefused", "default/other, which exists")
			}
			r.Remove(web)
			now := r.Cloud.Snapshot()
			r.Equal("the other's balancer", r.BalancerOf(other), rig.Balancers(cloud)[0])
			r.Equal("its firewall and upload", []any{now.ACLs, now.SecurityGroups, now.Certificates},
				[]any{cloud.ACLs, cloud.SecurityGroups, cloud.Certificates})
		})
	}
}

func TestAPrivateBalancerDoesNotMoveToAPublicInstance(t *testing.T) {
	rig.Run(t, rig.NLB, options(), func(r *rig.Rig) {
		_, public := preserved(r)
		web := r.AwaitReady(r.Create(rig.Service(rig.CLB, "shop", rig.ForKind(rig.CLB, "address-type", "intranet"))))
		r.ExpectNoWrite(func() {
			r.Apply(web, rig.Move(rig.NLB), reclaim(public.ID), rig.ForKind(rig.NLB, "address-type", "intranet"))
		})
		r.ExpectFalse(web, rig.NewReady, "ReclaimRefused", "address-type: internet")
	})
}

// personsGroup makes a group with a backend, as someone does at the console.
func personsGroup(r *rig.Rig, id string) string {
	group := r.MakeGroup(id, "by-hand")
	r.OnBackend(r.AddAction(), group, sim.Backend{ServerID: r.InstanceID("node-1"), Port: 22, Weight: 100, Type: r.Pick("ecs", "Ecs")})
	return group
}

func TestAReclaimLeavesAPersonsTrafficAlone(t *testing.T) {
	type use struct {
		leave departure
		// port is that of the listener which leads to the person's group, and asked the one that the Service has.
		port  int
		asked int32
		text  string
	}
	rig.Each(t, map[string]use{
		"their listener":                     {lost, 81, 81, "no Service has added"},
		"their listener, preserved":          {preserved, 81, 81, "no Service has added"},
		"the Service's listener, preserved":  {preserved, 80, 80, "no Service has added"},
		"the Service's listener, not wanted": {lost, 80, 81, "would be deleted"},
	}, func(t *testing.T, used use) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved, before := used.leave(r, rig.TCPPorts(80, 443))
			if group := personsGroup(r, before.ID); used.port == 80 {
				r.PointListener(r.Listener(80), group)
			} else {
				r.MakeListener(before.ID, used.port, group, "by-hand")
				saved.Spec.Ports[1] = rig.TCP(80)
				saved.Spec.Ports = append(saved.Spec.Ports, rig.TCP(443))
			}
			r.Rest()
			saved.Spec.Ports[0] = rig.TCP(used.asked)
			bare(saved)
			reclaim(before.ID)(saved)
			expectRefused(r, saved, "ReclaimRefused", used.text)
		})
	})
}

func TestAListenerThatWasKeptServingByHandIsReclaimed(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		r.PointListener(r.Listener(80), personsGroup(r, before.ID))
		r.Rest()
		r.NeverDark(before.ID, 80)
		web := r.Restore(saved, reclaim(before.ID))
		r.ExpectTrue(web, rig.Ready)
		r.Equal("whether the group is the Service's", rig.Ours(r.GroupBehind(80).Name), true)
	})
}

// The official controller and the first release let a Service put any of our tags on its instance.
func TestAForgedFormerOwnerLeadsToNothingOfAnotherService(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		// An NLB would show the groups of another namespace, and be refused for those.
		other := r.Serve("other", in(r.Pick("other", "default")), rig.TCPPorts(443), rig.SourceRanges("203.0.113.0/24"))
		cloud := r.Cloud.Snapshot()
		saved, before := lost(r)
		r.Tag(before.ID, formerTag, r.BalancerOf(other).Name)
		r.Rest()
		web := r.Restore(saved, reclaim(before.ID))
		r.Rest()
		r.ExpectAllTrue(web)
		r.Remove(web)
		r.ExpectGone(web)
		now := r.Cloud.Snapshot()
		r.Equal("the other's resources", []any{rig.Groups(now), now.ACLs, now.SecurityGroups},
			[]any{rig.Groups(cloud), cloud.ACLs, cloud.SecurityGroups})
	})
}

func TestAReclaimMakesAnInstanceNeitherPublicNorPrivate(t *testing.T) {
	for saved, since := range map[string]string{"internet": "intranet", "intranet": "internet"} {
		rig.Case(t, since+" since the backup", rig.NLB, options(), func(r *rig.Rig) {
			export, before := lost(r, rig.Annotate("address-type", since))
			rig.Annotate("address-type", saved, reclaimKey, before.ID)(export)
			expectRefused(r, export, "ReclaimRefused", "address-type", since)
		})
	}
}
