package sim

import (
	"reflect"
	"slices"
	"strings"
)

const nlbTTL = 60

// Resolution is what a client in the default VPC learns about a name. Names are in lower case and end without a dot.
type Resolution struct {
	// Exists is false if the answer is NXDOMAIN. That is also so if a CNAME leads to a name that a zone or NLB lacks.
	Exists bool
	// Aliases are the targets of the CNAMEs that were followed, in order. One that leads out of the cloud is the last.
	Aliases []string
	// Values are those of the type that was asked for, sorted and each once. An SRV's is "0 100 80 web.example".
	Values []string
}

// ResolveName answers a query for a full name and a type such as "A", as DNSAddress would, but without a socket.
func (c *Cloud) ResolveName(name, recordType string) Resolution {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resolution(name, recordType)
}

func (s *state) resolution(name, recordType string) Resolution {
	records, exists := s.query(name, recordType)
	found := Resolution{Exists: exists}
	for _, record := range records {
		if record.Type == recordType {
			found.Values = append(found.Values, record.Value)
		} else {
			found.Aliases = append(found.Aliases, record.Value)
		}
	}
	slices.Sort(found.Values)
	return found
}

// query returns the records of an answer, with full names and plain values. Of several CNAMEs it follows the oldest.
// Every target counts as a full name, so one that lacks the zone's name leads nowhere.
func (s *state) query(name, recordType string) (records []ZoneRecord, exists bool) {
	name = plainName(name)
	for !slices.ContainsFunc(records, func(followed ZoneRecord) bool { return followed.Name == name }) {
		held, exists, ours := s.recordsAt(name)
		if !ours {
			return records, len(records) > 0
		}
		alias := slices.IndexFunc(held, func(record ZoneRecord) bool { return record.Type == "CNAME" })
		if alias < 0 || recordType == "CNAME" {
			return append(records, where(held, func(record ZoneRecord) bool { return record.Type == recordType })...), exists
		}
		records, name = append(records, held[alias]), held[alias].Value
	}
	return records, true // The CNAMEs form a loop.
}

// recordsAt returns the records of all types that answer for a name. Ours is false if it lies outside the cloud.
func (s *state) recordsAt(name string) (records []ZoneRecord, exists, ours bool) {
	if zone := s.zoneOf(name); zone != nil {
		records, exists = s.recordsInZone(zone, name)
		return records, exists, true
	}
	id, _, _ := strings.Cut(name, ".")
	lb := s.nlbs.get(id)
	if lb == nil || lb.DNSName != name {
		return nil, false, name == nlbDNSName(id)
	}
	return each(lb.published(), func(address string) ZoneRecord {
		record := ZoneRecord{Name: name, Type: "A", Value: address, TTL: nlbTTL}
		if isIPv6(address) {
			record.Type = "AAAA"
		}
		return record
	}), true, true
}

func isWithin(name, domain string) bool { return name == domain || strings.HasSuffix(name, "."+domain) }

// zoneOf returns the innermost zone around a name that is bound to the default VPC, or nil.
func (s *state) zoneOf(name string) (found *PrivateZone) {
	for _, zone := range s.privateZones.all() {
		if slices.Contains(zone.VPCIDs, VPCID) && isWithin(name, plainName(zone.Name)) && (found == nil || len(zone.Name) > len(found.Name)) {
			found = zone
		}
	}
	return found
}

// recordsInZone follows RFC 4592: a name exists if a record is at or under it, and one that does not takes the wildcard
// of its nearest ancestor that does.
func (s *state) recordsInZone(zone *PrivateZone, name string) (records []ZoneRecord, exists bool) {
	var served []ZoneRecord
	for _, stored := range s.zoneRecords.children(zone.ID) {
		if !stored.Disabled {
			record := *stored
			record.Name = zone.fullName(record.Name)
			served = append(served, record)
		}
	}
	has := func(domain string) bool {
		return domain == plainName(zone.Name) || slices.ContainsFunc(served, func(r ZoneRecord) bool { return isWithin(r.Name, domain) })
	}
	source := name
	for ancestor := name; !has(ancestor); source = "*." + ancestor {
		_, ancestor, _ = strings.Cut(ancestor, ".")
	}
	for _, record := range served {
		if record.Name != source || !record.valueSuitsType() {
			continue
		}
		record.Name, record.Value = name, record.plainValue()
		if !slices.ContainsFunc(records, func(other ZoneRecord) bool { return other.Type == record.Type && other.Value == record.Value }) {
			records = append(records, record)
		}
	}
	return records, has(source)
}

// NameWatch keeps every state through which a name passes.
type NameWatch struct {
	cloud            *Cloud
	name, recordType string
	states           []Resolution
}

// WatchName resolves a full name now, and again after each change of the account for as long as the Cloud runs.
func (c *Cloud) WatchName(name, recordType string) *NameWatch {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &NameWatch{cloud: c, name: name, recordType: recordType}
	w.look()
	c.watches = append(c.watches, w)
	return w
}

func (w *NameWatch) look() {
	now := w.cloud.resolution(w.name, w.recordType)
	if len(w.states) == 0 || !reflect.DeepEqual(now, w.states[len(w.states)-1]) {
		w.states = append(w.states, now)
	}
}

// States returns the answers so far, oldest first. Each differs from the one before.
func (w *NameWatch) States() []Resolution {
	w.cloud.mu.Lock()
	defer w.cloud.mu.Unlock()
	return each(w.states, func(state Resolution) Resolution {
		state.Aliases, state.Values = slices.Clone(state.Aliases), slices.Clone(state.Values)
		return state
	})
}

// Gaps counts the times that the name has had values, and then none.
func (w *NameWatch) Gaps() int {
	gaps, states := 0, w.States()
	for i := 1; i < len(states); i++ {
		if len(states[i-1].Values) > 0 && len(states[i].Values) == 0 {
			gaps++
		}
	}
	return gaps
}
