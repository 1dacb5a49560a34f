package restores

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestAReclaimCarriesEverythingOver(t *testing.T) {
	rig.Each(t, map[string][]rig.Edit{
		"from a backup":      nil,
		"from Git":           {bare},
		"under another name": {bare, named("shop")},
		"of our own class":   {bare, func(s *v1.Service) { rig.OwnClass(rig.Pick(kindOf(s), rig.CLB, rig.NLB))(s) }},
	}, func(t *testing.T, edits []rig.Edit) {
		rig.RunBoth(t, options(), func(r *rig.Rig) {
			saved, before := lost(r, guarded(r))
			stop := watchPorts(r, before.ID, true)
			web := r.Restore(saved, append(edits, reclaim(before.ID))...)
			expectOwn(r, web, before)
			r.ExpectAllTrue(web)
			r.ExpectNoWrite(r.AuditAndRest)
			r.ExpectNoWrite(r.Restart)
			stop()
			r.RemoveAll(web)
		})
	})
}

func kindOf(s *v1.Service) rig.Kind {
	if s.Spec.LoadBalancerClass == nil {
		return rig.CLB
	}
	return rig.NLB
}

func TestAReclaimKeepsGroupsThatStillFit(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.CreateWithPods("web", r.PodsOn("node-1", "node-2"), rig.ENI)
		r.Rest()
		saved, before := r.Export(web), r.BalancerOf(web)
		r.Lose(web)
		r.Cloud.ResetCalls()
		r.Restore(saved, reclaim(before.ID))
		expectOwn(r, web, before)
		r.Equal("the group", r.GroupOf(web).ID, before.GroupBehind(80).ID)
		r.Equal("the writes", r.WriteCounts(), rig.Pick(r.Kind,
			map[string]int{"TagResources": 1, "SetLoadBalancerName": 1, "UntagResources": 1},
			map[string]int{"TagResources": 2, "UpdateLoadBalancerAttribute": 1, "UntagResources": 1}))
	})
}

func TestAReclaimMovesTheNodeCheck(t *testing.T) {
	for name, policy := range map[string]v1.ServiceExternalTrafficPolicy{"Local": "Local", "Cluster": "Cluster"} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			web := r.CreateWithPods("web", r.PodsOn("node-1"), rig.Local)
			r.Rest()
			saved, before, old := r.Export(web), r.BalancerOf(web), r.Attribute(80, "HealthCheckConnectPort")
			r.Lose(web)
			saved.Spec.ExternalTrafficPolicy = policy
			r.Restore(saved, bare, reclaim(before.ID))
			expectOwn(r, web, before)
			r.Equal("whether the old port is checked", r.Attribute(80, "HealthCheckConnectPort") == old, false)
		})
	}
}

func TestAReclaimKeepsTheElasticIP(t *testing.T) {
	rig.Run(t, rig.CLB, options(), func(r *rig.Rig) {
		eip := r.Cloud.AddEIP(sim.EIP{})
		saved, before := lost(r, func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address })
		before.Address = eip.Address
		web := r.Restore(saved, bare, reclaim(before.ID))
		expectOwn(r, web, before)
		r.Apply(web, rig.Annotate("address-type", "intranet"), func(s *v1.Service) { s.Spec.LoadBalancerIP = "" })
		r.Equal("the holder of the address", r.Cloud.EIPs()[0].InstanceID, "")
	})
}

func TestAReclaimDoesNotCloseARedirect(t *testing.T) {
	rig.Run(t, rig.CLB, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r), rig.Annotate("protocol-port", "http:80,https:443", "forward-port", "80:443"))
		stop := r.NeverShut(insider, 80)
		r.NeverOpen(outsider, 80)
		web := r.Restore(saved, reclaim(before.ID))
		for range 4 {
			r.ExpectAllTrue(web)
			saved = r.Export(web)
			r.Lose(web)
			r.Apply(r.Restore(saved), func(s *v1.Service) { reclaim(offered(r, s))(s) })
		}
		r.Apply(web, rig.SourceRanges("203.0.113.0/25"))
		r.ExpectNoWrite(r.AuditAndRest)
		r.ExpectAllTrue(web)
		r.ExpectOpen("203.0.113.200")
		stop()
		r.RemoveAll(web)
	})
}

func TestAPreservedInstanceIsReclaimed(t *testing.T) {
	for name, edits := range map[string][]rig.Edit{"with its default name": nil, "with a name": {rig.Annotate("name", "shop")}} {
		rig.CaseBoth(t, name, options(), func(r *rig.Rig) {
			saved, before := preserved(r, append(edits, guarded(r))...)
			other := r.Neighbour()
			other.Options.TLSSecrets = true
			other.Restart()
			guarded(other)
			stop := watchPorts(r, before.ID, false)
			web := other.Restore(saved, bare, named("green"), reclaim(before.ID))
			expectOwn(other, web, before)
			r.Equal("the cluster", r.Balancer(before.ID).Tags[rig.ClusterTag], "cother")
			other.ExpectAllTrue(web)
			stop()
			other.RemoveAll(web)
		})
	}
}

func TestAReclaimWaitsUntilTheOwnerHasLetGo(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		blue := r.Serve("web", rig.Annotate(rig.Preserve, "true"))
		before, other := r.BalancerOf(blue), r.Neighbour()
		green := other.Deploy("web", reclaim(before.ID))
		other.ExpectFalse(green, rig.Ready, "ReclaimRefused", "belongs to another cluster", rig.Preserve)
		r.Remove(blue)
		other.Rest()
		expectOwn(other, green, before)
	})
}

