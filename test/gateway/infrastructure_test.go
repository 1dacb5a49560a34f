package gateway

import (
	"fmt"
	"slices"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestGatewayTakesOnlyUsableElasticIPs(t *testing.T) {
	w, pod := start(t)
	first, second := w.Cloud.AddEIP(sim.EIP{}), w.Cloud.AddEIP(sim.EIP{})
	ip := func(value string) gatewayv1.GatewaySpecAddress {
		return gatewayv1.GatewaySpecAddress{Type: new(gatewayv1.IPAddressType), Value: value}
	}
	gateway := world.Gateway("edge", world.Listener("TCP", 80))
	noIP := gatewayv1.GatewaySpecAddress{Type: new(gatewayv1.AddressType("post.test/box")), Value: "12"}
	gateway.Spec.Addresses = []gatewayv1.GatewaySpecAddress{ip(first.Address), noIP}
	w.CreateGateway(gateway)
	w.ApplyRoute(route(world.TCPRoute, "web", world.Parents(gateway)))
	w.WaitGatewayCondition(gateway, isNot("Accepted", "UnsupportedAddress"))

	const notOurs = "127.1.2.3"
	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Spec.Addresses[1] = ip(notOurs) })
	w.WaitGatewayCondition(gateway, is("Accepted", "Accepted"))
	unusable := isNot("Programmed", "AddressNotUsable")
	unusable.Says = notOurs
	w.WaitGatewayCondition(gateway, unusable)
	if ordered := w.Cloud.NLBs(); len(ordered) > 0 {
		t.Errorf("the NLB %s was ordered without the addresses", ordered[0].ID)
	}

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Spec.Addresses[1] = ip(second.Address) })
	var published []string
	for _, address := range w.WaitProgrammed(gateway).Status.Addresses {
		published = append(published, fmt.Sprint(*address.Type, " ", address.Value))
	}
	want := []string{"IPAddress " + first.Address, "IPAddress " + second.Address, "Hostname " + w.NLBOfGateway(gateway).DNSName}
	if !slices.Equal(published, want) {
		t.Errorf("the status has the addresses %q; want %q", published, want)
	}
	waitListeners(w, gateway, working("tcp-80", world.TCPRoute, 1))
	w.WaitServedBy(w.TargetAt(first.Address, 80), pod)
	w.WaitServedBy(w.TargetAt(second.Address, 80), pod)

	w.DeleteGateway(gateway)
	waitCloudEmpty(w)
	if eips := w.Cloud.EIPs(); len(eips) != 2 || eips[0].InstanceID != "" || eips[1].InstanceID != "" {
		t.Errorf("after the deletion the elastic IPs are %+v; want both, unbound", eips)
	}
}

func TestInfrastructureAnnotationsSetUpTheNLB(t *testing.T) {
	w, pod := start(t)
	const tags = world.AnnotationPrefix + "additional-resource-tags"
	gateway := world.Gateway("edge", world.Listener("TCP", 80))
	gateway.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{
		Labels: map[gatewayv1.LabelKey]gatewayv1.LabelValue{"team": "shop"},
		Annotations: map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{
			world.AnnotationPrefix + "address-type": "intranet",
			tags:                                    "team=shop",
			"other.test/note":                       "for another program",
		},
	}
	w.CreateGateway(gateway)
	w.ApplyRoute(route(world.TCPRoute, "web", world.Parents(gateway)))
	if nlb := w.NLBOfGateway(w.WaitProgrammed(gateway)); nlb.AddressType != "Intranet" || nlb.Tags["team"] != "shop" {
		t.Errorf("the NLB is of type %s with the tags %v; want Intranet, with team=shop", nlb.AddressType, nlb.Tags)
	}
	w.WaitServedBy(w.GatewayTarget(gateway, 80), pod)

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Spec.Infrastructure.Annotations[tags] = "team=till" })
	if nlb := w.NLBOfGateway(w.WaitProgrammed(gateway)); nlb.Tags["team"] != "till" {
		t.Errorf("the change is Programmed, but the NLB has the tags %v", nlb.Tags)
	}
}
