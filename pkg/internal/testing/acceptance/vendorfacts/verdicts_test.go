package vendorfacts

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/controller/service"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
)

// outlastLag lets a Bubble's clock run until reads have caught up under any profile, and the first retries are over.
func outlastLag(r *rig.Rig) {
	time.Sleep(3 * time.Minute)
	r.Settle()
}

// endsReady demands that a Service comes to serve as it asks.
func endsReady(t *testing.T, r *rig.Rig, s *v1.Service) *v1.Service {
	t.Helper()
	outlastLag(r)
	r.Expect(s, service.Ready, metav1.ConditionTrue, "")
	return s
}

// endsRefused demands that a Service comes to say why it cannot.
func endsRefused(t *testing.T, r *rig.Rig, s *v1.Service, reason string, texts ...string) *v1.Service {
	t.Helper()
	outlastLag(r)
	r.Expect(s, service.Ready, metav1.ConditionFalse, reason, texts...)
	return s
}

func demandEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// demandWarned demands an event of a failed sync that has all the texts.
func demandWarned(t *testing.T, r *rig.Rig, s *v1.Service, texts ...string) {
	t.Helper()
	events := r.Events(s, "SyncLoadBalancerFailed")
	for _, text := range texts {
		if !strings.Contains(fmt.Sprint(events), text) {
			t.Fatalf("no event says %q: %v", text, events)
		}
	}
}
