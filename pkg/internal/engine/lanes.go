package engine

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// Each server group has a lane, and one round at a time writes its members. All else of a balancer can go on meanwhile:
// the lanes of its other groups, and a full sync's work on the instance and the listeners.
//
// No sync of members waits for a lane. It leaves a busy one out, and another is asked for once that is free.
// So the members that are written are those that are wanted when their turn comes.

// Lanes tells the caller of a sync when another sync of the balancer's members is of use. Either function may be nil.
type Lanes struct {
	// Free says that some group is not being written, so that a change need not wait for this sync to end.
	Free func()
	// Behind asks for a sync, as a group that is free again has missed a change.
	Behind func()
}

func (l Lanes) free() {
	if l.Free != nil {
		l.Free()
	}
}

func (l Lanes) behind() {
	if l.Behind != nil {
		l.Behind()
	}
}

// lane is that of a group while a round has it.
type lane struct {
	groupID string
	holder  *round
	// steps counts those that have yet to end. members has all that the round writes.
	steps   int
	members map[model.Target]bool
	// ctx is for those steps. It ends when a sync of members takes over.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// behind is set if the group has missed a change.
	behind bool
	freed  chan struct{}
}

// offBusyLanes leaves out the steps on the members of groups that other rounds are writing.
func (n *round) offBusyLanes(picked *plan.Plan) *plan.Plan {
	r := n.run
	for _, busy := range r.lanes {
		r.leftWork = true
		// A full sync writes at a lower priority than pods need. It gives way, unless nothing uses the group yet.
		overtakes := !r.full() && busy.holder.run.full()
		if overtakes && len(n.before.ListenersOf(busy.groupID)) > 0 {
			busy.cancel(apply.ErrSuperseded)
		}
		// Even where this round has no step, the write that is under way may be one that is no longer wanted.
		// But two syncs that want the same must not wake each other, or groups that keep failing would never back off.
		differs := !reflect.DeepEqual(n.asked.Sets, busy.holder.asked.Sets) || picked.Has(busy.lacks)
		busy.behind = busy.behind || overtakes || r.full() || differs
	}
	return picked.Without(func(s *plan.Step) bool { return r.lanes[s.Lane()] != nil && n.takesLaneAtOnce(s) })
}

// lacks reports whether a step is for the lane's group, and has a member that its holder does not write.
func (l *lane) lacks(step *plan.Step) bool {
	unplanned := func(m model.Member) bool { return !l.members[m.Target] }
	return step.Lane() == l.groupID && slices.ContainsFunc(step.Members(), unplanned)
}

// takesLaneAtOnce is false for the steps that wait for listeners or for a new group. They take the lane when they begin.
func (n *round) takesLaneAtOnce(step *plan.Step) bool {
	return n.before.Group(step.Lane()) != nil && !step.Abandons && !step.Is(op.VerbDeleteGroup)
}

func (n *round) takeLanes(ctx context.Context, picked *plan.Plan) {
	for _, step := range picked.Steps {
		if step.Lane() != "" && n.takesLaneAtOnce(step) {
			n.takeLane(ctx, step, step.Lane())
		}
	}
}

// takeLane needs the lane to be free, or this round's.
func (n *round) takeLane(ctx context.Context, step *plan.Step, groupID string) *lane {
	l := n.run.lanes[groupID]
	if l == nil {
		l = &lane{groupID: groupID, holder: n, members: map[model.Target]bool{}, freed: make(chan struct{})}
		l.ctx, l.cancel = context.WithCancelCause(ctx)
		n.run.lanes[groupID] = l
	}
	l.steps++
	for _, member := range step.Members() {
		l.members[member.Target] = true
	}
	n.turns[step] = l
	return l
}

// Begin implements apply.Host.
func (n *round) Begin(ctx context.Context, step *plan.Step, resolved op.Op) (context.Context, op.Op, error) {
	r := n.run
	groupID := step.Lane()
	if write, ok := resolved.(*op.WriteMembers); ok {
		groupID = write.Group.ID
	}
	for groupID != "" {
		r.lock.Lock()
		l, busy := n.turns[step], r.lanes[groupID]
		if l == nil && (busy == nil || busy.holder == n) {
			l = n.takeLane(ctx, step, groupID)
			resolved = stillToDo(resolved, r.cache.Observed().Group(groupID))
		}
		r.lock.Unlock()
		if l != nil {
			return l.ctx, resolved, nil
		}
		select {
		case <-busy.freed:
		case <-ctx.Done():
			return ctx, nil, ctx.Err()
		}
	}
	return ctx, resolved, nil
}

// stillToDo leaves out the members that another round has dealt with since an operation was planned. It is nil if none is left.
func stillToDo(planned op.Op, group *model.Group) op.Op {
	write, ok := planned.(*op.WriteMembers)
	if !ok || group == nil {
		return planned
	}
	members := lists.Without(write.Members, func(m model.Member) bool { return group.Has(m.Target) == (write.Does == op.VerbAddMembers) })
	if len(members) == 0 {
		return nil
	}
	return write.For(members)
}

// leaveLane follows a step. The last one of a group frees its lane.
func (n *round) leaveLane(step *plan.Step) {
	r := n.run
	var freed, behind bool
	r.locked(func() {
		// A new group gets the members that were wanted when it was planned.
		fills := step.Is(op.VerbCreateGroup) || step.Is(op.VerbAddMembers) && !n.takesLaneAtOnce(step)
		behind = fills && r.latest != n.source
		l := n.turns[step]
		if l == nil {
			return
		}
		delete(n.turns, step)
		l.steps--
		if l.steps == 0 {
			delete(r.lanes, l.groupID)
			l.cancel(nil)
			close(l.freed)
			freed = true
			behind = behind || l.behind
		}
	})
	if freed {
		r.offerLanes()
	}
	if behind {
		r.Lanes.behind()
	}
}

// leaveLanes is for a round that is not applied after all.
func (n *round) leaveLanes() {
	for _, step := range slices.Collect(maps.Keys(n.turns)) {
		n.leaveLane(step)
	}
}

// offerLanes tells the callers of the syncs that go on with some groups if others are free.
func (r *run) offerLanes() {
	holders := map[*run]bool{}
	r.locked(func() {
		for _, l := range r.lanes {
			holders[l.holder.run] = len(r.lanes) < len(l.holder.asked.Sets)
		}
	})
	for holder, someFree := range holders {
		if someFree {
			holder.Lanes.free()
		}
	}
}
