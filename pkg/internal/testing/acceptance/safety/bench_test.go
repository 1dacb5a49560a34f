package safety

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const (
	clb = alibaba.CLB
	nlb = alibaba.NLB

	ready        = "LoadBalancerReady"
	effective    = "LoadBalancerSettingsEffective"
	synced       = "LoadBalancerBackendsSynced"
	inSync       = "LoadBalancerInSync"
	fullyManaged = "LoadBalancerFullyManaged"

	record      = "alicloud-ccm.io/applied"
	driftPolicy = "alicloud-ccm.io/drift-policy"
	tlsSecret   = "alicloud-ccm.io/tls-secret"
	backendType = "service.beta.kubernetes.io/backend-type"
	preserve    = "preserve-lb-on-delete"
	idLabel     = "service.k8s.alibaba/loadbalancer-id"
	hashLabel   = "service.beta.kubernetes.io/hash"
)

// Two networks, a client in each, and a client in neither.
const (
	office   = "198.51.100.0/24"
	employee = "198.51.100.7"
	partner  = "203.0.113.0/24"
	customer = "203.0.113.7"
	stranger = "192.0.2.200"
)

// bench is a rig on a simulated clock, for Services of one kind.
type bench struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
}

func twoNodes() rig.Options { return rig.Options{Nodes: 2, TLSSecrets: true} }

func runWith(t *testing.T, kind alibaba.Kind, options rig.Options, test func(bench)) {
	t.Helper()
	t.Parallel()
	rig.Bubble(t, options, func(t *testing.T, r *rig.Rig) { test(bench{r, t, kind}) })
}

func runBothWith(t *testing.T, options rig.Options, test func(bench)) {
	t.Helper()
	t.Parallel()
	for _, kind := range []alibaba.Kind{clb, nlb} {
		t.Run(string(kind), func(t *testing.T) { runWith(t, kind, options, test) })
	}
}

func run(t *testing.T, kind alibaba.Kind, test func(bench)) {
	t.Helper()
	runWith(t, kind, twoNodes(), test)
}

func runBoth(t *testing.T, test func(bench)) {
	t.Helper()
	runBothWith(t, twoNodes(), test)
}

// eachCase runs a subtest for each entry of a table.
func eachCase[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	t.Helper()
	t.Parallel()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) { test(t, c) })
	}
}

// pick chooses by the kind.
func pick[T any](b bench, forCLB, forNLB T) T {
	if b.kind == clb {
		return forCLB
	}
	return forNLB
}

// wait lets the simulated clock run, and then the controller finish what it is doing.
func (b bench) wait(duration time.Duration) {
	b.t.Helper()
	time.Sleep(duration)
	b.Settle()
}

// rest outlasts lagging reads and the first retries. It starts no audit, which would hide what an edit left undone.
func (b bench) rest() {
	b.t.Helper()
	b.wait(time.Minute)
}

// create makes a Service and rests, so each Service is older than the next by whole seconds.
func (b bench) create(name string, edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	service := b.Create(rig.Service(b.kind, name, edits...))
	b.rest()
	return b.Get(service)
}

// serve is create for a Service that must become ready.
func (b bench) serve(name string, edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	service := b.create(name, edits...)
	b.expectTrue(service, ready)
	return service
}

func (b bench) apply(service *v1.Service, edits ...rig.Edit) {
	b.t.Helper()
	b.Update(service, edits...)
	b.rest()
}

func (b bench) audit() {
	b.t.Helper()
	b.Audit()
	b.rest()
}

func (b bench) restart() {
	b.t.Helper()
	b.Start()
	b.rest()
}

// remove deletes a Service, which must then go.
func (b bench) remove(service *v1.Service) {
	b.t.Helper()
	b.Delete(service)
	b.rest()
	held := b.Get(service)
	if held != nil {
		b.t.Fatalf("%s is still there: %+v", service.Name, held.Status.Conditions)
	}
}

// removeAll deletes Services, after which nothing that the controller made may be left.
func (b bench) removeAll(services ...*v1.Service) {
	b.t.Helper()
	for _, service := range services {
		b.remove(service)
	}
	b.expectNothingLeft()
}

// inherit stops the controller, and leaves a Service as the official one would after edits that it ignores.
func (b bench) inherit(service *v1.Service, ignored ...rig.Edit) {
	b.t.Helper()
	b.Stop()
	b.Update(service, ignored...)
	b.Update(service, leftByOfficial)
}

// leftByOfficial takes off a Service all that the official controller does not write.
func leftByOfficial(s *v1.Service) {
	delete(s.Annotations, record)
	s.Labels[hashLabel] = applied.Hash(s)
	s.Status.Conditions = nil
	s.Status.LoadBalancer.Ingress[0].Ports = nil
}
