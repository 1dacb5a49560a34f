package sim

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// attributes describes the settings of a listener or a server group, one row each.
type attributes []param

func (a attributes) of(protocol string) attributes {
	return where(a, func(p param) bool { return among(p.protocols, protocol) })
}

func (a attributes) changeable() attributes {
	return each(where(a, func(p param) bool { return !p.createOnly }), func(p param) param {
		p.mandatory = false
		return p
	})
}

// key is the name under which a setting is stored and read back.
func (p param) key() string { return cmp.Or(p.stored, p.name[strings.LastIndex(p.name, ".")+1:]) }

func (a attributes) settings() attributes {
	return where(a, func(p param) bool { return !strings.HasSuffix(p.name, ".N") })
}

func (a attributes) defaults() map[string]string {
	stored := map[string]string{}
	for _, p := range a {
		if p.fallback != "" {
			stored[p.key()] = p.fallback
		}
	}
	return stored
}

// updated returns a copy of stored in which only what the request sends has changed. An empty value counts as not sent.
func (a attributes) updated(r *request, stored map[string]string) map[string]string {
	stored = maps.Clone(stored)
	for _, p := range a.settings() {
		value := r.get(p.name)
		if p.kind == kindList {
			value = strings.Join(r.list(p.name), ",")
		}
		if value != "" {
			stored[p.key()] = value
		}
	}
	return stored
}

// render gives the stored settings their JSON types. One without a value is left out.
func (a attributes) render(stored map[string]string) object {
	fields := object{}
	for _, p := range a.settings() {
		value, set := stored[p.key()]
		switch {
		case !set:
		case p.kind == kindNumber:
			fields[p.key()] = atoi(value)
		case p.kind == kindFlag:
			fields[p.key()] = value == "true"
		case p.kind == kindList:
			fields[p.key()] = splitCSV(value)
		default:
			fields[p.key()] = value
		}
	}
	return fields
}

// requirement says that while one setting has a value, others must be set.
type requirement struct {
	when, is string
	needs    []string
}

func checkRequirements(stored map[string]string, requirements []requirement) error {
	for _, rule := range requirements {
		if i := slices.IndexFunc(rule.needs, func(name string) bool { return stored[name] == "" }); i >= 0 && stored[rule.when] == rule.is {
			return refuse("MissingParameter", "The parameter %s is required when %s is %s.", rule.needs[i], rule.when, rule.is)
		}
	}
	return nil
}

var tlsPolicies = []string{
	"tls_cipher_policy_1_0", "tls_cipher_policy_1_1", "tls_cipher_policy_1_2",
	"tls_cipher_policy_1_2_strict", "tls_cipher_policy_1_2_strict_with_1_3",
}
