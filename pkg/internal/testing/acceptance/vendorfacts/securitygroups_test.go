package vendorfacts

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const officeRange = "203.0.113.0/24"

func expectOnlyTheOffice(r *rig.Rig, s *v1.Service) {
	r.T.Helper()
	listener, found := r.NLB(s).Listener("TCP", int(s.Spec.Ports[0].Port))
	r.Equal("there is a listener", found, true)
	r.Equal("the office is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "203.0.113.1"), true)
	r.Equal("a stranger is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "198.51.100.1"), false)
}

func TestSourceRangesTakeTheTypeOfTheOtherSecurityGroups(t *testing.T) {
	t.Parallel()
	ranges := rig.SourceRanges(officeRange)
	join := func(r *rig.Rig, instance, group string) {
		r.Do("LoadBalancerJoinSecurityGroup", "LoadBalancerId", instance, "SecurityGroupIds.1", group)
		r.Wait(pastLag)
	}
	for name, arrange := range map[string]func(*rig.Rig, string) *v1.Service{
		"named": func(r *rig.Rig, group string) *v1.Service {
			return r.CreateWeb(ranges, rig.Annotate("security-group-ids", group))
		},
		"attached by hand": func(r *rig.Rig, group string) *v1.Service {
			web := endsReady(r, r.CreateWeb())
			join(r, r.NLB(web).ID, group)
			return r.Update(web, ranges)
		},
		"on a reused instance": func(r *rig.Rig, group string) *v1.Service {
			id := r.MakePrivateBalancer()
			join(r, id, group)
			return r.CreateWeb(ranges, rig.Reuse(id))
		},
		"named after ours was made, and before it was joined": func(r *rig.Rig, group string) *v1.Service {
			r.Cloud.Deny("nlb:LoadBalancerJoinSecurityGroup")
			web := r.CreateWeb(ranges)
			r.Wait(pastLag)
			r.Update(web, rig.Annotate("security-group-ids", group))
			r.Cloud.Deny()
			r.Converge()
			return web
		},
	} {
		for _, groupType := range []string{"normal", "enterprise"} {
			t.Run(name+"/"+groupType, func(t *testing.T) {
				rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
					web := arrange(r, r.Cloud.AddSecurityGroup(sim.SecurityGroup{Type: groupType}).ID)
					expectOnlyTheOffice(r, endsReady(r, web))
					groups := r.Cloud.SecurityGroups()
					r.Equal("security groups", len(groups), 2)
					r.Equal("the type of ours", groups[1].Type, groupType)
				})
			})
		}
	}
}

func TestAMixOfSecurityGroupTypesIsExplained(t *testing.T) {
	t.Parallel()
	t.Run("among the named ones", func(t *testing.T) {
		rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
			basic, enterprise := r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID,
				r.Cloud.AddSecurityGroup(sim.SecurityGroup{Type: "enterprise"}).ID
			web := r.CreateWeb(rig.Annotate("security-group-ids", basic+","+enterprise))
			endsRefused(r, web, "SettingConflict", "security-group-ids", "basic: "+basic, "enterprise: "+enterprise)
			r.Equal("listeners", len(r.NLB(web).Listeners), 0)
		})
	})
	t.Run("beside source ranges that are in force", func(t *testing.T) {
		rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
			web := endsReady(r, r.CreateWeb(rig.SourceRanges("0.0.0.0/1", officeRange)))
			ours, basic := r.NLB(web).SecurityGroupIDs, r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID
			r.Update(web, rig.Annotate("security-group-ids", basic), rig.SourceRanges(officeRange))
			endsRefused(r, web, "SettingConflict", "basic: "+basic, "enterprise: "+ours[0]+" (for the source ranges)")
			r.Equal("the instance's groups", r.NLB(web).SecurityGroupIDs, ours)
			r.Equal("deletions", r.Calls("DeleteSecurityGroup"), 0)
			expectOnlyTheOffice(r, web)
			r.Equal("a dropped range is admitted", rig.Admits(r.Cloud.Snapshot(), r.NLB(web).Listeners[0], "100.0.0.1"), false)
		})
	})
}
