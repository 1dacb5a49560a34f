package ctl

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/lint"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/workload"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// deployment has its pods' spec on line 8, and its container on line 10.
const deployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          env: [{name: PASSWORD, value: hunter2}]
          ports: [{name: http, containerPort: 8080}]
`

const (
	sleeps = "          lifecycle: {preStop: {sleep: {seconds: 15}}}\n"
	gated  = "      readinessGates: [{conditionType: service.readiness.alibabacloud.com/web}]\n"
)

// front is a Service on one line.
func front(name, backends, targetPort string) string {
	var annotations, policy string
	switch backends {
	case "pods":
		annotations = "service.beta.kubernetes.io/backend-type: eni"
	case "local":
		policy = ", externalTrafficPolicy: Local"
	}
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Service, metadata: {name: %s, annotations: {%s}}, "+
		"spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, targetPort: %s}]%s}}\n", name, annotations, targetPort, policy)
}

func TestLintWorkloads(t *testing.T) {
	pods, nodes := front("web", "pods", "http"), front("web", "nodes", "8080")
	as := func(version, kind string) string {
		return strings.NewReplacer("apps/v1", version, "Deployment", kind).Replace(deployment)
	}
	const injected = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {" + workload.InjectionLabel + ": enabled}}}\n"
	both := []string{"8 MissingReadinessGate", "10 MissingPreStopSleep"}
	for _, c := range []struct {
		name, input string
		// want has "line reason" for each note.
		want []string
		says string
	}{
		{"bare", deployment + pods, both, "add to spec.template.spec [MissingReadinessGate] readinessGates: - conditionType: service.readiness.alibabacloud.com/web"},
		{"complete", deployment + sleeps + gated + pods, nil, "0 errors, 0 warnings."},
		{"nodes need no gate, and a short sleep", deployment + nodes, []string{"10 MissingPreStopSleep"}, "lifecycle: preStop: sleep: {seconds: 5}"},
		{"Local", deployment + front("web", "local", "http"), []string{"10 MissingPreStopSleep"}, "seconds: 10"},
		{"the longest sleep, and the gate that is missing", deployment + gated + nodes + front("api", "pods", "http"),
			[]string{"10 MissingPreStopSleep", "13 MissingReadinessGate"}, "seconds: 15"},
		{"injected gates", deployment + sleeps + pods + injected, nil, ""},
		{"the host's network", deployment + sleeps + "      hostNetwork: true\n" + pods, nil, ""},
		{"a short grace period", deployment + sleeps + "      terminationGracePeriodSeconds: 15\n" + nodes, []string{"14 ShortGracePeriod"}, "terminationGracePeriodSeconds: 45"},
		{"a script that outlasts the default", deployment + "          lifecycle: {preStop: {exec: {command: [sh, -c, 'login hunter2; sleep 40']}}}\n" + nodes,
			[]string{"8 ShortGracePeriod"}, "after 30 s"},
		{"a program of its own", deployment + "          lifecycle: {preStop: {exec: {command: [/wait-shutdown]}}}\n" + nodes, nil, ""},
		{"a sleep in the wrong container", deployment + "        - name: logs\n" + sleeps + nodes, []string{"10 MissingPreStopSleep"}, "container app"},
		{"a container that serves nothing", deployment + sleeps + "        - name: logs\n" + nodes, nil, ""},
		{"an undeclared number", deployment + sleeps + front("web", "nodes", "9090"), []string{"15 TargetPortUndeclared"}, "they declare 8080/TCP (http)"},
		{"a number that the kubelet probes", deployment + sleeps + "          readinessProbe: {tcpSocket: {port: 9090}}\n" + front("web", "nodes", "9090"), nil, ""},
		{"no port declared", strings.Replace(deployment, "ports:", "#", 1) + sleeps + nodes, nil, ""},
		{"other labels", strings.Replace(deployment, "app: web", "app: api", 1) + pods, nil, ""},
		{"another namespace", strings.Replace(deployment, "name: web", "name: web, namespace: shop", 1) + pods, nil, ""},
		{"another controller's Service", deployment + strings.Replace(pods, "spec: {", "spec: {loadBalancerClass: example.com/lb, ", 1), nil, ""},
		{"made by another object", strings.Replace(as("apps/v1", "ReplicaSet"), "name: web", "ownerReferences: [{kind: Deployment, controller: true}]", 1) + pods, nil, ""},
		{"StatefulSet", as("apps/v1", "StatefulSet") + pods, both, "StatefulSet web"},
		{"DaemonSet", as("apps/v1", "DaemonSet") + pods, both, ""},
		{"Argo Rollouts", as("argoproj.io/v1alpha1", "Rollout") + pods, both, "Rollout web"},
		{"OpenKruise's hooks stand in for the sleep", as("apps.kruise.io/v1alpha1", "CloneSet") +
			"  lifecycle: {preDelete: {labelsHandler: {alicloud-ccm.io/load-balancer: \"true\"}}}\n" + pods, both[:1], ""},
		{"Pod", "apiVersion: v1\nkind: Pod\nmetadata: {name: web, labels: {app: web}}\nspec:\n  containers:\n  - name: app\n" + nodes,
			[]string{"6 MissingPreStopSleep"}, "spec.containers[0].lifecycle.preStop"},
		{"DeploymentList", "apiVersion: apps/v1\nkind: DeploymentList\nitems:\n- " + strings.ReplaceAll(strings.SplitN(deployment, "\n", 3)[2], "\n", "\n  ") + "\n" + nodes,
			[]string{"11 MissingPreStopSleep"}, ""},
		{"unreadable", strings.Replace(deployment, "8080", "hunter2", 1) + pods, []string{"9 InvalidManifest"}, "this Deployment is not checked"},
		{"unreadable, and of no concern", strings.Replace(deployment, "8080", "hunter2", 1), nil, ""},
		{"a template", strings.Replace(deployment, "hunter2", "{{ hunter2 }}", 1) + pods, []string{"11 InvalidManifest"}, "helm template"},
		{"a Secret", deployment + pods + "---\n{apiVersion: v1, kind: Secret, stringData: {a: hunter2, b: [hunter2]}}\n", both, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := offline(t)
			s.stdin = c.input
			text := s.run(exitClean, "lint", "-").says(c.says).lacks("hunter2")
			var got []string
			for _, f := range decode[lint.Report](s.run(min(len(c.want), exitFindings), "lint", "--strict", "-o", "json", "-").lacks("hunter2")).Findings {
				got = append(got, fmt.Sprint(f.Line, " ", f.Reason))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("findings (-want +got):\n%s%s", diff, text.stdout)
			}
		})
	}
}

func TestLintWorkloadsAcrossFiles(t *testing.T) {
	s := offline(t)
	service, workload := s.file("service.yaml", front("web", "pods", "http")), s.file("deployment.yaml", deployment)
	s.run(exitClean, "lint", service, filepath.Dir(workload)).says(workload+":8: info: ", "0 warnings, 2 notes.")
	s.run(exitClean, "lint", "--gate-injection", service, workload).lacks("MissingReadinessGate")
	s.run(exitClean, "lint", "--errors-only", service, workload).lacks("info")

	// The lines that it gives are all that is needed.
	mended := deployment
	findings := decode[lint.Report](s.run(exitClean, "lint", "-o", "json", service, workload)).Findings
	for i, indent := range []string{"          ", "      "} {
		mended += indent + strings.ReplaceAll(findings[1-i].YAML, "\n", "\n"+indent) + "\n"
	}
	s.run(exitClean, "lint", "--strict", service, s.file("mended.yaml", mended))

	wrong := s.file("wrong.yaml", front("web", "nodes", "htp"))
	s.run(exitFindings, "lint", wrong, workload).says(wrong + `:2: warning: spec.ports[0].targetPort: no selected pod has a TCP port named "htp"`)
}

func TestLintRefusesWorkloadsThatAliasesMultiply(t *testing.T) {
	s := offline(t)
	s.stdin = "kind: List\na: &a [" + strings.Repeat("x, ", 300) + "]\nb: &b {apiVersion: v1, kind: Pod, x: [" + strings.Repeat("*a, ", 300) +
		"]}\nitems: [" + strings.Repeat("*b, ", 1000) + "]\n"
	s.run(exitFailure, "lint", "-").says("values that aliases add to workloads")
}

func TestDoctorLooksAtWorkloads(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		doctor := func(args ...string) output {
			t.Helper()
			return s.run(exitClean, append([]string{"doctor"}, args...)...)
		}
		service := s.web(alibaba.NLB, rig.ENI, target(intstr.FromInt32(9090)))
		s.Stop()
		doctor().says("warning workloads in default, Deployment web lacks the readiness gate of the Service web",
			"remedy: add to spec.template.spec readinessGates: - conditionType: service.readiness.alibabacloud.com/web",
			"lifecycle: preStop: sleep: {seconds: 15}", "in the Service default/web, port 80 leads to 9090/TCP")
		doctor("-n", "shop").says("ok workloads nothing is missing in the 0 workloads")

		namespace := &v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: map[string]string{workload.InjectionLabel: "enabled"}}}
		_, err := s.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
		s.Must(err)
		born := func(after time.Duration) rig.PodEdit {
			created := metav1.NewTime(s.Get(service).CreationTimestamp.Add(after))
			return func(pod *v1.Pod) { pod.CreationTimestamp = created }
		}
		s.UpdatePod("pod-10-1-0-1", born(-time.Hour))
		doctor().lacks("readiness gate")

		// The newest pod speaks for the workload, and one that is younger than its Service should have been given the gate.
		s.CreatePod("newer", "node-1", "10.1.0.2", ofDeployment)
		s.UpdatePod("newer", born(time.Hour), func(pod *v1.Pod) {
			pod.Spec.Containers[0].Ports[0].ContainerPort = 9090
			pod.Spec.Containers[0].Lifecycle = &v1.Lifecycle{PreStop: &v1.LifecycleHandler{Sleep: &v1.SleepAction{Seconds: 15}}}
		})
		doctor().says("check that gateInjection is on").lacks("preStop")
		s.UpdatePod("newer", func(pod *v1.Pod) { pod.Spec.ReadinessGates = []v1.PodReadinessGate{{ConditionType: rig.Gate}} })
		doctor().says("ok workloads nothing is missing in the 1 workload behind")
	})
}
