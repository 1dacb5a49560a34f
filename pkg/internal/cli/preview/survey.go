package preview

import (
	"context"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/kubeview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// This file asks the planner of the private zone what a controller would do.

// Survey is the plan of each name in the private zone.
type Survey struct {
	dnsnames.Reading
	book    *dnsnames.Book
	listing *Listing
	plans   map[string]dnsnames.Plan
	// assumed has the stems that Assume has planned again.
	assumed map[string]bool
	// servesGateways is unset if Gateways get no names.
	servesGateways bool
}

// SurveyZone reads the owners of all namespaces, as the records of any that it lacked would look left over.
// The clients have none for the Gateway API unless the controller serves that.
func SurveyZone(ctx context.Context, api *openapi.Client, clients gatewayview.Clients, options dnsnames.Options) (*Survey, error) {
	listing, err := List(ctx, clients.Core, metav1.NamespaceAll)
	if err != nil {
		return nil, err
	}
	s := &Survey{book: dnsnames.NewBook(options, listing.SlicesOf), listing: listing,
		plans: map[string]dnsnames.Plan{}, assumed: map[string]bool{}, servesGateways: clients.Gateway != nil}
	owners := listing.Services
	if clients.Gateway != nil {
		switch gateways, err := ReadGateways(ctx, clients); {
		case apierrors.IsNotFound(err) || apierrors.IsForbidden(err):
			s.book.GatewaysUnknown = true
		case err != nil:
			return nil, err
		default:
			owners = slices.Concat(owners, gateways.StandIns())
		}
	}
	var plans []dnsnames.Plan
	s.Reading, plans = dnsnames.Survey(ctx, api, s.book, owners)
	for _, plan := range plans {
		s.plans[plan.Stem] = plan
	}
	return s, nil
}

// Plans lists them by stem.
func (s *Survey) Plans() (plans []dnsnames.Plan) {
	for _, stem := range slices.Sorted(maps.Keys(s.plans)) {
		plans = append(plans, s.plans[stem])
	}
	return plans
}

// Assume plans again as the controller would once it has seen these versions of some owners. The view has their endpoints.
// With deleting, those that are marked as deleted are gone.
func (s *Survey) Assume(view *kubeview.View, owners []manifest.Stored, deleting bool) {
	if !s.Whole() {
		return
	}
	var stems []string
	for _, owner := range owners {
		if standin.Is(owner.Service) && !s.servesGateways {
			continue
		}
		if deleting && owner.DeletionTimestamp != nil {
			stems = append(stems, s.book.DropOwner(owner.Service)...)
			continue
		}
		if !standin.Is(owner.Service) {
			s.listing.slices[cache.MetaObjectToName(owner)] = view.SlicesOf(owner.Service)
		}
		concerned, _ := s.book.SetOwner(withStandInAddresses(owner))
		stems = append(stems, concerned...)
	}
	for _, stem := range stems {
		s.plans[stem] = s.book.Plan(stem)
		s.assumed[stem] = true
	}
}

// These stand in for the cluster IPs that the API server has yet to choose. No Service can have them.
const (
	standInIPv4 = "0.0.0.0"
	standInIPv6 = "::"
)

func withStandInAddresses(owner manifest.Stored) *v1.Service {
	if !owner.GetsClusterIP {
		return owner.Service
	}
	service := owner.DeepCopy()
	service.Spec.ClusterIP, service.Spec.ClusterIPs = "", nil
	families := service.Spec.IPFamilies
	if len(families) == 0 || slices.Contains(families, v1.IPv4Protocol) {
		service.Spec.ClusterIPs = append(service.Spec.ClusterIPs, standInIPv4)
	}
	if slices.Contains(families, v1.IPv6Protocol) {
		service.Spec.ClusterIPs = append(service.Spec.ClusterIPs, standInIPv6)
	}
	return service
}
