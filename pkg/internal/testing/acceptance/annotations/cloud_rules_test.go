package annotations

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func withBandwidthBilling(t *testing.T, test func(*subject)) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1, DriftPeriod: 10 * time.Minute}, func(r *rig.Rig) {
		s := newSubject(r)
		s.create(s.sellSpecs, s.with("instance-charge-type", "PayBySpec", "charge-type", "paybybandwidth", "bandwidth", "45"))
		s.update(s.with("charge-type", "paybytraffic"), rig.Unannotate("bandwidth"))
		test(s)
	})
}

// sellSpecs makes the account one that can still order PayBySpec.
func (r *subject) sellSpecs(*v1.Service) {
	r.Cloud.Configure(func(o *sim.Options) { o.SellsSpecs = true })
}

func (r *subject) billingOrders() int {
	return r.Calls("ModifyLoadBalancerInternetSpec")
}

func TestBillingThatStartsTomorrowIsOrderedOnce(t *testing.T) {
	withBandwidthBilling(t, func(r *subject) {
		time.Sleep(time.Hour)
		r.Start()
		r.Equal("the billing today", r.CLB(r.Web).InternetChargeType, "paybybandwidth")
		time.Sleep(24 * time.Hour)
		r.Equal("the billing tomorrow", r.CLB(r.Web).InternetChargeType, "paybytraffic")
		r.Equal("the orders", r.billingOrders(), 1)
		r.Equal("the reports of drift", len(r.Events(r.Web, "DriftRepaired")), 0)
		r.Expect(r.Web, rig.InSync, metav1.ConditionTrue, "InSync")

		r.console("ModifyLoadBalancerInternetSpec", "LoadBalancerId", r.BalancerID(r.Web), "InternetChargeType",
			"paybybandwidth", "Bandwidth", "5")
		time.Sleep(time.Hour)
		r.Equal("the reports of a later change at the console", len(r.Events(r.Web, "DriftRepaired")), 1)
	})
}

func TestBillingThatIsTakenBackEndsAsLastAsked(t *testing.T) {
	withBandwidthBilling(t, func(r *subject) {
		r.annotate("charge-type", "paybybandwidth", "bandwidth", "60")
		time.Sleep(24 * time.Hour)
		r.Equal("the billing", r.CLB(r.Web).InternetChargeType, "paybybandwidth")
		r.Equal("the bandwidth", r.CLB(r.Web).Bandwidth, 60)
	})
}

func TestUDPCheckIsFittedToItsInterval(t *testing.T) {
	run(t, rig.NLB, func(r *subject) {
		timing := func() map[string]string {
			byProtocol := map[string]string{}
			for _, listener := range r.BalancerOf(r.Web).Listeners {
				check := r.Group(listener.GroupID).Attributes
				pace := "every " + check["HealthCheckInterval"] + " for " + check["HealthCheckConnectTimeout"]
				byProtocol[strings.ToLower(listener.Protocol)] = pace
			}
			return byProtocol
		}
		r.create(rig.Ports(rig.TCP(80), rig.UDP(53)), r.with("health-check-interval", "2"))
		r.expectWell()
		r.Equal("the checks with a short interval", timing(), map[string]string{"tcp": "every 2 for 5", "udp": "every 2 for 2"})

		r.annotate("health-check-connect-timeout", "10")
		r.expectReady()
		r.expectWarning("NoEffect", "health-check-connect-timeout", "UDP")
		r.expectQuietAudit()
		r.Equal("the checks with both", timing(), map[string]string{"tcp": "every 2 for 10", "udp": "every 2 for 2"})

		r.update(rig.Unannotate("health-check-interval"))
		r.expectWell()
		r.Equal("the checks with a long timeout", timing(), map[string]string{"tcp": "every 5 for 10", "udp": "every 10 for 10"})

		r.update(rig.Unannotate("health-check-connect-timeout"))
		r.expectWell()
		r.Equal("the checks with neither", timing(), map[string]string{"tcp": "every 5 for 5", "udp": "every 5 for 5"})
	})
}

func TestUnknownZoneIsReportedAndCanBeCorrected(t *testing.T) {
	run(t, rig.CLB, func(r *subject) {
		r.create(r.with("master-zoneid", "cn-hangzhou-z"))
		r.ExpectFalse(r.Web, rig.Ready, "CloudRefused", "cn-hangzhou-z")
		r.annotate("master-zoneid", sim.ZoneI)
		r.expectWell()
		r.Equal("the instances", r.instances(), 1)
	})
}
