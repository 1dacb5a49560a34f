package services

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/endpoints"
)

// This file makes the listeners and groups of a Gateway's stand-in.
// Each listener has a group of its own, whatever its route. So a change of routes changes only members.

// Feed is a port of a Service that a listener of a Gateway leads to.
type Feed struct {
	Listener model.Port
	Service  *v1.Service
	Port     v1.ServicePort
	// Mode is empty if the Service's backends stay out of the group.
	Mode endpoints.Mode
	// Serves says that the Service is to get traffic, and has a pod to answer it.
	Serves bool
}

// RouteOn names the route that gets the traffic of a Gateway's port. It is empty if there is none.
func (s *State) RouteOn(port model.Port) string { return s.routing.Ports[port].Route }

// routeBuilder is a portBuilder whose backends come from routes.
type routeBuilder struct {
	*portBuilder
	choosers []*endpoints.Chooser
	// keyPairs keeps a Secret from being parsed for each listener.
	keyPairs map[cache.ObjectName]*model.KeyPair
}

func (p *portBuilder) addRoutedPorts() {
	r := &routeBuilder{portBuilder: p, keyPairs: map[cache.ObjectName]*model.KeyPair{}}
	p.ExactListeners = true
	for _, port := range p.service.Spec.Ports {
		r.addPort(port)
	}
	sets := p.Sets
	p.Backends = endpoints.Together(r.choosers)
	p.Undated = true // Nothing says when a route, a grant or a Service was deleted.
	p.Sets = sets
}

func (r *routeBuilder) addPort(port v1.ServicePort) {
	serves := PortOf(port.Protocol, port.Port)
	routed := r.routing.Ports[serves]
	if routed.Closed != "" {
		r.Problems.Add(problem.Fails, problem.InvalidCertificate, "listener "+routed.Listener, "is closed, as %s", routed.Closed)
		return
	}
	listener := model.WantedListener{Port: serves, Serves: serves, Awaited: r.awaits(port)}
	if ptr.Deref(port.AppProtocol, "") == standin.EndsTLS {
		listener.Port.Protocol = r.traits.TLSProtocol
	}
	group := model.BackendSet{NeedsTLS: listener.Port.Protocol.EndsTLS()}
	field := strconv.Itoa(int(port.Port))
	r.name(&listener, &group, field, field)
	r.configure(port, &listener, &group)
	r.giveSecrets(&listener, routed)
	r.fill(&group, serves, routed)
	listener.Set = r.addGroup(group)
	r.Listeners = append(r.Listeners, listener)
}

// giveSecrets lets a listener's certificateRefs win over an annotated certificate.
func (r *routeBuilder) giveSecrets(listener *model.WantedListener, routed standin.Port) {
	if len(routed.Secrets) == 0 {
		return
	}
	if slices.Contains(listener.Own, setting.CertID) {
		r.Problems.Add(problem.Warns, problem.NoEffect, annotation.OfPort(listener.Serves.Number, setting.CertID),
			"does nothing beside the listener's certificateRefs; keep one")
	}
	delete(listener.Settings, setting.CertID)
	listener.Own = lists.Missing(listener.Own, []setting.Key{setting.CertID})
	for _, name := range routed.Secrets {
		if _, read := r.keyPairs[name]; !read {
			var err error
			if r.keyPairs[name], err = r.cluster.KeyPair(name.Namespace, name.Name); err != nil {
				r.Problems.Add(problem.Fails, problem.InvalidCertificate, "listener "+routed.Listener,
					"%v; a certificate that is in use stays", err)
			}
		}
		listener.Secrets = append(listener.Secrets, model.Secret{Name: name.String(), KeyPair: r.keyPairs[name]})
	}
}

