package world

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

// These tests check the world itself, package cluster included, so they run no controller.
// They are not parallel: one control plane serves them all, and so proves that it can be reset.
var worlds Pool

func TestMain(m *testing.M) { os.Exit(worlds.Main(m)) }

func twoNodes(t *testing.T) (*World, []Node) {
	t.Helper()
	w := worlds.New(t, Options{NoController: true})
	return w, []Node{w.RegisterNode(NodeSpec{Initialized: true}), w.RegisterNode(NodeSpec{Initialized: true})}
}

// balance puts a listener in front of one port on some addresses, as a controller would.
func balance(w *World, listener network.Listener, port int, ips ...string) Target {
	front, err := w.Network.AllocateIP()
	w.Must(err)
	listener.Addresses, listener.Port = []netip.Addr{front}, 80
	for _, ip := range ips {
		listener.Backends = append(listener.Backends, network.Backend{IP: netip.MustParseAddr(ip), Port: port, Weight: 1})
	}
	w.Must(w.Network.SetBalancer(front.String(), []network.Listener{listener}))
	return w.TargetAt(front.String(), 80)
}

func direct(w *World, pod corev1.Pod) Target {
	return balance(w, network.Listener{Protocol: network.TCP}, PodPort, pod.Status.PodIP)
}

func TestNodePortsFollowTheTrafficPolicy(t *testing.T) {
	w, nodes := twoNodes(t)
	pods := w.Deploy(Workload{Name: "web", Replicas: 2})
	if pods[0].Spec.NodeName != nodes[0].Name {
		pods[0], pods[1] = pods[1], pods[0]
	}
	service := w.CreateService(CLB("web", Ports(TCP(80), UDP(53))))
	first, second := nodes[0].Instance.PrivateIP, nodes[1].Instance.PrivateIP
	tcpPort, udpPort := int(service.Spec.Ports[0].NodePort), int(service.Spec.Ports[1].NodePort)
	target := balance(w, network.Listener{Protocol: network.TCP, PreserveClientIP: true}, tcpPort, first).From("127.1.2.3")
	w.WaitServedBy(target, pods...)
	w.WaitServedBy(balance(w, network.Listener{Protocol: network.UDP}, udpPort, first).UDP(), pods...)
	if client := w.WaitAnswer(target).Client.String(); client == "127.1.2.3" {
		t.Error("policy Cluster did not hide the client's address")
	}

	service = w.UpdateService(service, Local)
	w.WaitServedBy(target, pods[0])
	if client := w.WaitAnswer(target).Client.String(); client != "127.1.2.3" {
		t.Errorf("under policy Local the pod saw the client as %s", client)
	}

	check := &network.HealthCheck{Protocol: network.HTTP, Port: int(service.Spec.HealthCheckNodePort)}
	checked := balance(w, network.Listener{Protocol: network.TCP, HealthCheck: check}, tcpPort, first, second)
	w.WaitServedBy(checked, pods...)
	w.SetBehaviour(pods[0], cluster.Unready)
	w.WaitServedBy(checked, pods[1])
	w.ReleaseNode(nodes[1])
	w.WaitRefused(checked)
}

func TestGateHoldsAPodUntilItsConditionIsTrue(t *testing.T) {
	w, _ := twoNodes(t)
	pod := w.Deploy(Workload{Name: "web", Gates: []string{"web"}})[0]
	if !cluster.PodConditionTrue(&pod, corev1.ContainersReady) || cluster.PodConditionTrue(&pod, corev1.PodReady) {
		t.Fatalf("conditions before the gate opens: %v", pod.Status.Conditions)
	}
	patch := `{"status":{"conditions":[{"type":"` + GatePrefix + `web","status":"True"}]}}`
	_, err := w.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
	w.Must(err)
	w.WaitPodsReady(pod)
}

