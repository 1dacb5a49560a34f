package desired

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/suggest"
)

// NLBClass is the loadBalancerClass of an NLB.
const NLBClass = "alibabacloud.com/nlb"

// The annotations that hand a Service to another controller.
const (
	classAnnotation  = "service.beta.kubernetes.io/class"
	tunnelAnnotation = annotation.Prefix + "tunnel-type"
)

// Selection is what to do about a Service.
type Selection struct {
	// Kind is the kind of balancer that serves the Service, or "" for none.
	Kind alibaba.Kind
	// Refused is set if the Service asks for something else, but has an address of Kind.
	Refused bool
	// Release lists the kinds whose balancer must go first.
	Release []alibaba.Kind
}

// Ours reports whether there is anything to do.
func (s Selection) Ours() bool { return s.Kind != "" || len(s.Release) > 0 }

// Select decides which kind serves a Service. One that has an address keeps its kind.
func (p Policy) Select(service *v1.Service) Selection {
	service = applied.Restored(service)
	bound := applied.Kinds(service)
	_, tunnel := service.Annotations[tunnelAnnotation]
	if _, recorded := service.Annotations[annotation.Record]; tunnel && !recorded && service.Spec.LoadBalancerClass == nil {
		return Selection{}
	}
	class := service.Spec.LoadBalancerClass
	if service.DeletionTimestamp != nil || service.Spec.Type != v1.ServiceTypeLoadBalancer || class != nil && *class != NLBClass && !p.typeIsNLB(service) {
		return Selection{Release: bound}
	}
	serving := len(service.Status.LoadBalancer.Ingress) > 0
	asked, stated := p.statedKind(service)
	switch {
	case !stated && (serving || service.Labels[applied.InstanceLabel] != "") && len(bound) > 0:
		return Selection{Kind: bound[0]}
	case !stated:
		asked = p.impliedKind(service, serving)
	}
	if !serving || len(bound) == 0 {
		return Selection{Kind: asked, Release: slices.DeleteFunc(bound, func(kind alibaba.Kind) bool { return kind == asked })}
	}
	if slices.Contains(bound, asked) {
		return Selection{Kind: asked}
	}
	return Selection{Kind: bound[0], Refused: true}
}

func word(service *v1.Service, name string) string {
	return strings.ToLower(strings.Trim(service.Annotations[name], " \t\r\n,"))
}

func (p Policy) typeIsNLB(service *v1.Service) bool {
	return p.TypeAnnotation && word(service, annotation.Of(annotation.TypeKey)) == "nlb"
}

// statedKind is what the Service says of itself. The kind is empty if it is another controller's.
func (p Policy) statedKind(service *v1.Service) (kind alibaba.Kind, stated bool) {
	_, tunnel := service.Annotations[tunnelAnnotation]
	switch own := word(service, annotation.Of(annotation.KindKey)); {
	case p.typeIsNLB(service) || service.Spec.LoadBalancerClass != nil:
		return alibaba.NLB, true
	case tunnel || service.Annotations[classAnnotation] != "" || p.TypeAnnotation && word(service, annotation.Of(annotation.TypeKey)) != "":
		return "", true
	case own == "clb" || own == "nlb":
		return alibaba.Kind(strings.ToUpper(own)), true
	}
	return "", false
}

// hasNLBName reports whether the published host name is one that the cloud gives an NLB.
func hasNLBName(service *v1.Service) bool {
	name := service.Status.LoadBalancer.Ingress[0].Hostname
	return strings.HasPrefix(name, "nlb-") && strings.Contains(name, ".nlb.aliyuncs")
}

// MisspeltClass warns of a class that seems to be meant for an NLB, and so is served by nobody.
func MisspeltClass(service *v1.Service) problem.List {
	class := service.Spec.LoadBalancerClass
	if class == nil || *class == NLBClass || strings.HasSuffix(*class, "/alb") {
		return nil
	}
	if _, near := suggest.Nearest(*class, []string{NLBClass}); !near {
		return nil
	}
	return problem.List{problem.New(problem.Warns, problem.NoEffect, "spec.loadBalancerClass",
		"the controller ignores a Service of the class %q; write %s for an NLB, or no class for a CLB", *class, NLBClass)}
}

// impliedKind is the cluster's default, except for a Service that is tied to an existing balancer.
func (p Policy) impliedKind(service *v1.Service, serving bool) alibaba.Kind {
	reuse := ReuseWord(service)
	switch {
	case serving && (strings.HasPrefix(service.Labels[applied.InstanceLabel], "nlb-") || strings.HasPrefix(reuse, "nlb-") || hasNLBName(service)):
		return alibaba.NLB
	case serving || strings.HasPrefix(reuse, "lb-") || p.DefaultKind == "":
		return alibaba.CLB
	}
	return p.DefaultKind
}
