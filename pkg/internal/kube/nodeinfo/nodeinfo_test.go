package nodeinfo_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/nodeinfo"
)

func TestParseProviderID(t *testing.T) {
	want := nodeinfo.ProviderID{Region: "cn-hangzhou", InstanceID: "i-abc"}
	for _, text := range []string{
		"cn-hangzhou.i-abc",
		"alicloud://cn-hangzhou.i-abc",
		"alicloud:///cn-hangzhou.i-abc",
		"alibabacloud://my.account/zone-h/cn-hangzhou.i-abc",
		"cn-hangzhou.i-abc.ignored",
	} {
		if got, err := nodeinfo.ParseProviderID(text); err != nil || got != want {
			t.Errorf("ParseProviderID(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", "i-abc", ".i-abc", "cn-hangzhou.", "alicloud://", "ack-hybrid://cn-hangzhou.i-abc",
		"aws:///us-east-1a/i-123", `cn-hangzhou.i-a","i-b`, "cn-hangzhou.i-a b",
	} {
		if got, err := nodeinfo.ParseProviderID(text); err == nil {
			t.Errorf("ParseProviderID(%q) = %v, want an error", text, got)
		}
	}
}

func FuzzParseProviderID(f *testing.F) {
	for _, seed := range []string{"cn-hangzhou.i-abc", "alicloud://a/b.c.d", "ack-hybrid://x.y", "://", "a.b://", "..", "\xff.\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := nodeinfo.ParseProviderID(text)
		if err != nil {
			return
		}
		if !strings.Contains(text, id.String()) {
			t.Errorf("%q gave %q, which it does not contain", text, id)
		}
		if again, err := nodeinfo.ParseProviderID(id.String()); err != nil || again != id {
			t.Errorf("%q does not survive a round trip: %v, %v", id, again, err)
		}
	})
}

func TestKindsOfNode(t *testing.T) {
	const ecs = "cn-hangzhou.i-abc"
	lingjun := "alibabacloud.com/lingjun-worker"
	for _, tc := range []struct {
		providerID, taint string
		labels            map[string]string
		want              string
	}{
		{providerID: ecs, want: "managed"},
		{providerID: ecs, labels: map[string]string{"node-role.kubernetes.io/master": "", "type": "gpu"}, want: "managed"},
		{providerID: ecs, labels: map[string]string{lingjun: "true"}, want: "managed"},
		{providerID: ecs, labels: map[string]string{"service.alibabacloud.com/exclude-node": "false"}, want: "excluded"},
		{providerID: ecs, labels: map[string]string{"service.beta.kubernetes.io/exclude-node": ""}, want: "excluded"},
		{providerID: ecs, labels: map[string]string{"type": "virtual-kubelet"}, want: "virtual"},
		{providerID: ecs, labels: map[string]string{"virtual-kubelet.io/provider": "alibabacloud"}, want: "virtual"},
		{providerID: ecs, labels: map[string]string{"k8s.aliyun.com/vnode": "true"}, want: "virtual"},
		{providerID: "cn-hangzhou-h.cr-1", labels: map[string]string{"alibabacloud.com/node-type": "reserved"}, want: "virtual"},
		{providerID: ecs, taint: "virtual-kubelet.io/provider", want: "virtual"},
		{providerID: ecs, taint: "k8s.aliyun.com/vnode", want: "virtual"},
		{providerID: "ack-hybrid://a.b", want: "hybrid"},
		{providerID: "e01-cn-1", labels: map[string]string{lingjun: "true"}, want: "lingjun"},
		{providerID: "e01-cn-1", labels: map[string]string{lingjun: "true", "alibabacloud.com/lingjun-tianwen-environment": ""}, want: "lingjun tianwen"},
		{taint: "node.cloudprovider.kubernetes.io/uninitialized", want: "uninitialized"},
	} {
		node := &v1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: tc.labels},
			Spec:       v1.NodeSpec{ProviderID: tc.providerID, Taints: []v1.Taint{{Key: tc.taint}}},
		}
		_, managed := nodeinfo.ManagedInstance(node)
		var got []string
		for kind, is := range map[string]bool{
			"managed": managed, "excluded": nodeinfo.IsExcluded(node), "virtual": nodeinfo.IsVirtual(node),
			"hybrid": nodeinfo.IsHybrid(node), "lingjun": nodeinfo.IsLingjun(node), "tianwen": nodeinfo.IsTianwen(node),
			"uninitialized": nodeinfo.IsUninitialized(node),
		} {
			if is {
				got = append(got, kind)
			}
		}
		slices.Sort(got)
		if strings.Join(got, " ") != tc.want {
			t.Errorf("%+v: got %v", tc, got)
		}
	}
}

func TestLatestHeartbeatDecidesACondition(t *testing.T) {
	at := func(status v1.ConditionStatus, second int64) v1.NodeCondition {
		return v1.NodeCondition{Type: v1.NodeReady, Status: status, LastHeartbeatTime: metav1.NewTime(time.Unix(second, 0))}
	}
	node := &v1.Node{Status: v1.NodeStatus{Conditions: []v1.NodeCondition{at("Unknown", 1), at("True", 3), at("False", 2)}}}
	if got := nodeinfo.Condition(node, v1.NodeReady); got != v1.ConditionTrue {
		t.Errorf("Ready = %q, want True", got)
	}
	if got := nodeinfo.Condition(node, v1.NodeNetworkUnavailable); got != "" {
		t.Errorf("a missing condition = %q", got)
	}
}

func TestPodCIDRsAreCanonical(t *testing.T) {
	got := nodeinfo.PodCIDRs(&v1.Node{Spec: v1.NodeSpec{PodCIDR: "172.16.1.7/24"}})
	if want := []netip.Prefix{netip.MustParsePrefix("172.16.1.0/24")}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
