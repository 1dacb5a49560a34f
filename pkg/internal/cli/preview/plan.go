// Package preview shows what the controller would do, for "ccmctl plan" and the controller's dry run. It writes nothing.
package preview

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// Plan is what would happen to some Services. The JSON form of these types is a promise to users.
type Plan struct {
	Services []Service `json:"services"`
	// PrivateZone is nil unless the controller runs pvtz.
	PrivateZone *Zone `json:"privateZone,omitempty"`
}

// Service is what would happen to one balancer of a Service, or to that of a Gateway, whose name is gateway/<name>.
type Service struct {
	Namespace string       `json:"namespace"`
	Name      string       `json:"name"`
	Kind      alibaba.Kind `json:"kind,omitempty"`
	// Role is empty unless the Service is moving.
	Role Role `json:"role,omitempty"`
	// LoadBalancerID is empty while there is no instance.
	LoadBalancerID string `json:"loadBalancerID,omitempty"`
	Action         Action `json:"action"`
	Steps          []Step `json:"steps"`
	// Drift lists what was changed from outside, whether or not a step repairs it.
	Drift    []Change  `json:"drift"`
	Problems []Problem `json:"problems"`
	// Policy lists the annotations and tags that the Service has from the operator's policies.
	Policy []PolicyValue `json:"policy,omitempty"`
	// Error is why the action is unknown.
	Error string `json:"error,omitempty"`
}

// PolicyValue is an annotation or a tag that comes from a policy.
type PolicyValue struct {
	Field    string `json:"field"`
	Value    string `json:"value"`
	Origin   string `json:"origin"`
	Enforced bool   `json:"enforced"`
}

// Action sums up the steps of a Service.
type Action string

// The actions. Release ends the use of a balancer that stays, as it is reused or preserved.
const (
	None    Action = "none"
	Create  Action = "create"
	Update  Action = "update"
	Delete  Action = "delete"
	Release Action = "release"
	Unknown Action = "unknown"
)

// publish is the one step that is no cloud call.
const publish op.Verb = "publish address"

// Step is one write.
type Step struct {
	Operation  op.Verb  `json:"operation"`
	Resource   string   `json:"resource"`
	Disruptive bool     `json:"disruptive"`
	Changes    []Change `json:"changes"`
}

// Change is a field that differs. An empty value stands for none.
type Change struct {
	Resource string `json:"resource,omitempty"`
	Field    string `json:"field"`
	Found    string `json:"found"`
	Wanted   string `json:"wanted"`
}

// Severity says whether a problem keeps something from being served.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// Problem is something that the owner of a Service should know.
type Problem struct {
	Severity Severity       `json:"severity"`
	Reason   problem.Reason `json:"reason"`
	Field    string         `json:"field,omitempty"`
	Message  string         `json:"message"`
}

// ProblemOf gives one of the controller's problems its public form.
func ProblemOf(p problem.Problem) Problem {
	severity := Warning
	switch p.Effect {
	case problem.Blocks, problem.Waits, problem.Fails:
		severity = Error
	case problem.Holds:
		severity = Info
	}
	return Problem{Severity: severity, Reason: p.Reason, Field: p.Field, Message: p.Message}
}

// Failing reports whether the Service has a problem that is an error.
func (s Service) Failing() bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Severity == Error })
}

// Violating reports whether the Service differs from a policy, which leaves it as it is.
func (s Service) Violating() bool {
	return slices.ContainsFunc(s.Problems, func(p Problem) bool { return p.Reason == problem.PolicyViolated })
}

// Disruptive reports whether a step interrupts traffic.
func (s Service) Disruptive() bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Disruptive })
}

// Count counts the Services that pass a test.
func (p Plan) Count(test func(Service) bool) int { return len(lists.Only(p.Services, test)) }

// Unknown counts the Services that could not be planned.
func (p Plan) Unknown() int { return p.Count(func(s Service) bool { return s.Action == Unknown }) }

// concurrency is enough Services at once for their reads to share calls.
const concurrency = 20

