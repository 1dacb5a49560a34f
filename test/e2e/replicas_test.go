package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// startReplica gives a replica an AccessKey of its own, so that the cloud can tell whose calls it gets.
func startReplica(w *world.World, name string, flags ...string) (*world.Controller, sim.Match) {
	w.Cloud.AddAccessKey(name, sim.AccessKeySecret)
	c := w.StartController(world.ControllerOptions{Flags: flags, Config: map[string]any{"accessKeyID": base64.StdEncoding.EncodeToString([]byte(name))}})
	return c, sim.Match{Writes: true, Where: func(call sim.Call) bool { return call.AccessKeyID == name }}
}

// A lease that outlasts the test: whatever happens in it did not wait for an expiry or a deadline.
func endlessLease() []string {
	return []string{"--leader-elect-lease-duration=2h", "--leader-elect-renew-deadline=1h"}
}

func TestStandbyLeadsAfterSIGTERM(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	first, _ := startReplica(w, "first", endlessLease()...)
	first.WaitMetric(1, "ccm_leader")
	second, secondWrites := startReplica(w, "second", endlessLease()...)
	waitReplicaReady(w, second)
	w.WaitRouted(w.AddNodes(1)...)
	if writes, leads := w.Cloud.Count(secondWrites), second.Metrics().Sum("ccm_leader"); writes != 0 || leads != 0 {
		t.Fatalf("the standby made %d writes, and ccm_leader is %v", writes, leads)
	}

	// The signal comes while an instance is being created.
	signalled := make(chan time.Time, 1)
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, Delay: 300 * time.Millisecond, Before: func(sim.Call) {
		first.Signal(syscall.SIGTERM)
		signalled <- time.Now()
	}})
	pods := w.Deploy(world.Workload{Name: "web"})
	service := w.CreateService(world.CLB("web"))
	if code := first.WaitExit(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}
	second.WaitMetric(1, "ccm_leader")
	t.Logf("the standby led %v after SIGTERM", time.Since(<-signalled).Round(time.Millisecond))
	w.WaitServedBy(w.Target(service, 80), pods...)
	if n := len(w.Cloud.CLBs()); n != 1 {
		t.Errorf("%d CLBs, want 1", n)
	}
}

func TestLeaderStopsWhenItSeesAnotherHolder(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{Controller: world.ControllerOptions{Flags: endlessLease()}})
	w.Controller.WaitMetric(1, "ccm_leader")
	_, err := w.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Patch(t.Context(), "ccm", types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": "another"}}`), metav1.PatchOptions{})
	w.Must(err)
	if code := w.Controller.WaitExit(); code != 1 || !strings.Contains(w.Controller.Tail(1), "lost the lease kube-system/ccm: it is held by another") {
		t.Errorf("exit code %d: %s", code, w.Controller.Tail(1))
	}
	if holder := w.LeaseHolder(); holder != "another" {
		t.Errorf("the lease is now held by %q", holder)
	}
}

func TestFrozenLeaderWritesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	lease := []string{"--leader-elect-lease-duration=8s", "--leader-elect-renew-deadline=7s"}
	first, firstWrites := startReplica(w, "first", lease...)
	w.WaitRouted(w.AddNodes(1)...)
	second, _ := startReplica(w, "second")

	// It freezes with an answer on its way, and so with its next write due as soon as it wakes.
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Times: 1, After: func(sim.Call) { first.Freeze() }})
	pods := w.Deploy(world.Workload{Name: "web"})
	service := w.CreateService(world.CLB("web"))
	second.WaitMetric(1, "ccm_leader")
	before := w.Cloud.Count(firstWrites)
	first.Signal(syscall.SIGCONT)
	if code, after := first.WaitExit(), w.Cloud.Count(firstWrites); code != 1 || after != before {
		t.Errorf("exit code %d, and %d writes after the lease was lost", code, after-before)
	}
	w.WaitServedBy(w.Target(service, 80), pods...)
}

func TestHealthFailsWhileTheLeaseCannotBeRenewed(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{RBAC: leastOfficialRBAC, Controller: world.ControllerOptions{
		Flags: []string{"--leader-elect-lease-duration=9s", "--leader-elect-renew-deadline=8s", "--leader-elect-retry-period=200ms"}}})
	c := w.Controller
	c.WaitMetric(1, "ccm_leader")
	waitReplicaReady(w, c)

	w.Apply(strings.Replace(leastOfficialRBAC, "[get, create, update]", "[get]", 1))
	waitProbeFails(w, c, "/readyz", fmt.Sprintf("cannot update resource %q", "leases"))
	waitProbeFails(w, c, "/healthz", "lease: not renewed for")
	if code := c.WaitExit(); code != 1 || !strings.Contains(c.Tail(1), "could not be renewed") {
		t.Errorf("exit code %d: %s", code, c.Tail(1))
	}

	cutOff := w.StartController(world.ControllerOptions{Flags: []string{"--master=https://" + w.FreeAddress()}})
	waitProbeFails(w, cutOff, "/readyz", "kubernetes: ")
}
