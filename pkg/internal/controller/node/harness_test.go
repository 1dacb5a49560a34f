package node_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	cloudapi "k8s.io/cloud-provider/api"
	controllermetrics "k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/node"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/instances"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/routes"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	marker       = "alicloud-ccm.io/cluster=ours"
	labelExclude = "service.alibabacloud.com/exclude-node"
)

func TestMain(m *testing.M) {
	watch.DefaultChanSize = 10000 // The fake client panics when a watcher falls behind.
	// One of these sleeps until after the last error of any test, which on a simulated clock is years away.
	utilruntime.ErrorHandlers = nil
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	_ = flag.Set("test.parallel", "16") // These tests mostly wait.
	// Tests make much garbage and keep little, so at its usual pace the collector takes much of their time.
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

// harness is the three controllers between a fake API server and the simulated cloud.
type harness struct {
	*testing.T
	cloud  *sim.Cloud
	client *fake.Clientset
	// These take effect at the next start.
	instances instances.Options
	routes    routes.Options
	refresh   time.Duration
	monitor   time.Duration

	// patience limits each wait, and poll is how often it looks.
	patience, poll time.Duration
	// transport replaces the network on a simulated clock.
	transport http.RoundTripper

	metrics *metrics.Metrics
	tables  *routes.Routes
	stop    func()
	joined  int
	// routeLists counts how often the route provider has listed all nodes.
	routeLists atomic.Int32

	mu     sync.Mutex
	events []string
}

func newHarness(t *testing.T) *harness {
	t.Parallel()
	return harnessOn(t, sim.Start(t, sim.Options{}))
}

// onSimulatedClock runs a test in which waiting is free, so the controllers have their real delays.
func onSimulatedClock(t *testing.T, test func(*harness)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		// The clock stops with the test, so whatever still sleeps must wake before that.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		h := harnessOn(t, sim.Start(t, sim.Options{InMemory: true}))
		h.transport = h.cloud
		test(h)
	})
}

func harnessOn(t *testing.T, cloud *sim.Cloud) *harness {
	return &harness{
		T: t, cloud: cloud,
		client:    newClient(),
		instances: instances.Options{CloudRoutes: true, BatchSize: ecs.MaxBatch},
		routes: routes.Options{
			ClusterID: "ours", ClusterCIDRs: []netip.Prefix{netip.MustParsePrefix("172.16.0.0/12")},
			Period: time.Hour, BatchSize: vpc.MaxRouteBatch,
		},
		refresh:  time.Hour,
		monitor:  time.Second,
		patience: 90 * time.Second,
		poll:     20 * time.Millisecond,
	}
}

func newClient() *fake.Clientset {
	client := fake.NewSimpleClientset() // Field management is slow, and unused here.
	client.PrependReactor("patch", "nodes", clienttesting.ObjectReaction(&versioning{ObjectTracker: client.Tracker()}))
	return client
}

// versioning refuses a patch that names a stale resource version, and gives each patched node a new one, as an API server does.
// An informer takes an update without one for a resync, which not every handler gets.
type versioning struct {
	clienttesting.ObjectTracker
	version int // The fake client's lock guards it.
}

