package reliability

import (
	"fmt"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// This file is the oracle for Gateways. It says who should get traffic, by the Gateway API's rules and with none of the product's code.
// All names are namespace/name.

const (
	tcp = gatewayv1.TCPProtocolType
	udp = gatewayv1.UDPProtocolType
	tls = gatewayv1.TLSProtocolType
	// unservable is a protocol that an NLB cannot serve.
	unservable = gatewayv1.HTTPProtocolType

	// namesake is both a Gateway and a Service of the type LoadBalancer.
	namesake = "edge/web"
)

func namespaces() []string { return []string{"edge", "shop", "chat"} }

func namespaceOf(name string) string { return name[:strings.Index(name, "/")] }

func nameOf(name string) string { return name[strings.Index(name, "/")+1:] }

// intent is what the users of Gateways have asked for.
type intent struct {
	// gateways has those that were deleted since the last rest too, and routes the oldest first.
	gateways []*gateway
	routes   []*gatewayRoute
	backends []*backend
	nodes    []string
	grants   map[grant]bool
	// invited has the namespaces that a listener's selector takes, and secrets the certificate in each Secret that exists.
	invited map[string]bool
	secrets map[string]string
}

func newIntent() intent {
	return intent{grants: map[grant]bool{}, invited: map[string]bool{}, secrets: map[string]string{}, backends: []*backend{
		{name: namesake, number: 1}, {name: "shop/blue", number: 2}, {name: "shop/green", number: 3},
		{name: "shop/overlay", number: 4, reach: byAllNodes}, {name: "chat/local", number: 5, reach: byLocalNodes},
	}}
}

type gateway struct {
	name, uid   string
	listeners   []gatewayListener
	sourceRange string
	addresses   []string
	// foreign is set while it has the class of another controller.
	foreign, deleted bool
}

func (g *gateway) isServed() bool { return !g.foreign && !g.deleted }

// owner is the tag of its resources in the cloud.
func (g *gateway) owner() string { return ("g" + strings.ReplaceAll(g.uid, "-", ""))[:32] }

type gatewayListener struct {
	protocol gatewayv1.ProtocolType
	port     int
	// secrets make a listener end TLS.
	secrets []string
	// from is empty for all namespaces.
	from gatewayv1.FromNamespaces
}

// socket is a port as clients see it.
type socket struct {
	udp  bool
	port int
}

func (l gatewayListener) socket() socket { return socket{l.protocol == udp, l.port} }

func (l gatewayListener) cloudProtocol() string {
	switch {
	case l.protocol == udp:
		return "UDP"
	case len(l.secrets) > 0:
		return "TCPSSL"
	}
	return "TCP"
}

type gatewayRoute struct {
	name, gateway string
	protocol      gatewayv1.ProtocolType
	// port is 0 for all listeners. With bySection, the route gives the name of its protocol's listener on that port.
	port      int
	bySection bool
	refs      []backendRef
}

type backendRef struct {
	service string
	weight  int
}

// grant lets objects of a kind in one namespace use the Services of another, or its Secrets if they are Gateways.
type grant struct{ kind, from, to string }

// reach is how an NLB gets to the pods of a Service.
type reach int

const (
	byPods reach = iota
	byAllNodes
	byLocalNodes
)

// backend is a Service that routes may name. Its number is in the addresses of its pods, and in its node ports.
type backend struct {
	name           string
	number, serial int
	reach          reach
	exists         bool
	pods           []backendPod
}

// network is how the addresses of its pods begin. It is outside the VPC for those that only a node port leads to.
func (b *backend) network() string {
	if b.reach == byPods {
		return fmt.Sprintf("10.1.%d.", b.number)
	}
	return fmt.Sprintf("172.20.%d.", b.number)
}

func (b *backend) nodePort(forUDP bool) int {
	if forUDP {
		return 32100 + b.number
	}
	return 32000 + b.number
}

type podHealth int

const (
	podReady podHealth = iota
	podUnready
	podEnding
)

type backendPod struct {
	address, node string
	health        podHealth
	endpoint      discoveryv1.Endpoint
}

// member is a pod's address or a node, as a backend of one Service.
type member struct{ service, at string }

func (in *intent) backend(name string) *backend {
	return rig.Find(in.backends, func(b *backend) bool { return b.name == name })
}

// readyMembers lists those that lead to a ready pod of a Service.
func (in *intent) readyMembers(b *backend) (members []member) {
	for _, p := range b.pods {
		places := map[reach][]string{byPods: {p.address}, byAllNodes: in.nodes, byLocalNodes: {p.node}}[b.reach]
		for _, at := range places {
			if b.exists && p.health == podReady && !slices.Contains(members, member{b.name, at}) {
				members = append(members, member{b.name, at})
			}
		}
	}
	return members
}

func (in *intent) mayUse(kind, user, used string) bool {
	return namespaceOf(user) == namespaceOf(used) || in.grants[grant{kind, namespaceOf(user), namespaceOf(used)}]
}

// secretFault is the reason of a listener's condition ResolvedRefs, or empty if all is well.
func (in *intent) secretFault(g *gateway, l gatewayListener) string {
	switch {
	case slices.ContainsFunc(l.secrets, func(secret string) bool { return !in.mayUse("Gateway", g.name, secret) }):
		return "RefNotPermitted"
	case slices.ContainsFunc(l.secrets, func(secret string) bool { return in.secrets[secret] == "" }):
		return "InvalidCertificateRef"
	}
	return ""
}

// refFault is the same for one backend of a route.
func (in *intent) refFault(r *gatewayRoute, ref backendRef) string {
	switch {
	case !in.mayUse(string(r.protocol)+"Route", r.name, ref.service):
		return "RefNotPermitted"
	case !in.backend(ref.service).exists:
		return "BackendNotFound"
	}
	return ""
}

func (r *gatewayRoute) names(g *gateway, l gatewayListener) bool {
	return r.gateway == g.name && (r.port == 0 || r.port == l.port) && (!r.bySection || r.protocol == l.protocol)
}

// attached lists the routes of a listener, the oldest first.
func (in *intent) attached(g *gateway, l gatewayListener) (routes []*gatewayRoute) {
	for _, r := range in.routes {
		namespace := namespaceOf(r.name)
		allowed := l.from == "" || l.from == gatewayv1.NamespacesFromSame && namespace == namespaceOf(g.name) ||
			l.from == gatewayv1.NamespacesFromSelector && in.invited[namespace]
		if r.names(g, l) && r.protocol == l.protocol && allowed {
			routes = append(routes, r)
		}
	}
	return routes
}

// acceptance is the reason of a route's condition Accepted.
func (in *intent) acceptance(g *gateway, r *gatewayRoute) string {
	switch {
	case slices.ContainsFunc(g.listeners, func(l gatewayListener) bool { return slices.Contains(in.attached(g, l), r) }):
		return "Accepted"
	case slices.ContainsFunc(g.listeners, func(l gatewayListener) bool { return r.names(g, l) }):
		return "NotAllowedByListeners"
	}
	return "NoMatchingParent"
}

// weights has the valid Services of a listener's oldest route.
func (in *intent) weights(g *gateway, l gatewayListener) map[string]int {
	weights := map[string]int{}
	if routes := in.attached(g, l); len(routes) > 0 {
		for _, ref := range routes[0].refs {
			if in.refFault(routes[0], ref) == "" {
				weights[ref.service] += ref.weight
			}
		}
	}
	return weights
}

// shares has the percentage of a listener's traffic for each Service that has a weight and a ready pod.
func (in *intent) shares(g *gateway, l gatewayListener) map[string]float64 {
	shares, sum := map[string]float64{}, 0.0
	for service, weight := range in.weights(g, l) {
		if weight > 0 && len(in.readyMembers(in.backend(service))) > 0 {
			shares[service] = float64(weight)
			sum += float64(weight)
		}
	}
	for service := range shares {
		shares[service] *= 100 / sum
	}
	return shares
}
