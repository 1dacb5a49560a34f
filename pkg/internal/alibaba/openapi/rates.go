package openapi

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Rate is a number of calls per window. A whole window's calls may go in one burst.
type Rate struct {
	Calls  int
	Window time.Duration
}

// ParseRate reads "90/m", "20/s" or "30/10s".
func ParseRate(text string) (Rate, error) {
	count, unit, _ := strings.Cut(strings.ReplaceAll(text, " ", ""), "/")
	switch unit {
	case "s", "sec", "second":
		unit = "1s"
	case "m", "min", "minute":
		unit = "1m"
	}
	calls, countErr := strconv.Atoi(count)
	window, unitErr := time.ParseDuration(unit)
	if countErr != nil || unitErr != nil || calls < 1 || window < time.Second || window > time.Hour {
		return Rate{}, fmt.Errorf("%q is not a rate such as 90/m, 20/s or 30/10s", text)
	}
	return Rate{calls, window}, nil
}

func (r Rate) perSecond() float64 { return float64(r.Calls) / r.Window.Seconds() }

// DocumentedRate is the vendor's limit per account and region. Where none is
// published, it is that of the product's similar actions.
func DocumentedRate(a Action) Rate {
	switch a {
	case "slb:CreateLoadBalancer":
		return Rate{60, time.Minute}
	case "slb:AddTags", "slb:RemoveTags":
		return Rate{180, time.Minute}
	case "slb:DeleteCACertificate", "slb:SetDomainExtensionAttribute", "slb:SetLoadBalancerModificationProtection":
		return Rate{400, time.Minute}
	case "slb:UntagResources":
		return Rate{5, time.Second}
	case "slb:ListTagResources", "nlb:GetListenerHealthStatus":
		return Rate{10, time.Second}
	case "nlb:CreateLoadBalancer":
		return Rate{100, time.Minute}
	case "nlb:UpdateLoadBalancerProtection":
		return Rate{300, time.Minute}
	case "cas:GetUserCertificateDetail":
		return Rate{100, time.Second}
	}
	switch product := a.Product(); {
	case product == ProductSLB && a.IsRead():
		return Rate{3000, time.Minute}
	case product == ProductSLB:
		return Rate{90, time.Minute}
	case product == ProductNLB && a.IsRead():
		return Rate{20, time.Second}
	case product == ProductNLB:
		return Rate{200, time.Minute}
	case product == ProductVPC:
		return Rate{300, time.Minute}
	case product == ProductECS:
		return Rate{1000, time.Minute}
	}
	return Rate{10, time.Second}
}

// FixedRates are limits set by the operator. A key is an action, or a product
// followed by ":read", ":write" or ":*"; the most specific one applies.
type FixedRates map[string]Rate

func (f FixedRates) of(a Action) (Rate, bool) {
	class := ":write"
	if a.IsRead() {
		class = ":read"
	}
	for _, key := range []string{string(a), a.Product() + class, a.Product() + ":*"} {
		for given, rate := range f {
			if strings.EqualFold(given, key) {
				return rate, true
			}
		}
	}
	return Rate{}, false
}
