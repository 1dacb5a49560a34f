package plan

import (
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
)

// secretPlan is what becomes of one list of Secrets: the balancer's, or that of a listener which has its own.
type secretPlan struct {
	*planner
	// first has the default certificate, and others those that clients choose by server name. They count only if used is set.
	used   bool
	first  model.Secret
	others []model.Secret
	// placeholder is the name in the plan for a new default certificate.
	placeholder string

	// certificate is the id of the default certificate, and uploaded the step that makes it.
	certificate string
	uploaded    *Step
	further     furtherPlan
}

// secretPlans has all of them, the balancer's first, and what they share.
type secretPlans struct {
	all    []*secretPlan
	byPort map[model.Port]*secretPlan
	// uploads go by the names of what they make, and last has the last change of each listener's further certificates.
	uploads map[string]*Step
	last    map[model.Port]*Step
}

func (p *planner) newSecretPlans() secretPlans {
	d := p.desired
	common := &secretPlan{planner: p, used: d.UsesSecret, first: model.Secret{Name: d.SecretName, KeyPair: d.KeyPair},
		others: d.FurtherSecrets, placeholder: newCertificate}
	plans := secretPlans{all: []*secretPlan{common},
		byPort: map[model.Port]*secretPlan{}, uploads: map[string]*Step{}, last: map[model.Port]*Step{}}
	for _, listener := range d.Listeners {
		if len(listener.Secrets) == 0 {
			continue
		}
		own := &secretPlan{planner: p, used: true, first: listener.Secrets[0], others: listener.Secrets[1:]}
		if pair := own.first.KeyPair; pair != nil {
			own.placeholder = "(new certificate " + pair.Fingerprint + ")"
		}
		plans.all = append(plans.all, own)
		plans.byPort[listener.Port] = own
	}
	return plans
}

// on returns the plan for the listener on a port.
func (s secretPlans) on(port model.Port) *secretPlan {
	if own := s.byPort[port]; own != nil {
		return own
	}
	return s.all[0]
}

// isDefault reports whether some listener is to have a Secret's certificate as its default one.
func (s secretPlans) isDefault(id string) bool {
	return slices.ContainsFunc(s.all, func(plan *secretPlan) bool { return plan.certificate == id })
}

// want reports whether some listener is to have a certificate, in any role.
func (s secretPlans) want(id string) bool {
	return s.isDefault(id) || slices.ContainsFunc(s.all, func(plan *secretPlan) bool { return plan.further.wants(id) })
}

// planUploads makes sure that the certificates of all the owner's Secrets are in the cloud.
func (p *planner) planUploads() {
	for _, plan := range p.secrets.all {
		plan.planUpload()
	}
}
