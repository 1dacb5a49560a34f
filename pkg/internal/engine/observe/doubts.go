package observe

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// Doubt is something that a read may have missed. Each ends by itself, one lag after its cause.
type Doubt int

// The doubts.
const (
	// UnseenResource says that a resource may exist, or a rule be gone, and no read show it.
	UnseenResource Doubt = iota
	// UnseenSetting says that a setting may have a value that no read shows.
	UnseenSetting
	// UnseenRules says that a firewall may have more or fewer rules, from the first calls of a step that failed.
	UnseenRules
	// UndoneWrite says that the last read lacked a write of ours. It was behind, or someone has undone the write.
	UndoneWrite
	// PredecessorMembers says that a read may miss members which the previous leader wrote. A new leader has no journal.
	PredecessorMembers
	// PredecessorConfiguration is the same for the rest of what the previous leader wrote.
	PredecessorConfiguration
	doubtCount
)

// tokenPatience is how much later than assumed a new instance may still turn up in lists.
const tokenPatience = 5 * time.Minute

// Wait returns how long after the last read another will be free of a doubt. It is 0 if the last one was.
func (c *Cache) Wait(doubt Doubt) time.Duration { return max(0, c.doubts[doubt].Sub(c.read.at)) }

func (c *Cache) doubt(doubt Doubt, since time.Time) {
	if until := since.Add(c.journal.lag); until.After(c.doubts[doubt]) {
		c.doubts[doubt] = until
	}
}

// Inherit sets the doubts about a balancer that the previous leader may have written to until the election.
func (c *Cache) Inherit(history model.History, elected time.Time) {
	if !history.Creating && history.InstanceID == "" {
		return
	}
	c.doubt(PredecessorMembers, elected)
	if history.Complete {
		c.doubt(PredecessorConfiguration, slices.MinFunc([]time.Time{history.ConfiguredAt, elected}, time.Time.Compare))
		return
	}
	// It was in the middle of a creation or an edit.
	c.doubt(PredecessorConfiguration, elected)
	c.doubt(UnseenResource, elected)
}

// CaughtUp notes that a read has shown the last configuration of the previous leader.
func (c *Cache) CaughtUp() { c.doubts[PredecessorConfiguration] = time.Time{} }

// MayLackInherited notes that the previous leader may have made something that an edit must not make again.
func (c *Cache) MayLackInherited() {
	c.doubt(UnseenResource, c.doubts[PredecessorConfiguration].Add(-c.journal.lag))
}

// Planning notes how recent the backends are, up to the first plan that decides on each member. A stranded one is left as it is.
// What changes after that, this leader sees for itself.
func (c *Cache) Planning(d *model.Balancer) {
	if !c.decided {
		c.changedAt = d.ChangedAt
		c.decided = !slices.ContainsFunc(d.Sets, func(set model.BackendSet) bool { return len(set.Stranded) > 0 })
	}
}

// MayMissTakenBack reports whether the state may lack a write of members, by the previous leader, that is no longer wanted,
// and when a read will show it. The state then agrees with what is asked, so only a late change gives reason to read again.
func (c *Cache) MayMissTakenBack(d *model.Balancer) (visibleAt time.Time, may bool) {
	visibleAt = c.doubts[PredecessorMembers]
	elected := visibleAt.Add(-c.journal.lag)
	// The second lag allows for the difference between two machines' clocks.
	changedLate := c.changedAt.After(elected.Add(-2 * c.journal.lag))
	return visibleAt, c.Wait(PredecessorMembers) > 0 && (changedLate || d.Undated || d.LeavesSharedGroup())
}

// TokenMayBeUsed reports whether a creation had an unknown outcome of late, here or under the previous leader.
func (c *Cache) TokenMayBeUsed() bool { return time.Since(c.doubts[UnseenResource]) < tokenPatience }
