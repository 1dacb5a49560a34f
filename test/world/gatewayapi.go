package world

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const (
	// GatewayFlag makes a controller serve Gateways.
	GatewayFlag = "--enable-gateway-api"
	// GatewayClass is the name of the shipped class, and GatewayController the controller that it names.
	GatewayClass      = "alicloud-nlb"
	GatewayController = "alicloud-ccm.io/nlb"
	// GatewayKubernetes is the oldest Kubernetes that takes the CRDs.
	GatewayKubernetes = "1.31"

	gatewayModule   = "sigs.k8s.io/gateway-api"
	gatewayManifest = "manifests/gateway-api.yaml"
)

// InstallGatewayCRDs installs the CRDs of the standard channel. They need the Kubernetes of GatewayKubernetes.
func (w *World) InstallGatewayCRDs() {
	w.t.Helper()
	definitions := w.gatewayDefinitions()
	w.Must(w.Cluster.Apply(w.Context(), definitions...))
	w.Eventually("the API server to serve Gateway API", func() error { return w.checkServed(definitions) })
}

// InstallGatewayAPI installs the CRDs, and then GatewayClass.
func (w *World) InstallGatewayAPI() {
	w.t.Helper()
	w.InstallGatewayCRDs()
	w.Must(w.Cluster.Apply(w.Context(), slices.DeleteFunc(w.shipped(gatewayManifest), func(object *unstructured.Unstructured) bool {
		return object.GetKind() != "GatewayClass"
	})...))
}

// GrantGatewayAccess gives the controller the shipped permissions for Gateways, in both modes.
func (w *World) GrantGatewayAccess() {
	w.t.Helper()
	w.applyAccess(gatewayManifest, true)
	w.applyAccess("manifests/gateway-api-companion.yaml", true)
}

// gatewayDefinitions reads the CRDs from the module that go.mod names, so they are of the version that the code is built on.
func (w *World) gatewayDefinitions() (definitions []*unstructured.Unstructured) {
	w.t.Helper()
	list := exec.CommandContext(w.Context(), "go", "list", "-m", "-f", "{{.Dir}}", gatewayModule)
	list.Dir, list.Stderr = w.ProjectFile("."), os.Stderr
	module, err := list.Output()
	if err != nil {
		w.t.Fatalf("find the module %s: %v", gatewayModule, err)
	}
	folder := filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "standard")
	files, err := os.ReadDir(folder)
	w.Must(err)
	for _, file := range files {
		definitions = append(definitions, w.readObjects(filepath.Join(folder, file.Name()))...)
	}
	return slices.DeleteFunc(definitions, func(object *unstructured.Unstructured) bool {
		return object.GetKind() != "CustomResourceDefinition"
	})
}

func (w *World) checkServed(definitions []*unstructured.Unstructured) error {
	served, err := w.Client.Discovery().ServerResourcesForGroupVersion(gatewayv1.GroupVersion.String())
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		plural, _, _ := strings.Cut(definition.GetName(), ".")
		if !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }) {
			return fmt.Errorf("it does not list %s", plural)
		}
	}
	return nil
}
