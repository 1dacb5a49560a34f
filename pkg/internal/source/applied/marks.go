package applied

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// Our own values of spec.loadBalancerClass.
const (
	OwnCLBClass = annotation.OwnPrefix + "clb"
	OwnNLBClass = annotation.OwnPrefix + "nlb"
)

// OwnClassKind is the kind that a Service asks for by one of our own classes. It is empty for any other Service.
func OwnClassKind(service *v1.Service) alibaba.Kind {
	switch class := service.Spec.LoadBalancerClass; {
	case class == nil:
		return ""
	case *class == OwnCLBClass:
		return alibaba.CLB
	case *class == OwnNLBClass:
		return alibaba.NLB
	}
	return ""
}

// Marks is one set of names for the labels and finalizers of a Service.
type Marks int

const (
	// Official marks are shared with the official controller, so that either can take over from the other.
	Official Marks = iota
	// Own marks are for our own classes. The official controller acts on its marks whatever the class, and knows nothing of these.
	Own
)

func (m Marks) choose(official, own string) string {
	if m == Own {
		return own
	}
	return official
}

// HashLabel is the label that says which version of the Service is applied.
func (m Marks) HashLabel() string { return m.choose(HashLabel, annotation.OwnPrefix+"hash") }

// InstanceLabel is the label that names the instance.
func (m Marks) InstanceLabel() string {
	return m.choose(InstanceLabel, annotation.OwnPrefix+"loadbalancer-id")
}

// SecurityGroupLabel is the label that names an NLB's firewall.
func (m Marks) SecurityGroupLabel() string {
	return m.choose(SecurityGroupLabel, annotation.OwnPrefix+"security-group-id")
}

// Finalizer is the finalizer of a kind.
func (m Marks) Finalizer(kind alibaba.Kind) string {
	if kind == alibaba.NLB {
		return m.choose(NLBFinalizer, annotation.OwnPrefix+"nlb")
	}
	return m.choose(CLBFinalizer, annotation.OwnPrefix+"clb")
}

// Kinds lists the kinds whose finalizer of this set a Service has.
func (m Marks) Kinds(service *v1.Service) []alibaba.Kind {
	return slices.DeleteFunc([]alibaba.Kind{alibaba.CLB, alibaba.NLB}, func(kind alibaba.Kind) bool {
		return !slices.Contains(service.Finalizers, m.Finalizer(kind))
	})
}

// Released returns a copy of a Service without these labels, the record, what a move has stored, and the finalizers of some kinds.
func (m Marks) Released(service *v1.Service, kinds ...alibaba.Kind) *v1.Service {
	released := service.DeepCopy()
	for _, kind := range kinds {
		released.Finalizers = slices.DeleteFunc(released.Finalizers, func(f string) bool {
			return f == m.Finalizer(kind) || f == newFinalizer(kind)
		})
	}
	m.forget(released)
	// An export that is restored under one of our own classes sheds the official marks, but not the name of its instance.
	if _, served, _ := Read(service); m == Official && !served && service.DeletionTimestamp == nil {
		if id := ExportedInstance(service); id != "" && alibaba.KindOfID(id) == OwnClassKind(service) {
			metav1.SetMetaDataLabel(&released.ObjectMeta, Own.InstanceLabel(), id)
		}
	}
	forgetMove(released)
	meta.RemoveStatusCondition(&released.Status.Conditions, CopyCondition)
	meta.RemoveStatusCondition(&released.Status.Conditions, ReadyCondition)
	return released
}

// forget removes these labels and the record.
func (m Marks) forget(service *v1.Service) {
	for _, label := range []string{m.HashLabel(), m.InstanceLabel(), m.SecurityGroupLabel()} {
		delete(service.Labels, label)
	}
	delete(service.Annotations, annotation.Record)
}

// MarksOf is the set under which a Service has its balancer, or is to get one.
//
// The class comes last, because the API server drops it with the type, and the Service may then get another.
// The copy in the status comes first, because a replace can bring the finalizers of any manifest.
func MarksOf(service *v1.Service) Marks {
	marks, copied := marksOfCopy(service)
	switch {
	case copied:
		return marks
	case len(Own.Kinds(service)) > 0:
		return Own
	case len(Official.Kinds(service)) > 0:
		return Official
	}
	return MarksFor(service)
}

// MarksFor is the set that goes with a Service's class.
func MarksFor(service *v1.Service) Marks {
	if OwnClassKind(service) != "" {
		return Own
	}
	return Official
}

// Kinds lists the kinds whose finalizer a Service has, among its marks.
func Kinds(service *v1.Service) []alibaba.Kind { return MarksOf(service).Kinds(service) }

// LabelledHash is the value of a Service's hash label.
func LabelledHash(service *v1.Service) string { return service.Labels[MarksOf(service).HashLabel()] }

// LabelledInstance is the value of a Service's instance label.
func LabelledInstance(service *v1.Service) string {
	return service.Labels[MarksOf(service).InstanceLabel()]
}

// Released returns a copy of a Service without what the controller stored on it for a balancer that is gone.
func Released(service *v1.Service, kinds ...alibaba.Kind) *v1.Service {
	return MarksOf(service).Released(service, kinds...)
}
