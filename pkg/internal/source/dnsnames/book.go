package dnsnames

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Options are what the operator has configured.
type Options struct {
	Settings config.Settings
	// CompleteAdoption replaces the official controller's forms of records, unless a Service says otherwise.
	CompleteAdoption bool
}

// Book holds the owners and the zone's records side by side, so that a stem can be planned without a call.
// It is not safe for concurrent use.
type Book struct {
	Options
	// GatewaysUnknown says that Gateways are turned on, but cannot be read.
	GatewaysUnknown bool

	slicesOf func(*v1.Service) []*discoveryv1.EndpointSlice
	remark   string
	zone     string
	// These all go by stem. records is nil until the zone has been read.
	records map[string][]pvtz.Record
	owners  map[string]*v1.Service
	// holders has the stem of the claimant that each name was given to.
	holders map[string]string
	// vacated has the stems whose Service or holder was seen to go, until their records are put right.
	vacated map[string]vacancy
	claims  claims
}

// vacancy says who has left a stem.
type vacancy int

const (
	holderLeft vacancy = iota + 1
	serviceLeft
)

// NewBook returns a book without owners or records.
func NewBook(options Options, slicesOf func(*v1.Service) []*discoveryv1.EndpointSlice) *Book {
	return &Book{
		Options: options, slicesOf: slicesOf, remark: Remark(options.Settings.ClusterID), claims: newClaims(),
		owners: map[string]*v1.Service{}, holders: map[string]string{}, vacated: map[string]vacancy{},
	}
}

// SetOwner takes a version of an owner. It returns the stems that this concerns, and those of them that are new to the owner.
func (b *Book) SetOwner(owner *v1.Service) (concerned, begun []string) {
	stem := stemOfOwner(owner)
	if old := b.owners[stem]; old != nil && old.UID != owner.UID {
		concerned = b.DropOwner(old)
	}
	wasKeeping := b.claims.keeping[stem]
	begun, ended := b.claims.state(owner, b.zone)
	if wasKeeping && !b.claims.keeping[stem] {
		concerned = append(concerned, b.unheld()...)
	}
	if b.owners[stem] == nil && isService(owner) {
		begun = append(begun, stem)
		delete(b.holders, stem)
	}
	b.owners[stem] = owner
	b.release(stem, ended)
	return slices.Concat(concerned, b.StemsOf(stem), ended), begun
}

// DropOwner forgets an owner that is gone, and returns the stems that this concerns.
func (b *Book) DropOwner(owner *v1.Service) []string {
	stem := stemOfOwner(owner)
	delete(b.owners, stem)
	b.vacated[stem] = serviceLeft
	concerned := []string{stem}
	if b.claims.keeping[stem] {
		concerned = append(concerned, b.unheld()...)
	}
	ended := b.claims.drop(stem)
	b.release(stem, ended)
	return append(ended, concerned...)
}

// unheld lists the stems that have our records and no owner. An earlier leader may have kept one for an owner who no longer states it.
func (b *Book) unheld() (stems []string) {
	for stem, records := range b.records {
		if b.owners[stem] == nil && b.holders[stem] == "" && slices.ContainsFunc(records, b.isOurs) {
			stems = append(stems, stem)
		}
	}
	return stems
}

func (b *Book) release(holder string, names []string) {
	for _, name := range names {
		if b.holders[name] == holder {
			delete(b.holders, name)
			b.vacated[name] = max(b.vacated[name], holderLeft)
		}
	}
}

// Owner is nil for a stem that is no Service's or stand-in's own.
func (b *Book) Owner(stem string) *v1.Service { return b.owners[stem] }

// StemsOf lists an owner's stem and its claims.
func (b *Book) StemsOf(stem string) []string { return append([]string{stem}, b.claims.names[stem]...) }

// Stems lists those that have an owner, a claim, or a record of this cluster or of the official controller.
func (b *Book) Stems() []string {
	stems := slices.Collect(maps.Keys(b.owners))
	stems = slices.AppendSeq(stems, maps.Keys(b.claims.claimants))
	stems = slices.AppendSeq(stems, maps.Keys(b.vacated))
	for stem, records := range b.records {
		if slices.ContainsFunc(records, b.isMarked) {
			stems = append(stems, stem)
		}
	}
	return lists.Union(stems)
}

func (b *Book) isOurs(record pvtz.Record) bool { return strings.EqualFold(record.Remark, b.remark) }

func isOfficial(record pvtz.Record) bool { return record.Remark == OfficialRemark }

func (b *Book) isMarked(record pvtz.Record) bool { return b.isOurs(record) || isOfficial(record) }

// Count is the number of records with the cluster's remark, or with the official one under the name of a Service.
func (b *Book) Count() (count int) {
	for stem, records := range b.records {
		for _, record := range records {
			if b.isOurs(record) || isOfficial(record) && b.owners[stem] != nil {
				count++
			}
		}
	}
	return count
}

// Zone is the zone's name, which is empty while it is not known.
func (b *Book) Zone() string { return b.zone }

// SetZone takes a read of the whole zone. It returns, for the stems that have an owner or a claim, the names that have lost a record.
func (b *Book) SetZone(name string, records []pvtz.Record) (missed map[string][]string) {
	if b.records == nil || name != b.zone {
		b.zone = name
		b.placeClaims()
	}
	before := b.records
	b.records = map[string][]pvtz.Record{}
	found := map[int64]bool{}
	for _, record := range records {
		stem := stemOfRecord(record)
		b.records[stem] = append(b.records[stem], record)
		found[record.ID] = true
	}
	missed = map[string][]string{}
	for stem, known := range before {
		for _, record := range known {
			if !found[record.ID] && (b.owners[stem] != nil || len(b.claims.claimants[stem]) > 0) {
				missed[stem] = append(missed[stem], record.Name)
			}
		}
	}
	return missed
}

// placeClaims reads all annotations again. When their claims were made is not known, so the age of the owner stands in for that.
func (b *Book) placeClaims() {
	b.claims = newClaims()
	oldestFirst := func(x, y *v1.Service) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(stemOfOwner(x), stemOfOwner(y)))
	}
	for _, owner := range slices.SortedFunc(maps.Values(b.owners), oldestFirst) {
		b.claims.state(owner, b.zone)
	}
	maps.DeleteFunc(b.holders, func(name, holder string) bool { return !slices.Contains(b.claims.claimants[name], holder) })
}

// SetName takes a read of one name in a stem.
func (b *Book) SetName(stem, name string, records []pvtz.Record) {
	others := lists.Without(b.records[stem], func(record pvtz.Record) bool { return record.Name == name })
	found := lists.Only(records, func(record pvtz.Record) bool { return record.Name == name && stemOfRecord(record) == stem })
	setOrDelete(b.records, stem, append(others, found...))
}

// Put takes a record that was added or updated.
func (b *Book) Put(record pvtz.Record) {
	b.Remove(record)
	stem := stemOfRecord(record)
	b.records[stem] = append(b.records[stem], record)
}

// Remove takes a record that was deleted.
func (b *Book) Remove(record pvtz.Record) {
	stem := stemOfRecord(record)
	setOrDelete(b.records, stem, slices.DeleteFunc(b.records[stem], func(other pvtz.Record) bool { return other.ID == record.ID }))
}

// Settle says that nothing of a stem's former Service or holder is left.
func (b *Book) Settle(stem string) { delete(b.vacated, stem) }
