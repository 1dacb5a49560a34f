package ctl

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// This file plans the records of the private zone.

// surveyZone takes a controller that is not installed yet for one that serves Gateways, as the plan of balancers does.
func (a *app) surveyZone(ctx context.Context, cloud *config.Cloud, hasGateways bool) (*preview.Survey, error) {
	clients := gatewayview.Clients{Core: a.client}
	if a.controller.gatewayAPI || hasGateways && len(a.installed.words) == 0 {
		clients.Gateway = a.gateways
	}
	options := dnsnames.Options{Settings: cloud.Settings, CompleteAdoption: a.controller.adoption == "complete"}
	return preview.SurveyZone(ctx, cloud.API, clients, options)
}

// zoneQuestion says how the Services and Gateways of a plan were chosen, and what is to happen to them.
type zoneQuestion struct{ named, applied, deleted bool }

// planZone returns nil for a user who may not read all namespaces.
func (a *app) planZone(ctx context.Context, s *site, chosen []manifest.Stored, asked zoneQuestion) (*preview.Zone, error) {
	a.progress("Planning the private zone")
	survey, err := a.surveyZone(ctx, s.cloud, s.gateways.Gateways != nil)
	if apierrors.IsForbidden(err) {
		a.warn("the private zone is left out, as its plan needs all namespaces: %v", err)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if asked.applied || asked.deleted {
		survey.Assume(s.view, chosen, asked.deleted)
	}
	own := a.defaultNamespace()
	return survey.Zone(chosen, func(namespace string) bool {
		return !asked.named && !asked.applied && (a.allNamespaces || namespace == own)
	}), nil
}
