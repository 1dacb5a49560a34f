//go:build packaging

package packaging

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

const (
	companionName   = "alicloud-ccm-companion"
	companionValues = "mode=companion,credentials.mode=accessKey,credentials.accessKey.secretName=keys"
	everyOption     = "gateInjection.enabled=true,admission.enabled=true,tlsSecrets.enabled=true,serviceMonitor.enabled=true," +
		"prometheusRule.enabled=true,policies[0].namespaceSelector.matchLabels.tier=internal,policies[0].allowPublic=false," +
		"gatewayAPI.enabled=true,gatewayAPI.className="
)

func TestCompanionSharesNothingWithAFullInstallation(t *testing.T) {
	full := render(t, everyOption)
	companion := parseManifest(t, mustOutput(t, tool(t, "helm", "template", "ccm", chart, "--namespace", "platform",
		"--set", requiredValues, "--set", companionValues, "--set", everyOption)))
	for key, document := range companion {
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal(document, &object); err != nil {
			t.Fatal(err)
		}
		forLeases := strings.HasPrefix(object.Kind, "Role") && object.Name == companionName
		if full[key] != nil || !forLeases && strings.Contains(string(document), "namespace: kube-system") {
			t.Errorf("%s has a name or the namespace of a full installation", key)
		}
	}
	deployment := decode[appsv1.Deployment](t, companion, "Deployment/"+companionName)
	if labels.SelectorFromSet(full.deployment(t).Spec.Selector.MatchLabels).Matches(labels.Set(deployment.Spec.Template.Labels)) {
		t.Error("a full installation would select the companion's pods")
	}
	pod := deployment.Spec.Template.Spec
	if pod.HostNetwork || len(pod.Tolerations) > 0 || strings.Contains(string(companion["Deployment/"+companionName]), "control-plane") {
		t.Errorf("the companion is no ordinary pod: %+v", pod)
	}
	if container := pod.Containers[0]; container.LivenessProbe.HTTPGet.Host != "" || container.ReadinessProbe.HTTPGet.Host != "" {
		t.Error("a probe asks the node, not the pod")
	}
}

