package gateways

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Status is the one that a Gateway should have while its stand-in has another.
func (s *Source) Status(gateway *gatewayv1.Gateway, standIn v1.ServiceStatus) gatewayv1.GatewayStatus {
	class := s.Objects.Class(gateway.Spec.GatewayClassName)
	if !Serves(gateway, class) {
		return statusOnLeaving(gateway, standIn)
	}
	status := *gateway.Status.DeepCopy()
	accepted := acceptance(gateway.Spec, class)
	setCondition(&status.Conditions, gatewayv1.GatewayConditionAccepted, accepted, gateway.Generation)
	store(&status.Conditions, standIn, gateway.Spec)
	ready := meta.FindStatusCondition(standIn.Conditions, applied.ReadyCondition)
	switch {
	case ready != nil:
	case gateway.DeletionTimestamp != nil:
		setCondition(&status.Conditions, programmed, fails(gatewayv1.GatewayReasonPending, "it is being deleted"), gateway.Generation)
	case accepted.Holds:
		setCondition(&status.Conditions, programmed, fails(gatewayv1.GatewayReasonPending, "the NLB is being made"), gateway.Generation)
	default:
		setCondition(&status.Conditions, programmed, fails(gatewayv1.GatewayReasonInvalid, "%s", accepted.Message), gateway.Generation)
	}
	fit(&status.Conditions)
	status.Addresses = addressesOf(standIn.LoadBalancer)

	resolution := Resolve(StandIn(gateway, class), s.Objects)
	resolution.CheckCertificates(s.View)
	status.Listeners = nil
	for _, l := range resolution.Listeners {
		status.Listeners = append(status.Listeners, l.status(gateway, standIn.LoadBalancer, ready))
	}
	return status
}

// statusOnLeaving serves a Gateway that has gone to another controller. The standard fields are that one's once it has written them.
func statusOnLeaving(gateway *gatewayv1.Gateway, standIn v1.ServiceStatus) gatewayv1.GatewayStatus {
	status := *gateway.Status.DeepCopy()
	standIn.Conditions = lists.Without(standIn.Conditions, func(c metav1.Condition) bool { return c.Type == applied.ReadyCondition })
	store(&status.Conditions, standIn, gateway.Spec)
	fit(&status.Conditions)
	accepted := meta.FindStatusCondition(status.Conditions, string(gatewayv1.GatewayConditionAccepted))
	published := addressesOf(storedStatus(gateway.Status).LoadBalancer)
	showsOurs := len(published) > 0 && equality.Semantic.DeepEqual(published, status.Addresses)
	if accepted != nil && (showsOurs || accepted.ObservedGeneration < gateway.Generation) {
		status.Addresses, status.Listeners = nil, nil
		meta.RemoveStatusCondition(&status.Conditions, accepted.Type)
		meta.RemoveStatusCondition(&status.Conditions, programmed)
	}
	return status
}

// addressesOf lists the addresses that were asked for, and then the host name.
func addressesOf(balancer v1.LoadBalancerStatus) []gatewayv1.GatewayStatusAddress {
	var ips, names []gatewayv1.GatewayStatusAddress
	for _, ingress := range balancer.Ingress {
		if ingress.IP != "" {
			ips = append(ips, gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.IPAddressType), Value: ingress.IP})
		}
		if ingress.Hostname != "" {
			names = append(names, gatewayv1.GatewayStatusAddress{Type: new(gatewayv1.HostnameAddressType), Value: ingress.Hostname})
		}
	}
	return append(ips, names...)
}

