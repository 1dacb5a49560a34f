package plan

import (
	"maps"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// Intent is what a plan is about to do. The source stores it first, so that it can be undone after a crash.
type Intent struct {
	// InstanceID is the existing instance. Creation lists the parameters of a new one.
	InstanceID string
	Creation   []model.Change
	// Creates is set if any resource is created, and Firewall and Certificate if one of those is.
	Creates, Firewall, Certificate bool
	// Reclaims is set if the existing instance becomes the owner's own.
	Reclaims bool
	// Disowned is set if the existing instance has no owner's tag, as after it was preserved.
	Disowned bool
	// Formers are the earlier owners whose resources are taken over.
	Formers []string
	// Binds is set if an elastic IP is bound.
	Binds bool
	// Configures is set if more than members is written.
	Configures bool
	// Protections are those that are put on the instance, and Displaced the listeners that make way for others.
	Protections setting.Settings
	Displaced   []model.Listener
}

// Intent sums up the plan.
func (p *Plan) Intent() Intent {
	intent := Intent{Configures: p.Configures(), Protections: setting.Settings{}, Formers: p.observed.Formers}
	if instance := p.observed.Instance; instance != nil {
		intent.InstanceID = instance.ID
		intent.Disowned = instance.Tags[model.OwnerTag] == ""
	}
	for _, step := range p.Steps {
		intent.Creates = intent.Creates || step.Verb().MayDuplicate() || step.Is(op.VerbCreateListener)
		intent.Reclaims = intent.Reclaims || op.Reclaims(step.Op)
		switch o := step.Op.(type) {
		case *op.CreateInstance:
			intent.Creation = step.Changes
		case *op.CreateFirewall:
			intent.Firewall = true
		case *op.UploadCertificate:
			intent.Certificate = true
		case *op.BindAddress:
			intent.Binds = true
		case *op.UpdateInstance:
			maps.Copy(intent.Protections, p.protections(o.Update))
		case *op.DeleteListener:
			if step.MakesWay() {
				intent.Displaced = append(intent.Displaced, o.Listener)
			}
		}
	}
	return intent
}

// protections returns what an update adds to the protections of an instance.
func (p *Plan) protections(update op.Update) setting.Settings {
	added := setting.Settings{}
	for key, value := range update.Settings {
		if key == setting.SecurityGroupIDs {
			joined := lists.Missing(update.Settings.List(key), update.Found.List(key))
			added[key] = setting.Set(lists.Without(joined, p.makes))
		} else if protects(key, value) {
			added[key] = value
		}
	}
	return added
}
