package dnsnames

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// Verb says what a change does.
type Verb string

// The verbs.
const (
	Add Verb = "add"
	// Replace puts a record in the place of one that DNS forbids beside it.
	Replace Verb = "replace"
	SetTTL  Verb = "set-ttl"
	Delete  Verb = "delete"
)

// Change concerns one record. Add has no Old, and Delete no New.
type Change struct {
	Verb     Verb
	Old, New pvtz.Record
	// Waits says that the change must not be made if an earlier one at its name has failed.
	Waits bool
	// MakesWayFor is set in a Delete that has no use unless that record can then be added.
	MakesWayFor *pvtz.Record
}

// Name is the name that the change is made at.
func (c Change) Name() string { return cmp.Or(c.New.Name, c.Old.Name) }

func (c Change) String() string {
	switch c.Verb {
	case Add:
		return fmt.Sprintf("add %s", c.New.Entry)
	case Replace:
		return fmt.Sprintf("replace %s by %s %s", c.Old.Entry, c.New.Type, c.New.Value)
	case SetTTL:
		return fmt.Sprintf("change the TTL of %s from %d to %d", c.Old.Entry, c.Old.TTL, c.New.TTL)
	}
	return fmt.Sprintf("delete %s", c.Old.Entry)
}

// question is what a client asks for.
type question struct {
	name       string
	recordType pvtz.Type
}

// changes lists new values before old ones go. Only what is in the way of a new one goes first, and the last of that in one step with it.
func (w *wish) changes() (changes []Change) {
	live, stale, unusable := w.sortOut()
	for _, record := range unusable {
		changes = append(changes, Change{Verb: Delete, Old: record})
	}
	answered := map[question]bool{}
	staleAt := map[string][]pvtz.Record{}
	for _, record := range stale {
		staleAt[record.Name] = append(staleAt[record.Name], record)
	}
	cleared := map[string]bool{}
	var retimed []Change
	for _, entry := range w.entries {
		wanted := pvtz.Record{Entry: entry, TTL: w.ttl, Remark: w.remark}
		record, exists := live[entry]
		switch {
		case exists:
			answered[question{entry.Name, entry.Type}] = true
			retimed = append(retimed, w.retime(record)...)
		case !cleared[entry.Name] && isInTheWay(staleAt[entry.Name], entry):
			changes = append(changes, replacement(staleAt[entry.Name], wanted)...)
			cleared[entry.Name] = true
		default:
			changes = append(changes, Change{Verb: Add, New: wanted, Waits: cleared[entry.Name]})
		}
	}
	for _, record := range stale {
		if !cleared[record.Name] {
			changes = append(changes, Change{Verb: Delete, Old: record, Waits: !answered[question{record.Name, record.Type}]})
		}
	}
	return append(changes, retimed...)
}

// sortOut finds one record for each entry that has any.
func (w *wish) sortOut() (live map[pvtz.Entry]pvtz.Record, stale, unusable []pvtz.Record) {
	wanted := map[pvtz.Entry]bool{}
	for _, entry := range w.entries {
		wanted[entry] = true
	}
	live = map[pvtz.Entry]pvtz.Record{}
	for _, record := range w.ours {
		entry := w.meaning(record)
		_, repeated := live[entry]
		switch {
		case record.Disabled, w.wouldInherit(record):
			unusable = append(unusable, record)
		case wanted[entry] && !repeated:
			live[entry] = record
		default:
			stale = append(stale, record)
		}
	}
	slices.SortStableFunc(stale, srvFirst)
	return live, stale, unusable
}

// wouldInherit reports whether a claim would keep, or change in place, an official record of a Service that is gone.
// The bare remark would stay, and without that Service it marks the record as someone else's.
func (w *wish) wouldInherit(record pvtz.Record) bool {
	return w.claimed && isOfficial(record) &&
		slices.ContainsFunc(w.entries, func(entry pvtz.Entry) bool { return entry == record.Entry || entry.Excludes(record.Entry) })
}

// srvFirst is the order in which records go, as SRV points to the others.
func srvFirst(a, b pvtz.Record) int { return cmp.Compare(b.Type, a.Type) }

// isInTheWay looks at one record only: if any at a name is a CNAME, all are.
func isInTheWay(stale []pvtz.Record, entry pvtz.Entry) bool {
	return len(stale) > 0 && stale[0].Excludes(entry)
}

// replacement keeps the name resolving by the last of the old records, which is an A record if there is any.
func replacement(old []pvtz.Record, wanted pvtz.Record) (changes []Change) {
	last := len(old) - 1
	for _, record := range old[:last] {
		changes = append(changes, Change{Verb: Delete, Old: record, Waits: true, MakesWayFor: &wanted})
	}
	return append(changes, Change{Verb: Replace, Old: old[last], New: wanted, Waits: true})
}

// retime changes nothing for a record whose TTL the read has left out.
func (w *wish) retime(record pvtz.Record) []Change {
	if record.TTL == w.ttl || record.TTL == 0 || w.keepsOfficialTTL && isOfficial(record) {
		return nil
	}
	wanted := record
	wanted.TTL = w.ttl
	return []Change{{Verb: SetTTL, Old: record, New: wanted}}
}
