package world

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func TestNamesAreLookedUpOverDNS(t *testing.T) {
	w := worlds.New(t, Options{NoController: true})
	name := PrivateName(w.CreateService(CLB("web")))
	w.WaitResolves(name)
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "web.default.svc", Type: "CNAME", Value: InZone("host")})
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "host", Type: "A", Value: "10.0.0.1"})
	w.Cloud.AddZoneRecord(sim.ZoneRecord{Name: "host", Type: "AAAA", Value: "2001:db8::1"})
	w.WaitResolves(name, "2001:db8::1", "10.0.0.1")
}

func TestOwnOptionsWinOverThePrivateZones(t *testing.T) {
	own := ControllerOptions{Flags: []string{"--controllers=pvtz"}, Config: map[string]any{"privateZoneId": nil}}
	if diff := cmp.Diff(own, WithPrivateZone(own)); diff != "" {
		t.Errorf("the options (-want +got):\n%s", diff)
	}
}
