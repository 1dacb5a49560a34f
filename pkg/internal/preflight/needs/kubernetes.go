// Package needs says what the controller needs of an installation. The start and "ccmctl doctor" both judge by it.
package needs

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Features are the parts of the controller that are turned on.
type Features struct {
	Services, Nodes, NodeLifecycle, Routes, TLSSecrets, PrivateZone bool
	// NamespaceLabels is set if a policy has a namespaceSelector.
	NamespaceLabels bool
	// Lease is that of the election, or empty without one.
	Lease types.NamespacedName
}

// Grant is what a feature needs of one Kubernetes resource.
type Grant struct {
	Verbs []string
	// Resource may have a subresource, as in nodes/status.
	Resource schema.GroupResource
	// Object narrows the grant to a namespace, or to one object.
	Object types.NamespacedName
	// Loss says what fails without it.
	Loss string
	// Essential says that the controller does not start without it.
	Essential bool
}

// String reads as in "list, watch endpointslices.discovery.k8s.io".
func (g Grant) String() string { return strings.Join(g.Verbs, ", ") + " " + g.Resource.String() }

func optional(verbs, resource, loss string) Grant {
	return Grant{Verbs: strings.Fields(verbs), Resource: schema.ParseGroupResource(resource), Loss: loss}
}

func essential(verbs, resource, loss string) Grant {
	grant := optional(verbs, resource, loss)
	grant.Essential = true
	return grant
}

func (g Grant) on(object types.NamespacedName) Grant {
	g.Object = object
	return g
}

func (f Features) grants() []Grant {
	var grants []Grant
	add := func(needed bool, more ...Grant) {
		if needed {
			grants = append(grants, more...)
		}
	}
	add(f.Services,
		essential("list watch", "endpointslices.discovery.k8s.io", "no Service is synced"),
		essential("get list watch patch", "services", "no Service is synced"),
		essential("patch", "services/status", "no Service gets an address"),
		optional("list watch", "pods", "readiness gates stay closed"),
		optional("patch", "pods/status", "readiness gates stay closed"))
	add(f.PrivateZone && !f.Services,
		essential("list watch", "endpointslices.discovery.k8s.io", "no name is published"),
		essential("get list watch", "services", "no name is published"))
	add(f.Services && f.TLSSecrets, optional("list watch", "secrets", "no certificate is taken from a Secret"))
	add(f.Services && f.NamespaceLabels, essential("list watch", "namespaces", "no Service is synced, as its policy is unknown"))
	add(true,
		essential("get list watch", "nodes", "no Node is seen"),
		optional("create patch", "events", "there are no events"))
	add(f.Nodes, essential("patch", "nodes", "no Node is initialised"))
	add(f.Nodes || f.Routes, essential("patch", "nodes/status", "no new Node can run pods"))
	add(f.NodeLifecycle, optional("delete", "nodes", "the Nodes of released instances stay"))

	const leases = "leases.coordination.k8s.io"
	add(f.Lease.Name != "",
		essential("get update", leases, "no replica can lead").on(f.Lease),
		optional("create", leases, "no replica can lead unless the lease exists").on(types.NamespacedName{Namespace: f.Lease.Namespace}))
	return grants
}

// RoleRemedy says how to make up for a missing grant.
func RoleRemedy(companion bool) string {
	if companion {
		return "add that to its roles, as in manifests/companion.yaml"
	}
	return "add that to its ClusterRole, as in manifests/cloud-controller-manager.yaml"
}

// Review asks the API server whether the controller may make a request.
type Review func(context.Context, *authorizationv1.ResourceAttributes) (allowed bool, err error)

// Missing returns the grants that the features lack, each with only the verbs that are denied.
func (f Features) Missing(ctx context.Context, review Review) ([]Grant, error) {
	return missingOf(ctx, f.grants(), review)
}

func missingOf(ctx context.Context, grants []Grant, review Review) ([]Grant, error) {
	var missing []Grant
	for _, grant := range grants {
		resource, subresource, _ := strings.Cut(grant.Resource.Resource, "/")
		var denied []string
		for _, verb := range grant.Verbs {
			allowed, err := review(ctx, &authorizationv1.ResourceAttributes{
				Verb: verb, Group: grant.Resource.Group, Resource: resource, Subresource: subresource,
				Namespace: grant.Object.Namespace, Name: grant.Object.Name,
			})
			if err != nil {
				return nil, fmt.Errorf("review the permission to %s %s: %w", verb, grant.Resource, err)
			}
			if !allowed {
				denied = append(denied, verb)
			}
		}
		if len(denied) > 0 {
			grant.Verbs = denied
			missing = append(missing, grant)
		}
	}
	return missing, nil
}
