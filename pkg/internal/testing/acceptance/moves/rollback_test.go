package moves

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// visitOfOfficial does what the official controller does to a Service that moves from an NLB to a CLB, as test/peer shows.
func (m *move) visitOfOfficial() {
	m.Stop()
	web := m.Update(m.web, func(s *v1.Service) {
		s.Finalizers = append(slices.DeleteFunc(s.Finalizers, func(f string) bool { return f == rig.NLBFinalizer }), rig.CLBFinalizer)
		s.Labels[rig.BalancerLabel] = m.fresh.ID
	})
	web.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{IP: m.fresh.Address}}
	_, err := m.Client.CoreV1().Services(web.Namespace).UpdateStatus(m.T.Context(), web, metav1.UpdateOptions{})
	m.Must(err)
	m.Start()
}

func TestAMoveKeepsTheNLBThatTheOfficialControllerDropped(t *testing.T) {
	for _, phase := range []string{"Held", "Switched", "Returned"} {
		rig.Case(t, phase, rig.NLB, cluster(), func(r *rig.Rig) {
			m := serve(r, rig.ENI)
			phases()[phase](m)
			m.visitOfOfficial()
			r.SetEndpoints(m.web, r.Pod("node-2", "10.1.0.99"))
			r.Rest()
			m.await(phase, m.old.ID, m.fresh.ID)
			m.expectPublished(map[string]rig.Balancer{"Held": m.old, "Switched": m.fresh, "Returned": m.old}[phase])
			r.Equal("the pods of both", [][]string{m.serving(m.old), m.serving(m.fresh)}, [][]string{{"10.1.0.99"}, {"10.1.0.99"}})
			r.RemoveAll(m.web)
		})
	}
}

func TestAWarningSaysWhichBalancerDoesNotServe(t *testing.T) {
	rig.RunBoth(t, cluster(), func(r *rig.Rig) {
		m := serve(r)
		listen := rig.Pick(m.to(), "CreateLoadBalancerTCPListener", "CreateListener")
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Action: listen}, Code: "InternalError"})
		m.edit(rig.Move(m.to()))
		r.Rest()
		warnings := r.Events(m.web, "NotServing")
		r.Equal("the warnings", len(warnings), 1)
		r.Equal("the warning", warnings[0].Message, "NoListener on the "+string(m.to())+": port 80/TCP: it has no listener")
	})
}
