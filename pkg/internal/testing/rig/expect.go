package rig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// These conditions are not among those of ExpectAllTrue. Serving follows a sync by some seconds, and needs endpoints.
const (
	Serving   = "LoadBalancerServing"
	Compliant = "LoadBalancerCompliant"
)

// Must ends the test if there is an error.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Equal ends the test if two values differ. An empty slice or map equals a nil one.
func (r *Rig) Equal(what string, got, want any) {
	r.T.Helper()
	diff := gocmp.Diff(want, got, cmpopts.EquateEmpty())
	if diff != "" {
		r.T.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// Mentions reports whether a message has all the texts.
func Mentions(message string, texts ...string) bool {
	return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(message, text) })
}

// Condition is one that a Service has now, or nil.
func (r *Rig) Condition(service *v1.Service, conditionType string) *metav1.Condition {
	r.T.Helper()
	return meta.FindStatusCondition(r.Get(service).Status.Conditions, conditionType)
}

// Expect ends the test unless a Service now has a condition with a status, a reason (any, if empty) and all the texts.
// On a cloud whose reads lag, the condition may come that much later.
func (r *Rig) Expect(service *v1.Service, conditionType string, status metav1.ConditionStatus, reason string, texts ...string) {
	r.T.Helper()
	holds := func() bool {
		c := r.Condition(service, conditionType)
		return c != nil && c.Status == status && (reason == "" || c.Reason == reason) && Mentions(c.Message, texts...)
	}
	if !holds() {
		r.CatchUp()
	}
	if !holds() {
		r.T.Fatalf("%s: want %s=%s %s %q, got %+v", service.Name, conditionType, status, reason, texts, r.Get(service).Status.Conditions)
	}
}

// ExpectTrue is Expect for conditions that are True for any reason.
func (r *Rig) ExpectTrue(service *v1.Service, conditionTypes ...string) {
	r.T.Helper()
	for _, conditionType := range conditionTypes {
		r.Expect(service, conditionType, metav1.ConditionTrue, "")
	}
}

// ExpectFalse is Expect for a condition that is False.
func (r *Rig) ExpectFalse(service *v1.Service, conditionType, reason string, texts ...string) {
	r.T.Helper()
	r.Expect(service, conditionType, metav1.ConditionFalse, reason, texts...)
}

// ExpectAllTrue checks that a Service reports nothing wrong.
func (r *Rig) ExpectAllTrue(service *v1.Service) {
	r.T.Helper()
	r.ExpectTrue(service, Ready, SettingsEffective, BackendsSynced, InSync)
}

// AwaitReady waits out retries, after which a Service must be ready. It returns the Service.
func (r *Rig) AwaitReady(service *v1.Service) *v1.Service {
	r.T.Helper()
	r.Converge()
	r.ExpectTrue(service, Ready)
	return r.Get(service)
}

// ExpectGone checks that a Service no longer exists.
func (r *Rig) ExpectGone(service *v1.Service) {
	r.T.Helper()
	held := r.Get(service)
	if held != nil {
		r.T.Fatalf("%s is still there: %+v", service.Name, held.Status.Conditions)
	}
}

// ExpectNothingLeft checks that the cloud has nothing that the controller made.
func (r *Rig) ExpectNothingLeft() {
	r.T.Helper()
	r.Equal("what is left in the cloud", r.Cloud.Leftovers(), []string{})
}

// ExpectNoWrite checks that nothing is written to the cloud during an act.
func (r *Rig) ExpectNoWrite(act func()) {
	r.T.Helper()
	r.Equal("the cloud writes", r.WritesDuring(act), []string{})
}

// ExpectMembers names all the backends of a group, as in "node-1=100" and "10.1.0.1:8080=5".
func (r *Rig) ExpectMembers(group sim.ServerGroup, want ...string) {
	r.T.Helper()
	var got []string
	for _, b := range group.Backends {
		machine, _ := r.Cloud.Instance(b.ServerID)
		name := cmp.Or(machine.Name, fmt.Sprintf("%s:%d", b.IP, b.Port))
		got = append(got, fmt.Sprintf("%s=%d", name, b.Weight))
	}
	slices.Sort(got)
	slices.Sort(want)
	r.Equal("the members of "+group.Name, got, want)
}

// ExpectWeights gives all the Weights of a port.
func (r *Rig) ExpectWeights(port int, want map[string]int) {
	r.T.Helper()
	r.Equal(fmt.Sprintf("the weights behind port %d", port), r.Weights(port), want)
}

// ExpectServing names, in order, all the backends of a port that have some weight.
func (r *Rig) ExpectServing(port int, want ...string) {
	r.T.Helper()
	var got []string
	for name, weight := range r.Weights(port) {
		if weight > 0 {
			got = append(got, name)
		}
	}
	slices.Sort(got)
	r.Equal(fmt.Sprintf("the backends that serve port %d", port), got, want)
}

// ExpectOpen names, in order, all the ports that a client can reach.
func (r *Rig) ExpectOpen(client string, ports ...int) {
	r.T.Helper()
	r.Equal("the ports open to "+client, OpenTo(r.Cloud.Snapshot(), client), ports)
}

// Keeps checks that something holds for 30 seconds, which is long enough for the controller to do what it must not.
func (r *Rig) Keeps(what string, holds func() bool) {
	r.T.Helper()
	end := time.Now().Add(30 * time.Second)
	for time.Now().Before(end) {
		if !holds() {
			r.T.Fatalf("no longer true: %s", what)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Never fails the test if any later state of the cloud is bad, however short it is.
func (r *Rig) Never(what string, bad func(sim.Snapshot) bool) (stop func()) {
	var once sync.Once
	stop = r.Cloud.OnChange(func(s sim.Snapshot) {
		if bad(s) {
			once.Do(func() { r.T.Errorf("at some moment, %s", what) })
		}
	})
	r.T.Cleanup(stop)
	return stop
}

// NeverOpen is Never for a client that must not reach a port.
func (r *Rig) NeverOpen(client string, port int) (stop func()) {
	return r.Never(fmt.Sprintf("port %d was open to %s", port, client), func(s sim.Snapshot) bool {
		return slices.Contains(OpenTo(s, client), port)
	})
}

// NeverShut is Never for a client that must always reach a port.
func (r *Rig) NeverShut(client string, port int) (stop func()) {
	return r.Never(fmt.Sprintf("port %d was shut to %s", port, client), func(s sim.Snapshot) bool {
		return !slices.Contains(OpenTo(s, client), port)
	})
}

// NeverDark is Never for a port of a balancer that must always have a running listener and a backend of some weight.
func (r *Rig) NeverDark(id string, port int) (stop func()) {
	return r.Never(fmt.Sprintf("port %d had no listener or no backend of any weight", port), func(s sim.Snapshot) bool {
		balancer := BalancerIn(s, id)
		listener := balancer.Listener(port)
		backends := balancer.GroupBehind(port).Backends
		if listener.GroupID == "" {
			backends = Find(s.CLBs, func(b sim.CLB) bool { return b.ID == id }).DefaultBackends
		}
		return !Runs(listener) || !slices.ContainsFunc(backends, HasWeight)
	})
}
