package services

import (
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

// This file counts a namespace's balancers for maxBalancers.

// Counts reports whether a Service takes up a place: it has an instance of its own, or is new and asks for one.
// One that was refused, for whatever reason, keeps nobody waiting.
func (p Policy) Counts(service *v1.Service) bool {
	if holdsInstance(service) {
		return p.Select(service).Ours()
	}
	isNew := meta.FindStatusCondition(service.Status.Conditions, applied.ReadyCondition) == nil
	return isNew && applied.ReuseWord(service) == "" && p.Select(service).Serving() != ""
}

// holdsInstance reports whether an instance has been created for a Service, or may have been.
func holdsInstance(service *v1.Service) bool {
	service = applied.Restored(service)
	// A Service that moves away from a reused instance has one of its own only on the new side.
	return holdsOwn(service) || applied.NewKind(service) != "" && holdsOwn(applied.New.View(service))
}

// holdsOwn is holdsInstance for the view of one balancer.
func holdsOwn(service *v1.Service) bool {
	bound := len(applied.Kinds(service)) > 0
	if !bound {
		return false
	}
	record, found, _ := applied.Read(service)
	if record.Notes.Unclaimed {
		return record.Creating != ""
	}
	return applied.ReuseWord(service) == "" || found && !record.Reused
}

// HasRoom reports whether a namespace has a free place.
func (p Policy) HasRoom(namespace string) bool {
	return len(lists.Only(p.namespaces().ServicesIn(namespace), p.Counts)) < p.Rules(namespace).MaxBalancers
}

// others lists the other Services of the namespace that pass a test, if there are enough of them to reach its limit.
func (p Policy) others(service *v1.Service, limit int, test func(*v1.Service) bool) []string {
	all := p.namespaces().ServicesIn(service.Namespace)
	if len(all) < limit {
		return nil
	}
	var names []string
	for _, other := range all {
		if other.Name != service.Name && test(other) {
			names = append(names, other.Name)
		}
	}
	slices.Sort(names)
	return names
}

// NoRoom says why a Service may not create an instance, and is empty if it may.
// The places go to those that have an instance, and then to the oldest of those that are new.
func (p Policy) NoRoom(service *v1.Service) string {
	rules := p.Rules(service.Namespace)
	if rules.BalancerLimit == "" {
		return ""
	}
	ahead := p.others(service, rules.MaxBalancers, func(other *v1.Service) bool {
		return p.Counts(other) && (byAge(other, service) < 0 || holdsInstance(other))
	})
	switch {
	case len(ahead) < rules.MaxBalancers:
		return ""
	case rules.MaxBalancers == 0:
		return fmt.Sprintf("%s lets the namespace %s create no balancer (maxBalancers)", rules.BalancerLimit, service.Namespace)
	}
	return fmt.Sprintf("%s limits the balancers of the namespace %s to %d (maxBalancers), which is used up by %s; "+
		"delete one, or have the operator raise the limit", rules.BalancerLimit, service.Namespace, rules.MaxBalancers, lists.Some(ahead))
}

// beyondCount reports the youngest of more Services than the namespace may have.
func (p Policy) beyondCount(service *v1.Service) problem.List {
	rules := p.Rules(service.Namespace)
	if rules.BalancerLimit == "" {
		return nil
	}
	older := p.others(service, rules.MaxBalancers, func(other *v1.Service) bool {
		return byAge(other, service) < 0 && holdsInstance(other) && p.Select(other).Ours()
	})
	if len(older) < rules.MaxBalancers {
		return nil
	}
	return problem.List{breach("", "%s limits the balancers of this namespace to %d (maxBalancers); "+
		"the Service keeps its own, as it serves already", rules.BalancerLimit, rules.MaxBalancers)}
}
