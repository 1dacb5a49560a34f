package annotations

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func withBandwidthBilling(t *testing.T, test func(*testing.T, *scene)) {
	t.Parallel()
	rig.Bubble(t, rig.Options{Nodes: 1, DriftPeriod: 10 * time.Minute}, func(t *testing.T, r *rig.Rig) {
		s := &scene{Rig: r, t: t, kind: clb, ids: map[string]string{}}
		s.create(s.sellSpecs, s.with("instance-charge-type", "PayBySpec", "charge-type", "paybybandwidth", "bandwidth", "45"))
		s.update(s.with("charge-type", "paybytraffic"), rig.Unannotate("bandwidth"))
		test(t, s)
	})
}

// sellSpecs makes the account one that can still order PayBySpec.
func (s *scene) sellSpecs(*v1.Service) {
	s.Cloud.Configure(func(o *sim.Options) { o.SellsSpecs = true })
}

func (s *scene) billingOrders() int {
	return s.Cloud.Count(sim.Match{Action: "ModifyLoadBalancerInternetSpec"})
}

func TestBillingThatStartsTomorrowIsOrderedOnce(t *testing.T) {
	withBandwidthBilling(t, func(t *testing.T, s *scene) {
		time.Sleep(time.Hour)
		s.Start()
		equal(t, "the billing today", "paybybandwidth", s.CLB(s.web).InternetChargeType)
		time.Sleep(24 * time.Hour)
		equal(t, "the billing tomorrow", "paybytraffic", s.CLB(s.web).InternetChargeType)
		equal(t, "the orders", 1, s.billingOrders())
		equal(t, "the reports of drift", 0, len(s.Events(s.web, "DriftRepaired")))
		s.Expect(s.web, service.InSync, metav1.ConditionTrue, "InSync")

		s.console("ModifyLoadBalancerInternetSpec", "LoadBalancerId", s.instanceID(), "InternetChargeType", "paybybandwidth", "Bandwidth", "5")
		time.Sleep(time.Hour)
		equal(t, "the reports of a later change at the console", 1, len(s.Events(s.web, "DriftRepaired")))
	})
}

func TestBillingThatIsTakenBackEndsAsLastAsked(t *testing.T) {
	withBandwidthBilling(t, func(t *testing.T, s *scene) {
		s.annotate("charge-type", "paybybandwidth", "bandwidth", "60")
		time.Sleep(24 * time.Hour)
		equal(t, "the billing", "paybybandwidth", s.CLB(s.web).InternetChargeType)
		equal(t, "the bandwidth", 60, s.CLB(s.web).Bandwidth)
	})
}

func TestUDPCheckIsFittedToItsInterval(t *testing.T) {
	t.Parallel()
	inScene(t, nlb, func(t *testing.T, s *scene) {
		timing := func() map[string]string {
			byProtocol := map[string]string{}
			for _, listener := range s.listeners() {
				check := s.group(listener.GroupID).Attributes
				byProtocol[strings.ToLower(listener.Protocol)] = "every " + check["HealthCheckInterval"] + " for " + check["HealthCheckConnectTimeout"]
			}
			return byProtocol
		}
		s.create(rig.Ports(rig.TCP(80), rig.UDP(53)), s.with("health-check-interval", "2"))
		s.wantWell()
		equal(t, "the checks with a short interval", map[string]string{"tcp": "every 2 for 5", "udp": "every 2 for 2"}, timing())

		s.annotate("health-check-connect-timeout", "10")
		s.wantReady()
		s.wantWarning("NoEffect", "health-check-connect-timeout", "UDP")
		s.wantQuietAudit()
		equal(t, "the checks with both", map[string]string{"tcp": "every 2 for 10", "udp": "every 2 for 2"}, timing())

		s.update(rig.Unannotate("health-check-interval"))
		s.wantWell()
		equal(t, "the checks with a long timeout", map[string]string{"tcp": "every 5 for 10", "udp": "every 10 for 10"}, timing())

		s.update(rig.Unannotate("health-check-connect-timeout"))
		s.wantWell()
		equal(t, "the checks with neither", map[string]string{"tcp": "every 5 for 5", "udp": "every 5 for 5"}, timing())
	})
}

func TestUnknownZoneIsReportedAndCanBeCorrected(t *testing.T) {
	t.Parallel()
	inScene(t, clb, func(t *testing.T, s *scene) {
		s.create(s.with("master-zoneid", "cn-hangzhou-z"))
		s.Expect(s.web, service.Ready, metav1.ConditionFalse, "CloudRefused", "cn-hangzhou-z")
		s.annotate("master-zoneid", sim.ZoneI)
		s.wantWell()
		equal(t, "the instances", 1, s.instances())
	})
}
