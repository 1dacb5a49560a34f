package service

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file keeps an edit of a Service's private names from counting as one of its balancer.

const namesKey = string(annotation.PrivateDNSNames)

// withNamesOf returns a copy of a Service with the private names of another version. The copy that kubectl keeps changes with them.
func withNamesOf(service, other *v1.Service) *v1.Service {
	service = service.DeepCopy()
	for _, key := range []string{namesKey, v1.LastAppliedConfigAnnotation} {
		if value, set := other.Annotations[key]; set {
			metav1.SetMetaDataAnnotation(&service.ObjectMeta, key, value)
		} else {
			delete(service.Annotations, key)
		}
	}
	return service
}

// onlyRenamed reports whether the private names are all that an edit changes. A move has two hash labels, so it takes the usual way.
func onlyRenamed(old, current *v1.Service) bool {
	return old.Annotations[namesKey] != current.Annotations[namesKey] && applied.NewKind(current) == "" &&
		!lostAnyMarks(old, current) && !applied.Edited(old, withNamesOf(current, old))
}

// carryHashLabel renews a hash label that is out of date only by the private names, as the official recipe covers all annotations.
func (r *run) carryHashLabel(ctx context.Context) {
	var former []*v1.Service
	r.remember(func(t *tracked) { former, t.renamedFrom = t.renamedFrom, nil })
	labelled := func(old *v1.Service) bool { return applied.HashMatches(withNamesOf(r.Service, old)) }
	if applied.NewKind(r.Service) == "" && slices.ContainsFunc(former, labelled) {
		r.relabel(ctx)
	}
}

func (r *run) relabel(ctx context.Context) {
	label, stale, hash := applied.MarksOf(r.Service).HashLabel(), applied.LabelledHash(r.Service), applied.Hash(r.Service)
	r.Service = r.Service.DeepCopy()
	metav1.SetMetaDataLabel(&r.Service.ObjectMeta, label, hash)
	// After a failure, the next audit renews it.
	_ = r.write(func() error {
		if applied.LabelledHash(r.Latest) != stale {
			return nil
		}
		marked := r.Marked()
		metav1.SetMetaDataLabel(&marked.ObjectMeta, label, hash)
		return r.Save(ctx, applied.Old, marked)
	})
}
