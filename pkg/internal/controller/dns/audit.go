package dns

import (
	"cmp"
	"context"
	"slices"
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
	c.caughtUp = c.LastLed().Add(c.ReadLag)
	for retry := firstRetry; ctx.Err() == nil; {
		if c.audit(ctx) {
			retry = firstRetry
			c.awaitAudit(ctx)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(retry):
		}
		retry = min(2*retry, lastAuditRetry)
	}
}

func (c *Controller) awaitAudit(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.audits:
			return
		case <-c.secondLook:
			return
		case <-time.After(cmp.Or(c.DriftPeriod, troubledPeriod)):
			if c.DriftPeriod != 0 || len(c.problemCounts()) > 0 {
				return
			}
		}
	}
}

// planSecondLook needs the lock. A read that finds differences soon after another leader may have missed that one's last writes.
// A zone that is right is read only once.
func (c *Controller) planSecondLook(began time.Time) {
	differs := func(stem string) bool { return len(c.book.Plan(stem).Changes) > 0 }
	if began.Before(c.caughtUp) && slices.ContainsFunc(c.book.Stems(), differs) {
		c.secondLook = time.After(time.Until(c.caughtUp))
	}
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
		c.planSecondLook(began)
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
