package vendorfacts

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// checkTarget says what the health check of port 80 asks.
func (s *settingsScene) checkTarget() string {
	s.t.Helper()
	service := s.Get(s.web)
	switch check := strings.ToLower(s.attribute(80, "HealthCheckType")) + ":" + s.attribute(80, "HealthCheckConnectPort"); check {
	case "http:" + strconv.Itoa(int(service.Spec.HealthCheckNodePort)):
		return "kube-proxy"
	case "tcp:", "tcp:0", "tcp:" + strconv.Itoa(int(service.Spec.Ports[0].NodePort)):
		return "the node port"
	default:
		return check
	}
}

// forbidHeadersOnHTTPChecks fails the test if a listener ever has both the PROXY header and an HTTP check.
func (s *settingsScene) forbidHeadersOnHTTPChecks() {
	var seen atomic.Bool
	stop := s.Cloud.OnChange(func(cloud sim.Snapshot) {
		for _, instance := range cloud.CLBs {
			for _, l := range instance.Listeners {
				seen.CompareAndSwap(false, l.Attributes["ProxyProtocolV2Enabled"] == "true" && l.Attributes["HealthCheckType"] == "http")
			}
		}
		for _, instance := range cloud.NLBs {
			for _, l := range instance.Listeners {
				group := rig.Find(cloud.NLBGroups, func(g sim.ServerGroup) bool { return g.ID == l.GroupID })
				seen.CompareAndSwap(false, l.Attributes["ProxyProtocolEnabled"] == "true" && group.Attributes["HealthCheckType"] == "HTTP")
			}
		}
	})
	s.t.Cleanup(func() {
		stop()
		s.equal("whether kube-proxy was ever checked beside the PROXY protocol", false, seen.Load())
	})
}

func TestKubeProxyIsNotCheckedBesideTheProxyProtocol(t *testing.T) {
	t.Parallel()
	inSettingsScenes(t, "", func(s *settingsScene) {
		s.forbidHeadersOnHTTPChecks()
		s.serve(rig.Local, rig.Annotate("proxy-protocol", "on"))
		s.equal("what is checked", "the node port", s.checkTarget())
		s.equal("the pace of the check", "2 2", s.attribute(80, "HealthCheckInterval")+" "+s.attribute(80, "HealthyThreshold"))
		s.expectSteady()
	})
}

func TestKubeProxyIsNotCheckedBesideTheProxyProtocolOnANodePortThatUDPShares(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		udp, tcp := rig.UDP(53), rig.TCP(80)
		udp.NodePort, tcp.NodePort = 31053, 31053
		s.serve(rig.Local, rig.Ports(udp, tcp), rig.Annotate("proxy-protocol", "on"))
		s.equal("what is checked", "the node port", s.checkTarget())
	})
}

func TestTheCheckMovesWithTheProxyProtocol(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		inSettingsScenes(t, policy, func(s *settingsScene) {
			s.forbidHeadersOnHTTPChecks()
			s.serve(rig.Local, stated)
			for _, step := range []struct {
				name   string
				edit   rig.Edit
				target string
			}{
				{"on", rig.Annotate("proxy-protocol", "on"), "the node port"},
				{"unreadable", rig.Annotate("proxy-protocol", "maybe"), "the node port"},
				{"off", rig.Annotate("proxy-protocol", "off"), "kube-proxy"},
				{"on again", rig.Annotate("proxy-protocol", "on"), "the node port"},
				{"removed", rig.Unannotate("proxy-protocol"), "kube-proxy"},
			} {
				s.edit(step.edit)
				s.equal("what is checked with the header "+step.name, step.target, s.checkTarget())
				s.expectSteady()
			}
		})
	})
}

func TestTheHeaderWaitsForTheCheckToMove(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.NLB, func(s *settingsScene) {
		s.forbidHeadersOnHTTPChecks()
		s.serve(rig.Local)
		for _, step := range []struct{ header, refused, target string }{
			{"on", "UpdateServerGroupAttribute", "the node port"},
			{"off", "UpdateListenerAttribute", "kube-proxy"},
		} {
			s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: step.refused}, FailJob: true, Times: 1})
			s.edit(rig.Annotate("proxy-protocol", step.header))
			s.equal("what is checked", step.target, s.checkTarget())
		}
	})
}

func TestAnUpgradeTakesTheCheckOffKubeProxyBesideTheProxyProtocol(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		inSettingsScenes(t, policy, func(s *settingsScene) {
			s.serve(rig.Local, stated, rig.Annotate("proxy-protocol", "on"))
			record, port := s.web.Annotations[annotation.Record], strconv.Itoa(int(s.web.Spec.HealthCheckNodePort))
			mend := "SetLoadBalancerTCPListenerAttribute"
			s.upgradeFrom(func() {
				if s.kind == alibaba.CLB {
					s.setListener(80, "HealthCheckType", "http", "HealthCheckConnectPort", port, "HealthCheckURI", "/healthz")
					return
				}
				mend = "UpdateServerGroupAttribute"
				s.setGroup(80, "HealthCheckConfig.HealthCheckType", "HTTP", "HealthCheckConfig.HealthCheckConnectPort", port,
					"HealthCheckConfig.HealthCheckUrl", "/healthz")
			})
			s.equal("what is checked", "the node port", s.checkTarget())
			s.equal("the writes of the upgrade", map[string]int{mend: 1}, s.writes())
			s.equal("the record", record, s.Get(s.web).Annotations[annotation.Record])
			s.expectSteady()
		})
	})
}

func TestAHeaderFromTheConsoleTakesTheCheckOffKubeProxy(t *testing.T) {
	t.Parallel()
	inSettingsScene(t, "", alibaba.CLB, func(s *settingsScene) {
		s.serve(rig.Local)
		s.upgradeFrom(func() { s.setListener(80, "ProxyProtocolV2Enabled", "true") })
		s.equal("what is checked", "the node port", s.checkTarget())
		s.expectSteady()
	})
}
