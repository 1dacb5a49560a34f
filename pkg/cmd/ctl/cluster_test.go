package ctl

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestPlanExplainsItself(t *testing.T) {
	t.Parallel()
	// Instance metadata is asked over a socket, which the rig's cloud lacks.
	instance := sim.Start(t, sim.Options{})
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.env["METADATA_ENDPOINT"] = instance.URL()
		s.run(exitClean, "plan").says("no Service has or asks", "-A reads all")
		s.stdin = service("")
		s.run(exitFindings, "plan", "-f", "-").says("default/web (CLB): create", "+ create instance <name-from-uid>", "+ create server group k8s/<node-port>/web/default/", "Plan: 1 to create.")

		web := s.Create(rig.Service(alibaba.CLB, "web", rig.Annotate("scheduler", "wrr")))
		id := s.CLB(web).ID
		s.run(exitClean, "plan", "svc/web").says("Plan: 1 unchanged.")
		s.run(exitFindings, "plan", "--delete", "web").says("- delete instance " + id + " [disruptive]")
		s.stdin = service("  loadBalancerClass: alibabacloud.com/nlb\n")
		s.run(exitFailure, "plan", "-f", "-").says("<stdin>:1: spec.loadBalancerClass: the API server will refuse")
		s.stdin = service("", "persistence-timeout: 30")
		s.run(exitFailure, "plan", "-f", "-").says("<stdin>:6:", `write "30"`)
		s.stdin = service("", "persistence-timeout: soon")
		s.run(exitFindings, "plan", "-f", "-").says("no change", "InvalidAnnotation", "keeps "+annotation.Prefix+"scheduler")
		s.run(exitFailure, "plan", "nothing").says(`has no Service "nothing"`)
		s.run(exitFailure, "plan", "deploy/web.yaml").says("use plan -f")
		s.run(exitFailure, "status", "shop/web").says("write -n shop web")

		// The installed controller's flags count, unless they are given.
		s.Console(sim.ProductSLB, "SetLoadBalancerTCPListenerAttribute", "LoadBalancerId", id, "ListenerPort", "80", "Scheduler", "rr")
		s.run(exitFindings, "plan").says("~ update listener 80/TCP scheduler: rr -> wrr")
		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "cloud-controller-manager"}}
		set.Spec.Template.Spec.Containers = []v1.Container{{Command: []string{"sh", "-c", "/ccm --cloud-config=/etc/cloud-config.conf --drift-policy report"}}}
		_, err := s.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Create(t.Context(), set, metav1.CreateOptions{})
		s.Must(err)
		s.run(exitClean, "plan").says("no change", "drift: 80/TCP scheduler: wanted wrr, found rr")
		s.run(exitFindings, "plan", "--drift-policy=repair", "-o", "json").says(`"loadBalancerID": "`+id+`", "action": "update"`,
			`"operation": "update listener", "resource": "80/TCP", "disruptive": false, "changes": [ { "field": "scheduler", "found": "rr", "wanted": "wrr" } ]`)

		s.Create(rig.Service(alibaba.NLB, "other"))
		s.Cloud.Deny("nlb:List*")
		s.run(exitFailure, "plan", "-A").says("default/other (NLB): unknown", "1 unchanged, 1 unknown", "1 Service could not be planned")
		if requests := instance.MetadataRequests(); requests > 0 {
			t.Errorf("instance metadata was asked %d times", requests)
		}
	})
}

func TestPlanShowsTheDeletionOfAnInstanceBehindAnID(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		web := s.Create(rig.Service(alibaba.CLB, "web"))
		own := s.CLB(web).ID
		other := s.Console(sim.ProductSLB, "CreateLoadBalancer", "InstanceChargeType", "PayByCLCU").Text("LoadBalancerId")
		s.Stop()
		s.Update(web, rig.Annotate("id", other), rig.Unannotate(annotation.Record), func(web *v1.Service) { web.Labels = nil })
		s.run(exitFindings, "plan", "--delete", "web").says("delete instance " + own)
		s.Delete(web)
		s.Start()
		s.Converge()
		if left := s.Cloud.CLBs(); len(left) != 1 || left[0].ID != other {
			t.Errorf("want only %s left, got %+v", other, left)
		}
	})
}

func TestWithoutAccess(t *testing.T) {
	t.Parallel()
	offline(t).run(exitFailure, "status").says("no way to reach Kubernetes")
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.env["ALIBABA_CLOUD_ACCESS_KEY_SECRET"] = "wrong"
		s.run(exitFailure, "plan").says("SignatureDoesNotMatch")
		s.Must(s.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Delete(t.Context(), "cloud-config", metav1.DeleteOptions{}))
		s.run(exitFailure, "plan").says("give --cloud-config")
	})
}

