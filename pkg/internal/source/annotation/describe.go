package annotation

import (
	"maps"
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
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
		d.Values += "; " + value + " only on " + join(r.ValueProtocols[value], ", ")
	}
	for _, protocol := range slices.Sorted(maps.Keys(r.DefaultFor)) {
		d.Default += "; " + r.DefaultFor[protocol] + " on " + string(protocol)
	}
	d.Protocols = join(r.Protocols, ", ")
	if d.Protocols == "" && (r.Scope == setting.Listener || r.Scope == setting.Group) {
		d.Protocols = "all"
	}
	var needs, requires []string
	for _, need := range r.Needs {
		shared := lists.Only(need.Protocols, r.AppliesTo)
		if len(need.Protocols) == 0 || len(shared) == len(r.Protocols) {
			needs = append(needs, need.String())
		} else if len(shared) > 0 {
			needs = append(needs, need.String()+" ("+join(shared, ", ")+")")
		}
	}
	for _, value := range slices.Sorted(maps.Keys(r.Requires)) {
		requires = append(requires, value+" requires "+join(r.Requires[value], " and "))
	}
	d.Needs = strings.Join(needs, "; ")
	d.Requires = strings.Join(requires, "; ")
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

func join[T ~string](items []T, separator string) string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = string(item)
	}
	return strings.Join(names, separator)
}
