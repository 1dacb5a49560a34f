package gateways_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const (
	tcp = gatewayv1.TCPProtocolType
	udp = gatewayv1.UDPProtocolType
	tls = gatewayv1.TLSProtocolType

	prefix = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	ranges = "service.beta.kubernetes.io/load-balancer-source-ranges"
	// outsider and insider are clients.
	outsider, insider = "198.51.100.7", "203.0.113.7"
)

func run(t *testing.T, test func(*rig.Rig)) {
	t.Helper()
	rig.Run(t, rig.NLB, rig.Options{Nodes: 2, Gateways: true, Readiness: true}, test)
}

// edge builds a Gateway with one TCP listener, on port 80.
func edge(edits ...func(*gatewayv1.Gateway)) *gatewayv1.Gateway {
	g := rig.Gateway("edge", rig.Listen(tcp, 80))
	for _, edit := range edits {
		edit(g)
	}
	return g
}

// serve opens a Gateway whose port 80 leads to some backends, and waits until reads show it.
func serve(r *rig.Rig, g *gatewayv1.Gateway, backends ...gatewayv1.BackendRef) *gatewayv1.TCPRoute {
	r.T.Helper()
	route := rig.Put(r, rig.TCPRoute("main", rig.On(g, 80), backends...))
	r.Open(g)
	r.Rest()
	return route
}

func reroute(r *rig.Rig, route *gatewayv1.TCPRoute, backends ...gatewayv1.BackendRef) {
	r.T.Helper()
	rig.Change(r, route, func(route *gatewayv1.TCPRoute) { route.Spec.Rules[0].BackendRefs = backends })
}

func edit(r *rig.Rig, g *gatewayv1.Gateway, change func(*gatewayv1.Gateway)) {
	r.T.Helper()
	rig.Change(r, g, change)
	r.Rest()
}

func conditionsOf(r *rig.Rig, g *gatewayv1.Gateway) []metav1.Condition {
	return rig.Latest(r, g).Status.Conditions
}

func listenerOf(r *rig.Rig, g *gatewayv1.Gateway, name gatewayv1.SectionName) gatewayv1.ListenerStatus {
	return rig.Find(rig.Latest(r, g).Status.Listeners, func(l gatewayv1.ListenerStatus) bool { return l.Name == name })
}

// verdictsOn returns the conditions of a route that has one parent.
func verdictsOn(r *rig.Rig, route rig.GatewayObject) []metav1.Condition {
	r.T.Helper()
	parents := gatewayview.RouteOf(rig.Latest(r, route)).Status.Parents
	r.Equal("the parents of "+route.GetName(), len(parents), 1)
	return parents[0].Conditions
}

func countNLBs(r *rig.Rig) int { return len(r.Cloud.Snapshot().NLBs) }

// govern restarts the controller with a policy in YAML, in which @ stands for the prefix of the official annotations.
func govern(r *rig.Rig, entry string) {
	r.T.Helper()
	file, err := config.Parse([]byte(strings.ReplaceAll("Global:\n  policies: ["+entry+"]", "@", prefix)))
	r.Must(err)
	r.StartWith(func(s *rig.Settings) { s.Policies = file.Policies })
}
