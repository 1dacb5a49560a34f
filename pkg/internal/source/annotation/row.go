// Package annotation holds the one table of Service annotations, and its parser.
// Parsing, validation, diffing, linting and the reference page all come from that table.
package annotation

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
)

// The prefixes of annotation keys.
const (
	Prefix       = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-"
	LegacyPrefix = "service.beta.kubernetes.io/alicloud-loadbalancer-"
	OwnPrefix    = "alicloud-ccm.io/"
)

// Protocol is the protocol of a listener.
type Protocol string

// The protocols.
const (
	TCP    Protocol = "TCP"
	UDP    Protocol = "UDP"
	HTTP   Protocol = "HTTP"
	HTTPS  Protocol = "HTTPS"
	TCPSSL Protocol = "TCPSSL"
)

// Transport is the protocol of the Service port that a listener serves.
func (p Protocol) Transport() Protocol {
	if p == UDP {
		return UDP
	}
	return TCP
}

// EndsTLS reports whether a listener needs a certificate.
func (p Protocol) EndsTLS() bool { return p == HTTPS || p == TCPSSL }

// Key names a row: the part after Prefix, or the whole annotation if it has another prefix.
type Key string

// Annotation is the key as it is written on a Service.
func (k Key) Annotation() string {
	if strings.Contains(string(k), "/") {
		return string(k)
	}
	return Prefix + string(k)
}

// Scope is what a setting belongs to.
type Scope string

// The scopes. The first three are attributes of cloud resources; the others steer the controller.
const (
	Instance Scope = "instance"
	Listener Scope = "listener"
	Group    Scope = "server group"
	Backends Scope = "backends"
	Service  Scope = "Service"
)

// Change is what a new value does to an existing resource.
type Change int

// The ways in which a setting changes.
const (
	Mutable Change = iota
	// CreateOnly settings must match the resource.
	CreateOnly
	// CreateOnlyIgnored settings only earn a warning when they differ.
	CreateOnlyIgnored
	// Replaces means that the listener or group is made anew.
	Replaces
)

// Removal is what happens when an annotation that we applied is taken off the Service.
type Removal int

// The ways in which a removal acts.
const (
	// Keep leaves the cloud's value, and a condition says so.
	Keep Removal = iota
	// Reset returns to the default.
	Reset
)

// Need is a value of another setting without which this one does nothing.
type Need struct {
	Key Key
	// Value is empty if any value will do.
	Value string
	// Protocols limits the need to some listeners.
	Protocols []Protocol
	// Explicit needs are not met by a default, or by what the instance has already.
	Explicit bool
	// Strict needs are an error when an instance is created, as ignoring the setting could expose it.
	Strict bool
}

// Rule is what an annotation means for one kind.
type Rule struct {
	Key   Key
	Scope Scope
	Type  Type
	// Protocols is empty if the setting applies to all.
	Protocols []Protocol
	// ValueProtocols limits single values to some protocols.
	ValueProtocols map[string][]Protocol
	// Default is empty where there is none, or none that is confirmed. DefaultFor overrides it.
	Default    string
	DefaultFor map[Protocol]string
	// Sent defaults go into the create call, because the cloud's own differ.
	Sent bool
	// Initial defaults go into the create call too, but into no later one, so what exists keeps its value.
	Initial bool
	// Former is the default of earlier releases and of the official controller, which older resources still have.
	Former  string
	Change  Change
	Removal Removal
	// Param is the API parameter. Field is its name in replies, where that differs.
	Param, Field string
	// Update is the action that changes the setting, if not the resource's general one.
	// Settings with the same action change together.
	Update string
	// Later settings are not part of the create call.
	Later bool
	// EmptyIsValue is set where an empty annotation means "none" rather than "not set".
	EmptyIsValue bool
	// Disruptive changes interrupt traffic.
	Disruptive bool
	Needs      []Need
	// Requires names the settings that must be present beside a value.
	Requires map[string][]Key
	// official is the official controller's reading of a value, where it can differ from ours.
	// An empty result means "not set".
	official func(raw string) string
}

// Row is one annotation.
type Row struct {
	Key  Key
	Help string
	// Guards is set where a misspelt key could expose something, or lose it.
	Guards   bool
	CLB, NLB *Rule
}

// For returns the row's rule for a kind, or nil.
func (r Row) For(kind alibaba.Kind) *Rule {
	if kind == alibaba.NLB {
		return r.NLB
	}
	return r.CLB
}

// AppliesTo reports whether listeners or groups of a protocol have the setting.
func (r *Rule) AppliesTo(protocol Protocol) bool {
	return len(r.Protocols) == 0 || slices.Contains(r.Protocols, protocol)
}

// DefaultOn is the default for a protocol.
func (r *Rule) DefaultOn(protocol Protocol) string {
	if value, ok := r.DefaultFor[protocol]; ok {
		return value
	}
	return r.Default
}

// Table is the rows, with the look-ups that the rest of the controller needs. It is never changed.
type Table struct {
	rows  []Row
	byKey map[Key]Row
}

// NewTable builds the table.
func NewTable() *Table {
	t := &Table{
		rows:  slices.Concat(instanceRows(), listenerRows(), tlsRows(), healthRows(), backendRows(), ownRows()),
		byKey: map[Key]Row{},
	}
	for i := range t.rows {
		row := &t.rows[i]
		for _, rule := range []*Rule{row.CLB, row.NLB} {
			if rule != nil {
				rule.Key = row.Key
			}
		}
		t.byKey[row.Key] = *row
	}
	return t
}

// Rows lists the annotations in the order of the reference page.
func (t *Table) Rows() []Row { return t.rows }

// Row finds an annotation.
func (t *Table) Row(key Key) (Row, bool) {
	row, ok := t.byKey[key]
	return row, ok
}

// Rules returns one kind's view of the table.
func (t *Table) Rules(kind alibaba.Kind) *Rules {
	rules := &Rules{Kind: kind, table: t, byScope: map[Scope][]*Rule{}}
	for _, row := range t.rows {
		if rule := row.For(kind); rule != nil {
			rules.byScope[rule.Scope] = append(rules.byScope[rule.Scope], rule)
		}
	}
	return rules
}
