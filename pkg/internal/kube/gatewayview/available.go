package gatewayview

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
