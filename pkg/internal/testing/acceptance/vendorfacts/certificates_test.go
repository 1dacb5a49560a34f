package vendorfacts

import (
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const certificateLife = 90 * 24 * time.Hour

func serviceOnSecret(kind rig.Kind) *v1.Service {
	protocol := map[rig.Kind]string{rig.CLB: "https:443", rig.NLB: "tcpssl:443"}[kind]
	return rig.Service(kind, "web", rig.TCPPorts(443), rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls", "protocol-port", protocol))
}

func TestASecretServesAnNLBInEveryRegion(t *testing.T) {
	t.Parallel()
	const hangzhou, singapore = "cn-hangzhou", "ap-southeast-1"
	for name, c := range map[string]struct {
		region, store, configured string
		olderRole                 bool
	}{
		"Beijing":                        {region: "cn-beijing", store: hangzhou},
		"Beijing, older role":            {region: "cn-beijing", store: hangzhou, olderRole: true},
		"London, older role":             {region: "eu-west-1", store: singapore, olderRole: true},
		"an endpoint of another store":   {region: "cn-hongkong", store: singapore},
		"a configured store, older role": {region: "cn-hongkong", store: singapore, configured: singapore, olderRole: true},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1, TLSSecrets: true, NoController: true}, func(r *rig.Rig) {
				r.Cloud.SetCertificateStore(c.store)
				if c.olderRole {
					r.Cloud.Deny("yundun-cert:GetUserCertificateDetail")
				}
				r.Cloud.Configure(func(o *sim.Options) { o.Region = c.region })
				inRegion := func(o *openapi.Options) {
					o.Region = c.region
					o.Homes = map[string]string{"cas": c.configured}
				}
				r.StartWithClient(inRegion)
				chain := r.IssueSecret(certificateLife).Chain
				web := endsReady(r, r.Create(serviceOnSecret(rig.NLB)))
				r.Equal("the certificate", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, chain)

				r.Cloud.ResetCalls()
				r.StartWithClient(inRegion)
				chain = r.IssueSecret(2 * certificateLife).Chain
				endsReady(r, web)
				r.Equal("the renewed certificate", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, chain)
				r.Equal("writes: an upload, a swap and a deletion", r.Cloud.Count(sim.Match{Writes: true}), 3)
				answered := func(call sim.Call) bool { return !call.Hollow }
				asked := r.Cloud.Calls(sim.Match{Action: "GetUserCertificateDetail", Where: answered})
				r.Equal("questions for the form of an id", len(asked), 1)
				r.Equal("the key is left out of the answer", asked[0].Params["CertFilter"], "true")

				r.Delete(web)
				r.Wait(pastLag)
				r.Equal("leftovers", len(r.Cloud.Leftovers()), 0)
			})
		})
	}
}

func TestAnUnreachableStoreHoldsUpOnlyTheRenewal(t *testing.T) {
	t.Parallel()
	for name, broken := range map[string]sim.Match{"every call": {Product: sim.ProductCAS}, "uploads": {Action: "UploadUserCertificate"}} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1, TLSSecrets: true}, func(r *rig.Rig) {
				old := r.IssueSecret(certificateLife).Chain
				web := endsReady(r, r.Create(serviceOnSecret(rig.NLB)))
				outage := r.Cloud.Inject(sim.Fault{Match: broken, Code: "ServiceUnavailable"})
				renewed := r.IssueSecret(2 * certificateLife).Chain
				endsRefused(r, r.Update(web, rig.Annotate("idle-timeout", "77")), "CloudError", "ServiceUnavailable")
				expectWarned(r, web, "cas:", "ServiceUnavailable")
				r.Equal("the idle timeout", r.NLB(web).Listeners[0].Attributes["IdleTimeout"], "77")
				r.Equal("the certificate", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, old)

				outage.Remove()
				r.Converge()
				endsReady(r, web)
				r.Equal("the certificate afterwards", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, renewed)
			})
		})
	}
}

func TestAUsersCertificateIsCheckedOnlyWhereItsStoreAnswers(t *testing.T) {
	t.Parallel()
	toTLS := func(id string) rig.Edit { return rig.Annotate("protocol-port", "tcpssl:80", "cert-id", id) }
	run := func(name string, test func(*rig.Rig, *v1.Service)) {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1}, func(r *rig.Rig) {
				test(r, endsReady(r, r.CreateWeb()))
			})
		})
	}
	run("an unreachable store", func(r *rig.Rig, web *v1.Service) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS})
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductCAS}, Code: "ServiceUnavailable"})
		endsReady(r, r.Update(web, toTLS(certificate.ID)))
		r.Equal("the certificate", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, certificate.CertPEM)
	})
	run("a store that the endpoint does not serve", func(r *rig.Rig, web *v1.Service) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS, ID: "77-ap-southeast-1"})
		endsReady(r, r.Update(web, toTLS(certificate.ID)))
		r.Equal("the certificate", rig.CertificateOf(r.Cloud.Snapshot(), r.NLB(web).Listeners[0]).CertPEM, certificate.CertPEM)
	})
	run("a missing one", func(r *rig.Rig, web *v1.Service) {
		endsRefused(r, r.Update(web, toTLS("77-cn-hangzhou")), "InvalidCertificate", "77-cn-hangzhou")
		r.Equal("deleted listeners", r.Calls("DeleteListener"), 0)
	})
}

func TestAnExpiredUploadIsDeleted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		act  func(*rig.Rig, *v1.Service)
		left int
	}{
		"at a late renewal": {func(r *rig.Rig, _ *v1.Service) { r.IssueSecret(certificateLife) }, 1},
		"with its Service":  {func(r *rig.Rig, web *v1.Service) { r.Delete(web) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Run(t, rig.NLB, rig.Options{Nodes: 1, TLSSecrets: true}, func(r *rig.Rig) {
				r.IssueSecret(time.Hour)
				web := endsReady(r, r.Create(serviceOnSecret(rig.NLB)))
				time.Sleep(time.Hour)
				c.act(r, web)
				r.Wait(pastLag)
				r.Equal("certificates", len(r.Cloud.Certificates()), c.left)
			})
		})
	}
}

func TestARefusedECDSAKeyIsExplained(t *testing.T) {
	rig.Run(t, rig.CLB, rig.Options{Nodes: 1, TLSSecrets: true}, func(r *rig.Rig) {
		old := r.IssueSecret(certificateLife).Chain
		web := endsReady(r, r.Create(serviceOnSecret(rig.CLB)))
		r.Cloud.RefuseECDSA()
		r.IssueSecret(2 * certificateLife)
		endsRefused(r, web, "InvalidCertificate", "tls-secret", "ECDSA", "RSA")

		r.Update(web, rig.SourceRanges("203.0.113.0/24"))
		r.Wait(pastLag)
		listener := r.CLB(web).Listeners[0]
		r.Equal("the certificate", rig.CertificateOf(r.Cloud.Snapshot(), listener).CertPEM, old)
		r.Equal("a stranger is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "198.51.100.1"), false)
	})
}
