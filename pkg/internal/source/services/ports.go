package services

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// MaxPorts is the most ports of one Service. It lies far above the cloud's quota of listeners, which is what decides.
const MaxPorts = 2000

// portBuilder makes the listeners and groups.
type portBuilder struct {
	*builder
	backends *endpoints.Chooser
	// used holds the annotations that reached some listener or group, and idle why others did not.
	used map[statement]bool
	idle map[statement]setting.Need
	// overruled holds the Service's settings that gave way to those of some port.
	overruled map[setting.Key]bool
}

func (b *builder) buildPorts() {
	p := &portBuilder{builder: b, backends: b.chooseBackends(),
		used: map[statement]bool{}, idle: map[statement]setting.Need{}, overruled: map[setting.Key]bool{}}
	b.SkippedPorts = map[model.Port]problem.Reason{}
	b.Backends = p.backends.Backends()
	for _, port := range b.service.Spec.Ports {
		b.Ports = append(b.Ports, port.Port)
	}
	if count := len(b.service.Spec.Ports); count > MaxPorts {
		b.FrozenBackends = true
		b.Problems.Add(problem.Blocks, problem.LimitExceeded, "spec.ports", "there are %d ports; the limit is %d", count, MaxPorts)
		return
	}
	b.readPortAnnotations()
	if b.isGateway {
		p.addRoutedPorts()
	} else {
		for _, port := range b.service.Spec.Ports {
			p.addPort(WithDefaults(port))
		}
	}
	p.explainUnused()
}

// WithDefaults fills in what the API server would.
func WithDefaults(port v1.ServicePort) v1.ServicePort {
	port.Protocol = cmp.Or(port.Protocol, v1.ProtocolTCP)
	port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	return port
}

// PortOf is a port of a Service as clients reach it.
func PortOf(protocol v1.Protocol, number int32) model.Port {
	return model.Port{Protocol: setting.Protocol(cmp.Or(protocol, v1.ProtocolTCP)), Number: number}
}

func (p *portBuilder) skip(port model.Port, format string, args ...any) {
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
		p.report(problem.Warns, problem.NoEffect, annotation.ProtocolPort,
			"names several protocols for port %d; the first, %s, is used", port.Port, suited[0])
	}
	switch {
	case len(suited) > 0:
		return setting.Protocol(suited[0])
	case len(entries) > 0 && !p.hasTwin(port):
		p.report(problem.Warns, problem.NoEffect, annotation.ProtocolPort,
			"makes a %s listener for the %s port %d; kube-proxy will not pass its traffic on, so set the port's own protocol",
			entries[0], own, port.Port)
		return setting.Protocol(entries[0])
	}
	return own
}

// sharedGroup is the port's entry of vgroup-port. Of a TCP and a UDP port with one number, TCP takes the first and UDP the second.
func (p *portBuilder) sharedGroup(port v1.ServicePort) string {
	entries := p.entries(annotation.VGroupPort, port)
	if len(entries) > 0 && port.Protocol == v1.ProtocolUDP && p.hasTwin(port) &&
		!p.held(p.parsed.Field(annotation.VGroupPort), p.Values[annotation.VGroupPort],
			"puts the TCP and the UDP port of one number into the same group") {
		entries = entries[1:]
	}
	return cmp.Or(append(entries, "")...)
}

func (p *portBuilder) addPort(port v1.ServicePort) {
	if port.Protocol == v1.ProtocolSCTP {
		p.skip(model.Port{Protocol: "SCTP", Number: port.Port}, "a %s does not serve SCTP", p.traits.Kind)
		return
	}
	listener := model.WantedListener{Port: model.Port{Protocol: p.protocol(port), Number: port.Port},
		Serves: PortOf(port.Protocol, port.Port), Awaited: p.awaits(port)}
	protocol := listener.Port.Protocol
	listenerField, groupField := strconv.Itoa(int(port.Port)), strconv.Itoa(int(port.NodePort))
	group := model.BackendSet{SharedID: p.sharedGroup(port), KeepWeights: p.Values.IsOn(annotation.IgnoreWeightUpdate)}
	if p.Mode == endpoints.PodMode {
		groupField = port.TargetPort.String()
	}
	if ranges := p.entries(annotation.ListenerPortRange, port); len(ranges) > 0 {
		start, end, _ := strings.Cut(ranges[0], "-")
		listener.Port.Number, listener.Port.End = setting.PortNumber(start), setting.PortNumber(end)
		group.AnyPort = true
		listenerField, groupField = start+"_"+end, start+"_"+end
		if p.Mode != endpoints.PodMode {
			p.FrozenBackends = true // The range's group takes no nodes.
			p.report(problem.Blocks, problem.InvalidAnnotation, annotation.ListenerPortRange, "needs pods as backends; set %s: eni",
				annotation.BackendType)
		}
	}
	if p.Mode != endpoints.PodMode && port.NodePort == 0 {
		p.skip(listener.Port,
			"has no node port, which node backends need; set spec.allocateLoadBalancerNodePorts, or %s: eni", annotation.BackendType)
		return
	}
	if i := slices.IndexFunc(p.Listeners, func(l model.WantedListener) bool { return l.Port.Overlaps(listener.Port) }); i >= 0 {
		p.Problems.Add(problem.Blocks, problem.PortConflict, "spec.ports", "the listeners %s and %s overlap", p.Listeners[i].Port,
			listener.Port)
		return
	}
	if group.SharedID == "" && !group.AnyPort && p.needsOwnGroup(port, protocol) {
		groupField = ownGroupField(port)
	}
	p.name(&listener, &group, listenerField, groupField)
	listener.RedirectTo = p.redirect(port, protocol)
	p.backends.Fill(&group, port)
	p.explainWeights(&group)

	p.configure(port, &listener, &group)
	listener.Set = p.addGroup(group)
	p.Listeners = append(p.Listeners, listener)
}

