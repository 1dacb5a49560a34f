package privatezone

import (
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestRecordsOfAServiceDeletedInDowntimeGoAtTheNextStart(t *testing.T) {
	run(t, func(s site) {
		s.create("web", rig.ClusterIP("172.16.0.1"))
		service := s.createHeadless("db", rig.Host("db-0", "10.1.0.1"))
		s.Apply(service, rig.Claim("data"))
		s.Stop()
		s.Remove(service)
		s.expectCost(calls{describeZone: 1, listRecords: 1, deleteRecord: 4}, s.Restart)
		s.ExpectZone(web+" A 172.16.0.1", webSRV)
	})
}

func TestNewLeaderLooksAgainAtAZoneThatWasChanging(t *testing.T) {
	prepare(t, func(s site) {
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: addRecord}, Times: 4, Invisible: 30 * time.Second})
		s.Start()
		s.Create(rig.Service(rig.CLB, "web", rig.ClusterIP("172.16.0.1")))
		gone := s.Create(rig.Service(rig.CLB, "db", rig.ClusterIP("172.16.0.2")))
		s.Stop()
		s.Delete(gone)
		s.Start()
		time.Sleep(time.Minute)
		s.Converge()
		s.ExpectZone(web+" A 172.16.0.1", webSRV)
	})
}

func TestNewLeaderReadsAZoneThatIsRightOnceThoughEndpointsChange(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", hosts("10.1.0.1")...)
		s.OutlastLag()
		s.expectCost(calls{describeZone: 1, listRecords: 1, addRecord: 1}, func() {
			s.Start()
			s.SetEndpoints(service, hosts("10.1.0.1", "10.1.0.2")...)
			time.Sleep(pastRetries)
		})
	})
}

func TestFailedDeletionIsTriedAgain(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"))
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: deleteRecord}, Times: 3, Code: "OperationDenied"})
		s.Delete(service)
		s.expectProblem("PrivateZoneFailed")
		s.Converge()
		s.ExpectZone()
		s.expectProblems(nil)
	})
}

func TestAuditRepairsDrift(t *testing.T) {
	type row struct {
		damage func(site)
		writes calls
	}
	edit := func(change func(*sim.ZoneRecord)) func(site) {
		return func(s site) { s.Cloud.EditZoneRecord(s.record(web).ID, change) }
	}
	swap := calls{addRecord: 1, deleteRecord: 1}
	rig.Each(t, map[string]row{
		"deleted":   {func(s site) { s.Cloud.RemoveZoneRecord(s.record(web).ID) }, calls{addRecord: 1}},
		"edited":    {edit(func(r *sim.ZoneRecord) { r.Value = "198.51.100.1" }), swap},
		"renamed":   {edit(func(r *sim.ZoneRecord) { r.Name = "other" }), swap},
		"disabled":  {edit(func(r *sim.ZoneRecord) { r.Disabled = true }), swap},
		"TTL":       {edit(func(r *sim.ZoneRecord) { r.TTL = 3600 }), calls{updateRecord: 1}},
		"duplicate": {func(s site) { s.seed(rig.Remark, web+" A 172.16.0.1") }, calls{deleteRecord: 1}},
		"added to":  {func(s site) { s.seed(rig.Remark, web+" AAAA fd00::1") }, calls{deleteRecord: 1}},
	}, func(t *testing.T, row row) {
		runWith(t, rig.Options{DriftPeriod: 10 * time.Minute}, func(s site) {
			service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Annotate(rig.DriftPolicy, "report"))
			row.damage(s)
			s.expectWrites(row.writes, func() { s.Wait(10 * time.Minute) })
			s.ExpectZone(web+" A 172.16.0.1", webSRV)
			s.ExpectAnswer(web, "A", "172.16.0.1")
			s.Equal("the TTL", s.record(web).TTL, 60)
			s.expectCost(calls{describeZone: 1, listRecords: 1}, func() { s.Wait(10 * time.Minute) })
			s.expectNoComplaint(service)
		})
	})
}

func TestChangeMeetsARecordThatWasDeletedByHand(t *testing.T) {
	rig.Each(t, map[string]string{"an address": "192.0.2.2", "an alias": "db.example.com"}, func(t *testing.T, to string) {
		run(t, func(s site) {
			service := s.create("web", rig.ExternalName("192.0.2.1"))
			s.Cloud.RemoveZoneRecord(s.record(web).ID)
			s.Update(service, rig.ExternalName(to))
			s.Equal("the answer", history(s.watch(web)), []string{to})
			s.Converge()
			s.expectProblems(nil)
			s.expectAtRest()
		})
	})
}

func TestAuditThatReadsSlowlyUndoesNoChange(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", hosts("10.1.0.1")...)
		slow := sim.Fault{Match: sim.Match{Action: listRecords}, Times: 1, After: func(sim.Call) { time.Sleep(5 * time.Second) }}
		s.Cloud.Inject(slow)
		s.expectCost(calls{describeZone: 1, listRecords: 1, addRecord: 1, deleteRecord: 1}, func() {
			s.Hurry(func() {
				s.AuditAtOnce()
				time.Sleep(time.Second)
				s.SetEndpoints(service, hosts("10.1.0.2")...)
				time.Sleep(time.Second)
			})
			s.ExpectAnswer(db, "A", "10.1.0.2")
			s.Rest()
		})
		s.ExpectAnswer(db, "A", "10.1.0.2")
	})
}
