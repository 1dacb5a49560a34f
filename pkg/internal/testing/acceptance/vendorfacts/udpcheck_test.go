package vendorfacts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// udpCheck describes the health check of port 53.
func udpCheck(r *rig.Rig) string {
	return r.Attribute(53, "HealthCheckType") + " every " + r.Attribute(53, "HealthCheckInterval") + " for " + r.Attribute(53,
		"HealthCheckConnectTimeout")
}

func leaveTCPCheck(r *rig.Rig) { setGroup(r, 53, "HealthCheckConfig.HealthCheckType", "TCP") }

// gateOfFailingPod starts a gated pod that fails the balancer's check, and returns its gate two minutes later.
func gateOfFailingPod(r *rig.Rig) string {
	r.T.Helper()
	endpoint := r.GatedPod("node-1", "10.1.0.2")
	r.Cloud.SetHealth(endpoint.Addresses[0], false)
	r.SetEndpoints(r.Web, endpoint)
	time.Sleep(2 * time.Minute)
	return r.GateOf(endpoint).Reason
}

func onBackendPort(port v1.ServicePort, target int32) v1.ServicePort {
	port.TargetPort = intstr.FromInt32(target)
	return port
}

func TestANewUDPGroupIsCheckedOverUDP(t *testing.T) {
	t.Parallel()
	for want, stated := range map[string]rig.Edit{
		"UDP every 5 for 5": rig.Annotate(),
		"UDP every 2 for 2": rig.Annotate("health-check-interval", "2"),
		"UDP every 8 for 8": rig.Annotate("health-check-connect-timeout", "8"),
	} {
		rig.Case(t, want, rig.NLB, gated(), func(r *rig.Rig) {
			serveWeb(r, rig.Ports(rig.TCP(80), rig.UDP(53)), stated)
			r.Equal("the check", udpCheck(r), want)
			r.Equal("the check of the TCP port", r.Attribute(80, "HealthCheckType"), "TCP")
			r.Equal("the later changes", r.WriteCounts()["UpdateServerGroupAttribute"], 0)
			r.ExpectTrue(r.Web, rig.SettingsEffective)
			expectSteady(r)
		})
	}
}

func TestACheckThatIsTurnedOnLaterGoesOverUDP(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-flag", "off"))
		editWeb(r, rig.Annotate("health-check-flag", "on"))
		r.Equal("the check", udpCheck(r), "UDP every 5 for 5")
		expectSteady(r)
	})
}

func TestAnUpgradeMendsATCPCheckOnAUDPPort(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Ports(rig.UDP(53)))
		record := r.Web.Annotations[rig.RecordAnnotation]
		upgradeFrom(r, func() { leaveTCPCheck(r) })
		r.Equal("the check", udpCheck(r), "UDP every 5 for 5")
		r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{"UpdateServerGroupAttribute": 1})
		r.Equal("the record", r.Get(r.Web).Annotations[rig.RecordAnnotation], record)
		expectSteady(r)
	})
}

func TestATCPCheckThatCanPassStaysAndHoldsGates(t *testing.T) {
	t.Parallel()
	for name, stated := range map[string]rig.Edit{
		"TCP on the same port": rig.Ports(onBackendPort(rig.UDP(53), 5353), onBackendPort(rig.TCP(80), 5353)),
		"a port of its own":    rig.Annotate("health-check-connect-port", "8081"),
	} {
		rig.Case(t, name, rig.NLB, gated(), func(r *rig.Rig) {
			serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)), stated)
			upgradeFrom(r, func() { leaveTCPCheck(r) })
			r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{})
			r.ExpectTrue(r.Web, rig.SettingsEffective)
			r.Equal("the gate", gateOfFailingPod(r), "ServerUnhealthy")
		})
	}
}

func TestGatesWaitForAUDPCheck(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)))
		r.Equal("the gate", gateOfFailingPod(r), "ServerUnhealthy")
	})
}

func expectGatesToSkipTheCheck(r *rig.Rig) {
	r.T.Helper()
	r.Equal("the gate", gateOfFailingPod(r), "ServerRegistered")
	r.ExpectFalse(r.Web, rig.SettingsEffective, "NoEffect", "health-check-type", "cannot pass", "gates wait for it only briefly")
}

func TestGatesGiveUpOnAnAnnotatedCheckThatCannotPass(t *testing.T) {
	t.Parallel()
	for _, checkType := range []string{"TCP", "HTTP"} {
		rig.Case(t, checkType, rig.NLB, gated(), func(r *rig.Rig) {
			serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-flag", "on", "health-check-type", checkType))
			r.Equal("the check", udpCheck(r), checkType+" every 5 for 5")
			expectGatesToSkipTheCheck(r)
			expectSteady(r)
		})
	}
}

func TestGatesWaitForTheTCPPortBesideACheckThatCannotPass(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Ports(onBackendPort(rig.UDP(53), 5353), rig.TCP(80)), rig.Annotate("health-check-type", "TCP"))
		r.Equal("the gate", gateOfFailingPod(r), "ServerUnhealthy")
	})
}

func TestAnAdoptedCheckThatCannotPassStaysUntilAnEdit(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("alicloud-ccm.io/readiness-gate", "healthy"))
		takeOver(r, func() { leaveTCPCheck(r) })
		r.Equal("the writes of the takeover", r.WriteCounts(), map[string]int{})
		expectGatesToSkipTheCheck(r)
		expectSteady(r)

		editWeb(r, rig.Annotate("idle-timeout", "15"))
		r.Equal("the check after an edit", udpCheck(r), "UDP every 5 for 5")
		r.ExpectTrue(r.Web, rig.SettingsEffective)
	})
}

// A DNS server listens on TCP too, whatever its Service lists.
func TestGatesWaitForATCPCheckThatPassesOnAUDPPort(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-type", "TCP"))
		pod := r.GatedPod("node-1", "10.1.0.2")
		r.Cloud.SetHealth(pod.Addresses[0], false)
		r.Hurry(func() { r.SetEndpoints(r.Web, pod) })
		time.Sleep(20 * time.Second)
		r.Equal("whether the gate is open before the check passes", r.GateOf(pod).Status == v1.ConditionTrue, false)

		r.Cloud.SetHealth(pod.Addresses[0], true)
		time.Sleep(time.Minute)
		r.Equal("the gate", r.GateOf(pod).Message, "Registered, and healthy on every port")
	})
}

func TestGatesGiveUpOnACheckThatCannotPassThoughTheHealthListIsCutShort(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		serveWeb(r, rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-type", "TCP"))
		pods := []discoveryv1.Endpoint{r.GatedPod("node-1", "10.1.0.2"), r.GatedPod("node-1", "10.1.0.3"), r.GatedPod("node-1", "10.1.0.4")}
		for _, pod := range pods {
			r.Cloud.SetHealth(pod.Addresses[0], false)
		}
		r.SetEndpoints(r.Web, pods...)
		time.Sleep(2 * time.Minute)
		for _, pod := range pods {
			r.Equal("the gate", r.GateOf(pod).Status, v1.ConditionTrue)
		}
	})
}
