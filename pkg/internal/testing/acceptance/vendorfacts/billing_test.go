package vendorfacts

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func (s *settingsScene) billing() string {
	instance := s.CLB(s.web)
	return instance.InstanceChargeType + " " + instance.Spec
}

func TestASpecAloneOrdersNothingThatIsOffSale(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		s.serve(rig.Annotate("spec", "slb.s2.small"))
		s.equal("the billing", "PayByCLCU slb.lcu.elastic", s.billing())
		s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionFalse, "NoEffect", "spec: does nothing without instance-charge-type: PayBySpec")
		s.expectSteady()
	})
}

func TestPayBySpecIsOrderedWhenAnnotated(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		s.Cloud.Configure(func(o *sim.Options) { o.SellsSpecs = true })
		s.serve(rig.Annotate("spec", "slb.s2.small", "instance-charge-type", "PayBySpec"))
		s.equal("the billing", "PayBySpec slb.s2.small", s.billing())
	})
}

func TestAnInstanceThatPaysBySpecGoesOnFollowingASpecAlone(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		s.serve(rig.Annotate("spec", "slb.s2.small"))
		s.upgradeFrom(func() {
			s.Console(sim.ProductSLB, "ModifyLoadBalancerInstanceChargeType", "LoadBalancerId", s.CLB(s.web).ID,
				"InstanceChargeType", "PayBySpec", "LoadBalancerSpec", "slb.s2.small")
		})
		s.equal("the writes of the upgrade", map[string]int{}, s.writes())
		s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
		s.edit(rig.Annotate("spec", "slb.s3.small"))
		s.equal("the billing", "PayBySpec slb.s3.small", s.billing())
	})
}
