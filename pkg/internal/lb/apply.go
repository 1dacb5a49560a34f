package lb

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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// ErrSkipped is the result of a step that was not tried, because an earlier one failed.
var ErrSkipped = errors.New("an earlier step failed")

// StepResult is how a step ended.
type StepResult struct {
	*Step
	Err error
}

// execution is one application of a plan. Steps run as soon as those that they wait for have ended.
type execution struct {
	driver Driver
	traits Traits
	owner  Owner
	slots  chan struct{}
	// tokenMayBeUsed is set while an instance may exist that an earlier attempt has made.
	tokenMayBeUsed bool

	mu       sync.Mutex
	observed *Observed
	// ids maps placeholders to the ids of what was created.
	ids map[string]string
	// writes lists the steps that have succeeded, and refused the members that the cloud would not take.
	writes  []write
	refused map[Target]error
	// suspects outlives the execution.
	suspects suspects
	// taken has the members that the cloud took, for each step of which it did not take all.
	taken map[*Step][]Member
	// unplanned has the failures of steps that no plan had.
	unplanned []StepResult
	// shortens is set once the cloud has refused an official name for its length.
	shortens bool
	// noMoreListeners is the refusal of a listener for a quota, which the others would get too.
	noMoreListeners error
}

// reopenTimeout bounds a step that goes on although the sync was interrupted.
const reopenTimeout = 5 * time.Minute

func (x *execution) run(ctx context.Context, plan *Plan) []StepResult {
	results := make([]StepResult, len(plan.Steps))
	index := make(map[*Step]int, len(plan.Steps))
	ended := make([]chan struct{}, len(plan.Steps))
	for i, step := range plan.Steps {
		index[step], ended[i] = i, make(chan struct{})
	}
	var running sync.WaitGroup
	for i, step := range plan.Steps {
		running.Go(func() {
			defer close(ended[i])
			for _, earlier := range slices.Concat(step.needs, step.after) {
				if j, planned := index[earlier]; planned && j < i {
					<-ended[j]
				}
			}
			results[i] = StepResult{Step: step, Err: ErrSkipped}
			if !slices.ContainsFunc(step.needs, func(need *Step) bool { return index[need] > i || results[index[need]].Err != nil }) {
				results[i].Err = x.perform(ctx, step)
			}
		})
	}
	running.Wait()
	return x.splitByOutcome(append(results, x.unplanned...))
}

func (x *execution) perform(ctx context.Context, planned *Step) error {
	if planned.Op == Fail {
		return planned.Err
	}
	x.slots <- struct{}{}
	defer func() { <-x.slots }()
	if planned.reopens {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), reopenTimeout)
		defer cancel()
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	step := x.resolve(planned)
	if step.whenFilled != nil && !x.hasMember(step.Group.ID, func(m Member) bool { return step.whenFilled[m.Target] }) {
		return ErrSkipped
	}
	if step.Op == CreateListener && !step.reopens {
		return x.createListener(ctx, step)
	}
	if step.Op.OnMembers() {
		return x.writeMembers(ctx, planned, step)
	}
	err := x.send(ctx, step)
	switch {
	case step.Fallback != nil && dislikes(err):
		step.Settings, step.Token = step.Settings.With(step.Fallback), step.Token+"-fallback"
		return x.send(ctx, step)
	case step.Op == CreateGroup && len(step.Members) > 0 && openapi.IsAboutRequest(err):
		return x.createThenFill(ctx, planned, step)
	}
	return err
}

// dislikes reports a refusal that another value of a parameter might avoid. The cloud's code for that cannot be foreseen.
func dislikes(err error) bool {
	return openapi.IsAboutRequest(err) && !openapi.IsConflict(err) && !openapi.IsBadServer(err)
}

// createThenFill follows the refusal of a group with its first members, who may be at fault and not the group.
func (x *execution) createThenFill(ctx context.Context, planned *Step, step Step) error {
	add := &Step{Op: AddMembers, Resource: planned.Resource, Group: planned.Group, Members: planned.Members}
	step.Members = nil
	if err := x.send(ctx, step); err != nil {
		return err
	}
	err := x.writeMembers(ctx, add, x.resolve(add))
	if !errors.Is(err, ErrLeftOut) {
		return err
	}
	// The group serves, so what needs it goes on.
	x.mu.Lock()
	defer x.mu.Unlock()
	x.unplanned = append(x.unplanned, StepResult{Step: add, Err: err})
	return nil
}

// createListener makes no further call once the quota of listeners is used up.
func (x *execution) createListener(ctx context.Context, step Step) error {
	x.mu.Lock()
	err := x.noMoreListeners
	x.mu.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w", &step, err)
	}
	err = x.send(ctx, step)
	if openapi.IsQuota(err) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.noMoreListeners = errors.Unwrap(err)
	}
	return err
}

// send makes a step's call with the official names. Public clusters serve with names over the
// documented limits, so those are shortened only once the cloud has refused them.
func (x *execution) send(ctx context.Context, step Step) error {
	fitted, tooLong := x.traits.fitted(step)
	x.mu.Lock()
	shortens := x.shortens
	x.mu.Unlock()
	if shortens {
		return x.call(ctx, fitted)
	}
	err := x.call(ctx, step)
	if !tooLong || !dislikes(err) {
		return err
	}
	if err := x.call(ctx, fitted); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.shortens = true
	return nil
}

func (x *execution) call(ctx context.Context, step Step) error {
	x.mu.Lock()
	var instance Instance
	if x.observed.Instance != nil {
		instance = *x.observed.Instance
	}
	x.mu.Unlock()

	result, err := x.driver.Apply(ctx, x.owner, instance, step)
	if err != nil {
		return fmt.Errorf("%s: %w", &step, x.ruleOutMismatch(err))
	}
	if step.Op.Writes() {
		klog.FromContext(ctx).Info("Applied", "step", string(step.Op), "resource", step.Resource, "changes", len(step.Changes))
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if step.makes != "" {
		x.ids[step.makes] = result.ID
	}
	x.observed.note(x.traits, step, result)
	x.writes = append(x.writes, write{step: step, result: result, owner: x.owner.DefaultName, instance: instance.ID, at: time.Now()})
	return nil
}

func (x *execution) hasMember(groupID string, matches func(Member) bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	group := x.observed.Group(groupID)
	return group != nil && slices.ContainsFunc(group.Members, matches)
}

// resolve returns a copy of a step with ids in place of placeholders.
func (x *execution) resolve(planned *Step) Step {
	x.mu.Lock()
	defer x.mu.Unlock()
	id := func(value string) string {
		if made, ok := x.ids[value]; ok {
			return made
		}
		return value
	}
	settings := func(planned setting.Settings) setting.Settings {
		resolved := planned.With()
		for _, key := range []setting.Key{setting.SecurityGroupIDs, setting.ACLID, setting.CertID} {
			if items := resolved.List(key); strings.Contains(resolved[key], "(") {
				for i := range items {
					items[i] = id(items[i])
				}
				resolved[key] = setting.Set(items)
			}
		}
		return resolved
	}
	step := *planned
	step.ID, step.Resource, step.Group.ID = id(step.ID), id(step.Resource), id(step.Group.ID)
	step.Listener.ID, step.Listener.GroupID = id(step.Listener.ID), id(step.Listener.GroupID)
	step.Settings, step.Wanted = settings(step.Settings), settings(step.Wanted)
	return step
}
