package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// withoutAccessKey returns changes to the cloud config that also take its AccessKey out.
func withoutAccessKey(changes map[string]any) map[string]any {
	if changes == nil {
		changes = map[string]any{}
	}
	changes["accessKeyID"], changes["accessKeySecret"] = nil, nil
	return changes
}

// waitProbeFails waits until a health endpoint answers 503 and gives the reason.
func waitProbeFails(w *world.World, c *world.Controller, path, reason string) {
	w.Eventually(path+" to fail with "+reason, func() error {
		err := c.Probe(path)
		if err == nil {
			return errors.New("it is fine")
		}
		if strings.Contains(err.Error(), "503") && strings.Contains(err.Error(), reason) {
			return nil
		}
		return err
	})
}

func waitReplicaReady(w *world.World, c *world.Controller) {
	w.Eventually("/readyz", func() error { return c.Probe("/readyz") })
}

func TestMistakesAtStartGiveOneLine(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	nobody := w.FreeAddress()
	for want, options := range map[string]world.ControllerOptions{
		"--controllers: ingress (ALB Ingress) is not supported": {Flags: []string{"--controllers=node,ingress"}},
		"no such file":                        {Flags: []string{"--cloud-config=" + w.Dir + "/missing"}},
		"did you mean accessKeySecret?":       {Config: map[string]any{"accessKeySecret": nil, "accessKeySecert": sim.AccessKeySecret}},
		"did you mean reuseNamespaces,":       {Config: map[string]any{"reuseNamespace": "ingress"}},
		"accessKeySecret: must be the base64": {Config: map[string]any{"accessKeySecret": sim.AccessKeySecret}},
		"no AccessKey, Addon Token or RRSA is configured, and instance metadata at http://" + nobody: {
			Config: withoutAccessKey(nil), Env: []string{"METADATA_ENDPOINT=" + nobody}},
		"EntityNotExist.Role":          {Config: map[string]any{"roleARN": sim.RoleARN + "-missing"}},
		"setting up Kubernetes access": {Flags: []string{"--kubeconfig=" + w.Dir + "/missing"}},
		"--metrics-bind-addr: listen":  {Flags: []string{"--metrics-bind-addr=" + strings.TrimPrefix(w.Cloud.URL(), "http://")}},
	} {
		c := w.LaunchController(options)
		code, output := c.WaitExit(), strings.TrimSpace(c.Log())
		if code != 1 || !strings.Contains(output, want) || strings.Contains(output, "\n") {
			t.Errorf("exit code %d, want 1 and one line with %q:\n%s", code, want, output)
		}
	}

	c := w.LaunchController(world.ControllerOptions{Flags: []string{"--version"}})
	if code := c.WaitExit(); code != 0 || !strings.HasPrefix(c.Log(), "cloud-controller-manager v") {
		t.Errorf("--version: exit code %d: %s", code, c.Log())
	}
}

func TestReplicaThatCannotUseTheCloudSaysWhyAndDoesNotLead(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true})
	nobody := w.FreeAddress()
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	unreachable := w.StartController(world.ControllerOptions{Env: []string{"VPC_ENDPOINT=" + nobody}})
	unknownKey := w.StartController(world.ControllerOptions{Config: map[string]any{"accessKeyID": encode("new-id"), "accessKeySecret": encode("new-secret")}})
	for c, reason := range map[*world.Controller]string{unreachable: "cannot reach " + nobody, unknownKey: "InvalidAccessKeyId.NotFound"} {
		waitProbeFails(w, c, "/readyz", reason)
		waitProbeFails(w, c, "/readyz?exclude=cloud", "start: ")
		c.WaitLog(reason)
		w.Must(c.Probe("/healthz"))
		if n := strings.Count(c.Log(), reason); n != 1 {
			t.Errorf("%q is in the log %d times, want once", reason, n)
		}
	}
	if holder := w.LeaseHolder(); holder != "" {
		t.Errorf("the lease is held by %s", holder)
	}
	if code := unreachable.Stop(); code != 0 {
		t.Errorf("exit code %d after SIGTERM", code)
	}

	w.Cloud.AddAccessKey("new-id", "new-secret")
	waitReplicaReady(w, unknownKey)
	w.WaitInitialized(w.AddNodes(1)...)

	// An outage later on shows too, and so does its end.
	w.Cloud.SetOutage(true)
	late := w.RegisterNode(world.NodeSpec{})
	waitProbeFails(w, unknownKey, "/readyz", "cloud: ")
	w.Cloud.SetOutage(false)
	waitReplicaReady(w, unknownKey)
	w.WaitInitialized(late)
}

