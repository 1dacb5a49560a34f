package lint

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file checks Gateways. routes.go checks what is attached to them.

// checkGateways also returns the backends in the files that the Gateways lead to.
func (l *Linter) checkGateways(f *gatewayFiles) (findings []Finding, feeds []services.Feed) {
	for _, source := range lists.Only(f.set.GatewayAPI, f.isOurs) {
		findings = append(findings, l.checkAlone(source)...)
	}
	for _, g := range f.ours {
		if g.source.Partial {
			continue
		}
		standIn := f.standIn(g.Gateway)
		resolution := gateways.Resolve(standIn, f.objects)
		findings = append(findings, f.checkListeners(g, resolution)...)
		if f.last(standin.Kind, g) == g.source {
			findings = append(findings, f.checkRoutes(g, resolution)...)
		}
		if len(standIn.Spec.Ports) == 0 {
			continue // Settings are judged by the listeners that they reach.
		}
		d := l.policy.BuildRouted(l.products[alibaba.NLB], standIn, f.routing(resolution))
		for _, p := range l.plan(d) {
			if p.Effect != problem.Holds && (p.Effect != problem.Degrades || p.Reason == problem.BackendSkipped) {
				public := preview.ProblemOf(p).WordedFor(standIn)
				public.Message = manifest.Stored{}.Mask(public.Message)
				findings = append(findings, findingOn(g.source, g.pathOf(public.Field), public))
			}
		}
		feeds = append(feeds, lists.Only(d.Feeds, func(feed services.Feed) bool { return feed.Mode != "" })...)
	}
	// A route's backends are judged once for each of its Gateways.
	seen := map[Finding]bool{}
	return slices.DeleteFunc(findings, func(finding Finding) bool {
		repeated := seen[finding]
		seen[finding] = true
		return repeated
	}), feeds
}

func findingOn(source *manifest.GatewayObject, path string, p preview.Problem) Finding {
	return Finding{File: source.File, Line: source.Line(path), Kind: source.Kind, Namespace: source.GetNamespace(), Name: source.GetName(),
		Problem: p}
}

// verdictOn has the reason that the object's status would have.
func verdictOn(source *manifest.GatewayObject, path string, severity preview.Severity, verdict gateways.Verdict) Finding {
	return findingOn(source, path,
		preview.Problem{Severity: severity, Reason: problem.Reason(verdict.Reason), Field: path, Message: verdict.Message})
}

// checkAlone finds what an object has wrong whatever is around it.
func (l *Linter) checkAlone(source *manifest.GatewayObject) (findings []Finding) {
	add := func(path string, severity preview.Severity, reason problem.Reason, message string) {
		findings = append(findings, findingOn(source, path, preview.Problem{Severity: severity, Reason: reason, Field: path, Message: message}))
	}
	if source.ForHTTP {
		add("kind", preview.Error, problem.Reason(gatewayv1.RouteReasonNotAllowedByListeners),
			"an NLB serves no "+source.Kind+"; use a TCPRoute, and leave HTTP to the backends")
		return findings
	}
	for _, m := range source.Mistakes {
		finding := findingOn(source, "", preview.Problem{Severity: preview.Error, Reason: invalidManifest, Field: m.Field, Message: m.Message})
		finding.Line = m.Line
		findings = append(findings, finding)
	}
	if source.IsAdrift() && len(findings) == 0 {
		add("spec.parentRefs", preview.Warning, problem.NoEffect, "is missing, so no Gateway takes this route")
	}
	const move = "; move it to the Gateway's spec.infrastructure.annotations"
	for _, key := range l.settingsIn(source.GetLabels()) {
		add("metadata.labels."+key, preview.Warning, problem.NoEffect, "does nothing as a label"+move)
	}
	if source.Kind != standin.Kind {
		for _, key := range l.settingsIn(source.GetAnnotations()) {
			add(manifest.AnnotationPath+key, preview.Warning, problem.NoEffect, "does nothing on a "+source.Kind+move)
		}
	}
	return findings
}

func (f *gatewayFiles) checkListeners(g gatewayFile, resolution *gateways.Resolution) (findings []Finding) {
	for i, listener := range resolution.Listeners {
		path := fmt.Sprintf("spec.listeners[%d]", i)
		switch refs := listener.ResolvedRefs; {
		case !listener.Accepted.Holds:
			findings = append(findings, verdictOn(g.source, path, preview.Error, listener.Accepted))
		case refs.Reason == string(gatewayv1.ListenerReasonRefNotPermitted):
			var namespaces []string
			for _, ref := range listener.TLS.CertificateRefs {
				if ref.Namespace != nil && string(*ref.Namespace) != g.Namespace {
					namespaces = append(namespaces, string(*ref.Namespace))
				}
			}
			findings = append(findings, f.missingGrant(g.source, path+".tls.certificateRefs", refs, namespaces...))
		case !refs.Holds:
			findings = append(findings, verdictOn(g.source, path, preview.Error, refs))
		}
	}
	return findings
}

// missingGrant is never an error, as the cluster may have a grant that the files lack.
func (f *gatewayFiles) missingGrant(source *manifest.GatewayObject, path string, verdict gateways.Verdict, namespaces ...string) Finding {
	severity := preview.Warning
	if len(lists.Without(namespaces, f.covers)) > 0 {
		severity = preview.Info
	}
	verdict.Message += "; if the cluster has one, add its manifest to the input"
	return verdictOn(source, path, severity, verdict)
}

// routing leaves out the faults of listeners and references, which have findings of their own.
func (f *gatewayFiles) routing(resolution *gateways.Resolution) standin.Routing {
	routing := resolution.Routing(f)
	for number, port := range routing.Ports {
		port.Closed, port.Invalid = "", nil
		routing.Ports[number] = port
	}
	routing.Problems = preview.Beyond(routing.Problems, preview.Remarks(resolution, nil))
	return routing
}

// pathOf finds the field of a problem: a path, a listener by its name or port, or an annotation in the place that counts.
func (g gatewayFile) pathOf(field string) string {
	if field == "" {
		return "metadata.name"
	}
	if strings.HasPrefix(field, "spec.") || strings.HasPrefix(field, "metadata.") {
		return field
	}
	var places []string
	for i, l := range g.Spec.Listeners {
		path, port := fmt.Sprintf("spec.listeners[%d]", i), strconv.Itoa(int(l.Port))
		subject, _, _ := strings.Cut(field, "/")
		if slices.Contains([]string{"listener " + string(l.Name), "listener " + port, "port " + port}, subject) {
			return path
		}
		if word, ofPort := strings.CutPrefix(field, annotation.PortPrefix+port+"."); ofPort {
			places = append(places, path+".tls.options."+annotation.OwnPrefix+word, path+".tls.options."+annotation.Prefix+word)
		}
	}
	for _, key := range []string{field, strings.Replace(field, annotation.Prefix, annotation.LegacyPrefix, 1)} {
		places = append(places, manifest.InfrastructurePath+key, manifest.AnnotationPath+key)
	}
	if i := slices.IndexFunc(places, g.source.Has); i >= 0 {
		return places[i]
	}
	return "metadata.name"
}
