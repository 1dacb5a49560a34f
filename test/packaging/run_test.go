//go:build packaging

package packaging

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster"
	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

const patience = 2 * time.Minute

// TestInstalledControllerWorks installs the chart, and runs the binary as the Deployment in the cluster describes it.
func TestInstalledControllerWorks(t *testing.T) {
	t.Parallel()
	plane := startControlPlane(t)
	operator{t, plane}.kubectl("", "create", "secret", "generic", "keys",
		"--from-literal=access-key-id="+sim.AccessKeyID, "--from-literal=access-key-secret="+sim.AccessKeySecret)

	for mode, tc := range map[string]struct {
		values   string
		stsCalls []string
		usesKey  bool
		injects  bool
	}{
		"instanceRole": {values: "drift.period=1h,drift.policy=report,tlsSecrets.enabled=true,gateInjection.enabled=true", injects: true},
		"accessKey":    {values: "credentials.accessKey.secretName=keys", usesKey: true},
		"assumeRole": {
			values:   "credentials.accessKey.secretName=keys,credentials.assumeRole.roleARN=" + sim.RoleARN,
			stsCalls: []string{"AssumeRole"},
		},
		"rrsa": {
			values:   "credentials.rrsa.roleARN=" + sim.RoleARN + ",credentials.rrsa.oidcProviderARN=" + sim.OIDCProviderARN,
			stsCalls: []string{"AssumeRoleWithOIDC"},
		},
	} {
		t.Run(mode, func(t *testing.T) {
			o := operator{t, plane}
			cloud := sim.Start(t, sim.Options{})
			o.mustHelm("install", "ccm", chart, "--set", requiredValues, "--set", "credentials.mode="+mode, "--set", tc.values)
			defer o.mustHelm("uninstall", "ccm")
			controller, addresses := runPod(o, cloud, controllerName)
			defer o.kubectl("", "delete", "--ignore-not-found", "lease/ccm", "lease/"+companionName)
			defer controller.Kill()

			assertServesNewNode(o, cloud, controller)
			if tc.injects {
				assertWebhookIsTrusted(o, addresses["webhook"])
			}

			var stsCalls []string
			for _, call := range cloud.Calls() {
				if call.Product == sim.ProductSTS {
					stsCalls = append(stsCalls, call.Action)
				} else if (call.AccessKeyID == sim.AccessKeyID) != tc.usesKey {
					t.Errorf("%s was signed with %s", call, call.AccessKeyID)
				}
			}
			if !slices.Equal(stsCalls, tc.stsCalls) {
				t.Errorf("STS calls %v, want %v", stsCalls, tc.stsCalls)
			}
		})
	}
	assertNothingForbidden(t, plane)
}

// TestInstalledCompanionWorks has every option that needs a permission, and the companion's RAM policy.
func TestInstalledCompanionWorks(t *testing.T) {
	t.Parallel()
	o := operator{t, startControlPlane(t)}
	cloud := sim.Start(t, sim.Options{})
	if err := cloud.SetPolicy([]byte(readFile(t, "cloud-config/ram-policy-companion.json"))); err != nil {
		t.Fatal(err)
	}
	o.mustHelm("install", "ccm", chart, "--set", requiredValues,
		"--set", "mode=companion,admission.enabled=true,gateInjection.enabled=true,tlsSecrets.enabled=true,gatewayAPI.enabled=true",
		"--set", "credentials.mode=rrsa,credentials.rrsa.roleARN="+sim.RoleARN+",credentials.rrsa.oidcProviderARN="+sim.OIDCProviderARN,
		"--set-json", `policies=[{"namespaceSelector": {"matchLabels": {"tier": "internal"}}, "allowPublic": false, "maxBalancers": 1}]`)
	o.kubectl("", "label", "namespace/kube-system", "tier=internal")
	_, addresses := runPod(o, cloud, companionName)
	o.cluster.RouteWebhooks(addresses["webhook"])

	create := func(addressType string, dryRun ...string) error {
		_, err := o.cluster.Client.CoreV1().Services("kube-system").Create(o.Context(), world.CLB("kube-system/web", world.OwnClass,
			world.Annotate("address-type", addressType)), metav1.CreateOptions{DryRun: dryRun})
		return err
	}
	err := wait.PollUntilContextTimeout(o.Context(), 50*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		return strings.Contains(fmt.Sprint(create("internet", metav1.DryRunAll)), "policies[0] forbids a public address"), nil
	})
	if err != nil {
		t.Fatalf("a public Service was not refused: %v", err)
	}
	if err := create("intranet"); err != nil {
		t.Fatal(err)
	}
	o.kubectl("", "wait", "service/web", "--for=condition=LoadBalancerReady", "--timeout="+patience.String())
	o.kubectl("", "delete", "service/web", "--timeout="+patience.String())

	// That Service was served without the Gateway API's CRDs. They come now, and the controller is not restarted.
	o.installGatewayCRDs()
	o.mustHelm("upgrade", "ccm", chart, "--reset-then-reuse-values")
	o.kubectl(`{"apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway", "metadata": {"name": "web"}, "spec": {
		"gatewayClassName": "alicloud-nlb", "listeners": [{"name": "tcp", "protocol": "TCP", "port": 80}],
		"infrastructure": {"annotations": {
		"`+world.AnnotationPrefix+`address-type": "intranet", "`+world.AnnotationPrefix+`zone-maps": "`+world.ZoneMaps+`"}}}}`,
		"create", "-f", "-")
	o.kubectl("", "wait", "gateway/web", "--for=condition=Programmed", "--timeout="+patience.String())
	o.kubectl("", "delete", "gateway/web", "--timeout="+patience.String())
	assertNothingForbidden(t, o.cluster)
}

