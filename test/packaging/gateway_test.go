//go:build packaging

package packaging

import (
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
)

const (
	gatewayClass   = "gatewayclass/alicloud-nlb"
	classFinalizer = "gateway-exists-finalizer.gateway.networking.k8s.io"
)

// installGatewayCRDs installs the standard CRDs of the version that the controller is built with.
func (o operator) installGatewayCRDs() {
	o.Helper()
	module := mustOutput(o.T, exec.CommandContext(o.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api"))
	o.kubectl("", "apply", "--server-side", "-f", filepath.Join(strings.TrimSpace(module), "config", "crd", "standard"))
	o.kubectl("", "wait", "crd", "--all", "--for=condition=Established")
}

func TestGatewayAPIAddsARoleAndAClass(t *testing.T) {
	want := []string{
		"gatewayclasses[]: get list watch patch", "gateways[]: get list watch patch",
		"referencegrants[]: get list watch", "tcproutes[]: get list watch", "udproutes[]: get list watch", "tlsroutes[]: get list watch",
		"gatewayclasses/status[]: update", "gateways/status[]: update",
		"tcproutes/status[]: update", "udproutes/status[]: update", "tlsroutes/status[]: update",
		"namespaces[]: get list watch", "secrets[]: list watch",
	}
	for mode, role := range map[string]string{"mode=full": roleName + ":gateway-api", companionValues: companionName + ":gateway-api"} {
		added := render(t, mode, "gatewayAPI.enabled=true")
		for key := range render(t, mode) {
			delete(added, key)
		}
		wantAdded := []string{"ClusterRole/" + role, "ClusterRoleBinding/" + role, "GatewayClass/alicloud-nlb"}
		if diff := cmp.Diff(wantAdded, slices.Sorted(maps.Keys(added))); diff != "" {
			t.Errorf("%s: added objects (-want +got):\n%s", mode, diff)
		}
		if diff := cmp.Diff(want, grants(decode[rbacv1.ClusterRole](t, added, "ClusterRole/"+role).Rules)); diff != "" {
			t.Errorf("%s: grants (-want +got):\n%s", mode, diff)
		}
	}
}

func TestGatewayClassFollowsItsValue(t *testing.T) {
	// A value is missing after "helm upgrade --reuse-values" from a chart that lacks it.
	for values, want := range map[string][]string{
		"gatewayAPI.enabled=true,gatewayAPI.className=public": {"public"},
		"gatewayAPI.enabled=true,gatewayAPI.className=null":   {"alicloud-nlb"},
		"gatewayAPI.enabled=true,gatewayAPI.className=":       nil,
		"gatewayAPI.className=public":                         nil,
		"gatewayAPI=null":                                     nil,
	} {
		var got []string
		for key := range render(t, values) {
			if name, isClass := strings.CutPrefix(key, "GatewayClass/"); isClass {
				got = append(got, name)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s gives the classes %q, want %q", values, got, want)
		}
	}
}

// The steps build on each other.
func TestGatewayLifecycle(t *testing.T) {
	t.Parallel()
	o := operator{t, startControlPlane(t)}
	install := []string{"install", "ccm", chart, "--set", requiredValues, "--set", "gatewayAPI.enabled=true"}

	t.Log("Without the CRDs the controller is installed, and the notes say how to go on")
	notes, err := o.helm(install...)
	if err != nil {
		t.Fatal(err)
	}
	const upgrade = "helm upgrade ccm CHART --namespace kube-system --reset-then-reuse-values"
	if !strings.Contains(notes, "GatewayClass, Gateway, ReferenceGrant, TCPRoute, UDPRoute, TLSRoute") || !strings.Contains(notes, upgrade) {
		t.Errorf("the notes do not say what is missing, and what to do:\n%s", notes)
	}
	o.kubectl("", "get", "deployment/"+controllerName)

	t.Log("With the CRDs, an upgrade adds the class")
	o.installGatewayCRDs()
	if notes, err := o.helm("upgrade", "ccm", chart, "--reset-then-reuse-values"); err != nil || strings.Contains(notes, "WARNING") {
		t.Fatalf("error %v, notes:\n%s", err, notes)
	}
	o.assertField(gatewayClass, ".spec.controllerName", "alicloud-ccm.io/nlb")

	t.Log("A class in use does not hold up an uninstall, and serves the next installation")
	o.kubectl("", "patch", gatewayClass, "--type=merge", "-p", `{"metadata": {"finalizers": ["`+classFinalizer+`"]}}`)
	o.mustHelm("uninstall", "ccm", "--wait", "--timeout", patience.String())
	o.assertNothingLeft()
	o.mustHelm(install...)
	o.assertField(gatewayClass, ".metadata.deletionTimestamp", "")
	o.mustHelm("uninstall", "ccm")

	t.Log("Each plain file serves the account of its own mode alone")
	o.kubectl("", "patch", gatewayClass, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	o.kubectl("", "delete", gatewayClass)
	for file, account := range map[string]string{
		"gateway-api.yaml":           "kube-system/" + controllerName,
		"gateway-api-companion.yaml": "alicloud-ccm/" + companionName,
	} {
		path := repository + "/manifests/" + file
		o.kubectl("", "apply", "-f", path)
		o.assertField(gatewayClass, ".spec.controllerName", "alicloud-ccm.io/nlb")
		const subjects = `jsonpath={range .items[*].subjects[*]}{.namespace}/{.name}{end}`
		if got := o.kubectl("", "get", "clusterrolebindings", "-l", "app.kubernetes.io/name", "-o", subjects); got != account {
			t.Errorf("%s binds %q, want %q", file, got, account)
		}
		o.kubectl("", "delete", "-f", path)
	}
}
