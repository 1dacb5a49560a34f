package ecs_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func connect(url string) *ecs.Client {
	return must(ecs.New(must(openapi.New(openapi.Options{
		Products: openapi.Products{ecs.Product()},
		Region:   sim.Region, PlainHTTP: true, Endpoints: map[string]string{ecs.Name: strings.TrimPrefix(url, "http://")},
		Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret},
	})), sim.VPCID))
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.IgnoreFields(ecs.Rule{}, "ID")); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// answering returns a client of a server that gives every call the same answer.
func answering(t *testing.T, body string) *ecs.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, body) }))
	t.Cleanup(server.Close)
	return connect(server.URL)
}

func TestInstanceAddressesInOrderWithoutNATOrSecondaryInterfaces(t *testing.T) {
	client := answering(t, `{"RequestId":"1","Instances":{"Instance":[{"InstanceId":"i-unasked"},{"InstanceId":"i-1",
		"PublicIpAddress":{"IpAddress":["203.0.113.1"]},"EipAddress":{"IpAddress":"203.0.113.2"},"InnerIpAddress":{"IpAddress":["10.9.0.1"]},
		"VpcAttributes":{"NatIpAddress":"203.0.113.3","PrivateIpAddress":{"IpAddress":["10.0.0.1"]}},
		"NetworkInterfaces":{"NetworkInterface":[
			{"Type":"Secondary","NetworkInterfaceId":"eni-2","PrimaryIpAddress":"10.0.0.2","Ipv6Sets":{"Ipv6Set":[{"Ipv6Address":"2001:db8::2"}]}},
			{"Type":"Primary","NetworkInterfaceId":"eni-1","Ipv6Sets":{"Ipv6Set":[{"Ipv6Address":"2001:db8::1"}]}}]}}]}}`)
	found := must(client.Instances(t.Context(), sim.Region, []string{"i-1"}))
	got := found["i-1"]
	equal(t, "instances", len(found), 1)
	equal(t, "addresses", fmt.Sprint(got.Public, got.Private, got.IPv6, got.PrimaryInterfaceID),
		"[203.0.113.1 203.0.113.2] [10.9.0.1 10.0.0.1] [2001:db8::1]eni-1")
}

func TestAnswerThatProvesNothingIsNoAbsence(t *testing.T) {
	for _, body := range []string{`{"RequestId":"1"}`, `{"Instances":{"Instance":[]}}`} {
		if absent, err := answering(t, body).AbsentInstances(t.Context(), []string{"i-1"}); err == nil {
			t.Errorf("%s, also to the permission check, gave %v and no error", body, absent)
		}
	}
}

func TestListThatRepeatsItsPageEnds(t *testing.T) {
	const body = `{"RequestId":"1","NextToken":"again","SecurityGroupId":"sg-1",
		"Instances":{"Instance":FULL},"NetworkInterfaceSets":{"NetworkInterfaceSet":FULL},
		"SecurityGroups":{"SecurityGroup":FULL},"Permissions":{"Permission":FULL}}`
	client := answering(t, strings.ReplaceAll(body, "FULL", "[{}"+strings.Repeat(",{}", 999)+"]"))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	errs := map[string]error{}
	_, errs["instances"] = client.InstancesByHostName(ctx, []string{"worker"}, "")
	_, errs["interfaces"] = client.SourceDestChecks(ctx, sim.Region, []string{"eni-1"})
	_, errs["security groups"] = client.SecurityGroupsByTag(ctx, "owner", "a")
	_, errs["rules"] = client.Rules(ctx, "sg-1")
	for list, err := range errs {
		if err == nil || !strings.Contains(err.Error(), "the same page again") {
			t.Errorf("listing %s gave %v, want the repeated page as the error", list, err)
		}
	}
}

