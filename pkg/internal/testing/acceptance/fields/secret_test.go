package fields

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const month = 30 * 24 * time.Hour

// store puts a pair into the Secret web-tls, and returns it.
func store(r *rig.Rig, namespace string, pair rig.KeyPair) rig.KeyPair {
	r.T.Helper()
	r.SetSecret(namespace, "web-tls", pair)
	return pair
}

func createSecure(r *rig.Rig) *v1.Service {
	r.T.Helper()
	return r.CreateWeb(rig.TCPPorts(443, 8443), rig.Annotate(rig.TLSSecret, "web-tls"), r.EndTLS(443, 8443))
}

// served lists the certificate of each running listener.
func served(snapshot sim.Snapshot) (chains []string) {
	for _, l := range rig.Listeners(snapshot) {
		for _, c := range snapshot.Certificates {
			if c.ID == l.Attributes["ServerCertificateId"]+l.Attributes["CertificateIds"] && !strings.EqualFold(l.Status, "stopped") {
				chains = append(chains, c.CertPEM)
			}
		}
	}
	return chains
}

func expectServed(r *rig.Rig, pair rig.KeyPair) {
	r.T.Helper()
	r.Equal("the certificates served", served(r.Cloud.Snapshot()), []string{pair.Chain, pair.Chain})
	r.Equal("the expiry metric", int64(r.Metric("ccm_certificate_expiry_timestamp_seconds")), pair.Expires.Unix())
}

func allowNoGap(r *rig.Rig) (stop func()) {
	return r.Never("not both listeners had a certificate", func(s sim.Snapshot) bool { return len(served(s)) != 2 })
}

func expectKeyHidden(r *rig.Rig, s *v1.Service, pair rig.KeyPair) {
	r.T.Helper()
	shown := fmt.Sprint(r.Log(), r.Events(s, ""), r.Get(s))
	// Runs of letters and digits look the same in PEM and in a URL.
	for _, part := range strings.FieldsFunc(pair.Key, func(r rune) bool { return strings.ContainsRune("+/=\n -", r) }) {
		if len(part) > 12 && strings.Contains(shown, part) {
			r.T.Fatal("a part of the private key is in the log, an event or the Service")
		}
	}
}

func TestSecretIsUploadedAndRenewed(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		foreign := r.MakeCertificate()
		pair := r.IssueSecret(month)
		web := r.AwaitReady(createSecure(r))
		expectServed(r, pair)
		stop := allowNoGap(r)
		for _, life := range []time.Duration{2 * month, 3 * month} {
			r.Cloud.ResetCalls()
			pair = r.IssueSecret(life)
			r.AwaitReady(web)
			expectServed(r, pair)
			r.Equal("writes: an upload, two swaps and a deletion", r.Cloud.Count(sim.Match{Writes: true}), 4)
			r.Equal("certificates", len(r.Cloud.Certificates()), 2)
		}
		r.Cloud.ResetCalls()
		r.Start()
		r.CatchUp()
		expectServed(r, pair)
		r.Equal("writes after a restart", r.Cloud.Count(sim.Match{Writes: true}), 0)
		expectKeyHidden(r, web, pair)

		r.AwaitReady(r.Update(web, rig.Unannotate("alicloud-ccm.io/tls-secret")))
		r.AwaitReady(r.Update(web, rig.Annotate("cert-id", foreign.ID)))
		r.Equal("certificates after the move to cert-id", len(r.Cloud.Certificates()), 1)
		r.AwaitReady(r.Update(web, rig.Unannotate("cert-id"), rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls")))
		stop()
		deleteAll(r, web)
		r.Equal("what is left", r.Cloud.Certificates()[0].ID, foreign.ID)
	})
}

func TestBrokenSecretLeavesTheOldCertificate(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		good, other := r.IssueSecret(month), r.NewKeyPair("example.com", 2*month)
		web := r.AwaitReady(createSecure(r))
		allowNoGap(r)
		for text, pair := range map[string]rig.KeyPair{
			"in PEM": {Chain: "garbage", Key: other.Key}, "does not match": {Chain: other.Chain, Key: good.Key},
			"switched": {Chain: other.Key, Key: other.Chain}, "expired": r.NewKeyPair("example.com", -time.Minute),
		} {
			store(r, "default", pair)
			r.ExpectFalse(web, rig.Ready, "InvalidCertificate", text)
			expectServed(r, good)
		}
		r.Must(r.Client.CoreV1().Secrets("default").Delete(r.T.Context(), "web-tls", metav1.DeleteOptions{}))
		store(r, "elsewhere", other)
		r.ExpectFalse(web, rig.Ready, "InvalidCertificate", "no Secret web-tls")
		r.Start()
		r.CatchUp()
		expectServed(r, good)

		r.Update(web, rig.Annotate("scheduler", "wlc"))
		r.Equal("another setting", strings.ToLower(r.Attribute(443, "Scheduler")), "wlc")
		store(r, "default", other)
		expectServed(r, other)
		expectKeyHidden(r, r.AwaitReady(web), other)
	})
}

func TestFailedRenewalIsFinishedLater(t *testing.T) {
	rig.SkipIfShort(t)
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		old := r.IssueSecret(month)
		web := r.AwaitReady(createSecure(r))
		allowNoGap(r)
		upload := sim.Match{Action: r.Pick("UploadServerCertificate", "UploadUserCertificate")}
		swap := sim.Match{Action: r.Pick("SetLoadBalancerHTTPSListenerAttribute", "UpdateListenerAttribute")}
		for n, fault := range []sim.Fault{{Match: upload, Code: "InternalError"}, {Match: upload, LoseReply: true, Times: 1},
			{Match: swap, Code: "InternalError"}} {
			injection := r.Cloud.Inject(fault)
			pair := store(r, "default", r.NewKeyPair("example.com", time.Duration(n+2)*month))
			if fault.Times == 0 {
				time.Sleep(time.Hour) // On the simulated clock. The attempts slow down to one in five minutes.
				r.Eventually("a retry", func() bool { return injection.Hits() > 20 })
				r.ExpectFalse(web, rig.Ready, "CloudError", "InternalError")
				expectServed(r, old)
			}
			expectKeyHidden(r, web, pair)
			injection.Remove()
			r.AwaitReady(web)
			expectServed(r, pair)
			r.Equal("certificates", len(r.Cloud.Certificates()), 1)
			old = pair
		}
	})
}

func TestOnlyCertificatesAreUploadedAsTheChain(t *testing.T) {
	rig.RunBoth(t, oneNode(), func(r *rig.Rig) {
		web := createSecure(r)
		r.ExpectFalse(web, rig.Ready, "InvalidCertificate", "no Secret web-tls")
		pair := r.NewKeyPair("example.com", month)
		store(r, "default", rig.KeyPair{Chain: "subject=example.com\n" + pair.Chain + pair.Key, Key: pair.Chain + pair.Key})
		r.AwaitReady(web)
		expectServed(r, pair)
	})
}

func TestSecretsAreNotReadUnlessEnabled(t *testing.T) {
	rig.Run(t, rig.CLB, oneNode(), func(r *rig.Rig) {
		r.IssueSecret(month)
		r.Options.TLSSecrets = false
		r.Start()
		r.ExpectFalse(createSecure(r), rig.Ready, "InvalidCertificate", "--enable-tls-secrets")
		var resources []string
		for _, action := range r.Client.Actions() {
			resources = append(resources, action.GetResource().Resource)
		}
		r.Equal("read Secrets", slices.Contains(resources, "secrets"), false)
	})
}
