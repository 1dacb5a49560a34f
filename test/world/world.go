package world

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/clock"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/network"
)

const (
	// ClusterID is the cluster's id in the cloud config.
	ClusterID = "c0123456789abcdef0123456789abcdef"

	defaultTimeout         = 90 * time.Second
	defaultHealthTimeScale = 0.05
	pollInterval           = 50 * time.Millisecond
)

// Options configure a World. The zero value is an empty cluster with one controller at its defaults.
type Options struct {
	// Nodes is how many nodes AddNodes adds at the start.
	Nodes int
	// Controller configures the first controller.
	Controller ControllerOptions
	// NoController leaves it to the test to call StartController.
	NoController bool
	// RBAC, if set, is YAML that replaces the shipped roles and bindings.
	// Its subject is the service account kube-system/cloud-controller-manager.
	RBAC string
	// GatewayAPI calls InstallGatewayAPI and GrantGatewayAccess at the start, and gives our controllers GatewayFlag.
	GatewayAPI bool
	// Cloud configures the simulator. The World fills in Network, and LogDir from $CALL_LOG_DIR.
	Cloud sim.Options
	// NoTraffic is for large runs that write their Pods and EndpointSlices themselves: no pod runs, and balancers
	// neither listen nor check health.
	NoTraffic bool
	// OverlayPods gives pods addresses from their node's pod CIDR, as Flannel does, so they cannot be ENI backends.
	OverlayPods bool
	// Programs, if set, lets pods run other servers than the usual one.
	Programs cluster.Programs
	// HealthTimeScale multiplies the intervals of health checks. Zero means 0.05; 1 is real time.
	HealthTimeScale float64
	// Timeout limits each wait. Zero means 90 s.
	Timeout time.Duration
}

// World is a cluster, a cloud and the controllers between them.
type World struct {
	Cloud   *sim.Cloud
	Network *network.Network
	Cluster *cluster.ControlPlane
	Kubelet *cluster.Kubelet
	// Clock leaves out the time in which the machine stalled the World's programs. Pods and waits go by it.
	Clock *clock.Clock
	// Client and Gateways act as an administrator.
	Client   kubernetes.Interface
	Gateways gatewayclient.GatewayV1Interface
	// Controller is the one that was started last, if any.
	Controller *Controller
	// Dir is a folder that lasts as long as the World.
	Dir string

	t           TB
	pool        *Pool
	options     Options
	addresses   *podAddresses
	policy      []byte
	lenient     bool
	companion   bool
	controllers []*Controller
	nodes       []Node
}

// New starts a World, which ends with the test.
func (p *Pool) New(t TB, options Options) *World {
	t.Helper()
	options.Timeout = cmp.Or(options.Timeout, defaultTimeout)
	w := &World{t: t, pool: p, options: options}
	var err error
	w.Dir, err = os.MkdirTemp("", "ccm-world-")
	w.Must(err)
	w.atEnd(func() error { return os.RemoveAll(w.Dir) })

	w.Cluster, err = p.acquire(w.Context())
	w.Must(err)
	t.Cleanup(func() { p.release(w.Cluster) })
	w.Client = w.Cluster.Client
	w.Gateways, err = gatewayclient.NewForConfig(w.Cluster.Config)
	w.Must(err)
	w.Clock = clock.Start()
	t.Cleanup(w.Clock.Stop)
	w.Clock.Watch(w.Cluster.PIDs()...)

	w.startCloud()
	w.addresses = newPodAddresses(w.Cloud, options.OverlayPods)
	w.Kubelet, err = cluster.StartKubelet(w.Context(), w.Client, cluster.KubeletOptions{
		Network: w.Network, Addresses: w.addresses, Clock: w.Clock, Programs: options.Programs,
	})
	w.Must(err)
	t.Cleanup(w.Kubelet.Stop)
	if options.NoTraffic {
		w.Kubelet.Stop()
	}
	t.Cleanup(w.finish)

	w.applyRBAC()
	if options.GatewayAPI {
		w.InstallGatewayAPI()
		w.GrantGatewayAccess()
	}
	if !options.NoController {
		w.StartController(options.Controller)
	}
	w.AddNodes(options.Nodes)
	return w
}

func (w *World) atEnd(cleanup func() error) {
	w.t.Cleanup(func() {
		if err := cleanup(); err != nil {
			w.t.Errorf("stop the world: %v", err)
		}
	})
}

