package rig

import (
	"cmp"
	"time"

	v1 "k8s.io/api/core/v1"
)

// What steers a move and shows it, spelt out because no release may change it.
const (
	MoveTo  = "alicloud-ccm.io/move-to"
	Publish = "alicloud-ccm.io/publish"
	Retire  = "alicloud-ccm.io/retire"

	Moved            = "LoadBalancerMoved"
	NewReady         = "NewLoadBalancerReady"
	NewBalancerLabel = "alicloud-ccm.io/new-loadbalancer-id"
)

// Move asks for a move to a kind.
func Move(to Kind) Edit { return Annotate(MoveTo, to.Word()) }

// ForKind is Annotate for one kind of balancer, with short keys.
func ForKind(kind Kind, pairs ...string) Edit {
	return func(s *v1.Service) {
		for i := 0; i < len(pairs); i += 2 {
			Annotate("alicloud-ccm.io/"+kind.Word()+"."+pairs[i], pairs[i+1])(s)
		}
	}
}

// NewBalancer is the one that a Service's move has built, or the zero value.
func (r *Rig) NewBalancer(service *v1.Service) Balancer {
	return r.Balancer(r.Get(service).Labels[NewBalancerLabel])
}

// Published is the first address or host name in a Service's status.
func (r *Rig) Published(service *v1.Service) string {
	ingress := r.Get(service).Status.LoadBalancer.Ingress
	if len(ingress) == 0 {
		return ""
	}
	return cmp.Or(ingress[0].Hostname, ingress[0].IP)
}

// AwaitPhase waits until a move is in a phase and its condition has all the texts. An empty phase is no condition.
func (r *Rig) AwaitPhase(service *v1.Service, phase string, texts ...string) {
	r.T.Helper()
	for deadline := time.Now().Add(10 * time.Minute); ; r.Wait(time.Second) {
		found := r.Condition(service, Moved)
		if found == nil && phase == "" || found != nil && found.Reason == phase && Mentions(found.Message, texts...) {
			return
		}
		if time.Now().After(deadline) {
			r.T.Fatalf("%s: want the phase %q with %q, got %+v\namong %+v", service.Name, phase, texts, found, r.Get(service).Status.Conditions)
		}
	}
}
