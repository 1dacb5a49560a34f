package annotation

import (
	"slices"
	"strings"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// asksOtherCloudForPrivate recognises the annotations by which charts ask other clouds for a private balancer, such as
// aws-load-balancer-scheme: internal, azure-load-balancer-internal: "true" and qcloud-loadbalancer-internal-subnetid.
func asksOtherCloudForPrivate(name, raw string) bool {
	name, value := strings.ToLower(name), strings.ToLower(strings.TrimFunc(raw, setting.IsPadding))
	contains := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	switched, _ := onOff().Parse(value) // Any other value is not "off".
	switch {
	case value == "" || switched == setting.Off || strings.HasPrefix(name, strings.ToLower(Prefix)) || strings.HasPrefix(name, LegacyPrefix):
		return false
	case name == "kubernetes.io/elb.autocreate": // Huawei describes the balancer in JSON.
		return strings.Contains(value, `"inner"`)
	case !contains("load-balancer", "loadbalancer", "/elb."):
		return false
	}
	return contains("internal", "disable-public") || slices.Contains([]string{"internal", "intranet", "private", "inner"}, value)
}
