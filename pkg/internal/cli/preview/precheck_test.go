package preview

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
)

func TestPrecheckCountsAllAndListsTheWorst(t *testing.T) {
	var plan Plan
	for i := range 30 {
		plan.Services = append(plan.Services, Service{Namespace: "a", Name: fmt.Sprint(i)})
	}
	plan.Services = append(plan.Services,
		Service{Namespace: "z", Name: "new", Steps: []Step{{Operation: op.VerbCreateInstance}, {Operation: op.VerbAddMembers}}},
		Service{Namespace: "z", Name: "scaled", Steps: []Step{{Operation: op.VerbAddMembers}}},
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

func TestPrecheckHasTheOfficialForm(t *testing.T) {
	scheduler := []Change{{Field: "scheduler", Found: "rr", Wanted: "wrr"}}
	plan := Plan{Services: []Service{
		{Namespace: "a", Name: "edited", LoadBalancerID: "lb-1", Steps: []Step{{Operation: op.VerbUpdateListener, Resource: "80/TCP", Changes: scheduler}}},
		{Namespace: "a", Name: "moved", LoadBalancerID: "lb-2", Steps: []Step{{Operation: op.VerbDeleteInstance, Resource: "lb-2"}}},
		{Namespace: "a", Name: "moved", Steps: []Step{{Operation: op.VerbCreateInstance, Resource: "new", Changes: []Change{{Field: "name", Wanted: "new"}}}}},
		{Namespace: "a", Name: "reported", LoadBalancerID: "lb-3", Drift: scheduler},
		{Namespace: "a", Name: "same", LoadBalancerID: "lb-4"},
	}}
	const form = `{"State": "Success", "Reason": "", "CheckResults": [{"Name": "ccmSLB", "PassCount": 1, "FailedCount": 2, "WarnCount": 1, "UnknownCount": 0, "instanceResults": {
		"a/edited": {"Name": "a/edited", "Id": "lb-1", "MessageLevel": "error", "MessageCode": "UpdateListener", "AffectCode": "", "AdviseCode": "",
			"Message": "update listener 80/TCP (scheduler: rr -> wrr)"},
		"a/moved": {"Name": "a/moved", "Id": "lb-2", "MessageLevel": "error", "MessageCode": "DeleteSLB", "AffectCode": "", "AdviseCode": "",
			"Message": "delete instance lb-2; create instance new"},
		"a/reported": {"Name": "a/reported", "Id": "lb-3", "MessageLevel": "warn", "MessageCode": "DriftDetected", "AffectCode": "", "AdviseCode": "",
			"Message": "drift in scheduler: wanted wrr, found rr"},
		"a/same": {"Name": "a/same", "Id": "lb-4", "MessageLevel": "normal", "MessageCode": "", "AffectCode": "", "AdviseCode": "", "Message": ""}}}]}`
	message, err := json.Marshal(plan.Precheck())
	var want, got any
	if err = errors.Join(err, json.Unmarshal([]byte(form), &want), json.Unmarshal(message, &got)); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the message (-want +got):\n%s", diff)
	}
}