func (v *versioning) Patch(
	resource schema.GroupVersionResource, object runtime.Object, namespace string, options ...metav1.PatchOptions,
) error {
	patched := must(meta.Accessor(object))
	stored := must(meta.Accessor(must(v.Get(resource, namespace, patched.GetName()))))
	if patched.GetResourceVersion() != stored.GetResourceVersion() {
		return apierrors.NewConflict(resource.GroupResource(), patched.GetName(), errors.New("the object has been modified"))
	}
	v.version++
	patched.SetResourceVersion(strconv.Itoa(v.version))
	return v.ObjectTracker.Patch(resource, object, namespace, options...)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// start runs new controllers, which know nothing of earlier ones. h.stop ends them as a kill would.
func (h *harness) start() {
	h.metrics = metrics.New()
	endpoints := map[string]string{}
	for _, product := range products.All().Names() {
		endpoints[product] = strings.TrimPrefix(h.cloud.URL(), "http://")
	}
	api := must(openapi.New(openapi.Options{
		Products: products.All(),
		Region:   sim.Region, Endpoints: endpoints, PlainHTTP: true, Metrics: h.metrics, Transport: h.transport,
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	}))
	factory := informers.NewSharedInformerFactory(h.client, time.Hour)
	nodes := factory.Core().V1().Nodes()

	i, r := h.instances, h.routes
	i.ECS, i.Client, i.Nodes, i.Recorder, i.Metrics = must(ecs.New(api, sim.VPCID)), h.client.CoreV1().Nodes(), nodes.Lister(), h, h.metrics
	r.ECS, r.VPC, r.Nodes, r.Recorder, r.Metrics = i.ECS, must(vpc.New(api, sim.VPCID)), nodes.Lister(), h, h.metrics
	r.Nodes = countedLister{r.Nodes, &h.routeLists}
	known := instances.New(i)
	h.tables = routes.New(r)
	options := node.Options{
		Cloud: provider.New(provider.Parts{Instances: known, Routes: h.tables}), Client: h.client, Nodes: nodes,
		Recorder: h, Metrics: h.metrics, StockMetrics: controllermetrics.NewControllerManagerMetrics("test"),
		Workers: 200, RefreshPeriod: h.refresh, MonitorPeriod: h.monitor,
	}
	runners := []node.Runner{must(node.NewInitializer(options, known)), must(node.NewLifecycle(options, known))}
	if i.CloudRoutes {
		runners = append(runners, must(node.NewRouter(options, h.tables)))
	}

	ctx, cancel := context.WithCancel(h.Context())
	watches := h.requests("watch")
	factory.Start(ctx.Done())
	// The fake client loses what happens between a list and its watch.
	h.eventually("the watch", func() bool { return h.requests("watch") > watches })
	for _, run := range runners {
		go run(ctx)
	}
	h.stop = func() {
		cancel()
		_ = api.Close(ctx) // A kill does not wait for answers.
	}
	h.Cleanup(h.stop)
}

// machine is a node and its instance.
type machine struct {
	sim.Instance
	name, podCIDR string
}

func (m machine) route() string { return m.podCIDR + " " + m.ID }

// join starts an instance and registers its node, ready and tainted.
func (h *harness) join(edits ...func(*v1.Node)) machine { return h.joinAs(sim.Instance{}, edits...) }

func (h *harness) joinAs(spec sim.Instance, edits ...func(*v1.Node)) machine {
	return h.register(h.cloud.AddInstance(spec), edits...)
}

func (h *harness) register(instance sim.Instance, edits ...func(*v1.Node)) machine {
	h.joined++
	name := fmt.Sprintf("node-%d", h.joined)
	object := &v1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID("uid-" + name), ResourceVersion: "0",
			Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec: v1.NodeSpec{
			ProviderID: sim.Region + "." + instance.ID,
			PodCIDRs:   []string{fmt.Sprintf("172.%d.%d.0/24", 16+h.joined/256, h.joined%256)},
			Taints:     []v1.Taint{{Key: cloudapi.TaintExternalCloudProvider, Effect: v1.TaintEffectNoSchedule}},
		},
		Status: v1.NodeStatus{
			Conditions: []v1.NodeCondition{{Type: v1.NodeReady, Status: v1.ConditionTrue}},
			Addresses:  []v1.NodeAddress{{Type: v1.NodeInternalIP, Address: instance.PrivateIP}, {Type: v1.NodeHostName, Address: "host"}},
		},
	}
	for _, edit := range edits {
		edit(object)
	}
	must(h.client.CoreV1().Nodes().Create(h.Context(), object, metav1.CreateOptions{}))
	return machine{Instance: instance, name: object.Name, podCIDR: object.Spec.PodCIDRs[0]}
}

func (h *harness) joinMany(count int, edits ...func(*v1.Node)) []machine {
	machines := make([]machine, count)
	for i := range machines {
		machines[i] = h.join(edits...)
	}
	return machines
}

func label(key, value string) func(*v1.Node) { return func(n *v1.Node) { n.Labels[key] = value } }
func providerID(id string) func(*v1.Node)    { return func(n *v1.Node) { n.Spec.ProviderID = id } }
func podCIDRs(all ...string) func(*v1.Node)  { return func(n *v1.Node) { n.Spec.PodCIDRs = all } }
func untainted(n *v1.Node)                   { n.Spec.Taints = nil }
func silent(n *v1.Node)                      { n.Status.Conditions[0].Status = v1.ConditionUnknown }

func nodeIP(value string) func(*v1.Node) {
	return func(n *v1.Node) { n.Annotations[cloudapi.AnnotationAlphaProvidedIPAddr] = value }
}

// established is a node that some controller has initialised and routed.
func established(n *v1.Node) {
	untainted(n)
	n.Status.Conditions = append(n.Status.Conditions, v1.NodeCondition{Type: v1.NodeNetworkUnavailable, Status: v1.ConditionFalse})
}

// node returns nil for a node that has been deleted.
func (h *harness) node(m machine) *v1.Node {
	object, err := h.client.Tracker().Get(v1.SchemeGroupVersion.WithResource("nodes"), "", m.name)
	if found, ok := object.(*v1.Node); ok && err == nil {
		return found
	}
	return nil
}

func (h *harness) patch(m machine, body string) {
	must(h.client.CoreV1().Nodes().Patch(h.Context(), m.name, types.StrategicMergePatchType, []byte(body), metav1.PatchOptions{}))
}

func (h *harness) setCondition(m machine, kind v1.NodeConditionType, status v1.ConditionStatus) {
	h.patch(m, fmt.Sprintf(`{"status":{"conditions":[{"type":%q,"status":%q}]}}`, kind, status))
}

