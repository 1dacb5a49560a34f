package safety

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestBadValueThatHasNoEffectOnlyWarns(t *testing.T) {
	type idle struct {
		kind       alibaba.Kind
		key, value string
	}
	cases := map[string]idle{
		"an HTTP idle timeout":    {clb, "idle-timeout", "3600"},
		"an HTTP request timeout": {clb, "request-timeout", "600"},
		"a cookie's lifetime":     {clb, "cookie-timeout", "forever"},
		"a TLS setting":           {nlb, "alpn-policy", "h2"},
		"a drain time while off":  {nlb, "connection-drain-timeout", "3600"},
	}
	eachCase(t, cases, func(t *testing.T, c idle) {
		run(t, c.kind, func(b bench) {
			web := b.serve("web", rig.Annotate(c.key, c.value))
			b.expectOpen(stranger, 80)
			b.expectFalse(web, effective, "", c.key)
		})
	})
}

func TestBadValueHoldsOnlyItsOwnSetting(t *testing.T) {
	const interval = "health-check-interval"
	runBoth(t, func(b bench) {
		key, attribute := b.timeout()
		b.issue()
		web := b.serve("web", tcpPorts(80, 443), b.endsTLS(443), rig.Annotate(tlsSecret, "web-tls", interval, "7"))
		stop := b.neverOpen(employee, 81)

		b.apply(web, tcpPorts(80, 81, 443), rig.SourceRanges(office), rig.Annotate(interval, "7 seconds", key, "300"))
		b.expectOpen(stranger)
		b.expectOpen(employee, 80, 443)
		renewed := b.issue()
		b.equal("the renewed certificate is served", b.served(443) == renewed, true)
		b.equal("the other setting", b.attribute(80, attribute), "300")
		b.restart()
		b.equal("the held setting", b.attribute(80, "HealthCheckInterval"), "7")
		b.expectFalse(web, ready, "InvalidAnnotation", interval)

		stop()
		b.apply(web, rig.Unannotate(interval))
		b.expectOpen(employee, 80, 81, 443)
		b.equal("the setting once it is removed", b.attribute(80, "HealthCheckInterval"), pick(b, "2", "5"))
		b.expectTrue(web, ready)
	})
}

func TestBadValueHoldsNoListenerThatItDoesNotConcern(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.serve("web")
		b.apply(web, rig.Ports(rig.TCP(80), rig.TCP(81), rig.UDP(53)), rig.Annotate("established-timeout", "1"))
		b.expectOpen(stranger, 53, 80)
		b.expectFalse(web, ready, "InvalidAnnotation", "established-timeout")
	})
}

func (b bench) expectNoBackendOn(port int32) {
	b.t.Helper()
	used := backendPorts(rig.Groups(b.Cloud.Snapshot())...)
	if slices.Contains(used, int(port)) {
		b.t.Fatalf("backends are still on the node port %d, which another Service may get", port)
	}
}

func TestBlockingMistakeLetsSafeChangesThrough(t *testing.T) {
	mistakes := map[string]func(bench) rig.Edit{
		"a misspelt guarding key":  func(bench) rig.Edit { return rig.Annotate("adress-type", "intranet") },
		"unreadable protocol-port": func(bench) rig.Edit { return rig.Annotate("protocol-port", "443") },
		"a changed id":             func(b bench) rig.Edit { return reuse(b.makeInstance()) },
	}
	changes := map[string]func(bench, *v1.Service){
		"a new node": func(b bench, _ *v1.Service) {
			b.AddNode("node-3")
			b.rest()
			b.expectServing(80, "node-1", "node-2", "node-3")
		},
		"a changed node port": func(b bench, web *v1.Service) {
			b.apply(web, nodePort(32000))
			b.equal("the port of the backends", backendPorts(b.group(80)), []int{32000})
			b.expectNoBackendOn(web.Spec.Ports[0].NodePort)
		},
		"a renewed Secret": func(b bench, _ *v1.Service) {
			renewed := b.issue()
			b.equal("the renewed certificate is served", b.served(443) == renewed, true)
		},
		"narrower ranges": func(b bench, web *v1.Service) {
			b.apply(web, rig.SourceRanges(office))
			b.expectOpen(customer)
			b.expectOpen(employee, 22, 80, 443)
		},
		"a dropped port": func(b bench, web *v1.Service) {
			b.apply(web, tcpPorts(80, 443))
			b.expectOpen(employee, 80, 443)
			b.expectNoBackendOn(web.Spec.Ports[1].NodePort)
		},
	}
	eachCase(t, mistakes, func(t *testing.T, mistake func(bench) rig.Edit) {
		eachCase(t, changes, func(t *testing.T, change func(bench, *v1.Service)) {
			runBoth(t, func(b bench) {
				b.issue()
				web := b.serve("web", tcpPorts(80, 22, 443), b.endsTLS(443), rig.Annotate(tlsSecret, "web-tls"), rig.SourceRanges(office, partner))
				secure := b.listener(443).Protocol
				b.never("port 443 did not end TLS", func(s sim.Snapshot) bool { return listenerOn(s, 443).Protocol != secure })
				b.neverOpen(stranger, 80)
				b.neverDark(80)

				b.apply(web, mistake(b))
				change(b, web)
				b.expectFalse(web, ready, "")
			})
		})
	})
}

func TestBackendsLeaveANodePortThatWasGivenUp(t *testing.T) {
	obstacles := map[string]func(bench, *v1.Service){
		"an unreadable backend-label": func(b bench, web *v1.Service) { b.apply(web, rig.Annotate("backend-label", "pool")) },
		"a misspelt backend type":     func(b bench, web *v1.Service) { b.apply(web, rig.Annotate(backendType, "enii")) },
		"listeners that cannot be changed": func(b bench, _ *v1.Service) {
			b.Cloud.Inject(sim.Fault{Code: "Forbidden.RAM", Match: sim.Match{Writes: true, Where: func(call sim.Call) bool {
				return strings.Contains(call.Action, "Listener")
			}}})
		},
	}
	edits := map[string]rig.Edit{"changed": nodePort(32000), "dropped with its port": tcpPorts(81)}
	eachCase(t, obstacles, func(t *testing.T, obstruct func(bench, *v1.Service)) {
		eachCase(t, edits, func(t *testing.T, edit rig.Edit) {
			runBoth(t, func(b bench) {
				web := b.serve("web", tcpPorts(80, 81))
				b.neverDark(81)
				obstruct(b, web)
				b.apply(web, edit)
				b.expectNoBackendOn(web.Spec.Ports[0].NodePort)
			})
		})
	})
}
