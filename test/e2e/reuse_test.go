package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

func TestReusedBalancerIsSharedByWeight(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Nodes: 2, Controller: world.ControllerOptions{Config: map[string]any{"reuseNamespaces": []string{"default"}}}})
	virtual := w.RegisterNode(world.NodeSpec{Name: "virtual", Virtual: true})
	blue, green := w.Deploy(world.Workload{Name: "blue"}), w.Deploy(world.Workload{Name: "green"})
	// One Service has a pod on an ordinary node and one on the virtual node.
	mixed := w.Deploy(world.Workload{Name: "mixed"})
	serverless := mixed[0].DeepCopy()
	serverless.Name, serverless.UID, serverless.ResourceVersion, serverless.OwnerReferences = "serverless", "", "", nil
	serverless.Labels, serverless.Spec.NodeName = map[string]string{"app": "mixed"}, virtual.Name
	serverless, err := w.Client.CoreV1().Pods(serverless.Namespace).Create(t.Context(), serverless, metav1.CreateOptions{})
	w.Must(err)

	console := func(action string, params map[string]string) sim.Reply {
		t.Helper()
		reply, err := w.Cloud.Console(sim.ProductSLB, action, params)
		w.Must(err)
		return reply
	}
	instance := console("CreateLoadBalancer", nil)
	id, address := instance.Text("LoadBalancerId"), instance.Text("Address")
	listen := func(port, backends string) (group string) {
		group = console("CreateVServerGroup", map[string]string{"LoadBalancerId": id, "VServerGroupName": "port-" + port, "BackendServers": backends}).Text("VServerGroupId")
		console("CreateLoadBalancerTCPListener", map[string]string{"LoadBalancerId": id, "ListenerPort": port, "VServerGroupId": group, "Bandwidth": "-1", "Scheduler": "wrr"})
		console("StartLoadBalancerListener", map[string]string{"LoadBalancerId": id, "ListenerPort": port})
		return group
	}
	host := w.Nodes()[slices.IndexFunc(w.Nodes(), func(n world.Node) bool { return n.Name == blue[0].Spec.NodeName })]
	listen("22", fmt.Sprintf(`[{"ServerId":%q,"Type":"eni","ServerIp":%q,"Port":"%d","Weight":"1"}]`,
		w.Cloud.AddPodAddress(host.Instance.ID, blue[0].Status.PodIP), blue[0].Status.PodIP, world.PodPort))
	shared := listen("80", "")

	sharing := func(name, weight string) *corev1.Service {
		return w.CreateService(world.CLB(name, world.ENI, world.Annotate("id", id), world.Annotate("vgroup-port", shared+":80"), world.Annotate("weight", weight)))
	}
	services := []*corev1.Service{sharing("blue", "3"), sharing("green", "1"),
		w.CreateService(world.CLB("mixed", world.Local, world.Ports(world.TCP(81)), world.Annotate("id", id), world.Annotate("force-override-listeners", "true")))}
	w.WaitServedBy(w.TargetAt(address, 81), mixed[0], *serverless)
	web := w.TargetAt(address, 80)
	w.WaitServedBy(web, blue[0], green[0])
	counts, err := web.Count(t.Context(), 40)
	if w.Must(err); counts[blue[0].Name] != 30 || counts[green[0].Name] != 10 {
		t.Errorf("weights 3 and 1 gave %v", counts)
	}
	w.UpdateService(services[0], world.Annotate("weight", "0"))
	w.WaitServedBy(web, green...)

	w.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: tenant}}")
	w.WaitCondition(w.CreateService(world.CLB("tenant/web", world.Annotate("id", id))), world.ReadyCondition, metav1.ConditionFalse, "ForbiddenByOperator")

	w.DeleteService(services...)
	w.WaitRefused(web)
	w.WaitServedBy(w.TargetAt(address, 22), blue...)
	if left, _ := w.Cloud.CLB(id); len(left.Listeners) != 2 || len(left.Groups) != 2 || len(w.Leftovers()) > 0 {
		t.Errorf("want the two hand-made listeners and groups alone, got %+v", left)
	}
}
