package ctl

import (
	"os"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	v1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// installCompanion adds what the chart would to the namespace platform.
func (s *session) installCompanion(policies string) {
	meta := metav1.ObjectMeta{Namespace: "platform", Name: needs.CompanionName}
	deployment := &appsv1.Deployment{ObjectMeta: meta}
	deployment.Spec.Template.Spec = v1.PodSpec{
		ServiceAccountName: meta.Name,
		Containers:         []v1.Container{{Args: []string{"--cloud-config=/etc/cloud-config.conf", "--companion"}}},
		Volumes: []v1.Volume{{VolumeSource: v1.VolumeSource{
			ConfigMap: &v1.ConfigMapVolumeSource{LocalObjectReference: v1.LocalObjectReference{Name: meta.Name}}}}},
	}
	config := "Global: {clusterID: " + rig.ClusterID + ", region: " + sim.Region + ", vpcid: " + sim.VPCID + ", policies: [" + policies + "]}"
	s.Must(s.Client.Tracker().Add(deployment))
	s.Must(s.Client.Tracker().Add(&v1.ConfigMap{ObjectMeta: meta, Data: map[string]string{configKey: config}}))
	s.Must(s.Client.Tracker().Add(&rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: meta.Name},
		Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: meta.Namespace, Name: meta.Name}}}))
}

func TestACompanionIsFoundInAnyNamespace(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.Create(rig.Service(alibaba.CLB, "theirs"))
		s.Create(rig.Service(alibaba.CLB, "ours", rig.OwnClass(alibaba.CLB)))
		s.run(exitFailure, "plan", "--companion").says("of a companion; give --cloud-config")

		s.installCompanion("{maxBalancers: 9}")
		s.run(exitClean, "plan").says("Plan: 1 unchanged.")
		s.run(exitFailure, "plan", "theirs").says("default/theirs", "a companion serves only")
		s.run(exitClean, "plan", "--companion=false").says("Plan: 2 unchanged.")

		s.Must(s.Client.Tracker().Add(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: needs.CompanionName},
			Spec: coordinationv1.LeaseSpec{HolderIdentity: new(needs.FullInstallation)}}))
		s.run(exitClean, "plan").says("Plan: 2 unchanged.")
		s.run(exitClean, "plan", "--companion").says("Plan: 1 unchanged.")
	})
}

func TestDoctorAsksOnlyWhatACompanionNeeds(t *testing.T) {
	t.Parallel()
	withNodes(t, 1, func(t *testing.T, s *session) {
		s.installCompanion("{namespaceSelector: {matchLabels: {tier: internal}}, allowPublic: false}")
		policy, err := os.ReadFile("../../../cloud-config/ram-policy-companion.json")
		s.Must(err)
		s.Stop()
		s.Must(s.Cloud.SetPolicy(policy))
		readable := []string{"nodes", "namespaces"}
		s.Client.PrependReactor("create", "subjectaccessreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
			review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SubjectAccessReview)
			asked := review.Spec.ResourceAttributes
			allowed := asked.Name != "ccm"
			if asked.Resource == "nodes" || asked.Resource == "namespaces" {
				allowed = slices.Contains(readable, asked.Resource) && slices.Contains([]string{"get", "list", "watch"}, asked.Verb)
			}
			review.Status.Allowed = allowed && review.Spec.User == "system:serviceaccount:platform:alicloud-ccm-companion"
			return true, review, nil
		})
		s.run(exitClean, "doctor").says("platform/alicloud-ccm-companion has the permissions", "may read each product", "makes no routes")
		readable = readable[:1]
		s.run(exitFindings, "doctor").says("may not list, watch namespaces", "manifests/companion.yaml")
	})
}
