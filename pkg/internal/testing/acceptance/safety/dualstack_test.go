package safety

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func dualStack(policy v1.IPFamilyPolicy) rig.Edit {
	return func(s *v1.Service) {
		s.Spec.IPFamilyPolicy = &policy
		s.Spec.IPFamilies = []v1.IPFamily{v1.IPv4Protocol, v1.IPv6Protocol}
	}
}

func (b bench) zonesWithoutIPv6() rig.Edit {
	h := b.Cloud.AddVSwitch(sim.VSwitch{Zone: sim.ZoneH, CIDR: "10.32.0.0/16"})
	i := b.Cloud.AddVSwitch(sim.VSwitch{Zone: sim.ZoneI, CIDR: "10.33.0.0/16"})
	return rig.Annotate("zone-maps", h.Zone+":"+h.ID+","+i.Zone+":"+i.ID)
}

func TestPreferredDualStackFallsBackToIPv4(t *testing.T) {
	run(t, nlb, func(b bench) {
		zones := b.zonesWithoutIPv6()
		web := b.serve("web", dualStack(v1.IPFamilyPolicyPreferDualStack), zones)
		b.equal("the family without IPv6", strings.ToLower(b.NLB(web).IPVersion), "ipv4")
		b.expectServing(80, "node-1", "node-2")
		b.expectNoWrite("a restart", b.restart)
		b.expectTrue(web, ready, inSync)

		able := b.serve("able", dualStack(v1.IPFamilyPolicyPreferDualStack), tcpPorts(81))
		b.equal("the family with IPv6", b.NLB(able).IPVersion, "DualStack")

		strict := b.create("strict", dualStack(v1.IPFamilyPolicyRequireDualStack), tcpPorts(82), zones)
		b.expectFalse(strict, ready, "")
		b.equal("the NLBs", len(b.Cloud.NLBs()), 2)
	})
}