func (h *harness) release(machines ...machine) {
	for _, m := range machines {
		h.cloud.ReleaseInstance(m.ID)
	}
	for _, m := range machines {
		h.setCondition(m, v1.NodeReady, v1.ConditionUnknown)
	}
}

func (h *harness) remove(machines ...machine) {
	for _, m := range machines {
		if err := h.client.CoreV1().Nodes().Delete(h.Context(), m.name, metav1.DeleteOptions{}); err != nil {
			h.Fatal(err)
		}
	}
}

func (h *harness) requests(verb string) (count int) {
	for _, action := range h.client.Actions() {
		if action.GetVerb() == verb {
			count++
		}
	}
	return count
}

func (h *harness) eventually(what string, done func() bool) {
	h.Helper()
	for deadline := time.Now().Add(h.patience); !done(); time.Sleep(h.poll) {
		if time.Now().After(deadline) {
			h.Fatalf("gave up waiting for %s\nroutes: %q\nevents: %q\ncalls: %v", what, h.routesIn(""),
				h.eventsLike(), h.cloud.CountByAction())
		}
	}
}

func (h *harness) waitInitialized(machines ...machine) {
	h.Helper()
	for _, m := range machines {
		h.eventually(m.name+" to lose its taint", func() bool { return !nodeinfo.IsUninitialized(h.node(m)) })
	}
}

func (h *harness) unavailable(m machine) v1.ConditionStatus {
	return nodeinfo.Condition(h.node(m), v1.NodeNetworkUnavailable)
}

func (h *harness) waitUnavailable(m machine, status v1.ConditionStatus) {
	h.Helper()
	h.eventually(fmt.Sprintf("NetworkUnavailable=%s on %s", status, m.name), func() bool { return h.unavailable(m) == status })
}

func (h *harness) waitRouted(machines ...machine) {
	h.Helper()
	h.waitInitialized(machines...)
	for _, m := range machines {
		h.waitUnavailable(m, v1.ConditionFalse)
	}
}

func (h *harness) waitGone(machines ...machine) {
	h.Helper()
	for _, m := range machines {
		h.eventually(m.name+" to go", func() bool { return h.node(m) == nil })
	}
}

// routesIn lists the routes of one table, or of all, as "destination nextHop", with any passing status.
func (h *harness) routesIn(table string) []string {
	var all []string
	for _, route := range h.cloud.Routes() {
		if table == "" || route.RouteTableID == table {
			all = append(all, strings.TrimSuffix(route.Destination+" "+route.NextHopID+" "+route.Status, " Available"))
		}
	}
	return slices.Sorted(slices.Values(all))
}

func (h *harness) waitRoutes(table string, want ...string) {
	h.Helper()
	want = slices.Sorted(slices.Values(want))
	h.eventually(fmt.Sprintf("the routes %q", want), func() bool { return slices.Equal(h.routesIn(table), want) })
}

func routesOf(machines ...machine) []string {
	var all []string
	for _, m := range machines {
		all = append(all, m.route())
	}
	return all
}

// waitCalls waits for more calls of an action, which shows that a loop has come round again.
func (h *harness) waitCalls(action string, more int) {
	h.Helper()
	want := h.calls(action) + more
	h.eventually("more calls of "+action, func() bool { return h.calls(action) >= want })
}

func (h *harness) calls(action string) int { return h.cloud.Count(sim.Match{Action: action}) }

func (h *harness) gauge(name string) float64 {
	for _, family := range must(h.metrics.Gatherer().Gather()) {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	return -1
}

func (h *harness) waitGauge(name string, want float64) {
	h.Helper()
	h.eventually(fmt.Sprintf("%s = %v", name, want), func() bool { return h.gauge(name) == want })
}

func (h *harness) equal(what string, got, want any) {
	h.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		h.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// Event makes the harness the controllers' event recorder.
func (h *harness) Event(object runtime.Object, kind, reason, message string) {
	var name string
	switch about := object.(type) {
	case *v1.Node:
		name = about.Name
	case *v1.ObjectReference:
		name = about.Name
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.events = append(h.events, fmt.Sprintf("%s: %s %s: %s", name, kind, reason, message))
}

func (h *harness) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	h.Event(object, kind, reason, fmt.Sprintf(format, args...))
}

func (h *harness) AnnotatedEventf(object runtime.Object, _ map[string]string, kind, reason, format string, args ...any) {
	h.Eventf(object, kind, reason, format, args...)
}

func (h *harness) eventsLike(texts ...string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.events), func(event string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event, text) })
	})
}

func (h *harness) waitEvent(m machine, kindAndReason string, texts ...string) {
	h.Helper()
	texts = append(texts, m.name+": "+kindAndReason)
	h.eventually(fmt.Sprintf("an event with %q", texts), func() bool { return len(h.eventsLike(texts...)) > 0 })
}
