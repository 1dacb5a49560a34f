// Package observe reads the cloud, keeps what it has read up to date with each write, and knows how far that can be trusted.
// The cloud's reads can be behind its writes, by up to a lag.
package observe

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Cache is what is known of one balancer. It is not safe for concurrent use, but the states that it hands out never change.
type Cache struct {
	traits  model.Traits
	journal *Journal

	observed *model.Observed
	reuseID  string
	// read is the ticket of the read that observed goes back to.
	read Ticket
	// issued counts the tickets. The state is stale unless its ticket came after spoiledAt.
	issued, spoiledAt int
	// membersSpoiledAt is the same for the members alone.
	membersSpoiledAt int

	// doubts holds, for each, when a read will be free of it.
	doubts [doubtCount]time.Time
	// changedAt follows the backends' ChangedAt until decided is set. See Planning.
	changedAt time.Time
	decided   bool
	// missesGroup is set if the last read lacked a group that a listener of ours leads to.
	missesGroup bool
	recent      recentWrites
}

// Ticket marks the start of a read. Reads may overlap, and the one that started last counts.
type Ticket struct {
	number int
	at     time.Time
	// lastID is the owner's own instance as last seen.
	lastID string
}

// NewCache returns a cache that has read nothing.
func (r *Reader) NewCache() *Cache {
	return &Cache{traits: r.Traits, journal: r.Journal, recent: recentWrites{}}
}

// Observed is nil before the first read.
func (c *Cache) Observed() *model.Observed { return c.observed }

// Age is the time since the last read began.
func (c *Cache) Age() time.Duration { return time.Since(c.read.at) }

// ReadAt is when the last read began.
func (c *Cache) ReadAt() time.Time { return c.read.at }

// Serves reports whether the state can stand in for a read of a balancer.
func (c *Cache) Serves(d *model.Balancer) bool { return !c.Stale() && c.reuseID == d.ReuseID }

// KnowsMembers reports whether the state's members can be trusted, even if the rest cannot.
func (c *Cache) KnowsMembers(d *model.Balancer) bool {
	return c.read.number > c.membersSpoiledAt && c.reuseID == d.ReuseID
}

// Stale reports whether something unknown has happened since the last read began.
func (c *Cache) Stale() bool { return c.read.number <= c.spoiledAt }

// Spoil makes the state stale, and with it every read that is under way.
func (c *Cache) Spoil() {
	c.spoiledAt = c.issued
	c.membersSpoiledAt = c.issued
}

// Begin starts a read.
func (c *Cache) Begin() Ticket {
	c.issued++
	ticket := Ticket{number: c.issued, at: time.Now()}
	if c.observed != nil && c.observed.Instance != nil && c.observed.Instance.ID != c.reuseID {
		ticket.lastID = c.observed.Instance.ID
	}
	return ticket
}

// Take makes a read the state, with the writes that it may have missed.
func (c *Cache) Take(d *model.Balancer, ticket Ticket, observed *model.Observed) {
	if ticket.number < c.read.number {
		return
	}
	c.doubts[UndoneWrite] = time.Time{}
	if unseen := c.journal.unseenAt(d, ticket.at); replay(unseen, c.traits, d, observed) {
		c.doubt(UndoneWrite, unseen[len(unseen)-1].at)
	}
	// A group that is in use cannot be deleted, so the read has missed it. It is waited for once, not made again.
	missesGroup := slices.ContainsFunc(observed.Listeners, func(l model.Listener) bool {
		return l.GroupID != "" && d.Owner.OwnsListener(l) && observed.Group(l.GroupID) == nil
	})
	if missesGroup && !c.missesGroup {
		c.doubt(UnseenResource, ticket.at)
	}
	c.missesGroup = missesGroup
	// Its former owner may have let go of it a moment ago.
	if observed.Unclaimed(d.Owner) {
		c.doubt(UnseenSetting, ticket.at)
	}
	c.recent.forgetSeen(ticket.at)
	c.observed = observed
	c.reuseID = d.ReuseID
	c.read = ticket
}

// TakeMembers is Take for a read of some groups' members.
func (c *Cache) TakeMembers(d *model.Balancer, ticket Ticket, groups []model.Group) {
	observed := c.observed.Clone()
	for _, read := range groups {
		if group := observed.Group(read.ID); group != nil {
			group.Members = read.Members
		}
	}
	unseen := lists.Only(c.journal.unseenAt(d, ticket.at), func(w write) bool { return w.Verb().OnMembers() })
	replay(unseen, c.traits, d, observed)
	c.observed = observed
}

// Wrote notes an operation that has succeeded.
func (c *Cache) Wrote(d *model.Balancer, done op.Op, result op.Result, instanceID string) {
	c.observed = c.observed.Clone()
	done.Note(c.observed, c.traits, result)
	c.journal.add(d, done, result, instanceID)
}

// Ended draws the conclusions from how an operation has ended. groupID is that of the members which it writes, if any.
func (c *Cache) Ended(d *model.Balancer, tried op.Op, groupID string, err error) {
	now, verb := time.Now(), tried.Verb()
	c.recent.forgetSeen(now)
	if write, ok := tried.(*op.WriteMembers); ok {
		c.endedOnMembers(d, write, groupID, err)
		return
	}
	if err == nil || !verb.Writes() {
		return
	}
	// The operation may have been several calls, of which some were made.
	c.spoiledAt = c.issued
	unknown := driver.MayHaveApplied(err)
	if verb == op.VerbAddSources || verb == op.VerbRemoveSources {
		c.doubt(UnseenRules, now)
	}
	if unknown {
		c.doubt(UnseenSetting, now)
	}
	// A listener cannot be made twice, but one that no read shows yet could outlast the wish for it.
	// After a removal of rules, it is not known which of them are left to restrict the ports.
	// A reclaim gives the owner an instance, as a creation does.
	if unknown && (verb.MayDuplicate() || verb == op.VerbCreateListener || verb == op.VerbRemoveSources || op.Reclaims(tried)) {
		c.doubt(UnseenResource, now)
	}
	if verb == op.VerbCreateListener && (unknown || openapi.IsConflict(err)) {
		c.journal.forgetDeletion(d, op.ListenerOf(tried).Port)
	}
}
