package takeover_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim/takeover"
)

const recorded = `{
  "name": "small",
  "account": {
    "vpc": {"VpcId": "vpc-other", "CidrBlock": "192.168.0.0/16", "RouteTableId": "vtb-other"},
    "vswitches": [{"VSwitchId": "vsw-other", "ZoneId": "cn-hangzhou-h", "CidrBlock": "192.168.0.0/24"}],
    "instances": [{"InstanceId": "i-one", "VpcAttributes": {"VSwitchId": "vsw-other"}}],
    "networkInterfaces": [{"NetworkInterfaceId": "eni-one", "Type": "Primary", "InstanceId": "i-one", "PrivateIpAddress": "192.168.0.10"}]
  },
  "userCalls": [{"product": "slb", "action": "CreateLoadBalancer", "response": {"LoadBalancerId": "lb-theirs"}}],
  "writes": [
    {"product": "slb", "action": "CreateLoadBalancer", "params": {"LoadBalancerName": "a1111111122223333444455555555555"},
     "response": {"LoadBalancerId": "lb-ours", "Address": "203.0.113.1"}},
    {"product": "slb", "action": "CreateVServerGroup", "response": {"VServerGroupId": "rsp-ours"},
     "params": {"LoadBalancerId": "lb-ours", "BackendServers": "[{\"serverId\":\"i-one\",\"port\":80,\"NodeName\":null}]"}}
  ],
  "kubernetes": {"service": {"metadata": {"uid": "11111111-2222-3333-4444-555555555555"}, "ip": "203.0.113.1"}}
}`

func TestReplayKeepsIDsAndSubstitutesTheRest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "small.json")
	if err := os.WriteFile(path, []byte(recorded), 0o600); err != nil {
		t.Fatal(err)
	}
	recording, err := takeover.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	cloud := sim.Start(t, sim.Options{})
	const uid = "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"
	objects, err := recording.Replay(cloud, takeover.Options{ServiceUID: uid, Substitute: map[string]string{"i-one": "i-two"}})
	if err != nil {
		t.Fatal(err)
	}

	if diff := cmp.Diff([]string{"CLB lb-ours", "CLB server group rsp-ours"}, cloud.Leftovers()); diff != "" {
		t.Errorf("leftovers (-want +got):\n%s", diff)
	}
	if _, exists := cloud.CLB("lb-theirs"); !exists {
		t.Error("the user's own balancer is missing")
	}
	lb, _ := cloud.CLB("lb-ours")
	if want := "aaaaaaaaabbbbccccddddeeeeeeeeeee"; lb.Name != want {
		t.Errorf("the balancer is named %s, want %s", lb.Name, want)
	}
	want := []sim.Backend{{ServerID: "i-two", Type: "ecs", IP: "192.168.0.10", Port: 80, Weight: 100}}
	if diff := cmp.Diff(want, lb.Group("rsp-ours").Backends); diff != "" {
		t.Errorf("backends (-want +got):\n%s", diff)
	}
	if service := string(objects.Service); !strings.Contains(service, uid) || !strings.Contains(service, lb.Address) {
		t.Errorf("the Service %s lacks the UID %s or the address %s", service, uid, lb.Address)
	}
}
