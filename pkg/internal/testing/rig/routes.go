package rig

import (
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// This file builds the objects of the Gateway API. A name is "namespace/name", or in the namespace default.

// ClassName is that of the GatewayClass which a rig starts with.
const ClassName = "nlb"

func splitName(name string) (namespace, rest string) {
	if namespace, rest, qualified := strings.Cut(name, "/"); qualified {
		return namespace, rest
	}
	return "default", name
}

func metaOf(name string) metav1.ObjectMeta {
	namespace, name := splitName(name)
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// Class builds a GatewayClass of ours.
func Class(name string) *gatewayv1.GatewayClass {
	return &gatewayv1.GatewayClass{ObjectMeta: metav1.ObjectMeta{Name: name, Generation: 1},
		Spec: gatewayv1.GatewayClassSpec{ControllerName: "alicloud-ccm.io/nlb"}}
}

// Gateway builds one of that class.
func Gateway(name string, listeners ...gatewayv1.Listener) *gatewayv1.Gateway {
	return &gatewayv1.Gateway{ObjectMeta: metaOf(name), Spec: gatewayv1.GatewaySpec{GatewayClassName: ClassName, Listeners: listeners}}
}

// Infrastructure puts annotations, as keys and values in turn, in the place of those in a Gateway's spec.
func Infrastructure(pairs ...string) func(*gatewayv1.Gateway) {
	return func(g *gatewayv1.Gateway) {
		g.Spec.Infrastructure = &gatewayv1.GatewayInfrastructure{Annotations: map[gatewayv1.AnnotationKey]gatewayv1.AnnotationValue{}}
		for i := 0; i < len(pairs); i += 2 {
			g.Spec.Infrastructure.Annotations[gatewayv1.AnnotationKey(pairs[i])] = gatewayv1.AnnotationValue(pairs[i+1])
		}
	}
}

// Listen builds a listener that is named like tcp-80, and takes routes of all namespaces.
// One for TLS passes it through, unless it has Secrets.
func Listen(protocol gatewayv1.ProtocolType, port int32, secrets ...string) gatewayv1.Listener {
	listener := gatewayv1.Listener{Name: gatewayv1.SectionName(fmt.Sprintf("%s-%d", strings.ToLower(string(protocol)), port)),
		Protocol: protocol, Port: port,
		AllowedRoutes: &gatewayv1.AllowedRoutes{Namespaces: &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromAll)}}}
	if protocol == gatewayv1.TLSProtocolType {
		listener.TLS = &gatewayv1.ListenerTLSConfig{Mode: new(gatewayv1.TLSModePassthrough)}
	}
	for _, secret := range secrets {
		namespace, name := splitName(secret)
		listener.TLS.Mode = new(gatewayv1.TLSModeTerminate)
		listener.TLS.CertificateRefs = append(listener.TLS.CertificateRefs,
			gatewayv1.SecretObjectReference{Namespace: new(gatewayv1.Namespace(namespace)), Name: gatewayv1.ObjectName(name)})
	}
	return listener
}

// On is the part of a route that names one port of a Gateway.
func On(g *gatewayv1.Gateway, port int32) gatewayv1.CommonRouteSpec {
	return gatewayv1.CommonRouteSpec{ParentRefs: []gatewayv1.ParentReference{
		{Namespace: new(gatewayv1.Namespace(g.Namespace)), Name: gatewayv1.ObjectName(g.Name), Port: &port}}}
}

// To is a backend on the port 80 of a Service.
func To(service string, weight int32) gatewayv1.BackendRef {
	namespace, name := splitName(service)
	return gatewayv1.BackendRef{Weight: &weight, BackendObjectReference: gatewayv1.BackendObjectReference{
		Namespace: new(gatewayv1.Namespace(namespace)), Name: gatewayv1.ObjectName(name), Port: new(int32(80))}}
}

// TCPRoute builds one.
func TCPRoute(name string, on gatewayv1.CommonRouteSpec, backends ...gatewayv1.BackendRef) *gatewayv1.TCPRoute {
	return &gatewayv1.TCPRoute{ObjectMeta: metaOf(name),
		Spec: gatewayv1.TCPRouteSpec{CommonRouteSpec: on, Rules: []gatewayv1.TCPRouteRule{{BackendRefs: backends}}}}
}

// UDPRoute builds one.
func UDPRoute(name string, on gatewayv1.CommonRouteSpec, backends ...gatewayv1.BackendRef) *gatewayv1.UDPRoute {
	return &gatewayv1.UDPRoute{ObjectMeta: metaOf(name),
		Spec: gatewayv1.UDPRouteSpec{CommonRouteSpec: on, Rules: []gatewayv1.UDPRouteRule{{BackendRefs: backends}}}}
}

// TLSRoute builds one.
func TLSRoute(name, hostname string, on gatewayv1.CommonRouteSpec, backends ...gatewayv1.BackendRef) *gatewayv1.TLSRoute {
	return &gatewayv1.TLSRoute{ObjectMeta: metaOf(name), Spec: gatewayv1.TLSRouteSpec{CommonRouteSpec: on,
		Hostnames: []gatewayv1.Hostname{gatewayv1.Hostname(hostname)}, Rules: []gatewayv1.TLSRouteRule{{BackendRefs: backends}}}}
}

// Grant lets objects of a kind in one namespace use all of another kind in the grant's.
func Grant(name, fromKind, fromNamespace, toKind string) *gatewayv1.ReferenceGrant {
	from := gatewayv1.ReferenceGrantFrom{Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(fromKind),
		Namespace: gatewayv1.Namespace(fromNamespace)}
	return &gatewayv1.ReferenceGrant{ObjectMeta: metaOf(name), Spec: gatewayv1.ReferenceGrantSpec{
		From: []gatewayv1.ReferenceGrantFrom{from}, To: []gatewayv1.ReferenceGrantTo{{Kind: gatewayv1.Kind(toKind)}}}}
}

// Backend creates a ClusterIP Service with some pods. It has the port 80 for TCP and for UDP, and selects by the label app.
func (r *Rig) Backend(name string, pods []discoveryv1.Endpoint, edits ...Edit) *v1.Service {
	r.T.Helper()
	service := &v1.Service{ObjectMeta: metaOf(name), Spec: v1.ServiceSpec{Type: v1.ServiceTypeClusterIP, Ports: []v1.ServicePort{
		{Name: "tcp", Protocol: v1.ProtocolTCP, Port: 80, TargetPort: intstr.FromInt32(PodPort)},
		{Name: "udp", Protocol: v1.ProtocolUDP, Port: 80, TargetPort: intstr.FromInt32(PodPort)},
	}}}
	service.Spec.Selector = map[string]string{"app": service.Name}
	applyEdits(service, edits)
	r.SetEndpoints(service, pods...)
	return r.Create(service)
}
