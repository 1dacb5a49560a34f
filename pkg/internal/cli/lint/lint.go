// Package lint finds the mistakes in the manifests of Services and Gateways, and in the workloads behind them,
// without a cluster or a cloud. It uses the controller's own parser and planner.
package lint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// invalidManifest is the reason of a mistake that never reaches the controller.
const invalidManifest = "InvalidManifest"

// Report is the result of a run. Its JSON form is a promise to users.
type Report struct {
	Findings []Finding `json:"findings"`
	// Checked counts the Services that the controller would serve.
	Checked int `json:"checked"`
	// Gateways counts those that it would serve. Skipped has the Gateways and routes that were not checked, which is no finding.
	Gateways int    `json:"gateways,omitempty"`
	Skipped  []Skip `json:"skipped,omitempty"`
}

// Finding is one mistake.
type Finding struct {
	File string `json:"file"`
	Line int    `json:"line"`
	// Kind is that of a workload, or of an object of the Gateway API. It is empty for a Service.
	Kind      string `json:"kind,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	preview.Problem
	// YAML has the lines that mend it.
	YAML string `json:"yaml,omitempty"`
}

// Linter judges Services under one policy. It is safe for concurrent use.
type Linter struct {
	policy   services.Policy
	table    *annotation.Table
	products map[alibaba.Kind]services.Product
}

// NewLinter returns a Linter that judges as a controller with this policy would.
func NewLinter(policy services.Policy) *Linter {
	// What adoption would hold back depends on the live Service.
	policy.Defaults = policy.Defaults.With(setting.Settings{annotation.Adoption: "complete"})
	return &Linter{policy: policy, table: annotation.NewTable(), products: services.Products(0)}
}

// With returns a Linter whose policies know other namespaces. That costs much less than a new one.
func (l *Linter) With(namespaces services.Namespaces) *Linter {
	other := *l
	other.policy.Namespaces = namespaces
	return &other
}

// Service lists the mistakes of one Service, which it does not change.
func (l *Linter) Service(service *v1.Service) problem.List {
	service = service.DeepCopy()
	delete(service.Annotations, annotation.Record)
	delete(service.Annotations, annotation.NewRecord)
	return l.check(service, l.policy.Select(service))
}

func (l *Linter) check(service *v1.Service, selection services.Selection) problem.List {
	problems := append(l.misplaced(service), mistakesInNames(service)...)
	switch kind := selection.Serving(); {
	case kind == "":
	case len(selection) == 2 && selection[1].Side == applied.New:
		problems.Append(l.move(service, selection[0], selection[1])...)
	default:
		problems.Append(l.plan(l.policy.BuildAlone(l.products[kind], service))...)
	}
	return problems.With(problem.Blocks, problem.Waits, problem.Fails, problem.Warns)
}

// Assumptions stand in for objects that the manifests lack.
type Assumptions struct {
	// GatesInjected says whether such a namespace has gate injection.
	GatesInjected bool
	// Classes names such GatewayClasses that are ours.
	Classes []string
}

func (a Assumptions) injectsGates(set *manifest.Set, namespace string) bool {
	labels, known := set.Namespaces[namespace]
	return workload.AsksForGates(labels) || !known && a.GatesInjected
}

// Check lists the findings by file and line.
func Check(set *manifest.Set, policy services.Policy, assumed Assumptions) Report {
	files := readGatewayFiles(set, assumed)
	l := NewLinter(policy).With(namespacesOf(set, files.standIns()))
	report := Report{Findings: []Finding{}, Gateways: len(files.ours), Skipped: files.skipped()}
	for _, m := range set.Mistakes {
		mistake := preview.Problem{Severity: preview.Error, Reason: invalidManifest, Field: m.Field, Message: m.Message}
		finding := Finding{File: m.File, Line: m.Line, Problem: mistake}
		if m.Service != nil {
			finding.Namespace, finding.Name = m.Service.Namespace, m.Service.Name
		}
		report.Findings = append(report.Findings, finding)
	}
	ours := map[string][]served{}
	for _, source := range set.Services {
		service := source.AsWritten()
		delete(service.Annotations, annotation.Record)
		if kind := l.policy.Select(service.Service).Serving(); kind != "" {
			report.Checked++
			front := workload.Front{Service: service.Service, Mode: l.policy.BuildAlone(l.products[kind], service.Service).Mode,
				GateInjected: assumed.injectsGates(set, source.Namespace)}
			ours[source.Namespace] = append(ours[source.Namespace], served{Front: front, source: source})
		}
		for _, p := range l.manifest(service.Service) {
			p.Message = service.Mask(p.Message)
			report.Findings = append(report.Findings, findingIn(source, preview.ProblemOf(p)))
		}
	}
	var notes []Finding
	if policy.Policies.NeedsLabels() {
		notes = unknownNamespaces(set, ours, files.ours)
	}
	found, feeds := l.checkGateways(files)
	for _, feed := range feeds {
		namespace := feed.Service.Namespace
		ours[namespace] = withFeed(ours[namespace], feed, files.services[cache.MetaObjectToName(feed.Service)].source,
			assumed.injectsGates(set, namespace))
	}
	report.Findings = append(report.Findings, slices.Concat(found, checkNames(set, files), checkWorkloads(set, ours), notes)...)
	slices.SortStableFunc(report.Findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	})
	return report
}

func findingIn(service *manifest.Service, p preview.Problem) Finding {
	return Finding{File: service.File, Line: line(service, p.Field), Namespace: service.Namespace, Name: service.Name, Problem: p}
}

// plan plans against a cloud that has nothing but what the Service names, and that in the best state.
func (l *Linter) plan(d *services.State) problem.List {
	observed := &model.Observed{ElasticIPs: map[string]model.ElasticIP{}}
	for _, address := range append([]string{d.Address}, d.FurtherAddresses...) {
		observed.ElasticIPs[address] = model.ElasticIP{ID: "eip-" + address, Address: address}
	}
	if d.ReuseID != "" || len(d.Published) > 0 {
		d.LastID = cmp.Or(d.ReuseID, d.LastID)
		observed.Instance = &model.Instance{ID: d.LastID, Settings: d.Defaults.With(d.Instance)}
		for _, required := range d.Limits.Required {
			if len(d.Published) == 0 {
				observed.Instance.Settings[required.Key] = required.Value
			}
		}
		if d.Address != "" {
			observed.Instance.PublicIPs = d.Addresses()
		}
	}
	for _, set := range d.Sets {
		if set.SharedID != "" {
			observed.Groups = append(observed.Groups, model.Group{
				ID: set.SharedID, Protocol: set.Protocol, AnyPort: set.AnyPort, DualStack: set.DualStack, Settings: set.Settings,
			})
		}
	}
	return slices.Concat(d.Problems, d.Worded(plan.New(l.products[d.Kind].Traits, &d.Balancer, observed).Problems...))
}

// settingsIn picks our settings from labels or annotations.
func (l *Linter) settingsIn(keys map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(keys)), func(key string) bool {
		plain, _ := annotation.CutKind(key)
		_, known := l.table.Lookup(plain)
		return !known || !strings.Contains(key, "/")
	})
}

// misplaced finds what keeps settings from reaching the controller, which therefore cannot report it.
func (l *Linter) misplaced(service *v1.Service) problem.List {
	var problems problem.List
	for _, key := range l.settingsIn(service.Labels) {
		problems.Add(problem.Warns, problem.NoEffect, "metadata.labels."+key, "does nothing as a label; move it to metadata.annotations")
	}
	keys := lists.Missing(l.settingsIn(service.Annotations), []string{namesField})
	if len(keys) > 0 && service.Spec.Type != v1.ServiceTypeLoadBalancer {
		problems.Add(problem.Warns, problem.NoEffect, "spec.type",
			"is not LoadBalancer, so %s does nothing; set the type, or remove the annotation", keys[0])
	}
	// The parser finds a slip in this key only where there is a balancer.
	if l.policy.Select(service).Serving() == "" {
		problems.Append(l.table.SlipsInNames(service.Annotations)...)
	}
	problems.Append(services.MisspeltClass(service)...)
	return problems
}

// line finds the field of a problem: an annotation, a path, or a port such as "port 443/HTTPS" or "listener 443/HTTPS".
func line(service *manifest.Service, field string) int {
	var number int32
	if _, err := fmt.Sscanf(strings.Replace(field, "listener ", "port ", 1), "port %d", &number); err == nil {
		i := slices.IndexFunc(service.Spec.Ports, func(p v1.ServicePort) bool { return p.Port == number })
		return service.Line(fmt.Sprintf("spec.ports[%d]", i))
	}
	if field == "" {
		return service.Line("metadata.name")
	}
	if strings.HasPrefix(field, "spec.") || strings.HasPrefix(field, "metadata.") {
		return service.Line(field)
	}
	legacy := manifest.AnnotationPath + strings.Replace(field, annotation.Prefix, annotation.LegacyPrefix, 1)
	if !service.Has(manifest.AnnotationPath+field) && service.Has(legacy) {
		return service.Line(legacy)
	}
	return service.Line(manifest.AnnotationPath + field)
}
