package e2e

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// consoleEdit is a call to one product, and what the report of its repair says.
type consoleEdit struct {
	action, report string
	params         map[string]string
}

func clbEdits(lb sim.CLB) []consoleEdit {
	onListener := map[string]string{"LoadBalancerId": lb.ID, "ListenerPort": "80"}
	backend := lb.Groups[0].Backends[0]
	backends, _ := json.Marshal([]map[string]string{{"ServerId": backend.ServerID, "ServerIp": backend.IP, "Type": backend.Type, "Port": strconv.Itoa(backend.Port)}}) // Strings always encode.
	return []consoleEdit{
		{"StopLoadBalancerListener", "wanted running, found stopped", onListener},
		{"SetLoadBalancerTCPListenerAttribute", "wanted 300, found 10", map[string]string{"LoadBalancerId": lb.ID, "ListenerPort": "80", "EstablishedTimeout": "10"}},
		{"RemoveVServerGroupBackendServers", "backend: wanted " + backend.IP, map[string]string{"VServerGroupId": lb.Groups[0].ID, "BackendServers": string(backends)}},
		{"DeleteLoadBalancerListener", "listener: wanted 80/TCP", onListener},
	}
}

func nlbEdits(lb sim.NLB) []consoleEdit {
	onListener := map[string]string{"ListenerId": lb.Listeners[0].ID}
	backend := lb.Groups[0].Backends[0]
	return []consoleEdit{
		{"StopListener", "wanted running, found stopped", onListener},
		{"UpdateListenerAttribute", "wanted 300, found 10", map[string]string{"ListenerId": lb.Listeners[0].ID, "IdleTimeout": "10"}},
		{"RemoveServersFromServerGroup", "backend: wanted " + backend.IP, map[string]string{"ServerGroupId": lb.Groups[0].ID, "Servers.1.ServerId": backend.ServerID,
			"Servers.1.ServerIp": backend.IP, "Servers.1.ServerType": backend.Type, "Servers.1.Port": strconv.Itoa(backend.Port)}},
		{"DeleteListener", "listener: wanted 80/TCP", onListener},
	}
}

func TestConsoleEditsAreRepaired(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, Controller: world.ControllerOptions{Flags: []string{"--drift-period=1s"}}})
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	classic := w.CreateService(world.CLB("classic", world.ENI, world.Selects("web"), world.Annotate("established-timeout", "300")))
	network := w.CreateService(world.NLB("network", world.ENI, world.Selects("web"), world.Annotate("idle-timeout", "300")))
	services := map[string]*corev1.Service{sim.ProductSLB: classic, sim.ProductNLB: network}
	for _, service := range services {
		w.WaitServedBy(w.Target(w.WaitReady(service), 80), pods...)
	}
	edits := map[string][]consoleEdit{sim.ProductSLB: clbEdits(w.CLBOf(classic)), sim.ProductNLB: nlbEdits(w.NLBOf(network))}
	for i := range 4 {
		for product := range services {
			_, err := w.Cloud.Console(product, edits[product][i].action, edits[product][i].params)
			w.Must(err)
		}
		for product, service := range services {
			w.WaitCondition(service, "LoadBalancerInSync", metav1.ConditionTrue, "DriftRepaired", edits[product][i].report)
			w.WaitEvent(service, "DriftRepaired", edits[product][i].report)
			w.WaitServedBy(w.Target(service, 80), pods...)
		}
	}
	if clb, nlb := w.CLBOf(classic).Listeners[0].Attributes["EstablishedTimeout"], w.NLBOf(network).Listeners[0].Attributes["IdleTimeout"]; clb != "300" || nlb != "300" {
		t.Errorf("the timeouts are %s and %s, want 300", clb, nlb)
	}
	w.Controller.WaitMetric(8, "ccm_drift_total", "outcome=repaired")
}

// killAt kills the controller once the cloud has applied a call, and before it answers. Then it starts another.
func killAt(w *world.World, match sim.Match, cause func()) {
	victim := w.Controller
	w.Cloud.Inject(sim.Fault{Match: match, Times: 1, LoseReply: true, Invisible: 3 * time.Second, After: func(sim.Call) { victim.Kill() }})
	cause()
	victim.WaitExit()
	victim.Restart()
}

func TestKillsAndOutagesLoseNothing(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 1, Controller: world.ControllerOptions{Flags: []string{"--leader-elect=false"}}})
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})

	classic, network := world.CLB("classic", world.ENI, world.Selects("web")), world.NLB("network", world.ENI, world.Selects("web"))
	killAt(w, sim.Match{Product: sim.ProductSLB, Action: "CreateLoadBalancer"}, func() { w.CreateService(classic) })
	killAt(w, sim.Match{Action: "CreateServerGroup"}, func() { w.CreateService(network) })
	targets := []world.Target{w.Target(w.WaitReady(classic), 80), w.Target(w.WaitReady(network), 80)}
	servedBy := func(pods []corev1.Pod) {
		t.Helper()
		for _, target := range targets {
			w.WaitServedBy(target, pods...)
		}
	}
	servedBy(pods)
	if s := w.Cloud.Snapshot(); len(s.CLBs) != 1 || len(s.NLBs) != 1 || len(s.NLBGroups) != 1 {
		t.Fatalf("the cloud holds %v", w.Leftovers())
	}

	keepsServing := func(what string) {
		t.Helper()
		w.Consistently("traffic during an outage of "+what, 2*time.Second, func() error {
			for _, target := range targets {
				if _, err := target.Ask(t.Context()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	w.Cloud.SetOutage(true)
	pods = w.Scale("web", 3)
	keepsServing("the cloud")
	w.WaitCondition(classic, "LoadBalancerBackendsSynced", metav1.ConditionFalse, "CloudError")
	w.Cloud.SetOutage(false)
	servedBy(pods)
	w.WaitCondition(classic, "LoadBalancerBackendsSynced", metav1.ConditionTrue, "")

	w.Settle(time.Second)
	w.Cloud.ResetCalls()
	w.Cluster.StopAPIServer()
	keepsServing("the API server")
	w.Must(w.Cluster.StartAPIServer(t.Context()))
	if calls := w.Cloud.Calls(sim.Match{Writes: true}); len(calls) > 0 {
		t.Errorf("during the outage it wrote %v", calls)
	}
	servedBy(w.Scale("web", 4))

	killAt(w, sim.Match{Product: sim.ProductNLB, Action: "DeleteLoadBalancer"}, func() {
		w.RequestDeletion(classic)
		w.RequestDeletion(network)
	})
	w.WaitServiceGone(classic)
	w.WaitServiceGone(network)
	if left := w.Leftovers(); len(left) > 0 {
		t.Errorf("the cloud still holds %v", left)
	}
}
