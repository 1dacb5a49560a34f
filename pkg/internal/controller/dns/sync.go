package dns

import (
	"context"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

// sync brings one stem up to date. It returns false if it should be tried again.
func (c *Controller) sync(ctx context.Context, stem string) bool {
	c.mu.Lock()
	usable, zoneProblem, owner := c.usable, c.zoneProblem, c.book.Owner(stem)
	c.mu.Unlock()
	if !usable {
		c.reporter.report(ctx, dnsnames.Plan{Stem: stem, Owner: owner}, zoneProblem)
		return true
	}

	err := c.readDoubted(ctx, stem)
	plan := c.plan(stem)
	if err == nil {
		err = c.carryOut(ctx, plan)
	}
	if ctx.Err() != nil {
		return true
	}
	if err != nil {
		failure := dnsnames.ProblemOf(err, c.Settings.PrivateZone.ID)
		plan.Findings = append(plan.Findings, dnsnames.Finding{Owner: addressee(plan), Problem: failure})
	}
	// An audit that finds the zone brings this sync again at once, so only the first failure asks for one.
	if pvtz.IsNoZone(err) && c.stems.NumRequeues(stem) == 0 {
		c.Audit()
	}
	c.reporter.report(ctx, plan, zoneProblem)
	if err == nil {
		c.awaitDoubts(stem)
	}
	return err == nil
}

// plan ends a vacancy once nothing is left to do for it.
func (c *Controller) plan(stem string) dnsnames.Plan {
	c.mu.Lock()
	defer c.mu.Unlock()
	plan := c.book.Plan(stem)
	if c.keepsTTLs {
		plan.Changes = slices.DeleteFunc(plan.Changes, func(change dnsnames.Change) bool { return change.Verb == dnsnames.SetTTL })
	}
	if len(plan.Changes) == 0 && len(c.doubts[stem]) == 0 {
		c.book.Settle(stem)
	}
	return plan
}

// readDoubted is the only read of a sync, and most have no name in doubt.
func (c *Controller) readDoubted(ctx context.Context, stem string) error {
	c.mu.Lock()
	names := slices.Sorted(maps.Keys(c.doubts[stem]))
	c.mu.Unlock()
	for _, name := range names {
		began := time.Now()
		records, err := c.zone.Named(ctx, name)
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.book.SetName(stem, name, c.journal.over(records, began))
		c.doubts.end(stem, name, began)
		c.mu.Unlock()
	}
	return nil
}

// awaitDoubts syncs a stem again once a read can end a doubt.
func (c *Controller) awaitDoubts(stem string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, until := range c.doubts[stem] {
		c.stems.AddAfter(stem, time.Until(until))
	}
}

// carryOut leaves the records of a Service that the cache lacks but the API server has. Its arrival in the cache brings another sync.
func (c *Controller) carryOut(ctx context.Context, plan dnsnames.Plan) error {
	if len(plan.Changes) == 0 {
		return nil
	}
	if service := addressee(plan); plan.Owner == nil && service != nil {
		fresh, _, err := c.View.Fresh(ctx, service, false)
		if err != nil || fresh != nil {
			return err
		}
	}
	err := c.apply(ctx, plan)
	if err == nil {
		// The next plan has what is beyond one turn, or finds that all is done.
		c.stems.Add(plan.Stem)
	}
	return err
}

// addressee is the owner of a plan, or else the absent Service that its stem is named after. It is nil if there is neither.
func addressee(plan dnsnames.Plan) *v1.Service {
	name, ok := dnsnames.ServiceAt(plan.Stem)
	if plan.Owner != nil || !ok {
		return plan.Owner
	}
	return &v1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}
}
