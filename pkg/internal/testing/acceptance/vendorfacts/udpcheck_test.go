package vendorfacts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// udpCheck describes the health check of port 53.
func (s *settingsScene) udpCheck() string {
	return s.attribute(53, "HealthCheckType") + " every " + s.attribute(53, "HealthCheckInterval") + " for " + s.attribute(53, "HealthCheckConnectTimeout")
}

func (s *settingsScene) leaveTCPCheck() { s.setGroup(53, "HealthCheckConfig.HealthCheckType", "TCP") }

// gateOfFailingPod starts a gated pod that fails the balancer's check, and returns its gate two minutes later.
func (s *settingsScene) gateOfFailingPod() string {
	s.t.Helper()
	endpoint := s.gatedPod(2)
	s.Cloud.SetHealth(endpoint.Addresses[0], false)
	s.SetEndpoints(s.web, endpoint)
	time.Sleep(2 * time.Minute)
	return s.gateOf(endpoint).Reason
}

// gatedPod starts a pod that waits for its gate alone, and returns its endpoint.
func (s *settingsScene) gatedPod(n int) discoveryv1.Endpoint {
	s.t.Helper()
	endpoint, gate := s.numberedPod(n), podinfo.Gate("web")
	address := endpoint.Addresses[0]
	pod, err := s.Client.CoreV1().Pods("default").Create(s.t.Context(), &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: endpoint.TargetRef.Name, Labels: map[string]string{"app": "web"}},
		Spec:       v1.PodSpec{NodeName: "node-1", ReadinessGates: []v1.PodReadinessGate{{ConditionType: gate}}},
		Status: v1.PodStatus{Phase: v1.PodRunning, PodIP: address, PodIPs: []v1.PodIP{{IP: address}},
			Conditions: []v1.PodCondition{{Type: v1.ContainersReady, Status: v1.ConditionTrue}}},
	}, metav1.CreateOptions{})
	s.Must(err)
	endpoint.TargetRef = &v1.ObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID}
	endpoint.Conditions = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false), Terminating: new(false)}
	return endpoint
}

func (s *settingsScene) gateOf(endpoint discoveryv1.Endpoint) v1.PodCondition {
	s.t.Helper()
	pod, err := s.Client.CoreV1().Pods("default").Get(s.t.Context(), endpoint.TargetRef.Name, metav1.GetOptions{})
	s.Must(err)
	return rig.Find(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == podinfo.Gate("web") })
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
		inSettingsScene(t, want, alibaba.NLB, func(s *settingsScene) {
			s.serve(rig.Ports(rig.TCP(80), rig.UDP(53)), stated)
			s.equal("the check", want, s.udpCheck())
			s.equal("the check of the TCP port", "TCP", s.attribute(80, "HealthCheckType"))
			s.equal("the later changes", 0, s.writes()["UpdateServerGroupAttribute"])
			s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
			s.expectSteady()
		})
	}
}

func TestACheckThatIsTurnedOnLaterGoesOverUDP(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.Ports(rig.UDP(53)), rig.Annotate("health-check-flag", "off"))
		s.edit(rig.Annotate("health-check-flag", "on"))
		s.equal("the check", "UDP every 5 for 5", s.udpCheck())
		s.expectSteady()
	})
}

func TestAnUpgradeMendsATCPCheckOnAUDPPort(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.Ports(rig.UDP(53)))
		record := s.web.Annotations[annotation.Record]
		s.upgradeFrom(s.leaveTCPCheck)
		s.equal("the check", "UDP every 5 for 5", s.udpCheck())
		s.equal("the writes of the upgrade", map[string]int{"UpdateServerGroupAttribute": 1}, s.writes())
		s.equal("the record", record, s.Get(s.web).Annotations[annotation.Record])
		s.expectSteady()
	})
}

