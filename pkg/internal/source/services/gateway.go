package services

import (
	"maps"
	"net/netip"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/policy"
)

// This file has what differs in the settings of a Gateway's stand-in. routed.go has its ports.

// withoutDefaultsForServices drops the policies' defaults that a Gateway cannot have. What they enforce is reported instead.
func withoutDefaultsForServices(rules policy.Rules) policy.Rules {
	foreign := annotation.NotForGateways()
	rules.Values = maps.Clone(rules.Values)
	maps.DeleteFunc(rules.Values, func(subject annotation.Subject, value policy.Value) bool {
		_, isForeign := foreign[subject.Key]
		return isForeign && !value.Enforced
	})
	return rules
}

// dropServiceSettings reports the annotations that a Gateway cannot have, and takes them out of what was parsed.
func (b *builder) dropServiceSettings() {
	foreign := annotation.NotForGateways()
	for _, key := range slices.Sorted(maps.Keys(foreign)) {
		if !b.parsed.States(key) {
			continue
		}
		field := b.parsed.Field(key)
		delete(b.parsed.Values, key)
		b.parsed.Invalid = lists.Missing(b.parsed.Invalid, []setting.Key{key})
		b.parsed.Problems = lists.Without(b.parsed.Problems, func(p problem.Problem) bool { return p.Field == field })
		if why := foreign[key]; why.Blocks {
			b.parsed.Problems.Add(problem.Blocks, problem.InvalidAnnotation, field, "is not for Gateways; remove it: %s", why.Instead)
		} else {
			b.parsed.Problems.Add(problem.Warns, problem.NoEffect, field, "does nothing on a Gateway, as %s", why.Instead)
		}
	}
}

// buildAddresses takes public addresses for elastic IPs, one for each zone.
func (b *builder) buildAddresses() {
	var public []string
	for _, text := range b.routing.Addresses {
		addr, err := netip.ParseAddr(text)
		switch {
		case err != nil:
			b.refuseAddress("%s is not an IP address", setting.Show(text))
		case addr.IsPrivate():
			b.checkZoneAddress(text)
		case !slices.Contains(public, text):
			public = append(public, text)
		}
	}
	if len(public) > 0 {
		b.Address, b.FurtherAddresses = public[0], public[1:]
	}
}

// BuildRouted is BuildAlone for a stand-in that has routes.
func (p Policy) BuildRouted(product Product, standIn *v1.Service, routing standin.Routing) *State {
	return p.Build(product, standIn, nil, onlyRouted{routing: routing})
}

// onlyRouted is an empty cluster with one Gateway's routes.
type onlyRouted struct {
	emptyCluster
	routing standin.Routing
}

func (o onlyRouted) Routing(*v1.Service) standin.Routing { return o.routing }

// AskedAddresses lists those of a Gateway's spec.
func (s *State) AskedAddresses() []string { return s.routing.Addresses }

// AskedBeyond stands for what a Gateway asks of the configuration beyond its stand-in. It is empty for a Service.
// A grant counts as part of that: its end must close a port even where drift is only reported.
func (s *State) AskedBeyond() string {
	asked := slices.Clone(s.routing.Addresses)
	for number, port := range s.routing.Ports {
		for i, secret := range port.Secrets {
			asked = append(asked, digest([]any{number.String(), i, secret.String(), port.Closed != ""}))
		}
	}
	if len(asked) == 0 {
		return ""
	}
	return "." + digest(lists.Union(asked))
}