func (w *World) startCloud() {
	w.t.Helper()
	var err error
	w.Network, err = network.New(network.Options{
		HealthTimeScale: cmp.Or(w.options.HealthTimeScale, defaultHealthTimeScale),
		Clock:           w.Clock.Now,
	})
	w.Must(err)
	w.t.Cleanup(w.Network.Close)

	options := w.options.Cloud
	options.Network, options.LogDir = w.Network, cmp.Or(options.LogDir, os.Getenv("CALL_LOG_DIR"))
	if w.options.NoTraffic {
		options.Network = nil
	}
	w.Cloud, err = sim.New(options)
	w.Must(err)
	w.atEnd(w.Cloud.Close)

	if w.policy, err = os.ReadFile(w.ProjectFile("cloud-config/ram-policy.json")); !errors.Is(err, fs.ErrNotExist) {
		w.Must(err)
		w.Must(w.Cloud.SetPolicy(w.policy))
	}
}

// applyRBAC installs the controller's service account and permissions.
func (w *World) applyRBAC() {
	w.t.Helper()
	w.applyAccess("manifests/cloud-controller-manager.yaml", w.options.RBAC == "")
	w.Apply(w.options.RBAC)
}

// applyAccess installs the service account of a shipped manifest, and its roles and bindings if withRoles.
func (w *World) applyAccess(file string, withRoles bool) {
	w.t.Helper()
	w.Must(w.Cluster.Apply(w.Context(), slices.DeleteFunc(w.shipped(file), func(object *unstructured.Unstructured) bool {
		isRBAC := object.GroupVersionKind().Group == rbacv1.GroupName
		return object.GetKind() != "ServiceAccount" && (!isRBAC || !withRoles)
	})...))
}

// shipped reads the objects of a manifest in the source tree.
func (w *World) shipped(file string) []*unstructured.Unstructured {
	w.t.Helper()
	return w.readObjects(w.ProjectFile(file))
}

func (w *World) readObjects(path string) []*unstructured.Unstructured {
	w.t.Helper()
	manifest, err := os.ReadFile(path)
	w.Must(err)
	objects, err := cluster.Decode(string(manifest))
	w.Must(err)
	return objects
}

// ProjectFile gives the absolute path of a file in the source tree, such as "manifests/examples/clb.yaml".
func (w *World) ProjectFile(name string) string {
	w.t.Helper()
	root, err := ProjectRoot()
	w.Must(err)
	return filepath.Join(root, name)
}

// WriteFile writes a file into Dir, and returns its path.
func (w *World) WriteFile(name, content string) string {
	w.t.Helper()
	path := filepath.Join(w.Dir, name)
	w.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Apply creates or changes the objects of a YAML text, by server-side apply.
func (w *World) Apply(manifest string) {
	w.t.Helper()
	objects, err := cluster.Decode(manifest)
	w.Must(err)
	w.Must(w.Cluster.Apply(w.Context(), objects...))
}

// Context ends with the test or the Run.
func (w *World) Context() context.Context { return w.t.Context() }

// Must ends the test or the Run if there is an error.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

// Eventually waits until check returns nil. If it never does, the failure says "waiting for WHAT" and its last error.
func (w *World) Eventually(what string, check func() error) {
	w.t.Helper()
	start := w.Clock.Now()
	for err := check(); err != nil; err = check() {
		if w.Clock.Since(start) > w.options.Timeout {
			w.t.Fatalf("gave up waiting for %s after %s: %v", what, w.options.Timeout, err)
		}
		if c := w.Controller; c != nil && c.State() != nil && c.fault() != "" {
			w.t.Fatalf("the controller crashed while waiting for %s: %v", what, err)
		}
		w.pause(min(pollInterval+w.Clock.Since(start)/50, 5*pollInterval))
	}
}

// Consistently fails unless check returns nil throughout a period.
func (w *World) Consistently(what string, period time.Duration, check func() error) {
	w.t.Helper()
	for start := w.Clock.Now(); ; w.pause(pollInterval) {
		last := w.Clock.Since(start) >= period
		if err := check(); err != nil {
			w.t.Fatalf("expected %s for %s, but after %s: %v", what, period, w.Clock.Since(start).Round(time.Millisecond), err)
		}
		if last {
			return
		}
	}
}

// Settle waits until the cloud has had no call and no job for a period. Use it before counting calls.
func (w *World) Settle(quiet time.Duration) {
	w.t.Helper()
	calls, since := w.Cloud.Count(), w.Clock.Now()
	w.Eventually("the cloud calls to stop", func() error {
		if now := w.Cloud.Count(); now != calls || !w.Cloud.Idle() {
			calls, since = now, w.Clock.Now()
		}
		if w.Clock.Since(since) < quiet {
			return fmt.Errorf("calls so far: %v", w.Cloud.CountByAction())
		}
		return nil
	})
}

func (w *World) pause(duration time.Duration) {
	w.t.Helper()
	select {
	case <-time.After(duration):
	case <-w.Context().Done():
		w.Must(w.Context().Err())
	}
}

// limited is the context for one wait.
func (w *World) limited() (context.Context, context.CancelFunc) {
	return w.Clock.WithTimeout(w.Context(), w.options.Timeout)
}
