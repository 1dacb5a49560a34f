package vendorfacts

import (
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// checkTarget says what the health check of port 80 asks.
func checkTarget(r *rig.Rig) string {
	r.T.Helper()
	service := r.Get(r.Web)
	switch check := strings.ToLower(r.Attribute(80, "HealthCheckType")) + ":" + r.Attribute(80, "HealthCheckConnectPort"); check {
	case "http:" + strconv.Itoa(int(service.Spec.HealthCheckNodePort)):
		return "kube-proxy"
	case "tcp:", "tcp:0", "tcp:" + strconv.Itoa(int(service.Spec.Ports[0].NodePort)):
		return "the node port"
	default:
		return check
	}
}

// forbidHeadersOnHTTPChecks fails the test if a listener ever has both the PROXY header and an HTTP check.
func forbidHeadersOnHTTPChecks(r *rig.Rig) {
	var seen atomic.Bool
	stop := r.Cloud.OnChange(func(cloud sim.Snapshot) {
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
	r.T.Cleanup(func() {
		stop()
		r.Equal("whether kube-proxy was ever checked beside the PROXY protocol", seen.Load(), false)
	})
}

func TestKubeProxyIsNotCheckedBesideTheProxyProtocol(t *testing.T) {
	rig.RunBoth(t, gated(), func(r *rig.Rig) {
		forbidHeadersOnHTTPChecks(r)
		serveWeb(r, rig.Local, rig.Annotate("proxy-protocol", "on"))
		r.Equal("what is checked", checkTarget(r), "the node port")
		r.Equal("the pace of the check", r.Attribute(80, "HealthCheckInterval")+" "+r.Attribute(80, "HealthyThreshold"), "2 2")
		expectSteady(r)
	})
}

func TestKubeProxyIsNotCheckedBesideTheProxyProtocolOnANodePortThatUDPShares(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		udp, tcp := rig.UDP(53), rig.TCP(80)
		udp.NodePort, tcp.NodePort = 31053, 31053
		serveWeb(r, rig.Local, rig.Ports(udp, tcp), rig.Annotate("proxy-protocol", "on"))
		r.Equal("what is checked", checkTarget(r), "the node port")
	})
}

func TestTheCheckMovesWithTheProxyProtocol(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		rig.CaseBoth(t, policy, gated(), func(r *rig.Rig) {
			forbidHeadersOnHTTPChecks(r)
			serveWeb(r, rig.Local, stated)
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
				editWeb(r, step.edit)
				r.Equal("what is checked with the header "+step.name, checkTarget(r), step.target)
				expectSteady(r)
			}
		})
	})
}

func TestTheHeaderWaitsForTheCheckToMove(t *testing.T) {
	rig.Run(t, rig.NLB, gated(), func(r *rig.Rig) {
		forbidHeadersOnHTTPChecks(r)
		serveWeb(r, rig.Local)
		for _, step := range []struct{ header, refused, target string }{
			{"on", "UpdateServerGroupAttribute", "the node port"},
			{"off", "UpdateListenerAttribute", "kube-proxy"},
		} {
			r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: step.refused}, FailJob: true, Times: 1})
			editWeb(r, rig.Annotate("proxy-protocol", step.header))
			r.Equal("what is checked", checkTarget(r), step.target)
		}
	})
}

func TestAnUpgradeTakesTheCheckOffKubeProxyBesideTheProxyProtocol(t *testing.T) {
	t.Parallel()
	underBothDriftPolicies(func(policy string, stated rig.Edit) {
		rig.CaseBoth(t, policy, gated(), func(r *rig.Rig) {
			serveWeb(r, rig.Local, stated, rig.Annotate("proxy-protocol", "on"))
			record, port := r.Web.Annotations[rig.RecordAnnotation], strconv.Itoa(int(r.Web.Spec.HealthCheckNodePort))
			mend := "SetLoadBalancerTCPListenerAttribute"
			upgradeFrom(r, func() {
				if r.Kind == rig.CLB {
					r.EditListener(r.Listener(80), "HealthCheckType", "http", "HealthCheckConnectPort", port, "HealthCheckURI", "/healthz")
					return
				}
				mend = "UpdateServerGroupAttribute"
				setGroup(r, 80, "HealthCheckConfig.HealthCheckType", "HTTP", "HealthCheckConfig.HealthCheckConnectPort", port,
					"HealthCheckConfig.HealthCheckUrl", "/healthz")
			})
			r.Equal("what is checked", checkTarget(r), "the node port")
			r.Equal("the writes of the upgrade", r.WriteCounts(), map[string]int{mend: 1})
			r.Equal("the record", r.Get(r.Web).Annotations[rig.RecordAnnotation], record)
			expectSteady(r)
		})
	})
}

func TestAHeaderFromTheConsoleTakesTheCheckOffKubeProxy(t *testing.T) {
	rig.Run(t, rig.CLB, gated(), func(r *rig.Rig) {
		serveWeb(r, rig.Local)
		upgradeFrom(r, func() { r.EditListener(r.Listener(80), "ProxyProtocolV2Enabled", "true") })
		r.Equal("what is checked", checkTarget(r), "the node port")
		expectSteady(r)
	})
}
