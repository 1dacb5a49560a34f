package privatezone

import (
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func nodePort(s *v1.Service) { s.Spec.Type = v1.ServiceTypeNodePort }

func loadBalancer(s *v1.Service) { s.Spec.Type, s.Spec.ExternalName = v1.ServiceTypeLoadBalancer, "" }

// The zones are exact, so they also show that there is no PTR record, and that SRV has the Service's port and a full name.
func TestEachTypeOfServiceHasItsRecords(t *testing.T) {
	type row struct {
		edits []rig.Edit
		want  []string
	}
	unnamed := rig.Ports(v1.ServicePort{Port: 53, Protocol: v1.ProtocolUDP})
	rig.Each(t, map[string]row{
		"ClusterIP": {[]rig.Edit{rig.ClusterIP("172.16.0.1")}, []string{web + " A 172.16.0.1", webSRV}},
		"NodePort":  {[]rig.Edit{rig.ClusterIP("172.16.0.1"), nodePort}, []string{web + " A 172.16.0.1", webSRV}},
		"IPv6":      {[]rig.Edit{rig.ClusterIP("fd00::1")}, []string{web + " AAAA fd00::1", webSRV}},
		"dual stack": {[]rig.Edit{rig.ClusterIP("172.16.0.1", "fd00::1")},
			[]string{web + " A 172.16.0.1", web + " AAAA fd00::1", webSRV}},
		"two ports": {[]rig.Edit{rig.ClusterIP("172.16.0.1"), rig.Ports(rig.TCP(80), rig.UDP(53))},
			[]string{web + " A 172.16.0.1", webSRV, "_udp-53._udp." + web + " SRV 0 100 53 web.default.svc.corp.example"}},
		"a port without a name":      {[]rig.Edit{rig.ClusterIP("172.16.0.1"), unnamed}, []string{web + " A 172.16.0.1"}},
		"an external name":           {[]rig.Edit{rig.ExternalName("db.example.com")}, []string{web + " CNAME db.example.com"}},
		"an external name and a dot": {[]rig.Edit{rig.ExternalName("db.example.com.")}, []string{web + " CNAME db.example.com"}},
		"an external address":        {[]rig.Edit{rig.ExternalName("192.0.2.7")}, []string{web + " A 192.0.2.7"}},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			var service *v1.Service
			// None has endpoints, which is no failure: nothing is tried again.
			s.expectCost(calls{listRecords: 1, addRecord: len(row.want)}, func() {
				service = s.create("web", row.edits...)
				s.Wait(pastRetries)
			})
			s.ExpectZone(row.want...)
			s.Equal("the records in the metric", s.Metric("ccm_private_zone_records"), float64(len(row.want)))
			s.Equal("the finalizers", s.Get(service).Finalizers, []string{})
			s.expectAtRest()
			s.expectCost(calls{deleteRecord: len(row.want)}, func() { s.Remove(service) })
			s.ExpectZone()
			s.Equal("the records in the metric", s.Metric("ccm_private_zone_records"), 0.0)
			s.expectNoComplaint(service)
		})
	})
}

func TestRecordsHaveTheRemarkAndTheTTL(t *testing.T) {
	prepare(t, func(s site) {
		s.Start()
		s.create("web", rig.ClusterIP("172.16.0.1"))
		s.Equal("the default TTL", s.record(web).TTL, 60)
		s.Equal("the remark", s.record(web).Remark, rig.Remark)
		// The official controller takes such records for its own after a rollback.
		s.Equal("the remark has the official one", strings.Contains(s.record(web).Remark, rig.OfficialRemark), true)

		s.expectWrites(calls{updateRecord: 2}, func() { s.StartWith(func(c *rig.Settings) { c.PrivateZone.TTL = 5 }) })
		s.create("db", rig.ExternalName("db.example.com"))
		s.Equal("the TTLs", []int{s.record(web).TTL, s.record(webPort).TTL, s.record(db).TTL}, []int{5, 5, 5})
	})
}

func TestLoadBalancerIsPublishedByItsStatus(t *testing.T) {
	rig.Each(t, map[string]rig.Kind{"CLB": rig.CLB, "NLB": rig.NLB}, func(t *testing.T, kind rig.Kind) {
		runWith(t, rig.Options{Nodes: 1}, func(s site) {
			s.Kind = kind
			s.Never("a record had no value, or the cluster IP", func(now sim.Snapshot) bool {
				return rig.Find(now.ZoneRecords, func(r sim.ZoneRecord) bool { return r.Value == "" || r.Value == "172.16.0.1" }).ID != 0
			})
			var service *v1.Service
			s.expectCost(calls{listRecords: 1, addRecord: 2}, func() {
				service = s.Serve("web", func(s *v1.Service) { s.Spec.ClusterIP = "172.16.0.1" })
			})
			s.ExpectZone(web+rig.Pick(kind, " A ", " CNAME ")+s.Published(service), webSRV)
			s.ExpectAnswer(web, "A", rig.Pick(kind, []string{s.Published(service)}, s.Cloud.Resolve(s.Published(service)))...)
			s.expectAtRest()
			s.RemoveAll(service)
			s.expectNoComplaint(service)
		})
	})
}

