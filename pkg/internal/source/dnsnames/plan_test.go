package dnsnames

import (
	"testing"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	ours     = ourRemark + " "
	official = OfficialRemark + " "
)

func TestOnlyProvenRecordsAreSwept(t *testing.T) {
	wantPlans(t, bookOf(testZone, zoneOf(
		ours+"gone.shop.svc A 10.0.0.1",
		official+"former.shop.svc A 10.0.0.2",
		ourRemark+"2 neighbour.shop.svc A 10.0.0.3",
		"mine gone.shop.svc A 10.0.0.4",
		official+"web.shop.svc A 10.0.0.5",
		official+"web.shop.svc A 10.0.0.6",
		official+"xweb.shop.svc A 10.0.0.7",
	), service("web", "10.0.0.5", 0, "")),
		"delete gone.shop.svc A 10.0.0.1",
		"delete web.shop.svc A 10.0.0.6")
}

func TestOfficialFormsStayWhileTheyFit(t *testing.T) {
	records := func() []string {
		return []string{
			official + "web.shop.svc A 10.0.0.5",
			official + "5.0.0.10 PTR web.shop.svc",
			official + "_http._tcp.web.shop.svc SRV 0 100 8080 web.shop.svc",
		}
	}
	web := service("web", "10.0.0.5", 0, "")
	web.Spec.Ports = []v1.ServicePort{{Name: "http", Port: 80, TargetPort: intstr.FromInt32(8080)}}
	wantPlans(t, bookOf(testZone, zoneOf(records()...), web))

	complete := bookOf(testZone, zoneOf(records()...), web)
	complete.CompleteAdoption = true
	replaced := []string{
		"add _http._tcp.web.shop.svc SRV 0 100 80 web.shop.svc.corp.example",
		"delete _http._tcp.web.shop.svc SRV 0 100 8080 web.shop.svc",
		"delete 5.0.0.10 PTR web.shop.svc",
	}
	wantPlans(t, complete, replaced...)

	web.Spec.Ports[0].TargetPort = intstr.FromInt32(9090)
	wantPlans(t, bookOf(testZone, zoneOf(records()...), web), replaced[:2]...)
}

func TestLosingTheNameOfTheZoneRewritesNothing(t *testing.T) {
	web := service("web", "10.0.0.5", 0, "api.corp.example")
	web.Spec.Ports = []v1.ServicePort{{Name: "http", Port: 80}}
	wantPlans(t, bookOf("", zoneOf(
		ours+"web.shop.svc A 10.0.0.5",
		ours+"api A 10.0.0.5",
		ours+"_http._tcp.web.shop.svc SRV 0 100 80 web.shop.svc.corp.example",
	), web), "web: PrivateZoneForbidden")
}

func TestAClaimOutlastsARestartAgainstAnOlderObject(t *testing.T) {
	// The holder's address has changed meanwhile.
	wantPlans(t, bookOf(testZone, zoneOf(
		ours+"older.shop.svc A 10.0.0.1",
		ours+"holder.shop.svc A 10.0.0.2",
		ours+"api A 10.0.0.2",
	), service("older", "10.0.0.1", 0, "api"), service("holder", "10.0.0.3", 1, "api")),
		"add api A 10.0.0.3", "delete api A 10.0.0.2", "older: PrivateNameTaken",
		"add holder.shop.svc A 10.0.0.3", "delete holder.shop.svc A 10.0.0.2")
}

func TestANameIsNoAliasOfItself(t *testing.T) {
	web := service("web", "", 0, "api")
	web.Spec = v1.ServiceSpec{Type: v1.ServiceTypeExternalName, ExternalName: "api.corp.example."}
	wantPlans(t, bookOf(testZone, nil, web), "web: InvalidPrivateName", "add web.shop.svc CNAME api.corp.example")
}
