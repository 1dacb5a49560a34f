package doctor

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

// checkRBAC asks the API server what the controller's account may do. Such a review is not stored.
func (d *doctor) checkRBAC(ctx context.Context) {
	account := metav1.NamespaceSystem + "/" + d.ServiceAccount
	features := needs.Features{
		Services: true, Nodes: true, NodeLifecycle: true, Routes: d.Routes, TLSSecrets: d.TLSSecrets,
		Lease: types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "ccm"},
	}
	missing, err := features.Missing(ctx, d.review)
	if err != nil {
		d.note(Warning, "run this as a user who may create subjectaccessreviews", "cannot ask what %s may do: %v", account, err)
		return
	}
	for _, grant := range missing {
		loss := grant.Loss
		if grant.Essential {
			loss = "the controller does not start"
		}
		d.note(Failed, "add that to its ClusterRole, as in manifests/cloud-controller-manager.yaml",
			"%s may not %s, so %s", account, grant, loss)
	}
	if len(missing) == 0 {
		d.note(OK, "", "%s has the permissions that it needs", account)
	}
}

func (d *doctor) review(ctx context.Context, request *authorizationv1.ResourceAttributes) (bool, error) {
	const accounts = "system:serviceaccounts"
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + metav1.NamespaceSystem + ":" + d.ServiceAccount,
		Groups:             []string{accounts, accounts + ":" + metav1.NamespaceSystem, "system:authenticated"},
		ResourceAttributes: request,
	}}
	answer, err := d.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}
