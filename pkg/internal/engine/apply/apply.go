// Package apply carries out a plan through a driver. Each step runs as soon as those that it waits for have ended.
package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/driver"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
)

var (
	// ErrSkipped is the outcome of a step that was not tried, because an earlier one failed.
	ErrSkipped = errors.New("an earlier step failed")
	// ErrSuperseded is the outcome of a step whose context was cancelled with this cause, as a later sync does its work.
	ErrSuperseded = errors.New("a later sync has taken over")
)

const (
	// reopenTimeout bounds a step that goes on although the sync was interrupted.
	reopenTimeout = 5 * time.Minute
	// yieldAfter is how long leaving pods wait for an addition to get its turn.
	yieldAfter = time.Second
)

// Outcome is how a step ended. One that the cloud took in part has two, so that each is true of all its members.
type Outcome struct {
	*plan.Step
	Err error
}

// Failed reports whether the step was tried, and failed.
func (o Outcome) Failed() bool { return o.Err != nil && !errors.Is(o.Err, ErrSkipped) }

// Host keeps what is known of the balancer while a plan runs. Steps call it side by side.
type Host interface {
	// Observed returns the state with all writes so far.
	Observed() *model.Observed
	// Begin waits for a step's turn. It returns the context to run it under, and what is left to do of its operation, if anything.
	Begin(ctx context.Context, step *plan.Step, resolved op.Op) (context.Context, op.Op, error)
	// IsGrowing reports whether a write of members that has not been sent is likely to get more of them soon.
	IsGrowing(step *plan.Step) bool
	// Refill follows the wait of a write of members for the cloud. It returns the step to send in its place, or nil.
	Refill(step *plan.Step) *plan.Step
	// Wrote follows every call that succeeded.
	Wrote(done op.Op, result op.Result, instanceID string)
	// End follows every step, begun or not.
	End(step *plan.Step, ending Ending)
}

// Ending is all that became of one step.
type Ending struct {
	// Lane is that of the step, by its id in the cloud.
	Lane     string
	Outcomes []Outcome
	// Err is nil unless some part of the step was not done.
	Err error
	// Refused has the members whose servers the cloud says it cannot add.
	Refused map[model.Target]error
}

// Execution is one application of a plan.
type Execution struct {
	Driver driver.Driver
	Traits model.Traits
	Owner  model.Owner
	Host   Host
	Memory *Memory
	// Concurrency is the most steps at once. Those for leaving pods do not count, nor do those that wait for a job of the cloud.
	Concurrency int
	// TokenMayBeUsed is set while an instance may exist that an earlier attempt has made.
	TokenMayBeUsed bool

	slots chan struct{}
	mu    sync.Mutex
	ids   op.IDs
	// instance is the balancer as it was last seen.
	instance model.Instance
	// noMoreListeners is the refusal of a listener for a quota, which the others would get too.
	noMoreListeners error
}

// task is a step on its way.
type task struct {
	*Execution
	// step is the planned one, unless the host has refilled it.
	step, planned *plan.Step
	ended         chan struct{}
	err           error
	// taken has the members that the cloud took, if it did not take all. It is nil otherwise.
	taken   []model.Member
	refused map[model.Target]error
	// extra are the outcomes of a step that no plan had.
	extra []Outcome
}

// Run carries out the steps, and returns their outcomes in the same order, and the ids of what they made.
func (x *Execution) Run(ctx context.Context, steps []*plan.Step) ([]Outcome, op.IDs) {
	x.slots = make(chan struct{}, x.Concurrency)
	x.ids = op.IDs{}
	tasks := make(map[*plan.Step]*task, len(steps))
	var running sync.WaitGroup
	for _, step := range steps {
		// Only earlier steps are waited for. One that needs any other is skipped.
		var awaited []*task
		for _, earlier := range slices.Concat(step.Needs, step.After) {
			awaited = append(awaited, tasks[earlier])
		}
		needed := awaited[:len(step.Needs)]
		t := &task{Execution: x, step: step, planned: step, ended: make(chan struct{})}
		tasks[step] = t
		running.Go(func() {
			defer close(t.ended)
			for _, earlier := range lists.Missing(awaited, []*task{nil}) {
				<-earlier.ended
			}
			t.err = ErrSkipped
			if !slices.ContainsFunc(needed, func(need *task) bool { return need == nil || need.err != nil }) {
				t.err = t.perform(ctx)
			}
			t.end()
		})
	}
	running.Wait()
	var outcomes []Outcome
	for _, step := range steps {
		outcomes = append(outcomes, tasks[step].outcomes()...)
		outcomes = append(outcomes, tasks[step].extra...)
	}
	return outcomes, x.ids
}

