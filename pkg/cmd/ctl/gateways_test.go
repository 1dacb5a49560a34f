package ctl

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/status"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// openShared opens the Gateway default/edge. Its port 80 has a route of the namespace shop, with a canary there.
func (s *session) openShared() *gatewayv1.Gateway {
	s.Backend("shop/web", s.PodsOn("node-1", "node-2"))
	s.Backend("shop/canary", s.PodsOn("node-1"))
	g := rig.Gateway("edge", rig.Listen(gatewayv1.TCPProtocolType, 80))
	rig.Put(s.Rig, rig.TCPRoute("shop/web", rig.On(g, 80), rig.To("shop/web", 90), rig.To("shop/canary", 10)))
	g = s.Open(g)
	s.Rest()
	s.Cloud.ResetCalls()
	return g
}

func shopRoute(name, backends string) string {
	return gatewayObject("TCPRoute", "namespace: shop, name: "+name,
		"parentRefs: [{name: edge, namespace: default, port: 80}], rules: [{backendRefs: ["+backends+"]}]")
}

func edgeGateway(name, more string) string {
	return gatewayObject("Gateway", "name: "+name, "gatewayClassName: nlb, listeners: ["+
		"{name: tcp-80, protocol: TCP, port: 80, allowedRoutes: {namespaces: {from: All}}}"+more+"]")
}

func (s *session) plan(wantStatus int, file string, args ...string) output {
	s.t.Helper()
	s.stdin = file
	return s.run(wantStatus, append([]string{"plan", "-f", "-"}, args...)...)
}

func TestPlanOfALiveGateway(t *testing.T) {
	withGateways(t, func(s *session) {
		s.Create(rig.Service(rig.NLB, "elsewhere", func(service *v1.Service) { service.Namespace = "shop" }))
		s.openShared()
		s.run(exitClean, "plan").says("Plan: 1 unchanged.").lacks("Warning")
		s.run(exitClean, "plan", "-A").says("2 unchanged")
		s.run(exitFindings, "plan", "--delete", "gtw/edge").says("default/gateway/edge (NLB nlb-", "- delete instance", "1 to delete")
		s.run(exitFailure, "plan", "edge").says("write gateway/edge")
		s.run(exitFailure, "plan", "gateway/egde").says(`has no Gateway "egde"`)
		s.expectNoWrites()
	})
}

func TestPlanOfGatewayManifests(t *testing.T) {
	withGateways(t, func(s *session) {
		s.openShared()
		s.plan(exitClean, edgeGateway("edge", "")+shopRoute("web", "{name: web, port: 80, weight: 90}, {name: canary, port: 80, weight: 10}")).
			says("Plan: 1 unchanged.")
		s.plan(exitFindings, shopRoute("web", "{name: web, port: 80, weight: 50}, {name: canary, port: 80, weight: 50}")).
			says("default/gateway/edge", "10.1.0.3:8080 (weight 22) -> 10.1.0.3:8080 (weight 100)",
				"10.1.0.1:8080 (weight 100) -> 10.1.0.1:8080 (weight 50)", "1 to update")
		s.plan(exitFindings, edgeGateway("edge", ", {name: dns, protocol: UDP, port: 53}, {name: www, protocol: HTTP, port: 8080}")).
			says("+ create listener 53/UDP", "error: listener www: an NLB does not speak HTTP").lacks("warning: listener www")
		s.plan(exitFindings, edgeGateway("fresh", "")).says("default/gateway/fresh (NLB): create", "<name-from-uid>").lacks("gateway/edge")
		s.plan(exitClean, shopRoute("younger", "{name: web, port: 80}")).says("warning: TCPRoute shop/younger: shares the listener tcp-80")
		s.plan(exitFindings, edited(t, shopRoute("lost", "{name: web, port: 80}"), "port: 80", "port: 81")).
			says("error: TCPRoute shop/lost: the Gateway has no listener")
		s.plan(exitFindings, edited(t, shopRoute("web", "{name: web, port: 80}"), "name: edge", "name: other")).says("- remove backends", "no route is attached")
		s.plan(exitFindings, shopRoute("web", "{name: web, port: 80}"), "--delete").says("- remove backends", "1 to update")
		s.plan(exitFindings, edgeGateway("edge", ""), "--delete").says("1 to delete")
		s.plan(exitFailure, edited(t, shopRoute("web", "{name: web, port: 80}"), "/v1", "/v1alpha2")).says("<stdin>:2: apiVersion")
		s.plan(exitClean, edited(t, edgeGateway("fresh", ""), "nlb", "nbl")).says("there is no GatewayClass nbl")
		s.plan(exitClean, gatewayObject("GatewayClass", "name: other", "controllerName: example.com/other")+
			edited(t, edgeGateway("theirs", ", {unknown: 1}"), "nlb", "other")).lacks("Warning")
		s.expectNoWrites()
	})
}

