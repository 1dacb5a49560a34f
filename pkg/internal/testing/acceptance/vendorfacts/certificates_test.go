package vendorfacts

import (
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/products"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/provider/loadbalancer"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const certificateLife = 90 * 24 * time.Hour

// issueSecret puts a new certificate into the Secret web-tls, and returns it.
func issueSecret(t *testing.T, r *rig.Rig, life time.Duration) string {
	t.Helper()
	chain, key, err := sim.SelfSigned(time.Now().Add(life), "example.com")
	r.Must(err)
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "web-tls"}, Type: v1.SecretTypeTLS,
		Data: map[string][]byte{v1.TLSCertKey: []byte(chain), v1.TLSPrivateKeyKey: []byte(key)}}
	secrets := r.Client.CoreV1().Secrets("default")
	if _, err = secrets.Update(t.Context(), secret, metav1.UpdateOptions{}); apierrors.IsNotFound(err) {
		_, err = secrets.Create(t.Context(), secret, metav1.CreateOptions{})
	}
	r.Must(err)
	r.Settle()
	return chain
}

func serviceOnSecret(kind alibaba.Kind) *v1.Service {
	protocol := map[alibaba.Kind]string{alibaba.CLB: "https:443", alibaba.NLB: "tcpssl:443"}[kind]
	return rig.Service(kind, "web", rig.Ports(rig.TCP(443)), rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls", "protocol-port", protocol))
}

// chainOn is the certificate that a listener presents.
func chainOn(r *rig.Rig, listener sim.Listener) string {
	id := listener.Attributes["ServerCertificateId"] + listener.Attributes["CertificateIds"]
	return rig.Find(r.Cloud.Certificates(), func(c sim.Certificate) bool { return c.ID == id }).CertPEM
}

// startInRegion starts the controller of an account in another region.
func startInRegion(r *rig.Rig, region, configuredStore string) {
	r.Cloud.Configure(func(o *sim.Options) { o.Region = region })
	r.Options.Configure = func(o *loadbalancer.Options) {
		options := openapi.Options{Products: products.All(), Region: region, PlainHTTP: true, Transport: r.Cloud, Endpoints: map[string]string{},
			Credentials: openapi.Credential{AccessKeyID: sim.AccessKeyID, AccessKeySecret: sim.AccessKeySecret}}
		options.Homes = map[string]string{"cas": configuredStore}
		for _, product := range products.All().Names() {
			options.Endpoints[product] = strings.TrimPrefix(r.Cloud.URL(), "http://")
		}
		var err error
		o.API, err = openapi.New(options)
		r.Must(err)
	}
	r.Start()
}

func TestASecretServesAnNLBInEveryRegion(t *testing.T) {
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
			rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true, NoController: true}, func(t *testing.T, r *rig.Rig) {
				r.Cloud.SetCertificateStore(c.store)
				if c.olderRole {
					r.Cloud.Deny("yundun-cert:GetUserCertificateDetail")
				}
				startInRegion(r, c.region, c.configured)
				chain := issueSecret(t, r, certificateLife)
				web := endsReady(t, r, r.Create(serviceOnSecret(alibaba.NLB)))
				demandEqual(t, "the certificate", chainOn(r, r.NLB(web).Listeners[0]), chain)

				r.Cloud.ResetCalls()
				r.Start()
				chain = issueSecret(t, r, 2*certificateLife)
				endsReady(t, r, web)
				demandEqual(t, "the renewed certificate", chainOn(r, r.NLB(web).Listeners[0]), chain)
				demandEqual(t, "writes: an upload, a swap and a deletion", r.Cloud.Count(sim.Match{Writes: true}), 3)
				answered := func(call sim.Call) bool { return !call.Hollow }
				asked := r.Cloud.Calls(sim.Match{Action: "GetUserCertificateDetail", Where: answered})
				demandEqual(t, "questions for the form of an id", len(asked), 1)
				demandEqual(t, "the key is left out of the answer", asked[0].Params["CertFilter"], "true")

				r.Delete(web)
				outlastLag(r)
				demandEqual(t, "leftovers", len(r.Cloud.Leftovers()), 0)
			})
		})
	}
}

