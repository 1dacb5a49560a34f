package op

import (
	"maps"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

type (
	// CreateInstance is safe to repeat with the same Token.
	CreateInstance struct {
		Settings setting.Settings
		// Fallback replaces some Settings, if the cloud refuses them as they are.
		Fallback     setting.Settings
		Tags         map[string]string
		ElasticIPIDs []string
		Token        string
	}
	// AwaitInstance waits until the instance takes listeners.
	AwaitInstance  struct{}
	UpdateInstance struct{ Update }
	// ProtectInstance forbids the deletion of the instance, or changes in the console, or both.
	ProtectInstance struct{ Deletion, Edits bool }
	// UnprotectInstance allows the deletion of the instance, and with Edits also changes in the console.
	UnprotectInstance struct {
		unseen
		Edits bool
	}
	TagInstance    struct{ Retag }
	DeleteInstance struct{}
	BindAddress    struct{ model.ElasticIP }
	UnbindAddress  struct{ model.ElasticIP }
)

func (*CreateInstance) Verb() Verb    { return VerbCreateInstance }
func (*AwaitInstance) Verb() Verb     { return VerbAwaitInstance }
func (*UpdateInstance) Verb() Verb    { return VerbUpdateInstance }
func (*ProtectInstance) Verb() Verb   { return VerbProtectInstance }
func (*UnprotectInstance) Verb() Verb { return VerbUnprotectInstance }
func (o *TagInstance) Verb() Verb     { return either(o.Remove, VerbUntagInstance, VerbTagInstance) }
func (*DeleteInstance) Verb() Verb    { return VerbDeleteInstance }
func (*BindAddress) Verb() Verb       { return VerbBindAddress }
func (*UnbindAddress) Verb() Verb     { return VerbUnbindAddress }

func (o *UpdateInstance) resolved(ids IDs) Op { return &UpdateInstance{o.with(ids)} }

func (*CreateInstance) Note(observed *model.Observed, _ model.Traits, result Result) {
	observed.Instance = new(*result.Instance)
}

func (*AwaitInstance) Note(observed *model.Observed, _ model.Traits, result Result) {
	observed.Instance = new(*result.Instance)
}

func (o *UpdateInstance) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if instance := observed.Instance; instance != nil {
		instance.Settings = instance.Settings.With(o.Settings)
	}
}

func (o *ProtectInstance) Note(observed *model.Observed, traits model.Traits, _ Result) {
	instance := observed.Instance
	if instance == nil {
		return
	}
	instance.DeleteProtected = instance.DeleteProtected || o.Deletion
	instance.EditProtected = instance.EditProtected || o.Edits
	for key, set := range map[setting.Key]bool{setting.DeleteProtection: o.Deletion, setting.ModificationProtection: o.Edits} {
		if rule := traits.Get(key); set && rule != nil {
			instance.Settings = instance.Settings.With(setting.Settings{key: rule.Default})
		}
	}
}

// Reclaims reports whether an operation makes an existing instance the owner's own.
func Reclaims(o Op) bool {
	tagging, ok := o.(*TagInstance)
	return ok && !tagging.Remove && tagging.Tags[model.ReclaimTag] != ""
}

func (o *TagInstance) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if instance := observed.Instance; instance != nil {
		instance.Tags = o.Applied(instance.Tags)
	}
}

func (*DeleteInstance) Note(observed *model.Observed, traits model.Traits, _ Result) {
	observed.Instance = nil
	observed.Listeners = nil
	if !traits.StandaloneGroups {
		observed.Groups = nil
	}
}

func (o *BindAddress) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if instance := observed.Instance; instance != nil {
		instance.PublicIPs = lists.Union(instance.PublicIPs, []string{o.Address})
		observed.ElasticIPs[o.Address] = model.ElasticIP{ID: o.ID, Address: o.Address, BoundTo: instance.ID}
	}
}

func (o *UnbindAddress) Note(observed *model.Observed, _ model.Traits, _ Result) {
	if instance := observed.Instance; instance != nil {
		instance.PublicIPs = lists.Missing(instance.PublicIPs, []string{o.Address})
	}
	delete(observed.ElasticIPs, o.Address)
}

// Retag sets some tags of a resource, or removes them.
type Retag struct {
	Tags   map[string]string
	Remove bool
}

// Applied returns the tags that a resource has afterwards.
func (r Retag) Applied(before map[string]string) map[string]string {
	after := map[string]string{}
	maps.Copy(after, before)
	for key, value := range r.Tags {
		if r.Remove {
			delete(after, key)
		} else {
			after[key] = value
		}
	}
	return after
}
