package gateways_test

import (
	"strings"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func addresses(values ...string) func(*gatewayv1.Gateway) {
	return func(g *gatewayv1.Gateway) {
		g.Spec.Addresses = nil
		for _, value := range values {
			g.Spec.Addresses = append(g.Spec.Addresses, gatewayv1.GatewaySpecAddress{Value: value})
		}
	}
}

func TestSettingsAreAppliedAndReset(t *testing.T) {
	run(t, func(r *rig.Rig) {
		g := rig.Gateway("edge", rig.Listen(tcp, 80), rig.Listen(tcp, 81))
		g.Annotations = map[string]string{prefix + "address-type": "intranet", prefix + "idle-timeout": "50"}
		rig.Infrastructure(prefix+"idle-timeout", "60", "alicloud-ccm.io/port.81.idle-timeout", "70", ranges, insider+"/32")(g)
		stop := r.NeverOpen(outsider, 80)
		r.Open(g)
		stop()
		r.Equal("the address type", r.Cloud.Snapshot().NLBs[0].AddressType, "Intranet")
		r.Equal("the timeouts", []string{r.Attribute(80, "IdleTimeout"), r.Attribute(81, "IdleTimeout")}, []string{"60", "70"})
		r.ExpectOpen(insider, 80, 81)
		r.ExpectCondition(conditionsOf(r, g), rig.SettingsEffective, false, "NoEffect", "stated twice")

		edit(r, g, rig.Infrastructure())
		r.Equal("the timeouts after that", []string{r.Attribute(80, "IdleTimeout"), r.Attribute(81, "IdleTimeout")}, []string{"50", "50"})
		r.ExpectOpen(outsider, 80, 81)
	})
}

func TestAMistakeMakesNoNLB(t *testing.T) {
	type row struct {
		edit                 func(*gatewayv1.Gateway)
		accepted             bool
		reason, wantsMention string
	}
	rig.Each(t, map[string]row{
		"a misspelt key":    {rig.Infrastructure(prefix+"adress-type", "intranet"), true, "UnknownAnnotation", "did you mean"},
		"a wrong value":     {rig.Infrastructure(prefix+"address-type", "private"), true, "Invalid", "address-type"},
		"a bad range":       {rig.Infrastructure(ranges, "everyone"), true, "SourceRangesNotEnforceable", "not a range"},
		"reuse":             {rig.Infrastructure(prefix+"id", "nlb-1"), true, "Invalid", "an NLB of its own"},
		"protocol-port":     {rig.Infrastructure(prefix+"protocol-port", "tcpssl:80"), true, "Invalid", "mode Terminate"},
		"a foreign address": {addresses("198.51.100.1"), true, "AddressNotUsable", "spec.addresses: 198.51.100.1 is not an elastic IP"},
		"an empty address":  {addresses(""), true, "AddressNotAssigned", "no value"},
		"a host name": {func(g *gatewayv1.Gateway) {
			g.Spec.Addresses = []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.HostnameAddressType), Value: "example.com"}}
		}, false, "Invalid", "only the type IPAddress"},
		"parameters": {func(g *gatewayv1.Gateway) {
			g.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{ParametersRef: &gatewayv1.LocalParametersReference{Name: "any"}}
		}, false, "Invalid", "no parameters"},
		"only HTTP": {func(g *gatewayv1.Gateway) { g.Spec.Listeners[0].Protocol = "HTTP" }, false, "Invalid", "none of the listeners"},
	}, func(t *testing.T, row row) {
		run(t, func(r *rig.Rig) {
			g := rig.Put(r, edge(row.edit))
			r.Rest()
			r.Equal("the NLBs", countNLBs(r), 0)
			r.ExpectCondition(conditionsOf(r, g), "Accepted", row.accepted, "")
			r.ExpectCondition(conditionsOf(r, g), "Programmed", false, row.reason, row.wantsMention)
			for _, condition := range conditionsOf(r, g) {
				if strings.Contains(condition.Message, "Service") {
					r.T.Errorf("%s speaks of a Service: %s", condition.Type, condition.Message)
				}
			}

			edit(r, g, func(g *gatewayv1.Gateway) { g.Spec = edge().Spec })
			r.AwaitProgrammed(g)
		})
	})
}

func TestEachZoneTakesAnElasticIP(t *testing.T) {
	run(t, func(r *rig.Rig) {
		var ips []string
		for range 3 {
			ips = append(ips, r.Cloud.AddEIP(sim.EIP{}).Address)
		}
		g := rig.Put(r, edge(addresses(ips...)))
		r.Rest()
		r.ExpectCondition(conditionsOf(r, g), "Programmed", false, "AddressNotUsable", "each of the 2 zones")

		edit(r, g, addresses(ips[:2]...))
		var shown []string
		for _, address := range r.AwaitProgrammed(g).Status.Addresses {
			shown = append(shown, address.Value)
		}
		r.Equal("the addresses", shown, []string{ips[0], ips[1], r.Cloud.Snapshot().NLBs[0].DNSName})

		r.Drop(g)
		r.Rest()
		r.Equal("the elastic IPs that outlive it", len(r.Cloud.EIPs()), 3)
	})
}

func TestPoliciesGovernGateways(t *testing.T) {
	run(t, func(r *rig.Rig) {
		govern(r, `{namespaces: [default], maxBalancers: 1, enforced: {"@address-type": intranet}, defaults: {"@protocol-port": "tcpssl:443"}}`)
		g := r.Open(edge(rig.Infrastructure(prefix+"address-type", "internet")))
		r.Equal("the address type", r.Cloud.Snapshot().NLBs[0].AddressType, "Intranet")

		service, second := r.CreateWeb(), rig.Put(r, rig.Gateway("second", rig.Listen(tcp, 81)))
		r.ExpectFalse(service, rig.Ready, "ForbiddenByOperator", "used up by gateway/edge")
		r.ExpectCondition(conditionsOf(r, second), "Programmed", false, "ForbiddenByOperator", "maxBalancers")

		r.Delete(service)
		r.Drop(g)
		r.AwaitProgrammed(second)
	})
}
