package injector_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/scheme"
	gatewayclient "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1"
	fakegateway "sigs.k8s.io/gateway-api/pkg/client/clientset/versioned/typed/apis/v1/fake"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/injector"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/gatewayview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/podinfo"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/metrics"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// gatewayCluster has our class and some objects. Its fields may be changed before the handler is made.
type gatewayCluster struct {
	injector.Gateways
	api       *fakegateway.FakeGatewayV1
	companion bool
}

func newGatewayCluster(t *testing.T, objects ...runtime.Object) *gatewayCluster {
	t.Helper()
	core := fake.NewClientset()
	tracker := clienttesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder())
	for _, object := range append(slices.Clone(objects), rig.Class(rig.ClassName)) {
		if gateway, ok := object.(*gatewayv1.Gateway); ok { // The tracker would guess another plural.
			must(t, tracker.Create(gatewayv1.Resource("gateways").WithVersion("v1"), gateway, gateway.Namespace))
		} else if _, _, err := scheme.Scheme.ObjectKinds(object); err == nil {
			must(t, tracker.Add(object))
		} else {
			must(t, core.Tracker().Add(object))
		}
	}
	c := &gatewayCluster{api: &fakegateway.FakeGatewayV1{Fake: &clienttesting.Fake{}}}
	c.api.AddReactor("*", "*", clienttesting.ObjectReaction(tracker))
	c.Clients = gatewayview.Clients{Core: core, Gateway: c.api}
	c.Permitted = func(context.Context) error { return nil }
	return c
}

func (c *gatewayCluster) handler(t *testing.T) http.Handler {
	t.Helper()
	handler, err := injector.New(t.Context(), injector.Options{Client: c.Clients.Core, Gateways: &c.Gateways, Metrics: metrics.New(),
		Policy: services.Policy{Companion: c.companion}, Kinds: services.Products(0)})
	must(t, err)
	return handler
}

// backend is a ClusterIP Service that selects the pod under review.
func backend(name string, edits ...rig.Edit) *v1.Service {
	service := &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: v1.ServiceSpec{
		Type: v1.ServiceTypeClusterIP, Selector: map[string]string{"app": "web"},
		Ports: []v1.ServicePort{{Name: "tcp", Protocol: v1.ProtocolTCP, Port: 80}, {Name: "udp", Protocol: v1.ProtocolUDP, Port: 80}}}}
	for _, edit := range edits {
		edit(service)
	}
	return service
}

func ofType(kind v1.ServiceType) rig.Edit {
	return func(s *v1.Service) { s.Spec.Type, s.Spec.Ports[0].NodePort = kind, 31000 }
}

// edge is a Gateway in another namespace than the pod's.
func edge(edits ...func(*gatewayv1.Gateway)) *gatewayv1.Gateway {
	gateway := rig.Gateway("edge/shared", rig.Listen(gatewayv1.TCPProtocolType, 80), rig.Listen(gatewayv1.UDPProtocolType, 53),
		rig.Listen(gatewayv1.TLSProtocolType, 443))
	for _, edit := range edits {
		edit(gateway)
	}
	return gateway
}

