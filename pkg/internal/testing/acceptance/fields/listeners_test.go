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

func isSticky(r *rig.Rig) bool {
	r.T.Helper()
	if r.Kind == rig.CLB {
		return r.Attribute(80, "PersistenceTimeout") != "0"
	}
	return strings.EqualFold(r.Attribute(80, "Scheduler"), "sch")
}

// checkOf is the protocol and the port of the health check of port 80.
func checkOf(r *rig.Rig) string {
	r.T.Helper()
	return strings.ToLower(r.Attribute(80, "HealthCheckType")) + ":" + r.Attribute(80, "HealthCheckConnectPort")
}

func number(port int32) string { return strconv.Itoa(int(port)) }

func TestSessionAffinity(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(affinity(600)))
		r.ExpectTrue(web, rig.SettingsEffective)
		r.Equal("sticky", isSticky(r), true)
		if r.Kind == rig.CLB {
			r.Equal("the timeout", r.Attribute(80, "PersistenceTimeout"), "600")
			r.Update(web, affinity(10800))
			r.Equal("the longest timeout", r.Attribute(80, "PersistenceTimeout"), "3600")
		}
		r.AwaitReady(r.Update(web, func(s *v1.Service) {
			s.Spec.SessionAffinity, s.Spec.SessionAffinityConfig = v1.ServiceAffinityNone, nil
		}))
		r.Equal("sticky", isSticky(r), false)
		r.ExpectTrue(web, rig.SettingsEffective)

		r.Update(web, affinity(600), rig.Pick(r.Kind, rig.Annotate("protocol-port", "http:80"), rig.Annotate("scheduler", "wrr")))
		r.ExpectFalse(web, rig.SettingsEffective, "NoEffect", "spec.sessionAffinity")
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
			rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
				web := r.AwaitReady(r.CreateWeb(rig.Local))
				r.Equal("the check", checkOf(r)+r.Attribute(80, r.Pick("HealthCheckURI", "HealthCheckUrl")),
					"http:"+number(web.Spec.HealthCheckNodePort)+"/healthz")
				r.AwaitReady(r.Update(web, edits...))
				want := web.Spec.Ports[0].NodePort
				if name == "pods" {
					want = rig.PodPort
				}
				r.Equal("the check", checkOf(r), "tcp:"+r.Pick(number(want), "0"))
				r.AwaitReady(r.Update(web, rig.Local, rig.Unannotate(rig.BackendType)))
				if checkOf(r) != "http:"+number(r.Get(web).Spec.HealthCheckNodePort) {
					r.T.Errorf("back under Local, the check is %s", checkOf(r))
				}
			})
		})
	}
}

func TestAnnotatedCheckWinsOverTheNodePort(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(rig.Local))
		r.AwaitReady(r.Update(web, rig.Annotate("health-check-connect-port", "9000")))
		r.Equal("the check", checkOf(r), "tcp:9000")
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
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(rig.Local, namedTarget))
		r.AwaitReady(r.Update(web, clusterPolicy, rig.ENI))
		r.SetSlice(sliceAt(web, "old", 8080, r.Pod("node-1", "10.1.0.1")))
		r.Equal("with a first pod", checkOf(r), "tcp:8080")
		r.ExpectTrue(web, rig.SettingsEffective)

		r.SetSlice(sliceAt(web, "new", 9090, r.Pod("node-1", "10.1.0.2")))
		r.ExpectFalse(web, rig.BackendsSynced, "BackendSkipped", "health check", "9090")
		r.SetSlice(rig.Slice(web, "old"))
		r.Equal("with new pods only", checkOf(r), "tcp:9090")
		r.ExpectTrue(web, rig.BackendsSynced)
	})
}

func TestVirtualNodeEndsTheNodeCheck(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := r.AwaitReady(r.CreateWeb(rig.Local))
		r.AddNode("virtual", rig.Virtual)
		r.Equal("the check", checkOf(r), "tcp:"+r.Pick(number(web.Spec.Ports[0].NodePort), "0"))
	})
}

func TestPortOfANativeSidecar(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web, endpoint := rig.Service(r.Kind, "web", rig.ENI, namedTarget), r.Pod("node-1", "10.1.0.1")
		port := func(number int32) []v1.ContainerPort {
			return []v1.ContainerPort{{Name: "web", Protocol: v1.ProtocolTCP, ContainerPort: number}}
		}
		_, err := r.Client.CoreV1().Pods("default").Create(r.T.Context(), &v1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: endpoint.TargetRef.Name, UID: endpoint.TargetRef.UID, Labels: web.Spec.Selector},
			Spec: v1.PodSpec{InitContainers: []v1.Container{{Ports: port(1000)},
				{Ports: port(15001), RestartPolicy: new(v1.ContainerRestartPolicyAlways)}}},
		}, metav1.CreateOptions{})
		r.Must(err)
		slice := rig.Slice(web, "main", endpoint)
		slice.Ports = nil // As before Kubernetes 1.33.
		r.SetSlice(slice)
		r.AwaitReady(r.Create(web))
		groups := r.Cloud.NLBGroups()
		if r.Kind == rig.CLB {
			groups = r.CLB(web).Groups
		}
		r.Equal("the backend's port", groups[0].Backends[0].Port, 15001)
	})
}
