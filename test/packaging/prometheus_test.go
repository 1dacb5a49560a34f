//go:build packaging

package packaging

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/process"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/world"
)

// TestPrometheusWatchesTheController has a real Prometheus scrape a leader and a standby, first well and then in trouble.
func TestPrometheusWatchesTheController(t *testing.T) {
	t.Parallel()
	options := world.WithPrivateZone(world.ControllerOptions{
		Flags: []string{"--drift-period=1s", "--drift-policy=report"},
		// The instance role's credential expires, as an AccessKey does not.
		Config: map[string]any{"accessKeyID": nil, "accessKeySecret": nil},
	})
	w := newWorld(t, world.Options{Nodes: 1, Controller: options})
	w.StartController(options)
	p := startPrometheus(t, w)

	w.Deploy(world.Workload{Name: "web"})
	certificate := w.Cloud.AddCertificate(sim.Certificate{NotAfter: time.Now().Add(10 * 24 * time.Hour)})
	reported := w.CreateService(world.CLB("web", world.ENI, world.Annotate("scheduler", "rr")))
	repaired := w.CreateService(world.CLB("repaired", world.Selects("web"), world.Annotate("scheduler", "rr"), world.Annotate("alicloud-ccm.io/drift-policy", "repair")))
	lost := w.CreateService(world.CLB("lost", world.Selects("web"), world.Annotate("delete-protection", "off")))
	w.WaitReady(reported)
	w.WaitReady(repaired)
	w.WaitReady(lost)
	p.wait(`count(up == 1) == 2 and sum(ccm_leader) == 1 and sum(ccm_audits_total{outcome="clean"}) >= 3 and count(ccm_service_drift_repairs_total) == 3`)
	// Prometheus evaluates the rules before its first scrape, and may have seen a Service or node that was not ready yet.
	p.wait(`absent(ALERTS)`)

	console := func(action string, params map[string]string) {
		t.Helper()
		_, err := w.Cloud.Console(sim.ProductSLB, action, params)
		w.Must(err)
	}
	changeScheduler := func(id string) {
		t.Helper()
		console("SetLoadBalancerTCPListenerAttribute", map[string]string{"LoadBalancerId": id, "ListenerPort": "80", "Scheduler": "wrr"})
	}
	changeScheduler(w.CLBOf(reported).ID)
	console("DeleteLoadBalancer", map[string]string{"LoadBalancerId": w.CLBOf(lost).ID})
	for repairs := 1; repairs <= 3; repairs++ {
		changeScheduler(w.CLBOf(repaired).ID)
		p.wait(fmt.Sprintf(`ccm_service_drift_repairs_total{service="repaired"} == %d`, repairs))
	}

	// A rate needs a sample from before the event, and an action has no series until its first call.
	w.Scale("web", 2)
	p.wait(`ccm_cloud_throttled_total{action="AddVServerGroupBackendServers"} == 0`)
	w.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "AddVServerGroupBackendServers"}, Times: 1, Code: "Throttling.User"})
	w.Scale("web", 3)
	removeQuicklyThenSlowly(p, reported)
	w.WaitRouted(w.AddNodes(1)...)
	w.RegisterNode(world.NodeSpec{NoInstance: true})
	w.WaitReady(w.CreateService(world.CLB("tls", world.Selects("web"), world.Annotate("protocol-port", "https:80"), world.Annotate("cert-id", certificate.ID))))
	w.WaitReady(w.CreateService(world.CLB("typo", world.Selects("wbe"))))
	// No balancer can be made for this Service, so its pod's gate stays shut.
	w.Cloud.SetQuota(sim.QuotaCLBs, 1)
	w.WaitCondition(w.CreateService(world.CLB("gated", world.ENI)), world.ReadyCondition, metav1.ConditionFalse, "QuotaExceeded")
	w.Deploy(world.Workload{Name: "gated", Gates: []string{"gated"}})

	for _, alert := range []string{
		`alertname="AlicloudCCMDrift", alertstate="firing", namespace="default", service="web", field=~".*scheduler.*"`,
		`alertname="AlicloudCCMDriftRecurring", alertstate="firing", service="repaired"`,
		`alertname="AlicloudCCMBalancerLost", alertstate="firing", service="lost"`,
		`alertname="AlicloudCCMQuotaExceeded", alertstate="firing", action="CreateLoadBalancer"`,
		`alertname="AlicloudCCMPodRemovalSlow", alertstate="firing", namespace="default", service="web"`,
		`alertname="AlicloudCCMServiceNotReady", alertstate="pending", service="gated"`,
		`alertname="AlicloudCCMServiceNotServing", service="typo", reason="NoEndpoints", severity="warning"`,
		`alertname="AlicloudCCMCertificateExpiring", alertstate="pending", service="tls", severity="warning"`,
		`alertname="AlicloudCCMNodesUninitialized", alertstate="pending"`,
	} {
		p.wait("ALERTS{" + alert + "}")
	}

	// The slow removal is counted when it ends. The Services under the Cluster policy had no pod to remove.
	p.wait(`sum(ccm_pod_removal_duration_seconds_count) == 2 and sum(ccm_pod_removal_duration_seconds_sum) > 10`)
	p.wait(`count(ccm_pod_removal_slowest_seconds) == 1`)

	variables := strings.NewReplacer("$cluster", ".*", "$job", "alicloud-ccm", "$__rate_interval", "5m", "$__range", "6h")
	for _, panel := range dashboardPanels(t) {
		for _, target := range panel.Targets {
			p.wait(variables.Replace(target.Expr))
		}
	}

	// The remedy in the troubleshooting entry ends the alert.
	w.UpdateService(reported, func(s *corev1.Service) { delete(s.Labels, "service.beta.kubernetes.io/hash") })
	p.wait(`absent(ALERTS{alertname="AlicloudCCMDrift", service="web"})`)
}

