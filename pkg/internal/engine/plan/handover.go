package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/lists"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// This file keeps a certificate on its listener until the names that it serves have another.

// defaultWaits reports whether the listeners must keep their default certificates, while the first Secret serves as a further one.
func (p *secretPlan) defaultWaits() bool {
	pair := p.first.KeyPair
	return pair != nil && slices.ContainsFunc(p.observed.Listeners, func(listener model.Listener) bool {
		id := listener.Settings[setting.CertID]
		return p.servesSecrets(listener) && id != p.uploadNamed(p.defaultName(pair)) && p.standsIn(model.Further{ID: id})
	})
}

// standsIn reports whether a certificate in use may be the last to serve a name of a Secret which cannot be had.
func (p *secretPlan) standsIn(served model.Further) bool {
	missing := lists.Without(p.others, p.canBeHad)
	if len(missing) == 0 && p.first.KeyPair != nil || p.hasExpired(served.ID) {
		return false
	}
	names := p.namesOf(served)
	if len(names) == 0 {
		// Without names, every renewal would wait. So it does only for a Secret that has no certificate of its own in use.
		return len(lists.Without(missing, p.isServedAsFurther)) > 0
	}
	offered := p.firstNames()
	for _, secret := range lists.Only(p.others, p.canBeHad) {
		offered = slices.Concat(offered, secret.KeyPair.Names)
	}
	return slices.ContainsFunc(names, func(name string) bool { return !model.AnyCovers(offered, name) })
}

// handsOverNames reports whether a listener's default certificate serves names that only a further Secret's will serve.
func (p *secretPlan) handsOverNames(listener model.Listener) bool {
	id := listener.Settings[setting.CertID]
	if p.hasExpired(id) {
		return false
	}
	names, kept := p.namesOf(model.Further{ID: id}), p.firstNames()
	for _, further := range model.FurtherIn(listener.Settings) {
		kept = slices.Concat(kept, p.namesOf(further))
	}
	return slices.ContainsFunc(lists.Only(p.others, p.canBeHad), func(secret model.Secret) bool {
		moving := secret.KeyPair.Names
		if len(names) > 0 {
			moving = model.SharedNames(names, moving)
		}
		return slices.ContainsFunc(moving, func(name string) bool { return !model.AnyCovers(kept, name) })
	})
}

// defaultServes reports whether a listener's present default certificate is known to be good for a domain.
func (p *planner) defaultServes(listener model.Listener, domain string) bool {
	id := listener.Settings[setting.CertID]
	return domain != "" && !p.hasExpired(id) && model.AnyCovers(p.namesOf(model.Further{ID: id}), domain)
}

func (p *secretPlan) firstNames() []string {
	if p.first.KeyPair == nil {
		return nil
	}
	return p.first.KeyPair.Names
}

// namesOf lists the names that a certificate serves. It is empty if they are not known, and any name may then be among them.
func (p *planner) namesOf(served model.Further) []string {
	if served.Domain != "" {
		return []string{served.Domain}
	}
	if upload := p.observed.Certificate(served.ID); upload != nil {
		return upload.Names
	}
	return nil
}

// hasExpired reports whether a certificate is an upload that serves nobody any more.
func (p *planner) hasExpired(id string) bool {
	upload := p.observed.Certificate(id)
	return upload != nil && upload.Expired
}
