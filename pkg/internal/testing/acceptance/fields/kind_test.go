package fields

import (
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func (b bench) restartWith(change func(*config.Settings)) {
	b.t.Helper()
	b.Options.Configure = func(o *loadbalancer.Options) { change(&o.Settings) }
	b.Start()
}

func TestDefaultKindIsForNewServices(t *testing.T) {
	run(t, clb, func(b bench) {
		old := b.ready(b.web())
		inherited := b.ready(b.Create(rig.Service(clb, "inherited")))
		b.inherit(inherited, func(*v1.Service) {})
		b.restartWith(func(s *config.Settings) { s.DefaultLoadBalancerKind = config.KindNLB })
		b.equal("writes", b.Cloud.Count(sim.Match{Writes: true}), 0)

		fresh := b.ready(b.Create(rig.Service(clb, "fresh")))
		b.equal("the new Service's address", b.ingress(fresh).Hostname, b.NLB(fresh).DNSName)
		b.CLB(b.ready(b.Create(rig.Service(clb, "classic", rig.Annotate("alicloud-ccm.io/kind", "clb")))))
		b.CLB(b.ready(b.Create(rig.Service(clb, "reuses", rig.Annotate("id", b.existing())))))

		forgetStatus := func(s *v1.Service) { s.Status = v1.ServiceStatus{} }
		b.ready(b.Update(old, forgetStatus))
		b.equal("the address of a CLB whose status was lost", b.ingress(old), old.Status.LoadBalancer.Ingress[0])

		b.restartWith(func(*config.Settings) {})
		b.ready(b.Update(fresh, forgetStatus))
		b.equal("the address under the old default", b.ingress(fresh), fresh.Status.LoadBalancer.Ingress[0])
	})
}

func TestDefaultZones(t *testing.T) {
	run(t, nlb, func(b bench) {
		zones := func(name string) (list []string) {
			for _, zone := range b.NLB(b.ready(b.Create(rig.Service(nlb, name)))).Zones {
				list = append(list, zone.Zone+":"+zone.VSwitchID)
			}
			return list
		}
		h, i := sim.ZoneH+":"+sim.VSwitchH, sim.ZoneI+":"+sim.VSwitchI
		b.equal("from the cloud config", zones("configured"), []string{h, i})

		b.restartWith(func(s *config.Settings) { s.VSwitchIDs = nil })
		b.refused(b.Create(rig.Service(nlb, "lonely")), "", "zone-maps")
		b.AddNode("node-2", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = sim.ZoneI })
		b.Audit()
		b.equal("from the nodes", zones("found"), []string{h, i})

		b.Cloud.ResetCalls()
		b.Cloud.AddVSwitch(sim.VSwitch{Zone: "cn-hangzhou-j", CIDR: "10.32.0.0/16"})
		b.AddNode("node-3", func(n *v1.Node) { n.Labels[v1.LabelTopologyZone] = "cn-hangzhou-j" })
		b.Audit()
		b.equal("changes of zones", b.Cloud.Count(sim.Match{Action: "UpdateLoadBalancerZones"}), 0)
	})
}
