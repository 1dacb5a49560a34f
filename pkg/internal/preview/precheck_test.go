package preview

import (
	"fmt"
	"testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/lb"
)

func TestPrecheckCountsAllAndListsTheWorst(t *testing.T) {
	var plan Plan
	for i := range 30 {
		plan.Services = append(plan.Services, Service{Namespace: "a", Name: fmt.Sprint(i)})
	}
	plan.Services = append(plan.Services,
		Service{Namespace: "z", Name: "new", Steps: []Step{{Operation: lb.CreateInstance}, {Operation: lb.AddMembers}}},
		Service{Namespace: "z", Name: "scaled", Steps: []Step{{Operation: lb.AddMembers}}},
		Service{Namespace: "z", Name: "unread", Error: "denied"})
	got := plan.Precheck().CheckResults[0]
	if counts := [...]int{got.PassCount, got.FailedCount, got.WarnCount, got.UnknownCount, len(got.Items)}; counts != [...]int{30, 1, 1, 1, 20} {
		t.Errorf("passed, failed, warned, unknown, listed = %v", counts)
	}
	for name, want := range map[string]string{"z/new": "error CreateSLB", "z/scaled": "warn AddBackends", "z/unread": "unknown ReadFailed"} {
		if item := got.Items[name]; item.MessageLevel+" "+item.MessageCode != want {
			t.Errorf("%s = %+v, want %s", name, item, want)
		}
	}
}
