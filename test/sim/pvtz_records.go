package sim

import (
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	longestDNSName = 253
	longestText    = 255
	dnsLabel       = `[A-Za-z0-9_]([A-Za-z0-9_-]{0,61}[A-Za-z0-9_])?`
)

var (
	remarkPattern     = regexp.MustCompile(`^[A-Za-z0-9\p{Han}_,.-]{0,50}$`)
	recordNamePattern = regexp.MustCompile(`^(@|(\*|` + dnsLabel + `)(\.` + dnsLabel + `)*)$`)
	targetPattern     = regexp.MustCompile(`^` + dnsLabel + `(\.` + dnsLabel + `)*\.?$`)
	srvNamePattern    = regexp.MustCompile(`^_[^.]+\._[^.]+(\.|$)`)
)

// checkRecord refuses a record that is malformed, or that cannot stand beside the others of its name.
func (c *Cloud) checkRecord(r *request, record ZoneRecord) error {
	switch {
	case !recordNamePattern.MatchString(record.Name):
		return r.invalid("Rr", "%q is not a name within a zone", record.Name)
	case len(c.privateZones.get(record.ZoneID).fullName(record.Name)) > longestDNSName:
		return r.invalid("Rr", "with the zone's name it has more than %d characters", longestDNSName)
	case !record.nameSuitsType() && !r.lenient:
		return r.invalid("Rr", "%q is not a name for a record of the type %s", record.Name, record.Type)
	case !record.valueSuitsType():
		return r.invalid("Value", "%q is not a value of the type %s", record.Value, record.Type)
	case record.Type == "MX" && record.Priority == 0:
		return r.missing("Priority")
	}
	for _, other := range c.zoneRecords.children(record.ZoneID) {
		if other.ID != record.ID && strings.EqualFold(other.Name, record.Name) && r.answers.Records.conflict(record, *other) {
			return refuse("Record.Invalid.Conflict", "The record conflicts with the %s record %d.", other.Type, other.ID)
		}
	}
	return nil
}

// conflict reports whether two records may not share a name. A disabled record counts like any other.
func (a RecordAnswers) conflict(one, other ZoneRecord) bool {
	switch {
	case one.Type != other.Type:
		return one.Type == "CNAME" || other.Type == "CNAME"
	case one.Type == "CNAME" && a.SingleCNAME:
		return true
	}
	return one.plainValue() == other.plainValue() && !a.StoresTwice
}

func (z ZoneRecord) nameSuitsType() bool {
	switch z.Type {
	case "SRV":
		return srvNamePattern.MatchString(z.Name)
	case "PTR":
		return !slices.ContainsFunc(strings.Split(z.Name, "."), func(label string) bool {
			_, err := strconv.ParseUint(label, 10, 8)
			return err != nil
		})
	}
	return true
}

func (z ZoneRecord) valueSuitsType() bool {
	switch z.Type {
	case "A", "AAAA":
		address, err := netip.ParseAddr(z.Value)
		return err == nil && address.Zone() == "" && address.Is4() == (z.Type == "A")
	case "TXT":
		return len(z.Value) <= longestText
	case "SRV":
		_, ok := parseSRV(z.Value)
		return ok
	}
	return isTarget(z.Value)
}

// isTarget reports whether a record may point at the text: it is a name, and no address.
func isTarget(text string) bool {
	_, err := netip.ParseAddr(text)
	return err != nil && targetPattern.MatchString(text) && len(plainName(text)) <= longestDNSName
}

// srv is the value of an SRV record.
type srv struct {
	priority, weight, port uint16
	target                 string
}

func parseSRV(value string) (parsed srv, ok bool) {
	words := strings.Split(value, " ")
	if len(words) != 4 {
		return srv{}, false
	}
	for i, field := range []*uint16{&parsed.priority, &parsed.weight, &parsed.port} {
		n, err := strconv.ParseUint(words[i], 10, 16)
		if err != nil {
			return srv{}, false
		}
		*field = uint16(n)
	}
	parsed.target = words[3]
	return parsed, isTarget(parsed.target)
}

// plainName is a name in lower case, without a dot at its end.
func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// plainValue is the one spelling of all values that mean the same.
func (z ZoneRecord) plainValue() string {
	if z.Type == "TXT" {
		return z.Value
	}
	if address, err := netip.ParseAddr(z.Value); err == nil {
		return address.String()
	}
	return plainName(z.Value)
}

// respeltValue means the same as the value, in a spelling that a caller is unlikely to have sent.
func (z ZoneRecord) respeltValue() string {
	if z.Type == "TXT" || !z.valueSuitsType() {
		return z.Value
	}
	if address, err := netip.ParseAddr(z.Value); err == nil {
		return strings.ToUpper(address.StringExpanded())
	}
	return plainName(z.Value) + "."
}
