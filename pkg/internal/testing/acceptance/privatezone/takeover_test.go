package privatezone

import (
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// officialWeb is what the official controller is documented to write for a ClusterIP Service.
func officialWeb() []string {
	return []string{web + " A 172.16.0.1", "1.0.16.172 PTR " + web, webPort + " SRV 0 100 8080 " + web}
}

// inherit leaves records as the official controller does, with a TTL that is not our default.
func (s site) inherit(lines ...string) {
	s.seed(rig.OfficialRemark, lines...)
	for _, record := range s.records() {
		s.Cloud.EditZoneRecord(record.ID, func(r *sim.ZoneRecord) { r.TTL = 30 })
	}
}

func (s site) inheritWeb(edits ...rig.Edit) *v1.Service {
	s.inherit(officialWeb()...)
	return s.create("web", append(edits, rig.ClusterIP("172.16.0.1"))...)
}

func TestTakeoverWritesNothingThatIsRight(t *testing.T) {
	rig.Each(t, roles(), func(t *testing.T, full bool) {
		prepare(t, func(s site) {
			if !full {
				s.useOldRole()
			}
			byName := v1.ServicePort{Port: 80, TargetPort: intstr.FromString("http")}
			services := []*v1.Service{
				s.inheritWeb(), s.createHeadless("db", hosts("10.1.0.1", "10.1.0.2")...),
				s.create("alias", rig.ExternalName("db.example.com")), s.create("address", rig.ExternalName("192.0.2.7")),
				s.create("both", rig.ClusterIP("fd00::1a", "172.16.0.2"), rig.Ports(byName)),
			}
			s.SetEndpoints(services[4], hosts("10.1.0.3")...)
			s.inherit(db+" A 10.1.0.1", db+" A 10.1.0.2", "2.0.1.10 PTR "+db, dbPort+" SRV 0 100 8080 "+db,
				"alias.default.svc CNAME db.example.com", "address.default.svc A 192.0.2.7",
				"both.default.svc A 172.16.0.2", "both.default.svc AAAA fd00::1a", "a.1.0.0.d.f PTR both.default.svc",
				"_._tcp.both.default.svc SRV 0 100 8080 both.default.svc")
			s.expectCost(calls{describeZone: 1, listRecords: 1}, s.Restart)
			s.expectAtRest()
			s.expectNoComplaint(services...)
			s.Equal("the records in the metric", s.Metric("ccm_private_zone_records"), 13.0)

			for _, service := range services {
				s.Remove(service)
			}
			s.ExpectZone()
		})
	})
}

func TestTakeoverMendsWhatTheOfficialControllerHasLeft(t *testing.T) {
	prepare(t, func(s site) {
		s.useOldRole()
		services := []*v1.Service{
			s.inheritWeb(), s.createHeadless("db"), s.create("alias", rig.ExternalName("db.example.com")),
			s.create("six", rig.ExternalName("fd00::1")), s.createHeadless("set", rig.Host("set-0", "10.1.0.5")),
		}
		right := []string{"six.default.svc AAAA fd00::1", "set.default.svc A 10.1.0.5"}
		s.inherit(right...)
		s.inherit(
			"9.0.16.172 PTR "+web, "_removed._tcp."+web+" SRV 0 100 9090 "+web,
			db+" A 10.1.0.1", "1.0.1.10 PTR "+db, // The last endpoint has gone.
			"alias.default.svc A 172.16.0.3", // The Service has become an ExternalName.
			"six.default.svc AAAA fd00::1", "six.default.svc AAAA fd00::2",
		)
		s.Restart()
		s.ExpectZone(slices.Concat(officialWeb(), right, []string{
			"alias.default.svc CNAME db.example.com", "set-0.set.default.svc A 10.1.0.5",
			"_tcp-80._tcp.set.default.svc SRV 0 100 8080 set-0.set.default.svc",
		})...)
		s.expectAtRest()
		s.expectNoComplaint(services...)
	})
}

func TestOfficialFormsGoWhenTheyNoLongerFit(t *testing.T) {
	prepare(t, func(s site) {
		service := s.inheritWeb()
		s.Restart()
		s.Apply(service, func(s *v1.Service) { s.Spec.Ports[0].TargetPort = intstr.FromInt32(9090) })
		s.ExpectZone(web+" A 172.16.0.1", "1.0.16.172 PTR "+web, webSRV)
		s.Apply(service, rig.ExternalName("db.example.com"))
		s.ExpectZone(web + " CNAME db.example.com")
		s.expectAtRest()
		s.Remove(service)
		s.ExpectZone()
	})
}

func TestCompleteAdoptionReplacesTheOfficialForms(t *testing.T) {
	rig.Each(t, map[string]func(site, *v1.Service){
		"by the flag": func(s site, _ *v1.Service) {
			s.Options.Configure = func(o *rig.ProviderOptions) { o.Defaults = rig.ClusterDefault("adoption", "complete") }
			s.Restart()
		},
		"by the annotation": func(s site, service *v1.Service) { s.Apply(service, rig.Annotate(rig.Adoption, "complete")) },
	}, func(t *testing.T, complete func(site, *v1.Service)) {
		prepare(t, func(s site) {
			service := s.inheritWeb()
			s.Restart()
			port := s.Cloud.WatchName(rig.FullName(webPort), "SRV")
			s.expectWrites(calls{addRecord: 1, deleteRecord: 2, updateRecord: 1}, func() { complete(s, service) })
			s.ExpectZone(web+" A 172.16.0.1", webSRV)
			s.Equal("the TTL", s.record(web).TTL, 60)
			s.Equal("the gaps", port.Gaps(), 0)
			s.expectAtRest()
		})
	})
}

func TestRoleThatMayNotChangeATTLIsNoProblem(t *testing.T) {
	prepare(t, func(s site) {
		s.useOldRole()
		service := s.inheritWeb(rig.Annotate(rig.Adoption, "complete"))
		s.expectWrites(calls{addRecord: 1, deleteRecord: 2, updateRecord: 1}, func() {
			s.Start()
			s.Wait(pastRetries)
		})
		s.expectNoComplaint(service)
		s.Equal("the TTLs", []int{s.record(web).TTL, s.record(webPort).TTL}, []int{30, 60})
		s.deny()
		s.Audit()
		s.Equal("the TTL with the permission", s.record(web).TTL, 60)
	})
}

func TestOthersRecordsAreNeverTouched(t *testing.T) {
	prepare(t, func(s site) {
		s.seed("", "@ MX mail.example.com", "* A 198.51.100.1", "note."+web+" TXT hello", "1.0.16.172 PTR "+web)
		s.seed("record.managed.by.ack.ccm.cother", db+" A 192.0.2.9", "pod."+web+" A 192.0.2.9")
		s.seed("not.record.managed.by.ack.ccm", "old."+web+" A 192.0.2.9")
		// No Service of this cluster has these names, so they may be another cluster's.
		s.seed(rig.OfficialRemark, "gone.default.svc A 192.0.2.8", "8.2.0.192 PTR gone.default.svc", "api A 192.0.2.8")
		foreign := s.Zone()
		s.guard(isForeign)
		service := s.create("web", rig.ClusterIP("172.16.0.1"))
		s.Restart()
		s.ExpectAnswer(web, "A", "172.16.0.1")
		s.Equal("the records in the metric", s.Metric("ccm_private_zone_records"), 2.0)
		s.Remove(service)
		s.expectAtRest()
		s.ExpectZone(foreign...)
	})
}

func TestOldRoleKeepsWhatTheFullRoleHasWritten(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("api.corp.example"))
		s.createHeadless("db", rig.Host("db-0", "10.1.0.1"))
		s.useOldRole()
		s.expectAtRest()
		s.expectWarning(service, "PrivateZoneForbidden", "api.corp.example", "pvtz:DescribeZoneInfo")
		s.deny()
		s.expectAtRest()
		s.expectProblems(nil)
	})
}

func TestTakeoverOfABalancersName(t *testing.T) {
	rig.Each(t, map[string]rig.Kind{"CLB": rig.CLB, "NLB": rig.NLB}, func(t *testing.T, kind rig.Kind) {
		withANode(t, func(s site) {
			s.Kind, s.Options.PrivateZone = kind, false
			s.Start()
			service := s.Serve("web")
			s.Inherit(service)
			address := s.Published(service)
			// The official controller cannot write a record for a host name.
			official, missing := []string{webPort + " SRV 0 100 8080 " + web}, []string{web + " CNAME " + address}
			if kind == rig.CLB {
				numbers := strings.Split(address, ".")
				slices.Reverse(numbers)
				official, missing = append(official, web+" A "+address, strings.Join(numbers, ".")+" PTR "+web), nil
			}
			s.inherit(official...)
			s.useOldRole()
			s.Options.PrivateZone = true
			s.expectWrites(rig.Pick(kind, nil, calls{addRecord: 1}), s.Restart)
			s.ExpectZone(append(official, missing...)...)
			s.Remove(service)
			s.ExpectZone()
			s.expectNoComplaint(service)
		})
	})
}