// TestAnOldPrivateZoneRoleRaisesNoAlert gives the controller only the three actions that the official one needs, and then fewer.
func TestAnOldPrivateZoneRoleRaisesNoAlert(t *testing.T) {
	t.Parallel()
	w := newWorld(t, world.Options{NoController: true})
	w.Cloud.Deny("pvtz:DescribeZoneInfo", "pvtz:UpdateZoneRecord")
	w.StartController(world.WithPrivateZone(world.ControllerOptions{Flags: []string{"--drift-period=1s"}}))
	p := startPrometheus(t, w)

	db := w.CreateService(externalName("db", "10.0.0.1"))
	w.WaitResolves(world.PrivateName(db), "10.0.0.1")
	// A rate needs a sample from before the event, so the type changes twice.
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "host", Type: "A", Value: "10.0.0.2"})
	w.UpdateService(db, func(s *corev1.Service) { s.Spec.ExternalName = world.InZone("host") })
	w.WaitResolves(world.PrivateName(db), "10.0.0.2")
	p.wait(`ccm_cloud_calls_total{action="UpdateZoneRecord", outcome="permission"} > 0`)
	w.UpdateService(db, func(s *corev1.Service) { s.Spec.ExternalName = "10.0.0.3" })
	w.WaitResolves(world.PrivateName(db), "10.0.0.3")
	p.wait(`increase(ccm_cloud_calls_total{action="AddZoneRecord", outcome="conflict"}[5m]) > 0`)
	p.wait(`increase(ccm_cloud_calls_total{action="DescribeZoneInfo", outcome="permission"}[5m]) > 0`)
	p.wait(`sum(max_over_time(ccm_private_zone_problems[1h])) == 0`)
	// Pending alerts count too. Prometheus evaluates the rules before its first scrape, and may do so before the election.
	p.wait(`absent(last_over_time(ALERTS{alertname!~"AlicloudCCM(Absent|NoLeader)"}[1h]))`)

	w.UpdateService(db, func(s *corev1.Service) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, "alicloud-ccm.io/private-dns-names", "*.db")
	})
	p.wait(`ALERTS{alertname="AlicloudCCMPrivateNameRefused", reason="InvalidPrivateName"}`)
	w.Cloud.Deny("pvtz:*")
	p.wait(`ALERTS{alertname="AlicloudCCMPrivateZoneFailing", reason="PrivateZoneForbidden"}`)
}

func externalName(name, target string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: target},
	}
}

func newWorld(t *testing.T, options world.Options) *world.World {
	t.Helper()
	pool := &world.Pool{}
	t.Cleanup(func() {
		if err := pool.Close(); err != nil {
			t.Error(err)
		}
	})
	return pool.New(t, options)
}

// removeQuicklyThenSlowly takes two of the three pods of "web" away. It does not wait for the second removal,
// which takes longer than the alert allows.
func removeQuicklyThenSlowly(p prometheus, service *corev1.Service) {
	p.t.Helper()
	w := p.world
	var group sim.ServerGroup
	w.Eventually("three backends", func() error {
		if group = w.CLBOf(service).Groups[0]; len(group.Backends) != 3 {
			return fmt.Errorf("they are %v", group.Backends)
		}
		return nil
	})
	w.Scale("web", 2)
	p.wait(`sum(ccm_pod_removal_duration_seconds_count) == 1 and count(ccm_pod_removal_slowest_seconds{service="web"}) == 1`)

	writes := sim.Match{Writes: true, Params: map[string]string{"VServerGroupId": group.ID}}
	w.Cloud.Inject(sim.Fault{Match: writes, Delay: 11 * time.Second})
	w.Scale("web", 1)
}

type prometheus struct {
	t      *testing.T
	world  *world.World
	url    string
	client *http.Client
}

func startPrometheus(t *testing.T, w *world.World) prometheus {
	t.Helper()
	address := w.FreeAddress()
	flags := append(w.PrometheusFlags(500*time.Millisecond), "--web.listen-address="+address)
	server, err := process.Start(filepath.Join(w.Dir, "prometheus.log"), nil, tool(t, "prometheus").Path, flags...)
	w.Must(err)
	t.Cleanup(server.Kill)
	p := prometheus{t, w, "http://" + address, &http.Client{Transport: &http.Transport{}, Timeout: patience}}
	w.Must(server.WaitHTTP(t.Context(), p.client, p.url+"/-/ready"))
	return p
}

// wait waits until a query returns a number. A quantile or a ratio of nothing is NaN, which a panel would not draw.
func (p prometheus) wait(query string) {
	p.t.Helper()
	p.world.Eventually(query, func() error {
		body, err := process.Get(p.t.Context(), p.client, p.url+"/api/v1/query?query="+url.QueryEscape(query))
		if err != nil {
			return err
		}
		var reply struct{ Data struct{ Result model.Vector } }
		if err := json.Unmarshal([]byte(body), &reply); err != nil {
			return err
		}
		if !slices.ContainsFunc(reply.Data.Result, func(s *model.Sample) bool { return !math.IsNaN(float64(s.Value)) }) {
			return errors.New("no data")
		}
		return nil
	})
}
