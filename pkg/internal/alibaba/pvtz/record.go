package pvtz

import (
	"net/netip"
	"strings"
)

// Type is the type of a DNS record.
type Type string

// The types that the controller knows. A zone may hold others.
const (
	A     Type = "A"
	AAAA  Type = "AAAA"
	CNAME Type = "CNAME"
	SRV   Type = "SRV"
	PTR   Type = "PTR"
)

// Entry is one answer that a zone gives. Entries that mean the same are equal.
type Entry struct {
	// Name is relative to the zone.
	Name  string
	Type  Type
	Value string
}

// NewEntry evens out letter case, final dots, spaces and the forms of an address.
func NewEntry(name string, recordType Type, value string) Entry {
	value = strings.TrimSuffix(strings.Join(strings.Fields(strings.ToLower(value)), " "), ".")
	address, err := netip.ParseAddr(value)
	if err == nil {
		value = address.String()
	}
	return Entry{Name: strings.ToLower(name), Type: recordType, Value: value}
}

// String reads as a line of a zone file.
func (e Entry) String() string { return e.Name + " " + string(e.Type) + " " + e.Value }

// Excludes reports whether DNS forbids two entries side by side: a CNAME must be alone at its name.
func (e Entry) Excludes(other Entry) bool {
	return e.Name == other.Name && e != other && (e.Type == CNAME || other.Type == CNAME)
}

// Record is an entry as the zone stores it.
type Record struct {
	Entry
	ID     int64
	TTL    int
	Remark string
	// Disabled says that the record answers no query.
	Disabled bool
}
