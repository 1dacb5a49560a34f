package services

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/policy"
)

// Namespaces is what policies need to know of the cluster. What it returns is only read.
type Namespaces interface {
	// NamespaceLabels reports false for a namespace that is not known.
	NamespaceLabels(name string) (map[string]string, bool)
	ServicesIn(namespace string) []*v1.Service
}

// KnownNamespaces implements Namespaces without a cache.
type KnownNamespaces struct {
	// Labels has an entry for each namespace that is known.
	Labels   map[string]map[string]string
	Services map[string][]*v1.Service
}

// NamespaceLabels implements Namespaces.
func (k KnownNamespaces) NamespaceLabels(name string) (map[string]string, bool) {
	labels, known := k.Labels[name]
	return labels, known
}

// ServicesIn implements Namespaces.
func (k KnownNamespaces) ServicesIn(namespace string) []*v1.Service { return k.Services[namespace] }

// Counting returns a policy that knows only one namespace, with more Services or stand-ins in it.
func (p Policy) Counting(namespace string, more []*v1.Service) Policy {
	known := KnownNamespaces{Services: map[string][]*v1.Service{namespace: slices.Concat(p.namespaces().ServicesIn(namespace), more)}}
	if labels, found := p.namespaces().NamespaceLabels(namespace); found {
		known.Labels = map[string]map[string]string{namespace: labels}
	}
	p.Namespaces = known
	return p
}

func (p Policy) namespaces() Namespaces {
	if p.Namespaces == nil {
		return KnownNamespaces{}
	}
	return p.Namespaces
}

// Rules are what the operator's policies decide for a namespace.
func (p Policy) Rules(namespace string) policy.Rules {
	return policy.For(p.Policies, namespace, p.namespaces().NamespaceLabels)
}

// EntriesFor lists the indexes of the policies that apply to a namespace with its labels.
func (p Policy) EntriesFor(namespace *v1.Namespace) []int {
	return policy.For(p.Policies, namespace.Name, func(string) (map[string]string, bool) { return namespace.Labels, true }).Entries
}

// defaultOf is the value that a namespace's policies give a key, or else the cluster's.
func (p Policy) defaultOf(key setting.Key, namespace string) string {
	return cmp.Or(p.Rules(namespace).Values[annotation.Subject{Key: key}].Text, p.Defaults[key])
}
