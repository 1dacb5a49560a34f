package dnsnames

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// wish is what one stem should have, beside the records that may be changed for that.
type wish struct {
	stem, zone, remark string
	ttl                int
	entries            []pvtz.Entry
	ours               []pvtz.Record
	// claimed says that the stem is not the owner's own.
	claimed bool
	// keepsOfficialTTL accepts any TTL on the official controller's records.
	keepsOfficialTTL bool
}

// leave takes all that is at some names out of the wish, so that they stay as they are.
func (w *wish) leave(names map[string]bool) {
	w.entries = slices.DeleteFunc(w.entries, func(entry pvtz.Entry) bool { return names[entry.Name] })
	w.ours = slices.DeleteFunc(w.ours, func(record pvtz.Record) bool { return names[record.Name] })
}

// keepOfficialForms wishes for such records in place of our entries at their names.
func (w *wish) keepOfficialForms(service subject) {
	w.keepsOfficialTTL = true
	var kept []pvtz.Entry
	names := map[string]bool{}
	for _, record := range w.ours {
		if isOfficial(record) && !record.Disabled && service.officialWouldWrite(record.Entry) {
			kept = append(kept, record.Entry)
			names[record.Name] = true
		}
	}
	w.entries = slices.DeleteFunc(w.entries, func(entry pvtz.Entry) bool { return names[entry.Name] })
	w.entries = sorted(append(w.entries, kept...))
}

// dropLoop gives up a stem that would be an alias of itself.
func (w *wish) dropLoop() (dropped bool) {
	dropped = slices.Contains(w.entries, pvtz.Entry{Name: w.stem, Type: pvtz.CNAME, Value: FullName(w.stem, w.zone)})
	if dropped {
		w.entries, w.ours = nil, nil
	}
	return dropped
}

// yieldTo keeps our entries away from names that have foreign records, and returns one such record for each name.
// Where ours came first, they go on following their owner, as far as the zone allows that.
func (w *wish) yieldTo(foreign []pvtz.Record) (obstacles []pvtz.Record) {
	held, told, frozen := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, record := range w.ours {
		held[record.Name] = true
	}
	wished := map[string]pvtz.Entry{}
	for _, entry := range w.entries {
		wished[entry.Name] = entry
	}
	supplied := map[pvtz.Entry]bool{}
	for _, record := range foreign {
		entry, wanted := wished[record.Name]
		if !wanted || !w.claimed && !competes(record.Entry, entry) {
			continue
		}
		if !told[record.Name] {
			obstacles = append(obstacles, record)
		}
		told[record.Name] = true
		supplied[record.Entry] = true
		frozen[record.Name] = frozen[record.Name] || !held[record.Name] || record.Excludes(entry)
	}
	for _, record := range w.ours {
		delete(supplied, record.Entry)
	}
	w.entries = slices.DeleteFunc(w.entries, func(entry pvtz.Entry) bool { return supplied[entry] })
	// The names of pods and ports would lead clients to another's Service.
	if frozen[w.stem] && !held[w.stem] {
		w.entries = nil
	}
	w.leave(frozen)
	return obstacles
}

// competes reports whether a foreign entry would share or take the clients of ours, which a TXT record beside an address does not.
func competes(foreign, ours pvtz.Entry) bool {
	return ours.Type == pvtz.CNAME || slices.Contains([]pvtz.Type{ours.Type, pvtz.A, pvtz.AAAA, pvtz.CNAME}, foreign.Type)
}

// meaning is the entry that a record stands for. While the zone's name is not known, a full SRV target passes for a relative one.
func (w *wish) meaning(record pvtz.Record) pvtz.Entry {
	entry := record.Entry
	before, _, full := strings.Cut(entry.Value, w.stem+".")
	if w.zone == "" && entry.Type == pvtz.SRV && full {
		entry.Value = before + w.stem
	}
	return entry
}
