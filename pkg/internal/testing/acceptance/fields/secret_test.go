package fields

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/testing/rig"
	"github.com/alicloud-ccm/alicloud-ccm/test/sim"
)

const month = 30 * 24 * time.Hour

type keyPair struct {
	chain, key string
	expires    time.Time
}

func (b bench) issue(life time.Duration) keyPair {
	b.t.Helper()
	expires := time.Now().Add(life)
	chain, key, err := sim.SelfSigned(expires, "example.com")
	b.Must(err)
	return keyPair{chain, key, expires}
}

func (b bench) store(namespace string, pair keyPair) keyPair {
	b.t.Helper()
	secret := &v1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "web-tls"}, Type: v1.SecretTypeTLS,
		Data: map[string][]byte{v1.TLSCertKey: []byte(pair.chain), v1.TLSPrivateKeyKey: []byte(pair.key)}}
	secrets := b.Client.CoreV1().Secrets(namespace)
	_, err := secrets.Update(b.t.Context(), secret, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(b.t.Context(), secret, metav1.CreateOptions{})
	}
	b.Must(err)
	b.Settle()
	return pair
}

func (b bench) secure() *v1.Service {
	b.t.Helper()
	return b.web(rig.Ports(rig.TCP(443), rig.TCP(8443)), rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls",
		"protocol-port", pick(b, "https:443,https:8443", "tcpssl:443,tcpssl:8443")))
}

// served lists the certificate of each running listener.
func served(snapshot sim.Snapshot) (chains []string) {
	for _, l := range listeners(snapshot) {
		for _, c := range snapshot.Certificates {
			if c.ID == l.Attributes["ServerCertificateId"]+l.Attributes["CertificateIds"] && !strings.EqualFold(l.Status, "stopped") {
				chains = append(chains, c.CertPEM)
			}
		}
	}
	return chains
}

func (b bench) expectServed(pair keyPair) {
	b.t.Helper()
	b.equal("the certificates served", served(b.Cloud.Snapshot()), []string{pair.chain, pair.chain})
	families, err := b.Metrics.Gatherer().Gather()
	b.Must(err)
	var expiry int64
	for _, family := range families {
		if family.GetName() == "ccm_certificate_expiry_timestamp_seconds" {
			expiry = int64(family.GetMetric()[0].GetGauge().GetValue())
		}
	}
	b.equal("the expiry metric", expiry, pair.expires.Unix())
}

func (b bench) allowNoGap() (stop func()) {
	return b.Cloud.OnChange(func(snapshot sim.Snapshot) {
		if count := len(served(snapshot)); count != 2 {
			b.t.Errorf("%d of 2 listeners had a certificate", count)
		}
	})
}

func (b bench) expectKeyHidden(s *v1.Service, pair keyPair) {
	b.t.Helper()
	shown := fmt.Sprint(b.Log(), b.Events(s, ""), b.Get(s))
	// Runs of letters and digits look the same in PEM and in a URL.
	for _, part := range strings.FieldsFunc(pair.key, func(r rune) bool { return strings.ContainsRune("+/=\n -", r) }) {
		if len(part) > 12 && strings.Contains(shown, part) {
			b.t.Fatal("a part of the private key is in the log, an event or the Service")
		}
	}
}

func TestSecretIsUploadedAndRenewed(t *testing.T) {
	runBoth(t, func(b bench) {
		foreign := b.Cloud.AddCertificate(sim.Certificate{Product: pick(b, sim.ProductSLB, sim.ProductCAS)})
		pair := b.store("default", b.issue(month))
		web := b.ready(b.secure())
		b.expectServed(pair)
		stop := b.allowNoGap()
		for _, life := range []time.Duration{2 * month, 3 * month} {
			b.Cloud.ResetCalls()
			pair = b.store("default", b.issue(life))
			b.ready(web)
			b.expectServed(pair)
			b.equal("writes: an upload, two swaps and a deletion", b.Cloud.Count(sim.Match{Writes: true}), 4)
			b.equal("certificates", len(b.Cloud.Certificates()), 2)
		}
		b.Cloud.ResetCalls()
		b.Start()
		b.CatchUp()
		b.expectServed(pair)
		b.equal("writes after a restart", b.Cloud.Count(sim.Match{Writes: true}), 0)
		b.expectKeyHidden(web, pair)

		b.ready(b.Update(web, rig.Unannotate("alicloud-ccm.io/tls-secret")))
		b.ready(b.Update(web, rig.Annotate("cert-id", foreign.ID)))
		b.equal("certificates after the move to cert-id", len(b.Cloud.Certificates()), 1)
		b.ready(b.Update(web, rig.Unannotate("cert-id"), rig.Annotate("alicloud-ccm.io/tls-secret", "web-tls")))
		stop()
		b.deleteAll(web)
		b.equal("what is left", b.Cloud.Certificates()[0].ID, foreign.ID)
	})
}

