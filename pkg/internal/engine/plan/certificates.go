package plan

import (
	"cmp"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/problem"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// planUpload makes sure that the certificates of the Secrets are in the cloud.
// While a Secret is broken or the store out of reach, listeners keep what they have and new ones get the same.
func (p *secretPlan) planUpload() {
	p.further = furtherPlan{planned: true, current: map[string]bool{}}
	if !p.used {
		return
	}
	if p.defaultWaits() {
		p.certificate = p.servedCertificate()
		p.further.keepsDefaults = true
		p.uploadFurther(slices.Concat([]model.Secret{p.first}, p.others), nil)
		return
	}
	if !p.uploadDefault() {
		p.further.incomplete = true
		p.further.keepsDefaults = true
		p.uploadFurther(p.others, nil)
		return
	}
	p.further.current[p.first.Mark()] = true
	p.uploadFurther(p.others, p.first.KeyPair.Names)
}

// uploadDefault reports whether the listeners can get the present certificate of the first Secret.
func (p *secretPlan) uploadDefault() bool {
	if p.first.KeyPair == nil {
		p.certificate = p.servedCertificate()
		return false
	}
	name := p.defaultName(p.first.KeyPair)
	if p.certificate = p.uploadNamed(name); p.certificate != "" {
		return true
	}
	p.certificate = p.placeholder
	if err := p.observed.CertificateErr; err != nil {
		failed := p.fail(problem.Secret, err)
		if served := p.servedCertificate(); served != "" {
			p.certificate = served
		} else {
			p.uploaded = failed
		}
		return false
	}
	p.uploaded = p.upload(name, p.first.KeyPair, p.placeholder)
	return true
}

// defaultName is that of an upload as a default certificate.
func (p *planner) defaultName(pair *model.KeyPair) string {
	return p.owner().CertificatePrefix() + pair.Fingerprint
}

// certificateOn is the default certificate for a port that takes the Secrets'. It is empty if there is none.
func (p *secretPlan) certificateOn(port model.Port) string {
	if listener := p.observed.Listener(port); listener != nil && p.further.keepsDefaults && p.mine(listener.Description) {
		return cmp.Or(listener.Settings[setting.CertID], p.certificate)
	}
	return p.certificate
}

// uploadNamed returns the id of one of our uploads, or "".
func (p *planner) uploadNamed(name string) string {
	if i := slices.IndexFunc(p.observed.Certificates, func(c model.Certificate) bool { return c.Name == name }); i >= 0 {
		return p.observed.Certificates[i].ID
	}
	return ""
}

// upload adds one step for a certificate, however many listeners have it.
func (p *planner) upload(name string, pair *model.KeyPair, makes string) *Step {
	if step := p.secrets.uploads[makes]; step != nil {
		return step
	}
	upload := &op.UploadCertificate{Name: name, KeyPair: pair, ResourceGroupID: p.instanceSettings()[setting.ResourceGroupID]}
	p.secrets.uploads[makes] = p.add(&Step{Op: upload, Resource: name, Makes: makes, Changes: missing("certificate", name)})
	return p.secrets.uploads[makes]
}

// takesSecrets reports whether a listener gets the certificates of the owner's Secrets, if there are any.
// It does not if its port names a certificate of its own, or may be meant to.
func takesSecrets(wanted model.WantedListener) bool {
	return wanted.Port.Protocol.EndsTLS() && !slices.Contains(wanted.Own, setting.CertID) && !wanted.Withholds(setting.CertID)
}

// servesSecrets is takesSecrets for an existing listener.
func (p *secretPlan) servesSecrets(listener model.Listener) bool {
	wanted := p.wantedOn(listener.Port)
	hasOwn := wanted != nil && wanted.Port.Protocol.EndsTLS() && !takesSecrets(*wanted)
	return listener.Protocol.EndsTLS() && p.mine(listener.Description) && !hasOwn && p.secrets.on(listener.Port) == p
}

// servedCertificate is a default certificate that the owner's listeners have, if any. An upload of ours comes first.
func (p *secretPlan) servedCertificate() (id string) {
	for _, listener := range p.observed.Listeners {
		if p.servesSecrets(listener) && p.observed.Certificate(id) == nil {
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
		if p.secrets.want(certificate.ID) {
			continue
		}
		var swaps []*Step
		kept := false
		for _, listener := range p.observed.Listeners {
			if listener.Presents(certificate.ID) {
				swap := p.takesOff(listener, certificate.ID)
				kept = kept || swap == nil
				swaps = appendSteps(swaps, swap)
			}
		}
		removed := !p.desired.HasSecrets() && !p.stillStated(setting.CertID) && !slices.Contains(p.desired.Explained, problem.Secret)
		if !kept {
			p.deleteCertificate(certificate).need(swaps...).need(successors(swaps)...)
		} else if removed {
			p.report(problem.Warns, problem.SettingKept, problem.Secret,
				"was removed, but the listener keeps the Secret's last certificate, which is no longer renewed; "+
					"set it again, or %s", setting.CertID)
		}
	}
}

// takesOff returns the step after which a listener no longer has a certificate, or nil.
func (p *planner) takesOff(listener model.Listener, id string) *Step {
	isDefault := listener.Settings[setting.CertID] == id
	for _, step := range p.listenerSteps {
		if step.Listener().Port == listener.Port && (step.Is(op.VerbDeleteListener) || isDefault && step.Written().Has(setting.CertID)) {
			return step
		}
	}
	if last := p.secrets.last[listener.Port]; last != nil && !isDefault && !slices.Contains(model.CertificatesIn(last.Written()), id) {
		return last
	}
	return nil
}

func (p *planner) deleteCertificate(certificate model.Certificate) *Step {
	return p.add(&Step{Op: &op.DeleteCertificate{ID: certificate.ID}, Resource: certificate.Name,
		Changes: surplus("certificate", certificate.Name)})
}
