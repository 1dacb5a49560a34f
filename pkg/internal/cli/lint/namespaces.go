package lint

import (
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// namespaceUnknown is the reason of the note that a policy's selector has been judged without a namespace's labels.
const namespaceUnknown = "NamespaceUnknown"

// namespacesOf takes the manifests for the whole cluster. A namespace that they do not define has no labels.
func namespacesOf(set *manifest.Set, standIns []*v1.Service) services.KnownNamespaces {
	known := services.KnownNamespaces{Labels: map[string]map[string]string{}, Services: map[string][]*v1.Service{}}
	// Several files may have the same Service, which still has only one balancer.
	seen := map[cache.ObjectName]bool{}
	var all []*v1.Service
	for _, source := range set.Services {
		all = append(all, source.AsWritten().Service)
	}
	for _, service := range append(all, standIns...) {
		known.Labels[service.Namespace] = set.Namespaces[service.Namespace]
		name := cache.MetaObjectToName(service)
		if !seen[name] {
			seen[name] = true
			known.Services[service.Namespace] = append(known.Services[service.Namespace], service)
		}
	}
	return known
}

// unknownNamespaces has a note for each namespace that the manifests do not define, at its first Service or else Gateway.
func unknownNamespaces(set *manifest.Set, ours map[string][]served, gateways []gatewayFile) []Finding {
	first := map[string]Finding{}
	note := preview.Problem{Severity: preview.Info, Reason: namespaceUnknown, Field: "metadata.namespace"}
	for _, g := range slices.Backward(gateways) {
		first[g.Namespace] = findingOn(g.source, note.Field, note)
	}
	for namespace, all := range ours {
		first[namespace] = findingIn(all[0].source, note)
	}
	var findings []Finding
	for _, namespace := range slices.Sorted(maps.Keys(first)) {
		if _, known := set.Namespaces[namespace]; known {
			continue
		}
		finding := first[namespace]
		finding.Message = "a policy has a namespaceSelector, " + withoutNamespace(namespace)
		findings = append(findings, finding)
	}
	return findings
}

func withoutNamespace(name string) string {
	return fmt.Sprintf("which cannot be judged without the Namespace %s; "+
		"it is taken to have no labels, so add its manifest to the input", name)
}
