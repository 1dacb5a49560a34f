package vendorfacts

import (
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func billingOf(r *rig.Rig) string {
	instance := r.CLB(r.Web)
	return instance.InstanceChargeType + " " + instance.Spec
}

func TestASpecAloneOrdersNothingThatIsOffSale(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Annotate("spec", "slb.s2.small"))
		r.Equal("the billing", billingOf(r), "PayByCLCU slb.lcu.elastic")
		r.ExpectFalse(r.Web, rig.SettingsEffective, "NoEffect", "spec: does nothing without instance-charge-type: PayBySpec")
		expectSteady(r)
	})
}

func TestPayBySpecIsOrderedWhenAnnotated(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.SellsSpecs = true })
		serveWeb(r, rig.Annotate("spec", "slb.s2.small", "instance-charge-type", "PayBySpec"))
		r.Equal("the billing", billingOf(r), "PayBySpec slb.s2.small")
	})
}

func TestAnInstanceThatPaysBySpecGoesOnFollowingASpecAlone(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Annotate("spec", "slb.s2.small"))
		upgradeFrom(r, func() {
			r.Do("ModifyLoadBalancerInstanceChargeType", "LoadBalancerId", r.CLB(r.Web).ID,
				"InstanceChargeType", "PayBySpec", "LoadBalancerSpec", "slb.s2.small")
		})
		r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{})
		r.ExpectTrue(r.Web, rig.SettingsEffective)
		editWeb(r, rig.Annotate("spec", "slb.s3.small"))
		r.Equal("the billing", billingOf(r), "PayBySpec slb.s3.small")
	})
}
