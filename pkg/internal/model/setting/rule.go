package setting

import "slices"

// Scope is what a setting belongs to.
type Scope string

// The cloud resources that have settings.
const (
	Instance Scope = "instance"
	Listener Scope = "listener"
	Group    Scope = "server group"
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

// Removal is what happens when a setting that we applied is no longer asked for.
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

// Rule is what a setting means for one kind of balancer.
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
	// EmptyIsValue is set where an empty value means "none" rather than "not set".
	EmptyIsValue bool
	// Disruptive changes interrupt traffic.
	Disruptive bool
	Needs      []Need
	// Requires names the settings that must be present beside a value.
	Requires map[string][]Key
	// Official is the official controller's reading of a value, where it can differ from ours.
	// An empty result means "not set".
	Official func(raw string) string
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

// String words what a setting lacks.
func (n Need) String() string {
	if n.Value == "" {
		return string(n.Key)
	}
	return string(n.Key) + ": " + n.Value
}
