package privatezone

import (
	"flag"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

var allAnswers = flag.Bool("records.all", false, "runs each test with each answer about records turned round, not with just one")

const (
	describeZone = "DescribeZoneInfo"
	listRecords  = "DescribeZoneRecords"
	addRecord    = "AddZoneRecord"
	updateRecord = "UpdateZoneRecord"
	deleteRecord = "DeleteZoneRecord"

	// The names of the Services default/web and default/db, and of their port.
	web, webPort = "web.default.svc", "_tcp-80._tcp.web.default.svc"
	db, dbPort   = "db.default.svc", "_tcp-80._tcp.db.default.svc"
	webSRV       = webPort + " SRV 0 100 80 web.default.svc.corp.example"

	paused = "alicloud-ccm.io/paused"
	// pastRetries outlasts the longest wait before a retry.
	pastRetries = 6 * time.Minute
)

// site is a rig that publishes names.
type site struct{ *rig.Rig }

func switches(a *sim.RecordAnswers) map[string]*bool {
	return map[string]*bool{
		"RespeltValues": &a.RespeltValues, "NewestFirst": &a.NewestFirst, "MissingBlamesZone": &a.MissingBlamesZone,
		"StoresTwice": &a.StoresTwice, "SingleCNAME": &a.SingleCNAME, "FixedTypes": &a.FixedTypes,
	}
}

// run starts a controller on an empty cluster and zone.
func run(t *testing.T, test func(site)) { runWith(t, rig.Options{}, test) }

// prepare leaves the start to the test.
func prepare(t *testing.T, test func(site)) { runWith(t, rig.Options{NoController: true}, test) }

func runWith(t *testing.T, options rig.Options, test func(site)) {
	t.Parallel()
	options.PrivateZone = true
	play := func(name string, answers sim.Answers) {
		options := options
		options.Cloud.Answers = answers
		t.Run(name, func(t *testing.T) { rig.Run(t, rig.CLB, options, func(r *rig.Rig) { test(site{r}) }) })
	}
	play("as the profile", sim.ProfileOfTest(t))
	names := slices.Sorted(maps.Keys(switches(&sim.RecordAnswers{})))
	chosen := names[crc32.ChecksumIEEE([]byte(t.Name()))%uint32(len(names))]
	for _, name := range names {
		if *allAnswers || name == chosen && !testing.Short() {
			answers := sim.ProfileOfTest(t)
			answer := switches(&answers.Records)[name]
			*answer = !*answer
			play("but for "+name, answers)
		}
	}
}

func (s site) answers() sim.RecordAnswers { return s.Cloud.Answers().Records }

// useOldRole leaves only the three permissions that the official controller needs, less any that are named.
func (s site) useOldRole(lacking ...string) { s.deny(append(lacking, describeZone, updateRecord)...) }

func (s site) deny(actions ...string) {
	for i, action := range actions {
		actions[i] = "pvtz:" + action
	}
	s.Cloud.Deny(actions...)
}

// create makes a Service with the port 80, whose target port is 8080. Each is older than the next.
func (s site) create(name string, edits ...rig.Edit) *v1.Service {
	s.T.Helper()
	return s.Deploy(name, edits...)
}

// createHeadless makes a Service whose endpoints are there already.
func (s site) createHeadless(name string, endpoints ...discoveryv1.Endpoint) *v1.Service {
	s.T.Helper()
	s.SetEndpoints(rig.Service(rig.CLB, name), endpoints...)
	return s.create(name, rig.Headless)
}

// hosts are endpoints without host names.
func hosts(addresses ...string) (endpoints []discoveryv1.Endpoint) {
	for _, address := range addresses {
		endpoints = append(endpoints, rig.Host("", address))
	}
	return endpoints
}

func inNamespace(name string) rig.Edit { return func(s *v1.Service) { s.Namespace = name } }

// seed adds records that read as those of Zone.
func (s site) seed(remark string, lines ...string) {
	for _, line := range lines {
		words := strings.SplitN(line, " ", 3)
		s.Cloud.AddZoneRecord(sim.ZoneRecord{Name: words[0], Type: words[1], Value: words[2], Remark: remark})
	}
}

// record finds the oldest at a name.
func (s site) record(name string) sim.ZoneRecord {
	s.T.Helper()
	found := rig.Find(s.records(), func(record sim.ZoneRecord) bool { return record.Name == name })
	if found.ID == 0 {
		s.T.Fatalf("%s has no record in %q", name, s.Zone())
	}
	return found
}

func (s site) records() []sim.ZoneRecord { return s.Cloud.ZoneRecords(sim.PrivateZoneID) }

// guard fails the test if any of the records that the zone has now is ever changed or deleted.
func (s site) guard(which func(sim.ZoneRecord) bool) {
	kept := slices.DeleteFunc(s.Cloud.Snapshot().ZoneRecords, func(record sim.ZoneRecord) bool { return !which(record) })
	if len(kept) == 0 {
		s.T.Fatal("there is no record to guard")
	}
	s.Never("a record that is not ours was touched", func(now sim.Snapshot) bool {
		return slices.ContainsFunc(kept, func(record sim.ZoneRecord) bool { return !slices.Contains(now.ZoneRecords, record) })
	})
}

func isForeign(record sim.ZoneRecord) bool { return record.Remark != rig.Remark }

func (s site) watch(name string) *sim.NameWatch { return s.Cloud.WatchName(rig.FullName(name), "A") }

// history has each answer that a name has given, as its aliases and then its addresses.
func history(watch *sim.NameWatch) (answers []string) {
	for _, state := range watch.States() {
		answers = append(answers, strings.Join(append(state.Aliases, state.Values...), " "))
	}
	return answers
}

// calls counts those to PrivateZone by action.
type calls map[string]int

// cost does not count the repetition of a read whose reply was hollow.
func (s site) cost(act func()) calls {
	s.Cloud.ResetCalls()
	act()
	made := s.Cloud.Calls(sim.Match{Product: sim.ProductPVTZ})
	counts := calls{}
	for i, call := range made {
		repeats := func(later sim.Call) bool {
			return maps.Equal(later.Params, call.Params) && later.Action == call.Action && later.Time.Sub(call.Time) < 5*time.Second
		}
		if !call.Hollow || !slices.ContainsFunc(made[i+1:], repeats) {
			counts[call.Action]++
		}
	}
	return counts
}

func (s site) expectCost(want calls, act func()) {
	s.T.Helper()
	s.Equal("the calls", s.cost(act), want)
}

// expectWrites is expectCost for the writes alone.
func (s site) expectWrites(want calls, act func()) {
	s.T.Helper()
	counts := s.cost(act)
	delete(counts, describeZone)
	delete(counts, listRecords)
	s.Equal("the writes", counts, want)
}

// expectAtRest checks that neither an audit nor a restart finds anything to write.
func (s site) expectAtRest() {
	s.T.Helper()
	s.expectWrites(nil, func() {
		s.AuditAndRest()
		s.Restart()
	})
}

// expectProblems names all series of the metric that are not 0.
func (s site) expectProblems(want map[string]int) {
	s.T.Helper()
	got := map[string]int{}
	for _, reason := range []string{"PrivateZoneNotFound", "PrivateZoneNotBound", "PrivateZoneReserved", "PrivateZoneForbidden",
		"PrivateZoneFailed", "PrivateNameTaken", "InvalidPrivateName"} {
		if count := int(s.Metric("ccm_private_zone_problems", "reason="+reason)); count != 0 {
			got[reason] = count
		}
	}
	s.Equal("the problems in the metric", got, want)
}

func (s site) expectProblem(reason string) {
	s.T.Helper()
	s.expectProblems(map[string]int{reason: 1})
}

// expectWarning checks that a Service has had just one event with a reason, which has all the texts.
func (s site) expectWarning(service *v1.Service, reason string, texts ...string) {
	s.T.Helper()
	events := s.Events(service, reason)
	if len(events) != 1 || events[0].Type != v1.EventTypeWarning || events[0].Source != "pvtz-controller" ||
		!rig.Mentions(events[0].Message, texts...) {
		s.T.Fatalf("%s: want one warning %s with %q, got %+v", service.Name, reason, texts, s.Events(service, ""))
	}
}

// expectNoComplaint checks the metric, and that some Services have had no warning about their names.
func (s site) expectNoComplaint(services ...*v1.Service) {
	s.T.Helper()
	s.expectProblems(nil)
	for _, service := range services {
		for _, event := range s.Events(service, "") {
			if event.Source == "pvtz-controller" && event.Type == v1.EventTypeWarning {
				s.T.Fatalf("a warning: %+v", event)
			}
		}
	}
}
