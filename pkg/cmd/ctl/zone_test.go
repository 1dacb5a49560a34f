package ctl

import (
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const (
	withZone     = "--controllers=*,pvtz"
	privateNames = string(annotation.PrivateDNSNames)
)

// inZone runs a test in which the cloud config names the simulator's zone. No controller writes records.
func inZone(t *testing.T, test func(*session)) {
	t.Helper()
	withGateways(t, func(s *session) {
		s.configureZone(rig.ClusterID, sim.PrivateZoneID)
		test(s)
	})
}

func (s *session) configureZone(clusterID, zoneID string) {
	s.configure(`Global: {clusterID: ` + clusterID + `, privateZoneId: "` + zoneID + `"}`)
}

func (s *session) record(name, recordType, value, remark string) sim.ZoneRecord {
	return s.Cloud.AddZoneRecord(sim.ZoneRecord{Name: name, Type: recordType, Value: value, Remark: remark})
}

func (s *session) ownRecord(name, address string) {
	s.record(name, "A", address, dnsnames.Remark(rig.ClusterID))
}

// inner creates a Service with a cluster IP and no ports, so that it has one record.
func (s *session) inner(namespace, name, address, names string) {
	s.Create(&v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{privateNames: names}},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeClusterIP, ClusterIP: address}})
}

func (s *session) recordNames() (names []string) {
	for _, record := range s.Cloud.ZoneRecords(sim.PrivateZoneID) {
		names = append(names, record.Name)
	}
	return names
}

func (s *session) allowAllReviews() {
	s.Client.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
		review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
		review.Status.Allowed = true
		return true, review, nil
	})
}

func TestNoCommandCallsPrivateZoneWithoutItsController(t *testing.T) {
	inZone(t, func(s *session) {
		s.allowAllReviews()
		s.ownRecord("gone.default.svc", "10.96.0.9")
		for _, command := range []string{"plan", "orphans", "doctor"} {
			s.run(exitClean, command).lacks("private zone", "Private zone", "pvtz:")
			s.run(exitClean, command, "--controllers=*,pvtz,-pvtz", "-o", "json").lacks("privateZone")
		}
		s.run(exitClean, "status")
		s.Equal("reads", s.Calls("DescribeZoneInfo")+s.Calls("DescribeZoneRecords"), 0)

		set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: workloadName}}
		set.Spec.Template.Spec.Containers = []v1.Container{{Args: []string{"--cloud-config=/cloud-config.conf", "--controllers=service,pvtz"}}}
		s.Must(s.Client.Tracker().Add(set))
		s.run(exitFindings, "plan").says("- gone.default.svc A 10.96.0.9")
		s.Equal("reads", s.Calls("DescribeZoneInfo")+s.Calls("DescribeZoneRecords"), 2)
	})
}

func TestPlanShowsRecords(t *testing.T) {
	inZone(t, func(s *session) {
		s.inner("default", "db", "10.96.0.1", "")
		s.inner("shop", "cart", "10.96.0.2", "cart")
		s.inner("shop", "till", "10.96.0.3", "cart, *")
		s.ownRecord("cart.shop.svc", "10.96.0.2")
		s.ownRecord("cart", "10.96.0.2")
		s.ownRecord("gone.shop.svc", "10.96.0.9")
		s.ownRecord("unclaimed", "10.96.0.9")
		s.record("till.shop.svc", "CNAME", "old.example", dnsnames.OfficialRemark)

		s.run(exitFindings, "plan", withZone, "-A").says("Private zone corp.example: 4 records to change", "+ db.default.svc A 10.96.0.1",
			"- gone.shop.svc A 10.96.0.9", "~ till.shop.svc CNAME old.example -> A 10.96.0.3", "- unclaimed A",
			"shop/till: error:", "the Service shop/cart has an older claim to cart.corp.example", "is a wildcard")
		s.run(exitFindings, "plan", withZone).says("1 record to change", "+ db.default.svc").lacks("shop", "unclaimed")
		s.run(exitFindings, "plan", withZone, "-n", "shop").says("2 records to change").lacks("db.default")
		s.run(exitClean, "plan", withZone, "-n", "shop", "cart").says("no record to change").lacks("till")
		s.run(exitFailure, "plan", "-n", "shop", "cart").says("neither has nor asks for a CLB or NLB")
		s.run(exitFindings, "plan", withZone, "-n", "shop", "--delete", "cart").
			says("+ cart A 10.96.0.3 - cart A 10.96.0.2 - cart.shop.svc A 10.96.0.2", "3 records")

		zone := decode[preview.Plan](s.run(exitFindings, "plan", withZone, "db", "-o", "json")).PrivateZone
		s.Equal("the JSON form", zone, &preview.Zone{ID: sim.PrivateZoneID, Name: sim.PrivateZoneName, Problems: []preview.ZoneProblem{},
			Changes: []preview.RecordChange{{Operation: "add", Name: "db.default.svc", Owner: "default/db",
				Wanted: &preview.Record{Type: "A", Value: "10.96.0.1", TTL: 60}}}})
		s.expectNoWrites()

		s.Client.PrependReactor("list", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return action.GetNamespace() == "", nil, forbidden
		})
		s.run(exitClean, "plan", withZone).says("the private zone is left out").lacks("to change")
	})
}