func TestHeadlessServiceHasItsReadyEndpoints(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", rig.Host("db-0", "10.1.0.1"), rig.Host("", "10.1.0.2"),
			rig.Unready(rig.Host("db-2", "10.1.0.3")), rig.Terminating(rig.Host("db-3", "10.1.0.4")))
		second := rig.Slice(service, "v6", rig.Host("db-0", "fd00::1"))
		second.AddressType = discoveryv1.AddressTypeIPv6
		s.SetSlice(second)
		s.ExpectAnswer(db, "A", "10.1.0.1", "10.1.0.2")
		s.ExpectAnswer(db, "AAAA", "fd00::1")
		s.ExpectAnswer("db-0."+db, "A", "10.1.0.1")
		s.ExpectAnswer("db-0."+db, "AAAA", "fd00::1")
		s.ExpectAnswer(dbPort, "SRV", "0 100 8080 "+rig.FullName(db), "0 100 8080 "+rig.FullName("db-0."+db))
		s.Equal("the number of records", len(s.Zone()), 7)
		s.expectAtRest()

		s.Must(s.Client.DiscoveryV1().EndpointSlices("default").Delete(s.T.Context(), second.Name, metav1.DeleteOptions{}))
		s.Settle()
		s.ExpectAnswer(db, "AAAA")
		s.ExpectAnswer("db-0."+db, "AAAA")
		s.SetEndpoints(service)
		s.ExpectZone()
		s.Equal("the events", s.Events(service, ""), []rig.Event{})
	})
}

func TestPortsComeAndGo(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.TCPPorts(80, 443))
		s.expectCost(calls{deleteRecord: 1}, func() { s.Apply(service, rig.TCPPorts(80)) })
		s.ExpectZone(web+" A 172.16.0.1", webSRV)
		port := s.Cloud.WatchName(rig.FullName(webPort), "SRV")
		s.expectCost(calls{addRecord: 1, deleteRecord: 1}, func() { s.Apply(service, func(s *v1.Service) { s.Spec.Ports[0].Port = 81 }) })
		s.ExpectAnswer(webPort, "SRV", "0 100 81 "+rig.FullName(web))
		s.Equal("the gaps", port.Gaps(), 0)
	})
}

func TestNameFollowsEachChangeOfType(t *testing.T) {
	runWith(t, rig.Options{Nodes: 1}, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"))
		name := s.watch(web)
		s.Apply(service, loadBalancer)
		address := s.Published(service)
		s.ExpectZone(web+" A "+address, webSRV)
		s.Apply(service, nodePort)
		s.ExpectZone(web+" A 172.16.0.1", webSRV)
		s.Equal("the gaps", name.Gaps(), 0)

		s.Apply(service, rig.ExternalName("db.example.com"))
		s.ExpectZone(web + " CNAME db.example.com")
		s.SetEndpoints(service, hosts("10.1.0.1", "10.1.0.2")...)
		s.Apply(service, rig.Headless)
		s.ExpectZone(web+" A 10.1.0.1", web+" A 10.1.0.2", webPort+" SRV 0 100 8080 "+rig.FullName(web))
		s.Apply(service, rig.ExternalName("db.example.com"))
		s.ExpectZone(web + " CNAME db.example.com")
		s.Apply(service, rig.ClusterIP("172.16.0.2", "fd00::2"))
		s.ExpectZone(web+" A 172.16.0.2", web+" AAAA fd00::2", webSRV)
		s.Apply(service, rig.ClusterIP("172.16.0.2"))
		s.ExpectZone(web+" A 172.16.0.2", webSRV)
		s.expectAtRest()
		s.expectNoComplaint(service)
	})
}

func TestExternalNameThatIsItsOwnIsRefused(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ExternalName(rig.FullName(web)))
		s.ExpectZone()
		s.expectWarning(service, "InvalidPrivateName", "alias of itself")
	})
}

func TestServiceThatIsMadeAgainHasOnlyItsNewAddress(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("api"))
		s.Hurry(func() {
			s.Delete(service)
			s.CreateWeb(rig.ClusterIP("172.16.0.2"))
		})
		s.Rest()
		s.ExpectZone(web+" A 172.16.0.2", webSRV)
	})
}

func TestPauseStopsTheWritesOfOneService(t *testing.T) {
	run(t, func(s site) {
		service, other := s.createHeadless("db", hosts("10.1.0.1")...), s.create("web", rig.ExternalName("192.0.2.1"))
		s.Apply(service, rig.Claim("data"))
		s.Apply(service, rig.Annotate(paused, "true"))
		s.expectWrites(nil, func() {
			s.SetEndpoints(service, hosts("10.1.0.2")...)
			s.Cloud.RemoveZoneRecord(s.record(dbPort).ID)
			s.AuditAndRest()
			s.Restart()
		})
		s.Apply(other, rig.ExternalName("192.0.2.2"))
		s.ExpectZone(db+" A 10.1.0.1", "data A 10.1.0.1", web+" A 192.0.2.2")
		s.Apply(service, rig.Unannotate(paused))
		s.ExpectZone(db+" A 10.1.0.2", "data A 10.1.0.2", dbPort+" SRV 0 100 8080 "+rig.FullName(db), web+" A 192.0.2.2")
	})
}

func TestPauseKeepsANameWhoseClaimEndsMeanwhile(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
		s.expectWrites(nil, func() {
			s.Apply(service, rig.Annotate(paused, "true"))
			s.Apply(service, rig.Claim("shop"))
			s.AuditAndRest()
			s.Restart()
		})
		s.Apply(service, rig.Unannotate(paused))
		s.ExpectZone(web+" A 192.0.2.1", "shop A 192.0.2.1")
	})
}
