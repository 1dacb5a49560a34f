// Package rig runs the Service controller inside a test's own process, against the simulated
// cloud and a stand-in for the API server. A Rig starts in milliseconds, so it suits tests with
// many cases. It carries no traffic and runs no pods: test/world does, with the real binary.
//
//	r := rig.New(t, rig.Options{Nodes: 2})
//	service := r.Create(rig.Service(alibaba.CLB, "web", rig.Annotate("scheduler", "wrr")))
//	r.CLB(service).Listeners[0].Attributes["Scheduler"] // "wrr"
//
// Every helper that changes something returns once the controller has dealt with it.
package rig

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/readiness"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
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
	// In a Bubble, a Cloud without Answers gets those of the profile that SIM_PROFILE names.
	Cloud  sim.Options
	Shared *sim.Cloud
	// Configure changes the provider's options, the cloud config's Settings among them, before each start.
	Configure func(*loadbalancer.Options)
	// NoController leaves it to the test to call Start.
	NoController, TLSSecrets bool
	// DocumentedRates keeps the client's own budget, which is otherwise lifted.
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

// New starts a rig, which ends with the test.
func New(t testing.TB, options Options) *Rig {
	t.Helper()
	r := &Rig{t: t, Options: options, Cloud: options.Shared}
	if r.Cloud == nil {
		options.Cloud.JobTime = cmp.Or(options.Cloud.JobTime, 2*time.Millisecond)
		if options.Cloud.InMemory && options.Cloud.Answers == (sim.Answers{}) {
			options.Cloud.Answers = sim.ProfileOfTest(t)
		}
		options.Cloud.LogDir = os.Getenv("CALL_LOG_DIR")
		r.Cloud = sim.Start(t, options.Cloud)
	}
	if r.Client, r.store = newClient(); r.inBubble() {
		r.guardPatches()
		r.reuseWatchers()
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

// Audit runs one audit of all Services. In a Bubble it comes, as most audits do, once reads show the last writes.
func (r *Rig) Audit() {
	r.t.Helper()
	r.OutlastLag()
	r.AuditAtOnce()
}

// AuditAtOnce runs an audit whose reads may be behind.
func (r *Rig) AuditAtOnce() {
	r.t.Helper()
	r.Controller.Audit()
	r.Settle()
}

// Writes counts the changes of a Kubernetes resource, such as "services", by anyone.
func (r *Rig) Writes(resource string) int { return r.store.written(resource) }
