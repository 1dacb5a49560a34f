package orphans

import (
	"context"
	"fmt"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// gatewayName is the owner tag that is made from a Gateway's UID.
var gatewayName = regexp.MustCompile(`^g[0-9a-f]{31}$`)

// readGateways adds the Gateways of all classes, as one that has changed its class may still have its NLB.
func (f *Finder) readGateways(ctx context.Context, c *cluster) error {
	list, err := f.Gateways.Gateways(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil // No Gateway outlives its CRD.
	case apierrors.IsForbidden(err):
		c.gatewaysHidden = true
		return nil
	case err != nil:
		return fmt.Errorf("list the Gateways of all namespaces: %w", err)
	}
	for i := range list.Items {
		gateway := &list.Items[i]
		standIn := gateways.StandIn(gateway, nil)
		c.addOwner(standIn)
		c.readAnnotations(standIn, gateway.Annotations)
		if infrastructure := gateway.Spec.Infrastructure; infrastructure != nil {
			stated := map[string]string{}
			for key, value := range infrastructure.Annotations {
				stated[string(key)] = string(value)
			}
			c.readAnnotations(standIn, stated)
		}
		for _, address := range gateway.Status.Addresses {
			c.named[address.Value] = true
		}
	}
	return nil
}

// hides reports whether an owner tag is that of a Gateway, and nothing tells whether that exists.
func (c *cluster) hides(owner string) bool { return c.gatewaysHidden && gatewayName.MatchString(owner) }
