package selftest

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/cas"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/clb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/ecs"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/nlb"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/vpc"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Permissions lists the RAM permissions that a run may use, in order. Each is one of the controller's.
func Permissions() []string {
	actions := slices.Concat(clb.Product().Actions, nlb.Product().Actions, cas.Product().Actions,
		keepOnly(ecs.Product().Actions, "SecurityGroup", "DescribeInstances", listInterfaces.Name()),
		keepOnly(vpc.Product().Actions, "DescribeVSwitches"))
	var permissions []string
	for _, action := range actions {
		if !servesOtherFeature(action) {
			permissions = append(permissions, products.All().Permission(action))
		}
	}
	return lists.Union(permissions)
}

// servesOtherFeature reports whether an action is only for what no check tries, such as a public address or another way of billing.
func servesOtherFeature(action openapi.Action) bool {
	return mentions(action, "AddressType", "Internet", "BandwidthPackage", "ChargeType", "InstanceSpec", "DomainExtension",
		"AdditionalCertificates", "ListenerCertificates", "UpdateLoadBalancerZones", "UpdateLoadBalancerAttribute", "SetLoadBalancerName")
}

func keepOnly(actions []openapi.Action, parts ...string) []openapi.Action {
	return slices.DeleteFunc(actions, func(action openapi.Action) bool { return !mentions(action, parts...) })
}

// mentions reports whether an action's name has one of the parts.
func mentions(action openapi.Action, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(action.Name(), part) })
}
