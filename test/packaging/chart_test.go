//go:build packaging

package packaging

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

func TestChartPassesHelmLint(t *testing.T) {
	mustOutput(t, tool(t, "helm", "lint", "--strict", chart, "--set", requiredValues))
}

func TestPodCanStartOnAnUninitialisedCluster(t *testing.T) {
	pod := render(t).pod(t)

	if !pod.HostNetwork || pod.DNSPolicy != corev1.DNSDefault {
		t.Errorf("hostNetwork %v, dnsPolicy %s: the pod would wait for the routes that it has to make", pod.HostNetwork, pod.DNSPolicy)
	}
	for _, taint := range []string{
		"node.cloudprovider.kubernetes.io/uninitialized", corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeNotReady,
		"node-role.kubernetes.io/control-plane",
	} {
		// A toleration for every effect would also keep the pod on a dead node for ever.
		want := corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		if !slices.Contains(pod.Tolerations, want) {
			t.Errorf("no toleration %+v", want)
		}
	}
	for _, probe := range []*corev1.Probe{pod.Containers[0].LivenessProbe, pod.Containers[0].ReadinessProbe} {
		if probe.HTTPGet.Host != "127.0.0.1" {
			t.Errorf("probe %s goes to host %q, but an uninitialised node may have no address", probe.HTTPGet.Path, probe.HTTPGet.Host)
		}
	}
}

func TestReplicasStayApartAndCanRoll(t *testing.T) {
	// A user's label must not detach the pods from their selectors.
	objects := render(t, `podLabels.team=net,podLabels.app\.kubernetes\.io/name=other`)
	deployment := objects.deployment(t)
	pod := deployment.Spec.Template

	if *deployment.Spec.Replicas != 2 {
		t.Errorf("%d replicas, want 2", *deployment.Spec.Replicas)
	}
	if roll := deployment.Spec.Strategy.RollingUpdate; roll.MaxSurge.String() != "0" || roll.MaxUnavailable.String() != "1" {
		t.Errorf("rolling update %v: a new pod would wait for ports that an old one holds", roll)
	}
	if pod.Labels["team"] != "net" {
		t.Errorf("pod labels %v lack the user's", pod.Labels)
	}
	for name, selector := range map[string]*metav1.LabelSelector{
		"Deployment":        deployment.Spec.Selector,
		"anti-affinity":     pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector,
		"disruption budget": decode[policyv1.PodDisruptionBudget](t, objects, "PodDisruptionBudget/"+controllerName).Spec.Selector,
	} {
		assertSelects(t, name, selector.MatchLabels, pod.Labels)
	}
}

func assertSelects(t *testing.T, name string, selector, target map[string]string) {
	t.Helper()
	if len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(target)) {
		t.Errorf("the %s selects %v, but its target has %v", name, selector, target)
	}
}

// inputs lists the environment and the files that the container gets, each with its source.
func inputs(pod corev1.PodSpec) map[string]string {
	container := pod.Containers[0]
	found := map[string]string{}
	for _, variable := range container.Env {
		found[variable.Name] = variable.Value
		if from := variable.ValueFrom; from != nil {
			found[variable.Name] = "secret " + from.SecretKeyRef.Name + "/" + from.SecretKeyRef.Key
		}
	}
	mounts := map[string]string{}
	for _, mount := range container.VolumeMounts {
		mounts[mount.Name] = mount.MountPath
	}
	for _, volume := range pod.Volumes {
		dir := mounts[volume.Name]
		switch {
		case volume.ConfigMap != nil:
			item := volume.ConfigMap.Items[0]
			found[path.Join(dir, item.Path)] = "configmap " + volume.ConfigMap.Name + "/" + item.Key
		case volume.Secret != nil:
			item := volume.Secret.Items[0]
			found[path.Join(dir, item.Path)] = "secret " + volume.Secret.SecretName + "/" + item.Key
		case volume.Projected != nil:
			token := volume.Projected.Sources[0].ServiceAccountToken
			found[path.Join(dir, token.Path)] = "token for " + token.Audience
		}
	}
	return found
}

