package desired

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// MaxPorts is the most ports of one Service. It lies far above the cloud's quota of listeners, which is what decides.
const MaxPorts = 2000

// portBuilder makes the listeners and groups.
type portBuilder struct {
	*builder
	backends *backendBuilder
	// used holds the settings that reached some listener or group, and idle why others did not.
	used map[setting.Key]bool
	idle map[setting.Key]setting.Need
}

func (b *builder) buildPorts() {
	b.Mode = ClusterMode
	if asked := b.Values[annotation.BackendType]; asked == "eni" || asked == "" && b.policy.PodBackends {
		b.Mode = PodMode
	} else if b.service.Spec.ExternalTrafficPolicy == v1.ServiceExternalTrafficPolicyLocal {
		b.Mode = LocalMode
	}
	p := &portBuilder{builder: b, backends: newBackendBuilder(b), used: map[setting.Key]bool{}, idle: map[setting.Key]setting.Need{}}
	b.IsLive, b.SkippedPorts = p.backends.liveness(), map[lb.Port]problem.Reason{}
	b.IsFreed = p.backends.freed()
	for _, port := range b.service.Spec.Ports {
		b.ServicePorts = append(b.ServicePorts, port.Port)
	}
	if count := len(b.service.Spec.Ports); count > MaxPorts {
		b.FrozenBackends = true
		b.Problems.Add(problem.Blocks, problem.LimitExceeded, "spec.ports", "there are %d ports; the limit is %d", count, MaxPorts)
		return
	}
	for _, port := range b.service.Spec.Ports {
		port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
		p.addPort(port)
	}
	p.explainUnused()
}

func (p *portBuilder) skip(port lb.Port, format string, args ...any) {
	p.SkippedPorts[port] = problem.PortUnsupported
	p.Problems.Add(problem.Fails, problem.PortUnsupported, "port "+port.String(), format, args...)
}

// hasTwin reports whether the Service has a port of the same number on the other transport.
func (p *portBuilder) hasTwin(port v1.ServicePort) bool {
	return slices.ContainsFunc(p.service.Spec.Ports, func(other v1.ServicePort) bool {
		return other.Port == port.Port && cmp.Or(other.Protocol, v1.ProtocolTCP) != port.Protocol
	})
}

func (p *portBuilder) entries(key setting.Key, port v1.ServicePort) []string {
	var values []string
	for _, entry := range annotation.PerPort(p.Values, key) {
		if entry.Port == port.Port {
			values = append(values, entry.Value)
		}
	}
	return values
}

// protocol is the first entry of protocol-port for the port's number that suits its transport.
func (p *portBuilder) protocol(port v1.ServicePort) setting.Protocol {
	own, entries := setting.Protocol(port.Protocol), p.entries(annotation.ProtocolPort, port)
	suited := slices.DeleteFunc(slices.Clone(entries), func(entry string) bool { return setting.Protocol(entry).Transport() != own })
	if len(slices.Compact(slices.Clone(suited))) > 1 {
		p.report(problem.Warns, problem.NoEffect, annotation.ProtocolPort, "names several protocols for port %d; the first, %s, is used", port.Port, suited[0])
	}
	switch {
	case len(suited) > 0:
		return setting.Protocol(suited[0])
	case len(entries) > 0 && !p.hasTwin(port):
		p.report(problem.Warns, problem.NoEffect, annotation.ProtocolPort, "makes a %s listener for the %s port %d; kube-proxy will not pass its traffic on, so set the port's own protocol", entries[0], own, port.Port)
		return setting.Protocol(entries[0])
	}
	return own
}

// sharedGroup is the port's entry of vgroup-port. Of a TCP and a UDP port with one number, TCP takes the first and UDP the second.
func (p *portBuilder) sharedGroup(port v1.ServicePort) string {
	entries := p.entries(annotation.VGroupPort, port)
	if len(entries) > 0 && port.Protocol == v1.ProtocolUDP && p.hasTwin(port) &&
		!p.held(p.parsed.Field(annotation.VGroupPort), p.Values[annotation.VGroupPort], "puts the TCP and the UDP port of one number into the same group") {
		entries = entries[1:]
	}
	return cmp.Or(append(entries, "")...)
}

