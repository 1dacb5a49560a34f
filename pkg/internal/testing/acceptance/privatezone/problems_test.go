package privatezone

import (
	"fmt"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// startOn starts a controller for a zone, and returns its cloud client.
func (s site) startOn(zoneID string) (api *openapi.Client) {
	s.Options.Configure = func(o *rig.ProviderOptions) { o.Settings.PrivateZone.ID, api = zoneID, o.API }
	s.Start()
	return api
}

// serveBeside makes a balancer, which must not notice what is wrong with the zone. Neither may the replica's health.
func (s site) serveBeside(api *openapi.Client) *v1.Service {
	s.T.Helper()
	service := s.Serve("web")
	s.ExpectAllTrue(service)
	s.Wait(pastRetries)
	s.Must(api.Health())
	return service
}

func withANode(t *testing.T, test func(site)) {
	runWith(t, rig.Options{Nodes: 1, NoController: true}, test)
}

func tenMinutes(s site) func() { return func() { s.Wait(10 * time.Minute) } }

func TestWrongZoneStopsNothingElse(t *testing.T) {
	type row struct {
		id, text string
		idle     calls
	}
	rig.Each(t, map[string]row{
		"unset":   {"", "privateZoneId", nil},
		"unknown": {"00000000000000000000000000000000", "00000000000000000000000000000000", calls{describeZone: 10}},
		"a name":  {"corp.example", `"corp.example"`, calls{describeZone: 10}},
	}, func(t *testing.T, row row) {
		withANode(t, func(s site) {
			service := s.serveBeside(s.startOn(row.id))
			s.expectWarning(service, "PrivateZoneNotFound", row.text)
			s.expectProblem("PrivateZoneNotFound")
			s.expectCost(row.idle, tenMinutes(s))
			s.RemoveAll(service)
		})
	})
}

func TestZoneThatIsDeletedAndMadeAgainIsFilled(t *testing.T) {
	rig.Each(t, roles(), func(t *testing.T, full bool) {
		withANode(t, func(s site) {
			idle := calls{describeZone: 10}
			if !full {
				s.useOldRole()
				idle[listRecords] = 10
			}
			api := s.startOn(sim.PrivateZoneID)
			external := s.create("db", rig.ExternalName("192.0.2.1"))
			s.Cloud.RemovePrivateZone(sim.PrivateZoneID)
			service := s.serveBeside(api)
			s.expectWarning(service, "PrivateZoneNotFound", sim.PrivateZoneID)
			s.expectWarning(external, "PrivateZoneNotFound", sim.PrivateZoneID)
			s.expectProblem("PrivateZoneNotFound")
			s.expectCost(idle, tenMinutes(s))

			s.Cloud.AddPrivateZone(sim.PrivateZone{ID: sim.PrivateZoneID, Name: sim.PrivateZoneName, VPCIDs: []string{sim.VPCID}})
			s.Rest()
			s.ExpectAnswer(db, "A", "192.0.2.1")
			s.ExpectAnswer(web, "A", s.Published(service))
			s.expectProblems(nil)
		})
	})
}

func TestUnboundZoneIsReportedAndStillWritten(t *testing.T) {
	withANode(t, func(s site) {
		s.Cloud.BindPrivateZone(sim.PrivateZoneID, "vpc-other")
		service := s.serveBeside(s.startOn(sim.PrivateZoneID))
		s.expectWarning(service, "PrivateZoneNotBound", sim.VPCID, sim.PrivateZoneName)
		s.expectProblem("PrivateZoneNotBound")
		s.ExpectAnswer(web, "A")
		s.Cloud.BindPrivateZone(sim.PrivateZoneID, "vpc-other", sim.VPCID)
		s.ExpectAnswer(web, "A", s.Published(service))
		s.expectCost(calls{describeZone: 1, listRecords: 1}, tenMinutes(s))
		s.expectProblems(nil)
		s.expectCost(nil, tenMinutes(s))
	})
}

func TestZoneOfTheVirtualNodesIsNeverTouched(t *testing.T) {
	withANode(t, func(s site) {
		zone := s.Cloud.AddPrivateZone(sim.PrivateZone{Name: "svc.cluster.local." + rig.ClusterID, VPCIDs: []string{sim.VPCID}})
		s.Cloud.AddZoneRecord(sim.ZoneRecord{ZoneID: zone.ID, Name: "web.default", Type: "A", Value: "172.16.0.1", Remark: rig.Remark})
		before := s.Cloud.ZoneRecords(zone.ID)
		service := s.serveBeside(s.startOn(zone.ID))
		s.expectWarning(service, "PrivateZoneReserved", zone.Name)
		s.expectProblem("PrivateZoneReserved")
		s.expectCost(calls{describeZone: 10}, tenMinutes(s))
		// A call that fails, or a permission that goes, does not make it another zone.
		s.deny(describeZone)
		s.Wait(pastRetries)
		s.expectProblem("PrivateZoneReserved")
		s.Equal("its records", s.Cloud.ZoneRecords(zone.ID), before)

		s.startOn(sim.PrivateZoneID)
		s.ExpectAnswer(web, "A", s.Published(service))
		s.Equal("its records, beside a zone of our own", s.Cloud.ZoneRecords(zone.ID), before)
	})
}

func TestMissingPermissionIsNamedAndStopsNothingElse(t *testing.T) {
	rig.Each(t, map[string]string{"to read": listRecords, "to add": addRecord, "to delete": deleteRecord}, func(t *testing.T, action string) {
		withANode(t, func(s site) {
			for i := range 30 {
				s.seed(rig.Remark, fmt.Sprintf("app-%d.default.svc A 192.0.2.9", i))
				s.Create(rig.Service(rig.CLB, fmt.Sprint("app-", i), rig.ExternalName("192.0.2.1")))
			}
			s.deny(action)
			api := s.startOn(sim.PrivateZoneID)
			told := 0
			for i := range 30 {
				told += len(s.EventsOf(fmt.Sprint("default/app-", i), "PrivateZoneForbidden"))
			}
			s.Equal("the Services that are told at once", told, 25)
			service := s.serveBeside(api)
			s.Wait(2 * pastRetries)
			for i := range 30 {
				s.expectWarning(rig.Service(rig.CLB, fmt.Sprint("app-", i)), "PrivateZoneForbidden", "pvtz:"+action)
			}
			s.expectProblems(map[string]int{"PrivateZoneForbidden": map[string]int{listRecords: 1, addRecord: 31, deleteRecord: 30}[action]})
			// Workers that ask at the same moment each get their own refusal.
			if count := s.cost(tenMinutes(s))[action]; count == 0 || count > 30 {
				s.T.Errorf("%d calls in ten minutes", count)
			}

			s.deny()
			s.Wait(pastRetries)
			s.ExpectAnswer(web, "A", s.Published(service))
			s.Equal("the number of records", len(s.Zone()), 32)
			s.expectProblems(nil)
		})
	})
}

func TestOutageOfPrivateZoneStopsNothingElse(t *testing.T) {
	withANode(t, func(s site) {
		api := s.startOn(sim.PrivateZoneID)
		outage := s.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductPVTZ}, Code: "ServiceUnavailable"})
		service := s.serveBeside(api)
		s.expectWarning(service, "PrivateZoneFailed", "ServiceUnavailable")
		s.expectProblem("PrivateZoneFailed")
		outage.Remove()
		s.Wait(pastRetries)
		s.ExpectAnswer(web, "A", s.Published(service))
		s.expectProblems(nil)
	})
}

