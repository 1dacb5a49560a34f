package compat

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

func TestHandMadeThingsSurvive(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		id := r.MakeBalancer("Tag.1.Key", "team", "Tag.1.Value", "a")
		ssh := makeSSH(r, id)
		listener := r.Balancer(id).Listener(22)
		web := r.CreateWithPods("web", nil, rig.Reuse(id), rig.Annotate("additional-resource-tags", "web=1"))
		api := r.CreateWithPods("api", nil, rig.Reuse(id), rig.TCPPorts(81, 82), rig.Annotate("additional-resource-tags", "api=1"))
		group := r.GroupOf(web).ID
		writeNode(r, r.AddAction(), group, "node-1", 2222, 7, "by-hand")
		r.ExpectNoWrite(r.Start)
		r.Update(api, rig.TCPPorts(81), rig.Unannotate("additional-resource-tags"))
		r.CatchUp()
		r.Equal("ports", r.Balancer(id).Ports(), []int{22, 80, 81})
		tags := map[string]string{"team": "a", "web": "1"}
		if r.Kind == rig.CLB {
			tags["kubernetes.reused.by.user"] = "true"
		}
		r.Equal("tags", r.Balancer(id).Tags, tags)

		r.DeleteAndWait(web)
		r.Equal("ports", r.Balancer(id).Ports(), []int{22, 81})
		r.DeleteAndWait(api)
		r.Equal("listeners and tags", []any{r.Balancer(id).Listeners, r.Balancer(id).Tags}, []any{[]sim.Listener{listener}, tags})
		r.ExpectMembers(r.Group(ssh), "node-1=7")
		r.ExpectMembers(r.Group(group), "node-1=7")
		r.Equal("groups", len(rig.Groups(r.Cloud.Snapshot())), 2)
	})
}

func TestWithoutOverrideListenersAreTheUsers(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		s := r.CreateWithPods("web", nil, rig.Annotate("id", id))
		r.ExpectTrue(s, rig.Ready)
		r.Equal("ports", r.Balancer(id).Ports(), []int{})
		group := rig.Groups(r.Cloud.Snapshot())[0]
		r.ExpectMembers(group, "node-1=100")
		r.MakeListener(id, 8000, group.ID, "by-hand")

		r.Update(s, rig.Reuse(id))
		r.Update(s, rig.Unannotate(rig.Override))
		r.DeleteAndWait(s)
		r.Equal("ports", r.Balancer(id).Ports(), []int{80, 8000})
		r.ExpectMembers(r.Group(group.ID))
	})
}

func TestOverrideTakesOnlyHandMadeListeners(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		old := r.MakeGroup(id, "old")
		writeNode(r, r.AddAction(), old, "node-1", 22, 7, "")
		r.MakeListener(id, 80, old, "by-hand")
		r.NeverDark(id, 80)
		first := r.CreateWithPods("web", nil, rig.Reuse(id))
		r.ExpectMembers(r.GroupOf(first), "node-1=100")
		r.ExpectMembers(r.Group(old), "node-1=7")
		taken := r.Balancer(id).Listener(80)

		for name, rival := range map[string]*rig.Rig{"api": r, "web": r.Neighbour()} {
			s := rival.CreateWithPods(name, nil, rig.Reuse(id), rig.TCPPorts(80, 81))
			rival.ExpectFalse(s, rig.Ready, "PortConflict", "default/web", rig.ClusterID)
			r.Equal("ports", r.Balancer(id).Ports(), []int{80, 81})
			rival.DeleteAndWait(s)
			r.Equal("listeners", r.Balancer(id).Listeners, []sim.Listener{taken})
		}
	})
}

func TestPortPassesToTheServiceThatWaitsForIt(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		first, second := r.CreateWithPods("first", nil, rig.Reuse(id)), r.CreateWithPods("second", nil, rig.Reuse(id))
		r.ExpectFalse(second, rig.Ready, "PortConflict")
		r.DeleteAndWait(first)
		r.Audit()
		r.ExpectTrue(second, rig.Ready)
		r.Equal("description", r.Balancer(id).Listener(80).Description, officialName(r, "second", 80))
	})
}

func TestOverrideLeavesAnotherProtocol(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		makeSSH(r, id)
		before := r.Balancer(id).Listeners
		r.ExpectFalse(r.CreateWithPods("web", nil, rig.Reuse(id), rig.TCPPorts(22), rig.Annotate("protocol-port", "http:22")),
			rig.Ready, "PortConflict")
		r.Equal("listeners", r.Balancer(id).Listeners, before)
	})
}

