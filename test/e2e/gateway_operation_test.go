package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// The pods have no VPC address. The Service "web" has an NLB of its own, and is also the backend of the Gateway "web".
func TestGatewayAPIOnNodePortsBesideAServiceOfItsName(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2, OverlayPods: true, GatewayAPI: true,
		Controller: world.ControllerOptions{Flags: []string{"--drift-period=1s"}}})
	w.WaitRouted(w.Nodes()...)
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	service := w.CreateService(world.NLB("web"))
	gateway := w.CreateGateway(world.Gateway("web", world.Listener("TCP", 80)))
	w.ApplyRoute(world.Route{Kind: world.TCPRoute, Name: "web", Parents: world.Parents(gateway), Backends: world.To("web")})
	viaGateway, viaService := w.GatewayTarget(w.WaitProgrammed(gateway), 80), w.Target(w.WaitReady(service), 80)
	w.WaitServedBy(viaGateway, pods...)
	w.WaitServedBy(viaService, pods...)

	nlb := w.NLBOfGateway(gateway)
	if other := w.NLBOf(service); other.ID == nlb.ID || other.Groups[0].ID == nlb.Groups[0].ID {
		t.Fatalf("the Gateway and the Service share something: %+v and %+v", nlb, other)
	}
	isNoNodePort := func(b sim.Backend) bool { return b.Type != "Ecs" || b.Port != int(service.Spec.Ports[0].NodePort) }
	if backends := nlb.Groups[0].Backends; len(backends) != 2 || slices.ContainsFunc(backends, isNoNodePort) {
		t.Errorf("the backends are %+v, want the node port of both nodes", backends)
	}
	for _, label := range []string{"service=gateway/web", "service=web"} {
		w.Controller.WaitMetric(2, "ccm_service_healthy_backends", "namespace=default", label, "port=80")
	}

	checkGatewayDriftAndPause(t, w, gateway, viaGateway, pods)

	w.UpdateGateway(gateway, withSetting(corev1.AnnotationLoadBalancerSourceRangesKey, "127.1.2.0/24"))
	w.WaitRefused(viaGateway.From("127.1.3.3"))
	w.WaitServedBy(viaGateway.From("127.1.2.3"), pods...)
	w.WaitServedBy(viaService.From("127.1.3.3"), pods...)

	w.DeleteGateway(gateway)
	w.WaitServedBy(viaService, pods...)
	w.Eventually("the Gateway's metrics to go", func() error {
		for _, sample := range w.Controller.Metrics() {
			if sample.Metric["service"] == "gateway/web" {
				return fmt.Errorf("there is %v", sample)
			}
		}
		return nil
	})
	if w.DeleteService(service); len(w.Leftovers()) > 0 {
		t.Errorf("the cloud still holds %v", w.Leftovers())
	}
}

func checkGatewayDriftAndPause(t *testing.T, w *world.World, gateway *gatewayv1.Gateway, target world.Target, pods []corev1.Pod) {
	t.Helper()
	const inSync, paused, repairs = "LoadBalancerInSync", "alicloud-ccm.io/paused", "ccm_service_drift_repairs_total"
	stopListener := func() {
		_, err := w.Cloud.Console(sim.ProductNLB, "StopListener", map[string]string{"ListenerId": w.NLBOfGateway(gateway).Listeners[0].ID})
		w.Must(err)
	}
	stopListener()
	const report = "wanted running, found stopped"
	w.WaitGatewayCondition(gateway, world.Condition{Type: inSync, Status: metav1.ConditionTrue, Reason: "DriftRepaired", Says: report})
	w.WaitEvent(gateway, "DriftRepaired", report)
	w.WaitServedBy(target, pods...)
	w.Controller.WaitMetric(1, repairs, "service=gateway/web")
	if count := w.Controller.Metrics().Sum(repairs, "service=web"); count != 0 {
		t.Errorf("the Service has %v of the Gateway's repairs", count)
	}

	w.UpdateGateway(gateway, withSetting(paused, "on"))
	w.WaitGatewayCondition(gateway, world.Condition{Type: inSync, Status: metav1.ConditionFalse, Reason: "Paused"})
	w.Cloud.ResetCalls()
	stopListener()
	w.UpdateGateway(gateway, withSetting("idle-timeout", "300"))
	w.WaitGatewayCondition(gateway, world.Condition{Type: inSync, Status: metav1.ConditionFalse, Reason: "Paused"})
	w.Controller.WaitMetric(w.Controller.Metrics().Sum("ccm_audits_total")+4, "ccm_audits_total")
	if writes := w.Cloud.Calls(sim.Match{Writes: true}); len(writes) > 0 {
		t.Errorf("while it was paused, it wrote %v", writes)
	}

	w.UpdateGateway(gateway, withSetting(paused, "off"))
	w.WaitGatewayCondition(gateway, world.Condition{Type: inSync, Status: metav1.ConditionTrue})
	w.WaitServedBy(target, pods...)
	if timeout := w.NLBOfGateway(gateway).Listeners[0].Attributes["IdleTimeout"]; timeout != "300" {
		t.Errorf("the edit that was made during the pause is not applied: the timeout is %s", timeout)
	}
}
