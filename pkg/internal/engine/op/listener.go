package op

import (
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type (
	// VerifyListener checks that what some settings name exists, before a listener is given them.
	VerifyListener struct {
		unseen
		Listener model.Listener
		Settings setting.Settings
	}
	CreateListener struct {
		Listener model.Listener
		Settings setting.Settings
	}
	// UpdateListener also gives the listener its description and group, unless it has an Action.
	UpdateListener struct {
		Listener model.Listener
		Update
	}
	StartListener  struct{ Listener model.Listener }
	DeleteListener struct{ Listener model.Listener }
)

func (*VerifyListener) Verb() Verb { return VerbVerifyListener }
func (*CreateListener) Verb() Verb { return VerbCreateListener }
func (*UpdateListener) Verb() Verb { return VerbUpdateListener }
func (*StartListener) Verb() Verb  { return VerbStartListener }
func (*DeleteListener) Verb() Verb { return VerbDeleteListener }

// ListenerOf returns the listener that an operation is about, or the zero value.
func ListenerOf(o Op) model.Listener {
	switch o := o.(type) {
	case *VerifyListener:
		return o.Listener
	case *CreateListener:
		return o.Listener
	case *UpdateListener:
		return o.Listener
	case *StartListener:
		return o.Listener
	case *DeleteListener:
		return o.Listener
	}
	return model.Listener{}
}

func (ids IDs) on(listener model.Listener) model.Listener {
	listener.ID = ids.Of(listener.ID)
	listener.GroupID = ids.Of(listener.GroupID)
	return listener
}

func (o *CreateListener) resolved(ids IDs) Op {
	return &CreateListener{ids.on(o.Listener), ids.in(o.Settings)}
}
func (o *UpdateListener) resolved(ids IDs) Op {
	return &UpdateListener{ids.on(o.Listener), o.with(ids)}
}
func (o *StartListener) resolved(ids IDs) Op { return &StartListener{ids.on(o.Listener)} }

func (o *CreateListener) Note(observed *model.Observed, traits model.Traits, result Result) {
	if observed.Listener(o.Listener.Port) != nil {
		return
	}
	listener := o.Listener
	listener.ID = result.ID
	listener.Stopped = traits.CreatedStopped
	listener.Settings = traits.Defaults(setting.Listener, listener.Protocol).With(o.Settings)
	observed.Listeners = append(observed.Listeners, listener)
}

// isSame reports whether a listener is the one that was written. Where listeners have ids, its successor on the port is not.
func isSame(found, written model.Listener) bool {
	return found.Port == written.Port && (found.ID == "" || found.ID == written.ID)
}

func (o *UpdateListener) Note(observed *model.Observed, _ model.Traits, _ Result) {
	listener := observed.Listener(o.Listener.Port)
	if listener == nil || !isSame(*listener, o.Listener) {
		return
	}
	listener.Settings = listener.Settings.With(o.Settings)
	if o.Action == "" {
		listener.Description = o.Listener.Description
		listener.GroupID = o.Listener.GroupID
	}
}

func (o *StartListener) Note(observed *model.Observed, _ model.Traits, _ Result) {
	listener := observed.Listener(o.Listener.Port)
	if listener != nil && isSame(*listener, o.Listener) {
		listener.Stopped = false
	}
}

func (o *DeleteListener) Note(observed *model.Observed, _ model.Traits, _ Result) {
	observed.Listeners = lists.Without(observed.Listeners, func(l model.Listener) bool { return isSame(l, o.Listener) })
}