func TestCompanionHasTheLeastRole(t *testing.T) {
	objects := render(t, companionValues)
	got := slices.Concat(grants(decode[rbacv1.ClusterRole](t, objects, "ClusterRole/"+companionName).Rules),
		grants(decode[rbacv1.Role](t, objects, "Role/"+companionName).Rules))
	want := []string{
		"nodes[]: get list watch", "services[]: get list watch patch", "pods[]: get list watch patch",
		"services/status[]: patch", "pods/status[]: patch", "endpointslices[]: list watch", "events[]: create patch",
		"clonesets[]: get", "statefulsets[]: get", "daemonsets[]: get",
		"leases[alicloud-ccm-companion alicloud-ccm-companion-cluster-id]: get update", "leases[]: create",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAdmissionWebhookReachesThePodsAndCannotBlockOthers(t *testing.T) {
	objects := render(t, "admission.enabled=true,ports.webhook=20003")
	webhook := decode[admissionv1.ValidatingWebhookConfiguration](t, objects, "ValidatingWebhookConfiguration/alicloud-ccm-services").Webhooks[0]
	assertReaches(t, objects, decode[corev1.Service](t, objects, "Service/"+webhook.ClientConfig.Service.Name), 20003)
	if *webhook.FailurePolicy != admissionv1.Ignore || *webhook.SideEffects != admissionv1.SideEffectClassNone ||
		fmt.Sprint(webhook.Rules[0].Operations, webhook.Rules[0].Resources) != "[CREATE UPDATE] [services]" {
		t.Errorf("the webhook could block too much: %+v", webhook)
	}
	got := grants(decode[rbacv1.ClusterRole](t, objects, "ClusterRole/"+roleName+":webhook").Rules)
	if !slices.Equal(got, []string{"validatingwebhookconfigurations[alicloud-ccm-services]: get patch"}) {
		t.Errorf("it is granted %q", got)
	}
}

func templateWith(t *testing.T, values string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	writeFile(t, file, values)
	return output(tool(t, "helm", "template", "ccm", chart, "--values", file,
		"--set", "image.repository=registry.example.com/ccm,routes.enabled=false"))
}

func TestPoliciesReachTheCloudConfig(t *testing.T) {
	for policy, readsNamespaces := range map[string]bool{
		`{namespaces: [shop], allowPublic: false, reuse: [], maxBalancers: 0}`:                                         false,
		`{namespaceSelector: {matchExpressions: [{key: tier, operator: Exists}]}, enforced: {a/b: "1"}, defaults: {}}`: true,
	} {
		text, err := templateWith(t, "{clusterID: prod-1, policies: ["+policy+"]}")
		if err != nil {
			t.Fatal(err)
		}
		objects := parseManifest(t, text)
		got, gotErr := yaml.YAMLToJSON([]byte(decode[corev1.ConfigMap](t, objects, "ConfigMap/"+controllerName).Data["cloud-config.conf"]))
		want, wantErr := yaml.YAMLToJSON([]byte("Global: {clusterID: prod-1, policies: [" + policy + "]}"))
		if gotErr != nil || wantErr != nil || string(got) != string(want) {
			t.Errorf("the cloud config is %s (%v), want %s (%v)", got, gotErr, want, wantErr)
		}
		if granted := objects["ClusterRoleBinding/"+roleName+":namespaces"] != nil; granted != readsNamespaces {
			t.Errorf("%s: may read namespaces: %t", policy, granted)
		}
	}
}

func TestPoliciesThatWouldRestrictNothingAreRefused(t *testing.T) {
	for values, cause := range map[string]string{
		"clusterID: a, polices: [{allowPublic: false}]":                     "polices",
		"clusterID: a, policies: [{alowPublic: false}]":                     "alowPublic",
		"clusterID: a, policies: [{allowPublic: 'false'}]":                  "/policies/0/allowPublic",
		"clusterID: a, policies: [{namespaces: [], allowPublic: false}]":    "/policies/0/namespaces",
		"clusterID: a, policies: [{maxBalancers: -1}]":                      "/policies/0/maxBalancers",
		"clusterID: a, policies: [{namespaceSelector: {tier: internal}}]":   "/policies/0/namespaceSelector",
		"clusterID: a, policies: {allowPublic: false}":                      "/policies",
		"clusterID: a, cloudConfig: {policies: [{allowPublic: false}]}":     "the value policies",
		"clusterID: a, cloudConfig: {Policy: []}":                           "the value policies",
		"clusterID: a, global: {policies: [{allowPublic: false}]}":          "the value policies",
		"existingConfigMap: cloud-config, policies: [{allowPublic: false}]": "write them into that ConfigMap",
		"clusterID: a, policies: [{namespaces: [shop]}]":                    "/policies/0",
		"clusterID: a, cloudConfig: {maxBalancers: 2}":                      "the value policies",
		"clusterID: a, mode: sidecar":                                       "/mode",
		"clusterID: a, mode: companion":                                     "credentials.mode is required",
		"clusterID: a, admission: {enabled: true}, ports: {webhook: 8080}":  "must differ",
	} {
		if _, err := templateWith(t, "{"+values+"}"); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%s: got the error %v, want one that says %q", values, err, cause)
		}
	}
}

func TestModeCanChange(t *testing.T) {
	t.Parallel()
	o := operator{t, startControlPlane(t)}
	o.mustHelm("install", "ccm", chart, "--set", requiredValues, "--set", companionValues, "--set", "admission.enabled=true")
	o.mustHelm("upgrade", "ccm", chart, "--reset-then-reuse-values", "--set", "mode=full,admission.enabled=false")
	if got := o.kubectl("", "get", "deployments,validatingwebhookconfigurations", "-o", "name"); got != "deployment.apps/"+controllerName+"\n" {
		t.Errorf("after the change of mode, there is %s", got)
	}
}
