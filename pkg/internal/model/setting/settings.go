// Package setting is the schema of a balancer's attributes: their keys, values and rules. It knows no product and no annotation.
package setting

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The two values of a switch.
const (
	On  = "on"
	Off = "off"
)

// Settings holds values in their canonical form, so that equal text means equal meaning.
type Settings map[Key]string

// Has reports whether a setting is present, even if empty.
func (s Settings) Has(key Key) bool {
	_, ok := s[key]
	return ok
}

// IsOn reports whether a switch is on.
func (s Settings) IsOn(key Key) bool { return s[key] == On }

// Int returns a number, and whether it is set.
func (s Settings) Int(key Key) (int, bool) {
	n, err := strconv.Atoi(s[key])
	return n, err == nil
}

// List returns the items of a list.
func (s Settings) List(key Key) []string { return Items(s[key]) }

// With returns a copy of s overlaid with the others.
func (s Settings) With(others ...Settings) Settings {
	merged := make(Settings, len(s))
	maps.Copy(merged, s)
	for _, other := range others {
		maps.Copy(merged, other)
	}
	return merged
}

// Items splits a canonical list.
func Items(value string) []string {
	if value == "" {
		return nil
	}
	return strings.Split(value, ",")
}

// Set is the canonical form of a list whose order does not matter.
func Set(items []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), ",")
}

// Keys lists the keys in order.
func (s Settings) Keys() []Key { return slices.Sorted(maps.Keys(s)) }

// Access returns the settings that make up a listener's access control.
func (s Settings) Access() Settings {
	access := s.With()
	maps.DeleteFunc(access, func(key Key, _ string) bool { return !key.IsAccess() })
	return access
}

// HasAll reports whether s has each of some values, of which there is at least one.
func (s Settings) HasAll(values Settings) bool {
	return len(values) > 0 && !slices.ContainsFunc(values.Keys(), func(key Key) bool { return s[key] != values[key] })
}

// Pairs returns the items of a list of key=value.
func (s Settings) Pairs(key Key) map[string]string {
	pairs := map[string]string{}
	for _, item := range s.List(key) {
		name, value, _ := strings.Cut(item, "=")
		pairs[name] = value
	}
	return pairs
}
