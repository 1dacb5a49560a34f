package plan

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// planUpload makes sure that the certificate of the owner's Secret is in the cloud.
// While the Secret is broken or the store out of reach, listeners keep what they have and new ones get the same.
func (p *planner) planUpload() {
	d := p.desired
	if !d.UsesSecret {
		return
	}
	if d.KeyPair == nil {
		p.certificate = p.servedCertificate()
		return
	}
	name := d.Owner.CertificatePrefix() + d.KeyPair.Fingerprint
	if i := slices.IndexFunc(p.observed.Certificates, func(c model.Certificate) bool { return c.Name == name }); i >= 0 {
		p.certificate = p.observed.Certificates[i].ID
		return
	}
	p.certificate = newCertificate
	if err := p.observed.CertificateErr; err != nil {
		failed := p.fail(problem.Secret, err)
		if served := p.servedCertificate(); served != "" {
			p.certificate = served
		} else {
			p.uploaded = failed
		}
		return
	}
	upload := &op.UploadCertificate{Name: name, KeyPair: d.KeyPair, ResourceGroupID: p.instanceSettings()[setting.ResourceGroupID]}
	p.uploaded = p.add(&Step{Op: upload, Resource: name, Makes: newCertificate, Changes: missing("certificate", name)})
}

// servedCertificate is one that the owner's listeners have, if any.
func (p *planner) servedCertificate() (id string) {
	for _, listener := range p.observed.Listeners {
		if p.mine(listener.Description) {
			id = cmp.Or(listener.Settings[setting.CertID], id)
		}
	}
	return id
}

// planStaleCertificates deletes our uploads once no listener uses them.
func (p *planner) planStaleCertificates() {
	if p.observed.CertificateErr != nil {
		return
	}
	for _, certificate := range p.observed.Certificates {
		if certificate.ID == p.certificate {
			continue
		}
		var swaps []*Step
		kept := false
		for _, listener := range p.observed.Listeners {
			if listener.Settings[setting.CertID] != certificate.ID {
				continue
			}
			i := slices.IndexFunc(p.listenerSteps, func(s *Step) bool {
				return s.Listener().Port == listener.Port && (s.Is(op.VerbDeleteListener) || s.Written().Has(setting.CertID))
			})
			if i < 0 {
				kept = true
			} else {
				swaps = append(swaps, p.listenerSteps[i])
			}
		}
		if !kept {
			p.deleteCertificate(certificate).need(swaps...).need(successors(swaps)...)
		} else if !p.desired.UsesSecret && !p.stillStated(setting.CertID) && !slices.Contains(p.desired.Explained, problem.Secret) {
			p.report(problem.Warns, problem.SettingKept, problem.Secret,
				"was removed, but the listener keeps the Secret's last certificate, which is no longer renewed; "+
					"set it again, or %s", setting.CertID)
		}
	}
}

func (p *planner) deleteCertificate(certificate model.Certificate) *Step {
	return p.add(&Step{Op: &op.DeleteCertificate{ID: certificate.ID}, Resource: certificate.Name,
		Changes: surplus("certificate", certificate.Name)})
}
