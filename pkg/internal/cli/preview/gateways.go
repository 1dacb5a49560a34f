package preview

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// Gateways are the objects of the Gateway API at one moment.
type Gateways struct {
	*gatewayview.Objects
	clients gatewayview.Clients
	// applied names the routes that come from manifests.
	applied []string
}

// ReadGateways reads all namespaces, as a route in any of them can attach to a Gateway.
func ReadGateways(ctx context.Context, clients gatewayview.Clients) (*Gateways, error) {
	objects, err := gatewayview.Snapshot(ctx, clients)
	if err != nil {
		return nil, err
	}
	return &Gateways{Objects: objects, clients: clients}, nil
}

// IsOurs reports whether a Gateway has an NLB of ours, or asks for one.
func (g *Gateways) IsOurs(gateway *gatewayv1.Gateway) bool {
	return gateways.IsOurs(g.Class(gateway.Spec.GatewayClassName)) || gateways.Serves(gateway, nil)
}

// OursIn lists those of a namespace, or of all for "".
func (g *Gateways) OursIn(namespace string) []*gatewayv1.Gateway {
	return lists.Only(g.Gateways(), func(gateway *gatewayv1.Gateway) bool {
		return g.IsOurs(gateway) && (namespace == metav1.NamespaceAll || gateway.Namespace == namespace)
	})
}

func (g *Gateways) standIn(gateway *gatewayv1.Gateway) *v1.Service {
	return gateways.StandIn(gateway, g.Class(gateway.Spec.GatewayClassName))
}

// StandIns returns those of all our Gateways.
func (g *Gateways) StandIns() (all []*v1.Service) {
	for _, gateway := range g.OursIn(metav1.NamespaceAll) {
		all = append(all, g.standIn(gateway))
	}
	return all
}

// Backends lists the Services that the routes of a Gateway name.
func (g *Gateways) Backends(gateway *gatewayv1.Gateway) (names []cache.ObjectName) {
	for _, route := range g.RoutesOf(cache.MetaObjectToName(gateway)) {
		names = append(names, route.Services()...)
	}
	return names
}

// Within reports whether a view of one namespace has all that a Gateway depends on.
func (g *Gateways) Within(gateway *gatewayv1.Gateway, namespace string) bool {
	elsewhere := func(name cache.ObjectName) bool { return name.Namespace != namespace }
	return gateway.Namespace == namespace && !slices.ContainsFunc(g.Backends(gateway), elsewhere)
}

// UsesSecrets reports whether a Gateway takes a certificate from one.
func (g *Gateways) UsesSecrets(gateway *gatewayv1.Gateway) bool {
	return len(gateways.Secrets(g.standIn(gateway))) > 0
}

// Join gives a snapshot the stand-ins of our Gateways.
func (g *Gateways) Join(view *kubeview.View) {
	source := gateways.NewSource(g.Objects, view, g.clients.Gateway)
	for _, gateway := range g.Gateways() {
		source.Follow(cache.MetaObjectToName(gateway), gateway)
	}
	source.Settle(true)
}

// Stored returns the stand-ins of some Gateways of ours, from a view that they have joined.
func (g *Gateways) Stored(view *kubeview.View, chosen []*gatewayv1.Gateway) (stored []manifest.Stored) {
	for _, gateway := range chosen {
		s := manifest.Stored{Service: view.Service(standin.Name(cache.MetaObjectToName(gateway)))}
		if s.Spec.Type == v1.ServiceTypeLoadBalancer && s.DeletionTimestamp == nil {
			s.Remarks = Remarks(gateways.Resolve(s.Service, g.Objects), g.applied)
		}
		stored = append(stored, s)
	}
	return stored
}
