// Package rig runs the Service controller inside a test's own process, against the simulated
// cloud and a stand-in for the API server. A Rig starts in milliseconds, so it suits tests with
// many cases. It carries no traffic and runs no pods: test/world does, with the real binary.
//
//	r := rig.New(t, rig.Options{Nodes: 2})
//	service := r.Create(rig.Service(annotation.CLB, "web", rig.Annotate("scheduler", "wrr")))
//	r.CLB(service).Listeners[0].Attributes["Scheduler"] // "wrr"
//
// Every helper that changes something returns once the controller has dealt with it.
package rig

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/textlogger"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/readiness"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// ClusterID is the id of the rig's cluster.
const ClusterID = "c0123456789abcdef0123456789abcdef"

// timeout limits each wait.
const timeout = 60 * time.Second

func init() {
	// The fake client panics when a watcher falls this far behind.
	watch.DefaultChanSize = 20000
}

// Options configure a Rig. The zero value is an empty cluster and a controller at its defaults, with short waits.
type Options struct {
	Nodes int
	// Cloud configures a simulator of the rig's own. Shared is one to use instead, as for a second cluster.
	Cloud  sim.Options
	Shared *sim.Cloud
	// Configure changes the provider's options, the cloud config's Settings among them, before each start.
	Configure func(*loadbalancer.Options)
	// NoController leaves it to the test to call Start.
	NoController, TLSSecrets bool
	// DocumentedRates keeps the gate's own budget, which is otherwise lifted.
	DocumentedRates bool
	// Readiness, if set, runs the controller for gates and hooks too, with these workloads. Settle does not wait for it.
	Readiness readiness.Workloads
	// Rate, if set, is the budget of every action.
	Rate openapi.Rate
	// DriftPeriod starts regular audits, which suits a Bubble.
	DriftPeriod time.Duration
}

// Rig is a cluster, a cloud and the Service controller between them.
type Rig struct {
	Cloud  *sim.Cloud
	Client *fake.Clientset
	// Options may be changed before a restart.
	Options Options
	// These belong to the controller that was started last.
	Controller *service.Controller
	Provider   *loadbalancer.Provider
	Metrics    *metrics.Metrics

	t     testing.TB
	store *store
	// seen counts the watch events that the controller has handled, from the number of writes at its start.
	seen map[string]*atomic.Int64
	stop func()

	crashed, refusing atomic.Bool
	hurried           bool

	mu     sync.Mutex
	events []Event
	log    strings.Builder
}

// Event is an event on a Service.
type Event struct{ Service, Source, Type, Reason, Message string }

// New starts a rig, which ends with the test.
func New(t testing.TB, options Options) *Rig {
	t.Helper()
	r := &Rig{t: t, Options: options, Cloud: options.Shared}
	if r.Cloud == nil {
		options.Cloud.JobTime = cmp.Or(options.Cloud.JobTime, 2*time.Millisecond)
		options.Cloud.LogDir = os.Getenv("CALL_LOG_DIR")
		r.Cloud = sim.Start(t, options.Cloud)
	}
	if r.Client, r.store = newClient(); r.inBubble() {
		r.guardPatches()
	}
	t.Cleanup(func() {
		if r.Stop(); t.Failed() {
			log := r.Log()
			t.Logf("the end of the controller's log:\n%s", log[max(0, len(log)-3000):])
		}
	})
	for i := range options.Nodes {
		r.AddNode(fmt.Sprintf("node-%d", i+1))
	}
	if !options.NoController {
		r.Start()
	}
	return r
}

// Must ends the test if there is an error.
func (r *Rig) Must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *Rig) newGate() *openapi.Gate {
	options := openapi.Options{Region: sim.Region, PlainHTTP: true, Metrics: r.Metrics, Endpoints: map[string]string{}, FixedRates: openapi.FixedRates{},
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret}}
	for _, product := range openapi.Products() {
		options.Endpoints[product] = strings.TrimPrefix(r.Cloud.URL(), "http://")
		if !r.Options.DocumentedRates {
			options.FixedRates[product+":*"] = cmp.Or(r.Options.Rate, openapi.Rate{Calls: 100000, Window: time.Second})
		}
	}
	if r.inBubble() {
		options.Transport = memoryTransport{r}
	}
	gate, err := openapi.New(options)
	r.Must(err)
	return gate
}

// Start starts a controller that remembers nothing, and waits for its first pass. Nothing else may write to the cluster meanwhile.
func (r *Rig) Start() {
	r.t.Helper()
	r.Launch()
	r.Settle()
}

