package admission

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// verdict sorts the mistakes of a Service.
type verdict struct{ refusals, warnings problem.List }

// asksTheSame reports whether an update leaves alone all that a user can ask with. The controller's own writes do.
func asksTheSame(old, service *v1.Service) bool {
	return !applied.AnnotationsEdited(old, service) && equality.Semantic.DeepEqual(old.Spec, service.Spec)
}

// judge compares a Service with the stored one, which is empty at a creation.
func (v *Validator) judge(policy services.Policy, old, service *v1.Service) verdict {
	selection := policy.Select(service)
	product, served := v.options.Kinds[selection.Serving()]
	if !served {
		return verdict{warnings: append(services.MisspeltClass(service), v.mistakesInNames(service)...)}
	}
	e := edit{old: old, service: service, live: policy.BuildAlone(product, service)}
	e.liveBlockers = e.live.Problems.With(problem.Blocks)
	usesSecret := e.live.UsesSecret
	if other, served := v.options.Kinds[product.Kind.Other()]; served && selection.Moving() {
		next := policy.BuildAlone(other, service)
		e.liveBlockers.Append(next.Problems.With(problem.Blocks)...)
		usesSecret = usesSecret || next.UsesSecret
	}
	if old.Spec.Type == v1.ServiceTypeLoadBalancer {
		e.oldBlockers = v.mistakes(policy, old).With(problem.Blocks)
	}
	var found verdict
	endsMove := e.endsMove(policy)
	for _, p := range v.mistakes(policy, service) {
		if p.Effect == problem.Blocks && !endsMove && e.brings(p) && !e.overlooks(p) {
			found.refusals.Append(p)
		} else {
			found.warnings.Append(p)
		}
	}
	if usesSecret && !v.options.TLSSecrets {
		found.warnings.Add(problem.Fails, problem.InvalidCertificate, annotation.Of(annotation.TLSSecret), "%v", kubeview.ErrNoSecrets)
	}
	if len(found.refusals) == 0 && len(e.live.Published) > 0 {
		found.warnings.Append(v.newlyForbidden(policy, e)...)
	}
	return found
}

// mistakesInNames is all that is checked of a Service without a balancer of ours.
func (v *Validator) mistakesInNames(service *v1.Service) problem.List {
	key := string(annotation.PrivateDNSNames)
	if v.options.Policy.NoPrivateZone || service.Annotations[key] == "" {
		return nil
	}
	bare := &v1.Service{}
	bare.Namespace = service.Namespace
	bare.Annotations = map[string]string{key: service.Annotations[key]}
	return v.options.Lint(nil, bare)
}

// newlyForbidden lists the edited annotations that a policy would refuse a new Service.
// The linter misses them on one that serves, as it takes the instance to be as the Service asks.
func (v *Validator) newlyForbidden(policy services.Policy, e edit) problem.List {
	fresh := &v1.Service{Spec: e.service.Spec}
	fresh.Namespace = e.service.Namespace
	fresh.Name = e.service.Name
	fresh.Annotations = e.service.Annotations
	return slices.DeleteFunc(v.options.Lint(policy.Namespaces, fresh), func(p problem.Problem) bool {
		return p.Reason != problem.Forbidden || !e.sets(p.Field)
	})
}

// edit is a change from one Service to another.
type edit struct {
	old, service *v1.Service
	oldBlockers  problem.List
	// live is the Service as the controller will read it, with its record and what adoption holds back.
	live *services.State
	// liveBlockers are its mistakes, and those for the other balancer of a move.
	liveBlockers problem.List
}

// brings reports whether a blocking mistake comes with this edit.
func (e edit) brings(p problem.Problem) bool {
	// The obstacles to a move show only one after the other, and name no annotation that the edit sets.
	if p.Reason == problem.MoveRefused {
		return len(e.oldBlockers) == 0
	}
	if _, annotated := e.service.Annotations[p.Field]; !annotated {
		return !slices.ContainsFunc(e.oldBlockers, alike(p))
	}
	// One mistake can hide another, and they must be correctable one at a time.
	return e.sets(p.Field) || len(e.oldBlockers) == 0
}

// sets reports whether the edit adds an annotation, or changes its value.
func (e edit) sets(key string) bool {
	value, has := e.service.Annotations[key]
	oldValue, had := e.old.Annotations[key]
	return has && (!had || value != oldValue)
}

// overlooks reports whether the controller would serve the Service all the same. The linter knows nothing of adoption.
func (e edit) overlooks(p problem.Problem) bool {
	adopted := e.live.TakingOver || len(e.live.Held) > 0
	return adopted && !slices.ContainsFunc(e.liveBlockers, alike(p))
}

// alike leaves out the message, which may name ports or values that an unrelated edit changes.
func alike(p problem.Problem) func(problem.Problem) bool {
	return func(other problem.Problem) bool { return other.Reason == p.Reason && other.Field == p.Field }
}