func TestTerminationSleepsThenFinishesOpenRequests(t *testing.T) {
	w, _ := twoNodes(t)
	pod := w.Deploy(Workload{Name: "web", PreStop: 2 * time.Second})[0]
	target := direct(w, pod)
	stream, err := target.Open(t.Context(), 3*time.Second)
	w.Must(err)
	deleted := time.Now()
	w.DeletePod(pod)
	w.WaitRefused(target)
	if served := time.Since(deleted); served < 2*time.Second {
		t.Errorf("the pod served for only %s of its preStop sleep", served)
	}
	w.Must(stream.Wait())
	w.Eventually("the old pod to go", func() error { return checkCount(w.Pods("web"), 1) })
}

func TestGracePeriodCutsWhatOutlastsIt(t *testing.T) {
	w, _ := twoNodes(t)
	pod := w.Deploy(Workload{Name: "web", Edit: func(d *appsv1.Deployment) { d.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1)) }})[0]
	stream, err := direct(w, pod).Open(t.Context(), time.Minute)
	w.Must(err)
	w.DeletePod(pod)
	if stream.Wait() == nil {
		t.Error("the connection outlived the pod")
	}
}

func TestNewImageRestartsInPlaceOrRolls(t *testing.T) {
	w, _ := twoNodes(t)
	pod := w.Deploy(Workload{Name: "web"})[0]
	patch := `{"spec":{"containers":[{"name":"app","image":"app:new"}]}}`
	_, err := w.Client.CoreV1().Pods(pod.Namespace).Patch(t.Context(), pod.Name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	w.Must(err)
	w.Eventually("the restart", func() error {
		if status := w.GetPod(pod).Status.ContainerStatuses[0]; status.RestartCount != 1 || status.Image != "app:new" || !status.Ready {
			return fmt.Errorf("status %+v", status)
		}
		return nil
	})
	w.WaitServedBy(direct(w, pod), pod)

	if rolled := w.Roll("web"); rolled[0].Name == pod.Name {
		t.Error("the rollout kept the pod")
	}
	w.WaitRefused(direct(w, pod))
}

func TestSidecarPortsAndProxyHeaders(t *testing.T) {
	w, nodes := twoNodes(t)
	w.Deploy(Workload{Name: "web", Edit: func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.InitContainers = []corev1.Container{{
			Name: "mesh", Image: "mesh", RestartPolicy: new(corev1.ContainerRestartPolicyAlways),
			Ports: []corev1.ContainerPort{{Name: "mesh", ContainerPort: 15000}},
		}}
	}})
	service := w.CreateService(CLB("web", Ports(corev1.ServicePort{Port: 80, TargetPort: intstr.FromString("mesh")})))
	target := balance(w, network.Listener{Protocol: network.TCP, ProxyProtocol: true}, int(service.Spec.Ports[0].NodePort), nodes[0].Instance.PrivateIP)
	if answer := w.WaitAnswer(target.From("127.1.2.3")); answer.Port != 15000 || answer.ProxyClient.String() != "127.1.2.3" {
		t.Errorf("the pod saw %+v", answer)
	}
}

func TestPodsWaitForAnInitializedNodeWithACIDR(t *testing.T) {
	w := worlds.New(t, Options{NoController: true, OverlayPods: true, Nodes: 1})
	w.RegisterNode(NodeSpec{Virtual: true})
	_, err := w.Client.AppsV1().Deployments("default").Create(t.Context(), Workload{Name: "web"}.Deployment(), metav1.CreateOptions{})
	w.Must(err)
	w.Eventually("the pod", func() error { return checkCount(w.Pods("web"), 1) })
	w.Consistently("no binding", 200*time.Millisecond, func() error {
		if node := w.Pods("web")[0].Spec.NodeName; node != "" {
			return errors.New("bound to " + node)
		}
		return nil
	})
	w.UpdateNode("node-1", func(node *corev1.Node) { node.Spec.Taints = nil })
	ip := netip.MustParseAddr(w.WaitRunning("web", 1)[0].Status.PodIP)
	if cidr := w.GetNode("node-1").Spec.PodCIDR; !netip.MustParsePrefix(cidr).Contains(ip) || !netip.MustParsePrefix(cluster.ClusterCIDR).Contains(ip) {
		t.Errorf("pod address %s, pod CIDR %s", ip, cidr)
	}
}

