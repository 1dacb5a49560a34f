package lb

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

// planUpload makes sure that the certificate of the Service's Secret is in the cloud.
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
	if i := slices.IndexFunc(p.observed.Certificates, func(c Certificate) bool { return c.Name == name }); i >= 0 {
		p.certificate = p.observed.Certificates[i].ID
		return
	}
	p.certificate = placeholder("certificate")
	if err := p.observed.CertificateErr; err != nil {
		failed := p.fail(string(annotation.TLSSecret), err)
		if served := p.servedCertificate(); served != "" {
			p.certificate = served
		} else {
			p.uploaded = failed
		}
		return
	}
	p.uploaded = p.add(&Step{Op: UploadCertificate, Resource: name, Name: name, KeyPair: d.KeyPair, makes: p.certificate,
		Wanted: p.instanceSettings(), Changes: missing("certificate", name)})
}

// servedCertificate is one that the Service's listeners have, if any.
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
				return s.Listener.Port == listener.Port && (s.Op == DeleteListener || s.Settings.Has(setting.CertID))
			})
			if kept = kept || i < 0; i >= 0 {
				swaps = append(swaps, p.listenerSteps[i])
			}
		}
		if !kept {
			p.deleteCertificate(certificate).need(swaps...).need(successors(swaps)...)
		} else if !p.desired.UsesSecret && !p.stillAnnotated(setting.CertID) && !p.stillAnnotated(annotation.TLSSecret) {
			p.report(problem.Warns, problem.SettingKept, annotation.TLSSecret, "was removed, but the listener keeps the Secret's last certificate, which is no longer renewed; set it again, or %s", setting.CertID)
		}
	}
}

func (p *planner) deleteCertificate(certificate Certificate) *Step {
	return p.add(&Step{Op: DeleteCertificate, Resource: certificate.Name, ID: certificate.ID, Changes: surplus("certificate", certificate.Name)})
}
