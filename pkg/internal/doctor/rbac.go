package doctor

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// grant is what the controller needs of one resource, and what fails without it.
type grant struct {
	group, resource, namespace, verbs string
	loss                              string
}

func (d *doctor) grants() []grant {
	grants := []grant{
		{"", "services", "", "get list watch patch", "no Service is synced"},
		{"", "services/status", "", "patch", "no Service gets an address"},
		{"discovery.k8s.io", "endpointslices", "", "list watch", "no Service is synced"},
		{"", "nodes", "", "get list watch patch update delete", "Nodes are not initialised or removed"},
		{"", "nodes/status", "", "patch", "Nodes get no addresses"},
		{"coordination.k8s.io", "leases", metav1.NamespaceSystem, "get create update", "no replica can lead"},
		{"", "events", "", "create patch", "there are no events"},
		{"", "pods", "", "list watch", "readiness gates stay closed"},
		{"", "pods/status", "", "patch", "readiness gates stay closed"},
	}
	if d.TLSSecrets {
		grants = append(grants, grant{"", "secrets", "", "list watch", "no certificate is taken from a Secret"})
	}
	return grants
}

// checkRBAC asks the API server what the controller's account may do. Such a review is not stored.
func (d *doctor) checkRBAC(ctx context.Context) {
	const accounts = "system:serviceaccounts"
	account, before := metav1.NamespaceSystem+"/"+d.ServiceAccount, len(d.checks)
	for _, g := range d.grants() {
		resource, subresource, _ := strings.Cut(g.resource, "/")
		var denied []string
		for verb := range strings.FieldsSeq(g.verbs) {
			review, err := d.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:" + metav1.NamespaceSystem + ":" + d.ServiceAccount,
				Groups:             []string{accounts, accounts + ":" + metav1.NamespaceSystem, "system:authenticated"},
				ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: g.namespace, Verb: verb, Group: g.group, Resource: resource, Subresource: subresource},
			}}, metav1.CreateOptions{})
			if err != nil {
				d.note(Warning, "run this as a user who may create subjectaccessreviews", "cannot ask what %s may do: %v", account, err)
				return
			}
			if !review.Status.Allowed {
				denied = append(denied, verb)
			}
		}
		if len(denied) > 0 {
			d.note(Failed, "add that to its ClusterRole, as in manifests/cloud-controller-manager.yaml", "%s may not %s %s, so %s",
				account, strings.Join(denied, ", "), strings.TrimSuffix(g.resource+"."+g.group, "."), g.loss)
		}
	}
	if len(d.checks) == before {
		d.note(OK, "", "%s has the permissions that it needs", account)
	}
}
