package manager

import (
	"context"
	"fmt"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
)

// checkPermissions fails if the Kubernetes role lacks something essential. The official DaemonSet probes only /healthz,
// so nothing but an exit keeps its rollout from replacing every working replica.
func (m *manager) checkPermissions(ctx context.Context) error {
	missing, err := m.awaitMissingGrants(ctx)
	if err != nil {
		return err
	}
	var essential []string
	for _, grant := range missing {
		if grant.Essential {
			essential = append(essential, grant.String())
		} else {
			klog.Warningf("The controller's Kubernetes role may not %s, so %s", grant, grant.Loss)
		}
	}
	if len(essential) > 0 {
		return fmt.Errorf("the controller's Kubernetes role may not %s: %s",
			strings.Join(essential, "; nor "), needs.RoleRemedy(m.flags.companion))
	}
	return nil
}

// awaitMissingGrants asks the API server until it answers.
func (m *manager) awaitMissingGrants(ctx context.Context) ([]needs.Grant, error) {
	client, err := m.kube.client("permissions")
	if err != nil {
		return nil, err
	}
	var missing []needs.Grant
	err = keepTrying(ctx, func() (final bool, err error) {
		missing, err = m.features().Missing(ctx, reviewBy(client).Given(ownRules(ctx, client)))
		return apierrors.IsForbidden(err), err
	}, "Cannot use the Kubernetes API server; waiting for it", "host", m.kube.config.Host)
	if apierrors.IsForbidden(err) {
		// Every account may ask this by default. A cluster that forbids it may well grant the rest.
		klog.ErrorS(err, "Starting without a check of the Kubernetes role")
		return nil, nil
	}
	return missing, err
}

func reviewBy(client kubernetes.Interface) needs.Review {
	return func(ctx context.Context, request *authorizationv1.ResourceAttributes) (bool, error) {
		question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: request}}
		answer, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, question, metav1.CreateOptions{})
		return err == nil && answer.Status.Allowed, err
	}
}

// ownRules lists what the controller may do in every namespace. That only saves questions, so after a failure the list is empty.
func ownRules(ctx context.Context, client kubernetes.Interface) authorizationv1.SubjectRulesReviewStatus {
	question := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: needs.NoNamespace}}
	answer, err := client.AuthorizationV1().SelfSubjectRulesReviews().Create(ctx, question, metav1.CreateOptions{})
	if err != nil {
		return authorizationv1.SubjectRulesReviewStatus{}
	}
	return answer.Status
}

func (m *manager) features() needs.Features {
	selected := m.flags.selected
	election := m.flags.election
	features := needs.Features{
		Services: selected.clb || selected.nlb, TLSSecrets: m.extras().Secrets, NamespaceLabels: m.extras().Namespaces,
		Nodes: selected.node, NodeLifecycle: selected.nodeLifecycle, Routes: selected.route, PrivateZone: selected.pvtz,
	}
	if election.enabled {
		features.Lease = types.NamespacedName{Namespace: election.namespace, Name: election.name}
	}
	return features
}