func TestBrokenSecretLeavesTheOldCertificate(t *testing.T) {
	runBoth(t, func(b bench) {
		good, other := b.store("default", b.issue(month)), b.issue(2*month)
		web := b.ready(b.secure())
		b.allowNoGap()
		for text, pair := range map[string]keyPair{
			"in PEM": {chain: "garbage", key: other.key}, "does not match": {chain: other.chain, key: good.key},
			"switched": {chain: other.key, key: other.chain}, "expired": b.issue(-time.Minute),
		} {
			b.store("default", pair)
			b.refused(web, "InvalidCertificate", text)
			b.expectServed(good)
		}
		b.Must(b.Client.CoreV1().Secrets("default").Delete(b.t.Context(), "web-tls", metav1.DeleteOptions{}))
		b.store("elsewhere", other)
		b.refused(web, "InvalidCertificate", "no Secret web-tls")
		b.Start()
		b.CatchUp()
		b.expectServed(good)

		b.Update(web, rig.Annotate("scheduler", "wlc"))
		b.equal("another setting", strings.ToLower(b.attribute(443, "Scheduler")), "wlc")
		b.store("default", other)
		b.expectServed(other)
		b.expectKeyHidden(b.ready(web), other)
	})
}

func TestFailedRenewalIsFinishedLater(t *testing.T) {
	runBoth(t, func(b bench) {
		old := b.store("default", b.issue(month))
		web := b.ready(b.secure())
		b.allowNoGap()
		upload := sim.Match{Action: pick(b, "UploadServerCertificate", "UploadUserCertificate")}
		swap := sim.Match{Action: pick(b, "SetLoadBalancerHTTPSListenerAttribute", "UpdateListenerAttribute")}
		for n, fault := range []sim.Fault{{Match: upload, Code: "InternalError"}, {Match: upload, LoseReply: true, Times: 1}, {Match: swap, Code: "InternalError"}} {
			injection := b.Cloud.Inject(fault)
			pair := b.store("default", b.issue(time.Duration(n+2)*month))
			if fault.Times == 0 {
				time.Sleep(time.Hour) // On the simulated clock. The attempts slow down to one in five minutes.
				b.Eventually("a retry", func() bool { return injection.Hits() > 20 })
				b.refused(web, "CloudError", "InternalError")
				b.expectServed(old)
			}
			b.expectKeyHidden(web, pair)
			injection.Remove()
			b.ready(web)
			b.expectServed(pair)
			b.equal("certificates", len(b.Cloud.Certificates()), 1)
			old = pair
		}
	})
}

func TestOnlyCertificatesAreUploadedAsTheChain(t *testing.T) {
	runBoth(t, func(b bench) {
		web := b.secure()
		b.refused(web, "InvalidCertificate", "no Secret web-tls")
		pair := b.issue(month)
		b.store("default", keyPair{chain: "subject=example.com\n" + pair.chain + pair.key, key: pair.chain + pair.key})
		b.ready(web)
		b.expectServed(pair)
	})
}

func TestSecretsAreNotReadUnlessEnabled(t *testing.T) {
	run(t, clb, func(b bench) {
		b.store("default", b.issue(month))
		b.Options.TLSSecrets = false
		b.Start()
		b.refused(b.secure(), "InvalidCertificate", "--enable-tls-secrets")
		var resources []string
		for _, action := range b.Client.Actions() {
			resources = append(resources, action.GetResource().Resource)
		}
		b.equal("read Secrets", slices.Contains(resources, "secrets"), false)
	})
}
