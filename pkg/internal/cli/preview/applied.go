package preview

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// This file changes a snapshot of the Gateway API as kubectl would change the cluster.

// Concerned lists our Gateways that the manifests bear on, and those of the manifests that do.
// It puts in the objects as they are written, to see what they refer to. So Apply or Delete must follow.
func (g *Gateways) Concerned(set *manifest.Set, deleting bool) (concerned []cache.ObjectName, sources []*manifest.GatewayObject) {
	all := lists.Without(set.GatewayAPI, func(source *manifest.GatewayObject) bool { return source.ForHTTP })
	counts := map[*manifest.GatewayObject]bool{}
	note := func(gateway *gatewayv1.Gateway) {
		backends := g.Backends(gateway)
		isBackend := func(s *manifest.Service) bool { return slices.Contains(backends, cache.MetaObjectToName(s)) }
		bears := slices.ContainsFunc(set.Services, isBackend)
		for _, source := range all {
			if source.Concerns(gateway, g.Objects) {
				counts[source], bears = true, true
			}
		}
		if name := cache.MetaObjectToName(gateway); bears && !slices.Contains(concerned, name) {
			concerned = append(concerned, name)
		}
	}
	// What an object leaves counts as much as what it joins.
	for _, gateway := range g.OursIn(metav1.NamespaceAll) {
		note(gateway)
	}
	if !deleting {
		for _, source := range all {
			g.Put(source.AsWritten())
			counts[source] = counts[source] || source.IsAdrift() && len(source.Mistakes) > 0
		}
		for _, gateway := range g.OursIn(metav1.NamespaceAll) {
			note(gateway)
		}
	}
	return concerned, lists.Only(all, func(source *manifest.GatewayObject) bool { return counts[source] })
}

// Apply puts in what a dry run makes of some manifests, and the labels that the set gives to namespaces.
func (g *Gateways) Apply(ctx context.Context, set *manifest.Set, sources []*manifest.GatewayObject) error {
	for _, source := range sources {
		object, err := source.DryRun(ctx, g.clients.Gateway)
		if err != nil {
			return fmt.Errorf("%s:%d: %w", source.File, source.Line(""), err)
		}
		g.Put(object)
		if route := source.Route(); route != nil {
			g.applied = append(g.applied, route.String())
		}
	}
	var errs []error
	for _, name := range g.selectedNamespaces() {
		live, err := g.namespace(ctx, name)
		errs = append(errs, err)
		g.Put(set.Namespace(name, live))
	}
	return errors.Join(errs...)
}

// selectedNamespaces lists those of the routes whose Gateway of ours chooses namespaces by their labels.
func (g *Gateways) selectedNamespaces() (names []string) {
	selects := func(l gatewayv1.Listener) bool {
		return l.AllowedRoutes != nil && l.AllowedRoutes.Namespaces != nil && l.AllowedRoutes.Namespaces.Selector != nil
	}
	for _, gateway := range g.OursIn(metav1.NamespaceAll) {
		if slices.ContainsFunc(gateway.Spec.Listeners, selects) {
			for _, route := range g.RoutesOf(cache.MetaObjectToName(gateway)) {
				names = append(names, route.Namespace)
			}
		}
	}
	return lists.Union(names)
}

// namespace is nil for one that does not exist. The snapshot has none if no listener selected by labels when it was taken.
func (g *Gateways) namespace(ctx context.Context, name string) (*v1.Namespace, error) {
	if known := g.Namespace(name); known != nil {
		return known, nil
	}
	live, err := g.clients.Core.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the Namespace %s, as a listener selects by its labels: %w", name, err)
	}
	return live, nil
}

// Delete marks the Gateways of some manifests as deleted, and empties their routes and grants. An NLB outlives its class.
func (g *Gateways) Delete(sources []*manifest.GatewayObject) {
	for _, source := range sources {
		identity := metav1.ObjectMeta{Namespace: source.GetNamespace(), Name: source.GetName()}
		switch source.Object.(type) {
		case *gatewayv1.GatewayClass:
		case *gatewayv1.Gateway:
			deleted := g.Gateway(cache.MetaObjectToName(source)).DeepCopy()
			deleted.DeletionTimestamp = new(metav1.Now())
			g.Put(deleted)
		case *gatewayv1.ReferenceGrant:
			g.Put(&gatewayv1.ReferenceGrant{ObjectMeta: identity})
		default:
			g.Put(&gatewayview.Route{ObjectMeta: identity, Kind: source.Kind})
		}
	}
}

// AssumeBackend makes the Gateways of a snapshot see a Service as a manifest would leave it.
func AssumeBackend(view *kubeview.View, standIns []manifest.Stored, backend manifest.Stored, deleted bool) error {
	if deleted {
		return view.Services.GetStore().Delete(backend.Service)
	}
	for i := range standIns {
		standIns[i].Behind(backend)
	}
	return view.Services.GetStore().Update(backend.Service)
}