func assertNothingForbidden(t *testing.T, plane *cluster.ControlPlane) {
	t.Helper()
	requests, err := plane.Requests()
	if err != nil {
		t.Fatal(err)
	}
	for _, request := range requests {
		if request.Code == http.StatusForbidden {
			t.Errorf("the chart's RBAC refused %s on %s", request.Verb, request.Resource)
		}
	}
}

// runPod plays the kubelet for the installed Deployment, and returns once both probes pass.
// The pod's files are put under a temporary root, and its ports on loopback, at the addresses that it returns by name.
func runPod(o operator, cloud *sim.Cloud, deployment string) (*process.Process, map[string]string) {
	binary := os.Getenv("CCM_BIN")
	if binary == "" {
		o.Fatal(`CCM_BIN is not set: run "make test-packaging"`)
	}
	objects := parseManifest(o.T, o.kubectl("", "get", "deployment", deployment, "-o", "yaml"))
	pod := decode[appsv1.Deployment](o.T, objects, "Deployment/"+deployment).Spec.Template.Spec
	container := pod.Containers[0]
	root := o.TempDir()

	kubeconfig := filepath.Join(root, "kubeconfig")
	if err := o.cluster.WriteKubeconfig(o.Context(), kubeconfig, "kube-system", pod.ServiceAccountName); err != nil {
		o.Fatal(err)
	}
	env := append(cloud.Env(), "KUBECONFIG="+kubeconfig)

	var moves []string
	for name, source := range inputs(pod) {
		if filepath.IsAbs(name) {
			writeFile(o.T, root+name, resolve(o, source))
			moves = append(moves, "="+name, "="+root+name)
		} else {
			env = append(env, name+"="+resolve(o, source))
		}
	}
	addresses := map[string]string{}
	for _, port := range container.Ports {
		address, err := process.FreeAddress()
		if err != nil {
			o.Fatal(err)
		}
		addresses[port.Name] = address
		moves = append(moves, fmt.Sprintf("=:%d", port.ContainerPort), "="+address)
	}
	move := strings.NewReplacer(moves...)
	for _, words := range [][]string{env, container.Args} {
		for i, word := range words {
			words[i] = move.Replace(word)
		}
	}

	controller, err := process.Start(filepath.Join(root, "log"), env, binary, container.Args...)
	if err != nil {
		o.Fatal(err)
	}
	o.Cleanup(controller.Kill)
	ctx, cancel := context.WithTimeout(o.Context(), patience)
	defer cancel()
	client := process.DirectClient()
	for _, probe := range []*corev1.Probe{container.LivenessProbe, container.ReadinessProbe} {
		if err := controller.WaitHTTP(ctx, client, "http://"+addresses[probe.HTTPGet.Port.String()]+probe.HTTPGet.Path); err != nil {
			o.Fatal(err)
		}
	}
	return controller, addresses
}

// assertWebhookIsTrusted shakes hands with the webhook as the API server would through its Service.
func assertWebhookIsTrusted(o operator, address string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(o.kubectl("", "get", "mutatingwebhookconfiguration/alicloud-ccm-readiness-gates",
		"-o", "go-template={{(index .webhooks 0).clientConfig.caBundle | base64decode}}")))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: webhookName + ".kube-system.svc"}}
	conn, err := dialer.DialContext(o.Context(), "tcp", address)
	if err != nil {
		o.Fatal(err)
	}
	conn.Close()
}

// resolve returns the content of one of a pod's inputs.
func resolve(o operator, source string) string {
	kind, reference, _ := strings.Cut(source, " ")
	name, key, _ := strings.Cut(reference, "/")
	switch kind {
	case "configmap":
		return o.kubectl("", "get", kind, name, "-o", fmt.Sprintf("go-template={{index .data %q}}", key))
	case "secret":
		return o.kubectl("", "get", kind, name, "-o", fmt.Sprintf("go-template={{index .data %q | base64decode}}", key))
	case "token":
		return sim.OIDCToken
	default:
		return source
	}
}

func assertServesNewNode(o operator, cloud *sim.Cloud, controller *process.Process) {
	const podRange = "172.16.1.0/24"
	instance := cloud.AddInstance(sim.Instance{})
	nodes := o.cluster.Client.CoreV1().Nodes()
	_, err := nodes.Create(o.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"},
		Spec: corev1.NodeSpec{
			ProviderID: sim.Region + "." + instance.ID,
			PodCIDR:    podRange,
			Taints:     []corev1.Taint{{Key: cluster.UninitializedTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule}},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		o.Fatal(err)
	}
	defer o.kubectl("", "delete", "node/worker")

	err = wait.PollUntilContextTimeout(o.Context(), 50*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
		node, err := nodes.Get(ctx, "worker", metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		routed := slices.ContainsFunc(cloud.Routes(), func(r sim.Route) bool { return r.Destination == podRange && r.NextHopID == instance.ID })
		return routed && len(node.Spec.Taints) == 0, nil
	})
	if err != nil {
		o.Fatalf("the node was not initialised and routed: %v\n%s", err, controller.Tail(30))
	}
}
