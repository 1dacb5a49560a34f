package lint

import (
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// This file checks the names that Services and Gateways claim in the private zone.

const namesField = string(annotation.PrivateDNSNames)

// mistakesInNames passes over the names that only the zone's own name can place.
func mistakesInNames(owner *v1.Service) problem.List {
	_, problems := dnsnames.Claimed(owner, "")
	return lists.Only(problems, func(p problem.Problem) bool { return p.Reason == problem.InvalidPrivateName })
}

// claimant is a Service or a stand-in, with a way to its manifest.
type claimant struct {
	*v1.Service
	finding func(preview.Problem) Finding
}

// checkNames finds the mistakes in the names of Gateways, and the names that two objects claim.
func checkNames(set *manifest.Set, files *gatewayFiles) (findings []Finding) {
	var claimants []claimant
	for _, source := range set.Services {
		claimants = append(claimants, claimant{source.AsWritten().Service, func(p preview.Problem) Finding { return findingIn(source, p) }})
	}
	for _, g := range files.ours {
		c := claimant{files.standIn(g.Gateway), func(p preview.Problem) Finding { return findingOn(g.source, g.pathOf(p.Field), p) }}
		for _, mistake := range mistakesInNames(c.Service) {
			findings = append(findings, c.finding(preview.ProblemOf(mistake)))
		}
		claimants = append(claimants, c)
	}
	return append(findings, rivalries(claimants)...)
}

// rivalries only warns, as the files may be for several clusters. Two manifests of one object are no rivals.
func rivalries(claimants []claimant) (findings []Finding) {
	first := map[string]cache.ObjectName{}
	for _, c := range claimants {
		if name := cache.MetaObjectToName(c); !standin.Is(c.Service) {
			first[dnsnames.StemOf(name)] = name
		}
	}
	for _, c := range claimants {
		for _, name := range dnsnames.Stated(c.Service) {
			holder, taken := first[name]
			if !taken {
				first[name] = cache.MetaObjectToName(c)
			} else if holder != cache.MetaObjectToName(c) {
				findings = append(findings, c.finding(preview.Problem{Severity: preview.Warning, Reason: problem.PrivateNameTaken,
					Field: namesField, Message: fmt.Sprintf("%q is also a name of %s, and only one of them gets it", name, holder)}))
			}
		}
	}
	return findings
}
