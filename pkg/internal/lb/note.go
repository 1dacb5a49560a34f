package lb

import (
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// note brings the observed state up to date with a step that succeeded, which spares reading it back.
// A state that shows the step already stays as it is, and so does one that lacks the step's resource.
func (o *Observed) note(traits Traits, step Step, result Applied) {
	switch step.Op {
	case CreateInstance:
		o.Instance = new(*result.Instance)
	case AwaitInstance:
		o.Instance = new(*result.Instance)
	case UpdateInstance:
		o.Instance.Settings = o.Instance.Settings.With(step.Settings)
	case TagInstance, UntagInstance:
		o.Instance.Tags = retagged(o.Instance.Tags, step.Tags, step.Op == TagInstance)
	case DeleteInstance:
		o.Instance, o.Listeners = nil, nil
		if !traits.StandaloneGroups {
			o.Groups = nil
		}
	case BindAddress:
		o.Instance.PublicIPs = Union(o.Instance.PublicIPs, []string{step.Name})
		o.ElasticIPs[step.Name] = ElasticIP{ID: step.ID, Address: step.Name, BoundTo: o.Instance.ID}
	case UnbindAddress:
		o.Instance.PublicIPs = without(o.Instance.PublicIPs, func(ip string) bool { return ip == step.Name })
		delete(o.ElasticIPs, step.Name)

	case CreateGroup:
		if o.Group(result.ID) == nil {
			group := step.Group
			group.ID, group.Members = result.ID, step.Members
			group.Settings = defaults(traits, setting.Group, group.Protocol).With(group.Settings)
			o.Groups = append(o.Groups, group)
		}
	case DeleteGroup:
		o.Groups = without(o.Groups, func(g Group) bool { return g.ID == step.Group.ID })
	case UpdateGroup, TagGroup, UntagGroup, AddMembers, UpdateMembers, RemoveMembers:
		if group := o.Group(step.Group.ID); group != nil {
			group.note(step)
		}

	case CreateListener:
		if o.Listener(step.Listener.Port) == nil {
			listener := step.Listener
			listener.ID, listener.Stopped = result.ID, traits.CreatedStopped
			listener.Settings = defaults(traits, setting.Listener, listener.Protocol).With(step.Settings)
			o.Listeners = append(o.Listeners, listener)
		}
	case UpdateListener, StartListener:
		if listener := o.Listener(step.Listener.Port); listener != nil {
			listener.note(step)
		}
	case DeleteListener:
		o.Listeners = without(o.Listeners, func(l Listener) bool { return l.Port == step.Listener.Port })

	case CreateFirewall:
		if o.firewall(result.ID) == nil {
			o.Firewalls = append(o.Firewalls, Firewall{ID: result.ID})
		}
	case AddSources, RemoveSources:
		if firewall := o.firewall(step.ID); firewall != nil {
			firewall.note(step)
		}
	case DeleteFirewall:
		o.Firewalls = without(o.Firewalls, func(f Firewall) bool { return f.ID == step.ID })
	case UploadCertificate:
		if !slices.ContainsFunc(o.Certificates, func(c Certificate) bool { return c.ID == result.ID }) {
			o.Certificates = append(o.Certificates, Certificate{ID: result.ID, Name: step.Name, Expires: step.KeyPair.Expires})
		}
	case DeleteCertificate:
		o.Certificates = without(o.Certificates, func(c Certificate) bool { return c.ID == step.ID })
	case UnprotectInstance, VerifyListener, Fail:
	}
}

func (o *Observed) firewall(id string) *Firewall {
	if i := slices.IndexFunc(o.Firewalls, func(f Firewall) bool { return f.ID == id }); i >= 0 {
		return &o.Firewalls[i]
	}
	return nil
}

func (l *Listener) note(step Step) {
	if step.Op == StartListener {
		l.Stopped = false
		return
	}
	l.Settings = l.Settings.With(step.Settings)
	if step.Action == "" {
		l.Description, l.GroupID = step.Listener.Description, step.Listener.GroupID
	}
}

func (f *Firewall) note(step Step) {
	if step.Op == RemoveSources {
		f.Rules = without(f.Rules, func(r SourceRule) bool { return slices.ContainsFunc(step.Sources, r.sameAs) })
		return
	}
	absent := without(step.Sources, func(r SourceRule) bool { return slices.ContainsFunc(f.Rules, r.sameAs) })
	f.Rules = slices.Concat(f.Rules, absent)
}

func (g *Group) note(step Step) {
	switch step.Op {
	case UpdateGroup:
		g.Settings, g.Affinity = g.Settings.With(step.Settings), step.Group.Affinity
	case TagGroup, UntagGroup:
		g.Tags = retagged(g.Tags, step.Tags, step.Op == TagGroup)
	default:
		g.noteMembers(step)
	}
}

// noteMembers keeps the order of the members that stay.
func (g *Group) noteMembers(step Step) {
	sent := make(map[Target]Member, len(step.Members))
	for _, member := range step.Members {
		sent[member.Target] = member
	}
	if step.Op == RemoveMembers {
		g.Members = without(g.Members, func(m Member) bool { _, removed := sent[m.Target]; return removed })
		return
	}
	g.Members = slices.Clone(g.Members)
	for i, member := range g.Members {
		if written, ok := sent[member.Target]; ok {
			g.Members[i] = written
			delete(sent, member.Target)
		}
	}
	for _, member := range step.Members {
		if _, absent := sent[member.Target]; absent {
			g.Members = append(g.Members, member)
		}
	}
}

func defaults(traits Traits, scope setting.Scope, protocol setting.Protocol) setting.Settings {
	settings := setting.Settings{}
	for _, rule := range traits.In(scope, protocol) {
		if value := rule.DefaultOn(protocol); value != "" {
			settings[rule.Key] = value
		}
	}
	return settings
}

func retagged(tags, changed map[string]string, set bool) map[string]string {
	result := map[string]string{}
	maps.Copy(result, tags)
	for key, value := range changed {
		if result[key] = value; !set {
			delete(result, key)
		}
	}
	return result
}

// without returns a new slice, as the old one may be shared with a state that was handed out.
func without[T any](items []T, drop func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), drop)
}
