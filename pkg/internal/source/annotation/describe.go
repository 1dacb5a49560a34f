package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Description is a rule in words, for the reference page and the command line. A field is empty where there is nothing to say.
type Description struct {
	// Values are the valid values.
	Values string
	// Default is the value without the annotation, where it is confirmed and the same in every cluster.
	Default string
	// Protocols are those of the listeners that have the setting.
	Protocols string
	// Needs names the settings without which this one does nothing, and Requires those that must come with it.
	Needs, Requires string
	// Change is what a new value does, and Removal what taking the annotation away does.
	Change, Removal string
	// Parameter is the name of the setting in the cloud's API.
	Parameter string
}

// Describe puts a rule into words.
func Describe(r *setting.Rule) Description {
	d := Description{Values: r.Type.Allowed, Default: r.Default, Change: describeChange(r), Removal: describeRemoval(r), Parameter: r.Param}
	if r.EmptyIsValue {
		d.Values += ", or empty for none"
	}
	for _, value := range slices.Sorted(maps.Keys(r.ValueProtocols)) {
		d.Values += "; " + value + " only on " + joinProtocols(r.ValueProtocols[value])
	}
	for _, protocol := range slices.Sorted(maps.Keys(r.DefaultFor)) {
		d.Default += "; " + r.DefaultFor[protocol] + " on " + string(protocol)
	}
	if d.Protocols = joinProtocols(r.Protocols); d.Protocols == "" && (r.Scope == setting.Listener || r.Scope == setting.Group) {
		d.Protocols = "all"
	}
	var needs, requires []string
	for _, need := range r.Needs {
		if text := need.String(); len(need.Protocols) == 0 {
			needs = append(needs, text)
		} else if shared := slices.DeleteFunc(slices.Clone(need.Protocols), func(p setting.Protocol) bool { return !r.AppliesTo(p) }); len(shared) == len(r.Protocols) {
			needs = append(needs, text)
		} else if len(shared) > 0 {
			needs = append(needs, text+" ("+joinProtocols(shared)+")")
		}
	}
	for _, value := range slices.Sorted(maps.Keys(r.Requires)) {
		var keys []string
		for _, key := range r.Requires[value] {
			keys = append(keys, string(key))
		}
		requires = append(requires, value+" requires "+strings.Join(keys, " and "))
	}
	d.Needs, d.Requires = strings.Join(needs, "; "), strings.Join(requires, "; ")
	return d
}

func describeChange(r *setting.Rule) string {
	switch {
	case r.Change == setting.CreateOnly:
		return "refused"
	case r.Change == setting.CreateOnlyIgnored:
		return "ignored, with a warning"
	case r.Change == setting.Replaces && r.Scope == Service:
		return "replaces the listener"
	case r.Change == setting.Replaces:
		return "replaces the server group"
	case r.Disruptive:
		return "in place; interrupts traffic"
	}
	return "in place"
}

func describeRemoval(r *setting.Rule) string {
	if r.Removal == setting.Reset {
		return "reset"
	}
	return "keep"
}

func joinProtocols(protocols []setting.Protocol) string {
	names := make([]string, len(protocols))
	for i, protocol := range protocols {
		names[i] = string(protocol)
	}
	return strings.Join(names, ", ")
}
