package gatewayview

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Unavailable is the error of a cluster that lacks CRDs, or does not let us use them. It names what is missing.
type Unavailable string

func (u Unavailable) Error() string { return string(u) }

// Probe tries to list each kind. Any other error than Unavailable leaves the answer open.
func Probe(ctx context.Context, clients Clients) error {
	var unserved, denied []string
	for _, r := range clients.resources() {
		switch _, err := r.source.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); {
		case apierrors.IsNotFound(err):
			unserved = append(unserved, r.name)
		case apierrors.IsForbidden(err):
			denied = append(denied, r.name)
		case err != nil:
			return fmt.Errorf("list the %s: %w", r.name, err)
		}
	}
	unserved = append(unserved, undiscovered(ctx, clients, denied)...)
	var causes []string
	if len(unserved) > 0 {
		causes = append(causes, fmt.Sprintf("the cluster does not serve %s at gateway.networking.k8s.io/v1; "+
			"install the CRDs of the Gateway API's standard channel, v1.6 or later", strings.Join(unserved, ", ")))
	}
	if len(denied) > 0 {
		causes = append(causes, "the Kubernetes role may not list "+strings.Join(denied, ", "))
	}
	if len(causes) > 0 {
		return Unavailable(strings.Join(causes, "; and "))
	}
	return nil
}

// undiscovered returns those of the denied kinds that lack their CRD too. A list is refused whether or not its kind exists,
// but everybody may ask what the cluster serves. If that gives no answer, the refusal is all that is known.
func undiscovered(ctx context.Context, clients Clients, denied []string) []string {
	if len(denied) == 0 {
		return nil
	}
	served, err := clients.Core.Discovery().ServerResourcesForGroupVersionWithContext(ctx, gatewayv1.GroupVersion.String())
	if apierrors.IsNotFound(err) {
		served = &metav1.APIResourceList{}
	} else if err != nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(denied), func(name string) bool {
		return name == namespaces || slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name })
	})
}
