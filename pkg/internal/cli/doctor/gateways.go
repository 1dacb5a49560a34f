package doctor

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/preflight/needs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

// checkGatewayAPI looks for all that the controller waits for before it serves Gateways.
func (d *doctor) checkGatewayAPI(ctx context.Context) {
	before := len(d.checks)
	d.checkGatewayCRDs()
	d.checkGatewayGrants(ctx)
	d.checkGatewayClass(ctx)
	if len(d.checks) == before {
		d.note(OK, "", "the cluster has the CRDs, and %s may use them", d.account())
	}
}

// checkGatewayCRDs asks by discovery, which needs no permission.
func (d *doctor) checkGatewayCRDs() {
	version := gatewayv1.GroupVersion.String()
	served, err := d.Client.Discovery().ServerResourcesForGroupVersion(version)
	if apierrors.IsNotFound(err) {
		served, err = &metav1.APIResourceList{}, nil
	}
	if err != nil {
		d.note(Warning, "", "cannot ask what the cluster serves at %s: %v", version, err)
		return
	}
	var missing []string
	for _, grant := range needs.GatewayGrants() {
		name := grant.Resource.Resource
		isCRD := grant.Resource.Group == gatewayv1.GroupName && !strings.Contains(name, "/")
		if isCRD && !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == name }) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		d.note(Failed, "install the CRDs of the Gateway API's standard channel, v1.6 or later",
			"the cluster does not serve %s at %s, so no Gateway is served", strings.Join(missing, ", "), version)
	}
}

// checkGatewayGrants has one result for all that is missing, as that is usually the whole role.
func (d *doctor) checkGatewayGrants(ctx context.Context) {
	missing, err := needs.MissingForGateways(ctx, d.review)
	if err != nil {
		d.note(Warning, reviewRemedy, "cannot ask what %s may do: %v", d.account(), err)
		return
	}
	var denied []string
	for _, grant := range missing {
		denied = append(denied, grant.String())
	}
	if len(denied) > 0 {
		d.note(Failed, needs.GatewayRemedy, "no Gateway is served, as %s may not %s", d.account(), strings.Join(denied, "; nor "))
	}
}

// checkGatewayClass finds the installation whose class Helm left out, because the CRDs came later.
func (d *doctor) checkGatewayClass(ctx context.Context) {
	classes, err := d.Gateways.GatewayClasses().List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err): // The check of the CRDs reports that.
	case err != nil:
		d.note(Skipped, "", "the GatewayClasses could not be read: %v", err)
	case !slices.ContainsFunc(classes.Items, func(class gatewayv1.GatewayClass) bool { return gateways.IsOurs(&class) }):
		d.note(Warning, "create one; with the chart, run helm upgrade again",
			"no GatewayClass has the controllerName %s, so no Gateway can ask for an NLB", gateways.ControllerName)
	}
}
