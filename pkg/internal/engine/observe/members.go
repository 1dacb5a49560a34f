package observe

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// recentWrites holds the writes of members, oldest first, for as long as reads may not show them.
// A read that misses one would leave a dead pod in its group, so it is not the last word.
type recentWrites []memberWrite

type memberWrite struct {
	groupID string
	// members are shared with the operation.
	members []model.Member
	present bool
	// unsure is set if the write failed in a way that leaves the members' state unknown.
	unsure bool
	// visibleBy is when every read shows the write.
	visibleBy time.Time
}

// forgetSeen drops the writes that a read from a time was certain to show.
func (w *recentWrites) forgetSeen(readAt time.Time) {
	*w = slices.DeleteFunc(*w, func(write memberWrite) bool { return !readAt.Before(write.visibleBy) })
}

// latest yields each member as it was last written, with that write.
func (w recentWrites) latest() iter.Seq2[model.Member, memberWrite] {
	return func(yield func(model.Member, memberWrite) bool) {
		seen := map[model.Slot]bool{}
		for _, write := range slices.Backward(w) {
			for _, member := range write.members {
				slot := member.In(write.groupID)
				if !seen[slot] && !yield(member, write) {
					return
				}
				seen[slot] = true
			}
		}
	}
}

func (c *Cache) endedOnMembers(d *model.Balancer, write *op.WriteMembers, groupID string, err error) {
	// The failure may have changed members, or shows that they are not as we thought.
	unsure := driver.MayHaveApplied(err) || openapi.IsNotFound(err) || openapi.IsConflict(err)
	if err == nil || unsure {
		c.recent = append(c.recent, memberWrite{
			groupID: groupID, members: write.Members, present: write.Does != op.VerbRemoveMembers,
			unsure: unsure, visibleBy: time.Now().Add(c.journal.lag),
		})
	}
	// An addition with an unknown outcome leaves an earlier removal standing.
	// A read from before that would show the member, and others would make way for it.
	if unsure && (write.Does != op.VerbAddMembers || !driver.MayHaveApplied(err)) {
		c.journal.forgetMembers(d, groupID, write.Members)
	}
	unchanged := errors.Is(err, context.Canceled) || openapi.IsThrottled(err) || openapi.IsQuota(err) || openapi.NotSent(err)
	if err != nil && (!unchanged || driver.MayHaveApplied(err)) {
		c.Spoil()
	}
}

// Refused notes that the cloud does not take a member, so that no read is waited for on its account.
func (c *Cache) Refused(target model.Target) {
	refused := func(m model.Member) bool { return m.Target == target }
	for i, write := range c.recent {
		if slices.ContainsFunc(write.members, refused) {
			c.recent[i].members = lists.Without(write.members, refused)
		}
	}
}

// UntilMembersSeen is the wait for a read that shows all recent writes of members. It is 0 if the state agrees with them.
func (c *Cache) UntilMembersSeen() (wait time.Duration) {
	// The groups are indexed on demand, as most have no recent write.
	weights, indexed := map[model.Slot]int{}, map[string]bool{}
	for written, write := range c.recent.latest() {
		group := c.observed.Group(write.groupID)
		if group == nil {
			continue
		}
		if !indexed[group.ID] {
			indexed[group.ID] = true
			for _, member := range group.Members {
				weights[member.In(group.ID)] = member.Weight
			}
		}
		weight, present := weights[written.In(group.ID)]
		if write.unsure || present != write.present || present && weight != written.Weight {
			wait = max(wait, time.Until(write.visibleBy), time.Millisecond)
		}
	}
	return wait
}

// AssumeRemoved takes the members out of the state that are wanted again after a removal with an unknown outcome.
// A read may still show one that is gone. Adding it settles the matter, and no other makes way for it before that.
func (c *Cache) AssumeRemoved(d *model.Balancer) {
	if !slices.ContainsFunc(c.recent, func(write memberWrite) bool { return write.unsure }) {
		return
	}
	for member, write := range c.recent.latest() {
		slot := member.In(write.groupID)
		if write.present || !write.unsure || !c.wantsServing(d, slot) {
			continue
		}
		c.observed = c.observed.Clone()
		group := c.observed.Group(slot.GroupID)
		group.Members = lists.Without(group.Members, func(m model.Member) bool { return m.Target == slot.Target })
	}
}

func (c *Cache) wantsServing(d *model.Balancer, slot model.Slot) bool {
	return slices.ContainsFunc(d.Sets, func(set model.BackendSet) bool {
		group := c.traits.GroupOf(d.Owner, set, c.observed)
		serves := func(b model.Backend) bool {
			target := b.Target(group.ByAddress())
			// A pod that has not been looked up stands for any entry with its address.
			return !b.Draining && (target == slot.Target || target.ID == "" && target.Place() == slot.Target.Place())
		}
		return group != nil && group.ID == slot.GroupID && slices.ContainsFunc(set.Backends, serves)
	})
}
