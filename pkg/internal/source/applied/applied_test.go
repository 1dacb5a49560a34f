package applied_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/applied"
)

func service(annotations map[string]string) *v1.Service {
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{UID: "uid-1", Annotations: annotations},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: v1.ServiceExternalTrafficPolicyCluster,
			Ports: []v1.ServicePort{{Port: 80, NodePort: 30080, Protocol: v1.ProtocolTCP, TargetPort: intstr.FromInt32(8080)}}}}
}

func TestHashVectors(t *testing.T) {
	network := service(map[string]string{"service.beta.kubernetes.io/alibaba-cloud-loadbalancer-id": "nlb-1"})
	network.Spec.LoadBalancerClass = new("alibabacloud.com/nlb")
	for want, s := range map[string]*v1.Service{
		"96f1f447bd09ba7db652c888f47f01e67d52c4e6279a9ce3431a9168": service(nil),
		"5eae5d43f8646a31d39a2fb940840178fe8ce2183388b09549fbd041": network,
	} {
		if got := applied.Hash(s); got != want {
			t.Errorf("the hash is %s, want %s", got, want)
		}
		if s.Labels = map[string]string{applied.HashLabel: strings.ToUpper(want)}; !applied.HashMatches(s) {
			t.Errorf("%s does not match in upper case", want)
		}
		if s.Spec.Ports[0].Port++; applied.HashMatches(s) {
			t.Errorf("%s still matches after an edit", want)
		}
	}
}

func TestHashCoversTheOfficialText(t *testing.T) {
	const head = "- - nodePort: 30080\n    port: 80\n    protocol: TCP\n    targetPort: 8080\n- LoadBalancer\n- Cluster\n"
	words := func(count int) string { return strings.TrimSpace(strings.Repeat("123456789 ", count)) }
	ranged, unhashed := service(nil), service(map[string]string{"empty": "", "alibabacloud.com/reconcile.hash": "x"})
	ranged.Spec.LoadBalancerSourceRanges = []string{"203.0.113.0/24"}
	unhashed.Spec.SessionAffinity, unhashed.Labels = v1.ServiceAffinityClientIP, map[string]string{"a": "b"}
	for rest, s := range map[string]*v1.Service{
		"":                           unhashed,
		"- - 203.0.113.0/24\n":       ranged,
		"- a: \"0\"\n  b: \"on\"\n":  service(map[string]string{"b": "on", "a": "0"}),
		"- a: '{\"v\":1}'\n":         service(map[string]string{"a": `{"v":1}`}),
		"- a: |\n    one\n    two\n": service(map[string]string{"a": "one\ntwo\n"}),
		// Long text folds at the first space after column 80.
		"- a: " + words(8) + "\n    " + words(2) + "\n": service(map[string]string{"a": words(10)}),
		"- a: " + strings.Repeat("x", 200) + "\n":       service(map[string]string{"a": strings.Repeat("x", 200)}),
	} {
		if applied.Hash(s) != fmt.Sprintf("%x", sha256.Sum224([]byte(head+rest))) {
			t.Errorf("the hash is not that of the text\n%s", head+rest)
		}
	}
}

// Clusters hold this text, so it must be read and written like this for ever.
func TestRecordFormat(t *testing.T) {
	const text = `{"v":1,"uid":"uid-1","instance":"lb-1","reused":true,"creating":"n.p","hash":"h","settings":["scheduler"],"tags":["team"],` +
		`"sharedGroups":["rsp-1"],"firewall":true,"certificates":true,"elasticIP":"203.0.113.1","adopted":true,"held":{"spec.sessionAffinity":"ba7816bf"}}`
	want := applied.Record{Version: 1, UID: "uid-1", Part: applied.Part{Instance: "lb-1", Reused: true, Creating: "n.p", Hash: "h", Settings: []setting.Key{"scheduler"},
		Tags: []string{"team"}, SharedGroups: []string{"rsp-1"}, Firewall: true, Certificates: true, ElasticIP: "203.0.113.1"}, Adopted: true,
		Held: map[string]string{"spec.sessionAffinity": "ba7816bf"}}
	got, found, err := applied.Read(service(map[string]string{"alicloud-ccm.io/applied": text}))
	if diff := cmp.Diff(want, got); diff != "" || !found || err != nil {
		t.Errorf("found %v, error %v (-want +got):\n%s", found, err, diff)
	}
	if want.String() != text {
		t.Errorf("the record is written as %s", want)
	}
	if !applied.NewHolds(got.Held).Hold("spec.sessionAffinity", "abc") {
		t.Error("a recorded digest no longer stands for its value")
	}
}

func TestUnusableRecords(t *testing.T) {
	for text, newer := range map[string]bool{
		"": false, "null": false, "[]": false, `{"v":1,"uid":"uid-1","instance":"lb`: false,
		`{"v":1,"uid":"uid-1","instance":"lb-1","tags":7}`: false,
		`{"uid":"uid-1","instance":"lb-1"}`:                false,
		`{"v":1,"uid":"other","instance":"lb-1"}`:          false,
		`{"v":2,"uid":"other"}`:                            false,
		`{"v":2,"uid":"uid-1","instance":{"id":"lb-1"}}`:   true,
	} {
		record, found, err := applied.Read(service(map[string]string{annotation.Record: text}))
		if found || (err != nil) != newer || record.String() != `{"v":1,"uid":"uid-1"}` {
			t.Errorf("%s is read as %s, found %v, error %v", text, record, found, err)
		}
	}
}

func TestAHoldEndsForGoodWhenItsValueChanges(t *testing.T) {
	first := applied.TakeoverHolds(service(nil))
	if !first.Hold("a", "1") || !first.Hold("b", "1") {
		t.Fatal("a takeover does not hold every field")
	}
	second := applied.NewHolds(first.Active())
	if !second.Hold("a", "1") || second.Hold("b", "2") || second.Hold("c", "1") {
		t.Errorf("after an edit of b, the holds are %v", second.Active())
	}
	if applied.NewHolds(second.Active()).Hold("b", "1") {
		t.Error("the old value brings the hold back")
	}
}
