package sim

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// savedLine is one line of a saved account.
type savedLine struct {
	Kind string
	// ByCaller says that the resource counts among the Leftovers.
	ByCaller bool `json:",omitempty"`
	Value    json.RawMessage
}

// savedCounters is what a saved account holds beside its tables.
type savedCounters struct {
	BandwidthPackages, SecurityPolicies map[string]bool
	AddressOwners                       map[string]string
	Allocated                           map[string]int
	LastCertID                          int
	RecordsMade                         int64
}

const countersKind = "counters"

type savedTable interface {
	name() string
	save() ([]savedLine, error)
	load(savedLine) error
}

func (s *state) savedTables() []savedTable {
	return []savedTable{
		s.vpcs, s.vswitches, s.routeTables, s.routes, s.instances, s.enis, s.eips, s.securityGroups, s.certificates,
		s.acls, s.clbs, s.clbListeners, s.clbGroups, s.nlbs, s.nlbListeners, s.nlbGroups, s.privateZones, s.zoneRecords,
	}
}

// Save writes the account as JSON lines, one for each resource. Call it while no job runs.
// It leaves out private keys, and what every account starts with.
func (c *Cloud) Save() ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var lines []savedLine
	for _, t := range c.savedTables() {
		more, err := t.save()
		if err != nil {
			return nil, err
		}
		lines = append(lines, more...)
	}
	counters, err := briefJSON(savedCounters{
		c.bandwidthPackages, c.securityPolicies, c.addressOwners, c.allocated, c.lastCertID, c.recordsMade,
	})
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, line := range append(lines, savedLine{Kind: countersKind, Value: counters}) {
		err = json.NewEncoder(&text).Encode(line)
		if err != nil {
			return nil, fmt.Errorf("save a %s: %w", line.Kind, err)
		}
	}
	return text.Bytes(), nil
}

// Load puts what Save wrote into a new Cloud that has no Network.
func (c *Cloud) Load(text []byte) error {
	defer c.edit()()
	for raw := range bytes.Lines(text) {
		var line savedLine
		err := decodeStrictly(raw, &line)
		if err != nil {
			return fmt.Errorf("read a saved account: %w", err)
		}
		err = c.loadLine(line)
		if err != nil {
			return fmt.Errorf("load a %s: %w", line.Kind, err)
		}
	}
	for _, group := range slices.Concat(c.clbGroups.all(), c.nlbGroups.all()) {
		for _, backend := range group.Backends {
			c.attachments[backend.attachmentKey()]++
		}
	}
	return nil
}

func (s *state) loadLine(line savedLine) error {
	for _, t := range s.savedTables() {
		if t.name() == line.Kind {
			return t.load(line)
		}
	}
	if line.Kind != countersKind {
		return errors.New("there is no table of that name")
	}
	var counters savedCounters
	err := decodeStrictly(line.Value, &counters)
	maps.Copy(s.bandwidthPackages, counters.BandwidthPackages)
	maps.Copy(s.securityPolicies, counters.SecurityPolicies)
	maps.Copy(s.addressOwners, counters.AddressOwners)
	maps.Copy(s.allocated, counters.Allocated)
	s.lastCertID, s.recordsMade = counters.LastCertID, counters.RecordsMade
	return err
}

func (t *table[T]) name() string { return t.kind }

func (t *table[T]) save() ([]savedLine, error) {
	var lines []savedLine
	for _, r := range t.rows {
		if slices.Contains([]string{VPCID, RouteTableID, VSwitchH, VSwitchI, PrivateZoneID}, r.id) {
			continue
		}
		value, err := briefJSON(r.value)
		if err != nil {
			return nil, fmt.Errorf("save the %s %s: %w", t.kind, r.id, err)
		}
		lines = append(lines, savedLine{Kind: t.kind, ByCaller: r.byCaller, Value: value})
	}
	return lines, nil
}

func (t *table[T]) load(line savedLine) error {
	var value T
	err := decodeStrictly(line.Value, &value)
	if err != nil {
		return err
	}
	// A clone has tags that can be written to, even if none were saved.
	t.put(&request{caller: line.ByCaller}, value.clone())
	return nil
}

// briefJSON encodes a struct without its private key and its empty fields.
func briefJSON(value any) (json.RawMessage, error) {
	whole, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage
	err = json.Unmarshal(whole, &fields)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(fields, func(name string, text json.RawMessage) bool {
		return name == "KeyPEM" || slices.Contains([]string{`""`, "0", "false", "null", "[]", "{}"}, string(text))
	})
	return json.Marshal(fields)
}

// decodeStrictly refuses unknown fields, so that renaming one cannot silently drop a part of a saved account.
func decodeStrictly(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}
