package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const routesOfEdge = `
{apiVersion: v1, kind: Namespace, metadata: {name: edge}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ReferenceGrant
metadata: {name: edge, namespace: gated}
spec:
  from: [{group: gateway.networking.k8s.io, kind: TCPRoute, namespace: edge}]
  to: [{group: "", kind: Service, name: remote}]
`

// This is a companion, since only that could leave a wrongly added gate closed.
func TestGatewayAPIPodsGetTheirGatesFromTheWebhook(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	address := w.FreeAddress()
	asCompanion := strings.NewReplacer("alicloud-ccm-readiness", "alicloud-ccm-companion-readiness",
		"cloud-controller-manager-webhook", "companion-webhook", "kube-system", "alicloud-ccm",
		"cloud-controller-manager", "alicloud-ccm-companion")
	w.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: alicloud-ccm}}")
	w.Apply(asCompanion.Replace(injectionRBAC))
	w.Apply(asCompanion.Replace(fmt.Sprintf(injectionWebhook, address)))
	w.StartController(world.ControllerOptions{Companion: true, Flags: []string{world.GatewayFlag, "--gate-webhook-bind-addr=" + address,
		"--gate-webhook-service=alicloud-ccm/companion-webhook"}})
	w.RegisterNode(world.NodeSpec{Initialized: true})
	expectGates := func(app string, services ...string) error {
		var want []string
		for _, service := range services {
			want = append(want, world.GatePrefix+service)
		}
		if gates := admittedGates(w, "gated", app); !slices.Equal(gates, want) {
			return fmt.Errorf("a pod of %s got the gates %q, want %q", app, gates, want)
		}
		return nil
	}

	// Neither missing permissions nor missing CRDs concern a Service.
	w.CreateService(world.CLB("gated/own", world.OwnClass, world.ENI))
	w.Eventually("the first injection", func() error { return expectGates("own", "own") })
	w.CreateService(world.Backend("gated/unrouted", func(s *corev1.Service) { s.Spec.Selector = map[string]string{"app": "own"} }))
	w.Must(expectGates("own", "own"))
	w.GrantGatewayAccess()
	w.Must(expectGates("own", "own"))
	w.InstallGatewayAPI()

	w.Apply(routesOfEdge)
	var listeners []gatewayv1.Listener
	for _, port := range []int{8000, 8001, 8002} {
		listener := world.Listener(gatewayv1.TCPProtocolType, port)
		listener.AllowedRoutes = &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}}
		listeners = append(listeners, listener)
	}
	gateway := w.CreateGateway(world.Gateway("edge/shared", listeners...))
	route := func(name string, listener gatewayv1.SectionName, service string) {
		w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: name, Parents: world.Parents(gateway, listener), Backends: world.To(service)})
	}

	// No wait between a route and its pod.
	w.CreateService(world.Backend("gated/web"))
	w.Must(expectGates("web"))
	route("gated/web", "tcp-8000", "web")
	w.Must(expectGates("web", "web"))
	w.CreateService(world.Backend("gated/remote"))
	route("edge/remote", "tcp-8001", "gated/remote")
	w.Must(expectGates("remote", "remote"))
	w.CreateService(world.CLB("gated/official"))
	route("gated/official", "tcp-8002", "official")
	w.Must(expectGates("official"))

	w.WaitProgrammed(gateway)
	pods := w.Deploy(world.Workload{Name: "gated/web"})
	w.WaitPodsReady(pods...)
	w.WaitServedBy(w.GatewayTarget(gateway, 8000), pods...)

	// The webhook cannot see the older route that has this listener. The gate that it adds must open all the same.
	w.CreateService(world.Backend("gated/shadowed"))
	route("gated/shadowed", "tcp-8001", "shadowed")
	w.Must(expectGates("shadowed", "shadowed"))
	w.WaitPodsReady(w.Deploy(world.Workload{Name: "gated/shadowed"})...)
}
