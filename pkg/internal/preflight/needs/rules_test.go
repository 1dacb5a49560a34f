package needs_test

import (
	"context"
	"fmt"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

func TestOnlyWhatTheRulesLeaveOpenIsAskedAbout(t *testing.T) {
	type rules = []authorizationv1.ResourceRule
	all := []string{"*"}
	everything := rules{{Verbs: all, APIGroups: all, Resources: all}}
	withLease := func(name string) rules {
		return rules{
			{Verbs: all, APIGroups: []string{""}, Resources: []string{"nodes", "nodes/status", "events"}},
			{Verbs: all, APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, ResourceNames: []string{name}},
		}
	}
	noStatus := rules{{Verbs: all, APIGroups: all, Resources: []string{"nodes", "events", "leases"}}}
	for _, test := range []struct {
		name       string
		rules      rules
		incomplete bool
		allowed    bool
		asked      int
		missing    string
	}{
		{name: "all is granted", rules: everything, missing: "[]"},
		{name: "the list is incomplete", rules: everything, incomplete: true, allowed: true, asked: 10, missing: "[]"},
		{name: "there is no list", allowed: true, asked: 10, missing: "[]"},
		{name: "a subresource is not its resource", rules: noStatus, asked: 1, missing: "[patch nodes/status]"},
		{name: "a rule names the lease", rules: withLease("ccm"), asked: 1, missing: "[create leases.coordination.k8s.io]"},
		{name: "a Role grants the lease", rules: withLease("other"), allowed: true, asked: 3, missing: "[]"},
	} {
		t.Run(test.name, func(t *testing.T) {
			asked := 0
			review := needs.Review(func(context.Context, *authorizationv1.ResourceAttributes) (bool, error) {
				asked++
				return test.allowed, nil
			})
			features := needs.Features{Nodes: true, Lease: types.NamespacedName{Namespace: "kube-system", Name: "ccm"}}
			listed := authorizationv1.SubjectRulesReviewStatus{ResourceRules: test.rules, Incomplete: test.incomplete}
			missing, err := features.Missing(t.Context(), review.Given(listed))
			if err != nil || asked != test.asked || fmt.Sprint(missing) != test.missing {
				t.Errorf("got %v, %v after %d questions; want %s after %d", missing, err, asked, test.missing, test.asked)
			}
		})
	}
}
