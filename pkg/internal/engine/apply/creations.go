package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/plan"
)

// This file deals with the refusal of a creation that another attempt may avoid.

// dislikes reports a refusal that another value of a parameter might avoid. The cloud's code for that cannot be foreseen.
func dislikes(err error) bool {
	return openapi.IsAboutRequest(err) && !openapi.IsConflict(err) && !openapi.IsBadServer(err)
}

func (t *task) createInstance(ctx context.Context, creation *op.CreateInstance) error {
	err := t.call(ctx, creation)
	if creation.Fallback == nil || !dislikes(err) {
		return err
	}
	second := *creation
	second.Settings = creation.Settings.With(creation.Fallback)
	second.Token += "-fallback"
	return t.call(ctx, &second)
}

// createGroup makes a group first and fills it then if it is refused with its first members, who may be at fault.
func (t *task) createGroup(ctx context.Context, creation *op.CreateGroup) error {
	err := t.send(ctx, creation)
	if len(creation.Members) == 0 || !openapi.IsAboutRequest(err) {
		return err
	}
	empty := *creation
	empty.Members = nil
	if err := t.send(ctx, &empty); err != nil {
		return err
	}
	addition := &op.WriteMembers{Does: op.VerbAddMembers, Group: creation.Group, Members: creation.Members}
	step := &plan.Step{Op: addition, Resource: t.step.Resource}
	fill := &task{Execution: t.Execution, step: step, planned: step}
	fill.err = fill.inTurn(ctx, fill.carryOut)
	fill.end()
	if !errors.Is(fill.err, ErrLeftOut) {
		return fill.err
	}
	// The group serves, so what needs it goes on.
	t.extra = fill.outcomes()
	return nil
}

// createListener makes no further call once the quota of listeners is used up, unless a port has made way.
func (t *task) createListener(ctx context.Context, creation *op.CreateListener) error {
	if t.step.Reopens {
		return t.send(ctx, creation)
	}
	t.mu.Lock()
	err := t.noMoreListeners
	t.mu.Unlock()
	if err != nil {
		return fmt.Errorf("%s: %w", t, err)
	}
	err = t.send(ctx, creation)
	if openapi.IsQuota(err) {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.noMoreListeners = errors.Unwrap(err)
	}
	return err
}