func TestPlanOfGrantsAndBackends(t *testing.T) {
	withGateways(t, func(s *session) {
		s.Backend("db/main", s.PodsOn("node-2"))
		s.Pod("node-1", "10.1.9.9")
		s.CreatePod("next-1", "node-1", "10.1.9.9", func(pod *v1.Pod) {
			pod.Labels = map[string]string{"app": "next"}
			pod.Status.PodIPs = []v1.PodIP{{IP: "10.1.9.9"}}
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodReady, Status: v1.ConditionTrue}}
			pod.Spec.ReadinessGates = nil
		})
		s.openShared()
		grant := func(namespace string) string {
			return gatewayObject("ReferenceGrant", "name: open, namespace: "+namespace,
				`from: [{group: gateway.networking.k8s.io, kind: TCPRoute, namespace: shop}], to: [{group: "", kind: Service}]`)
		}
		toDB := shopRoute("web", "{name: main, namespace: db, port: 80}")
		s.plan(exitFindings, toDB).says("no ReferenceGrant in db").lacks("add backends")
		s.plan(exitFindings, toDB+grant("db")).says("+ add backends", "10.1.0.1:8080").lacks("no ReferenceGrant")

		const next = "---\n{apiVersion: v1, kind: Service, metadata: {name: next}, spec: {selector: {app: next}, ports: [{port: 80, targetPort: 9000}]}}\n"
		s.plan(exitFindings, next+grant("default")+shopRoute("web", "{name: next, namespace: default, port: 80}")).says("10.1.9.9:9000")
		const canary = "{apiVersion: v1, kind: Service, metadata: {name: canary, namespace: shop}, spec: {selector: {app: none}}}"
		s.plan(exitFindings, canary).says("default/gateway/edge", "- remove backends", "10.1.0.4")
		s.plan(exitFindings, canary, "--delete").says("Service shop/canary does not exist")
		s.expectNoWrites()
	})
}

func TestPlanDropsWhatAServerSideApplyHadSet(t *testing.T) {
	withGateways(t, func(s *session) {
		const key = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-scheduler"
		g := rig.Change(s.Rig, s.openShared(), rig.Infrastructure(key, "sch"))
		s.AwaitProgrammed(g)
		s.Rest()
		s.Stop()
		s.plan(exitClean, edgeGateway("edge", ""))
		rig.ChangeMetadata(s.Rig, g, func(g *gatewayv1.Gateway) {
			g.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "argocd", Operation: metav1.ManagedFieldsOperationApply,
				FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:infrastructure":{"f:annotations":{"f:` + key + `":{}}},"f:listeners":{"k:{}":{".":{}}}}}`)}}
		})
		s.plan(exitFindings, edgeGateway("edge", "")).says("scheduler: sch -> ")
	})
}

func TestStatusOfAGateway(t *testing.T) {
	withGateways(t, func(s *session) {
		g := s.openShared()
		s.run(exitClean, "status", "-n", "default", "gateway/edge").says(
			"default/gateway/edge 80/TCP tcp-80 TCPRoute shop/web shop/web:80 90 90% 2 healthy shop/canary:80 10 10% 1 healthy", "10.1.0.3:8080")
		targets := decode[struct{ Services []status.Service }](s.run(exitClean, "status", "-A", "-o", "json")).Services[0].Listeners[0].Targets
		s.Equal("the canary's backend", targets[1].Backends[0].Address, "10.1.0.3:8080")

		s.Backend("idle", nil)
		rig.Put(s.Rig, rig.TCPRoute("idle", rig.On(g, 81), rig.To("idle", 1), rig.To("absent", 1)))
		rig.Put(s.Rig, rig.UDPRoute("stray", rig.On(g, 80), rig.To("idle", 1)))
		rig.Change(s.Rig, g, func(g *gatewayv1.Gateway) {
			g.Spec.Listeners = append(g.Spec.Listeners, rig.Listen("TCP", 81), rig.Listen("TCP", 82), rig.Listen("HTTP", 83),
				rig.Listen("TLS", 443, "shop/web-tls"))
		})
		s.Rest()
		s.run(exitFindings, "status").says(
			"error: listener tcp-81: no backend of the TCPRoute default/idle has both a weight and a ready pod; Service default/absent does not exist; "+
				"Service default/idle: the selector app=idle matches no running pod",
			"error: listener tcp-82: no route is attached", "error: listener http-83: an NLB does not speak HTTP",
			"error: listener tls-443: is closed, as no ReferenceGrant in shop", "443/TCP missing",
			"warning: UDPRoute default/stray: the TCP listener tcp-80 takes no UDPRoute").lacks("the Service", "[InvalidCertificate]")
	})
}