func (l *Listener) status(gateway *gatewayv1.Gateway, balancer v1.LoadBalancerStatus, ready *metav1.Condition) gatewayv1.ListenerStatus {
	status := gatewayv1.ListenerStatus{Name: l.Name, AttachedRoutes: int32(len(l.Routes))}
	for _, old := range gateway.Status.Listeners {
		if old.Name == l.Name {
			status.Conditions = slices.Clone(old.Conditions)
		}
	}
	if l.kind != "" && l.Accepted.Holds {
		status.SupportedKinds = []gatewayv1.RouteGroupKind{{Group: new(gatewayv1.Group(gatewayv1.GroupName)), Kind: gatewayv1.Kind(l.kind)}}
	}
	conflicted := l.Distinct
	conflicted.Holds = !conflicted.Holds
	setCondition(&status.Conditions, gatewayv1.ListenerConditionAccepted, l.Accepted, gateway.Generation)
	setCondition(&status.Conditions, gatewayv1.ListenerConditionConflicted, conflicted, gateway.Generation)
	setCondition(&status.Conditions, gatewayv1.ListenerConditionResolvedRefs, l.ResolvedRefs, gateway.Generation)
	// What the NLB has for an earlier generation says nothing of this one.
	behind := ready == nil || ready.ObservedGeneration < gateway.Generation
	switch {
	case !l.Accepted.Holds:
		setCondition(&status.Conditions, programmed, fails(gatewayv1.ListenerReasonInvalid, "it is not accepted"), gateway.Generation)
	case !behind && ready.Reason == string(problem.BalancerLost):
		setCondition(&status.Conditions, programmed, fails(problem.BalancerLost, "the NLB is gone"), gateway.Generation)
	case !behind:
		setCondition(&status.Conditions, programmed, l.programmed(balancer), gateway.Generation)
	case ready == nil || meta.FindStatusCondition(status.Conditions, programmed) == nil:
		setCondition(&status.Conditions, programmed, l.programmed(v1.LoadBalancerStatus{}), gateway.Generation)
	}
	return status
}

func (l *Listener) programmed(balancer v1.LoadBalancerStatus) Verdict {
	if l.closed != "" {
		return fails(gatewayv1.ListenerReasonInvalid, "it is closed, as %s", l.closed)
	}
	var ports []v1.PortStatus
	if len(balancer.Ingress) > 0 {
		ports = balancer.Ingress[0].Ports
	}
	const see = "; the Gateway's condition Programmed says more"
	switch i := slices.IndexFunc(ports, func(p v1.PortStatus) bool { return services.PortOf(p.Protocol, p.Port) == l.ServedPort() }); {
	case i >= 0 && ports[i].Error == nil:
		return holds(gatewayv1.ListenerReasonProgrammed, "")
	case i >= 0:
		reason := problem.Reason(strings.TrimPrefix(*ports[i].Error, annotation.OwnPrefix))
		return fails(programmedReason(reason, gatewayv1.GatewaySpec{}), "the NLB does not listen on its port"+see)
	case l.ResolvedRefs.Reason == string(gatewayv1.ListenerReasonInvalidCertificateRef):
		return fails(gatewayv1.ListenerReasonInvalid, "it opens once it has a certificate")
	}
	return fails(gatewayv1.ListenerReasonPending, "the NLB does not listen on its port yet"+see)
}

// RouteStatus is the one that a route should have, as far as one Gateway goes. The resolution is nil if that is none of ours.
func (s *Source) RouteStatus(route *gatewayview.Route, gateway cache.ObjectName, resolution *Resolution) gatewayv1.RouteStatus {
	var attachments []Attachment
	if resolution != nil {
		attachments = lists.Only(resolution.Attachments, func(a Attachment) bool { return a.Route == route })
	}
	isFor := func(a Attachment, status gatewayv1.RouteParentStatus) bool {
		return status.ControllerName == ControllerName && equality.Semantic.DeepEqual(a.Parent, status.ParentRef)
	}
	// The list must not be null, even if it is empty.
	parents := append([]gatewayv1.RouteParentStatus{}, route.Status.DeepCopy().Parents...)
	parents = slices.DeleteFunc(parents, func(status gatewayv1.RouteParentStatus) bool {
		name, isGateway := route.GatewayOf(status.ParentRef)
		attached := slices.ContainsFunc(attachments, func(a Attachment) bool { return isFor(a, status) })
		return status.ControllerName == ControllerName && isGateway && name == gateway && !attached
	})
	for _, a := range attachments {
		i := slices.IndexFunc(parents, func(status gatewayv1.RouteParentStatus) bool { return isFor(a, status) })
		if i < 0 {
			i = len(parents)
			parents = append(parents, gatewayv1.RouteParentStatus{ParentRef: a.Parent, ControllerName: ControllerName})
		}
		setCondition(&parents[i].Conditions, gatewayv1.RouteConditionAccepted, a.Accepted, route.Generation)
		setCondition(&parents[i].Conditions, gatewayv1.RouteConditionResolvedRefs, resolution.ResolvedRefs(route, s.View), route.Generation)
	}
	return gatewayv1.RouteStatus{Parents: parents}
}