func TestContainerInputs(t *testing.T) {
	const (
		configFile = "/etc/kubernetes/config/cloud-config.conf"
		role       = "acs:ram::1234567890123456:role/ccm"
		provider   = "acs:ram::1234567890123456:oidc-provider/prod"
	)
	for name, tc := range map[string]struct {
		values string
		want   map[string]string
	}{
		"instance role": {"credentials.mode=instanceRole,credentials.accessKey.secretName=unused", map[string]string{}},
		"access key": {"credentials.mode=accessKey,credentials.accessKey.secretName=keys", map[string]string{
			"ACCESS_KEY_ID":     "secret keys/access-key-id",
			"ACCESS_KEY_SECRET": "secret keys/access-key-secret",
		}},
		"addon token": {"credentials.mode=addonToken,credentials.addonToken.secretName=token", map[string]string{
			"/var/addon/token-config": "secret token/addon.token.config",
		}},
		"assume role": {"credentials.mode=assumeRole,credentials.accessKey.secretName=keys,credentials.assumeRole.roleARN=" + role, map[string]string{
			"ACCESS_KEY_ID":          "secret keys/access-key-id",
			"ACCESS_KEY_SECRET":      "secret keys/access-key-secret",
			"ALIBABA_CLOUD_ROLE_ARN": role,
		}},
		"rrsa": {"credentials.mode=rrsa,credentials.rrsa.roleARN=" + role + ",credentials.rrsa.oidcProviderARN=" + provider, map[string]string{
			"ALIBABA_CLOUD_ROLE_ARN":              role,
			"ALIBABA_CLOUD_OIDC_PROVIDER_ARN":     provider,
			"ALIBABA_CLOUD_OIDC_TOKEN_FILE":       "/var/run/secrets/alibabacloud/token",
			"/var/run/secrets/alibabacloud/token": "token for sts.aliyuncs.com",
		}},
		"no kube-proxy": {"apiServer.host=api.example.com,extraEnv[0].name=NO_PROXY,extraEnv[0].value=example.com", map[string]string{
			"KUBERNETES_SERVICE_HOST": "api.example.com",
			"KUBERNETES_SERVICE_PORT": "6443",
			"NO_PROXY":                "example.com",
		}},
		"existing config": {"clusterID=,existingConfigMap=cloud-config", map[string]string{
			configFile: "configmap cloud-config/cloud-config.conf",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			want := map[string]string{configFile: "configmap cloud-controller-manager/cloud-config.conf"}
			maps.Copy(want, tc.want)
			if diff := cmp.Diff(want, inputs(render(t, tc.values).pod(t))); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestArguments(t *testing.T) {
	const config = "--cloud-config=/etc/kubernetes/config/cloud-config.conf"
	for name, tc := range map[string]struct {
		values []string
		want   []string
	}{
		"dual stack": {
			[]string{`routes.clusterCIDR=172.16.0.0/16\,fd00:10::/48`},
			[]string{
				config, "--configure-cloud-routes=true", "--cluster-cidr=172.16.0.0/16,fd00:10::/48",
				"--health-probe-bind-addr=:10258", "--metrics-bind-addr=:8080",
			},
		},
		"every option": {
			[]string{
				"routes.enabled=false,routes.clusterCIDR=", "ports.health=20001,ports.metrics=20002", "drift.period=1h30m,drift.policy=report",
				"tlsSecrets.enabled=true", "gatewayAPI.enabled=true", "gateInjection.enabled=true", "extraArgs={--v=2,--cluster-name=a: #b}",
			},
			[]string{
				config, "--configure-cloud-routes=false", "--health-probe-bind-addr=:20001", "--metrics-bind-addr=:20002",
				"--drift-period=1h30m", "--drift-policy=report", "--enable-tls-secrets", "--enable-gateway-api",
				"--gate-webhook-bind-addr=:9443", "--gate-webhook-service=kube-system/" + webhookName, "--v=2", "--cluster-name=a: #b",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, render(t, tc.values...).pod(t).Containers[0].Args); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCloudConfigChangeRestartsThePods(t *testing.T) {
	changed := render(t, "cloudConfig.region=cn-beijing,cloudConfig.disablePublicSLB=true")

	const want = "Global:\n  clusterID: prod-1\n  disablePublicSLB: true\n  region: cn-beijing\n"
	if got := changed.cloudConfig(t); got != want {
		t.Errorf("cloud config:\n%s\nwant:\n%s", got, want)
	}
	if cmp.Equal(render(t).deployment(t).Spec.Template, changed.deployment(t).Spec.Template) {
		t.Error("the pod template is unchanged, so the pods would keep the old config")
	}
}

func TestChartRefusesBadValues(t *testing.T) {
	for values, cause := range map[string]string{
		"clusterID=":                       "clusterID is required",
		"clusterID=a/b":                    "/clusterID",
		"clusterId=typo":                   "clusterId",
		"image.repository=":                "no image is published",
		"image.digest=latest":              "/image/digest",
		"routes.clusterCIDR=":              "routes.clusterCIDR is required",
		"routes.clusterCIDR=172.16.0.0":    "/routes/clusterCIDR",
		"existingConfigMap=cloud-config":   "set one or the other",
		"cloudConfig.AccessKeySecret=eA==": "put the AccessKey in a Secret",
		"cloudConfig.ClusterId=other":      "set the value clusterID",
		"credentials.mode=password":        "/credentials/mode",
		"credentials.mode=accessKey":       "credentials.accessKey.secretName is required",
		"credentials.mode=addonToken":      "credentials.addonToken.secretName is required",
		"credentials.mode=rrsa":            "credentials.rrsa.roleARN is required",
		"credentials.rrsa.roleARN=ccm":     "/credentials/rrsa/roleARN",
		"drift.policy=ignore":              "/drift/policy",
		"drift.period=often":               "/drift/period",
		"ports.metrics=10258":              "must differ",
		"ports.metrics=80":                 "/ports/metrics",
		"apiServer.host=api.example:6443":  "/apiServer/host",
		"gatewayAPI.className=Public_NLB":  "/gatewayAPI/className",
		"gatewayAPI.enable=true":           "/gatewayAPI",

		"prometheusRule.podRemovalSeconds=0":   "/prometheusRule/podRemovalSeconds",
		"prometheusRule.podRemovalSeconds=10s": "/prometheusRule/podRemovalSeconds",

		"credentials.mode=assumeRole,credentials.accessKey.secretName=keys": "credentials.assumeRole.roleARN is required",
	} {
		t.Run(values, func(t *testing.T) {
			if _, err := template(t, chart, values); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("got error %v, want one that says %q", err, cause)
			}
		})
	}
}

// grants lists a role's rules with one line for each resource.
func grants(rules []rbacv1.PolicyRule) []string {
	var lines []string
	for _, rule := range rules {
		for _, resource := range rule.Resources {
			lines = append(lines, fmt.Sprintf("%s%v: %s", resource, rule.ResourceNames, strings.Join(rule.Verbs, " ")))
		}
	}
	return lines
}

func TestOptionsGrantOnlyWhatTheyNeed(t *testing.T) {
	clusterGrants := func(objects manifest) (all []string) {
		for _, key := range slices.Sorted(maps.Keys(objects)) {
			if strings.HasPrefix(key, "ClusterRoleBinding/") {
				role := decode[rbacv1.ClusterRoleBinding](t, objects, key).RoleRef.Name
				all = append(all, grants(decode[rbacv1.ClusterRole](t, objects, "ClusterRole/"+role).Rules)...)
			}
		}
		return all
	}
	base := clusterGrants(render(t))
	for _, grant := range base {
		if strings.Contains(grant, "secrets") || strings.Contains(grant, "*") {
			t.Errorf("granted by default: %s", grant)
		}
	}

	gates := render(t, "gateInjection.enabled=true")
	for name, tc := range map[string]struct{ got, want []string }{
		"TLS Secrets": {clusterGrants(render(t, "tlsSecrets.enabled=true")), append(slices.Clone(base), "secrets[]: get list watch")},
		"gate injection, in the cluster": {
			clusterGrants(gates), append(slices.Clone(base), "mutatingwebhookconfigurations[alicloud-ccm-readiness-gates]: get patch"),
		},
		"gate injection, in kube-system": {
			grants(decode[rbacv1.Role](t, gates, "Role/"+webhookName).Rules),
			[]string{"secrets[" + webhookName + "]: get update"},
		},
	} {
		if diff := cmp.Diff(tc.want, tc.got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

// assertReaches checks that a Service leads to the given port of the controller's pods.
func assertReaches(t *testing.T, objects manifest, service corev1.Service, port int32) {
	t.Helper()
	pod := objects.deployment(t).Spec.Template
	assertSelects(t, "Service "+service.Name, service.Spec.Selector, pod.Labels)
	want := corev1.ContainerPort{Name: service.Spec.Ports[0].TargetPort.String(), ContainerPort: port}
	if ports := pod.Spec.Containers[0].Ports; !slices.Contains(ports, want) {
		t.Errorf("container ports %v lack %v", ports, want)
	}
}

func TestWebhookReachesThePodsAndCannotBlockOthers(t *testing.T) {
	objects := render(t, "gateInjection.enabled=true,ports.webhook=20003")
	webhook := decode[admissionv1.MutatingWebhookConfiguration](t, objects, "MutatingWebhookConfiguration/alicloud-ccm-readiness-gates").Webhooks[0]

	assertReaches(t, objects, decode[corev1.Service](t, objects, "Service/"+webhook.ClientConfig.Service.Name), 20003)
	assertSelects(t, "webhook", webhook.NamespaceSelector.MatchLabels, map[string]string{"k8s.alibabacloud.com/pod-readiness-gate-inject": "enabled"})
	if probe := objects.pod(t).Containers[0].ReadinessProbe.HTTPGet.Path; probe != "/readyz?exclude=cloud" {
		t.Errorf("the readiness probe asks for %s, so an outage of the cloud would take the webhook's pods out of its Service", probe)
	}
	if *webhook.FailurePolicy != admissionv1.Ignore {
		t.Errorf("failure policy %s: no pod could be created while the controller is down", *webhook.FailurePolicy)
	}
}

func TestMonitoring(t *testing.T) {
	objects := render(t, "serviceMonitor.enabled=true,prometheusRule.enabled=true,ports.metrics=20002")

	service := decode[corev1.Service](t, objects, "Service/"+controllerName+"-metrics")
	assertReaches(t, objects, service, 20002)

	var monitor struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct {
				Port        string
				HonorLabels bool
			}
		}
	}
	if err := yaml.Unmarshal(objects["ServiceMonitor/"+controllerName], &monitor); err != nil {
		t.Fatal(err)
	}
	assertSelects(t, "ServiceMonitor", monitor.Spec.Selector.MatchLabels, service.Labels)
	if got, want := monitor.Spec.Endpoints[0].Port, service.Spec.Ports[0].Name; got != want {
		t.Errorf("the ServiceMonitor scrapes port %q, but the Service has %q", got, want)
	}
	if !monitor.Spec.Endpoints[0].HonorLabels {
		t.Error("without honorLabels, alerts would name the controller's own namespace and Service")
	}

	var got, want struct{ Spec any }
	if err := yaml.Unmarshal(objects["PrometheusRule/"+controllerName], &got); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(readFile(t, alertsFile)), &want.Spec); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("PrometheusRule (-want +got):\n%s", diff)
	}
}

func TestPlainManifestLeavesTheCloudConfigAlone(t *testing.T) {
	objects := parseManifest(t, readFile(t, "manifests/cloud-controller-manager.yaml"))
	want := []string{
		"ClusterRole/" + roleName, "ClusterRole/" + roleName + ":namespaces",
		"ClusterRoleBinding/" + roleName, "ClusterRoleBinding/" + roleName + ":namespaces", "Deployment/" + controllerName,
		"PodDisruptionBudget/" + controllerName, "ServiceAccount/" + controllerName,
	}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(objects))); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
}
