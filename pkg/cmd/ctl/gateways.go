package ctl

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// This file chooses the Gateways that plan and status are about.

// gatewayScope is empty for a command about Services alone.
type gatewayScope struct {
	// Gateways is nil if they cannot be read.
	*preview.Gateways
	chosen []*gatewayv1.Gateway
	// named is set if the user has asked for these very Gateways, so that leaving them out is no way to go on.
	named bool
}

// gatewayName takes the forms that kubectl takes and prints.
func gatewayName(argument string) (name string, isGateway bool) {
	kind, name, _ := strings.Cut(argument, "/")
	kind = strings.TrimSuffix(strings.ToLower(kind), "."+gatewayv1.GroupName)
	return name, name != "" && slices.Contains([]string{"gateway", "gateways", "gtw"}, kind)
}

func isGatewayName(argument string) bool {
	_, isGateway := gatewayName(argument)
	return isGateway
}

// readGateways goes on without them where the CRDs or the permissions are missing, unless some are named.
func (a *app) readGateways(ctx context.Context, named bool) (gatewayScope, error) {
	clients := gatewayview.Clients{Core: a.client, Gateway: a.gateways}
	all, err := preview.ReadGateways(ctx, clients)
	switch {
	case unlessHidden(err) != nil:
		return gatewayScope{}, fmt.Errorf("read the Gateway API: %w", err)
	case err != nil && named:
		return gatewayScope{}, fmt.Errorf("read the Gateway API in all namespaces: %w", cmp.Or(gatewayview.Probe(ctx, clients), err))
	}
	return gatewayScope{Gateways: all, named: named}, nil
}

// warnOfUnread is silent unless the user can see that a Gateway has an NLB of ours.
func (a *app) warnOfUnread(ctx context.Context, namespace string) {
	list, err := a.gateways.Gateways(namespace).List(ctx, metav1.ListOptions{})
	if err == nil && slices.ContainsFunc(list.Items, func(g gatewayv1.Gateway) bool { return gateways.Serves(&g, nil) }) {
		a.warn("Gateways are left out, as they need the Gateway API of all namespaces: %v",
			gatewayview.Probe(ctx, gatewayview.Clients{Core: a.client, Gateway: a.gateways}))
	}
}

// chooseGateways picks the named ones, or with no names at all, ours in a namespace.
func (a *app) chooseGateways(ctx context.Context, namespace string, arguments []string) (gatewayScope, error) {
	named := lists.Only(arguments, isGatewayName)
	scope, err := a.readGateways(ctx, len(named) > 0)
	switch {
	case len(arguments) > 0 && len(named) == 0:
		return scope, nil // Services need Gateways only for a policy's count, and do without.
	case err != nil:
		return scope, err
	case scope.Gateways == nil:
		a.warnOfUnread(ctx, namespace)
	case len(arguments) == 0:
		scope.chosen = scope.OursIn(namespace)
	}
	for _, argument := range named {
		name, _ := gatewayName(argument)
		switch gateway := scope.Gateway(cache.NewObjectName(namespace, name)); {
		case gateway == nil:
			return scope, fmt.Errorf("the namespace %s has no Gateway %q", namespace, name)
		case !scope.IsOurs(gateway):
			return scope, fmt.Errorf("the Gateway %s/%s has the class %s, and no GatewayClass of that name has the controllerName %s",
				namespace, name, gateway.Spec.GatewayClassName, gateways.ControllerName)
		case !slices.Contains(scope.chosen, gateway):
			scope.chosen = append(scope.chosen, gateway)
		}
	}
	return scope, nil
}

// applyToGateways picks ours that some manifests bear on, as they would be once those are applied or deleted.
func (a *app) applyToGateways(ctx context.Context, set *manifest.Set, deleting bool) (gatewayScope, error) {
	named := slices.ContainsFunc(set.GatewayAPI, func(source *manifest.GatewayObject) bool {
		class, _ := source.Object.(*gatewayv1.GatewayClass)
		gateway, _ := source.Object.(*gatewayv1.Gateway)
		return gateways.IsOurs(class) || gateway != nil && gateway.Spec.GatewayClassName == manifest.ChartClass
	})
	scope, err := a.readGateways(ctx, named)
	if err != nil {
		return scope, err
	}
	if scope.Gateways == nil {
		a.warnOfUnplanned(scope, set.GatewayAPI)
		return scope, nil
	}
	concerned, sources := scope.Concerned(set, deleting)
	var errs []error
	for _, source := range sources {
		errs = append(errs, refuseMistakes(source.Mistakes), a.checkNamespace(source.GetNamespace(), source.Place))
	}
	if err := errors.Join(errs...); err != nil {
		return scope, err
	}
	if deleting {
		scope.Delete(sources)
	} else if len(concerned) > 0 {
		if err := scope.Apply(ctx, set, sources); err != nil {
			return scope, err
		}
	}
	a.warnOfUnplanned(scope, lists.Missing(set.GatewayAPI, sources))
	scope.named = len(sources) > 0
	for _, name := range concerned {
		if gateway := scope.Gateway(name); scope.IsOurs(gateway) {
			scope.chosen = append(scope.chosen, gateway)
		}
	}
	return scope, nil
}

// warnOfUnplanned keeps a misspelt class or parent from passing for a manifest that changes nothing.
func (a *app) warnOfUnplanned(scope gatewayScope, sources []*manifest.GatewayObject) {
	for _, source := range sources {
		if why := scope.whyUnplanned(source); why != "" {
			a.warn("%s:%d: the %s is left out, as %s", source.File, source.Line(""), source, why)
		}
	}
}

// whyUnplanned is empty for an object that is plainly another controller's.
func (s gatewayScope) whyUnplanned(source *manifest.GatewayObject) string {
	gateway, _ := source.Object.(*gatewayv1.Gateway)
	route := source.Route()
	switch {
	case source.ForHTTP || gateway == nil && route == nil:
	case s.Gateways == nil:
		return "the cluster lacks CRDs of the Gateway API at v1, or you may not list them in all namespaces"
	case gateway != nil && s.Class(gateway.Spec.GatewayClassName) == nil:
		return fmt.Sprintf("there is no GatewayClass %s", gateway.Spec.GatewayClassName)
	case route != nil:
		for _, name := range route.Gateways() {
			if s.Gateway(name) == nil {
				return fmt.Sprintf("there is no Gateway %s", name)
			}
		}
	}
	return ""
}

// within reports whether a view of a namespace, or of all for "", has all that the chosen Gateways depend on.
func (s gatewayScope) within(namespace string) bool {
	reachesOut := func(g *gatewayv1.Gateway) bool { return !s.Within(g, namespace) }
	return namespace == metav1.NamespaceAll || !slices.ContainsFunc(s.chosen, reachesOut)
}

func (s gatewayScope) usesSecrets() bool { return slices.ContainsFunc(s.chosen, s.UsesSecrets) }

// leadsTo reports whether a Service is a backend of a chosen Gateway.
func (s gatewayScope) leadsTo(service cache.ObjectName) bool {
	return slices.ContainsFunc(s.chosen, func(g *gatewayv1.Gateway) bool { return slices.Contains(s.Backends(g), service) })
}
