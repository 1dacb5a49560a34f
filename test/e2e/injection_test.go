package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// injectionRBAC and injectionWebhook are the chart's objects, except that this API server can only call a URL.
const injectionRBAC = `
{apiVersion: v1, kind: Secret, metadata: {name: cloud-controller-manager-webhook, namespace: kube-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: webhook}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [cloud-controller-manager-webhook], verbs: [get, update]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [alicloud-ccm-readiness-gates], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: webhook}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: webhook}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: gated, labels: {k8s.alibabacloud.com/pod-readiness-gate-inject: enabled}}}
`

const injectionWebhook = `
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: alicloud-ccm-readiness-gates}
webhooks:
  - name: readiness-gates.alicloud-ccm.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 3
    clientConfig: {url: "https://%s/inject-readiness-gates"}
    namespaceSelector: {matchLabels: {k8s.alibabacloud.com/pod-readiness-gate-inject: enabled}}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
`

// admittedGates returns the gates that a new pod of an app gets.
func admittedGates(w *world.World, namespace, app string) (gates []string) {
	pod, err := w.Client.CoreV1().Pods(namespace).Create(w.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: app + "-", Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	w.Must(err)
	for _, gate := range pod.Spec.ReadinessGates {
		gates = append(gates, string(gate.ConditionType))
	}
	return gates
}

func TestWebhookInjectsGates(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	// The replicas share a host, as they would share a Service's name.
	address := netip.MustParseAddrPort(w.FreeAddress())
	first, second := address.String(), netip.AddrPortFrom(address.Addr(), address.Port()-1).String()
	w.Apply(injectionRBAC)
	w.Apply(fmt.Sprintf(injectionWebhook, first))
	leader := w.StartController(world.ControllerOptions{Flags: []string{"--gate-webhook-bind-addr=" + first}})
	w.AddNodes(1)
	expectGate := func(namespace, app string) error {
		if gates := admittedGates(w, namespace, app); !slices.Equal(gates, []string{world.GatePrefix + app}) {
			return fmt.Errorf("a pod of %s/%s got the gates %q", namespace, app, gates)
		}
		return nil
	}

	early := w.Deploy(world.Workload{Name: "gated/web"})
	web := w.CreateService(world.CLB("gated/web", world.ENI))
	w.Eventually("the first injection", func() error { return expectGate("gated", "web") })
	w.WaitServedBy(w.Target(web, 80), early...)
	pods := w.Roll("gated/web")
	if len(early[0].Spec.ReadinessGates) != 0 || len(pods[0].Spec.ReadinessGates) != 1 {
		t.Errorf("gates before the Service %v, and after it %v", early[0].Spec.ReadinessGates, pods[0].Spec.ReadinessGates)
	}
	w.WaitServedBy(w.Target(web, 80), pods...)

	// No wait between a Service and its pod.
	for _, name := range []string{"a", "b", "c"} {
		w.CreateService(world.NLB("gated/"+name, world.ENI))
		w.Must(expectGate("gated", name))
	}
	w.CreateService(world.CLB("web", world.ENI))
	if gates := admittedGates(w, "default", "web"); len(gates) > 0 {
		t.Errorf("a namespace that did not opt in got the gates %q", gates)
	}

	// With gate injection, the chart's readiness probe leaves out the cloud, so the webhook's Service keeps its pods.
	w.Cloud.SetOutage(true)
	w.RegisterNode(world.NodeSpec{})
	waitProbeFails(w, leader, "/readyz", "cloud: ")
	w.Must(leader.Probe("/readyz?exclude=cloud"))
	w.Must(expectGate("gated", "web"))
	w.Cloud.SetOutage(false)

	standby := w.StartController(world.ControllerOptions{Flags: []string{"--gate-webhook-bind-addr=" + second}})
	w.Eventually("the standby", func() error { return standby.Probe("/readyz") })
	w.Apply(fmt.Sprintf(injectionWebhook, second))
	w.Eventually("an injection by the standby", func() error {
		w.Must(expectGate("gated", "web"))
		if metrics := standby.Metrics(); metrics.Sum("ccm_gate_injections_total", "outcome=injected") == 0 {
			return fmt.Errorf("it has counted %v", metrics.Select("ccm_gate_injections_total"))
		}
		return nil
	})

	standby.Stop()
	leader.Stop()
	if gates := admittedGates(w, "gated", "web"); len(gates) > 0 {
		t.Errorf("with the controller down, a pod got the gates %q", gates)
	}
}
