package dns

import "github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"

func (c *Controller) publishMetrics() {
	problems := c.Metrics.NewGaugeVec("ccm_private_zone_problems",
		"Problems of the private zone and of single names in it. The reason is that of the event. Absent in a standby, and without pvtz.",
		"reason")
	records := c.Metrics.NewGaugeVec("ccm_private_zone_records",
		"Records of this cluster in the private zone, those taken over included. Absent in a standby, and without pvtz.")
	c.Metrics.OnGather(func() {
		counts := c.problemCounts()
		for _, reason := range []problem.Reason{
			problem.PrivateZoneNotFound, problem.PrivateZoneNotBound, problem.PrivateZoneReserved, problem.PrivateZoneForbidden,
			problem.PrivateZoneFailed, problem.PrivateNameTaken, problem.InvalidPrivateName,
		} {
			problems.WithLabelValues(string(reason)).Set(float64(counts[reason]))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		records.WithLabelValues().Set(float64(c.book.Count()))
	})
}

// problemCounts has only the reasons that occur.
func (c *Controller) problemCounts() map[problem.Reason]int {
	counts := c.reporter.counts()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.zoneProblem != nil {
		counts[c.zoneProblem.Reason]++
	}
	return counts
}
