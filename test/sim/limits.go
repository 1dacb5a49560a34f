package sim

import (
	"time"

	"golang.org/x/time/rate"
)

// limit is a documented rate. The zero value is no limit.
type limit struct {
	calls  int
	window time.Duration
}

func perMinute(calls int) limit { return limit{calls, time.Minute} }

func perSecond(calls int) limit { return limit{calls, time.Second} }

// withinRate takes a token from the action's bucket, which holds one window's calls.
func (c *Cloud) withinRate(a *action) bool {
	calls := float64(a.limit.calls) * c.options.RateLimits
	if calls <= 0 {
		return true
	}
	if c.buckets[a] == nil {
		c.buckets[a] = rate.NewLimiter(rate.Limit(calls/a.limit.window.Seconds()), max(1, int(calls)))
	}
	return c.buckets[a].Allow()
}

// Quota names a limit on how much an account may hold.
type Quota string

// The quotas, with their defaults.
const (
	QuotaCLBs               Quota = "CLB instances"                   // 60
	QuotaCLBListeners       Quota = "listeners per CLB"               // 50
	QuotaCLBBackends        Quota = "backends per CLB"                // 200
	QuotaCLBAttachments     Quota = "CLB attachments per server"      // 50
	QuotaDomainExtensions   Quota = "domain extensions per listener"  // 3
	QuotaCLBCertificates    Quota = "CLB certificates"                // 100
	QuotaACLEntries         Quota = "entries per ACL"                 // 300
	QuotaNLBs               Quota = "NLB instances"                   // 60
	QuotaNLBGroups          Quota = "NLB server groups"               // 3000
	QuotaNLBListeners       Quota = "listeners per NLB or group"      // 50
	QuotaNLBBackends        Quota = "backends per NLB or group"       // 400
	QuotaNLBAttachments     Quota = "NLB server groups per server"    // 200
	QuotaNLBCertificates    Quota = "additional certificates per NLB" // 25
	QuotaNLBSecurityGroups  Quota = "security groups per NLB"         // 4
	QuotaRoutes             Quota = "custom routes per table"         // 200
	QuotaSecurityGroupRules Quota = "rules per security group"        // 1000
	QuotaTags               Quota = "tags per resource"               // 20
	QuotaZoneRecords        Quota = "records per private zone"        // 100000
)

var defaultQuotas = map[Quota]int{
	QuotaCLBs: 60, QuotaCLBListeners: 50, QuotaCLBBackends: 200, QuotaCLBAttachments: 50, QuotaDomainExtensions: 3,
	QuotaCLBCertificates: 100, QuotaACLEntries: 300, QuotaNLBs: 60, QuotaNLBGroups: 3000, QuotaNLBListeners: 50,
	QuotaNLBBackends: 400, QuotaNLBAttachments: 200, QuotaNLBCertificates: 25, QuotaNLBSecurityGroups: 4,
	QuotaRoutes: 200, QuotaSecurityGroupRules: 1000, QuotaTags: 20, QuotaZoneRecords: 100000,
}

func (c *Cloud) quota(quota Quota) (most int, applies bool) {
	if most, set := c.options.Quotas[quota]; set {
		return most, true
	}
	return defaultQuotas[quota], !c.options.LiftQuotas
}

// checkQuota refuses with the code if the account may not hold so many.
func (c *Cloud) checkQuota(quota Quota, wanted int, code string) error {
	if most, applies := c.quota(quota); applies && wanted > most {
		return refuse(code, "The quota of %d %s is exceeded.", most, quota)
	}
	return nil
}
