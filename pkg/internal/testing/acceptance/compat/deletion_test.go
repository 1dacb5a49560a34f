package compat

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

func typed(serviceType v1.ServiceType, class *string) rig.Edit {
	return func(s *v1.Service) { s.Spec.Type, s.Spec.LoadBalancerClass = serviceType, class }
}

func TestHandMadeListenerGoesOnlyWithAnOwnInstance(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil)
		makeSSH(r, r.BalancerID(s))
		r.Update(s, rig.TCPPorts(81))
		r.Audit()
		r.Equal("ports", r.BalancerOf(s).Ports(), []int{22, 81})
		r.DeleteAndWait(s)
		r.ExpectNothingLeft()
		r.Equal("warnings", len(r.Events(s, "ForeignListenerDeleted")), 1)
	})
}

func TestPreservedBalancerLosesOnlyItsBackends(t *testing.T) {
	for _, value := range []string{"true", "false"} {
		t.Run(value, func(t *testing.T) {
			rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
				s := r.CreateWithPods("web", r.PodsOn("node-1"),
					rig.Annotate(rig.Preserve, value, "ip-version", r.Pick("ipv6", "DualStack")))
				id := r.BalancerID(s)
				stop := r.NeverDark(id, 80)
				r.Update(s, rig.ENI, rig.Unannotate("ip-version"))
				r.Equal("groups", len(rig.Groups(r.Cloud.Snapshot())), 1)
				if value == "false" {
					r.ExpectFalse(s, rig.SettingsEffective, "NoEffect", "any value preserves")
				}
				r.Equal("announced", len(r.Events(s, "PreservedOnDelete")) > 0, true)
				r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "UntagResources"}, Times: 1, Code: "Forbidden.RAM"})
				stop()
				r.DeleteAndWait(s)
				r.ExpectMembers(r.Balancer(id).GroupBehind(80))
				r.Equal("protection and tags",
					[]any{r.Balancer(id).Protected, len(r.Balancer(id).Tags), len(r.Balancer(id).GroupBehind(80).Tags)}, []any{false, 0, 0})

				// The usual next step is a Service of the same name that reuses it.
				r.ExpectTrue(r.CreateWithPods("web", r.PodsOn("node-1"), rig.ENI, rig.Reuse(id)), rig.Ready)
				r.ExpectMembers(r.GroupOf(s), "10.1.0.2:8080=100")
				r.Equal("groups", len(rig.Groups(r.Cloud.Snapshot())), 1)
			})
		})
	}
}

func TestPreservedBalancerIsFoundAgain(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil, rig.Annotate(rig.Preserve, "true"))
		id := r.BalancerID(s)
		listener := r.Balancer(id).Listener(80).ID
		plain := r.Update(s, typed(v1.ServiceTypeClusterIP, nil))
		r.Equal("labels, finalizers and conditions", len(plain.Labels)+len(plain.Finalizers)+len(plain.Status.Conditions), 0)
		r.Update(s, typed(v1.ServiceTypeLoadBalancer, s.Spec.LoadBalancerClass), rig.Unannotate(rig.Preserve))
		r.Equal("instance and tag", []string{r.BalancerID(s), r.Balancer(id).Tags[rig.OwnerTag]},
			[]string{id, takeover.DefaultName(string(s.UID))})
		r.Equal("listener", r.Balancer(id).Listener(80).ID, listener)
		r.ExpectMembers(r.GroupOf(s), "node-1=100")
		r.DeleteAndWait(s)
		r.ExpectNothingLeft()
	})
}

func TestPreservedOnAReusedInstance(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		group, join := share(r)
		s := r.CreateWithPods("web", nil, join, rig.Annotate(rig.Preserve, "true", rig.Override, "true"), rig.TCPPorts(80, 81))
		id := r.BalancerID(s)
		r.DeleteAndWait(s)
		r.Equal("ports", r.Balancer(id).Ports(), []int{80, 81})
		r.ExpectMembers(r.Group(group))
		r.ExpectMembers(r.Balancer(id).GroupBehind(81))
	})
}

