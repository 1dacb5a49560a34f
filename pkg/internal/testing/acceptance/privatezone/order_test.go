package privatezone

import (
	"slices"
	"testing"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// roles says for each whether it may update a record.
func roles() map[string]bool { return map[string]bool{"the full role": true, "the old role": false} }

func (s site) useRole(updates bool) {
	if !updates {
		s.deny(updateRecord)
	}
}

// acceptedWrites lists those to the zone, in order.
func (s site) acceptedWrites() (actions []string) {
	for _, call := range s.Cloud.Calls(sim.Match{Product: sim.ProductPVTZ, Writes: true}) {
		if call.Code == "" {
			actions = append(actions, call.Action)
		}
	}
	return actions
}

func TestNewValuesComeBeforeOldOnesGo(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", rig.Host("db-0", "10.1.0.1"), rig.Host("db-1", "10.1.0.2"))
		name, pod := s.watch(db), s.watch("db-0."+db)
		s.Never("an SRV record pointed to a name without an address", func(now sim.Snapshot) bool {
			return slices.ContainsFunc(now.ZoneRecords, func(srv sim.ZoneRecord) bool {
				return srv.Type == "SRV" && !slices.ContainsFunc(now.ZoneRecords, func(address sim.ZoneRecord) bool {
					return srv.Value == "0 100 8080 "+rig.FullName(address.Name)
				})
			})
		})
		s.SetEndpoints(service, rig.Host("db-0", "10.1.0.3"), rig.Host("db-2", "10.1.0.4"))
		s.Equal("the Service's answers", history(name), []string{"10.1.0.1 10.1.0.2", "10.1.0.1 10.1.0.2 10.1.0.3",
			"10.1.0.1 10.1.0.2 10.1.0.3 10.1.0.4", "10.1.0.2 10.1.0.3 10.1.0.4", "10.1.0.3 10.1.0.4"})
		s.Equal("the pod's answers", history(pod), []string{"10.1.0.1", "10.1.0.1 10.1.0.3", "10.1.0.3"})
		s.Remove(service)
		s.ExpectZone()
	})
}

func TestAddressBecomesAnAliasAndBack(t *testing.T) {
	rig.Each(t, roles(), func(t *testing.T, updates bool) {
		run(t, func(s site) {
			s.useRole(updates)
			service := s.create("web", rig.ExternalName("192.0.2.1"))
			from := "192.0.2.1"
			for _, to := range []string{"db.example.com", "192.0.2.2"} {
				name := s.watch(web)
				s.Cloud.ResetCalls()
				s.Apply(service, rig.ExternalName(to))
				if updates && !s.answers().FixedTypes {
					s.Equal("the answers", history(name), []string{from, to})
					s.Equal("the writes", s.acceptedWrites(), []string{updateRecord})
				} else {
					s.Equal("the answers", history(name), []string{from, "", to})
					made := s.Cloud.Calls(sim.Match{Product: sim.ProductPVTZ})
					s.Equal("the number of calls", len(made), 4)
					s.Equal("the last calls", []string{made[2].String(), made[3].String()}, []string{"pvtz " + deleteRecord, "pvtz " + addRecord})
					s.Equal("the time between them", made[3].Time, made[2].Time)
				}
				from = to
			}
			s.expectNoComplaint(service)
			s.expectAtRest()
		})
	})
}

func TestAliasChangesWithoutAGapWhereverThatCanBe(t *testing.T) {
	rig.Each(t, roles(), func(t *testing.T, updates bool) {
		run(t, func(s site) {
			s.useRole(updates)
			service := s.create("web", rig.ExternalName("old.example.com"))
			name := s.watch(web)
			s.Apply(service, rig.ExternalName("new.example.com"))
			want := []string{"old.example.com", "new.example.com"}
			if !updates && s.answers().SingleCNAME {
				want = []string{"old.example.com", "", "new.example.com"}
			}
			s.Equal("the answers", history(name), want)
			s.ExpectZone(web + " CNAME new.example.com")
			s.expectNoComplaint(service)
		})
	})
}

