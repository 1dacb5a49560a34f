package services

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// chooseBackends turns the annotations that choose and weigh backends into a choice.
func (b *builder) chooseBackends() *endpoints.Chooser {
	switch {
	case b.isGateway:
		b.Mode = endpoints.RoutedMode
	case b.layers.Get(annotation.BackendType) == "eni":
		b.Mode = endpoints.PodMode
	default:
		b.Mode = nodeMode(b.service)
	}
	choice := endpoints.Choice{Service: b.service, Slices: b.slices, Cluster: b.cluster, Mode: b.Mode, Nodes: b.NodeFilter(),
		SlicesDecidePorts: sync.OnceValue(b.followSlicePorts), Problems: &b.Problems}
	choice.IPv4, choice.IPv6 = b.chooseFamilies()
	choice.Each, _ = b.layers.Merged().Int(annotation.DefaultWeight)
	if share, shared := b.Values.Int(annotation.Weight); shared {
		choice.Share = &share
	}
	for _, key := range []setting.Key{annotation.BackendLabel, annotation.RemoveUnscheduled} {
		if b.Mode == endpoints.PodMode && b.Values.Has(key) {
			b.report(problem.Warns, problem.NoEffect, key, "does nothing while pods are the backends")
		}
	}
	if b.Mode == endpoints.LocalMode && b.Values.Has(annotation.DefaultWeight) {
		b.report(problem.Warns, problem.NoEffect, annotation.DefaultWeight,
			"does nothing under the Local policy, where a node weighs as much as it has pods")
	}
	return endpoints.NewChooser(choice)
}

// nodeMode is that of a Service whose backends are nodes.
func nodeMode(service *v1.Service) endpoints.Mode {
	if service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		return endpoints.LocalMode
	}
	return endpoints.ClusterMode
}

// FollowsPods is a quick guess at whether a Service's backends are its pods, or their nodes.
func (p Policy) FollowsPods(service *v1.Service) bool {
	own := service.Annotations[annotation.Of(annotation.BackendType)]
	backendType := cmp.Or(own, p.defaultOf(annotation.BackendType, service.Namespace))
	return strings.EqualFold(backendType, "eni") || service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal
}

// NodeFilter is what the Service adds to the choice of nodes.
func (s *State) NodeFilter() nodeinfo.Filter {
	return nodeinfo.Filter{Labels: s.Values.Pairs(annotation.BackendLabel), SkipCordoned: s.Values.IsOn(annotation.RemoveUnscheduled)}
}

func (b *builder) chooseFamilies() (ipv4, ipv6 bool) {
	asked := b.Values[annotation.BackendIPVersion]
	instanceHasIPv6 := cmp.Or(b.Instance[setting.IPVersion], b.Defaults[setting.IPVersion], "ipv4") != "ipv4"
	onlyIPv6 := slices.Equal(b.service.Spec.IPFamilies, []v1.IPFamily{v1.IPv6Protocol})
	switch {
	case asked == "" && b.Mode == endpoints.PodMode && instanceHasIPv6 && onlyIPv6:
		if !b.held("spec.ipFamilies", "IPv6", "is not used to choose the backends' addresses") {
			return false, true
		}
	case asked == "" || asked == "ipv4":
	case !b.policy.IPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion, "needs the feature gate IPv6DualStack; IPv4 is used")
	case !instanceHasIPv6:
		b.report(problem.Warns, problem.NoEffect, annotation.BackendIPVersion,
			"needs an instance with IPv6 (%s); IPv4 is used", setting.IPVersion)
	default:
		return asked == "DualStack", true
	}
	return true, false
}

// followSlicePorts reports whether pods are reached on the ports that the slices list. Without a
// selector the slices are the user's, and kube-proxy pays no heed to the Service's target ports.
func (b *builder) followSlicePorts() bool {
	return len(b.service.Spec.Selector) == 0 &&
		(b.Mode != endpoints.PodMode || !b.held("spec.ports.targetPort", "", "is used in place of the port that the EndpointSlices list"))
}

// explainWeights names the field that gives a set's backends their weights, and says if it cannot be met.
func (b *builder) explainWeights(set *model.BackendSet) {
	field := b.parsed.Field(annotation.Weight)
	share, shared := b.Values.Int(annotation.Weight)
	switch {
	case shared && share == 0:
		set.ZeroLeaves = set.SharedID != "" &&
			!b.held(field, "0", "leaves the backends in the group, where a scheduler that ignores weights still sends them traffic")
	case shared:
		set.WeighedBy = field
	case b.Mode == endpoints.LocalMode:
		set.WeighedBy = "spec.externalTrafficPolicy"
	case b.Values.Has(annotation.DefaultWeight):
		set.WeighedBy = b.parsed.Field(annotation.DefaultWeight)
	}
	sum := 0
	for _, backend := range set.Backends {
		sum += backend.Weight
	}
	if shared && set.Serves() && (sum > share || 4*sum < 3*share) {
		b.Problems.Add(problem.Degrades, problem.WeightNotMet, field,
			"cannot be met, as each backend gets a whole weight of at least 1; "+
				"raise the weights of all who share the group, or use fewer backends")
	}
}
