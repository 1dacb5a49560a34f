package needs

import "context"

// GatewayRemedy says how to make up for a grant that Gateways lack.
const GatewayRemedy = "set gatewayAPI.enabled in the chart, or add that to its ClusterRole"

// GatewayGrants are what Gateways need beside the grants of Services. The controller starts without them, and waits.
func GatewayGrants() []Grant {
	const group, loss = ".gateway.networking.k8s.io", "no Gateway is served"
	grants := []Grant{
		optional("list watch", "namespaces", loss),
		optional("get list watch patch", "gatewayclasses"+group, loss),
		optional("get list watch patch", "gateways"+group, loss),
		optional("list watch", "referencegrants"+group, loss),
	}
	for _, routes := range []string{"tcproutes", "udproutes", "tlsroutes"} {
		grants = append(grants, optional("list watch", routes+group, loss))
	}
	for _, written := range []string{"gatewayclasses", "gateways", "tcproutes", "udproutes", "tlsroutes"} {
		grants = append(grants, optional("update", written+"/status"+group, loss))
	}
	return grants
}

// MissingForGateways is Features.Missing for those grants.
func MissingForGateways(ctx context.Context, review Review) ([]Grant, error) {
	return missingOf(ctx, GatewayGrants(), review)
}
