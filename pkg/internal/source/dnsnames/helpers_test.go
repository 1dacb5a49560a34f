package dnsnames

import (
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/config"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

const (
	testZone    = "corp.example"
	testCluster = "east"
	ourRemark   = "record.managed.by.ack.ccm.east"
)

// service returns a ClusterIP Service of the namespace shop, created so many seconds into the test.
func service(name, ip string, created int64, claims string) *v1.Service {
	return &v1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(time.Unix(created, 0)),
			Annotations: map[string]string{string(annotation.PrivateDNSNames): claims},
		},
		Spec: v1.ServiceSpec{Type: v1.ServiceTypeClusterIP, ClusterIP: ip},
	}
}

// zoneOf reads lines of the form "remark name type value".
func zoneOf(lines ...string) (records []pvtz.Record) {
	for i, line := range lines {
		fields := strings.SplitN(line, " ", 4)
		entry := pvtz.NewEntry(fields[1], pvtz.Type(fields[2]), fields[3])
		records = append(records, pvtz.Record{Entry: entry, ID: int64(i + 1), TTL: pvtz.DefaultTTL, Remark: fields[0]})
	}
	return records
}

func bookOf(zone string, records []pvtz.Record, owners ...*v1.Service) *Book {
	book := NewBook(Options{Settings: config.Settings{ClusterID: testCluster}}, func(*v1.Service) []*discoveryv1.EndpointSlice { return nil })
	for _, owner := range owners {
		book.SetOwner(owner)
	}
	book.SetZone(zone, records)
	return book
}

// wantPlans compares the changes of all stems, and each finding as "owner: reason".
func wantPlans(t *testing.T, book *Book, want ...string) {
	t.Helper()
	var got []string
	for _, stem := range book.Stems() {
		plan := book.Plan(stem)
		for _, change := range plan.Changes {
			got = append(got, change.String())
		}
		for _, finding := range plan.Findings {
			got = append(got, finding.Owner.Name+": "+string(finding.Reason))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("planned:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