func TestAnUnreachableStoreHoldsUpOnlyTheRenewal(t *testing.T) {
	for name, broken := range map[string]sim.Match{"every call": {Product: sim.ProductCAS}, "uploads": {Action: "UploadUserCertificate"}} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true}, func(t *testing.T, r *rig.Rig) {
				old := issueSecret(t, r, certificateLife)
				web := endsReady(t, r, r.Create(serviceOnSecret(alibaba.NLB)))
				outage := r.Cloud.Inject(sim.Fault{Match: broken, Code: "ServiceUnavailable"})
				renewed := issueSecret(t, r, 2*certificateLife)
				endsRefused(t, r, r.Update(web, rig.Annotate("idle-timeout", "77")), "CloudError", "ServiceUnavailable")
				demandWarned(t, r, web, "cas:", "ServiceUnavailable")
				demandEqual(t, "the idle timeout", r.NLB(web).Listeners[0].Attributes["IdleTimeout"], "77")
				demandEqual(t, "the certificate", chainOn(r, r.NLB(web).Listeners[0]), old)

				outage.Remove()
				r.Converge()
				endsReady(t, r, web)
				demandEqual(t, "the certificate afterwards", chainOn(r, r.NLB(web).Listeners[0]), renewed)
			})
		})
	}
}

func TestAUsersCertificateIsCheckedOnlyWhereItsStoreAnswers(t *testing.T) {
	toTLS := func(id string) rig.Edit { return rig.Annotate("protocol-port", "tcpssl:80", "cert-id", id) }
	run := func(name string, test func(*testing.T, *rig.Rig, *v1.Service)) {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, rig.Options{Nodes: 1}, func(t *testing.T, r *rig.Rig) {
				test(t, r, endsReady(t, r, r.Create(rig.Service(alibaba.NLB, "web"))))
			})
		})
	}
	run("an unreachable store", func(t *testing.T, r *rig.Rig, web *v1.Service) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS})
		r.Cloud.Inject(sim.Fault{Match: sim.Match{Product: sim.ProductCAS}, Code: "ServiceUnavailable"})
		endsReady(t, r, r.Update(web, toTLS(certificate.ID)))
		demandEqual(t, "the certificate", chainOn(r, r.NLB(web).Listeners[0]), certificate.CertPEM)
	})
	run("a store that the endpoint does not serve", func(t *testing.T, r *rig.Rig, web *v1.Service) {
		certificate := r.Cloud.AddCertificate(sim.Certificate{Product: sim.ProductCAS, ID: "77-ap-southeast-1"})
		endsReady(t, r, r.Update(web, toTLS(certificate.ID)))
		demandEqual(t, "the certificate", chainOn(r, r.NLB(web).Listeners[0]), certificate.CertPEM)
	})
	run("a missing one", func(t *testing.T, r *rig.Rig, web *v1.Service) {
		endsRefused(t, r, r.Update(web, toTLS("77-cn-hangzhou")), "InvalidCertificate", "77-cn-hangzhou")
		demandEqual(t, "deleted listeners", r.Cloud.Count(sim.Match{Action: "DeleteListener"}), 0)
	})
}

func TestAnExpiredUploadIsDeleted(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(*testing.T, *rig.Rig, *v1.Service)
		left int
	}{
		"at a late renewal": {func(t *testing.T, r *rig.Rig, _ *v1.Service) { issueSecret(t, r, certificateLife) }, 1},
		"with its Service":  {func(_ *testing.T, r *rig.Rig, web *v1.Service) { r.Delete(web) }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true}, func(t *testing.T, r *rig.Rig) {
				issueSecret(t, r, time.Hour)
				web := endsReady(t, r, r.Create(serviceOnSecret(alibaba.NLB)))
				time.Sleep(time.Hour)
				c.act(t, r, web)
				outlastLag(r)
				demandEqual(t, "certificates", len(r.Cloud.Certificates()), c.left)
			})
		})
	}
}

func TestARefusedECDSAKeyIsExplained(t *testing.T) {
	rig.Bubble(t, rig.Options{Nodes: 1, TLSSecrets: true}, func(t *testing.T, r *rig.Rig) {
		old := issueSecret(t, r, certificateLife)
		web := endsReady(t, r, r.Create(serviceOnSecret(alibaba.CLB)))
		r.Cloud.RefuseECDSA()
		issueSecret(t, r, 2*certificateLife)
		endsRefused(t, r, web, "InvalidCertificate", "tls-secret", "ECDSA", "RSA")

		r.Update(web, rig.SourceRanges("203.0.113.0/24"))
		outlastLag(r)
		listener := r.CLB(web).Listeners[0]
		demandEqual(t, "the certificate", chainOn(r, listener), old)
		demandEqual(t, "a stranger is admitted", rig.Admits(r.Cloud.Snapshot(), listener, "198.51.100.1"), false)
	})
}
