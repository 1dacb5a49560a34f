package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// PrivateDNSNames concerns no balancer: source/dnsnames reads it, on Services of every type.
const PrivateDNSNames setting.Key = OwnPrefix + "private-dns-names"

func nameRows() []Row {
	return []Row{{Key: PrivateDNSNames,
		Help: "Further names in the private zone, for a Service of any type or a Gateway. Needs pvtz in --controllers.",
		Apart: &setting.Rule{Scope: Service, Removal: setting.Reset,
			Type: setting.Type{Allowed: "a list of names, each relative to the zone or in full"}}}}
}

// meansNames recognises PrivateDNSNames in a wrong spelling, or under the prefix for one port or one kind.
func (t *Table) meansNames(name string) bool {
	lower := strings.ToLower(name)
	if name == string(PrivateDNSNames) || !strings.Contains(lower, "dns") && !strings.Contains(lower, "names") {
		return false
	}
	suffix, ours := t.ownSuffix(name)
	row, near := t.Nearest(suffix[strings.LastIndex(suffix, ".")+1:])
	return ours && near && row.Key == PrivateDNSNames
}

// SlipsInNames reports the keys that seem to mean PrivateDNSNames. They only warn, as no setting of a balancer is meant.
func (t *Table) SlipsInNames(annotations map[string]string) (slips problem.List) {
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if t.meansNames(name) {
			slips.Add(problem.Warns, problem.UnknownAnnotation, name,
				"unknown annotation; did you mean %s? That has no form for one port or one kind", PrivateDNSNames)
		}
	}
	return slips
}