func TestFullZoneKeepsItsNamesAndFillsWhenThereIsRoom(t *testing.T) {
	run(t, func(s site) {
		s.Cloud.SetQuota(sim.QuotaZoneRecords, 3)
		first, second := s.create("web", rig.ClusterIP("172.16.0.1")), s.create("db", rig.ExternalName("192.0.2.1"))
		third := s.create("cache", rig.ExternalName("192.0.2.3"))
		s.expectWarning(third, "PrivateZoneFailed", "cache.default.svc")
		name := s.watch(db)
		s.Apply(second, rig.ExternalName("192.0.2.2"))
		s.ExpectZone(web+" A 172.16.0.1", webSRV, db+" A 192.0.2.1")
		s.expectProblems(map[string]int{"PrivateZoneFailed": 2})

		s.Remove(first)
		s.Wait(pastRetries)
		s.ExpectZone(db+" A 192.0.2.2", "cache.default.svc A 192.0.2.3")
		s.Equal("the gaps", name.Gaps(), 0)
		s.expectProblems(nil)
	})
}

// The vendor names no code for a full zone. One that speaks of a quota spares the other records their calls.
func TestQuotaThatIsNamedCostsFewCalls(t *testing.T) {
	run(t, func(s site) {
		full := s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: addRecord}, Code: "QuotaExceeded.Record"})
		service := rig.Service(rig.CLB, "db", rig.Headless)
		s.SetEndpoints(service, hosts("10.1.0.1", "10.1.0.2", "10.1.0.3")...)
		s.expectCost(calls{listRecords: 1, addRecord: 1}, func() {
			s.Create(service)
			s.Wait(9 * time.Second)
		})
		s.expectWarning(service, "PrivateZoneFailed", "QuotaExceeded.Record")
		full.Remove()
		s.Converge()
		s.ExpectAnswer(db, "A", "10.1.0.1", "10.1.0.2", "10.1.0.3")
	})
}

func TestWriteThatBlamesAReadableZoneIsTriedEverMoreSlowly(t *testing.T) {
	run(t, func(s site) {
		refusal := s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: addRecord}, Code: "Zone.Invalid.UserId"})
		made := s.cost(func() {
			s.Create(rig.Service(rig.CLB, "web", rig.ExternalName("192.0.2.1")))
			s.Wait(time.Minute)
		})
		s.Equal("the audits", made[describeZone], 1)
		s.expectProblem("PrivateZoneNotFound")
		refusal.Remove()
		s.Wait(pastRetries)
		s.ExpectZone(web + " A 192.0.2.1")
	})
}

func TestNameThatTakesNoMoreRecordsCostsFewCalls(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", hosts("10.1.0.1", "10.1.0.2")...)
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: addRecord}, Code: "Record.Invalid.Value"})
		endpoints := hosts("10.1.0.1")
		for i := range 200 {
			endpoints = append(endpoints, rig.Host("", fmt.Sprint("10.2.0.", i)))
		}
		s.expectWrites(calls{addRecord: 5, deleteRecord: 1}, func() {
			s.SetEndpoints(service, endpoints...)
			s.Wait(900 * time.Millisecond)
		})
		s.ExpectAnswer(db, "A", "10.1.0.1")
	})
}
