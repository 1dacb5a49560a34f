package dnsnames

import (
	"cmp"
	"math"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// This file decides who holds a claimed name. That is not stored, so after a restart the records must tell.

// chooseHolder prefers the claimant that an earlier leader has given the name to.
func (b *Book) chooseHolder(name string) *v1.Service {
	claimants := b.claims.claimants[name]
	if b.holders[name] != "" || len(claimants) == 0 {
		return b.owners[b.holders[name]]
	}
	earlier := b.earlierHolder(name)
	if earlier == "" && b.mayHaveUnseenOwner(name) {
		return nil
	}
	b.holders[name] = cmp.Or(earlier, claimants[0])
	return b.owners[b.holders[name]]
}

// earlierHolder is the claimant that a name leads to, or empty. As a rival can copy the holder's address,
// one who was assigned it comes before those who only state it, and then the one who has had it longest.
func (b *Book) earlierHolder(name string) string {
	candidates := lists.Only(b.claims.claimants[name], func(claimant string) bool { return b.leadsTo(name, claimant) })
	if len(candidates) == 0 || b.vacated[name] != 0 {
		return ""
	}
	assigned := lists.Only(candidates, func(claimant string) bool {
		return !statesItsTargets(b.owners[claimant]) && b.hasValueOf(name, claimant)
	})
	if len(assigned) > 0 {
		candidates = assigned
	}
	return slices.MinFunc(candidates, func(x, y string) int { return cmp.Compare(b.firstAlike(name, x), b.firstAlike(name, y)) })
}

// statesItsTargets reports whether a Service's author is free to choose where its names lead.
func statesItsTargets(service *v1.Service) bool {
	return service.Spec.Type == v1.ServiceTypeExternalName || IsHeadless(service)
}

// leadsTo reports whether our records at a name have a value of an owner's, or one that its own name has had until now.
func (b *Book) leadsTo(name, owner string) bool {
	return b.firstAlike(name, owner) != noRecord || b.hasValueOf(name, owner)
}

func (b *Book) hasValueOf(name, owner string) bool {
	values := b.ourValues(name)
	return slices.ContainsFunc(b.subject(b.owners[owner]).entriesAt(name), func(entry pvtz.Entry) bool { return values[entry.Value] })
}

// noRecord comes after the id of any record.
const noRecord = math.MaxInt64

// firstAlike is the lowest id among the records at an owner's own name that have a value of another name's.
func (b *Book) firstAlike(name, owner string) int64 {
	values := b.ourValues(name)
	first := int64(noRecord)
	for _, record := range b.records[owner] {
		if record.Name == owner && b.isMarked(record) && values[record.Value] {
			first = min(first, record.ID)
		}
	}
	return first
}

func (b *Book) ourValues(name string) map[string]bool {
	values := map[string]bool{}
	for _, record := range lists.Only(b.records[name], b.isOurs) {
		values[record.Value] = true
	}
	return values
}

// mayHaveUnseenOwner reports whether a stem has records with our remark that could belong to an owner whom the book lacks.
func (b *Book) mayHaveUnseenOwner(stem string) bool {
	ours := lists.Only(b.records[stem], b.isOurs)
	if len(ours) == 0 || b.vacated[stem] != 0 {
		return false
	}
	// Every cluster that states no id has this one.
	if b.Settings.ClusterID == config.DefaultClusterID {
		return true
	}
	// Only a Service's own name has records below it.
	if slices.ContainsFunc(ours, func(record pvtz.Record) bool { return record.Name != stem }) {
		return false
	}
	for owner := range b.claims.keeping {
		if b.leadsTo(stem, owner) {
			return true
		}
	}
	return b.GatewaysUnknown
}
