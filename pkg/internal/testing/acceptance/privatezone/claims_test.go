package privatezone

import (
	"errors"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestClaimedNamesFollowTheirService(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1", "fd00::1"))
		names := []string{"api", "shop.corp.example", "API.eu", "old.default.svc"}
		s.expectCost(calls{listRecords: 4, addRecord: 8}, func() { s.Apply(service, rig.Claim(names...)) })
		for _, name := range []string{"api", "shop", "api.eu", "old.default.svc"} {
			s.ExpectAnswer(name, "A", "172.16.0.1")
			s.ExpectAnswer(name, "AAAA", "fd00::1")
		}
		s.Equal("the announcements", len(s.Events(service, "PrivateNamePublished")), 4)
		s.expectAtRest()
		s.Apply(service, rig.Claim("api"), rig.ExternalName("db.example.com"))
		s.ExpectZone(web+" CNAME db.example.com", "api CNAME db.example.com")
		s.Remove(service)
		s.ExpectZone()
		s.expectNoComplaint(service)
	})
}

func TestOlderClaimWinsEvenAgainstAnOlderService(t *testing.T) {
	run(t, func(s site) {
		older := s.create("db", rig.ExternalName("192.0.2.1"))
		holder := s.create("web", rig.ExternalName("192.0.2.2"), rig.Claim("api"))
		s.Equal("the announcement", s.Events(holder, ""),
			[]rig.Event{{Service: "default/web", Source: "pvtz-controller", Type: "Normal", Reason: "PrivateNamePublished",
				Message: "Published api.corp.example"}})
		name := s.watch("api")
		s.Apply(older, rig.Claim("api", "data"))
		s.AuditAndRest()
		s.expectWarning(older, "PrivateNameTaken", "default/web", "api.corp.example")
		s.ExpectAnswer("data", "A", "192.0.2.1")
		s.expectAtRest()
		s.expectProblem("PrivateNameTaken")

		// The name stays with its holder even if that changes while no controller runs.
		s.Stop()
		s.Update(holder, rig.ExternalName("192.0.2.3"))
		s.Restart()
		s.Equal("the answers", history(name), []string{"192.0.2.2", "192.0.2.2 192.0.2.3", "192.0.2.3"})
		s.Equal("the holder's warnings", s.Events(holder, "PrivateNameTaken"), []rig.Event{})
	})
}

func TestNameGoesToTheNextClaimWithoutAGap(t *testing.T) {
	type row struct{ deleted, down bool }
	rig.Each(t, map[string]row{
		"the claim ends": {}, "the Service goes": {deleted: true},
		"the claim ends in downtime": {down: true}, "the Service goes in downtime": {deleted: true, down: true},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			holder := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
			next := s.create("db", rig.ExternalName("192.0.2.2"), rig.Claim("api"), inNamespace("shop"))
			last := s.create("cache", rig.ExternalName("192.0.2.3"), rig.Claim("api"))
			s.expectProblems(map[string]int{"PrivateNameTaken": 2})
			name := s.watch("api")
			if row.down {
				s.Stop()
			}
			if row.deleted {
				s.Remove(holder)
			} else {
				s.Apply(holder, rig.Unannotate(rig.PrivateNames))
			}
			if row.down {
				s.Restart()
			}
			s.Equal("the answers", history(name), []string{"192.0.2.1", "192.0.2.1 192.0.2.2", "192.0.2.2"})
			s.Equal("the announcements", len(s.Events(next, "PrivateNamePublished")), 1)
			told := s.Events(last, "PrivateNameTaken")
			s.Equal("the last is told of the new holder", rig.Mentions(told[len(told)-1].Message, "shop/db"), true)
			s.expectProblem("PrivateNameTaken")
		})
	})
}

func TestBadClaimHoldsUpOnlyItsOwnName(t *testing.T) {
	rig.Each(t, map[string]string{
		"db.shop.svc": "may claim only", "db.shop.svc.corp.example": "may claim only", "pod.db.default.svc": "may claim only",
		"shop.svc": "may claim only", "*.api": "wildcard", "corp.example": "zone itself", "api.example.com": "not within the zone",
		"a_b": "no DNS name",
	}, func(t *testing.T, text string) {
		claim := t.Name()[len("TestBadClaimHoldsUpOnlyItsOwnName/"):]
		run(t, func(s site) {
			service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim(claim, "api"))
			s.ExpectZone(web+" A 192.0.2.1", "api A 192.0.2.1")
			s.expectWarning(service, "InvalidPrivateName", claim, text)
			s.expectProblem("InvalidPrivateName")
			s.Apply(service, rig.Claim("api"))
			s.expectProblems(nil)
		})
	})
}