func (r *routeBuilder) fill(group *model.BackendSet, serves model.Port, routed standin.Port) {
	field := "listener " + routed.Listener
	if routed.Route == "" {
		r.Problems.Add(problem.Degrades, problem.NoBackends, field, "has no backends, as no route is attached to it")
	}
	for _, why := range routed.Invalid {
		r.Problems.Add(problem.Degrades, problem.BackendSkipped, field, "%s: %s", routed.Route, why)
	}
	firstChooser := len(r.choosers)
	var shares []*endpoints.Share
	for _, target := range routed.Targets {
		share := &endpoints.Share{Chooser: r.chooserOf(target), Port: target.Port, Weight: target.Weight}
		if share.Mode != endpoints.PodMode && target.Port.NodePort == 0 {
			r.Problems.Add(problem.Degrades, problem.BackendSkipped, field,
				"%s has no node port, which %s: ecs needs; give it the type NodePort", nameOf(share), annotation.BackendType)
			r.Feeds = append(r.Feeds, Feed{Listener: serves, Service: target.Service, Port: target.Port})
			continue
		}
		shares = append(shares, share)
	}
	for _, target := range routed.Former {
		r.chooserOf(target)
	}
	group.Liveness = new(endpoints.Together(r.choosers[firstChooser:]))
	scheduler, stated := group.Settings[setting.Scheduler]
	weighted := !stated || setting.UsesWeights(scheduler)
	if !weighted && keepHeaviest(shares) {
		r.Problems.Add(problem.Degrades, problem.WeightNotMet, field,
			"the scheduler %s ignores weights, so of the %s only the backends with the highest weight get traffic, each pod alike; set %s: wrr",
			scheduler, routed.Route, setting.Scheduler)
	}
	endpoints.Split(group, shares, weighted)

	weighed := lists.Only(shares, func(share *endpoints.Share) bool { return share.Weight > 0 })
	if len(weighed) == 0 && len(shares) > 0 {
		r.Problems.Add(problem.Degrades, problem.NoBackends, field, "gets no traffic, as no valid backend of the %s has a weight", routed.Route)
	}
	for _, share := range shares {
		feed := Feed{Listener: serves, Service: share.Service, Port: share.Port, Mode: share.Mode, Serves: share.Carries && share.HasPods}
		if !weighted && share.Weight == 0 {
			feed.Mode = ""
		}
		r.Feeds = append(r.Feeds, feed)
	}
	for _, share := range weighed {
		r.explainShare(field, share, len(weighed) > 1)
	}
}

// keepHeaviest keeps a small canary from getting as much as the rest. It reports whether several shares had a weight.
func keepHeaviest(shares []*endpoints.Share) bool {
	heaviest, weighed := 0, 0
	for _, share := range shares {
		heaviest = max(heaviest, share.Weight)
		weighed += min(1, share.Weight)
	}
	for _, share := range shares {
		if share.Weight < heaviest {
			share.Weight = 0
		}
	}
	return weighed > 1
}

func (r *routeBuilder) explainShare(field string, share *endpoints.Share, hasOthers bool) {
	for _, found := range *share.Problems {
		if found.Reason != problem.NoBackends {
			r.Problems.Add(found.Effect, found.Reason, field, "%s: %s", nameOf(share), found.Message)
		}
	}
	lack := "no ready pod"
	if share.Mode != endpoints.PodMode {
		lack += ", or no node that is ready and passes the filters"
	}
	switch {
	case !share.HasPods && hasOthers:
		r.Problems.Add(problem.Degrades, problem.NoBackends, field, "%s has %s, so its share goes to the other backends", nameOf(share), lack)
	case !share.HasPods:
		r.Problems.Add(problem.Degrades, problem.NoBackends, field, "has no backends, as %s has %s", nameOf(share), lack)
	case !share.Carries:
		r.Problems.Add(problem.Degrades, problem.WeightNotMet, field,
			"%s gets no traffic, as its pods are ending, or its share is too small for weights from 0 to 100", nameOf(share))
	}
}

func nameOf(share *endpoints.Share) string {
	return fmt.Sprintf("Service %s port %d", cache.MetaObjectToName(share.Service), share.Port.Port)
}

// chooserOf returns a chooser with problems of its own. From then on, the target's pods count as live.
func (r *routeBuilder) chooserOf(target standin.Target) *endpoints.Chooser {
	choice := r.backends.Choice
	choice.Service, choice.Slices, choice.Mode, choice.Problems = target.Service, target.Slices, r.modeOf(target), &problem.List{}
	choice.SlicesDecidePorts = func() bool { return len(target.Service.Spec.Selector) == 0 }
	chooser := endpoints.NewChooser(choice)
	r.choosers = append(r.choosers, chooser)
	return chooser
}

// modeOf takes pods for backends, unless the settings say otherwise, or only a node port leads to them.
func (r *routeBuilder) modeOf(target standin.Target) endpoints.Mode {
	backendType := r.layers.Get(annotation.BackendType)
	if backendType == "eni" || backendType == "" && (target.Port.NodePort == 0 || !r.hasPodWithoutVPCAddress(target)) {
		return endpoints.PodMode
	}
	return nodeMode(target.Service)
}

// hasPodWithoutVPCAddress counts a pod on the host's network too, as the address that it has is its node's.
func (r *routeBuilder) hasPodWithoutVPCAddress(target standin.Target) bool {
	r.NeedsVPCRanges = true
	if r.VPCRanges == nil && r.policy.VPCRanges != nil {
		r.VPCRanges = r.policy.VPCRanges()
	}
	ranges := r.VPCRanges
	lacksOwn := func(address string) bool {
		addr, err := netip.ParseAddr(address)
		inVPC := len(ranges) == 0 || slices.ContainsFunc(ranges, func(prefix netip.Prefix) bool { return prefix.Contains(addr) })
		return err == nil && addr.Is4() && (!inVPC || len(r.cluster.NodesAt(address)) > 0)
	}
	for _, slice := range target.Slices {
		for _, endpoint := range slice.Endpoints {
			if slices.ContainsFunc(endpoint.Addresses, lacksOwn) {
				return true
			}
		}
	}
	return false
}