func TestPlanShowsTheRecordsOfManifests(t *testing.T) {
	inZone(t, func(s *session) {
		s.Stop()
		// The fake client would store what a dry run sends.
		s.Client.PrependReactor("create", "services", func(action clienttesting.Action) (bool, runtime.Object, error) {
			create := action.(clienttesting.CreateActionImpl)
			return len(create.CreateOptions.DryRun) > 0, create.Object, nil
		})
		s.inner("shop", "cart", "10.96.0.2", "cart")
		s.CreatePod("db-0", "node-1", "10.1.0.7", func(pod *v1.Pod) {
			pod.Labels, pod.Spec.Hostname, pod.Spec.Subdomain = map[string]string{"app": "db"}, "db-0", "db"
		})
		s.plan(exitFindings, namedService("api", "type: ClusterIP", "api, cart"), withZone).says("+ api A <cluster-ip>",
			"+ api.default.svc A <cluster-ip>", "SRV 0 100 80 api.default.svc.corp.example", "shop/cart has an older claim").lacks("cart.shop.svc")
		s.plan(exitFindings, namedService("db", "clusterIP: None, publishNotReadyAddresses: true, selector: {app: db}", ""), withZone).
			says("+ db-0.db.default.svc A 10.1.0.7")
		s.plan(exitFindings, namedService("web", "type: LoadBalancer", ""), withZone).
			says("web.default.svc.corp.example follows once the balancer has an address")
		s.expectNoWrites()
	})
}

func TestPlanShowsTheRecordsOfGateways(t *testing.T) {
	inZone(t, func(s *session) {
		g := s.openShared()
		host := g.Status.Addresses[0].Value
		s.record("edge", "CNAME", host, dnsnames.Remark(rig.ClusterID))
		s.plan(exitFindings, namedGateway("front"), withZone).says("+ front CNAME " + host)
		listings := s.Calls("ListListeners")
		rig.ChangeMetadata(s.Rig, g, func(g *gatewayv1.Gateway) { metav1.SetMetaDataAnnotation(&g.ObjectMeta, privateNames, "edge") })
		s.Rest()
		s.Equal("calls for the NLB", s.Calls("ListListeners"), listings)
		s.run(exitClean, "plan", withZone, "gateway/edge").says("no record to change")
		s.run(exitFindings, "plan", withZone, "--delete", "gateway/edge").says("- edge CNAME " + host)
		s.run(exitClean, "orphans", withZone)
		s.gatewayError = forbidden
		s.run(exitFindings, "orphans", withZone).says("edge kept: it may be a Gateway's")
	})
}