func TestStatus(t *testing.T) {
	t.Parallel()
	withNodes(t, 2, func(t *testing.T, s *session) {
		web, api := s.Create(rig.Service(alibaba.CLB, "web")), s.Create(rig.Service(alibaba.NLB, "api"))
		s.SetEndpoints(web, s.PodsOn("node-1")...)
		s.SetEndpoints(api, s.PodsOn("node-1")...)
		classic, network := s.CLB(web), s.NLB(api)
		s.run(exitClean, "status").says("default/web CLB "+classic.ID+" "+classic.Address+" 80/TCP running 2 healthy",
			"default/api NLB "+network.ID+" "+network.DNSName+" 80/TCP running 2 healthy")

		s.Cloud.SetHealth(s.InstanceID("node-2"), false)
		out := s.run(exitFindings, "status").says("default/web 80/TCP node-2", "default/api 80/TCP node-2")
		if strings.Count(out.stdout, "1 healthy, 1 unhealthy") != 2 || strings.Contains(out.stdout, "node-1") {
			t.Errorf("want one unhealthy backend in each, and only that listed:\n%s", out.stdout)
		}
		s.run(exitFindings, "status", "web", "-o", "json").says(`"healthy": false`, `"name": "node-1"`, `"health": "unhealthy"`)

		s.Cloud.SetHealth(s.InstanceID("node-2"), true)
		s.Console(sim.ProductSLB, "DeleteLoadBalancerListener", "LoadBalancerId", classic.ID, "ListenerPort", "80")
		s.run(exitFindings, "status", "web").says("80/TCP missing")
		s.Update(api, rig.Annotate("scheduler", "fastest"))
		s.run(exitFindings, "status", "api").says("default/api: error: ", "fastest")
	})
}

func TestStatusWithoutAController(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		old := s.Create(rig.Service(alibaba.CLB, "old"))
		s.Stop()
		s.Delete(old)
		s.Create(rig.Service(alibaba.NLB, "new"))
		s.run(exitFindings, "status").says(
			"default/new: warning: the Service waits for the controller to give it a balancer; if that lasts, check that the controller runs [Pending]",
			"default/old: warning: the Service waits for the controller to delete or release its balancer")
	})
}

func TestDoctorNamesEachRemedy(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.AddNode("outside", func(n *v1.Node) { n.Spec.PodCIDR = "172.17.0.0/24" })
		s.configure("Global: {clusterID: " + rig.ClusterID + ", vswitchid: vsw-gone, routeTableIDs: 'vtb-gone," + sim.RouteTableID + "'}")
		s.Cloud.Deny("nlb:ListListeners", "slb:CreateLoadBalancer")
		s.Create(rig.Service(alibaba.CLB, "web"))
		s.Stop()
		s.run(exitFindings, "doctor").says("warning RAM permissions nlb:ListListeners is denied, so no NLB is synced; no Service asks for one yet")

		_, err := s.Client.CoreV1().Services("default").Create(t.Context(), rig.Service(alibaba.NLB, "network"), metav1.CreateOptions{})
		s.Must(err)
		s.Cloud.ResetCalls()
		s.run(exitFindings, "doctor", "--cluster-cidr=172.16.0.0/16").says(
			"ok credentials", "ok VPC "+sim.VPCID,
			"failed RAM permissions nlb:ListListeners is denied, so no NLB is synced remedy: add it to the RAM policy",
			"failed RAM permissions the controller was refused a call for default/web",
			"failed vSwitches vsw-gone is not a vSwitch", "failed route tables vtb-gone is not a route table", "has no route to the pods of outside",
			"these Nodes have no pod range: node-1 remedy:", "does not cover the pod range of outside remedy:")
		s.expectNoWrites()

		s.configure("Global: {vpcid: vpc-gone}")
		s.run(exitFindings, "doctor").says("warning cloud config", "failed VPC", "skipped vSwitches")
		s.env["ALIBABA_CLOUD_ACCESS_KEY_SECRET"] = "wrong"
		s.run(exitFindings, "doctor", "-o", "json").says(`"name": "credentials", "status": "failed"`, "check that the AccessKey exists")
	})
}

func TestDoctorNamesAControllerThatWouldStopTheStart(t *testing.T) {
	t.Parallel()
	withNodes(t, 0, func(t *testing.T, s *session) {
		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "cloud-controller-manager"}}
		set.Spec.Template.Spec.Containers = []v1.Container{{Command: []string{"/ccm", "--cloud-config=/etc/cloud-config.conf", "--controllers=node,ingress,-pvtz"}}}
		_, err := s.Client.AppsV1().DaemonSets(metav1.NamespaceSystem).Create(t.Context(), set, metav1.CreateOptions{})
		s.Must(err)
		s.run(exitFindings, "doctor").says("failed controllers --controllers names ingress (ALB Ingress), so the controller does not start")
	})
}
