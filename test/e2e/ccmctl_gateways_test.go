package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const gatewayWithCanary = `apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec:
  gatewayClassName: alicloud-nlb
  infrastructure:
    annotations: {service.beta.kubernetes.io/alibaba-cloud-loadbalancer-scheduler: wrr}
  listeners: [{name: web, protocol: TCP, port: 8000}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: edge}]
  rules: [{backendRefs: [{name: web, port: 80, weight: 90}, {name: canary, port: 80, weight: 10}]}]
`

func TestCtlFollowsAGatewayThroughItsLife(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, GatewayAPI: true})
	o := newOperator(t, w)
	says := func(printed string, texts ...string) {
		t.Helper()
		for _, text := range texts {
			if !strings.Contains(strings.Join(strings.Fields(printed), " "), text) {
				t.Errorf("the output lacks %q:\n%s", text, printed)
			}
		}
	}
	file := filepath.Join(t.TempDir(), "edge.yaml")
	write := func(edits ...string) {
		w.Must(os.WriteFile(file, []byte(strings.NewReplacer(edits...).Replace(gatewayWithCanary)), 0o600))
	}
	apply := func() { o.kubectl("apply", "--server-side", "-f", file) }
	for _, name := range []string{"web", "canary"} {
		w.CreateService(world.Backend(name))
		w.Deploy(world.Workload{Name: name, Replicas: 1})
		w.WaitPodsReady(w.Pods(name)...)
	}

	write("protocol: TCP", "protocol: HTTP")
	says(o.ccmctl(1, "lint", file), "edge.yaml:8: error", "UnsupportedProtocol")
	write()
	says(o.ccmctl(0, "lint", file), "1 Gateway in 1 file: 0 errors")
	says(o.ccmctl(1, "plan", "-f", file), "default/gateway/edge (NLB): create", "+ create listener 8000/TCP", "(weight 11)")
	apply()
	gateway := w.WaitProgrammed(world.Gateway("edge"))
	w.Eventually("a healthy Gateway", func() error {
		printed, err := o.command(o.binary, "status", "gateway/edge", "--cloud-config", w.Controller.ConfigFile).CombinedOutput()
		if err != nil {
			return errors.New(string(printed))
		}
		says(string(printed), "TCPRoute default/web default/web:80 90 90% 1 healthy default/canary:80 10 10% 1 healthy")
		return nil
	})
	says(o.ccmctl(0, "plan", "-f", file), "1 unchanged")

	write("weight: 90", "weight: 10", "scheduler: wrr", "healthy-threshold: '3'")
	says(o.ccmctl(1, "plan", "-f", file), "~ update backends", "(weight 11) -> ", "healthy-threshold")
	apply()
	w.WaitProgrammed(gateway)
	// Server-side apply drops the annotation that this manifest lacks.
	write("weight: 90", "weight: 10")
	says(o.ccmctl(1, "plan", "-f", file), "healthy-threshold: 3 -> ")

	says(o.ccmctl(0, "orphans"), "No orphans.")
	stopped := w.Controller
	stopped.Stop()
	dry := w.LaunchController(world.ControllerOptions{Flags: []string{"--dry-run"}})
	if status := dry.WaitExit(); status != 0 {
		t.Errorf("the dry run exited with %d", status)
	}
	says(dry.Log(), "Plan: 1 unchanged.")
	o.kubectl("-n", "kube-system", "delete", "lease", clusterIDLease)
	expectRefusedID(w, "of default/gateway/edge", "--dry-run")
	w.Controller = stopped // ccmctl takes its cloud config.

	w.UpdateGateway(gateway, func(g *gatewayv1.Gateway) { g.Finalizers = nil })
	w.DeleteGateway(gateway)
	says(o.ccmctl(0, "orphans", "--delete", "--confirm="+world.ClusterID), "NLB instance", "default/gateway/edge deleted")
	w.Eventually("the NLB to go", func() error {
		if len(w.Cloud.NLBs()) > 0 {
			return errors.New("it is there")
		}
		return nil
	})
}

func TestDryRunPlansServicesWithoutTheGatewayAPI(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	w.CreateService(world.NLB("web"))
	dry := w.LaunchController(world.ControllerOptions{Flags: []string{"--dry-run", world.GatewayFlag}})
	status := dry.WaitExit()
	if log := dry.Log(); status != 0 || !strings.Contains(log, "leaves Gateways out") || !strings.Contains(log, "1 to create") {
		t.Errorf("the dry run exited with %d:\n%s", status, log)
	}
}
