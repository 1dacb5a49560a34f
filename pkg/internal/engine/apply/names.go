package apply

import (
	"context"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// send makes a call with whole names. Public clusters serve with names over the
// documented limits, so those are shortened only once the cloud has refused them.
func (t *task) send(ctx context.Context, whole op.Op) error {
	short, tooLong := t.shortened(whole)
	if t.Memory.shortens.Load() {
		return t.call(ctx, short)
	}
	err := t.call(ctx, whole)
	if !tooLong || !dislikes(err) {
		return err
	}
	if err := t.call(ctx, short); err != nil {
		return err
	}
	t.Memory.shortens.Store(true)
	return nil
}

// shortened returns an operation with its names and descriptions within the documented limits, and whether any was not.
func (x *Execution) shortened(whole op.Op) (short op.Op, differs bool) {
	fit := func(text *string, limit int) {
		fitting := x.Owner.Naming.Shorten(*text, limit)
		differs = differs || fitting != *text
		*text = fitting
	}
	fitAll := func(members []model.Member) []model.Member {
		members = slices.Clone(members)
		for i := range members {
			fit(&members[i].Description, x.Traits.MaxDescriptionLength)
		}
		return members
	}
	short = whole
	switch o := whole.(type) {
	case *op.CreateListener:
		o = new(*o)
		fit(&o.Listener.Description, model.MaxListenerDescription)
		short = o
	case *op.UpdateListener:
		o = new(*o)
		fit(&o.Listener.Description, model.MaxListenerDescription)
		short = o
	case *op.CreateGroup:
		o = new(*o)
		fit(&o.Group.Name, x.Traits.MaxNameLength)
		o.Members = fitAll(o.Members)
		short = o
	case *op.WriteMembers:
		if o.Does != op.VerbRemoveMembers {
			short = o.For(fitAll(o.Members))
		}
	}
	return short, differs
}
