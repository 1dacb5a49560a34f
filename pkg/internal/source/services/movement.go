package services

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file chooses the balancers of a Service that asks for a move, or is in one.

// moveTarget is the kind that a Service asks to move to. It is empty if there is none, or if its class leaves no choice.
func moveTarget(service *v1.Service) alibaba.Kind {
	if service.Spec.LoadBalancerClass != nil {
		return ""
	}
	return annotation.MoveTarget(service.Annotations)
}

// kindBeforeMove is the kind of such a Service's first balancer. It is empty for any other Service.
func (p Policy) kindBeforeMove(service *v1.Service, bound []alibaba.Kind) alibaba.Kind {
	target, begun := moveTarget(service), applied.NewKind(service)
	serving := len(service.Status.LoadBalancer.Ingress) > 0
	switch {
	case begun != "" && service.Spec.LoadBalancerClass == nil:
		return begun.Other()
	case target == "":
		return ""
	case len(bound) > 0 && (serving || applied.LabelledInstance(service) != ""):
		return bound[0]
	case serving:
		return p.impliedKind(service, serving)
	}
	// A new Service has nothing to move, unless it names an instance that its clients still call.
	names := []string{annotation.InstanceWord(service.Annotations, target.Other()), reclaimed(service, target.Other())}
	if exported := applied.ExportedInstance(service); alibaba.KindOfID(exported) == target.Other() {
		names = append(names, exported)
	}
	for _, named := range names {
		if named != "" && named != annotation.Word(service.Annotations, annotation.Of(annotation.Retire)) {
			return target.Other()
		}
	}
	return target
}

// withNew adds the new balancer to the selection of the old one.
func (s Selection) withNew(service *v1.Service) Selection {
	begun, old := applied.NewKind(service), s.Serving()
	if begun != "" && (old == "" || len(s.Leaving()) > 0) {
		return slices.Insert(s, 0, Assignment{Kind: begun, Role: Leaving, Side: applied.New})
	}
	asked := old != "" && moveTarget(service) == old.Other() && !s.refuses()
	hasAddress := len(applied.Old.View(service).Status.LoadBalancer.Ingress) > 0
	move, _ := applied.ReadMove(service)
	// Until the old balancer has its address there is nothing to move. A restored Service first gets that one back.
	tooEarly := !hasAddress && !hasNewRecord(service) && move.Retired == ""
	if begun == "" && !asked || tooEarly {
		return s
	}
	s = append(s, Assignment{Kind: old.Other(), Role: Serving, Side: applied.New})
	for i := range s {
		if s[i].Kind == move.Retired {
			s[i].Role = Leaving
			s[i].Retired = true
		}
	}
	return s
}

// readForKind reads the annotations of this balancer. To go back, users revert the edit that began the move.
// Clients may still call the new balancer then, so it keeps the annotations that were only for it.
func (b *builder) readForKind(service *v1.Service) {
	annotations := service.Annotations
	if b.Side == applied.New && moveTarget(service) != b.Kind {
		record, _, _ := applied.Read(b.service)
		annotations = map[string]string{}
		maps.Copy(annotations, record.Notes.Particular)
		maps.Copy(annotations, service.Annotations)
	}
	b.reading = b.traits.Annotations.Read(annotations, b.selection.Moving())
	if b.Side == applied.New {
		b.Particular = b.traits.Annotations.Particular(annotations)
	}
}

func hasNewRecord(service *v1.Service) bool {
	_, found, _ := applied.Read(applied.New.View(service))
	return found
}

// Moving reports whether a Service has two balancers, or asks for the second.
func (s Selection) Moving() bool {
	return slices.ContainsFunc(s, func(a Assignment) bool { return a.Side == applied.New })
}

// Retired returns the balancer whose release ends a move.
func (s Selection) Retired() (Assignment, bool) {
	i := slices.IndexFunc(s, func(a Assignment) bool { return a.Retired })
	if i < 0 {
		return Assignment{}, false
	}
	return s[i], true
}

// Of returns the balancer of a kind. Its role is 0 if the Service has none.
func (s Selection) Of(kind alibaba.Kind) Assignment {
	for _, a := range slices.Backward(s) {
		if a.Kind == kind {
			return a
		}
	}
	return Assignment{Kind: kind}
}

// reclaimed is the instance of a kind that a Service asks to reclaim, if any.
func reclaimed(service *v1.Service, kind alibaba.Kind) string {
	for item := range strings.SplitSeq(annotation.Word(service.Annotations, annotation.Of(annotation.Reclaim)), ",") {
		id, _, _ := strings.Cut(strings.TrimSpace(item), "@")
		if alibaba.KindOfID(id) == kind {
			return id
		}
	}
	return ""
}
