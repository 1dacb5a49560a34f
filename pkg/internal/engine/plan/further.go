package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file gives listeners the certificates of the Secrets after the first. They share a setting with
// the further certificates that the owner names by id, or that someone has added. Ours are known by their uploads.

type furtherPlan struct {
	// planned is unset in a plan that leaves certificates alone.
	planned bool
	// wanted are those of the Secrets that can be had, and current holds the marks of these Secrets.
	wanted  []model.Further
	current map[string]bool
	// incomplete is set while some Secret cannot be had. Its name may be mistyped, so any upload in use could be meant.
	incomplete bool
	// keepsDefaults is set while the first Secret's certificate cannot become the default one.
	keepsDefaults bool
	// handedOn are uploads that new listeners get in the place of such a Secret's.
	handedOn []model.Further
}

func (f furtherPlan) wants(id string) bool {
	return slices.ContainsFunc(slices.Concat(f.wanted, f.handedOn), func(other model.Further) bool { return other.ID == id })
}

// furtherKey is the setting that has this kind's further certificates.
func (p *planner) furtherKey() setting.Key {
	if p.traits.Get(setting.DomainExtensions) != nil {
		return setting.DomainExtensions
	}
	return setting.AdditionalCertIDs
}

// uploadFurther works out the further certificates of some Secrets. Where they go by domain, the first with a name has it.
func (p *secretPlan) uploadFurther(secrets []model.Secret, taken []string) {
	f := &p.further
	for _, secret := range secrets {
		if !p.canBeHad(secret) {
			f.incomplete = true
			if secret.KeyPair != nil {
				p.fail(problem.Secret, p.observed.CertificateErr)
			}
			continue
		}
		f.current[secret.Mark()] = true
		domains := []string{""}
		if p.furtherKey() == setting.DomainExtensions {
			domains = lists.Missing(secret.KeyPair.Names, taken)
			taken = slices.Concat(taken, domains)
		}
		if len(domains) == 0 {
			p.report(problem.Warns, problem.NoEffect, problem.Secret,
				"the Secret %s is not served, as its certificate has no DNS name that the earlier ones lack", secret.Name)
			continue
		}
		name := secret.FurtherName(p.owner())
		id := p.uploadNamed(name)
		if id == "" {
			id = "(new certificate of " + secret.Name + ")"
			p.upload(name, secret.KeyPair, id)
		}
		for _, domain := range domains {
			f.wanted = append(f.wanted, model.Further{Domain: domain, ID: id})
		}
	}
}

// canBeHad reports whether a further Secret's certificate is in the cloud, or can be put there.
func (p *planner) canBeHad(secret model.Secret) bool {
	return secret.KeyPair != nil && (p.observed.CertificateErr == nil || p.uploadNamed(secret.FurtherName(p.owner())) != "")
}

// markOf is the mark of a further certificate that we have uploaded, and empty for any other.
func (p *planner) markOf(further model.Further) string {
	if upload := p.observed.Certificate(further.ID); upload != nil {
		return upload.Mark()
	}
	return ""
}

func (p *planner) isUpload(further model.Further) bool { return p.markOf(further) != "" }

// servedUploads lists the further certificates from Secrets that the owner's listeners have.
func (p *secretPlan) servedUploads() []model.Further {
	var served []model.Further
	for _, listener := range lists.Only(p.observed.Listeners, p.servesSecrets) {
		served = withFurther(served, lists.Only(model.FurtherIn(listener.Settings), p.isUpload))
	}
	return served
}

func (p *secretPlan) isServedAsFurther(secret model.Secret) bool {
	return slices.ContainsFunc(p.servedUploads(), func(further model.Further) bool { return p.markOf(further) == secret.Mark() })
}

// withFurther adds the certificates whose domains are not taken yet.
func withFurther(all, added []model.Further) []model.Further {
	return slices.Concat(all, lists.Without(added, func(further model.Further) bool {
		return slices.ContainsFunc(all, func(other model.Further) bool {
			return other == further || other.Domain != "" && other.Domain == further.Domain
		})
	}))
}

// hasFurtherUploads reports whether a listener has further certificates from Secrets, or is to get some.
func (p *secretPlan) hasFurtherUploads(wanted model.WantedListener, existing model.Listener) bool {
	return takesSecrets(wanted) && len(p.others) > 0 || slices.ContainsFunc(model.FurtherIn(existing.Settings), p.isUpload)
}

