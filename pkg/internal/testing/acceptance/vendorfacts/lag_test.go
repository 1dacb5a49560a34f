package vendorfacts

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// whileReadsLag runs a test whose reads are 30 seconds behind under any profile.
func whileReadsLag(t *testing.T, kind rig.Kind, test func(*rig.Rig)) {
	rig.Run(t, kind, rig.Options{Nodes: 1, TLSSecrets: true}, func(r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.ReadLag = 30 * time.Second })
		test(r)
	})
}

func expectExpiry(r *rig.Rig, want time.Time) {
	r.T.Helper()
	r.Equal("the expiry metric", int64(r.Metric("ccm_certificate_expiry_timestamp_seconds")), want.Unix())
}

func addCLBCertificate(r *rig.Rig, life time.Duration, domain string) sim.Certificate {
	return r.Cloud.AddCertificate(sim.Certificate{Domains: []string{domain}, NotAfter: time.Now().Add(life)})
}

func serviceOnCertificate(id string) *v1.Service {
	return rig.Service(rig.CLB, "web", rig.TCPPorts(443), rig.Annotate("protocol-port", "https:443", "cert-id", id))
}

func TestARangeThatNoReadShowsYetIsRevoked(t *testing.T) {
	whileReadsLag(t, rig.NLB, func(r *rig.Rig) {
		web := endsReady(r, r.CreateWeb(rig.SourceRanges(officeRange)))
		r.Update(web, rig.SourceRanges(officeRange, "198.51.100.0/24"))
		r.Equal("the new range is admitted", rig.Admits(r.Cloud.Snapshot(), r.NLB(web).Listeners[0], "198.51.100.1"), true)
		r.Update(web, rig.SourceRanges(officeRange))
		expectOnlyTheOffice(r, web)
	})
}

func TestDomainsFollowEditsThatNoReadShowsYet(t *testing.T) {
	whileReadsLag(t, rig.CLB, func(r *rig.Rig) {
		id := addCLBCertificate(r, certificateLife, "*.example.com").ID
		a, b := "a.example.com:"+id, "b.example.com:"+id
		web := serviceOnCertificate(id)
		rig.Annotate("domain-extensions", a)(web)
		expectDomains := func(want ...string) {
			r.T.Helper()
			var got []string
			for _, extension := range r.CLB(web).Listeners[0].DomainExtensions {
				got = append(got, extension.Domain+":"+extension.CertificateID)
			}
			slices.Sort(got)
			r.Equal("domains", got, want)
		}
		web = r.Create(web)
		expectDomains(a)
		r.Update(web, rig.Annotate("domain-extensions", a+","+b))
		expectDomains(a, b)
		r.Equal("creations", r.Calls("CreateDomainExtension"), 2)

		// Only a read gives the id that a removal needs.
		endsReady(r, r.Update(web, rig.Annotate("domain-extensions", b)))
		expectDomains(b)
	})
}

func TestTheExpiryIsThatOfAnUploadThatNoReadShowsYet(t *testing.T) {
	t.Parallel()
	for _, kind := range rig.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			whileReadsLag(t, kind, func(r *rig.Rig) {
				r.IssueSecret(certificateLife)
				web := endsReady(r, r.Create(serviceOnSecret(kind)))
				r.IssueSecret(2 * certificateLife)
				expiry := time.Now().Add(3 * certificateLife)
				last := r.IssueSecret(3 * certificateLife).Chain
				r.Update(web, rig.Annotate("alicloud-ccm.io/tls-secret", "missing"))
				expectExpiry(r, expiry)

				r.Wait(pastLag)
				expectExpiry(r, expiry)
				r.Equal("uploads that are left", len(r.Cloud.Certificates()), 1)
				r.Equal("the one that is left", r.Cloud.Certificates()[0].CertPEM, last)
			})
		})
	}
}

func TestTheExpiryFollowsAChangeOfCertificateAtOnce(t *testing.T) {
	whileReadsLag(t, rig.CLB, func(r *rig.Rig) {
		old, renewed := addCLBCertificate(r, time.Hour, "example.com"), addCLBCertificate(r, certificateLife, "example.com")
		web := endsReady(r, r.Create(serviceOnCertificate(old.ID)))
		r.Update(web, rig.Annotate("cert-id", renewed.ID))
		expectExpiry(r, renewed.NotAfter)
		r.AuditAtOnce()
		expectExpiry(r, renewed.NotAfter)
	})
}
