package safety

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestBadValueThatHasNoEffectOnlyWarns(t *testing.T) {
	type idle struct {
		kind       rig.Kind
		key, value string
	}
	cases := map[string]idle{
		"an HTTP idle timeout":    {rig.CLB, "idle-timeout", "3600"},
		"an HTTP request timeout": {rig.CLB, "request-timeout", "600"},
		"a cookie's lifetime":     {rig.CLB, "cookie-timeout", "forever"},
		"a TLS setting":           {rig.NLB, "alpn-policy", "h2"},
		"a drain time while off":  {rig.NLB, "connection-drain-timeout", "3600"},
	}
	rig.Each(t, cases, func(t *testing.T, c idle) {
		rig.Run(t, c.kind, twoNodes(), func(r *rig.Rig) {
			web := r.Serve("web", rig.Annotate(c.key, c.value))
			r.ExpectOpen(stranger, 80)
			r.ExpectFalse(web, rig.SettingsEffective, "", c.key)
		})
	})
}

func TestBadValueHoldsOnlyItsOwnSetting(t *testing.T) {
	const interval = "health-check-interval"
	rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
		key, attribute := timeoutSetting(r)
		issue(r)
		web := r.Serve("web", rig.TCPPorts(80, 443), r.EndTLS(443), rig.Annotate(rig.TLSSecret, "web-tls", interval, "7"))
		stop := r.NeverOpen(employee, 81)

		r.Apply(web, rig.TCPPorts(80, 81, 443), rig.SourceRanges(office), rig.Annotate(interval, "7 seconds", key, "300"))
		r.ExpectOpen(stranger)
		r.ExpectOpen(employee, 80, 443)
		renewed := issue(r)
		r.Equal("the renewed certificate is served", r.Presented(443) == renewed, true)
		r.Equal("the other setting", r.Attribute(80, attribute), "300")
		r.Restart()
		r.Equal("the held setting", r.Attribute(80, "HealthCheckInterval"), "7")
		r.ExpectFalse(web, rig.Ready, "InvalidAnnotation", interval)

		stop()
		r.Apply(web, rig.Unannotate(interval))
		r.ExpectOpen(employee, 80, 81, 443)
		r.Equal("the setting once it is removed", r.Attribute(80, "HealthCheckInterval"), r.Pick("2", "5"))
		r.ExpectTrue(web, rig.Ready)
	})
}

func TestBadValueHoldsNoListenerThatItDoesNotConcern(t *testing.T) {
	rig.Run(t, rig.CLB, twoNodes(), func(r *rig.Rig) {
		web := r.Serve("web")
		r.Apply(web, rig.Ports(rig.TCP(80), rig.TCP(81), rig.UDP(53)), rig.Annotate("established-timeout", "1"))
		r.ExpectOpen(stranger, 53, 80)
		r.ExpectFalse(web, rig.Ready, "InvalidAnnotation", "established-timeout")
	})
}

func expectNoBackendOn(r *rig.Rig, port int32) {
	r.T.Helper()
	used := backendPorts(rig.Groups(r.Cloud.Snapshot())...)
	if slices.Contains(used, int(port)) {
		r.T.Fatalf("backends are still on the node port %d, which another Service may get", port)
	}
}

func TestBlockingMistakeLetsSafeChangesThrough(t *testing.T) {
	mistakes := map[string]func(*rig.Rig) rig.Edit{
		"a misspelt guarding key":  func(*rig.Rig) rig.Edit { return rig.Annotate("adress-type", "intranet") },
		"unreadable protocol-port": func(*rig.Rig) rig.Edit { return rig.Annotate("protocol-port", "443") },
		"a changed id":             func(r *rig.Rig) rig.Edit { return rig.Reuse(r.MakePrivateBalancer()) },
	}
	changes := map[string]func(*rig.Rig, *v1.Service){
		"a new node": func(r *rig.Rig, _ *v1.Service) {
			r.AddNode("node-3")
			r.Rest()
			r.ExpectServing(80, "node-1", "node-2", "node-3")
		},
		"a changed node port": func(r *rig.Rig, web *v1.Service) {
			r.Apply(web, nodePort(32000))
			r.Equal("the port of the backends", backendPorts(r.GroupBehind(80)), []int{32000})
			expectNoBackendOn(r, web.Spec.Ports[0].NodePort)
		},
		"a renewed Secret": func(r *rig.Rig, _ *v1.Service) {
			renewed := issue(r)
			r.Equal("the renewed certificate is served", r.Presented(443) == renewed, true)
		},
		"narrower ranges": func(r *rig.Rig, web *v1.Service) {
			r.Apply(web, rig.SourceRanges(office))
			r.ExpectOpen(customer)
			r.ExpectOpen(employee, 22, 80, 443)
		},
		"a dropped port": func(r *rig.Rig, web *v1.Service) {
			r.Apply(web, rig.TCPPorts(80, 443))
			r.ExpectOpen(employee, 80, 443)
			expectNoBackendOn(r, web.Spec.Ports[1].NodePort)
		},
	}
	rig.Each(t, mistakes, func(t *testing.T, mistake func(*rig.Rig) rig.Edit) {
		rig.Each(t, changes, func(t *testing.T, change func(*rig.Rig, *v1.Service)) {
			rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
				issue(r)
				web := r.Serve("web", rig.TCPPorts(80, 22, 443), r.EndTLS(443), rig.Annotate(rig.TLSSecret, "web-tls"),
					rig.SourceRanges(office, partner))
				secure := r.Listener(443).Protocol
				r.Never("port 443 did not end TLS", func(s sim.Snapshot) bool { return rig.ListenerOn(s, 443).Protocol != secure })
				r.NeverOpen(stranger, 80)
				r.NeverDark(r.Listener(80).LoadBalancerID, 80)

				r.Apply(web, mistake(r))
				change(r, web)
				r.ExpectFalse(web, rig.Ready, "")
			})
		})
	})
}

func TestBackendsLeaveANodePortThatWasGivenUp(t *testing.T) {
	obstacles := map[string]func(*rig.Rig, *v1.Service){
		"an unreadable backend-label": func(r *rig.Rig, web *v1.Service) { r.Apply(web, rig.Annotate("backend-label", "pool")) },
		"a misspelt backend type":     func(r *rig.Rig, web *v1.Service) { r.Apply(web, rig.Annotate(rig.BackendType, "enii")) },
		"listeners that cannot be changed": func(r *rig.Rig, _ *v1.Service) {
			r.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Writes: true, Where: func(call sim.Call) bool {
				return strings.Contains(call.Action, "Listener")
			}}})
		},
	}
	edits := map[string]rig.Edit{"changed": nodePort(32000), "dropped with its port": rig.TCPPorts(81)}
	rig.Each(t, obstacles, func(t *testing.T, obstruct func(*rig.Rig, *v1.Service)) {
		rig.Each(t, edits, func(t *testing.T, edit rig.Edit) {
			rig.RunBoth(t, twoNodes(), func(r *rig.Rig) {
				web := r.Serve("web", rig.TCPPorts(80, 81))
				r.NeverDark(r.Listener(81).LoadBalancerID, 81)
				obstruct(r, web)
				r.Apply(web, edit)
				expectNoBackendOn(r, web.Spec.Ports[0].NodePort)
			})
		})
	})
}
