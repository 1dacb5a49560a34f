package reconcile

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/services"
)

// WithFreshNamespace returns a policy that knows one namespace as the API server has it now.
// It reads only what the policies need, so nothing if they have no selector and no count.
func WithFreshNamespace(ctx context.Context, client kubernetes.Interface, policy services.Policy, name string) (services.Policy, error) {
	known := services.KnownNamespaces{Labels: map[string]map[string]string{}, Services: map[string][]*v1.Service{}}
	policy.Namespaces = known
	if policy.Policies.NeedsLabels() {
		// A list needs no permission beyond those of the cache.
		named := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()}
		list, err := client.CoreV1().Namespaces().List(ctx, named)
		if err != nil {
			return policy, fmt.Errorf("read the namespace %s: %w", name, err)
		}
		for _, namespace := range list.Items {
			known.Labels[namespace.Name] = namespace.Labels
		}
	}
	if policy.Rules(name).BalancerLimit != "" {
		list, err := client.CoreV1().Services(name).List(ctx, metav1.ListOptions{})
		if err != nil {
			return policy, fmt.Errorf("count the Services of %s: %w", name, err)
		}
		for i := range list.Items {
			known.Services[name] = append(known.Services[name], &list.Items[i])
		}
	}
	return policy, nil
}

// withinLimits stores a first claim only if the policies allow it by what the API server has, as the caches may lag.
// A policy takes nothing from a Service that serves, so what slipped through here would stay.
func (h hooks) withinLimits(ctx context.Context, intent plan.Intent, store func() error) error {
	d, service := h.balancer.Desired, h.request.Service
	gains := intent.Creation != nil || intent.Reclaims
	first := gains || d.History.InstanceID == "" && intent.Configures
	if len(d.Published) > 0 || h.balancer.Role == services.Leaving || !first {
		return store()
	}
	counted := gains && d.Governed.Rules.BalancerLimit != ""
	if counted || intent.Reclaims {
		// One claim is stored before the next one counts.
		select {
		case h.counting <- struct{}{}:
			defer func() { <-h.counting }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	fresh, err := WithFreshNamespace(ctx, h.view.Client, h.policy, service.Namespace)
	if err != nil {
		return err
	}
	if counted && h.view.Gateways != nil {
		standIns, err := h.view.Gateways.FreshIn(ctx, service.Namespace)
		if err != nil {
			return err
		}
		fresh = fresh.Counting(service.Namespace, standIns)
	}
	if !slices.Equal(fresh.Rules(service.Namespace).Entries, d.Governed.Rules.Entries) || counted && fresh.NoRoom(service) != "" {
		return engine.ErrOutdated
	}
	if intent.Reclaims {
		if err := h.confirmReclaim(ctx); err != nil {
			return err
		}
	}
	return store()
}
