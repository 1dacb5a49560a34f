package gateways

import (
	"slices"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file judges a Gateway as a whole, by its spec and its class.

func acceptance(spec gatewayv1.GatewaySpec, class *gatewayv1.GatewayClass) Verdict {
	listeners := listenersOf(spec)
	var refused []string
	for _, l := range lists.Without(listeners, isAccepted) {
		refused = append(refused, string(l.Name))
	}
	isNoIP := func(a gatewayv1.GatewaySpecAddress) bool {
		return ptr.Deref(a.Type, gatewayv1.IPAddressType) != gatewayv1.IPAddressType
	}
	switch {
	case spec.Infrastructure != nil && spec.Infrastructure.ParametersRef != nil:
		return fails(gatewayv1.GatewayReasonInvalidParameters, "spec.infrastructure.parametersRef: %s", noParameters)
	case class != nil && class.Spec.ParametersRef != nil:
		return fails(gatewayv1.GatewayReasonInvalidParameters, "the GatewayClass %s has a parametersRef: %s", class.Name, noParameters)
	case slices.ContainsFunc(spec.Addresses, isNoIP):
		return fails(gatewayv1.GatewayReasonUnsupportedAddress, "spec.addresses: only the type IPAddress is taken, for an elastic IP")
	case len(refused) == len(listeners):
		return fails(gatewayv1.GatewayReasonListenersNotValid, "an NLB can serve none of the listeners; their conditions say why")
	case len(refused) > 0:
		return holds(gatewayv1.GatewayReasonListenersNotValid,
			"these listeners are not served, and their conditions say why: "+lists.Some(refused))
	}
	return holds(gatewayv1.GatewayReasonAccepted, "")
}

func asksForAnyAddress(spec gatewayv1.GatewaySpec) bool {
	return slices.ContainsFunc(spec.Addresses, func(a gatewayv1.GatewaySpecAddress) bool { return a.Value == "" })
}

// problemsOf lists what holds a Gateway up, and what it states in vain, apart from its settings.
func problemsOf(spec gatewayv1.GatewaySpec, class *gatewayv1.GatewayClass) (problems problem.List) {
	switch accepted := acceptance(spec, class); {
	case !accepted.Holds:
		problems.Add(problem.Blocks, problem.InvalidGateway, "", "%s", accepted.Message)
	case asksForAnyAddress(spec):
		problems.Add(problem.Blocks, problem.AddressUnavailable, "spec.addresses",
			"an entry has no value; name an elastic IP, or remove the entry, as every NLB gets a host name")
	}
	warn := func(field, format string, args ...any) {
		problems.Add(problem.Warns, problem.NoEffect, field, format, args...)
	}
	for _, l := range lists.Without(listenersOf(spec), isAccepted) {
		warn("listener "+string(l.Name), "%s", l.Accepted.Message)
	}
	if class == nil {
		warn("spec.gatewayClassName", "there is no GatewayClass %s; the NLB serves on until that names another controller",
			spec.GatewayClassName)
	}
	if spec.Infrastructure != nil && len(spec.Infrastructure.Labels) > 0 {
		warn("spec.infrastructure.labels", "do nothing, as no Kubernetes object is made; for tags use %s", annotation.Tags)
	}
	if spec.TLS != nil && spec.TLS.Backend != nil {
		warn("spec.tls.backend", "does nothing, as an NLB starts no TLS to its backends")
	}
	if sets := spec.AllowedListeners; sets != nil && sets.Namespaces != nil &&
		ptr.Deref(sets.Namespaces.From, gatewayv1.NamespacesFromNone) != gatewayv1.NamespacesFromNone {
		warn("spec.allowedListeners", "does nothing, as ListenerSets are not served")
	}
	return problems
}
