// Package rig runs the Service controller inside a test's own process, against the simulated
// cloud and a stand-in for the API server. A Rig starts in milliseconds, so it suits tests with
// many cases. It carries no traffic and runs no pods: test/world does, with the real binary.
//
//	rig.RunBoth(t, rig.Options{Nodes: 2}, func(r *rig.Rig) {
//		web := r.Serve("web")
//		r.StopListener(r.Listener(80))
//		r.Audit()
//		r.ExpectTrue(web, rig.Ready)
//		r.ExpectServing(80, "node-1", "node-2")
//	})
//
// Every helper that changes the cluster returns once the controller has dealt with it. Each file has one job:
//
//	run.go        starts a test on a simulated clock
//	names.go      has the kinds, conditions, labels and annotations
//	edits.go      builds and changes a Service
//	services.go   acts as the user, as do nodes.go, endpoints.go, pods.go, secrets.go, replace.go and backup.go
//	gateways.go   acts as the user of the Gateway API, whose objects routes.go builds
//	zone.go       runs the controller of private names, and reads their zone
//	console.go    acts as a person at the cloud's console
//	operate.go    restarts the controller and runs audits
//	wait.go       lets time pass
//	cloud.go      reads the cloud, and access.go says whom it admits
//	records.go    reads events, logs and metrics
//	expect.go     checks, and spin.go checks every test for a busy loop
package rig

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	fakegateway "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1/fake"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/dns"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/gateway"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func init() {
	// The fake client panics when a watcher falls this far behind. Every watcher allocates a buffer of this size.
	watch.DefaultChanSize = 2000
	// Tests make much garbage and keep little, so at its usual pace the collector takes a fifth of their time.
	debug.SetGCPercent(800)
}

// Options configure a Rig. The zero value is an empty cluster and a controller at its defaults.
type Options struct {
	// Nodes is the number of nodes, which are named from node-1 up.
	Nodes int
	// Cloud configures the simulator. Without Answers, it gets those of the profile that SIM_PROFILE names.
	Cloud sim.Options
	// Configure changes the provider's options, the cloud config's Settings among them, before each start.
	Configure func(*ProviderOptions)
	// NoController leaves it to the test to call Start.
	NoController bool
	// TLSSecrets lets the controller read Secrets.
	TLSSecrets bool
	// Gateways turns the Gateway API on, and Secrets with it.
	Gateways bool
	// PrivateZone runs the controller of names, for the simulator's default zone.
	PrivateZone bool
	// DocumentedRates keeps the client's own budget, which is otherwise lifted.
	DocumentedRates bool
	// Readiness runs the controller for gates and hooks too. Settle does not wait for it.
	Readiness bool
	// Off is a kind whose controller the operator has turned off.
	Off Kind
	// Rate, if set, is the budget of every action.
	Rate openapi.Rate
	// DriftPeriod starts regular audits.
	DriftPeriod time.Duration
	// Rest is how long Rig.Rest takes, if not a minute.
	Rest time.Duration
}

// Rig is a cluster, a cloud and the Service controller between them.
type Rig struct {
	// T is the bubble's own test, not the one that was given to Run.
	T testing.TB
	// Admin has the Kind of the rig's Services, which Run sets.
	Admin
	Cloud    *sim.Cloud
	Client   *fake.Clientset
	Workload *Workload
	// GatewayClient is the controller's. It is nil without Options.Gateways.
	GatewayClient *fakegateway.FakeGatewayV1
	// Web is for the test to keep its Service in, where its helpers all concern the same one.
	Web *v1.Service
	// Options may be changed before a restart.
	Options Options
	// These belong to the controller that was started last.
	Controller *service.Controller
	Reconciler *reconcile.Reconciler
	Metrics    *metrics.Metrics

	store, gatewayStore *store
	gateways            *gateway.Controller
	names               *dns.Controller
	lastLed             time.Time
	// seen counts the watch events that the controller has handled, from the number of writes at its start.
	seen map[string]*atomic.Int64
	stop func()
	// pods is the number of the last address that PodsOn gave out.
	pods int

	crashed, refusing atomic.Bool
	hurried           bool

	mu     sync.Mutex
	events []Event
	log    strings.Builder
}

// newRig starts a rig, which ends with the test.
func newRig(t testing.TB, cloud *sim.Cloud, options Options) *Rig {
	t.Helper()
	r := &Rig{T: t, Options: options, Cloud: cloud, Workload: &Workload{json: "{}"}}
	r.Admin = r.AdminFor("")
	r.Client, r.store = newClient()
	r.guardPatches()
	reuseWatchers(&r.Client.Fake, r.store)
	if options.Gateways {
		r.startGatewayAPI()
	}
	t.Cleanup(func() {
		r.Stop()
		if t.Failed() {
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

func startCloud(t testing.TB, options sim.Options) *sim.Cloud {
	t.Helper()
	options.InMemory = true
	options.JobTime = cmp.Or(options.JobTime, time.Second)
	if options.Answers == (sim.Answers{}) {
		options.Answers = sim.ProfileOfTest(t)
	}
	options.LogDir = os.Getenv("CALL_LOG_DIR")
	return sim.Start(t, options)
}

// Beside starts a second cluster in the same account, under the same cluster id.
func (r *Rig) Beside(options Options) *Rig {
	r.T.Helper()
	return newRig(r.T, r.Cloud, options)
}

// Neighbour is Beside for a cluster with an id of its own. That id is "cother", and its one node is other-1.
func (r *Rig) Neighbour() *Rig {
	r.T.Helper()
	other := r.Beside(Options{PrivateZone: r.Options.PrivateZone, NoController: true})
	other.Kind = r.Kind
	other.pods = 5000
	other.AddNode("other-1")
	other.OutlastLag()
	other.StartWith(func(s *Settings) { s.ClusterID = "cother" })
	return other
}
