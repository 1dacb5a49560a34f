package moves

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

const insider, outsider = "203.0.113.7", "198.51.100.7"

func cluster() rig.Options { return rig.Options{Nodes: 2} }

// move is a Service that leaves a balancer of the rig's kind. fresh is known once it is built.
type move struct {
	*rig.Rig
	web        *v1.Service
	old, fresh rig.Balancer
}

// classless leaves the kind to annotations, as a class would pin it.
func classless(s *v1.Service) { s.Spec.LoadBalancerClass = nil }

// serve creates a Service with one pod.
func serve(r *rig.Rig, edits ...rig.Edit) *move {
	r.T.Helper()
	edits = append([]rig.Edit{classless, rig.Annotate("alicloud-ccm.io/kind", r.Kind.Word())}, edits...)
	web := r.AwaitReady(r.CreateWithPods("web", r.PodsOn("node-1"), edits...))
	return &move{Rig: r, web: web, old: r.BalancerOf(web)}
}

func (m *move) to() rig.Kind { return m.Kind.Other() }

func (m *move) edit(edits ...rig.Edit) { m.Update(m.web, edits...) }

func (m *move) await(phase string, texts ...string) {
	m.T.Helper()
	m.AwaitPhase(m.web, phase, texts...)
}

// reach starts the move, and waits for a phase in which the new balancer is built.
func (m *move) reach(phase string, edits ...rig.Edit) {
	m.T.Helper()
	m.edit(append(edits, rig.Move(m.to()))...)
	m.await(phase)
	m.fresh = m.NewBalancer(m.web)
	m.Equal("the kind of the new balancer", m.fresh.Kind, m.to())
}

func (m *move) hold() rig.Edit { return rig.Annotate(rig.Publish, m.old.ID) }

func (m *move) finish(edits ...rig.Edit) {
	m.T.Helper()
	m.edit(append(edits, rig.Annotate(rig.Retire, m.old.ID))...)
	m.await("Finished", m.fresh.ID)
	m.Converge()
}

// expectRefusal starts a move, and checks that nothing comes of it but a message.
func (m *move) expectRefusal(texts ...string) {
	m.T.Helper()
	m.ExpectNoWrite(func() {
		m.edit(rig.Move(m.to()))
		m.await("Refused", texts...)
		m.Rest()
	})
	m.ExpectTrue(m.web, rig.Ready)
	m.expectBalancers(m.old)
	m.Equal("the finalizers", m.Get(m.web).Finalizers, m.web.Finalizers)
}

func (m *move) expectPublished(balancer rig.Balancer) {
	m.T.Helper()
	m.Equal("the published address", m.Published(m.web), balancer.Address)
}

// expectBalancers names all that the cloud has.
func (m *move) expectBalancers(wanted ...rig.Balancer) {
	m.T.Helper()
	ids := func(balancers []rig.Balancer) (ids []string) {
		for _, balancer := range balancers {
			ids = append(ids, balancer.ID)
		}
		return slices.Sorted(slices.Values(ids))
	}
	m.Equal("the balancers", ids(rig.Balancers(m.Cloud.Snapshot())), ids(wanted))
}

// expectOnly checks that the Service looks as if it had never had another balancer.
func (m *move) expectOnly(balancer rig.Balancer) {
	m.T.Helper()
	m.expectPublished(balancer)
	web := m.Get(m.web)
	m.Equal("the label", web.Labels[rig.BalancerLabel], balancer.ID)
	m.Equal("the finalizers", web.Finalizers, []string{rig.Pick(balancer.Kind, rig.CLBFinalizer, rig.NLBFinalizer)})
	m.Equal("the new balancer's label and record", web.Labels[rig.NewBalancerLabel]+web.Annotations["alicloud-ccm.io/new-applied"], "")
	for _, condition := range web.Status.Conditions {
		if strings.Contains(condition.Type, "New") || strings.HasSuffix(condition.Type, "/Move") {
			m.T.Fatalf("a condition of the move is left: %+v", condition)
		}
	}
	m.Expect(m.web, rig.Ready, "True", "", balancer.ID)
}

// serving lists the addresses of the pods that get new connections through a balancer's port 80.
func (m *move) serving(balancer rig.Balancer) (addresses []string) {
	for _, backend := range m.Balancer(balancer.ID).GroupBehind(80).Backends {
		if rig.HasWeight(backend) {
			addresses = append(addresses, backend.IP)
		}
	}
	return slices.Sorted(slices.Values(addresses))
}