func TestWhichPodsGetGatesForGateways(t *testing.T) {
	t.Parallel()
	type objects = []runtime.Object
	web, toWeb := backend("web"), rig.To("web", 1)
	route := rig.TCPRoute("web", rig.On(edge(), 80), toWeb)
	foreign := rig.TCPRoute("shop/web", rig.On(edge(), 80), toWeb)
	canary := rig.TCPRoute("web", rig.On(edge(), 80), toWeb, rig.To("canary", 0))
	overTLS := rig.TLSRoute("web", "example.com", rig.On(edge(), 443), toWeb)
	leaving := edge(func(g *gatewayv1.Gateway) { g.DeletionTimestamp = new(metav1.Now()) })
	onNodes := edge(rig.Infrastructure("service.beta.kubernetes.io/backend-type", "ecs"))
	virtual := &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: "virtual", Labels: map[string]string{"type": "virtual-kubelet"}}}
	nodePort, balanced := backend("web", ofType(v1.ServiceTypeNodePort)), ofType(v1.ServiceTypeLoadBalancer)
	ofClass := func(name gatewayv1.ObjectName) *gatewayv1.Gateway {
		return edge(func(g *gatewayv1.Gateway) { g.Spec.GatewayClassName = name })
	}
	otherClass := rig.Class("other")
	otherClass.Spec.ControllerName = "example.com/other"
	selective := edge(func(g *gatewayv1.Gateway) {
		g.Spec.Listeners[0].AllowedRoutes.Namespaces = &gatewayv1.RouteNamespaces{From: new(gatewayv1.NamespacesFromSelector),
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "public"}}}
	})
	labelled := func(tier string) *v1.Namespace {
		return &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{"tier": tier}}}
	}
	one := []string{"web"}
	for name, tc := range map[string]struct {
		objects   objects
		companion bool
		pod       func(*v1.Pod)
		want      []string
	}{
		"TCP":                      {objects: objects{edge(), route, web}, want: one},
		"UDP":                      {objects: objects{edge(), rig.UDPRoute("web", rig.On(edge(), 53), toWeb), web}, want: one},
		"TLS":                      {objects: objects{edge(), overTLS, web}, want: one},
		"two routes":               {objects: objects{edge(), route, rig.UDPRoute("web", rig.On(edge(), 53), toWeb), web}, want: one},
		"a canary of weight 0":     {objects: objects{edge(), canary, web, backend("canary")}, want: []string{"canary", "web"}},
		"a granted route":          {objects: objects{edge(), foreign, web, rig.Grant("shop", "TCPRoute", "shop", "Service")}, want: one},
		"a selected namespace":     {objects: objects{selective, route, web, labelled("public")}, want: one},
		"node ports, if need be":   {objects: objects{edge(), route, nodePort}, want: one},
		"may get a virtual node":   {objects: objects{onNodes, route, nodePort, virtual}, want: one},
		"its own balancer on pods": {objects: objects{edge(), route, backend("web", balanced, rig.ENI)}, want: one},
		"its own on nodes":         {objects: objects{edge(), route, backend("web", balanced)}, want: one},
		"a companion":              {objects: objects{edge(), route, web}, companion: true, want: one},
		"a companion's Service": {
			objects: objects{edge(), route, backend("web", balanced, rig.OwnClass(alibaba.CLB))}, companion: true, want: one},

		"the official controller's": {objects: objects{edge(), route, backend("web", balanced)}, companion: true},
		"no route":                  {objects: objects{edge(), web}},
		"a route to another":        {objects: objects{edge(), route, backend("admin")}},
		"other labels":              {objects: objects{edge(), route, web}, pod: func(p *v1.Pod) { p.Labels["app"] = "db" }},
		"no Gateway":                {objects: objects{route, web}},
		"a Gateway that leaves":     {objects: objects{leaving, route, web}},
		"no class":                  {objects: objects{ofClass("other"), route, web}},
		"another controller":        {objects: objects{ofClass("other"), otherClass, route, web}},
		"no such listener":          {objects: objects{edge(), rig.TCPRoute("web", rig.On(edge(), 81), toWeb), web}},
		"no grant":                  {objects: objects{edge(), foreign, web}},
		"a grant for another kind":  {objects: objects{edge(), foreign, web, rig.Grant("shop", "UDPRoute", "shop", "Service")}},
		"a namespace left out":      {objects: objects{selective, route, web, labelled("internal")}},
		"node backends":             {objects: objects{onNodes, route, nodePort}},
		"node backends, no port":    {objects: objects{onNodes, route, web, virtual}},
		"has the gate": {objects: objects{edge(), route, web},
			pod: func(p *v1.Pod) { p.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: podinfo.Gate("web")}} }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := newGatewayCluster(t, tc.objects...)
			cluster.companion = tc.companion
			gates, warnings := review(t, cluster.handler(t), "", tc.pod)
			if diff := cmp.Diff(tc.want, gates); diff != "" || len(warnings) > 0 {
				t.Errorf("warnings %q, gates (-want +got):\n%s", warnings, diff)
			}
		})
	}
}

func TestAPodCostsNoListOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	cluster := newGatewayCluster(t, edge(), backend("web"),
		rig.TCPRoute("shop/web", rig.On(edge(), 80), rig.To("web", 1)), rig.UDPRoute("web", rig.On(edge(), 53), rig.To("web", 1)),
		rig.Grant("routes", "TCPRoute", "shop", "Service"), rig.Grant("again", "TCPRoute", "shop", "Service"),
		rig.Grant("secrets", "TLSRoute", "vault", "Secret"), rig.Grant("http", "HTTPRoute", "blog", "Service"))
	handler := cluster.handler(t)
	review(t, handler, "", nil) // The first one also asks whether Gateways are served at all.
	cluster.api.ClearActions()

	review(t, handler, "", func(p *v1.Pod) { p.Labels["app"] = "unselected" })
	review(t, handler, "", nil)
	var got []string
	for _, action := range cluster.api.Actions() {
		got = append(got, action.GetVerb()+" "+path.Join(action.GetNamespace(), action.GetResource().Resource))
	}
	want := []string{"list default/referencegrants", "list default/tcproutes", "list default/udproutes", "list default/tlsroutes",
		"list shop/tcproutes", "get edge/gateways", "get gatewayclasses"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-want +got):\n%s", diff)
	}
}

func TestGatewayTroubleLeavesTheGatesOfServices(t *testing.T) {
	t.Parallel()
	failing := func(resource string, err error) func(*gatewayCluster) {
		return func(c *gatewayCluster) {
			c.api.PrependReactor("*", resource, func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, err })
		}
	}
	serving := func(handler http.HandlerFunc) func(*gatewayCluster) {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return func(c *gatewayCluster) {
			c.Clients.Gateway = gatewayclient.NewForConfigOrDie(&rest.Config{Host: server.URL})
		}
	}
	for name, tc := range map[string]struct {
		trouble func(*gatewayCluster)
		warns   bool
	}{
		"no CRDs":          {trouble: serving(http.NotFound)},
		"one CRD less":     {trouble: failing("tlsroutes", apierrors.NewNotFound(schema.GroupResource{}, ""))},
		"no right to read": {trouble: failing("gateways", apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("RBAC")))},
		"no right to write": {trouble: func(c *gatewayCluster) {
			c.Permitted = func(context.Context) error { return gatewayview.Unavailable("may not patch") }
		}},
		"a failure": {trouble: failing("gatewayclasses", errors.New("connection refused")), warns: true},
		"no answer": {trouble: serving(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), warns: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := newGatewayCluster(t, edge(), rig.TCPRoute("web", rig.On(edge(), 80), rig.To("web", 1)), backend("web"),
				backend("own", ofType(v1.ServiceTypeLoadBalancer), rig.ENI))
			healthy := cluster.Gateways
			tc.trouble(cluster)
			handler := cluster.handler(t)
			gates, warnings := review(t, handler, "", nil)
			if !slices.Equal(gates, []string{"own"}) || strings.Contains(strings.Join(warnings, ""), "for Gateways") != tc.warns {
				t.Errorf("gates %q, warnings %q", gates, warnings)
			}

			cluster.Gateways = healthy
			cluster.api.ReactionChain = cluster.api.ReactionChain[len(cluster.api.ReactionChain)-1:]
			if gates, warnings := review(t, handler, "", nil); !slices.Equal(gates, []string{"own", "web"}) || len(warnings) > 0 {
				t.Errorf("after the trouble: gates %q, warnings %q", gates, warnings)
			}
		})
	}
}
