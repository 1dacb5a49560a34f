package admission

import (
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file has what is special about a Service that moves to the other kind of balancer.

// mistakes adds to the linter's what only this controller's flags tell.
func (v *Validator) mistakes(policy services.Policy, service *v1.Service) problem.List {
	problems := v.options.Lint(policy.Namespaces, service)
	for _, balancer := range policy.Select(service) {
		if _, served := v.options.Kinds[balancer.Kind]; !served && balancer.Side == applied.New && balancer.Role != services.Leaving {
			problems.Append(services.TurnedOff(balancer.Kind))
		}
	}
	return problems
}

// endsMove reports whether the edit goes back or retires a balancer. Nothing may stand in the way of that.
func (e edit) endsMove(policy services.Policy) bool {
	if !policy.Select(e.old).Moving() {
		return false
	}
	publish := annotation.Of(annotation.Publish)
	publishesOld := e.sets(publish) && annotation.Word(e.service.Annotations, publish) == applied.InstanceOf(e.old)
	asked := annotation.MoveTarget(e.old.Annotations)
	goesBack := asked != "" && annotation.MoveTarget(e.service.Annotations) != asked && !annotation.GarblesMove(e.service.Annotations)
	return goesBack || publishesOld || e.sets(annotation.Of(annotation.Retire))
}