// name gives a listener and its group their names in the cloud, and their places in the record.
func (p *portBuilder) name(listener *model.WantedListener, group *model.BackendSet, listenerField, groupField string) {
	protocol := listener.Port.Protocol
	listener.Place, group.Place = listener.Port.String(), groupPlace(groupField, protocol)
	names := namingOf(p.Kind)
	listener.Description = names.name(p.Owner, listenerField, protocol)
	group.Name = names.name(p.Owner, groupField, protocol)
	twins := map[setting.Protocol]setting.Protocol{setting.TCP: p.traits.TLSProtocol, p.traits.TLSProtocol: setting.TCP}
	if names.withProtocol && twins[protocol] != "" {
		group.TwinName = names.name(p.Owner, groupField, twins[protocol])
	}
}

// configure gives a port's listener and group their settings.
func (p *portBuilder) configure(port v1.ServicePort, listener *model.WantedListener, group *model.BackendSet) {
	protocol, stated := listener.Port.Protocol, p.parsed.For(port.Port)
	implied, retired := setting.Settings{}, setting.Settings{}
	if p.OwnsListeners && listener.RedirectTo == 0 || p.traits.StandaloneGroups && group.SharedID == "" {
		implied, retired = p.implied(port.Port, protocol)
	}
	group.NodeCheck = implied[setting.HealthCheckURI] == setting.NodeCheckPath
	if group.AnyPort && group.BackendPort != 0 { // Its members have no port of their own to be checked on.
		implied[setting.HealthCheckPort] = strconv.Itoa(int(group.BackendPort))
	}
	if p.OwnsListeners {
		listener.Waiting = p.mayBeMisspelt(port.Port, listener.Place)
		listener.Settings = p.settings(setting.Listener, *listener, implied, &listener.Particulars)
		listener.Retired = p.traits.Pick(retired, setting.Listener, protocol)
	}
	if !p.traits.StandaloneGroups {
		hadCheckPort := model.History{Settings: p.Record.Settings}.Has(setting.HealthCheckPort, listener.Place)
		namedTarget := p.Mode == endpoints.PodMode && port.TargetPort.Type == intstr.String
		if namedTarget && hadCheckPort && !stated.Values.Has(setting.HealthCheckPort) {
			listener.CheckFollows = group.BackendPort
		}
		return
	}
	group.Protocol = protocol
	group.DualStack = p.backends.IPv6
	group.Affinity = p.backends.IPv6 && p.backends.IPv4
	if group.SharedID == "" {
		group.Waiting = p.mayBeMisspelt(port.Port, group.Place)
		group.Settings = p.settings(setting.Group, *listener, implied, &group.Particulars)
		group.Retired = p.traits.Pick(retired, setting.Group, protocol)
	} else if groupType := stated.Values[setting.ServerGroupType]; groupType != "" {
		group.Settings = setting.Settings{setting.ServerGroupType: groupType}
		p.used[statement{key: setting.ServerGroupType}] = true
		p.used[statement{port.Port, setting.ServerGroupType}] = true
	}
}

// needsOwnGroup reports whether a port's settings keep it out of the group that other ports with its target share.
// Node ports are never shared, and only an NLB's groups have settings.
func (p *portBuilder) needsOwnGroup(port v1.ServicePort, protocol setting.Protocol) bool {
	if p.Mode != endpoints.PodMode || !p.traits.StandaloneGroups {
		return false
	}
	own, place := p.parsed.Own(port.Port), groupPlace(ownGroupField(port), protocol)
	states := len(p.traits.Pick(own.Values, setting.Group, protocol)) > 0
	// Neither a mistake nor the removal of the other ports takes a port off the group that it has.
	if noted := p.notedAt(place); len(noted) > 0 {
		return states || slices.ContainsFunc(noted, own.States) || len(p.mayBeMisspelt(port.Port, place)) > 0
	}
	return states && slices.ContainsFunc(p.service.Spec.Ports, func(other v1.ServicePort) bool {
		other = WithDefaults(other)
		return other.Port != port.Port && other.TargetPort == port.TargetPort && p.protocol(other) == protocol
	})
}

// ownGroupField names such a group. No target port has an underscore in its name, and no range a letter.
func ownGroupField(port v1.ServicePort) string {
	return port.TargetPort.String() + "_p" + strconv.Itoa(int(port.Port))
}

func groupPlace(field string, protocol setting.Protocol) string {
	return field + "." + string(protocol)
}

// addGroup returns the index of a group. Ports with the same backends share one.
func (p *portBuilder) addGroup(group model.BackendSet) int {
	i := slices.IndexFunc(p.Sets, func(g model.BackendSet) bool {
		return g.SharedID == group.SharedID && (g.Name == group.Name || g.SharedID != "")
	})
	if i < 0 {
		p.Sets = append(p.Sets, group)
		return len(p.Sets) - 1
	}
	existing := &p.Sets[i]
	existing.NodeCheck = existing.NodeCheck || group.NodeCheck
	if existing.Name != group.Name {
		existing.Backends = endpoints.Distinct(append(existing.Backends, group.Backends...))
		existing.Stranded = endpoints.Distinct(append(existing.Stranded, group.Stranded...))
	}
	return i
}

func (p *portBuilder) redirect(port v1.ServicePort, protocol setting.Protocol) int32 {
	for _, entry := range annotation.PerPort(p.Values, setting.ForwardPort) {
		if setting.PortNumber(entry.Value) == port.Port && protocol == setting.HTTP {
			p.used[statement{key: setting.ForwardPort}] = true
			return entry.Port
		}
	}
	return 0
}
