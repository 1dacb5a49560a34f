package lb

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// comparison is the settings of one existing resource, beside those that are asked of it.
type comparison struct {
	scope         setting.Scope
	protocol      setting.Protocol
	wanted, found setting.Settings
	// resets gives the defaults that depend on the Service.
	resets setting.Settings
	// retired settings stay if the resource has them all.
	retired setting.Settings
	// unproven is set where only the record says that we applied a setting.
	unproven bool
}

// differences returns the mutable settings that must be written, resets included.
// It takes those that must stay as they are out of c.wanted, as a driver may send all of that.
func (p *planner) differences(c comparison) setting.Settings {
	// A rule's needs come before it in the table, so target is always far enough along to judge them.
	target, changed := c.wanted.With(), setting.Settings{}
	var withheld []setting.Key
	for _, rule := range p.In(c.scope, c.protocol) {
		// The check's port stays in the record for good. It shows that a node check is ours, should a lagging read have brought it back.
		ourNodeCheck := endsNodeCheck(c, rule.Key) && slices.Contains(p.desired.Record.Settings, setting.HealthCheckPort)
		recorded := ourNodeCheck || slices.Contains(p.desired.Record.Settings, rule.Key)
		switch {
		case slices.Contains(p.desired.Waiting, rule.Key):
			delete(target, rule.Key)
			withheld = append(withheld, rule.Key)
			if recorded {
				p.linger(rule.Key)
			}
		case c.wanted.Has(rule.Key):
		case c.retired.Has(rule.Key) && hasAll(c.found, c.retired):
		case recorded:
			p.handleRemoval(c, rule, target)
		default:
			p.noteUnexplained(c, rule)
		}
		value, wanted := target[rule.Key]
		need, idle := p.Unmet(rule, c.protocol, target, c.found)
		switch {
		case wanted && idle && slices.Contains(p.desired.Waiting, need.Key):
			withheld = append(withheld, rule.Key)
		case !wanted || rule.Change != setting.Mutable || rule.Type.Satisfied(value, found(c, rule)):
		case p.limited() && !p.essential(c, rule.Key, value):
			withheld = append(withheld, rule.Key)
		default:
			changed[rule.Key] = value
		}
	}
	for _, key := range withheld {
		delete(c.wanted, key)
	}
	return changed
}

// afterRecentResets returns the found settings as they are once our last resets show. An update may carry
// all present values, and would otherwise bring back from a lagging read one that the record no longer names.
func (p *planner) afterRecentResets(c comparison) setting.Settings {
	found := c.found.With()
	for _, key := range p.desired.Record.Notes.RecentResets() {
		rule := p.Get(key)
		removed := !c.wanted.Has(key) && !slices.Contains(p.desired.Record.Settings, key)
		if rule != nil && removed && !c.unproven && found.Has(key) && rule.Removal == setting.Reset && rule.DefaultOn(c.protocol) != "" {
			found[key] = rule.DefaultOn(c.protocol)
		}
	}
	return found
}

func (p *planner) linger(key setting.Key) {
	p.plan.Lingering = Union(p.plan.Lingering, []setting.Key{key})
}

// found is the present value. The cloud leaves out a switch that is off and a number that is 0.
func found(c comparison, rule *setting.Rule) string {
	if value, ok := c.found[rule.Key]; ok {
		return value
	}
	if byDefault := rule.DefaultOn(c.protocol); byDefault == setting.Off || byDefault == "0" {
		return byDefault
	}
	return ""
}

// handleRemoval deals with a setting that we applied and that is no longer asked for.
func (p *planner) handleRemoval(c comparison, rule *setting.Rule, target setting.Settings) {
	present, byDefault := c.found[rule.Key], cmp.Or(c.resets[rule.Key], rule.DefaultOn(c.protocol))
	if present == "" || rule.Change != setting.Mutable && byDefault == "" {
		return
	}
	_, idle := p.Unmet(rule, c.protocol, target, c.found)
	resets := !idle && rule.Removal == setting.Reset && byDefault != "" && !c.unproven && (!p.desired.SuspendResets || endsNodeCheck(c, rule.Key))
	// An earlier release kept such a value after its removal, and the backends may count on it. No audit takes it from them.
	resets = resets && (!rule.Disruptive || p.desired.Edited)
	if resets {
		target[rule.Key] = byDefault
	}
	// A check port that was reset to the backend's port must go on following that port.
	follows := rule.Key == setting.HealthCheckPort && rule.Default == ""
	if follows || !resets && present != byDefault {
		p.linger(rule.Key)
	}
	if !resets && !idle && present != byDefault && !p.stillAnnotated(rule.Key) {
		why := "set the annotation to the value that you want"
		if rule.Removal == setting.Reset && p.desired.SuspendResets {
			why = "it is reset once the Service has no unknown annotation"
		} else if rule.Removal == setting.Reset && rule.Disruptive && !c.unproven {
			why = "it is reset at the next edit, so set the annotation if the backends need it"
		}
		p.report(problem.Warns, problem.SettingKept, rule.Key, "was removed, but the %s keeps %s; %s", c.scope, setting.Show(present), why)
	}
}