func TestResetLeavesNothingForTheNextTest(t *testing.T) {
	const manifest = `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {inject: enabled}}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, finalizers: [example.com/held]}, spec: {ports: [{port: 80}]}}
`
	var planes []*cluster.ControlPlane
	for range 2 {
		t.Run("world", func(t *testing.T) {
			w, _ := twoNodes(t)
			planes = append(planes, w.Cluster)
			namespaces, err := w.Client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
			w.Must(err)
			for _, namespace := range namespaces.Items {
				if namespace.Name == "shop" || len(namespace.Labels) > 1 {
					t.Errorf("left over: namespace %s with labels %v", namespace.Name, namespace.Labels)
				}
			}
			w.Must(checkCount(w.Pods("shop/web"), 0))
			w.Apply("# a comment\n---" + manifest)
			w.Deploy(Workload{Name: "shop/web", Replicas: 2})
		})
	}
	if len(planes) == 2 && planes[0] != planes[1] {
		t.Error("the control plane was replaced, not reset")
	}
}

func TestServiceAccountIsHeldToTheShippedRBAC(t *testing.T) {
	w := worlds.New(t, Options{NoController: true})
	path := w.WriteFile("kubeconfig", "")
	w.Must(w.Cluster.WriteKubeconfig(t.Context(), path, "kube-system", serviceAccount))
	config, err := clientcmd.BuildConfigFromFlags("", path)
	w.Must(err)
	client := kubernetes.NewForConfigOrDie(config)
	w.Eventually("the role to apply", func() error {
		_, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		return err
	})
	if _, err := client.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("listing Secrets gave %v", err)
	}
	w.Eventually("the refusal in the audit log", func() error {
		if lines := w.describeRefusals(); len(lines) == 0 || lines[len(lines)-1] != "list secrets /" {
			return fmt.Errorf("it has %q", lines)
		}
		return nil
	})
}

func TestRunReportsFailuresAndCrashes(t *testing.T) {
	err := worlds.Run(t.Context(), Options{NoController: true}, func(w *World) {
		program := w.WriteFile("crash", "#!/bin/sh\necho 'WARNING: DATA RACE'\n")
		w.Must(os.Chmod(program, 0o700))
		w.LaunchController(ControllerOptions{Binary: program}).WaitExit()
		w.WaitAddress(w.CreateService(CLB("web")))
		t.Error("the script went on after a failure")
	})
	if err == nil || !containsAll(err.Error(), []string{"crashed while waiting for Service web", "DATA RACE", "default/web"}) {
		t.Errorf("Run returned %v", err)
	}
}

func TestControllersAreKeptOnLoopback(t *testing.T) {
	for value, allowed := range map[string]bool{"http://127.0.0.1:1": true, "127.1.2.3:80": true, "": false, "slb.example.com": false, "http://192.0.2.1": false} {
		if err := checkEndpoints([]string{"SLB_ENDPOINT=" + value}); (err == nil) != allowed {
			t.Errorf("endpoint %q: %v", value, err)
		}
	}
	isolated := []net.Interface{{Name: "lo", Flags: net.FlagUp | net.FlagLoopback}, {Name: "sit0"}}
	if err := onlyLoopback(isolated); err != nil {
		t.Error(err)
	}
	if err := onlyLoopback(append(isolated, net.Interface{Name: "eth0", Flags: net.FlagUp})); err == nil || !strings.Contains(err.Error(), "eth0") {
		t.Errorf("with a second network: %v", err)
	}
}