func TestATCPCheckThatCanPassStaysAndHoldsGates(t *testing.T) {
	t.Parallel()
	for name, stated := range map[string]rig.Edit{
		"TCP on the same port": rig.Ports(onBackendPort(rig.UDP(53), 5353), onBackendPort(rig.TCP(80), 5353)),
		"a port of its own":    rig.Annotate("health-check-connect-port", "8081"),
	} {
		inSettingsScene(t, name, alibaba.NLB, func(s *settingsScene) {
			s.serve(rig.ENI, rig.Ports(rig.UDP(53)), stated)
			s.upgradeFrom(s.leaveTCPCheck)
			s.equal("the writes of the upgrade", map[string]int{}, s.writes())
			s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
			s.equal("the gate", "ServerUnhealthy", s.gateOfFailingPod())
		})
	}
}

func TestGatesWaitForAUDPCheck(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.ENI, rig.Ports(rig.UDP(53)))
		s.equal("the gate", "ServerUnhealthy", s.gateOfFailingPod())
	})
}

func (s *settingsScene) expectGatesToSkipTheCheck() {
	s.t.Helper()
	s.equal("the gate", "ServerRegistered", s.gateOfFailingPod())
	s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionFalse, "NoEffect", "health-check-type", "cannot pass", "gates wait for it only briefly")
}

func TestGatesGiveUpOnAnAnnotatedCheckThatCannotPass(t *testing.T) {
	t.Parallel()
	for _, checkType := range []string{"TCP", "HTTP"} {
		inSettingsScene(t, checkType, alibaba.NLB, func(s *settingsScene) {
			s.serve(rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-flag", "on", "health-check-type", checkType))
			s.equal("the check", checkType+" every 5 for 5", s.udpCheck())
			s.expectGatesToSkipTheCheck()
			s.expectSteady()
		})
	}
}

func TestGatesWaitForTheTCPPortBesideACheckThatCannotPass(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.ENI, rig.Ports(onBackendPort(rig.UDP(53), 5353), rig.TCP(80)), rig.Annotate("health-check-type", "TCP"))
		s.equal("the gate", "ServerUnhealthy", s.gateOfFailingPod())
	})
}

func TestAnAdoptedCheckThatCannotPassStaysUntilAnEdit(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate(string(annotation.GateMode), "healthy"))
		s.takeOver(s.leaveTCPCheck)
		s.equal("the writes of the takeover", map[string]int{}, s.writes())
		s.expectGatesToSkipTheCheck()
		s.expectSteady()

		s.edit(rig.Annotate("idle-timeout", "15"))
		s.equal("the check after an edit", "UDP every 5 for 5", s.udpCheck())
		s.Expect(s.web, "LoadBalancerSettingsEffective", metav1.ConditionTrue, "")
	})
}

// A DNS server listens on TCP too, whatever its Service lists.
func TestGatesWaitForATCPCheckThatPassesOnAUDPPort(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.serve(rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-type", "TCP"))
		pod := s.gatedPod(2)
		s.Cloud.SetHealth(pod.Addresses[0], false)
		s.Hurry(func() { s.SetEndpoints(s.web, pod) })
		time.Sleep(20 * time.Second)
		s.equal("whether the gate is open before the check passes", false, s.gateOf(pod).Status == v1.ConditionTrue)

		s.Cloud.SetHealth(pod.Addresses[0], true)
		time.Sleep(time.Minute)
		s.equal("the gate", "Registered, and healthy on every port", s.gateOf(pod).Message)
	})
}

func TestGatesGiveUpOnACheckThatCannotPassThoughTheHealthListIsCutShort(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.Cloud.Configure(func(o *sim.Options) { o.Answers.HealthListLimit = 2 })
		s.serve(rig.ENI, rig.Ports(rig.UDP(53)), rig.Annotate("health-check-type", "TCP"))
		pods := []discoveryv1.Endpoint{s.gatedPod(2), s.gatedPod(3), s.gatedPod(4)}
		for _, pod := range pods {
			s.Cloud.SetHealth(pod.Addresses[0], false)
		}
		s.SetEndpoints(s.web, pods...)
		time.Sleep(2 * time.Minute)
		for _, pod := range pods {
			s.equal("the gate", v1.ConditionTrue, s.gateOf(pod).Status)
		}
	})
}
