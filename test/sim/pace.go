package sim

import "time"

// Quick is a kind cloud with the documented rates: calls and jobs end soon.
func Quick() Options {
	return Options{Latency: 50 * time.Millisecond, JobTime: time.Second, RateLimits: 1}
}

// Slow is a cloud with the documented rates in which calls, jobs and a new NLB keep the caller waiting.
// Its times are assumptions: none was measured on a live account.
func Slow() Options {
	return Options{Latency: 400 * time.Millisecond, JobTime: 4 * time.Second, ProvisionTime: 45 * time.Second, RateLimits: 1}
}
