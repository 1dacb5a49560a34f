package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// recordIDBase puts the IDs of records beyond what a float64 holds exactly, as their type int64 allows.
const recordIDBase = 1_900_000_000_000_000_000

// PrivateZone is a DNS zone that answers in the VPCs to which it is bound.
type PrivateZone struct {
	ID     string
	Name   string
	VPCIDs []string
}

func (z PrivateZone) identity() (id, parent string) { return z.ID, "" }

func (z PrivateZone) clone() PrivateZone {
	z.VPCIDs = slices.Clone(z.VPCIDs)
	return z
}

// fullName is the plain name in DNS of a record with this name.
func (z PrivateZone) fullName(name string) string {
	if name == "@" {
		return plainName(z.Name)
	}
	return plainName(name + "." + z.Name)
}

// ZoneRecord is one value of a name in a PrivateZone.
type ZoneRecord struct {
	ID       int64
	ZoneID   string
	Name     string // relative to the zone, or @; the API calls it Rr
	Type     string
	Value    string // as it was written
	TTL      int
	Priority int // of an MX record
	Remark   string
	Disabled bool
}

func recordKey(id int64) string { return strconv.FormatInt(id, 10) }

func (z ZoneRecord) identity() (id, parent string) { return recordKey(z.ID), z.ZoneID }

func (z ZoneRecord) clone() ZoneRecord { return z }

// String gives the name, the type and the value: "web.default.svc A 10.0.0.5".
func (z ZoneRecord) String() string { return z.Name + " " + z.Type + " " + z.Value }

// AddPrivateZone adds a zone. It needs a name, and is bound only to the VPCs that it names, which need not exist.
func (c *Cloud) AddPrivateZone(z PrivateZone) PrivateZone {
	defer c.edit()()
	if z.Name == "" {
		panic("sim: a private zone needs a name")
	}
	z.ID = cmp.Or(z.ID, strings.ReplaceAll(newUUID(), "-", ""))
	return c.privateZones.put(nil, z.clone()).clone()
}

// BindPrivateZone binds a zone to these VPCs and to no others. With none, it unbinds the zone.
func (c *Cloud) BindPrivateZone(id string, vpcIDs ...string) {
	defer c.edit()()
	c.privateZones.must(id).VPCIDs = slices.Clone(vpcIDs)
}

// RemovePrivateZone deletes a zone and its records.
func (c *Cloud) RemovePrivateZone(id string) {
	defer c.edit()()
	c.zoneRecords.removeChildren(c.privateZones.must(id).ID)
	c.privateZones.remove(id)
}

// AddZoneRecord adds a record without any check, by default to the default zone and with a TTL of 60. It gets a new ID.
func (c *Cloud) AddZoneRecord(record ZoneRecord) ZoneRecord {
	defer c.edit()()
	record.ZoneID = c.privateZones.must(cmp.Or(record.ZoneID, PrivateZoneID)).ID
	record.TTL = cmp.Or(record.TTL, defaultTTL)
	return *c.storeRecord(nil, record)
}

func (s *state) storeRecord(r *request, record ZoneRecord) *ZoneRecord {
	s.recordsMade++
	record.ID = recordIDBase + s.recordsMade
	return s.zoneRecords.put(r, record)
}

// EditZoneRecord changes or disables a record without any check. It keeps its ID and its zone. Edit must not call the Cloud.
func (c *Cloud) EditZoneRecord(id int64, edit func(*ZoneRecord)) {
	defer c.edit()()
	stored := c.zoneRecords.must(recordKey(id))
	zoneID := stored.ZoneID
	edit(stored)
	stored.ID, stored.ZoneID = id, zoneID
}

// RemoveZoneRecord deletes a record.
func (c *Cloud) RemoveZoneRecord(id int64) {
	defer c.edit()()
	c.zoneRecords.remove(recordKey(c.zoneRecords.must(recordKey(id)).ID))
}

// PrivateZones copies every zone.
func (c *Cloud) PrivateZones() []PrivateZone { return copyAll(c, c.privateZones, plain) }

// ZoneRecords copies the records of a zone, oldest first.
func (c *Cloud) ZoneRecords(zoneID string) []ZoneRecord {
	c.mu.Lock()
	defer c.mu.Unlock()
	return copies(c.zoneRecords.children(zoneID))
}