func TestReuseIsRefused(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		owner, free := r.CreateWithPods("owner", nil), r.MakeBalancer()
		apiServer := r.MakeBalancer("Tag.1.Key", rig.ClusterTag, "Tag.1.Value", "cother")
		named := r.MakeGroup(free, officialName(r, "other", 80))
		for text, edit := range map[string]rig.Edit{
			rig.OwnerTag: rig.Reuse(r.BalancerID(owner)), rig.ClusterTag: rig.Reuse(apiServer),
			"does not exist":     rig.Reuse(r.Pick("lb-gone", "nlb-gone")),
			"made for a Service": rig.Annotate("id", free, "vgroup-port", named+":80"),
		} {
			r.ExpectNoWrite(func() {
				s := r.CreateWithPods("web", nil, edit)
				r.ExpectFalse(s, rig.Ready, "ReuseRefused", text)
				r.DeleteAndWait(s)
			})
		}
		if r.Kind == rig.NLB {
			r.ExpectNoWrite(func() {
				s := r.CreateWithPods("typed", nil,
					rig.Annotate("id", free, "vgroup-port", r.MakeGroup(free, "plain")+":80", "server-group-type", "Ip"))
				r.ExpectFalse(s, rig.Ready, "ReuseRefused", "Instance")
			})
		}
	})
}

func TestServiceStaysWithItsInstance(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		first, second := r.MakeBalancer(), r.MakeBalancer()
		own := r.CreateWithPods("own", nil)
		reused := r.CreateWithPods("reused", nil, rig.Reuse(first), rig.Annotate("hostname", "example.com"))
		r.ExpectNoWrite(func() {
			r.ExpectFalse(r.Update(own, rig.Reuse(second)), rig.Ready, "ImmutableSetting")
			r.ExpectFalse(r.Update(reused, rig.Reuse(second)), rig.Ready, "ImmutableSetting", first)
			r.ExpectFalse(r.Update(reused, rig.Unannotate("id")), rig.Ready, "ImmutableSetting", first)
		})
		r.AddNode("node-2")
		r.ExpectMembers(r.GroupOf(own), "node-1=100", "node-2=100")
		r.ExpectMembers(r.GroupOf(reused), "node-1=100", "node-2=100")
		r.Update(reused, rig.Reuse(first))
		r.DeleteAndWait(own, reused)
		r.ExpectNothingLeft()
		r.Equal("instances", len(rig.Balancers(r.Cloud.Snapshot())), 2)
	})
}

func TestReusedInstanceIsCleanedAfterItsIDIsRemoved(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		s := r.CreateWithPods("web", nil, rig.Reuse(id))
		r.DeleteAndWait(r.Update(s, rig.Unannotate("id")))
		r.ExpectNothingLeft()
		r.Equal("instance and ports", []any{r.Balancer(id).ID, r.Balancer(id).Ports()}, []any{id, []int{}})
	})
}

func TestAddressGuardOnTakeover(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r)
		own, other := r.BalancerID(s), r.MakeBalancer()
		r.Update(s, replaced, rig.Reuse(other), func(s *v1.Service) { s.Finalizers = r.Get(s).Finalizers })
		r.ExpectNoWrite(r.Start)
		r.ExpectFalse(s, rig.Ready, "ReuseRefused", "already has the address")
		r.DeleteAndWait(s)
		r.Equal("instances", []string{r.Balancer(own).ID, r.Balancer(other).ID}, []string{"", other})
	})
}

func TestServicesShareAndLeaveAGroup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		group, join := share(r)
		writeNode(r, r.AddAction(), group, "node-1", 22, 7, "")
		before := r.Group(group)
		blue := r.CreateWithPods("blue", nil, join, rig.Annotate("weight", "30", "scheduler", "sch"))
		green := r.CreateWithPods("green", nil, join, rig.Annotate("weight", "70"))
		r.ExpectMembers(r.Group(group), "node-1=30", "node-1=7", "node-1=70")
		r.CatchUp()
		r.ExpectNoWrite(r.Start)

		r.Stop()
		r.Update(blue, rig.Unannotate("vgroup-port", "weight"))
		r.Start()
		r.ExpectMembers(r.Group(group), "node-1=7", "node-1=70")
		r.DeleteAndWait(blue, green)
		r.Equal("the group", r.Group(group), before)
		r.ExpectNothingLeft()
	})
}

