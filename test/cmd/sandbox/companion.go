package main

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	companionFlag = "--companion"
	companionName = "alicloud-ccm-companion"
)

const companionInstructions = `
Nodes and routes are looked after, as on a managed cluster. Nothing serves Services until you install a companion.
docs/tutorial-companion.md is a walk through this sandbox. In another terminal, in the source tree:

  export KUBECONFIG=%[1]s
  export PATH=%[2]s:"$PATH"    # if you have no kubectl
  export CLOUD=http://%[3]s
  export SANDBOX=%[4]s
  . $SANDBOX/ccmctl.env

  $(hack/tool helm) install alicloud-ccm manifests/chart --namespace alicloud-ccm --create-namespace --values $SANDBOX/values.yaml

The sandbox runs no images. It runs this tree's controller with the flags, cloud config, credentials and role that the chart gives it,
and starts it again after each upgrade.

Look around:

  curl $CLOUD/    # what the cloud holds; /json has every detail, /calls the API calls
  curl -s %[5]s | grep ^ccm_
  bin/ccmctl status -A

Watch the alerts at http://127.0.0.1:9090/alerts:

  $(hack/tool prometheus) --web.listen-address=127.0.0.1:9090 %[6]s

Ctrl-C stops everything and removes these files.

`

// companionValues are what a user would look up in their account.
const companionValues = `mode: companion
clusterID: %s
cloudConfig: {region: %s, vpcid: %s, vswitchid: [%s, %s]}
credentials:
  mode: rrsa
  rrsa: {roleARN: %q, oidcProviderARN: %q}
image: {repository: example.com/alicloud-ccm}
`

// managedFlags make the first controller stand in for that of a managed cluster. It leaves its metrics address to the companion.
func managedFlags() []string { return []string{"--controllers=node,route", "--metrics-bind-addr=0"} }

// forCompanion leaves the class and the permissions for Gateways to the chart.
func forCompanion(w *world.World, n *narrator) world.ControllerOptions {
	if announceGatewayCRDs(w, n) {
		w.InstallGatewayCRDs()
	}
	return world.ControllerOptions{Flags: managedFlags()}
}

// companion plays the kubelet for the chart's Deployment, with one process for all its pods.
type companion struct {
	*world.World
	narrator *narrator
	// flags come after the chart's.
	flags            []string
	metrics, webhook string

	running *world.Controller
	// version is that of the Deployment that was started last, or empty.
	version string
}

func newCompanion(w *world.World, n *narrator, flags []string) *companion {
	metrics, err := url.Parse(w.Controller.MetricsURL)
	w.Must(err)
	c := &companion{World: w, narrator: n, flags: flags, metrics: metrics.Host, webhook: w.FreeAddress()}
	w.Cluster.RouteWebhooks(c.webhook)
	w.WriteFile("values.yaml", fmt.Sprintf(companionValues,
		world.ClusterID, sim.Region, sim.VPCID, sim.VSwitchH, sim.VSwitchI, sim.RoleARN, sim.OIDCProviderARN))
	return c
}

// follow starts, replaces or stops the process, as the Deployment asks.
func (c *companion) follow() {
	if c.running != nil && c.running.State() != nil {
		c.narrator.step("The companion has ended; upgrade or restart its Deployment to start it again:\n%s", c.running.Tail(5))
		c.running = nil
	}
	list, err := c.Client.AppsV1().Deployments("").List(c.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + companionName})
	if err != nil {
		return // the next round asks again
	}
	wanted := slices.DeleteFunc(list.Items, func(d appsv1.Deployment) bool { return *d.Spec.Replicas == 0 })
	version := ""
	if len(wanted) > 0 {
		version = fmt.Sprint(wanted[0].UID, wanted[0].Generation)
	}
	if version == c.version {
		return
	}
	c.version = version
	if c.running != nil {
		c.narrator.step("Stopping the companion")
		c.running.Stop()
		c.running = nil
	}
	if len(wanted) == 0 {
		return
	}
	options, err := c.optionsOf(wanted[0].Namespace, wanted[0].Spec.Template.Spec)
	if err != nil {
		c.narrator.step("Cannot start the companion: %v. Mend that, and restart its Deployment", err)
		return
	}
	c.running = c.LaunchController(options)
	c.narrator.step("Started the companion:  tail -f %s", c.running.LogPath())
}

// optionsOf moves a pod's files and ports to this machine.
func (c *companion) optionsOf(namespace string, pod corev1.PodSpec) (options world.ControllerOptions, err error) {
	kubeconfig := filepath.Join(c.Dir, "companion.kubeconfig")
	if err := c.Cluster.WriteKubeconfig(c.Context(), kubeconfig, namespace, pod.ServiceAccountName); err != nil {
		return options, err
	}
	options.Flags = []string{"--kubeconfig=" + kubeconfig, "--cluster-cidr="}
	container := pod.Containers[0]
	for _, arg := range container.Args {
		switch name, _, _ := strings.Cut(arg, "="); name {
		case "--cloud-config":
			config, err := c.Client.CoreV1().ConfigMaps(namespace).Get(c.Context(), pod.Volumes[0].ConfigMap.Name, metav1.GetOptions{})
			if err != nil {
				return options, err
			}
			arg = name + "=" + c.WriteFile("companion.conf", config.Data["cloud-config.conf"])
		case "--metrics-bind-addr":
			arg = name + "=" + c.metrics
		case "--gate-webhook-bind-addr", "--admission-webhook-bind-addr":
			arg = name + "=" + c.webhook
		case "--health-probe-bind-addr":
			continue
		}
		options.Flags = append(options.Flags, arg)
	}
	options.Flags = append(options.Flags, c.flags...)
	for _, variable := range container.Env {
		value, err := c.valueOf(namespace, variable)
		if err != nil {
			return options, err
		}
		options.Env = append(options.Env, variable.Name+"="+value)
	}
	return options, nil
}

func (c *companion) valueOf(namespace string, variable corev1.EnvVar) (string, error) {
	if variable.Name == "ALIBABA_CLOUD_OIDC_TOKEN_FILE" {
		return c.WriteFile("companion.token", sim.OIDCToken), nil
	}
	if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil {
		return variable.Value, nil
	}
	reference := variable.ValueFrom.SecretKeyRef
	secret, err := c.Client.CoreV1().Secrets(namespace).Get(c.Context(), reference.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	return string(secret.Data[reference.Key]), nil
}
