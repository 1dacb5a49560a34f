package lb

import (
	"maps"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
)

// note brings the observed state up to date with a step that succeeded, which spares reading
// it back. It returns the key of what the step created, if anything.
func (o *Observed) note(traits Traits, step Step, result Applied) (born string) {
	switch step.Op {
	case CreateInstance:
		o.Instance = new(*result.Instance)
		return o.Instance.ID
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
		group := step.Group
		group.ID, group.Members = result.ID, step.Members
		group.Settings = defaults(traits, annotation.Group, group.Protocol).With(group.Settings)
		o.Groups = append(o.Groups, group)
		return group.ID
	case DeleteGroup:
		o.Groups = without(o.Groups, func(g Group) bool { return g.ID == step.Group.ID })
	case UpdateGroup, TagGroup, UntagGroup, AddMembers, UpdateMembers, RemoveMembers:
		if group := o.Group(step.Group.ID); group != nil {
			group.note(step)
		}

	case CreateListener:
		listener := step.Listener
		listener.ID, listener.Stopped = result.ID, traits.CreatedStopped
		listener.Settings = defaults(traits, annotation.Listener, listener.Protocol).With(step.Settings)
		o.Listeners = append(o.Listeners, listener)
		return listener.String()
	case UpdateListener:
		listener := o.Listener(step.Listener.Port)
		listener.Settings = listener.Settings.With(step.Settings)
		if step.Action == "" {
			listener.Description, listener.GroupID = step.Listener.Description, step.Listener.GroupID
		}
	case StartListener:
		o.Listener(step.Listener.Port).Stopped = false
	case DeleteListener:
		o.Listeners = without(o.Listeners, func(l Listener) bool { return l.Port == step.Listener.Port })

	case CreateFirewall:
		o.Firewalls = append(o.Firewalls, Firewall{ID: result.ID})
		return result.ID
	case AddSources, RemoveSources:
		firewall := &o.Firewalls[slices.IndexFunc(o.Firewalls, func(f Firewall) bool { return f.ID == step.ID })]
		firewall.Rules = without(firewall.Rules, func(r SourceRule) bool { return slices.ContainsFunc(step.Sources, r.sameAs) })
		if step.Op == AddSources {
			firewall.Rules = append(firewall.Rules, step.Sources...)
		}
	case DeleteFirewall:
		o.Firewalls = without(o.Firewalls, func(f Firewall) bool { return f.ID == step.ID })
	case UploadCertificate:
		o.Certificates = append(o.Certificates, Certificate{ID: result.ID, Name: step.Name})
		return result.ID
	case DeleteCertificate:
		o.Certificates = without(o.Certificates, func(c Certificate) bool { return c.ID == step.ID })
	case UnprotectInstance, VerifyListener, Fail:
	}
	return ""
}

func (g *Group) note(step Step) {
	switch step.Op {
	case UpdateGroup:
		g.Settings, g.Affinity = g.Settings.With(step.Settings), step.Group.Affinity
	case TagGroup, UntagGroup:
		g.Tags = retagged(g.Tags, step.Tags, step.Op == TagGroup)
	default:
		sent := make(map[Target]bool, len(step.Members))
		for _, member := range step.Members {
			sent[member.Target] = true
		}
		g.Members = without(g.Members, func(m Member) bool { return sent[m.Target] })
		if step.Op != RemoveMembers {
			g.Members = append(g.Members, step.Members...)
		}
	}
}

func defaults(traits Traits, scope annotation.Scope, protocol annotation.Protocol) annotation.Settings {
	settings := annotation.Settings{}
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
