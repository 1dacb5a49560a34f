//go:build peer

package peer

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// moving is a Service whose move stands in a phase.
type moving struct {
	*corev1.Service
	from, to, phase string
	// doomed is set if it is to be deleted under the official controller.
	doomed     bool
	old, fresh world.Balancer
}

// labelled is the balancer that has the usual marks, and its kind. Only that one is known to other controllers.
func (m *moving) labelled() (world.Balancer, string) {
	if m.phase == "Finished" {
		return m.fresh, m.to
	}
	return m.old, m.from
}

func (m *moving) published() world.Balancer {
	if m.phase == "Held" || m.phase == "Returned" {
		return m.old
	}
	return m.fresh
}

func (m *moving) balancers() []world.Balancer {
	if m.phase == "Finished" {
		return []world.Balancer{m.fresh}
	}
	return []world.Balancer{m.old, m.fresh}
}

// standInEachPhase brings two Services to each phase that lasts, in each direction. One of the two is doomed.
func standInEachPhase(w *world.World) (all []*moving) {
	for from, to := range map[string]string{"clb": "nlb", "nlb": "clb"} {
		for _, phase := range []string{"Held", "Switched", "Returned", "Finished"} {
			for _, fate := range []string{"kept", "doomed"} {
				service := world.CLB(strings.ToLower(from+"-"+phase+"-"+fate), world.ENI, world.Selects("web"),
					world.Annotate("alicloud-ccm.io/kind", from), world.Annotate("zone-maps", world.ZoneMaps))
				all = append(all, &moving{Service: w.CreateService(service), from: from, to: to, phase: phase, doomed: fate == "doomed"})
			}
		}
	}
	for _, m := range all {
		m.old = w.BalancerOf(w.WaitReady(m.Service))
		w.UpdateService(m.Service, world.Annotate(world.MoveTo, m.to), world.Annotate(world.Publish, m.old.ID))
	}
	for _, m := range all {
		w.WaitPhase(m.Service, "Held")
		m.fresh = w.NewBalancerOf(m.Service)
		if m.phase != "Held" {
			w.UpdateService(m.Service, world.Unannotate(world.Publish))
			w.WaitPhase(m.Service, "Switched")
		}
		switch m.phase {
		case "Returned":
			w.UpdateService(m.Service, world.Unannotate(world.MoveTo))
		case "Finished":
			w.UpdateService(m.Service, world.Annotate(world.Retire, m.old.ID))
		}
	}
	for _, m := range all {
		w.WaitPhase(m.Service, m.phase)
	}
	return all
}

func waitPublished(w *world.World, service *corev1.Service, balancer world.Balancer) {
	w.WaitService(service, "the address of "+balancer.ID, func(s *corev1.Service) error {
		if world.Address(s) != balancer.Address {
			return fmt.Errorf("it has %q", world.Address(s))
		}
		return nil
	})
}

// waitNLBsDropped waits until the official controller has let go of every NLB. It syncs each once before that.
func waitNLBsDropped(w *world.World, all []*moving) {
	for _, m := range all {
		w.WaitService(m.Service, "no finalizer of an NLB", func(s *corev1.Service) error {
			if slices.Contains(s.Finalizers, "service.k8s.alibaba/nlb") {
				return fmt.Errorf("it has %v", s.Finalizers)
			}
			return nil
		})
	}
}

// waitStandIn waits for the CLB that the official controller gives a Service which had only an NLB.
func waitStandIn(w *world.World, m *moving) world.Balancer {
	w.WaitService(m.Service, "a CLB", func(s *corev1.Service) error {
		if id := s.Labels["service.k8s.alibaba/loadbalancer-id"]; !strings.HasPrefix(id, "lb-") {
			return fmt.Errorf("its label names %q", id)
		}
		return nil
	})
	return w.BalancerOf(m.Service)
}

// With the annotation "type" the official controller serves the balancer that has the usual marks. Without, it serves a CLB.
func TestRollbackInEachPhaseOfAMove(t *testing.T) {
	t.Parallel()
	for name, typed := range map[string]bool{"with the type": true, "without the type": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rollBackAndReturn(t, typed)
		})
	}
}

