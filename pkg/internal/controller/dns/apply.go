package dns

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/pvtz"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/dnsnames"
)

const (
	// changesPerTurn lets other stems pass a large one, and keeps a plan from growing stale.
	changesPerTurn = 20
	// failuresPerName ends a turn's additions at a name. One that takes no more records would else cost a call for each endpoint.
	failuresPerName = 5
)

// apply makes one turn of changes, and returns the first failure. A refusal holds up only the changes that wait for it.
func (c *Controller) apply(ctx context.Context, plan dnsnames.Plan) (first error) {
	failures := map[string]int{}
	tried := map[string]bool{}
	made := 0
	for _, change := range plan.Changes {
		failed := failures[change.Name()]
		if change.Waits && failed > 0 || change.Verb == dnsnames.Add && failed >= failuresPerName {
			continue
		}
		var err error
		if change.MakesWayFor != nil && !tried[change.Name()] {
			tried[change.Name()] = true
			err = c.add(ctx, *change.MakesWayFor)
			if err == nil {
				break // Nothing was in the way, which calls for another plan.
			}
		}
		// Only a conflict shows that the old records are all that is in the way.
		if err == nil || openapi.IsConflict(err) {
			err = c.change(ctx, change)
		} else {
			change = dnsnames.Change{Verb: dnsnames.Add, New: *change.MakesWayFor}
		}
		if err != nil {
			first = cmp.Or(first, fmt.Errorf("cannot %s: %w", change, err))
			c.doubt(plan.Stem, change.Name(), err)
			failures[change.Name()]++
			if ctx.Err() != nil || openapi.Outage(err) != "" || pvtz.IsNoZone(err) {
				break
			}
			continue
		}
		if plan.Claimed && change.Verb != dnsnames.Delete && change.Verb != dnsnames.SetTTL {
			c.reporter.published(plan, c.fullName(plan.Stem))
		}
		made++
		if made == changesPerTurn {
			c.stems.Add(plan.Stem)
			break
		}
	}
	return first
}

func (c *Controller) fullName(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return dnsnames.FullName(name, c.book.Zone())
}

// doubt has a name read again, unless the failure says nothing of its records.
func (c *Controller) doubt(stem, name string, err error) {
	unrelated := openapi.NotSent(err) || openapi.IsPermission(err) || openapi.IsThrottled(err) || openapi.IsQuota(err)
	if unrelated && !openapi.OutcomeUnknown(err) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.doubts.add(stem, name, time.Now().Add(c.ReadLag))
}

func (c *Controller) change(ctx context.Context, change dnsnames.Change) error {
	switch change.Verb {
	case dnsnames.Add:
		return c.add(ctx, change.New)
	case dnsnames.Replace:
		return c.replace(ctx, change.Old, change.New)
	case dnsnames.SetTTL:
		return c.setTTL(ctx, change.New)
	}
	return c.remove(ctx, change.Old)
}

// setTTL needs a permission that a role may well lack, so that refusal is no failure.
func (c *Controller) setTTL(ctx context.Context, record pvtz.Record) error {
	err := c.update(ctx, record)
	if !openapi.IsPermission(err) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.keepsTTLs = true
	return nil
}

// replace takes the way with the shortest gap that the role and the zone allow.
func (c *Controller) replace(ctx context.Context, old, wanted pvtz.Record) error {
	inPlace := wanted
	inPlace.ID, inPlace.Remark = old.ID, old.Remark
	err := c.update(ctx, inPlace)
	if !isRefusal(err) {
		return err
	}
	// Only a conflict shows that the old record is in the way, and that the new one can be added once that is gone.
	err = c.add(ctx, wanted)
	if err == nil {
		return c.remove(ctx, old)
	}
	if !openapi.IsConflict(err) {
		return err
	}
	if err := c.remove(ctx, old); err != nil {
		return err
	}
	// The name does not resolve now.
	ctx = openapi.WithPriority(ctx, openapi.PriorityUrgent)
	err = c.add(ctx, wanted)
	if isRefusal(err) {
		old.Remark = wanted.Remark
		_ = c.add(ctx, old) // The first failure is the cause, and the retry follows either way.
	}
	return err
}

func isRefusal(err error) bool {
	return openapi.IsDefinite(err) || openapi.IsConflict(err) && !openapi.OutcomeUnknown(err)
}

func (c *Controller) add(ctx context.Context, record pvtz.Record) (err error) {
	record.ID, err = c.zone.Add(ctx, record)
	if err == nil {
		c.wrote(ctx, record)
	}
	return err
}

func (c *Controller) update(ctx context.Context, record pvtz.Record) error {
	err := c.zone.Update(ctx, record)
	if err == nil {
		c.wrote(ctx, record)
	}
	return err
}

func (c *Controller) wrote(ctx context.Context, record pvtz.Record) {
	klog.FromContext(ctx).V(2).Info("Wrote a record of the private zone", "record", record.String(), "ttl", record.TTL)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.book.Put(record)
	c.journal.note(record, false)
}

func (c *Controller) remove(ctx context.Context, record pvtz.Record) error {
	if err := c.zone.Delete(ctx, record.ID); err != nil {
		return err
	}
	klog.FromContext(ctx).V(2).Info("Deleted a record of the private zone", "record", record.String())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.book.Remove(record)
	c.journal.note(record, true)
	return nil
}
