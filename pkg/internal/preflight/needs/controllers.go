package needs

import (
	"slices"
	"strings"

	"k8s.io/cloud-provider/names"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
)

// KindsOff lists the kinds of balancer that a value of --controllers leaves out. The default leaves out none.
func KindsOff(controllers []string) []alibaba.Kind {
	var off []alibaba.Kind
	for kind, own := range map[alibaba.Kind]string{alibaba.CLB: "service", alibaba.NLB: "nlb"} {
		named := func(sign string) bool {
			return slices.ContainsFunc(controllers, func(item string) bool {
				return slices.Contains([]string{sign + own, sign + "*", sign + names.ServiceLBController}, strings.TrimSpace(item))
			})
		}
		if len(controllers) > 0 && !named("") || named("-") {
			off = append(off, kind)
		}
	}
	return off
}

// UnsupportedController describes a name in --controllers that only the official controller has. For any other it is empty.
func UnsupportedController(name string) string {
	if name == "ingress" {
		return "ALB Ingress"
	}
	return ""
}

// RunsPrivateZone reports whether --controllers has pvtz, which * does not include.
func RunsPrivateZone(controllers []string) bool {
	has := func(name string) bool {
		return slices.ContainsFunc(controllers, func(item string) bool { return strings.TrimSpace(item) == name })
	}
	return has(pvtz.Name) && !has("-"+pvtz.Name)
}
