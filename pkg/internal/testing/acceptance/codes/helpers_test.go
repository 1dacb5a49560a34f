package codes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// unheardOf is a code that no source lists.
const unheardOf = "OperationFailed.Unheard"

// patient has each rest outlast lagging reads, and the longest backoff.
func patient() rig.Options { return rig.Options{Rest: 7 * time.Minute} }

// addNodes adds nodes whose names sort as their numbers do.
func addNodes(r *rig.Rig, count int) {
	for _, name := range nodesUpTo(count) {
		r.AddNode(name)
	}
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

// refuseWhere fails the writes in which a parameter passes a test.
func refuseWhere(r *rig.Rig, code string, bad func(value string) bool) *sim.Injection {
	return r.Cloud.Inject(sim.Fault{Code: code, Match: sim.Match{Writes: true, Where: func(call sim.Call) bool {
		for _, value := range call.Params {
			if bad(value) {
				return true
			}
		}
		return false
	}}})
}

// refuseNodes fails the writes that name one of the nodes' instances.
func refuseNodes(r *rig.Rig, code string, nodes ...string) *sim.Injection {
	var ids []string
	for _, name := range nodes {
		ids = append(ids, r.InstanceID(name))
	}
	return refuseWhere(r, code, func(value string) bool {
		return slices.ContainsFunc(ids, func(id string) bool { return strings.Contains(value, id) })
	})
}

// backendsOf returns those behind a Service's only listener, which must run.
func backendsOf(r *rig.Rig, web *v1.Service) []sim.Backend {
	r.T.Helper()
	listeners := r.BalancerOf(web).Listeners
	if len(listeners) != 1 || !strings.EqualFold(listeners[0].Status, "running") {
		r.T.Fatalf("the listeners are %+v, want one that runs", listeners)
	}
	return r.Group(listeners[0].GroupID).Backends
}

func expectNodes(r *rig.Rig, backends []sim.Backend, want ...string) {
	r.T.Helper()
	nodes, err := r.Client.CoreV1().Nodes().List(r.T.Context(), metav1.ListOptions{})
	r.Must(err)
	var got []string
	for _, backend := range backends {
		got = append(got, rig.Find(nodes.Items, func(n v1.Node) bool {
			return strings.HasSuffix(n.Spec.ProviderID, backend.ServerID)
		}).Name)
	}
	slices.Sort(got)
	r.Equal("the backends", got, want)
}
