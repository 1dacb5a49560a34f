package reliability

import (
	"flag"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var nameStride = flag.Uint("names.stride", 4, "the sweep of private names has a kill at every call, and one in so many other trials")

const (
	ownName, claimedName = "db.default.svc", "data"
	updateRecord         = "UpdateZoneRecord"
)

// A nameStage is a change of a Service, with what the zone must then hold.
type nameStage struct {
	stage
	// own and claimed are the types and values at the Service's name and at the one that it claims. below has its other records.
	own, claimed, below []string
	// gap reports whether the manual allows a gap, given whether a record may be changed in place. It is nil if it never does.
	gap func(updates bool, answers sim.RecordAnswers) bool
}

// nameStory plays the life of a Service's private names on one rig.
type nameStory struct {
	*story
	life    []nameStage
	updates bool
	// others are the records that no stage concerns.
	others []string
}

func lifeOfNames(r *rig.Rig) []nameStage {
	db := rig.Service(rig.CLB, "db", rig.Headless, rig.Claim(claimedName))
	rival := rig.Service(rig.CLB, "rival", rig.ExternalName("192.0.2.7"))
	r.Create(rival)
	r.SetEndpoints(db, rig.Host("db-0", "10.1.0.1"), rig.Host("", "10.1.0.2"))

	edit := func(name string, edit rig.Edit) stage { return stage{name, func() { r.Update(db, edit) }} }
	srv := func(port int, target string) string {
		return fmt.Sprintf("_tcp-80._tcp.%s SRV 0 100 %d %s", ownName, port, rig.FullName(target))
	}
	both := func(s stage, values ...string) nameStage { return nameStage{stage: s, own: values, claimed: values} }
	with := func(s nameStage, below ...string) nameStage {
		s.below = below
		return s
	}
	retyping := func(s nameStage) nameStage {
		s.gap = func(updates bool, answers sim.RecordAnswers) bool { return !updates || answers.FixedTypes }
		return s
	}
	realias := both(edit("other alias", rig.ExternalName("new.example.com")), "CNAME new.example.com")
	realias.gap = func(updates bool, answers sim.RecordAnswers) bool { return !updates && answers.SingleCNAME }
	dualStack := []string{"A 172.16.0.1", "AAAA fd00::1"}
	handOver := stage{"hand over", func() {
		r.Update(rival, rig.Claim(claimedName))
		r.Update(db, rig.Claim())
	}}
	return []nameStage{
		with(both(stage{"create", func() { r.Create(db) }}, "A 10.1.0.1", "A 10.1.0.2"),
			"db-0."+ownName+" A 10.1.0.1", srv(8080, "db-0."+ownName), srv(8080, ownName)),
		with(both(stage{"endpoints", func() { r.SetEndpoints(db, rig.Host("db-0", "10.1.0.3"), rig.Host("db-1", "10.1.0.4")) }},
			"A 10.1.0.3", "A 10.1.0.4"),
			"db-0."+ownName+" A 10.1.0.3", "db-1."+ownName+" A 10.1.0.4", srv(8080, "db-0."+ownName), srv(8080, "db-1."+ownName)),
		retyping(both(edit("alias", rig.ExternalName("old.example.com")), "CNAME old.example.com")),
		realias,
		retyping(with(both(edit("addresses", rig.ClusterIP("172.16.0.1", "fd00::1")), dualStack...), srv(80, ownName))),
		{stage: handOver, own: dualStack, claimed: []string{"A 192.0.2.7"}, below: []string{srv(80, ownName)}},
		{stage: stage{"delete", func() {
			r.Update(rival, rig.Claim())
			r.Delete(db)
		}}},
	}
}

func playNames(t *testing.T, updates bool, test func(nameStory)) {
	rig.Bubble(t, rig.Options{PrivateZone: true, NoController: true}, func(_ *testing.T, r *rig.Rig) {
		if !updates {
			r.Cloud.Deny("pvtz:" + updateRecord)
		}
		var foreign []sim.ZoneRecord
		for _, record := range []sim.ZoneRecord{
			{Name: "note." + ownName, Type: "TXT", Value: "by-hand"},
			{Name: "db-9." + ownName, Type: "A", Value: "10.1.0.1", Remark: rig.OfficialRemark + ".cother"},
			{Name: "gone.default.svc", Type: "A", Value: "10.1.0.1", Remark: rig.OfficialRemark},
		} {
			foreign = append(foreign, r.Cloud.AddZoneRecord(record))
		}
		r.Never("a foreign record was touched", func(now sim.Snapshot) bool {
			return slices.ContainsFunc(foreign, func(record sim.ZoneRecord) bool { return !slices.Contains(now.ZoneRecords, record) })
		})
		s := nameStory{story: &story{Rig: r}, life: lifeOfNames(r), updates: updates}
		s.others = append(r.Zone(), "rival.default.svc A 192.0.2.7")
		for _, step := range s.life {
			s.stages = append(s.stages, step.stage)
		}
		r.Restart()
		test(s)
	})
}

// expectRecords checks that the zone has what a stage wants, each record once, and that no problem is reported.
func (s nameStory) expectRecords(stage int) {
	s.T.Helper()
	want := slices.Concat(s.others, s.life[stage].below)
	for _, value := range s.life[stage].own {
		want = append(want, ownName+" "+value)
	}
	for _, value := range s.life[stage].claimed {
		want = append(want, claimedName+" "+value)
	}
	s.ExpectZone(want...)
	s.Equal("the problems", s.Metric("ccm_private_zone_problems"), 0.0)
}

// forbidGaps fails the test if a name that resolves before and after a stage has no record at some moment.
func (s nameStory) forbidGaps(stage int, updates bool) {
	step := s.life[stage]
	if stage == 0 || len(step.own) == 0 || step.gap != nil && step.gap(updates, s.Cloud.Answers().Records) {
		return
	}
	names := []string{ownName, claimedName}
	if step.name == "endpoints" {
		names = append(names, "db-0."+ownName, "_tcp-80._tcp."+ownName)
	}
	for _, name := range names {
		s.Never(name+" had no record", func(now sim.Snapshot) bool {
			return !slices.ContainsFunc(now.ZoneRecords, func(record sim.ZoneRecord) bool { return record.Name == name })
		})
	}
}

// callsOfNames lists the calls of a clean run, reads too. One that the role forbids cannot fail in another way.
func callsOfNames(t *testing.T, updates bool) (points []point, names []string) {
	playNames(t, updates, func(s nameStory) {
		for i, stage := range s.stages {
			s.Cloud.ResetCalls()
			stage.act()
			s.Rest()
			s.expectRecords(i)
			count := map[string]int{}
			for _, call := range s.Cloud.Calls(sim.Match{Product: sim.ProductPVTZ}, sim.Whole()) {
				if updates || call.Action != updateRecord {
					count[call.Action]++
					points = append(points, point{i, call.Product, call.Action, count[call.Action]})
				}
			}
			if len(count) == 0 {
				s.T.Errorf("the stage %s makes no call", stage.name)
			}
			names = append(names, stage.name)
		}
	})
	return points, names
}

// runOnNames is run for private names.
func (tr trial) runOnNames(s nameStory) {
	for _, stage := range s.stages[:tr.stage] {
		stage.act()
		s.Rest()
	}
	reached := tr.stage
	var meanwhile func()
	if tr.deleted {
		reached = len(s.stages) - 1
		meanwhile = s.stages[reached].act
	} else {
		// A refused update is one that the zone does not allow.
		s.forbidGaps(tr.stage, s.updates && (tr.action != updateRecord || tr.way.fault.Code == ""))
	}
	s.suffer(tr.point, tr.way, meanwhile)
	// A new leader does not know of its predecessor's last writes until reads show them.
	if tr.way.kills && (tr.way.fault.Invisible > 0 || s.Cloud.Answers().ReadLag > 0) {
		time.Sleep(time.Minute)
		// If those were all that a deleted Service had, the zone looks right, and only an audit reads it again.
		if tr.deleted {
			s.Audit()
		}
		s.Converge()
	}
	s.expectRecords(reached)
	s.ExpectNoWrite(s.Audit)
}

func TestEveryWriteMayFailInEveryWayForPrivateNames(t *testing.T) {
	t.Parallel()
	var calls, swept atomic.Int64
	t.Cleanup(func() { t.Logf("swept %d fault points of %d calls", swept.Load(), calls.Load()) })
	for role, updates := range map[string]bool{"with updates": true, "without updates": false} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			points, names := callsOfNames(t, updates)
			calls.Add(int64(len(points)))
			for _, tr := range trials(points, len(names)-1) {
				name := fmt.Sprintf("%s %s %d %s deleted=%t", names[tr.stage], tr.action, tr.nth, tr.way.name, tr.deleted)
				if !isSampled(t.Name()+name, tr.way.isPlainKill() && !tr.deleted, *nameStride) {
					continue
				}
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					swept.Add(1)
					playNames(t, updates, tr.runOnNames)
				})
			}
		})
	}
}
