package engine

import (
	"context"
	"errors"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/apply"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/backends"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/observe"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

// round is one plan and its application. It is the host of its steps.
type round struct {
	run *run
	// source is the newest balancer when the round was planned. asked is its copy, with what the engine knows of the backends.
	source, asked *model.Balancer
	digest        uint64
	// before is the state that whole was planned from.
	before *model.Observed
	whole  *plan.Plan
	probe  bool
	// spare counts the backends for which the quota has no room.
	spare int
	// graceLeft is the wait until the next stranded backend has had its time.
	graceLeft time.Duration
	// membersDrifted is set if pods and nodes are as they were at the last sync, so that a difference in members came from outside.
	membersDrifted bool

	// turns holds the lanes that the round has, by the step that needs each.
	turns map[*plan.Step]*turn
	// agrees holds whether the holders of other lanes ask for the same backends.
	agrees   map[*round]bool
	ids      op.IDs
	outcomes []apply.Outcome
}

func (r *run) newRound(probe bool) *round {
	asked := r.backends.Located(r.current())
	r.cache.Planning(asked)
	r.cache.AssumeRemoved(asked)
	next := &round{run: r, source: r.latest, asked: asked, before: r.cache.Observed(), probe: probe, turns: map[*plan.Step]*turn{},
		agrees: map[*round]bool{}, ids: op.IDs{}}
	// The members that would serve in place of a stranded one may be gone unseen. Another sync follows once a read can tell.
	_, othersUnsure := r.cache.MayMissTakenBack(asked)
	next.graceLeft = r.backends.TimeStranded(asked, next.before, othersUnsure)
	r.backends.AwaitChecks(asked, next.before)
	r.backends.MarkTurns(asked, next.before)
	next.spare = r.backends.Ration(asked, next.before, probe)
	next.digest = backends.Digest(r.seed, asked)
	r.backends.Seen(next.digest)
	next.membersDrifted = next.digest == r.synced
	if !next.membersDrifted {
		r.synced = 0
	}
	planned := next.before
	if r.lesson.uploadErr != nil {
		// With this error, the plan leaves the listeners their certificate.
		planned = planned.Clone()
		planned.CertificateErr = r.lesson.uploadErr
	}
	next.whole = plan.New(r.traits, asked, planned)
	r.groupIDs = next.whole.GroupIDs
	r.groupIDsRevision = asked.Revision
	r.timeLeaving(next)
	return next
}

func (n *round) idOf(name string) string { return n.ids.Of(name) }

// play plans a round and applies it. Every write of a sync passes here.
func (r *run) play(ctx context.Context, by tactic) error {
	next, picked, err := r.planRound(ctx, by)
	if err != nil {
		return err
	}
	r.last = next
	if !by.reopens {
		err = r.announce(ctx, next, picked)
	}
	if err != nil {
		next.leaveLanes()
		return err
	}
	next.apply(ctx, picked)
	return nil
}

// planRound picks the steps of a round and takes their lanes. A group is read afresh
// before it loses its last member, and before it is written if it is someone else's.
func (r *run) planRound(ctx context.Context, by tactic) (*round, *plan.Plan, error) {
	for {
		r.lock.Lock()
		if r.outdated() && !by.reopens {
			r.lock.Unlock()
			return nil, nil, ErrOutdated
		}
		next := r.newRound(by.probe)
		picked := next.offBusyLanes(by.pick(next))
		risky := lists.Only(next.before.Groups, func(group model.Group) bool {
			risks := func(s *plan.Step) bool { return (s.Empties || s.Shared) && s.Lane() == group.ID }
			return !r.fresh && !r.reread[group.ID] && picked.Has(risks)
		})
		if len(risky) == 0 {
			next.takeLanes(ctx, picked)
			r.lock.Unlock()
			return next, picked, nil
		}
		ticket := r.cache.Begin()
		r.lock.Unlock()
		if err := r.readMembers(ctx, ticket, risky); err != nil {
			return nil, nil, err
		}
	}
}

func (r *run) readMembers(ctx context.Context, ticket observe.Ticket, groups []model.Group) error {
	read, err := r.reader.ReadMembers(ctx, r.Balancer, ticket, groups)
	r.lock.Lock()
	defer r.lock.Unlock()
	if err != nil {
		r.cache.Spoil()
		return err
	}
	r.cache.TakeMembers(r.Balancer, ticket, read)
	for _, group := range groups {
		r.reread[group.ID] = true
	}
	return nil
}

// announce does what must come before the first write of a round.
func (r *run) announce(ctx context.Context, next *round, picked *plan.Plan) error {
	if len(picked.Writes()) == 0 {
		return nil
	}
	if picked.Has(func(s *plan.Step) bool { return s.Empties || s.Verb().Deletes() }) {
		if err := r.Hooks.Confirm(ctx, next.asked); err != nil {
			return err
		}
	}
	token, err := r.Hooks.Claim(ctx, picked.Intent())
	for _, step := range picked.Steps {
		if creation, ok := step.Op.(*op.CreateInstance); ok {
			creation.Token = token
		}
	}
	return err
}

func (n *round) apply(ctx context.Context, picked *plan.Plan) {
	r := n.run
	x := &apply.Execution{Driver: r.driver, Traits: r.traits, Owner: n.asked.Owner, Host: n, Memory: &r.refusals,
		Concurrency: r.options.Concurrency}
	r.locked(func() { x.TokenMayBeUsed = r.cache.TokenMayBeUsed() })
	r.Lanes.free()
	outcomes, ids := x.Run(ctx, picked.Steps)
	n.ids = ids
	for _, o := range outcomes {
		if errors.Is(o.Err, apply.ErrSuperseded) {
			r.leftWork = true
			continue
		}
		if o.Err == nil && o.MakesWay() {
			r.displaced = append([]model.Listener{o.Listener()}, r.displaced...)
		}
		n.outcomes = append(n.outcomes, o)
	}
	r.result.Outcomes = append(r.result.Outcomes, n.outcomes...)
}

// Observed implements apply.Host.
func (n *round) Observed() *model.Observed { return n.run.observed() }

// Wrote implements apply.Host.
func (n *round) Wrote(done op.Op, result op.Result, instanceID string) {
	n.run.locked(func() { n.run.cache.Wrote(n.asked, done, result, instanceID) })
}

// End implements apply.Host. What a step has taught is noted before its lane is free for others.
func (n *round) End(step *plan.Step, ending apply.Ending) {
	r := n.run
	r.locked(func() {
		planner, begun := n, false
		if t := n.turns[step]; t != nil {
			planner, begun = t.round, t.begun
		}
		for _, o := range ending.Outcomes {
			if errors.Is(o.Err, apply.ErrSkipped) || errors.Is(o.Err, apply.ErrSuperseded) {
				continue
			}
			r.cache.Ended(n.asked, o.Op, ending.Lane, o.Err)
			if write, ok := o.Op.(*op.WriteMembers); ok {
				r.backends.Ended(planner.asked, planner.before, write, o.Err)
				r.timeWrite(o)
			}
		}
		// An addition that was dropped behind another step has had no chance.
		if step.Is(op.VerbAddMembers) && begun {
			r.backends.Tried(ending.Lane, ending.Err)
		}
		r.backends.Refused(planner.asked, ending.Refused)
		for target := range ending.Refused {
			r.cache.Refused(target)
		}
	})
	n.leaveLane(step)
}
