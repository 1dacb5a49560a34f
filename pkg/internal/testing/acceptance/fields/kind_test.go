package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestDefaultKindIsForNewServices(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		old := r.AwaitReady(r.CreateWeb())
		inherited := r.AwaitReady(r.Create(rig.Service(rig.CLB, "inherited")))
		inherit(r, inherited, func(*v1.Service) {})
		r.StartWith(func(s *rig.Settings) { s.DefaultLoadBalancerKind = "nlb" })
		r.Equal("writes", r.Cloud.Count(sim.Match{Writes: true}), 0)

		fresh := r.AwaitReady(r.Create(rig.Service(rig.CLB, "fresh")))
		r.Equal("the new Service's address", ingressOf(r, fresh).Hostname, r.NLB(fresh).DNSName)
		r.CLB(r.AwaitReady(r.Create(rig.Service(rig.CLB, "classic", rig.Annotate("alicloud-ccm.io/kind", "clb")))))
		r.CLB(r.AwaitReady(r.Create(rig.Service(rig.CLB, "reuses", rig.Annotate("id", r.MakePrivateBalancer())))))

		forgetStatus := func(s *v1.Service) { s.Status = v1.ServiceStatus{} }
		r.AwaitReady(r.Update(old, forgetStatus))
		r.Equal("the address of a CLB whose status was lost", ingressOf(r, old), old.Status.LoadBalancer.Ingress[0])

		r.StartWith(func(*rig.Settings) {})
		r.AwaitReady(r.Update(fresh, forgetStatus))
		r.Equal("the address under the old default", ingressOf(r, fresh), fresh.Status.LoadBalancer.Ingress[0])
	})
}

func TestDefaultZones(t *testing.T) {
	rig.Run(t, rig.NLB, oneNode(), func(r *rig.Rig) {
		zones := func(name string) (list []string) {
			for _, zone := range r.NLB(r.AwaitReady(r.Create(rig.Service(rig.NLB, name)))).Zones {
				list = append(list, zone.Zone+":"+zone.VSwitchID)
			}
			return list
		}
		h, i := sim.ZoneH+":"+sim.VSwitchH, sim.ZoneI+":"+sim.VSwitchI
		r.Equal("from the cloud config", zones("configured"), []string{h, i})

		r.StartWith(func(s *rig.Settings) { s.VSwitchIDs = nil })
		r.ExpectFalse(r.Create(rig.Service(rig.NLB, "lonely")), rig.Ready, "", "zone-maps")
		r.AddNode("node-2", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = sim.ZoneI })
		r.Audit()
		r.Equal("from the nodes", zones("found"), []string{h, i})

		r.Cloud.ResetCalls()
		r.Cloud.AddVSwitch(sim.VSwitch{Zone: "cn-hangzhou-j", CIDR: "10.32.0.0/16"})
		r.AddNode("node-3", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = "cn-hangzhou-j" })
		r.Audit()
		r.Equal("changes of zones", r.Calls("UpdateLoadBalancerZones"), 0)
	})
}
