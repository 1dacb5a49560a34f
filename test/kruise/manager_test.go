//go:build kruise

package kruise

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const (
	timeout = 3 * time.Minute
	// The manager's webhook listens on every address, so each manager needs a port that no other program draws.
	firstWebhookPort = 9876

	namespaces = `---
{apiVersion: v1, kind: Namespace, metadata: {name: kruise-system}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kruise-daemon-config}}
`
)

var (
	worlds   world.Pool
	managers atomic.Int32
)

func TestMain(m *testing.M) {
	os.Exit(worlds.Main(m))
}

// withKruise starts a world in which OpenKruise is installed and running. Its feature gates are the defaults, but for those given.
func withKruise(t *testing.T, featureGates ...string) *world.World {
	t.Helper()
	t.Parallel()
	binary, config := os.Getenv("KRUISE_BIN"), os.Getenv("KRUISE_CONFIG")
	if binary == "" || config == "" {
		t.Fatal(`KRUISE_BIN must name OpenKruise's manager, and KRUISE_CONFIG the folder "config" of its source tree`)
	}
	world.RequireIsolation(t, "OpenKruise")
	w := worlds.New(t, world.Options{Nodes: 3, HealthTimeScale: 1, Timeout: timeout,
		Cloud: sim.Options{Latency: 200 * time.Millisecond, JobTime: time.Second}})
	w.Apply(namespaces)
	installDefinitions(w, config)
	// The manager points these at itself, and finds them by the names that its installation gives them.
	for _, webhooks := range readObjects(w, filepath.Join(config, "webhook", "manifests.yaml")) {
		webhooks.SetName("kruise-" + webhooks.GetName())
		w.Must(w.Cluster.Apply(w.Context(), webhooks))
	}

	probe, err := process.FreeAddress()
	w.Must(err)
	env := []string{
		"KUBECONFIG=" + w.Cluster.Kubeconfig,
		"WEBHOOK_HOST=127.0.0.1",
		fmt.Sprint("WEBHOOK_PORT=", firstWebhookPort+managers.Add(1)),
		"WEBHOOK_CERT_DIR=" + filepath.Join(w.Dir, "kruise-certs"),
	}
	manager, err := process.Start(filepath.Join(w.Dir, "kruise.log"), env, binary,
		"--enable-leader-election=false", "--enable-pprof=false", "--metrics-addr=0", "--health-probe-addr="+probe,
		"--protection-log-path="+w.Dir, "--feature-gates="+strings.Join(featureGates, ","))
	w.Must(err)
	t.Cleanup(func() {
		if manager.State() != nil {
			t.Errorf("OpenKruise ended early: %s", manager.State())
		}
		manager.Kill()
		if t.Failed() {
			t.Logf("the end of OpenKruise's log:\n%s", manager.Tail(20))
		}
	})
	ctx, cancel := context.WithTimeout(w.Context(), timeout)
	defer cancel()
	w.Must(manager.WaitHTTP(ctx, process.DirectClient(), "http://"+probe+"/readyz"))
	return w
}

// installDefinitions creates the custom resource definitions. Those with several versions are converted by the manager.
func installDefinitions(w *world.World, config string) {
	files, err := filepath.Glob(filepath.Join(config, "crd", "bases", "*.yaml"))
	if err != nil || len(files) == 0 {
		w.Must(fmt.Errorf("%s has no crd/bases/*.yaml", config))
	}
	for _, file := range files {
		for _, definition := range readObjects(w, file) {
			if versions, _, _ := unstructured.NestedSlice(definition.Object, "spec", "versions"); len(versions) > 1 {
				w.Must(unstructured.SetNestedField(definition.Object, map[string]any{"strategy": "Webhook", "webhook": map[string]any{
					"conversionReviewVersions": []any{"v1"},
					"clientConfig":             map[string]any{"url": "https://127.0.0.1:1/set-by-the-manager"},
				}}, "spec", "conversion"))
			}
			w.Must(w.Cluster.Apply(w.Context(), definition))
		}
	}
}

func readObjects(w *world.World, path string) []*unstructured.Unstructured {
	text, err := os.ReadFile(path)
	w.Must(err)
	objects, err := cluster.Decode(string(text))
	w.Must(err)
	return objects
}
