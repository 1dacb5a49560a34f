package preview

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Move is where a Service's move stands, as its condition LoadBalancerMoved has it.
type Move struct {
	Phase services.MovePhase `json:"phase"`
	// Message names both balancers and the next step.
	Message string `json:"message"`
	// These are empty until the new balancer has them, and again once it is the only one.
	NewLoadBalancerID string `json:"newLoadBalancerID,omitempty"`
	NewAddress        string `json:"newAddress,omitempty"`
}

// MoveOf is nil for a Service without that condition.
func MoveOf(service *v1.Service) *Move {
	condition := meta.FindStatusCondition(service.Status.Conditions, applied.MovedCondition)
	if condition == nil {
		return nil
	}
	view := applied.New.View(applied.Restored(service))
	return &Move{Phase: services.MovePhase(condition.Reason), Message: condition.Message,
		NewLoadBalancerID: view.Labels[applied.InstanceLabel], NewAddress: AddressOf(view)}
}

// Text is the move as one line.
func (m Move) Text() string { return terminal.Plain("move " + string(m.Phase) + ": " + m.Message) }

// Role is what a balancer is in a move.
type Role string

// The roles.
const (
	Old Role = "old"
	New Role = "new"
)

// RoleOf is empty if none of the reports is about the new balancer of a move.
func RoleOf(reports reconcile.Report, report *reconcile.Balancer) Role {
	switch {
	case report.Side == applied.New:
		return New
	case slices.ContainsFunc(reports, func(other *reconcile.Balancer) bool { return other.Side == applied.New }):
		return Old
	}
	return ""
}

// IsPublished reports whether a Service's status is for the balancer of a side.
func IsPublished(service *v1.Service, side applied.Side) bool {
	move, _ := applied.ReadMove(service)
	return move.Switched == (side == applied.New)
}

// statusAfter is what a balancer would put into the Service's status. It is nil if it would leave that alone.
func statusAfter(report *reconcile.Balancer, stored, advanced *v1.Service) *v1.LoadBalancerStatus {
	switch {
	case report.Phase == services.Paused || !IsPublished(advanced, report.Side):
		return nil
	case report.Status == nil && !IsPublished(stored, report.Side):
		return &advanced.Status.LoadBalancer
	}
	return report.Status
}

// AddressOf is the first address or host name in a Service's status. It is empty if there is none.
func AddressOf(service *v1.Service) string {
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		return cmp.Or(ingress[0].IP, ingress[0].Hostname)
	}
	return ""
}
