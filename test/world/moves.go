package world

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The annotations that steer a move to the other kind of balancer, and the condition that shows it.
const (
	MoveTo         = "alicloud-ccm.io/move-to"
	Publish        = "alicloud-ccm.io/publish"
	Retire         = "alicloud-ccm.io/retire"
	MovedCondition = "LoadBalancerMoved"

	instanceLabel    = "service.k8s.alibaba/loadbalancer-id"
	newInstanceLabel = "alicloud-ccm.io/new-loadbalancer-id"
)

// Balancer is an instance of either kind. Its address is a CLB's IP or an NLB's DNS name.
type Balancer struct{ ID, Address string }

// Balancers lists the instances in the cloud, CLBs first.
func (w *World) Balancers() (all []Balancer) {
	for _, clb := range w.Cloud.CLBs() {
		all = append(all, Balancer{clb.ID, clb.Address})
	}
	for _, nlb := range w.Cloud.NLBs() {
		all = append(all, Balancer{nlb.ID, nlb.DNSName})
	}
	return all
}

// BalancerOf is the instance in a Service's label. During a move that is the old one.
func (w *World) BalancerOf(service *corev1.Service) Balancer {
	w.t.Helper()
	return w.labelled(service, instanceLabel)
}

// NewBalancerOf is the instance that a Service's move has built.
func (w *World) NewBalancerOf(service *corev1.Service) Balancer {
	w.t.Helper()
	return w.labelled(service, newInstanceLabel)
}

func (w *World) labelled(service *corev1.Service, label string) (found Balancer) {
	w.t.Helper()
	w.WaitService(service, "an instance in the label "+label, func(fresh *corev1.Service) error {
		all := w.Balancers()
		i := slices.IndexFunc(all, func(b Balancer) bool { return b.ID == fresh.Labels[label] })
		if i < 0 {
			return fmt.Errorf("its labels are %v, and the cloud has %v", fresh.Labels, all)
		}
		found = all[i]
		return nil
	})
	return found
}

// WaitPhase waits until a Service's move is in a phase, such as "Switched", and its condition has all the texts.
func (w *World) WaitPhase(service *corev1.Service, phase string, texts ...string) metav1.Condition {
	w.t.Helper()
	status := metav1.ConditionFalse
	if phase == "Finished" {
		status = metav1.ConditionTrue
	}
	return w.WaitCondition(service, MovedCondition, status, phase, texts...)
}
