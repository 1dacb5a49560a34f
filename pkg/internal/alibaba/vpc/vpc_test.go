package vpc_test

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) (*sim.Cloud, *vpc.Client) {
	cloud := sim.Start(t, sim.Options{LogDir: os.Getenv("CALL_LOG_DIR")})
	return cloud, must(vpc.New(must(openapi.New(openapi.Options{
		Products: openapi.Products{vpc.Product()},
		Region:   sim.Region, PlainHTTP: true, Endpoints: map[string]string{vpc.Name: strings.TrimPrefix(cloud.URL(), "http://")},
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	})), sim.VPCID))
}

func TestVSwitchesAndRanges(t *testing.T) {
	cloud, client := start(t)
	cloud.AddVSwitch(sim.VSwitch{VPCID: cloud.AddVPC(sim.VPC{}).ID, CIDR: "192.168.0.0/24"})
	table := cloud.AddRouteTable(sim.RouteTable{}).ID
	var last sim.VSwitch
	for i := range 60 {
		last = cloud.AddVSwitch(sim.VSwitch{CIDR: fmt.Sprintf("10.32.%d.0/24", i), RouteTableID: table})
	}
	got := must(client.VSwitches(t.Context()))
	if want := (vpc.VSwitch{ID: last.ID, Zone: sim.ZoneH, RouteTableID: table, FreeAddresses: 252}); len(got) != 62 || got[61] != want || cloud.Count() != 2 {
		t.Errorf("got %v in %d calls, want 62 in two, ending with %v", got, cloud.Count(), want)
	}
	if got := fmt.Sprint(must(client.CIDRs(t.Context()))); got != "[10.0.0.0/8 2001:db8:0:100::/56]" {
		t.Errorf("ranges = %s", got)
	}
}

func TestEIPIsBoundAndUnbound(t *testing.T) {
	cloud, client := start(t)
	ctx := t.Context()
	must(cloud.Console(sim.ProductSLB, "CreateLoadBalancer", map[string]string{"AddressType": "intranet", "VSwitchId": sim.VSwitchH, "InstanceChargeType": "PayByCLCU"}))
	lb := cloud.CLBs()[0].ID
	cloud.AddEIP(sim.EIP{})
	seeded := cloud.AddEIP(sim.EIP{})

	for address, want := range map[string]string{seeded.Address: seeded.ID, "198.51.100.250": "", "": ""} {
		if eip, found, err := client.EIPByAddress(ctx, address); err != nil || eip.ID != want || found != (want != "") {
			t.Errorf("EIPByAddress(%q) = %v, %t, %v", address, eip, found, err)
		}
	}
	if err := client.AssociateEIPWithCLB(ctx, seeded.ID, lb); err != nil {
		t.Fatal(err)
	}
	if got := must(client.EIPsOfCLB(ctx, lb)); len(got) != 1 || got[0].Address != seeded.Address || got[0].InstanceType != vpc.InstanceTypeCLB {
		t.Errorf("bound EIPs = %v", got)
	}
	if err := client.UnassociateEIPFromCLB(ctx, seeded.ID, lb); err != nil {
		t.Fatal(err)
	}
	if got := must(client.EIPsOfCLB(ctx, lb)); len(got) != 0 {
		t.Errorf("bound EIPs after unbinding = %v", got)
	}
}

func TestRoutesFollowTokensAndRefusalsNameTheirRoute(t *testing.T) {
	cloud, client := start(t)
	hop := cloud.AddInstance(sim.Instance{}).ID
	for i := range 150 {
		cloud.AddRoute(sim.Route{Destination: fmt.Sprintf("172.16.%d.0/24", i), NextHopID: hop})
	}
	if got := must(client.Routes(t.Context(), sim.RouteTableID)); len(got) != 150 || cloud.Count() != 2 {
		t.Errorf("%d routes in %d calls, want 150 in 2", len(got), cloud.Count())
	}
	taken, free := netip.MustParsePrefix("172.16.0.0/24"), netip.MustParsePrefix("172.17.0.0/24")
	refused := must(client.CreateRoutes(t.Context(), sim.RouteTableID, []vpc.Route{{Destination: taken, InstanceID: hop}, {Destination: free, InstanceID: hop}}))
	if len(refused) != 1 || !openapi.IsConflict(refused[taken]) {
		t.Errorf("refused = %v, want only a conflict at %s", refused, taken)
	}
}
