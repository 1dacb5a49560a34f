package doctor

import (
	"context"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

const reviewRemedy = "run this as a user who may create subjectaccessreviews"

func (d *doctor) account() string { return d.Namespace + "/" + d.ServiceAccount }

// checkRBAC asks the API server what the controller's account may do. Such a review is not stored.
func (d *doctor) checkRBAC(ctx context.Context) {
	account := d.account()
	missing, err := d.features().Missing(ctx, d.review)
	if err != nil {
		d.note(Warning, reviewRemedy, "cannot ask what %s may do: %v", account, err)
		return
	}
	for _, grant := range missing {
		loss := grant.Loss
		if grant.Essential {
			loss = "the controller does not start"
		}
		d.note(Failed, needs.RoleRemedy(d.Companion), "%s may not %s, so %s", account, grant, loss)
	}
	if len(missing) == 0 {
		d.note(OK, "", "%s has the permissions that it needs", account)
	}
}

func (d *doctor) features() needs.Features {
	file, _, err := d.Config() // The check of the cloud config reports an error.
	features := needs.Features{
		Services: true, TLSSecrets: d.TLSSecrets || d.GatewayAPI, NamespaceLabels: err == nil && file.Policies.NeedsLabels(),
	}
	if d.Companion {
		features.Lease = needs.CompanionLease()
		return features
	}
	features.Nodes = true
	features.NodeLifecycle = true
	features.Routes = d.Routes
	features.Lease = types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: "ccm"}
	return features
}

func (d *doctor) review(ctx context.Context, request *authorizationv1.ResourceAttributes) (bool, error) {
	const accounts = "system:serviceaccounts"
	question := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + d.Namespace + ":" + d.ServiceAccount,
		Groups:             []string{accounts, accounts + ":" + d.Namespace, "system:authenticated"},
		ResourceAttributes: request,
	}}
	answer, err := d.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
	return err == nil && answer.Status.Allowed, err
}
