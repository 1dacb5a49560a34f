package gateways

import (
	"encoding/json"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file keeps the status of a stand-in in that of its Gateway. A Gateway has room for eight conditions,
// so Programmed takes the place of LoadBalancerReady. The others go by their own names.

const (
	maxConditions = 8
	programmed    = string(gatewayv1.GatewayConditionProgrammed)
)

// stored is the message of the condition alicloud-ccm.io/Applied. It has what the standard fields cannot say.
type stored struct {
	// Copy is that of the record, as a Service has it.
	Copy json.RawMessage `json:"copy,omitempty"`
	// Ready is the reason of LoadBalancerReady. It is empty until a sync has had its say.
	Ready   string                   `json:"ready,omitempty"`
	Ingress []v1.LoadBalancerIngress `json:"ingress,omitempty"`
}

func storedStatus(status gatewayv1.GatewayStatus) (read v1.ServiceStatus) {
	var kept stored
	for _, condition := range status.Conditions {
		if condition.Type == applied.CopyCondition {
			_ = json.Unmarshal([]byte(condition.Message), &kept) // One that is damaged counts as lost.
			condition.Message = string(kept.Copy)
		}
		if applied.IsOurs(condition) && (condition.Type != applied.CopyCondition || len(kept.Copy) > 0) {
			read.Conditions = append(read.Conditions, condition)
		}
	}
	if found := meta.FindStatusCondition(status.Conditions, programmed); found != nil && kept.Ready != "" {
		ready := *found
		ready.Type, ready.Reason = applied.ReadyCondition, kept.Ready
		read.Conditions = append(read.Conditions, ready)
	}
	read.LoadBalancer.Ingress = kept.Ingress
	return read
}

// store puts the conditions of a stand-in into those of its Gateway, and takes out those that it no longer has.
func store(conditions *[]metav1.Condition, status v1.ServiceStatus, spec gatewayv1.GatewaySpec) {
	kept := stored{Ingress: status.LoadBalancer.Ingress}
	var synced int64
	var wanted []metav1.Condition
	copied := metav1.Condition{Type: applied.CopyCondition, Status: metav1.ConditionTrue, Reason: string(alibaba.NLB)}
	for _, condition := range status.Conditions {
		switch condition.Type {
		case applied.CopyCondition:
			kept.Copy = json.RawMessage(condition.Message)
			continue
		case applied.ReadyCondition:
			kept.Ready, synced = condition.Reason, condition.ObservedGeneration
			condition.Type, condition.Reason = programmed, programmedReason(problem.Reason(condition.Reason), spec)
		}
		wanted = append(wanted, condition)
	}
	if len(kept.Copy) > 0 || kept.Ready != "" {
		text, _ := json.Marshal(kept) // The copy is JSON, and the rest plain data.
		copied.Message = string(text)
		wanted = append(wanted, copied)
	}
	*conditions = lists.Without(*conditions, func(c metav1.Condition) bool {
		return applied.IsOurs(c) && meta.FindStatusCondition(wanted, c.Type) == nil
	})
	for _, condition := range wanted {
		// What a sync has left as it was holds for the generation that it has synced.
		condition.ObservedGeneration = max(condition.ObservedGeneration, synced)
		meta.SetStatusCondition(conditions, condition)
	}
}

// fit makes room for the conditions that others have added. Those that say least go first.
func fit(conditions *[]metav1.Condition) {
	spare := []string{applied.InSyncCondition, applied.SettingsCondition, applied.BackendsCondition, applied.CompliantCondition,
		applied.ServingCondition}
	for _, conditionType := range spare {
		if len(*conditions) > maxConditions {
			meta.RemoveStatusCondition(conditions, conditionType)
		}
	}
}

// programmedReason is the Gateway API's word for a reason of LoadBalancerReady, where it has one.
func programmedReason(reason problem.Reason, spec gatewayv1.GatewaySpec) string {
	switch {
	case reason == "Ready":
		return string(gatewayv1.GatewayReasonProgrammed)
	case reason == services.InProgress:
		return string(gatewayv1.GatewayReasonPending)
	case reason == problem.QuotaExceeded:
		return string(gatewayv1.GatewayReasonNoResources)
	case reason == problem.AddressUnavailable && asksForAnyAddress(spec):
		return string(gatewayv1.GatewayReasonAddressNotAssigned)
	case reason == problem.AddressUnavailable:
		return string(gatewayv1.GatewayReasonAddressNotUsable)
	case slices.Contains([]problem.Reason{problem.InvalidGateway, problem.InvalidAnnotation, problem.InvalidCertificate}, reason):
		return string(gatewayv1.GatewayReasonInvalid)
	}
	return string(reason)
}