func TestNameSurvivesAMove(t *testing.T) {
	rig.Each(t, map[string]rig.Kind{"to an NLB": rig.CLB, "to a CLB": rig.NLB}, func(t *testing.T, from rig.Kind) {
		runWith(t, rig.Options{Nodes: 1}, func(s site) {
			service := s.AwaitReady(s.CreateWithPods("web", s.PodsOn("node-1"), rig.Annotate("alicloud-ccm.io/kind", from.Word()), rig.Claim("api")))
			s.Kind = from
			old := s.BalancerOf(service)
			own, claimed := s.watch(web), s.watch("api")
			s.Update(service, rig.Move(from.Other()))
			s.AwaitPhase(service, "Switched")
			s.Update(service, rig.Annotate(rig.Retire, old.ID))
			s.AwaitPhase(service, "Finished")
			target := rig.Pick(from, " CNAME ", " A ") + s.Published(service)
			s.ExpectZone(web+target, "api"+target, webSRV)
			gaps := 0
			if s.answers().FixedTypes {
				gaps = 1
			}
			s.Equal("the gaps", []int{own.Gaps(), claimed.Gaps()}, []int{gaps, gaps})
			s.expectNoComplaint(service)
		})
	})
}

func TestRefusedAliasBringsTheAddressBack(t *testing.T) {
	run(t, func(s site) {
		s.deny(updateRecord)
		service := s.create("web", rig.ExternalName("192.0.2.1"))
		alias := sim.Match{Action: addRecord, Params: map[string]string{"Type": "CNAME"}}
		// The first is the one that meets the address.
		refusal := s.Cloud.Inject(sim.Fault{Match: alias, Nth: 2, Code: "OperationDenied"})
		name := s.watch(web)
		s.Apply(service, rig.ExternalName("db.example.com"))
		s.Equal("the answers", history(name), []string{"192.0.2.1", "", "192.0.2.1"})
		s.expectWarning(service, "PrivateZoneFailed", "OperationDenied", "db.example.com")
		refusal.Remove()
		s.Converge()
		s.ExpectZone(web + " CNAME db.example.com")
		s.expectProblems(nil)
	})
}

func TestRoleThatMayDeleteButNotAddLosesNoName(t *testing.T) {
	type row struct{ before, after rig.Edit }
	rig.Each(t, map[string]row{
		"another address":           {rig.ExternalName("192.0.2.1"), rig.ExternalName("192.0.2.2")},
		"another alias":             {rig.ExternalName("old.example.com"), rig.ExternalName("new.example.com")},
		"an alias for an address":   {rig.ExternalName("192.0.2.1"), rig.ExternalName("db.example.com")},
		"an address for an alias":   {rig.ExternalName("db.example.com"), rig.ExternalName("192.0.2.1")},
		"an alias for a dual stack": {rig.ClusterIP("172.16.0.1", "fd00::1"), rig.ExternalName("db.example.com")},
		"an alias for endpoints":    {rig.Headless, rig.ExternalName("db.example.com")},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			s.SetEndpoints(rig.Service(rig.CLB, "web"), hosts("10.1.0.1", "10.1.0.2")...)
			service := s.create("web", row.before)
			s.useOldRole(addRecord)
			v4, v6 := s.watch(web), s.Cloud.WatchName(rig.FullName(web), "AAAA")
			s.Apply(service, row.after)
			s.AuditAndRest()
			s.Equal("the numbers of answers", []int{len(v4.States()), len(v6.States())}, []int{1, 1})
			s.expectWarning(service, "PrivateZoneForbidden", "pvtz:AddZoneRecord")
		})
	})
}

func TestEndpointThatLeavesGoesThoughAnotherCannotBeAdded(t *testing.T) {
	run(t, func(s site) {
		service := s.createHeadless("db", hosts("10.1.0.1", "10.1.0.2")...)
		s.deny(addRecord)
		s.SetEndpoints(service, hosts("10.1.0.2", "10.1.0.3")...)
		s.ExpectAnswer(db, "A", "10.1.0.2")
		s.SetEndpoints(service, hosts("10.1.0.3")...)
		s.ExpectAnswer(db, "A", "10.1.0.2")
		s.deny()
		s.Converge()
		s.ExpectAnswer(db, "A", "10.1.0.3")
	})
}

func TestNameKeepsItsAddressWhileABalancerIsOnItsWay(t *testing.T) {
	runWith(t, rig.Options{Nodes: 1}, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"))
		refusal := s.Cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateLoadBalancer"}, Code: "OperationDenied"})
		s.Apply(service, func(s *v1.Service) { s.Spec.Type = v1.ServiceTypeLoadBalancer })
		s.expectAtRest()
		s.ExpectAnswer(web, "A", "172.16.0.1")
		refusal.Remove()
		s.ExpectAnswer(web, "A", s.Published(s.AwaitReady(service)))
	})
}