func (p *portBuilder) addPort(port v1.ServicePort) {
	if port.Protocol == v1.ProtocolSCTP {
		p.skip(lb.Port{Protocol: "SCTP", Number: port.Port}, "a %s does not serve SCTP", p.traits.Kind)
		return
	}
	if port.TargetPort == (intstr.IntOrString{}) {
		port.TargetPort = intstr.FromInt32(port.Port)
	}
	listener := lb.WantedListener{Port: lb.Port{Protocol: p.protocol(port), Number: port.Port}, ServicePort: port.Port, ServiceProtocol: string(port.Protocol),
		Awaited: p.awaits(port)}
	protocol := listener.Port.Protocol
	listenerField, groupField := strconv.Itoa(int(port.Port)), strconv.Itoa(int(port.NodePort))
	group := lb.WantedGroup{SharedID: p.sharedGroup(port), KeepWeights: p.Values.IsOn(annotation.IgnoreWeightUpdate)}
	if p.Mode == PodMode {
		groupField = port.TargetPort.String()
	}
	if ranges := p.entries(annotation.ListenerPortRange, port); len(ranges) > 0 {
		start, end, _ := strings.Cut(ranges[0], "-")
		listener.Port.Number, listener.Port.End, group.AnyPort = setting.PortNumber(start), setting.PortNumber(end), true
		listenerField, groupField = start+"_"+end, start+"_"+end
		if p.Mode != PodMode {
			p.FrozenBackends = true // The range's group takes no nodes.
			p.report(problem.Blocks, problem.InvalidAnnotation, annotation.ListenerPortRange, "needs pods as backends; set %s: eni", annotation.BackendType)
		}
	}
	if p.Mode != PodMode && port.NodePort == 0 {
		p.skip(listener.Port, "has no node port, which node backends need; set spec.allocateLoadBalancerNodePorts, or %s: eni", annotation.BackendType)
		return
	}
	if i := slices.IndexFunc(p.Listeners, func(l lb.WantedListener) bool { return l.Port.Overlaps(listener.Port) }); i >= 0 {
		p.Problems.Add(problem.Blocks, problem.PortConflict, "spec.ports", "the listeners %s and %s overlap", p.Listeners[i].Port, listener.Port)
		return
	}
	listener.Description, group.Name = p.traits.Name(p.Owner, listenerField, protocol), p.traits.Name(p.Owner, groupField, protocol)
	listener.RedirectTo = p.redirect(port, protocol)
	p.backends.fill(&group, port)

	implied, retired := setting.Settings{}, setting.Settings{}
	if p.OwnsListeners && listener.RedirectTo == 0 || p.traits.StandaloneGroups && group.SharedID == "" {
		implied, retired = p.implied(protocol)
	}
	group.NodeCheck = implied[setting.HealthCheckURI] == lb.NodeCheckPath
	if group.AnyPort && group.BackendPort != 0 { // Its members have no port of their own to be checked on.
		implied[setting.HealthCheckPort] = strconv.Itoa(int(group.BackendPort))
	}
	if p.OwnsListeners {
		listener.Settings = p.settings(setting.Listener, protocol, implied, listener.RedirectTo != 0)
		listener.Retired = p.traits.Pick(retired, setting.Listener, protocol)
	}
	if !p.traits.StandaloneGroups && p.Mode == PodMode && port.TargetPort.Type == intstr.String &&
		slices.Contains(p.Record.Settings, setting.HealthCheckPort) && !p.Values.Has(setting.HealthCheckPort) {
		listener.CheckFollows = group.BackendPort
	}
	if p.traits.StandaloneGroups {
		group.Protocol, group.DualStack, group.Affinity = protocol, p.backends.ipv6, p.backends.ipv6 && p.backends.ipv4
		if group.SharedID == "" {
			group.Settings = p.settings(setting.Group, protocol, implied, false)
			group.Retired = p.traits.Pick(retired, setting.Group, protocol)
		} else if groupType := p.Values[setting.ServerGroupType]; groupType != "" {
			group.Settings, p.used[setting.ServerGroupType] = setting.Settings{setting.ServerGroupType: groupType}, true
		}
	}
	listener.Group = p.addGroup(group)
	p.Listeners = append(p.Listeners, listener)
}

// addGroup returns the index of a group. Ports with the same backends share one.
func (p *portBuilder) addGroup(group lb.WantedGroup) int {
	i := slices.IndexFunc(p.Groups, func(g lb.WantedGroup) bool {
		return g.SharedID == group.SharedID && (g.Name == group.Name || g.SharedID != "")
	})
	if i < 0 {
		p.Groups = append(p.Groups, group)
		return len(p.Groups) - 1
	}
	existing := &p.Groups[i]
	existing.NodeCheck = existing.NodeCheck || group.NodeCheck
	if existing.Name != group.Name {
		existing.Backends = distinct(append(existing.Backends, group.Backends...))
		existing.Doubtful = distinct(append(existing.Doubtful, group.Doubtful...))
	}
	return i
}

func (p *portBuilder) redirect(port v1.ServicePort, protocol setting.Protocol) int32 {
	for _, entry := range annotation.PerPort(p.Values, setting.ForwardPort) {
		if setting.PortNumber(entry.Value) == port.Port && protocol == setting.HTTP {
			p.used[setting.ForwardPort] = true
			return entry.Port
		}
	}
	return 0
}

// settings returns what a listener or group gets of the annotated and the implied settings.
func (p *portBuilder) settings(scope setting.Scope, protocol setting.Protocol, implied setting.Settings, redirects bool) setting.Settings {
	settings := p.traits.Pick(implied, scope, protocol).With(p.traits.Pick(p.Values, scope, protocol))
	for _, rule := range p.traits.In(scope, protocol) {
		value, set := settings[rule.Key]
		need, idle := p.traits.Unmet(rule, protocol, settings, nil)
		switch {
		case !set:
		case redirects && !strings.HasPrefix(string(rule.Key), "acl-"):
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
		effect, p.Waiting = problem.Waits, lb.Union(p.Waiting, []setting.Key{key})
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
			p.report(effect, problem.NoEffect, key, "does nothing without %s", lb.ExplainNeed(need))
		case rule.Scope == setting.Group && len(p.SharedGroups()) == len(p.Groups):
			p.report(effect, problem.NoEffect, key, "does nothing on a shared server group, whose settings are never changed")
		default:
			p.report(effect, problem.NoEffect, key, "%s does nothing on %s listeners%s", setting.Show(p.Values[key]), strings.Join(lb.Union(protocols), " or "), annotation.Alternative(key))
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