// namedFurther returns the further certificates that the owner names by id, and whether this plan is to apply those.
func (p *planner) namedFurther(wanted model.WantedListener) ([]model.Further, bool) {
	key := p.furtherKey()
	value, stated := wanted.Settings[key]
	if !stated || wanted.Withholds(key) || p.limited() && !p.essential(comparison{}, key, value) {
		return nil, false
	}
	return model.FurtherIn(wanted.Settings), true
}

// furtherFor returns all further certificates that a listener should have. For a domain, one that is named by id wins.
func (p *secretPlan) furtherFor(wanted model.WantedListener, found []model.Further) []model.Further {
	all, exact := p.namedFurther(wanted)
	fromSecrets := p.used && takesSecrets(wanted)
	if fromSecrets {
		all = withFurther(all, p.further.wanted)
	}
	// Without Secrets, their last certificates stay until the listener gets another default one.
	replaced := wanted.Settings.Has(setting.CertID) && !wanted.Withholds(setting.CertID)
	uploadsUnknown := p.observed.CertificateErr != nil && len(p.observed.Certificates) == 0
	return withFurther(all, lists.Only(found, func(further model.Further) bool {
		switch mark := p.markOf(further); {
		case mark == "":
			return !exact || uploadsUnknown
		case fromSecrets:
			return p.further.incomplete && !p.further.current[mark] || p.standsIn(further)
		}
		return !replaced
	}))
}

// addFurther puts the certificates of the Secrets into the settings of a new listener.
func (p *secretPlan) addFurther(wanted model.WantedListener, settings setting.Settings) {
	if !takesSecrets(wanted) || len(p.others) == 0 {
		return
	}
	all := p.furtherFor(wanted, p.servedUploads())
	p.further.handedOn = withFurther(p.further.handedOn, all)
	settings[p.furtherKey()] = model.FurtherValue(all)
}

// uploadsFor lists the uploads whose certificates a step gives a listener.
func (p *planner) uploadsFor(step *Step) []*Step {
	var uploads []*Step
	for _, further := range model.FurtherIn(step.Written()) {
		uploads = appendSteps(uploads, p.secrets.uploads[further.ID])
	}
	return uploads
}

// updateFurther changes the further certificates of a listener, whose other settings are changed by main, which may be nil.
// If the default certificate changes too, names may move between the two. So they are added before that, and taken off after it.
func (l listenerPlan) updateFurther(wanted model.WantedListener, existing model.Listener, main *Step) {
	secrets := l.secrets.on(existing.Port)
	if !secrets.further.planned {
		return
	}
	found := model.FurtherIn(existing.Settings)
	final := secrets.furtherFor(wanted, found)
	if main == nil || !main.Written().Has(setting.CertID) {
		l.changeFurther(existing, found, final)
		return
	}
	spare := func(further model.Further) bool { return l.defaultServes(existing, further.Domain) }
	meanwhile := withFurther(final, lists.Without(lists.Only(found, secrets.mayMoveToDefault), spare))
	before := l.changeFurther(existing, found, meanwhile)
	if secrets.handsOverNames(existing) {
		main.need(before)
	} else {
		main.follow(before) // A renewal must not wait for a further certificate that the cloud refuses.
	}
	if after := l.changeFurther(existing, meanwhile, final); after != nil {
		after.need(before, main)
	}
}

// mayMoveToDefault reports whether the new default certificate may be for a further one's names.
// Any other can go at once, which makes room in the small quota of domains.
func (p *secretPlan) mayMoveToDefault(further model.Further) bool {
	pair := p.first.KeyPair
	if further.Domain == "" || pair == nil {
		return true
	}
	return slices.ContainsFunc(pair.Names, func(name string) bool {
		return model.Covers(name, further.Domain) || model.Covers(further.Domain, name)
	})
}

// changeFurther adds the step that takes a listener from some further certificates to others. It is nil if they are the same.
func (l listenerPlan) changeFurther(listener model.Listener, from, to []model.Further) *Step {
	key := l.furtherKey()
	found, wanted := setting.Settings{key: model.FurtherValue(from)}, setting.Settings{key: model.FurtherValue(to)}
	if found[key] == wanted[key] {
		return nil
	}
	// Lists may not show a new upload yet, so only what is named by id is looked up.
	named := lists.Without(lists.Missing(to, from), func(further model.Further) bool { return l.secrets.want(further.ID) })
	verified := l.verify(listener, setting.Settings{key: model.FurtherValue(named)}, false)
	c := comparison{scope: setting.Listener, protocol: listener.Protocol, wanted: wanted, found: found}
	step := l.updateSteps(listener, c, wanted)[0]
	l.secrets.last[listener.Port] = step
	return l.add(step.need(l.ready, verified).need(l.uploadsFor(step)...))
}
