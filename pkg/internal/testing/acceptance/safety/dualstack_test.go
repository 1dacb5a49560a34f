package safety

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func zonesWithoutIPv6(r *rig.Rig) rig.Edit {
	h := r.Cloud.AddVSwitch(sim.VSwitch{Zone: sim.ZoneH, CIDR: "10.32.0.0/16"})
	i := r.Cloud.AddVSwitch(sim.VSwitch{Zone: sim.ZoneI, CIDR: "10.33.0.0/16"})
	return rig.Annotate("zone-maps", h.Zone+":"+h.ID+","+i.Zone+":"+i.ID)
}

func TestPreferredDualStackFallsBackToIPv4(t *testing.T) {
	rig.Run(t, rig.NLB, twoNodes(), func(r *rig.Rig) {
		zones := zonesWithoutIPv6(r)
		web := r.Serve("web", rig.DualStack(v1.IPFamilyPolicyPreferDualStack), zones)
		r.Equal("the family without IPv6", strings.ToLower(r.NLB(web).IPVersion), "ipv4")
		r.ExpectServing(80, "node-1", "node-2")
		r.ExpectNoWrite(r.Restart)
		r.ExpectTrue(web, rig.Ready, rig.InSync)

		able := r.Serve("able", rig.DualStack(v1.IPFamilyPolicyPreferDualStack), rig.TCPPorts(81))
		r.Equal("the family with IPv6", r.NLB(able).IPVersion, "DualStack")

		strict := r.Deploy("strict", rig.DualStack(v1.IPFamilyPolicyRequireDualStack), rig.TCPPorts(82), zones)
		r.ExpectFalse(strict, rig.Ready, "")
		r.Equal("the NLBs", len(r.Cloud.NLBs()), 2)
	})
}
