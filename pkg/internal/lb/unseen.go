package lb

import (
	"slices"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
)

// recentWrites holds the last writes of members for as long as reads may not show them.
// A read that misses one would leave a dead pod in its group, so it is not the last word.
type recentWrites map[groupMember]memberWrite

type groupMember struct {
	groupID string
	target  Target
}

type memberWrite struct {
	present bool
	weight  int
	// unsure is set if the write failed in a way that leaves the member's state unknown.
	unsure bool
	// visibleBy is when every read shows the write.
	visibleBy time.Time
}

// note records the steps that were applied, or may have been.
func (w recentWrites) note(results []StepResult, visibleBy time.Time) {
	for _, step := range results {
		if step.Op.OnMembers() && (step.Err == nil || leavesMembersUnknown(step.Err)) {
			for _, member := range step.Members {
				w[groupMember{step.Group.ID, member.Target}] = memberWrite{
					present: step.Op != RemoveMembers, weight: member.Weight, unsure: step.Err != nil, visibleBy: visibleBy}
			}
		}
	}
}

// forgetSeen drops the writes that a read from a time was certain to show.
func (w recentWrites) forgetSeen(readAt time.Time) {
	for key, write := range w {
		if !readAt.Before(write.visibleBy) {
			delete(w, key)
		}
	}
}

// untilSeen is how long to wait for a read that can be trusted, and 0 if the state agrees with the writes.
func (w recentWrites) untilSeen(observed *Observed) (wait time.Duration) {
	for key, write := range w {
		group := observed.Group(key.groupID)
		if group == nil {
			continue
		}
		i := slices.IndexFunc(group.Members, func(m Member) bool { return m.Target == key.target })
		if present := i >= 0; write.unsure || present != write.present || present && group.Members[i].Weight != write.weight {
			wait = max(wait, time.Until(write.visibleBy), time.Millisecond)
		}
	}
	return wait
}

// assumeRemoved takes the members out of the state that are wanted again after a removal with an unknown outcome.
// A read may still show one that is gone. Adding it settles the matter, and no other makes way for it before that.
func (e *Engine) assumeRemoved(state *serviceState, d *Desired) {
	for key, write := range state.recent {
		if write.present || !write.unsure || !e.wantsServing(d, state.observed, key) {
			continue
		}
		state.observed = state.observed.clone()
		group := state.observed.Group(key.groupID)
		group.Members = without(group.Members, func(m Member) bool { return m.Target == key.target })
	}
}

// wantsServing reports whether a member is to get traffic.
func (e *Engine) wantsServing(d *Desired, observed *Observed, member groupMember) bool {
	return slices.ContainsFunc(d.Groups, func(wanted WantedGroup) bool {
		group := e.traits.MatchGroup(d.Owner, wanted, observed)
		if group == nil || group.ID != member.groupID {
			return false
		}
		return slices.ContainsFunc(wanted.Backends, func(b Backend) bool { return !b.Draining && b.Target(group.ByAddress()) == member.target })
	})
}

// leavesMembersUnknown reports whether a failure may have changed members, or shows that they are not as we thought.
func leavesMembersUnknown(err error) bool {
	return mayHaveApplied(err) || openapi.IsNotFound(err) || openapi.IsConflict(err)
}
