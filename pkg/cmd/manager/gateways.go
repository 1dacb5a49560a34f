package manager

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/gateway"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

// gatewayClients is client for the Gateway API.
func (c *cluster) gatewayClients(name string) (gatewayview.Clients, error) {
	core, err := c.client(name)
	if err != nil {
		return gatewayview.Clients{}, err
	}
	config := rest.AddUserAgent(rest.CopyConfig(c.config), name)
	// Custom resources have no protobuf form.
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	client, err := gatewayclient.NewForConfig(config)
	if err != nil {
		return gatewayview.Clients{}, fmt.Errorf("setting up Kubernetes access: %w", err)
	}
	return gatewayview.Clients{Core: core, Gateway: client}, nil
}

// newGateways adds Gateways to a view. It returns nil unless they are turned on.
func (m *manager) newGateways(view *kubeview.View) (*gateway.Controller, error) {
	if !m.flags.services.gatewayAPI {
		return nil, nil
	}
	clients, err := m.kube.gatewayClients("gateway-controller")
	if err != nil {
		return nil, err
	}
	return gateway.New(gateway.Options{View: view, Clients: clients, Permitted: gatewaysPermitted(clients), Metrics: m.metrics})
}

// gatewaysPermitted returns a check of the controller's own role, whose error names what Gateways lack.
func gatewaysPermitted(clients gatewayview.Clients) func(context.Context) error {
	return func(ctx context.Context) error {
		missing, err := needs.MissingForGateways(ctx, reviewBy(clients.Core).Given(ownRules(ctx, clients.Core)))
		switch {
		case apierrors.IsForbidden(err):
			return nil // A cluster that forbids the question may well grant the rest.
		case err != nil || len(missing) == 0:
			return err
		}
		var denied []string
		for _, grant := range missing {
			denied = append(denied, grant.String())
		}
		return gatewayview.Unavailable("the controller's Kubernetes role may not " + strings.Join(denied, "; nor ") + ": " + needs.GatewayRemedy)
	}
}
