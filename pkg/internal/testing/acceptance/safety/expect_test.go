package safety

import (
	"fmt"
	"slices"
	"sync"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func (b bench) equal(what string, got, want any) {
	b.t.Helper()
	diff := gocmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		b.t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (b bench) expectTrue(service *v1.Service, conditions ...string) {
	b.t.Helper()
	for _, condition := range conditions {
		b.Expect(service, condition, metav1.ConditionTrue, "")
	}
}

func (b bench) expectFalse(service *v1.Service, condition, reason string, texts ...string) {
	b.t.Helper()
	b.Expect(service, condition, metav1.ConditionFalse, reason, texts...)
}

func (b bench) expectAllTrue(service *v1.Service) {
	b.t.Helper()
	b.expectTrue(service, ready, effective, synced, inSync)
}

// expectOpen names all the ports that a client can reach.
func (b bench) expectOpen(client string, ports ...int) {
	b.t.Helper()
	b.equal("the ports open to "+client, openTo(b.Cloud.Snapshot(), client), ports)
}

// expectServing names all the backends of a port that have some weight.
func (b bench) expectServing(port int, want ...string) {
	b.t.Helper()
	var got []string
	for name, weight := range b.weights(port) {
		if weight > 0 {
			got = append(got, name)
		}
	}
	slices.Sort(got)
	b.equal(fmt.Sprintf("the backends that serve port %d", port), got, want)
}

func (b bench) expectNothingLeft() {
	b.t.Helper()
	b.equal("what is left in the cloud", b.Cloud.Leftovers(), []string{})
}

func (b bench) expectNoWrite(during string, act func()) {
	b.t.Helper()
	b.Cloud.ResetCalls()
	act()
	b.equal("the writes during "+during, b.Cloud.CountByAction(sim.Match{Writes: true}), map[string]int{})
}

// never fails the test if any later state of the cloud is bad, however short it is.
func (b bench) never(what string, bad func(sim.Snapshot) bool) (stop func()) {
	var once sync.Once
	stop = b.Cloud.OnChange(func(s sim.Snapshot) {
		if bad(s) {
			once.Do(func() { b.t.Errorf("at some moment, %s", what) })
		}
	})
	b.t.Cleanup(stop)
	return stop
}

func (b bench) neverOpen(client string, port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d was open to %s", port, client), func(s sim.Snapshot) bool {
		return slices.Contains(openTo(s, client), port)
	})
}

func (b bench) neverShut(client string, port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d was shut to %s", port, client), func(s sim.Snapshot) bool {
		return !slices.Contains(openTo(s, client), port)
	})
}

func (b bench) neverDark(port int) (stop func()) {
	return b.never(fmt.Sprintf("port %d had no listener or no backend of any weight", port), func(s sim.Snapshot) bool {
		weighted := slices.ContainsFunc(groupBehind(s, port).Backends, func(b sim.Backend) bool { return b.Weight > 0 })
		return !runs(listenerOn(s, port)) || !weighted
	})
}
