package reliability

import (
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// This file acts as the users of Gateways, for the sweep and the model. Each act first changes the intent, and then the cluster.

const (
	otherClass   = "other"
	invitedLabel = "invited"
	rangesKey    = "service.beta.kubernetes.io/load-balancer-source-ranges"
)

// site is a cluster with Gateways. It checks every state of the cloud against what its users have asked for.
type site struct {
	*player
	// The player's lock guards these.
	intent
	past     past
	previous sim.Snapshot
	// machines has the name of each node by the id of its instance.
	machines map[string]string
}

func newSite(p *player) *site {
	s := &site{player: p, intent: newIntent(), machines: map[string]string{}}
	s.past = s.freshPast()
	class := rig.Class(otherClass)
	class.Spec.ControllerName = "example.com/other"
	rig.Put(s.Rig, class)
	for _, namespace := range namespaces() {
		s.invite(namespace, false)
	}
	s.addNode("node-1")
	s.addNode("node-2")
	s.Cloud.OnChange(s.checkInvariants)
	return s
}

func (s *site) intend(edit func()) {
	s.change(func() {
		edit()
		s.past.add(&s.intent)
	})
}

func (s *site) addNode(name string) {
	machine := s.Cloud.AddInstance(sim.Instance{Name: name})
	s.intend(func() {
		s.machines[machine.ID] = name
		s.nodes = append(s.nodes, name)
	})
	s.RegisterNode(machine)
}

// removeNode ends the node's pods first.
func (s *site) removeNode(name string) {
	for _, b := range s.backends {
		s.setPods(b, slices.DeleteFunc(slices.Clone(b.pods), func(p backendPod) bool { return p.node == name })...)
	}
	s.intend(func() { s.nodes = slices.DeleteFunc(s.nodes, func(node string) bool { return node == name }) })
	s.DeleteNode(name)
}

func (s *site) invite(namespace string, invited bool) {
	s.intend(func() { s.invited[namespace] = invited })
	s.SetNamespace(namespace, map[string]string{invitedLabel: fmt.Sprint(invited)})
}

func (s *site) setGrant(g grant, given bool) {
	s.intend(func() { s.grants[g] = given })
	object := rig.Grant(strings.ToLower(g.to+"/"+g.kind+"-"+g.from), g.kind, g.from, "Service")
	if g.kind == "Gateway" {
		object.Spec.To[0].Kind = "Secret"
	}
	if given {
		rig.Put(s.Rig, object)
	} else {
		s.Drop(object)
	}
}

func (s *site) issue(secret string, pair rig.KeyPair) {
	s.intend(func() { s.secrets[secret] = pair.Chain })
	s.SetSecret(namespaceOf(secret), nameOf(secret), pair)
}

func (s *site) renew(secret string) {
	s.issue(secret, s.NewKeyPair(nameOf(secret)+".example.com", 10*365*24*time.Hour))
}

func (s *site) deleteSecret(secret string) {
	s.intend(func() { delete(s.secrets, secret) })
	s.Must(s.Client.CoreV1().Secrets(namespaceOf(secret)).Delete(s.T.Context(), nameOf(secret), metav1.DeleteOptions{}))
}

func (b *backend) object() *v1.Service {
	service := rig.Service(rig.NLB, nameOf(b.name), rig.ENI, rig.Ports(rig.TCP(80), rig.UDP(80)))
	service.Namespace = namespaceOf(b.name)
	service.Spec.Selector = map[string]string{"app": service.Name}
	if b.name == namesake {
		return service
	}
	service.Annotations, service.Spec.LoadBalancerClass, service.Spec.Type = nil, nil, v1.ServiceTypeClusterIP
	if b.reach != byPods {
		service.Spec.Type = v1.ServiceTypeNodePort
		service.Spec.Ports[0].NodePort = int32(b.nodePort(false))
		service.Spec.Ports[1].NodePort = int32(b.nodePort(true))
	}
	if b.reach == byLocalNodes {
		rig.Local(service)
	}
	return service
}

func (s *site) createService(b *backend) {
	s.intend(func() { b.exists = true })
	s.Create(b.object())
}

func (s *site) deleteService(b *backend) {
	s.intend(func() { b.exists = false })
	s.Delete(b.object())
}

// newPod makes a ready one. Only the address of a pod that is reached directly is on an interface.
func (s *site) newPod(b *backend, node string) backendPod {
	b.serial++
	address := fmt.Sprint(b.network(), b.serial%250+1)
	if slices.ContainsFunc(b.pods, func(p backendPod) bool { return p.address == address }) {
		return s.newPod(b, node)
	}
	endpoint := s.Pod(node, address)
	if b.reach != byPods {
		s.Cloud.RemovePodAddress(address)
	}
	return backendPod{address: address, node: node, endpoint: endpoint}
}

func (s *site) setPods(b *backend, pods ...backendPod) {
	s.intend(func() { b.pods = pods })
	var endpoints []discoveryv1.Endpoint
	for _, p := range pods {
		switch p.health {
		case podReady:
			endpoints = append(endpoints, p.endpoint)
		case podUnready:
			endpoints = append(endpoints, rig.Unready(p.endpoint))
		case podEnding:
			endpoints = append(endpoints, rig.Terminating(p.endpoint))
		}
	}
	s.SetEndpoints(b.object(), endpoints...)
}

// deploy creates a Service with a pod on each node.
func (s *site) deploy(name string, nodes ...string) {
	b := s.backend(name)
	var pods []backendPod
	for _, node := range nodes {
		pods = append(pods, s.newPod(b, node))
	}
	s.setPods(b, pods...)
	s.createService(b)
}

func (l gatewayListener) object() gatewayv1.Listener {
	listener := rig.Listen(l.protocol, int32(l.port), l.secrets...)
	if l.from != "" {
		listener.AllowedRoutes.Namespaces.From = &l.from
	}
	if l.from == gatewayv1.NamespacesFromSelector {
		listener.AllowedRoutes.Namespaces.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{invitedLabel: "true"}}
	}
	return listener
}

