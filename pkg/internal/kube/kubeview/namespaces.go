package kubeview

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SlimNamespace keeps what selects a namespace.
func SlimNamespace(namespace *v1.Namespace) *v1.Namespace {
	return &v1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace.Name, ResourceVersion: namespace.ResourceVersion, Labels: namespace.Labels,
	}}
}

func slimNamespace(object any) (any, error) {
	if namespace, ok := object.(*v1.Namespace); ok {
		return SlimNamespace(namespace), nil
	}
	return object, nil
}

// NamespaceLabels reports false for a namespace that is not in the cache, and for all if they are not watched.
func (v *View) NamespaceLabels(name string) (map[string]string, bool) {
	if v.Namespaces == nil {
		return nil, false
	}
	namespace := get[v1.Namespace](v.Namespaces, name)
	if namespace == nil {
		return nil, false
	}
	return namespace.Labels, true
}
