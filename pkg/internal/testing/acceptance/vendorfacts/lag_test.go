package vendorfacts

import (
	"slices"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

// whileReadsLag runs a test whose reads are 30 seconds behind under any profile.
func whileReadsLag(t *testing.T, test func(*testing.T, *rig.Rig)) {
	rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true}, func(t *testing.T, r *rig.Rig) {
		r.Cloud.Configure(func(o *sim.Options) { o.Answers.ReadLag = 30 * time.Second })
		test(t, r)
	})
}

func demandExpiry(t *testing.T, r *rig.Rig, want time.Time) {
	t.Helper()
	families, err := r.Metrics.Gatherer().Gather()
	r.Must(err)
	var got int64
	for _, family := range families {
		if family.GetName() == "ccm_certificate_expiry_timestamp_seconds" {
			got = int64(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	demandEqual(t, "the expiry metric", got, want.Unix())
}

func addCLBCertificate(r *rig.Rig, life time.Duration, domain string) sim.Certificate {
	return r.Cloud.AddCertificate(sim.Certificate{Domains: []string{domain}, NotAfter: time.Now().Add(life)})
}

func serviceOnCertificate(id string) *v1.Service {
	return rig.Service(alibaba.CLB, "web", rig.Ports(rig.TCP(443)), rig.Annotate("protocol-port", "https:443", "cert-id", id))
}

func TestARangeThatNoReadShowsYetIsRevoked(t *testing.T) {
	whileReadsLag(t, func(t *testing.T, r *rig.Rig) {
		web := endsReady(t, r, r.Create(rig.Service(alibaba.NLB, "web", rig.SourceRanges(officeRange))))
		r.Update(web, rig.SourceRanges(officeRange, "198.51.100.0/24"))
		demandEqual(t, "the new range is admitted", rig.Admits(r.Cloud.Snapshot(), r.NLB(web).Listeners[0], "198.51.100.1"), true)
		r.Update(web, rig.SourceRanges(officeRange))
		demandOnlyTheOffice(t, r, web)
	})
}

func TestDomainsFollowEditsThatNoReadShowsYet(t *testing.T) {
	whileReadsLag(t, func(t *testing.T, r *rig.Rig) {
		id := addCLBCertificate(r, certificateLife, "*.example.com").ID
		a, b := "a.example.com:"+id, "b.example.com:"+id
		web := serviceOnCertificate(id)
		rig.Annotate("domain-extensions", a)(web)
		demandDomains := func(want ...string) {
			t.Helper()
			var got []string
			for _, extension := range r.CLB(web).Listeners[0].DomainExtensions {
				got = append(got, extension.Domain+":"+extension.CertificateID)
			}
			slices.Sort(got)
			demandEqual(t, "domains", got, want)
		}
		web = r.Create(web)
		demandDomains(a)
		r.Update(web, rig.Annotate("domain-extensions", a+","+b))
		demandDomains(a, b)
		demandEqual(t, "creations", r.Cloud.Count(sim.Match{Action: "CreateDomainExtension"}), 2)

		// Only a read gives the id that a removal needs.
		endsReady(t, r, r.Update(web, rig.Annotate("domain-extensions", b)))
		demandDomains(b)
	})
}

func TestTheExpiryIsThatOfAnUploadThatNoReadShowsYet(t *testing.T) {
	for _, kind := range []alibaba.Kind{alibaba.CLB, alibaba.NLB} {
		t.Run(string(kind), func(t *testing.T) {
			whileReadsLag(t, func(t *testing.T, r *rig.Rig) {
				issueSecret(t, r, certificateLife)
				web := endsReady(t, r, r.Create(serviceOnSecret(kind)))
				issueSecret(t, r, 2*certificateLife)
				expiry := time.Now().Add(3 * certificateLife)
				last := issueSecret(t, r, 3*certificateLife)
				r.Update(web, rig.Annotate("alicloud-ccm.io/tls-secret", "missing"))
				demandExpiry(t, r, expiry)

				outlastLag(r)
				demandExpiry(t, r, expiry)
				demandEqual(t, "uploads that are left", len(r.Cloud.Certificates()), 1)
				demandEqual(t, "the one that is left", r.Cloud.Certificates()[0].CertPEM, last)
			})
		})
	}
}

func TestTheExpiryFollowsAChangeOfCertificateAtOnce(t *testing.T) {
	whileReadsLag(t, func(t *testing.T, r *rig.Rig) {
		old, renewed := addCLBCertificate(r, time.Hour, "example.com"), addCLBCertificate(r, certificateLife, "example.com")
		web := endsReady(t, r, r.Create(serviceOnCertificate(old.ID)))
		r.Update(web, rig.Annotate("cert-id", renewed.ID))
		demandExpiry(t, r, renewed.NotAfter)
		r.AuditAtOnce()
		demandExpiry(t, r, renewed.NotAfter)
	})
}
