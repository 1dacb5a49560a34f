package fields

import (
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func oneNode() rig.Options { return rig.Options{Nodes: 1, TLSSecrets: true} }

// deleteAll deletes a Service and waits out retries, after which nothing of it may be left.
func deleteAll(r *rig.Rig, s *v1.Service) {
	r.T.Helper()
	r.Delete(s)
	r.Converge()
	r.ExpectGone(s)
	r.ExpectNothingLeft()
}

// keepOut fails the test if any state of the cloud lets a client in.
func keepOut(r *rig.Rig, client string) (stop func()) {
	return r.Never("a port was open to "+client, func(s sim.Snapshot) bool { return len(rig.OpenTo(s, client)) > 0 })
}

// inherit is Rig.Inherit, with the ipMode that an API server gives the official controller's address. It resets the calls.
func inherit(r *rig.Rig, s *v1.Service, ignored rig.Edit) {
	r.T.Helper()
	r.Inherit(s, ignored)
	r.Update(s, func(s *v1.Service) {
		ingress := &s.Status.LoadBalancer.Ingress[0]
		if ingress.IP != "" {
			*ingress = v1.LoadBalancerIngress{IP: ingress.IP, IPMode: new(v1.LoadBalancerIPModeVIP)}
		}
	})
	r.Cloud.ResetCalls()
}

func ingressOf(r *rig.Rig, s *v1.Service) v1.LoadBalancerIngress {
	r.T.Helper()
	s = r.Get(s)
	if len(s.Status.LoadBalancer.Ingress) != 1 {
		r.T.Fatalf("want one address, got %+v", s.Status)
	}
	return s.Status.LoadBalancer.Ingress[0]
}

func address(ip string) rig.Edit { return func(s *v1.Service) { s.Spec.LoadBalancerIP = ip } }

func families(list ...v1.IPFamily) rig.Edit { return func(s *v1.Service) { s.Spec.IPFamilies = list } }

func affinity(seconds int32) rig.Edit {
	return func(s *v1.Service) {
		s.Spec.SessionAffinity = v1.ServiceAffinityClientIP
		s.Spec.SessionAffinityConfig = &v1.SessionAffinityConfig{ClientIP: &v1.ClientIPConfig{TimeoutSeconds: &seconds}}
	}
}

func clusterPolicy(s *v1.Service) {
	s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster
}