func TestTypoLosesNoName(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api.corp.example"))
		s.create("db", rig.ExternalName("192.0.2.2"), rig.Claim("api"))
		name := s.watch("api")
		s.Apply(service, rig.Claim("api.crop.example"))
		s.expectWarning(service, "InvalidPrivateName", "api.crop.example")
		s.expectAtRest()
		s.Apply(service, rig.Claim("api.corp.example"))
		s.Equal("the answers", history(name), []string{"192.0.2.1"})
	})
}

func TestServiceTakesItsOwnNameFromAClaim(t *testing.T) {
	run(t, func(s site) {
		claimant := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim(db))
		name := s.watch(db)
		service := s.create("db", rig.ExternalName("192.0.2.2"))
		s.expectWarning(claimant, "PrivateNameTaken", "is the name of the Service default/db")
		s.expectAtRest()
		s.Remove(service)
		s.Equal("the answers", history(name), []string{"192.0.2.1", "192.0.2.1 192.0.2.2", "192.0.2.2", "192.0.2.1 192.0.2.2", "192.0.2.1"})
		s.expectProblems(nil)
	})
}

func TestNameWithAForeignRecordIsNotPublished(t *testing.T) {
	type row struct {
		remark, record string
		audited        bool
	}
	rig.Each(t, map[string]row{
		"made before the last audit": {"", "api A 198.51.100.1", true},
		"made after the last audit":  {"", "api A 198.51.100.1", false},
		"of another type":            {"", "api TXT hello", false},
		"of the official controller": {rig.OfficialRemark, "api A 198.51.100.1", true},
		"of a cluster with our head": {rig.Remark[:49], "api A 198.51.100.1", true},
	}, func(t *testing.T, row row) {
		run(t, func(s site) {
			s.seed(row.remark, row.record)
			if row.audited {
				s.Audit()
			}
			service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
			s.ExpectZone(row.record, web+" A 192.0.2.1")
			s.expectWarning(service, "PrivateNameTaken", "api.corp.example", "someone else's")
			s.expectAtRest()
			s.expectProblem("PrivateNameTaken")
			s.Cloud.RemoveZoneRecord(s.record("api").ID)
			s.Audit()
			s.ExpectAnswer("api", "A", "192.0.2.1")
			s.expectProblems(nil)
		})
	})
}

func TestServiceYieldsItsOwnNameToAForeignRecord(t *testing.T) {
	run(t, func(s site) {
		s.seed("", web+" A 198.51.100.1", db+" TXT hello")
		s.guard(isForeign)
		service, beside := s.create("web", rig.ClusterIP("172.16.0.1")), s.create("db", rig.ExternalName("192.0.2.1"))
		s.ExpectZone(web+" A 198.51.100.1", db+" TXT hello", db+" A 192.0.2.1")
		s.expectWarning(service, "PrivateNameTaken", "198.51.100.1")
		s.Remove(service)
		s.Remove(beside)
		s.expectAtRest()
		s.expectNoComplaint(beside)
	})
}

func TestForeignRecordThatComesLaterIsLeftAndReported(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
		s.seed("by-hand", "api A 198.51.100.1")
		s.guard(isForeign)
		s.Audit()
		s.expectWarning(service, "PrivateNameTaken", "by-hand")
		s.Apply(service, rig.ExternalName("192.0.2.2"))
		s.ExpectAnswer("api", "A", "192.0.2.2", "198.51.100.1")
		s.Remove(service)
		s.ExpectZone("api A 198.51.100.1")
	})
}

func (s site) openGateway(name, claim string) (gateway *gatewayv1.Gateway, host string) {
	s.T.Helper()
	gateway = rig.Gateway(name, rig.Listen(gatewayv1.TCPProtocolType, 80))
	gateway.Annotations = map[string]string{rig.PrivateNames: claim}
	gateway = s.Open(gateway)
	s.Rest()
	return gateway, gateway.Status.Addresses[0].Value
}

