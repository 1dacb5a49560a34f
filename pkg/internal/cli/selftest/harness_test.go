package selftest_test

import (
	"cmp"
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/selftest"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// sharedKey spares each run the time that making one takes.
var sharedKey = sync.OnceValues(selftest.NewKey)

func TestMain(m *testing.M) {
	// Tests make much garbage and keep little, so at its usual pace the collector takes much of their time.
	debug.SetGCPercent(800)
	os.Exit(m.Run())
}

// stride is how many cases of a sweep each one that runs stands for.
func stride() int {
	if testing.Short() {
		return 37
	}
	return raceStride
}

func profiles() map[string]sim.Answers {
	return map[string]sim.Answers{"usual": {}, "harsh": sim.Harsh()}
}

// account is a simulated one on a simulated clock, with an instance that has a trunk's member.
type account struct {
	*sim.Cloud
	t        *testing.T
	instance sim.Instance
	key      *rsa.PrivateKey
}

func inAccount(t *testing.T, options sim.Options, test func(*testing.T, *account)) {
	t.Helper()
	key, err := sharedKey()
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		// The clock stops with the test, so whatever still sleeps must wake before that.
		t.Cleanup(func() { time.Sleep(time.Hour) })
		options.InMemory, options.JobTime = true, cmp.Or(options.JobTime, time.Second)
		options.Latency = cmp.Or(options.Latency, 50*time.Millisecond)
		a := &account{Cloud: sim.Start(t, options), t: t, key: key}
		a.instance = a.AddInstance(sim.Instance{Name: "payroll-server", IPv6: "2001:db8:0:100::17", PublicIP: "47.96.0.17"})
		a.AddENI(sim.ENI{Type: "Member", InstanceID: a.instance.ID})
		test(t, a)
	})
}

// process is one ccmctl with its connection.
type process struct {
	selftest.Options
	cloud  *sim.Cloud
	cancel context.CancelFunc
	dead   atomic.Bool
	// around, if set, makes each call.
	around func(request *http.Request, send func() (*http.Response, error)) (*http.Response, error)
}

var errKilled = errors.New("the process is dead")

func (p *process) RoundTrip(request *http.Request) (*http.Response, error) {
	send := func() (*http.Response, error) { return p.cloud.RoundTrip(request) }
	switch {
	case p.dead.Load():
		return nil, errKilled
	case p.around != nil:
		return p.around(request, send)
	}
	return send()
}

// kill keeps the process from making another call.
func (p *process) kill() {
	p.dead.Store(true)
	p.cancel()
	gone, cancel := context.WithCancel(context.Background())
	cancel()
	_ = p.API.Close(gone) // It does not wait for the calls that are under way.
}

func (a *account) start() *process {
	p := &process{cloud: a.Cloud}
	p.Options = selftest.Options{Recorder: selftest.NewRecorder(p), RunID: selftest.NewRunID(), Key: a.key, VPCID: sim.VPCID,
		VSwitchIDs: []string{sim.VSwitchH, sim.VSwitchI}, InstanceID: a.instance.ID, Progress: func(_, _ string) {}}
	endpoints := map[string]string{}
	for _, product := range products.All().Names() {
		endpoints[product] = strings.TrimPrefix(a.URL(), "http://")
	}
	var err error
	p.API, err = openapi.New(openapi.Options{
		Products: products.All(), Region: sim.Region, Endpoints: endpoints, PlainHTTP: true, Transport: p.Recorder,
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	})
	a.must(err)
	return p
}

func (a *account) must(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a *account) console(product, action string, params map[string]string) sim.Reply {
	a.t.Helper()
	reply, err := a.Console(product, action, params)
	a.must(err)
	return reply
}

type outcome struct {
	*selftest.Result
	test *selftest.Test
	t    *testing.T
}

func (a *account) run(p *process) outcome {
	a.t.Helper()
	var ctx context.Context
	ctx, p.cancel = context.WithCancel(klog.NewContext(a.t.Context(), klog.Logger{}))
	defer p.cancel()
	test, err := selftest.Prepare(ctx, p.Options)
	a.must(err)
	return outcome{test.Run(ctx), test, a.t}
}

func (a *account) cleanUp(run string) *selftest.Cleanup {
	a.t.Helper()
	cleanup, err := selftest.CleanUp(a.t.Context(), a.start().API, run, func(_, _ string) {})
	a.must(err)
	return cleanup
}

// expectClean also waits for what a job may yet bring about.
func (a *account) expectClean(cleanup selftest.Cleanup) {
	a.t.Helper()
	left := a.Leftovers()
	time.Sleep(10 * time.Minute)
	left = append(left, a.Leftovers()...)
	if len(left) > 0 || !cleanup.Complete {
		a.t.Errorf("left in the account: %v; the clean-up says %+v", left, cleanup)
	}
}

// expect takes the checks that are not to pass, each with its status and a part of its message.
func (o outcome) expect(others map[string]string) {
	o.t.Helper()
	if len(o.Checks) != 18 {
		o.t.Errorf("there are %d checks, want 18", len(o.Checks))
	}
	for _, check := range o.Checks {
		name := check.Kind + " " + check.Name
		status, part, _ := strings.Cut(cmp.Or(others[name], others[check.Kind], "passed"), ": ")
		retried := strings.Contains(check.Message, "at attempt") && part == ""
		if string(check.Status) != status || !strings.Contains(check.Message, part) || retried {
			o.t.Errorf("%s: %s: %s\nwant %s: %s", name, check.Status, check.Message, status, part)
		}
	}
}

func (o outcome) answer(id string) string {
	for _, answer := range o.Answers {
		if answer.ID == id {
			return fmt.Sprintf("%s: %s", answer.Answer, answer.Message)
		}
	}
	return "not asked"
}

func (o outcome) expectAnswer(id, prefix string) {
	o.t.Helper()
	if got := o.answer(id); !strings.HasPrefix(got, prefix) {
		o.t.Errorf("%s is %q, want %q", id, got, prefix)
	}
}

func actionOf(request *http.Request) openapi.Action {
	//nolint:staticcheck // The SDK does not canonicalise header names.
	return openapi.Action(request.Header["x-acs-version"][0] + ":" + request.Header["x-acs-action"][0])
}
