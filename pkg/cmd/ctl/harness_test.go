package ctl

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// session runs ccmctl as an operator would, with their own credential. Without a rig, it has no cluster and no cloud.
type session struct {
	*rig.Rig
	t     *testing.T
	env   map[string]string
	stdin string
	// interactive stands for a terminal on standard input.
	interactive bool
	// transport leads to the rig's cloud, which has no socket.
	transport http.RoundTripper
	// gatewayError answers the requests to the Gateway API: all of them, or those for the resource gatewayErrorOn.
	gatewayError   error
	gatewayErrorOn string
}

func offline(t *testing.T) *session { return &session{t: t} }

// withNodes runs a test on a cluster with so many nodes and a running controller.
func withNodes(t *testing.T, nodes int, test func(*testing.T, *session)) {
	t.Helper()
	rig.Bubble(t, rig.Options{Nodes: nodes}, func(t *testing.T, r *rig.Rig) { test(t, sessionOn(r)) })
}

// sessionOn installs a cloud config that, as most do, leaves region and VPC to instance metadata.
func sessionOn(r *rig.Rig) *session {
	s := &session{Rig: r, t: r.T.(*testing.T), transport: r.Cloud, env: map[string]string{"ALICLOUD_CLIENT_SCHEME": "HTTP",
		"ALIBABA_CLOUD_ACCESS_KEY_ID": sim.AccessKeyID, "ALIBABA_CLOUD_ACCESS_KEY_SECRET": sim.AccessKeySecret}}
	for _, product := range []string{"SLB", "NLB", "VPC", "ECS", "CAS", "PVTZ", "EFLO_CONTROLLER", "STS", "METADATA"} {
		s.env[product+"_ENDPOINT"] = r.Cloud.URL()
	}
	s.configure(`{"Global": {"clusterID": "` + rig.ClusterID + `"}}`)
	return s
}

func (s *session) configure(text string) {
	maps := s.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	_ = maps.Delete(s.t.Context(), "cloud-config", metav1.DeleteOptions{}) // There may be none.
	_, err := maps.Create(s.t.Context(), &v1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cloud-config"}, Data: map[string]string{"cloud-config.conf": text}}, metav1.CreateOptions{})
	s.Must(err)
}

func (s *session) file(name, content string) string {
	path := filepath.Join(s.t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return path
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

func (s *session) run(wantStatus int, args ...string) output {
	s.t.Helper()
	var stdout, stderr strings.Builder
	a := &app{in: strings.NewReader(s.stdin), out: &stdout, errOut: &stderr, transport: s.transport,
		getenv: func(name string) string { return s.env[name] }}
	a.interactive = s.interactive
	if s.Rig != nil {
		s.CatchUp() // A person is slower than the cloud's reads.
		a.client, a.gateways = s.Client, s.gatewayClient()
	}
	args = append([]string{"--kubeconfig", s.file("kubeconfig", "")}, args...)
	if status := a.run(s.t.Context(), args); status != wantStatus {
		s.t.Fatalf("ccmctl %v: exit status %d, want %d\n%s%s", args[2:], status, wantStatus, &stdout, &stderr)
	}
	return output{s.t, stdout.String(), stderr.String()}
}

// says checks the text of both streams, with each run of white space as one space.
func (o output) says(texts ...string) output {
	o.t.Helper()
	all := strings.Join(strings.Fields(o.stdout+o.stderr), " ")
	for _, text := range texts {
		if !strings.Contains(all, text) {
			o.t.Errorf("the output lacks %q:\n%s%s", text, o.stdout, o.stderr)
		}
	}
	if strings.Contains(all, "\x1b") || strings.Contains(all, sim.AccessKeySecret) {
		o.t.Errorf("the output has an escape sequence or the secret: %q", all)
	}
	return o
}

func decode[T any](o output) (result T) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &result); err != nil {
		o.t.Fatalf("%v in %s", err, o.stdout)
	}
	return result
}