func TestAZoneThatCannotBeUsed(t *testing.T) {
	inZone(t, func(s *session) {
		s.allowAllReviews()
		reserved := s.Cloud.AddPrivateZone(sim.PrivateZone{Name: "svc.cluster.local.c123", VPCIDs: []string{sim.VPCID}})
		for id, text := range map[string]string{"": "is not set", "wrong": `no private zone with the id "wrong"`, reserved.ID: "virtual node add-on"} {
			s.configureZone(rig.ClusterID, id)
			s.run(exitFindings, "doctor", withZone).says("failed private zone privateZoneId:", text)
			s.run(exitFindings, "plan", withZone).says("error: privateZoneId:", text)
			s.run(exitClean, "orphans", withZone).says("left out the private zone", text)
		}
		s.configureZone(rig.ClusterID, sim.PrivateZoneID)
		s.Cloud.BindPrivateZone(sim.PrivateZoneID)
		s.run(exitFindings, "doctor", withZone).says("failed private zone", "is not bound to the cluster's VPC "+sim.VPCID)
		s.run(exitClean, "plan", withZone).says("[PrivateZoneNotBound]")

		s.Cloud.Deny("pvtz:DescribeZoneInfo")
		s.run(exitClean, "doctor", withZone).says("warning private zone pvtz:DescribeZoneInfo is denied, so new SRV targets").lacks("is bound")
		s.Cloud.Deny("pvtz:DescribeZoneInfo", "pvtz:DescribeZoneRecords")
		s.run(exitFindings, "doctor", withZone).says("failed private zone pvtz:DescribeZoneRecords is denied", "pvtz:DescribeZoneInfo is denied")
		s.run(exitFailure, "plan", withZone).says("DescribeZoneRecords", "the private zone could not be planned").lacks("no record to change")
		s.run(exitFailure, "orphans", withZone).says("DescribeZoneRecords", "No orphans.", "read the private zone")
		s.expectNoWrites()
	})
}

func TestDoctorPassesOnRefusedRecords(t *testing.T) {
	inZone(t, func(s *session) {
		s.allowAllReviews()
		s.run(exitClean, "doctor", withZone).says("ok private zone corp.example is bound to", "writes were not tried")
		for _, action := range []string{"AddZoneRecord", "UpdateZoneRecord"} {
			s.Must(s.Client.Tracker().Add(&v1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: action},
				Reason: "PrivateZoneForbidden", Message: "pvtz:" + action + " is denied"}))
		}
		s.run(exitClean, "doctor", withZone).says("warning private zone the controller was refused pvtz:AddZoneRecord", "no record waits now")
		s.inner("default", "db", "10.96.0.1", "")
		s.run(exitFindings, "doctor", withZone).says("failed private zone the controller was refused pvtz:AddZoneRecord",
			"warning private zone the controller was refused pvtz:UpdateZoneRecord", "CNAME has a gap").lacks("refused pvtz:Delete")
		s.configureZone(config.DefaultClusterID, sim.PrivateZoneID)
		s.run(exitFindings, "doctor", withZone).says("warning private zone the cluster id is the default")
		s.expectNoWrites()
	})
}

func TestOrphanedRecords(t *testing.T) {
	inZone(t, func(s *session) {
		s.inner("shop", "cart", "10.96.0.2", "cart")
		s.ownRecord("cart.shop.svc", "10.96.0.8")
		s.ownRecord("cart", "10.96.0.2")
		s.record("theirs.shop.svc", "A", "10.97.0.1", dnsnames.Remark("other"))
		s.record("by-hand", "A", "10.97.0.2", "")
		s.run(exitClean, "orphans", withZone).says("No orphans.")
		s.record("bare.shop.svc", "A", "10.96.0.7", dnsnames.OfficialRemark)
		staying := s.recordNames()
		s.ownRecord("gone.shop.svc", "10.96.0.9")
		s.ownRecord("unclaimed", "10.96.0.6")

		s.run(exitFindings, "orphans", withZone).says("DNS A record", "10.96.0.9 gone.shop.svc orphaned", "10.96.0.6 unclaimed orphaned",
			"bare.shop.svc kept: it has the official controller's remark", "--delete would delete 2 resources").lacks("cart", "theirs", "by-hand")
		s.run(exitFailure, "orphans", withZone, "--delete", "--confirm", "other")
		s.expectNoWrites()
		s.run(exitFindings, "orphans", withZone, "--delete", "--confirm", rig.ClusterID).says("gone.shop.svc deleted")
		s.Equal("the records", s.recordNames(), staying)

		s.configureZone(config.DefaultClusterID, sim.PrivateZoneID)
		s.record("shared.shop.svc", "A", "10.96.0.5", dnsnames.Remark(config.DefaultClusterID))
		s.run(exitFindings, "orphans", withZone).says("shared.shop.svc kept: its remark has the default cluster id")
		s.run(exitFailure, "orphans", withZone, "--delete", "--confirm", config.DefaultClusterID)
		s.Equal("it stays", slices.Contains(s.recordNames(), "shared.shop.svc"), true)
	})
}
