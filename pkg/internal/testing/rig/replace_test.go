package rig

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
)

func TestReplaceDropsOnlyWhatTheControllerStored(t *testing.T) {
	Bubble(t, Options{Nodes: 1}, func(t *testing.T, r *Rig) {
		manifest := Service(alibaba.NLB, "web", Local, SourceRanges("203.0.113.0/24"), Annotate("scheduler", "rr"))
		manifest.Labels = map[string]string{"team": "shop"}
		manifest.Finalizers = []string{"example.com/theirs"}
		served := r.Create(manifest)
		if len(served.Labels) != 4 || len(served.Finalizers) != 2 || len(served.Annotations) != 2 {
			t.Fatalf("the controller has not stored everything: %+v", served.ObjectMeta)
		}
		r.Stop()

		got := r.Replace(manifest, func(s *v1.Service) { s.Spec = *manifest.Spec.DeepCopy() })
		want := served.DeepCopy()
		want.Annotations = manifest.Annotations
		want.Labels = manifest.Labels
		want.Finalizers = manifest.Finalizers
		want.ResourceVersion = got.ResourceVersion
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("after a replace (-want +got):\n%s", diff)
		}

		got = r.Replace(manifest, func(s *v1.Service) { s.Spec.ExternalTrafficPolicy = v1.ServiceExternalTrafficPolicyCluster })
		if got.Spec.HealthCheckNodePort != 0 {
			t.Errorf("the port %d is still allocated under the policy Cluster", got.Spec.HealthCheckNodePort)
		}
	})
}