func TestStatusKnowsTheNodePortsOfAGatewaysBackends(t *testing.T) {
	withGateways(t, func(s *session) {
		nodePort := func(service *v1.Service) { service.Spec.Type = v1.ServiceTypeNodePort }
		s.Backend("web", s.PodsOn("node-1"), nodePort)
		s.Backend("canary", s.PodsOn("node-2"), nodePort)
		s.IssueSecret(24 * time.Hour)
		g := rig.Gateway("edge", rig.Listen("TLS", 443, "web-tls"))
		rig.Infrastructure("service.beta.kubernetes.io/backend-type", "ecs")(g)
		rig.Put(s.Rig, rig.TLSRoute("web", "example.com", rig.On(g, 443), rig.To("web", 3), rig.To("canary", 1)))
		s.Open(g)
		s.Rest()
		s.run(exitClean, "status").says("443/TCPSSL tls-443 TLSRoute default/web default/web:80 3 75% 2 healthy default/canary:80 1 25% 2 healthy")
		s.run(exitClean, "plan").says("Plan: 1 unchanged.")
	})
}

func TestServicesDoWithoutTheGatewayAPI(t *testing.T) {
	withGateways(t, func(s *session) {
		s.CreateWithPods("web", s.PodsOn("node-2"))
		s.Rest()
		commands := [][]string{{"plan"}, {"status"}, {"status", "web"}}
		var before []string
		for _, command := range commands {
			before = append(before, s.run(exitClean, command...).stdout)
		}
		s.openShared()
		for _, s.gatewayError = range []error{noCRD, forbidden} {
			for i, command := range commands {
				o := s.run(exitClean, command...)
				s.Equal(fmt.Sprint(command), o.stdout+o.stderr, before[i])
			}
		}
		s.run(exitFailure, "status", "gateway/edge").says("may not list gatewayclasses")

		// Whoever can see that there is a Gateway is told that it is left out.
		s.gatewayErrorOn = "tcproutes"
		s.run(exitClean, "status").says("Gateways are left out", "may not list tcproutes", "default/web").lacks("gateway/edge")
		s.gatewayError = nil
		s.Stop()
		s.Client.PrependReactor("list", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return action.GetNamespace() == "", nil, forbidden
		})
		s.run(exitClean, "plan").says("Gateways are left out", "Plan: 1 unchanged.")
		s.run(exitFailure, "plan", "gateway/edge").says("forbidden")
	})
}

func TestAGatewaysNLBIsNotForServices(t *testing.T) {
	withGateways(t, func(s *session) {
		s.openShared()
		s.run(exitFailure, "move", "gateway/edge", "--to=clb").says("is a Gateway, which can neither move nor reclaim")
		s.run(exitFailure, "reclaim", "gateway/edge").says("is a Gateway, which can neither move nor reclaim")
		s.run(exitClean, "reclaim", "-A").says("No Service waits")

		id := s.Cloud.NLBs()[0].ID
		s.Create(rig.Service(rig.NLB, "reusing", rig.Annotate("id", id)))
		s.Create(rig.Service(rig.NLB, "reclaiming", rig.Annotate("alicloud-ccm.io/reclaim", id)))
		s.run(exitFindings, "plan", "reusing", "reclaiming").says("[ReuseRefused]", "was not made for a Service [ReclaimRefused]")
		s.expectNoWrites()
	})
}

func TestPlanJudgesANewSelectorByTheNamespacesInTheFiles(t *testing.T) {
	withGateways(t, func(s *session) {
		s.SetNamespace("shop", map[string]string{"team": "a"})
		s.openShared()
		only := func(team string) string {
			return edited(t, edgeGateway("edge", ""), "from: All", "from: Selector, selector: {matchLabels: {team: "+team+"}}")
		}
		s.plan(exitClean, only("a"))
		s.plan(exitFindings, only("b")).says("- remove backends", "leave out the namespace shop")
		s.plan(exitClean, only("b")+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: b}}}")
	})
}

func TestStatusNamesThePodsBehindAGateway(t *testing.T) {
	withGateways(t, func(s *session) {
		s.openShared()
		s.run(exitClean, "status", "gateway/edge").says("80/TCP pod-10-1-0-1 10.1.0.1:8080", "80/TCP pod-10-1-0-3 10.1.0.3:8080")
	})
}