func TestGatewayHasOnlyTheNamesThatItClaims(t *testing.T) {
	runWith(t, rig.Options{Nodes: 1, Gateways: true}, func(s site) {
		gateway, host := s.openGateway("web", "edge")
		s.ExpectZone("edge CNAME " + host)
		s.ExpectAnswer("edge", "A", s.Cloud.Resolve(host)...)
		s.Equal("the announcements", len(s.EventsOf("default/gateway/web", "PrivateNamePublished")), 1)

		service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("edge", "api"))
		s.expectWarning(service, "PrivateNameTaken", "the Gateway default/web")
		rig.Change(s.Rig, gateway, rig.Infrastructure(rig.PrivateNames, "edge, api"))
		s.Rest()
		s.Equal("the Gateway's warnings", len(s.EventsOf("default/gateway/web", "PrivateNameTaken")), 1)
		s.ExpectZone("edge CNAME "+host, "api A 192.0.2.1", web+" A 192.0.2.1")
		s.expectAtRest()

		s.Drop(gateway)
		s.Converge()
		s.ExpectZone("edge A 192.0.2.1", "api A 192.0.2.1", web+" A 192.0.2.1")
		s.expectProblems(nil)
	})
}

func TestGatewayThatIsDeletedInDowntimeLosesItsName(t *testing.T) {
	runWith(t, rig.Options{Nodes: 1, Gateways: true}, func(s site) {
		gateway, _ := s.openGateway("web", "edge")
		s.Stop()
		s.Drop(gateway)
		s.Restart()
		s.Converge()
		s.ExpectNothingLeft()
	})
}

func TestTwoClustersShareAZone(t *testing.T) {
	run(t, func(s site) {
		other := site{s.Neighbour()}
		ours := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
		theirs := other.create("web", rig.ClusterIP("172.16.0.2"))
		other.create("db", rig.ExternalName("192.0.2.3"), rig.Claim("api"))
		s.ExpectZone(web+" A 192.0.2.1", "api A 192.0.2.1", db+" A 192.0.2.3")
		s.Equal("the other's remark", s.record(db).Remark, "record.managed.by.ack.ccm.cother")
		other.expectWarning(theirs, "PrivateNameTaken", rig.Remark)
		s.guard(isForeign)
		s.expectAtRest()
		other.expectAtRest()
		s.expectNoComplaint(ours)

		s.Remove(ours)
		other.Audit()
		s.ExpectZone(web+" A 172.16.0.2", webSRV, "api A 192.0.2.3", db+" A 192.0.2.3")
		other.expectProblems(nil)
		s.expectAtRest()
	})
}

// Another cluster without an id has the same remark.
func TestDefaultClusterIDSweepsNothingThatItCannotAccountFor(t *testing.T) {
	prepare(t, func(s site) {
		unknown := []string{db + " A 192.0.2.9", "api A 192.0.2.9"}
		s.seed("record.managed.by.ack.ccm.clusterid", unknown...)
		s.guard(func(sim.ZoneRecord) bool { return true })
		s.StartWith(func(c *rig.Settings) { c.ClusterID = "clusterid" })
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("api", "shop"))
		s.expectWarning(service, "PrivateNameTaken", "api.corp.example")
		s.ExpectZone(append(unknown, web+" A 172.16.0.1", webSRV, "shop A 172.16.0.1")...)
		s.expectAtRest()
		s.Remove(service)
		s.ExpectZone(unknown...)
	})
}

func TestGatewayKeepsItsNameWhileGatewaysCannotBeRead(t *testing.T) {
	runWith(t, rig.Options{Nodes: 1, Gateways: true}, func(s site) {
		_, host := s.openGateway("web", "edge")
		service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("edge"))
		s.Stop()
		var forbidden atomic.Bool
		forbidden.Store(true)
		s.GatewayClient.PrependReactor("list", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return forbidden.Load(), nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "", errors.New("by RBAC"))
		})
		name := s.watch("edge")
		s.Restart()
		s.Apply(service, rig.ExternalName("192.0.2.2"))
		s.ExpectZone("edge CNAME "+host, web+" A 192.0.2.2")
		forbidden.Store(false)
		s.Wait(pastRetries)
		s.expectAtRest()
		s.Equal("the number of answers", len(name.States()), 1)
	})
}

func TestSlipInTheKeyOrTheZonesEndingLosesNoName(t *testing.T) {
	rig.Each(t, map[string][]string{
		"a letter short":    {"alicloud-ccm.io/private-dns-name", "api"},
		"letters swapped":   {"alicloud-ccm.io/private-dsn-names", "api"},
		"the zone's ending": {rig.PrivateNames, "api.corp.exmaple"},
	}, func(t *testing.T, typed []string) {
		run(t, func(s site) {
			service := s.create("web", rig.ExternalName("192.0.2.1"), rig.Claim("api"))
			s.Apply(service, rig.Unannotate(rig.PrivateNames), rig.Annotate(typed...))
			s.ExpectZone(web+" A 192.0.2.1", "api A 192.0.2.1")
			s.expectWarning(service, "InvalidPrivateName", typed[0])
			s.expectAtRest()
		})
	})
}