func TestWhatIsGoneCountsAsDeleted(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		id := r.MakeBalancer()
		shared := r.MakeGroup(id, "shared")
		own, reused := r.CreateWithPods("own", nil), r.CreateWithPods("reused", nil, rig.Reuse(r.MakeBalancer()))
		sharing := r.CreateWithPods("sharing", nil, rig.Annotate("id", id, "vgroup-port", shared+":80"))
		r.DeleteGroup(shared)
		r.DeleteBalancer(r.BalancerID(own))
		r.DeleteBalancer(r.BalancerID(reused))
		r.OutlastLag()
		r.ExpectNoWrite(r.Start)
		r.ExpectFalse(own, rig.Ready, "BalancerLost")
		r.ExpectFalse(reused, rig.Ready, "BalancerLost")
		r.DeleteAndWait(own, reused, sharing)
		r.ExpectNothingLeft()
	})
}

func TestFinalizerStaysUntilAllIsGone(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		s := r.CreateWithPods("web", nil, rig.Reuse(r.MakeBalancer(r.Pick("AddressIPVersion", "AddressIpVersion"),
			r.Pick("ipv6", "DualStack"))))
		r.CatchUp()
		fault := r.Cloud.Inject(rig.Pick(r.Kind,
			sim.Fault{Match: sim.Match{Action: "DescribeVServerGroupAttribute"}, Code: "Forbidden.RAM"},
			sim.Fault{Match: sim.Match{Action: "DeleteServerGroup"}, FailJob: true}))
		r.Update(s, rig.Annotate("scheduler", "nonsense"))
		r.Equal("the Service is held", r.Delete(s) != nil, true)
		r.ExpectFalse(s, rig.Ready, "")
		fault.Remove()
		r.Converge()
		r.Equal("the Service is gone", r.Get(s) == nil, true)
		r.ExpectNothingLeft()
	})
}

func TestTwoClustersWithOneName(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		here := r.CreateWithPods("web", nil)
		before, other := r.Cloud.Snapshot(), r.Neighbour()
		there := other.CreateWithPods("web", nil)
		r.Equal("they share an instance", r.BalancerID(here) == other.BalancerID(there), false)
		other.Update(there, rig.TCPPorts(81))
		other.DeleteAndWait(there)
		r.Equal("the cloud", r.Cloud.Snapshot(), before)
	})
}

func TestTwoInstancesWithOneTagStopALookup(t *testing.T) {
	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
		s := official(r)
		twin := r.MakeBalancer("Tag.1.Key", rig.OwnerTag, "Tag.1.Value", takeover.DefaultName(string(s.UID)))
		r.Update(s, replaced)
		r.ExpectNoWrite(r.Start)
		r.ExpectFalse(s, rig.Ready, "", twin)
	})
}

func TestChangeOfKindLeavesNoOrphan(t *testing.T) {
	const kindKey = "alicloud-ccm.io/kind"
	rig.RunBoth(t, rig.Options{Nodes: 1}, func(r *rig.Rig) {
		configure(r, func(s *rig.Settings) { s.Features.LoadBalancerTypeAnnotation = true })
		asked := r.Pick("clb", "nlb")
		for _, row := range []struct{ create, edit rig.Edit }{
			{rig.Annotate(kindKey, asked), rig.Annotate(kindKey, r.Pick("nlb", "clb"))},
			{rig.Annotate(kindKey, asked), rig.Annotate("service.beta.kubernetes.io/class", "other")},
			{rig.Annotate("type", r.Pick("", "nlb")), rig.Pick(r.Kind, rig.Annotate("type", "nlb"), rig.Unannotate("type"))},
		} {
			s := r.CreateWithPods("web", nil, typed(v1.ServiceTypeLoadBalancer, nil), row.create)
			id := r.BalancerID(s)
			r.ExpectNoWrite(func() { r.Update(s, row.edit); r.Start() })
			r.Equal("instance", r.BalancerID(s), id)
			r.ExpectMembers(r.GroupOf(s), "node-1=100")
			if r.Kind == rig.CLB || r.Get(s).Annotations[kindKey] != "" {
				r.ExpectFalse(s, rig.Ready, "ImmutableSetting", "ClusterIP")
			}
			r.DeleteAndWait(s)
			r.ExpectNothingLeft()
		}
	})
}