func (t *task) perform(ctx context.Context) error {
	if failure, known := t.step.Op.(*op.Fail); known {
		return failure.Err
	}
	if t.step.Reopens {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), reopenTimeout)
		defer cancel()
	}
	return t.inTurn(ctx, func(ctx context.Context, resolved op.Op) error {
		if t.step.Yields {
			return t.tryBriefly(ctx, resolved)
		}
		if t.step.ForPods {
			return t.carryOut(openapi.WithRank(ctx, openapi.PriorityUrgent, openapi.RankFirst), resolved)
		}
		select {
		case t.slots <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
		freeSlot := sync.OnceFunc(func() { <-t.slots })
		defer freeSlot()
		return t.carryOut(driver.OnIdle(ctx, freeSlot), resolved)
	})
}

// inTurn runs work once the host allows it.
func (t *task) inTurn(ctx context.Context, work func(context.Context, op.Op) error) error {
	t.mu.Lock()
	resolved := t.ids.Resolve(t.step.Op)
	t.mu.Unlock()
	ctx, left, err := t.Host.Begin(ctx, t.planned, resolved)
	if err == nil && left != nil {
		err = work(ctx, left)
	}
	return orSuperseded(ctx, err)
}

// tryBriefly leaves a step to a later sync unless it can be sent soon. A request that is on the wire runs to its end.
func (t *task) tryBriefly(ctx context.Context, resolved op.Op) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timer := time.AfterFunc(yieldAfter, func() { cancel(ErrSuperseded) })
	defer timer.Stop()
	return orSuperseded(ctx, t.carryOut(ctx, resolved))
}

// orSuperseded tells the failure of a step that has only given way from any other.
func orSuperseded(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(ctx), ErrSuperseded) && !driver.MayHaveApplied(err) {
		return ErrSuperseded
	}
	return err
}

func (t *task) carryOut(ctx context.Context, resolved op.Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if filling := t.step.WhenFilled; filling != nil {
		filled := plan.Filling{GroupID: t.idOf(filling.GroupID), Active: filling.Active}
		if !filled.MetIn(t.Host.Observed()) {
			return ErrSkipped
		}
	}
	switch o := resolved.(type) {
	case *op.CreateInstance:
		return t.createInstance(ctx, o)
	case *op.CreateGroup:
		return t.createGroup(ctx, o)
	case *op.CreateListener:
		return t.createListener(ctx, o)
	case *op.WriteMembers:
		return t.writeMembers(ctx, o)
	}
	return t.send(ctx, resolved)
}

func (t *task) call(ctx context.Context, o op.Op) error {
	instance := t.currentInstance()
	result, err := t.Driver.Apply(ctx, t.Owner, instance, o)
	if mismatch, ok := errors.AsType[driver.TokenMismatch](err); ok && !t.TokenMayBeUsed {
		err = mismatch.Refusal // No earlier attempt can be its cause.
	}
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	if o.Verb().Writes() {
		klog.FromContext(ctx).Info("Applied", "step", string(o.Verb()), "resource", t.idOf(t.step.Resource), "changes", len(t.step.Changes))
	}
	if t.step.Makes != "" {
		t.mu.Lock()
		t.ids[t.step.Makes] = result.ID
		t.mu.Unlock()
	}
	t.Host.Wrote(o, result, instance.ID)
	return nil
}

func (t *task) String() string {
	return strings.TrimSpace(string(t.step.Verb()) + " " + t.idOf(t.step.Resource))
}

func (t *task) end() {
	t.Host.End(t.planned, Ending{Lane: t.idOf(t.step.Lane()), Outcomes: t.outcomes(), Err: t.err, Refused: t.refused})
}

func (t *task) outcomes() []Outcome {
	write, onMembers := t.step.Op.(*op.WriteMembers)
	if !onMembers || t.taken == nil {
		return []Outcome{{t.step, t.err}}
	}
	part := func(members []model.Member, err error) Outcome {
		step := *t.step
		step.Op = write.For(members)
		return Outcome{&step, err}
	}
	var outcomes []Outcome
	if len(t.taken) > 0 {
		outcomes = append(outcomes, part(t.taken, nil))
	}
	if t.err != nil {
		outcomes = append(outcomes, part(lists.Without(write.Members, isAmong(t.taken)), t.err))
	}
	return outcomes
}

func (x *Execution) idOf(name string) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.ids.Of(name)
}

func (x *Execution) currentInstance() model.Instance {
	observed := x.Host.Observed()
	x.mu.Lock()
	defer x.mu.Unlock()
	if observed.Instance != nil {
		x.instance = *observed.Instance
	}
	return x.instance
}
