package lint

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/serving"
)

// served is a Service of the manifests that the controller would serve, or that a Gateway of ours leads to.
type served struct {
	workload.Front
	source *manifest.Service
}

// withFeed adds a Gateway's backend to the Services of its namespace. Each is there once, however many balancers lead to it.
func withFeed(all []served, feed services.Feed, source *manifest.Service, gateInjected bool) []served {
	i := slices.IndexFunc(all, func(s served) bool { return s.source == source })
	if i < 0 {
		front := workload.Front{Service: feed.Service, Mode: feed.Mode, GateInjected: gateInjected, Routed: []v1.ServicePort{feed.Port}}
		return append(all, served{Front: front, source: source})
	}
	all[i].Join(feed.Mode, feed.Port)
	return all
}

// checkWorkloads judges the workloads behind the Services, which are listed by namespace.
func checkWorkloads(set *manifest.Set, ours map[string][]served) []Finding {
	var findings []Finding
	fronts := map[string][]workload.Front{}
	pods := map[string][]*v1.Pod{}
	for _, w := range set.Workloads {
		pods[w.Pod.Namespace] = append(pods[w.Pod.Namespace], w.Pod)
	}
	for _, namespace := range slices.Sorted(maps.Keys(ours)) {
		for _, service := range ours[namespace] {
			fronts[namespace] = append(fronts[namespace], service.Front)
			findings = append(findings, service.checkTargets(workload.Selected(service.Service, pods[namespace]))...)
		}
	}
	for _, w := range set.Workloads {
		for _, advice := range workload.Advise(w.Workload, fronts[w.Pod.Namespace]) {
			findings = append(findings, Finding{
				File: w.File, Line: w.Line(advice.Field), Kind: w.Kind, Namespace: w.Pod.Namespace, Name: w.Name,
				Problem: preview.Problem{
					Severity: preview.Info, Reason: advice.Reason, Field: advice.Field, Message: advice.Message + "; " + advice.Remedy,
				},
				YAML: strings.Join(advice.Lines, "\n"),
			})
		}
	}
	for _, unread := range set.Unread {
		if len(ours[unread.Namespace]) > 0 {
			notice := preview.Problem{Severity: preview.Info, Reason: invalidManifest, Field: unread.Field, Message: unread.Message}
			findings = append(findings, Finding{File: unread.File, Line: unread.Line, Namespace: unread.Namespace, Problem: notice})
		}
	}
	return findings
}

func (s served) checkTargets(pods []*v1.Pod) []Finding {
	var findings []Finding
	for i, stated := range s.Service.Spec.Ports {
		port, undeclared := workload.CheckTarget(s.Service, i, pods)
		if !undeclared || !s.Uses(stated) {
			continue
		}
		p := preview.Problem{Severity: preview.Info, Reason: serving.TargetPortUndeclared, Field: port.Field, Message: port.Message}
		if port.Certain {
			p.Severity = preview.Warning // No error, since admission may add a container that has the port.
		}
		findings = append(findings, findingIn(s.source, p))
	}
	return findings
}