// checkOnePort reports the backends that a listener cannot check. Once it has had a port to check, it cannot return to each backend's own.
func (p *planner) checkOnePort(port Port, c comparison, group WantedGroup) {
	_, off := p.Unmet(p.Get(setting.HealthCheckPort), c.protocol, c.wanted, c.found)
	if off || c.wanted.Has(setting.HealthCheckPort) || !c.found.Has(setting.HealthCheckPort) || !slices.Contains(p.desired.Record.Settings, setting.HealthCheckPort) {
		return
	}
	if i := slices.IndexFunc(group.Backends, func(b Backend) bool { return !b.Draining && b.Port != group.BackendPort }); i >= 0 {
		p.plan.Problems.Add(problem.Degrades, problem.BackendSkipped, "port "+port.String(),
			"the health check is bound to port %d, so backends on port %d fail it; remove the port from the Service and add it again", group.BackendPort, group.Backends[i].Port)
	}
}

// stillAnnotated reports whether a setting that misses one resource is on the Service all the same:
// it reaches another resource, or a problem already says why it reaches none.
func (p *planner) stillAnnotated(key setting.Key) bool {
	return slices.Contains(p.desired.Keys(), key) || slices.ContainsFunc(p.desired.Problems, func(known problem.Problem) bool {
		return known.Effect != problem.Holds && (known.Field == annotation.Of(key) || known.Field == annotation.LegacyPrefix+string(key))
	})
}

// settingSteps makes one step from base for each action that the changed settings need, in the table's order.
func (p *planner) settingSteps(base Step, c comparison, changed setting.Settings) []*Step {
	var steps []*Step
	for _, rule := range p.In(c.scope, c.protocol) {
		value, ok := changed[rule.Key]
		if !ok {
			continue
		}
		i := slices.IndexFunc(steps, func(s *Step) bool { return s.Action == rule.Update })
		if i < 0 {
			step := base
			step.Action, step.Settings, step.Found, step.Wanted = rule.Update, setting.Settings{}, c.found, c.wanted
			i, steps = len(steps), append(steps, &step)
		}
		step := steps[i]
		step.Settings[rule.Key] = value
		step.Changes = append(step.Changes, Change{Field: string(rule.Key), Found: c.found[rule.Key], Wanted: value})
		step.Disruptive = step.Disruptive || rule.Disruptive && c.found != nil
	}
	return steps
}

// initial returns the settings of a new listener or group, with the defaults that only new ones get.
func (p *planner) initial(wanted setting.Settings, scope setting.Scope, protocol setting.Protocol, group WantedGroup) setting.Settings {
	defaults := setting.Settings{}
	for _, rule := range p.In(scope, protocol) {
		if rule.Initial {
			defaults[rule.Key] = rule.DefaultOn(protocol)
		}
	}
	if group.NodeCheck && wanted[setting.HealthCheckURI] == NodeCheckPath {
		// When a pod moves, the new node must pass the check before the old one fails it, and both within a short preStop sleep.
		defaults[setting.HealthCheckInterval], defaults[setting.HealthyThreshold], defaults[setting.UnhealthyThreshold] = "2", "2", "3"
	}
	settings := defaults.With(wanted)
	for _, key := range p.desired.Waiting {
		if !defaults.Has(key) {
			delete(settings, key)
		}
	}
	return settings
}

// splitLater divides the settings of a new resource into those of the create call and those that follow it.
func (p *planner) splitLater(wanted setting.Settings, scope setting.Scope, protocol setting.Protocol) (first, later setting.Settings) {
	first, later = p.Complete(wanted, scope, protocol), setting.Settings{}
	for _, rule := range p.In(scope, protocol) {
		// Parsing drops a placeholder, which is no valid value yet.
		value := wanted[rule.Key]
		if value != "" && !first.Has(rule.Key) {
			if _, idle := p.Unmet(rule, protocol, wanted, nil); !idle {
				first[rule.Key] = value
			}
		}
		if rule.Later && first.Has(rule.Key) {
			delete(first, rule.Key)
			if value != rule.DefaultOn(protocol) {
				later[rule.Key] = value
			}
		}
	}
	return first, later
}

// describe lists the settings of a new resource as changes.
func describe(settings setting.Settings) []Change {
	var changes []Change
	for _, key := range settings.Keys() {
		changes = append(changes, Change{Field: string(key), Wanted: settings[key]})
	}
	return changes
}

// ExplainNeed words what a setting lacks.
func ExplainNeed(need setting.Need) string {
	if need.Value == "" {
		return string(need.Key)
	}
	return string(need.Key) + ": " + need.Value
}