func TestListenerMovesToASharedGroupAndBack(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		s, shared := r.CreateWithPods("web", nil, rig.Reuse(id)), r.MakeGroup(id, "shared")
		r.NeverDark(id, 80)
		r.Update(s, rig.Annotate("vgroup-port", shared+":80"))
		r.CatchUp()
		r.Equal("group, and their number", []any{r.GroupOf(s).ID, len(rig.Groups(r.Cloud.Snapshot()))}, []any{shared, 1})
		r.Update(s, rig.Unannotate("vgroup-port"))
		r.ExpectMembers(r.GroupOf(s), "node-1=100")
		r.ExpectMembers(r.Group(shared))
	})
}

func TestReusedInstanceInAnotherVPC(t *testing.T) {
	rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		vpc := r.Cloud.AddVPC(sim.VPC{})
		h := r.Cloud.AddVSwitch(sim.VSwitch{VPCID: vpc.ID, CIDR: "192.168.0.0/24"})
		i := r.Cloud.AddVSwitch(sim.VSwitch{VPCID: vpc.ID, Zone: sim.ZoneI, CIDR: "192.168.1.0/24"})
		id := r.MakeBalancer("VpcId", vpc.ID, "ZoneMappings.1.VSwitchId", h.ID, "ZoneMappings.2.VSwitchId", i.ID)
		s := r.CreateWithPods("web", r.PodsOn("node-1"), rig.Reuse(id), rig.ENI, rig.Annotate("server-group-type", "Ip"))
		r.Equal("the group's VPC", r.GroupOf(s).VPCID, vpc.ID)
		r.ExpectMembers(r.GroupOf(s), "10.1.0.1:8080=100")
	})
}

func TestOperatorLimitsReuse(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		configure(r, func(s *rig.Settings) { s.ReuseNamespaces = []string{"edge"} })
		_, join := share(r)
		eip := r.Cloud.AddEIP(sim.EIP{})
		claims := []rig.Edit{join, rig.Reuse(r.MakeBalancer()), func(s *v1.Service) { s.Spec.LoadBalancerIP = eip.Address }}
		if r.Kind == rig.NLB {
			claims = append(claims, rig.Annotate("zone-maps", sim.ZoneH+":"+sim.VSwitchH+"::"+eip.ID+","+sim.ZoneI+":"+sim.VSwitchI))
		}
		for _, claim := range claims {
			r.ExpectNoWrite(func() {
				s := r.CreateWithPods("web", nil, claim)
				r.ExpectFalse(s, rig.Ready, "ForbiddenByOperator", "reuseNamespaces")
				r.DeleteAndWait(s)
			})
		}
		r.ExpectTrue(r.CreateWithPods("web", nil), rig.Ready)
		r.ExpectTrue(r.CreateWithPods("web", nil, join, func(s *v1.Service) { s.Namespace = "edge" }), rig.Ready)
	})
}

func TestOperatorForbidsPublicBalancers(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		earlier := r.CreateWithPods("earlier", nil)
		configure(r, func(s *rig.Settings) { s.DisablePublicSLB = true })
		r.ExpectNoWrite(func() {
			r.ExpectFalse(r.CreateWithPods("public", nil), rig.Ready, "ForbiddenByOperator", "disablePublicSLB")
		})
		private := r.CreateWithPods("private", nil, rig.Annotate("address-type", "intranet"))
		r.ExpectTrue(private, rig.Ready)
		r.ExpectNoWrite(func() { r.ExpectFalse(r.Update(private, rig.Annotate("address-type", "internet")), rig.Ready, "") })

		inner := r.MakePrivateBalancer()
		reused := r.CreateWithPods("reused", nil, rig.Reuse(inner))
		r.ExpectTrue(reused, rig.Ready)
		r.ExpectTrue(r.Update(earlier, rig.TCPPorts(81)), rig.Ready)
		r.DeleteAndWait(earlier, private, reused)
		r.ExpectNothingLeft()
	})
}

// An instance counts as a Service's own, and goes with it, if it has that Service's default name or owner tag.
func TestReuseCannotBeTurnedIntoOwnership(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		for _, key := range []string{"name", "additional-resource-tags"} {
			id := r.MakeBalancer()
			s := r.CreateWithPods("web", nil, rig.Reuse(id))
			value := takeover.DefaultName(string(s.UID))
			if key != "name" {
				value = rig.OwnerTag + "=" + value
			}
			r.Update(s, rig.Annotate(key, value))
			r.DeleteAndWait(r.Update(s, rig.Unannotate("id", rig.Override, key, rig.RecordAnnotation)))
			r.Equal("the instance after a claim by "+key, r.Balancer(id).ID, id)
		}
	})
}
