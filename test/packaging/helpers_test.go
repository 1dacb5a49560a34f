//go:build packaging

package packaging

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const (
	repository = "../.."
	chart      = repository + "/manifests/chart"

	controllerName = "cloud-controller-manager"
	roleName       = "system:cloud-controller-manager"
	webhookName    = "cloud-controller-manager-webhook"

	// requiredValues is the least that a user has to set.
	requiredValues = "clusterID=prod-1,image.repository=registry.example.com/ccm,routes.clusterCIDR=172.16.0.0/16"
)

// output runs a command and returns its standard output. The error carries its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", filepath.Base(cmd.Path), err, stdout, &stderr)
	}
	return string(stdout), nil
}

func mustOutput(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	stdout, err := output(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return stdout
}

// tool returns a command for one of the pinned tools.
func tool(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	path := mustOutput(t, exec.CommandContext(t.Context(), repository+"/hack/tool", name))
	return exec.CommandContext(t.Context(), strings.TrimSpace(path), args...)
}

func readFile(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(repository, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// template renders a chart with the required values, and then the given ones, each in the syntax of helm's --set.
func template(t *testing.T, chartDir string, values ...string) (string, error) {
	t.Helper()
	args := []string{"template", "ccm", chartDir, "--set", requiredValues}
	for _, value := range values {
		args = append(args, "--set", value)
	}
	return output(tool(t, "helm", args...))
}

func render(t *testing.T, values ...string) manifest {
	t.Helper()
	text, err := template(t, chart, values...)
	if err != nil {
		t.Fatal(err)
	}
	return parseManifest(t, text)
}

// manifest holds YAML documents by "Kind/name".
type manifest map[string][]byte

func parseManifest(t *testing.T, text string) manifest {
	t.Helper()
	objects := manifest{}
	documents := k8syaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		if err != nil {
			t.Fatal(err)
		}
		var object metav1.PartialObjectMetadata
		if err := yaml.Unmarshal(document, &object); err != nil {
			t.Fatalf("%v in:\n%s", err, document)
		}
		if object.Kind != "" {
			objects[object.Kind+"/"+object.Name] = document
		}
	}
}

// decode is strict, so a misspelt field in a template fails the test.
func decode[T any](t *testing.T, m manifest, key string) T {
	t.Helper()
	document, ok := m[key]
	if !ok {
		t.Fatalf("%s was not rendered", key)
	}
	var object T
	if err := yaml.UnmarshalStrict(document, &object); err != nil {
		t.Fatalf("%s: %v", key, err)
	}
	return object
}

func (m manifest) deployment(t *testing.T) appsv1.Deployment {
	t.Helper()
	return decode[appsv1.Deployment](t, m, "Deployment/"+controllerName)
}

func (m manifest) pod(t *testing.T) corev1.PodSpec {
	t.Helper()
	return m.deployment(t).Spec.Template.Spec
}

func (m manifest) cloudConfig(t *testing.T) string {
	t.Helper()
	return decode[corev1.ConfigMap](t, m, "ConfigMap/"+controllerName).Data["cloud-config.conf"]
}

func writeFile(t *testing.T, name, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
