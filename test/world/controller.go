package world

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	serviceAccount  = "cloud-controller-manager"
	officialAccount = "official-controller"
	// officialRBAC is an administrator's, since the official manifest grants less than its controller uses.
	officialRBAC = `
apiVersion: v1
kind: ServiceAccount
metadata: {name: official-controller, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: official-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: official-controller, namespace: kube-system}]
`
)

var crashPattern = regexp.MustCompile(`(?m)^WARNING: DATA RACE|^panic: |^fatal error: |Observed a panic`)

// ControllerOptions configure one controller process.
type ControllerOptions struct {
	// Flags come last on the command line, so they win.
	Flags []string
	// Env holds more KEY=value pairs, which win. An endpoint must stay on loopback.
	Env []string
	// Config changes keys under Global in the cloud config; nil removes one. The usual keys are accessKeyID,
	// accessKeySecret, clusterID, region, vpcid, zoneid and vswitchid.
	Config map[string]any
	// Binary replaces $CCM_BIN, or $PEER_BIN.
	Binary string
	// Official runs the official controller, as an administrator, and makes the simulator lenient and free of the RAM
	// policy until ours is next started alone. Some of its endpoints cannot be set, so it is refused unless loopback is
	// the only network: see hack/isolate.
	Official bool
	// Companion runs ours with --companion, under the RBAC of manifests/companion.yaml and with the key CompanionKeyID.
	// Unless the official controller runs, it holds the cloud to the companion's RAM policy until another is started.
	Companion bool
}

// Controller is a controller process. Kill, Signal, Log and the like come from process.Process.
type Controller struct {
	*process.Process
	// MetricsURL is the full URL. HealthURL lacks the path, /healthz or /readyz.
	MetricsURL, HealthURL string
	// ConfigFile is its cloud config, and Kubeconfig its service account's.
	ConfigFile, Kubeconfig string
	// User is what the API server calls it.
	User string

	world   *World
	options ControllerOptions
}

// StartController starts a controller, beside any that runs already, and waits until it serves /healthz.
func (w *World) StartController(options ControllerOptions) *Controller {
	w.t.Helper()
	c := w.LaunchController(options)
	ctx, cancel := w.limited()
	defer cancel()
	w.Must(c.WaitHTTP(ctx, process.DirectClient(), c.HealthURL+"/healthz"))
	return c
}

// LaunchController is StartController without the wait, for a controller that is expected to exit.
func (w *World) LaunchController(options ControllerOptions) *Controller {
	w.t.Helper()
	name := fmt.Sprintf("controller-%d", len(w.controllers)+1)
	metrics, health := w.FreeAddress(), w.FreeAddress()
	config := options.Config
	if options.Companion {
		config = w.installCompanion(config)
	}
	c := &Controller{
		MetricsURL: "http://" + metrics + "/metrics",
		HealthURL:  "http://" + health,
		ConfigFile: w.WriteFile(name+".json", w.CloudConfig(config)),
		Kubeconfig: filepath.Join(w.Dir, name+".kubeconfig"),
		world:      w,
		options:    options,
	}
	args := []string{
		"--kubeconfig=" + c.Kubeconfig, "--cloud-config=" + c.ConfigFile,
		"--metrics-bind-addr=" + metrics, "--health-probe-bind-addr=" + health,
	}
	env := slices.Concat(w.Cloud.Env(), []string{"HOME=" + w.Dir}, options.Env)
	w.Must(checkEndpoints(env))
	binary, namespace, account := w.binary(options), metav1.NamespaceSystem, serviceAccount
	if options.Companion {
		namespace, account, args = companionNamespace, companionAccount, append(args, "--companion")
	} else {
		args = append(args, "--cluster-cidr="+cluster.ClusterCIDR)
	}
	if w.options.GatewayAPI && !options.Official {
		args = append(args, GatewayFlag)
	}
	if options.Official {
		w.Must(checkIsolation())
		w.Apply(officialRBAC)
		account, args = officialAccount, append(args, "--pprof-bind-addr="+w.FreeAddress())
	}
	w.suitCloud(options)
	c.User = "system:serviceaccount:" + namespace + ":" + account
	err := w.Cluster.WriteKubeconfig(w.Context(), c.Kubeconfig, namespace, account)
	w.Must(err)
	c.Process, err = process.Start(filepath.Join(w.Dir, name+".log"), env, binary, append(args, options.Flags...)...)
	w.Must(err)
	w.Clock.Watch(c.PID())
	w.Controller, w.controllers = c, append(w.controllers, c)
	return c
}

func (w *World) binary(options ControllerOptions) string {
	w.t.Helper()
	switch {
	case options.Binary != "":
		return options.Binary
	case options.Official && os.Getenv("PEER_BIN") == "":
		w.t.Fatalf("PEER_BIN must name the official controller's binary")
	case options.Official:
		return os.Getenv("PEER_BIN")
	}
	binary, err := w.pool.controllerBinary(w.Context())
	w.Must(err)
	return binary
}

