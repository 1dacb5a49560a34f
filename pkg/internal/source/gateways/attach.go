package gateways

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Resolution is a Gateway with its routes attached.
type Resolution struct {
	Gateway   cache.ObjectName
	Listeners []*Listener
	// Routes are all that name the Gateway in their spec or status.
	Routes      []*gatewayview.Route
	Attachments []Attachment

	objects *gatewayview.Objects
	origin  origin
}

// Attachment is what has become of one parent reference of a route.
type Attachment struct {
	Route    *gatewayview.Route
	Parent   gatewayv1.ParentReference
	Accepted Verdict
}

// Resolve attaches the routes of a stand-in's Gateway to its listeners. It does no I/O.
func Resolve(standIn *v1.Service, objects *gatewayview.Objects) *Resolution {
	r := &Resolution{Gateway: standin.GatewayOf(standIn), objects: objects, origin: originOf(standIn)}
	r.Listeners = listenersOf(r.origin.Spec)
	for _, l := range r.Listeners {
		r.checkCertificateRefs(l)
	}
	r.Routes = objects.RoutesOf(r.Gateway)
	for _, route := range r.Routes {
		for _, parent := range route.Parents {
			if name, isGateway := route.GatewayOf(parent); isGateway && name == r.Gateway {
				r.Attachments = append(r.Attachments, Attachment{route, parent, r.attach(route, parent)})
			}
		}
	}
	return r
}

// attach needs the older routes to be attached already.
func (r *Resolution) attach(route *gatewayview.Route, parent gatewayv1.ParentReference) Verdict {
	meant := lists.Only(r.Listeners, func(l *Listener) bool {
		return ptr.Deref(parent.SectionName, l.Name) == l.Name && ptr.Deref(parent.Port, l.Port) == l.Port
	})
	if len(meant) == 0 {
		return fails(gatewayv1.RouteReasonNoMatchingParent, "the Gateway has no listener with that sectionName and port")
	}
	// Of a Gateway's many listeners, those for other kinds of route explain nothing.
	if suited := lists.Only(meant, func(l *Listener) bool { return routeKind(l.Protocol) == route.Kind }); len(suited) > 0 {
		meant = suited
	}
	var refusals []Verdict
	var remarks []string
	for _, l := range meant {
		if verdict := r.admit(route, l); !verdict.Holds {
			refusals = append(refusals, verdict)
			remarks = append(remarks, verdict.Message)
			continue
		}
		// A route may name a listener twice, and its references come one after the other.
		if len(l.Routes) == 0 || l.Routes[len(l.Routes)-1] != route {
			l.Routes = append(l.Routes, route)
		}
		if l.Routes[0] != route {
			remarks = append(remarks, "it gets no traffic from the listener "+string(l.Name)+", which the older "+l.Routes[0].String()+" has")
		}
	}
	if len(refusals) == len(meant) {
		// A listener that would take the route says more than one that would not.
		i := slices.IndexFunc(refusals, func(v Verdict) bool { return v.Reason != string(gatewayv1.RouteReasonNotAllowedByListeners) })
		return fails(refusals[max(0, i)].Reason, "%s", firstFew(remarks))
	}
	if route.Kind == gatewayview.TLSRoute {
		remarks = append(remarks, "an NLB does not look at server names, so clients that ask for other names get through too")
	}
	return holds(gatewayv1.RouteReasonAccepted, firstFew(remarks))
}

// firstFew keeps a message short where a route names a Gateway with many listeners.
func firstFew(remarks []string) string {
	const shown = 5
	if len(remarks) > shown {
		remarks = append(remarks[:shown:shown], "and more")
	}
	return strings.Join(remarks, "; ")
}

func (r *Resolution) admit(route *gatewayview.Route, l *Listener) Verdict {
	const notAllowed = gatewayv1.RouteReasonNotAllowedByListeners
	switch {
	case l.kind != route.Kind:
		return fails(notAllowed, "the %s listener %s takes no %s", l.Protocol, l.Name, route.Kind)
	case !r.allowsNamespace(l, route.Namespace):
		return fails(notAllowed, "the allowedRoutes of the listener %s leave out the namespace %s", l.Name, route.Namespace)
	case !l.Accepted.Holds:
		return fails(notAllowed, "the listener %s is not served, as its conditions say", l.Name)
	case len(route.Rules) > 1:
		return fails(gatewayv1.RouteReasonUnsupportedValue, "it has %d rules, and nothing could choose among them", len(route.Rules))
	case route.Kind != gatewayview.TLSRoute:
		return holds(gatewayv1.RouteReasonAccepted, "")
	}
	names := l.hostnamesOf(route)
	if len(names) == 0 {
		return fails(gatewayv1.RouteReasonNoMatchingListenerHostname, "none of its hostnames goes with that of the listener %s", l.Name)
	}
	if len(l.Routes) > 0 {
		// The Gateway API would give this route the traffic for any name that the older one does not have to the letter.
		if others := lists.Missing(names, l.hostnamesOf(l.Routes[0])); len(others) > 0 {
			return fails(gatewayv1.RouteReasonUnsupportedValue,
				"an NLB cannot route by server name, so the traffic for %s goes to the older %s of the listener %s; use a port of its own",
				lists.Some(others), l.Routes[0], l.Name)
		}
	}
	return holds(gatewayv1.RouteReasonAccepted, "")
}

func (r *Resolution) allowsNamespace(l *Listener, name string) bool {
	var allowed gatewayv1.RouteNamespaces
	if l.AllowedRoutes != nil {
		allowed = ptr.Deref(l.AllowedRoutes.Namespaces, allowed)
	}
	switch ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame) {
	case gatewayv1.NamespacesFromAll:
		return true
	case gatewayv1.NamespacesFromSame:
		return name == r.Gateway.Namespace
	case gatewayv1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(allowed.Selector)
		namespace := r.objects.Namespace(name)
		return err == nil && namespace != nil && selector.Matches(labels.Set(namespace.Labels))
	default:
		return false
	}
}

// anyHost stands for a listener or a route without host names.
const anyHost = "*"

// hostnamesOf lists the names that both a listener and a route are for. Of a wildcard and a name below it, the narrower counts.
func (l *Listener) hostnamesOf(route *gatewayview.Route) (names []string) {
	covers := func(wide, name string) bool {
		return wide == name || strings.HasPrefix(wide, anyHost) && strings.HasSuffix(name, wide[len(anyHost):])
	}
	own := string(ptr.Deref(l.Hostname, anyHost))
	if len(route.Hostnames) == 0 {
		return []string{own}
	}
	for _, hostname := range route.Hostnames {
		if covers(own, string(hostname)) {
			names = append(names, string(hostname))
		} else if covers(string(hostname), own) {
			names = append(names, own)
		}
	}
	return names
}
