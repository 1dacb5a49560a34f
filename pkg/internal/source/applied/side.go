package applied

import (
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// A Service that is moving has two balancers. The old one keeps the usual marks and conditions until it is retired, so that a
// controller which knows no moves goes on serving it. The new one has the same under other names.
// A view of the Service has those of one balancer under the usual names, so that the rest of the controller need not know.

// Side says which of a Service's balancers is meant.
type Side int

const (
	// Old is also the only balancer of a Service that is not moving.
	Old Side = iota
	// New is the one that a move builds.
	New
)

// The names of what is stored for a new balancer.
const (
	NewInstanceLabel      = newPrefix + "loadbalancer-id"
	newHashLabel          = newPrefix + "hash"
	newSecurityGroupLabel = newPrefix + "security-group-id"
	newCopyCondition      = annotation.OwnPrefix + "NewApplied"

	newPrefix = annotation.OwnPrefix + "new-"
	// conditionPrefix starts the conditions that describe one balancer.
	conditionPrefix = "LoadBalancer"
)

// newLabels maps the usual labels to those of a new balancer. Only a Service without a class can move, so they are the official ones.
func newLabels() map[string]string {
	return map[string]string{InstanceLabel: NewInstanceLabel, HashLabel: newHashLabel, SecurityGroupLabel: newSecurityGroupLabel}
}

func newFinalizer(kind alibaba.Kind) string { return newPrefix + kind.Word() }

func isNewFinalizer(finalizer string) bool { return strings.HasPrefix(finalizer, newPrefix) }

func isOfficialFinalizer(finalizer string) bool {
	return finalizer == CLBFinalizer || finalizer == NLBFinalizer
}

// Condition is the type that a condition of this side's balancer has on the Service.
func (s Side) Condition(usual string) string {
	switch {
	case s == Old:
		return usual
	case usual == CopyCondition:
		return newCopyCondition
	}
	return "New" + usual
}

// HashLabel is the label whose deletion asks for a repair of this side's balancer.
func (s Side) HashLabel(service *v1.Service) string {
	if s == New {
		return newHashLabel
	}
	return MarksOf(service).HashLabel()
}

// usualType is the type that a condition of the new balancer has in its view.
func usualType(condition metav1.Condition) (usual string, ofNew bool) {
	if condition.Type == newCopyCondition {
		return CopyCondition, true
	}
	usual, renamed := strings.CutPrefix(condition.Type, "New")
	return usual, renamed && strings.HasPrefix(usual, conditionPrefix)
}

func isOfNew(condition metav1.Condition) bool {
	_, ofNew := usualType(condition)
	return ofNew
}

// NewKind is the kind of the balancer that a move has begun to build. It is empty if there is none.
func NewKind(service *v1.Service) alibaba.Kind {
	if kept := meta.FindStatusCondition(service.Status.Conditions, newCopyCondition); kept != nil {
		return alibaba.Kind(kept.Reason)
	}
	for _, finalizer := range service.Finalizers {
		if finalizer == newPrefix+"clb" {
			return alibaba.CLB
		}
		if finalizer == newPrefix+"nlb" {
			return alibaba.NLB
		}
	}
	return alibaba.KindOfID(service.Labels[NewInstanceLabel])
}

// SideOf is the side of a Service's balancer of one kind, once that is being built.
func SideOf(service *v1.Service, kind alibaba.Kind) Side {
	if NewKind(service) == kind {
		return New
	}
	return Old
}

// View returns a Service as it would be with this side's balancer alone. Like the Service, it must be copied before it is changed.
func (s Side) View(service *v1.Service) *v1.Service {
	move, moving := ReadMove(service)
	if s == Old && !moving {
		return service
	}
	view := *service
	view.Annotations = maps.Clone(service.Annotations)
	delete(view.Annotations, annotation.NewRecord)
	if s == Old {
		if move.Switched && len(service.Status.LoadBalancer.Ingress) > 0 {
			view.Status.LoadBalancer = move.Old
		}
		return &view
	}

	view.Status = v1.ServiceStatus{LoadBalancer: move.New}
	for _, condition := range service.Status.Conditions {
		if usual, ofNew := usualType(condition); ofNew {
			condition.Type = usual
			view.Status.Conditions = append(view.Status.Conditions, condition)
		}
	}
	view.Annotations = carried(view.Annotations, annotation.Record, service.Annotations[annotation.NewRecord])
	view.Labels = maps.Clone(service.Labels)
	for usual, own := range newLabels() {
		view.Labels = carried(view.Labels, usual, service.Labels[own])
		delete(view.Labels, own)
	}
	view.Finalizers = nil
	if slices.ContainsFunc(service.Finalizers, isNewFinalizer) {
		view.Finalizers = []string{Finalizer(NewKind(service))}
	}
	return &view
}

// carried sets a key, or deletes it if the value is empty.
func carried(values map[string]string, key, value string) map[string]string {
	if value == "" {
		delete(values, key)
		return values
	}
	if values == nil {
		values = map[string]string{}
	}
	values[key] = value
	return values
}

// Merge returns a copy of a Service with what has been stored in this side's view of it.
func (s Side) Merge(service, view *v1.Service) *v1.Service {
	move, moving := ReadMove(service)
	if s == Old && !moving {
		return view
	}
	if !moving {
		move = Move{Unpublished: NewKind(service) == ""}
	}
	var merged *v1.Service
	if s == Old {
		merged = view.DeepCopy()
		merged.Annotations = carried(merged.Annotations, annotation.NewRecord, service.Annotations[annotation.NewRecord])
		if len(view.Status.LoadBalancer.Ingress) > 0 {
			move.Old = view.Status.LoadBalancer
		}
	} else {
		merged = service.DeepCopy()
		storeNewMarks(merged, view)
		storeNewConditions(merged, view)
		move.New = view.Status.LoadBalancer
	}
	merged.Status.LoadBalancer = service.Status.LoadBalancer
	if !move.Switched && s == Old {
		merged.Status.LoadBalancer = view.Status.LoadBalancer
	}
	StoreMove(merged, move)
	return merged
}

func storeNewMarks(service, view *v1.Service) {
	service.Annotations = carried(service.Annotations, annotation.NewRecord, view.Annotations[annotation.Record])
	for usual, own := range newLabels() {
		service.Labels = carried(service.Labels, own, view.Labels[usual])
	}
	for _, kind := range Official.Kinds(view) {
		if !slices.Contains(service.Finalizers, newFinalizer(kind)) {
			service.Finalizers = append(slices.DeleteFunc(service.Finalizers, isNewFinalizer), newFinalizer(kind))
		}
	}
}

// storeNewConditions keeps their order, so that a sync which changes nothing writes nothing.
func storeNewConditions(service, view *v1.Service) {
	conditions := &service.Status.Conditions
	*conditions = slices.DeleteFunc(*conditions, func(condition metav1.Condition) bool {
		usual, ofNew := usualType(condition)
		return ofNew && meta.FindStatusCondition(view.Status.Conditions, usual) == nil
	})
	for _, condition := range view.Status.Conditions {
		condition.Type = New.Condition(condition.Type)
		if stored := meta.FindStatusCondition(*conditions, condition.Type); stored != nil {
			*stored = condition
		} else {
			*conditions = append(*conditions, condition)
		}
	}
}
