package lb

import (
	"cmp"
	"strconv"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/annotation"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/problem"
)

const checkTimeout annotation.Key = "health-check-connect-timeout"

// fitUDPCheck amends the settings that are about to be written to a group, since the cloud refuses
// a UDP check whose timeout is longer than its interval. Of the two, one that is not annotated gives way.
func (p *planner) fitUDPCheck(c comparison, written annotation.Settings) annotation.Settings {
	result := func(key annotation.Key) string {
		return cmp.Or(written[key], c.found[key], p.Get(key).DefaultOn(c.protocol))
	}
	interval, _ := strconv.Atoi(result(annotation.HealthCheckInterval)) // Both were validated, or come from the cloud.
	timeout, _ := strconv.Atoi(result(checkTimeout))
	if result(annotation.HealthCheckType) != "UDP" || result(annotation.HealthCheckFlag) != annotation.On || timeout <= interval {
		return written
	}

	key, seconds := checkTimeout, interval
	switch {
	case c.wanted.Has(checkTimeout) && c.wanted.Has(annotation.HealthCheckInterval):
		p.report(problem.Warns, problem.NoEffect, checkTimeout, "is longer than the interval, so UDP checks time out after %d s", interval)
	case c.wanted.Has(checkTimeout):
		key, seconds = annotation.HealthCheckInterval, timeout
	}
	// The record must name the key, so that it is reset once it need not give way.
	p.plan.Lingering = Union(p.plan.Lingering, []annotation.Key{key})
	written[key] = strconv.Itoa(seconds)
	if written[key] == c.found[key] {
		delete(written, key)
	}
	return written
}