// suitCloud makes the simulator lenient for the official controller, and strict again after it.
// The RAM policy goes with the sort of controller.
func (w *World) suitCloud(options ControllerOptions) {
	w.t.Helper()
	officialRuns := slices.ContainsFunc(w.controllers, func(c *Controller) bool { return c.options.Official && c.State() == nil })
	switch {
	case options.Official:
		w.Cloud.SetLenient(true)
		w.Must(w.Cloud.SetPolicy(nil))
	case officialRuns:
	case w.lenient || w.companion != options.Companion:
		policy := w.policy
		if options.Companion {
			policy = w.CompanionPolicy()
		}
		w.Cloud.SetLenient(w.options.Cloud.Lenient)
		w.Must(w.Cloud.SetPolicy(policy))
	}
	w.lenient, w.companion = options.Official || officialRuns, options.Companion
}

// CloudConfig is the text of the cloud config, with changes as in ControllerOptions.Config.
func (w *World) CloudConfig(changes map[string]any) string {
	w.t.Helper()
	global := map[string]any{
		"accessKeyID":     base64.StdEncoding.EncodeToString([]byte(sim.AccessKeyID)),
		"accessKeySecret": base64.StdEncoding.EncodeToString([]byte(sim.AccessKeySecret)),
		"clusterID":       ClusterID,
		"region":          sim.Region,
		"vpcid":           sim.VPCID,
		"zoneid":          sim.ZoneH,
		"vswitchid":       ZoneMaps,
	}
	maps.Copy(global, changes)
	maps.DeleteFunc(global, func(_ string, value any) bool { return value == nil })
	text, err := json.MarshalIndent(map[string]any{"Global": global}, "", "  ")
	w.Must(err)
	return string(text)
}

// FreeAddress returns a loopback host:port on which nothing listens.
func (w *World) FreeAddress() string {
	w.t.Helper()
	address, err := process.FreeAddress()
	w.Must(err)
	return address
}

// checkEndpoints refuses an environment that would let a controller call anything but this machine.
func checkEndpoints(env []string) error {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if !strings.HasSuffix(name, "_ENDPOINT") {
			continue
		}
		if !strings.Contains(value, "://") {
			value = "http://" + value
		}
		endpoint, err := url.Parse(value)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if ip, err := netip.ParseAddr(endpoint.Hostname()); err != nil || !ip.IsLoopback() {
			return fmt.Errorf("%s is not a loopback address", pair)
		}
	}
	return nil
}

func checkIsolation() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	return onlyLoopback(interfaces)
}

// onlyLoopback overlooks devices that are down, because some kernels put idle tunnels into every namespace.
func onlyLoopback(interfaces []net.Interface) error {
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the official controller could reach the real cloud through %s: run it under hack/isolate", i.Name)
		}
	}
	return nil
}

// Stop sends SIGTERM, waits for the exit, and returns the exit code.
func (c *Controller) Stop() int {
	c.world.t.Helper()
	c.Signal(syscall.SIGTERM)
	return c.WaitExit()
}

// WaitExit waits for the process to end, and returns the exit code.
func (c *Controller) WaitExit() int {
	c.world.t.Helper()
	ctx, cancel := c.world.limited()
	defer cancel()
	code, err := c.Wait(ctx)
	c.world.Must(err)
	return code
}

// Restart stops the controller, unless it has ended, and starts another with the same options.
// One that was killed still holds the lease: --leader-elect=false spares the wait.
func (c *Controller) Restart() *Controller {
	c.world.t.Helper()
	c.Stop()
	return c.world.StartController(c.options)
}

// Probe asks for "/healthz" or "/readyz". Any status but 200 is an error, which holds the body.
func (c *Controller) Probe(path string) error {
	_, err := process.Get(c.world.Context(), process.DirectClient(), c.HealthURL+path)
	return err
}

// WaitLog waits until the log contains a text.
func (c *Controller) WaitLog(text string) {
	c.world.t.Helper()
	c.world.Eventually(fmt.Sprintf("%q in the log", text), func() error {
		if !strings.Contains(c.Log(), text) {
			return errors.New("it is not there")
		}
		return nil
	})
}

// fault describes what must never be in a log, or is empty.
func (c *Controller) fault() string {
	log := c.Log()
	if at := crashPattern.FindStringIndex(log); at != nil {
		return "a panic or a data race:\n" + log[at[0]:min(len(log), at[0]+6000)]
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(sim.AccessKeySecret))
	if !c.options.Official && (strings.Contains(log, sim.AccessKeySecret) || strings.Contains(log, encoded)) {
		return "the AccessKey secret"
	}
	return ""
}

// LeaseHolder is the identity in the lease kube-system/ccm, or empty.
func (w *World) LeaseHolder() string {
	w.t.Helper()
	leases, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).List(w.Context(), metav1.ListOptions{FieldSelector: "metadata.name=ccm"})
	w.Must(err)
	if len(leases.Items) == 0 {
		return ""
	}
	return ptr.Deref(leases.Items[0].Spec.HolderIdentity, "")
}
