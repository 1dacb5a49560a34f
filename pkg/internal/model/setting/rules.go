package setting

import (
	"cmp"
	"slices"
	"strconv"
)

// Rules is the schema of one kind of balancer. It is never changed.
type Rules struct {
	byKey   map[Key]*Rule
	byScope map[Scope][]*Rule
}

// NewRules takes rules in the order in which their changes are made. What a rule needs must come before it.
func NewRules(rules ...*Rule) *Rules {
	r := &Rules{byKey: map[Key]*Rule{}, byScope: map[Scope][]*Rule{}}
	for _, rule := range rules {
		r.byKey[rule.Key] = rule
		r.byScope[rule.Scope] = append(r.byScope[rule.Scope], rule)
	}
	return r
}

// Get returns the rule of a key, or nil if the kind has none.
func (r *Rules) Get(key Key) *Rule { return r.byKey[key] }

// Defaults returns what a new resource has if nothing else is asked.
func (r *Rules) Defaults(scope Scope, protocol Protocol) Settings {
	defaults := Settings{}
	for _, rule := range r.In(scope, protocol) {
		if value := rule.DefaultOn(protocol); value != "" {
			defaults[rule.Key] = value
		}
	}
	return defaults
}

// All lists the rules of one kind of resource, whatever their protocols.
func (r *Rules) All(scope Scope) []*Rule { return r.byScope[scope] }

// In lists the rules of one kind of resource. The protocol plays no part for the instance.
func (r *Rules) In(scope Scope, protocol Protocol) []*Rule {
	var rules []*Rule
	for _, rule := range r.byScope[scope] {
		if rule.AppliesTo(protocol) {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Pick returns the values that belong on one kind of resource.
func (r *Rules) Pick(values Settings, scope Scope, protocol Protocol) Settings {
	picked := Settings{}
	for _, rule := range r.In(scope, protocol) {
		value, ok := values[rule.Key]
		if only, limited := rule.ValueProtocols[value]; ok && (!limited || slices.Contains(only, protocol)) {
			picked[rule.Key] = value
		}
	}
	return picked
}

// Unmet returns the first need of a rule that is not met by the asked values, then
// the existing ones, then the defaults.
func (r *Rules) Unmet(rule *Rule, protocol Protocol, asked, existing Settings) (Need, bool) {
	for _, need := range rule.Needs {
		if len(need.Protocols) > 0 && !slices.Contains(need.Protocols, protocol) {
			continue
		}
		value := asked[need.Key]
		if !need.Explicit {
			value = cmp.Or(value, existing[need.Key], r.Get(need.Key).DefaultOn(protocol))
		}
		if value == "" || need.Value != "" && value != need.Value {
			return need, true
		}
	}
	return Need{}, false
}

// Complete makes settings fit for a call that carries all of them: it adds the defaults that
// we send, and drops what does nothing or is not a valid value.
func (r *Rules) Complete(settings Settings, scope Scope, protocol Protocol) Settings {
	complete := Settings{}
	for _, rule := range r.In(scope, protocol) {
		value, err := rule.Type.Parse(settings[rule.Key])
		if err != nil || value == "" {
			value = ""
			if rule.Sent {
				value = rule.DefaultOn(protocol)
			}
		}
		if _, unmet := r.Unmet(rule, protocol, settings, nil); value != "" && !unmet {
			complete[rule.Key] = value
		}
	}
	return complete
}

// Encode writes settings as API parameters. Those without a parameter are the driver's to send.
func (r *Rules) Encode(settings Settings, params map[string]string) {
	for key, value := range settings {
		switch rule := r.Get(key); {
		case rule == nil || rule.Param == "" || value == "":
		case rule.Type.Indexed:
			for i, item := range Items(value) {
				params[rule.Param+"."+strconv.Itoa(i+1)] = item
			}
		case rule.Type.Boolean:
			params[rule.Param] = strconv.FormatBool(value == On)
		default:
			params[rule.Param] = value
		}
	}
}

// Decode reads the settings of a resource from the flattened fields of a reply.
func (r *Rules) Decode(fields map[string]string, scope Scope, protocol Protocol) Settings {
	settings := Settings{}
	for _, rule := range r.In(scope, protocol) {
		text := fields[cmp.Or(rule.Field, rule.Param)]
		if text == "" {
			continue
		}
		// The cloud may know values that we do not; they stay as they are.
		if value, err := rule.Type.Parse(text); err == nil {
			text = value
		}
		settings[rule.Key] = text
	}
	return settings
}