// Each calls visit for several Services at once, and returns what it gives in the order of their names.
func Each[T any](services []manifest.Stored, visit func(manifest.Stored) []T) []T {
	services = slices.SortedStableFunc(slices.Values(services), func(a, b manifest.Stored) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	results := make([][]T, len(services))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, service := range services {
		group.Go(func() error {
			results[i] = visit(service)
			return nil
		})
	}
	_ = group.Wait() // None fails.
	return append([]T{}, slices.Concat(results...)...)
}

// Build plans Services, and calls done after each. One that cannot be read fails alone.
func Build(ctx context.Context, reconciler *reconcile.Reconciler, services []manifest.Stored, done func()) Plan {
	return Plan{Services: Each(services, func(service manifest.Stored) []Service {
		defer done()
		advanced := reconciler.Advanced(service.Service)
		reports, err := reconciler.Preview(ctx, advanced)
		if err != nil {
			base := unplanned(service)
			base.Kind = KindOf(reconciler, service.Service)
			base.Action = Unknown
			base.Error = err.Error()
			return []Service{base}
		}
		plans := make([]Service, len(reports))
		for i, report := range reports {
			plans[i] = Describe(service, report)
			plans[i].Role = RoleOf(reports, report)
			if status := statusAfter(report, service.Service, advanced); status != nil {
				plans[i].addPublication(service.Service, *status)
			}
		}
		return plans
	})}
}

// KindOf is the kind of balancer that a Service asks for or gives up. It is empty if the Service is none of ours.
func KindOf(reconciler *reconcile.Reconciler, service *v1.Service) alibaba.Kind {
	selection := reconciler.Select(service)
	return cmp.Or(append([]alibaba.Kind{selection.Serving()}, selection.Leaving()...)...)
}

func unplanned(service manifest.Stored) Service {
	return Service{Namespace: service.Namespace, Name: service.Name, Steps: []Step{}, Drift: []Change{}, Problems: []Problem{}}
}

// Describe gives the preview of one balancer its public form.
func Describe(service manifest.Stored, report *reconcile.Balancer) Service {
	s, result := unplanned(service), report.Result
	problems := slices.Clone(report.Problems)
	s.Kind = report.Kind
	if result.Observed.Instance != nil {
		s.LoadBalancerID = result.Observed.Instance.ID
	}
	for _, step := range result.Plan.Steps {
		if failure, fails := step.Op.(*op.Fail); fails {
			problems.Add(problem.Fails, problem.CloudError, step.Resource, "%v", failure.Err)
		}
	}
	switch report.Phase {
	case services.Paused:
		problems.Add(problem.Warns, problem.Paused, "", "the Service is paused, so nothing is changed")
	case services.Stuck:
		problems.Append(*report.Desired.Undeletable)
	}
	if report.Role != services.Leaving {
		problems = append(Beyond(problems, service.Remarks), service.Remarks...)
	}
	for _, p := range problems {
		p.Message = service.Mask(p.Message)
		s.Problems = append(s.Problems, ProblemOf(p).WordedFor(service.Service))
	}

	if report.Role != services.Leaving {
		for _, given := range report.Desired.Origins() {
			s.Policy = append(s.Policy, PolicyValue{Field: given.Field, Value: given.Text, Origin: given.Origin, Enforced: given.Enforced})
		}
	}
	s.Drift = changes(service, result.Drift)
	// What needs a step that is known to fail is skipped.
	for _, step := range result.Plan.Without(func(step *plan.Step) bool { return step.Is(op.VerbFail) }).Writes() {
		s.Steps = append(s.Steps, Step{Operation: step.Verb(), Resource: service.Mask(step.Resource),
			Disruptive: step.Disruptive, Changes: changes(service, step.Changes)})
	}
	s.Action = actionOf(s.Steps, report.Role == services.Leaving)
	return s
}

// addPublication adds the step that changes the address in the Service's status, if that differs.
func (s *Service) addPublication(service *v1.Service, to v1.LoadBalancerStatus) {
	if found, wanted := addresses(service.Status.LoadBalancer), addresses(to); found != wanted {
		change := Change{Field: "status.loadBalancer", Found: found, Wanted: wanted}
		if standin.Is(service) {
			change.Field = "status.addresses"
		}
		s.Steps = append(s.Steps, Step{Operation: publish, Changes: []Change{change}})
		s.Action = actionOf(s.Steps, false)
	}
}

func actionOf(steps []Step, deleted bool) Action {
	does := func(op op.Verb) bool {
		return slices.ContainsFunc(steps, func(s Step) bool { return s.Operation == op })
	}
	switch {
	case len(steps) == 0:
		return None
	case does(op.VerbCreateInstance):
		return Create
	case deleted && does(op.VerbDeleteInstance):
		return Delete
	case deleted:
		return Release
	}
	return Update
}

func changes(service manifest.Stored, planned []model.Change) []Change {
	list := make([]Change, len(planned))
	for i, c := range planned {
		list[i] = Change{Resource: service.Mask(c.Resource), Field: c.Field, Found: c.Found, Wanted: service.Mask(c.Wanted)}
	}
	return list
}

func addresses(status v1.LoadBalancerStatus) string {
	texts := make([]string, len(status.Ingress))
	for i, ingress := range status.Ingress {
		texts[i] = cmp.Or(ingress.IP, ingress.Hostname)
		if ingress.IPMode != nil && *ingress.IPMode != v1.LoadBalancerIPModeVIP {
			texts[i] += " (ipMode " + string(*ingress.IPMode) + ")"
		}
	}
	return strings.Join(lists.Union(texts), ", ")
}
