package applied

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file undoes what a replace does to the marks: it drops them, or brings those of a saved manifest.

// Restored returns a Service with the records, labels and finalizers that its status stands for.
// If there is nothing to put right, it returns the Service itself.
func Restored(service *v1.Service) *v1.Service {
	if _, moving := ReadMove(service); !moving {
		return settleNewMarks(service, restoredMarks(service))
	}
	service = withSwitchOfAnother(service)
	for _, side := range []Side{Old, New} {
		view := side.View(service)
		// A new balancer has had a copy from the start, so there is nothing to gather from its other conditions.
		if side == New && !HasCopy(view) {
			continue
		}
		if restored := restoredMarks(view); restored != view {
			service = side.Merge(service, restored)
		}
	}
	// After a rollback, another controller may have made the new balancer the only one: it has the same tags.
	if slices.Equal(Kinds(service), []alibaba.Kind{NewKind(service)}) {
		return WithoutNew(service)
	}
	return service
}

// withSwitchOfAnother notes that the official controller has published the new balancer during a rollback.
// It takes a Service without a class for a CLB's, and drops the marks of an NLB that it leaves running. Those can then come back.
func withSwitchOfAnother(service *v1.Service) *v1.Service {
	move, _ := ReadMove(service)
	status := service.Status.LoadBalancer
	if move.Switched || NewKind(service) == "" || len(status.Ingress) == 0 || len(move.Old.Ingress) == 0 {
		return service
	}
	// A saved manifest can bring such a label too, but it leaves the status alone.
	now, old := status.Ingress[0], move.Old.Ingress[0]
	if alibaba.KindOfID(service.Labels[InstanceLabel]) != NewKind(service) || now.IP == old.IP && now.Hostname == old.Hostname {
		return service
	}
	service = service.DeepCopy()
	move.New = status
	move.Switched = true
	move.Unpublished = false
	StoreMove(service, move)
	return service
}

// settleNewMarks serves a Service that has the marks of a new balancer, but no move in its status.
func settleNewMarks(stored, service *v1.Service) *v1.Service {
	if NewKind(service) == "" && service.Annotations[annotation.NewRecord] == "" {
		return service
	}
	// A move is stored whenever a copy is. So beside a copy, these marks are from a move that has ended.
	if HasCopy(stored) || NewKind(service) == "" || service.Spec.LoadBalancerClass != nil {
		return WithoutNew(service)
	}
	service = service.DeepCopy()
	StoreMove(service, Move{Old: service.Status.LoadBalancer})
	return service
}

// restoredMarks is Restored for one balancer.
func restoredMarks(service *v1.Service) *v1.Service {
	marks := MarksOf(service)
	service = marks.withoutFormerKind(service)
	hasFinalizer := len(marks.Kinds(service)) > 0
	// The record of an export names another UID. This is only a glance, as nearly every read of a Service asks.
	text := service.Annotations[annotation.Record]
	hasRecord := text != "" && (!strings.Contains(text, `"uid":`) || strings.Contains(text, string(service.UID)))
	if hasFinalizer && service.Labels[marks.InstanceLabel()] != "" && hasRecord {
		return service
	}
	kept, copied := readCopy(service)
	if !copied {
		return restoredFromReady(service)
	}
	restored := service.DeepCopy()
	record, found, err := Read(service)
	if !found && err == nil {
		record = kept.Record
		metav1.SetMetaDataAnnotation(&restored.ObjectMeta, annotation.Record, record.String())
	}
	if !hasFinalizer {
		restored.Finalizers = append(restored.Finalizers, marks.Finalizer(kept.kind))
	}
	// The hash label alone is deleted to ask for a repair. It comes back only if the other label went too.
	if service.Labels[marks.InstanceLabel()] == "" && record.Instance != "" {
		metav1.SetMetaDataLabel(&restored.ObjectMeta, marks.InstanceLabel(), record.Instance)
		if service.Labels[marks.HashLabel()] == "" && kept.HashLabel != "" {
			restored.Labels[marks.HashLabel()] = kept.HashLabel
		}
	}
	return restored
}

// withoutFormerKind drops the marks of a manifest that was saved while the Service had the other kind of balancer.
// The copy can be the stale one too, after a rollback. But then the Service has an address of the other kind.
func (m Marks) withoutFormerKind(service *v1.Service) *v1.Service {
	kept := meta.FindStatusCondition(service.Status.Conditions, CopyCondition)
	if kept == nil {
		return service
	}
	kind := alibaba.Kind(kept.Reason)
	labelled := alibaba.KindOfID(service.Labels[m.InstanceLabel()])
	if labelled != kind.Other() && !slices.Contains(service.Finalizers, m.Finalizer(kind.Other())) || !HasCopy(service) {
		return service
	}
	hasAddress := len(service.Status.LoadBalancer.Ingress) > 0
	cleared := service.DeepCopy()
	switch {
	case hasAddress && HasNLBName(service) == (kind == alibaba.NLB):
		cleared.Finalizers = slices.DeleteFunc(cleared.Finalizers, func(f string) bool { return f == m.Finalizer(kind.Other()) })
		m.forget(cleared)
	case !hasAddress && service.Spec.Type != v1.ServiceTypeLoadBalancer && !slices.Contains(m.Kinds(service), kind):
		// Nothing tells which is stale, so both kinds are released.
		cleared.Finalizers = append(cleared.Finalizers, m.Finalizer(kind))
	default:
		return service
	}
	return cleared
}
