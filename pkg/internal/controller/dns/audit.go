package dns

import (
	"cmp"
	"context"
	"time"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

const (
	// lastAuditRetry is the longest wait after a failed audit.
	lastAuditRetry = time.Minute
	// troubledPeriod stands in for a DriftPeriod of 0 while a problem may end by a change in the zone.
	troubledPeriod = 10 * time.Minute
)

// Audit asks for a read of the whole zone, and the repair of all that differs.
func (c *Controller) Audit() {
	select {
	case c.audits <- struct{}{}:
	default:
	}
}

func (c *Controller) keepAuditing(ctx context.Context) {
	caughtUp := c.LastLed().Add(c.ReadLag)
	for retry := firstRetry; ctx.Err() == nil; {
		early := time.Now().Before(caughtUp)
		if c.audit(ctx) {
			retry = firstRetry
			var secondLook <-chan time.Time
			if early {
				secondLook = time.After(time.Until(caughtUp))
			}
			c.awaitAudit(ctx, secondLook)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(retry):
		}
		retry = min(2*retry, lastAuditRetry)
	}
}

// awaitAudit takes a second look, if the last read may have missed the previous leader's writes and names have been changing.
// A quiet cluster is read only once.
func (c *Controller) awaitAudit(ctx context.Context, secondLook <-chan time.Time) {
	period := time.NewTicker(cmp.Or(c.DriftPeriod, troubledPeriod))
	defer period.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.audits:
			return
		case <-secondLook:
			if c.hasChanged() {
				return
			}
		case <-period.C:
			if c.DriftPeriod != 0 || len(c.problemCounts()) > 0 {
				return
			}
		}
	}
}

func (c *Controller) hasChanged() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed
}

// audit reports whether it has read the records. Syncs go on meanwhile, and after a failure, from what is known.
func (c *Controller) audit(ctx context.Context) bool {
	c.mu.Lock()
	began := time.Now()
	c.journal.keepFrom = began
	c.audited = false
	knownName := c.zoneName
	c.mu.Unlock()

	reading := dnsnames.Read(openapi.WithPriority(ctx, openapi.PriorityAudit), c.zone, c.Settings, knownName)
	if ctx.Err() != nil {
		return false
	}
	gatewaysUnknown := c.GatewaysKnown != nil && !c.GatewaysKnown()
	defer c.feed()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.logReading(ctx, reading)
	c.zoneProblem = reading.Problem
	c.zoneName = cmp.Or(reading.Name, c.zoneName)
	switch {
	case reading.Whole():
		c.book.GatewaysUnknown = gatewaysUnknown
		c.takeRecords(reading, began)
		c.usable, c.keepsTTLs = true, false
	case reading.Problem.Effect == problem.Blocks:
		c.usable = false
	}
	c.journal.keepFrom = time.Time{}
	c.audited = true
	c.backlog = append(c.book.Stems(), c.reporter.stems()...)
	return reading.Whole()
}

// takeRecords needs the lock. A page can hide a record while others come and go, so one that is missed counts as gone
// only when a read of its name agrees.
func (c *Controller) takeRecords(reading dnsnames.Reading, began time.Time) {
	missed := c.book.SetZone(reading.Name, c.journal.over(reading.Records, began))
	c.doubts.endAll(began)
	for stem, names := range missed {
		for _, name := range names {
			c.doubts.add(stem, name, began)
		}
	}
}

// logReading needs the lock. It logs only what has changed.
func (c *Controller) logReading(ctx context.Context, reading dnsnames.Reading) {
	log := klog.FromContext(ctx).WithValues("zoneID", c.Settings.PrivateZone.ID)
	if found := reading.Problem; found != nil && (c.zoneProblem == nil || c.zoneProblem.Reason != found.Reason) {
		log.Error(found, "The private zone has a problem; balancers, nodes and routes are not affected", "reason", found.Reason)
	}
	if !reading.Whole() || c.usable {
		return
	}
	log.Info("Publishing names in the private zone", "zone", reading.Name, "records", len(reading.Records))
	if reading.Name == "" {
		log.Info("Without the zone's name, SRV targets are relative, and its binding to the VPC is not checked", "cause", reading.NameErr)
	}
}
