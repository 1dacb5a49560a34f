package fields

import (
	"strconv"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

func (b bench) sticky() bool {
	b.t.Helper()
	if b.kind == clb {
		return b.attribute(80, "PersistenceTimeout") != "0"
	}
	return strings.EqualFold(b.attribute(80, "Scheduler"), "sch")
}

// check is the protocol and the port of the health check of port 80.
func (b bench) check() string {
	b.t.Helper()
	return strings.ToLower(b.attribute(80, "HealthCheckType")) + ":" + b.attribute(80, "HealthCheckConnectPort")
}

func number(port int32) string { return strconv.Itoa(int(port)) }

func TestSessionAffinity(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web(affinity(600)))
		b.unwarned(web)
		if b.equal("sticky", b.sticky(), true); b.kind == clb {
			b.equal("the timeout", b.attribute(80, "PersistenceTimeout"), "600")
			b.Update(web, affinity(10800))
			b.equal("the longest timeout", b.attribute(80, "PersistenceTimeout"), "3600")
		}
		b.ready(b.Update(web, func(s *v1.Service) {
			s.Spec.SessionAffinity, s.Spec.SessionAffinityConfig = v1.ServiceAffinityNone, nil
		}))
		b.equal("sticky", b.sticky(), false)
		b.unwarned(web)

		b.Update(web, affinity(600), pick(b, rig.Annotate("protocol-port", "http:80"), rig.Annotate("scheduler", "wrr")))
		b.warned(web, "NoEffect", "spec.sessionAffinity")
	})
}

func TestHealthCheckNodePortAndTheWayBack(t *testing.T) {
	t.Parallel()
	for name, edits := range map[string][]rig.Edit{
		"Cluster":               {clusterPolicy},
		"pods":                  {rig.ENI},
		"an unknown annotation": {clusterPolicy, rig.Annotate("team-note", "x")},
	} {
		t.Run(name, func(t *testing.T) {
			runBoth(t, func(b bench) {
				web := b.ready(b.web(rig.Local))
				b.equal("the check", b.check()+b.attribute(80, pick(b, "HealthCheckURI", "HealthCheckUrl")), "http:"+number(web.Spec.HealthCheckNodePort)+"/healthz")
				b.ready(b.Update(web, edits...))
				want := web.Spec.Ports[0].NodePort
				if name == "pods" {
					want = rig.PodPort
				}
				b.equal("the check", b.check(), "tcp:"+pick(b, number(want), "0"))
				if b.ready(b.Update(web, rig.Local, rig.Unannotate("service.beta.kubernetes.io/backend-type"))); b.check() != "http:"+number(b.Get(web).Spec.HealthCheckNodePort) {
					b.t.Errorf("back under Local, the check is %s", b.check())
				}
			})
		})
	}
}

func TestAnnotatedCheckWinsOverTheNodePort(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web(rig.Local))
		b.ready(b.Update(web, rig.Annotate("health-check-connect-port", "9000")))
		b.equal("the check", b.check(), "tcp:9000")
	})
}

func namedTarget(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromString("web") }

func sliceAt(s *v1.Service, suffix string, port int32, endpoint discoveryv1.Endpoint) *discoveryv1.EndpointSlice {
	slice := rig.Slice(s, suffix, endpoint)
	slice.Ports[0].Port = &port
	return slice
}

// A CLB listener that was once given a port to check cannot go back to "each backend's own".
func TestCheckOfACLBFollowsANamedPort(t *testing.T) {
	run(t, clb, func(b bench) {
		web := b.ready(b.web(rig.Local, namedTarget))
		b.ready(b.Update(web, clusterPolicy, rig.ENI))
		b.SetSlice(sliceAt(web, "old", 8080, b.Pod("node-1", "10.1.0.1")))
		b.equal("with a first pod", b.check(), "tcp:8080")
		b.unwarned(web)

		b.SetSlice(sliceAt(web, "new", 9090, b.Pod("node-1", "10.1.0.2")))
		b.Expect(web, "LoadBalancerBackendsSynced", metav1.ConditionFalse, "BackendSkipped", "health check", "9090")
		b.SetSlice(rig.Slice(web, "old"))
		b.equal("with new pods only", b.check(), "tcp:9090")
		b.Expect(web, "LoadBalancerBackendsSynced", metav1.ConditionTrue, "")
	})
}

func TestVirtualNodeEndsTheNodeCheck(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.ready(b.web(rig.Local))
		b.AddNode("virtual", rig.Virtual)
		b.equal("the check", b.check(), "tcp:"+pick(b, number(web.Spec.Ports[0].NodePort), "0"))
	})
}

func TestPortOfANativeSidecar(t *testing.T) {
	runBoth(t, func(b bench) {
		web, endpoint := rig.Service(b.kind, "web", rig.ENI, namedTarget), b.Pod("node-1", "10.1.0.1")
		port := func(number int32) []v1.ContainerPort {
			return []v1.ContainerPort{{Name: "web", Protocol: v1.ProtocolTCP, ContainerPort: number}}
		}
		_, err := b.Client.CoreV1().Pods("default").Create(b.t.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: endpoint.TargetRef.Name, UID: endpoint.TargetRef.UID, Labels: web.Spec.Selector},
			Spec:       v1.PodSpec{InitContainers: []v1.Container{{Ports: port(1000)}, {Ports: port(15001), RestartPolicy: new(v1.ContainerRestartPolicyAlways)}}},
		}, metav1.CreateOptions{})
		b.Must(err)
		slice := rig.Slice(web, "main", endpoint)
		slice.Ports = nil // As before Kubernetes 1.33.
		b.SetSlice(slice)
		b.ready(b.Create(web))
		groups := b.Cloud.NLBGroups()
		if b.kind == clb {
			groups = b.CLB(web).Groups
		}
		b.equal("the backend's port", groups[0].Backends[0].Port, 15001)
	})
}
