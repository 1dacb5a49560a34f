// Package gateways turns Gateways and their routes into stand-ins and routings, and what became of those into statuses.
package gateways

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

const (
	// ControllerName makes a GatewayClass ours.
	ControllerName = annotation.OwnPrefix + "nlb"
	// Finalizer keeps a Gateway until its NLB is released.
	Finalizer = annotation.OwnPrefix + "gateway"
)

// noParameters is the answer to a parametersRef.
const noParameters = "the controller takes no parameters; remove it, and state settings in a Gateway's spec.infrastructure.annotations"

// IsOurs reports whether a class, which may be nil, names this controller.
func IsOurs(class *gatewayv1.GatewayClass) bool {
	return class != nil && class.Spec.ControllerName == ControllerName
}

// isMarked reports whether a Gateway may have an NLB of ours.
func isMarked(gateway *gatewayv1.Gateway) bool {
	return slices.Contains(gateway.Finalizers, Finalizer) || meta.FindStatusCondition(gateway.Status.Conditions, applied.CopyCondition) != nil
}

// Serves reports whether a Gateway is to have an NLB. It keeps one while its class is missing, as that may be a slip.
func Serves(gateway *gatewayv1.Gateway, class *gatewayv1.GatewayClass) bool {
	return IsOurs(class) || class == nil && isMarked(gateway)
}

// ClassStatus is the status that one of our classes should have.
func ClassStatus(class *gatewayv1.GatewayClass) gatewayv1.GatewayClassStatus {
	status := *class.Status.DeepCopy()
	accepted := holds(gatewayv1.GatewayClassReasonAccepted, "each Gateway of this class gets an NLB")
	if class.Spec.ParametersRef != nil {
		accepted = fails(gatewayv1.GatewayClassReasonInvalidParameters, "spec.parametersRef: %s", noParameters)
	}
	setCondition(&status.Conditions, gatewayv1.GatewayClassConditionStatusAccepted, accepted, class.Generation)
	status.SupportedFeatures = nil
	for _, name := range Features() {
		status.SupportedFeatures = append(status.SupportedFeatures, gatewayv1.SupportedFeature{Name: name})
	}
	return status
}

// Features lists those of the Gateway API that an NLB has, in the alphabet's order.
func Features() []gatewayv1.FeatureName {
	return []gatewayv1.FeatureName{
		"Gateway", "GatewayStaticAddresses", "ReferenceGrant", "TCPRoute", "TLSRoute", "TLSRouteModeTerminate", "UDPRoute",
	}
}

func setCondition[Type ~string](conditions *[]metav1.Condition, conditionType Type, verdict Verdict, generation int64) {
	meta.SetStatusCondition(conditions, verdict.condition(string(conditionType), generation))
}
