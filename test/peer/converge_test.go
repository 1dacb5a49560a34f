//go:build peer

package peer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestOfficialControllerServesServices(t *testing.T) {
	t.Parallel()
	for kind, build := range map[string]func(string, ...world.ServiceOption) *corev1.Service{"CLB": world.CLB, "NLB": world.NLB} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			w := official(t, 3)
			pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
			common := []world.ServiceOption{world.Selects("web"), world.Ports(world.TCP(80), world.UDP(53))}
			services := []*corev1.Service{
				w.CreateService(build("cluster", common...)),
				w.CreateService(build("local", append(common, world.Local)...)),
				w.CreateService(build("eni", append(common, world.ENI)...)),
			}
			expectTraffic := func(pods []corev1.Pod) {
				for _, service := range services {
					w.WaitServedBy(w.Target(service, 80), pods...)
					w.WaitServedBy(w.Target(service, 53).UDP(), pods...)
				}
			}
			expectTraffic(pods)
			expectTraffic(w.Scale("web", 3))
			expectTraffic(w.Scale("web", 1))
			for _, service := range services {
				if warnings := w.Warnings(service); len(warnings) > 0 {
					t.Errorf("Service %s: %s: %s", service.Name, warnings[0].Reason, warnings[0].Message)
				}
			}

			w.DeleteService(services...)
			if left := w.Leftovers(); len(left) > 0 {
				t.Errorf("left in the cloud: %v", left)
			}
			expectUnderstood(t, w)
		})
	}
}

func TestOfficialControllerInitializesAndRoutesNodes(t *testing.T) {
	t.Parallel()
	w := official(t, 0)
	var nodes []world.Node
	for range 3 { // One at a time: with several at once, it can mark a routed node unavailable for minutes.
		node := w.AddNodes(1)[0]
		nodes = append(nodes, node)
		w.Eventually("the route of "+node.Name, func() error { return expectRoutes(w, nodes) })
		if zone := w.GetNode(node.Name).Labels[corev1.LabelTopologyZone]; zone != node.Instance.Zone {
			t.Errorf("%s is labelled with zone %q, want %q", node.Name, zone, node.Instance.Zone)
		}
	}
	// It looks for released instances only every five minutes, so the Node is deleted for it.
	w.Must(w.Client.CoreV1().Nodes().Delete(t.Context(), nodes[0].Name, metav1.DeleteOptions{}))
	w.Eventually("its route to go", func() error { return expectRoutes(w, nodes[1:]) })
	expectUnderstood(t, w)
}

func expectRoutes(w *world.World, nodes []world.Node) error {
	var got, want []string
	for _, route := range w.Cloud.Routes() {
		got = append(got, route.Destination+" "+route.NextHopID+" "+route.Status)
	}
	for _, node := range nodes {
		want = append(want, w.GetNode(node.Name).Spec.PodCIDR+" "+node.Instance.ID+" Available")
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("the routes are %q, want %q", got, want)
	}
	return nil
}

// expectUnderstood fails if the simulator took a call for malformed. The real cloud accepts this client, so the fault
// would be the simulator's. Busy and not-found answers are part of normal work.
func expectUnderstood(t *testing.T, w *world.World) {
	t.Helper()
	for _, call := range w.Cloud.Calls(sim.Match{Where: func(c sim.Call) bool { return c.Code != "" }}) {
		if slices.ContainsFunc([]string{"Param", "Signature", "InvalidAction", "Unsupported"}, func(part string) bool { return strings.Contains(call.Code, part) }) {
			t.Errorf("refused: %s", call)
		} else {
			t.Logf("answered: %s", call)
		}
	}
}
