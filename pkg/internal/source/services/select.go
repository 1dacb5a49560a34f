package services

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// The annotations that hand a Service to another controller.
const (
	classAnnotation  = "service.beta.kubernetes.io/class"
	tunnelAnnotation = annotation.Prefix + "tunnel-type"
)

// Role is what one balancer is to its Service.
type Role int

// The roles.
const (
	// Serving balancers are as the Service asks.
	Serving Role = iota + 1
	// Kept balancers go on serving although the Service asks for another kind or controller, as they have its address.
	Kept
	// Leaving balancers are no longer asked for. They are released before any other is synced.
	Leaving
)

// Assignment is one balancer of a Service.
type Assignment struct {
	Kind alibaba.Kind
	Role Role
	Side applied.Side
	// Retired is set on a balancer that leaves at the end of a move, while the other goes on serving.
	Retired bool
}

// Selection lists the balancers of a Service, those that leave first, and else the old one first. It is empty if the Service is none of ours.
type Selection []Assignment

// selection has a balancer in a role, unless its kind is empty, and those that leave.
func selection(kind alibaba.Kind, role Role, leaving ...alibaba.Kind) Selection {
	var s Selection
	for _, other := range lists.Missing(leaving, []alibaba.Kind{kind}) {
		s = append(s, Assignment{Kind: other, Role: Leaving})
	}
	if kind != "" {
		s = append(s, Assignment{Kind: kind, Role: role})
	}
	return s
}

// Serving is the kind of the balancer that has the Service's address, or is to get it. It is empty if there is none.
// In a move it is the old one, until that is retired.
func (s Selection) Serving() alibaba.Kind {
	if i := slices.IndexFunc(s, func(a Assignment) bool { return a.Role != Leaving }); i >= 0 {
		return s[i].Kind
	}
	return ""
}

// Leaving lists the kinds of the balancers in that role, apart from a retired one.
func (s Selection) Leaving() []alibaba.Kind {
	var kinds []alibaba.Kind
	for _, a := range s {
		if a.Role == Leaving && !a.Retired {
			kinds = append(kinds, a.Kind)
		}
	}
	return kinds
}

func (s Selection) refuses() bool {
	return slices.ContainsFunc(s, func(a Assignment) bool { return a.Role == Kept })
}

// Ours reports whether there is anything to do.
func (s Selection) Ours() bool { return len(s) > 0 }

// Select decides which kinds serve a Service. One that has an address keeps its kind, unless it moves.
func (p Policy) Select(service *v1.Service) Selection {
	marks := applied.MarksOf(service)
	if p.Companion && marks != applied.Own {
		return nil
	}
	service = applied.Restored(service)
	return p.selectOld(applied.Old.View(service), marks).withNew(service)
}

func (p Policy) selectOld(service *v1.Service, marks applied.Marks) Selection {
	bound := applied.Kinds(service)
	_, tunnel := service.Annotations[tunnelAnnotation]
	_, recorded := service.Annotations[annotation.Record]
	if tunnel && !recorded && marks == applied.Official && service.Spec.LoadBalancerClass == nil {
		return nil
	}
	if hasCopiedFinalizer(service) {
		return nil
	}
	class := service.Spec.LoadBalancerClass
	otherClass := class != nil && *class != NLBClass && applied.OwnClassKind(service) == "" && !p.typeIsNLB(service)
	if service.DeletionTimestamp != nil || service.Spec.Type != v1.ServiceTypeLoadBalancer || otherClass {
		return selection("", Serving, bound...)
	}
	if marks != applied.MarksFor(service) {
		return p.selectAfterClassChange(service, bound)
	}
	serving := len(service.Status.LoadBalancer.Ingress) > 0
	asked, stated := p.statedKind(service)
	switch beforeMove := p.kindBeforeMove(service, bound); {
	case beforeMove != "" && (asked != "" || !stated):
		asked = beforeMove
	case !stated && (serving || applied.LabelledInstance(service) != "") && len(bound) > 0:
		return selection(bound[0], Serving)
	case !stated:
		asked = p.impliedKind(service, serving)
	}
	if !serving || len(bound) == 0 {
		return selection(asked, Serving, bound...)
	}
	if slices.Contains(bound, asked) {
		return selection(asked, Serving)
	}
	return selection(bound[0], Kept)
}

func (p Policy) typeIsNLB(service *v1.Service) bool {
	return p.TypeAnnotation && annotation.Word(service.Annotations, annotation.Of(annotation.TypeKey)) == "nlb"
}

// statedKind is what the Service says of itself. The kind is empty if it is another controller's.
func (p Policy) statedKind(service *v1.Service) (kind alibaba.Kind, stated bool) {
	_, tunnel := service.Annotations[tunnelAnnotation]
	typed := p.TypeAnnotation && annotation.Word(service.Annotations, annotation.Of(annotation.TypeKey)) != ""
	switch own := annotation.Word(service.Annotations, annotation.Of(annotation.KindKey)); {
	case applied.OwnClassKind(service) != "":
		return applied.OwnClassKind(service), true
	case p.typeIsNLB(service) || service.Spec.LoadBalancerClass != nil:
		return alibaba.NLB, true
	case tunnel || service.Annotations[classAnnotation] != "" || typed:
		return "", true
	case own == "clb" || own == "nlb":
		return alibaba.Kind(strings.ToUpper(own)), true
	}
	return "", false
}

// impliedKind is the cluster's default, except for a Service that is tied to an existing balancer.
func (p Policy) impliedKind(service *v1.Service, serving bool) alibaba.Kind {
	reuse := applied.ReuseWord(service)
	labelled := applied.LabelledInstance(service)
	// A backup may lack the finalizer that tells the kind.
	restored := alibaba.KindOfID(applied.ExportedInstance(service))
	switch {
	case serving && (strings.HasPrefix(labelled, "nlb-") || strings.HasPrefix(reuse, "nlb-") || applied.HasNLBName(service)):
		return alibaba.NLB
	case reclaimed(service, alibaba.CLB) != "":
		return alibaba.CLB
	case !serving && reclaimed(service, alibaba.NLB) != "":
		return alibaba.NLB
	case !serving && restored != "" && !strings.HasPrefix(reuse, "lb-"):
		return restored
	case serving || strings.HasPrefix(reuse, "lb-") || p.defaultOf(annotation.KindKey, service.Namespace) != "nlb":
		return alibaba.CLB
	}
	return alibaba.NLB
}
