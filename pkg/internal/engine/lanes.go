package engine

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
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
// Meanwhile it brings the holder up to date, so that a write has the members that are wanted when its turn comes.

// Lanes tells the caller of a sync when another sync of the balancer's members is of use. Either function may be nil.
type Lanes struct {
	// Free says that a change need not wait for this sync to end.
	Free func()
	// Behind asks for a sync, as a group that is free again has missed a change. The priority is that of the change.
	Behind func(openapi.Priority)
}

func (l Lanes) free() {
	if l.Free != nil {
		l.Free()
	}
}

// askForSync must be called without the balancer's lock.
func (r *run) askForSync() {
	var priority openapi.Priority
	r.locked(func() { priority = r.urgency })
	if r.Lanes.Behind != nil {
		r.Lanes.Behind(priority)
	}
}

// lane is that of a group while a round has it.
type lane struct {
	groupID string
	holder  *round
	// turns are the steps that have yet to end, in their order. planned are all that the round has had here.
	turns   []*turn
	planned []*plan.Step
	// members has those of the first indexed steps. Most lanes are never asked about them.
	members map[model.Target]bool
	indexed int
	// ctx is for those steps. It ends when a later sync takes over.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// behind is set if the group has missed a change, and outdated if the steps after the first must be planned again for that.
	behind, outdated bool
	freed            chan struct{}
}

// turn is a step in a lane.
type turn struct {
	lane *lane
	// step is the planned one, or the one that a later round has put in its place. round is the one that planned it.
	step  *plan.Step
	round *round
	// begun is set once the step waits for the cloud, and sent once its members are fixed.
	begun, sent bool
}

// differsFrom reports whether a round wants other members of a busy group than its holder does.
// Two syncs that want the same must not wake each other, or groups that keep failing would never back off.
func (n *round) differsFrom(busy *lane, picked *plan.Plan) bool {
	holder := busy.holder
	if _, compared := n.agrees[holder]; !compared {
		n.agrees[holder] = reflect.DeepEqual(n.asked.Sets, holder.asked.Sets)
	}
	// Even where this round has no step, the write that is under way may be one that is no longer wanted.
	return !n.agrees[holder] || picked.Has(busy.lacks)
}

// updateLanes shows the other syncs of members all that a sync of members would now write.
func (n *round) updateLanes(allowed *plan.Plan) {
	for _, busy := range n.run.lanes {
		if busy.holder.run.full() || !busy.outdated && !n.differsFrom(busy, allowed) {
			continue
		}
		busy.behind = true
		busy.outdated = true
		if !n.refill(busy.turns[0], allowed) {
			// A request that is on the wire runs to its end all the same.
			busy.cancel(apply.ErrSuperseded)
		}
	}
}

// refill gives a step that waits the members of a newer plan. It reports false if the step must not go on.
func (n *round) refill(current *turn, allowed *plan.Plan) bool {
	if first := allowed.FirstOn(current.lane.groupID); first != nil && first.Outranks(current.step) {
		return false
	}
	if current.round.probe {
		return true // It goes beyond the quota that other rounds plan for.
	}
	newer := allowed.RefillFor(current.step)
	if newer == nil || current.sent {
		return allowed.Upholds(current.step)
	}
	current.step = newer
	current.round = n
	return true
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
		busy.behind = busy.behind || overtakes || r.full() || n.differsFrom(busy, picked)
	}
	return picked.Without(func(s *plan.Step) bool { return r.lanes[s.Lane()] != nil && n.takesLaneAtOnce(s) })
}

// lacks reports whether a step is for the lane's group, and has a member that its holder does not write.
func (l *lane) lacks(step *plan.Step) bool {
	if step.Lane() != l.groupID {
		return false
	}
	for _, planned := range l.planned[l.indexed:] {
		for _, member := range planned.Members() {
			l.members[member.Target] = true
		}
	}
	l.indexed = len(l.planned)
	return slices.ContainsFunc(step.Members(), func(m model.Member) bool { return !l.members[m.Target] })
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
func (n *round) takeLane(ctx context.Context, step *plan.Step, groupID string) *turn {
	l := n.run.lanes[groupID]
	if l == nil {
		l = &lane{groupID: groupID, holder: n, members: map[model.Target]bool{}, freed: make(chan struct{})}
		l.ctx, l.cancel = context.WithCancelCause(ctx)
		n.run.lanes[groupID] = l
	}
	t := &turn{lane: l, step: step, round: n}
	l.turns = append(l.turns, t)
	l.planned = append(l.planned, step)
	n.turns[step] = t
	return t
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
		t, busy := n.turns[step], r.lanes[groupID]
		if t == nil && (busy == nil || busy.holder == n) {
			t = n.takeLane(ctx, step, groupID)
			resolved = stillToDo(resolved, r.cache.Observed().Group(groupID))
		}
		if t != nil {
			t.begun = t.lane.ctx.Err() == nil
		}
		r.lock.Unlock()
		if t != nil {
			return t.lane.ctx, resolved, nil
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

// IsGrowing implements apply.Host. Only the steps of a sync of members are refilled.
func (n *round) IsGrowing(planned *plan.Step) bool {
	r := n.run
	r.lock.Lock()
	defer r.lock.Unlock()
	return !r.full() && len(n.turns[planned].step.Members()) < r.traits.BatchSize && r.backends.KeepChanging()
}

// Refill implements apply.Host.
func (n *round) Refill(planned *plan.Step) *plan.Step {
	n.run.lock.Lock()
	defer n.run.lock.Unlock()
	t := n.turns[planned]
	t.sent = true
	if t.step == planned {
		return nil
	}
	return t.step
}

// leaveLane follows a step. The last one of a group frees its lane.
func (n *round) leaveLane(step *plan.Step) {
	r := n.run
	var behind bool
	r.locked(func() {
		// A new group gets the members that were wanted when it was planned.
		fills := step.Is(op.VerbCreateGroup) || step.Is(op.VerbAddMembers) && !n.takesLaneAtOnce(step)
		behind = fills && r.latest != n.source
		t := n.turns[step]
		if t == nil {
			return
		}
		delete(n.turns, step)
		l := t.lane
		l.turns = lists.Missing(l.turns, []*turn{t})
		r.leftWork = r.leftWork || l.outdated
		if l.outdated || len(l.turns) == 0 {
			l.cancel(apply.ErrSuperseded)
		}
		if len(l.turns) == 0 {
			delete(r.lanes, l.groupID)
			close(l.freed)
			behind = behind || l.behind
		}
	})
	if behind {
		r.askForSync()
	}
}

// leaveLanes is for a round that is not applied after all.
func (n *round) leaveLanes() {
	for _, step := range slices.Collect(maps.Keys(n.turns)) {
		n.leaveLane(step)
	}
}