// Launch is Start without the wait for the first pass.
func (r *Rig) Launch() {
	r.t.Helper()
	r.Stop()
	r.crashed.Store(false)
	r.Metrics = metrics.New()
	factory := informers.NewSharedInformerFactory(r.Client, 0)
	view, err := kubeview.New(r.Client, factory, r.Options.TLSSecrets)
	r.Must(err)
	options := loadbalancer.Options{Gate: r.newGate(), View: view, FirstPoll: 5 * time.Millisecond,
		Engine:   lb.Options{VisibilityLag: 300 * time.Millisecond, Recheck: 100 * time.Millisecond},
		Settings: config.Settings{ClusterID: ClusterID, Region: sim.Region, VPCID: sim.VPCID, VSwitchIDs: []string{sim.VSwitchH, sim.VSwitchI}}}
	backoff := 20 * time.Millisecond
	if r.inBubble() {
		options.FirstPoll, options.Engine, backoff = 0, lb.Options{MaxAge: r.Options.DriftPeriod}, 0
	}
	if r.Options.Configure != nil {
		r.Options.Configure(&options)
	}
	r.Provider, err = loadbalancer.New(options)
	r.Must(err)

	recorders := map[annotation.Kind]record.EventRecorder{}
	for _, kind := range []annotation.Kind{annotation.CLB, annotation.NLB} {
		recorders[kind] = recorder{rig: r, source: service.Source(kind)}
	}
	var observer service.Observer
	runReadiness := func(context.Context) {}
	if r.Options.Readiness != nil {
		pods, err := readiness.New(readiness.Options{View: view, Client: r.Client, Workloads: r.Options.Readiness,
			Balancers: r.Provider, Recorders: recorders, Metrics: r.Metrics})
		r.Must(err)
		observer, runReadiness = pods, pods.Run
	}

	r.seen = map[string]*atomic.Int64{}
	var handlers []cache.ResourceEventHandlerRegistration
	for resource, informer := range map[string]*cache.SharedIndexInformer{
		"services": &view.Services, "endpointslices": &view.Slices, "nodes": &view.NodeCache, "pods": &view.PodCache, "secrets": &view.Secrets,
	} {
		if *informer != nil {
			r.seen[resource] = &atomic.Int64{}
			r.seen[resource].Store(int64(r.store.written(resource)))
			*informer = &counting{SharedIndexInformer: *informer, seen: r.seen[resource], handlers: &handlers}
		}
	}
	controller, err := service.New(service.Options{Observer: observer, View: view, Balancers: r.Provider, Recorders: recorders, Metrics: r.Metrics, Backoff: backoff, DriftPeriod: r.Options.DriftPeriod})
	r.Must(err)
	r.Controller = controller

	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), textlogger.NewLogger(textlogger.NewConfig(textlogger.Output(logWriter{r})))))
	r.Client.ClearActions()
	factory.Start(ctx.Done())
	// The fake client loses what is written between a list and its watch.
	r.Eventually("the informers", func() bool {
		watches := 0
		for _, action := range r.Client.Actions() {
			if action.GetVerb() == "watch" {
				watches++
			}
		}
		for _, handler := range handlers {
			if !handler.HasSynced() {
				return false
			}
		}
		return watches >= len(r.seen)
	})
	var running sync.WaitGroup
	running.Go(func() { controller.Run(ctx) })
	running.Go(func() { runReadiness(ctx) })
	r.stop = func() {
		cancel()
		_ = options.Gate.Close(ctx) // With an ended context it waits for nothing, as after a crash.
		running.Wait()
		factory.Shutdown()
	}
}

// Stop ends the controller, if one is running.
func (r *Rig) Stop() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

// Eventually waits until a condition holds.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.t.Helper()
	if r.inBubble() {
		r.eventuallyInBubble(what, holds)
		return
	}
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// Settle waits until the controller has seen every change and has no sync waiting or running. A retry may still be set.
func (r *Rig) Settle() {
	r.t.Helper()
	r.Eventually("the controller to settle", func() bool { return r.quiet(false) })
}

// Converge is Settle, and waits out retries too.
func (r *Rig) Converge() {
	r.t.Helper()
	r.Eventually("the controller to converge", func() bool { return r.quiet(true) })
}

func (r *Rig) quiet(noRetries bool) bool {
	if r.stop == nil || r.hurried || r.Crashed() {
		return true
	}
	unseen := func() (count, total int) {
		for resource, seen := range r.seen {
			handled, written := int(seen.Load()), r.store.written(resource)
			count, total = count+written-handled, total+written
		}
		return count, total
	}
	before, total := unseen()
	idle, retrying := r.Controller.Idle()
	_, after := unseen()
	return before == 0 && after == total && idle && (!noRetries || !retrying)
}

// Audit runs one audit of all Services.
func (r *Rig) Audit() {
	r.t.Helper()
	r.Controller.Audit()
	r.Settle()
}

// Writes counts the changes of a Kubernetes resource, such as "services", by anyone.
func (r *Rig) Writes(resource string) int { return r.store.written(resource) }

// Log is what the controllers have logged.
func (r *Rig) Log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

// Events lists the events of a Service, oldest first. With a reason, it lists only those.
func (r *Rig) Events(s *v1.Service, reason string) []Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	var events []Event
	for _, event := range r.events {
		if event.Service == cache.MetaObjectToName(s).String() && (reason == "" || event.Reason == reason) {
			events = append(events, event)
		}
	}
	return events
}

type logWriter struct{ rig *Rig }

func (w logWriter) Write(text []byte) (int, error) {
	w.rig.mu.Lock()
	defer w.rig.mu.Unlock()
	return w.rig.log.Write(text)
}

type recorder struct {
	record.EventRecorder
	rig    *Rig
	source string
}

func (rec recorder) Event(object runtime.Object, eventType, reason, message string) {
	name, _ := cache.ObjectToName(object) // It is a Service.
	rec.rig.mu.Lock()
	defer rec.rig.mu.Unlock()
	rec.rig.events = append(rec.rig.events, Event{name.String(), rec.source, eventType, reason, message})
}

// counting counts the events that an informer's handler has finished with.
type counting struct {
	cache.SharedIndexInformer
	seen     *atomic.Int64
	handlers *[]cache.ResourceEventHandlerRegistration
}

func (c *counting) AddEventHandlerWithResyncPeriod(handler cache.ResourceEventHandler, resync time.Duration) (cache.ResourceEventHandlerRegistration, error) {
	registration, err := c.SharedIndexInformer.AddEventHandlerWithResyncPeriod(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, initial bool) {
			if handler.OnAdd(object, initial); !initial {
				c.seen.Add(1)
			}
		},
		UpdateFunc: func(old, current any) { handler.OnUpdate(old, current); c.seen.Add(1) },
		DeleteFunc: func(object any) { handler.OnDelete(object); c.seen.Add(1) },
	}, resync)
	*c.handlers = append(*c.handlers, registration)
	return registration, err
}