func TestAnAnnotationFromGitDoesNotStealProduction(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		web := r.Restore(saved, reclaim(before.ID))
		rehearsal := twin(r)
		expectRefused(rehearsal, r.Export(web), "Restored", before.ID+"@")
		expectRefused(rehearsal, r.Export(web, bare), "ReclaimRefused", "was reclaimed before", before.ID+"@")
		expectOwn(r, web, before)
	})
}

func TestAnInstanceGoesToAndFroOnlyOnRequest(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges("203.0.113.0/24"))
		before, other := r.BalancerOf(web), twin(r)
		r.NeverOpen(outsider, 80)
		r.NeverDark(before.ID, 80)
		other.Restore(r.Export(web), reclaim(before.ID))
		winner, loser := other, r
		for range 3 {
			expectOwn(winner, web, before)
			r.ExpectNoWrite(func() {
				loser.AuditAndRest()
				loser.AddNode("late-" + r.Balancer(before.ID).Tags[reclaimTag][:8])
				loser.Restart()
			})
			loser.ExpectFalse(web, rig.Ready, "BalancerLost", "has passed to another Service")
			loser.Apply(web, reclaim(offered(loser, web)))
			winner, loser = loser, winner
		}
		r.ExpectNoWrite(func() { loser.Remove(web) })
		expectOwn(winner, web, before)
	})
}

func TestTheFormerOwnersDeletionLeavesWhatIsNotCarriedOverYet(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.Serve("web", rig.SourceRanges("203.0.113.0/24"))
		before, other := r.BalancerOf(web), twin(r)
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "TagResources"}, Times: 1, After: func(sim.Call) { other.Crash() }})
		other.Restore(r.Export(web), reclaim(before.ID))
		r.ExpectNoWrite(func() { r.Remove(web) })
		other.Restart()
		expectOwn(other, web, before)
	})
}

func TestOfTwoServicesOneWins(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		r.Cloud.ResetCalls()
		r.Hurry(func() {
			for _, name := range []string{"one", "two"} {
				s := saved.DeepCopy()
				bare(s)
				named(name)(s)
				reclaim(before.ID)(s)
				r.Create(s)
			}
		})
		r.Rest()
		r.Rest()
		winner, loser := rig.Service(r.Kind, "one"), rig.Service(r.Kind, "two")
		if strings.Contains(r.Balancer(before.ID).Listener(80).Description, "two") {
			winner, loser = loser, winner
		}
		expectOwn(r, winner, before)
		r.ExpectFalse(loser, rig.Ready, "ReclaimRefused", "default/"+winner.Name)
		claims := sim.Match{Action: "TagResources", Where: func(call sim.Call) bool { return call.Params["ResourceId.1"] == before.ID }}
		r.Equal("the claims", r.Cloud.Count(claims), 1)
	})
}

func TestAServiceKeepsTheBalancerThatItHas(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		_, before := lost(r)
		web := r.Serve("web")
		own := r.BalancerID(web)
		r.ExpectNoWrite(func() { r.Apply(web, reclaim(before.ID)) })
		r.ExpectTrue(web, rig.Ready)
		r.ExpectFalse(web, rig.SettingsEffective, "NoEffect", reclaimKey, own)
	})
}

func TestAReclaimLooksAgainAtWhatTheFormerOwnerDidLast(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		web := r.CreateWithPods("web", r.PodsOn("node-1"), rig.ENI, rig.Annotate(rig.Preserve, "true"))
		r.Rest()
		saved, before := r.Export(web, bare, rig.Unannotate(rig.Preserve)), r.BalancerOf(web)
		unseen := r.Cloud.Inject(sim.Fault{Match: sim.Match{Writes: true}, Invisible: lag})
		r.DeleteAndWait(web)
		unseen.Remove()
		r.Restore(saved, reclaim(before.ID))
		expectOwn(r, web, before)
	})
}

func TestAnAnnotationThatWasUsedDoesNotTakeTheInstanceAgain(t *testing.T) {
	rig.RunBoth(t, options(), func(r *rig.Rig) {
		saved, before := lost(r)
		web, other := r.Restore(saved, reclaim(before.ID)), twin(r)
		other.Restore(r.Export(web, rig.Annotate(rig.Preserve, "true")))
		other.Apply(web, reclaim(offered(other, web)))
		other.Remove(web)
		r.ExpectNoWrite(r.AuditAndRest)
		r.Apply(web, reclaim(offered(r, web)))
		expectOwn(r, web, before)
	})
}

func TestAReclaimDoesWithoutTheStoreOfCertificates(t *testing.T) {
	rig.Run(t, rig.NLB, options(), func(r *rig.Rig) {
		saved, before := lost(r, r.EndTLS(80), rig.Annotate("cert-id", r.MakeCertificate().ID))
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductCAS}, Code: "ServiceUnavailable"})
		web := r.Restore(saved, reclaim(before.ID))
		r.Converge()
		expectOwn(r, web, before)
	})
}

func TestUploadsAreCarriedOverOnceTheirStoreAnswers(t *testing.T) {
	rig.Run(t, rig.NLB, options(), func(r *rig.Rig) {
		saved, before := lost(r, guarded(r))
		outage := r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductCAS}, Code: "ServiceUnavailable"})
		web := r.Restore(saved, reclaim(before.ID))
		r.Rest()
		r.Equal("the address", r.Published(web), before.Address)
		outage.Remove()
		r.Converge()
		expectOwn(r, web, before)
	})
}
