package services

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// This file hands the annotated settings to the listeners and groups that take them.

// settings returns what a listener or group gets of the annotated and the implied settings.
func (p *portBuilder) settings(scope setting.Scope, protocol setting.Protocol, implied setting.Settings, redirects bool) setting.Settings {
	settings := setting.Layers{setting.Implied: p.traits.Pick(implied, scope, protocol),
		setting.Object: p.traits.Pick(p.Values, scope, protocol)}.Merged()
	for _, rule := range p.traits.In(scope, protocol) {
		value, set := settings[rule.Key]
		need, idle := p.traits.Unmet(rule, protocol, settings, nil)
		switch {
		case !set:
		case redirects && !rule.Key.IsAccess():
			delete(settings, rule.Key)
		case idle:
			delete(settings, rule.Key)
			p.idle[rule.Key] = need
		default:
			p.used[rule.Key] = true
			for _, required := range rule.Requires[value] {
				if !settings.Has(required) && !slices.Contains(p.parsed.Invalid, required) {
					p.lacks(rule.Key, value, required)
				}
			}
		}
	}
	return settings
}

// lacks reports a value that is not valid without another setting.
func (p *portBuilder) lacks(key setting.Key, value string, required setting.Key) {
	effect := problem.Blocks
	if !shapesAccess(key) {
		effect = problem.Waits
		p.Waiting = lists.Union(p.Waiting, []setting.Key{key})
	}
	p.report(effect, problem.InvalidAnnotation, key, "%s needs %s as well", setting.Show(value), annotation.Of(required))
}

// explainUnused names the annotations that reached nothing.
func (p *portBuilder) explainUnused() {
	var protocols []string
	for _, listener := range p.Listeners {
		protocols = append(protocols, string(listener.Port.Protocol))
	}
	if len(protocols) == 0 || slices.Contains(p.parsed.Invalid, annotation.ProtocolPort) {
		return
	}
	for _, key := range p.Values.Keys() {
		rule := p.traits.Get(key)
		need, idle := p.idle[key]
		switch effect := problem.Warns; {
		case p.used[key] || rule.Scope != setting.Listener && rule.Scope != setting.Group || slices.Contains(p.parsed.Invalid, need.Key):
		case rule.Scope == setting.Listener && !p.OwnsListeners:
			p.report(effect, problem.NoEffect, key, "does nothing on a reused instance without %s", annotation.ForceOverrideListeners)
		case idle:
			p.report(effect, problem.NoEffect, key, "does nothing without %s", need)
		case rule.Scope == setting.Group && len(p.SharedGroups()) == len(p.Sets):
			p.report(effect, problem.NoEffect, key, "does nothing on a shared server group, whose settings are never changed")
		default:
			p.report(effect, problem.NoEffect, key, "%s does nothing on %s listeners%s", setting.Show(p.Values[key]),
				strings.Join(lists.Union(protocols), " or "), annotation.Alternative(key))
		}
	}
	for _, key := range []setting.Key{annotation.ProtocolPort, annotation.ListenerPortRange, annotation.VGroupPort} {
		for _, entry := range annotation.PerPort(p.Values, key) {
			if !slices.ContainsFunc(p.service.Spec.Ports, func(port v1.ServicePort) bool { return port.Port == entry.Port }) {
				p.report(problem.Warns, problem.NoEffect, key, "names the port %d, which the Service does not have", entry.Port)
			}
		}
	}
	if p.Values.Has(setting.ForwardPort) && !p.used[setting.ForwardPort] {
		p.report(problem.Warns, problem.NoEffect, setting.ForwardPort, "names no port that %s makes http", annotation.ProtocolPort)
	}
}