func TestInterfacesByAddress(t *testing.T) {
	cloud := sim.Start(t, sim.Options{LogDir: os.Getenv("CALL_LOG_DIR")})
	client := connect(cloud.URL())
	equal(t, "no addresses", len(must(client.InterfacesByAddress(t.Context(), nil))), 0)

	instance := cloud.AddInstance(sim.Instance{})
	cloud.AddPodAddress(instance.ID, "10.2.0.1") // on the same interface, but not asked about
	want := map[netip.Addr]string{netip.MustParseAddr("2001:db8::1"): cloud.AddPodAddress(instance.ID, "2001:db8::1")}
	for i := range 150 {
		address := netip.AddrFrom4([4]byte{10, 1, 0, byte(i)})
		want[address] = cloud.AddPodAddress([]string{instance.ID, ""}[i%2], address.String())
	}
	elsewhere := cloud.AddVSwitch(sim.VSwitch{VPCID: cloud.AddVPC(sim.VPC{}).ID, CIDR: "192.168.0.0/24"})
	cloud.AddENI(sim.ENI{VSwitchID: elsewhere.ID, IPs: []string{"192.168.0.1"}})
	asked := []netip.Addr{netip.MustParseAddr("192.168.0.1"), netip.MustParseAddr("10.3.0.1")}
	for address := range want {
		asked = append(asked, address, address)
	}
	equal(t, "interfaces", must(client.InterfacesByAddress(t.Context(), asked)), want)
	equal(t, "calls: three by address, and for the two strangers one among trunk members and one for prefixes", cloud.Count(), 5)

	cloud.ResetCalls()
	must(client.InterfacesByAddress(t.Context(), asked[:2]))
	equal(t, "calls for the strangers a moment later", cloud.Count(), 2)
}

func TestSecurityGroupFromCreationToDeletion(t *testing.T) {
	cloud := sim.Start(t, sim.Options{LiftQuotas: true, LogDir: os.Getenv("CALL_LOG_DIR")})
	client, ctx := connect(cloud.URL()), t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cloud.AddSecurityGroup(sim.SecurityGroup{Tags: map[string]string{"owner": "b"}})
	cloud.Inject(sim.Fault{Match: sim.Match{Action: "CreateSecurityGroup"}, Times: 1, LoseReply: true})
	group := ecs.SecurityGroup{Name: "k8s-nlb-a", Description: "k8s.a", VPCID: sim.VPCID, ResourceGroupID: sim.ResourceGroupID, Tags: map[string]string{"owner": "a"}}
	group.ID = must(client.CreateSecurityGroup(ctx, group))
	equal(t, "groups", must(client.SecurityGroupsByTag(ctx, "owner", "a")), []ecs.SecurityGroup{group})
	equal(t, "type", cloud.SecurityGroups()[1].Type, "enterprise")

	rules := []ecs.Rule{
		{Source: netip.MustParsePrefix("0.0.0.0/0"), Priority: 100, Description: "k8s.a"},
		{Source: netip.MustParsePrefix("2001:db8::/32"), Priority: 1, Accept: true},
	}
	for i := range 120 {
		rules = append(rules, ecs.Rule{Source: netip.PrefixFrom(netip.AddrFrom4([4]byte{203, 0, 113, byte(i)}), 32), Priority: 1, Accept: true})
	}
	check(client.Authorize(ctx, group.ID, rules))
	must(cloud.Console(sim.ProductECS, "AuthorizeSecurityGroup", map[string]string{
		"SecurityGroupId": group.ID, "Permissions.1.IpProtocol": "TCP", "Permissions.1.PortRange": "22/22", "Permissions.1.SourceCidrIp": "203.0.113.0/32",
	}))
	foreign := ecs.Rule{Source: netip.MustParsePrefix("203.0.113.0/32"), Accept: true, Priority: 1, Protocol: "TCP", FromPort: 22, ToPort: 22}
	listed := must(client.Rules(ctx, group.ID))
	equal(t, "rules", listed, append(slices.Clone(rules), foreign))

	check(client.Revoke(ctx, group.ID, listed[:1]))
	check(client.Revoke(ctx, group.ID, listed[:2])) // one of which is gone
	check(client.Revoke(ctx, group.ID, rules[2:]))  // without IDs
	equal(t, "rules left", must(client.Rules(ctx, group.ID)), []ecs.Rule{foreign})

	check(client.DeleteSecurityGroup(ctx, group.ID))
	check(client.DeleteSecurityGroup(ctx, group.ID))
	equal(t, "leftovers", len(cloud.Leftovers()), 0)
}