// leastOfficialRBAC is what the official controller needs, and so all that an existing install is sure to have.
const leastOfficialRBAC = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:cloud-controller-manager"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [services], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [nodes/status, services/status, pods/status], verbs: [patch]}
- {apiGroups: [""], resources: [endpoints, pods], verbs: [get, list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:cloud-controller-manager"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:cloud-controller-manager"}
subjects: [{kind: ServiceAccount, name: cloud-controller-manager, namespace: kube-system}]
`

const everyOfficialFlag = `--controllers=node,route,service,nlb --configure-cloud-routes=true --route-reconciliation-period=5m
	--route-reconcile-batch-size=50 --node-reconcile-batch-size=100 --node-event-aggregation-wait-seconds=1
	--skip-disable-source-dest-check=false --concurrent-service-syncs=3 --sg-batch-size=40 --max-concurrent-actions=10
	--max-throttling-retry-times=10 --network=vpc --enable-imdsv2=true --dry-run=false --kube-api-qps=20 --kube-api-burst=30
	--leader-elect=true --leader-elect-resource-lock=leases --leader-elect-resource-name=ccm --leader-elect-resource-namespace=kube-system
	--leader-elect-lease-duration=15s --leader-elect-renew-deadline=10s --leader-elect-retry-period=2s
	--cloud-provider=alibabacloud --cluster-name=kubernetes --allocate-node-cidrs=true --use-service-account-credentials=true
	--allow-untagged-cloud=true --node-monitor-period=5m
	-v=2 --vmodule=none=3 --logtostderr=true --alsologtostderr=false --stderrthreshold=2 --log_dir= --log_file=
	--log_file_max_size=1800 --log_backtrace_at= --add_dir_header=false --skip_headers=false --skip_log_headers=false --one_output=false`

func TestOfficialCommandLineConfigAndRBAC(t *testing.T) {
	t.Parallel()
	w := worlds.New(t, world.Options{NoController: true, RBAC: leastOfficialRBAC})
	profiles := w.FreeAddress()
	c := w.StartController(world.ControllerOptions{
		Flags: append(strings.Fields(everyOfficialFlag), "--pprof-bind-addr="+profiles),
		Config: map[string]any{
			"uid": "", "kubernetesClusterTag": "ack.aliyun.com", "resourceGroupID": "", "routeTableIDs": "", "serviceBackendType": "",
			"disablePublicSLB": false, "serviceMaxConcurrentReconciles": 3, "nodeMaxConcurrentReconciles": 1, "routeMaxConcurrentReconciles": 1,
			"nodeMonitorPeriod": 120, "nodeAddrSyncPeriod": 240, "privateZoneId": "zone", "privateZoneRecordTTL": 60,
			"featureGates": "EndpointSlice=true,IPv6DualStack=false,LoadBalancerTypeAnnotation=false,FilterServiceOnNodeChange=false",
		},
	})
	nodes := w.AddNodes(2)
	w.WaitInitialized(nodes...)
	w.WaitRouted(nodes...)
	pods := w.Deploy(world.Workload{Name: "web", Replicas: 2})
	clb, nlb := w.CreateService(world.CLB("web")), w.CreateService(world.NLB("web-nlb", world.Selects("web")))
	w.WaitServedBy(w.Target(clb, 80), pods...)
	w.WaitServedBy(w.Target(nlb, 80), pods...)
	w.DeleteService(clb, nlb)
	waitReplicaReady(w, c)

	for name := range strings.FieldsSeq(`--cluster-name --allocate-node-cidrs --use-service-account-credentials --allow-untagged-cloud
		zoneid routeMaxConcurrentReconciles nodeMonitorPeriod nodeAddrSyncPeriod privateZoneId privateZoneRecordTTL`) {
		if !strings.Contains(c.Log(), name+" has no effect") {
			t.Errorf("no warning that %s has no effect", name)
		}
	}
	if n := w.Cloud.MetadataRequests(); n != 0 {
		t.Errorf("%d metadata requests with a complete config", n)
	}
	_, err := process.Get(t.Context(), process.DirectClient(), fmt.Sprintf("http://%s/debug/pprof/heap", profiles))
	w.Must(err)
	metrics := c.Metrics()
	for _, name := range []string{"ccm_build_info", "ccm_leader", "ccm_cloud_calls_total", "ccm_cloud_call_duration_seconds_count",
		"ccm_cloud_budget_wait_seconds_count", "ccm_cloud_budget_calls_per_second", "rest_client_requests_total", "workqueue_adds_total", "go_goroutines"} {
		if metrics.Sum(name) == 0 {
			t.Errorf("%s is missing or zero", name)
		}
	}
}