func rollBackAndReturn(t *testing.T, typed bool) {
	t.Helper()
	ours := world.ControllerOptions{Flags: []string{"--leader-elect=false"},
		Config: map[string]any{"featureGates": fmt.Sprintf("LoadBalancerTypeAnnotation=%t", typed)}}
	// It holds a worker for 20 s with each NLB that it deletes.
	theirs := world.ControllerOptions{Official: true, Config: ours.Config,
		Flags: []string{"--leader-elect=false", "--concurrent-service-syncs=20"}}
	w := worlds.New(t, world.Options{Nodes: 1, Controller: ours, Timeout: 3 * time.Minute})
	before := w.Deploy(world.Workload{Name: "web"})
	all := standInEachPhase(w)
	for _, m := range all {
		if _, kind := m.labelled(); typed && kind == "nlb" {
			w.UpdateService(m.Service, world.Annotate("type", "nlb"))
		}
	}

	w.Controller.Stop()
	w.Cloud.ResetCalls()
	w.StartController(theirs)
	if !typed {
		waitNLBsDropped(w, all)
	}
	pods := w.Scale("web", 2)
	served := map[*moving]world.Balancer{}
	for _, m := range all {
		balancer, kind := m.labelled()
		switch {
		case typed || kind == "clb":
		case m.phase == "Finished":
			balancer = waitStandIn(w, m)
		default:
			balancer = m.fresh
		}
		waitPublished(w, m.Service, balancer)
		w.WaitServedBy(w.TargetAt(balancer.Address, 80), pods...)
		served[m] = balancer
	}
	w.Settle(2 * time.Second)
	deletes := func(c sim.Call) bool { return strings.HasPrefix(c.Action, "Delete") }
	if deletions := w.Cloud.Calls(sim.Match{Where: deletes}); len(deletions) > 0 {
		t.Errorf("the rollback led to %v", deletions)
	}
	// The other balancer serves on, from the pods that it last had.
	for _, m := range all {
		for _, balancer := range m.balancers() {
			if balancer != served[m] {
				w.WaitServedBy(w.TargetAt(balancer.Address, 80), before...)
			}
		}
	}

	doomed := slices.DeleteFunc(slices.Clone(all), func(m *moving) bool { return !m.doomed })
	leaked := deleteUnderOfficial(w, doomed, served)

	w.Controller.Stop()
	w.StartController(ours)
	pods = w.Scale("web", 3)
	for _, m := range all {
		if m.doomed {
			w.WaitServiceGone(m.Service)
			continue
		}
		for _, balancer := range m.balancers() {
			w.WaitServedBy(w.TargetAt(balancer.Address, 80), pods...)
		}
		waitPublished(w, m.Service, m.published())
		if slices.Contains(m.balancers(), served[m]) {
			w.WaitPhase(m.Service, m.phase)
		} else {
			w.WaitPhase(m.Service, "Switched", world.Retire+"="+served[m].ID)
		}
		w.DeleteService(m.Service)
	}
	if left := w.Balancers(); !slices.Equal(left, leaked) || len(leaked) == 0 && len(w.Leftovers()) > 0 {
		t.Errorf("want only %v in the cloud, got %v", leaked, w.Leftovers())
	}
}

// deleteUnderOfficial returns the balancers whose Service has gone without them.
// A Service that was still moving stays, held by the finalizer of its new balancer.
func deleteUnderOfficial(w *world.World, doomed []*moving, served map[*moving]world.Balancer) (leaked []world.Balancer) {
	for _, m := range doomed {
		w.RequestDeletion(m.Service)
	}
	for _, m := range doomed {
		if m.phase == "Finished" {
			w.WaitServiceGone(m.Service)
			if served[m] != m.fresh {
				leaked = append(leaked, m.fresh)
			}
			continue
		}
		w.WaitService(m.Service, "only the finalizer of the move", func(s *corev1.Service) error {
			if !slices.Equal(s.Finalizers, []string{"alicloud-ccm.io/new-" + m.to}) {
				return fmt.Errorf("it has %v", s.Finalizers)
			}
			return nil
		})
	}
	w.Eventually("the balancers that it served to go", func() error {
		for _, m := range doomed {
			if slices.Contains(w.Balancers(), served[m]) {
				return fmt.Errorf("%s is still there", served[m].ID)
			}
		}
		return nil
	})
	return leaked
}
