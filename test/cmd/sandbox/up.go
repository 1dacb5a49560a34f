package main

import (
	"fmt"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const instructions = `
In another terminal:

  export KUBECONFIG=%[1]s
  export PATH=%[2]s:"$PATH"    # if you have no kubectl
  export CLOUD=http://%[4]s
  kubectl apply -f %[3]s    # a Deployment, and a Service of each kind
  kubectl get services

Reach the pods (the exact command for each Service appears below, as soon as it serves):

  CLB:  curl http://EXTERNAL-IP:PORT/
  NLB:  curl --resolve HOSTNAME:PORT:IP http://HOSTNAME:PORT/    # only the sandbox knows its name; curl $CLOUD/dns/HOSTNAME gives the IP
%[13]s%[14]s
Look around:

  curl $CLOUD/    # what the cloud holds; /json has every detail, /calls the API calls
  curl -s %[5]s | grep ^ccm_
  tail -f %[6]s

Point ccmctl at the simulated cloud (run this in the source tree; see docs/ccmctl.md):

  . %[11]s
  bin/ccmctl status
  bin/ccmctl plan -f manifests/examples/clb-public.yaml
  bin/ccmctl selftest %[12]s

Edit the cloud as a person at the console would, with any API action of slb, nlb, vpc, ecs or pvtz:

  CLB=$(curl -s $CLOUD/ | awk '$1 == "CLB" { print $2; exit }')
  curl $CLOUD/console/slb/StopLoadBalancerListener -d LoadBalancerId=$CLB -d ListenerPort=8000

Watch the alerts at http://127.0.0.1:9090/alerts (run this in the source tree; see docs/monitoring.md):

  $(hack/tool prometheus) --web.listen-address=127.0.0.1:9090 %[10]s

To try the Helm chart here, see "In the sandbox" in docs/install.md.

To run as a companion, with policies and the validating webhook (see docs/tutorial-companion.md), start again with:

  make sandbox SANDBOX_ARGS=--companion

To give the controller flags, start again with:

  make sandbox SANDBOX_ARGS='--drift-period=5s --drift-policy=report'

For a cloud that gives the worse answer to each question of docs/open-questions.md, start again with:

  make sandbox SIM_PROFILE=harsh

For an NLB of your own, use loadBalancerClass: %[7]s and the annotation
  %[8]szone-maps: %[9]s

Ctrl-C stops everything and removes these files.

`

func up(w *world.World, n *narrator, controller world.ControllerOptions) {
	console := serveCloud(w)
	defer console.Close()
	showInstallation(w, controller)
	n.step("The sandbox is running")
	fmt.Fprintf(n.out, instructions, w.Cluster.Kubeconfig, filepath.Dir(w.Cluster.Kubectl), w.WriteFile("example.yaml", example),
		console.Listener.Addr(), w.Controller.MetricsURL, w.Controller.LogPath(), world.NLBClass, world.AnnotationPrefix, world.ZoneMaps,
		prometheusFlags(w), writeCtlEnv(w), selftestFlags(w), gatewayInstructions(w), startNameServer(w))
	stayUp(w, n, func() {})
}

func upForCompanion(w *world.World, n *narrator, flags []string) {
	console := serveCloud(w)
	defer console.Close()
	showInstallation(w, world.ControllerOptions{Flags: managedFlags()})
	writeCtlEnv(w)
	installed := newCompanion(w, n, flags)
	n.step("The sandbox is running")
	fmt.Fprintf(n.out, companionInstructions, w.Cluster.Kubeconfig, filepath.Dir(w.Cluster.Kubectl), console.Listener.Addr(), w.Dir,
		w.Controller.MetricsURL, prometheusFlags(w))
	stayUp(w, n, installed.follow)
}

func serveCloud(w *world.World) *httptest.Server { return httptest.NewServer(cloudHandler(w.Cloud)) }

func prometheusFlags(w *world.World) string {
	return strings.Join(w.PrometheusFlags(2*time.Second), " ")
}

// stayUp says how to reach each Service and Gateway, and calls tend twice a second, until the sandbox is stopped.
func stayUp(w *world.World, n *narrator, tend func()) {
	first := w.Controller
	var announced []string
	for {
		select {
		case <-w.Context().Done():
			return
		case <-first.Done():
			w.Must(fmt.Errorf("the controller ended: %s", first.State()))
		case <-time.After(500 * time.Millisecond):
		}
		w.Must(w.Cluster.Err())
		tend()
		doors, err := findDoors(w)
		if err != nil {
			continue // the next round asks again
		}
		current := commands(w, doors)
		for _, line := range current {
			if !slices.Contains(announced, line) {
				n.step("%s", line)
			}
		}
		announced = current
	}
}

// standIn shows the controller's flags as an installation would. It selects no node, since the controller runs outside the cluster.
func standIn(flags []string) *appsv1.DaemonSet {
	const name = "cloud-controller-manager"
	labels := map[string]string{"app": name}
	args := append([]string{"--cloud-config=cloud-config.conf", "--cluster-cidr=" + cluster.ClusterCIDR}, flags...)
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			NodeSelector: map[string]string{"sandbox": "runs-no-controller-pod"},
			Containers:   []corev1.Container{{Name: name, Image: name, Args: args}},
		}},
	}}
}

// showInstallation stores the cloud config and the flags where ccmctl looks for them.
func showInstallation(w *world.World, controller world.ControllerOptions) {
	keys := map[string]any{"zoneid": nil} // Only the official controller has a use for it, so the doctor would warn.
	maps.Copy(keys, controller.Config)
	text := w.CloudConfig(keys)
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cloud-config"}, Data: map[string]string{"cloud-config.conf": text}}
	_, err := w.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Create(w.Context(), config, metav1.CreateOptions{})
	w.Must(err)
	_, err = w.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Create(w.Context(), standIn(controller.Flags), metav1.CreateOptions{})
	w.Must(err)
}

// writeCtlEnv returns a file that sets the simulator's endpoints.
func writeCtlEnv(w *world.World) string {
	// The simulator's CA would replace the system's for everything else in that shell. A real key must not win over the simulator's.
	variables := slices.DeleteFunc(w.Cloud.Env(), func(pair string) bool { return strings.HasPrefix(pair, "SSL_CERT_FILE=") })
	return w.WriteFile("ccmctl.env", "export "+strings.Join(variables, " ")+"\nunset ACCESS_KEY_ID ACCESS_KEY_SECRET ALIBABA_CLOUD_ACCESS_KEY_ID ALIBABA_CLOUD_ACCESS_KEY_SECRET\n")
}

// selftestFlags name the simulated account's network, and a node's instance.
func selftestFlags(w *world.World) string {
	return fmt.Sprintf("--region %s --vpc %s --vswitches %s,%s --instance %s", sim.Region, sim.VPCID, sim.VSwitchH, sim.VSwitchI, w.Nodes()[0].Instance.ID)
}
