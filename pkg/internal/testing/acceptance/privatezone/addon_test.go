package privatezone

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// The vendor's add-on for virtual nodes does a similar job. Its release notes list the faults that these tests look for.

func TestRecordsWithCertainNamesAreNotDeleted(t *testing.T) {
	run(t, func(s site) {
		long := strings.Repeat("a", 63)
		var services []*v1.Service
		var want []string
		for _, name := range []string{"web.default", "web-2.default", "my-web.default", "web.default-2", "default.web", "svc.svc",
			"web.svc", "svc.default", "corp.example", "web.1", long + "." + long} {
			service, namespace, _ := strings.Cut(name, ".")
			services = append(services, s.create(service, inNamespace(namespace), rig.ExternalName("192.0.2.1")))
			want = append(want, name+".svc A 192.0.2.1")
		}
		s.expectAtRest()
		for i, service := range services {
			s.ExpectZone(want[i:]...)
			s.Delete(service)
		}
		s.expectNoComplaint(services...)
	})
}

func TestRecordsAreNotCreatedAndDeletedInALoop(t *testing.T) {
	runWith(t, rig.Options{DriftPeriod: 10 * time.Second}, func(s site) {
		s.expectWrites(calls{addRecord: 10}, func() {
			s.create("alias", rig.ExternalName("DB.Example.com."), rig.Claim("API", "api", "api.corp.example."))
			s.create("web", rig.ClusterIP("fd00:0:0::A", "172.16.0.1"))
			service := s.createHeadless("db", rig.Host("a", "10.1.0.1"), rig.Host("b", "10.1.0.1"))
			s.SetSlice(rig.Slice(service, "second", rig.Host("a", "10.1.0.1")))
			s.Wait(5 * time.Minute)
		})
	})
}

func TestCreationIsNotSlow(t *testing.T) {
	runWith(t, rig.Options{DocumentedRates: true, Cloud: sim.Options{RateLimits: 1}}, func(s site) {
		var addresses []string
		for i := range 200 {
			addresses = append(addresses, fmt.Sprint("10.1.0.", i))
		}
		large := rig.Service(rig.CLB, "db", rig.Headless)
		s.SetEndpoints(large, hosts(addresses...)...)
		s.Hurry(func() {
			s.Create(large)
			time.Sleep(time.Second)
			s.CreateWeb(rig.ClusterIP("172.16.0.1"))
			time.Sleep(2 * time.Second)
		})
		s.ExpectAnswer(web, "A", "172.16.0.1")
		// The cloud allows 20 additions a second.
		time.Sleep(12 * time.Second)
		s.ExpectAnswer(db, "A", addresses...)
	})
}

func TestRecordsComeBackAfterBeingEnabledAgain(t *testing.T) {
	run(t, func(s site) {
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("api"))
		s.Apply(service, rig.Unannotate(rig.PrivateNames))
		s.Apply(service, rig.Claim("api"))
		s.ExpectAnswer("api", "A", "172.16.0.1")

		s.Options.PrivateZone = false
		s.expectCost(nil, func() {
			s.Restart()
			s.create("db", rig.ExternalName("192.0.2.1"))
		})
		s.Cloud.RemoveZoneRecord(s.record(web).ID)
		s.Options.PrivateZone = true
		s.Restart()
		s.ExpectZone(web+" A 172.16.0.1", webSRV, "api A 172.16.0.1", db+" A 192.0.2.1")
	})
}

func TestHeadlessServiceWithoutPortsOrSelectorGetsItsEndpointsLater(t *testing.T) {
	run(t, func(s site) {
		service := s.create("db", rig.Headless, rig.Ports(), func(s *v1.Service) { s.Spec.Selector = nil })
		s.ExpectZone()
		s.SetEndpoints(service, rig.Host("db-0", "10.1.0.1"))
		s.ExpectZone(db+" A 10.1.0.1", "db-0."+db+" A 10.1.0.1")
		s.expectCost(nil, func() {
			s.SetEndpoints(s.Update(service, rig.Ports(v1.ServicePort{Port: 80})), rig.Host("db-0", "10.1.0.1"))
		})
		s.expectNoComplaint(service)
	})
}

func TestZoneMayHaveALocalDomainName(t *testing.T) {
	prepare(t, func(s site) {
		s.startOn(s.Cloud.AddPrivateZone(sim.PrivateZone{Name: "cluster.local", VPCIDs: []string{sim.VPCID}}).ID)
		service := s.create("web", rig.ClusterIP("172.16.0.1"), rig.Claim("api.cluster.local"))
		s.create("alias", rig.ExternalName("web.default.svc.cluster.local"))
		for _, name := range []string{web, "api", "alias.default.svc"} {
			s.Equal(name, s.Cloud.ResolveName(name+".cluster.local", "A").Values, []string{"172.16.0.1"})
		}
		s.expectAtRest()
		s.expectNoComplaint(service)
	})
}

// Its pods have no subdomain, so their endpoints have no host name.
func TestStatefulSetWithoutServiceNameHasOnlyTheServicesName(t *testing.T) {
	run(t, func(s site) {
		pod := rig.Host("", "10.1.0.1")
		pod.TargetRef = &v1.ObjectReference{Kind: "Pod", Name: "db-0"}
		empty := rig.Host("", "10.1.0.2")
		empty.Hostname = new("")
		service := s.createHeadless("db", pod, empty)
		s.ExpectZone(db+" A 10.1.0.1", db+" A 10.1.0.2", dbPort+" SRV 0 100 8080 "+rig.FullName(db))
		s.expectNoComplaint(service)
	})
}

func TestDeletionWithManyEndpointsLeavesNothing(t *testing.T) {
	run(t, func(s site) {
		service := s.create("db", rig.Headless)
		for slice := range 3 {
			var addresses []string
			for i := range 50 {
				addresses = append(addresses, fmt.Sprintf("10.1.%d.%d", slice, i))
			}
			s.SetSlice(rig.Slice(service, fmt.Sprint(slice), hosts(addresses...)...))
		}
		s.expectAtRest()
		s.expectCost(calls{deleteRecord: 151}, func() { s.Remove(service) })
		s.ExpectZone()
	})
}
