package privatezone

import (
	"fmt"
	"testing"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestEndpointCostsNoReadAndOnlyItsOwnWrites(t *testing.T) {
	run(t, func(s site) {
		other := s.create("web", rig.ClusterIP("172.16.0.1"))
		first, second := rig.Host("db-0", "10.1.0.1"), rig.Host("", "10.1.0.2")
		service := s.createHeadless("db", first, second)
		third, fourth := rig.Host("db-1", "10.1.0.3"), rig.Host("", "10.1.0.4")
		s.Client.ClearActions()
		s.expectCost(calls{addRecord: 3}, func() { s.SetEndpoints(service, first, second, third) })
		s.expectCost(calls{addRecord: 1}, func() { s.SetEndpoints(service, first, second, third, fourth) })
		s.expectCost(nil, func() { s.SetEndpoints(service, fourth, third, second, first) })
		s.expectCost(calls{deleteRecord: 3}, func() { s.SetEndpoints(service, rig.Unready(first), second, third, fourth) })
		s.expectCost(calls{deleteRecord: 1}, func() { s.SetEndpoints(service, second, third) })
		s.expectCost(nil, func() { s.SetEndpoints(other, first) })
		s.Equal("the requests to the API server, which are the test's own", len(s.Client.Actions()), 7)
		s.expectCost(nil, tenMinutes(s))
		s.Equal("the events", s.Events(service, ""), []rig.Event{})
	})
}

func TestStartWithAThousandServicesReadsTheZoneOnceAndHoldsUpNoChange(t *testing.T) {
	rig.SkipIfShort(t)
	options := rig.Options{PrivateZone: true, NoController: true, DocumentedRates: true, Cloud: sim.Options{RateLimits: 1}}
	rig.Run(t, rig.CLB, options, func(r *rig.Rig) {
		s := site{r}
		// Half of them have their record.
		for i := range 999 {
			s.Create(rig.Service(rig.CLB, fmt.Sprint("app-", i), rig.ExternalName("192.0.2.1")))
			if i%2 == 0 {
				s.seed(rig.Remark, fmt.Sprintf("app-%d.default.svc A 192.0.2.1", i))
			}
		}
		service := s.createHeadless("web")
		s.expectCost(calls{describeZone: 1, listRecords: 5, addRecord: 499 + 2}, func() {
			s.Launch()
			s.Eventually("the first writes", func() bool { return s.Calls(addRecord) > 20 })
			before := s.Calls(addRecord)
			s.Hurry(func() { s.SetEndpoints(service, hosts("10.1.0.1")...) })
			s.Eventually("the endpoint", func() bool { return len(s.Cloud.ResolveName(rig.FullName(web), "A").Values) == 1 })
			// Each worker may have a write in hand, and the test looks four times a second.
			if passed := s.Calls(addRecord) - before; passed > 30 {
				s.T.Errorf("the endpoint has waited for %d other writes", passed)
			}
			s.Wait(time.Hour)
		})
		s.expectProblems(nil)
		s.expectCost(calls{describeZone: 1, listRecords: 11}, s.Restart)
	})
}
