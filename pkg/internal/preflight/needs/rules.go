package needs

import (
	"context"
	"path"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
)

// NoNamespace is a name that no namespace can have. A review of the rules there lists only those that hold in all.
const NoNamespace = "*"

// Given returns a review that asks only about requests which the rules do not allow. The rules are those of NoNamespace.
// If their list is incomplete it asks about every request, since an authorizer that cannot list its rules may deny one.
func (review Review) Given(status authorizationv1.SubjectRulesReviewStatus) Review {
	if status.Incomplete {
		return review
	}
	var granted []rbacv1.PolicyRule
	for _, rule := range status.ResourceRules {
		granted = append(granted, rbacv1.PolicyRule{
			Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
		})
	}
	return func(ctx context.Context, request *authorizationv1.ResourceAttributes) (bool, error) {
		if covered, _ := validation.Covers(granted, []rbacv1.PolicyRule{ruleFor(request)}); covered {
			return true, nil
		}
		return review(ctx, request)
	}
}

func ruleFor(request *authorizationv1.ResourceAttributes) rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{
		Verbs: []string{request.Verb}, APIGroups: []string{request.Group},
		Resources: []string{path.Join(request.Resource, request.Subresource)},
	}
	if request.Name != "" {
		rule.ResourceNames = []string{request.Name}
	}
	return rule
}
