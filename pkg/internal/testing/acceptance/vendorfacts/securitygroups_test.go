package vendorfacts

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const officeRange = "203.0.113.0/24"

func demandOnlyTheOffice(t *testing.T, r *rig.Rig, s *v1.Service) {
	t.Helper()
	listener, found := r.NLB(s).Listener("TCP", int(s.Spec.Ports[0].Port))
	demandEqual(t, "there is a listener", found, true)
	demandEqual(t, "the office is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "203.0.113.1"), true)
	demandEqual(t, "a stranger is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "198.51.100.1"), false)
}

func TestSourceRangesTakeTheTypeOfTheOtherSecurityGroups(t *testing.T) {
	ranges := rig.SourceRanges(officeRange)
	join := func(r *rig.Rig, instance, group string) {
		r.Console(sim.ProductNLB, "LoadBalancerJoinSecurityGroup", "LoadBalancerId", instance, "SecurityGroupIds.1", group)
		outlastLag(r)
	}
	for name, arrange := range map[string]func(*testing.T, *rig.Rig, string) *v1.Service{
		"named": func(_ *testing.T, r *rig.Rig, group string) *v1.Service {
			return r.Create(rig.Service(alibaba.NLB, "web", ranges, rig.Annotate("security-group-ids", group)))
		},
		"attached by hand": func(t *testing.T, r *rig.Rig, group string) *v1.Service {
			web := endsReady(t, r, r.Create(rig.Service(alibaba.NLB, "web")))
			join(r, r.NLB(web).ID, group)
			return r.Update(web, ranges)
		},
		"on a reused instance": func(_ *testing.T, r *rig.Rig, group string) *v1.Service {
			id := r.Console(sim.ProductNLB, "CreateLoadBalancer", "AddressType", "Intranet", "VpcId", sim.VPCID,
				"ZoneMappings.1.ZoneId", sim.ZoneH, "ZoneMappings.1.VSwitchId", sim.VSwitchH,
				"ZoneMappings.2.ZoneId", sim.ZoneI, "ZoneMappings.2.VSwitchId", sim.VSwitchI).Text("LoadbalancerId")
			join(r, id, group)
			return r.Create(rig.Service(alibaba.NLB, "web", ranges, rig.Annotate("id", id, "force-override-listeners", "true")))
		},
		"named after ours was made, and before it was joined": func(_ *testing.T, r *rig.Rig, group string) *v1.Service {
			r.Cloud.Deny("nlb:LoadBalancerJoinSecurityGroup")
			web := r.Create(rig.Service(alibaba.NLB, "web", ranges))
			outlastLag(r)
			r.Update(web, rig.Annotate("security-group-ids", group))
			r.Cloud.Deny()
			r.Converge()
			return web
		},
	} {
		for _, groupType := range []string{"normal", "enterprise"} {
			t.Run(name+"/"+groupType, func(t *testing.T) {
				rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
					web := arrange(t, r, r.Cloud.AddSecurityGroup(sim.SecurityGroup{Type: groupType}).ID)
					demandOnlyTheOffice(t, r, endsReady(t, r, web))
					groups := r.Cloud.SecurityGroups()
					demandEqual(t, "security groups", len(groups), 2)
					demandEqual(t, "the type of ours", groups[1].Type, groupType)
				})
			})
		}
	}
}

func TestAMixOfSecurityGroupTypesIsExplained(t *testing.T) {
	t.Run("among the named ones", func(t *testing.T) {
		rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
			basic, enterprise := r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID, r.Cloud.AddSecurityGroup(sim.SecurityGroup{Type: "enterprise"}).ID
			web := r.Create(rig.Service(alibaba.NLB, "web", rig.Annotate("security-group-ids", basic+","+enterprise)))
			endsRefused(t, r, web, "SettingConflict", "security-group-ids", "basic: "+basic, "enterprise: "+enterprise)
			demandEqual(t, "listeners", len(r.NLB(web).Listeners), 0)
		})
	})
	t.Run("beside source ranges that are in force", func(t *testing.T) {
		rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
			web := endsReady(t, r, r.Create(rig.Service(alibaba.NLB, "web", rig.SourceRanges("0.0.0.0/1", officeRange))))
			ours, basic := r.NLB(web).SecurityGroupIDs, r.Cloud.AddSecurityGroup(sim.SecurityGroup{}).ID
			r.Update(web, rig.Annotate("security-group-ids", basic), rig.SourceRanges(officeRange))
			endsRefused(t, r, web, "SettingConflict", "basic: "+basic, "enterprise: "+ours[0]+" (for the source ranges)")
			demandEqual(t, "the instance's groups", r.NLB(web).SecurityGroupIDs, ours)
			demandEqual(t, "deletions", r.Cloud.Count(sim.Match{Action: "DeleteSecurityGroup"}), 0)
			demandOnlyTheOffice(t, r, web)
			demandEqual(t, "a dropped range is admitted", rig.Admits(r.Cloud.Snapshot(), r.NLB(web).Listeners[0], "100.0.0.1"), false)
		})
	})
}
