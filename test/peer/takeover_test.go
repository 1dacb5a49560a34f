//go:build peer

package peer

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// load sends requests to targets, one after another to each, until it is stopped.
type load struct {
	t          *testing.T
	running    sync.WaitGroup
	stopped    atomic.Bool
	sent, lost atomic.Int64
}

func (l *load) add(name string, target world.Target) {
	l.running.Go(func() {
		pace := time.NewTicker(100 * time.Millisecond)
		defer pace.Stop()
		for ; !l.stopped.Load(); <-pace.C {
			l.sent.Add(1)
			if _, err := target.Ask(context.Background()); err != nil && l.lost.Add(1) <= 5 {
				l.t.Errorf("a request to %s failed: %v", name, err)
			}
		}
	})
}

func (l *load) stop() {
	l.stopped.Store(true)
	l.running.Wait()
}

func TestTakeoverAndRollbackUnderLoad(t *testing.T) {
	w := official(t, 3)
	// Not WaitRouted: the official controller can leave a routed node marked unavailable for minutes.
	w.Eventually("the routes", func() error {
		if routes := w.Cloud.Routes(); len(routes) < len(w.Nodes()) {
			return fmt.Errorf("there are only %v", routes)
		}
		return nil
	})
	traffic := &load{t: t}
	defer traffic.stop()
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	var services []*corev1.Service
	addresses := map[string]string{}
	create := func(modes map[string]world.ServiceOption) {
		first := len(services)
		for mode, option := range modes {
			// A long value with spaces is folded in the hashed text.
			options := []world.ServiceOption{option, world.Selects("web"), world.Annotate("example.com/note", strings.Repeat("some words ", 20))}
			services = append(services, w.CreateService(world.CLB("clb-"+mode, options...)), w.CreateService(world.NLB("nlb-"+mode, options...)))
		}
		for _, service := range services[first:] {
			w.WaitServedBy(w.Target(service, 80), pods...)
			addresses[service.Name] = w.WaitAddress(service)
			traffic.add(service.Name, w.Target(service, 80))
		}
	}
	grow := func() {
		pods = w.Scale("web", len(pods)+1)
		for _, service := range services {
			w.WaitServedBy(w.Target(service, 80), pods...)
		}
	}
	// phase ends a phase, and fails on any write whose action has none of the allowed words.
	phase := func(name string, allowed ...string) {
		t.Helper()
		w.Settle(2 * time.Second)
		writes := w.Cloud.CountByAction(sim.Match{Writes: true})
		t.Logf("%s: %d writes %v; so far %d requests, %d lost", name, w.Cloud.Count(sim.Match{Writes: true}), writes, traffic.sent.Load(), traffic.lost.Load())
		for action := range writes {
			if !slices.ContainsFunc(allowed, func(word string) bool { return strings.Contains(action, word) }) {
				t.Errorf("%s: %s was called", name, action)
			}
		}
		w.Cloud.ResetCalls()
	}
	members := []string{"Servers", "SetVServerGroupAttribute"}

	create(map[string]world.ServiceOption{"cluster": func(*corev1.Service) {}, "local": world.Local, "eni": world.ENI})
	phase("official creates", "")

	w.Controller.Stop()
	w.StartController(world.ControllerOptions{})
	for _, service := range services {
		w.WaitReady(service)
	}
	phase("takeover")
	grow()
	phase("a new pod under ours", members...)
	for _, service := range services {
		if strings.HasSuffix(service.Name, "-eni") {
			w.UpdateService(service, world.Ports(world.TCP(80), world.TCP(81)), world.Annotate("scheduler", "wrr"))
			w.WaitServedBy(w.Target(service, 81), pods...)
			traffic.add(service.Name, w.Target(service, 81))
		}
	}
	phase("edits under ours", "CreateLoadBalancerTCPListener", "StartLoadBalancerListener", "SetLoadBalancerTCPListenerAttribute", "CreateListener")
	create(map[string]world.ServiceOption{"new-local": world.Local, "new-eni": world.ENI})
	phase("ours creates", "Create", "Start", "Add")

	hashes := map[string]string{}
	for _, service := range services {
		hashes[service.Name] = w.WaitReady(service).Labels["service.beta.kubernetes.io/hash"]
	}
	w.Controller.Stop()
	w.StartController(world.ControllerOptions{Official: true})
	for _, service := range services {
		waitLookedUp(w, service)
	}
	phase("rollback")
	grow()
	phase("a new pod under official", members...)
	traffic.stop()
	t.Logf("%d requests, %d lost", traffic.sent.Load(), traffic.lost.Load())

	for _, service := range services {
		now := w.GetService(service)
		if hash := now.Labels["service.beta.kubernetes.io/hash"]; world.Address(now) != addresses[now.Name] || hash != hashes[now.Name] {
			t.Errorf("%s has the address %s and the hash %s, want %s and %s", now.Name, world.Address(now), hash, addresses[now.Name], hashes[now.Name])
		}
	}
	w.DeleteService(services...)
	if left := w.Leftovers(); len(left) > 0 {
		t.Errorf("left in the cloud: %v", left)
	}
}

// waitLookedUp waits until the official controller has begun a sync of a Service, which it does by the owner tag.
func waitLookedUp(w *world.World, service *corev1.Service) {
	name := takeover.DefaultName(string(service.UID))
	w.Eventually("a sync of "+service.Name, func() error {
		if w.Cloud.Count(sim.Match{Where: func(c sim.Call) bool {
			return strings.Contains(strings.Join(slices.Collect(maps.Values(c.Params)), " "), name)
		}}) == 0 {
			return fmt.Errorf("no call names %s", name)
		}
		return nil
	})
}
