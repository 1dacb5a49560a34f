package lint

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// This file checks a Service that has two balancers, or asks for the second.

// manifest is Service for one that may lack its status. Then nothing tells whether its move is to come or has ended,
// so it is checked as during the move. The old balancer counts only while the manifest shows that there is one.
func (l *Linter) manifest(service *v1.Service) problem.List {
	target := annotation.MoveTarget(service.Annotations)
	exported := len(service.Status.LoadBalancer.Ingress) > 0 || len(applied.Kinds(service)) > 0
	if target == "" || exported || service.Spec.LoadBalancerClass != nil || l.policy.Select(service).Serving() == "" {
		return l.Service(service)
	}
	moving := service.DeepCopy()
	moving.Finalizers = append(moving.Finalizers, applied.Finalizer(target.Other()))
	moving.Status.LoadBalancer.Ingress = []v1.LoadBalancerIngress{{Hostname: "unknown"}}
	selection := l.policy.Select(moving)
	if !l.describesOld(service, target) {
		selection[0].Role = services.Leaving
	}
	return l.check(moving, selection)
}

// describesOld reports whether a manifest has annotations that only the old balancer of a move needs, and does not retire that.
func (l *Linter) describesOld(service *v1.Service, target alibaba.Kind) bool {
	annotations := service.Annotations
	if alibaba.KindOfID(annotation.Word(annotations, annotation.Of(annotation.Retire))) == target.Other() {
		return false
	}
	if annotation.Word(annotations, annotation.Of(annotation.KindKey)) == target.Other().Word() {
		return true
	}
	reading := l.products[target].Annotations.Read(annotations, true)
	for name := range annotations {
		if _, kind := annotation.CutKind(name); kind != target && !reads(reading, name) {
			return true
		}
	}
	return false
}

// reads reports whether an annotation for both kinds counts for the kind of a reading.
func reads(reading annotation.Reading, name string) bool {
	_, read := reading.Annotations[name]
	return read && reading.Typed[name] == ""
}

// move lists the mistakes for the balancers that are not leaving, and what is certain to keep the move from starting.
func (l *Linter) move(service *v1.Service, oldSide, newSide services.Assignment) problem.List {
	old := l.policy.BuildAlone(l.products[oldSide.Kind], service)
	next := l.policy.BuildAlone(l.products[newSide.Kind], service)
	obstacles := services.Foresee(old, next, l.products[next.Kind])
	ofOld, ofNew := l.plan(old), l.plan(next)

	var problems problem.List
	if oldSide.Role != services.Leaving {
		problems.Append(l.forKind(service, old.Kind, ofOld, ofNew)...)
	}
	if newSide.Role == services.Leaving {
		return problems
	}
	if oldSide.Role != services.Leaving && services.AwaitsSwitch(service, next) {
		problems.Append(obstacles...)
	}
	problems.Append(l.forKind(service, next.Kind, ofNew, ofOld)...)
	return problems
}

// forKind names the kind in the problems that the other balancer does not have.
// That an annotation does nothing is no problem if it does something there.
func (l *Linter) forKind(service *v1.Service, kind alibaba.Kind, own, others problem.List) problem.List {
	isIdle := func(p problem.Problem) bool { return p.Effect == problem.Warns && p.Reason == problem.NoEffect }
	othersReading := l.products[kind.Other()].Annotations.Read(service.Annotations, true)
	own = lists.Without(own, func(p problem.Problem) bool {
		failsThere := slices.ContainsFunc(others, func(other problem.Problem) bool { return other.Field == p.Field })
		return isIdle(p) && reads(othersReading, p.Field) && !failsThere
	})
	for i, p := range own {
		if !slices.Contains(others, p) && !strings.Contains(p.Message, string(kind)) {
			own[i].Message += " (for the " + string(kind) + ")"
		}
	}
	return own
}