func (g *gateway) object() *gatewayv1.Gateway {
	object := rig.Gateway(g.name)
	object.UID = types.UID(g.uid)
	for _, l := range g.listeners {
		object.Spec.Listeners = append(object.Spec.Listeners, l.object())
	}
	for _, address := range g.addresses {
		object.Spec.Addresses = append(object.Spec.Addresses, gatewayv1.GatewaySpecAddress{Value: address})
	}
	if g.sourceRange != "" {
		rig.Infrastructure(rangesKey, g.sourceRange)(object)
	}
	if g.foreign {
		object.Spec.GatewayClassName = otherClass
	}
	return object
}

func (s *site) createGateway(g *gateway) {
	s.intend(func() { s.gateways = append(s.gateways, g) })
	rig.Put(s.Rig, g.object())
}

func (s *site) editGateway(g *gateway, edit func()) {
	s.intend(edit)
	rig.Change(s.Rig, g.object(), func(stored *gatewayv1.Gateway) { stored.Spec = g.object().Spec })
}

func (s *site) deleteGateway(g *gateway) {
	s.intend(func() { g.deleted = true })
	s.Drop(g.object())
}

func (r *gatewayRoute) object() rig.GatewayObject {
	on := rig.On(rig.Gateway(r.gateway), int32(r.port))
	if r.port == 0 || r.bySection {
		on.ParentRefs[0].Port = nil
	}
	if r.bySection {
		on.ParentRefs[0].SectionName = new(rig.Listen(r.protocol, int32(r.port)).Name)
	}
	var backends []gatewayv1.BackendRef
	for _, ref := range r.refs {
		backends = append(backends, rig.To(ref.service, int32(ref.weight)))
	}
	switch r.protocol {
	case udp:
		return rig.UDPRoute(r.name, on, backends...)
	case tls:
		return rig.TLSRoute(r.name, "example.com", on, backends...)
	default:
		return rig.TCPRoute(r.name, on, backends...)
	}
}

func (s *site) createRoute(r *gatewayRoute) {
	s.intend(func() { s.routes = append(s.routes, r) })
	rig.Put(s.Rig, r.object())
}

func (s *site) editRoute(r *gatewayRoute, edit func()) {
	s.intend(edit)
	switch wanted := r.object().(type) {
	case *gatewayv1.TCPRoute:
		rig.Change(s.Rig, wanted, func(stored *gatewayv1.TCPRoute) { stored.Spec = wanted.Spec })
	case *gatewayv1.UDPRoute:
		rig.Change(s.Rig, wanted, func(stored *gatewayv1.UDPRoute) { stored.Spec = wanted.Spec })
	case *gatewayv1.TLSRoute:
		rig.Change(s.Rig, wanted, func(stored *gatewayv1.TLSRoute) { stored.Spec = wanted.Spec })
	}
}

func (s *site) deleteRoute(r *gatewayRoute) {
	s.intend(func() { s.routes = slices.DeleteFunc(s.routes, func(other *gatewayRoute) bool { return other == r }) })
	s.Drop(r.object())
}

// statusOf reads a route's status, and the generation that it should be for.
func (s *site) statusOf(r *gatewayRoute) (status gatewayv1.RouteStatus, generation int64) {
	object := rig.Latest(s.Rig, r.object())
	switch stored := object.(type) {
	case *gatewayv1.TCPRoute:
		status = stored.Status.RouteStatus
	case *gatewayv1.UDPRoute:
		status = stored.Status.RouteStatus
	case *gatewayv1.TLSRoute:
		status = stored.Status.RouteStatus
	}
	return status, object.GetGeneration()
}
