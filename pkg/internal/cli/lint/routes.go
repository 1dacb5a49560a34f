package lint

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

func (f *gatewayFiles) checkRoutes(g gatewayFile, resolution *gateways.Resolution) (findings []Finding) {
	lenient := gateways.Resolve(f.standIn(withoutLabelSelectors(g.Gateway)), f.objects)
	for i, a := range resolution.Attachments {
		source := f.last(a.Route.Kind, a.Route)
		if source.Partial {
			continue
		}
		isParent := func(p gatewayv1.ParentReference) bool { return equality.Semantic.DeepEqual(p, a.Parent) }
		path := fmt.Sprintf("spec.parentRefs[%d]", slices.IndexFunc(a.Route.Parents, isParent))
		_, knownNamespace := f.set.Namespaces[a.Route.Namespace]
		switch {
		case a.Accepted.Holds:
			for _, loss := range preview.Shadows(resolution, a.Route) {
				findings = append(findings, verdictOn(source, "spec.parentRefs", preview.Warning, loss))
			}
		case !knownNamespace && lenient.Attachments[i].Accepted.Holds:
			doubt := gateways.Verdict{Reason: namespaceUnknown, Message: "the listener has a selector, " + withoutNamespace(a.Route.Namespace)}
			findings = append(findings, verdictOn(source, path, preview.Info, doubt))
		default:
			findings = append(findings, verdictOn(source, path, preview.Error, a.Accepted))
		}
		findings = append(findings, f.checkBackends(source, a.Route, resolution)...)
	}
	return findings
}

// withoutLabelSelectors returns a Gateway whose listeners select namespaces by their names alone, which are known without a manifest.
func withoutLabelSelectors(gateway *gatewayv1.Gateway) *gatewayv1.Gateway {
	gateway = gateway.DeepCopy()
	for _, l := range gateway.Spec.Listeners {
		if l.AllowedRoutes == nil || l.AllowedRoutes.Namespaces == nil || l.AllowedRoutes.Namespaces.Selector == nil {
			continue
		}
		selector := l.AllowedRoutes.Namespaces.Selector
		for key := range selector.MatchLabels {
			if key != v1.LabelMetadataName {
				delete(selector.MatchLabels, key)
			}
		}
		selector.MatchExpressions = slices.DeleteFunc(selector.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool {
			return r.Key != v1.LabelMetadataName
		})
	}
	return gateway
}

func (f *gatewayFiles) checkBackends(source *manifest.GatewayObject, route *gatewayview.Route, resolution *gateways.Resolution) []Finding {
	if len(route.Rules) != 1 {
		return nil // The API server refuses it.
	}
	var findings []Finding
	for i, backend := range route.Rules[0] {
		path := fmt.Sprintf("spec.rules[0].backendRefs[%d]", i)
		alone := *route
		alone.Rules = [][]gatewayv1.BackendRef{{backend}}
		name, _ := route.ServiceOf(backend)
		switch verdict := resolution.ResolvedRefs(&alone, f); {
		case verdict.Holds:
		case verdict.Reason == string(gatewayv1.RouteReasonRefNotPermitted):
			findings = append(findings, f.missingGrant(source, path, verdict, name.Namespace))
		case verdict.Reason != string(gatewayv1.RouteReasonBackendNotFound) || f.Service(name) != nil && backend.Port != nil:
			findings = append(findings, verdictOn(source, path, preview.Error, verdict))
		}
	}
	hasWeight := func(backend gatewayv1.BackendRef) bool { return backend.Weight == nil || *backend.Weight != 0 }
	if len(route.Rules[0]) > 0 && !slices.ContainsFunc(route.Rules[0], hasWeight) {
		idle := gateways.Verdict{Reason: string(problem.NoBackends), Message: "each has the weight 0, so the route serves nothing"}
		findings = append(findings, verdictOn(source, "spec.rules[0].backendRefs", preview.Warning, idle))
	}
	return findings
}
