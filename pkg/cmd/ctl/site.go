package ctl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/reconcile"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// site is a cluster and its cloud at one moment.
type site struct {
	cloud      *config.Cloud
	view       *kubeview.View
	reconciler *reconcile.Reconciler
	gateways   gatewayScope
}

// visit reads a namespace, or all for "". Its client to the cloud refuses writes.
func (a *app) visit(ctx context.Context, namespace string, gateways gatewayScope) (*site, error) {
	cloud, err := a.connectCloud(ctx, false)
	if err != nil {
		return nil, err
	}
	extras := kubeview.Extras{Secrets: a.controller.tlsSecrets || a.controller.gatewayAPI || gateways.usesSecrets(),
		Namespaces: cloud.Settings.Policies.NeedsLabels()}
	view, err := a.snapshot(ctx, namespace, extras, &gateways)
	if err != nil {
		return nil, err
	}
	if err := view.Denied(view.PodCache); err != nil {
		a.warn("pods that wait for a readiness gate are not counted as backends: %v", err)
	}
	if gateways.usesSecrets() && view.Denied(view.Secrets) != nil {
		a.warn("you may not list Secrets, so what is said here of certificates may not hold for the controller")
	}
	if len(gateways.chosen) > 0 && len(a.installed.words) > 0 && !a.controller.gatewayAPI {
		a.warn("the installed controller serves no Gateways until it runs with --enable-gateway-api")
	}
	if gateways.Gateways != nil {
		gateways.Join(view)
	}
	if err := cloud.Probe(ctx); err != nil {
		return nil, err
	}
	reconciler, err := a.newReconciler(cloud, view)
	return &site{cloud: cloud, view: view, reconciler: reconciler, gateways: gateways}, err
}

// snapshot reads all namespaces if the Gateways reach beyond one. Where that is forbidden, it drops those that were not named.
func (a *app) snapshot(ctx context.Context, namespace string, extras kubeview.Extras, gateways *gatewayScope) (*kubeview.View, error) {
	if !gateways.within(namespace) {
		view, err := preview.Snapshot(ctx, a.client, metav1.NamespaceAll, extras)
		if !apierrors.IsForbidden(err) || gateways.named {
			return view, err
		}
		a.warn("Gateways are left out, as they reach into other namespaces: %v", err)
		gateways.chosen = nil
	}
	return preview.Snapshot(ctx, a.client, namespace, extras)
}

func (a *app) newReconciler(cloud *config.Cloud, view *kubeview.View) (*reconcile.Reconciler, error) {
	f := a.controller
	return reconcile.New(reconcile.Options{API: cloud.API, View: view, Settings: cloud.Settings, BatchSize: f.batchSize,
		Defaults: setting.Settings{annotation.DriftPolicy: f.driftPolicy, annotation.Adoption: f.adoption}, Off: needs.KindsOff(f.controllers)})
}

// visitServices returns the named Services, or else all of ours in the chosen namespaces.
func (a *app) visitServices(ctx context.Context, names []string) (*site, []manifest.Stored, error) {
	if i := slices.IndexFunc(names, isGatewayName); i >= 0 {
		return nil, nil, fmt.Errorf("%s is a Gateway, which can neither move nor reclaim a balancer; name a Service", names[i])
	}
	noGateways := func(context.Context, string, []string) (gatewayScope, error) { return gatewayScope{}, nil }
	return a.visitChosen(ctx, names, noGateways, (*site).hasBalancer)
}

// visitAll is visitServices with Gateways, which it returns as stand-ins.
func (a *app) visitAll(ctx context.Context, names []string) (*site, []manifest.Stored, error) {
	return a.visitChosen(ctx, names, a.chooseGateways, (*site).hasBalancer)
}

// visitPlanned is visitAll with the Services that have only names in the private zone.
func (a *app) visitPlanned(ctx context.Context, names []string) (*site, []manifest.Stored, error) {
	return a.visitChosen(ctx, names, a.chooseGateways, func(s *site, service *v1.Service) bool {
		return a.controller.publishesNames() || s.hasBalancer(service)
	})
}

func (s *site) hasBalancer(service *v1.Service) bool { return s.reconciler.Select(service).Ours() }

type gatewayChooser func(ctx context.Context, namespace string, names []string) (gatewayScope, error)

func (a *app) visitChosen(
	ctx context.Context, names []string, chooseGateways gatewayChooser, counts func(*site, *v1.Service) bool,
) (*site, []manifest.Stored, error) {
	namespace := metav1.NamespaceAll
	if !a.allNamespaces {
		namespace = a.defaultNamespace()
	} else if len(names) > 0 {
		return nil, nil, errors.New("a Service cannot be named across all namespaces: give -n in place of -A")
	}
	if err := a.open(ctx); err != nil {
		return nil, nil, err
	}
	gateways, err := chooseGateways(ctx, namespace, names)
	if err != nil {
		return nil, nil, err
	}
	s, err := a.visit(ctx, namespace, gateways)
	if err != nil {
		return nil, nil, err
	}
	var chosen []*v1.Service
	if len(names) == 0 {
		chosen = lists.Only(s.view.AllServices(), func(service *v1.Service) bool {
			return (a.allNamespaces || service.Namespace == namespace) && counts(s, service)
		})
	}
	for _, name := range lists.Without(names, isGatewayName) {
		if kind, rest, _ := strings.Cut(name, "/"); rest != "" && slices.Contains([]string{"svc", "service", "services"}, kind) {
			name = rest
		}
		service := s.view.Service(cache.NewObjectName(namespace, name))
		switch {
		case service == nil && s.gateways.Gateways != nil && s.gateways.Gateway(cache.NewObjectName(namespace, name)) != nil:
			return nil, nil, fmt.Errorf("the namespace %s has no Service %q; for its Gateway, write gateway/%[2]s", namespace, name)
		case service == nil:
			return nil, nil, fmt.Errorf("the namespace %s has no Service %q%s", namespace, name, likelyMeaning(name))
		case !counts(s, service) && a.controller.companion:
			return nil, nil, fmt.Errorf("the Service %s/%s is left to another controller: a companion serves only the classes %s and %s",
				namespace, name, services.OwnCLBClass, services.OwnNLBClass)
		case !counts(s, service):
			return nil, nil, fmt.Errorf("the Service %s/%s neither has nor asks for a CLB or NLB", namespace, name)
		case !slices.Contains(chosen, service):
			chosen = append(chosen, service)
		}
	}
	if len(chosen)+len(s.gateways.chosen) == 0 && !a.allNamespaces {
		a.warn("only the namespace %s was read; -A reads all", namespace)
	}
	stored := make([]manifest.Stored, len(chosen))
	for i, service := range chosen {
		stored[i].Service = service
	}
	return s, append(stored, s.gateways.Stored(s.view, s.gateways.chosen)...), nil
}

// likelyMeaning recognises what people give in place of a Service's name.
func likelyMeaning(name string) string {
	if manifest.IsFileName(name) {
		return "; for a manifest, use plan -f"
	}
	if namespace, service, ok := strings.Cut(name, "/"); ok {
		return fmt.Sprintf("; to name its namespace, write -n %s %s", namespace, service)
	}
	return ""
}
