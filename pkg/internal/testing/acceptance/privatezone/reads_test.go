package privatezone

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// pad adds records of someone else's, so that the zone has more pages.
func (s site) pad(prefix string, count int) {
	for i := range count {
		s.seed("", fmt.Sprintf("%s-%d A 198.51.100.1", prefix, i))
	}
}

// forger answers for the cloud whenever a page of the zone is asked for, while it has a body for that.
type forger struct {
	cloud http.RoundTripper
	page  string
	body  atomic.Pointer[string]
	hits  atomic.Int64
}

func (f *forger) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.cloud.RoundTrip(request)
	query, body := request.URL.Query(), f.body.Load()
	if err == nil && body != nil && query.Has("ZoneId") && query.Get("PageNumber") == f.page && !query.Has("Keyword") {
		f.hits.Add(1)
		_ = response.Body.Close()
		response.Body, response.ContentLength = io.NopCloser(strings.NewReader(*body)), int64(len(*body))
		response.Header.Del("Content-Length")
	}
	return response, err
}

// badReplies each have the status 200. The zone has 156 records.
func badReplies() map[string]string {
	valueless := strings.Repeat(`{"RecordId":1,"Rr":"web.default.svc","Type":"A"},`, 100)
	return map[string]string{
		"nothing":           `{}`,
		"only a request id": `{"RequestId":"1"}`,
		"only the counts":   `{"RequestId":"1","TotalItems":156,"TotalPages":2}`,
		"an empty list":     `{"RequestId":"1","TotalItems":156,"Records":{"Record":[]}}`,
		"a short list":      `{"RequestId":"1","TotalItems":156,"Records":{"Record":[{"RecordId":1,"Rr":"a","Type":"A","Value":"1.1.1.1"}]}}`,
		"no values":         `{"RequestId":"1","TotalItems":156,"Records":{"Record":[` + strings.TrimSuffix(valueless, ",") + `]}}`,
		"half a reply":      `{"RequestId":"1","TotalItems":156,"Records":{"Rec`,
	}
}

// fillTwoPages puts a Service's records and a name that is taken on each page, whichever comes first.
func (s site) fillTwoPages() []*v1.Service {
	s.seed("", "first A 198.51.100.1")
	first := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("first", "last"))
	s.pad("pad", 150)
	s.seed("", "last A 198.51.100.1")
	return []*v1.Service{first, s.create("db", rig.ClusterIP("172.16.0.2"))}
}

func (s site) startForging(page string, body *string) *forger {
	f := &forger{page: page}
	f.body.Store(body)
	s.StartWithClient(func(o *openapi.Options) { f.cloud, o.Transport = o.Transport, f })
	return f
}

func TestHollowReadAtAnAuditChangesNothing(t *testing.T) {
	rig.Each(t, badReplies(), func(t *testing.T, body string) {
		prepare(t, func(s site) {
			s.fillTwoPages()
			for _, page := range []string{"1", "2"} {
				f := s.startForging(page, nil)
				s.Equal("the number of records", len(s.Zone()), 156)
				s.expectWrites(nil, func() {
					f.body.Store(&body)
					s.AuditAndRest()
					f.body.Store(nil)
					s.Wait(pastRetries)
				})
				s.Equal("a reply was hollow", f.hits.Load() > 0, true)
				s.expectProblems(map[string]int{"PrivateNameTaken": 2})
			}
		})
	})
}

func TestHollowReadAtTheStartChangesNothing(t *testing.T) {
	rig.Each(t, badReplies(), func(t *testing.T, body string) {
		prepare(t, func(s site) {
			services := s.fillTwoPages()
			s.Restart()
			for _, page := range []string{"1", "2"} {
				s.expectWrites(nil, func() {
					f := s.startForging(page, &body)
					s.Rest()
					s.expectProblem("PrivateZoneFailed")
					f.body.Store(nil)
					s.Converge()
				})
				s.expectProblems(map[string]int{"PrivateNameTaken": 2})
			}
			s.Equal("the warnings", len(s.Events(services[1], "PrivateZoneFailed")), 2)
		})
	})
}

func TestFailedReadDeletesNothing(t *testing.T) {
	rig.Each(t, map[string]sim.Fault{
		"refused": {Code: "OperationDenied"}, "unavailable": {Code: "ServiceUnavailable"}, "busy": {Code: "System.Busy"},
		"throttled": {Code: "Sys.SpeedLimit.OutOfLimit"}, "lost": {LoseReply: true}, "hanging": {Hang: true},
	}, func(t *testing.T, fault sim.Fault) {
		prepare(t, func(s site) {
			services := s.fillTwoPages()
			s.Restart()
			s.Stop()
			s.Remove(services[1])
			for _, page := range []string{"1", "2"} {
				fault := fault
				fault.Match = sim.Match{Action: listRecords, Params: map[string]string{"PageNumber": page}}
				injection := s.Cloud.Inject(fault)
				s.expectWrites(nil, s.Restart)
				s.expectProblem("PrivateZoneFailed")
				if page == "1" {
					s.Stop()
				}
				injection.Remove()
			}
			s.expectWrites(calls{deleteRecord: 2}, s.Converge)
			s.ExpectAnswer(db, "A")
		})
	})
}

func TestEndpointsAreFollowedWhileAuditsFail(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", hosts("10.1.0.1")...)
		s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: listRecords}, Hollow: true})
		s.Audit()
		s.expectProblem("PrivateZoneFailed")
		s.SetEndpoints(service, hosts("10.1.0.2")...)
		s.ExpectAnswer(db, "A", "10.1.0.2")
		// Nothing shows that its name is free.
		s.create("web", rig.ClusterIP("172.16.0.1"))
		s.ExpectAnswer(web, "A")
		s.Cloud.ClearFaults()
		s.Converge()
		s.ExpectAnswer(web, "A", "172.16.0.1")
		s.expectProblems(nil)
	})
}

// A record that goes from the first page pulls another over from the second, where a reader then misses it.
func TestPagesThatShiftHideNoRecord(t *testing.T) {
	type row struct{ added, ours bool }
	rig.Each(t, map[string]row{
		"ours, as the count falls": {false, true}, "ours, as the count stays": {true, true},
		"another's, as the count falls": {false, false}, "another's, as the count stays": {true, false},
	}, func(t *testing.T, row row) {
		prepare(t, func(s site) {
			// The record is the first of the second page from either end.
			s.seed(rig.Remark, db+" A 192.0.2.1")
			s.pad("old", 99)
			s.seed(map[bool]string{true: rig.Remark}[row.ours], "api A 192.0.2.1")
			s.pad("new", 100)
			s.create("db", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
			s.Restart()
			shift := func(sim.Call) {
				first := "old-0"
				if s.answers().NewestFirst {
					first = "new-99"
				}
				s.Cloud.RemoveZoneRecord(s.record(first).ID)
				if row.added {
					s.pad("late", 1)
				}
			}
			secondPage := sim.Match{Action: listRecords, Params: map[string]string{"PageNumber": "2"}}
			injection := s.Cloud.Inject(sim.Fault{Match: secondPage, Times: 1, Before: shift})
			s.expectWrites(nil, s.AuditAndRest)
			s.Equal("the shifts", injection.Hits(), 1)
			s.expectProblems(map[bool]map[string]int{false: {"PrivateNameTaken": 1}}[row.ours])
		})
	})
}
