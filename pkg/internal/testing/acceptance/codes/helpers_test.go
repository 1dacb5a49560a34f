package codes

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// unheardOf is a code that no source lists.
const unheardOf = "OperationFailed.Unheard"

// bench is a rig on the simulated clock, with one kind of balancer.
type bench struct {
	*rig.Rig
	t    *testing.T
	kind alibaba.Kind
}

func run(t *testing.T, name string, kind alibaba.Kind, nodes int, test func(bench)) {
	t.Run(string(kind)+" "+name, func(t *testing.T) {
		t.Parallel()
		rig.Bubble(t, rig.Options{}, func(t *testing.T, r *rig.Rig) {
			for i := range nodes {
				r.AddNode(node(i + 1))
			}
			test(bench{Rig: r, t: t, kind: kind})
		})
	})
}

func runBoth(t *testing.T, name string, nodes int, test func(bench)) {
	run(t, name, alibaba.CLB, nodes, test)
	run(t, name, alibaba.NLB, nodes, test)
}

func node(number int) string { return fmt.Sprintf("node-%02d", number) }

// nodesUpTo names the first nodes, but for some.
func nodesUpTo(last int, except ...int) (names []string) {
	for number := 1; number <= last; number++ {
		if !slices.Contains(except, number) {
			names = append(names, node(number))
		}
	}
	return names
}

func (b bench) pick(forCLB, forNLB string) string {
	if b.kind == alibaba.CLB {
		return forCLB
	}
	return forNLB
}

func (b bench) addAction() string {
	return b.pick("AddVServerGroupBackendServers", "AddServersToServerGroup")
}

// wait lets the simulated clock run.
func (b bench) wait(duration time.Duration) {
	time.Sleep(duration)
	b.Settle()
}

// rest outlasts lagging reads, and the longest backoff.
func (b bench) rest() { b.wait(7 * time.Minute) }

func (b bench) create(edits ...rig.Edit) *v1.Service {
	return b.Create(rig.Service(b.kind, "web", edits...))
}

func (b bench) serve(edits ...rig.Edit) *v1.Service {
	b.t.Helper()
	web := b.create(edits...)
	b.rest()
	b.Expect(web, service.Ready, metav1.ConditionTrue, "")
	return web
}

// refuseWhere fails the writes in which a parameter passes a test.
func (b bench) refuseWhere(code string, bad func(value string) bool) *sim.Injection {
	return b.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Writes: true, Where: func(call sim.Call) bool {
		for _, value := range call.Params {
			if bad(value) {
				return true
			}
		}
		return false
	}}})
}

// refuseNodes fails the writes that name one of the nodes' instances.
func (b bench) refuseNodes(code string, nodes ...string) *sim.Injection {
	var ids []string
	for _, name := range nodes {
		ids = append(ids, b.InstanceID(name))
	}
	return b.refuseWhere(code, func(value string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(value, id) })
	})
}

func (b bench) listeners(web *v1.Service) []sim.Listener {
	if b.kind == alibaba.CLB {
		return b.CLB(b.Get(web)).Listeners
	}
	return b.NLB(b.Get(web)).Listeners
}

// backends returns those behind a Service's only listener, which must run.
func (b bench) backends(web *v1.Service) []sim.Backend {
	b.t.Helper()
	listeners := b.listeners(web)
	if len(listeners) != 1 || !strings.EqualFold(listeners[0].Status, "running") {
		b.t.Fatalf("the listeners are %+v, want one that runs", listeners)
	}
	return rig.Find(rig.Groups(b.Cloud.Snapshot()), func(g sim.ServerGroup) bool { return g.ID == listeners[0].GroupID }).Backends
}

func (b bench) expectNodes(backends []sim.Backend, want ...string) {
	b.t.Helper()
	nodes, err := b.Client.CoreV1().Nodes().List(b.t.Context(), metav1.ListOptions{})
	b.Must(err)
	var got []string
	for _, backend := range backends {
		got = append(got, rig.Find(nodes.Items, func(n v1.Node) bool { return strings.HasSuffix(n.Spec.ProviderID, backend.ServerID) }).Name)
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		b.t.Fatalf("the backends are %v, want %v", got, want)
	}
}

func (b bench) expectCalls(action string, want int) {
	b.t.Helper()
	if got := b.Cloud.Count(sim.Match{Action: action}); got != want {
		b.t.Fatalf("%d calls of %s, want %d", got, action, want)
	}
}
